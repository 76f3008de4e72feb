"""`why` on pods whose status holds what the real scheduler or kubelet said of them."""

import json

import pytest
from msgspec.structs import replace

import kubeallot as library
from kubeallot.api.meta import Condition
from kubeallot.api.pod import PodStatus
from kubeallot.questions.replay.scenario import parse_scenario
from kubeallot.questions.replay.timeline import Timeline
from kubeallot.scheduler.config import scheduler_config
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.snapshot import NodeFiles, Snapshot
from tests.recorded import cases_of_every_release, write_files


def only(mark, keep):
    """Narrow a mark of recorded cases to those that have something to ask."""
    name, cases = mark.args
    return pytest.mark.parametrize(name, [each for each in cases if keep(each.values[0])])


def has_refusal(case):
    return any(each["expected"].get("message") for each in case["questions"])


@only(cases_of_every_release("scheduling"), has_refusal)
def test_a_pending_pod_gets_the_real_schedulers_message(case):
    snapshot = library.load(case["snapshot"]).snapshot
    config = scheduler_config(case["config"]) if "config" in case else None
    cluster = Cluster(snapshot, version=case["release"], scheduler_config=config)
    for question in case["questions"]:
        expected = question["expected"]
        if not expected.get("message"):
            continue
        state = library.ClusterState(cluster)
        pod = state.create(question["pod"])
        condition = Condition("PodScheduled", "False", "Unschedulable", expected["message"])
        state.put(replace(pod, status=replace(pod.status, conditions=(condition,))))
        (finding,) = library.why(state, pod.name, namespace=pod.namespace, remedies=False)
        assert (finding.message, finding.replayed.message) == (expected["message"],) * 2
        assert finding.reproduced is True
        assert sorted(finding.preempts) == expected.get("victims", [])
        assert finding.explanation
        assert all(each.filter and not each.explanation.endswith(": ") for each in finding.excluded)
        assert sum(each.count for each in finding.excluded) in (0, len(snapshot.nodes))


def snapshot_of(node):
    setup = node.setup
    files = NodeFiles(
        setup.config, setup.machine, setup.devices, node.managers.states() if node.managers else ()
    )
    pods = {pod.full_name: pod for pod in node.pods.values()}
    return Snapshot({setup.node.name: setup.node}, pods, node_files={setup.node.name: files})


@only(
    cases_of_every_release("resize", "topology", "events"),
    lambda case: "Pod was rejected" in json.dumps([step["pods"] for step in case["recorded"]["steps"]]),
)
def test_each_rejection_of_a_timeline_is_reproduced(case):
    scenario = parse_scenario(case["scenario"], case["release"], {})
    timeline, before = Timeline(scenario), {}
    for number, (step, recorded) in enumerate(zip(scenario.steps, case["recorded"]["steps"], strict=True)):
        timeline.play(step)
        for name, real in recorded["pods"].items():
            if (
                real.get("message", "").startswith("Pod was rejected")
                and before.get(name, {}).get("phase") != "Failed"
            ):
                gates = dict(scenario.setup.config.feature_gates)
                cluster = Cluster(snapshot_of(timeline.node), version=case["release"], gates=gates)
                (finding,) = library.why(cluster, name, remedies=False)
                assert (finding.reason, finding.message) == (real["reason"], real["message"])
                assert finding.reproduced is True, (
                    f"step {number}, {step.verb} {name}: {finding.message} {finding.replayed}"
                )
                # A restart can reject several pods in a row, and each frees what the next one is measured by.
                assert step.verb == "restart" or finding.replayed.message == real["message"]
        before = recorded["pods"]


@only(cases_of_every_release("snapshots-fit"), lambda case: case["expected"]["verdict"] == "Rejected")
def test_a_failed_pod_in_a_real_dump_is_reproduced(case, tmp_path):
    write_files(case["files"], tmp_path)
    real, state = case["expected"], library.ClusterState(library.load(tmp_path / "snapshot"))
    manifest = json.loads(case["files"]["pod.json"])
    manifest["spec"].pop("nodeName", None)
    pod = state.create(manifest)
    status = PodStatus("Failed", real["reason"], real["message"])
    state.put(replace(pod, spec=replace(pod.spec, node_name=real["node"]), status=status))
    (finding,) = library.why(state, pod.name, namespace=pod.namespace, remedies=False)
    assert (finding.reproduced, finding.replayed.message) == (True, real["message"])
