"""`why` on what a real scheduler and controller manager record, read live and from a saved snapshot."""

import json

import pytest

from tests.command_line import kubeallot
from tests.questions.why.objects import container, deployment, node
from tests.real_cluster import eventually

# The node has no kubelet, so the node controller taints it sooner or later.
TOLERATIONS = [{"operator": "Exists"}]


def workload(name, replicas, cpu, namespace="default", kind="Deployment"):
    plain = deployment(name, replicas, cpu, kind, metadata={"namespace": namespace})
    plain["spec"]["template"]["spec"]["tolerations"] = TOLERATIONS
    del plain["status"]
    return plain


def bare_pod(name, cpu, **spec):
    spec = {"containers": [container(cpu)], "tolerations": TOLERATIONS, **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


@pytest.fixture(scope="module")
def troubled(start_cluster):
    real = start_cluster(scheduler=True, controller_manager=True)

    def create(*objects):
        real.kubectl(
            "create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )

    def get(path):
        return real.request("GET", f"/api/v1/namespaces/{path}")

    machine = node()
    del machine["status"]["nodeInfo"]
    create(
        machine,
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}},
        {
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": {"name": "q", "namespace": "team"},
            "spec": {"hard": {"requests.cpu": "1"}},
        },
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": "high"},
            "value": 100,
        },
    )
    eventually(
        lambda: get("default/serviceaccounts/default") and get("team/resourcequotas/q")["status"]["used"]
    )
    create(bare_pod("low", "3", nodeName="n1", terminationGracePeriodSeconds=3600))
    create(bare_pod("high", "2", priorityClassName="high"), workload("big", 3, "9"))
    create(workload("web", 2, "2", "team"), workload("db", 1, "2", "team", "StatefulSet"))
    return real


def expect_every_cause(*source):
    results = kubeallot("why", "-A", "-o", "json", *source).json["results"]
    found = {each["workload"] or each["pod"]: each for each in results if each["kind"] != "Node"}
    assert {name: (each["cause"], each["reproduced"]) for name, each in found.items()} == {
        "deploy/big": ("NodeResourcesFit", True),
        "high": ("NodeResourcesFit", True),
        "low": ("PreemptedByScheduler", True),
        "deploy/web": ("ResourceQuota", True),
        "sts/db": ("ResourceQuota", True),
    }
    assert len(found["deploy/big"]["pods"]) == 3
    assert [each["reason"] for each in found["low"]["events"]] == ["Preempted"]
    return True


def test_the_live_cluster_and_its_snapshot_give_every_cause(troubled, tmp_path):
    live = "--kubeconfig", troubled.kubeconfig()
    eventually(lambda: expect_every_cause(*live))
    assert kubeallot("collect", tmp_path / "snapshot", *live).status == 0
    expect_every_cause("-f", tmp_path / "snapshot")
    for target in ["low"], ["deploy/big"], ["deploy/web", "-n", "team"], ["sts/db", "-n", "team"]:
        assert kubeallot("why", *target, *live, "-o", "json").result["reproduced"] is True, target
    on_node = kubeallot("why", "node/n1", *live, "-o", "json").json["results"]
    assert {each["pod"] for each in on_node if each["kind"] == "Pod"} == {"low", "high"}
