"""When a check agrees, differs or is unknown. Each doubt is tried with a matching report and with another."""

import gc
import json
import shlex
import sys

import pytest

from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.simulation import objects
from kubeallot.watch.checker import PATIENCE_SECONDS
from kubeallot.watch.differences import MOST_ALIKE, MOST_SAVED, SavedDifferences
from tests.command_line import kubeallot
from tests.watch.scripted import (
    Script,
    bound,
    node,
    pod,
    rejected,
    resized,
    running,
    unschedulable,
    with_condition,
)

A, B = running(pod("a", "1", "n")), running(pod("b", "2", "n"))
NEW = pod("new", "2")
STATIC = 'Resize is infeasible for Guaranteed Pods alongside CPU Manager policy "static"'
TAINTED = node(taints=[{"key": "k", "effect": "NoSchedule"}])


def short(requested, used):
    return f"Node didn't have enough resource: cpu, requested: {requested}, used: {used}, capacity: 4000"


def deferred(plain, message):
    return with_condition(plain, "PodResizePending", "Deferred", message)


@pytest.mark.parametrize(
    ("cpu", "report", "end"),
    [
        ("2", running, "agreed"),
        ("3", lambda each: deferred(each, short(3000, 2000)), "agreed"),
        ("3", lambda each: deferred(each, short(3000, 1500)), "differed"),
        ("3", running, "differed"),
        ("2", lambda each: deferred(each, short(2000, 2500)), "differed"),
        ("2", lambda each: with_condition(each, "PodResizeInProgress", "Error", "busy"), "differed"),
    ],
)
def test_a_resize(cpu, report, end):
    asked = resized(A, cpu)
    assert Script(node(), A, B).show(asked, report(asked)).counts("resize") == {end: 1}


def test_a_resize_waits_for_a_status_that_is_about_it():
    asked = resized(deferred(resized(A, "3"), short(3000, 2000)), "2")
    script = Script(node(), B, deferred(resized(A, "3"), short(3000, 2000))).show(asked)
    # The kubelet notes the generation, first with the old condition and then with the old sizes.
    script.show(asked | {"status": asked["status"] | {"observedGeneration": 3}})
    script.show(asked | {"status": A["status"] | {"observedGeneration": 3}})
    script.show(with_condition(asked, "PodResizeInProgress", "", ""))
    assert script.counts("resize") == {}
    assert script.show(running(asked)).counts("resize") == {"agreed": 1}


@pytest.mark.parametrize("report", [running, lambda each: deferred(each, short(3000, 2000))])
def test_a_neighbour_that_leaves_meanwhile_is_a_race_whatever_is_reported(report):
    asked = resized(A, "3")
    assert Script(node(), A, B).show(asked).delete(B).show(report(asked)).counts("resize") == {"race": 1}


def test_a_change_that_cannot_alter_the_answer_is_no_race():
    asked = resized(A, "1500m")
    assert Script(node(), A, B).show(asked).delete(B).show(running(asked)).counts("resize") == {"agreed": 1}


def test_a_node_change_that_arrives_after_the_report_is_a_race_and_a_pod_change_is_not():
    asked = resized(A, "3")
    assert Script(node(), A, B).show(asked, running(asked), node(cpu="8")).counts("resize") == {"race": 1}
    assert Script(node(), A, B).show(asked, running(asked)).delete(B).counts("resize") == {"differed": 1}


@pytest.mark.parametrize(
    "report", [running, lambda each: with_condition(each, "PodResizePending", "Infeasible", STATIC)]
)
def test_an_unknown_cpu_policy_is_an_assumption_whatever_is_reported(report):
    old = running(pod("a", "1", "n", guaranteed=True))
    asked = resized(old, "2")
    assert Script(node(), old).show(asked, report(asked)).counts("resize") == {"assumption": 1}
    script = Script(node(), old)
    script.view.set_kubelet_config("n", KubeletConfig(cpu_manager_policy="static"))
    assert script.show(asked, report(asked)).counts("resize") == {
        "differed" if report is running else "agreed": 1
    }


def test_a_policy_that_an_earlier_report_gave_away_is_still_an_assumption():
    script = Script(node())
    for name in "ab":
        old = running(pod(name, "1", "n", guaranteed=True))
        asked = resized(old, "2")
        script.show(old, asked, with_condition(asked, "PodResizePending", "Infeasible", STATIC)).wait(5)
    assert script.counts("resize") == {"assumption": 2}


