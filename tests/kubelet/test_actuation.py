"""What a sync asks of the runtime, and what status then shows."""

import pytest

from kubeallot.api.errors import InputError
from kubeallot.kubelet import metrics
from kubeallot.kubelet.runtime import RuntimeFailure
from tests.builders import container, node, pod, resized, simulated, spelled

MI = 1 << 20


def spy(simulation):
    """From now on, lists each update as what it changed."""
    calls, runtime = [], simulation.runtime

    def changed(old, new):
        return "+".join(name for name in new.__struct_fields__ if getattr(old, name) != getattr(new, name))

    def update_pod(uid, cgroup, real=runtime.update_pod):
        calls.append(f"pod {changed(runtime.pod_cgroup(uid), cgroup)}")
        real(uid, cgroup)

    def update_container(uid, name, cgroup, real=runtime.update_container):
        calls.append(f"{name} {changed(runtime.containers(uid)[name].cgroup, cgroup)}")
        real(uid, name, cgroup)

    runtime.update_pod, runtime.update_container = update_pod, update_container
    return calls


def shown(simulation, index=0):
    resources = simulation.pods["a"].status.container_statuses[index].resources
    return spelled(resources.requests), spelled(resources.limits)


def conditions(simulation):
    return [(each.reason, each.message) for each in simulation.pods["a"].status.conditions]


@pytest.mark.parametrize(
    ("after", "calls"),
    [
        ("2 2Gi", ["pod memory_limit", "app memory_limit", "pod quota", "pod shares", "app shares+quota"]),
        (
            "500m 512Mi",
            ["app memory_limit", "pod memory_limit", "app shares+quota", "pod shares", "pod quota"],
        ),
    ],
)
def test_memory_goes_first_and_the_pod_is_never_smaller_than_its_containers(after, calls):
    first = pod("a", "1 1Gi", "1 1Gi")
    simulation = simulated(first)
    seen = spy(simulation)
    simulation.update(resized(first, after, after))
    assert (seen, shown(simulation), conditions(simulation)) == (calls, (after, after), [])


def test_containers_that_shrink_go_before_those_that_grow():
    first = pod("a", containers=[container("1", name=name) for name in ("up", "down", "also-down")])
    simulation = simulated(first)
    seen = spy(simulation)
    simulation.update(
        resized(resized(resized(first, "2", name="up"), "500m", name="down"), "500m", name="also-down")
    )
    assert seen == ["also-down shares", "down shares", "up shares"]


@pytest.mark.parametrize(("after", "restarts"), [("2 1Gi", 0), ("1 2Gi", 1), ("2 2Gi", 1)])
def test_a_container_restarts_only_for_the_resource_that_its_policy_names(after, restarts):
    first = pod("a", containers=[container("1 1Gi", restarts_for=["memory"])])
    simulation = simulated(first)
    simulation.update(resized(first, after))
    assert simulation.pods["a"].status.container_statuses[0].restart_count == restarts
    assert shown(simulation)[0] == after


def test_a_limit_at_or_below_usage_holds_back_cpu_too_until_usage_falls():
    first = pod("a", "1 100Mi", "- 1Gi")
    simulation = simulated(first)
    simulation.runtime.injected_faults("a").memory_usage["app"] = 500 * MI
    simulation.update(resized(first, "2", "- 500Mi"))
    part = "attempting to set {} memory limit (524288000) below current usage (524288000)".format
    both = ", ".join((part("pod"), part('container "app"')))
    assert conditions(simulation) == [("Error", f"cannot decrease memory limits: [{both}]")]
    assert shown(simulation) == ("1 100Mi", "- 1Gi")
    simulation.runtime.injected_faults("a").memory_usage["app"] -= 1
    simulation.wait(10)
    assert (conditions(simulation), shown(simulation)) == ([], ("2 100Mi", "- 500Mi"))


