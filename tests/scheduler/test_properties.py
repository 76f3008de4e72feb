"""Seeded properties: the quick ways give the answers of the long way, and forks are independent."""

import random

import pytest
from msgspec.structs import replace

from kubeallot.api.codec import from_plain
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.store import ObjectStore
from kubeallot.scheduler import cache, memo, scoring
from kubeallot.scheduler.config import scheduler_config
from kubeallot.scheduler.cycle import Cycle
from kubeallot.scheduler.node_info import identity
from kubeallot.scheduler.node_sets import within
from kubeallot.scheduler.pod_selection import PodSelection
from kubeallot.scheduler.scheduler import Scheduler
from kubeallot.scheduler.topology import number_at
from tests.scheduler.clusters import HOST, ZONE, node, pod, spread, term

NAMES = [f"n{number:02}" for number in range(30)]
APPS = ["web", "db", "cache"]
MOST_ALLOCATED = scheduler_config(
    {
        "kind": "KubeSchedulerConfiguration",
        "profiles": [
            {
                "pluginConfig": [
                    {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
                ]
            }
        ],
    }
)


def some_node(chance, name):
    plain = node(
        name,
        chance.choice(["a", "b", "c", None]),
        cpu=chance.choice(["2", "3900m", "16"]),
        memory=f"{chance.randint(4000, 33000)}Mi",
        labels={"rack": str(chance.randrange(12)), "pool": chance.choice("xy")},
        status={
            "images": [{"names": ["app:1"], "sizeBytes": chance.randrange(10**9)}][: chance.randrange(2)]
        },
        unschedulable=chance.random() < 0.1,
        taints=[{"key": "t", "effect": chance.choice(["NoSchedule", "PreferNoSchedule"])}][
            : chance.random() < 0.2
        ],
    )
    return from_plain(plain, Node)


def some_term(chance):
    written = term(chance.choice([HOST, HOST, ZONE, "rack"]), app=chance.choice(APPS))
    if chance.random() < 0.2:
        written["labelSelector"] = {
            "matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["db"]}]
        }
    return written | chance.choice([{}, {}, {"namespaces": ["other"]}, {"namespaceSelector": {}}])


def some_pod(chance, name, on=""):
    affinity = {}
    for kind in chance.sample(["podAffinity", "podAntiAffinity"], chance.choice([0, 0, 1, 2])):
        affinity[kind] = chance.choice(
            [
                {"requiredDuringSchedulingIgnoredDuringExecution": [some_term(chance)]},
                *[
                    {
                        "preferredDuringSchedulingIgnoredDuringExecution": [
                            {"weight": 7, "podAffinityTerm": some_term(chance)}
                        ]
                    }
                ]
                * 3,
            ]
        )
    constraints = [
        spread(
            key,
            chance.choice(["DoNotSchedule", "ScheduleAnyway"]),
            chance.randint(1, 2),
            app=chance.choice(APPS),
        )
        | chance.choice(
            [{}, {"minDomains": 4}, {"nodeTaintsPolicy": "Honor"}, {"nodeAffinityPolicy": "Ignore"}]
        )
        for key in chance.sample([HOST, ZONE, "rack"], chance.randrange(3))
    ]
    requests = {"cpu": f"{chance.randrange(1500)}m", "memory": f"{chance.randrange(3000)}Mi"}
    plain = pod(
        name,
        on,
        dict(chance.sample(sorted(requests.items()), chance.choice([0, 1, 2, 2, 2]))),
        {"app": chance.choice(APPS)},
        {"namespace": chance.choice(["default", "default", "other"])},
        {"phase": chance.choice(["Running"] * 9 + ["Failed"])},
        affinity=affinity,
        topologySpreadConstraints=constraints,
        nodeSelector=chance.choice([{}, {}, {"pool": "x"}]),
        priority=chance.randrange(3),
    )
    return from_plain(plain, Pod)


class World:
    """A scheduler that is updated object by object, beside the plain objects that it should stand for."""

    def __init__(self, chance):
        self.release = Release.of(chance.choice(["1.34", "1.36"]))
        self.config = chance.choice([None, None, MOST_ALLOCATED])
        self.nodes = {name: some_node(chance, name) for name in chance.sample(NAMES, 24)}
        self.pods = {
            f"p{number}": some_pod(chance, f"p{number}", chance.choice(NAMES)) for number in range(50)
        }
        self.scheduler = self.afresh(had_pod={identity(each) for each in self.pods.values()}.__contains__)
        self.scheduler.prepare()

    def afresh(self, had_pod=None):
        pods = list(self.pods.values())

        def pods_on(name):
            return [each for each in pods if each.spec.node_name == name]

        return Scheduler(self.release, dict(self.nodes), pods_on, ObjectStore(), None, self.config, had_pod)

    def fork(self):
        twin = World.__new__(World)
        twin.release, twin.config, twin.nodes, twin.pods = (
            self.release,
            self.config,
            dict(self.nodes),
            dict(self.pods),
        )
        twin.scheduler = self.scheduler.fork(ObjectStore(), None)
        return twin

    def change(self, chance):
        name, uid = chance.choice(NAMES), f"p{chance.randrange(70)}"
        if uid in self.pods and self.pods[uid].spec.node_name not in self.nodes:
            # A pod never changes its node, so the scheduler does not look for it on an unknown one.
            self.scheduler.remove_pod(self.pods.pop(uid))
        match chance.choice(["node", "no node", "pod", "pod", "no pod", "nominee", "reserve"]):
            case "node":
                self.nodes[name] = some_node(chance, name)
                self.scheduler.put_node(self.nodes[name])
            case "no node":
                self.nodes.pop(name, None)
                self.scheduler.remove_node(name)
            case "pod":
                self.pods[uid] = some_pod(chance, uid, name)
                self.scheduler.put_pod(self.pods[uid])
            case "no pod" if uid in self.pods:
                self.scheduler.remove_pod(self.pods.pop(uid))
            case "nominee":
                waiting = some_pod(chance, uid)
                self.pods[uid] = replace(waiting, status=replace(waiting.status, nominated_node_name=name))
                self.scheduler.put_pod(self.pods[uid])
            case "reserve":
                new = some_pod(chance, uid)
                if (decision := self.scheduler.schedule(new)).node:
                    self.pods[uid] = self.scheduler.reserve(new, decision)


def answers(scheduler, asking):
    refusals = {
        name: [each.message for each in fit.filters] for name, fit in scheduler.filter(asking, NAMES).items()
    }
    return (
        scheduler.schedule(asking),
        scheduler.scores(asking),
        refusals,
        list(map(scheduler.requested, NAMES)),
    )


@pytest.mark.parametrize("seed", range(12))
def test_forks_that_are_updated_in_turn_each_answer_as_if_built_afresh(seed, monkeypatch):
    if seed % 3 == 0:
        # Reach the code that forgets old groupings and starts a history over.
        monkeypatch.setattr(cache, "_LONGEST_HISTORY", 9)
        monkeypatch.setattr(memo, "_MOST_GROUPINGS", 30)
    chance = random.Random(seed)
    worlds = [World(chance)]
    questions = [some_pod(chance, uid) for uid in ("p1", "q", "r")]
    for step in range(30):
        if step % 10 == 2:
            worlds.append(chance.choice(worlds).fork())
        for _ in range(3):
            chance.choice(worlds).change(chance)
        world, asking = chance.choice(worlds), chance.choice(questions)
        assert answers(world.scheduler, asking) == answers(world.afresh(), asking)


@pytest.mark.parametrize("seed", range(5))
def test_a_fork_never_changes_its_parent(seed):
    chance = random.Random(seed)
    parent, asking = World(chance), some_pod(chance, "q")
    before = answers(parent.scheduler, asking)
    fork = parent.fork()
    for _ in range(40):
        fork.change(chance)
    assert answers(fork.scheduler, asking) != before
    assert answers(parent.scheduler, asking) == before


@pytest.mark.parametrize("seed", range(25))
def test_all_nodes_at_once_give_the_answer_of_one_node_at_a_time(seed, monkeypatch):
    # Even this small cluster then rules nodes out by the ceilings of their scores.
    monkeypatch.setattr(scoring, "_MANY_NODES", 2)
    chance = random.Random(seed)
    world = World(chance)
    for _ in range(25):
        world.change(chance)
        asking = some_pod(chance, "q")
        fits, scores = world.scheduler.filter(asking, NAMES), world.scheduler.scores(asking)
        decision = world.scheduler.schedule(asking)
        assert list(scores) == [name for name, fit in fits.items() if not fit.refusal]
        best = [name for name, score in scores.items() if score == max(scores.values())]
        assert list(decision.tied or filter(None, [decision.node])) == best
        assert decision.node == min(best, default=None)


def test_many_equal_replicas_land_where_a_fresh_scheduler_puts_each():
    chance = random.Random(1)
    world = World(chance)
    preferred = [{"weight": 100, "podAffinityTerm": term(HOST, app="new")}]
    placed = 0
    for number in range(80):
        plain = pod(
            f"new-{number}",
            requests={"cpu": "300m", "memory": "200Mi"},
            labels={"app": "new"},
            affinity={"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
            topologySpreadConstraints=[spread(ZONE, app="new")],
        )
        replica = from_plain(plain, Pod)
        decision = world.scheduler.schedule(replica)
        assert decision == world.afresh().schedule(replica)
        if decision.node:
            world.pods[replica.uid] = world.scheduler.reserve(replica, decision)
            placed += 1
    assert placed > cache._LONG_STREAK


@pytest.mark.parametrize("seed", range(10))
def test_no_score_exceeds_its_ceiling(seed):
    chance = random.Random(seed)
    world = World(chance)
    compared = 0
    for _ in range(20):
        asking = some_pod(chance, "q")
        cycle = Cycle(asking, world.scheduler._context(asking))
        nodes = cycle.context.cache.nodes
        for plugin, _ in cycle.scoring:
            for ceiling, group in (plugin.score_ceilings(nodes) or {}).items():
                assert max(within(plugin.score(nodes), group), default=ceiling) <= ceiling
                compared += 1
    assert compared


@pytest.mark.parametrize("seed", range(6))
def test_the_label_index_counts_the_pods_that_a_pass_over_all_of_them_finds(seed):
    chance = random.Random(seed)
    world = World(chance)
    for _ in range(40):
        world.change(chance)
        selector = from_plain(some_term(chance)["labelSelector"], LabelSelector)
        selection = PodSelection(selector, chance.choice([None, frozenset(["default"])]))
        known = world.scheduler._cache
        counts = selection.counts(known)
        for info in known.infos(known.nodes):
            assert number_at(counts, info) == len(selection.among(info.pods))
