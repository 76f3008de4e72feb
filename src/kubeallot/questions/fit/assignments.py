"""The CPUs, NUMA nodes and devices of an admitted pod, as far as the input settles them."""

from typing import Any

from kubeallot.answers.assignments import assignments_view
from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.questions.fit.results import Precision
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.unknowns import is_aligned
from kubeallot.topology.machine import Assignments


def precision_of(kubelet: RestoredNode) -> Precision:
    if not kubelet.gaps:
        return Precision.EXACT
    return Precision.APPROXIMATE if kubelet.resource_managers.zones else Precision.UNCHECKED


def container_views(kubelet: RestoredNode, pod: Pod) -> dict[str, dict[str, Any]]:
    pinned, zones = kubelet.resource_managers.assignments(pod.uid), kubelet.resource_managers.zones
    chosen = zones.chosen.get(pod.uid, {}) if zones else {}
    views = {}
    for container in pod.spec.lasting_containers:
        assigned = _certain(kubelet, pinned.get(container.name, Assignments()))
        extras = {
            "numaNodes": _numa_nodes(kubelet, assigned) or list(chosen.get(container.name, ())),
            "devices": {
                resource: [each.id for each in listed] for resource, listed in assigned.devices.items()
            },
        }
        views[container.name] = assignments_view(assigned) | {
            key: value for key, value in extras.items() if value
        }
    return views


def _certain(kubelet: RestoredNode, assigned: Assignments) -> Assignments:
    """Under a topology policy, one unknown resource makes all uncertain, since they are aligned together."""
    if kubelet.gaps and is_aligned(kubelet.setup.config):
        return Assignments()
    unknown = {gap.resource for gap in kubelet.gaps}
    return Assignments(
        frozenset() if CPU in unknown else assigned.cpus,
        {} if MEMORY in unknown else assigned.memory_nodes,
        {resource: listed for resource, listed in assigned.devices.items() if resource not in unknown},
    )


def _numa_nodes(kubelet: RestoredNode, assigned: Assignments) -> list[int]:
    machine = kubelet.resource_managers.machine
    nodes = {cpu.numa_node for cpu in machine.cpus if cpu.id in assigned.cpus} if machine else set()
    nodes.update(*assigned.memory_nodes.values())
    nodes.update(
        each.numa for listed in assigned.devices.values() for each in listed if each.numa is not None
    )
    return sorted(nodes)
