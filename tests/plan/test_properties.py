"""What holds of every plan, on seeded random clusters. The reference is a plain engine."""

import copy
import random
from collections import Counter
from typing import NamedTuple

import pytest

from kubeallot import plan
from kubeallot.questions.plan import search
from kubeallot.questions.plan.changes import Change
from kubeallot.remedies.choose import RemedyBudget
from kubeallot.simulation.state import ClusterState
from tests.builders import container, dumped, node, pod, resized, simulated
from tests.plan.asking import to, with_quota
from tests.simulation.timelines import VERSIONS

SEEDS = range(100)
POLICIES = ((), (), ("memory",), ("cpu",), ("cpu", "memory"))


@pytest.fixture(autouse=True)
def _no_remedies(monkeypatch):
    monkeypatch.setattr(RemedyBudget, "add_to", lambda *_: None)


@pytest.fixture(params=["with retries", "in one pass"])
def _either_search(request, monkeypatch):
    """Large groups are searched in one pass. These small ones can be made to take that way too."""
    if request.param == "in one pass":
        monkeypatch.setattr(search, "MOST_FOR_RETRIES", 0)


class Box(NamedTuple):
    """A container's CPUs and GiB, now and as wanted."""

    node: str
    pod: str
    name: str
    old: tuple[int, int]
    new: tuple[int, int]


def written(size):
    return f"{size[0]} {size[1]}Gi"


def total(boxes, view):
    return tuple(sum(getattr(box, view)[index] for box in boxes) for index in (0, 1))


def world(seed, *, fits=False, policies=POLICIES, quota=False, waiters=False, priorities=(0,)):
    """With `fits`, nodes and quota are just large enough for the sizes both before and after."""
    chance = random.Random(seed)

    def size():
        return chance.randint(1, 5), chance.randint(1, 5)

    def capacity(boxes):
        old, new = total(boxes, "old"), total(boxes, "new")
        return tuple(map(max, old, new)) if fits else tuple(each + chance.randint(0, 3) for each in old)

    simulations, boxes, changes = [], [], []
    for home in ("n1", "n2", "n3")[: chance.randint(1, 3) if quota else 1]:
        pods, own = [], []
        for name in (f"{home}-{index}" for index in range(chance.randint(2, 6))):
            parts = [
                Box(home, name, each, size(), size()) for each in ("app", "aux")[: chance.choice((1, 1, 2))]
            ]
            is_guaranteed = chance.random() < 0.3
            containers = [
                container(
                    written(box.old),
                    written(box.old) * is_guaranteed,
                    name=box.name,
                    restarts_for=chance.choice(policies),
                )
                for box in parts
            ]
            pods.append(pod(name, containers=containers, nodeName=home, priority=chance.choice(priorities)))
            own += parts
            changes += (
                to(name, written(box.new), written(box.new) * is_guaranteed, container=box.name)
                for box in parts
            )
        version = VERSIONS[seed % len(VERSIONS)]
        simulation = simulated(*pods, on=node(written(capacity(own)), name=home, version=version))
        for each in chance.sample(pods, 2) if waiters else ():
            if not each.spec.containers[0].resources.limits:
                simulation.update(resized(simulation.pods[each.uid], written(size())))
        simulations.append(simulation)
        boxes += own
    cluster = dumped(*simulations)
    if quota:
        hard, used = (
            dict(zip(("cpu", "memory"), written(each).split(), strict=True))
            for each in (capacity(boxes), total(boxes, "old"))
        )
        with_quota(cluster, hard, used)
    left_out = boxes[0].pod if waiters and not fits else None
    return cluster, [each for each in changes if each.target.name != left_out]


class Reference:
    def __init__(self, cluster):
        self.pods = {each.name: each for each in cluster.snapshot.pods.values()}
        self.state = ClusterState(cluster)

    def send(self, name, patch):
        """Afterwards the quota is brought up to date with every status, as its controller would."""
        self.state.resize(self.pods[name], patch)
        self.state.recount_quotas()

    def fork(self):
        twin = copy.copy(self)
        twin.state = self.state.fork()
        return twin

    def outcome(self, name):
        return self.state.resizes.outcome(self.pods[name])


