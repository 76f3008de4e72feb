"""The content of `memory_manager_state`."""

from collections.abc import Iterable
from typing import Self

import msgspec

from kubeallot.checkpoint.checksum import print_list, print_map
from kubeallot.checkpoint.states import MemoryBlock, MemoryState, MemoryTable, NumaMemory
from kubeallot.checkpoint.wire import Format, Unsigned, in_key_order


class _Table(msgspec.Struct, rename="camel"):
    total: Unsigned
    system_reserved: Unsigned
    allocatable: Unsigned
    reserved: Unsigned
    free: Unsigned

    def __post_init__(self) -> None:
        if max(msgspec.structs.astuple(self)) >> 64:
            raise ValueError("A figure does not fit 64 bits")

    def __str__(self) -> str:
        return (
            f"<*>{{TotalMemSize:(uint64){self.total} SystemReserved:(uint64){self.system_reserved} "
            f"Allocatable:(uint64){self.allocatable} Reserved:(uint64){self.reserved} "
            f"Free:(uint64){self.free}}}"
        )


class _Node(msgspec.Struct, rename="camel"):
    number_of_assignments: int
    memory_map: dict[str, _Table] | None
    cells: tuple[int, ...] | None

    @classmethod
    def of(cls, node: NumaMemory) -> Self:
        tables = {kind: _Table(*msgspec.structs.astuple(table)) for kind, table in node.tables.items()}
        return cls(node.block_count, in_key_order(tables), node.group)

    def state(self) -> NumaMemory:
        tables = {
            kind: MemoryTable(*msgspec.structs.astuple(table))
            for kind, table in (self.memory_map or {}).items()
        }
        return NumaMemory(self.number_of_assignments, tables, self.cells or ())

    def __str__(self) -> str:
        return (
            f"<*>{{NumberOfAssignments:(int){self.number_of_assignments} "
            f"MemoryMap:(map[v1.ResourceName]*state.MemoryTable){print_map(self.memory_map)} "
            f"Cells:([]int){print_list(self.cells)}}}"
        )


class _Block(msgspec.Struct, rename="camel"):
    numa_affinity: tuple[int, ...] | None
    type: str
    size: Unsigned

    def __post_init__(self) -> None:
        if self.size >> 64:
            raise ValueError("The size does not fit 64 bits")

    def __str__(self) -> str:
        return (
            f"{{NUMAAffinity:([]int){print_list(self.numa_affinity)} "
            f"Type:(v1.ResourceName){self.type} Size:(uint64){self.size}}}"
        )


class _PodEntry(msgspec.Struct, rename="camel"):
    memory_blocks: list[_Block] | None

    def __str__(self) -> str:
        return f"{{MemoryBlocks:([]state.Block){print_list(self.memory_blocks)}}}"


class MemoryContent(msgspec.Struct, rename="camel", omit_defaults=True):
    policy_name: str
    machine_state: dict[int, _Node] | None
    entries: dict[str, dict[str, list[_Block] | None]] | None = {}
    pod_entries: dict[str, _PodEntry] | None = {}

    @classmethod
    def of(cls, state: MemoryState) -> Self:
        return cls(
            state.policy,
            {number: _Node.of(node) for number, node in in_key_order(state.numa_nodes).items()},
            {
                uid: {name: _written(blocks) for name, blocks in in_key_order(containers).items()}
                for uid, containers in in_key_order(state.assignments).items()
            },
            {uid: _PodEntry(_written(blocks)) for uid, blocks in in_key_order(state.pod_assignments).items()},
        )

    def state(self) -> MemoryState:
        return MemoryState(
            self.policy_name,
            {number: node.state() for number, node in sorted((self.machine_state or {}).items())},
            {
                uid: {name: _read(blocks) for name, blocks in containers.items()}
                for uid, containers in (self.entries or {}).items()
            },
            {uid: _read(pod.memory_blocks) for uid, pod in (self.pod_entries or {}).items()},
        )

    def cut_to(self, file_format: Format) -> Self:
        return msgspec.structs.replace(self, pod_entries={}) if file_format is Format.BASIC else self

    def printout(self, file_format: Format) -> str:
        entries = print_map(self.entries, lambda containers: print_map(containers, print_list))
        if file_format is Format.POD_LEVEL_ASSIGNMENTS:
            entries += f" PodEntries:(state.PodMemoryAssignments){print_map(self.pod_entries)}"
        return (
            f"(*state.MemoryManagerCheckpoint){{PolicyName:(string){self.policy_name} "
            f"MachineState:(state.NUMANodeMap){print_map(self.machine_state)} "
            f"Entries:(state.ContainerMemoryAssignments){entries} Checksum:(checksum.Checksum)0}}"
        )


def _written(blocks: Iterable[MemoryBlock]) -> list[_Block]:
    return [_Block(block.numa_nodes, block.resource, block.size) for block in blocks]


def _read(blocks: list[_Block] | None) -> tuple[MemoryBlock, ...]:
    return tuple(MemoryBlock(block.numa_affinity or (), block.type, block.size) for block in blocks or ())
