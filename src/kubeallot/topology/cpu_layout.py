"""A machine's CPUs, grouped by socket, NUMA node, cache and core."""

from collections.abc import Iterable, Set
from functools import lru_cache

from kubeallot.topology.machine import Cpu, Machine


class Level:
    """One way to divide the CPUs into units, such as cores."""

    def __init__(self, unit_of: dict[int, int]) -> None:
        self.unit_of = unit_of
        self.cpus_of = {unit: frozenset(cpus) for unit, cpus in sorted(self.split(unit_of).items())}
        self.average_size = len(unit_of) // len(self.cpus_of)

    def __len__(self) -> int:
        return len(self.cpus_of)

    def split(self, cpus: Iterable[int]) -> dict[int, set[int]]:
        """These CPUs by unit, without the units that have none of them."""
        units: dict[int, set[int]] = {}
        for cpu in cpus:
            units.setdefault(self.unit_of[cpu], set()).add(cpu)
        return units

    def count(self, cpus: Set[int]) -> dict[int, int]:
        """How many of these CPUs each unit has."""
        return {unit: len(members & cpus) for unit, members in self.cpus_of.items()}

    def units(self, cpus: Iterable[int]) -> set[int]:
        return {self.unit_of[cpu] for cpu in cpus}

    def cpus(self, units: Iterable[int]) -> frozenset[int]:
        """A NUMA node that has only memory is no unit, and adds nothing."""
        return frozenset[int]().union(*(self.cpus_of.get(unit, ()) for unit in units))

    def widen(self, cpus: Iterable[int]) -> frozenset[int]:
        """All CPUs of the units that these touch."""
        return self.cpus(self.units(cpus))


class CpuLayout:
    """It never changes, so nodes with the same CPUs share one."""

    def __init__(self, machine: Machine) -> None:
        self.cpus = frozenset(cpu.id for cpu in machine.cpus)
        self.sockets = Level({cpu.id: cpu.socket for cpu in machine.cpus})
        self.nodes = Level({cpu.id: cpu.numa_node for cpu in machine.cpus})
        self.caches = Level({cpu.id: cpu.cache for cpu in machine.cpus})
        self.cores = Level({cpu.id: cpu.core for cpu in machine.cpus})
        # Rounded down, so 1 on a machine that mixes cores of one and two threads.
        self.threads_per_core = self.cores.average_size
        nodes_are_inner = len(self.nodes) > len(self.sockets)
        self.outer, self.inner = (self.sockets, self.nodes) if nodes_are_inner else (self.nodes, self.sockets)


@lru_cache(maxsize=64)
def layout_of(cpus: tuple[Cpu, ...]) -> CpuLayout:
    return CpuLayout(Machine(cpus, ()))
