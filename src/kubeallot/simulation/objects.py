"""What the API server holds, with the indexes that are built over it.

Every change goes through the methods here, which keep the indexes in step. The scheduler's cache and the
DRA inventory are built only when a question needs them, once for a snapshot and all its forks.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import indexOf
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError, Refusal, not_found
from kubeallot.api.forkable import ForkableDict
from kubeallot.api.kinds import KINDS
from kubeallot.api.meta import format_time
from kubeallot.api.node import Node
from kubeallot.api.pod import RESIZABLE, Pod, has_device_claims
from kubeallot.api.release import Release
from kubeallot.apiserver.quota import QuotaUse
from kubeallot.apiserver.rules import PodRules
from kubeallot.simulation.known_state import known_config, without_records_of
from kubeallot.simulation.node_defaults import STORAGE, with_defaults
from kubeallot.simulation.restore import NodeSetup
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.snapshot import NodeFiles, Snapshot
from kubeallot.simulation.snapshot_indexes import SnapshotIndexes
from kubeallot.simulation.unknowns import with_numactl_memory

if TYPE_CHECKING:
    from kubeallot.dra.cluster_devices import ClusterDevices
    from kubeallot.scheduler.config import SchedulerConfig
    from kubeallot.scheduler.scheduler import Scheduler

_NO_FILES = NodeFiles()
# The scheduler's cache is brought up to date when it is asked, or when it has missed this many changes.
_MOST_MISSED_CHANGES = 1000
_FEWEST_CHANGES_BEFORE_REBUILD = 2000
# The year 2100, in seconds. Simulated pods are dated from here.
_AFTER_ANY_SNAPSHOT = 4_102_444_800


class ClusterObjects:
    """`version` and `gates` stand above whatever the snapshot says."""

    def __init__(
        self,
        snapshot: Snapshot,
        version: str | None,
        gates: Mapping[str, bool],
        config: SchedulerConfig | None,
    ) -> None:
        origin = self._origin = SnapshotIndexes(snapshot, config)
        self.version = version
        self._gates = gates
        self._server_version = snapshot.server_version
        self._default_release = Release.of(version or snapshot.server_version, gates)
        self.nodes = ForkableDict(snapshot.nodes)
        # By `namespace/name`.
        self.pods = ForkableDict(snapshot.pods)
        self.node_files = ForkableDict(snapshot.node_files)
        self.store = origin.store.fork()
        self.index = origin.index.fork(self.pods, self.store.workloads)
        # The snapshot as it was read, which the status of its disruption budgets describes.
        self.original_store, self.original_index = origin.store, origin.index
        # The namespaces in which the simulation has deleted a pod, so that a budget's status may be stale.
        self.disrupted: frozenset[str] = frozenset()
        self.quota_use: QuotaUse = ForkableDict()
        self._pods_by_node: ForkableDict[str, Sequence[Pod]] = ForkableDict(origin.pods_by_node)
        self._devices: ClusterDevices | None = None
        self._scheduler: Scheduler | None = None
        # The release for which either of those two was built.
        self._built_for: Release | None = None
        # The changes that the scheduler's cache has yet to see. A pod comes with whether it still exists.
        self._missed_pods: dict[str, tuple[Pod, bool]] = {}
        self._missed_nodes: dict[str, None] = {}
        self._rules: dict[Release, PodRules] = {}
        self._rules_by_node: dict[str, PodRules] = {}
        self._created = 0
        self._stated_changes = 0
        # Shared with every fork whose nodes run the same versions. It holds the control plane's release.
        self._inferred_release: list[Release] = []

    def fork(self) -> ClusterObjects:
        twin = object.__new__(ClusterObjects)
        twin.__dict__.update(self.__dict__)
        twin.nodes, twin.pods, twin.node_files = self.nodes.fork(), self.pods.fork(), self.node_files.fork()
        twin.store, twin.quota_use = self.store.fork(), self.quota_use.fork()
        twin.index = self.index.fork(twin.pods, twin.store.workloads)
        twin._pods_by_node = self._pods_by_node.fork()
        twin._rules, twin._rules_by_node = {}, {}
        # Otherwise each of many short-lived forks could have to rebuild the indexes by itself.
        twin._stated_changes = 0
        twin._devices = self._devices.fork() if self._devices else None
        if self._scheduler:
            twin._scheduler = self.scheduler.fork(twin.store, lambda: twin.devices)
        twin._missed_pods, twin._missed_nodes = self._missed_pods.copy(), self._missed_nodes.copy()
        return twin

    def node(self, name: str) -> Node:
        node: Node | None = self.nodes.get(name)
        if node is None:
            self._origin.snapshot.check_not_skipped("Node", name)
            error = not_found("node", name, self.nodes)
            error.hint = error.hint or "dump nodes too: kubectl get nodes,pods -A -o json"
            raise error
        return node

    def files(self, node: str) -> NodeFiles:
        files: NodeFiles = self.node_files.get(node, _NO_FILES)
        if files.machine and files.machine.numa_nodes[0].rounded_memory is not None and node in self.nodes:
            return with_numactl_memory(files, self.nodes[node])
        return files

    def pods_on(self, node: str) -> Sequence[Pod]:
        """The empty name stands for the pods that have no node yet."""
        pods: Sequence[Pod] = self._pods_by_node.get(node, ())
        return pods

    def topology_report(self, node: str) -> Document | None:
        return self.store.document("NodeResourceTopology", node)

    def release(self, node: str) -> Release:
        """Return the release of the node's kubelet."""
        config = self.files(node).config
        return self._release_on(node, {**config.feature_gates, **self._gates} if config else self._gates)

    def api_release(self, node: str) -> Release:
        """Return the release of the API server. Where it is not known, it is taken to be the node's."""
        if self._server_version or node not in self.nodes:
            return self._default_release
        return self._release_on(node, self._gates)

    def _release_on(self, node: str, gates: Mapping[str, bool]) -> Release:
        stated = self.node(node).status.node_info.kubelet_version
        try:
            return Release.of(self.version or stated or self._server_version, gates)
        except InputError as error:
            raise error.within(subject=f"Node {node}", field="status.nodeInfo.kubeletVersion") from None

    @property
    def control_plane_release(self) -> Release:
        """Where the control plane's version is unknown, it is at least as new as any kubelet."""
        if self.version or self._server_version or not self.nodes:
            return self._default_release
        if not self._inferred_release:
            nodes = self.nodes.flattened()
            by_version = {node.status.node_info.kubelet_version: name for name, node in nodes.items()}
            releases = (self.api_release(by_version[version]) for version in sorted(by_version, reverse=True))
            self._inferred_release.append(max(releases, key=lambda release: (release.minor, release.patch)))
        return self._inferred_release[0]

    def setup(self, name: str) -> NodeSetup:
        node, files, pods = self.node(name), self.files(name), self.pods_on(name)
        for resource in RESIZABLE:
            if resource not in (node.status.allocatable or node.status.capacity):
                raise InputError("is missing", subject=f"Node {name}", field=f"status.allocatable.{resource}")
        node = with_defaults(node, files, pods)
        return NodeSetup(node, known_config(files, pods), self.release(name), files.machine, files.devices)

    def restore(self, name: str) -> RestoredNode:
        return RestoredNode(
            self.setup(name), self.files(name), self.pods_on(name), self.topology_report(name)
        )

    def rules(self, release: Release) -> PodRules:
        if release not in self._rules:
            self._rules[release] = PodRules(
                release,
                self.nodes,
                self.store,
                trust_node_versions=not self.version,
                quota_use=self.quota_use,
            )
        return self._rules[release]

    def rules_on(self, node: str) -> PodRules:
        """Return the rules for a pod on this node. The empty name stands for a pod without one."""
        if node not in self._rules_by_node:
            release = self.api_release(node) if node else self.control_plane_release
            self._rules_by_node[node] = self.rules(release)
        return self._rules_by_node[node]

    def charge(self, old: Pod | None, new: Pod | None) -> None:
        """Count a pod's creation, change or deletion against its quotas."""
        pod = new or old
        if pod and self.store.is_listed("ResourceQuota"):
            self.rules_on(pod.spec.node_name).charge(old, new)

    def admit_pod(self, manifest: object) -> Pod | Refusal:
        """Take a new pod through the API server's admission, and charge it. The caller stores it."""
        pod = self.rules_on("").create(manifest)
        if isinstance(pod, Refusal):
            return pod
        pod = self.with_identity(pod)
        if pod.full_name in self.pods:
            return Refusal("AlreadyExists", f'pods "{pod.name}" already exists')
        self.charge(None, pod)
        return pod

    def with_identity(self, pod: Pod) -> Pod:
        """Give a new pod its name, its UID, and a creation time that makes it the youngest pod."""
        self._created += 1
        metadata = replace(
            pod.metadata,
            name=pod.name or f"{pod.metadata.generate_name}{self._created:05}",
            namespace=pod.namespace,
            uid=f"new-pod-{self._created}",
            creation_timestamp=format_time(_AFTER_ANY_SNAPSHOT + self._created),
            deletion_timestamp=None,
        )
        return Pod(metadata, pod.spec, pod.status)

    def release_claims(self, pod: Pod) -> None:
        """Do what the ResourceClaim controller does for a pod that has ended or is gone."""
        if has_device_claims(pod) or self._devices:
            self.devices.release_pod(pod)

    @property
    def devices(self) -> ClusterDevices:
        """The DRA objects, with the allocations that were made since the snapshot."""
        if self._devices is None:
            self._built_for = self.control_plane_release
            self._devices = self._origin.devices(self._built_for).fork()
        if self._devices.admission is None:
            from kubeallot.apiserver.devices.quota import ClaimQuotas

            self._devices.admission = ClaimQuotas(self.rules_on(""))
        return self._devices

    @property
    def scheduler(self) -> Scheduler:
        if self._scheduler is None:
            self._built_for = self.control_plane_release
            shared = self._origin.scheduler(self._built_for)
            self._scheduler = shared.fork(self.store, lambda: self.devices)
        scheduler = self._scheduler
        for name in self._missed_nodes:
            if node := self.nodes.get(name):
                scheduler.put_node(with_defaults(node, self.files(name), self.pods_on(name)))
            else:
                scheduler.remove_node(name)
        # A kubelet reports all its changed pods at once, and the cache takes those as one change.
        for (name, exists), changes in groupby(self._missed_pods.values(), _node_and_existence):
            pods = [pod for pod, _ in changes]
            if name and exists and len(pods) > 1:
                scheduler.put_pods(name, pods)
                continue
            for pod in pods:
                (scheduler.put_pod if exists else scheduler.remove_pod)(pod)
        self._missed_pods, self._missed_nodes = {}, {}
        return scheduler

    def put_node(self, node: Node) -> None:
        old = self.nodes.get(node.name)
        self.nodes[node.name] = node
        self._missed_nodes[node.name] = None
        if old is None or old.status.node_info.kubelet_version != node.status.node_info.kubelet_version:
            self._follow_release()

    def remove_node(self, name: str) -> None:
        if self.nodes.pop(name, None):
            self.node_files.pop(name, None)
            self._missed_nodes[name] = None
            self._follow_release()

    def _follow_release(self) -> None:
        """A node that comes or goes can change the release that the control plane is taken to run."""
        self._rules_by_node, self._inferred_release = {}, []
        if self._built_for in (None, self.control_plane_release):
            return
        held = self._devices.claims.values() if self._devices else ()
        self._rebuild_indexes()
        self._devices = self._built_for = None
        for claim in held:
            self.devices.put(claim)

    def note_stated_change(self) -> None:
        """Count a fact that was stated, and now and then build the indexes anew from the present objects.

        The indexes only ever add entries, and the scheduler's cache keeps every version of a pod for the
        sake of its forks. A state that follows a live cluster would otherwise grow without end.
        """
        self._stated_changes += 1
        if self._stated_changes >= max(_FEWEST_CHANGES_BEFORE_REBUILD, len(self.pods) // 4):
            self._rebuild_indexes()

    def _rebuild_indexes(self) -> None:
        """Start from the present objects. The scheduler's cache is built again when it is next needed."""
        self._stated_changes = 0
        self._origin = SnapshotIndexes(self.as_snapshot(), self._origin.config)
        self.index = self._origin.index.fork(self.pods, self.store.workloads)
        self._scheduler, self._missed_pods, self._missed_nodes = None, {}, {}

    def put_pod(self, pod: Pod) -> None:
        key, node = pod.full_name, pod.spec.node_name
        old: Pod | None = self.pods.get(key)
        self.index.note(old, pod)
        if old and (old.uid != pod.uid or old.spec.node_name != node):
            self._take_off_node(old)
            self._tell_scheduler(old, exists=False)
            old = None
        self.pods[key] = pod
        neighbours = self._pods_by_node[node] = list(self.pods_on(node))
        if old:
            neighbours[indexOf(map(id, neighbours), id(old))] = pod
        else:
            neighbours.append(pod)
        self._tell_scheduler(pod, exists=True)

    def remove_pod(self, full_name: str) -> None:
        if old := self.pods.pop(full_name, None):
            self.index.note(old, None)
            self._take_off_node(old)
            self._tell_scheduler(old, exists=False)

    def _take_off_node(self, pod: Pod) -> None:
        node = pod.spec.node_name
        if others := [each for each in self.pods_on(node) if each is not pod]:
            self._pods_by_node[node] = others
        else:
            del self._pods_by_node[node]
        if self.files(node).states:
            self.node_files[node] = without_records_of(self.files(node), pod.uid)

    def _tell_scheduler(self, pod: Pod, *, exists: bool) -> None:
        self._missed_pods[pod.uid] = pod, exists
        node: Node | None = self.nodes.get(pod.spec.node_name)
        if node and STORAGE not in node.status.allocatable and not node.metadata.resource_version:
            self._missed_nodes[node.name] = None
        if len(self._missed_pods) > _MOST_MISSED_CHANGES:
            _ = self.scheduler

    def put_document(self, document: Document) -> None:
        if _is_dra(document.kind):
            self.devices.put_document(document)
        self.store.put(document)
        if document.kind == "ResourceQuota":
            self.quota_use.pop((document.namespace, document.name), None)

    def remove_document(self, kind: str, name: str, namespace: str) -> None:
        if _is_dra(kind):
            self.devices.remove(kind, name, namespace)
        self.store.remove(kind, name, namespace)
        if kind == "ResourceQuota":
            self.quota_use.pop((namespace, name), None)

    def as_snapshot(self) -> Snapshot:
        """It costs a pass over all objects. Claims that the simulation allocated show only in `devices`."""
        store = self.store
        return replace(
            self._origin.snapshot,
            nodes=dict(self.nodes.flattened()),
            pods=dict(self.pods.flattened()),
            workloads=list(store.workloads.flattened().values()),
            documents={kind: list(store.documents(kind)) for kind in store.kinds()},
            node_files=dict(self.node_files.flattened()),
        )


def _node_and_existence(change: tuple[Pod, bool]) -> tuple[str, bool]:
    return change[0].spec.node_name, change[1]


def _is_dra(kind: str) -> bool:
    return kind in KINDS and KINDS[kind].group == "resource.k8s.io"
