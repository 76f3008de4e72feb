"""What the memory manager's configuration leaves for pods on each NUMA node."""

from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import HUGE_PAGES_PREFIX, MEMORY, ResourceList
from kubeallot.api.quantity import ZERO
from kubeallot.checkpoint.states import MemoryTable, NumaMemory
from kubeallot.topology.allocatable import memory_capacity, node_reservation
from kubeallot.topology.machine import Machine, NumaNode
from kubeallot.topology.memory_accounts import Accounts

_FIELD = "reservedMemory"


def memory_is_static(config: KubeletConfig) -> bool:
    name = config.memory_manager_policy or "None"
    if name not in ("None", "Static"):
        raise InputError(f'unknown policy: "{name}"', field="memoryManagerPolicy", hint="known: None, Static")
    return name == "Static"


def reserved_memory(config: KubeletConfig) -> dict[int, ResourceList]:
    """Return `reservedMemory` by NUMA node. The kubelet checks its entries under any policy."""
    reserved: dict[int, ResourceList] = {}
    for entry in config.reserved_memory:
        on_node = reserved.setdefault(entry.numa_node, {})
        for resource, amount in entry.limits.items():
            place = f'NUMA node {entry.numa_node} and resource "{resource}"'
            if not is_memory(resource):
                raise InputError(
                    f'the limit type "{resource}" for NUMA node {entry.numa_node} is not supported, '
                    "only [memory hugepages-<HugePageSize>] is accepted",
                    field=_FIELD,
                )
            if amount <= ZERO:
                raise InputError(f"reserved memory may not be zero for {place}", field=_FIELD)
            if resource in on_node:
                raise InputError(f"the reserved memory has a duplicate value for {place}", field=_FIELD)
            on_node[resource] = amount
    return reserved


def empty_accounts(machine: Machine, config: KubeletConfig) -> Accounts:
    """Return the Static policy's accounts before any pod is admitted. The machine must know its memory."""
    reserved = reserved_memory(config)
    if unknown := reserved.keys() - {node.id for node in machine.numa_nodes}:
        raise InputError(
            f"the reserved memory configuration references a NUMA node {min(unknown)} "
            "that does not exist on this machine",
            field=_FIELD,
        )
    _check_totals(reserved, node_reservation(memory_capacity(machine), config))
    if not any(MEMORY in amounts for amounts in reserved.values()):
        raise InputError("[memorymanager] you should specify the system reserved memory", field=_FIELD)
    return {node.id: _empty_node(node, reserved.get(node.id, {})) for node in machine.numa_nodes}


def is_memory(resource: str) -> bool:
    return resource == MEMORY or resource.startswith(HUGE_PAGES_PREFIX)


def _check_totals(reserved: dict[int, ResourceList], withheld: ResourceList) -> None:
    for resource in sorted(filter(is_memory, set(withheld).union(*reserved.values()))):
        total = sum((amounts.get(resource, ZERO) for amounts in reserved.values()), ZERO)
        if total != withheld.get(resource, ZERO):
            raise InputError(
                f'the total amount "{total}" of type "{resource}" is not equal to the value '
                f'"{withheld.get(resource, ZERO)}" determined by Node Allocatable feature',
                field=_FIELD,
                hint="it must add up to kubeReserved, systemReserved and the hard eviction threshold",
            )


def _empty_node(node: NumaNode, reserved: ResourceList) -> NumaMemory:
    tables = {}
    for resource, total in {**node.huge_pages, MEMORY: node.memory or 0}.items():
        set_aside = reserved.get(resource, ZERO).value
        allocatable = total - set_aside - (sum(node.huge_pages.values()) if resource == MEMORY else 0)
        if allocatable < 0:
            raise InputError(
                f"NUMA node {node.id} has less {resource} than is reserved on it",
                field=_FIELD,
                hint="the kubelet starts, but its count of free bytes wraps around",
            )
        tables[resource] = MemoryTable(total, set_aside, allocatable, 0, allocatable)
    return NumaMemory(0, tables, (node.id,))
