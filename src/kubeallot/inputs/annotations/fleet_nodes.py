"""Gives a fleet's simulated nodes the hardware, assignments and usage that their annotations record."""

from functools import lru_cache

from kubeallot.api.errors import InputError
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.inputs.annotations.assignments import states_from_annotations
from kubeallot.inputs.annotations.fleet import NODE_BLOCK, memory_usage
from kubeallot.inputs.formats.documents import only_document, parse_documents
from kubeallot.kubelet.simulated_runtime import IDLE_USAGE
from kubeallot.simulation.snapshot import AssignmentSource, NodeFiles, Snapshot
from kubeallot.topology.node_block import NodeBlock, parse_node_block


def add_fleet_nodes(snapshot: Snapshot) -> None:
    """Give each simulated node what a folder of node files would. A damaged annotation is a warning."""
    pods: dict[str, list[Pod]] = {
        name: [] for name, node in snapshot.nodes.items() if NODE_BLOCK in node.metadata.annotations
    }
    for pod in snapshot.pods.values() if pods else ():
        if pod.spec.node_name in pods and not pod.has_ended:
            pods[pod.spec.node_name].append(pod)
    for name, active in pods.items():
        try:
            snapshot.node_files[name] = _node_files(snapshot.nodes[name], active)
        except InputError as error:
            snapshot.warnings.append(f"The fleet's annotations on node {name} are ignored: {error}")


def _node_files(node: Node, pods: list[Pod]) -> NodeFiles:

    block = _node_block(node.metadata.annotations[NODE_BLOCK])
    release = Release.of(node.status.node_info.kubelet_version, block.config.feature_gates)
    usage = {pod.uid: _simulated_usage(pod) for pod in pods}
    files = NodeFiles(block.config, block.machine, block.devices, memory_usage=usage)
    return files.with_rebuilt(states_from_annotations(pods, block, release), AssignmentSource.ANNOTATIONS)


def _simulated_usage(pod: Pod) -> dict[str, int]:

    idle = {container.name: IDLE_USAGE for container in pod.spec.lasting_containers}
    try:
        return idle | memory_usage(pod)
    except InputError:
        # The fleet also ignores a faulty annotation, and reports it in an event.
        return idle


# The nodes of a group share one block.
@lru_cache(maxsize=64)
def _node_block(text: str) -> NodeBlock:

    try:
        return parse_node_block(only_document(parse_documents(text.encode(), "")))
    except InputError as error:
        raise error.within(subject=NODE_BLOCK) from None
