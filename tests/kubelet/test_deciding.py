"""The decision on one resize, with its conditions, events and metrics."""

import pytest
from msgspec.structs import replace

from kubeallot.api.codec import from_plain
from kubeallot.api.pod import Resources
from kubeallot.kubelet import metrics
from tests.builders import container, node, pod, resized, sidecar, size
from tests.kubelet.rig import Rig

NO_ROOM = "Node didn't have enough resource: "
TOO_LARGE = "Node didn't have enough capacity: "
STATIC = {"cpuManagerPolicy": "static", "memoryManagerPolicy": "Static"}
BESIDE = "Resize is infeasible for Guaranteed Pods alongside "
FROM_A_FILE = {"annotations": {"kubernetes.io/config.source": "file"}}


@pytest.fixture(params=["container", "sidecar"])
def subject(request):
    """Makes a pod whose container `app` is of either kind."""

    def make(requests, limits="", **fields):
        if request.param == "container":
            return pod("a", requests, limits, **fields)
        return pod("a", containers=[], initContainers=[sidecar(requests, limits, name="app")], **fields)

    return make


def beside_two_others(first, **options):
    return Rig(first, pod("b", "1 1Gi"), pod("c", "1 1Gi"), **options)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (("1 1Gi", "- -"), ("500m 500Mi", "- -")),
        (("1 1Gi", "- -"), ("1500m 500Mi", "- -")),
        (("1 1Gi", "- -"), ("500m 1500Mi", "- -")),
        (("1 1Gi", "- -"), ("2 2Gi", "- -")),
        (("2m -", "- -"), ("1 -", "- -")),
        (("1 -", "- -"), ("2m -", "- -")),
        (("10m -", "10m -"), ("10m -", "20m -")),
        (("10m -", "20m -"), ("10m -", "10m -")),
    ],
)
def test_a_resize_that_fits_is_allocated_and_in_progress(subject, before, after):
    first = subject(*before)
    rig = beside_two_others(first)
    rig.manager.update_pod(resized(first, *after))
    assert (rig.held("a"), rig.conditions("a"), rig.syncs, rig.manager.pending) == (
        after,
        ["InProgress"],
        ["a"],
        [],
    )


@pytest.mark.parametrize(
    ("requests", "reason", "message"),
    [
        ("2500m 2500Mi", "Deferred", NO_ROOM + "cpu, requested: 2500, used: 2000, capacity: 4000"),
        (
            "500m 2500Mi",
            "Deferred",
            NO_ROOM + "memory, requested: 2621440000, used: 2147483648, capacity: 4294967296",
        ),
        ("1 4500Mi", "Infeasible", TOO_LARGE + "memory, requested: 4718592000, capacity: 4294967296"),
        ("5 1Gi", "Infeasible", TOO_LARGE + "cpu, requested: 5000, capacity: 4000"),
        ("5 4500Mi", "Infeasible", TOO_LARGE + "memory, requested: 4718592000, capacity: 4294967296"),
    ],
)
def test_a_resize_that_does_not_fit_is_pending_and_changes_no_allocation(subject, requests, reason, message):
    first = subject("1 1Gi")
    rig = beside_two_others(first)
    rig.manager.update_pod(resized(first, requests))
    assert (rig.held("a")[0], rig.conditions("a"), rig.message("a"), rig.syncs) == (
        "1 1Gi",
        [reason],
        message,
        ["a"],
    )
    assert rig.manager.pending == (["a"] if reason == "Deferred" else [])
    assert rig.counts(metrics.INFEASIBLE) == (
        {} if reason == "Deferred" else {"insufficient_node_allocatable": 1}
    )


def test_an_update_that_resizes_nothing_does_nothing(subject):
    first = subject("1 1Gi")
    rig = beside_two_others(first)
    rig.manager.update_pod(resized(first, "1000m"))
    assert (rig.conditions("a"), rig.syncs, rig.events) == ([], [], [])


@pytest.fixture
def failing_and_deferred(subject):
    """A pod whose accepted resize has an error, and whose next one is Deferred."""
    accepted = resized(subject("1 1Gi"), "1500m")
    rig = beside_two_others(subject("1 1Gi"))
    rig.manager.update_pod(accepted)
    rig.manager.report_progress(accepted, is_done=False, error="no answer")
    rig.manager.update_pod(deferred := resized(accepted, "3"))
    rig.syncs.clear()
    return rig, deferred


def test_going_back_to_the_allocation_clears_pending_and_keeps_in_progress(failing_and_deferred):
    rig, latest = failing_and_deferred
    rig.manager.update_pod(resized(latest, "1500m"))
    assert (rig.conditions("a"), rig.message("a"), rig.syncs) == (["Error"], "no answer", ["a"])


def test_a_new_allocation_replaces_both_conditions(failing_and_deferred):
    rig, latest = failing_and_deferred
    rig.manager.update_pod(resized(latest, "2"))
    assert (rig.conditions("a"), rig.message("a"), rig.syncs) == (["InProgress"], "", ["a"])


