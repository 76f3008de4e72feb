"""The indexes of one snapshot. Each is built once, and every fork of the cluster starts from it."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property, partial
from typing import TYPE_CHECKING

from kubeallot.api.release import Release
from kubeallot.api.store import ObjectStore
from kubeallot.kubelet.pods_at_rest import NodePods
from kubeallot.simulation.node_defaults import with_defaults
from kubeallot.simulation.pod_index import PodIndex
from kubeallot.simulation.snapshot import Snapshot

if TYPE_CHECKING:
    from kubeallot.dra.cluster_devices import ClusterDevices
    from kubeallot.scheduler.config import SchedulerConfig
    from kubeallot.scheduler.scheduler import Scheduler


class SnapshotIndexes:
    """What is built from the snapshot itself, and shared by every fork."""

    def __init__(self, snapshot: Snapshot, config: SchedulerConfig | None) -> None:
        self.snapshot = snapshot
        self.config = config
        self.store = ObjectStore(snapshot.documents, snapshot.workloads)
        self.index = PodIndex(snapshot.pods, self.store.workloads)
        by_node: defaultdict[str, NodePods] = defaultdict(partial(NodePods, {}))
        for pod in snapshot.pods.values():
            by_node[pod.spec.node_name].append(pod)
        self.pods_by_node = dict(by_node)
        self._devices: dict[Release, ClusterDevices] = {}
        self._schedulers: dict[Release, Scheduler] = {}

    @cached_property
    def _identities(self) -> set[str]:
        return {pod.metadata.uid or pod.full_name for pod in self.snapshot.pods.values()}

    def devices(self, release: Release) -> ClusterDevices:
        from kubeallot.dra.cluster_devices import ClusterDevices

        if release not in self._devices:
            self._devices[release] = ClusterDevices(release, self.snapshot.documents)
        return self._devices[release]

    def scheduler(self, release: Release) -> Scheduler:
        from kubeallot.scheduler.scheduler import Scheduler

        if release not in self._schedulers:
            self._schedulers[release] = Scheduler(
                release,
                {
                    name: with_defaults(
                        node, self.snapshot.node_files.get(name), self.pods_by_node.get(name, ())
                    )
                    for name, node in self.snapshot.nodes.items()
                }
                | self.snapshot.joining_nodes,
                lambda node: self.pods_by_node.get(node, ()),
                self.store,
                lambda: self.devices(release),
                self.config,
                lambda identity: identity in self._identities,
            )
        return self._schedulers[release]
