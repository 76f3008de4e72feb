"""Takes a subject's pods through the API server, the scheduler's filters, the allocator and the kubelet."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

import msgspec
from msgspec.structs import replace

from kubeallot.api.documents import Document
from kubeallot.api.errors import Refusal
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import Pod, Resources
from kubeallot.api.release import Release
from kubeallot.api.requests import qos_class
from kubeallot.api.store import ObjectStore
from kubeallot.apiserver.devices.manifest import apply_manifest
from kubeallot.apiserver.rules import PodRules
from kubeallot.checkpoint.states import MemoryState
from kubeallot.dra.cluster_devices import ClusterDevices, DeviceFit
from kubeallot.dra.objects import ClaimStatus
from kubeallot.kubelet.predicates import Shortage
from kubeallot.questions.fit.subject import Subject
from kubeallot.simulation import filters as scheduler
from kubeallot.simulation import zones
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.node_trial import Arrival, NodeTrial

Documents = Mapping[str, list[Document]]


class Placement(msgspec.Struct, frozen=True):
    """How far one pod gets on one node."""

    pod: Pod
    # Each of the scheduler's filters that fails.
    filters: tuple[Refusal, ...] = ()
    devices: DeviceFit = DeviceFit()
    # None if it never reaches the kubelet.
    arrival: Arrival | None = None

    @property
    def refusal(self) -> Refusal | None:
        if self.arrival:
            return self.arrival.refusal
        return self.filters[0] if self.filters else self.devices.refusal


class Placer:
    """With `binds`, pods come with a node's name, and the scheduler's filters are skipped."""

    def __init__(
        self, cluster: Cluster, subject: Subject, nodes: Sequence[str], extra: Documents, *, binds: bool
    ) -> None:
        """`extra` holds the other objects of the subject's manifest."""
        self.cluster = cluster
        self.subject = subject
        self.binds = binds
        self._extra = extra
        self.release = newest_api_release(cluster, nodes)
        self.documents = _merged(cluster.snapshot.documents, extra)
        self.rules = PodRules(self.release, cluster.snapshot.nodes, ObjectStore(self.documents))
        self.replaced_uids = {pod.uid for pod in subject.replaced}
        for pod in subject.replaced:
            self.rules.charge(pod, None)

    def create(self, asked: Pod, number: int = 0) -> Pod | Refusal:
        """The replica of this number, as the API server would store it. It is not charged to any quota."""
        original = self.subject.original
        if self.subject.is_stored and asked is self.subject.pod and not number:
            spec = self.rules.defaulted(asked).spec
            status = replace(asked.status, phase="Pending", qos_class=qos_class(replace(asked, spec=spec)))
            pod: Pod | Refusal = Pod(asked.metadata, spec, status)
        else:
            pod = self.rules.create(asked)
        if isinstance(pod, Refusal):
            return pod
        claims = original.status.resource_claim_statuses if original and not number else ()
        return Pod(
            replace(pod.metadata, uid=f"new-pod-{number}", deletion_timestamp=None),
            replace(pod.spec, node_name=""),
            replace(pod.status, resource_claim_statuses=claims),
        )

    @cached_property
    def range_defaults(self) -> dict[str, Resources]:
        """The stored sizes of the containers to which a LimitRange adds something. Ask before any charge."""
        stored = self.create(self.subject.pod)
        if isinstance(stored, Refusal):
            return {}
        stated = self.rules.defaulted(self.subject.pod).spec.all_containers
        pairs = zip(stated, stored.spec.all_containers, strict=True)
        return {new.name: new.resources for old, new in pairs if new.resources != old.resources}

    @cached_property
    def devices(self) -> ClusterDevices:
        if not self.subject.pod.spec.resource_claims:
            return ClusterDevices(self.release)
        devices = ClusterDevices(self.release, self.cluster.snapshot.documents)
        before = dict(devices.claims)
        for pod in self.subject.replaced:
            devices.release_pod(pod)
        # Their templates may be missing from the input, so the claims made for these pods are kept.
        for key in before.keys() - devices.claims.keys():
            devices.put(replace(before[key], status=ClaimStatus()))
        apply_manifest(
            devices,
            (each for listed in self._extra.values() for each in listed),
            self.subject.pod.namespace,
            self.cluster.snapshot.documents.get("Namespace", ()),
        )
        return devices

    @contextmanager
    def devices_without(self, pods: Sequence[Pod]) -> Iterator[None]:
        devices = self.devices
        before = dict(devices.claims) if pods else {}
        for pod in pods:
            devices.release_pod(pod)
        try:
            yield
        finally:
            for key, claim in before.items():
                if devices.claims.get(key) is not claim:
                    devices.put(claim)

    @cached_property
    def _reports(self) -> dict[str, Document]:
        return topology_reports(self.cluster)

    def site(self, name: str, *, deleted: Sequence[Pod] = (), config: KubeletConfig | None = None) -> "Site":
        """The node as the snapshot has it, or with these pods deleted, or under another configuration."""
        return Site(self, name, self._reports.get(name), deleted, config)


