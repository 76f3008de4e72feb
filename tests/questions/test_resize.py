"""Verdicts on a dump, with their warnings and assumptions."""

import pytest
from msgspec.structs import replace

import kubeallot
from kubeallot.api.meta import Condition
from kubeallot.checkpoint.states import AllocatedState, CpuState
from kubeallot.kubelet.records import record_of
from kubeallot.simulation.snapshot import NodeFiles
from tests.builders import NODE, container, dumped, node, pod, resized, simulated, size

CRITICAL = 2_000_000_000


def ask(cluster, name="a", **change):
    (result,) = kubeallot.resize(cluster, name, **change)
    return result


def owned(name, requests, kind, owner, **fields):
    metadata = {"ownerReferences": [{"kind": kind, "name": owner, "controller": True}]}
    return pod(name, requests, metadata=metadata, **fields)


def test_a_plain_yes_says_nothing_more():
    result = ask(dumped(simulated(pod("a", "1 1Gi"))), cpu=2)
    assert (result.verdict, result.reason, result.message, result.explanation) == ("Accepted", "", "", "")
    assert result.remedies == result.warnings == result.assumptions == []
    assert [(each.resource, each.before, each.after) for each in result.changes] == [("cpu", "1", "2")]


def test_a_question_changes_nothing():
    cluster = dumped(simulated(pod("a", "1"), pod("b", "1")))
    assert [ask(cluster, name, cpu=3).verdict for name in "abab"] == ["Accepted"] * 4


def test_in_a_guaranteed_pod_the_limit_moves_too_but_a_patch_is_taken_to_the_letter():
    cluster = dumped(simulated(pod("a", "1 1Gi", "1 1Gi")))
    result = ask(cluster, cpu="2")
    assert {(each.requirement, each.after) for each in result.changes} == {("requests", "2"), ("limits", "2")}
    assert "Guaranteed" in result.warnings[0]
    patch = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "500m"}}}]}}
    assert ask(cluster, patch=patch).verdict == "Refused"


def test_the_replicas_of_a_workload_compete_for_their_node():
    replicas = [owned(f"web-{index}", "1", "StatefulSet", "web") for index in range(3)]
    results = kubeallot.resize(dumped(simulated(*replicas)), "sts/web", cpu="1500m")
    assert [each.verdict for each in results] == ["Accepted", "Accepted", "Deferred"]


def test_a_restart_is_named_and_warned_of():
    cluster = dumped(simulated(pod("a", containers=[container("1 1Gi", restarts_for=["memory"])])))
    result = ask(cluster, memory="2Gi")
    assert (result.verdict, result.restarts) == ("Accepted", ["app"])
    assert "restarts app" in result.warnings[0]


def test_a_critical_pod_that_grows_names_those_it_kills():
    result = ask(dumped(simulated(pod("a", "1", priority=CRITICAL), pod("b", "2"))), cpu=3)
    assert (result.verdict, result.preempts) == ("Accepted", ["default/b"])
    assert "kills default/b" in result.warnings[0]
    assert "CPU request 2 for app" in result.remedies[0].text


def test_a_request_between_allocatable_and_capacity_waits_for_ever():
    result = ask(
        dumped(simulated(pod("a", "1 1Gi"), on=node("4 3996Mi", capacity=size("4 4Gi")))), memory="4Gi"
    )
    assert result.verdict == "Deferred"
    assert "can never leave Deferred" in result.warnings[0]


def test_taking_the_room_that_a_deferred_resize_waits_for_is_warned_of():
    simulation = simulated(pod("a", "1 1Gi"), waiter := pod("b", "1 1Gi"), pod("c", "1"))
    simulation.update(resized(waiter, "3"))
    assert "Deferred resize of default/b" in ask(dumped(simulation), cpu="1500m").warnings[0]
    assert ask(dumped(simulation), memory="2Gi").warnings == []


def test_a_lowered_memory_limit_lists_usage_as_an_assumption_unless_it_is_given():
    cluster = dumped(simulated(pod("a", "- 100Mi", "- 1Gi")))
    assert "memory usage of app is not known" in ask(cluster, memory_limit="500Mi").assumptions[0]
    assert ask(cluster, memory_limit="2Gi").assumptions == []
    given = [ask(cluster, memory_limit="500Mi", memory_usage=usage) for usage in ("499Mi", "500Mi")]
    assert [(each.verdict, each.assumptions) for each in given] == [("Accepted", []), ("Stuck", [])]


