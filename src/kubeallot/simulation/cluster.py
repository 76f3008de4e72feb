"""A snapshot with the releases that answer for it: where every question about a cluster starts."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from kubeallot.api.errors import InputError
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod, ResourceList
from kubeallot.api.release import Release
from kubeallot.apiserver.rules import PodRules
from kubeallot.simulation.node_defaults import unstated_storage
from kubeallot.simulation.objects import ClusterObjects
from kubeallot.simulation.restore import NodeSetup
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.snapshot import NodeFiles, Snapshot

if TYPE_CHECKING:
    from kubeallot.scheduler.config import SchedulerConfig


class Cluster:
    """No question changes it; a `ClusterState` made from it is where changes are tried.

    `version` and `gates` stand above whatever the snapshot says.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        *,
        version: str | None = None,
        gates: Mapping[str, bool] | None = None,
        scheduler_config: SchedulerConfig | None = None,
    ) -> None:
        if not isinstance(snapshot, Snapshot):
            raise InputError(f"expected a snapshot, not {type(snapshot).__name__}", hint="use kubeallot.load")
        self.snapshot = snapshot
        self.version = version
        self.gates = dict(gates or {})
        self.scheduler_config = scheduler_config
        # A version that cannot be read is reported now, and not by the first question.
        Release.of(version or snapshot.server_version, self.gates)

    @cached_property
    def objects(self) -> ClusterObjects:
        """Every state forks these, so their indexes are built once. Nothing may change them."""
        return ClusterObjects(self.snapshot, self.version, self.gates, self.scheduler_config)

    def node(self, name: str) -> Node:
        return self.objects.node(name)

    def files(self, node: str) -> NodeFiles:
        return self.objects.files(node)

    def pods_on(self, node: str) -> list[Pod]:
        return list(self.objects.pods_on(node))

    def release(self, node: str) -> Release:
        """Return the release of the node's kubelet."""
        return self.objects.release(node)

    def api_release(self, node: str) -> Release:
        """Return the release of the API server. Where it is not known, it is taken to be the node's."""
        return self.objects.api_release(node)

    # Release 0.1 made the members below public. Questions now get these parts from a ClusterState.

    def rules(self, release: Release) -> PodRules:
        return self.objects.fork().rules(release)

    def unstated_room(self, name: str) -> ResourceList:
        return unstated_storage(self.node(name), self.objects.pods_on(name))

    def setup(self, name: str) -> NodeSetup:
        return self.objects.setup(name)

    def restore(self, name: str) -> RestoredNode:
        return self.objects.restore(name)
