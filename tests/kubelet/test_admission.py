"""The admit handlers, and how neighbours are counted."""

import pytest

from kubeallot.api.release import Release
from kubeallot.kubelet.node_info import counted_requests
from tests.builders import container, node, pod, resized, sidecar, size
from tests.kubelet.rig import Rig

CRITICAL = 2_000_000_000


def asking(name, **requests):
    return pod(name, containers=[{"name": "app", "resources": {"requests": requests, "limits": requests}}])


def with_port(name, **port):
    return pod(name, containers=[container(ports=[{"containerPort": 80, "hostPort": 80, **port}])])


def under(*pressures):
    return node(conditions=[{"type": each, "status": "True"} for each in pressures])


@pytest.mark.parametrize("resource", ["example.com/gpu", "hugepages-2Mi", "ephemeral-storage"])
def test_every_resource_that_the_node_lists_is_counted(resource):
    rig = Rig(asking("a", **{resource: "3"}), on=node(more={resource: "4"}))
    refusal = rig.manager.add_pod(asking("b", **{resource: "2"}))
    assert (refusal.reason, refusal.message) == (
        f"OutOf{resource}",
        f"Node didn't have enough resource: {resource}, requested: 2, used: 3, capacity: 4",
    )


def test_an_extended_resource_that_the_node_lacks_is_no_objection_but_huge_pages_are():
    manager = Rig().manager
    assert manager.add_pod(asking("a", **{"example.com/licence": "1"})) is None
    assert manager.add_pod(asking("b", **{"hugepages-1Gi": "1Gi"})).reason == "OutOfhugepages-1Gi"


def test_the_pod_count_is_reported_before_any_other_shortage():
    assert Rig(pod("a"), on=node(more={"pods": "1"})).manager.add_pod(pod("b", "9")).reason == "OutOfpods"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"nodeSelector": {"disk": "hdd"}}, "NodeAffinity"),
        ({"nodeSelector": {"disk": "ssd"}}, None),
        ({"os": {"name": "windows"}}, "PodOSNotSupported"),
        ({"metadata": {"labels": {"kubernetes.io/os": "windows"}}}, "PodOSSelectorNodeLabelDoesNotMatch"),
    ],
)
def test_the_pod_must_suit_the_node(fields, reason):
    refusal = Rig(on=node(labels={"disk": "ssd"})).manager.add_pod(pod("a", **fields))
    assert (refusal and refusal.reason) == reason


def test_required_affinity_is_checked_again_for_a_resize():
    term = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    first = pod("a", "1", affinity={"nodeAffinity": required})
    rig = Rig(first, on=node(labels={"disk": "ssd"}))
    rig.manager.update_node(node())
    rig.manager.update_pod(resized(first, "2"))
    assert (rig.conditions("a"), rig.message("a")[:30]) == (["Deferred"], "Predicate NodeAffinity failed:")


@pytest.mark.parametrize(
    ("first", "second", "collide"),
    [
        ({}, {}, True),
        ({}, {"protocol": "UDP"}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "0.0.0.0"}, True),
    ],
)
def test_host_ports_collide_by_port_protocol_and_address(first, second, collide):
    refusal = Rig(with_port("a", **first)).manager.add_pod(with_port("b", **second))
    assert (refusal and refusal.reason) == ("NodePorts" if collide else None)


@pytest.mark.parametrize(
    ("effect", "tolerations", "reason"),
    [
        ("NoExecute", [], "TaintToleration"),
        ("NoExecute", [{"operator": "Exists"}], None),
        ("NoSchedule", [], None),
    ],
)
def test_only_no_execute_taints_keep_a_pod_out(effect, tolerations, reason):
    tainted = node(spec={"taints": [{"key": "k", "effect": effect}]})
    refusal = Rig(on=tainted).manager.add_pod(pod("a", tolerations=tolerations))
    assert (refusal and refusal.reason) == reason


