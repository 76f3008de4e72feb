"""Makes up hardware or a configuration that agrees with a state file, where the real one is unknown.

The kubelet's checks can then always run, and they report only faults that do not depend on the unknown part.
"""

from functools import cached_property

import msgspec
from msgspec.structs import replace

from kubeallot.api.cpuset import MOST_CPUS, format_cpus
from kubeallot.api.kubelet_config import KubeletConfig, ReservedMemory
from kubeallot.api.pod import MEMORY, ResourceList
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import CpuState, MemoryState, NumaMemory
from kubeallot.questions.checkpoint.node_context import NodeContext
from kubeallot.topology.allocatable import listed_reserved_cpus
from kubeallot.topology.cpu_policy import StaticCpuPolicy
from kubeallot.topology.machine import Cpu, Machine, NumaNode
from kubeallot.topology.memory_accounts import table

# The static policy needs a reserved CPU. Strictly reserving one that no machine has leaves the others alone.
_SPARE_CPU = frozenset([MOST_CPUS - 1])


class CpuSetting(msgspec.Struct, dict=True):
    machine: Machine
    config: KubeletConfig
    release: Release

    @cached_property
    def policy(self) -> StaticCpuPolicy:
        return StaticCpuPolicy(self.machine, self.config, self.release)


def cpus_in(state: CpuState) -> frozenset[int]:
    held = (cpus for pod in state.assignments.values() for cpus in pod.values())
    return state.shared_cpus.union(*held, *state.pod_assignments.values())


def cpu_setting(state: CpuState, known: NodeContext) -> CpuSetting:
    """What to run the static policy's checks with. Which CPUs a count reserves depends on the hardware."""
    config, in_file = known.config, cpus_in(state)
    if config and known.machine:
        return CpuSetting(known.machine, config, known.release)
    if config and (listed := listed_reserved_cpus(config)):
        return CpuSetting(flat_machine(in_file | listed), config, known.release)
    online = frozenset(cpu.id for cpu in known.machine.cpus) if known.machine else in_file
    # Reserved CPUs nearly always include the first, and added ones never do.
    reserved = online - in_file if in_file and min(online) not in in_file else _SPARE_CPU
    config = KubeletConfig(
        cpu_manager_policy="static",
        cpu_manager_policy_options={"strict-cpu-reservation": "true"},
        reserved_system_cpus=format_cpus(reserved),
    )
    return CpuSetting(flat_machine(online | reserved), config, Release.of())


def flat_machine(cpus: frozenset[int]) -> Machine:
    return Machine(tuple(Cpu(cpu, cpu, 0, 0, 0) for cpu in sorted(cpus)), (NumaNode(0),))


def memory_machine(state: MemoryState, known: NodeContext, *, is_trusted: bool) -> Machine:
    """The machine to run the Static policy's checks with.

    The kubelet compares every huge page size, even one with no pages. All NUMA nodes have the same sizes,
    which are taken from the file where the hardware does not list them.
    """
    sizes = {size: 0 for node in state.numa_nodes.values() for size in _pages(node)}
    machine = known.machine
    if not (machine and machine.knows_memory):
        stored = state.numa_nodes.items()
        return Machine(
            (), tuple(NumaNode(n, table(each, MEMORY).total, sizes | _pages(each)) for n, each in stored)
        )
    lists_sizes = any(node.huge_pages for node in machine.numa_nodes)
    if lists_sizes and not (known.machine_is_described and is_trusted and state.numa_nodes):
        return machine
    nodes = (
        replace(node, huge_pages=sizes | {size: total for size, total in node.huge_pages.items() if total})
        for node in machine.numa_nodes
    )
    return replace(machine, numa_nodes=tuple(nodes))


def memory_config(state: MemoryState, known: NodeContext) -> KubeletConfig:
    """The real configuration, or else one with the Static policy and the reservation that the file shows."""
    if known.config:
        return known.config
    reserved = [
        ReservedMemory(number, {kind: Quantity.of_bytes(each.system_reserved)})
        for number, node in state.numa_nodes.items()
        for kind, each in node.tables.items()
        if each.system_reserved
    ]
    totals: ResourceList = {}
    for kind, amount in (limit for each in reserved for limit in each.limits.items()):
        totals[kind] = totals.get(kind, ZERO) + amount
    return KubeletConfig(
        memory_manager_policy="Static",
        reserved_memory=tuple(reserved),
        system_reserved=totals,
        eviction_hard={},
    )


def _pages(node: NumaMemory) -> dict[str, int]:
    return {kind: each.total for kind, each in node.tables.items() if kind != MEMORY}