class Site:
    """A node that is offered pods, and keeps those that it admits."""

    def __init__(
        self,
        placer: Placer,
        name: str,
        report: Document | None,
        deleted: Sequence[Pod],
        config: KubeletConfig | None,
    ) -> None:
        self.name = name
        self.setup = placer.cluster.setup(name)
        self.neighbours = [
            pod
            for pod in placer.cluster.pods_on(name)
            if not pod.has_ended and pod.uid not in placer.replaced_uids
        ]
        self.placed: list[Pod] = []
        self._placer = placer
        # A report counts the pods that are left out, and does not say on which NUMA nodes.
        is_outdated = any(pod.spec.node_name == name and not pod.has_ended for pod in placer.subject.replaced)
        self._report = None if is_outdated else report
        self._deleted = deleted
        self._config = config
        self._ledger = scheduler.ledger_of(() if placer.binds else self.neighbours, placer.release)
        for pod in deleted:
            self._ledger.drop(pod.uid)

    @cached_property
    def trial(self) -> NodeTrial:
        setup, files = self.setup, self._placer.cluster.files(self.name)
        if config := self._config:
            # A kubelet whose policy changes starts without that checkpoint.
            keeps_memory = config.memory_manager_policy == setup.config.memory_manager_policy
            states = tuple(each for each in files.states if keeps_memory or not isinstance(each, MemoryState))
            setup, files = replace(setup, config=config), replace(files, config=config, states=states)
        trial = NodeTrial(setup, files, self.neighbours, self._report)
        if self._deleted:
            trial.delete(self._deleted)
        return trial

    def shortages(self, pod: Pod) -> list[Shortage]:
        """As the scheduler counts."""
        return scheduler.shortages(pod, self.setup.node, self._ledger)

    def offer(self, pod: Pod) -> Placement:
        """Devices from claims are decided, but not held."""
        placer, node = self._placer, self.setup.node
        if not placer.binds and (filters := tuple(scheduler.refusals(pod, node, self._ledger))):
            return Placement(pod, filters)
        devices = placer.devices.fit(pod, node)
        if devices.failure:
            return Placement(pod, devices=devices)
        arrival = self.trial.bind(pod)
        if arrival.refusal is None:
            self.placed.append(pod)
            self._ledger.put(pod)
        return Placement(pod, (), devices, arrival)


def newest_api_release(cluster: Cluster, nodes: Sequence[str]) -> Release:
    """Where the control plane's version is unknown, it is at least as new as any kubelet."""
    return max(map(cluster.api_release, nodes), key=lambda release: release.minor)


def topology_reports(cluster: Cluster) -> dict[str, Document]:
    """The NodeResourceTopology objects, by their nodes' names."""
    return {each.plain["metadata"]["name"]: each for each in cluster.snapshot.documents.get(zones.KIND, ())}


def _merged(stored: Documents, extra: Documents) -> Documents:
    """A stored object stands above its manifest, which lacks its status."""

    def key(document: Document) -> tuple[object, object]:
        return document.plain["metadata"].get("namespace"), document.plain["metadata"]["name"]

    return {
        **stored,
        **{
            kind: list({key(each): each for each in (*listed, *stored.get(kind, ()))}.values())
            for kind, listed in extra.items()
        },
    }
