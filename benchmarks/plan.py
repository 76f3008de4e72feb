"""Planning for a whole cluster, against what `json.load` needs merely to parse its dump; and for a full node.

Run `python -m benchmarks.plan [NODES] [--part PART]`. The part `workloads` has NODES nodes, `pods` has a
fifth of them, and `node` has one. The full 5,000 nodes need 1.5 GB of disk and 4 GB of memory.
"""

import argparse
import random
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from benchmarks.cluster_dump import FULL_SIZE, App, node_object, pod_name, workloads_and_pods, write_objects
from benchmarks.mixed_cluster import DUMP, MixedCluster
from benchmarks.timing import JSON_LOAD, command, median_costs

RESIZES_PER_NODE = 10
MOST_CPU_RATIO = 1.5
AIMED_CPU_RATIO = 1.0
MOST_MEMORY_RATIO = 0.5
FULL_NODE = 110
MOST_SECONDS_FOR_FULL_NODE = 1.0
# The cost of ten times the pods on one node, over that of the full node.
MOST_GROWTH = 15
_HEADER = "namespace,kind,name,container,cpu,memory,memory limit"


class _Summary(msgspec.Struct, rename="camel"):
    pods: int
    verdicts: dict[str, int]
    split_pods: int
    held_back: int


class _Answer(msgspec.Struct):
    summary: _Summary


def sizes_for_workloads(cluster: MixedCluster) -> str:
    """Return new CPU and memory requests, up or down, for whole workloads that have a third of the pods."""
    chance = random.Random(3)
    candidates = [app for app in cluster.homes if app.kind != "DaemonSet"]
    chance.shuffle(candidates)
    rows, left = [_HEADER], cluster.nodes * RESIZES_PER_NODE
    while left > 0:
        app = candidates.pop()
        left -= len(cluster.homes[app])
        rows.append(_row(app, app.kind, app.name, lambda: chance.choice((0.5, 0.7, 0.8, 1.25, 1.5, 2))))
    return "\n".join(rows) + "\n"


def sizes_for_pods(cluster: MixedCluster) -> str:
    """Return as many resizes, but with a row and a size of its own for each pod."""
    chance = random.Random(4)
    pods = [(app, name) for app, name in cluster.pods() if app.kind != "DaemonSet"]
    chosen = chance.sample(pods, cluster.nodes * RESIZES_PER_NODE)
    return "\n".join(
        [_HEADER, *(_row(app, "Pod", name, lambda: chance.uniform(0.5, 1.8)) for app, name in chosen)]
    )


def _row(app: App, kind: str, name: str, factor: Callable[[], float]) -> str:
    cpu, memory = int(app.cpu_milli * factor()), int(app.memory_mib * factor())
    return f"{app.namespace},{kind},{name},app,{cpu}m,{memory}Mi,{memory * (1 if app.guaranteed else 2)}Mi"


def _described(answer: Path) -> str:
    summary = msgspec.json.decode(answer.read_bytes(), type=_Answer).summary
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in summary.verdicts.items())
    return (
        f"{summary.pods:,} resizes: {verdicts}; {summary.split_pods:,} split, {summary.held_back:,} held back"
    )


def meets_ratios(nodes: int, sizes_of: Callable[[MixedCluster], str], title: str) -> bool:
    cluster = MixedCluster(nodes)
    with tempfile.TemporaryDirectory() as name:
        folder, changes, answer = Path(name, "cluster"), Path(name, "sizes.csv"), Path(name, "answer")
        cluster.write(folder)
        changes.write_text(sizes_of(cluster))
        replicas = [len(each) for each in cluster.homes.values()]
        print(
            f"{title}: {nodes:,} nodes, {sum(replicas):,} pods, {len(replicas):,} workloads with a median of "
            f"{statistics.median(replicas):g} replicas, {(folder / DUMP).stat().st_size / 1e6:,.0f} MB"
        )
        plan = command("plan", changes, "-f", folder, "-o", "json", output=answer)
        base, ours = median_costs([JSON_LOAD, plan], folder / DUMP)
        print(f"  {_described(answer)}")
    cpu, memory = ours.cpu_seconds / base.cpu_seconds, ours.peak_megabytes / base.peak_megabytes
    targets = f"target {MOST_CPU_RATIO}, aim {AIMED_CPU_RATIO}"
    print(f"  CPU: {ours.cpu_seconds:.1f} s, {cpu:.2f} of json.load's {base.cpu_seconds:.1f} s ({targets})")
    peaks = f"{ours.peak_megabytes:,.0f} MB, {memory:.2f} of its {base.peak_megabytes:,.0f} MB"
    print(f"  Peak memory: {peaks} (target {MOST_MEMORY_RATIO})", flush=True)
    return cpu <= MOST_CPU_RATIO and memory <= MOST_MEMORY_RATIO


def seconds_for_one_node(pods: int) -> float:
    """The node has 2% of its CPU and memory free, and every pod gets a size of its own."""
    chance = random.Random(5)
    apps = [
        App("Deployment", "team", f"service-{number}", chance.randint(50, 250), chance.randint(200, 900))
        for number in range(pods)
    ]
    node = node_object(0)
    node["status"]["capacity"] = node["status"]["allocatable"] = {
        "cpu": f"{int(1.02 * sum(app.cpu_milli for app in apps))}m",
        "memory": f"{int(1.02 * sum(app.memory_mib for app in apps))}Mi",
        "pods": str(pods),
    }
    rows = (_row(app, "Pod", pod_name(app, 0), lambda: chance.uniform(0.5, 1.8)) for app in apps)
    with tempfile.TemporaryDirectory() as name:
        dump, changes, answer = Path(name, DUMP), Path(name, "sizes.csv"), Path(name, "answer")
        write_objects(dump, [node, *workloads_and_pods({app: [0] for app in apps})])
        changes.write_text("\n".join([_HEADER, *rows]))
        (cost,) = median_costs([command("plan", changes, "-f", dump, "-o", "json", output=answer)], dump)
        print(f"One node, {_described(answer)}: {cost.cpu_seconds:.2f} s")
    return cost.cpu_seconds


def meets_node_targets() -> bool:
    full, tenfold = seconds_for_one_node(FULL_NODE), seconds_for_one_node(10 * FULL_NODE)
    print(f"  The target for the first is {MOST_SECONDS_FOR_FULL_NODE} s.")
    print(f"  The second takes {tenfold / full:.1f} times as long (target {MOST_GROWTH}).", flush=True)
    return full < MOST_SECONDS_FOR_FULL_NODE and tenfold <= MOST_GROWTH * full


def main() -> int:
    parts: dict[str, Callable[[int], bool]] = {
        "node": lambda _: meets_node_targets(),
        "pods": lambda nodes: meets_ratios(nodes // 5, sizes_for_pods, "A size for each pod"),
        "workloads": lambda nodes: meets_ratios(nodes, sizes_for_workloads, "A size for each workload"),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", nargs="?", type=int, default=FULL_SIZE)
    parser.add_argument("--part", action="append", choices=parts, help="The default is every part.")
    options = parser.parse_args()
    met = [parts[name](options.nodes) for name in options.part or parts]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
