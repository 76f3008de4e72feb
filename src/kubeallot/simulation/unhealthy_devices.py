"""Devices that a node's status shows to be unhealthy, and what that does to a new pod."""

from collections.abc import Iterable

from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.checkpoint.states import DeviceState
from kubeallot.simulation.restore import NodeSetup
from kubeallot.topology.device_manager import DeviceManager
from kubeallot.topology.hints import TopologyHint
from kubeallot.topology.machine import Machine, NumaNode, PluginDevice
from kubeallot.topology.outcome import Admission, Facts

# Plugins that share a device out in small units advertise many. Beyond this, only the node's totals are
# checked.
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


def refusal_for_health(setup: NodeSetup, pod: Pod, running: Iterable[Pod]) -> Admission | None:
    """Ask a device manager that has only as many devices as the node's status calls healthy.

    A node's files may list no devices, or all of them, and never say which are unhealthy. So this manager
    has stand-ins, and the running pods are taken to hold healthy ones. If one holds an unhealthy device
    instead, the kubelet still rejects the new pod, but for the node's totals.
    """
    asked = {resource for each in pod.spec.all_containers for resource in each.resources.limits}
    counts = {
        name: setup.node.status.allocatable[name].value
        for name in asked & unhealthy_devices(setup.node).keys()
    }
    healthy = {
        resource: tuple(PluginDevice(str(number), None) for number in range(count))
        for resource, count in counts.items()
        if count <= _MOST_DEVICES
    }
    if not healthy:
        return None
    manager = DeviceManager(Machine((), (NumaNode(0),)), healthy, DeviceState(), setup.release)
    for each in (*running, pod):
        for container in each.spec.all_containers:
            refusal = manager.allocate(each, container, TopologyHint())
            if refusal and each is pod:
                return Admission(refusal, facts=Facts(container.name, tuple(manager.demands(pod, container))))
    return None
