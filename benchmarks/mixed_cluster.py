"""Generates a cluster whose workloads and nodes differ, as a folder that `kubeallot collect` could have made.

The median workload has 3 replicas. Nodes run two releases, and a tenth of them come with their hardware and
checkpoints. Half of the namespaces have a quota, and a tenth of those are nearly used up. Many workloads have
a disruption budget or an anti-affinity, and some an autoscaler. The same size gives the same bytes.
Run `python -m benchmarks.mixed_cluster FOLDER [NODES]` to write one.
"""

import json
import random
import sys
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cluster_dump import (
    FULL_SIZE,
    PODS_PER_NODE,
    App,
    Plain,
    homes_of,
    node_name,
    node_object,
    object_metadata,
    overflows,
    pod_name,
    workloads_and_pods,
    write_objects,
)
from kubeallot import Pod, from_plain
from kubeallot.api.release import Release
from kubeallot.checkpoint.formats import encode_state
from kubeallot.checkpoint.states import ActuatedState, AllocatedState
from kubeallot.kubelet.records import record_of
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.node_block import parse_node_block

DUMP = "cluster.json"
# In percent, the share of workloads with each number of replicas.
_REPLICAS = {1: 22, 2: 20, 3: 28, 4: 5, 5: 6, 6: 4, 8: 4, 10: 4, 15: 2.5, 20: 2, 40: 1.5, 100: 0.8, 300: 0.2}
_WORKLOADS_PER_NAMESPACE = 20
_DAEMONS = [App("DaemonSet", "kube-system", name, 100, 128) for name in ("kube-proxy", "log-agent")]


class MixedCluster:
    def __init__(self, nodes: int = FULL_SIZE) -> None:
        self.nodes = nodes
        chance = random.Random(1)
        waiting: list[App] = []
        apps: list[App] = []
        while len(waiting) < nodes * (PODS_PER_NODE - len(_DAEMONS)):
            apps.append(_app(len(apps), chance))
            waiting += apps[-1:] * chance.choices(list(_REPLICAS), list(_REPLICAS.values()))[0]
        chance.shuffle(waiting)
        queue = deque(waiting)
        homes = homes_of([*_DAEMONS, *apps], [_filled_node(queue) for _ in range(nodes)])
        self.homes = {app: its_nodes for app, its_nodes in homes.items() if its_nodes}

    def pods(self) -> list[tuple[App, str]]:
        return [
            (app, pod_name(app, index)) for app, homes in self.homes.items() for index in range(len(homes))
        ]

    def write(self, folder: Path) -> None:
        with_files: dict[str, list[Pod]] = {node_name(number): [] for number in range(0, self.nodes, 10)}

        def objects() -> Iterator[Plain]:
            yield from (node_object(number, _version(number)) for number in range(self.nodes))
            for plain in workloads_and_pods(self.homes):
                if plain["spec"].get("nodeName") in with_files:
                    with_files[plain["spec"]["nodeName"]].append(from_plain(plain, Pod))
                yield plain
            yield from self._policies()

        folder.mkdir(parents=True, exist_ok=True)
        write_objects(folder / DUMP, objects())
        for index, (name, pods) in enumerate(with_files.items()):
            _write_node_files(folder / "nodes" / name, pods, _version(10 * index), is_static=index % 4 == 0)

    def _policies(self) -> Iterator[Plain]:
        chance = random.Random(2)
        cpu, memory = Counter[str](), Counter[str]()
        for app, homes in self.homes.items():
            cpu[app.namespace] += len(homes) * (app.cpu_milli + 100 * app.has_proxy)
            memory[app.namespace] += len(homes) * (app.memory_mib + 128 * app.has_proxy)
            if app.kind != "DaemonSet" and len(homes) > 1:
                if chance.random() < 0.4:
                    yield _budget(app, len(homes), unavailable=int(chance.random() > 0.03))
                if chance.random() < 0.1:
                    yield _autoscaler(app, len(homes))
        for index, namespace in enumerate(cpu):
            if index % 2:
                headroom = 1.02 if index % 20 == 1 else 1.5
                used, hard = (
                    {
                        "requests.cpu": f"{int(cpu[namespace] * by)}m",
                        "requests.memory": f"{int(memory[namespace] * by)}Mi",
                    }
                    for by in (1, headroom)
                )
                yield _object(
                    "v1", "ResourceQuota", namespace, "team", {"hard": hard}, {"hard": hard, "used": used}
                )


