"""Packs a request into as few sockets, NUMA nodes, caches and cores as the kubelet does."""

from collections.abc import Iterable, Iterator, Set

from kubeallot.topology.cpu_layout import CpuLayout, Level


def pack(
    layout: CpuLayout, pool: Set[int], need: int, *, by_cache: bool = False, across_cores: bool = False
) -> frozenset[int]:
    """Choose `need` CPUs from a pool that has enough."""
    packing = _Packing(layout, pool, need)
    packing.take_whole(layout.outer)
    packing.take_whole(layout.inner)
    if by_cache:
        packing.take_by_cache()
    if not across_cores:
        packing.take_whole(layout.cores)
    packing.take_single_cpus(layout.sockets if across_cores else layout.cores)
    return frozenset(packing.taken)


def fullest_first(layout: CpuLayout, level: Level, pool: Set[int]) -> list[int]:
    """The level's units that have CPUs in the pool, in the order in which they are used up.

    Units keep to the order of the larger units that hold them. Among neighbours, the one with fewer
    CPUs in the pool comes first, then the lower id.
    """
    if level is layout.outer:
        neighbourhoods: Iterable[Set[int]] = [pool]
    else:
        above = {layout.inner: layout.outer, layout.caches: layout.nodes, layout.cores: layout.inner}[level]
        neighbourhoods = (above.cpus_of[unit] & pool for unit in fullest_first(layout, above, pool))
    left = level.count(pool)
    ranked = (sorted((left[unit], unit) for unit in level.units(cpus)) for cpus in neighbourhoods)
    return list(dict.fromkeys(unit for neighbours in ranked for _, unit in neighbours))


class _Packing:
    def __init__(self, layout: CpuLayout, pool: Set[int], need: int) -> None:
        self._layout = layout
        self._pool = set(pool)
        self._need = need
        self.taken: set[int] = set()

    def take_whole(self, level: Level) -> None:
        for unit in [unit for unit in self._order(level) if self._is_whole(level, unit)]:
            if len(level.cpus_of[unit]) <= self._need:
                self._take(level.cpus_of[unit])

    def take_by_cache(self) -> None:
        caches = self._layout.caches
        for cache in self._order(caches):
            if self._need >= caches.average_size:
                self.take_whole(caches)
            self._finish_within(caches.cpus_of[cache])

    def take_single_cpus(self, level: Level) -> None:
        self._take(set(list(self._cpus_by(level))[: self._need]))

    def _cpus_by(self, level: Level) -> Iterator[int]:
        for unit in self._order(level):
            yield from sorted(level.cpus_of[unit] & self._pool)

    def _order(self, level: Level) -> list[int]:
        return fullest_first(self._layout, level, self._pool) if self._need else []

    def _is_whole(self, level: Level, unit: int) -> bool:
        # The kubelet holds cores and sockets against their average size. Where sizes differ, one that is
        # partly reserved or assigned can pass, and all its CPUs are handed out.
        by_average = level in (self._layout.cores, self._layout.sockets)
        cpus = level.cpus_of[unit]
        return len(cpus & self._pool) == (level.average_size if by_average else len(cpus))

    def _finish_within(self, cache: frozenset[int]) -> None:
        """Take the cache's lowest cores, if they meet the need exactly."""
        cores, threads = self._layout.cores, self._layout.threads_per_core
        lowest = sorted(cores.units(cache & self._pool))[: -(-self._need // threads)]
        cpus = sorted(cores.cpus(lowest) & self._pool)
        if self._need % 2 and threads > 1 and len(cpus) > self._need:
            cpus.pop()
        if len(cpus) == self._need:
            self._take(set(cpus))

    def _take(self, cpus: Set[int]) -> None:
        self.taken |= cpus
        self._pool -= cpus
        self._need -= len(cpus)
