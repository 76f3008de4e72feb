"""Devices that a node's status shows to be unhealthy, and what that does to a new pod."""

from kubeallot.api.node import Node

# No plugin advertises more, and a larger figure is some other kind of extended resource.
_MOST_DEVICES = 10_000


def unhealthy_devices(node: Node) -> dict[str, int]:
    """Return how many devices of each resource are unhealthy.

    The kubelet counts all of a plugin's devices as capacity, and only the healthy ones as allocatable. For
    any other extended resource the two are equal.
    """
    allocatable = node.status.allocatable
    return {
        resource: capacity.value - allocatable[resource].value
        for resource, capacity in node.status.capacity.items()
        if "/" in resource and resource in allocatable and allocatable[resource].value < capacity.value
    }
