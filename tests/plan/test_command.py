"""`kubeallot plan` on snapshots."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.builders import pod, simulated, write_dump
from tests.command_line import kubeallot

EXAMPLES = Path(__file__).parents[2] / "examples"
SHOP = "-f", EXAMPLES / "shop"
SIZES = EXAMPLES / "recommendations/sizes.csv"


def test_json_has_results_steps_summary_and_capacity():
    run = kubeallot("plan", SIZES, *SHOP, "-o", "json")
    answer = run.json
    assert run.status == 0 and list(answer) == [
        "summary",
        "results",
        "steps",
        "nodes",
        "skipped",
        "pendingPods",
        "hpas",
    ]
    assert [each["verdict"] for each in answer["results"]] == ["Accepted"] * 6
    assert [each["number"] for each in answer["steps"]] == list(range(1, 8))
    first = answer["nodes"][0]
    assert (first["name"], first["before"]["free"]["cpu"], first["after"]["free"]["cpu"]) == (
        "node-a",
        "720m",
        "820m",
    )


def test_a_folder_is_read_and_what_does_not_go_through_exits_with_1():
    run = kubeallot("plan", SIZES.parent, *SHOP, "-o", "wide")
    assert run.status == 1 and "A later change overrules" in run.out and "cj/cleanup" in run.out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((), "Give files of CHANGES, or --vpa"),
        (("--vpa",), "no VerticalPodAutoscaler was found"),
        (("missing.csv",), "missing.csv: no such file"),
        ((SIZES, "--apply", "--yes"), "--apply changes a live cluster"),
        ((SIZES, "--apply", "--script"), "exclude each other"),
    ],
)
def test_bad_usage(arguments, complaint):
    run = kubeallot("plan", *arguments, *SHOP)
    assert (run.status, run.out) == (2, "") and complaint in run.err


def run_script(script, folder):
    """The arguments of each call of a kubectl that only takes notes."""
    fake = folder / "kubectl"
    fake.write_text("#!/bin/sh\nprintf '%s\\0' \"$@\" >>calls; printf '\\0' >>calls\n")
    fake.chmod(0o755)
    path = f"{folder}{os.pathsep}{os.defpath}"
    subprocess.run(["sh", "-c", script], cwd=folder, env={"PATH": path}, check=True)
    return [call.split("\0") for call in (folder / "calls").read_text().split("\0\0")[:-1]]


def test_the_script_waits_and_names_stay_text(tmp_path):
    odd = "--a'; touch pwned\n$(touch pwned) \x1b[31m"
    owner = {"ownerReferences": [{"kind": "StatefulSet", "name": "set", "controller": True}]}
    pods = pod(odd, "3 1Gi", metadata=owner), pod("b", "1 3Gi"), pod("c\ntouch pwned", "0 0", metadata=owner)
    dump = write_dump(tmp_path / "dump.json", simulated(*pods))
    table = tmp_path / "sizes.csv"
    table.write_text("name,cpu,memory\nsts/set,1,3Gi\nb,3,1Gi\n")
    script = kubeallot("plan", table, "-f", dump, "--script", "--context", "it's").out
    calls = run_script(script, tmp_path)
    assert {(call[0], call[3]) for call in calls} == {("--context=it's", "--namespace=default")}
    assert [call[1:3] for call in calls] == [
        [verb, f"pod/{name}"] for name in ("b", odd, "b") for verb in ("patch", "get")
    ]
    assert json.loads(calls[0][-1])["spec"]["containers"][0]["resources"] == {"requests": {"memory": "1Gi"}}
    assert "# Left out (Refused): kubectl patch" in script and not (tmp_path / "pwned").exists()
    assert "\x1b" not in kubeallot("plan", table, "-f", dump, "-o", "wide").out
