"""`replay` with good and bad scenarios, and with its state on disk."""

import json

import pytest

from kubeallot import DirectoryStore, Release
from kubeallot.checkpoint.states import AllocatedState
from tests.builders import container
from tests.command_line import kubeallot
from tests.recorded import load

MACHINE = {"machine": {"cpus": 4, "memory": "4Gi"}}
CREATE = {"create": {"metadata": {"name": "a"}, "spec": {"containers": [container("1 1Gi")]}}}


def resize(requests):
    return {"resize": {"pod": "a", "patch": {"spec": {"containers": [container(requests)]}}}}


@pytest.fixture
def replay(tmp_path):
    def run(steps, *flags, **fields):
        path = tmp_path / "scenario.json"
        path.write_text(json.dumps({"node": MACHINE, "steps": steps, **fields}))
        return kubeallot("replay", path, *flags)

    return run


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (resize("lots"), "quantities must match"),
        ({"resize": {"pod": "b", "patch": {}}}, 'pods "b" not found'),
        ({"resize": "a"}, "resize: expected object"),
        ({"delete": 3}, "delete: expected str"),
        ({"create": []}, "Pod"),
        (CREATE, 'pods "a" already exists'),
        ({"usage": {"pod": "a", "container": "ap", "memory": "1Mi"}}, "did you mean app?"),
        ({"usage": {"pod": "a", "container": "app", "memory": "1gb"}}, "did you mean 1Gi"),
        ({"wait": -1}, "wait: expected"),
        ({"restart": "node"}, "only the kubelet"),
    ],
)
def test_bad_content_is_that_steps_error_and_the_replay_goes_on(replay, step, said):
    run = replay([CREATE, step, resize("2")], "-o", "json")
    first, bad, last = run.json["steps"]
    assert said in bad["error"]
    assert (run.status, bad["pods"], last["pods"]["a"]["generation"]) == (0, first["pods"], 2)
    assert "Refused" in replay([CREATE, step]).out


@pytest.mark.parametrize(
    ("steps", "fields", "place"),
    [
        ([{"reisze": {}}], {}, 'steps[0]: step "reisze" not found (did you mean resize?)'),
        ([{"wait": 1, "delete": "a"}], {}, "steps[0]: a step has exactly one key"),
        ({}, {}, "steps: must be a list"),
        ([], {"version": "new"}, "version:"),
        ([], {"featureGates": {"A": "yes"}}, "featureGates"),
        ([], {"node": {"machine": {"cpus": 4}}}, "node: machine"),
        ([], {"node": {**MACHINE, "kubelet": {"cpuManagerPolicy": "static"}}}, "node: "),
        ([], {"step": []}, "did you mean steps?"),
    ],
)
def test_a_malformed_scenario_names_its_file_and_place(replay, steps, fields, place):
    run = replay(steps, **fields)
    assert (run.status, run.out) == (2, "")
    assert "scenario.json: " in run.err
    assert place in run.err


@pytest.mark.parametrize(
    ("fields", "flags", "release"),
    [
        ({}, [], "1.35"),
        ({"version": 1.34}, [], "1.34"),
        ({"version": "1.34"}, ["--kube-version", "1.36"], "1.36"),
    ],
)
def test_the_release(replay, fields, flags, release):
    assert replay([], "-o", "json", *flags, **fields).json["release"] == release


def test_the_state_folder_holds_the_allocation_and_can_be_used_again(replay, tmp_path):
    folder, steps = tmp_path / "state", [CREATE, resize("2"), {"restart": "kubelet"}]
    runs = [
        replay(steps, "-o", "json", *flags).json
        for flags in ([], ["--state-dir", folder], ["--state-dir", folder])
    ]
    assert runs[0] == runs[1] == runs[2]
    (record,) = DirectoryStore(folder, Release.of()).load(AllocatedState).pods.values()
    assert str(record.containers["app"].requests["cpu"]) == "2"


def test_a_corrupt_checkpoint_is_an_error_and_is_left_as_it_is(replay, tmp_path):
    damaged = tmp_path / "allocated_pods_state"
    damaged.write_text('{"data":"{}","checksum":1}')
    run = replay([CREATE], "--state-dir", tmp_path)
    assert (run.status, damaged.read_text()) == (2, '{"data":"{}","checksum":1}')
    assert str(damaged) in run.err


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("rule-resize-policy", "restarts"),
        ("rule-fractional-bytes-never-complete", "1126Mi"),
        ("rule-deferred-for-ever", "can never leave Deferred"),
        ("rule-critical-pod-preempts", "the kubelet kills"),
        ("rule-new-pod-takes-deferred-room", "reserves nothing for that resize"),
    ],
)
def test_each_recorded_surprise_is_warned_of(replay, name, said):
    (scenario,) = (case["scenario"] for case in load("resize") if case["name"] == name)
    result = replay(scenario["steps"], "-o", "json", node=scenario["node"], version="1.34").json
    assert any(said in warning for step in result["steps"] for warning in step["warnings"])
