"""Open resizes, missing exclusive CPUs, and workloads that are short of pods."""

from pathlib import Path

import pytest

import kubeallot as library
from kubeallot.inputs.snapshots.redaction import saved_workload
from tests.questions.fit import snapshots
from tests.questions.why.objects import (
    cluster,
    commands,
    container,
    deployment,
    event,
    finding,
    findings,
    node,
    pending,
    pod,
)

EXAMPLES = Path(__file__).parents[3] / "examples"
OVER_QUOTA = (
    'pods "web-abc-x7k2p" is forbidden: exceeded quota: q, requested: requests.cpu=1, used: requests.cpu=1, '
    "limited: requests.cpu=1"
)


def resizing(reason, message, cpu, kind="PodResizePending", name="p", **fields):
    held = {
        "name": "app",
        "state": {"running": {}},
        "allocatedResources": {"cpu": "1"},
        "resources": {"requests": {"cpu": "1"}},
    }
    condition = {"type": kind, "status": "True", "reason": reason, "message": message}
    return pod(
        name,
        cpu,
        status={"phase": "Running", "conditions": [condition], "containerStatuses": [held]},
        **fields,
    )


def deferred(**fields):
    message = "Node didn't have enough resource: cpu, requested: 3000, used: 2000, capacity: 4000"
    return resizing("Deferred", message, "3", **fields)


def test_a_deferred_resize_gets_what_status_says():
    shop = library.load(EXAMPLES / "shop")
    (found,), (shown,) = library.why(shop, namespace=None), library.status(shop, "node-b").nodes[0].resizes
    assert (found.verdict, found.reproduced, found.cause) == ("Deferred", True, "ResizeDeferred")
    assert (found.explanation, found.remedies) == (shown.explanation, shown.remedies)
    assert library.why(shop, namespace=None, remedies=False)[0].remedies == []


def test_a_deferred_resize_that_fits_by_now_gives_another_answer():
    found = finding(node(), deferred())
    assert (found.verdict, found.reproduced, found.replayed.verdict) == ("Deferred", False, "Accepted")


def test_an_infeasible_resize_is_reproduced():
    message = "Node didn't have enough capacity: cpu, requested: 9000, capacity: 4000"
    found = finding(node(), resizing("Infeasible", message, "9"))
    assert (found.verdict, found.reproduced, found.difference) == ("Infeasible", True, "")


def test_a_resize_in_progress_is_wrong_only_if_it_fails():
    assert findings(node(), resizing("", "", "1", "PodResizeInProgress")) == []
    failing = resizing("Error", "failed to update", "2", "PodResizeInProgress")
    failing["status"]["containerStatuses"][0]["allocatedResources"] = {"cpu": "2"}
    found = finding(node(), failing)
    assert (found.verdict, found.reproduced) == ("Stuck", True)


def test_a_lone_pod_with_a_resize_gets_its_meaning():
    found = finding(deferred())
    assert (found.verdict, found.reproduced, commands(found)) == (
        "Deferred",
        None,
        ["kubeallot collect snapshot"],
    )


def test_beyond_the_bound_a_finding_says_how_to_get_its_remedies():
    objects = []
    for number in range(12):
        name = f"n{number}"
        objects += node(name), pod(f"other-{number}", "2", name), deferred(name=name, on=name, of=name)
    found = findings(*objects)
    assert [bool(each.remedies) for each in found] == [True] * 10 + [False] * 2
    assert commands(found[-1]) == [f"kubeallot why pod/{found[-1].pod} --namespace=default"]


def with_sidecar():
    side = snapshots.container(1, name="side")
    side["resources"] = {"requests": {"cpu": "100m", "memory": "1Gi"}, "limits": side["resources"]["limits"]}
    return snapshots.pod("two", containers=[snapshots.container(2, name="main"), side])


def test_the_container_that_costs_a_pod_its_exclusive_cpus_is_named(tmp_path):
    folder = snapshots.Folder(tmp_path).node(pods=[with_sidecar(), snapshots.pod("pinned")])
    found = folder.run("why", "-A", "-o", "json").result
    assert (found["pod"], found["cause"], found["reproduced"]) == ("two", "NotGuaranteed", True)
    said = "Container side makes the pod Burstable, so main gets no exclusive CPUs."
    assert found["explanation"].startswith(said)
    assert said in snapshots.said(folder.fit(with_sidecar()).result, "warnings")
    assert folder.run("why", "pinned").status == 0


def test_without_a_static_policy_nobody_expects_exclusive_cpus(tmp_path):
    folder = snapshots.Folder(tmp_path).node(kubelet={}, pods=[with_sidecar()])
    assert folder.run("why", "two").status == 0
    assert folder.fit(with_sidecar()).result["warnings"] == []


