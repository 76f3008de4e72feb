"""The memory and CPU time of `kubeallot watch`, run as a user runs it, against a scripted API server.

Run `python -m benchmarks.watch [NODES [CYCLES]]`, on Linux. The targets are for 1,000 nodes with 30,000 pods,
and 50,000 cycles. A cycle deletes a pod and takes its replacement through scheduling and admission, in seven
events, and every tenth also resizes it. The CPU time is the whole process's, so it includes the predictions,
the scans for findings and the scrapes. In one run it is the median over ten equal parts.
"""

import asyncio
import json
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import aiohttp
import msgspec
from aiohttp import web

from benchmarks.cluster_dump import Plain, objects
from benchmarks.timing import medians_of
from kubeallot.api.kinds import KINDS

MOST_MEGABYTES = 300
MOST_MILLISECONDS = 1.0
# Memory counts as flat if the second half of the run adds less than this.
MOST_GROWTH_MEGABYTES = 10
PARTS = 10
# The server sends no more while the watch has this many cycles left to check.
_MOST_AHEAD = 300
_BATCH = 25
_encode = msgspec.json.encode


class Server:
    """It lists the objects of `cluster_dump`, and streams what is put in `events` to the watch of pods."""

    def __init__(self, nodes: int) -> None:
        self.items: dict[str, list[bytes]] = {}
        for number, each in enumerate(objects(nodes)):
            if each["kind"] == "Pod":
                each["spec"]["volumes"] = _token_volume(number)
            self.items.setdefault(KINDS[each["kind"]].path(), []).append(_encode(each))
        self.pods = self.items["/api/v1/pods"]
        self.events: asyncio.Queue[bytes] = asyncio.Queue()
        self.sent = 0

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == "/version":
            return web.json_response({"gitVersion": "v1.35.2"})
        if request.path.endswith("/configz"):
            return web.json_response({"kubeletconfig": {"cpuManagerPolicy": "none"}})
        if "watch" in request.query:
            response = web.StreamResponse()
            await response.prepare(request)
            while request.path == "/api/v1/pods":
                await response.write(await self.events.get())
            # The client takes a long silence for a dead connection.
            await asyncio.sleep(60)
            return response
        items, start = self.items.get(request.path, []), int(request.query.get("continue", 0))
        end = start + int(request.query.get("limit", 0))
        metadata = {"resourceVersion": "1", "continue": str(end) if end < len(items) else ""}
        return web.Response(
            body=_encode({"metadata": metadata, "items": list(map(msgspec.Raw, items[start:end]))})
        )

    def send_cycle(self, number: int) -> None:
        # The step is a prime, so one cycle after another goes to unrelated nodes and workloads.
        place, lines = number * 7919 % len(self.pods), []
        pod = msgspec.json.decode(self.pods[place])
        for kind in _cycle(pod, number):
            self.sent += 1
            pod["metadata"]["resourceVersion"] = str(10_000_000 + self.sent)
            lines.append(_encode({"type": kind, "object": pod}) + b"\n")
        self.pods[place] = _encode(pod)
        self.events.put_nowait(b"".join(lines))


def _token_volume(number: int) -> list[Plain]:
    sources = [{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}]
    return [{"name": f"kube-api-access-{number:05x}", "projected": {"defaultMode": 420, "sources": sources}}]


def _cycle(pod: Plain, number: int) -> Iterator[str]:
    """Change the pod step by step, and yield the type of each event."""
    metadata, spec, running = pod["metadata"], pod["spec"], pod["status"]
    metadata["deletionTimestamp"] = "2026-03-02T10:00:00Z"
    yield "MODIFIED"
    pod["status"] = running | {"phase": "Succeeded"}
    yield "MODIFIED"
    yield "DELETED"
    del metadata["deletionTimestamp"]
    metadata |= {"name": f"{metadata['generateName']}n{number:x}", "uid": f"{number:036}", "generation": 1}
    node, spec["volumes"], pod["status"] = spec.pop("nodeName"), _token_volume(number), {"phase": "Pending"}
    yield "ADDED"
    spec["nodeName"], pod["status"]["conditions"] = node, running["conditions"][-1:]
    yield "MODIFIED"
    waiting = {"state": {"waiting": {"reason": "ContainerCreating"}}}
    pod["status"]["containerStatuses"] = [{"name": each["name"], **waiting} for each in spec["containers"]]
    yield "MODIFIED"
    pod["status"] = running | {"observedGeneration": 1}
    yield "MODIFIED"
    if number % 10 == 0:
        resources = spec["containers"][0]["resources"]
        for amounts in resources.values():
            amounts |= {"cpu": "90m" if amounts["cpu"] != "90m" else "80m"} if "cpu" in amounts else {}
        metadata["generation"] = 2
        yield "MODIFIED"
        pod["status"]["observedGeneration"] = 2
        pod["status"]["containerStatuses"][0] |= {
            "allocatedResources": resources["requests"],
            "resources": resources,
        }
        yield "MODIFIED"


