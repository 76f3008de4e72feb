"""Remedies, each carried out from its own actions."""

import itertools
import json
import random
import shlex

import pytest
from msgspec.structs import replace

import kubeallot
from kubeallot.answers.actions import evict_action
from kubeallot.api.meta import OwnerReference
from kubeallot.remedies.cover import fewest_covering
from kubeallot.simulation.state import ClusterState
from tests.builders import container, dumped, node, pod, resized, simulated
from tests.simulation.timelines import VERSIONS, RandomTimeline

DAEMON = {"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}]}


def with_a_spare_node(simulation):
    """Each pod without a controller gets one, so that it may be moved."""
    cluster = dumped(simulation, simulated(on=node("64 64Gi", name="spare")))
    for key, each in cluster.snapshot.pods.items():
        owners = each.metadata.owner_references or (OwnerReference("ReplicaSet", each.name, controller=True),)
        cluster.snapshot.pods[key] = replace(each, metadata=replace(each.metadata, owner_references=owners))
    return cluster


def touched(remedy, verb):
    """The neighbours that a remedy acts on."""
    return [each.pod for each in remedy.actions if each.verb == verb and each.pod != "a"]


def remedies(simulation, **change):
    (result,) = kubeallot.resize(with_a_spare_node(simulation), "a", **change)
    return {remedy.kind: remedy for remedy in reversed(result.remedies)}


def asked(remedy, index=0):
    return remedy.actions[index].patch["spec"]["containers"][0]["resources"]


def test_a_deferred_resize_gets_the_largest_size_and_the_fewest_pods():
    simulation = simulated(pod("a", "1"), pod("b", "300m"), pod("c", "1200m"), pod("d", "700m"))
    found = remedies(simulation, cpu="2300m")
    assert asked(found["size"]) == {"requests": {"cpu": "1800m"}}
    assert touched(found["remove"], "evict") == ["d"]
    assert (touched(found["shrink"], "resize"), asked(found["shrink"], 1)) == (
        ["c"],
        {"requests": {"cpu": "700m"}},
    )


def test_a_pod_that_would_come_straight_back_is_not_asked_to_leave():
    simulation = simulated(
        pod("a", "1"), pod("agent", "2", metadata=DAEMON), pod("b", "500m"), pod("c", "500m")
    )
    assert touched(remedies(simulation, cpu=2)["remove"], "evict") == ["b", "c"]


def test_enough_pods_leave_for_a_resize_that_is_ahead_in_the_queue_too():
    first = pod("first", "500m", priority=10)
    simulation = simulated(pod("a", "500m"), first, *(pod(name, "1") for name in "bcd"))
    simulation.update(resized(first, "1500m"))
    assert touched(remedies(simulation, cpu="1500m")["remove"], "evict") == ["b", "c"]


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


def test_an_oversize_pod_is_pointed_to_a_node_that_fits_it():
    cluster = dumped(simulated(pod("a", "1")), simulated(on=node("16 4Gi", name="large")))
    assert kubeallot.resize(cluster, "a", cpu=8)[0].remedies[-1].text.endswith("admitted on large.")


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
    words = shlex.split(evict_action(pod("--all; rm -rf $HOME"), "n2").command)
    assert words[3:7] == [
        "|",
        "kubectl",
        "create",
        "--raw=/api/v1/namespaces/default/pods/--all%3B%20rm%20-rf%20%24HOME/eviction",
    ]
    assert json.loads(words[2])["metadata"]["name"] == "--all; rm -rf $HOME"


def test_every_remedy_works_when_its_actions_are_sent_in_their_order():
    kinds = set()
    for seed in range(16):
        timeline = RandomTimeline(seed)
        for _ in range(25):
            step = timeline.next_step()
            if step.verb == "resize":
                cluster, patch = with_a_spare_node(timeline.node), step.content["patch"]
                subject = cluster.snapshot.pods[f"default/{step.content['pod']}"]
                for remedy in kubeallot.resize(cluster, subject.name, patch=patch)[0].remedies:
                    if remedy.actions and remedy.kind != "wait" and subject.spec.priority < 2_000_000_000:
                        kinds.add(remedy.kind)
                        assert carried_out(cluster, subject, remedy.actions).is_yes, (seed, remedy)
            timeline.play(step)
    assert kinds >= {"size", "shrink", "remove"}


def carried_out(cluster, subject, actions):
    state = ClusterState(cluster)
    for action in actions:
        if action.verb == "resize":
            state.resize(action.pod, action.patch)
        elif action.verb == "evict":
            assert state.evict(action.pod) is None
        elif action.verb != "wait":
            state.cordon(action.node, action.verb == "cordon")
    return state.resizes.outcome(subject).verdict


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


def test_a_cover_of_two_resources_among_many_pods_is_as_small_as_a_table_finds():
    chance = random.Random(0)
    for _ in range(2):
        offers = {f"p{index}": {name: chance.randrange(30) for name in "xy"} for index in range(110)}
        missing = {name: chance.randrange(100, 400) for name in "xy"}
        # By count of pods and x covered: the most y.
        most = {(0, 0): 0}
        for offer in offers.values():
            for (count, x), y in [each for each in most.items() if each[0][0] < 25]:
                key = count + 1, min(x + offer["x"], missing["x"])
                most[key] = max(most.get(key, 0), y + offer["y"])
        fewest = min(count for (count, x), y in most.items() if x == missing["x"] and y >= missing["y"])
        assert len(fewest_covering(offers, missing)) == fewest


def crowded(seed):
    """A full node on which other resizes wait too, and a change for `a` that does not fit."""
    chance = random.Random(seed)
    pods = [
        pod(name, f"{chance.randrange(2, 7)}00m {chance.randrange(2, 7)}00Mi", priority=chance.randrange(2))
        for name in "abcdef"
    ]
    simulation = simulated(*pods, on=node("3600m 3600Mi", version=VERSIONS[seed % len(VERSIONS)]))
    simulation.create(pod("agent", f"{3600 - simulation.manager.used()['cpu']}m", metadata=DAEMON))
    for each in chance.sample(pods[1:], 2):
        simulation.update(resized(each, f"{chance.randrange(7, 12)}00m"))
    return simulation, {"spec": {"containers": [container(f"{chance.randrange(7, 15)}00m 700Mi")]}}


@pytest.mark.parametrize("seed", range(25))
def test_with_rivals_in_the_queue_no_fewer_pods_would_do(seed):
    simulation, patch = crowded(seed)
    cluster, subject = with_a_spare_node(simulation), simulation.pods["a"]
    remove = remedies(simulation, patch=patch)["remove"]
    assert carried_out(cluster, subject, remove.actions).is_yes
    leaving = [simulation.pods[name] for name in touched(remove, "evict")]
    # A pod of higher priority moves only if those of lower priority are not enough.
    highest = max(each.spec.priority for each in leaving)
    allowed = [each for name in "bcdef" if (each := simulation.pods[name]).spec.priority <= highest]
    for fewer in itertools.permutations(allowed, len(leaving) - 1):
        actions = [remove.actions[0], *(evict_action(each, "spare") for each in fewer)]
        assert not carried_out(cluster, subject, actions).is_yes


def test_a_long_queue_ahead_still_leaves_a_way_through():
    rivals = [pod(f"rival-{index}", "100m") for index in range(8)]
    others = [pod(f"other-{index:02}", "200m") for index in range(15)]
    simulation = simulated(pod("a", "200m"), *rivals, *others)
    for each in rivals:
        simulation.update(resized(each, "200m"))
    found = remedies(simulation, cpu="300m")
    assert (len(touched(found["remove"], "evict")), len(touched(found["shrink"], "resize"))) == (5, 9)


def test_no_neighbour_gives_up_more_than_half():
    shrink = remedies(simulated(pod("a", "1"), pod("b", "2"), pod("c", "1")), cpu="2400m")["shrink"]
    sizes = {each.pod: asked(shrink, index)["requests"]["cpu"] for index, each in enumerate(shrink.actions)}
    assert sizes == {"a": "2400m", "b": "1100m", "c": "500m"}
    assert "The CPU usage of default/c and default/b is not known" in shrink.text


def test_the_largest_size_is_what_a_resize_that_fits_again_leaves():
    simulation = simulated(pod("a", "500m"), b := pod("b", "500m"), pod("job", "3", restartPolicy="Never"))
    simulation.update(resized(b, "2"))
    simulation.complete("job")
    assert asked(remedies(simulation, cpu=3)["size"]) == {"requests": {"cpu": "2"}}


def test_the_largest_size_has_no_fraction_of_a_byte():
    found = remedies(simulated(pod("a", "1 1Gi"), pod("b", "1")), cpu=4, memory="1.1Gi")
    assert asked(found["size"]) == {"requests": {"cpu": "3", "memory": "1126Mi"}}


def test_where_an_error_gives_only_the_pods_usage_the_limit_goes_above_that():
    both = [container("- 100Mi", "- 1Gi"), container("- 100Mi", "- 1Gi", name="two")]
    simulation = simulated(a := pod("a", containers=both))
    simulation.runtime.conduct("a").memory_usage = {"app": 600 << 20, "two": 50 << 20}
    simulation.update(resized(a, limits="- 300Mi"))
    assert asked(remedies(simulation, memory_limit="300Mi")["size"]) == {"limits": {"memory": "651Mi"}}


def test_pods_past_the_first_25_get_the_command_for_their_own_remedies():
    replicas = [pod(f"web-{index:02}", "100m", metadata=DAEMON) for index in range(27)]
    results = kubeallot.resize(dumped(simulated(*replicas)), "ds/agent", cpu="5")
    assert [bool(each.remedies) for each in results] == [True] * 25 + [False] * 2
    assert [bool(each.warnings) for each in results] == [False] * 25 + [True] * 2
    assert "see default/web-00" in results[-1].warnings[0]
    assert "`kubeallot resize pod/web-26 --namespace=default --patch '{" in results[-1].warnings[0]


def test_a_replica_gets_the_remedies_that_it_would_get_once_the_others_are_sent():
    replicas = [pod(f"web-{index}", "500m", metadata=DAEMON) for index in range(4)]
    simulation = simulated(*replicas, pod("b", "800m"), pod("c", "500m"))
    together = kubeallot.resize(with_a_spare_node(simulation), "ds/agent", cpu="900m")[-1]
    for each in replicas[:-1]:
        simulation.update(resized(each, "900m"))
    (alone,) = kubeallot.resize(with_a_spare_node(simulation), "web-3", cpu="900m")
    assert together.remedies == alone.remedies
    assert {each.kind for each in alone.remedies} == {"size", "shrink", "remove"}


def test_a_deferred_resize_that_would_then_be_stuck_is_warned_of_and_gets_a_size_that_completes():
    cluster = dumped(simulated(pod("a", "1 1Gi", "1 1Gi"), pod("b", "1")))
    (result,) = kubeallot.resize(cluster, "a", cpu=4, memory="300Mi", memory_usage="600Mi")
    assert "Once it fits, the resize is Stuck: app uses 600Mi" in result.warnings[1]
    assert asked(result.remedies[0])["limits"] == {"cpu": "3", "memory": "601Mi"}
