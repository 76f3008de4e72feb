"""The work that like resizes share changes no answer."""

import random

import pytest
from msgspec.structs import replace

from kubeallot import plan
from kubeallot.api.pod import PodStatus
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import ActuatedState, AllocatedState
from kubeallot.kubelet.records import record_of
from kubeallot.questions.plan import goal, planner
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.node import SimulatedNode
from kubeallot.simulation.restore import NodeSetup
from kubeallot.topology.node_block import parse_node_block
from tests.builders import NODE, container, dumped, node, pod, resized, sidecar, simulated
from tests.plan.asking import owned_by, to, verdicts, with_object, with_quota
from tests.simulation.timelines import VERSIONS


@pytest.fixture
def plan_both_ways(monkeypatch):
    """The plan, which must be that of a run in which no pod shares anything."""
    monkeypatch.setattr(planner, "MOST_PODS_FOR_REMEDIES", 0)

    def planned(cluster, changes):
        shared = plan(cluster, changes)
        with monkeypatch.context() as patch:
            patch.setattr(goal, "is_at_rest", lambda _: False)
            assert shared == plan(cluster, changes)
        return shared

    return planned


def test_replicas_that_share_their_work_get_the_plan_that_each_would_alone(plan_both_ways):
    chance = random.Random(0)
    shapes = {
        "burst": [container("1 1Gi", "- 2Gi")],
        "fixed": [container("1 2Gi", "1 2Gi", restarts_for=["memory"])],
        "pair": [container("2 1Gi"), container("1 1Gi", "- 1Gi", name="aux")],
    }
    simulations = []
    for number in range(40):
        home, kinds = f"n{number}", chance.choices(list(shapes), k=4)
        pods = [
            pod(f"{kind}-{number}-{index}", containers=shapes[kind], nodeName=home, metadata=owned_by(kind))
            for index, kind in enumerate(kinds)
        ]
        config = {"cpuManagerPolicy": chance.choice(("none", "none", "static"))}
        on = node(
            f"{chance.randint(12, 13)} {chance.randint(8, 11)}Gi",
            name=home,
            version=f"v1.{33 + number % 4}.0",
        )
        simulations.append(simulated(*pods, on=on, config=config))
    cluster = dumped(*simulations)
    for each in chance.sample(list(cluster.snapshot.pods.values()), 30):
        cluster.files(each.spec.node_name).memory_usage[each.uid] = {"app": 1900 << 20}
    changes = [
        to("burst", "3 512Mi", "- 1Gi", kind="StatefulSet"),
        to("fixed", "2 3Gi", "2 3Gi", kind="StatefulSet"),
        to("pair", "1 2Gi", kind="StatefulSet"),
    ]
    shared = plan_both_ways(cluster, changes)
    assert shared.summary.verdicts.keys() == {"Accepted", "Deferred", "Infeasible", "Stuck"}


@pytest.mark.parametrize("config", [{}, {"cpuCFSQuota": False}, {"cpuCFSQuotaPeriod": "10ms"}], ids=str)
@pytest.mark.parametrize("version", VERSIONS)
def test_so_do_pods_with_sizes_of_their_own(plan_both_ways, version, config):
    chance = random.Random(version)
    cpus, memories = ("0", "1m", "5m", "50m", "333m", "1", "1"), ("0", "1000000500m", "1G", "1Gi", "1Gi")

    def sizes():
        limits = f"{chance.choice(('50m', '1', '2', '3'))} {chance.choice(('2Gi', '3Gi'))}"
        return f"{chance.choice(cpus)} {chance.choice(memories)}", limits

    simulations, changes = [], []
    for home in ("n1", "n2", "n3", "n4"):
        pods = [
            pod(
                f"{home}-{index}",
                containers=[container("200m 1G", "2 2Gi", restarts_for=chance.choice(((), ["memory"])))],
                initContainers=[sidecar("200m 1G", "2 2Gi")] * (index % 2),
                nodeName=home,
            )
            for index in range(12)
        ]
        simulations.append(simulated(*pods, on=node("4 18Gi", name=home, version=version), config=config))
        for each in pods:
            changes.append(to(each.name, *sizes(), container=chance.choice(each.spec.all_containers).name))
    cluster = dumped(*simulations)
    assert {"Accepted", "Refused"} <= plan_both_ways(cluster, changes).summary.verdicts.keys()
    for name, each in cluster.snapshot.pods.items():
        statuses = tuple(replace(one, allocated_resources={}) for one in each.status.container_statuses)
        sparse = replace(each.status, container_statuses=statuses), PodStatus("Running")
        cluster.snapshot.pods[name] = replace(each, status=chance.choice(sparse))
    plan_both_ways(Cluster(cluster.snapshot), changes)
    cluster = with_quota(dumped(*simulations), {"limits.cpu": "144"}, {"limits.cpu": "144"})
    changes[::3] = [to(each.target.name, "", "7") for each in changes[::3]]
    assert any("exceeded quota" in each.message for each in plan_both_ways(cluster, changes).results)


