"""`why` at the command line, and the commands that lead to it."""

from pathlib import Path

import pytest

import kubeallot as library
from kubeallot.questions.why.answer import findings
from tests.command_line import kubeallot
from tests.questions.why.objects import NO_HEALTHY, event, node, pending, pod, run, without_gpu

INCIDENT = Path(__file__).parents[3] / "examples" / "incident"


def why(*arguments):
    return kubeallot("why", *arguments, "-f", INCIDENT)


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        (["-A"], ["report", "pg-0", "infer-7b9c6d5f4-t5x9c"]),
        (["-n", "shop"], ["pg-0"]),
        (["sts/pg", "-n", "shop"], ["pg-0"]),
        (["pod", "pg-0", "-A"], ["pg-0"]),
        (["-A", "-l", "app=report"], ["report"]),
        (["node/gpu-a"], ["infer-7b9c6d5f4-t5x9c"]),
        (["gpu-a"], ["infer-7b9c6d5f4-t5x9c"]),
        (["deploy/api", "-n", "shop"], []),
        (["node/node-a"], []),
    ],
)
def test_a_target_picks_the_findings_and_sets_the_exit_status(arguments, found):
    answer = why(*arguments, "-o", "json")
    assert [each["pod"] for each in answer.json["results"]] == found
    assert answer.status == bool(found)
    assert why(*arguments).out.startswith("Nothing is wrong") == (not found)


def test_a_quiet_namespace_points_to_the_others():
    answer = why()
    assert answer.status == 0
    assert "Other namespaces have pods in trouble: ml and shop." in answer.out


@pytest.mark.parametrize(
    ("target", "said"),
    [("pg-0", "-n shop"), ("node/gpu-b", "gpu-a"), ("pvc/none", "not found"), ("svc/web", "names no pod")],
)
def test_an_unknown_target_is_bad_input(target, said):
    answer = why(target)
    assert answer.status == 2
    assert said in answer.err


def test_thirty_failed_pods_take_a_few_lines(tmp_path):
    failed = [without_gpu(f"infer-abc-{number:05}", NO_HEALTHY, of="infer") for number in range(30)]
    objects = [node(gpus=(1, 0)), *failed]
    # The length of the folder's name varies from run to run.
    lines = run(tmp_path, objects, "why").out.replace(str(tmp_path), "x" * 64).splitlines()
    assert lines[0].startswith("30 pods of deploy/infer in default were rejected by the kubelet on n1")
    assert len(lines) <= 16
    assert all(len(line) <= 160 for line in lines if NO_HEALTHY not in line)
    assert len(run(tmp_path, objects, "why", "-o", "json").result["pods"]) == 30


def test_a_lone_pod_needs_no_namespace(tmp_path):
    answer = run(tmp_path, [without_gpu("p", NO_HEALTHY, namespace="ml")], "why", "-o", "json")
    assert (answer.status, answer.result["reproduced"]) == (1, None)


def test_recorded_text_stays_text(tmp_path):
    odd = event("Pod", "p", "Odd", "\x1b[2J", count="many", series=[], lastTimestamp=3)
    answer = run(tmp_path, [node(), pending("p", "\x1b]0;title\x07\nRemedy: rm"), odd], "why")
    assert answer.status == 1
    assert "\x1b" not in answer.out
    assert "\nRemedy: rm" not in answer.out


def test_nodes_with_one_condition_are_one_finding(tmp_path):
    down = [{"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}]
    objects = [node("a", conditions=down), node("b", conditions=down), node("c"), pod("p", on="c")]
    found = run(tmp_path, objects, "why", "-A", "-o", "json").result
    assert (found["cause"], found["nodes"]) == ("NotReady", ["a", "b"])


def test_findings_for_a_watcher_have_the_same_keys_and_no_remedies():
    cluster = library.load(INCIDENT)
    bare, full = list(findings(cluster)), library.why(cluster, namespace=None)
    # A node's unhealthy devices stay a finding of their own, whether or not they explain a pod.
    assert bare.pop().symptom == "MissingDevices"
    assert [(each.key, each.cause) for each in bare] == [(each.key, each.cause) for each in full]
    assert not any(each.remedies for each in bare)
    assert any(each.remedies for each in full)
    assert list(findings(library.load(node()))) == []


def test_status_counts_the_trouble():
    shown = kubeallot("status", "-f", INCIDENT, "-o", "json").json
    gpu = shown["nodes"][0]
    assert (gpu["missingDevices"], gpu["rejectedPods"]) == (
        {"nvidia.com/gpu": 1},
        {"UnexpectedAdmissionError": 3},
    )
    assert shown["pendingPods"] == 1
    assert "3 pods were rejected" in kubeallot("status", "-f", INCIDENT, "-o", "html").out
    text = kubeallot("status", "-f", INCIDENT).out
    assert all(
        each in text for each in ("1 nvidia.com/gpu on gpu-a", "1 pod is Pending", "3 pods were rejected")
    )


@pytest.mark.parametrize("command", ["status", "resize"])
def test_other_commands_point_to_why(command):
    answer = kubeallot(command, "pg-0", "-n", "shop", "-f", INCIDENT)
    assert answer.status == 2
    assert "kubeallot why " in answer.err
    assert "pg-0 -n shop" in answer.err
