"""What a Node that was written by hand tends to leave out."""

from collections.abc import Iterable

from msgspec.structs import replace

from kubeallot.api.node import Node
from kubeallot.api.pod import Pod, ResourceList
from kubeallot.api.quantity import Quantity
from kubeallot.kubelet.node_info import demand
from kubeallot.simulation.known_state import known_config
from kubeallot.simulation.snapshot import NodeFiles

STORAGE = "ephemeral-storage"


def unstated_storage(node: Node, pods: Iterable[Pod]) -> ResourceList:
    """Return the storage that running pods were admitted with, where a Node written by hand leaves it out."""
    if STORAGE in (node.status.allocatable or node.status.capacity) or node.metadata.resource_version:
        return {}
    running = (pod for pod in filter(_may_request_storage, pods) if pod.status.phase in ("Running", ""))
    asked = sum(demand(pod).get(STORAGE, 0) for pod in running)
    return {STORAGE: Quantity.of_bytes(asked)} if asked else {}


def _may_request_storage(pod: Pod) -> bool:
    spec = pod.spec
    for container in spec.init_containers + spec.containers:
        if STORAGE in container.resources.requests:
            return True
    return STORAGE in spec.overhead


def with_defaults(node: Node, files: NodeFiles | None, pods: Iterable[Pod]) -> Node:
    """Fill in what a Node written by hand tends to leave out: its allocatable, pod count and storage."""
    status, storage = node.status, unstated_storage(node, pods)
    stated = status.allocatable or status.capacity
    if ("pods" in status.allocatable and not storage) or not stated:
        return node
    most_pods = Quantity.parse(known_config(files or NodeFiles()).max_pods)
    return replace(node, status=replace(status, allocatable={"pods": most_pods, **stated, **storage}))
