"""Harm that the kubelet does while it admits a pod."""

import pytest

from tests.questions.fit.snapshots import (
    FULL_CORES,
    STATIC,
    STATIC_MEMORY,
    burstable,
    container,
    evicted,
    pod,
    said,
)

# One core of two threads and four of one.
HYBRID = {
    "lscpu": "# CPU,Core,Socket,Node\n" + "".join(f"{cpu},{max(cpu - 1, 0)},0,0\n" for cpu in range(6)),
    "memory": "16Gi",
}
ONE_RESERVED = {**STATIC, "reservedSystemCPUs": "0"}


def test_an_ordinary_admission_has_nothing_to_add(folder):
    result = folder.node(kubelet=STATIC | FULL_CORES, pods=[pod("old")]).fit(pod("new")).result
    assert (result["verdict"], result["warnings"], result["assumptions"]) == ("Admitted", [], [])


def test_a_reserved_cpu_is_handed_out_on_hybrid_cores(folder):
    result = folder.node(kubelet=ONE_RESERVED, machine=HYBRID).fit(pod("new", 2)).result
    assert result["containers"]["app"]["cpus"] == "0-1"
    assert "handed the reserved CPU 0" in said(result, "warnings")


def test_a_kubelet_that_has_done_so_runs_on_but_would_not_start_again(folder):
    result = folder.node(kubelet=ONE_RESERVED, machine=HYBRID, pods=[pod("old", 2)]).fit(pod("new", 1)).result
    assert result["verdict"] == "Admitted"
    assert "would not start again: not all reserved cpus" in said(result, "warnings")


def test_a_large_pod_under_full_pcpus_only_would_not_survive_a_restart(folder):
    warnings = said(folder.node(kubelet=STATIC | FULL_CORES).fit(pod("new", 8)).result, "warnings")
    assert "default/new would not survive a kubelet restart" in warnings
    assert "would ask for 8, and 6 would be free" in warnings


def test_a_neighbour_that_would_then_not_survive_is_named(folder):
    result = folder.node(kubelet=STATIC | FULL_CORES, pods=[pod("old", 6)]).fit(pod("new", 4)).result
    assert said(result, "warnings").startswith("default/old would not survive")


def test_replicas_that_together_would_not_survive(folder):
    result = folder.node(kubelet=STATIC | FULL_CORES).fit(pod("new", 4), "--replicas", 3).result
    assert "With 3 replicas on the node: default/new would not survive" in said(result, "warnings")


@pytest.mark.parametrize("missing", [(), ("node.json", "*_state"), ("node.json", "lscpu.txt")])
def test_pod_level_resources_lose_pinning(folder, missing):
    sizes = {"cpu": "2", "memory": "1Gi"}
    folder.node(kubelet=STATIC | STATIC_MEMORY).forget(*missing)
    result = folder.fit(pod("new", resources={"requests": sizes, "limits": sizes})).result
    assert (result["verdict"], result["containers"]) == ("Admitted", {"app": {}})
    assert [each.split(" static policy")[0] for each in result["warnings"]] == [
        "PodLevelResourcesIncompatible: CPU Manager",
        "PodLevelResourcesIncompatible: Memory Manager",
    ]


def test_a_critical_pod_preempts(folder):
    folder.node(kubelet={}, pods=[burstable("victim", 15)])
    critical = burstable("new", 4, priorityClassName="system-node-critical")
    result = folder.fit(critical, "--node", "n1").result
    assert (result["verdict"], result["preempts"]) == ("Admitted", ["default/victim"])
    assert "kills default/victim" in said(result, "warnings")


def deferred(plain, allocated):
    shown = {"name": "app", "allocatedResources": allocated, "resources": {"requests": allocated}}
    pending = {"type": "PodResizePending", "status": "True", "reason": "Deferred"}
    return plain | {"status": {"conditions": [pending], "containerStatuses": [shown]}}


def test_the_pod_takes_room_that_a_deferred_resize_waits_for(folder):
    folder.node(kubelet={}, pods=[deferred(burstable("waiter", 10), {"cpu": "2"}), burstable("other", 8)])
    result = folder.fit(burstable("new", 4), "--node", "n1").result
    assert "Deferred resize of default/waiter waits for" in said(result, "warnings")
    assert "now lacks 6 CPU" in said(result, "warnings")
    assert folder.fit(burstable("new", 4)).result["reason"] == "Unschedulable"


def test_no_pod_is_moved_whose_room_a_deferred_resize_would_take(folder):
    folder.node(kubelet={}, pods=[deferred(burstable("waiter", 10), {"cpu": "2"}), burstable("other", 8)])
    assert evicted(folder.spare().fit(burstable("new", 7), "--node", "n1").result) == ["waiter"]


def test_a_bound_pod_runs_without_a_resource_that_the_node_does_not_list(folder):
    asking = pod("new", containers=[container(2, **{"example.com/gpu": "1"})])
    assert "lists no example.com/gpu" in said(folder.node().fit(asking, "--node", "n1").result, "warnings")
    assert folder.fit(asking).result["message"] == "Insufficient example.com/gpu"