def completed_as_given(cluster, changes: list[Change]):
    patches = {}
    for change in changes:
        resources = {"requests": {}, "limits": {}}
        for (side, resource), amount in change.recommendation.amounts.items():
            resources[side][resource] = str(amount)
        entry = {"name": change.recommendation.container, "resources": resources}
        patches.setdefault(change.target.name, []).append(entry)
    reference = Reference(cluster)
    for name, containers in patches.items():
        reference.send(name, {"spec": {"containers": containers}})
    return sum(reference.outcome(name).verdict.is_yes for name in patches)


def completed(answer):
    """By the steps that are sent."""
    unsent = {step.pod for step in answer.steps if not step.send}
    return sum(each.verdict.is_yes and each.pod not in unsent for each in answer.results)


@pytest.mark.parametrize("kind", [{}, {"quota": True}, {"waiters": True}], ids=["node", "quota", "waiters"])
def test_among_equal_priorities_it_never_completes_fewer_than_as_given(kind):
    gains = Counter()
    for seed in SEEDS:
        cluster, changes = world(seed, **kind)
        gain = completed(plan(cluster, changes)) - completed_as_given(cluster, changes)
        assert gain >= 0, seed
        gains[gain > 0] += 1
    assert gains[True] > 0


@pytest.mark.parametrize(
    "kind",
    [{}, {"quota": True}, {"priorities": (0, 5, 9)}, {"waiters": True}],
    ids=["node", "quota", "ranks", "waiters"],
)
@pytest.mark.usefixtures("_either_search")
def test_it_completes_all_whenever_the_final_sizes_fit_and_splitting_is_allowed(kind):
    splits = 0
    for seed in SEEDS:
        cluster, changes = world(seed, fits=True, policies=POLICIES[:-1], **kind)
        answer = plan(cluster, changes)
        assert completed(answer) == len(answer.results), seed
        splits += answer.summary.split_pods
    assert splits > 0


@pytest.mark.parametrize(
    "kind",
    [{"priorities": (0, 5)}, {"quota": True}, {"waiters": True, "priorities": (0, 5)}],
    ids=["node", "quota", "waiters"],
)
@pytest.mark.usefixtures("_either_search")
def test_its_patches_end_as_it_says_with_the_waits_that_it_names(kind):
    for seed in SEEDS:
        cluster, changes = world(seed, **kind)
        answer, reference = plan(cluster, changes), Reference(cluster)
        for step in (each for each in answer.steps if each.send):
            for earlier in (answer.steps[number - 1] for number in step.after):
                assert reference.outcome(earlier.pod).verdict.is_yes, seed
            reference.send(step.pod, step.patch)
        unsent = {step.pod: step for step in answer.steps if not step.send}
        for result in answer.results:
            # A step that is not sent has the verdict that it would get by itself, after the others.
            alone = reference.fork()
            if result.pod in unsent:
                alone.send(result.pod, unsent[result.pod].patch)
            outcome = alone.outcome(result.pod)
            assert (result.verdict.is_yes, result.message) == (outcome.verdict.is_yes, outcome.message), seed
            assert result.restarts == list(outcome.restarts), seed


@pytest.mark.parametrize("kind", [{}, {"quota": True}], ids=["node", "quota"])
@pytest.mark.usefixtures("_either_search")
def test_a_step_needs_no_others_than_those_it_waits_for(kind):
    for seed in SEEDS:
        cluster, changes = world(seed, **kind)
        chance, reference, done = random.Random(seed), Reference(cluster), set()
        for step in plan(cluster, changes).steps:
            if step.send and done.issuperset(step.after) and chance.random() < 0.75:
                reference.send(step.pod, step.patch)
                assert reference.outcome(step.pod).verdict == "Accepted", seed
                done.add(step.number)
