"""The memory manager's machine state: what each NUMA node has, and what a block takes or gives back."""

from msgspec.structs import replace

from kubeallot.checkpoint.states import MemoryBlock, MemoryTable, NumaMemory

Accounts = dict[int, NumaMemory]

_NO_MEMORY = MemoryTable(0, 0, 0, 0, 0)


def table(node: NumaMemory, resource: str) -> MemoryTable:
    return node.tables.get(resource, _NO_MEMORY)


def nodes_with_memory(accounts: Accounts) -> list[int]:
    return [
        number for number, node in accounts.items() if any(each.allocatable for each in node.tables.values())
    ]


def charged(accounts: Accounts, block: MemoryBlock, size: int) -> Accounts:
    """Return the accounts with one more block. Its `size` bytes are taken from the lowest node first."""
    accounts = dict(accounts)
    for number in block.numa_nodes:
        node = accounts[number]
        part = min(size, table(node, block.resource).free)
        size -= part
        accounts[number] = NumaMemory(
            node.block_count + 1, _moved(node, block.resource, part), block.numa_nodes
        )
    return accounts


def refunded(accounts: Accounts, block: MemoryBlock) -> Accounts:
    """Return the accounts without the block. The lowest node is refunded first, wherever the bytes lay."""
    accounts, size = dict(accounts), block.size
    for number in block.numa_nodes:
        node = accounts[number]
        part = min(size, table(node, block.resource).reserved)
        size -= part
        group = node.group if node.block_count > 1 else (number,)
        accounts[number] = NumaMemory(node.block_count - 1, _moved(node, block.resource, -part), group)
    return accounts


def emptied(accounts: Accounts) -> Accounts:
    return {
        number: NumaMemory(
            0,
            {kind: replace(each, reserved=0, free=each.allocatable) for kind, each in node.tables.items()},
            (number,),
        )
        for number, node in accounts.items()
    }


def _moved(node: NumaMemory, resource: str, size: int) -> dict[str, MemoryTable]:
    if not size:
        return node.tables
    before = node.tables[resource]
    return {
        **node.tables,
        resource: replace(before, reserved=before.reserved + size, free=before.free - size),
    }
