"""The cluster as the watches have shown it so far."""

from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Protocol

import msgspec

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.kinds import DOCUMENTS, KINDS, NODE, POD, Kind
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.client.rest.failures import log, warn
from kubeallot.inputs.annotations.fleet import NODE_BLOCK
from kubeallot.inputs.nodes.node_files import add_node_files
from kubeallot.scheduler.config import SchedulerConfig
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.decoding import Typed
from kubeallot.simulation.snapshot import NodeFiles, Snapshot
from kubeallot.simulation.state import ClusterState
from kubeallot.watch.reading import Key, Reader, key_in, key_of, occupied_node

# Each of the first unreadable objects gets a warning. After that the metric alone counts them.
_MOST_WARNINGS = 20


class EngineSettings(msgspec.Struct, frozen=True, kw_only=True):
    """What the user's flags say about the cluster."""

    version: str | None = None
    gates: Mapping[str, bool] | None = None
    scheduler_config: SchedulerConfig | None = None
    node_files: tuple[str, ...] = ()

    def cluster(self, snapshot: Snapshot) -> Cluster:
        return Cluster(
            snapshot, version=self.version, gates=self.gates, scheduler_config=self.scheduler_config
        )


class Observer(Protocol):
    def before_change(self, old: Typed | None, new: Typed | None, *, is_watched: bool) -> None:
        """See a change while the state still lacks it. One that comes from a list is not `is_watched`."""

    def missed_changes(self) -> None:
        """Learn that a kind is being listed, so that some of its changes will never be seen."""


