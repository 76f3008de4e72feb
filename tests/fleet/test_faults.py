"""The fleet against an API server that fails, pushes back and restarts."""

import itertools
import math

import pytest

from tests.fleet.proxy import EXPIRED, LOST, FaultyProxy
from tests.fleet.running import LEASES, PINNING, SMALL, FleetProcess, condition, container, is_gone, pins
from tests.real_cluster import eventually

GROUPS = [{"name": "small", "count": 16, "machine": SMALL}, {"name": "pinning", "count": 2, **PINNING}]
POD_WATCH = r"^/api/v1/pods\?.*watch=1"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def shared_proxy(plane, tmp_path_factory):
    with FaultyProxy(plane, tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy


@pytest.fixture(scope="module", autouse=True)
def fleet(shared_proxy, tmp_path_factory):
    with FleetProcess(
        tmp_path_factory.mktemp("fleet"), GROUPS, "--kubeconfig", shared_proxy.kubeconfig
    ) as shared:
        yield shared.start()


@pytest.fixture
def proxy(shared_proxy):
    yield shared_proxy
    shared_proxy.faults.clear()


@pytest.fixture
def node():
    return f"small-{next(_numbers)}"


def blind(proxy):
    """Keeps the fleet from watching pods, until the fault is ended."""
    fault = proxy.inject("GET", POD_WATCH, 503, times=math.inf)
    proxy.drop_watches()
    eventually(lambda: fault.struck)
    return fault


def lists_of_pods(proxy):
    return sum(path.startswith("/api/v1/pods?") and "watch" not in path for _, _, path in proxy.passed)


@pytest.mark.parametrize("answer", [409, 500, LOST])
def test_failed_writes_are_repeated_and_count_once(proxy, pods, node, answer):
    space = f"/namespaces/{pods.namespace}"
    faults = [
        proxy.inject("PATCH", f"{space}/pods/a/status", answer, times=2),
        proxy.inject("POST", f"{space}/events", answer, times=2),
    ]
    pods.run("a", node)
    pods.resize("a", requests={"cpu": "2"})
    pods.settled("a")
    expected = [("ResizeStarted", 1), ("ResizeCompleted", 1)]
    eventually(lambda: [(each["reason"], each["count"]) for each in pods.events()] == expected)
    faults.append(proxy.inject("DELETE", f"{space}/pods/a", answer))
    pods.delete("a")
    pods.wait_until_gone("a")
    assert all(fault.struck for fault in faults)


def test_retry_after_is_obeyed(proxy, pods, node):
    fault = proxy.inject("PATCH", f"{pods.path}/a/status", 429, retry_after=2)
    pods.run("a", node)
    (written,) = [when for when, _, path in proxy.passed if path == f"{pods.path}/a/status"]
    assert written - fault.struck[0] >= 1.9


def test_a_dropped_watch_goes_on_where_it_was(proxy, pods, node, fleet):
    pods.run("a", node)
    lists = lists_of_pods(proxy)
    fault = blind(proxy)
    # The proxy notes a fault before the fleet has received it.
    eventually(lambda: fleet.get("/healthz") == (503, "not watching /api/v1/pods"))
    pods.resize("a", requests={"cpu": "3"})
    pods.create("b", node, container("2"))
    fault.end()
    assert pods.settled("a")["status"]["containerStatuses"][0]["allocatedResources"]["cpu"] == "3"
    assert pods.in_phase("b", "Failed")["status"]["reason"] == "OutOfcpu"
    assert lists_of_pods(proxy) == lists


@pytest.mark.parametrize(("answer", "node"), [(410, "pinning-0"), (EXPIRED, "pinning-1")])
def test_after_410_a_list_shows_what_was_missed(proxy, pods, answer, node):
    kept = pods.run("kept", node, container("2", guaranteed=True))
    old = pods.run("again", node, container("4", guaranteed=True))
    pods.run("grows", node, container("100m"))
    lists = lists_of_pods(proxy)
    fault = blind(proxy)
    pods.delete("again", force=True)
    pods.create("again", node, container("3", guaranteed=True))
    pods.resize("grows", requests={"cpu": "1"})
    proxy.inject("GET", POD_WATCH, answer)
    fault.end()
    assert (pins(old)["app"]["cpus"], pins(pods.in_phase("again", "Running"))["app"]["cpus"]) == (
        "4-7",
        "4-6",
    )
    pods.settled("grows")
    assert pods.get("kept") == kept
    assert lists_of_pods(proxy) == lists + 1


def test_a_late_write_does_not_reach_a_new_pod_of_the_same_name(plane, proxy, pods, node):
    pods.run("a", node)
    refused = proxy.inject("PATCH", f"{pods.path}/a/status", 500, times=math.inf)
    pods.delete("a")
    eventually(lambda: refused.struck)
    watch = blind(proxy)
    pods.delete("a", force=True)
    created = pods.create("a", node)
    passed = len(proxy.passed)
    refused.end()
    eventually(lambda: any(path.endswith("/a/status") for _, _, path in proxy.passed[passed:]))
    watch.end()
    running = pods.in_phase("a", "Running")
    assert running["metadata"]["uid"] == created["metadata"]["uid"]
    assert "deletionTimestamp" not in running["metadata"]


@pytest.mark.parametrize("answer", [403, 500])
def test_a_pod_whose_status_is_refused_stops_nothing_else(proxy, pods, node, fleet, answer):
    fault = proxy.inject("PATCH", f"{pods.path}/bad/status", answer, times=math.inf)
    pods.create("bad", node, container("9"))
    eventually(lambda: fault.struck)
    pods.run("good", node)
    fault.end()
    pods.in_phase("bad", "Failed")
    eventually(lambda: fleet.metric("kubeallot_fleet_queued_writes", queue="pods") == 0)


def test_the_heir_of_a_pods_room_is_shown_only_after_that_pods_end(proxy, pods, node, fleet):
    pods.run("old", node, container("4"), restartPolicy="Never")
    fault = proxy.inject("PATCH", f"{pods.path}/old/status", 429, times=math.inf)
    pods.annotate("old", {"run-time": "0"})
    eventually(lambda: fault.struck)
    known = fleet.metric("kubeallot_fleet_pods")
    pods.create("heir", node, container("4"))
    eventually(lambda: fleet.metric("kubeallot_fleet_pods") > known)
    attempts = len(fault.struck)
    eventually(lambda: len(fault.struck) > attempts)
    assert pods.get("heir")["status"]["phase"] == "Pending"
    fault.end()
    pods.in_phase("heir", "Running")
    assert pods.get("old")["status"]["phase"] == "Succeeded"


def test_it_outlives_a_restart_of_the_api_server(plane, pods, node, fleet):
    pods.run("a", node, container("1"))
    pods.run("b", node, container("2"))
    pods.resize("a", requests={"cpu": "3"})
    pending = pods.with_condition("a", "PodResizePending", "Deferred")
    plane.stop("kube-apiserver")
    eventually(lambda: fleet.get("/healthz")[0] == 503)
    plane.start_apiserver()
    plane.request("DELETE", f"{LEASES}/{node}")
    eventually(lambda: fleet.get("/healthz")[0] == 200)
    assert condition(pods.get("a"), "PodResizePending") == pending
    pods.delete("b")
    pods.settled("a")
    pods.create("c", node, container("2"))
    assert "used: 3000" in pods.in_phase("c", "Failed")["status"]["message"]
    eventually(lambda: not is_gone(plane, f"{LEASES}/{node}"))
