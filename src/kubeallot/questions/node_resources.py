"""What a node has, uses and has free, as `status` and `plan` show it."""

from kubeallot.answers.results import Answer
from kubeallot.answers.words import quantity
from kubeallot.simulation.node import SimulatedNode


class Room(Answer, kw_only=True):
    """Quantities by resource. `used` is as the kubelet counts it when it judges a resize."""

    allocatable: dict[str, str]
    used: dict[str, str]
    free: dict[str, str]


def resources_of(node: SimulatedNode) -> Room:
    shown, used = Room(allocatable={}, used={}, free={}), node.manager.used()
    for name, size in node.allocatable().items():
        if size:
            shown.allocatable[name] = str(quantity(name, size))
            shown.used[name] = str(quantity(name, used.get(name, 0)))
            shown.free[name] = str(quantity(name, size - used.get(name, 0)))
    return shown
