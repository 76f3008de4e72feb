"""Pods that a kubelet rejected, and pods that were preempted or evicted."""

from pathlib import Path

import pytest

import kubeallot as library
from tests.questions.why.objects import (
    GPU,
    NO_HEALTHY,
    TOO_FEW,
    cluster,
    commands,
    event,
    finding,
    findings,
    node,
    pending,
    pod,
    rejected,
    without_gpu,
)

EXAMPLES = Path(__file__).parents[3] / "examples"
MISALIGNED = "TopologyAffinityError", "Resources cannot be allocated with Topology locality"
LOST_GPU = (
    "device plugin GetPreferredAllocation rpc failed with err: rpc error: code = Unknown desc = GPU is lost"
)


def out_of_cpu(name, used=3000, **fields):
    message = f"Node didn't have enough resource: cpu, requested: 2000, used: {used}, capacity: 4000"
    return rejected(name, "OutOfcpu", message, "2", **fields)


def guaranteed(name, cpu):
    sizes = {"cpu": cpu, "memory": "1Gi"}
    return [{"name": name, "image": "x", "resources": {"requests": sizes, "limits": sizes}}]


def test_a_rejection_is_replayed_with_the_nodes_files():
    (found,) = library.why(library.load(EXAMPLES / "numa/cluster"), "deploy/encoder", namespace="media")
    assert (found.reason, found.reproduced, found.difference) == ("TopologyAffinityError", True, "")
    assert "each lack 2 CPUs" in found.explanation
    assert "size" in [each.kind for each in found.remedies]


def test_without_the_nodes_files_the_answer_is_open():
    found = finding(node(), rejected("job", *MISALIGNED, containers=guaranteed("app", "2")))
    assert (found.reproduced, found.replayed.verdict) == (None, "Admitted")
    assert commands(found) == ["kubeallot collect node-files --this-node"]


def test_a_node_that_has_emptied_gives_another_answer():
    found = finding(node(), out_of_cpu("p"))
    assert (found.reproduced, found.remedies) == (False, [])
    assert "1 CPU short" in found.explanation


def test_other_figures_are_said():
    found = finding(node(), pod("other", "3500m"), out_of_cpu("p"))
    assert found.reproduced is True
    assert "figures have changed" in found.difference
    assert "used: 3500" in found.replayed.message


def test_a_quota_that_is_full_by_now_does_not_hide_the_rejection():
    quota = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "q"},
        "spec": {"hard": {"pods": "0"}},
    }
    assert finding(node(), pod("other", "3"), out_of_cpu("p"), quota).reproduced is True


def test_a_check_that_is_not_modelled_leaves_the_answer_open():
    found = finding(node(), rejected("p", "NodeShutdown", "Pod was rejected as the node is shutting down."))
    assert found.reproduced is None
    assert "shutting down" in found.explanation


def test_one_unusable_node_hides_no_other_finding():
    broken = node("broken")
    del broken["status"]["allocatable"]["cpu"]
    first, second = findings(
        node(), broken, pod("other", "3"), out_of_cpu("a", of="a"), out_of_cpu("b", of="b", on="broken")
    )
    assert {first.pod: first.reproduced, second.pod: second.reproduced} == {"a": True, "b": None}


@pytest.mark.parametrize(
    ("message", "gpus", "holders", "cause", "reproduced"),
    [
        (NO_HEALTHY, (2, 0), 0, "UnhealthyDevices", True),
        (TOO_FEW, (2, 1), 1, "UnhealthyDevices", True),
        (NO_HEALTHY, (2, 2), 0, "PluginNotRegistered", False),
        (NO_HEALTHY, (2, 1), 0, "PluginNotRegistered", False),
        (NO_HEALTHY, (0, 0), 0, "PluginNotRegistered", None),
        (f"cannot allocate unregistered device {GPU}", None, 0, "PluginNotRegistered", None),
        (LOST_GPU, (2, 2), 0, "PluginError", None),
        ("rpc error: code = Unavailable desc = EOF", (2, 1), 0, "PluginError", None),
        (TOO_FEW, (2, 2), 1, "StaleDeviceAllocation", False),
        (TOO_FEW, (2, 2), 2, "DevicesInUse", True),
    ],
)
def test_the_causes_of_an_unexpected_admission_error_are_told_apart(
    message, gpus, holders, cause, reproduced
):
    others = [pod(f"holder-{number}", gpus=1) for number in range(holders)]
    found = finding(node(gpus=gpus), *others, without_gpu("p", message), target="p")
    assert (found.cause, found.reproduced) == (cause, reproduced)
    assert bool(found.difference) == (reproduced is not True)


def test_a_reboot_is_quoted_as_evidence():
    reboot = event("Node", "n1", "Rebooted", "Node n1 has been rebooted", "n1")
    found = finding(node(gpus=(1, 1)), without_gpu("p", NO_HEALTHY), reboot)
    assert "reported a reboot at 2026-03-02T09:30:00Z" in found.explanation


def test_unhealthy_devices_are_reported_once():
    assert finding(node(gpus=(1, 0)), without_gpu("p", NO_HEALTHY)).symptom == "Rejected"
    assert finding(node(gpus=(1, 0))).symptom == "MissingDevices"