def test_an_unknown_policy_is_an_assumption(tmp_path):
    folder = (
        snapshots.Folder(tmp_path).node(pods=[with_sidecar()]).forget("*_state", "config.yaml", "node.json")
    )
    answer = folder.run("why", "two", "-o", "json")
    assert answer.status == 0
    assert "side makes the pod Burstable" in answer.json["assumptions"][-1]


def test_slighter_doubts_are_raised_only_about_a_pod_that_is_named(tmp_path):
    folder = snapshots.Folder(tmp_path).node(pods=[snapshots.pod("odd", "1500m")])
    folder.node("plain", kubelet={}, pods=[snapshots.pod("astray")])
    assert folder.run("why", "-A").status == 0
    causes = [folder.run("why", name, "-o", "json").result["cause"] for name in ("odd", "astray")]
    assert causes == ["FractionalCPU", "PolicyNone"]


def quota(hard):
    status = {"hard": {"requests.cpu": hard}, "used": {"requests.cpu": "1"}}
    spec = {"hard": status["hard"]}
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "q"},
        "spec": spec,
        "status": status,
    }


@pytest.mark.parametrize(("quotas", "reproduced"), [([quota("1")], True), ([quota("9")], False), ([], None)])
def test_a_quota_that_refuses_replicas_is_replayed(quotas, reproduced):
    found = finding(node(), deployment("web", 3, failure=OVER_QUOTA), pod("web-abc-1", of="web"), *quotas)
    assert (found.kind, found.message, found.cause) == ("Deployment", OVER_QUOTA, "ResourceQuota")
    assert found.reproduced is reproduced
    assert "has 1 of 3 pods" in found.explanation
    assert any("more.json" in each for each in commands(found)) == (reproduced is None)
    assert ("kubectl describe resourcequota/q --namespace=default" in commands(found)) == bool(reproduced)


def test_a_replica_sets_event_counts_for_its_deployment():
    owner = {"ownerReferences": [{"kind": "Deployment", "name": "web", "controller": True}]}
    objects = (
        *(node(), quota("1"), pod("web-abc-1", of="web")),
        *(deployment("web", 2), deployment("web-abc", 2, kind="ReplicaSet", metadata=owner)),
        event("ReplicaSet", "web-abc", "FailedCreate", f"Error creating: {OVER_QUOTA}"),
    )
    for target in None, "deploy/web":
        found = finding(*objects, target=target)
        assert (found.pod, found.reason, found.reproduced) == ("web", "FailedCreate", True)


def test_a_limit_range_is_found_without_a_record():
    limits = [{"type": "Container", "min": {"cpu": "2"}}]
    bounds = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "r"}, "spec": {"limits": limits}}
    found = finding(node(), deployment("web", 1), bounds)
    assert (found.cause, found.reproduced, found.replayed.verdict) == ("LimitRange", None, "Refused")


def test_a_webhooks_refusal_is_quoted_and_left_open():
    found = finding(node(), deployment("web", 1, failure='admission webhook "policy" denied the request'))
    assert found.reproduced is None
    assert "webhook" in found.difference


def test_a_workload_that_waits_for_a_pending_pod_is_not_a_second_finding():
    found = finding(node(), deployment("web", 3), pending("web-abc-1", "", "9", of="web"))
    assert found.symptom == "Pending"


def test_a_workload_with_all_its_pods_is_in_order_despite_an_old_event():
    old = event("Deployment", "web", "FailedCreate", OVER_QUOTA)
    assert findings(node(), deployment("web", 1), pod("web-abc-1", of="web"), old, target="deploy/web") == []


def test_status_lists_pods_that_differ_from_their_template():
    injected = pod("web-abc-2", of="web", containers=[container(), container(name="proxy")])
    objects = (
        node(),
        deployment("web", 3),
        pod("web-abc-1", of="web"),
        injected,
        pod("web-abc-3", "2", of="web"),
    )
    (drift,) = library.status(cluster(*objects)).drift
    assert (drift.workload, drift.pods, drift.total) == ("deploy/web", ["web-abc-3"], 3)
    assert [(each.before, each.after) for each in drift.changes] == [("1", "2")]


@pytest.mark.parametrize(("annotations", "count"), [({"kubernetes.io/limit-ranger": "set"}, 0), ({}, 1)])
def test_a_limit_ranges_default_is_no_difference(annotations, count):
    limited = pod(
        "web-abc-1",
        of="web",
        containers=[container("1", {"cpu": "2"})],
        metadata={"annotations": annotations},
    )
    assert len(library.status(cluster(node(), deployment("web", 1), limited)).drift) == count


@pytest.mark.parametrize(("message", "is_kept"), [(OVER_QUOTA, True), ("a webhook says hunter2", False)])
def test_a_saved_workload_keeps_a_quotas_refusal_and_no_other(message, is_kept):
    (workload,) = cluster(deployment("web", 1, failure=message)).snapshot.workloads
    assert finding(node(), saved_workload(workload)).message == message * is_kept
