"""Gives the nodes of a snapshot what their folders hold, for `nodes/NAME` and `--node-files`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from kubeallot.api.errors import InputError, not_found
from kubeallot.api.node import Node
from kubeallot.api.pod import CPU
from kubeallot.checkpoint.states import pods_of
from kubeallot.inputs.nodes.kubelet_config import StatedConfig, with_reservation_of
from kubeallot.inputs.nodes.node_folder import NodeFolder, read_node_folder, without_lapsed
from kubeallot.inputs.objects.builder import name_some
from kubeallot.inputs.objects.coverage import kubelet_uid
from kubeallot.simulation.snapshot import NodeFiles, Snapshot

if TYPE_CHECKING:
    from kubeallot.inputs.nodes.podresources import PodResources

_PARTIAL = (
    "Only a part of the kubelet's configuration is known. The other settings are taken to be the defaults, "
    "with as much CPU and memory reserved as the node's allocatable shows."
)


class _Argument(msgspec.Struct, frozen=True):
    folder: NodeFolder
    # A node's name, `LABEL=VALUE`, or empty for every node.
    scope: str

    @property
    def names_node(self) -> bool:
        return bool(self.scope) and "=" not in self.scope


def add_node_files(
    snapshot: Snapshot,
    arguments: Sequence[str],
    own_folders: Iterable[tuple[str, NodeFolder]] = (),
    *,
    pools: Iterable[tuple[list[Node], NodeFolder]] = (),
    has_all_nodes: bool = True,
) -> None:
    """Apply the snapshot's own folders, then each `[SCOPE:]FOLDER`, then the cluster's own `pools`.

    A folder for one node overrides what is known of it. A folder for a pool fills in what is unknown,
    a labelled pool before the pool of all nodes.
    """
    layers = _Layers(snapshot)
    for name, folder in own_folders:
        layers.add_own(name, folder)
    is_used = False
    for argument in sorted(map(_read, arguments), key=lambda each: (not each.names_node, not each.scope)):
        nodes = _nodes_in(snapshot, argument)
        is_used = is_used or bool(nodes)
        if not nodes and has_all_nodes:
            raise _no_node(snapshot, argument)
        if argument.names_node:
            for node in nodes:
                layers.add_to_node(node.name, argument.folder)
        else:
            layers.add_to_pool(nodes, argument.folder, is_whole=has_all_nodes)
    for nodes, folder in pools:
        layers.add_to_pool(nodes, folder, is_whole=False)
    layers.finish()
    if arguments and snapshot.nodes and not is_used:
        snapshot.warnings.append(f"--node-files is not used: none is for {name_some(list(snapshot.nodes))}.")


def _read(written: str) -> _Argument:
    scope, colon, path = written.partition(":")
    if not colon or os.path.isdir(written):
        scope, path = "", written
    # A shell expands ~ only at the start of a word.
    folder = read_node_folder(os.path.expanduser(path))
    if folder.is_empty:
        hint = "expected a kubelet's configuration, lscpu.txt, machine.json, node.yaml or checkpoints"
        raise InputError("holds no node files", file=path, hint=hint)
    return _Argument(folder, scope)


def _nodes_in(snapshot: Snapshot, argument: _Argument) -> list[Node]:
    if argument.names_node:
        return [snapshot.nodes[argument.scope]] if argument.scope in snapshot.nodes else []
    label, _, value = argument.scope.partition("=")
    return [node for node in snapshot.nodes.values() if not label or node.metadata.labels.get(label) == value]


def _no_node(snapshot: Snapshot, argument: _Argument) -> InputError:
    if argument.names_node:
        error = not_found("node", argument.scope, snapshot.nodes)
    else:
        error = InputError(
            f"no node has the label {argument.scope}" if argument.scope else "there are no nodes"
        )
    return error.within(file="--node-files")


class _Layers:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._pod_resources: dict[str, PodResources] = {}
        # For the nodes whose configuration comes from files, and not from the kubelet itself.
        self._stated: dict[str, StatedConfig] = {}

    def add_own(self, name: str, folder: NodeFolder) -> None:
        if folder.is_empty:
            self._warn(f"{folder.path} holds no file that is known to describe a node, and is ignored.")
        elif self._snapshot.nodes and name not in self._snapshot.nodes:
            self._warn(f"{folder.path} is ignored, since the input has no node {name}.")
        else:
            self._lay_over(name, folder)

    def add_to_node(self, name: str, folder: NodeFolder) -> None:
        if (owner := self._owner(folder)) not in (None, name):
            self._warn(
                f"The pods in {folder.path} run on {owner}, so only its hardware and configuration are used "
                f"for {name}."
            )
            folder = replace(folder, files=_shared_part(folder), pod_resources=None)
        self._lay_over(name, folder)

    def add_to_pool(self, nodes: list[Node], folder: NodeFolder, *, is_whole: bool) -> None:
        """Checkpoints count only for the node that they came from."""
        is_alone = is_whole and len(nodes) == 1
        owner = self._owner(folder) or (
            nodes[0].name if is_alone else os.path.basename(os.path.abspath(folder.path))
        )
        shared, unlike = _shared_part(folder), []
        self._warn(*folder.warnings)
        for node in nodes:
            known = self._snapshot.node_files.get(node.name, NodeFiles())
            if node.name == owner:
                self._lay_over(owner, folder)
            elif not _has_same_cpus(node, shared):
                unlike += [node.name] * (known.machine is None)
            elif (filled := self._filled(node.name, known, folder)) != known:
                assumption = f"Node {node.name} is taken to be like the one described in {folder.path}."
                self._snapshot.node_files[node.name] = filled.assuming(assumption)
        if unlike:
            self._warn(f"{folder.path} is not used for {name_some(unlike)}: the CPU count differs.")

    def finish(self) -> None:
        """podresources comes last, since it needs the hardware and configuration from whichever folder."""
        node_files = self._snapshot.node_files
        for name, stated in self._stated.items():
            if stated.is_partial and name in self._snapshot.nodes:
                config = with_reservation_of(self._snapshot.nodes[name], stated.config)
                node_files[name] = replace(node_files[name], config=config).assuming(_PARTIAL)
        for name, listed in self._pod_resources.items():
            from kubeallot.inputs.nodes.podresources import with_pod_resources

            node_files[name] = with_pod_resources(node_files[name], listed, name, self._snapshot)

    def _warn(self, *warnings: str) -> None:
        self._snapshot.warnings += [each for each in warnings if each not in self._snapshot.warnings]

    def _config_of(self, name: str) -> StatedConfig | None:
        config = self._snapshot.node_files.get(name, NodeFiles()).config
        return self._stated.get(name) or (StatedConfig(config) if config else None)

    def _with_config(
        self, name: str, files: NodeFiles, upper: StatedConfig | None, lower: StatedConfig | None
    ) -> NodeFiles:
        stated = upper.over(lower) if upper else lower
        if stated is None:
            return files
        self._stated[name] = stated
        return replace(files, config=stated.config)

    def _filled(self, name: str, known: NodeFiles, pool: NodeFolder) -> NodeFiles:
        return self._with_config(name, _merged(known, _shared_part(pool)), self._config_of(name), pool.stated)

    def _lay_over(self, name: str, folder: NodeFolder) -> None:
        node_files = self._snapshot.node_files
        files = _merged(folder.files, node_files.get(name, NodeFiles()))
        node_files[name] = self._with_config(name, files, folder.stated, self._config_of(name))
        self._warn(*folder.warnings)
        if folder.pod_resources:
            self._pod_resources[name] = folder.pod_resources
        if name in self._snapshot.nodes and not _has_same_cpus(self._snapshot.nodes[name], folder.files):
            self._warn(
                f"The CPU count in {folder.path} is not that of node {name}. Is it from another machine?"
            )

    @cached_property
    def _node_by_uid(self) -> dict[str, str]:
        return {kubelet_uid(pod): pod.spec.node_name for pod in self._snapshot.pods.values()}

    def _owner(self, folder: NodeFolder) -> str | None:
        """The node that a folder was taken from, to judge by the pods that it mentions."""
        uids = pods_of(*folder.files.states) | folder.files.memory_usage.keys()
        votes = Counter(self._node_by_uid.get(uid) for uid in sorted(uids))
        for listed in folder.pod_resources.pod_resources if folder.pod_resources else ():
            if pod := self._snapshot.pods.get(listed.full_name):
                votes[pod.spec.node_name] += 1
        return next((node for node, _ in votes.most_common() if node), None)


def _has_same_cpus(node: Node, files: NodeFiles) -> bool:
    capacity = node.status.capacity.get(CPU)
    return files.machine is None or capacity is None or capacity.value == len(files.machine.cpus)


def _shared_part(folder: NodeFolder) -> NodeFiles:
    """What holds for any node like the one that the folder came from."""
    return NodeFiles(folder.files.config, folder.files.machine, folder.files.devices)


def _merged(first: NodeFiles, second: NodeFiles) -> NodeFiles:
    """Everything of the first, and of the second what the first lacks."""
    kinds = {type(state) for state in first.states}
    measured = first if first.memory_usage else second
    config = first.config or second.config
    return NodeFiles(
        config=config,
        machine=first.machine or second.machine,
        devices=second.devices if first.devices is None else first.devices,
        states=first.states + tuple(state for state in second.states if type(state) not in kinds),
        memory_usage=measured.memory_usage,
        cpu_usage=measured.cpu_usage,
        usage_is_lower_bound=measured.usage_is_lower_bound,
        assumptions=without_lapsed(first.assumptions + second.assumptions, config),
        rebuilt_from={kind: each for kind, each in second.rebuilt_from.items() if kind not in kinds}
        | first.rebuilt_from,
    )
