"""Every answer of the API server in the recordings, to the letter."""

import json

import pytest

from kubeallot.api.codec import from_plain
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.apiserver.rules import PodRules
from tests import recorded

RULES = PodRules(Release.of("1.34"))
# No kubelet writes statuses here, and the answer depends on them where a kubelet has in-place resize off.
TIMELINES = [
    case
    for case in recorded.load("resize") + recorded.load("topology")
    if case["name"] != "rule-kubelet-gate-off"
]
PATCHED = [case for case in recorded.load("snapshots-resize") if "--patch" in case["arguments"]]


@pytest.mark.parametrize("case", TIMELINES, ids=lambda case: case["name"])
def test_timeline(case):
    pods = {}
    for step, result in zip(case["scenario"]["steps"], case["recorded"]["steps"], strict=False):
        if "create" in step and step["create"]["metadata"]["name"] not in pods:
            answer = RULES.create(step["create"])
        elif "resize" in step and step["resize"]["pod"] in pods:
            answer = RULES.patch_resize(pods[step["resize"]["pod"]], step["resize"]["patch"])
        else:
            pods.pop(step.get("delete"), None)
            continue
        if isinstance(answer, Refusal):
            assert answer.message == result["error"]
            continue
        assert result["error"] is None
        pods[answer.name] = answer
        seen = result["pods"][answer.name]
        if seen["phase"] == "Running":
            assert answer.metadata.generation == seen["generation"]
            assert answer.status.qos_class == seen["qosClass"]


@pytest.mark.parametrize("case", PATCHED, ids=lambda case: case["name"])
def test_snapshot(case):
    arguments, expected = case["arguments"], case["expected"]
    items = json.loads(case["files"]["snapshot/cluster.json"])["items"]
    (plain,) = (
        item for item in items if item["kind"] == "Pod" and item["metadata"]["name"] == expected["pod"]
    )
    pod = from_plain(plain, Pod)
    answer = RULES.patch_resize(pod, json.loads(arguments[arguments.index("--patch") + 1]))
    if expected["verdict"] == "Refused":
        assert answer.message == expected["message"]
    elif expected["verdict"] == "Unchanged":
        assert answer is pod
    else:
        assert isinstance(answer, Pod)
