"""The page of a plan for a whole cluster: its size, the cost of writing it, and how quick it is in Chromium.

Run `python -m benchmarks.report [NODES]`. The full 5,000 nodes need 1.5 GB of disk.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.cluster_dump import FULL_SIZE
from benchmarks.mixed_cluster import MixedCluster
from benchmarks.plan import sizes_for_workloads
from benchmarks.timing import RUNS, median_of
from kubeallot.inputs.changes.files import read_changes
from kubeallot.inputs.snapshots.files import collector_paused, read_snapshot
from kubeallot.questions.plan.maps import mapped_nodes
from kubeallot.questions.plan.planner import plan
from kubeallot.report.html.plan import plan_page
from kubeallot.report.html.render import render
from kubeallot.simulation.cluster import Cluster
from tests.browser import chromium, load

MOST_MEGABYTES = 10
MOST_SECONDS_TO_WRITE = 10
MOST_SECONDS_TO_FIRST_USE = 3
MOST_SECONDS_TO_RESPOND = 0.5


def write_page(path: Path, nodes: int) -> float:
    """Return the CPU seconds from the plan to the page."""
    generated, folder, changes = MixedCluster(nodes), path.with_suffix(""), path.with_suffix(".csv")
    generated.write(folder)
    changes.write_text(sizes_for_workloads(generated))
    cluster = Cluster(read_snapshot([str(folder)]))
    answer = plan(cluster, read_changes(str(changes)))
    print(f"{len(answer.nodes):,} nodes, {len(answer.results):,} results, {len(answer.steps):,} steps")

    def write() -> float:
        began = time.process_time()
        mapped = mapped_nodes(cluster, answer)
        with collector_paused():
            path.write_bytes(render(plan_page(answer, mapped)))
        return time.process_time() - began

    return median_of(write)


def browser_seconds(path: Path) -> dict[str, float]:
    """The CPU time of the tab's process for each thing that a reader does."""
    with chromium() as browser:
        tab = browser.new_page()
        session = tab.context.new_cdp_session(tab)
        session.send("Performance.enable")

        def spent() -> float:
            tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "ProcessTime")

        actions = {
            "First use": lambda: load(tab, path),
            "Filter the pods": lambda: tab.fill("#pods .filter", "memory service-001"),
            "Clear the filter": lambda: tab.fill("#pods .filter", ""),
            "Pick a namespace": lambda: tab.select_option("#pods .namespace", index=1),
            "Go back": lambda: tab.go_back(),
            "Sort by pod": lambda: tab.click("#pods th >> nth=0"),
            "Sort by node": lambda: tab.click("#pods th >> nth=1"),
            "Turn the page": lambda: tab.click("#pods .next >> nth=0"),
            "Open a row": lambda: tab.click("#pods .opener >> nth=0"),
        }
        seconds, before = {}, 0.0
        for name, action in actions.items():
            action()
            now = spent()
            seconds[name], before = now - before, now
    return seconds


def main(nodes: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "plan.html")
        figures = [("Writing", write_page(path, nodes), MOST_SECONDS_TO_WRITE, "CPU s")]
        figures.append(("Size", path.stat().st_size / 1e6, MOST_MEGABYTES, "MB"))
        runs = [browser_seconds(path) for _ in range(RUNS)]
        for name in runs[0]:
            seconds = statistics.median(run[name] for run in runs)
            target = MOST_SECONDS_TO_FIRST_USE if name == "First use" else MOST_SECONDS_TO_RESPOND
            figures.append((name, seconds, target, "CPU s"))
    for name, figure, target, unit in figures:
        print(f"{name}: {figure:.2f} {unit} (target {target})")
    return int(any(figure > target for _, figure, target, _ in figures))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else FULL_SIZE))
