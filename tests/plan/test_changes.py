"""What each kind of file asks of pods, and what is said of the rest."""

import json

import pytest
import yaml

from kubeallot import InputError, load, plan, read_changes
from tests.builders import container, dumped, node, pod, sidecar, simulated
from tests.plan.asking import new_values, owned_by, verdicts, with_object

MI = 1 << 20


def shop(requests="1 1Gi", limits="2 3Gi", **spec):
    labels = {"labels": {"app": "web", "pod-template-hash": "abc"}}
    replicas = (
        pod(f"web-abc-{index}", requests, limits, metadata=owned_by("web-abc", "ReplicaSet") | labels, **spec)
        for index in (1, 2)
    )
    return dumped(simulated(*replicas, pod("db", "1 1Gi", "1 1Gi"), on=node("8 16Gi")))


@pytest.fixture
def planned(tmp_path):
    def plan_of(cluster, content, **options):
        path = tmp_path / "changes"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return plan(cluster, read_changes(path), **options)

    return plan_of


def vpa(target=None, *policies, mode="InPlaceOrRecreate"):
    recommendations = [{"containerName": "app", "target": target}] if target else None
    return {
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscaler",
        "metadata": {"name": "sizer", "namespace": "default"},
        "spec": {
            "targetRef": {"kind": "Deployment", "name": "web"},
            "updatePolicy": {"updateMode": mode},
            "resourcePolicy": {"containerPolicies": list(policies)},
        },
        "status": {"recommendation": {"containerRecommendations": recommendations}},
    }


def policy(name="*", **fields):
    return {"containerName": name, **fields}


TARGET = {"cpu": "333m", "memory": "262144k"}
SCALED = {
    "requests.cpu": "333m",
    "limits.cpu": "666m",
    "requests.memory": "262144k",
    "limits.memory": "750Mi",
}
CPU_ONLY = {"controlledResources": ["cpu"]}


@pytest.mark.parametrize(
    ("target", "policies", "expected"),
    [
        (TARGET, [], SCALED),
        (
            TARGET,
            [policy(controlledValues="RequestsOnly")],
            {"requests.cpu": "333m", "requests.memory": "262144k"},
        ),
        (TARGET, [policy(**CPU_ONLY)], {"requests.cpu": "333m", "limits.cpu": "666m"}),
        (TARGET, [policy("app"), policy(mode="Off")], SCALED),
        (TARGET, [policy("app", mode="Off")], {}),
        (TARGET, [policy(minAllowed={"cpu": 0.5}, **CPU_ONLY)], {"requests.cpu": "500m", "limits.cpu": "1"}),
        ({"cpu": 3}, [policy(maxAllowed={"cpu": "1500m"})], {"requests.cpu": "1500m", "limits.cpu": "3"}),
        ({"cpu": 3}, [policy(controlledValues="RequestsOnly")], {"requests.cpu": "2"}),
    ],
)
def test_a_vpa_sizes_the_pods_of_its_controller(planned, target, policies, expected):
    answer = planned(shop(), vpa(target, *policies))
    assert {each.pod: new_values(each) for each in answer.results} == {
        "web-abc-1": expected,
        "web-abc-2": expected,
    }
    assert answer.goes_through


def test_a_vpa_rounds_limits_down_adds_none_and_keeps_within_a_limit_range(planned):
    (result, _) = planned(shop("300m 3", "1"), vpa({"cpu": "200m", "memory": 380258472})).results
    assert new_values(result) == {
        "requests.cpu": "200m",
        "limits.cpu": "666m",
        "requests.memory": "380258472",
    }
    bounded = with_object(shop(), "LimitRange", spec={"limits": [{"type": "Container", "max": {"cpu": 3}}]})
    (result, _) = planned(bounded, vpa({"cpu": "2"})).results
    assert (result.verdict, new_values(result)) == ("Accepted", {"requests.cpu": "1500m", "limits.cpu": "3"})
    assert "held to 1500m by the namespace's LimitRange" in result.warnings[0]


@pytest.mark.parametrize(
    ("mode", "evicted"),
    [
        ("InPlaceOrRecreate", [False, True]),
        ("InPlace", [False] * 2),
        ("Off", [False] * 2),
        (None, [True] * 2),
    ],
)
def test_who_is_evicted_depends_on_the_mode(planned, mode, evicted):
    answer = planned(shop(), vpa({"cpu": "4"}, mode=mode))
    assert list(verdicts(answer).values()) == ["Accepted", "Deferred"]
    assert [bool(each.vpa_eviction) for each in answer.results] == evicted
    assert (answer.summary.vpa_evictions, answer.summary.evictions_if_in_place_or_recreate) == (
        sum(evicted),
        1,
    )


def test_off_needs_no_quotes_in_yaml(planned):
    text = yaml.safe_dump(vpa(TARGET, policy(mode="Off"), mode="Off")).replace("'Off'", "Off")
    assert set(verdicts(planned(shop(), text)).values()) == {"Unchanged"}


