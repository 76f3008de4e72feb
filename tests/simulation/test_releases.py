"""Whole resizes that only later releases allow."""

import pytest

import kubeallot
from tests.builders import container, dumped, node, pod, simulated, size, spelled

ON_1_36 = node(version="v1.36.0")


def shared(requests, limits=""):
    return {"requests": size(requests), "limits": size(limits)}


def play(steps, version="1.36", **fields):
    scenario = {"node": {"machine": {"cpus": 4, "memory": "8Gi"}}, "steps": steps, **fields}
    return kubeallot.replay(scenario, version=version)["steps"]


def create(name, **spec):
    return {"create": {"metadata": {"name": name}, "spec": {"containers": [container()], **spec}}}


def resize(name, **spec):
    return {"resize": {"pod": name, "patch": {"spec": spec}}}


def pending(step, name):
    return [each.get("reason", "") for each in step["pods"][name]["conditions"]]


@pytest.mark.parametrize(
    ("version", "gates", "allowed"),
    [
        ("1.34", {}, False),
        ("1.35", {}, False),
        ("1.35", {"InPlacePodLevelResourcesVerticalScaling": True}, True),
        ("1.36", {}, True),
        ("1.37", {}, True),
    ],
)
def test_pod_level_resources_can_be_resized_from_1_36_or_behind_their_gate(version, gates, allowed):
    steps = [create("a", resources=shared("1 1Gi")), resize("a", resources=shared("2 1Gi"))]
    last = play(steps, version, featureGates=gates)[-1]
    assert (last["error"] is None, [each["reason"] for each in last["events"]][-1:]) == (
        allowed,
        ["ResizeCompleted"] if allowed else [],
    )


def test_a_pod_level_shrink_frees_room_for_a_deferred_resize():
    steps = play(
        [
            create("a", resources=shared("3 1Gi")),
            create("b", containers=[container("500m")]),
            resize("b", containers=[container("2")]),
            resize("a", resources=shared("2 1Gi")),
        ]
    )
    assert [pending(step, "b") for step in steps[2:]] == [["Deferred"], []]


def test_adding_pod_level_resources_is_a_resize_that_must_fit():
    first = [create("a", containers=[container("1")]), create("b", containers=[container("2")])]
    assert pending(play([*first, resize("a", resources=shared("3"))])[-1], "a") == ["Deferred"]
    assert pending(play([*first, resize("a", resources=shared("2"))])[-1], "a") == []


def test_a_pod_level_limit_below_usage_is_stuck():
    usage = {"usage": {"pod": "a", "container": "app", "memory": "900Mi"}}
    steps = [
        create("a", resources=shared("1 512Mi", "- 2Gi")),
        usage,
        resize("a", resources=shared("", "- 800Mi")),
    ]
    assert pending(play(steps)[-1], "a") == ["Error"]


@pytest.mark.parametrize(("version", "conditions"), [("1.35", None), ("1.36", ["Deferred"])])
def test_an_init_container_can_be_resized_from_1_36_and_counts(version, conditions):
    steps = [
        create("a", initContainers=[container("1", name="init")]),
        create("b", containers=[container("2")]),
        resize("a", initContainers=[container("3", name="init")]),
    ]
    last = play(steps, version)[-1]
    assert (None if last["error"] else pending(last, "a")) == conditions


def test_every_pod_shows_its_totals_from_1_36():
    two = pod("a", containers=[container("1 1Gi", "2 2Gi"), container("500m 1Gi", "1 1Gi", name="two")])
    status = simulated(two, on=ON_1_36).pods["a"].status
    assert [
        spelled(each)
        for each in (status.allocated_resources, status.resources.requests, status.resources.limits)
    ] == [
        "1500m 2Gi",
        "1500m 2Gi",
        "3 3Gi",
    ]
    assert simulated(two).pods["a"].status.resources is None


def test_a_dump_of_1_36_gives_a_pending_pod_level_resize_its_allocated_size():
    simulation = simulated(pod("a", resources=shared("1 1Gi")), pod("b", "2"), on=ON_1_36)
    simulation.update(pod("a", resources=shared("3 1Gi"), metadata={"generation": 2}))
    (state,) = kubeallot.status(dumped(simulation)).nodes
    assert (state.used["cpu"], state.resizes[0].missing) == ("3", {"cpu": "1"})
