"""Pods without a node, and the claims that they wait for."""

from pathlib import Path

import pytest

import kubeallot as library
from tests.questions.why.objects import commands, event, finding, findings, node, pending, pod

EXAMPLES = Path(__file__).parents[3] / "examples"
SHORT = "0/1 nodes are available: 1 Insufficient cpu."


def test_each_rule_names_its_nodes_and_what_is_in_the_way():
    (found,) = library.why(library.load(EXAMPLES / "incident"), "pg-0", namespace="shop")
    assert (found.reproduced, found.cause, found.closest_node) == (True, "NodeResourcesFit", "node-a")
    by_filter = {each.filter: each for each in found.excluded}
    assert {name: each.nodes for name, each in by_filter.items()} == {
        "NodeResourcesFit": ["node-a"],
        "VolumeBinding": ["node-b"],
        "TaintToleration": ["gpu-a"],
    }
    assert "480m" in found.explanation
    assert "pv-pg-0" in by_filter["VolumeBinding"].explanation
    assert "nvidia.com/gpu=present:NoSchedule" in by_filter["TaintToleration"].explanation
    assert "size" in [each.kind for each in found.remedies]


@pytest.mark.parametrize("count", [60, 600])
def test_the_closest_of_many_nodes_is_found(count):
    nodes = [node(f"n{number:02}", cpu="3" if number == 57 else "2") for number in range(count)]
    found = finding(*nodes, pending("p", f"0/{count} nodes are available: {count} Insufficient cpu.", "4"))
    assert (found.reproduced, found.closest_node, found.excluded[0].count) == (True, "n57", count)


def test_two_taints_under_one_rule_are_both_named():
    nodes = [node(key, taints=[{"key": key, "effect": "NoSchedule"}]) for key in ("spot", "infra")]
    (rule,) = finding(*nodes, pending("p", "")).excluded
    assert "spot:NoSchedule" in rule.explanation
    assert "infra:NoSchedule" in rule.explanation


def test_replicas_are_one_finding_even_if_their_counts_differ():
    pods = [
        pending(
            f"web-{number}",
            f"0/{number} nodes are available: {number} Insufficient cpu.",
            "5",
            of="web",
            minute=number,
        )
        for number in range(1, 13)
    ]
    found = finding(node(), *pods)
    assert (found.pod, found.workload, len(found.pods), found.reproduced) == ("web-1", "deploy/web", 12, True)
    assert finding(node(), *pods[5:]).key == found.key


def test_bare_pods_that_differ_only_in_name_are_one_finding():
    tokens = [[{"name": f"kube-api-access-{name}"}] for name in "ab"]
    pods = [
        pending(name, SHORT, "5", volumes=token, metadata={"labels": {"run": name}})
        for name, token in zip("ab", tokens, strict=True)
    ]
    assert finding(node(), *pods).pods == ["a", "b"]


def test_another_cause_is_another_finding():
    other = pending("b", "0/1 nodes are available: 1 Too many pods.", "5", of="web")
    assert len({each.key for each in findings(node(), pending("a", SHORT, "5", of="web"), other)}) == 2


def test_a_record_that_no_longer_holds_is_not_contradicted_in_silence():
    found = finding(node(), pod("other"), pending("p", SHORT))
    assert (found.message, found.reproduced, found.replayed.node) == (SHORT, False, "n1")
    assert "changed since" in found.difference


def test_missing_nodes_are_named_as_a_likely_reason():
    found = finding(node(), pod("other"), pending("p", "0/3 nodes are available: 3 Insufficient cpu.", "5"))
    assert found.reproduced is False
    assert "saw 3 nodes and the input has 1" in found.difference
    assert commands(found) == ["kubeallot collect snapshot"]


def test_missing_volumes_leave_the_answer_open():
    message = "0/1 nodes are available: 1 node(s) didn't match PersistentVolume's node affinity."
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    found = finding(node(), pending("p", message, volumes=volumes))
    assert found.reproduced is None
    assert commands(found)[0].startswith("kubectl get pvc,pv,storageclasses")


def test_another_scheduler_leaves_the_answer_open():
    found = finding(node(), pending("p", "pod group is not ready", schedulerName="volcano"))
    assert found.reproduced is None
    assert "volcano" in found.difference


def test_an_event_stands_in_for_a_missing_condition():
    earlier = event(
        "Pod", "p", "FailedScheduling", "about a namesake", "uid-old", lastTimestamp="2027-01-01T00:00:00Z"
    )
    found = finding(
        node(), pending("p", "", "5"), earlier, event("Pod", "p", "FailedScheduling", SHORT, count=7)
    )
    assert (found.reason, found.message, found.reproduced) == ("FailedScheduling", SHORT, True)
    assert [each.count for each in found.events] == [7]


def test_without_any_record_nothing_is_claimed():
    found = finding(node(), pending("p", "", "5"))
    assert (found.message, found.reproduced, found.cause) == ("", None, "NodeResourcesFit")


def test_a_lone_pod_gets_what_its_record_tells():
    message = (
        "0/7 nodes are available: 2 Insufficient cpu, 5 node(s) were unschedulable. preemption: not eligible."
    )
    found = finding(pending("p", message))
    assert found.reproduced is None
    assert '"Insufficient cpu" on 2 nodes and "node(s) were unschedulable" on 5 nodes' in found.explanation
    assert commands(found) == ["kubeallot collect snapshot"]


@pytest.mark.parametrize("nodes", [[], [node()]])
def test_scheduling_gates_are_named(nodes):
    gated = pending(
        "p", "Scheduling is blocked due to non-empty scheduling gates", schedulingGates=[{"name": "queue"}]
    )
    found = finding(*nodes, gated)
    assert (found.cause, found.reproduced) == ("SchedulingGates", True)
    assert "queue" in found.explanation


def test_a_claim_leads_to_the_pod_that_waits_for_it():
    (found,) = library.why(library.load(EXAMPLES / "gpu"), "resourceclaim/trainer-gpu", namespace="ml")
    assert (found.pod, found.cause, found.reproduced) == ("trainer", "DynamicResources", True)
    assert [(each.wanted, each.left) for each in found.claims.requests] == [(2, 1)]
    (by_volume,) = library.why(library.load(EXAMPLES / "incident"), "pvc/data-pg-0", namespace="shop")
    assert by_volume.pod == "pg-0"


def claim(count):
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": count}}
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {"name": "spare", "namespace": "ml"},
        "spec": {"devices": {"requests": [request]}},
    }


@pytest.mark.parametrize(
    ("count", "cause", "is_listed"), [(1, "NoConsumer", False), (9, "DynamicResources", True)]
)
def test_a_claim_without_a_pod_is_tried_by_itself(count, cause, is_listed):
    cluster = library.load(EXAMPLES / "gpu", claim(count))
    (found,) = library.why(cluster, "resourceclaim/spare", namespace="ml")
    assert (found.kind, found.cause, found.replayed.verdict.is_yes) == ("ResourceClaim", cause, not is_listed)
    assert ("spare" in [each.pod for each in library.why(cluster, namespace="ml")]) == is_listed


def test_a_pod_with_node_name_never_gets_its_claim():
    claims = [{"name": "gpu", "resourceClaimName": "spare"}]
    bound = pod("p", on="gpu-a", namespace="ml", status={"phase": "Pending"}, resourceClaims=claims)
    cluster = library.load(EXAMPLES / "gpu", claim(1), bound)
    for target in None, "p", "resourceclaim/spare":
        found = [each for each in library.why(cluster, target, namespace="ml") if each.pods == ["p"]]
        assert [each.cause for each in found] == ["SchedulerBypassed"]
