"""Admission on machines with many NUMA nodes, where the kubelet's own search takes seconds.

Run `python -m benchmarks.topology`. Each figure is the CPU time of the slowest admission.
"""

import sys
import time
from typing import Any

from benchmarks.timing import median_of
from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.node_block import parse_node_block

GPU = "example.com/gpu"
# CPUs, GiB of memory, GiB of huge pages and GPUs. A node has 32, 48, 16 and 2. Most of these need more
# nodes for one resource than for another, so that no hint is preferred and every combination counts.
SIZES = [(4, 8, 2, 1), (40, 8, 2, 1), (4, 60, 2, 1), (8, 8, 20, 1), (70, 100, 4, 3)]


def managers(nodes: int, **kubelet: Any) -> ResourceManagers:
    block = parse_node_block(
        {
            "machine": {
                "cpus": 32 * nodes,
                "sockets": 1,
                "threadsPerCore": 2,
                "numa": [{"memory": "64Gi", "hugepages": {"1Gi": 16}}] * nodes,
            },
            "kubelet": {
                "cpuManagerPolicy": "static",
                "reservedSystemCPUs": "0",
                "memoryManagerPolicy": "Static",
                "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}],
                "topologyManagerPolicy": "best-effort",
                "topologyManagerPolicyOptions": {"max-allowable-numa-nodes": "64"},
                **kubelet,
            },
            "devices": {GPU: [{"id": f"gpu{index}", "numa": index // 2} for index in range(2 * nodes)]},
        }
    )
    return ResourceManagers(block.machine, block.config, Release.of(), block.devices)


def pod(cpus: int, memory: int, pages: int, gpus: int) -> Pod:
    amounts = {"cpu": cpus, "memory": f"{memory}Gi", "hugepages-1Gi": f"{pages}Gi", GPU: gpus}
    container = {"name": "app", "resources": {"requests": amounts, "limits": amounts}}
    return from_plain({"metadata": {"uid": "a"}, "spec": {"containers": [container]}}, Pod)


def slowest_admission(empty: ResourceManagers, sizes: list[tuple[int, int, int, int]]) -> float:
    """On an empty machine, where the lists of hints are longest."""
    seconds = []
    for size in sizes:
        node, candidate = empty.copy(), pod(*size)
        start = time.process_time()
        refusal = node.admit(candidate, ()).refusal
        seconds.append(time.process_time() - start)
        if refusal:
            raise RuntimeError(f"{size} was rejected: {refusal.message}")
    return max(seconds)


def slowest_distribution(nodes: int) -> float:
    """Every NUMA node has another number of free CPUs, so no two combinations are alike."""
    uneven = managers(
        nodes,
        cpuManagerPolicyOptions={"distribute-cpus-across-numa": "true"},
        reservedSystemCPUs=",".join(f"{16 * node}-{16 * node + node}" for node in range(nodes)),
        memoryManagerPolicy="None",
        topologyManagerPolicy="none",
    )
    return slowest_admission(uneven, [(cpus, 1, 0, 0) for cpus in range(3, 20 * nodes, 13)])


def refusal(nodes: int) -> float:
    start = time.process_time()
    try:
        managers(nodes)
    except InputError:
        return time.process_time() - start
    raise RuntimeError(f"{nodes} NUMA nodes were not refused")


def main() -> int:
    most = 16
    figures = [
        (
            "CPU, memory, huge pages and GPUs on 8 NUMA nodes",
            median_of(slowest_admission, managers(8), SIZES),
            0.05,
        ),
        (f"The same on {most}", median_of(slowest_admission, managers(most), SIZES), 2),
        ("distribute-cpus-across-numa on 8", median_of(slowest_distribution, 8), 0.05),
        (f"The same on {most}", median_of(slowest_distribution, most), 2),
        ("Refusing 64", median_of(refusal, 64), 0.05),
    ]
    for what, seconds, target in figures:
        print(f"{what}: {seconds * 1000:.1f} ms (target {target * 1000:.0f})")
    return int(any(seconds > target for _, seconds, target in figures))


if __name__ == "__main__":
    sys.exit(main())