def test_a_resize_without_a_report_of_its_own():
    first = resized(A, "1500m")
    second = resized(first, "2")
    script = Script(node(), A, B).show(first, second, running(second))
    assert script.counts("resize") == {"no_outcome": 1, "race": 1}
    assert Script(node(), A).show(first).wait(PATIENCE_SECONDS).counts("resize") == {"no_outcome": 1}


def test_nothing_is_counted_as_agreed_across_a_gap_in_a_watch():
    asked = resized(A, "2")
    script = Script(node(), A).show(asked)
    script.checker.missed_changes()
    assert script.show(running(asked)).counts("resize") == {"stale": 1}


@pytest.mark.parametrize(
    ("cpu", "report", "end"),
    [
        ("1", running, "agreed"),
        ("2", lambda each: rejected(each, "OutOfcpu", short(2000, 3000)), "agreed"),
        ("2", running, "differed"),
        ("1", lambda each: rejected(each, "TopologyAffinityError", "no"), "differed"),
    ],
)
def test_an_admission(cpu, report, end):
    new = pod("new", cpu, "n")
    assert Script(node(), A, B).show(new, report(new)).counts("admission") == {end: 1}


def test_pods_that_arrive_together_race_only_if_they_compete():
    for cpu, counts in (("1", {"agreed": 2}), ("3", {"race": 2})):
        pods = [pod(name, cpu, "n") for name in "xy"]
        assert Script(node()).show(*pods, *map(running, pods)).counts("admission") == counts


def test_an_unreadable_pod_puts_only_its_own_node_in_doubt():
    odd, here, there = running(pod("odd", "1e999", "n")), pod("x", "1", "n"), pod("y", "1", "m")
    script = Script(node(), node("m")).show(odd, here, there, running(here), running(there))
    assert script.counts("admission") == {"unreadable": 1, "agreed": 1}
    assert not script.delete(odd).view.unreadable


@pytest.mark.parametrize(
    ("listed", "report", "end"),
    [
        ([node(), A], bound(NEW, "n"), "agreed"),
        ([node(), A, B], bound(NEW, "n"), "differed"),
        ([node(), node("m"), A], bound(NEW, "m"), "agreed"),
        # Both nodes are feasible, and the emptier one scores higher.
        ([node(), node("m"), A], bound(NEW, "n"), "differed"),
        ([node(), A, B], unschedulable(NEW), "agreed"),
        ([node(), A], unschedulable(NEW), "differed"),
        ([TAINTED], unschedulable(NEW), "differed"),
    ],
)
def test_a_scheduling_decision(listed, report, end):
    assert Script(*listed).show(NEW, report).counts("scheduling") == {end: 1}


@pytest.mark.parametrize("report", [bound(NEW, "n"), unschedulable(NEW)])
def test_a_taint_around_the_decision_is_a_race_whatever_is_reported(report):
    assert Script(node(), A).show(NEW, TAINTED, report).counts("scheduling") == {"race": 1}
    assert Script(node(), A).show(NEW, report, TAINTED).counts("scheduling") == {"race": 1}


def test_the_scheduler_has_seen_the_pod_events_before_the_pod_itself():
    assert Script(node(), A, B).delete(B).show(NEW, bound(NEW, "n")).counts("scheduling") == {"agreed": 1}
    assert Script(node(), A, B).show(NEW).delete(B).show(bound(NEW, "n")).counts("scheduling") == {"race": 1}


def test_a_binding_that_shows_late_is_a_race_for_a_pod_that_it_kept_out():
    other = pod("other", "3")
    script = Script(node()).show(other, NEW, unschedulable(NEW), bound(other, "n"))
    assert script.counts("scheduling") == {"race": 1, "agreed": 1}
    script = Script(node()).show(other, NEW, bound(other, "n"), unschedulable(NEW))
    assert script.counts("scheduling") == {"agreed": 2}


def test_another_scheduler_is_an_assumption_and_a_large_cluster_is_not():
    custom = pod("new", schedulerName="custom")
    assert Script(node()).show(custom, bound(custom, "n")).counts("scheduling") == {"assumption": 1}
    many = [node(f"n{number}") for number in range(150)]
    assert Script(TAINTED, *many).show(NEW, bound(NEW, "n7")).counts("scheduling") == {"agreed": 1}
    assert Script(TAINTED, *many).show(NEW, bound(NEW, "n")).counts("scheduling") == {"differed": 1}