def test_another_deferral_renews_pending_and_keeps_in_progress(failing_and_deferred):
    rig, latest = failing_and_deferred
    rig.manager.update_pod(resized(latest, "500m 2500Mi"))
    pending, in_progress = rig.manager.conditions("a")
    assert pending.message.startswith(NO_ROOM + "memory")
    assert (in_progress.message, rig.held("a")[0], rig.syncs) == ("no answer", "1500m 1Gi", ["a"])


def test_a_static_pod_is_infeasible_without_an_event(subject):
    first = subject("1 1Gi", metadata=FROM_A_FILE)
    rig = Rig(first)
    rig.manager.update_pod(resized(first, "500m 500Mi"))
    assert (rig.conditions("a"), rig.message("a")) == (
        ["Infeasible"],
        "In-place resize of static-pods is not supported",
    )
    assert (rig.events, rig.syncs, rig.counts(metrics.INFEASIBLE)) == ([], ["a"], {"static_pod": 1})


@pytest.mark.parametrize(
    ("gate", "after", "message"),
    [
        ("Memory", "2 1Gi", BESIDE + 'CPU Manager policy "static"'),
        ("CPUs", "1 2Gi", BESIDE + 'Memory Manager policy "Static"'),
        (None, "2 2Gi", BESIDE + 'CPU Manager policy "static"'),
        ("CPUs", "2 1Gi", ""),
        ("Memory", "1 2Gi", ""),
    ],
)
def test_a_static_policy_rules_out_a_guaranteed_resize_unless_its_gate_is_on(subject, gate, after, message):
    first = subject("1 1Gi", "1 1Gi")
    rig = Rig(
        first, config=STATIC, gates={f"InPlacePodVerticalScalingExclusive{gate}": True} if gate else None
    )
    rig.manager.update_pod(resized(first, after, after))
    assert (rig.conditions("a"), rig.message("a")) == (["Infeasible" if message else "InProgress"], message)
    assert rig.held("a") == (("1 1Gi", "1 1Gi") if message else (after, after))


def test_a_static_policy_leaves_other_classes_alone(subject):
    first = subject("500m 500Mi", "1 1Gi")
    rig = Rig(first, config=STATIC)
    rig.manager.update_pod(resized(first, "", "2 1Gi"))
    assert (rig.conditions("a"), rig.held("a")) == (["InProgress"], ("500m 500Mi", "2 1Gi"))


@pytest.mark.parametrize(
    ("behaviour", "restarts_for", "after", "goes_through"),
    [
        ("NoSwap", ["memory"], "500m 500Mi", True),
        ("NoSwap", [], "500m 500Mi", True),
        ("LimitedSwap", ["memory"], "500m 2Gi", True),
        ("LimitedSwap", [], "500m 1Gi", True),
        ("LimitedSwap", [], "500m 2Gi", False),
    ],
)
def test_with_swap_a_memory_request_changes_only_by_restart(behaviour, restarts_for, after, goes_through):
    first = pod("a", containers=[container("1 1Gi", restarts_for=restarts_for)])
    rig = Rig(first, config={"memorySwap": {"swapBehavior": behaviour}})
    rig.manager.update_pod(resized(first, after))
    assert rig.message("a") == (
        "" if goes_through else "In-place resize of containers with swap is not supported."
    )
    assert rig.counts(metrics.INFEASIBLE) == ({} if goes_through else {"swap_limitation": 1})


def test_the_capacity_check_leaves_out_the_eviction_threshold():
    small = node("4 3996Mi", capacity=size("4 4Gi"))
    first = pod("a", "1 1Gi")
    rig = Rig(first, on=small)
    rig.manager.update_pod(resized(first, "- 4Gi"))
    assert rig.conditions("a") == ["Deferred"]
    rig.manager.update_pod(resized(first, "- 4097Mi"))
    assert rig.conditions("a") == ["Infeasible"]


def test_conditions_and_events_over_a_row_of_generations():
    first = pod("a", "500m 500Mi", metadata={"generation": 0})
    rig = Rig(first)

    def step(generation, requests):
        desired = pod("a", requests, metadata={"generation": generation})
        rig.manager.update_pod(desired)
        rig.manager.retry()
        return [
            (each.reason, each.observed_generation) for each in rig.manager.conditions("a")
        ], rig.take_events()

    def sizes(cpu, memory, generation):
        resources = f'{{"requests":{{"cpu":"{cpu}","memory":"{memory}"}}}}'
        return f'{{"containers":[{{"name":"app","resources":{resources}}}],"generation":{generation}'

    error = TOO_LARGE + "memory, requested: 4718592000, capacity: 4294967296"
    started, both = "Normal ResizeStarted Pod resize started: ", [("Infeasible", 2), ("", 1)]
    assert step(1, "1 1Gi") == ([("", 1)], [started + sizes("1", "1Gi", 1) + "}"])
    infeasible = (
        f'Warning ResizeInfeasible Pod resize Infeasible: {sizes("5", "4500Mi", 2)},"error":"{error}"}}'
    )
    assert step(2, "5 4500Mi") == (both, [infeasible])
    assert step(2, "5 4500Mi") == (both, [])
    assert step(3, "1 1Gi") == ([("", 1)], [])
    assert step(4, "1 1Gi") == ([("", 1)], [])
    assert step(5, "500m 500Mi") == ([("", 5)], [started + sizes("500m", "500Mi", 5) + "}"])


