"""`distribute-cpus-across-numa`: equal shares on the fewest NUMA nodes, leaving the pool most even."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import combinations

import msgspec

from kubeallot.topology.cpu_layout import CpuLayout
from kubeallot.topology.cpu_packing import fullest_first, pack

_Nodes = tuple[int, ...]


class _Plan(msgspec.Struct, frozen=True):
    # The standard deviation of the CPUs left on the pool's nodes.
    imbalance: float
    sharing: _Nodes
    remainder_on: _Nodes


def distribute(layout: CpuLayout, pool: Set[int], need: int, group: int) -> frozenset[int]:
    """Choose `need` CPUs, in multiples of `group` on each node, from a pool that has enough."""
    if need % group or not need:
        return pack(layout, pool, need)
    on_node = layout.nodes.count(pool)
    left = {node: on_node[node] for node in fullest_first(layout, layout.nodes, pool)}
    groups_per_node = math.ceil(math.ceil(len(layout.cpus) / group) / len(layout.nodes))
    for count in range(math.ceil(need / group / groups_per_node), min(need // group, len(left)) + 1):
        share = need // count // group * group
        if plan := _best_plan(left, count, share, need, group):
            return _carry_out(plan, layout, pool, share, need, group)
    return pack(layout, pool, need)


def _best_plan(left: Mapping[int, int], count: int, share: int, need: int, group: int) -> _Plan | None:
    best = None
    for sharing in combinations([node for node in left if left[node] >= share], count):
        if sum(left[node] // group for node in sharing) * group < need:
            continue
        after = {**left, **{node: left[node] - share for node in sharing}}
        plan = min(_plans(after, sharing, need - share * count, group), key=lambda plan: plan.imbalance)
        if best is None or plan.imbalance < best.imbalance:
            best = plan
    return best


def _plans(left: Mapping[int, int], sharing: _Nodes, remainder: int, group: int) -> Iterator[_Plan]:
    """Each way to place the remainder, in the order that breaks ties."""
    if not remainder:
        yield _Plan(_deviation(list(left.values())), sharing, ())
        return
    roomy = [node for node in sharing if left[node] >= group]
    for size in range(len(roomy), 0, -1):
        for nodes in combinations(roomy, size):
            after = dict(left)
            dealt = _deal(after, nodes, remainder, group)
            if len(dealt) * group == remainder:
                yield _Plan(_deviation(list(after.values())), sharing, nodes)


def _deal(left: dict[int, int], nodes: _Nodes, amount: int, group: int) -> list[int]:
    """Takes a group from each node in turn while they last. Returns the node of each group."""
    dealt: list[int] = []
    for _ in range(amount // group):
        for node in nodes:
            if len(dealt) * group < amount and left[node] >= group:
                left[node] -= group
                dealt.append(node)
    return dealt


def _carry_out(
    plan: _Plan, layout: CpuLayout, pool: Set[int], share: int, need: int, group: int
) -> frozenset[int]:
    taken: set[int] = set()
    for node in plan.sharing:
        taken |= pack(layout, layout.nodes.cpus_of[node] & pool, share)
    remainder = need - share * len(plan.sharing)
    for node in _deal(layout.nodes.count(pool - taken), plan.remainder_on, remainder, group):
        taken |= pack(layout, layout.nodes.cpus_of[node] & pool - taken, group)
    return frozenset(taken)


def _deviation(counts: Sequence[int]) -> float:
    mean = _to_three_decimals(sum(counts) / len(counts))
    return _to_three_decimals(math.sqrt(sum((count - mean) ** 2 for count in counts) / len(counts)))


def _to_three_decimals(number: float) -> float:
    return math.floor(number * 1000 + 0.5) / 1000
