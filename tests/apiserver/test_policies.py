"""LimitRange, ResourceQuota and the two kinds of class."""

import pytest
from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.pod import Pod
from kubeallot.apiserver.rules import Cause
from tests.apiserver.make import (
    api_object,
    complaint,
    container,
    cpu,
    manifest,
    rules,
    running,
    size,
    stored,
)

POD = running(stored(container("app", {"cpu": 2})))


def limit_range(name="range", **limit):
    return api_object("LimitRange", name, spec={"limits": [{"type": "Container", **limit}]})


def quota(hard, used, **spec):
    status = {"hard": {"requests.cpu": hard}, "used": {"requests.cpu": used}}
    return api_object("ResourceQuota", "team", spec=spec, status=status)


def free_cpus(api):
    return sum(
        isinstance(api.create(manifest(container("app", {"cpu": count}))), Pod) for count in range(1, 11)
    )


def test_a_range_from_a_manifest_takes_its_defaults_from_its_bounds():
    pod = rules(limit_range(max={"cpu": 4}, min={"cpu": 1, "memory": "1Mi"})).create(manifest())
    assert pod.spec.containers[0].resources == size({"cpu": 4, "memory": "1Mi"}, {"cpu": 4})


def test_a_range_default_reaches_the_pod_level_request():
    pod = rules(limit_range(defaultRequest={"cpu": 1})).create(manifest(resources={"limits": {"memory": 9}}))
    assert pod.spec.resources == size({"cpu": 1, "memory": 9}, {"memory": 9})


def test_a_resize_picks_up_the_defaults_of_a_newer_range():
    api = rules(limit_range(default={"cpu": 3}))
    assert api.resize(POD, cpu(1)).spec.containers[0].resources == size({"cpu": 1}, {"cpu": 3})
    assert api.resize(POD, cpu(4)).figures["cause"] == Cause.REQUEST_ABOVE_LIMIT


def test_a_range_refusal_gives_the_bound():
    refusal = rules(limit_range(min={"cpu": "1500m"})).resize(POD, cpu(1))
    assert complaint(refusal) == "minimum cpu usage per Container is 1500m, but request is 1"
    expected = {"name": "range", "rule": "min", "container": "app", "side": "requests", "bound": "1500m"}
    assert refusal.figures.items() >= expected.items()


def test_a_range_spares_other_namespaces_and_pods_being_deleted():
    api = rules(limit_range(min={"cpu": 2}))
    for metadata in ({"namespace": "other"}, {"deletion_timestamp": "2026-01-01T00:00:00Z"}):
        assert isinstance(api.resize(replace(POD, metadata=replace(POD.metadata, **metadata)), cpu(1)), Pod)


def test_ranges_whose_defaults_disagree_are_an_assumption():
    api = rules(limit_range("b", default={"cpu": 2}), limit_range("a", default={"cpu": 1}))
    api.create(manifest(container(limits={"cpu": 3})))
    assert api.assumptions == []
    assert api.create(manifest()).spec.containers[0].resources == size({"cpu": 1}, {"cpu": 1})
    assert "no fixed order" in api.assumptions[0]


def test_a_malformed_policy_names_its_place():
    with pytest.raises(InputError, match=r"policy.yaml: LimitRange range: spec.limits\[0\].max: \"4cores\""):
        rules(limit_range(max={"cpu": "4cores"})).resize(POD, cpu(1))


def test_a_quota_judges_the_growth():
    api = rules(quota(10, 9))
    assert isinstance(api.resize(POD, cpu(3)), Pod)
    refusal = api.resize(POD, cpu("3500m"))
    assert complaint(refusal) == (
        "exceeded quota: team, requested: requests.cpu=1500m, used: requests.cpu=9, limited: requests.cpu=10"
    )
    expected = {"resource": "cpu", "side": "requests", "requested": "1500m", "used": "9", "limited": "10"}
    assert refusal.figures.items() >= expected.items()


def test_an_overdrawn_quota_lets_a_pod_shrink():
    assert isinstance(rules(quota(1, 9)).resize(POD, cpu(1)), Pod)


