"""Creates, resizes and deletes pods on the fleet's engine, caches and queues, with no API server."""

import asyncio
import gc
import itertools
from collections.abc import Callable
from typing import Any

import msgspec

from kubeallot.api.codec import from_plain, to_plain
from kubeallot.api.node import Node
from kubeallot.fleet.events import EventWriter
from kubeallot.fleet.fleet_file import Shard, parse_fleet_file
from kubeallot.fleet.node import FleetNode, SharedWriters
from kubeallot.fleet.node_object import Owner, node_metadata, node_status
from kubeallot.fleet.pod_handler import PodEventHandler
from kubeallot.fleet.pod_writer import PodWriter
from kubeallot.kubelet.metrics import Metrics

# Parsed quantities are kept in a large cache of fixed size, whose filling is no leak.
_SIZES = 97

PLAIN = {"machine": {"cpus": 16, "memory": "64Gi"}}
PINNING = {
    "machine": {"sockets": 2, "coresPerSocket": 8, "threadsPerCore": 2, "memory": "128Gi"},
    "kubelet": {
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0,16",
        "memoryManagerPolicy": "Static",
        "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}],
        "topologyManagerPolicy": "single-numa-node",
    },
}


class EchoServer:
    """Takes the place of the client, and shows the fleet each change as a watch would."""

    def __init__(self) -> None:
        self.observer: PodEventHandler
        self.pods: dict[str, dict[str, Any]] = {}
        self._versions = itertools.count(1)

    def show(self, pod: dict[str, Any]) -> bytes:
        pod["metadata"]["resourceVersion"] = str(next(self._versions))
        self.pods[pod["metadata"]["uid"]] = pod
        self.observer.changed(msgspec.Raw(data := msgspec.json.encode(pod)))
        return data

    async def request(self, method: str, path: str, body: Any, content_type: str = "") -> bytes:
        if not path.endswith("/status"):
            return b""
        pod, status = self.pods[body["metadata"]["uid"]], to_plain(body["status"])
        conditions = [each for each in status.pop("conditions", ()) if "$patch" not in each]
        pod["status"] = _present(status) | {"conditions": list(map(_present, conditions))}
        pod["metadata"]["annotations"] = _present(
            pod["metadata"]["annotations"] | body["metadata"]["annotations"]
        )
        return self.show(pod)

    async def delete(self, path: str, uid: str, **options: object) -> None:
        self.observer.deleted(msgspec.Raw(msgspec.json.encode(self.pods.pop(uid))))


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _pod(number: int, node: str) -> dict[str, Any]:
    """Every pod has another name. In turn they are pinned, scripted, rejected and plain."""
    sizes = {"cpu": ("2", "100m", "99", "1")[number % 4], "memory": f"{100_000 + number % _SIZES}Ki"}
    resources = {"requests": sizes, "limits": sizes} if number % 4 == 0 else {"requests": sizes}
    injected = (
        {"kubeallot.dev/run-time": "1h", "kubeallot.dev/resize-error": "busy"} if number % 4 == 1 else {}
    )
    names = {"name": f"pod-{number}", "namespace": "churn", "uid": f"uid-{number}"}
    return {
        "metadata": {**names, "generation": 1, "annotations": injected},
        "spec": {"nodeName": node, "containers": [{"name": "app", "resources": resources}]},
        "status": {"phase": "Pending"},
    }


async def churn(cycles: int, measure: Callable[[], int]) -> tuple[int, int]:
    """What `measure` gives after a fifth of the cycles, and after all of them."""

    async def permit() -> None:
        return None

    async def written() -> None:
        while len(pods.queue) or len(events.queue):
            await asyncio.sleep(0)

    server: Any = EchoServer()
    nodes: dict[str, FleetNode] = {}
    pods, events = PodWriter(server, permit, Shard(), nodes), EventWriter(server, permit)
    nodes |= _nodes(SharedWriters(pods.queue.add, events.record, lambda _: None, Metrics()))
    server.observer = PodEventHandler(nodes, pods.queue.add)
    workers = [asyncio.create_task(queue.run()) for queue in (pods.queue, events.queue)]
    readings = []
    for number, node in zip(range(1, cycles + 1), itertools.cycle(nodes)):
        server.show(pod := _pod(number, node))
        await written()
        pod["metadata"]["generation"] += 1
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "20" if number % 5 == 0 else "3"
        server.show(pod)
        await written()
        pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        server.show(pod)
        await written()
        if server.pods:
            raise RuntimeError(f"pod {number} was not deleted")
        if number in (cycles // 5, cycles):
            gc.collect()
            readings.append(measure())
    for worker in workers:
        worker.cancel()
    return readings[0], readings[1]


def _nodes(writers: SharedWriters) -> dict[str, FleetNode]:
    file = parse_fleet_file(
        {"nodes": [{"name": "plain", "count": 2, **PLAIN}, {"name": "pinning", **PINNING}]}
    )
    nodes = {}
    for name, group in file.nodes_of(Shard()):
        plain = to_plain({"metadata": node_metadata(file.name, name, group), "status": node_status(group)})
        nodes[name] = FleetNode(
            Owner(file.name, name, name), group, from_plain(plain, Node), [], None, writers
        )
    return nodes
