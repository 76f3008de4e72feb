"""A misspelt field that would change an answer is named, in every kind of input that people write."""

import json

import pytest

import kubeallot
from kubeallot import InputError
from kubeallot.api.pod import Pod
from kubeallot.api.spelling import misspelt_fields
from kubeallot.inputs.scheduler_config import read_scheduler_config
from kubeallot.inputs.snapshots.files import read_snapshot
from tests.inputs.objects import deployment, node, pod, running, write

NODE = node("n1")


def changed(item, old, new):
    assert old in json.dumps(item)
    return json.loads(json.dumps(item).replace(old, new))


def with_spec(item, **fields):
    return item | {"spec": item.get("spec", {}) | fields}


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (changed(pod("a"), "resources", "ressources"), r"ressources: unknown field \(did you mean resources"),
        (changed(pod("a"), "requests", "reqeusts"), "did you mean requests"),
        (changed(running("a"), "requests", "request"), "did you mean requests"),
        (changed(running("a"), "memory", "memroy"), "did you mean memory"),
        (with_spec(pod("a"), nodeSelecter={}), "did you mean nodeSelector"),
        (with_spec(pod("a"), affinity={"podAntiAfinity": {}}), "did you mean podAntiAffinity"),
        (with_spec(deployment("a"), tolerations=[]), "belongs in the pod's spec"),
        (changed(deployment("a"), "replicas", "replcas"), "did you mean replicas"),
        (with_spec(pod("a"), nodeAffinity={}), "indent it under affinity"),
        (with_spec(pod("a"), runtimeClass="gvisor"), "did you mean runtimeClassName"),
        (with_spec(pod("a"), affinity={"nodeAffinity": {"requiredDuringScheduling": {}}}), "IgnoredDuring"),
        (with_spec(pod("a"), topologySpreadConstraints=[{"labelSelector": {"app": "a"}}]), "are matchLabels"),
        (with_spec(deployment("a"), strategy={"maxSurge": 1}), "indent it under rollingUpdate"),
        (deployment("a") | {"replicas": 3}, "indent it under spec"),
        (changed(deployment("a"), '"template": {', '"template": {"replicas": 3, '), "one level higher"),
        (changed(NODE, "allocatable", "allocateable"), "did you mean allocatable"),
        (changed(NODE, '"cpu"', '"CPU"'), "did you mean cpu"),
    ],
)
def test_objects(tmp_path, item, words):
    (tmp_path / "a.json").write_text(json.dumps(item))
    with pytest.raises(InputError, match=words):
        kubeallot.load(node("n2"), tmp_path / "a.json")


@pytest.mark.parametrize("item", [pod("a", resourceVersion="7"), deployment("a")], ids=["pod", "deployment"])
def test_a_manifest_that_started_as_a_dump_is_checked_too(tmp_path, item):
    item = item | {"metadata": item["metadata"] | {"resourceVersion": "7"}}
    file = write(tmp_path / "a.json", changed(item, "requests", "reqests"))
    with pytest.raises(InputError, match="did you mean requests"):
        read_snapshot([file], is_manifest=True)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({"profile": []}, "did you mean profiles"),
        ({"profiles": [{"pluginConfig": [{"name": "NodeResourceFit"}]}]}, "did you mean NodeResourcesFit"),
    ],
)
def test_a_scheduler_configuration(written, words):
    with pytest.raises(InputError, match=words):
        read_scheduler_config({"kind": "KubeSchedulerConfiguration"} | written)


def test_real_fields_that_are_not_read_pass():
    container = {
        "name": "a",
        "restartPolicyRules": [],
        "volumeMounts": [],
        "env": [],
        "args": [],
        "tty": True,
    }
    spec = {"containers": [container], "hostname": "a", "hostPID": True, "hostnameOverride": "a"}
    assert list(misspelt_fields({"spec": spec, "status": {"podIP": "", "hostIPs": []}}, Pod)) == []


def test_a_policy_is_checked_when_a_question_needs_it():
    limits = [{"type": "Container", "defaultRequests": {"cpu": "1"}}]
    policy = {
        "kind": "LimitRange",
        "metadata": {"name": "a", "namespace": "shop"},
        "spec": {"limits": limits},
    }
    with pytest.raises(InputError, match=r"LimitRange a: .*did you mean defaultRequest\?"):
        kubeallot.fit(kubeallot.load(NODE, policy), pod("a", node=None))


def test_an_autoscaler():
    spec = {
        "targetRef": {"kind": "Deployment", "name": "a"},
        "resourcePolicy": {"containerPolicies": [{"controlledValue": "RequestsOnly"}]},
    }
    vpa = {"kind": "VerticalPodAutoscaler", "metadata": {"name": "a"}, "spec": spec}
    with pytest.raises(InputError, match="did you mean controlledValues"):
        kubeallot.plan(kubeallot.load(NODE), vpa)


MISSPELT = changed(pod("a", node=None), "requests", "request")


@pytest.mark.parametrize(
    "step", [{"create": MISSPELT}, {"resize": {"pod": "a", "patch": {"spec": MISSPELT["spec"]}}}]
)
def test_a_scenario(step):
    with pytest.raises(InputError, match=r"steps\[0\].*did you mean requests"):
        kubeallot.replay({"node": {"machine": {"cpus": 4, "memory": "8Gi"}}, "steps": [step]})


@pytest.mark.parametrize(
    ("scenario", "meant"),
    [
        ({"node": {"machine": {"cpus": 4, "memory": "8Gi"}}, "steps": [{"resize": {"ptach": {}}}]}, "patch"),
        ({"objects": [], "steps": [{"schedule": with_spec(pod("a"), resourceClams=[])}]}, "resourceClaims"),
        ({"objects": [changed(NODE, "allocatable", "alocatable")]}, "allocatable"),
        ({"objects": [{"kind": "ResourceSlice", "spec": {"devcies": []}}]}, "devices"),
    ],
)
def test_the_other_parts_of_a_scenario(scenario, meant):
    with pytest.raises(InputError, match=f"did you mean {meant}"):
        kubeallot.replay(scenario)


def test_a_patch():
    with pytest.raises(InputError, match=r"the patch: .*did you mean requests"):
        kubeallot.resize(
            kubeallot.load(NODE, running("a")), "a", namespace="shop", patch={"spec": MISSPELT["spec"]}
        )