def test_the_clusters_own_vpas_are_used_when_asked_for_and_govern_evictions_anyway(planned):
    cluster = with_object(
        shop(), "VerticalPodAutoscaler", **{key: vpa(TARGET)[key] for key in ("spec", "status")}
    )
    assert new_values(plan(cluster, vpa=True).results[0]) == SCALED
    (result,) = planned(cluster, "pod,cpu\nweb-abc-1,3\n").results
    assert "because the API server refuses" in result.vpa_eviction
    with pytest.raises(InputError, match='no VerticalPodAutoscaler was found in namespace "other"'):
        plan(cluster, vpa=True, namespace="other")


def scan(requests, limits, *, kind="Deployment", name="web", pods=("web-abc-1",), deleted=("gone",)):
    listed = [{"name": each, "deleted": each in deleted} for each in (*pods, *deleted)]
    sides = {"requests": requests, "limits": limits}
    recommended = {
        side: {"cpu": {"value": cpu, "severity": "OK"}, "memory": memory}
        for side, (cpu, memory) in sides.items()
    }
    scanned = {
        "cluster": None,
        "namespace": "default",
        "kind": kind,
        "name": name,
        "container": "app",
        "pods": listed,
    }
    return {"object": scanned, "recommended": recommended | {"info": {"cpu": "No data", "memory": None}}}


def test_krr_floats_become_quantities_and_a_dropped_limit_is_kept(planned):
    answer = planned(shop(), {"scans": [scan((0.1 + 0.2, 512.0 * MI), (None, 512.0 * MI))]})
    assert verdicts(answer) == {"web-abc-1": "Accepted", "web-abc-2": "Accepted"}
    result = answer.results[0]
    assert new_values(result) == {
        "requests.cpu": "300m",
        "requests.memory": "512Mi",
        "limits.memory": "512Mi",
    }
    assert result.warnings == [
        "The change drops the CPU limit of app, which cannot be removed in place; it stays at 2."
    ]


def test_krr_unknowns_deleted_pods_and_kinds_of_its_own(planned):
    scans = [
        scan(("?", 512.0 * MI), ("?", None), kind="GroupedJob", name="group"),
        scan(("?", "?"), ("?", "?")),
        scan((1, MI), (None, MI), kind="Job", name="done", pods=()),
    ]
    answer = planned(shop(), "Running KRR\n[INFO] scanning: 3\n" + json.dumps({"scans": scans}, indent=2))
    (result,) = answer.results
    assert (result.pod, new_values(result)) == ("web-abc-1", {"requests.memory": "512Mi"})
    assert result.warnings[0] == "KRR has no figure for the CPU (No data) of app; that stays as it is."
    assert [each.reason for each in answer.skipped] == [
        "KRR has no figure for the CPU (No data) and memory of app",
        "it has no running or pending pod",
    ]
    assert answer.goes_through


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (
            {"scans": [scan(("lots", 1), (1, 1))]},
            'scans[0]: recommended.requests.cpu: "lots" is not a quantity',
        ),
        ({"scans": [{"object": {"name": "web"}}]}, "scans[0]: object: object missing required field kind"),
        (vpa(TARGET, policy(controlledValues="requestsOnly")), "controlledValues: invalid enum value"),
        ({"scans": 3}, "scans: expected a list"),
        (vpa({"cpu": "lots"}), "VerticalPodAutoscaler sizer: status.recommendation"),
        ({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}, "holds no changes"),
    ],
)
def test_a_bad_file_is_named_with_the_place(planned, content, complaint):
    with pytest.raises(InputError, match="changes: ") as raised:
        planned(shop(), content)
    assert complaint in str(raised.value)


def manifest(*containers, kind="Deployment", name="web", **metadata):
    template = {"spec": {"containers": list(containers)}}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": {"template": template},
    }


def test_a_manifest_asks_for_what_differs_and_the_rest_is_said(planned):
    cluster = shop(containers=[container("1 1Gi", "2 3Gi", image="app:1")], initContainers=[sidecar("100m")])
    edited = container("2", "- 2Gi", image="app:2", restarts_for=["memory"])
    edited["resources"]["requests"]["ephemeral-storage"] = "1Gi"
    stale = manifest(container("1500m"), kind="ReplicaSet", name="web-abc", **owned_by("web", "Deployment"))
    result = planned(
        cluster, {"kind": "List", "items": [manifest(edited, container(name="new")), stale]}
    ).results[0]
    # A limit without a request sets the request too, as in a new pod.
    assert new_values(result) == {"requests.cpu": "2", "requests.memory": "2Gi", "limits.memory": "2Gi"}
    assert result.warnings == [
        "The change drops the CPU limit of app, which cannot be removed in place; it stays at 2.",
        "A resize cannot change the ephemeral-storage request of app, the image of app, the resizePolicy of "
        "app and the list of containers, which lacks new; that takes a rollout.",
    ]