def test_usage_that_cannot_be_read_is_an_error():
    def unreadable(uid):
        raise RuntimeFailure("no statistics")

    first = pod("a", "- 100Mi", "- 1Gi")
    simulation = simulated(first)
    simulation.runtime.memory_usage = unreadable
    simulation.update(resized(first, "", "- 500Mi"))
    assert conditions(simulation) == [("Error", 'unable to read memory usage for pod "a_default(a)"')]


def test_a_failing_runtime_is_retried_and_reported_once():
    first = pod("a", "1")
    simulation = simulated(first)
    simulation.runtime.injected_faults("a").update_error = "cgroup busy"
    simulation.update(resized(first, "2"))
    simulation.wait(35)
    assert conditions(simulation) == [("Error", "cgroup busy")]
    simulation.runtime.injected_faults("a").update_error = ""
    simulation.wait(10)
    assert [event.reason for event in simulation.events] == [
        "ResizeStarted",
        "ResizeError",
        "ResizeCompleted",
    ]
    attempts = simulation.manager.metrics.histograms(metrics.DURATION)
    assert {labels[0][1]: sum(each.counts) for labels, each in attempts.items()} == {"false": 4, "true": 1}


def test_a_slow_shrink_holds_its_room_while_decisions_go_on():
    a, b = pod("a", "3"), pod("b", "1")
    simulation = simulated(a, b)
    simulation.runtime.injected_faults("a").update_seconds = 5
    simulation.update(resized(a, "1"))
    simulation.update(resized(b, "2"))
    simulation.wait(4)
    assert conditions(simulation) == [("", "")]
    assert simulation.pods["b"].status.conditions[0].reason == "Deferred"
    simulation.wait(1)
    assert conditions(simulation) == list(simulation.pods["b"].status.conditions) == []
    assert simulation.manager.metrics.histograms(metrics.DURATION)[(("success", "true"),)].total == 5000


@pytest.mark.parametrize(("version", "refused"), [("v1.35.0", False), ("v1.36.0", True)])
def test_from_1_36_the_runtime_may_refuse_a_change_of_the_pod(version, refused):
    first = pod("a", "1")
    simulation = simulated(first, on=node(version=version))
    simulation.runtime.injected_faults("a").pod_update_error = "no"
    simulation.update(resized(first, "2"))
    message = "failed to notify runtime for UpdatePodSandboxResources (resource=cpu); resize rejected: no"
    assert conditions(simulation) == ([("Error", message)] if refused else [])


@pytest.mark.parametrize(
    ("cpu", "shares", "quota"), [("1m", 2, 1000), ("333m", 340, 33300), ("300", 262144, 30_000_000)]
)
def test_shares_and_quota_are_rounded_and_bounded(cpu, shares, quota):
    cgroup = simulated(pod("a", cpu, cpu), on=node("400 4Gi")).runtime.containers("a")["app"].cgroup
    assert (cgroup.shares, cgroup.quota) == (shares, quota)


def test_status_shows_what_the_cgroup_holds_except_below_its_minimum():
    assert shown(simulated(pod("a", "300"), on=node("400 4Gi")))[0] == "256 -"
    assert shown(simulated(pod("a", "1m", "5m"))) == ("1m -", "5m -")


def test_a_bad_quota_period_names_its_field():
    with pytest.raises(InputError, match="cpuCFSQuotaPeriod"):
        simulated(config={"cpuCFSQuotaPeriod": "2h"})


def test_a_container_that_exits_starts_again_at_its_allocated_size():
    first = pod("a", "1")
    simulation = simulated(first)
    simulation.runtime.injected_faults("a").update_error = "cgroup busy"
    simulation.update(resized(first, "2"))
    simulation.complete("a")
    assert (shown(simulation)[0], conditions(simulation)) == ("2 -", [])


def test_with_the_gate_off_status_shows_no_sizes():
    simulation = simulated(
        pod("a", "1"), on=node(version="v1.34.0"), gates={"InPlacePodVerticalScaling": False}
    )
    (status,) = simulation.pods["a"].status.container_statuses
    assert (status.state.running is not None, status.resources, status.allocated_resources) == (
        True,
        None,
        {},
    )