def test_only_charge_books_use_and_only_in_its_own_copy():
    api = rules(quota(10, 2))
    grown = api.resize(POD, cpu(5))
    twin = api.copy()
    api.charge(POD, grown)
    assert (free_cpus(api), free_cpus(twin)) == (5, 8)
    api.charge(grown, None)
    twin.charge(None, POD)
    assert (free_cpus(api), free_cpus(twin)) == (10, 6)


@pytest.mark.parametrize("version", ["1.34", "1.37"])
def test_a_shrink_frees_quota_once_the_status_shows_it(version):
    api = rules(quota(10, 2), version=version)
    shrunk = api.resize(POD, cpu(1))
    api.charge(POD, shrunk)
    assert free_cpus(api) == 8
    api.charge(shrunk, running(shrunk))
    assert free_cpus(api) == 9


@pytest.mark.parametrize("version", ["1.34", "1.37"])
def test_quota_does_not_see_the_resize_of_a_pod_marked_infeasible(version):
    api = rules(quota(2, 2), version=version)
    assert isinstance(api.resize(running(POD, "Infeasible"), cpu(9)), Pod)
    assert api.resize(running(POD, "Deferred"), cpu(9)).figures["cause"] == Cause.QUOTA


def test_moving_cpu_between_containers_needs_quota_until_1_37():
    pod, swap = (
        running(stored(container("a", {"cpu": 1}), container("b", {"cpu": 3}))),
        cpu(3, "a") | cpu(1, "b"),
    )
    assert rules(quota(4, 4), version="1.36").resize(pod, swap).figures["requested"] == "2"
    assert isinstance(rules(quota(4, 4), version="1.37").resize(pod, swap), Pod)


def test_a_quota_without_status_starts_unused():
    api = rules(api_object("ResourceQuota", "team", spec={"hard": {"cpu": 3}}))
    assert free_cpus(api) == 3
    assert api.assumptions == ["The ResourceQuota default/team has no status; it is taken to start unused."]


def test_a_quota_whose_use_is_not_yet_counted_refuses():
    api = rules(api_object("ResourceQuota", "team", status={"hard": {"pods": 3, "cpu": 3, "services": 1}}))
    assert complaint(api.resize(POD, cpu(1))) == "status unknown for quota: team, resources: cpu,pods"


def test_pod_affinity_is_taken_to_stay_in_its_namespace():
    api = rules(quota(0, 0, scopes=["CrossNamespacePodAffinity"]))
    assert (free_cpus(api), api.assumptions) == (10, [])
    assert isinstance(api.create(manifest(affinity={"podAffinity": {}})), Pod)
    assert "CrossNamespacePodAffinity" in api.assumptions[0]


@pytest.mark.parametrize(
    ("spec", "priority", "assumptions"),
    [
        ({}, 0, 0),
        ({"priority": 100}, 100, 0),
        ({"priority": 100, "priorityClassName": "high"}, 100, 0),
        ({"priorityClassName": "system-cluster-critical"}, 2_000_000_000, 0),
        ({"priorityClassName": "system-node-critical"}, 2_000_001_000, 0),
        ({"priorityClassName": "high"}, 0, 1),
        ({"runtimeClassName": "kata"}, 0, 1),
        ({"runtimeClassName": "kata", "overhead": {"cpu": 1}}, 0, 0),
    ],
)
def test_without_classes_in_the_input_the_pod_is_believed(spec, priority, assumptions):
    api = rules()
    assert (api.create(manifest(**spec)).spec.priority, len(api.assumptions)) == (priority, assumptions)


def test_only_a_whole_list_of_priority_classes_can_lack_one():
    some = api_object("PriorityClass", "high", value=7)
    system = api_object("PriorityClass", "system-node-critical", value=2_000_001_000)
    assert rules(some).create(manifest(priorityClassName="high")).spec.priority == 7
    assert isinstance(rules(some).create(manifest(priorityClassName="low")), Pod)
    refusal = rules(some, system).create(manifest(priorityClassName="low"))
    assert complaint(refusal) == "no PriorityClass with name low was found"
