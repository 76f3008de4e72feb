"""Gathers what is known of the node that some state files belong to.

The folders of a snapshot may hold the very files that are damaged, so their checkpoints are not read here.
"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from kubeallot.api.errors import InputError, not_found
from kubeallot.api.release import Release
from kubeallot.checkpoint.recognition import base_name, text_of
from kubeallot.checkpoint.salvage import pods_named
from kubeallot.checkpoint.states import KINDS, DeviceState, State
from kubeallot.inputs.formats.text import file_error, list_folder
from kubeallot.inputs.nodes.node_folder import NodeFolder, read_node_setup
from kubeallot.inputs.nodes.podresources import with_pod_resources
from kubeallot.inputs.nodes.sysfs import read_machine_info
from kubeallot.inputs.objects.coverage import kubelet_uid
from kubeallot.inputs.snapshots.files import NODES_FOLDER, object_files, read_snapshot
from kubeallot.questions.checkpoint.node_context import NodeContext, StateFile
from kubeallot.simulation.snapshot import NodeFiles, Snapshot
from kubeallot.topology.cadvisor import parse_machine_info
from kubeallot.topology.machine import Machine


class Given(msgspec.Struct, frozen=True, kw_only=True):
    """What the user adds to the path of the state files."""

    snapshots: Sequence[str] = ()
    # Each is `[NODE|LABEL=VALUE:]FOLDER`.
    node_files: Sequence[str] = ()
    node: str | None = None
    # Where this machine's / is, if its hardware is the node's.
    host_root: str | None = None
    version: str | None = None
    gates: Mapping[str, bool] | None = None


def read_node_context(path: str, files: Sequence[StateFile], given: Given) -> tuple[NodeContext, list[str]]:
    """Return what is known of the node, and the warnings that came up while reading it."""
    snapshot = read_snapshot(given.snapshots, with_node_folders=False)
    has_objects = any(map(object_files, given.snapshots))
    mentioned = {uid for file in files for uid in pods_named(text_of(file.data))}
    node = _node(path, given, snapshot, mentioned)
    folders = _folders(_own_folder(path), given, node, snapshot)
    nothing = NodeFolder("", NodeFiles())
    configured = next((each for each in folders if each.files.config), nothing)
    equipped = next((each for each in folders if each.files.machine), nothing)
    config, machine = configured.files.config, equipped.files.machine
    pods = {kubelet_uid(pod): pod for pod in snapshot.pods.values() if node in (None, pod.spec.node_name)}
    assumptions = _configuration_assumed(configured)
    if has_objects and not (mentioned and mentioned <= pods.keys()):
        assumptions.append("A pod that is not in the snapshot is taken to be gone.")
    reported = snapshot.nodes[node].status.node_info.kubelet_version if node in snapshot.nodes else ""
    gates = {**(config.feature_gates if config else {}), **(given.gates or {})}
    known = NodeContext(
        release=Release.of(given.version or reported, gates),
        knows_release=bool(given.version or reported),
        config=config,
        machine=machine,
        machine_is_described=equipped.is_described,
        node=node,
        pods=pods if has_objects else None,
        listed=_listed(folders, NodeFiles(config, machine), node, snapshot),
        assumptions=tuple(assumptions),
    )
    return known, [*snapshot.warnings, *known.release.warnings]


def _own_folder(path: str) -> str:
    """The folder to look for the node's configuration in. A renamed copy has no such folder."""
    if path.endswith(DeviceState.file_name):
        return path.removesuffix(DeviceState.file_name) or os.curdir
    return (os.path.dirname(path) or os.curdir) if os.path.basename(path) in map(base_name, KINDS) else path


def _folders(own_folder: str, given: Given, node: str | None, snapshot: Snapshot) -> list[NodeFolder]:
    """The folders that describe the node, in order of precedence: flags, the files' own, snapshots."""
    folders = []
    if given.host_root:
        folders.append(NodeFolder(given.host_root, NodeFiles(machine=_own_hardware(given.host_root))))
    for folder in map(read_node_setup, _given_folders(given.node_files, node, snapshot)):
        if folder.is_empty:
            hint = "expected configz.json, config.yaml, lscpu.txt, machine.json or node.yaml"
            raise InputError("holds no configuration and no hardware", file=folder.path, hint=hint)
        folders.append(folder)
    others = own_folder, *(os.path.join(each, NODES_FOLDER, node) for each in given.snapshots if node)
    return folders + [read_node_setup(each) for each in others if os.path.isdir(each)]


def _configuration_assumed(folder: NodeFolder) -> list[str]:
    if not folder.config_sources:
        return []
    name, *flags = folder.config_sources
    but = "".join(f" but {each}" for each in flags)
    file = os.path.join(folder.path, name)
    return [f"{file} is taken to be in force, with no flag or drop-in file over it{but}."]


def _listed(
    folders: list[NodeFolder], files: NodeFiles, node: str | None, snapshot: Snapshot
) -> tuple[State, ...]:
    listed = next((each.pod_resources for each in folders if each.pod_resources), None)
    if not (listed and node):
        return ()
    try:
        return with_pod_resources(files, listed, node, snapshot).states
    except InputError as error:
        # The listing may be older than the change that stops the kubelet, and then does not fit the node.
        snapshot.warnings.append(f"podresources.json is not used: {error}")
        return ()


def _node(path: str, given: Given, snapshot: Snapshot, mentioned: set[str]) -> str | None:
    """Pick the node that --node names, or runs the files' pods, or is in the path, or is the only one."""
    names = set(snapshot.nodes) | {pod.spec.node_name for pod in snapshot.pods.values()} - {""}
    for folder in (os.path.join(each, NODES_FOLDER) for each in given.snapshots):
        names.update(list_folder(folder) if os.path.isdir(folder) else ())
    votes = Counter(pod.spec.node_name for pod in snapshot.pods.values() if kubelet_uid(pod) in mentioned)
    owner = next((name for name, _ in votes.most_common() if name), None)
    if given.node:
        if names and given.node not in names:
            raise not_found("node", given.node, names).within(subject="--node")
        if owner not in (None, given.node):
            raise InputError(f"the pods in these files run on {owner}", subject="--node")
        return given.node
    hints = [*reversed(Path(path).absolute().parts[-3:]), *(_scoped(each)[0] for each in given.node_files)]
    return owner or next((name for name in hints if name in names), names.pop() if len(names) == 1 else None)


def _scoped(argument: str) -> tuple[str, str]:
    scope, colon, folder = argument.partition(":")
    return (scope, os.path.expanduser(folder)) if colon and not os.path.isdir(argument) else ("", argument)


def _given_folders(arguments: Sequence[str], node: str | None, snapshot: Snapshot) -> list[str]:
    """The --node-files that apply: those for this node, then for one of its labels, then for all."""
    labels = snapshot.nodes[node].metadata.labels if node in snapshot.nodes else {}
    scopes = [node, *(f"{label}={value}" for label, value in labels.items()), ""]
    given = list(map(_scoped, arguments))
    folders = [folder for wanted in scopes for scope, folder in given if scope == wanted]
    if node is None and len(given) == 1:
        folders = [given[0][1]]
    if given and not folders:
        raise InputError(f"none is for {f'node {node}' if node else 'this node'}", subject="--node-files")
    return folders


def _own_hardware(root: str) -> Machine:
    try:
        return parse_machine_info(read_machine_info(Path(root)))
    except OSError as error:
        raise file_error(error, str(error.filename)) from None