def test_a_deferral_is_announced_once_for_each_generation_whatever_its_message():
    first = pod("a", "1")
    rig = Rig(first, pod("b", "2"))
    rig.manager.update_pod(second := resized(first, "3"))
    rig.manager.add_pod(pod("c", "500m"))
    rig.manager.retry()
    assert "used: 2500" in rig.message("a")
    assert [event.reason for event in rig.events] == ["ResizeDeferred"]
    rig.manager.update_pod(resized(second, "3500m"))
    assert [event.reason for event in rig.events] == ["ResizeDeferred"] * 2


def test_a_sync_of_an_older_allocation_does_not_complete_a_newer_one():
    first = pod("a", "1")
    rig = Rig(first)
    rig.manager.update_pod(second := resized(first, "2"))
    rig.manager.report_progress(first, is_done=True)
    assert rig.conditions("a") == ["InProgress"]
    rig.manager.report_progress(second, is_done=True)
    assert rig.conditions("a") == []


def test_requested_changes_are_counted_by_field_and_direction():
    first = pod("a", "1 1Gi", "2 -")
    rig = Rig(first)
    rig.manager.update_pod(resized(first, "0 2Gi", "1 3Gi"))
    assert rig.counts(metrics.REQUESTED) == {
        "remove,requests,cpu": 1,
        "increase,requests,memory": 1,
        "decrease,limits,cpu": 1,
        "add,limits,memory": 1,
    }


def test_the_gauges_follow_the_conditions():
    a, b = pod("a", "1"), pod("b", "2")
    rig = Rig(a, b)
    rig.manager.update_pod(resized(a, "3"))
    rig.manager.update_pod(resized(b, "9"))
    assert rig.counts(metrics.PENDING) == {"deferred": 1, "infeasible": 1}
    rig.manager.remove_pods(["b"])
    assert (rig.counts(metrics.PENDING), rig.counts(metrics.IN_PROGRESS)) == (
        {"deferred": 0, "infeasible": 0},
        {"": 1},
    )


def test_with_the_gate_off_no_resize_is_queued():
    first = pod("a", "1")
    rig = Rig(first, version="1.34", gates={"InPlacePodVerticalScaling": False})
    rig.manager.update_pod(resized(first, "9"))
    assert (rig.conditions("a"), rig.manager.pending, rig.events) == ([], [], [])


@pytest.mark.parametrize(
    ("version", "reasons"), [("1.34", []), ("1.35", ["ResizeStarted", "ResizeInfeasible"])]
)
def test_progress_events_came_with_1_35(version, reasons):
    first = pod("a", "1")
    rig = Rig(first, version=version)
    rig.manager.update_pod(resized(first, "2"))
    rig.manager.update_pod(resized(first, "9"))
    assert [event.reason for event in rig.events] == reasons


def test_from_1_36_the_kubelet_defers_an_oversize_resize_and_names_the_handlers_reason():
    first = pod("a", "1")
    rig = Rig(first, version="1.36")
    rig.manager.update_pod(resized(first, "9"))
    assert rig.conditions("a") == ["Deferred"]
    assert rig.take_events()[0].startswith("Warning ResizeDeferred Pod resize OutOfcpu: {")


def test_from_1_36_a_static_pod_can_be_resized():
    first = pod("a", "1", metadata=FROM_A_FILE)
    rig = Rig(first, version="1.36")
    rig.manager.update_pod(resized(first, "2"))
    assert rig.held("a")[0] == "2 -"


@pytest.mark.parametrize(
    ("version", "gates"), [("1.35", {"InPlacePodLevelResourcesVerticalScaling": True}), ("1.36", {})]
)
def test_pod_level_resources_are_resized_under_their_gate(version, gates):
    first = pod("a", resources={"requests": size("1 1Gi")})
    rig = Rig(first, version=version, gates=gates)
    larger = from_plain({"requests": size("3 1Gi")}, Resources)
    rig.manager.update_pod(replace(first, spec=replace(first.spec, resources=larger)))
    assert (rig.manager.allocation("a").pod_level, rig.manager.used()["cpu"]) == (larger, 3000)


def test_1_37_times_each_deferral_by_its_end_and_priority():
    a = pod("a", "1", priority=1000)
    rig = Rig(a, pod("b", "2"), version="1.37")
    rig.manager.update_pod(resized(a, "3"))
    assert rig.counts(metrics.PENDING) == {"medium,deferred": 1}
    rig.now += 42
    rig.manager.remove_pods(["b"])
    ((labels, histogram),) = rig.manager.metrics.histograms(metrics.DEFERRED_DURATION).items()
    assert (dict(labels), histogram.total) == ({"priority_bucket": "medium", "resolution": "accepted"}, 42)
