"""From a scenario to a line of recordings."""

import gzip
import json
import subprocess
import sys

import pytest
import yaml

from tests.lab.running import LAB, in_lab
from tests.recorded import load


def pack(folder, *scenarios):
    runs, into = sorted(folder.glob("run*")), folder / "cases.jsonl.gz"
    command = [sys.executable, LAB / "pack.py", *scenarios, "--runs", *runs, "--into", into]
    run = subprocess.run(command, capture_output=True, text=True)
    lines = gzip.decompress(into.read_bytes()).splitlines() if into.exists() else []
    return run.stderr, [json.loads(line) for line in lines]


def write_case(folder, name, *runs):
    for number, steps in enumerate(runs):
        (folder / f"run{number}").mkdir(exist_ok=True)
        (folder / f"run{number}/{name}.json").write_text(json.dumps({"kubelet": "v1", "steps": steps}))
    (folder / f"{name}.yaml").write_text("steps: [{wait: 1}, {wait: 2}]")
    return folder / f"{name}.yaml"


@pytest.mark.parametrize(
    ("one", "other", "kept"),
    [
        ({"message": "a"}, {"message": "b"}, 2),
        ({"node": "a"}, {"node": "b"}, 1),
        ({"stuck": 1}, {"stuck": 1}, 2),
    ],
)
def test_a_case_is_kept_as_far_as_its_runs_agree(tmp_path, one, other, kept):
    _, (case,) = pack(tmp_path, write_case(tmp_path, "a", [{}, one], [{}, other]))
    assert case == {
        "name": "a",
        "scenario": {"steps": [{"wait": 1}, {"wait": 2}][:kept]},
        "recorded": {"kubelet": "v1", "steps": [{}, one][:kept]},
    }


def test_a_case_replaces_its_namesake_and_a_bad_one_changes_nothing(tmp_path):
    pack(tmp_path, write_case(tmp_path, "a", [{}, {}]), write_case(tmp_path, "b", [{}, {}]))
    _, cases = pack(tmp_path, write_case(tmp_path, "a", [{}, {"node": "new"}]))
    assert [(case["name"], case["recorded"]["steps"][1]) for case in cases] == [
        ("a", {"node": "new"}),
        ("b", {}),
    ]
    complaint, unchanged = pack(tmp_path, write_case(tmp_path, "b", [{}]))
    assert "has changed since it was recorded" in complaint and unchanged == cases


def test_a_new_file_has_the_usual_mode(tmp_path):
    scenario = write_case(tmp_path, "a", [{}, {}])
    pack(tmp_path, scenario)
    assert (tmp_path / "cases.jsonl.gz").stat().st_mode == scenario.stat().st_mode


@pytest.mark.lab
def test_a_pod_with_a_missing_claim_is_recorded_as_unscheduled(tmp_path):
    scenario = yaml.safe_load((LAB.parent / "examples/scenarios/devices.yaml").read_text())
    del scenario["objects"][-1]
    (tmp_path / "a.json").write_text(json.dumps(scenario | {"steps": scenario["steps"][1::-1]}))
    in_lab("record_devices.py", tmp_path / "a.json", "--out", tmp_path / "run")
    steps = json.loads((tmp_path / "run/a.json").read_text())["steps"]
    assert [step["node"] for step in steps] == [None, "n1"]


@pytest.mark.lab
@pytest.mark.parametrize(
    ("program", "kind"),
    [("record.py", "resize"), ("record.py", "topology"), ("record_devices.py", "devices")],
)
def test_the_lab_reproduces_a_recording(tmp_path, program, kind):
    quick = (case for case in load(kind) if not any(step.get("stuck") for step in case["recorded"]["steps"]))
    case = min(quick, key=lambda each: len(json.dumps(each["scenario"])))
    scenario = tmp_path / f"{case['name']}.json"
    scenario.write_text(json.dumps(case["scenario"]))
    in_lab(program, scenario, "--out", tmp_path / "run")
    assert pack(tmp_path, scenario) == ("", [case])
