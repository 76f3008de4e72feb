"""Weighs the plugins' scores, and finds the nodes with the highest total."""

from collections.abc import Iterable, Sequence

from kubeallot.scheduler.framework import Plugin
from kubeallot.scheduler.node_sets import Groups, NodeSet, add, regroup, union, within

# With fewer feasible nodes than this, scoring all of them is quicker than ruling some out first.
_MANY_NODES = 200
# Asking a plugin for scores costs about as much as scoring this many nodes.
_SCORED_AT_ONCE = 32

WeightedPlugins = Iterable[tuple[Plugin, int]]
# One plugin's weighted scores with their nodes, the highest first. Every node in question is in one group.
_Ranking = list[tuple[int, NodeSet]]


def total_scores(plugins: WeightedPlugins, feasible: NodeSet) -> Groups[int]:
    totals = {0: feasible}
    for plugin, weight in plugins:
        totals = add(totals, regroup(plugin.score(feasible), weight.__mul__))
    return totals


def best_nodes(plugins: WeightedPlugins, feasible: NodeSet) -> NodeSet:
    """Return the nodes that tie for the highest total."""
    known: list[_Ranking] = []
    ceilings: list[_Ranking] = []
    costly = []
    is_large = feasible.bit_count() >= _MANY_NODES
    for plugin, weight in plugins:
        if is_large and (ceiling := plugin.score_ceilings(feasible)) is not None:
            ceilings.append(_ranking(ceiling, weight, feasible))
            costly.append((plugin, weight))
        # A plugin that gives every node the same score does not change which one wins.
        elif (scores := plugin.score(feasible)) and len(ranking := _ranking(scores, weight, feasible)) > 1:
            known.append(ranking)
    if not costly:
        return max(_search(known, feasible).items())[1]

    def exact_totals(totals: Groups[int], at_least: int) -> Groups[int]:
        """Put scores in place of ceilings one plugin at a time, and drop the nodes that fall behind."""
        for (plugin, weight), ceiling in zip(reversed(costly), reversed(ceilings), strict=True):
            if not (nodes := union(totals.values())):
                break
            scores = {score * weight: group for score, group in within(plugin.score(nodes), nodes).items()}
            totals = add(totals, add(_negated(ceiling, nodes), scores))
            totals = {total: group for total, group in totals.items() if total >= at_least}
        return totals

    # Score the most promising nodes first, until no other node's ceilings reach the best total so far.
    highest, promising = max(_search(known + ceilings, feasible).items())
    best_total, best = max(exact_totals({highest: promising}, 0).items())
    others = sorted(_search(known + ceilings, feasible ^ promising, best_total).items())
    while others and others[-1][0] >= best_total:
        batch, size = {}, 0
        while others and others[-1][0] >= best_total and size < _SCORED_AT_ONCE:
            total, nodes = others.pop()
            batch[total], size = nodes, size + nodes.bit_count()
        for total, nodes in exact_totals(batch, best_total).items():
            if total >= best_total:
                best_total, best = total, best | nodes if total == best_total else nodes
    return best


def _negated(ranking: _Ranking, nodes: NodeSet) -> Groups[int]:
    """Group these nodes by the negative of their score."""
    groups = {}
    for score, group in ranking:
        if common := group & nodes:
            groups[-score] = common
            if not (nodes := nodes ^ common):
                break
    return groups


def _ranking(scores: Groups[int], weight: int, nodes: NodeSet) -> _Ranking:
    ranking = []
    for score, group in scores.items():
        if score and (common := group & nodes):
            ranking.append((score * weight, common))
            nodes ^= common
    if nodes:
        ranking.append((0, nodes))
    ranking.sort(reverse=True)
    return ranking


def _search(rankings: Sequence[_Ranking], nodes: NodeSet, at_least: int | None = None) -> Groups[int]:
    """Group the nodes whose total reaches `at_least`. Without that, only the highest group is complete.

    The search picks one group of each plugin, the highest first. It leaves a branch when the groups have no
    node in common, or when the remaining plugins cannot lift it to the total that is needed.
    """
    if not rankings:
        return {0: nodes}
    # The plugins that set the nodes furthest apart come first, since they cut off the most.
    levels = sorted(rankings, key=lambda ranking: ranking[-1][0] - ranking[0][0])
    last = len(levels) - 1
    most_to_come = [0] * len(levels)
    for depth in range(last, 0, -1):
        most_to_come[depth - 1] = most_to_come[depth] + levels[depth][0][0]
    needed = sum([ranking[-1][0] for ranking in levels]) if at_least is None else at_least
    found: dict[int, NodeSet] = {}

    def search(depth: int, total: int, rest: NodeSet) -> None:
        nonlocal needed
        reach = total + most_to_come[depth]
        for score, group in levels[depth]:
            if reach + score < needed:
                return
            if common := rest & group:
                if depth < last:
                    search(depth + 1, total + score, common)
                else:
                    found[total + score] = found.get(total + score, 0) | common
                    if at_least is None:
                        needed = total + score
                rest ^= common
                if not rest:
                    return

    search(0, 0, nodes)
    return found
