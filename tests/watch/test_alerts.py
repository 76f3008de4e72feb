"""The rules of deploy/alerts.yaml, run by Prometheus' own promtool."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.watch.scripted import Scans, node

RULES = Path(__file__).parents[2] / "deploy/alerts.yaml"
HEALTHY = {"kubeallot_watch_stale": "0x1600"}
# For each alert: a series, its values at each minute, a minute when it is silent, and one when it fires.
CASES = [
    ("ResizeStuck", 'kubeallot_oldest_open_resize_seconds{state="Deferred"}', "0+60x99", 55, 70),
    ("ResizeInfeasible", 'kubeallot_open_resizes{state="Infeasible",age="0s"}', "0x9 1x30", 20, 30),
    ("PodsPending", 'kubeallot_pending_pods{cause="NodeResourcesFit"}', "2x30", 10, 20),
    ("PodsRejected", 'kubeallot_rejected_pods{cause="OutOfcpu"}', "1x99", 60, 5),
    ("PodsRejected", 'kubeallot_rejected_pods{cause="OutOfcpu"}', "1x60 2x9", 55, 65),
    ("DevicesUnhealthy", 'kubeallot_unhealthy_devices{resource="example.com/gpu"}', "1x30", 5, 15),
    ("SizesDifferFromTemplate", "kubeallot_drifted_workloads", "1x1500", 600, 1450),
    (
        "PredictionsDiffer",
        'kubeallot_predictions_total{kind="resize",outcome="differed"}',
        "0x9 1x99",
        90,
        15,
    ),
    ("WatchStale", "kubeallot_watch_stale", "0x9 1x30", 12, 20),
    ("WatchStale", "kubeallot_watch_last_scan_timestamp_seconds", "0x30", 10, 20),
    ("WatchAbsent", "kubeallot_watch_stale", "0x9 stale", 15, 25),
]


def promtool(*arguments):
    if not shutil.which("promtool"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("promtool is not on PATH")
    run = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_each_alert_is_silent_and_then_fires(tmp_path):
    tests = []
    for alert, series, values, silent, firing in CASES:
        count = f'count(ALERTS{{alertname="Kubeallot{alert}",alertstate="firing"}}) or vector(0)'
        checks = [
            {"expr": count, "eval_time": f"{minute}m", "exp_samples": [{"labels": "{}", "value": expected}]}
            for minute, expected in ((silent, 0), (firing, 1))
        ]
        inputs = [{"series": name, "values": each} for name, each in (HEALTHY | {series: values}).items()]
        tests.append({"interval": "1m", "input_series": inputs, "promql_expr_test": checks})
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", tmp_path / "test.yaml")


def test_every_alert_has_a_case_and_reads_only_metrics_that_are_served():
    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    assert {each["alert"] for each in rules} == {f"Kubeallot{case[0]}" for case in CASES}
    scans = Scans(node())
    scans.lines()
    served = {family.name + "_total" * (family.type == "counter") for family in scans.families()}
    assert {name for each in rules for name in re.findall(r"kubeallot_\w+", each["expr"])} <= served
