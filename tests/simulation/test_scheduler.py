"""The messages are compared with the real scheduler's in the `rule-basic-filters` recording."""

from kubeallot.api.codec import from_plain
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.simulation.filters import first_refusal, ledger_of, refusals, unchecked_filters


def node(**spec):
    status = {"allocatable": {"cpu": 2, "memory": "4Gi", "pods": 2}}
    return from_plain({"metadata": {"name": "n"}, "spec": spec, "status": status}, Node)


def pod(name, requests=(), port=None, phase="Running", **spec):
    container = {"name": "app", "resources": {"requests": dict(requests)}, "ports": [port] if port else []}
    plain = {"metadata": {"name": name, "uid": name}, "spec": {"containers": [container], **spec}}
    return from_plain(plain | {"status": {"phase": phase}}, Pod)


def beside(*pods):
    return ledger_of(pods, Release.of())


def test_the_filters_run_in_the_schedulers_order():
    host = node(unschedulable=True, taints=[{"key": "k", "effect": "NoSchedule"}])
    asking = pod("a", {"cpu": 3}, {"hostPort": 80}, nodeName="m", nodeSelector={"a": "b"})
    found = refusals(asking, host, beside(pod("b", port={"hostPort": 80})))
    assert [each.figures["filter"] for each in found] == [
        "NodeUnschedulable",
        "NodeName",
        "TaintToleration",
        "NodeAffinity",
        "NodePorts",
        "NodeResourcesFit",
    ]


def test_every_short_resource_is_listed():
    asking = pod("a", {"example.com/gpu": 1, "memory": "5Gi", "cpu": "1500m"})
    refusal = first_refusal(asking, node(), beside(pod("b", {"cpu": 1}), pod("c")))
    assert refusal.reason == "Unschedulable"
    assert (
        refusal.message
        == "Too many pods, Insufficient cpu, Insufficient memory, Insufficient example.com/gpu"
    )
    assert refusal.figures == {
        "filter": "NodeResourcesFit",
        "resource": "pods",
        "requested": 1,
        "used": 2,
        "capacity": 2,
    }


def test_neither_an_ended_pod_nor_the_pod_itself_takes_room():
    asking = pod("a", {"cpu": 2}, {"hostPort": 80})
    assert first_refusal(asking, node(), beside(asking, pod("b", {"cpu": 2}, phase="Succeeded"))) is None


def test_a_request_of_nothing_fits_an_overfull_node():
    assert first_refusal(pod("a", {"cpu": 0}), node(), beside(pod("b", {"cpu": 3}))) is None


def test_a_port_is_free_on_another_address():
    neighbours = beside(pod("b", port={"hostPort": 80, "hostIP": "10.0.0.1"}))
    assert first_refusal(pod("a", port={"hostPort": 80, "hostIP": "10.0.0.2"}), node(), neighbours) is None
    assert first_refusal(pod("a", port={"hostPort": 80}), node(), neighbours).figures["holder"] == "default/b"


def test_other_filters_are_named_as_assumptions():
    assert unchecked_filters(pod("a")) == []
    assert unchecked_filters(pod("a", topologySpreadConstraints=[{"maxSkew": 1}])) == [
        "The pod's topology spread constraints are taken to allow the node."
    ]
