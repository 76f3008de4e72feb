"""How long `fit` takes over a large cluster that has been read already."""

import sys
import time

from benchmarks.timing import median_of
from kubeallot.api.codec import from_plain, to_plain
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import State
from kubeallot.inputs.snapshots.files import collector_paused
from kubeallot.questions.fit.answer import answer
from kubeallot.report.fit import fit_text
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.snapshot import NodeFiles, Snapshot
from kubeallot.topology.allocatable import node_allocatable, node_capacity
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.node_block import parse_node_block

NODES, PODS_ON_EACH, PINNED_ON_EACH = 5000, 30, 4
BLOCK = parse_node_block(
    {
        "machine": {"sockets": 2, "coresPerSocket": 16, "threadsPerCore": 2, "memory": "256Gi"},
        "kubelet": {
            "cpuManagerPolicy": "static",
            "reservedSystemCPUs": "0,32",
            "topologyManagerPolicy": "single-numa-node",
        },
    }
)


def pod(name: str, cpu: str, node: str = "") -> Pod:
    sizes = {"cpu": cpu, "memory": "1Gi"}
    app = {"name": "app", "image": "app:1", "resources": {"requests": sizes, "limits": sizes}}
    metadata = {"name": name, "namespace": "default", "uid": name}
    status = {"phase": "Running", "qosClass": "Guaranteed"} if node else {}
    spec = {"nodeName": node, "containers": [app]}
    return from_plain({"metadata": metadata, "spec": spec, "status": status}, Pod)


def checkpoints(pods: list[Pod]) -> tuple[State, ...]:
    managers, uids = ResourceManagers(BLOCK.machine, BLOCK.config, Release.of()), {each.uid for each in pods}
    for each in pods:
        managers.admit(each, uids)
    return managers.states()


def large_snapshot() -> Snapshot:
    """On every other node, the 22 free CPUs are split so that no NUMA node has 16."""
    snapshot = Snapshot()
    allocatable = node_allocatable(node_capacity(BLOCK.machine, BLOCK.config, {}), BLOCK.config)
    status = {"allocatable": to_plain(allocatable), "nodeInfo": {"kubeletVersion": "v1.35.0"}}
    for number in range(NODES):
        name = f"node-{number:04}"
        pinned = ["18", "18", "2", "2"] if number % 2 else ["4"] * PINNED_ON_EACH
        sizes = pinned + ["100m"] * (PODS_ON_EACH - PINNED_ON_EACH)
        pods = [pod(f"{name}-{index}", cpu, name) for index, cpu in enumerate(sizes)]
        snapshot.nodes[name] = from_plain({"metadata": {"name": name}, "status": status}, Node)
        snapshot.pods.update((each.full_name, each) for each in pods)
        states = checkpoints(pods[:PINNED_ON_EACH])
        snapshot.node_files[name] = NodeFiles(BLOCK.config, BLOCK.machine, states=states)
    return snapshot


def seconds_to_answer(snapshot: Snapshot, replicas: int | None = None) -> float:
    asked = pod("new", "16")
    start = time.process_time()
    fit_text(answer(Cluster(snapshot), Snapshot(pods={asked.full_name: asked}), replicas=replicas))
    return time.process_time() - start


def main() -> int:
    with collector_paused():
        snapshot = large_snapshot()
    plain = Snapshot(snapshot.nodes, snapshot.pods)
    figures = [
        (f"{NODES} nodes and {len(snapshot.pods)} pods alone", median_of(seconds_to_answer, plain), 15),
        ("With hardware and checkpoints", median_of(seconds_to_answer, snapshot), 20),
        ("The same with 1000 replicas", median_of(seconds_to_answer, snapshot, 1000), 25),
    ]
    for what, seconds, target in figures:
        print(f"{what}: {seconds:.1f} s (target {target})")
    return int(any(seconds > target for _, seconds, target in figures))


if __name__ == "__main__":
    sys.exit(main())
