"""`why -A` on a large dump in which some pods are in trouble, against the time that reading the dump takes.

Run `python -m benchmarks.why [NODES]`. The target is for the full 5,000 nodes, with 150,000 pods of which
1,000 are in trouble. Both figures are the CPU time of a whole process, and the median of five runs.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec

from benchmarks.cluster_dump import FULL_SIZE, PODS_PER_NODE, Plain, objects, write_objects
from benchmarks.timing import RUNS

MOST_RATIO = 2.0
# Each workload in trouble has this many pods in it.
_PODS_PER_CAUSE = 20
_READ = "import sys, kubeallot; kubeallot.load(sys.argv[1])"
_NO_PREEMPTION = "preemption: 0/{0} nodes are available: {0} {1}."
_NOT_HELPFUL = "Preemption is not helpful for scheduling"


def _pending(pod: Plain, nodes: int, reason: str, preemption: str) -> None:
    del pod["spec"]["nodeName"]
    message = f"0/{nodes} nodes are available: {nodes} {reason}. " + _NO_PREEMPTION.format(nodes, preemption)
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    pod["status"] = {"phase": "Pending", "conditions": [condition]}


def _ask_for_cpu(pod: Plain, milli: int) -> None:
    container = pod["spec"]["containers"][0]
    for amounts in container["resources"].values():
        if "cpu" in amounts:
            amounts["cpu"] = f"{milli}m"


def _spoil(pod: Plain, cause: int, nodes: int, extra_milli: int) -> None:
    """Of five workloads, two have Pending pods, two have rejected ones, and one has Deferred resizes."""
    kind = cause % 5
    milli = (1000 if kind == 1 else 10_000 if kind == 4 else 12_000 + 1000 * (cause % 4)) + extra_milli
    short = f"Node didn't have enough resource: cpu, requested: {milli}, used: 12000, capacity: 15890"
    _ask_for_cpu(pod, milli)
    if kind == 1:
        pod["spec"]["nodeSelector"] = {"pool": f"retired-{cause}"}
        _pending(pod, nodes, "node(s) didn't match Pod's node affinity/selector", _NOT_HELPFUL)
    elif kind == 0:
        _pending(pod, nodes, "Insufficient cpu", "No preemption victims found for incoming pod")
    elif kind < 4:
        pod["status"] = {"phase": "Failed", "reason": "OutOfcpu", "message": f"Pod was rejected: {short}"}
    else:
        pod["metadata"]["generation"] = pod["status"]["observedGeneration"] = 2
        deferred = {"type": "PodResizePending", "status": "True", "reason": "Deferred", "message": short}
        pod["status"]["conditions"].append(deferred | {"observedGeneration": 2})


def in_trouble(nodes: int, all_distinct: bool) -> Iterator[Plain]:
    """The first pods of the first Deployments are in trouble, one for every five nodes."""
    spoiled: Counter[str] = Counter()
    for plain in objects(nodes):
        owner = plain["metadata"].get("ownerReferences", [{}])[0]
        is_due = plain["kind"] == "Pod" and owner["kind"] == "ReplicaSet" and spoiled.total() < nodes // 5
        if is_due and spoiled[owner["name"]] < _PODS_PER_CAUSE:
            spoiled[owner["name"]] += 1
            # The generator shares parts between a pod's spec and its status.
            plain = msgspec.json.decode(msgspec.json.encode(plain))
            _spoil(plain, len(spoiled) - 1, nodes, spoiled.total() if all_distinct else 0)
        yield plain


def _cpu_seconds(*arguments: str | Path) -> tuple[float, bytes]:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    output = subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, check=False).stdout
    return used() - before, output


def measure(nodes: int, *, all_distinct: bool) -> float:
    reading, answering = [], []
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "cluster.json")
        write_objects(dump, in_trouble(nodes, all_distinct))
        for _ in range(RUNS):
            reading.append(_cpu_seconds("-c", _READ, dump)[0])
            seconds, output = _cpu_seconds("-m", "kubeallot", "why", "-A", "-f", dump, "-o", "json")
            answering.append(seconds)
    findings = json.loads(output)["results"]
    pods = sum(len(each["pods"]) for each in findings)
    assert pods == nodes // 5, f"{pods} pods were found"
    read, answered = statistics.median(reading), statistics.median(answering)
    print(
        f"{nodes * PODS_PER_NODE:,} pods, {pods:,} in trouble: {len(findings)} findings, "
        f"{sum(bool(each['remedies']) for each in findings)} with remedies"
    )
    print(f"why -A: {answered:.2f} s, {answered / read:.2f} times the {read:.2f} s of reading")
    return answered / read


def main(nodes: int) -> int:
    print(f"With {_PODS_PER_CAUSE} pods to a cause (target: {MOST_RATIO} times)")
    ratio = measure(nodes, all_distinct=False)
    print("With a size of its own for each pod, so that each is a finding (no target)")
    measure(nodes, all_distinct=True)
    return int(ratio > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else FULL_SIZE))
