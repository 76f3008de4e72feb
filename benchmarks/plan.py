"""Planning for a whole cluster, against what `json.load` needs merely to parse its dump.

Run `python -m benchmarks.plan [NODES]`. The full 5,000 nodes need 1 GB of disk and 4 GB of memory.
"""

import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.cluster_dump import FULL_SIZE, PODS_PER_NODE, App, apps, placement, pod_names, write_dump
from benchmarks.reading import measure

RESIZES_PER_NODE = 10
RUNS = 3
MOST_CPU_RATIO = 1.5
AIMED_CPU_RATIO = 1.0
MOST_MEMORY_RATIO = 0.6
# The cost of a node at the full size, over that at a tenth of it.
MOST_GROWTH = 1.25

_BASELINE = "import json", "kept = json.load(open(path, encoding='utf-8'))"
# The whole command: imports, reading both files, planning and writing the JSON.
_OURS = (
    "from contextlib import redirect_stdout",
    """
from kubeallot.cli.main import main
with open(path + '.plan', 'w') as answer, redirect_stdout(answer):
    assert main(['plan', path + '.csv', '-f', path, '-o', 'json']) in (0, 1)
""",
)


class _Summary(msgspec.Struct, rename="camel"):
    pods: int
    verdicts: dict[str, int]
    split_pods: int


class _Answer(msgspec.Struct):
    summary: _Summary


class Figures(NamedTuple):
    seconds_for_a_node: float
    # Over those of `json.load`.
    cpu: float
    memory: float


def write_recommendations(path: Path, nodes: int) -> None:
    """New CPU and memory requests, up or down, for whole workloads that have a third of the pods."""
    chance = random.Random(3)
    replicas = Counter(app for held in placement(nodes) for app in held)
    candidates = [app for app in apps(nodes) if app.kind != "DaemonSet"]
    chance.shuffle(candidates)
    rows, left = ["namespace,kind,name,container,cpu,memory,memory limit"], nodes * RESIZES_PER_NODE
    for app in candidates:
        if left <= 0:
            break
        left -= replicas[app]
        cpu, memory = (chance.choice((0.5, 0.7, 0.8, 1.25, 1.5, 2)) for _ in range(2))
        rows.append(f"{app.namespace},{app.kind},{app.name},app,{_sizes(app, cpu, memory)}")
    path.write_text("\n".join(rows) + "\n")


def write_sizes_for_pods(path: Path, nodes: int) -> None:
    """As many resizes, but with a row and a size of its own for each pod."""
    chance = random.Random(4)
    pods = [(app, name) for app, name in pod_names(nodes) if app.kind != "DaemonSet"]
    rows = ["namespace,pod,container,cpu,memory,memory limit"]
    for app, name in chance.sample(pods, nodes * RESIZES_PER_NODE):
        rows.append(
            f"{app.namespace},{name},app,{_sizes(app, chance.uniform(0.5, 1.8), chance.uniform(0.5, 1.8))}"
        )
    path.write_text("\n".join(rows) + "\n")


def _sizes(app: App, cpu_factor: float, memory_factor: float) -> str:
    request = int(app.memory_mib * memory_factor)
    return f"{int(app.cpu_milli * cpu_factor)}m,{request}Mi,{request * (1 if app.guaranteed else 2)}Mi"


def _best(statements: tuple[str, str], dump: Path) -> tuple[float, float]:
    """Single runs differ by a third on a shared host, and noise only ever adds time."""
    return min(measure(statements, dump) for _ in range(RUNS))


def compare(nodes: int, *writers: Callable[[Path, int], None]) -> list[Figures]:
    """One for each way to write the changes."""
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "cluster.json")
        write_dump(dump, nodes)
        print(f"{nodes:,} nodes, {nodes * PODS_PER_NODE:,} pods, {dump.stat().st_size / 1e6:,.0f} MB")
        base_seconds, base_peak = _best(_BASELINE, dump)
        print(f"  json.load: {base_seconds:.2f} s, {base_peak:,.0f} MB")
        for write in writers:
            write(Path(f"{dump}.csv"), nodes)
            seconds, peak = _best(_OURS, dump)
            summary = msgspec.json.decode(Path(f"{dump}.plan").read_bytes(), type=_Answer).summary
            verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in summary.verdicts.items())
            print(f"  plan: {seconds:.2f} s, {peak:,.0f} MB for {summary.pods:,} resizes")
            print(f"    {verdicts}; {summary.split_pods:,} split")
            figures.append(Figures(seconds / nodes, seconds / base_seconds, peak / base_peak))
    return figures


def main(nodes: int) -> int:
    (small,) = compare(nodes // 10, write_recommendations)
    large, by_pod = compare(nodes, write_recommendations, write_sizes_for_pods)
    growth = large.seconds_for_a_node / small.seconds_for_a_node
    print(f"CPU: {large.cpu:.2f} of json.load's (target {MOST_CPU_RATIO}, aim {AIMED_CPU_RATIO})")
    print(f"Peak memory: {large.memory:.2f} of its (target {MOST_MEMORY_RATIO})")
    print(f"CPU for a node: {growth:.2f} of that at a tenth of the size (target {MOST_GROWTH})")
    print(f"With a size for each pod: CPU {by_pod.cpu:.2f}, peak memory {by_pod.memory:.2f} (no target)")
    return int(large.cpu > MOST_CPU_RATIO or large.memory > MOST_MEMORY_RATIO or growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else FULL_SIZE))
