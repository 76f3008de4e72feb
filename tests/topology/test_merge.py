"""The fast merge against the kubelet's way: every combination of hints, one after the other."""

from functools import reduce
from itertools import product
from operator import and_

from hypothesis import given, settings
from hypothesis import strategies as st

from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.release import Release
from kubeallot.topology.alignment import Alignment
from kubeallot.topology.hints import Hints, TopologyHint, all_masks, mask_of, nodes_of
from kubeallot.topology.machine import Machine, NumaNode


def enumerated(policy, lists, everything, distance):
    choices = [
        [(mask, mask in hints.preferred) for mask in sorted(hints.masks)] or [(None, False)]
        for hints in lists
    ]
    if policy == "single-numa-node":
        choices = [[hint for hint in each if hint[1] and hint[0].bit_count() == 1] for each in choices]
    target = max((min(mask.bit_count() for mask in hints.masks) for hints in lists if hints.masks), default=0)

    def rank(affinity):
        width = affinity.mask.bit_count()
        nearness = width if affinity.preferred or width > target else -width
        return not affinity.preferred, nearness, distance(affinity.mask), affinity.mask

    merged = []
    for combination in product(*choices):
        masks = [mask for mask, _ in combination if mask]
        is_preferred = all(preferred for _, preferred in combination) and len(set(masks)) <= 1
        if common := reduce(and_, masks, everything):
            merged.append(TopologyHint(common, is_preferred))
    best = min(merged, key=rank, default=TopologyHint(everything))
    if policy != "best-effort" and not best.preferred:
        return None
    return TopologyHint(None, True) if policy == "single-numa-node" and best.mask == everything else best


@st.composite
def merges(draw):
    ids = sorted(draw(st.sets(st.integers(0, 7), min_size=1, max_size=5)))
    row = st.tuples(*[st.sampled_from([10, 12, 20, 32])] * len(ids))
    lists = []
    for _ in range(draw(st.integers(0, 4))):
        masks = draw(st.frozensets(st.sampled_from(all_masks(ids)[1:]), max_size=7))
        lists.append(Hints("any", masks, frozenset(mask for mask in sorted(masks) if draw(st.booleans()))))
    return [NumaNode(node, distances=draw(row)) for node in ids], lists


@settings(derandomize=True, max_examples=600, deadline=None)
@given(merges())
def test_the_fast_merge_equals_plain_enumeration(merge):
    nodes, lists = merge
    between = {node.id: dict(zip([each.id for each in nodes], node.distances, strict=True)) for node in nodes}

    def mean_distance(mask):
        pairs = list(product(nodes_of(mask), repeat=2))
        return sum(between[one][other] for one, other in pairs) / len(pairs)

    for policy, closest in product(["best-effort", "restricted", "single-numa-node"], [False, True]):
        config = KubeletConfig(
            topology_manager_policy=policy,
            topology_manager_policy_options={"prefer-closest-numa-nodes": str(closest)},
        )
        distance = mean_distance if closest and policy != "single-numa-node" else lambda mask: 0
        fast = Alignment(Machine((), tuple(nodes)), config, Release.of()).decide(lists)
        assert fast == enumerated(policy, lists, mask_of(between), distance), (policy, closest)