def test_rows_for_one_pod_add_up_to_one_result(planned):
    rows = "name,cpu,memory,cpu at night\nweb,500m,2Gi,1\nweb-abc-2,750m,,1\ndb,2,,1\n"
    answer = planned(shop(), rows)
    assert {each.pod: new_values(each) for each in answer.results} == {
        "db": {"requests.cpu": "2", "limits.cpu": "2"},
        "web-abc-1": {"requests.cpu": "500m", "requests.memory": "2Gi"},
        "web-abc-2": {"requests.cpu": "750m", "requests.memory": "2Gi"},
    }
    unread, overruled = answer.results[2].warnings
    assert unread.startswith('The column "cpu at night" is not read')
    assert overruled == "A later change overrules CPU request 500m for app."
    assert [origin.split()[-1] for origin in answer.results[2].origins] == ["2", "3"]


@pytest.mark.parametrize(
    ("row", "options", "reason", "fails"),
    [
        (",deploy/wep,,1", {}, 'not found in namespace "default" (did you mean web?)', True),
        ("shop,web,,1", {}, 'not found in namespace "shop" (there is deploy/web in "default")', True),
        (",sts/web,,1", {}, 'not found in namespace "default" (there is deploy/web in "default")', True),
        (",db,ap,1", {}, 'in db: container "ap" not found (did you mean app?)', True),
        (",db,app,", {}, "the row gives no size", False),
        (",db,,1", {"selector": "app=web"}, "none of its pods matches the selector", False),
        (
            "default,db,,1",
            {"namespace": "shop"},
            'it is for namespace "default", and only "shop" is asked about',
            False,
        ),
    ],
)
def test_a_change_that_leads_nowhere_is_said(planned, row, options, reason, fails):
    answer = planned(shop(), f"namespace,name,container,cpu\n{row}\n", **options)
    assert ([each.reason for each in answer.skipped], answer.results) == ([reason], [])
    assert answer.goes_through != fails


def test_a_vpa_without_a_recommendation_and_a_pod_without_its_node_are_said(planned):
    assert [each.reason for each in planned(shop(), vpa()).skipped] == ["it has no recommendation yet"]
    cluster = shop()
    cluster.snapshot.pods["default/lost"] = pod("lost", "1", nodeName="n9")
    answer = planned(cluster, "pod,cpu\nlost,2\ndb,2\n")
    assert ([each.reason for each in answer.skipped], verdicts(answer)) == (
        ["the input lacks the node of lost"],
        {"db": "Accepted"},
    )


def test_a_vpa_without_a_recommendation_evicts_nothing(planned):
    cluster = with_object(shop(), "VerticalPodAutoscaler", spec=vpa(mode="Recreate")["spec"])
    answer = planned(cluster, "name,cpu\nweb,2\n")
    assert (answer.summary.verdicts, answer.summary.vpa_evictions) == ({"Accepted": 2}, 0)


@pytest.mark.parametrize(
    ("least", "most", "is_said"), [("1", "2", True), ("1100m", "2", False), (0.5, 0.9, False)]
)
def test_requests_within_a_vpas_bounds_are_said(planned, least, most, is_said):
    autoscaler = vpa({"cpu": most})
    (recommended,) = autoscaler["status"]["recommendation"]["containerRecommendations"]
    recommended.update(lowerBound={"cpu": least}, upperBound={"cpu": most})
    said = "The requests are within the bounds of the VPA sizer, so it may not act yet."
    assert planned(shop(), autoscaler).results[0].warnings == [said] * is_said


def test_krr_means_the_pods_that_it_lists_beside_those_that_the_workload_owns(planned):
    answer = planned(shop(), {"scans": [scan(("?", MI << 10), ("?", "?"), pods=("web-abc-1", "db"))]})
    assert list(verdicts(answer)) == ["db", "web-abc-1", "web-abc-2"]


def test_a_custom_kind_may_be_written_in_any_case(planned):
    cluster = dumped(simulated(pod("broker-0", "1", metadata=owned_by("broker", "StrimziPodSet"))))
    assert verdicts(planned(cluster, "kind,name,cpu\nstrimzipodset,broker,2\n")) == {"broker-0": "Accepted"}


def test_a_pod_written_with_limits_alone_asks_for_them(planned, tmp_path):
    spec = {"nodeName": "n1", "containers": [container("", "2 1Gi")]}
    items = [{"kind": "Pod", "metadata": {"name": name}, "spec": spec} for name in "ab"]
    room = {"allocatable": {"cpu": 4, "memory": "4Gi"}}
    items.append({"kind": "Node", "metadata": {"name": "n1"}, "status": room})
    (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": items}))
    (result,) = planned(load(tmp_path / "dump.json"), "pod,cpu\na,3\n").results
    assert (result.verdict, new_values(result)) == ("Deferred", {"requests.cpu": "3", "limits.cpu": "3"})