@pytest.mark.parametrize("message", [NO_HEALTHY, TOO_FEW])
def test_a_lone_pod_gets_the_causes_to_check(message):
    found = finding(without_gpu("p", message))
    assert found.reproduced is None
    assert "allocatable is below its capacity" in found.explanation
    assert commands(found) == ["kubectl describe node/n1", "kubeallot collect snapshot"]


def test_a_failure_that_was_made_good_comes_last():
    over = [out_of_cpu("old", of="web"), pod("new", of="web", minute=5)]
    found = findings(node(), *over, pending("waiting", "0/1 nodes are available: 1 Insufficient cpu.", "9"))
    assert [each.pod for each in found] == ["waiting", "old"]
    assert "newer pod new runs" in found[1].explanation


def victim():
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": "preempting",
    }
    deleted = {"deletionTimestamp": "2026-03-02T09:30:30Z"}
    return pod("low", "3", status={"phase": "Running", "conditions": [condition]}, metadata=deleted)


@pytest.mark.parametrize(("cpu", "reproduced"), [("2", True), ("1", False)])
def test_a_preemption_by_the_scheduler_is_replayed(cpu, reproduced):
    high = pod("high", cpu, "", {"phase": "Pending", "nominatedNodeName": "n1"}, priority=100)
    found = finding(node(), victim(), high, target="low")
    assert (found.reason, found.reproduced) == ("PreemptionByScheduler", reproduced)
    assert "default/high" in found.explanation


def test_a_preemption_by_the_kubelet_is_replayed():
    status = {
        "phase": "Failed",
        "reason": "Preempting",
        "message": "Preempted in order to admit critical pod",
    }
    found = finding(node(), pod("low", "3", status=status), pod("dns", "2", priority=2_000_000_000))
    assert (found.cause, found.reproduced, found.preempts) == ("PreemptedByKubelet", True, ["default/low"])


def test_a_preempted_pod_that_is_gone_is_known_by_its_event():
    gone = event("Pod", "low", "Preempted", "Preempted by pod uid-high on node n1", "uid-low", type="Normal")
    found = finding(node(), pod("high", priority=100), gone, target="low")
    assert (found.symptom, found.node, found.reproduced) == ("Preempted", "n1", None)
    assert "default/high" in found.explanation


def test_an_eviction_is_quoted():
    status = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."}
    found = finding(node(), pod("p", status=status))
    assert (found.symptom, found.cause, found.reproduced) == ("Evicted", "NodePressure", None)


def test_a_crash_is_mentioned_only_when_its_pod_is_named():
    waiting = [{"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]
    objects = node(), pod("p", status={"phase": "Running", "containerStatuses": waiting})
    assert findings(*objects) == []
    assert finding(*objects, target="p").reason == "CrashLoopBackOff"


def test_fit_quotes_the_record():
    objects = node(), rejected("job", *MISALIGNED), pending("p", "0/1 nodes are available: 1 Too many pods.")
    (failed,), (waiting,) = (library.fit(cluster(*objects), name) for name in ("job", "p"))
    assert failed.verdict == waiting.verdict == "Admitted"
    assert "rejected on node n1, with TopologyAffinityError" in failed.warnings[0]
    assert "1 Too many pods." in waiting.warnings[0]
    (replica,) = library.fit(cluster(node(), out_of_cpu("web-abc-1", of="web")), "deploy/web")
    assert "web-abc-1 was rejected on node n1, with OutOfcpu" in replica.warnings[0]


@pytest.mark.parametrize(("gpus", "holders", "cause"), [((1, 0), 0, NO_HEALTHY), ((2, 1), 1, TOO_FEW)])
def test_fit_agrees_with_replay_on_unhealthy_devices(gpus, holders, cause):
    holding, new = [pod("holder", gpus=1)] * holders, pod("p", on="", gpus=1)
    (result,) = library.fit(cluster(node(gpus=gpus), *holding), new, node="n1")
    block = {"machine": {"cpus": 4, "memory": "16Gi"}, "devices": {GPU: [{"id": "a"}] * gpus[1]}}
    manifests = [
        {"metadata": {"name": each["metadata"]["name"]}, "spec": {"containers": each["spec"]["containers"]}}
        for each in (*holding, new)
    ]
    replayed = library.replay({"node": block, "steps": [{"create": each} for each in manifests]})
    assert result.message == replayed["steps"][-1]["pods"]["p"]["message"]
    assert cause in result.message
    assert "1 device is unhealthy" in result.warnings[0]


def test_the_healthy_devices_are_still_given_out():
    (result,) = library.fit(cluster(node(gpus=(2, 1))), pod("p", on="", gpus=1), node="n1")
    assert result.verdict == "Admitted"


@pytest.mark.parametrize("is_replaced", [False, True])
def test_nobody_is_evicted_for_a_rejected_pod_that_has_been_replaced(is_replaced):
    short = "Node didn't have enough resource: cpu, requested: 3000, used: 2000, capacity: 4000"
    objects = [
        node(),
        node("n2", "8"),
        pod("api-0", "2", of="api"),
        rejected("web-0", "OutOfcpu", short, "3", of="web"),
    ]
    objects += [pod("web-1", "3", on="n2", of="web", minute=5)] * is_replaced
    assert ("move" in {each.kind for each in finding(*objects).remedies}) != is_replaced
