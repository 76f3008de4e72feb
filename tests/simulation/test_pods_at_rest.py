"""Counting a node's pods at rest once changes nothing for its kubelet or for the scheduler."""

import random

import pytest
from msgspec.structs import replace

from kubeallot.api.pod import PodStatus
from kubeallot.checkpoint.states import AllocatedState
from kubeallot.scheduler.cache import Cache
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.restored_node import RestoredNode
from tests.builders import NODE, container, dumped, node, pod, resized, sidecar, simulated
from tests.simulation.timelines import VERSIONS

SHAPES = (
    {"containers": [container("1 1Gi", "2 2Gi")]},
    {"containers": [container("500m"), container("- 1Gi", name="aux")]},
    {"containers": [container()]},
    {"containers": [container("1 1Gi")], "initContainers": [sidecar("1"), container("3 1Gi", name="init")]},
    {"containers": [container("1 1Gi")], "overhead": {"cpu": "250m"}},
)


def random_cluster(seed):
    """Pods of one shape share their containers, whether or not their init containers are the same."""
    chance = random.Random(seed)
    pods = [pod(f"p{index}", **chance.choice(SHAPES[: 3 + seed % 3])) for index in range(6)]
    simulation = simulated(*pods, on=node("24 32Gi", version=VERSIONS[seed % len(VERSIONS)]))
    if seed % 2:
        simulation.complete("p0")
    if seed % 7 == 0:
        simulation.update(resized(simulation.pods["p1"], "23"))
    snapshot, shared = dumped(simulation).snapshot, {}
    for name, each in snapshot.pods.items():
        containers = shared.setdefault(repr(each.spec.containers), each.spec.containers)
        status = PodStatus("Pending") if chance.random() < 0.05 else each.status
        snapshot.pods[name] = replace(each, spec=replace(each.spec, containers=containers), status=status)
    return Cluster(snapshot)


@pytest.fixture(scope="module")
def clusters():
    found = [random_cluster(seed) for seed in range(60)]
    assert {bool(each.objects.pods_on(NODE).at_rest) for each in found} == {True, False}
    return found


def held(restored):
    manager = restored.manager
    requested = {uid: manager.requested_by(uid) for uid in restored.pods}
    return restored.pods, manager.used(), requested, manager.pending, restored.records(AllocatedState)


def test_a_kubelet_holds_what_it_would_after_resuming_each_pod(clusters):
    for cluster in clusters:
        one_by_one = RestoredNode(cluster.setup(NODE), cluster.files(NODE), cluster.pods_on(NODE))
        at_once = cluster.restore(NODE)
        assert held(at_once) == held(one_by_one)
        for restored in (at_once, one_by_one):
            restored.update(resized(restored.pods["p2"], "2 2Gi"))
            restored.delete("p3")
        assert held(at_once) == held(one_by_one)
        assert "p3" in cluster.restore(NODE).pods


def test_the_scheduler_counts_what_it_would_for_each_pod(clusters):
    for cluster in clusters:
        at_once, one_by_one = (
            Cache(cluster.release(NODE), cluster.snapshot.nodes, pods_on).info(NODE)
            for pods_on in (cluster.objects.pods_on, cluster.pods_on)
        )
        assert at_once.requested == one_by_one.requested
        assert at_once.non_zero_requested == one_by_one.non_zero_requested


def test_the_scheduler_takes_a_nodes_changed_pods_at_once_as_it_would_in_turn(clusters):
    for seed, cluster in enumerate(clusters):
        changed = [resized(each, "2 2Gi") for each in cluster.pods_on(NODE)[:3]]
        changed += [pod("new", "1 1Gi")] * (seed % 4 == 0)
        at_once = Cache(cluster.release(NODE), cluster.snapshot.nodes, cluster.objects.pods_on)
        in_turn = at_once.fork()
        at_once.put_pods(NODE, changed)
        for each in changed:
            in_turn.put_pod(each)
        assert at_once.info(NODE).pods == in_turn.info(NODE).pods
        assert at_once.info(NODE).requested == in_turn.info(NODE).requested
