"""Builds the CPU and memory managers' states from pods' reported assignments, one pod at a time."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from kubeallot.api.cpuset import format_cpus
from kubeallot.api.errors import InputError
from kubeallot.checkpoint.states import CpuState, MemoryBlock, MemoryState
from kubeallot.topology.memory_accounts import charged


def with_cpus(state: CpuState, uid: str, by_container: Mapping[str, frozenset[int]]) -> CpuState:
    """CPUs that another pod has are accepted too, since on hybrid cores the kubelet assigns some twice."""
    held = {name: cpus for name, cpus in by_container.items() if cpus}
    taken = frozenset[int]().union(*held.values())
    assigned = (cpus for pod in state.assignments.values() for cpus in pod.values())
    if unknown := (taken - state.shared_cpus).difference(*assigned):
        raise InputError(f"the node cannot give out CPUs {format_cpus(unknown)}")
    assignments = {**state.assignments, uid: held} if held else state.assignments
    return replace(state, shared_cpus=state.shared_cpus - taken, assignments=assignments)


def with_memory(
    state: MemoryState, uid: str, by_container: Mapping[str, Sequence[MemoryBlock]]
) -> MemoryState:
    """Add the oldest pod first, since the order decides how a block is split over its NUMA nodes."""
    held = {name: tuple(blocks) for name, blocks in by_container.items() if blocks}
    accounts = state.numa_nodes
    for block in (block for blocks in held.values() for block in blocks):
        if not all(node in accounts and block.resource in accounts[node].tables for node in block.numa_nodes):
            raise InputError(
                f"the node has no {block.resource} on NUMA nodes {format_cpus(block.numa_nodes)}"
            )
        accounts = charged(accounts, block, block.size)
    assignments = {**state.assignments, uid: held} if held else state.assignments
    return replace(state, numa_nodes=accounts, assignments=assignments)