def replicas():
    return simulated(*(pod(name, "1 1Gi", metadata=owned_by("web")) for name in "ab"))


def with_default_limit(cluster, name, memory):
    limits = [{"type": "Container", "default": {"memory": memory}}]
    return with_object(cluster, "LimitRange", name, spec={"limits": limits})


def test_a_limit_that_a_limit_range_adds_meets_each_replicas_own_usage(plan_both_ways):
    cluster = with_default_limit(dumped(replicas()), "small", "1Gi")
    cluster.files("n1").memory_usage.update(a={"app": 1 << 20}, b={"app": 2 << 30})
    answer = plan_both_ways(cluster, [to("web", "2", kind="StatefulSet")])
    assert verdicts(answer) == {"a": "Accepted", "b": "Stuck"}


def test_what_is_assumed_of_limit_ranges_is_said_on_every_node(plan_both_ways):
    nodes = (simulated(pod(name, "1 1Gi", nodeName=name), on=node(name=name)) for name in ("n1", "n2"))
    cluster = with_default_limit(with_default_limit(dumped(*nodes), "small", "1Gi"), "large", "2Gi")
    for result in plan_both_ways(cluster, [to("n1", "2"), to("n2", "2")]).results:
        assert any("give different defaults" in each for each in result.assumptions)


@pytest.mark.parametrize("kind", [AllocatedState, ActuatedState])
@pytest.mark.parametrize("recorded", ["1", "500m"])
def test_checkpoints_that_agree_or_disagree_with_a_replica(plan_both_ways, kind, recorded):
    containers = [container("1 1Gi", restarts_for=["cpu"])]
    simulation = simulated(*(pod(name, containers=containers, metadata=owned_by("web")) for name in "abc"))
    held = (resized(each, recorded) if each.name == "b" else each for each in simulation.pods.values())
    records = {each.uid: record_of(each, simulation.setup.release) for each in held}
    answer = plan_both_ways(
        dumped(simulation, states=[kind(records)]), [to("web", "- 512Mi", kind="StatefulSet")]
    )
    assert [bool(each.restarts) for each in answer.results] == [False, recorded != "1", False]


def test_a_quota_that_cannot_run_out_still_refuses_a_pod_that_lacks_a_value(plan_both_ways):
    cluster = with_quota(dumped(replicas()), {"limits.cpu": "100"}, {"limits.cpu": "0"})
    assert set(verdicts(plan_both_ways(cluster, [to("web", "2", kind="StatefulSet")])).values()) == {
        "Refused"
    }


def test_a_replica_changes_from_the_size_that_its_checkpoint_holds(plan_both_ways):
    simulation = replicas()
    held = simulation.pods["a"], resized(simulation.pods["b"], "500m")
    records = {each.uid: record_of(each, simulation.setup.release) for each in held}
    cluster = dumped(simulation, states=[AllocatedState(records)])
    answer = plan_both_ways(cluster, [to("web", "2", kind="StatefulSet")])
    assert [each.changes[0].before for each in answer.results] == ["1", "500m"]


@pytest.mark.parametrize("version", VERSIONS)
def test_so_do_pods_beside_others_that_have_cpus_of_their_own(plan_both_ways, version):
    kubelet = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
    block = parse_node_block({"machine": {"cpus": 16, "memory": "64Gi"}, "kubelet": kubelet})
    simulation = SimulatedNode(
        NodeSetup(node("15 60Gi", version=version), block.config, Release.of(version), block.machine)
    )
    for index in range(3):
        simulation.create(pod(f"shared-{index}", "1 1Gi", metadata=owned_by("shared")))
        simulation.create(pod(f"own-{index}", "2 1Gi", "2 1Gi", metadata=owned_by("own")))
    cluster = dumped(simulation, states=simulation.managers.states())
    cluster.snapshot.node_files[NODE] = replace(cluster.snapshot.node_files[NODE], machine=block.machine)
    assert cluster.restore(NODE).managers
    changes = [to("shared", "4", kind="StatefulSet"), to("own", "- 2Gi", "- 2Gi", kind="StatefulSet")]
    answer = plan_both_ways(cluster, changes)
    assert answer.summary.verdicts == {"Accepted": 5, "Deferred": 1}
    assert [bool(each.containers["app"]) for each in answer.results] == [True] * 3 + [False] * 3
