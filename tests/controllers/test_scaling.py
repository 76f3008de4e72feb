"""How many pods the controllers replace at once, and how many replicas they end at."""

import pytest

from kubeallot import rollout
from kubeallot.controllers.deployment import sizes_after_scaling
from tests.controllers.manifests import cluster, deployment, node, placed, quota, workload


def parallel(cpu="1", image="app:1", **rolling):
    strategy = {"rollingUpdate": rolling}
    return workload(
        "StatefulSet", "db", 4, cpu, image, podManagementPolicy="Parallel", updateStrategy=strategy
    )


@pytest.mark.parametrize(
    ("version", "left"), [("1.34", 3), ("1.35.3", 2), ("1.35.4", 3), ("1.36", 3), ("1.37", 2)]
)
@pytest.mark.parametrize("limit", [2, "70%"])
def test_a_stateful_set_takes_down_max_unavailable_pods_where_the_gate_is_on(version, left, limit):
    given = cluster(node("a"), placed(parallel(), *"aaaa"), version=version)
    (result,) = rollout(given, parallel("5", maxUnavailable=limit)).results
    assert (result.verdict, result.updated, result.outdated) == ("Stalls", 0, left)


@pytest.mark.parametrize(
    ("version", "verdict"), [("1.34", "Completes"), ("1.35.3", "Stalls"), ("1.37", "Completes")]
)
def test_an_old_pod_that_is_not_ready_holds_up_a_parallel_set_only_early_in_1_35(version, verdict):
    given = cluster(node("a"), placed(parallel(), *"aaaa", unready=[0]), version=version)
    assert rollout(given, parallel(image="app:2")).verdict == verdict


@pytest.mark.parametrize(("written", "replicas"), [(None, 2), (1, 2), (3, 3), (9, 4), (0, 0)])
def test_an_autoscaler_keeps_the_replicas_within_its_bounds(written, replicas):
    autoscaler = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 2, "maxReplicas": 4},
    }
    (result,) = rollout(cluster(node("a")), [deployment("web", written), autoscaler]).results
    assert (result.verdict, result.updated) == ("Completes", replicas)


@pytest.mark.parametrize(("replicas", "sizes"), [(15, [11, 7]), (5, [5, 3]), (0, [0, 0])])
def test_scaling_in_the_middle_of_a_rollout_keeps_the_shares(replicas, sizes):
    """The first case is the example of proportional scaling in the Kubernetes documentation."""
    before, after = (
        cluster(deployment("web", each, surge=3, unavailable=2)).snapshot.workloads[0]
        for each in (10, replicas)
    )
    assert sizes_after_scaling(after, before, [8, 5]) == sizes


@pytest.mark.parametrize(("replicas", "verdict", "updated"), [(1, "Completes", 1), (3, "Stalls", 0)])
def test_a_stalled_rollout_can_be_scaled(replicas, verdict, updated):
    _, *old = placed(deployment("web", 2, "2"), "a", "a")
    stored, new_set, new_pod = placed(deployment("web", 2, "2", "app:2"), "")
    labels = {"app": "web", "pod-template-hash": "new"}
    new_set["metadata"] |= {"name": "web-new", "uid": "new"}
    new_set["spec"]["selector"]["matchLabels"] = new_set["spec"]["template"]["metadata"]["labels"] = labels
    new_pod["metadata"] |= {"name": "web-new-0", "labels": labels}
    new_pod["metadata"]["ownerReferences"][0] |= {"name": "web-new", "uid": "new"}
    given = cluster(node("a"), stored, old, new_set, new_pod)
    (result,) = rollout(given, deployment("web", replicas, "2", "app:2")).results
    assert (result.change, result.verdict, result.updated) == ("scaled", verdict, updated)


def test_the_nodes_for_a_large_workload_are_counted():
    (result,) = rollout(cluster(node("a")), deployment("web", 810, "100m")).results
    assert result.remedies[0].text.startswith("Add 20 nodes like a.")


def test_a_node_name_that_the_input_lacks_is_named():
    (result,) = rollout(cluster(node("a")), deployment("web", 1, pod={"nodeName": "gone"})).results
    assert result.explanation.endswith("bound to gone, which the input lacks.")


@pytest.mark.parametrize(
    ("most", "image", "verdict"),
    [("1", "app:2", "Stalls"), ("2", "app:2", "Completes"), ("1", "app:1", "Completes")],
)
def test_a_new_replica_set_takes_quota(most, image, verdict):
    given = cluster(node("a"), quota(**{"count/replicasets.apps": most}), placed(deployment("web", 1), "a"))
    (result,) = rollout(given, deployment("web", 1, image=image)).results
    assert (result.verdict, "new ReplicaSet" in result.explanation) == (verdict, verdict == "Stalls")


def test_a_paused_deployment_scales_up_from_zero():
    given = cluster(node("a"), placed(deployment("web", 0, paused=True)))
    assert rollout(given, deployment("web", 2, paused=True)).results[0].updated == 2


def test_an_ordered_set_does_not_replace_a_pending_pod_of_an_old_revision():
    given = cluster(node("a"), placed(workload("StatefulSet", "db", 1, "5"), ""))
    (result,) = rollout(given, workload("StatefulSet", "db", 1, "1")).results
    assert (result.verdict, "If you delete db-0" in result.explanation) == ("Stalls", True)
