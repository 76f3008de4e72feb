"""The order of pending resizes, and what starts a pass."""

import itertools
import threading

import pytest
from msgspec.structs import replace

from kubeallot.api.pod import PodStatus
from kubeallot.kubelet import metrics
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.manager import AllocationManager
from kubeallot.kubelet.queue import PendingResize, Trigger, in_retry_order, raises_requests
from tests.builders import container, node, pod, resized, size
from tests.kubelet.rig import Rig


def showing(of, requests):
    """The pod with a status that shows its container at these requests."""
    shown = {"name": "app", "allocatedResources": size(requests), "resources": {"requests": size(requests)}}
    return replace(of, status=pod("x", status={"phase": "Running", "containerStatuses": [shown]}).status)


@pytest.mark.parametrize(
    ("changes", "raises"),
    [
        ({0: "1500m 1500Mi"}, True),
        ({0: "500m 500Mi"}, False),
        ({0: "1500m 500Mi"}, True),
        ({0: "500m 1500Mi"}, True),
        ({0: "1500m 1500Mi", 1: "500m 500Mi"}, False),
        ({0: "500m 500Mi", 1: "500m 500Mi"}, False),
        ({0: ""}, False),
        ({0: None}, False),
        ({2: "1 1Gi"}, True),
        ({3: "1 1Gi"}, True),
    ],
)
def test_only_the_pods_total_requests_count_as_a_rise(changes, raises):
    def of(requests):
        made = [
            {"name": f"c{i}"} if each is None else container(each, name=f"c{i}")
            for i, each in requests.items()
        ]
        return pod("a", containers=made)

    before = dict(enumerate(["1 1Gi", "1 1Gi", "", None]))
    assert raises_requests(of(before | changes), of(before)) is raises


def test_the_order_is_shrinks_priority_class_and_age_however_they_arrive():
    def waiter(name, requests="2", since=None, **fields):
        return PendingResize(pod(name, requests, **fields), pod(name, "1"), since)

    expected = [
        waiter("shrinks", "500m"),
        waiter("important", priority=100),
        waiter("guaranteed", status={"qosClass": "Guaranteed"}),
        waiter("oldest", since=(1.0, 0)),
        waiter("younger", since=(1.0, 1)),
        waiter("new"),
    ]
    for arrival in itertools.permutations(expected):
        assert in_retry_order(list(arrival)) == [each.desired.uid for each in expected]


def test_a_push_of_a_queued_pod_does_not_sort():
    a, b = pod("a", "500m"), pod("b", "500m")
    rig = Rig(a, b, pod("big", "3"))
    rig.manager.update_pod(resized(a, "2"))
    rig.manager.update_pod(resized(b, "2"))
    rig.manager.update_pod(replace(resized(b, "3"), status=PodStatus(qos_class="Guaranteed")))
    assert rig.manager.pending == ["a", "b"]


def test_a_deferred_resize_does_not_block_a_later_one():
    a, b = pod("a", "1", priority=10), pod("b", "1")
    rig = Rig(a, b)
    rig.manager.update_pod(resized(a, "3500m"))
    rig.manager.update_pod(resized(b, "2"))
    assert (rig.conditions("a"), rig.conditions("b")) == (["Deferred"], ["InProgress"])


def test_a_resize_accepted_at_once_is_not_counted_as_once_deferred():
    first = pod("a", "1 1Gi", metadata={"generation": -1})
    rig = Rig(first)
    rig.manager.update_pod(resized(first, "500m 500Mi"))
    assert rig.counts(metrics.DEFERRED_ACCEPTED) == {}
    assert rig.take_events() == [
        'Normal ResizeStarted Pod resize started: {"containers":[{"name":"app","resources":'
        '{"requests":{"cpu":"500m","memory":"500Mi"}}}],"generation":0}'
    ]


@pytest.fixture
def waiting():
    """Makes a rig in which `a` is Deferred for as long as `b` holds its room."""

    def make(**options):
        a, b = pod("a", "1"), showing(pod("b", "2"), "2")
        rig = Rig(a, b, **options)
        rig.manager.update_pod(resized(a, "3"))
        rig.events.clear()
        return rig, b

    return make