@pytest.mark.parametrize(("mebibytes", "verdict", "assumed"), [(400, "Accepted", 1), (600, "Stuck", 0)])
def test_a_lower_bound_of_usage_settles_only_a_no(mebibytes, verdict, assumed):
    cluster = dumped(simulated(pod("a", "- 100Mi", "- 1Gi")))
    usage = {"a": {"app": mebibytes << 20}}
    cluster.snapshot.node_files[NODE] = replace(
        cluster.files(NODE), memory_usage=usage, usage_is_lower_bound=True
    )
    result = ask(cluster, memory_limit="500Mi")
    assert (result.verdict, len(result.assumptions)) == (verdict, assumed)


def test_unknown_policies_are_assumed_only_where_they_could_matter():
    cluster = dumped(simulated(pod("a", "1 1Gi", "1 1Gi"), pod("b", "1")), with_config=False)
    assert "CPU manager policy is taken to be none" in ask(cluster, cpu=2).assumptions[0]
    assert ask(cluster, "b", cpu=2).assumptions == []


def test_a_limit_range_that_left_its_mark_but_is_not_in_the_dump_is_an_assumption():
    marked = {"annotations": {"kubernetes.io/limit-ranger": "LimitRanger plugin set: cpu request"}}
    assert "LimitRange" in ask(dumped(simulated(pod("a", "1", metadata=marked))), cpu=2).assumptions[0]


def test_on_a_node_that_pins_a_resize_needs_the_pins_to_be_sure():
    cluster = dumped(simulated(pod("a", "1 1Gi", "1 1Gi"), config={"cpuManagerPolicy": "static"}))
    assert "managers check a resize too" in ask(cluster, memory="2Gi").assumptions[0]


@pytest.mark.parametrize(("version", "verdict"), [("1.36", "Deferred"), ("1.37", "Accepted")])
def test_a_pod_that_is_bound_but_not_yet_admitted_counts_until_1_37(version, verdict):
    cluster = dumped(simulated(pod("a", "1")), version=version)
    cluster.snapshot.pods["default/new"] = pod("new", "2", status={"phase": "Pending"})
    result = ask(cluster, cpu=3)
    assert result.verdict == verdict
    assert any("yet to admit" in each for each in result.assumptions) == (version == "1.37")
    assert ask(cluster, "new", cpu=3).verdict == "Accepted"


def test_a_checkpoint_tells_the_policy_where_the_configuration_is_missing():
    cluster = dumped(simulated(pod("a", "1 1Gi", "1 1Gi")), with_config=False, states=[CpuState("static")])
    assert (ask(cluster, cpu=2).verdict, ask(cluster, cpu=2).assumptions) == ("Infeasible", [])


def test_a_checkpoint_stands_above_status_and_the_difference_is_said():
    simulation = simulated(pod("a", "1"), pod("b", "1"))
    larger = AllocatedState({"b": record_of(pod("b", "3"), simulation.setup.release)})
    simulation.pods["b"] = resized(simulation.pods["b"], "3")
    result = ask(dumped(simulation, states=[larger]), cpu=2)
    assert "used: 3000" in result.message
    assert "status of default/b disagree" in result.warnings[0]


def test_the_queue_order_comes_from_the_dump():
    a, b = pod("a", "500m"), pod("b", "500m")
    simulation = simulated(a, b, pod("big", "3"))
    simulation.update(resized(b, "2"))
    simulation.wait(5)
    simulation.update(resized(a, "2"))
    (state,) = kubeallot.status(dumped(simulation)).nodes
    assert [(each.pod, each.queue_position, each.missing) for each in state.resizes] == [
        ("b", 1, {"cpu": "1500m"}),
        ("a", 2, {"cpu": "1500m"}),
    ]
    assert "goes first to default/b" in state.resizes[1].explanation
    assert (state.used["cpu"], state.free["cpu"]) == ("4", "0")


def test_asking_for_what_is_pending_gives_its_state_and_going_back_is_accepted():
    simulation = simulated(a := pod("a", "1"), pod("b", "3"))
    simulation.update(resized(a, "2"))
    assert [ask(dumped(simulation), cpu=cpu).verdict for cpu in (2, 1)] == ["Deferred", "Accepted"]


