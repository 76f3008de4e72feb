"""Weighs the plugins' scores, and finds the nodes with the highest total."""

from collections.abc import Iterable, Sequence

from kubeallot.scheduler.framework import Plugin
from kubeallot.scheduler.node_sets import Groups, NodeSet, add, union

# With fewer feasible nodes than this, scoring all of them is quicker than ruling some out first.
_MANY_NODES = 200

WeightedPlugins = Iterable[tuple[Plugin, int]]


def total_scores(plugins: WeightedPlugins, feasible: NodeSet) -> Groups[int]:
    totals = {0: feasible}
    for scores in _scores(plugins, feasible):
        totals = add(totals, scores)
    return totals


def best_nodes(plugins: WeightedPlugins, feasible: NodeSet) -> NodeSet:
    """Return the nodes that tie for the highest total."""
    settled: list[Groups[int]] = []
    ceilings: list[Groups[int]] = []
    unsettled = []
    is_large = feasible.bit_count() >= _MANY_NODES
    for plugin, weight in plugins:
        if is_large and (ceiling := plugin.score_ceilings(feasible)) is not None:
            ceilings.append(_weighted(ceiling, weight, feasible))
            unsettled.append((plugin, weight))
        else:
            settled += _scores([(plugin, weight)], feasible)
    if not unsettled:
        return _search(settled, feasible)[1]
    # Score the most promising nodes first, until no other node's ceilings reach the best total so far.
    best_total, best = -1, 0
    while feasible:
        ceiling_total, promising = _search(settled + ceilings, feasible)
        if ceiling_total < best_total:
            break
        total, nodes = _search(settled + _scores(unsettled, promising), promising)
        if total >= best_total:
            best_total, best = total, best | nodes if total == best_total else nodes
        feasible ^= promising
    return best


def _scores(plugins: WeightedPlugins, nodes: NodeSet) -> list[Groups[int]]:
    return [_weighted(scores, weight, nodes) for plugin, weight in plugins if (scores := plugin.score(nodes))]


def _weighted(scores: Groups[int], weight: int, nodes: NodeSet) -> Groups[int]:
    """Return groups that hold exactly these nodes."""
    weighted = {score * weight: common for score, group in scores.items() if (common := group & nodes)}
    if left_out := nodes ^ union(weighted.values()):
        weighted[0] = weighted.get(0, 0) | left_out
    return weighted


def _search(scores: Sequence[Groups[int]], nodes: NodeSet) -> tuple[int, NodeSet]:
    """Return the highest total and its nodes.

    Each of `scores` is one plugin's weighted scores, and has a group for every one of `nodes`. The search
    picks one group of each plugin, the highest first. It leaves a branch when the groups have no node in
    common, or when the remaining plugins cannot lift it to the best total so far.
    """
    levels = [sorted(groups.items(), reverse=True) for groups in scores]
    # The plugins that set the nodes furthest apart come first, since they cut off the most.
    levels.sort(key=lambda groups: groups[-1][0] - groups[0][0])
    most_to_come = [0] * len(levels)
    for depth in range(len(levels) - 1, 0, -1):
        most_to_come[depth - 1] = most_to_come[depth] + levels[depth][0][0]
    needed, found = sum(groups[-1][0] for groups in levels), 0

    def search(depth: int, total: int, rest: NodeSet) -> None:
        nonlocal needed, found
        if depth == len(levels):
            if total > needed:
                needed, found = total, 0
            found |= rest
            return
        for score, group in levels[depth]:
            if total + score + most_to_come[depth] < needed:
                return
            if common := rest & group:
                search(depth + 1, total + score, common)
                rest ^= common
                if not rest:
                    return

    search(0, 0, nodes)
    return needed, found
