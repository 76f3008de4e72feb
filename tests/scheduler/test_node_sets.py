"""Sets of nodes as bits, and the search for the best total, against their plain definitions."""

import random

import pytest

from kubeallot.scheduler.node_sets import NodeNames, positions, union
from kubeallot.scheduler.scoring import best_nodes

NODES = 600


@pytest.mark.parametrize("count", [0, 1, 12, 13, 50, 100, NODES])
def test_a_set_of_any_density_gives_back_its_nodes(count):
    chance = random.Random(count)
    chosen = sorted(chance.sample(range(NODES), count))
    nodes = union(1 << each for each in chosen)
    names = [f"node-{number}" for number in chance.sample(range(NODES), NODES)]
    assert positions(nodes) == chosen
    assert list(NodeNames(nodes, names)) == sorted(names[each] for each in chosen)


def grouped(numbers, nodes):
    groups = {}
    for each in positions(nodes):
        groups[numbers[each]] = groups.get(numbers[each], 0) | 1 << each
    return groups


class RandomScores:
    def __init__(self, chance):
        highest, slack = chance.choice([0, 2, 10, 100]), chance.choice([None, 0, 3, 30])
        self.scores = [chance.randint(0, highest) for _ in range(NODES)]
        self.ceilings = slack is not None and [each + chance.randint(0, slack) for each in self.scores]

    def score(self, nodes):
        return grouped(self.scores, nodes)

    def score_ceilings(self, nodes):
        return grouped(self.ceilings, nodes) if self.ceilings else None


@pytest.mark.parametrize("seed", range(60))
def test_the_search_finds_every_node_with_the_highest_total(seed):
    chance = random.Random(seed)
    plugins = [(RandomScores(chance), chance.randint(1, 3)) for _ in range(chance.randrange(5))]
    feasible = chance.sample(range(NODES), chance.choice([5, 400]))
    totals = {each: sum(plugin.scores[each] * weight for plugin, weight in plugins) for each in feasible}
    highest = max(totals.values())
    best = best_nodes(plugins, union(1 << each for each in feasible))
    assert positions(best) == sorted(each for each, total in totals.items() if total == highest)
