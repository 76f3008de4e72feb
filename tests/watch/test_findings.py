"""The lines and metrics that tell what is wrong in a cluster."""

import time

from kubeallot.api.meta import format_time
from tests.watch.scripted import (
    Scans,
    Script,
    node,
    pod,
    rejected,
    resized,
    running,
    unschedulable,
    with_condition,
)

SHORT = "Node didn't have enough resource: cpu, requested: 3000, used: 2000, capacity: 4000"


def test_a_finding_is_written_once_when_it_appears_and_once_when_it_clears():
    waiting, scans = unschedulable(pod("big", "9")), Scans()
    assert scans.lines() == []
    scans.script.show(node(), waiting)
    assert scans.lines() == [("appeared", "big", "NodeResourcesFit")]
    assert scans.lines() == []
    scans.script.delete(waiting)
    assert scans.lines() == [("cleared", "big", "NodeResourcesFit")]


def test_a_pod_that_no_scheduler_has_answered_is_reported_only_after_a_while():
    new = pod("new")
    new["metadata"]["creationTimestamp"] = format_time(1000)
    scans = Scans(node(), new)
    assert scans.lines(1005) == []
    assert scans.lines(1100) == [("appeared", "new", "Schedulable")]


def test_the_metrics():
    week_ago = format_time(int(time.time()) - 7 * 86_400)
    asked = resized(running(pod("a", "1", "n")), "3")
    stuck = with_condition(asked, "PodResizePending", "Deferred", SHORT, lastTransitionTime=week_ago)
    stuck["metadata"]["ownerReferences"] = [{"kind": "StatefulSet", "name": "db", "controller": True}]
    template = {"spec": pod("a")["spec"]}
    owner = {
        "kind": "StatefulSet",
        "metadata": {"name": "db", "namespace": "default"},
        "spec": {"template": template},
    }
    broken = node()
    broken["status"]["capacity"] = broken["status"]["capacity"] | {
        f"example.com/d{each}": "2" for each in range(25)
    }
    broken["status"]["allocatable"] |= {f"example.com/d{each}": "1" for each in range(25)}
    failed = rejected(pod("c", "3", "n"), "OutOfcpu", SHORT)
    waiting = [unschedulable(pod(name, "9")) for name in "xy"]
    scans = Scans(broken, owner, stuck, running(pod("b", "2", "n")), failed, *waiting)
    assert ("kubeallot_drifted_workloads",) not in scans.metrics()
    scans.lines()
    metrics = scans.metrics()
    assert (
        metrics.items()
        >= {
            ("kubeallot_open_resizes", "Deferred", "1d"): 1,
            ("kubeallot_open_resizes", "Deferred", "1h"): 0,
            ("kubeallot_pending_pods", "NodeResourcesFit"): 2,
            ("kubeallot_rejected_pods", "OutOfcpu"): 1,
            ("kubeallot_unhealthy_devices", "example.com/d0"): 1,
            ("kubeallot_unhealthy_devices", "other"): 5,
            ("kubeallot_drifted_workloads",): 1,
            ("kubeallot_predictions_total", "resize", "differed"): 0,
        }.items()
    )
    assert metrics["kubeallot_oldest_open_resize_seconds", "Deferred"] >= 7 * 86_400


def test_odd_objects_hide_nothing_else():
    joining = {"kind": "Node", "metadata": {"name": "joining"}}
    virtual = node("virtual")
    virtual["status"]["nodeInfo"] = {"kubeletVersion": "fake"}
    odd = [
        joining,
        virtual,
        running(pod("lost", "1", "gone")),
        running(pod("huge", "1e999", "virtual")),
        rejected(pod("early", "1", "joining"), "OutOfcpu", SHORT),
        {"kind": "ResourceSlice", "metadata": {"name": "s"}, "spec": {"devices": 3}},
        {"kind": "ResourceClaim", "metadata": {"name": "c", "namespace": "default"}, "spec": 3},
    ]
    scans = Scans(node(), *odd, unschedulable(pod("big", "9")))
    assert {name for _, name, _ in scans.lines()} >= {"big", "early"}
    assert scans.metrics()["kubeallot_watch_unreadable_objects",] == 3


def test_an_upgrade_of_the_control_plane_keeps_the_objects():
    view = Script(node(), pod("a")).view
    view.set_server_version("v1.36.1")
    assert str(view.state.objects.control_plane_release) == "1.36" and view.state.get("a")


def test_a_namespace_limits_the_findings():
    listed = node(), unschedulable(pod("big", "9"))
    assert [len(Scans(*listed, namespace=name).lines()) for name in ("default", "other")] == [1, 0]
