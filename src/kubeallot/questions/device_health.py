"""The words for a device plugin's unhealthy devices."""

from kubeallot.answers.words import counted
from kubeallot.api.node import Node
from kubeallot.simulation.unhealthy_devices import unhealthy_devices


def unhealthy_text(node: Node, resource: str) -> str:
    count, status = unhealthy_devices(node)[resource], node.status
    text = (
        f"Node {node.name} has a capacity of {status.capacity[resource]} {resource} and "
        f"{status.allocatable[resource]} allocatable, so {counted(count, 'device')} "
        f"{'is' if count == 1 else 'are'} unhealthy."
    )
    is_all = not status.allocatable[resource].value
    return text + " The kubelet also counts all devices as unhealthy while their plugin is down." * is_all