class ClusterView:
    def __init__(self, settings: EngineSettings, server_version: str, kinds: Iterable[Kind]) -> None:
        """`kinds` are those that can be listed, so that an absent object of one is known not to exist."""
        self.settings = settings
        self.server_version = server_version
        listed: dict[str, list[Document]] = {each.name: [] for each in kinds if KINDS[each.name] in DOCUMENTS}
        self.state = ClusterState(settings.cluster(Snapshot(documents=listed, server_version=server_version)))
        # The objects that are left out of the state. Each comes with the node that it takes resources from.
        self.unreadable: dict[Key, str] = {}
        # It rises with every change.
        self.revision = 0
        self.observer: Observer | None = None
        self._reader = Reader()
        self._kubelet_configs: dict[str, KubeletConfig] = {}

    def changed(self, kind: Kind, data: msgspec.Raw, *, is_watched: bool = True) -> Key:
        """One odd object stops nothing: it is left out until a version of it can be read."""
        try:
            new = self._reader.read(kind, data, self.server_version)
            key = key_of(kind, new) if new else key_in(kind, data)
            self._replace(self._stored(key), new, is_watched)
        except Exception as fault:
            key = key_in(kind, data)
            if key not in self.unreadable and len(self.unreadable) < _MOST_WARNINGS:
                log.warning("%s %s is left out: %s", kind.name, "/".join(filter(None, key[1:])), fault)
            self._remove(key, is_watched=False)
            self.unreadable[key] = occupied_node(kind, data)
        else:
            self.unreadable.pop(key, None)
        return key

    def deleted(self, kind: Kind, data: msgspec.Raw) -> None:
        self._remove(key_in(kind, data), is_watched=True)

    async def listed(self, kind: Kind, objects: AsyncIterator[msgspec.Raw]) -> None:
        if self.observer:
            self.observer.missed_changes()
        present = {self.changed(kind, data, is_watched=False) async for data in objects}
        self.keep_only(kind, present)

    def keep_only(self, kind: Kind, present: set[Key]) -> None:
        unreadable = [key for key in self.unreadable if key[0] == kind.name]
        for key in [*(key_of(kind, each) for each in self._all_of(kind)), *unreadable]:
            if key not in present:
                self._remove(key, is_watched=False)

    def set_server_version(self, version: str) -> None:
        """The control plane was upgraded, so the same objects go into a state of the new release."""
        snapshot, self.server_version = self.state.objects.as_snapshot(), version
        snapshot.server_version = version
        self.state = ClusterState(self.settings.cluster(snapshot))
        self.revision += 1

    def set_kubelet_config(self, name: str, config: KubeletConfig | None) -> None:
        node = self.state.objects.nodes.get(name)
        if node is None or config == self._kubelet_configs.get(name):
            return
        if config:
            # The nodes of a pool have equal configurations, and can share one.
            known = (each for each in self._kubelet_configs.values() if each == config)
            self._kubelet_configs[name] = next(known, config)
        else:
            del self._kubelet_configs[name]
        self._describe(node)
        self.revision += 1

    def cluster(self) -> Cluster:
        """Return the present state, which later changes leave as it is."""
        cluster = self.state.as_cluster()
        add_fleet_files(cluster.snapshot)
        cluster.objects.node_files.update(cluster.snapshot.node_files)
        return cluster

    def _stored(self, key: Key) -> Typed | None:
        (kind, namespace, name), objects = key, self.state.objects
        stored: Typed | None
        if kind == POD.name:
            stored = objects.pods.get(f"{namespace}/{name}")
        elif kind == NODE.name:
            stored = objects.nodes.get(name)
        else:
            stored = objects.store.workloads.get(key) or objects.store.document(kind, name, namespace)
        return stored

    def _all_of(self, kind: Kind) -> Iterable[Typed]:
        objects = self.state.objects
        if kind is POD:
            return objects.pods.flattened().values()
        if kind is NODE:
            return objects.nodes.flattened().values()
        workloads = (each for each in objects.store.workloads.flattened().values() if each.kind == kind.name)
        return (*workloads, *objects.store.documents(kind.name))

    def _remove(self, key: Key, *, is_watched: bool) -> None:
        self.unreadable.pop(key, None)
        self._replace(self._stored(key), None, is_watched)

    def _replace(self, old: Typed | None, new: Typed | None, is_watched: bool) -> None:
        if isinstance(old, Pod) and isinstance(new, Pod) and old.uid != new.uid:
            self._replace(old, None, is_watched)
            old = None
        if old == new:
            return
        self.revision += 1
        try:
            if self.observer:
                self.observer.before_change(old, new, is_watched=is_watched)
        except Exception as fault:
            warn("checking a prediction", fault)
        if new:
            self.state.put(new)
        elif old:
            self.state.remove(old)
        if isinstance(new, Node) and not (
            isinstance(old, Node) and old.metadata.labels == new.metadata.labels
        ):
            self._describe(new)
        elif isinstance(old, Node) and new is None:
            self._kubelet_configs.pop(old.name, None)

    def _describe(self, node: Node) -> None:
        """Keep what holds for as long as the node runs. A folder's checkpoints would soon be out of date."""
        snapshot = Snapshot({node.name: node})
        snapshot.node_files[node.name] = NodeFiles(self._kubelet_configs.get(node.name))
        try:
            add_node_files(snapshot, self.settings.node_files, has_all_nodes=False)
        except InputError as error:
            log.warning("--node-files is not used for node %s: %s", node.name, error)
        files = snapshot.node_files[node.name]
        if files.config or files.machine:
            self.state.objects.node_files[node.name] = NodeFiles(files.config, files.machine, files.devices)
        else:
            self.state.objects.node_files.pop(node.name, None)


def add_fleet_files(snapshot: Snapshot) -> None:
    """A fleet's nodes and pods describe themselves in annotations, which change with every pod."""
    if any(NODE_BLOCK in node.metadata.annotations for node in snapshot.nodes.values()):
        from kubeallot.inputs.annotations.fleet_nodes import add_fleet_nodes

        add_fleet_nodes(snapshot)


class KindHandler:
    """Hands one kind's list and watch events to the view."""

    def __init__(self, view: ClusterView, kind: Kind) -> None:
        self._view = view
        self._kind = kind

    async def listed(self, objects: AsyncIterator[msgspec.Raw]) -> None:
        await self._view.listed(self._kind, objects)

    def changed(self, data: msgspec.Raw) -> None:
        self._view.changed(self._kind, data)

    def deleted(self, data: msgspec.Raw) -> None:
        self._view.deleted(self._kind, data)