def test_a_shrink_frees_room_only_when_its_status_comes_back(waiting):
    rig, b = waiting()
    rig.manager.update_pod(smaller := resized(b, "1"))
    assert rig.conditions("a") == ["Deferred"]
    rig.manager.update_pod(showing(smaller, "1"))
    assert (rig.conditions("a"), rig.counts(metrics.DEFERRED_ACCEPTED)) == (
        ["InProgress"],
        {"pod_resized": 1},
    )
    assert (rig.events[-1].reason, rig.events[-1].pod.name) == ("ResizeStarted", "a")


def test_a_removal_starts_a_pass(waiting):
    rig, _ = waiting()
    rig.manager.remove_pods(["b"])
    assert rig.counts(metrics.DEFERRED_ACCEPTED) == {"pods_removed": 1}


@pytest.mark.parametrize(("version", "trigger"), [("1.35", "periodic_retry"), ("1.36", "pod_terminated")])
def test_a_pod_that_ends_starts_a_pass_from_1_36(waiting, version, trigger):
    rig, b = waiting(version=version)
    rig.manager.update_pod(replace(b, status=replace(b.status, phase="Succeeded")))
    assert [each.name for each in rig.manager.retry()] == (["a"] if trigger == "periodic_retry" else [])
    assert rig.counts(metrics.DEFERRED_ACCEPTED) == {trigger: 1}
    assert [event.reason for event in rig.events] == ["ResizeStarted"]


def test_any_resize_starts_a_pass_for_all(waiting):
    rig, _ = waiting()
    rig.manager.add_pod(c := pod("c", "100m"))
    rig.manager.end_pod("b")
    rig.manager.update_pod(resized(c, "200m"))
    assert rig.counts(metrics.DEFERRED_ACCEPTED) == {"pod_updated": 1}


def test_a_restart_restores_conditions_and_its_pass_has_its_own_trigger(waiting):
    old, _ = waiting()
    a = replace(pod("a", "3"), status=PodStatus(conditions=old.manager.conditions("a")))
    assert Rig(a, store=old.store).counts(metrics.DEFERRED_ACCEPTED) == {"pods_added": 1}


def test_an_infeasible_resize_is_not_looked_at_again():
    first = pod("a", "1")
    rig = Rig(first)
    rig.manager.update_pod(resized(first, "5"))
    rig.manager.update_node(node("8 4Gi"))
    assert rig.manager.retry() == []
    rig.manager.update_pod(resized(first, "6"))
    assert rig.held("a")[0] == "6 -"


def test_the_timer_waits_for_the_sources_and_every_pass_moves_it():
    first = pod("a", "1")
    rig = Rig(first, sources_ready=False)
    assert rig.manager.next_retry == rig.now + 30
    rig.now += 20
    rig.manager.update_pod(resized(first, "2"))
    assert (rig.manager.next_retry, rig.manager.pending, rig.conditions("a")) == (rig.now + 30, ["a"], [])
    rig.manager.mark_sources_ready()
    assert len(rig.manager.retry()) == 1
    rig.now += 100
    rig.manager.retry(Trigger.PODS_REMOVED)
    assert rig.manager.next_retry == rig.now + 180


def test_threads_never_overbook_the_node_and_hooks_may_call_back():
    seen = []
    manager = AllocationManager(
        node("4 4Gi"), hooks=Hooks(request_sync=lambda _: seen.append(manager.used()["cpu"]))
    )

    def churn(worker):
        for round_ in range(150):
            first = pod(f"p{worker}-{round_}", "700m")
            if manager.add_pod(first) is None:
                manager.update_pod(resized(first, "1900m"))
            manager.remove_pods([first.uid])

    threads = [threading.Thread(target=churn, args=(worker,)) for worker in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(seen) >= 8 * 150
    assert max(seen) <= 4000
    assert (manager.used(), manager.pending) == ({"cpu": 0, "pods": 0}, [])


def test_hooks_run_outside_the_lock():
    def from_another_thread(_):
        other = threading.Thread(target=manager.used)
        other.start()
        other.join(timeout=20)
        blocked.append(other.is_alive())

    blocked = []
    manager = AllocationManager(node(), hooks=Hooks(request_sync=from_another_thread))
    manager.add_pod(pod("a", "1"))
    assert blocked == [False]
