"""From a scenario to a line of recordings."""

import gzip
import json
import subprocess
import sys

import pytest
import yaml

from lab.snapshot_cases import snapshot_cases
from tests.command_line import kubeallot
from tests.lab.running import LAB, in_lab
from tests.recorded import FOLDER, load, write_files


def pack(folder, *scenarios):
    runs, into = sorted(folder.glob("run*")), folder / "cases.jsonl.gz"
    command = [sys.executable, LAB / "pack.py", *scenarios, "--runs", *runs, "--into", into]
    run = subprocess.run(command, capture_output=True, text=True)
    return run.stderr, lines_of(into) if into.exists() else []


def lines_of(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def write_case(folder, name, *runs):
    for number, steps in enumerate(runs):
        (folder / f"run{number}").mkdir(exist_ok=True)
        (folder / f"run{number}/{name}.json").write_text(json.dumps({"kubelet": "v1.35.6", "steps": steps}))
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
        "release": "1.35.6",
        "scenario": {"steps": [{"wait": 1}, {"wait": 2}][:kept]},
        "recorded": {"kubelet": "v1.35.6", "steps": [{}, one][:kept]},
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


def test_only_the_schedulers_answers_that_agree_are_kept(tmp_path):
    for number, middle in enumerate("ab"):
        questions = [{"pod": number, "expected": {"best": [node]}} for node in ("x", middle, "z")]
        result = {"scheduler": "v1.34.3", "snapshot": {"run": number}, "questions": questions}
        write_files({f"run{number}/a.json": json.dumps(result)}, tmp_path)
    (tmp_path / "a.yaml").write_text("{questions: [1, 2, 3], config: {profiles: []}}")
    _, (case,) = pack(tmp_path, tmp_path / "a.yaml")
    assert case == {
        "name": "a",
        "release": "1.34.3",
        "config": {"profiles": []},
        "snapshot": {"run": 0},
        "questions": [{"pod": 0, "expected": {"best": [node]}} for node in "xz"],
    }


@pytest.mark.parametrize(("command", "kinds"), [("resize", ["resize"]), ("fit", ["resize", "topology"])])
def test_a_timeline_gives_the_snapshot_cases_that_were_recorded_with_it(command, kinds):
    recorded = {case["name"]: case for case in load(f"snapshots-{command}") if "release" not in case}
    dump = {"node": {"metadata": {"name": "n-0"}}, "pods": [], "checkpoints": {}}
    compared = 0
    for timeline in (case for kind in kinds for case in load(kind)):
        dumps = {"configz": {}, "steps": [dump] * len(timeline["recorded"]["steps"])}
        for made in snapshot_cases(timeline, dumps, command):
            if same := recorded.get(made["name"]):
                compared += 1
                assert (made["arguments"], made["expected"]) == (same["arguments"], same["expected"])
    assert compared > 30


def test_snapshot_cases_need_the_dumps(tmp_path):
    complaint, cases = pack(tmp_path, write_case(tmp_path, "a", [{}, {}]), "--snapshots", "fit")
    assert "record.py --dumps" in complaint and cases == []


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
    assert pack(tmp_path, scenario) == ("", [{"release": "1.34.3"} | case])


@pytest.mark.lab
def test_the_lab_reproduces_the_schedulers_answers(tmp_path):
    subprocess.run([sys.executable, "-m", "lab.scheduling_cases", tmp_path], cwd=LAB.parent, check=True)
    scenario = tmp_path / "rule-nominated.json"
    in_lab("record_scheduling.py", scenario, "--out", tmp_path / "run")
    _, (again,) = pack(tmp_path, scenario)
    recorded = next(
        c for c in lines_of(FOLDER / "1.34/scheduling-lab.jsonl.gz") if c["name"] == scenario.stem
    )
    assert again["questions"] == recorded["questions"]


@pytest.mark.lab
def test_kubeallot_agrees_with_fresh_snapshot_cases(tmp_path, monkeypatch):
    scenario = tmp_path / "a.json"
    timeline = next(case for case in load("resize") if case["name"] == "rule-deferred-until-room")
    scenario.write_text(json.dumps(timeline["scenario"]))
    in_lab("record.py", scenario, "--out", tmp_path / "run", "--dumps")
    for command in ("resize", "fit"):
        _, cases = pack(tmp_path, scenario, "--snapshots", command)
    assert {case["arguments"][0] for case in cases} == {"resize", "fit"}
    for case in cases:
        write_files(case["files"], tmp_path / case["name"])
        monkeypatch.chdir(tmp_path / case["name"])
        (result,) = kubeallot(*case["arguments"], "-o", "json").json["results"]
        assert (result["verdict"], result["message"]) == (
            case["expected"]["verdict"],
            case["expected"]["message"],
        )
