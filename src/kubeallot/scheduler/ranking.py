"""Finds the nodes with the highest total score without adding up the scores of each node."""

from collections.abc import Sequence

from kubeallot.scheduler.node_sets import Groups, NodeSet


def best_nodes(scores: Sequence[Groups[int]], nodes: NodeSet) -> NodeSet:
    """Each of `scores` is one plugin's weighted scores, and has a group for every one of `nodes`.

    The search picks one group of each plugin, the highest first. It leaves a branch when the groups have no
    node in common, or when the remaining plugins cannot lift it to the best total so far.
    """
    levels = [sorted(groups.items(), reverse=True) for groups in scores if len(groups) > 1]
    # The plugins that set the nodes furthest apart come first, since they cut off the most.
    levels.sort(key=lambda groups: groups[-1][0] - groups[0][0])
    most_to_come = [sum(groups[0][0] for groups in levels[depth + 1 :]) for depth in range(len(levels))]
    best_total, best = -1, 0

    def search(depth: int, total: int, rest: NodeSet) -> None:
        nonlocal best_total, best
        if depth == len(levels):
            best_total, best = total, best | rest if total == best_total else rest
            return
        for score, group in levels[depth]:
            if total + score + most_to_come[depth] < best_total:
                return
            if common := rest & group:
                search(depth + 1, total + score, common)
                rest ^= common
                if not rest:
                    return

    search(0, 0, nodes)
    return best
