"""Works out entries that a damaged file has lost, where the rest of it leaves only one possibility."""

from kubeallot.api.pod import CPU
from kubeallot.checkpoint.states import CpuState, MemoryBlock, MemoryState
from kubeallot.questions.checkpoint.entries import ByContainer, Entitlements, unassigned
from kubeallot.questions.checkpoint.stand_ins import cpus_in
from kubeallot.topology.memory_accounts import Accounts, charged


def deduced_cpus(
    state: CpuState, usable: frozenset[int], entitled: Entitlements
) -> ByContainer[frozenset[int]]:
    """Give the CPUs that nobody has to the only container without an entry, if their number is right."""
    unowned = usable - cpus_in(state)
    match unassigned(entitled, state.assignments):
        case [(uid, name)] if state.shared_cpus and entitled[uid, name][CPU] == len(unowned):
            return {uid: {name: unowned}}
    return {}


def deduced_memory(
    state: MemoryState, held: Accounts, entitled: Entitlements
) -> ByContainer[tuple[MemoryBlock, ...]]:
    """Put the containers without an entry on one group of NUMA nodes, if that gives the file's figures.

    `held` has the figures that the remaining entries add up to.
    """
    if state.numa_nodes.keys() != held.keys():
        return {}
    group = tuple(n for n, node in sorted(state.numa_nodes.items()) if node.block_count > held[n].block_count)
    found: ByContainer[tuple[MemoryBlock, ...]] = {}
    for uid, name in unassigned(entitled, state.assignments) if group else ():
        blocks = tuple(MemoryBlock(group, resource, size) for resource, size in entitled[uid, name].items())
        found.setdefault(uid, {})[name] = blocks
        for block in blocks:
            held = charged(held, block, block.size)
    return found if held == state.numa_nodes else {}
