"""Placing many replicas with `kubeallot fit`, beside the real kube-scheduler doing the same.

Run `python -m benchmarks.scheduling [NODES]` on Linux, with etcd, kube-apiserver and kube-scheduler on PATH.
The target is for the full 1,000 nodes, with 30 running pods on each.

The comparison favours the scheduler. Our time is the whole command, including reading the cluster and each
replica's admission by the kubelet. Its time starts once it has read the cluster, leaves out the API server
and etcd, and above 100 nodes it looks at only some of them for each replica.
"""

import asyncio
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from benchmarks.cluster_dump import Plain, objects, write_dump
from benchmarks.fleet import cpu_seconds
from benchmarks.timing import median_of
from kubeallot.client.rest.client import Client
from kubeallot.client.rest.failures import persist, together
from kubeallot.fleet.control_plane import ControlPlane, ControlPlaneError

FULL_SIZE = 1000
REPLICAS_PER_NODE = 2
LEAST_RATIO = 5
REQUESTS_AT_ONCE = 16
PATIENCE_SECONDS = 900

_LABELS = {"app": "checkout"}
_OWN_PODS = {"labelSelector": {"matchLabels": _LABELS}}
_RESOURCES = {"requests": {"cpu": "250m", "memory": "512Mi"}}
_ZONE_SPREAD = {
    "topologyKey": "topology.kubernetes.io/zone",
    "maxSkew": 1,
    "whenUnsatisfiable": "DoNotSchedule",
}
_OTHER_HOSTS = {"weight": 100, "podAffinityTerm": _OWN_PODS | {"topologyKey": "kubernetes.io/hostname"}}
_SPEC = {
    "containers": [{"name": "app", "image": "registry.example.com/checkout:3.1", "resources": _RESOURCES}],
    "topologySpreadConstraints": [_OWN_PODS | _ZONE_SPREAD],
    "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [_OTHER_HOSTS]}},
}


def replica(name: str, labels: Plain = _LABELS) -> Plain:
    metadata = {"name": name, "namespace": "default", "labels": labels}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": _SPEC}


def fit_seconds(folder: Path, replicas: int) -> float:
    """CPU time of one whole command, which must place every replica."""
    command = [Path(sys.executable).with_name("kubeallot"), "fit", "pod.json", "-f", "cluster.json"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output([*command, f"--replicas={replicas}", "-o", "json"], cwd=folder)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    (summary,) = json.loads(output)["summaries"]
    if summary["replicas"]["admitted"] != replicas:
        raise RuntimeError(f"fit placed {summary['replicas']['admitted']} of {replicas} replicas")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


async def create_all(client: Client, items: Iterable[Plain]) -> None:
    remaining = iter(items)

    async def create_some() -> None:
        for item in remaining:
            item["metadata"].pop("resourceVersion", None)
            scope = f"namespaces/{item['metadata']['namespace']}/" if item["kind"] == "Pod" else ""
            await persist(partial(client.request, "POST", f"/api/v1/{scope}{item['kind'].lower()}s", item))

    await together(*(create_some() for _ in range(REQUESTS_AT_ONCE)))


async def schedule(client: Client, pods: Iterable[Plain]) -> None:
    """Create the pods, and wait until the scheduler has bound them all."""
    await create_all(client, pods)
    deadline = time.monotonic() + PATIENCE_SECONDS
    unbound = "/api/v1/namespaces/default/pods?fieldSelector=spec.nodeName%3D&limit=1"
    while json.loads(await client.request("GET", unbound))["items"]:
        if time.monotonic() > deadline:
            raise RuntimeError(f"kube-scheduler left pods unbound for {PATIENCE_SECONDS} s")
        await asyncio.sleep(0.25)


async def scheduler_seconds(plane: ControlPlane, nodes: int, replicas: int) -> float:
    """CPU time of the scheduler's process. The running pods' controllers play no part, and are left out."""
    cluster = [item for item in objects(nodes) if item["kind"] in ("Node", "Pod")]
    namespaces = {item["metadata"]["namespace"] for item in cluster if item["kind"] == "Pod"} - {
        "kube-system"
    }
    pid = plane.processes["kube-scheduler"].pid
    async with Client(str(plane.kubeconfig())) as client:
        await create_all(client, ({"kind": "Namespace", "metadata": {"name": name}} for name in namespaces))
        await create_all(client, cluster)
        # The scheduler sees pods in order, so once it has bound this one it has read the others.
        await schedule(client, [replica("marker", labels={})])
        await client.request("DELETE", "/api/v1/namespaces/default/pods/marker?gracePeriodSeconds=0")
        start = cpu_seconds(pid)
        await schedule(client, (replica(f"checkout-{number}") for number in range(replicas)))
        return cpu_seconds(pid) - start


def on_new_control_plane(nodes: int, replicas: int) -> float:
    with ControlPlane(scheduler=True) as plane:
        return asyncio.run(scheduler_seconds(plane, nodes, replicas))


def main(nodes: int) -> int:
    replicas = nodes * REPLICAS_PER_NODE
    with tempfile.TemporaryDirectory() as folder:
        write_dump(Path(folder, "cluster.json"), nodes)
        Path(folder, "pod.json").write_text(json.dumps(replica("checkout")))
        ours = median_of(fit_seconds, Path(folder), replicas)
    print(f"{replicas:,} replicas with a zone spread and a preferred anti-affinity, on {nodes:,} nodes")
    print(f"kubeallot fit: {ours:.2f} s, {replicas / ours:,.0f} replicas a CPU-second", flush=True)
    try:
        theirs = median_of(on_new_control_plane, nodes, replicas)
    except ControlPlaneError as error:
        sys.exit(f"kube-scheduler was not measured: {error}")
    print(f"kube-scheduler: {theirs:.2f} s, {replicas / theirs:,.0f} replicas a CPU-second")
    print(f"Ratio: {theirs / ours:.2f} (target: at least {LEAST_RATIO})")
    return int(theirs / ours < LEAST_RATIO)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else FULL_SIZE))
