"""Runs a program in the lab."""

import subprocess
import sys
from pathlib import Path

LAB = Path(__file__).parents[2] / "lab"
KUBEALLOT = Path(sys.executable).with_name("kubeallot")


def in_lab(program, *arguments):
    run = subprocess.run([LAB / "lab", program, *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout
