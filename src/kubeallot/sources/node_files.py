"""Gives the nodes of a snapshot what their folders hold, for `nodes/NAME` and `--node-files`."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import msgspec
from msgspec.structs import replace

from kubeallot.api.errors import InputError, not_found
from kubeallot.api.node import Node
from kubeallot.api.pod import CPU
from kubeallot.cluster.snapshot import NodeFiles, Snapshot
from kubeallot.sources.builder import name_some
from kubeallot.sources.coverage import kubelet_uid, pods_in
from kubeallot.sources.node_folder import NodeFolder, read_node_folder, without_lapsed
from kubeallot.sources.podresources import with_pod_resources


class _Argument(msgspec.Struct, frozen=True):
    folder: NodeFolder
    # A node's name, `LABEL=VALUE`, or empty for every node.
    scope: str

    @property
    def names_node(self) -> bool:
        return bool(self.scope) and "=" not in self.scope


def add_own_folders(snapshot: Snapshot, folders: Mapping[str, str]) -> None:
    """`folders` has a path for each node's name."""
    for name, path in folders.items():
        folder = read_node_folder(path)
        if folder.is_empty:
            snapshot.warnings.append(f"{path} holds no file with a known name, and is ignored.")
        elif snapshot.nodes and name not in snapshot.nodes:
            snapshot.warnings.append(f"{path} is ignored, since the input has no node {name}.")
        else:
            _lay_over(snapshot, name, folder)


def add_node_files(snapshot: Snapshot, arguments: Sequence[str], *, has_all_nodes: bool = True) -> None:
    """Apply each `[NODE|LABEL=VALUE:]FOLDER`.

    A folder for one node overrides what is known of it. A folder for a pool fills in what is unknown,
    a labelled pool before the pool of all nodes.
    """
    owners = _Owners(snapshot)
    for argument in sorted(map(_read, arguments), key=lambda each: (not each.names_node, not each.scope)):
        nodes = _nodes_in(snapshot, argument)
        if not nodes and has_all_nodes:
            raise _no_node(snapshot, argument)
        owner = owners.of(argument.folder)
        for node in nodes if argument.names_node else ():
            _add_to_node(snapshot, node.name, argument.folder, owner)
        if not argument.names_node:
            _add_to_pool(snapshot, nodes, argument.folder, owner)


def _read(written: str) -> _Argument:
    scope, colon, path = written.partition(":")
    if not colon or os.path.isdir(written):
        scope, path = "", written
    # A shell expands ~ only at the start of a word.
    folder = read_node_folder(os.path.expanduser(path))
    if folder.is_empty:
        hint = "expected configz.json, config.yaml, lscpu.txt, machine.json, node.yaml or checkpoints"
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


class _Owners:
    """Tells which node a folder was taken from, by the pods that it mentions."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._pods = snapshot.pods

    @cached_property
    def _node_by_uid(self) -> dict[str, str]:
        return {kubelet_uid(pod): pod.spec.node_name for pod in self._pods.values()}

    def of(self, folder: NodeFolder) -> str | None:
        uids = pods_in(folder.files.states) | folder.files.memory_usage.keys()
        votes = Counter(self._node_by_uid.get(uid) for uid in sorted(uids))
        for listed in folder.pod_resources.pod_resources if folder.pod_resources else ():
            if pod := self._pods.get(listed.full_name):
                votes[pod.spec.node_name] += 1
        return next((node for node, _ in votes.most_common() if node), None)


def _add_to_node(snapshot: Snapshot, name: str, folder: NodeFolder, owner: str | None) -> None:
    if owner not in (None, name):
        snapshot.warnings.append(
            f"The pods in {folder.path} run on {owner}, so only its hardware and configuration are used "
            f"for {name}."
        )
        folder = NodeFolder(folder.path, _shared_part(folder))
    _lay_over(snapshot, name, folder)


def _add_to_pool(snapshot: Snapshot, nodes: list[Node], folder: NodeFolder, owner: str | None) -> None:
    owner = owner or os.path.basename(os.path.abspath(folder.path))
    shared, unlike = _shared_part(folder), []
    for node in nodes:
        known = snapshot.node_files.get(node.name, NodeFiles())
        if node.name == owner:
            _lay_over(snapshot, owner, folder)
        elif not _has_same_cpus(node, shared):
            unlike += [node.name] * (known.machine is None)
        elif (filled := _merged(known, shared)) != known:
            assumption = f"Node {node.name} is taken to have the hardware and configuration in {folder.path}."
            assumptions = (*filled.assumptions, assumption) if len(nodes) > 1 else filled.assumptions
            snapshot.node_files[node.name] = replace(filled, assumptions=assumptions)
    if unlike:
        snapshot.warnings.append(f"{folder.path} is not used for {name_some(unlike)}: the CPU count differs.")


def _has_same_cpus(node: Node, files: NodeFiles) -> bool:
    capacity = node.status.capacity.get(CPU)
    return files.machine is None or capacity is None or capacity.value == len(files.machine.cpus)


def _shared_part(folder: NodeFolder) -> NodeFiles:
    """What holds for any node like the one that the folder came from."""
    return NodeFiles(folder.files.config, folder.files.machine, folder.files.devices)


def _lay_over(snapshot: Snapshot, name: str, folder: NodeFolder) -> None:
    files = _merged(folder.files, snapshot.node_files.get(name, NodeFiles()))
    if folder.pod_resources:
        files = with_pod_resources(files, folder.pod_resources, name, snapshot)
    snapshot.node_files[name] = files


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
        usage_is_lower_bound=measured.usage_is_lower_bound,
        assumptions=without_lapsed(first.assumptions + second.assumptions, config),
    )
