"""Printing a recorded case."""

import json
import subprocess
import sys

import yaml

from tests.lab.running import LAB
from tests.recorded import FOLDER, load


def show(file, *arguments):
    command = [sys.executable, LAB / "show.py", *arguments, "--in", FOLDER / file]
    return subprocess.run(command, capture_output=True, text=True)


def first_case(kind, file):
    name = show(file).stdout.splitlines()[0].split("\t")[1]
    shown = yaml.safe_load(show(file, name).stdout)
    return [case for case in load(kind) if case["name"] == name], shown


def test_each_step_stands_beside_its_result():
    cases, shown = first_case("resize", "1.34/resize.jsonl.gz")
    results = [step.pop("recorded") for step in shown["steps"]]
    assert (shown["steps"], results) in [(c["scenario"]["steps"], c["recorded"]["steps"]) for c in cases]


def test_the_json_in_a_snapshots_files_is_decoded():
    cases, shown = first_case("snapshots-resize", "1.34/snapshots-resize.jsonl.gz")
    path = "snapshot/nodes/node-1/allocated_pods_state"
    assert shown["files"][path]["data"] in [json.loads(json.loads(c["files"][path])["data"]) for c in cases]


def test_a_misspelt_name_gets_suggestions():
    run = show("1.34/scheduling-lab.jsonl.gz", "rule-nominted")
    assert run.returncode == 1 and "Similar names: rule-nominated" in run.stderr
