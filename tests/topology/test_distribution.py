"""The pruned search of `distribute-cpus-across-numa` against one that tries everything."""

import math
import random
import statistics
from collections import Counter
from itertools import combinations

import pytest

from kubeallot.topology.cpu_distribution import distribute
from kubeallot.topology.cpu_layout import CpuLayout
from tests.topology.nodes import block

NODE_SIZE = 8
# How many leading nodes a combination must share with another to share its memory in the kubelet.
SHARED_PREFIX = {4: 3, 6: 5, 7: 5, 8: 5}


def overwrite(best, current):
    length = SHARED_PREFIX.get(len(current))
    if length and len(best) == len(current) and best[:length] == list(current[:length]):
        best[:] = current


def dealt(left, nodes, amount):
    left = dict(left)
    for node in list(nodes) * amount:
        if amount and left[node]:
            left[node], amount = left[node] - 1, amount - 1
    return None if amount else left


def best_remainder(left, nodes, amount):
    if not amount:
        return round(statistics.pstdev(left.values()), 3), []
    lowest, best = math.inf, []
    roomy = [node for node in nodes if left[node]]
    for subset in (each for size in range(len(roomy), 0, -1) for each in combinations(roomy, size)):
        overwrite(best, subset)
        if (after := dealt(left, subset, amount)) and (
            score := round(statistics.pstdev(after.values()), 3)
        ) < lowest:
            lowest, best = score, list(subset)
    return lowest, best


def searched(free, need):
    """CPUs taken from each node, or None where the kubelet falls back to packing."""
    order = sorted(free, key=lambda node: (free[node], node))
    for count in range(math.ceil(need / NODE_SIZE), min(need, len(free)) + 1):
        share, remainder = divmod(need, count)
        lowest, best, best_extra = math.inf, [], []
        for nodes in combinations(order, count):
            overwrite(best, nodes)
            if lowest == 0:
                break
            if min(free[node] for node in nodes) >= share and sum(free[node] for node in nodes) >= need:
                score, extra = best_remainder(
                    free | {node: free[node] - share for node in nodes}, nodes, remainder
                )
                if score < lowest:
                    lowest, best, best_extra = score, list(nodes), extra
        if best:
            left = dealt(free | {node: free[node] - share for node in best}, best_extra, remainder)
            return Counter(free) - Counter(left)
    return None


@pytest.mark.parametrize("node_count", [2, 3, 5, 6, 8])
def test_pruning_changes_no_choice(node_count):
    layout = CpuLayout(
        block({}, {"cpus": NODE_SIZE * node_count, "numaNodes": node_count, "memory": "8Gi"}).machine
    )
    chance, compared = random.Random(node_count), 0
    for _ in range(150):
        density = chance.choice([0.5, 0.8, 0.95])
        pool = {cpu for cpu in sorted(layout.cpus) if chance.random() < density}
        need = chance.randint(1, len(pool))
        taken = distribute(layout, pool, need, 1)
        assert taken <= pool
        assert len(taken) == need
        free = {node: len(cpus) for node, cpus in layout.nodes.split(pool).items()}
        if expected := searched(free, need):
            compared += 1
            assert +Counter(layout.nodes.count(taken)) == expected, (free, need)
    assert compared > 50
