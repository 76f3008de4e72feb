"""Evictions, the status of budgets, and replacements, on a cluster state."""

import pytest

from kubeallot import ClusterState, fit
from kubeallot.simulation.budgets import budgets_of
from kubeallot.simulation.replacement import move_pod, replacement_for
from tests.controllers.manifests import HOSTNAME, budget, cluster, deployment, node, placed, workload

NODES = [node("a"), node("b")]


def counts(state, pod):
    (found,) = budgets_of(state, state.get(pod))
    status = found.status
    return status.disruptions_allowed, status.current_healthy, status.desired_healthy, status.expected_pods


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"minAvailable": 2}, (1, 3, 2, 3)),
        ({"minAvailable": "50%"}, (1, 3, 2, 3)),
        ({"maxUnavailable": "50%"}, (2, 3, 1, 3)),
        ({"maxUnavailable": 0}, (0, 3, 3, 3)),
        ({}, (0, 3, 0, 0)),
    ],
)
def test_a_status_is_worked_out_where_the_input_has_none(spec, expected):
    state = ClusterState(cluster(NODES, placed(deployment("web", 3), "a", "a", "b"), budget("web", **spec)))
    assert counts(state, "web-0") == expected


def test_a_budget_allows_the_next_eviction_once_the_replacement_runs():
    web = placed(deployment("web", 2), "a", "a")
    state = ClusterState(cluster(NODES, web, budget("web", maxUnavailable=1)))
    waiting = state.fork()
    assert waiting.evict("web-0") is None
    assert waiting.evict("web-1").reason == "TooManyRequests"
    state.cordon("a")
    assert [move_pod(state, state.get(name)).node for name in ("web-0", "web-1")] == ["b", "b"]


def test_a_dumped_status_stands_for_pods_that_the_input_lacks():
    status = {"disruptionsAllowed": 1, "currentHealthy": 5, "desiredHealthy": 4, "expectedPods": 5}
    web = placed(deployment("web", 5), "a", "a")
    state = ClusterState(cluster(NODES, web, budget("web", status=status, minAvailable=4)))
    assert state.evict("web-0") is None
    assert counts(state, "web-1")[:3] == (0, 4, 4)


@pytest.mark.parametrize(
    ("spec", "is_allowed"),
    [
        ({"minAvailable": 1}, True),
        ({"minAvailable": 2}, False),
        ({"minAvailable": 2, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, True),
    ],
)
def test_the_policy_for_unhealthy_pods(spec, is_allowed):
    web = placed(deployment("web", 2), "a", "b", unready=[0])
    assert (ClusterState(cluster(NODES, web, budget("web", **spec))).evict("web-0") is None) == is_allowed


def test_two_budgets_and_a_job_without_a_scale_refuse():
    web, job = placed(deployment("web", 2), "a", "b"), placed(workload("Job", "job", 2), "a", "b")
    budgets = (
        budget("web", minAvailable=0),
        budget("web", "other", minAvailable=0),
        budget("job", maxUnavailable=2),
    )
    state = ClusterState(cluster(NODES, web, job, *budgets))
    assert "more than one PodDisruptionBudget" in state.evict("web-0").message
    assert state.evict("job-0").reason == "TooManyRequests"


def test_a_replacement_has_the_template_s_size_and_the_injected_containers():
    *owners, pod = placed(deployment("web", 1), "a")
    resized = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "3"}}}
    pod["spec"] = pod["spec"] | {"containers": [resized, {"name": "proxy"}]}
    for objects, cpu in ([*owners, pod], "1"), ([pod], "3"):
        state = ClusterState(cluster(NODES, objects))
        new = replacement_for(state, state.get("web-0"))
        assert [each.name for each in new.spec.containers] == ["app", "proxy"]
        assert (str(new.spec.containers[0].resources.requests["cpu"]), new.spec.node_name) == (cpu, "")
        assert new.metadata.controller.name == "web-old"


def test_a_stateful_pod_keeps_its_name_and_claims_and_a_job_without_retries_fails():
    claims = [{"metadata": {"name": "data"}, "spec": {}}]
    db = placed(workload("StatefulSet", "db", 2, volumeClaimTemplates=claims), "a", "b")
    state = ClusterState(cluster(NODES, db, placed(workload("Job", "job", backoffLimit=0), "a")))
    new = replacement_for(state, state.get("db-1"))
    assert (new.name, new.spec.volumes[0].persistent_volume_claim.claim_name) == ("db-1", "data-db-1")
    assert replacement_for(state, state.get("job-0")) is None


def test_fit_gives_a_new_revision_its_own_hash():
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}
    term["matchLabelKeys"] = ["pod-template-hash"]
    pod = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    web = placed(deployment("web", 1, pod=pod), "a")
    web[-1]["spec"] = {key: value for key, value in web[-1]["spec"].items() if key != "affinity"}
    for image, expected in ("app:1", ["b"]), ("app:2", ["a", "b"]):
        results = fit(cluster(NODES, web), cluster(deployment("web", 1, image=image, pod=pod)))
        assert [each.node for each in results if each.verdict == "Admitted"] == expected