def test_a_nominated_node_gives_the_choice_away():
    nominated = NEW | {"status": {"phase": "Pending", "nominatedNodeName": "n"}}
    assert Script(node()).show(NEW, nominated, bound(NEW, "n")).counts("scheduling") == {"race": 1}


@pytest.mark.parametrize(("devices", "end"), [([{"name": "gpu0"}], "agreed"), ([], "differed")])
def test_the_allocation_that_the_scheduler_wrote_is_not_part_of_the_prediction(devices, end):
    pool = {"name": "n", "generation": 1, "resourceSliceCount": 1}
    supply = [
        {"kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {}},
        {
            "kind": "ResourceSlice",
            "metadata": {"name": "s"},
            "spec": {"driver": "d.example.com", "nodeName": "n", "pool": pool, "devices": devices},
        },
    ]
    requests = [
        {"name": "r", "exactly": {"deviceClassName": "gpu", "allocationMode": "ExactCount", "count": 1}}
    ]
    claim = {
        "kind": "ResourceClaim",
        "metadata": {"name": "c", "namespace": "default"},
        "spec": {"devices": {"requests": requests}},
    }
    result = {"request": "r", "driver": "d.example.com", "pool": "n", "device": "gpu0"}
    status = {
        "allocation": {"devices": {"results": [result]}},
        "reservedFor": [{"resource": "pods", "name": "new", "uid": "new"}],
    }
    new = pod("new", resourceClaims=[{"name": "c", "resourceClaimName": "c"}])
    script = Script(node(), *supply, claim).show(new, claim | {"status": status}, bound(new, "n"))
    assert script.counts("scheduling") == {end: 1}


def differing_script():
    secret = {"annotations": {"note": "hunter2"}}
    asked, direct = resized(A, "3"), pod("direct", "3", "m")
    script = Script(node(), node("m", "2"), A, B | {"metadata": B["metadata"] | secret})
    script.show(asked, running(asked)).wait(5).show(direct, running(direct)).wait(5)
    return script.show(NEW, bound(NEW, "n")).wait(5)


def test_a_saved_difference_is_redacted_and_its_command_repeats_the_prediction(tmp_path, monkeypatch):
    saved = SavedDifferences(tmp_path, ["--kube-version", "1.35"])
    expected = {"resize": "Deferred", "admission": "Rejected", "scheduling": "Rejected"}
    differences = differing_script().differences
    assert [kind for kind, _ in differences] == list(expected)
    for kind, difference in differences:
        monkeypatch.chdir(folder := saved.save(kind, difference))
        program, *arguments = shlex.split((folder / "README.txt").read_text().splitlines()[-1])
        results = kubeallot(*arguments, "-o", "json").json["results"]
        assert (program, {each["verdict"] for each in results}) == ("kubeallot", {expected[kind]})
        assert difference.predicted.message.removeprefix("OutOfcpu: ") in json.dumps(results)
        assert "hunter2" not in (folder / "snapshot/cluster.json").read_text()


def test_saved_differences_are_bounded_over_restarts(tmp_path):
    kind, difference = differing_script().differences[0]
    saved = SavedDifferences(tmp_path, [])
    assert sum(bool(saved.save(kind, difference)) for _ in range(10)) == MOST_ALIKE
    for _ in range(MOST_SAVED + 5):
        SavedDifferences(tmp_path, []).save(kind, difference)
    assert len(list(tmp_path.iterdir())) == MOST_SAVED


@pytest.mark.usefixtures("frozen_heap")
def test_nothing_is_kept_of_pods_that_are_gone(monkeypatch):
    monkeypatch.setattr(objects, "_FEWEST_CHANGES_BEFORE_REBUILD", 100)
    script, readings = Script(node(), A), []
    for number in range(1, 601):
        new = pod(f"p{number}")
        new["metadata"]["labels"] = {"run": str(number)}
        script.show(new, bound(new, "n"), running(bound(new, "n"))).delete(new).wait(1)
        if number % 300 == 0:
            gc.collect()
            readings.append(sys.getallocatedblocks())
    assert script.counts("admission") == script.counts("scheduling") == {"agreed": 600}
    assert readings[1] - readings[0] < 300
