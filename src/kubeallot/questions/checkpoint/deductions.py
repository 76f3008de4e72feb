"""Works out entries that a damaged file has lost, where the rest of it leaves only one possibility."""

from kubeallot.api.pod import CPU
from kubeallot.checkpoint.states import CpuState, MemoryBlock, MemoryState
from kubeallot.questions.checkpoint.holdings import ByContainer, Wanted, unpinned
from kubeallot.questions.checkpoint.stand_ins import cpus_in
from kubeallot.topology.memory_accounts import Accounts, charged


def deduced_cpus(state: CpuState, usable: frozenset[int], wanted: Wanted) -> ByContainer[frozenset[int]]:
    """What is neither shared nor held belongs to the one container without an entry, if the count is its."""
    unowned = usable - cpus_in(state)
    match unpinned(wanted, state.assignments):
        case [(uid, name)] if state.shared_cpus and wanted[uid, name][CPU] == len(unowned):
            return {uid: {name: unowned}}
    return {}


def deduced_memory(
    state: MemoryState, held: Accounts, wanted: Wanted
) -> ByContainer[tuple[MemoryBlock, ...]]:
    """The containers without an entry share one group of NUMA nodes, if that gives the file's own figures.

    `held` is what the entries that are left come to.
    """
    if state.numa_nodes.keys() != held.keys():
        return {}
    group = tuple(n for n, node in sorted(state.numa_nodes.items()) if node.block_count > held[n].block_count)
    found: ByContainer[tuple[MemoryBlock, ...]] = {}
    for uid, name in unpinned(wanted, state.assignments) if group else ():
        blocks = tuple(MemoryBlock(group, resource, size) for resource, size in wanted[uid, name].items())
        found.setdefault(uid, {})[name] = blocks
        for block in blocks:
            held = charged(held, block, block.size)
    return found if held == state.numa_nodes else {}
