"""A container's CPU, memory and device assignments, as answers show them."""

from typing import Any

from kubeallot.api.cpuset import format_cpus
from kubeallot.topology.machine import Assignments


def assignments_view(assigned: Assignments) -> dict[str, Any]:
    device_nodes = {
        resource: sorted(-1 if device.numa is None else device.numa for device in devices)
        for resource, devices in assigned.devices.items()
    }
    memory_nodes = {kind: list(nodes) for kind, nodes in assigned.memory_nodes.items()}
    view = {"cpus": format_cpus(assigned.cpus), "memoryNodes": memory_nodes, "deviceNodes": device_nodes}
    return {name: value for name, value in view.items() if value}
