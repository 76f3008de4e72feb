"""`drain` on a large cluster with budgets, spread constraints and anti-affinity: one node, and `--most`.

Run `python -m benchmarks.drain [NODES [POOLS]]`. The targets are for the full 5,000 nodes and 150,000 pods.
Each pool for `--most` has a tenth of the nodes. Figures are medians of CPU time after reading, over five
nodes and five pools, and each run starts without any index.
"""

import gc
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import kubeallot
from benchmarks.cluster_dump import FULL_SIZE, Plain, apps, objects, placement, write_objects
from benchmarks.timing import RUNS
from kubeallot.simulation.snapshot import Snapshot

ONE_DRAIN_SECONDS = 2.0
MOST_SECONDS = 60.0
_HOSTNAME = "kubernetes.io/hostname"
_ZONE = "topology.kubernetes.io/zone"


def _constraints(number: int, app: str) -> Plain:
    """A quarter of the workloads each: spread over zones, one pod a node, and that as a preference."""
    selector = {"labelSelector": {"matchLabels": {"app": app}}}
    term = selector | {"topologyKey": _HOSTNAME}
    spread = selector | {"maxSkew": 2, "topologyKey": _ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    preferred = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]
    }
    return (
        {"topologySpreadConstraints": [spread]},
        {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
        {"affinity": {"podAntiAffinity": preferred}},
        {},
    )[number % 4]


def constrained(nodes: int) -> Iterator[Plain]:
    """Every workload has a budget. Most allow one eviction at a time, and one in 200 allows none."""
    workloads = [each for each in apps(nodes) if each.kind != "DaemonSet"]
    added = {app.name: _constraints(number, app.name) for number, app in enumerate(workloads)}
    node_number = 0
    for item in objects(nodes):
        if item["kind"] == "Node":
            item["metadata"]["labels"]["pool"] = f"pool-{node_number % 10}"
            node_number += 1
        else:
            spec = item["spec"] if item["kind"] == "Pod" else item["spec"]["template"]["spec"]
            spec |= added.get(item["metadata"]["labels"]["app"], {})
        yield item
    replicas = Counter(app for held in placement(nodes) for app in held)
    for number, app in enumerate(workloads):
        allowed, pods = 0 if number % 200 == 199 else 2 if number % 3 == 0 else 1, replicas[app]
        counts = {"currentHealthy": pods, "desiredHealthy": pods - allowed, "expectedPods": pods}
        yield {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {
                "name": app.name,
                "namespace": app.namespace,
                "generation": 1,
                "resourceVersion": "1",
            },
            "spec": {"selector": {"matchLabels": {"app": app.name}}, "maxUnavailable": allowed},
            "status": counts | {"disruptionsAllowed": allowed, "observedGeneration": 1},
        }


def _timed(
    snapshot: Snapshot, ask: Callable[[kubeallot.Cluster], kubeallot.Drain]
) -> tuple[float, kubeallot.Drain]:
    began = time.process_time()
    answer = ask(kubeallot.Cluster(snapshot))
    return time.process_time() - began, answer


def main(nodes: int = FULL_SIZE, pools: int = RUNS) -> int:
    # The command runs with this setting.
    gc.set_threshold(50_000)
    with tempfile.TemporaryDirectory() as folder:
        write_objects(Path(folder, "cluster.json"), constrained(nodes))
        snapshot = kubeallot.load(Path(folder, "cluster.json")).snapshot
    names = sorted(snapshot.nodes)[:: nodes // 5]
    drains = [_timed(snapshot, lambda cluster, name=name: kubeallot.drain(cluster, name)) for name in names]  # type: ignore[misc]
    one = statistics.median(seconds for seconds, _ in drains)
    each = ", ".join(f"{answer.verdict} in {seconds:.2f} s" for seconds, answer in drains)
    print(
        f"One drain, of {len(snapshot.pods):,} pods: {one:.2f} s (target {ONE_DRAIN_SECONDS}); {each}",
        flush=True,
    )
    times = []
    for pool in range(pools):
        seconds, answer = _timed(snapshot, partial(kubeallot.drain, selector=f"pool=pool-{pool}", most=True))
        moved = sum(each.replacement_node is not None for each in answer.results)
        assert answer.removable, "no node can be removed"
        print(
            f"Of the {len(answer.nodes)} nodes of pool-{pool}, {len(answer.removable)} can go, and {moved:,} "
            f"pods move: {seconds:.1f} s",
            flush=True,
        )
        times.append(seconds)
    most = statistics.median(times)
    print(f"--most, median of {pools}: {most:.1f} s (target {MOST_SECONDS})")
    return int(one > ONE_DRAIN_SECONDS or most > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
