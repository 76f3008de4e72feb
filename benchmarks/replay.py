"""Replaying a timeline that creates and then resizes many pods on one node.

Run `python -m benchmarks.replay [PODS]`.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import command, median_costs

PODS = 1000
# The cost of the table for all pods, over that for a tenth of them.
MOST_GROWTH = 15
MOST_MEGABYTES = 150


def scenario(pods: int) -> str:
    def spec(cpu: str) -> dict[str, object]:
        sizes = {"requests": {"cpu": cpu, "memory": "64Mi"}}
        return {"containers": [{"name": "app", "image": "app:1", "resources": sizes}]}

    names = [f"pod-{index}" for index in range(pods)]
    steps: list[object] = [{"create": {"metadata": {"name": name}, "spec": spec("10m")}} for name in names]
    steps += ({"resize": {"pod": name, "patch": {"spec": spec("20m")}}} for name in names)
    return json.dumps(
        {"node": {"machine": {"cpus": 256, "memory": "1Ti"}, "kubelet": {"maxPods": pods}}, "steps": steps}
    )


def main(pods: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.json"), Path(folder, "large.json")
        small.write_text(scenario(pods // 10))
        large.write_text(scenario(pods))
        asked = [(small, "table"), (large, "table"), (large, "json")]
        programs = [command("replay", path, "-o", form, output=Path(os.devnull)) for path, form in asked]
        tenth, table, whole = median_costs(programs, large)
    growth = table.cpu_seconds / tenth.cpu_seconds
    print(f"{pods:,} pods, as a table: {table.cpu_seconds:.1f} s, {table.peak_megabytes:.0f} MB")
    print(f"  {growth:.1f} times the time for a tenth of them (target {MOST_GROWTH})")
    print(f"As JSON: {whole.cpu_seconds:.1f} s, {whole.peak_megabytes:.0f} MB (target {MOST_MEGABYTES})")
    return int(growth > MOST_GROWTH or whole.peak_megabytes > MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else PODS))
