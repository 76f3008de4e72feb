"""`distribute-cpus-across-numa`: equal shares on the fewest NUMA nodes, leaving the pool most even."""

import math
from collections.abc import Collection, Iterator, Sequence, Set
from itertools import combinations

import msgspec

from kubeallot.topology.cpu_layout import CpuLayout
from kubeallot.topology.cpu_packing import fullest_first, pack

_Nodes = tuple[int, ...]


def distribute(layout: CpuLayout, pool: Set[int], need: int, group: int) -> frozenset[int]:
    """Choose `need` CPUs, in multiples of `group` on each node, from a pool that has enough."""
    if need % group or not need:
        return pack(layout, pool, need)
    on_node = layout.nodes.count(pool)
    free = {node: on_node[node] for node in fullest_first(layout, layout.nodes, pool)}
    groups_per_node = math.ceil(math.ceil(len(layout.cpus) / group) / len(layout.nodes))
    for count in range(math.ceil(need / group / groups_per_node), min(need // group, len(free)) + 1):
        spread = _Spread(free, count, need, group)
        if plan := spread.best_plan():
            taken: set[int] = set()
            for node, amount in spread.portions(plan):
                taken |= pack(layout, layout.nodes.cpus_of[node] & (pool - taken), amount)
            return frozenset(taken)
    return pack(layout, pool, need)


class _Plan(msgspec.Struct, frozen=True):
    # The standard deviation of the CPUs left on the pool's nodes.
    imbalance: float
    sharing: _Nodes
    remainder_on: _Nodes


class _Spread:
    """A request over a given number of nodes. `free` lists the nodes in the order that breaks ties."""

    def __init__(self, free: dict[int, int], count: int, need: int, group: int) -> None:
        self._free = free
        self._count = count
        self._group = group
        groups_each, self._extra_groups = divmod(need // group, count)
        self._share = groups_each * group

    def best_plan(self) -> _Plan | None:
        best = None
        # The most promising first, so that the search can stop when no other can catch up.
        for floor, rank, sharing in sorted(self._candidates()):
            if best and floor > best[0]:
                break
            plan = self._best_remainder(sharing)
            if best is None or (plan.imbalance, rank) < best[:2]:
                best = plan.imbalance, rank, plan
        if best is None:
            return None
        plan = best[2]
        return _Plan(plan.imbalance, _as_overwritten(plan.sharing, list(self._free)), plan.remainder_on)

    def portions(self, plan: _Plan) -> list[tuple[int, int]]:
        """Nodes and numbers of CPUs, to be packed one after the other."""
        extra = self._deal(self._after_shares(plan.sharing), plan.remainder_on)
        return [*((node, self._share) for node in plan.sharing), *((node, self._group) for node in extra)]

    def _candidates(self) -> Iterator[tuple[float, int, _Nodes]]:
        """Yield each set of nodes that can serve, with the least imbalance it could leave, and its rank."""
        seen = set()
        offered = [node for node, free in self._free.items() if free >= self._share]
        for rank, sharing in enumerate(combinations(offered, self._count)):
            # Of the sets with the same numbers of free CPUs, only the first can win.
            numbers = tuple(self._free[node] for node in sharing)
            if numbers in seen:
                continue
            seen.add(numbers)
            if sum((free - self._share) // self._group for free in numbers) >= self._extra_groups:
                left = self._after_shares(sharing)
                for _ in range(self._extra_groups):
                    left[max(sharing, key=left.__getitem__)] -= self._group
                yield _deviation(left.values()), rank, sharing

    def _best_remainder(self, sharing: _Nodes) -> _Plan:
        after_shares = self._after_shares(sharing)
        if not self._extra_groups:
            return _Plan(_deviation(after_shares.values()), sharing, ())
        can_take_more = [node for node in sharing if after_shares[node] >= self._group]
        imbalances = {}
        for size in range(len(can_take_more), 0, -1):
            for nodes in combinations(can_take_more, size):
                left = dict(after_shares)
                if len(self._deal(left, nodes)) == self._extra_groups:
                    imbalances[nodes] = _deviation(left.values())
        best = min(imbalances, key=imbalances.__getitem__)
        return _Plan(imbalances[best], sharing, _as_overwritten(best, can_take_more))

    def _after_shares(self, sharing: _Nodes) -> dict[int, int]:
        return self._free | {node: self._free[node] - self._share for node in sharing}

    def _deal(self, left: dict[int, int], nodes: _Nodes) -> list[int]:
        """Takes the extra groups from the nodes in turn, while they last. Returns the node of each."""
        dealt: list[int] = []
        for node in nodes * self._extra_groups:
            if len(dealt) == self._extra_groups:
                break
            if left[node] >= self._group:
                left[node] -= self._group
                dealt.append(node)
        return dealt


def _as_overwritten(best: _Nodes, offered: Sequence[int]) -> _Nodes:
    """What is left of the best combination when the kubelet's search ends.

    The kubelet keeps it in memory that it shares with later combinations that begin with the same 3, 5
    or 9 nodes, as Go's slices double in size. So its other places end up with the last nodes on offer.
    """
    kept = (1 << (len(best) - 1).bit_length()) // 2 + 1
    return best if len(best) <= kept else (*best[:kept], *offered[kept - len(best) :])


def _deviation(counts: Collection[int]) -> float:
    mean = _to_three_decimals(sum(counts) / len(counts))
    return _to_three_decimals(math.sqrt(sum((count - mean) ** 2 for count in counts) / len(counts)))


def _to_three_decimals(number: float) -> float:
    return math.floor(number * 1000 + 0.5) / 1000
