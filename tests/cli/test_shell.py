"""The program as a shell meets it: installed, completed, interrupted and cut off."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import kubeallot as library
from kubeallot.cli.main import COMMANDS
from tests.command_line import kubeallot
from tests.recorded import load, write_files
from tests.recorded_views import verdict_view

ROOT = Path(__file__).parents[2]
PROGRAM = [sys.executable, "-m", "kubeallot"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(command):
    run = kubeallot(command, "--help")
    assert run.status == 0
    assert f"kubeallot {command} " in run.out.partition("Example")[2]


def test_the_version_and_an_unknown_command():
    assert kubeallot("--version") == (0, f"kubeallot {library.__version__}\n", "")
    assert kubeallot("resise") == (2, "", 'error: command "resise" not found (did you mean resize?)\n')


@pytest.mark.parametrize(
    ("words", "offered"), [("kubeallot res", "resize"), ("kubeallot resize --memory-u", "--memory-usage")]
)
def test_completion(words, offered):
    asked = {"_KUBEALLOT_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    run = subprocess.run(PROGRAM, env=os.environ | asked, capture_output=True, text=True)
    assert run.stdout == f"plain,{offered}\n"


@pytest.mark.parametrize("form", ["table", "json"])
def test_a_closed_pipe_ends_quietly(form):
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run(
        [*PROGRAM, "status", "-f", ROOT / "examples/shop", "-o", form], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, b"")


def test_ctrl_c_ends_quietly(tmp_path):
    os.mkfifo(fifo := tmp_path / "dump.json")
    process = subprocess.Popen(
        [*PROGRAM, "status", "-f", fifo],
        stderr=subprocess.PIPE,
        # A test run in the background would hand down a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with fifo.open("w"):
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=60)
    assert (process.returncode, said.strip()) == (130, b"")


def test_the_wheel_runs_outside_the_checkout_under_both_names(tmp_path):
    def run(*command, **options):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", ROOT, check=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        "site",
        wheel,
        check=True,
    )
    shipped = {path.relative_to(tmp_path / "site") for path in (tmp_path / "site/kubeallot").rglob("*")}
    sources = {
        path.relative_to(ROOT / "src")
        for path in (ROOT / "src/kubeallot").rglob("*.*")
        if path.suffix != ".pyc"
    }
    assert sources | {Path("kubeallot/py.typed")} <= shipped
    case = load("snapshots-resize")[0]
    write_files(case["files"], tmp_path)
    for name in ("kubeallot", "kubectl-allot"):
        installed = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        answer = run(tmp_path / "site/bin" / name, *case["arguments"], "-o", "json", env=installed)
        assert verdict_view(json.loads(answer.stdout)["results"][0]) == verdict_view(case["expected"])


@pytest.mark.parametrize("arguments", [["resize"], ["status", "-o", "xml"], ["status", "-f", "missing"]])
def test_every_error_starts_alike(arguments):
    run = kubeallot(*arguments)
    assert (run.status, run.err.splitlines()[-1][:7]) == (2, "error: ")


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ("why -n shpo", 'Namespace "shpo" has no pods.'),
        ("why -n shop -l app=wbe", 'Namespace "shop" has no pod that matches the selector.'),
        ("status -l pool=none", "No node matches the selector."),
        ("why -n batch", ""),
        ("why node/node-a", ""),
    ],
)
def test_an_answer_about_nothing_says_so(arguments, warning, pytestconfig):
    run = kubeallot(*arguments.split(), "-f", pytestconfig.rootpath / "examples/shop")
    assert (run.status, run.err.strip().removeprefix("warning: ")) == (0, warning)
