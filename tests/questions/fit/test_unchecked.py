"""What bears on a pod without being judged, or without being in its manifest, is said."""

import pytest

from tests.questions.fit.snapshots import pod, remedy, said, workload


@pytest.mark.parametrize(
    ("asked", "field", "words"),
    [
        (
            workload("StatefulSet", pod("db"), volumeClaimTemplates=[{"spec": {}}]),
            "assumptions",
            "StorageClasses",
        ),
        (workload("Deployment", pod("web"), replicas=9), "assumptions", "--replicas 9"),
        (pod("job", schedulerName="volcano"), "assumptions", "scheduler volcano"),
        (pod("job", schedulingGates=[{"name": "example.com/queue"}]), "warnings", "example.com/queue"),
    ],
)
def test_what_is_not_judged_is_listed(folder, asked, field, words):
    result = folder.node().fit(asked).result
    assert result["verdict"] == "Admitted"
    assert words in said(result, field)


def test_replicas_that_are_counted_need_no_hint(folder):
    run = folder.node().fit(workload("Deployment", pod("web"), replicas=9), "--replicas", 9)
    assert "--replicas" not in said(run.result, "assumptions")


@pytest.mark.parametrize(("ready", "is_warned"), [("True", False), ("Unknown", True)])
def test_a_node_that_is_not_ready_is_a_warning(folder, ready, is_warned):
    folder.node(status={"conditions": [{"type": "Ready", "status": ready}]})
    assert ("not Ready" in said(folder.fit(pod("new"), "--node", "n1").result, "warnings")) == is_warned


def test_a_size_from_a_limit_range_is_explained_and_gets_a_remedy(folder):
    limits = [{"type": "Container", "default": {"cpu": "10", "memory": "1Gi"}}]
    folder.node().add(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l"}, "spec": {"limits": limits}}
    )
    result = folder.fit(pod("new", containers=[{"name": "app", "image": "example.com/app:1"}])).result
    assert "A LimitRange gives app default" in result["explanation"]
    assert "8 CPU instead of 10" in remedy(result, "size")


def test_every_resource_that_the_scheduler_misses_is_explained(folder):
    explanation = folder.node().fit(pod("new", 20, "100Gi")).result["explanation"]
    assert "asks for 20 CPU" in explanation
    assert "asks for 100Gi memory" in explanation


def test_the_table_says_why_the_scheduler_stops_the_next_replica(folder):
    assert "next: Unschedulable: Insufficient cpu" in folder.node().text(pod("new"), "--replicas", 9).out