def test_a_runtime_error_in_the_dump_is_taken_to_last():
    simulation = simulated(a := pod("a", "1"))
    simulation.runtime.conduct("a").update_error = "cgroup busy"
    simulation.update(resized(a, "2"))
    result = ask(dumped(simulation), cpu=3)
    assert (result.verdict, result.message) == ("Stuck", "cgroup busy")
    assert "keep failing" in result.assumptions[0]


def test_a_pod_whose_container_is_not_running_takes_its_size_when_it_starts():
    simulation = simulated(pod("a", containers=[container("1 1Gi", restarts_for=["memory"])]))
    (status,) = simulation.pods["a"].status.container_statuses
    crashing = pod("x", status={"containerStatuses": [{"name": "app", "state": {"waiting": {}}}]})
    waiting = replace(status, state=crashing.status.container_statuses[0].state, restart_count=7)
    simulation.pods["a"] = replace(
        simulation.pods["a"], status=replace(simulation.pods["a"].status, container_statuses=(waiting,))
    )
    result = ask(dumped(simulation), memory="2Gi")
    assert (result.verdict, result.restarts) == ("Accepted", [])


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"nodeName": ""}, "on no node yet"),
        ({"status": {"phase": "Succeeded"}}, "has ended"),
        (
            {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}, "status": {"phase": "Running"}},
            "terminating",
        ),
    ],
)
def test_where_no_kubelet_will_act_only_the_spec_changes(fields, said):
    cluster = dumped(simulated())
    cluster.snapshot.pods["default/a"] = pod("a", "1", **fields)
    result = ask(cluster, cpu=2)
    assert result.verdict == "Accepted"
    assert said in result.warnings[0]


@pytest.mark.parametrize(
    ("kubelet", "server", "flag", "verdict"),
    [
        ("v1.35.2-eks-1a2b3c", "", None, "Infeasible"),
        ("v1.36.0", "", None, "Refused"),
        ("v1.35.0", "v1.36.1", None, "Refused"),
        ("v1.36.0", "v1.36.1", "1.34", "Infeasible"),
    ],
)
def test_each_release_answers_where_it_applies(kubelet, server, flag, verdict):
    snapshot = dumped(simulated(pod("a", "1"), on=node(version=kubelet))).snapshot
    snapshot.server_version = server
    assert ask(kubeallot.Cluster(snapshot, version=flag), cpu=9).verdict == verdict


def test_a_release_out_of_range_is_said():
    simulation = simulated(pod("a", "1"), on=node(version="v1.31.0"))
    result = ask(dumped(simulation), cpu=2)
    assert "this is the answer of 1.34" in result.warnings[0]


def test_an_unmodelled_gate_is_said_only_where_it_could_change_the_answer():
    simulation = simulated(pod("a", "1"), pod("b", "2"), on=node(version="v1.37.0"))
    cluster = dumped(simulation, gates={"InPlacePodVerticalScalingSchedulerPreemption": True})
    fits, waits = ask(cluster, cpu=2), ask(cluster, cpu=3)
    assert (fits.verdict, fits.assumptions, waits.verdict) == ("Accepted", [], "Deferred")
    assert "SchedulerPreemption is on and not modelled" in waits.assumptions[0]


def test_a_static_pod_counts_through_its_mirror_and_under_its_own_checkpoint_uid():
    simulation = simulated(pod("a", "1"))
    mirror = pod(
        "etcd",
        "2",
        metadata={
            "annotations": {"kubernetes.io/config.mirror": "hash", "kubernetes.io/config.source": "file"}
        },
    )
    simulation.pods["etcd"] = mirror
    states = [AllocatedState({"hash": record_of(pod("etcd", "2500m"), simulation.setup.release)})]
    assert "used: 2000" in ask(dumped(simulation), cpu=3).message
    assert "used: 2500" in ask(dumped(simulation, states=states), cpu=3).message


def test_an_infeasible_resize_whose_cause_the_dump_hides_is_not_explained_away():
    cluster = dumped(simulated(pod("a", "1 1Gi", "1 1Gi")))
    cluster.snapshot.node_files[NODE] = NodeFiles()
    was = cluster.snapshot.pods["default/a"]
    message = 'Resize is infeasible for Guaranteed Pods alongside CPU Manager policy "static"'
    pending = Condition("PodResizePending", "True", "Infeasible", message, 2)
    cluster.snapshot.pods["default/a"] = replace(
        resized(was, "2", "2"), status=replace(was.status, conditions=(pending,))
    )
    assert (ask(cluster, cpu=3).verdict, ask(cluster, cpu=3).message) == ("Infeasible", message)
