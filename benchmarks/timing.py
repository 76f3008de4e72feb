"""How every benchmark measures: the median of five runs."""

import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

RUNS = 5

_PROGRAM = """
import os, resource, sys, time
{}
path, start = sys.argv[1], time.process_time()
{}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.process_time() - start, peak, flush=True)
os._exit(0)
"""


class Cost(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float


class Program(NamedTuple):
    """Python statements, of which only `timed` are timed. Both can read the variable `path`."""

    setup: str
    timed: str


JSON_LOAD = Program("import json", "kept = json.load(open(path, encoding='utf-8'))")


def command(*arguments: object, output: Path) -> Program:
    """Return the whole of a kubeallot command, with its imports."""
    return Program(
        "from contextlib import redirect_stdout",
        "from kubeallot.cli.main import main\n"
        f"with open({str(output)!r}, 'w') as answer, redirect_stdout(answer):\n"
        f"    assert main({list(map(str, arguments))!r}) in (0, 1)",
    )


def median_of(run: Callable[..., float], *arguments: object) -> float:
    return statistics.median(run(*arguments) for _ in range(RUNS))


def medians_of(run: Callable[..., Sequence[float]], *arguments: object) -> list[float]:
    """Return the median of each figure that a run gives."""
    return list(map(statistics.median, zip(*(run(*arguments) for _ in range(RUNS)), strict=True)))


def cost_of(program: Program, path: Path) -> Cost:
    """Run it once, in a process of its own."""
    output = subprocess.check_output([sys.executable, "-c", _PROGRAM.format(*program), path])
    seconds, peak = map(float, output.split())
    return Cost(seconds, peak / 1e6)


def median_costs(programs: Sequence[Program], path: Path) -> list[Cost]:
    """The programs take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [[cost_of(each, path) for each in programs] for _ in range(RUNS)]
    return [Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]
