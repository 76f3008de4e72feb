"""A snapshot with the releases that answer for it: where every question about a cluster starts."""

from collections.abc import Mapping
from functools import cached_property

from msgspec.structs import replace

from kubeallot.api.errors import InputError, not_found
from kubeallot.api.node import Node
from kubeallot.api.pod import RESIZABLE, Pod, ResourceList
from kubeallot.api.quantity import Quantity
from kubeallot.api.release import Release
from kubeallot.api.store import ObjectStore
from kubeallot.apiserver.rules import PodRules
from kubeallot.checkpoint.states import CpuState, MemoryState
from kubeallot.kubelet.node_info import demand
from kubeallot.simulation.node import NodeSetup, SimulatedNode
from kubeallot.simulation.restore import known_config, restore_node
from kubeallot.simulation.snapshot import NodeFiles, Snapshot

_NO_FILES = NodeFiles()
_STORAGE = "ephemeral-storage"


class Cluster:
    """No question changes it. `version` and `gates` stand above whatever the snapshot says."""

    def __init__(
        self, snapshot: Snapshot, *, version: str | None = None, gates: Mapping[str, bool] | None = None
    ) -> None:
        self.snapshot = snapshot
        self.version = version
        self._gates = dict(gates or {})
        self._default_release = Release.of(version or snapshot.server_version, self._gates)
        # Copies of these share the policies, which are thus sorted and decoded once.
        self._unused_rules: dict[Release, PodRules] = {}

    def node(self, name: str) -> Node:
        if name not in self.snapshot.nodes:
            error = not_found("node", name, self.snapshot.nodes)
            error.hint = error.hint or "dump nodes too: kubectl get nodes,pods -A -o json"
            raise error
        return self.snapshot.nodes[name]

    def files(self, node: str) -> NodeFiles:
        return self.snapshot.node_files.get(node, _NO_FILES)

    def pods_on(self, node: str) -> list[Pod]:
        return self._pods_by_node.get(node, [])

    @cached_property
    def _pods_by_node(self) -> dict[str, list[Pod]]:
        by_node: dict[str, list[Pod]] = {}
        for pod in self.snapshot.pods.values():
            by_node.setdefault(pod.spec.node_name, []).append(pod)
        return by_node

    def release(self, node: str) -> Release:
        """That of the node's kubelet."""
        config = self.files(node).config
        return self._release_on(node, {**config.feature_gates, **self._gates} if config else self._gates)

    def api_release(self, node: str) -> Release:
        """That of the API server. Where it is not known, it is taken to be the node's."""
        if self.snapshot.server_version or node not in self.snapshot.nodes:
            return self._default_release
        return self._release_on(node, self._gates)

    def _release_on(self, node: str, gates: Mapping[str, bool]) -> Release:
        stated = self.node(node).status.node_info.kubelet_version
        try:
            return Release.of(self.version or stated or self.snapshot.server_version, gates)
        except InputError as error:
            raise error.within(subject=f"Node {node}", field="status.nodeInfo.kubeletVersion") from None

    def rules(self, release: Release) -> PodRules:
        """New rules, with quotas as the snapshot shows them."""
        if release not in self._unused_rules:
            self._unused_rules[release] = PodRules(
                release,
                self.snapshot.nodes,
                ObjectStore(self.snapshot.documents),
                trust_node_versions=not self.version,
            )
        return self._unused_rules[release].copy()

    def unstated_room(self, name: str) -> ResourceList:
        """The storage that running pods were admitted with, where a Node written by hand leaves it out."""
        status = self.node(name).status
        if _STORAGE in (status.allocatable or status.capacity) or self.node(name).metadata.resource_version:
            return {}
        running = (pod for pod in self.pods_on(name) if pod.status.phase in ("Running", ""))
        asked = sum(demand(pod).get(_STORAGE, 0) for pod in running)
        return {_STORAGE: Quantity.of_bytes(asked)} if asked else {}

    def setup(self, name: str) -> NodeSetup:
        files = self.files(name)
        config = known_config(files, self.pods_on(name))
        node = _with_room(self.node(name), config.max_pods, self.unstated_room(name))
        return NodeSetup(node, config, self.release(name), files.machine, files.devices)

    def restore(self, name: str) -> SimulatedNode:
        """A new engine for the node, for resizes. It pins only where the running pods' pins are known."""
        setup, files, pods = self.setup(name), self.files(name), self.pods_on(name)
        if setup.machine and _knows_pins(files):
            try:
                return restore_node(setup, files, pods)
            except InputError:
                # Most resizes do not touch pins. An answer that might says that they were left out.
                pass
        return restore_node(replace(setup, machine=None), files, pods)


def _knows_pins(files: NodeFiles) -> bool:
    config, kinds = files.config, {type(state) for state in files.states}
    if config is None:
        return False
    pinning = {
        CpuState: config.cpu_manager_policy == "static",
        MemoryState: config.memory_manager_policy == "Static",
    }
    needed = {kind for kind, pins in pinning.items() if pins}
    return bool(needed or files.devices) and needed <= kinds


def _with_room(node: Node, max_pods: int, unstated: ResourceList) -> Node:
    """Fill in what a Node written by hand tends to leave out."""
    allocatable = node.status.allocatable or node.status.capacity
    for resource in RESIZABLE:
        if resource not in allocatable:
            field = f"status.allocatable.{resource}"
            raise InputError("is missing", subject=f"Node {node.name}", field=field)
    if "pods" in node.status.allocatable and not unstated:
        return node
    allocatable = {"pods": Quantity.parse(max_pods), **allocatable, **unstated}
    return replace(node, status=replace(node.status, allocatable=allocatable))
