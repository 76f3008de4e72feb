"""Answers that depend on the release or on its gates."""

import pytest

import kubeallot
from kubeallot.api.release import Gate
from tests.builders import NODE, container, dumped, node, pod, simulated, size
from tests.questions.fit import snapshots
from tests.topology.nodes import STATIC_CPU, TWO_NODES, policy


def pod_level(memory, limit="6Gi", **fields):
    return pod("big", resources={"requests": size(f"1 {memory}"), "limits": size(f"- {limit}")}, **fields)


def lowered(side, memory):
    return {"spec": {"resources": {side: {"memory": memory}}}}


@pytest.mark.parametrize(("version", "frees"), [("1.36", False), ("1.37", True)])
def test_a_lowered_pod_level_memory_request_frees_nothing_before_1_37(version, frees):
    simulation = simulated(pod_level("6Gi"), pod("small", "1 1Gi"), on=node("4 8Gi", version=version))
    (result,) = kubeallot.resize(dumped(simulation), "big", patch=lowered("requests", "2Gi"))
    assert result.verdict == "Accepted"
    assert ["goes on counting for 6Gi" in each for each in result.warnings] == [True] * (not frees)
    running = simulation.pods["big"]
    simulation.update(kubeallot.Pod(running.metadata, pod_level("2Gi").spec, running.status))
    (result,) = kubeallot.resize(dumped(simulation), "small", memory="4Gi")
    assert result.verdict == ("Accepted" if frees else "Deferred")


@pytest.mark.parametrize(("version", "frees"), [("1.34", True), ("1.35", False)])
def test_a_memory_request_of_zero_frees_nothing_from_1_35(version, frees):
    simulation = simulated(pod("big", "1 6Gi"), pod("small", "1 1Gi"), on=node("4 8Gi", version=version))
    (result,) = kubeallot.resize(dumped(simulation), "big", memory="0")
    assert result.verdict == "Accepted"
    assert ["goes on counting for 6Gi" in each for each in result.warnings] == [True] * (not frees)
    running = simulation.pods["big"]
    simulation.update(kubeallot.Pod(running.metadata, pod("big", "1 0").spec, running.status))
    (result,) = kubeallot.resize(dumped(simulation), "small", memory="4Gi")
    assert result.verdict == ("Accepted" if frees else "Deferred")


@pytest.mark.parametrize(("own_limit", "verdict"), [("", "Stuck"), ("- 2Gi", "Accepted")])
def test_usage_is_checked_only_if_a_container_is_held_to_the_new_pod_level_limit(own_limit, verdict):
    containers = [container("", own_limit, name=name) for name in "ab"]
    steps = [
        {"create": kubeallot.to_plain(pod_level("4Gi", containers=containers, nodeName=None))},
        *({"usage": {"pod": "big", "container": name, "memory": "2047Mi"}} for name in "ab"),
        {
            "resize": {
                "pod": "big",
                "patch": {"spec": {"resources": {"requests": size("1 3Gi"), "limits": size("- 3Gi")}}},
            }
        },
    ]
    for each in steps[0]["create"]["spec"]["containers"]:
        each["resources"] = {"requests": size("- 1Gi"), "limits": size(own_limit)}
    last = kubeallot.replay({"node": {"machine": TWO_NODES}, "steps": steps}, version="1.36")["steps"][-1]
    assert (last["error"], bool(last["pods"]["big"].get("conditions"))) == (None, verdict == "Stuck")


def test_windows_refuses_pod_level_resources():
    windows = node(labels={"kubernetes.io/os": "windows"}, nodeInfo={"operatingSystem": "windows"})
    refusal = kubeallot.AllocationManager(windows).add_pod(pod_level("1Gi"))
    assert refusal.message == "pod-level resources are not supported on Windows"


@pytest.mark.parametrize(("version", "reasons"), [("1.34", []), ("1.35", ["Deferred"])])
def test_the_managers_see_the_desired_size_of_a_resize_from_1_35(version, reasons):
    config = STATIC_CPU | policy("restricted") | {"featureGates": {Gate.RESIZE_EXCLUSIVE_CPUS.value: True}}
    steps = [
        {"create": snapshots.pod("a", 2)},
        {"resize": {"pod": "a", "patch": {"spec": {"containers": [container("4", "4")]}}}},
    ]
    played = kubeallot.replay(
        {"node": {"machine": TWO_NODES, "kubelet": config}, "steps": steps}, version=version
    )
    assert played["steps"][-1]["error"] is None
    assert [each["reason"] for each in played["steps"][-1]["pods"]["a"].get("conditions", ())] == reasons


@pytest.mark.parametrize(
    ("gate", "bears_on"),
    [
        (Gate.RESIZE_EXCLUSIVE_CPUS, ["pinned CPU"]),
        (Gate.RESIZE_EXCLUSIVE_MEMORY, []),
        (Gate.RESIZE_SCHEDULER_PREEMPTION, ["deferred"]),
        (Gate.RESIZE_MEMORY_VOLUMES, ["memory"]),
        (Gate.POD_LEVEL_MANAGERS, []),
        (Gate.DRA_LIST_ATTRIBUTES, []),
        ("RotateKubeletServerCertificate", []),
        ("MutableCSINodeAllocatableCount", []),
    ],
)
def test_a_gate_is_mentioned_only_where_it_could_change_the_answer(gate, bears_on):
    pods = pod("shared", "1 1Gi"), pod("pinned", "1 1Gi", "1 1Gi")
    simulation = simulated(*pods, on=node(version="1.37"), config=STATIC_CPU)
    cluster = dumped(simulation, gates={gate: True, Gate.RESIZE_EXCLUSIVE_CPUS: True})
    asked = {
        "CPU": ("shared", {"cpu": 2}),
        "memory": ("shared", {"memory": "2Gi"}),
        "deferred": ("shared", {"cpu": 4}),
        "pinned CPU": ("pinned", {"cpu": 2}),
    }
    results = {what: kubeallot.resize(cluster, name, **change)[0] for what, (name, change) in asked.items()}
    assert [
        what for what, result in results.items() if f"{gate} is on" in " ".join(result.assumptions)
    ] == bears_on
    assert "gate" not in " ".join(kubeallot.status(cluster, [NODE]).nodes[0].assumptions)


@pytest.mark.parametrize(("version", "named"), [("1.34.1", " {team: ml}."), ("1.34.2", "(s).")])
def test_the_scheduler_named_the_taint_before_1_34_2(tmp_path, version, named):
    taints = [{"key": "team", "value": "ml", "effect": "NoSchedule"}]
    run = snapshots.Folder(tmp_path).node(taints=taints).fit(snapshots.pod("a"), "--kube-version", version)
    assert f"1 node(s) had untolerated taint{named}" in run.json["summaries"][0]["scheduling"]["message"]
