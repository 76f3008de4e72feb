"""Machines with many NUMA nodes, and hints that are kept as a rule."""

import random

import pytest

import kubeallot
from kubeallot.api.errors import InputError
from kubeallot.topology.hints import MaskRule, all_masks, mask_of, narrowest, nodes_of, of_width
from tests.topology.nodes import (
    GPU,
    HEADER,
    STATIC_CPU,
    STATIC_MEMORY,
    container,
    cpus,
    managers,
    pod,
    policy,
    run,
)

ANY_SIZE = {"topologyManagerPolicyOptions": {"max-allowable-numa-nodes": "64"}}
# Two sockets of 72 cores, and 32 more NUMA nodes for the memory of the GPUs.
GB200 = {
    "lscpu": HEADER
    + "".join(f"{cpu},{cpu},{cpu // 72},{cpu // 72},,{cpu},{cpu},{cpu},0\n" for cpu in range(144)),
    "numa": [{"memory": "480Gi"}] * 2 + [{"memory": "0"}] * 32,
}


@pytest.mark.parametrize("version", ["1.35", "1.36"])
@pytest.mark.parametrize("name", ["best-effort", "restricted", "single-numa-node"])
def test_a_gb200_is_answered_from_the_nodes_that_have_cpus_or_devices(name, version):
    node = managers(STATIC_CPU | policy(name) | ANY_SIZE, GB200, [0, 0, 1, 1], version)
    run(node, pod("a", container(4, gpus=1)))
    run(node, pod("b", container(4, gpus=2)), ["a"])
    assert (cpus(node, "a"), cpus(node, "b")) == ("1-4", "72-75")
    wide = run(node, pod("c", container(100, gpus=1)), ["a", "b"])
    assert (wide.refusal is None) == (name == "best-effort")
    assumed = node.assumed_to_finish(pod("d", container(1, gpus=1)))
    assert ["never finishes" in each for each in assumed] == [True] * (version == "1.35")
    assert node.assumed_to_finish(pod("e", container(1))) == []


@pytest.mark.parametrize("name", ["none", "best-effort", "restricted"])
def test_the_static_memory_policy_is_answered_there_as_without_the_empty_nodes(name):
    config = STATIC_CPU | STATIC_MEMORY | policy(name) | ANY_SIZE
    large, small = managers(config, GB200), managers(config, GB200 | {"numa": GB200["numa"][:2]})
    outcomes = set()
    for sizes in (["400Gi", "400Gi", "100Gi"], ["600Gi", "100Gi"], ["2Ti"]):
        twins, active = (large.copy(), small.copy()), []
        for number, size in enumerate(sizes):
            new = pod(f"p{number}", container(4, size))
            on_large, on_small = (run(each, new, active).refusal for each in twins)
            assert on_large == on_small
            assert twins[0].assignments(new.uid) == twins[1].assignments(new.uid)
            active.append(new.uid)
            outcomes.add(on_large is None)
    assert outcomes == {True, False}
    assert "never finishes" in large.assumed_to_finish(new)[0] and not small.assumed_to_finish(new)


def test_only_a_guaranteed_pod_stalls_the_static_memory_policy():
    def assumptions(resources):
        manifest = {
            "metadata": {"name": "a"},
            "spec": {"containers": [{"name": "c", "resources": resources}]},
        }
        played = kubeallot.replay(
            {"node": {"machine": GB200, "kubelet": STATIC_MEMORY}, "steps": [{"create": manifest}]}
        )
        assert played["steps"][0]["pods"]["a"]["phase"] == "Running"
        return played["assumptions"]

    size = {"cpu": "1", "memory": "1Gi"}
    assert assumptions({"requests": size}) == []
    assert "never finishes" in assumptions({"limits": size})[0]


def test_memory_on_more_than_twenty_nodes_is_refused():
    with pytest.raises(InputError, match=r"34 NUMA nodes.*17,179,869,183 sets"):
        managers(STATIC_MEMORY, GB200 | {"numa": [{"memory": "16Gi"}] * 34})


def test_twenty_nodes_with_cpus_and_memory_are_answered():
    machine = {"cpus": 80, "numaNodes": 20, "memory": "80Gi"}
    node = managers(STATIC_CPU | STATIC_MEMORY | policy("restricted") | ANY_SIZE, machine)
    run(node, pod("a", container(8, "8Gi")))
    assert (cpus(node, "a"), node.assignments("a")["c0"].memory_nodes["memory"]) == ("4-11", (1, 2))


@pytest.mark.parametrize(("version", "memory_nodes"), [("1.35", (0, 1)), ("1.36", (0, 2))])
def test_from_1_36_a_device_hint_names_only_nodes_that_have_devices(version, memory_nodes):
    machine = {"cpus": 12, "numaNodes": 3, "memory": "12Gi"}
    node = managers(STATIC_MEMORY | policy("best-effort"), machine, [2], version)
    assert run(node, pod("a", container(1, "6Gi", gpus=1))).refusal is None
    assigned = node.assignments("a")["c0"]
    assert (assigned.memory_nodes["memory"], len(assigned.devices[GPU])) == (memory_nodes, 1)


@pytest.mark.parametrize("seed", range(40))
def test_a_rule_gives_the_masks_that_visiting_each_one_finds(seed):
    chance = random.Random(seed)
    nodes = sorted(chance.sample(range(8), chance.randrange(7)))
    needs = [(chance.randrange(9), {node: chance.randrange(5) for node in nodes}) for _ in range(2)]
    required = mask_of(node for node in nodes if chance.random() < 0.2)
    listed = frozenset(chance.sample(range(1, 256), chance.randrange(2)))
    rule = MaskRule(tuple(nodes), tuple((need, tuple(has.values())) for need, has in needs), required, listed)
    masks = listed | {
        mask
        for mask in all_masks(nodes)[1:]
        if mask & required == required
        and all(sum(map(has.get, nodes_of(mask))) >= need for need, has in needs)
    }
    assert (set(rule), bool(rule), narrowest(rule)) == (masks, bool(masks), narrowest(masks))
    assert [of_width(rule, width) for width in range(9)] == [of_width(masks, width) for width in range(9)]