@pytest.mark.parametrize(
    ("pressure", "new", "admitted"),
    [
        ("MemoryPressure", pod("a"), False),
        ("MemoryPressure", pod("a", "1"), True),
        ("MemoryPressure", pod("a", tolerations=[{"operator": "Exists"}]), True),
        ("DiskPressure", pod("a", "1"), False),
        ("PIDPressure", pod("a", "1", priority=CRITICAL), True),
    ],
)
def test_node_pressure(pressure, new, admitted):
    refusal = Rig(on=under(pressure)).manager.add_pod(new)
    assert (refusal and refusal.message) == (None if admitted else f"The node had condition: [{pressure}]. ")


def test_disk_pressure_defers_even_a_shrink():
    first = pod("a", "2")
    rig = Rig(first)
    rig.manager.update_node(under("DiskPressure"))
    rig.manager.update_pod(resized(first, "1"))
    assert rig.conditions("a") == ["Deferred"]


@pytest.mark.parametrize(
    ("cpu", "victims"),
    [
        ("500m", ["small"]),
        ("1", ["large"]),
        ("1500m", ["large", "small"]),
        ("3", ["small", "guaranteed"]),
        ("4", ["large", "small", "guaranteed"]),
    ],
)
def test_a_critical_pod_preempts_the_lowest_class_that_will_do(cpu, victims):
    rig = Rig(pod("guaranteed", "2500m 1Gi", "2500m 1Gi"), pod("large", "1"), pod("small", "500m"))
    assert rig.manager.add_pod(pod("critical", cpu, priority=CRITICAL)) is None
    assert [event.pod.name for event in rig.events if event.reason == "Preempting"] == victims
    assert rig.manager.used()["cpu"] <= 4000


def test_a_critical_pod_that_cannot_get_enough_kills_nobody():
    rig = Rig(pod("equal", "3", priority=CRITICAL), pod("small", "1"))
    assert rig.manager.add_pod(pod("critical", "2", priority=CRITICAL)).reason == "UnexpectedAdmissionError"
    assert (rig.events, rig.manager.used()["cpu"]) == ([], 4000)


def test_with_scheduler_preemption_a_critical_resize_waits():
    first = pod("critical", "1", priority=CRITICAL)
    rig = Rig(
        first, pod("b", "3"), version="1.37", gates={"InPlacePodVerticalScalingSchedulerPreemption": True}
    )
    rig.manager.update_pod(resized(first, "2"))
    assert (rig.conditions("critical"), rig.manager.rejection("b")) == (["Deferred"], None)


def test_a_handler_sees_neighbours_at_their_allocated_size():
    seen = []
    a = pod("a", "1")
    rig = Rig(a)
    rig.manager.update_pod(resized(a, "9"))
    rig.manager.add_handler(lambda candidate: seen.extend(candidate.neighbours))
    rig.manager.add_pod(pod("b", "1"))
    assert [each.spec for each in seen] == [a.spec]


def test_the_footprint_is_the_peak_of_start_up_or_of_running_plus_overhead():
    starting = [sidecar("1 1Gi"), container("3 1Gi", name="init")]
    taken = counted_requests(pod("a", "1 2Gi", initContainers=starting, overhead=size("100m")), Release.of())
    assert taken == {"cpu": 4100, "memory": 3 << 30}


@pytest.mark.parametrize(("version", "cpu"), [("1.36", 4000), ("1.37", 3000)])
def test_containers_that_trade_cpu_count_twice_until_1_37(version, cpu):
    statuses = [
        {"name": name, "allocatedResources": size(new), "resources": {"requests": size(old)}}
        for name, old, new in (("app", "2", "1"), ("two", "1", "2"))
    ]
    trading = pod(
        "a", containers=[container("1"), container("2", name="two")], status={"containerStatuses": statuses}
    )
    assert counted_requests(trading, Release.of(version))["cpu"] == cpu
