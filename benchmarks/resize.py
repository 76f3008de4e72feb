"""One resize decision on a full node, and `kubeallot resize` from the start of its process."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from msgspec.structs import replace

import kubeallot
from benchmarks.timing import median_of
from kubeallot import AllocationManager, Node, Pod, from_plain

PODS = 110
DECISIONS = 20 * PODS
EXAMPLE = Path(__file__).parent.parent / "examples" / "shop"


def running_pod(index: int, cpu: str, generation: int) -> Pod:
    def sizes(cpu: str) -> dict[str, dict[str, str]]:
        return {"requests": {"cpu": cpu, "memory": "256Mi"}, "limits": {"memory": "512Mi"}}

    containers = [{"name": "app", "resources": sizes(cpu)}, {"name": "proxy", "resources": sizes("50m")}]
    statuses = [
        {"name": name, "allocatedResources": sizes(size)["requests"], "resources": sizes(size)}
        for name, size in (("app", "200m"), ("proxy", "50m"))
    ]
    metadata = {"name": f"p{index}", "uid": f"p{index}", "generation": generation}
    status = {"phase": "Running", "qosClass": "Burstable", "containerStatuses": statuses}
    return from_plain({"metadata": metadata, "spec": {"containers": containers}, "status": status}, Pod)


def decision_microseconds(cpu: str, expected: str) -> float:
    """Return the median time from an update to its outcome, with store, conditions, event and metrics."""
    room = {"cpu": "32", "memory": "128Gi", "pods": str(PODS)}
    node = from_plain({"metadata": {"name": "n"}, "status": {"allocatable": room, "capacity": room}}, Node)
    manager = AllocationManager(node)
    small = [running_pod(index, "200m", 1) for index in range(PODS)]
    large = [running_pod(index, cpu, 2) for index in range(PODS)]
    assert not manager.add_pods(small)
    times = []
    for round_ in range(DECISIONS):
        before, after = small[round_ % PODS], large[round_ % PODS]
        began = time.perf_counter()
        manager.update_pod(after)
        times.append(time.perf_counter() - began)
        assert manager.conditions(after.uid)[0].reason == expected
        manager.update_pod(replace(before, metadata=replace(before.metadata, generation=3)))
        manager.retry()
    return statistics.median(times) * 1e6


def start_seconds() -> float:
    command = [
        sys.executable,
        "-m",
        kubeallot.__name__,
        "resize",
        "web-0",
        "-n",
        "shop",
        "--cpu",
        "2",
        "-f",
        EXAMPLE,
    ]
    began = time.perf_counter()
    run = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    assert "Remedy" in run.stdout, run.stderr
    return seconds


def main() -> int:
    figures = [
        (f"accepted resize, {PODS} pods", median_of(decision_microseconds, "300m", ""), 100, "µs"),
        (f"deferred resize, {PODS} pods", median_of(decision_microseconds, "8", "Deferred"), 100, "µs"),
        ("resize on the example, with remedies", median_of(start_seconds), 0.3, "s"),
    ]
    for title, value, target, unit in figures:
        print(f"{title}: {value:.3g} {unit}, target {target} {unit}{'' if value < target else ': MISSED'}")
    return 0 if all(value < target for _, value, target, _ in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
