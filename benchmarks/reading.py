"""Reading a large dump, against what `json.load` needs merely to parse it.

Run `python -m benchmarks.reading [NODES]`. The targets are for the full 5,000 nodes, which need 1 GB of
disk and 4 GB of memory. On a small dump, the interpreter itself counts for much of the peak.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.cluster_dump import FULL_SIZE, PODS_PER_NODE, write_dump
from benchmarks.timing import JSON_LOAD, Program, median_costs

MOST_CPU_RATIO = 0.4
MOST_MEMORY_RATIO = 0.4

_READING = Program(
    "from kubeallot.inputs.snapshots.files import read_snapshot",
    "kept = read_snapshot([path], progress=lambda done, total: None)",
)


def main(nodes: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "cluster.json")
        write_dump(dump, nodes)
        print(f"{nodes:,} nodes, {nodes * PODS_PER_NODE:,} pods, {dump.stat().st_size / 1e6:,.0f} MB")
        (base_seconds, base_peak), (seconds, peak) = median_costs([JSON_LOAD, _READING], dump)
    cpu, memory = seconds / base_seconds, peak / base_peak
    print(f"CPU: {seconds:.2f} s, {cpu:.2f} of json.load's {base_seconds:.2f} s (target {MOST_CPU_RATIO})")
    print(f"Peak: {peak:,.0f} MB, {memory:.2f} of its {base_peak:,.0f} MB (target {MOST_MEMORY_RATIO})")
    return int(cpu > MOST_CPU_RATIO or memory > MOST_MEMORY_RATIO)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else FULL_SIZE))