def _app(number: int, chance: random.Random) -> App:
    return App(
        kind="StatefulSet" if number % 8 == 7 else "Deployment",
        namespace=f"team-{number // _WORKLOADS_PER_NAMESPACE:04}",
        name=f"service-{number:05}",
        cpu_milli=chance.choice((100, 200, 250, 250, 500, 500, 750, 1000)),
        memory_mib=chance.choice((256, 512, 512, 1024, 1536, 2048, 4096)),
        guaranteed=chance.random() < 0.25,
        has_proxy=chance.random() < 0.2,
        restarts_for_memory=chance.random() < 0.15,
        avoids_itself=chance.random() < 0.3,
    )


def _filled_node(queue: deque[App]) -> list[App]:
    """Take pods from the front of the queue. Where too many do not fit, the node stays short of pods."""
    held, passed_over = list(_DAEMONS), []
    while queue and len(held) < PODS_PER_NODE and len(passed_over) < PODS_PER_NODE:
        app = queue.popleft()
        (passed_over if overflows([*held, app]) else held).append(app)
    queue.extend(passed_over)
    return held


def _version(node: int) -> str:
    return "v1.34.3" if node % 3 == 0 else "v1.35.2"


def _object(version: str, kind: str, namespace: str, name: str, spec: Plain, status: Plain) -> Plain:
    metadata = object_metadata(kind, namespace, name, {}) | {"generation": 1}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def _budget(app: App, replicas: int, unavailable: int) -> Plain:
    spec = {"maxUnavailable": unavailable, "selector": {"matchLabels": {"app": app.name}}}
    status = {
        "currentHealthy": replicas,
        "desiredHealthy": replicas - unavailable,
        "disruptionsAllowed": unavailable,
        "expectedPods": replicas,
        "observedGeneration": 1,
    }
    return _object("policy/v1", "PodDisruptionBudget", app.namespace, app.name, spec, status)


def _autoscaler(app: App, replicas: int) -> Plain:
    def cpu(level: str, percent: int) -> list[Plain]:
        return [{"type": "Resource", "resource": {"name": "cpu", level: {"averageUtilization": percent}}}]

    target = {"apiVersion": "apps/v1", "kind": app.kind, "name": app.name}
    spec = {"scaleTargetRef": target, "maxReplicas": 3 * replicas, "metrics": cpu("target", 70)}
    status = {"currentReplicas": replicas, "currentMetrics": cpu("current", 66)}
    return _object("autoscaling/v2", "HorizontalPodAutoscaler", app.namespace, app.name, spec, status)


def _write_node_files(folder: Path, pods: list[Pod], version: str, *, is_static: bool) -> None:
    kubelet = {"kubeReserved": {"cpu": "110m"}, "cpuManagerPolicy": "static" if is_static else "none"}
    plain = {"machine": {"cpus": 16, "memory": "64Gi"}, "kubelet": kubelet}
    block, release = parse_node_block(plain), Release.of(version)
    managers = ResourceManagers(block.machine, block.config, release)
    for pod in pods:
        managers.admit(pod, {each.uid for each in pods})
    records = {pod.uid: record_of(pod, release) for pod in pods}
    (folder / "device-plugins").mkdir(parents=True)
    (folder / "node.json").write_text(json.dumps(plain))
    for state in (AllocatedState(records), ActuatedState(records), *managers.states()):
        (folder / state.file_name).write_bytes(encode_state(state, release))


if __name__ == "__main__":
    MixedCluster(int(sys.argv[2]) if sys.argv[2:] else FULL_SIZE).write(Path(sys.argv[1]))