class Metrics:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session, self._url, self.text = session, url, ""

    async def read(self) -> "Metrics":
        async with self._session.get(self._url) as response:
            self.text = await response.text()
        return self

    def total(self, pattern: str) -> float:
        return sum(map(float, re.findall(rf"^{pattern}\S* (\S+)$", self.text, re.MULTILINE)))

    async def wait_for_admissions(self, count: int) -> None:
        while (await self.read()).total('kubeallot_predictions_total{kind="admission"') < count:
            await asyncio.sleep(0.25)


async def _churn(server: Server, metrics: Metrics, cycles: int) -> tuple[list[float], list[float]]:
    """Return, for each part, the CPU milliseconds per event and the megabytes at its end."""
    costs, sizes = [], []
    for part in range(PARTS):
        sent, seconds = server.sent, (await metrics.read()).total("process_cpu_seconds_total")
        end = cycles * (part + 1) // PARTS
        for number in range(cycles * part // PARTS, end):
            server.send_cycle(number)
            if number % _BATCH == 0:
                await asyncio.sleep(0.05)
            if number % (4 * _BATCH) == 0:
                await metrics.wait_for_admissions(number - _MOST_AHEAD)
        await metrics.wait_for_admissions(end)
        costs.append((metrics.total("process_cpu_seconds_total") - seconds) * 1000 / (server.sent - sent))
        sizes.append(metrics.total("process_resident_memory_bytes") / 1e6)
    return costs, sizes


async def measure(nodes: int, cycles: int, kubeconfig: Path) -> tuple[float, ...]:
    """Return the first list's seconds and MB, the milliseconds for an event, the peak MB and the growth."""
    server = Server(nodes)
    runner = web.ServerRunner(web.Server(server.answer, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    cluster = {"name": "a", "cluster": {"server": f"http://127.0.0.1:{runner.addresses[0][1]}"}}
    context = {"name": "a", "context": {"cluster": "a"}}
    kubeconfig.write_text(json.dumps({"current-context": "a", "clusters": [cluster], "contexts": [context]}))
    log = kubeconfig.with_name("log")
    with log.open("w") as errors:
        command = sys.executable, "-m", "kubeallot", "watch", f"--kubeconfig={kubeconfig}"
        process = await asyncio.create_subprocess_exec(*command, stdout=errors, stderr=errors)
    try:
        while not (serving := re.search(r"Serving (\S+).*Watching", log.read_text(), re.DOTALL)):
            assert process.returncode is None, log.read_text()
            await asyncio.sleep(0.2)
        async with aiohttp.ClientSession() as session:
            metrics = await Metrics(session, serving[1]).read()
            size, seconds = (metrics.total(f"process_{each}") for each in ("resident_memory", "cpu_seconds"))
            costs, sizes = await _churn(server, metrics, cycles)
        peak = (
            int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0])
            * 1024
            / 1e6
        )
    finally:
        process.terminate()
        await process.wait()
        await runner.cleanup()
    cost, growth = statistics.median(costs), max(sizes[PARTS // 2 :]) - max(sizes[: PARTS // 2])
    print(f"{server.sent:,} events. MB after each tenth:", *(f"{each:.0f}" for each in sizes), flush=True)
    print(*re.findall(r"^kubeallot_\w*predictions_total\S+ [1-9].*", metrics.text, re.MULTILINE), sep="\n")
    print(*[line for line in log.read_text().splitlines() if line.startswith("warning")][:5], sep="\n")
    return seconds, size / 1e6, cost, peak, growth


def main() -> int:
    given = [int(each) for each in sys.argv[1:]]
    nodes, cycles = given + [1000, 50_000][len(given) :]
    with tempfile.TemporaryDirectory() as folder:
        figures = medians_of(lambda: asyncio.run(measure(nodes, cycles, Path(folder, "kubeconfig"))))
    seconds, size, cost, peak, growth = figures
    print(f"The first list of {nodes:,} nodes and their pods: {seconds:.1f} s of CPU, {size:.0f} MB")
    print(f"{cycles:,} cycles: {cost:.2f} ms of CPU for each event (target {MOST_MILLISECONDS})")
    print(f"Peak: {peak:.0f} MB (target {MOST_MEGABYTES}). The second half added {growth:.0f} MB.")
    return int(cost >= MOST_MILLISECONDS or peak >= MOST_MEGABYTES or growth >= MOST_GROWTH_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
