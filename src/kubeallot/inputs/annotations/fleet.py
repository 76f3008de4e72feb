"""The annotations in which a fleet tells its nodes' hardware, and its pods' pins and memory usage."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

from kubeallot.api.errors import InputError, not_found
from kubeallot.api.node import Node
from kubeallot.api.pod import Container, Pod
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.release import Release
from kubeallot.simulation.snapshot import NodeFiles, PinSource, Snapshot

if TYPE_CHECKING:
    from kubeallot.topology.node_block import NodeBlock

T = TypeVar("T")

PREFIX = "kubeallot.dev/"
FLEET_LABEL = f"{PREFIX}fleet"
NODE_BLOCK = f"{PREFIX}node"
MEMORY_USAGE = f"{PREFIX}memory-usage"


def by_container(pod: Pod, key: str, parse: Callable[[str], T], default: Sequence[Container]) -> dict[str, T]:
    """Reads `app=VALUE,proxy=VALUE`. A bare VALUE is for each of the `default` containers."""
    shared: dict[str, T] = {}
    named: dict[str, T] = {}
    names = [container.name for container in pod.spec.all_containers]
    try:
        for part in filter(str.strip, pod.metadata.annotations.get(key, "").split(",")):
            name, _, value = (each.strip() for each in part.rpartition("="))
            if not name:
                shared = dict.fromkeys((container.name for container in default), parse(value))
            elif name in names:
                named[name] = parse(value)
            else:
                raise not_found("container", name[:80], names)
    except InputError as error:
        raise error.within(field=key) from None
    return shared | named


def memory_usage(pod: Pod) -> dict[str, int]:
    """Bytes, for the containers that the pod's annotation covers."""
    return by_container(pod, MEMORY_USAGE, _bytes, pod.spec.lasting_containers)


def _bytes(text: str) -> int:
    if (amount := Quantity.parse(text)) < ZERO:
        raise InputError("must not be negative")
    return amount.value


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
    from kubeallot.inputs.annotations.assignments import states_from_pins

    block = _node_block(node.metadata.annotations[NODE_BLOCK])
    release = Release.of(node.status.node_info.kubelet_version, block.config.feature_gates)
    usage = {pod.uid: _simulated_usage(pod) for pod in pods}
    files = NodeFiles(block.config, block.machine, block.devices, memory_usage=usage)
    return files.with_rebuilt(states_from_pins(pods, block, release), PinSource.ANNOTATIONS)


def _simulated_usage(pod: Pod) -> dict[str, int]:
    from kubeallot.kubelet.simulated_runtime import IDLE_USAGE

    idle = {container.name: IDLE_USAGE for container in pod.spec.lasting_containers}
    try:
        return idle | memory_usage(pod)
    except InputError:
        # The fleet passes over it too, and says so in an event.
        return idle


# The nodes of a group share one block.
@lru_cache(maxsize=64)
def _node_block(text: str) -> "NodeBlock":
    from kubeallot.inputs.formats.documents import only_document, parse_documents
    from kubeallot.topology.node_block import parse_node_block

    try:
        return parse_node_block(only_document(parse_documents(text.encode(), "")))
    except InputError as error:
        raise error.within(subject=NODE_BLOCK) from None
