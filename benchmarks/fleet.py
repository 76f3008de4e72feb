"""One fleet process against a real API server: 1,000 nodes, and 10,000 pods started and then resized.

Run `python -m benchmarks.fleet` on Linux, with etcd and kube-apiserver on PATH. Leases cost CPU time by
the second, so their part of a pod's cost grows on a slow API server; it is shown both ways. The real
kubelet runs in the lab, which needs root; without that it is left out.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import uvloop

from benchmarks.fleet_churn import PINNING, PLAIN, churn
from benchmarks.timing import RUNS
from kubeallot.api.meta import parse_time
from kubeallot.client.rest.client import STRATEGIC_PATCH, Client
from kubeallot.client.rest.failures import persist, together
from kubeallot.client.rest.watch import Watch
from kubeallot.fleet.control_plane import ControlPlane
from kubeallot.fleet.node_leases import DURATION_SECONDS, LEASES
from kubeallot.fleet.tracked_pod import PodVersion

MB = 1e6
MOST_MEGABYTES = 300
MOST_MILLISECONDS = 2
MOST_GROWTH_MEGABYTES = 2
PODS_PER_NODE = 10
AT_ONCE = 24
REST_SECONDS = 10
LATENCY_SAMPLES = 100
PODS = "/api/v1/namespaces/default/pods"
HERE = Path(__file__).parent

# What, how much, and the target if there is one.
Figure = tuple[str, float, float | None]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory(pid: int, key: str) -> int:
    return int(re.findall(rf"{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024


class Witness:
    """Watches a collection, and hands every version of every object to `changed`."""

    def __init__(self, changed: Callable[[msgspec.Raw], None]) -> None:
        self.changed = self.deleted = changed

    async def listed(self, objects: AsyncIterator[msgspec.Raw]) -> None:
        async for data in objects:
            self.changed(data)


class Load:
    """A tenth of the nodes pin, and there a fifth of the pods have CPUs of their own."""

    def __init__(self, client: Client, nodes: int) -> None:
        self.client = client
        self.nodes = [f"pinning-{n}" for n in range(nodes // 10)] + [
            f"plain-{n}" for n in range(nodes - nodes // 10)
        ]
        self.count = nodes * PODS_PER_NODE
        # The generation that each pod is awaited at.
        self.awaited: dict[str, tuple[int, asyncio.Future[None]]] = {}
        self.renewed: dict[str, float] = {}
        self.longest_gap = 0.0

    def see_pod(self, data: msgspec.Raw) -> None:
        seen = PodVersion.of(data)
        name, status = seen.metadata.name, seen.api_status
        is_resizing = any(each.type.startswith("PodResize") for each in status.conditions)
        if name in self.awaited and status.observed_generation >= self.awaited[name][0]:
            if status.phase == "Failed" or any(each.type == "PodResizePending" for each in status.conditions):
                self.awaited.pop(name)[1].set_exception(RuntimeError(f"{name}: {status}"))
            elif status.phase == "Running" and not is_resizing:
                self.awaited.pop(name)[1].set_result(None)

    def see_lease(self, data: msgspec.Raw) -> None:
        lease = msgspec.json.decode(data)
        name, renewed = lease["metadata"]["name"], parse_time(lease["spec"]["renewTime"])
        self.longest_gap = max(self.longest_gap, renewed - self.renewed.get(name, renewed))
        self.renewed[name] = renewed

    def is_pinned(self, number: int) -> bool:
        return self.nodes[number % len(self.nodes)].startswith("pinning") and number < 2 * len(self.nodes)

    async def create(self, number: int) -> None:
        sizes = {"cpu": "2" if self.is_pinned(number) else "250m", "memory": "512Mi"}
        app = {"name": "app", "image": "app:1", "resources": {"requests": sizes, "limits": sizes}}
        spec = {"nodeName": self.nodes[number % len(self.nodes)], "containers": [app]}
        if spec["nodeName"].startswith("pinning") and not self.is_pinned(number):
            del app["resources"]["limits"]
        metadata = {"name": f"pod-{number}", "labels": {"app": "load"}}
        await self._until_settled(number, 1, "POST", PODS, {"metadata": metadata, "spec": spec})

    async def resize(self, number: int, generation: int = 2) -> None:
        sizes = {"cpu": f"{200 + 50 * generation}m"}
        is_guaranteed = self.nodes[number % len(self.nodes)].startswith("plain")
        resources = {"requests": sizes} | ({"limits": sizes} if is_guaranteed else {})
        patch = {"spec": {"containers": [{"name": "app", "resources": resources}]}}
        await self._until_settled(
            number, generation, "PATCH", f"{PODS}/pod-{number}/resize", patch, STRATEGIC_PATCH
        )

    async def _until_settled(self, number: int, generation: int, *request: Any) -> None:
        settled = asyncio.get_running_loop().create_future()
        self.awaited[f"pod-{number}"] = generation, settled
        await persist(lambda: self.client.request(*request))
        await asyncio.wait_for(settled, 300)


class Meter:
    """Runs the load, and keeps the figures."""

    def __init__(self, plane: ControlPlane, pid: int, url: str) -> None:
        self.figures: list[Figure] = []
        self.pods = 0
        self.milliseconds = 0.0
        self._pids = [pid, *(plane.processes[name].pid for name in ("kube-apiserver", "etcd"))]
        self._url = url
        self._at_rest = 0.0

    def _cpu_milliseconds(self, since: Sequence[float] = (0, 0, 0)) -> list[float]:
        return [cpu_seconds(pid) * 1000 - was for pid, was in zip(self._pids, since, strict=True)]

    async def rest(self) -> None:
        await asyncio.sleep(REST_SECONDS)
        before = self._cpu_milliseconds()
        await asyncio.sleep(REST_SECONDS)
        ours, server, _ = (each / REST_SECONDS for each in self._cpu_milliseconds(before))
        self._at_rest = ours
        self.figures += [
            ("CPU ms a second for the leases alone: the fleet", ours, None),
            ("  kube-apiserver", server, None),
        ]

    async def bulk(self, what: str, numbers: Sequence[int], act: Callable[[int], Awaitable[None]]) -> None:
        began, before, remaining = time.monotonic(), self._cpu_milliseconds(), iter(numbers)

        async def work() -> None:
            for number in remaining:
                await act(number)

        await together(*(work() for _ in range(AT_ONCE)))
        while await asyncio.to_thread(has_queued_events, self._url):
            await asyncio.sleep(1)
        count, seconds = len(numbers), time.monotonic() - began
        ours, server, etcd = self._cpu_milliseconds(before)
        self.pods += count
        self.milliseconds += ours
        self.figures += [
            (f"Pods {what} a second, of {count}", count / seconds, None),
            ("  CPU ms for each: the fleet", ours / count, None),
            ("  the fleet, less its leases", (ours - self._at_rest * seconds) / count, MOST_MILLISECONDS),
            ("  kube-apiserver", server / count, None),
            ("  etcd", etcd / count, None),
        ]

    async def one_by_one(self, numbers: Sequence[int], act: Callable[[int], Awaitable[None]]) -> None:
        latencies = []
        for number in numbers:
            await asyncio.sleep(0.1)
            began = time.monotonic()
            await act(number)
            latencies.append((time.monotonic() - began) * 1000)
        self.figures += [
            ("One resize at a time, from request to status, median ms", statistics.median(latencies), None),
            ("  95th percentile", statistics.quantiles(latencies, n=20)[-1], None),
        ]


async def measure(plane: ControlPlane, pid: int, url: str, nodes: int) -> list[Figure]:
    async with Client(str(plane.kubeconfig())) as client:
        load, meter = Load(client, nodes), Meter(plane, pid, url)
        watched = ((PODS, load.see_pod), (LEASES, load.see_lease))
        tasks = [asyncio.create_task(Watch(client, path, {}, Witness(see)).run()) for path, see in watched]
        resizable = [number for number in range(load.count) if not load.is_pinned(number)]
        await meter.rest()
        await meter.bulk("started", range(load.count), load.create)
        await meter.bulk("resized", resizable, load.resize)
        await meter.one_by_one(resizable[:LATENCY_SAMPLES], lambda number: load.resize(number, 3))
        overdue = time.time() - min(load.renewed.get(name, 0) for name in load.nodes)
        for task in tasks:
            task.cancel()
    return [
        *meter.figures,
        (
            "CPU ms for each pod started or resized, leases included",
            meter.milliseconds / meter.pods,
            MOST_MILLISECONDS,
        ),
        ("Longest gap in a lease's renewals, s", max(load.longest_gap, overdue), DURATION_SECONDS),
        (f"Peak MB with {nodes} nodes and {load.count} pods", memory(pid, "VmHWM") / MB, MOST_MEGABYTES),
    ]


def has_queued_events(url: str) -> bool:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return b'kubeallot_fleet_queued_writes{queue="events"} 0.0' not in response.read()


def against_api_server(nodes: int) -> list[Figure]:
    groups = [
        {"name": "pinning", "count": nodes // 10, **PINNING},
        {"name": "plain", "count": nodes - nodes // 10, **PLAIN},
    ]
    with ControlPlane() as plane:
        file = plane.folder / "fleet.json"
        file.write_text(json.dumps({"nodes": groups}))
        command = [sys.executable, "-m", "kubeallot", "fleet", file, "--kubeconfig", plane.kubeconfig()]
        log = plane.folder / "fleet.log"
        with open(log, "w") as errors, subprocess.Popen(command, stderr=errors) as fleet:
            try:
                while "\nRunning " not in log.read_text():
                    if fleet.poll() is not None:
                        raise RuntimeError(log.read_text())
                    time.sleep(0.2)
                url = re.findall(r"Serving (\S+)", log.read_text())[0]
                return uvloop.run(measure(plane, fleet.pid, url, nodes))
            finally:
                fleet.kill()


def real_kubelet() -> list[Figure]:
    if os.geteuid() or not shutil.which("micromamba"):
        print("A real kubelet is not measured: the lab needs root and micromamba.")
        return []
    command = [HERE.parent / "lab" / "lab", HERE / "kubelet_memory.py"]
    sizes = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [
        ("A real kubelet with 10 pods, MB", sizes["VmRSS"] / MB, None),
        ("  without the program's pages, which kubelets can share", sizes["RssAnon"] / MB, None),
    ]


def growth(cycles: int) -> list[Figure]:
    early, late = uvloop.run(churn(cycles, lambda: memory(os.getpid(), "VmRSS")))
    return [
        (f"MB gained from cycle {cycles // 5} to cycle {cycles}", (late - early) / MB, MOST_GROWTH_MEGABYTES)
    ]


def medians(runs: Sequence[list[Figure]]) -> list[Figure]:
    return [
        (same[0][0], statistics.median(figure for _, figure, _ in same), same[0][2])
        for same in zip(*runs, strict=True)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--cycles", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=RUNS, help="how often the API server's part is run")
    parser.add_argument("--only", choices=["cycles", "api", "kubelet"])
    options = parser.parse_args()
    # Cycles go first, while the process has no freed memory in which a leak could hide.
    parts = {
        "cycles": lambda: growth(options.cycles),
        "api": lambda: medians([against_api_server(options.nodes) for _ in range(options.runs)]),
        "kubelet": real_kubelet,
    }
    missed = False
    for name, part in parts.items():
        for what, figure, target in part() if options.only in (None, name) else ():
            print(f"{what}: {figure:.2f}" + (f" (target: under {target})" if target else ""), flush=True)
            missed |= target is not None and figure >= target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
