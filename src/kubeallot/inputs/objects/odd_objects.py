"""Keeps one odd node or pod from stopping the answers about all others.

Real clusters have nodes that are still joining, simulated nodes, and pods whose node was deleted.
"""

from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.node import Node
from kubeallot.api.pod import RESIZABLE
from kubeallot.api.release import Release
from kubeallot.inputs.objects.builder import name_some
from kubeallot.simulation.snapshot import Snapshot


def settle_odd_objects(snapshot: Snapshot, *, has_all_nodes: bool = True) -> None:
    """Skip or approximate each, with a warning."""
    if has_all_nodes and snapshot.nodes:
        _note_pods_without_node(snapshot)
    _skip_nodes_without_resources(snapshot)
    _replace_unreadable_versions(snapshot)


def _note_pods_without_node(snapshot: Snapshot) -> None:
    known = {"", *snapshot.nodes, *(name for kind, _, name in snapshot.skipped if kind == "Node")}
    lost = [pod for pod in snapshot.pods.values() if pod.spec.node_name not in known and not pod.has_ended]
    if lost:
        snapshot.warnings.append(
            f"The input has no node {name_some([pod.spec.node_name for pod in lost])}, so nothing is said "
            f"of the pods bound there: {name_some([pod.full_name for pod in lost])}."
        )


def _skip_nodes_without_resources(snapshot: Snapshot) -> None:
    """If no other node is left, they stay, and a question about one says what it lacks."""
    lacking = {name: missing for name, node in snapshot.nodes.items() if (missing := _missing_resource(node))}
    if not 0 < len(lacking) < len(snapshot.nodes):
        return
    for name, resource in lacking.items():
        # Without any allocatable it has no place for pods, so the scheduler never picks it.
        node = snapshot.nodes.pop(name)
        snapshot.joining_nodes[name] = replace(node, status=replace(node.status, allocatable={}, capacity={}))
        snapshot.node_files.pop(name, None)
        snapshot.skipped["Node", "", name] = f"Node {name}: status.allocatable.{resource}: is missing"
    snapshot.warnings.append(
        f"Node {name_some(list(lacking))} reports no allocatable CPU or memory, as when a node is still "
        "joining. It takes no pods, and counts only in the scheduler's messages."
    )


def _missing_resource(node: Node) -> str | None:
    stated = node.status.allocatable or node.status.capacity
    return next((resource for resource in RESIZABLE if resource not in stated), None)


def _replace_unreadable_versions(snapshot: Snapshot) -> None:
    """KWOK's nodes report the version `fake`, and other virtual kubelets report one of their own."""
    if _release(snapshot.server_version) is None:
        snapshot.warnings.append(f'The API server\'s version, "{snapshot.server_version:.60}", is not used.')
        snapshot.server_version = ""
    by_version: dict[str, list[Node]] = {}
    for node in snapshot.nodes.values():
        by_version.setdefault(node.status.node_info.kubelet_version, []).append(node)
    minors = {version: release.minor for version in by_version if version and (release := _release(version))}
    stand_in = snapshot.server_version or max(minors, key=minors.__getitem__, default="")
    for version in sorted(by_version.keys() - minors.keys() - {""}):
        for node in by_version[version]:
            info = replace(node.status.node_info, kubelet_version=stand_in)
            snapshot.nodes[node.name] = replace(node, status=replace(node.status, node_info=info))
        snapshot.warnings.append(
            f'The kubeletVersion "{version:.60}" of node {name_some([n.name for n in by_version[version]])} '
            f"is no release of Kubernetes, so {Release.of(stand_in)} is used unless --kube-version is given."
        )


def _release(version: str) -> Release | None:
    try:
        return Release.of(version)
    except InputError:
        return None
