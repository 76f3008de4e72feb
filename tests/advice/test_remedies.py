"""Remedies, each carried out from its own actions."""

import itertools
import random
import shlex

import pytest

import kubeallot
from kubeallot.advice.actions import delete_action
from kubeallot.advice.remedies.cover import fewest_covering
from kubeallot.cluster.what_if import Patch, WhatIf
from tests.builders import container, dumped, node, pod, resized, simulated
from tests.cluster.timelines import RandomTimeline

DAEMON = {"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}]}


def remedies(simulation, **change):
    (result,) = kubeallot.resize(dumped(simulation), "a", **change)
    return {remedy.kind: remedy for remedy in reversed(result.remedies)}


def asked(remedy, index=0):
    return remedy.actions[index].patch["spec"]["containers"][0]["resources"]


def test_a_deferred_resize_gets_the_largest_size_and_the_fewest_pods():
    simulation = simulated(pod("a", "1"), pod("b", "300m"), pod("c", "1200m"), pod("d", "700m"))
    found = remedies(simulation, cpu="2300m")
    assert asked(found["size"]) == {"requests": {"cpu": "1800m"}}
    assert [each.pod for each in found["remove"].actions] == ["d"]
    assert ([each.pod for each in found["shrink"].actions], asked(found["shrink"])) == (
        ["c"],
        {"requests": {"cpu": "700m"}},
    )


def test_a_pod_that_would_come_straight_back_is_not_asked_to_leave():
    simulation = simulated(
        pod("a", "1"), pod("agent", "2", metadata=DAEMON), pod("b", "500m"), pod("c", "500m")
    )
    assert [each.pod for each in remedies(simulation, cpu=2)["remove"].actions] == ["b", "c"]


def test_enough_pods_leave_for_a_resize_that_is_ahead_in_the_queue_too():
    first = pod("first", "500m", priority=10)
    simulation = simulated(pod("a", "500m"), first, *(pod(name, "1") for name in "bcd"))
    simulation.update(resized(first, "1500m"))
    assert [each.pod for each in remedies(simulation, cpu="1500m")["remove"].actions] == ["b", "c"]


def test_two_resizes_that_block_each_other_are_freed_by_shrinking_first():
    other = pod("b", "1 3Gi")
    simulation = simulated(pod("a", "3 1Gi"), other)
    simulation.update(resized(other, "3 1Gi"))
    split = remedies(simulation, cpu=1, memory="3Gi")["split"]
    assert (asked(split)["requests"], asked(split, 1)["requests"]) == (
        {"cpu": "1", "memory": "1Gi"},
        {"memory": "3Gi"},
    )


def test_a_fraction_of_a_byte_is_rounded_to_whole_mebibytes():
    simulation = simulated(pod("a", "1 1Gi", "1 1Gi"), on=node(version="v1.34.3"))
    assert asked(remedies(simulation, memory="1.1Gi")["size"]) == {
        side: {"memory": "1126Mi"} for side in ("limits", "requests")
    }


def test_a_limit_below_usage_is_raised_to_just_above_it():
    found = remedies(simulated(pod("a", "- 100Mi", "- 1Gi")), memory_limit="300Mi", memory_usage="600Mi")
    assert asked(found["size"]) == {"limits": {"memory": "601Mi"}}


def test_under_a_static_cpu_policy_memory_may_move_alone_or_the_pod_be_replaced():
    simulation = simulated(pod("a", "1 1Gi", "1 1Gi"), config={"cpuManagerPolicy": "static"})
    found = remedies(simulation, cpu=2, memory="2Gi")
    assert asked(found["size"])["requests"] == {"cpu": "1", "memory": "2Gi"}
    assert "n1" in found["recreate"].text


def test_an_oversize_pod_is_pointed_to_a_node_with_room():
    cluster = dumped(simulated(pod("a", "1")), simulated(on=node("16 4Gi", name="large")))
    assert kubeallot.resize(cluster, "a", cpu=8)[0].remedies[-1].text.endswith("room for it on large.")


def test_waiting_is_the_remedy_where_room_is_free_already():
    simulation = simulated(a := pod("a", "1"), pod("job", "3", restartPolicy="Never"))
    simulation.update(resized(a, "2"))
    simulation.complete("job")
    assert "next retry" in remedies(simulation, cpu=2)["wait"].text


def test_growth_is_shared_among_the_containers_that_asked_for_it():
    simulation = simulated(pod("a", containers=[container("1"), container("1", name="two")]), pod("b", "1"))
    patch = {"spec": {"containers": [container("2"), container("2", name="two")]}}
    containers = remedies(simulation, patch=patch)["size"].actions[0].patch["spec"]["containers"]
    assert [each["resources"]["requests"]["cpu"] for each in containers] == ["1500m", "1500m"]


def test_a_name_stays_one_word_of_a_command():
    words = shlex.split(delete_action(pod("--all; rm -rf $HOME")).command)
    assert words == ["kubectl", "delete", "pod/--all; rm -rf $HOME", "--namespace=default"]


def test_every_remedy_works_when_its_actions_are_sent_after_the_resize():
    kinds = set()
    for seed in range(16):
        timeline = RandomTimeline(seed)
        for _ in range(25):
            step = timeline.next_step()
            if step.verb == "resize":
                cluster, patch = dumped(timeline.node), step.content["patch"]
                subject = cluster.snapshot.pods[f"default/{step.content['pod']}"]
                for remedy in kubeallot.resize(cluster, subject.name, patch=patch)[0].remedies:
                    if remedy.actions and subject.spec.priority < 2_000_000_000:
                        kinds.add(remedy.kind)
                        assert carried_out(cluster, subject, patch, remedy).is_yes, (seed, remedy)
            timeline.play(step)
    assert kinds >= {"size", "shrink", "remove"}


def carried_out(cluster, subject, patch, remedy):
    what_if = WhatIf(cluster)
    what_if.resize(subject, Patch(patch))
    for action in remedy.actions:
        target = cluster.snapshot.pods[f"{action.namespace}/{action.pod}"]
        what_if.delete(target) if action.verb == "delete" else what_if.resize(target, Patch(action.patch))
    return what_if.outcome(subject).verdict


@pytest.mark.parametrize("seed", range(30))
def test_the_cover_is_as_small_as_brute_force_finds(seed):
    chance = random.Random(seed)
    offers = {f"p{index}": {name: chance.randrange(10) for name in "xy"} for index in range(8)}
    missing = {name: chance.randrange(1, 40) for name in "xy"}

    def covers(keys):
        return all(sum(offers[key][name] for key in keys) >= amount for name, amount in missing.items())

    sizes = (count for count in range(9) if any(map(covers, itertools.combinations(offers, count))))
    chosen = fewest_covering(offers, missing)
    assert (chosen and len(chosen)) == next(sizes, None)
    assert chosen is None or covers(chosen)
