"""What a plan says of HorizontalPodAutoscalers, and the rules that keep a VPA from evicting."""

import pytest

from kubeallot import plan
from kubeallot.questions.plan.results import NodesFreed
from kubeallot.report.plan import summary_text
from tests.builders import container, dumped, node, pod, simulated
from tests.plan.asking import new_values, owned_by, to, with_budget, with_object

WEB = {"kind": "StatefulSet", "name": "web"}


def web(replicas=2, *more_containers):
    metadata = {"labels": {"app": "web"}, **owned_by("web")}
    containers = [container("500m 1Gi", "1 2Gi"), *more_containers]
    pods = (pod(f"web-{i}", containers=containers, metadata=metadata) for i in range(replicas))
    return dumped(simulated(*pods, on=node("16 64Gi")))


def utilization(percent, level="target", name="cpu", container=None):
    kind, key = ("ContainerResource", "containerResource") if container else ("Resource", "resource")
    return {"type": kind, key: {"name": name, "container": container, level: {"averageUtilization": percent}}}


def effects(cluster, requests="100m", status=None, **spec):
    spec = {"scaleTargetRef": WEB, "maxReplicas": 20, **spec}
    with_object(cluster, "HorizontalPodAutoscaler", "scaler", spec=spec, status=status)
    answer = plan(cluster, [to("web", requests, kind="StatefulSet")])
    assert all(each.explanation in answer.results[0].warnings for each in answer.hpas)
    return [(each.estimated_replicas, each.equivalent_target) for each in answer.hpas]


def test_a_fivefold_cut_reads_as_five_times_the_load():
    now = {"currentMetrics": [utilization(42, "current")]}
    assert effects(web(), metrics=[utilization(70)], status=now) == [(6, 350)]
    assert effects(web(), metrics=[utilization(70)]) == [(10, 350)]
    assert effects(web(), metrics=[utilization(70)], maxReplicas=4) == [(4, 350)]


def test_the_default_metric_and_that_of_the_first_api_version():
    assert effects(web()) == [(10, 400)]
    old = {"currentCPUUtilizationPercentage": 25}
    assert effects(web(), targetCPUUtilizationPercentage=50, status=old) == [(5, 250)]


def test_all_containers_count_unless_the_metric_names_one():
    proxy = container("500m 1Gi", name="proxy")
    assert effects(web(2, proxy), metrics=[utilization(60)]) == [(4, 100)]
    assert effects(web(2, proxy), metrics=[utilization(60, container="app")]) == [(10, 300)]
    assert effects(web(2, proxy), metrics=[utilization(60, container="proxy")]) == []


def test_the_tolerance_the_minimum_and_other_metrics_bound_the_estimate():
    assert effects(web(4), "480m") == [(4, 83)]
    assert effects(web(4), "1") == [(2, 40)]
    assert effects(web(4), "1", minReplicas=3) == [(3, 40)]
    assert effects(web(4), "1", metrics=[utilization(80), utilization(80, name="memory")]) == [(4, 40)]


def test_what_does_not_move_a_utilization_is_not_mentioned():
    absolute = {"type": "Resource", "resource": {"name": "cpu", "target": {"averageValue": "300m"}}}
    assert effects(web(), metrics=[absolute]) == []
    assert effects(web(), "- 512Mi") == []
    # The API server refuses a request above its limit, so nothing changes.
    assert effects(web(), "2") == []


def test_a_first_request_makes_an_idle_autoscaler_start_to_scale():
    def warnings(requests):
        cluster = web(2, container("- 64Mi", name="proxy"))
        with_object(cluster, "HorizontalPodAutoscaler", "scaler", spec={"scaleTargetRef": WEB})
        answer = plan(cluster, [to("web", requests, container="proxy", kind="StatefulSet")])
        return " ".join(answer.results[0].warnings)

    assert "scaler cannot work out CPU utilization today" in warnings("50m")
    assert "scaler" not in warnings("- 128Mi")


def vpa(target, **policy):
    recommendation = {"containerRecommendations": [{"containerName": "app", "target": target}]}
    return {
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscaler",
        "metadata": {"name": "sizer"},
        "spec": {"targetRef": WEB, "updatePolicy": {"updateMode": "Recreate", **policy}},
        "status": {"recommendation": recommendation},
    }


def requirement(direction, *resources):
    return {"resources": resources, "changeRequirement": f"Target{direction}ThanRequests"}


@pytest.mark.parametrize(
    ("requirements", "evictions"),
    [
        ([requirement("Higher", "cpu")], 0),
        ([requirement("Higher", "cpu", "memory")], 2),
        ([requirement("Lower", "cpu"), requirement("Higher", "memory")], 2),
        ([requirement("Lower", "cpu"), requirement("Lower", "memory")], 0),
    ],
)
def test_every_eviction_requirement_must_hold_for_one_of_its_resources(requirements, evictions):
    autoscaler = vpa({"cpu": "200m", "memory": "2Gi"}, evictionRequirements=requirements)
    assert plan(web(), autoscaler).summary.vpa_evictions == evictions


@pytest.mark.parametrize(
    ("replicas", "least", "evictions"), [(1, None, 0), (1, 1, 1), (2, None, 2), (2, 3, 0)]
)
def test_a_vpa_evicts_nothing_below_its_minimum_of_replicas(replicas, least, evictions):
    assert plan(web(replicas), vpa({"cpu": "200m"}, minReplicas=least)).summary.vpa_evictions == evictions


@pytest.mark.parametrize(("unavailable", "evictions"), [(0, 0), (1, 2)])
def test_a_budget_stops_a_vpa_too(unavailable, evictions):
    cluster = with_budget(web(), app="web", maxUnavailable=unavailable)
    assert plan(cluster, vpa({"cpu": "200m"})).summary.vpa_evictions == evictions


@pytest.mark.parametrize(
    ("bound", "target", "expected"),
    [
        # The limits would be 6 and 2, which is twice the maximum.
        ({"max": {"cpu": "4"}}, "3", ("1500m", "3", "500m", "1")),
        # The requests would be 200m and 1, which is half the minimum.
        ({"min": {"cpu": "2400m"}}, "200m", ("400m", "800m", "2", "4")),
    ],
)
def test_targets_are_scaled_to_a_limit_range_for_whole_pods(bound, target, expected):
    cluster = web(2, container("1 1Gi", "2 1Gi", name="proxy"))
    with_object(cluster, "LimitRange", spec={"limits": [{"type": "Pod", **bound}]})
    result = plan(cluster, vpa({"cpu": target})).results[0]
    fields = ("requests.cpu", "limits.cpu", "proxy requests.cpu", "proxy limits.cpu")
    assert (result.verdict, new_values(result)) == ("Accepted", dict(zip(fields, expected, strict=True)))


def test_removable_nodes_are_counted_on_condition_that_the_replicas_stay():
    cluster = with_object(web(), "HorizontalPodAutoscaler", spec={"scaleTargetRef": WEB, "maxReplicas": 20})
    answer = plan(cluster, [to("web", "100m", kind="StatefulSet")])
    answer.summary.nodes_freed = NodesFreed(before=0, after=1)
    assert "1 after it, if the autoscalers get new targets" in summary_text(answer)
