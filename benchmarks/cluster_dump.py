"""Generates a large cluster of a few hundred large workloads, as `kubectl get -o json` prints it.

At full size it has 5,000 nodes and 150,000 pods in about 1 GB. The same size gives the same bytes.
Run `python -m benchmarks.cluster_dump FILE [NODES]` to write one.
"""

import hashlib
import random
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

FULL_SIZE = 5000
PODS_PER_NODE = 30
NODE_CPU_MILLI = 15_890
NODE_MEMORY_MIB = 61_440

Plain = dict[str, Any]

_TIME = "2026-03-02T09:14:27Z"
_DAEMONS = ("kube-proxy", "log-agent")
_ROLES = ("api", "web", "worker", "cache", "search", "billing", "mailer", "gateway", "indexer", "auth")


@dataclass(frozen=True)
class App:
    """A workload. Its first container is `app`, with these requests."""

    kind: str
    namespace: str
    name: str
    cpu_milli: int
    memory_mib: int
    guaranteed: bool = False
    has_proxy: bool = False
    restarts_for_memory: bool = False
    avoids_itself: bool = False


def apps(nodes: int = FULL_SIZE) -> list[App]:
    """Two DaemonSets, then 600 Deployments and StatefulSets at full size."""
    chance = random.Random(1)
    return [App("DaemonSet", "kube-system", name, 100, 128) for name in _DAEMONS] + [
        App(
            kind="StatefulSet" if number % 8 == 7 else "Deployment",
            namespace=f"team-{number // len(_ROLES):02}",
            name=f"{_ROLES[number % len(_ROLES)]}-{number:03}",
            cpu_milli=chance.choice((100, 200, 250, 250, 500, 500, 750, 1000)),
            memory_mib=chance.choice((256, 512, 512, 1024, 1536, 2048, 4096)),
            guaranteed=chance.random() < 0.25,
            has_proxy=chance.random() < 0.2,
            restarts_for_memory=chance.random() < 0.15,
        )
        for number in range(max(12, nodes * 600 // FULL_SIZE))
    ]


def placement(nodes: int = FULL_SIZE) -> list[list[App]]:
    """The workload of each pod, node by node. Nodes are about four fifths full, and some nearly so."""
    chance = random.Random(2)
    every = apps(nodes)
    daemons, others = every[: len(_DAEMONS)], every[len(_DAEMONS) :]
    # A few workloads are large, and most are small.
    weights = [1 / (20 + rank % 120) for rank in range(len(others))]
    placed = []
    for _ in range(nodes):
        held = chance.choices(others, weights, k=PODS_PER_NODE - len(daemons))
        while overflows(daemons + held):
            held.sort(key=lambda app: app.cpu_milli / NODE_CPU_MILLI + app.memory_mib / NODE_MEMORY_MIB)
            held[-1] = chance.choice(others)
        placed.append(daemons + held)
    return placed


def objects(nodes: int = FULL_SIZE) -> Iterator[Plain]:
    yield from map(node_object, range(nodes))
    yield from workloads_and_pods(homes_of(apps(nodes), placement(nodes)))


def homes_of(every: Iterable[App], placed: list[list[App]]) -> dict[App, list[int]]:
    """Return the number of each pod's node, workload by workload."""
    homes: dict[App, list[int]] = {app: [] for app in every}
    for node, held in enumerate(placed):
        for app in held:
            homes[app].append(node)
    return homes


def workloads_and_pods(homes: dict[App, list[int]]) -> Iterator[Plain]:
    for app, its_nodes in homes.items():
        yield _controller(app, app.kind, len(its_nodes))
        if app.kind == "Deployment":
            yield _controller(app, "ReplicaSet", len(its_nodes))
    for app, its_nodes in homes.items():
        yield from (_pod(app, index, node) for index, node in enumerate(its_nodes))


def write_dump(path: Path, nodes: int = FULL_SIZE) -> None:
    write_objects(path, objects(nodes))


def write_objects(path: Path, items: Iterable[Plain]) -> None:
    encoder = msgspec.json.Encoder(order="sorted")
    with open(path, "wb") as file:
        file.write(b'{\n    "apiVersion": "v1",\n    "items": [')
        for index, plain in enumerate(items):
            text = b"\n" + msgspec.json.format(encoder.encode(plain), indent=4)
            file.write(b"," * bool(index) + text.replace(b"\n", b"\n        "))
        file.write(
            b'\n    ],\n    "kind": "List",\n    "metadata": {\n        "resourceVersion": ""\n    }\n}\n'
        )


def overflows(held: list[App]) -> bool:
    cpu = sum(app.cpu_milli + 100 * app.has_proxy for app in held)
    memory = sum(app.memory_mib + 128 * app.has_proxy for app in held)
    return cpu > NODE_CPU_MILLI or memory > NODE_MEMORY_MIB


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def object_metadata(kind: str, namespace: str, name: str, labels: Plain) -> Plain:
    digits = _digest(f"{kind}/{namespace}/{name}")
    return ({"namespace": namespace} if namespace else {}) | {
        "name": name,
        "uid": f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:32]}",
        "resourceVersion": str(int(digits[:7], 16)),
        "creationTimestamp": _TIME,
        "labels": labels,
    }


def node_name(number: int) -> str:
    return f"node-{number:04}"


def _node_address(number: int) -> str:
    return f"10.0.{number // 250}.{number % 250 + 1}"


def node_object(number: int, version: str = "v1.35.2") -> Plain:
    name = node_name(number)
    labels = {
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "standard-16",
        "topology.kubernetes.io/zone": f"zone-{'abc'[number % 3]}",
    }
    both = {"ephemeral-storage": "95491281146", "hugepages-1Gi": "0", "hugepages-2Mi": "0", "pods": "110"}
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    times = {"lastHeartbeatTime": _TIME, "lastTransitionTime": _TIME}
    images = [f"registry.example.com/{role}" for role in _ROLES]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": object_metadata("Node", "", name, labels),
        "spec": {"providerID": f"cloud:///{_digest(name)[:17]}"},
        "status": {
            "addresses": [{"address": _node_address(number), "type": "InternalIP"}],
            "allocatable": both | {"cpu": f"{NODE_CPU_MILLI}m", "memory": _memory(NODE_MEMORY_MIB)},
            "capacity": both | {"cpu": "16", "memory": "64Gi"},
            "conditions": [times | {"type": kind, "status": status} for kind, status in states.items()],
            "images": [
                {"names": [f"{each}@sha256:{_digest(each)}"], "sizeBytes": 91_482_113} for each in images
            ],
            "nodeInfo": {"architecture": "amd64", "kubeletVersion": version, "operatingSystem": "linux"},
        },
    }


def _cpu(milli: int) -> str:
    return f"{milli}m" if milli % 1000 else str(milli // 1000)


def _memory(mib: int) -> str:
    return f"{mib}Mi" if mib % 1024 else f"{mib // 1024}Gi"


def _container(app: App, name: str, cpu_milli: int, memory_mib: int) -> Plain:
    requests = {"cpu": _cpu(cpu_milli), "memory": _memory(memory_mib)}
    container = {
        "name": name,
        "image": f"registry.example.com/{app.name if name == 'app' else name}:2.14.1",
        "imagePullPolicy": "IfNotPresent",
        "resources": {
            "requests": requests,
            "limits": requests if app.guaranteed else {"memory": _memory(2 * memory_mib)},
        },
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    }
    if name == "app":
        container["env"] = [{"name": "LOG_LEVEL", "value": "info"}]
        container["ports"] = [{"containerPort": 8080, "protocol": "TCP"}]
        if app.restarts_for_memory:
            container["resizePolicy"] = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    return container


def _spec(app: App) -> Plain:
    containers = [_container(app, "app", app.cpu_milli, app.memory_mib)]
    term = {"labelSelector": {"matchLabels": {"app": app.name}}, "topologyKey": "kubernetes.io/hostname"}
    preferred = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": term, "weight": 100}]
    }
    return ({"affinity": {"podAntiAffinity": preferred}} if app.avoids_itself else {}) | {
        "containers": containers + [_container(app, "proxy", 100, 128)] * app.has_proxy,
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": 30,
    }


def _labels(app: App, kind: str) -> Plain:
    hashed = app.kind == "Deployment" and kind != "Deployment"
    return {"app": app.name} | ({"pod-template-hash": _digest(app.name)[:10]} if hashed else {})


def _controller_name(app: App, kind: str) -> str:
    return f"{app.name}-{_digest(app.name)[:10]}" if kind == "ReplicaSet" else app.name


def _owned_by(app: App, kind: str) -> Plain:
    owner = object_metadata(kind, app.namespace, _controller_name(app, kind), {})
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": owner["name"], "uid": owner["uid"]}
    return {"ownerReferences": [reference | {"blockOwnerDeletion": True, "controller": True}]}


def _controller(app: App, kind: str, replicas: int) -> Plain:
    labels = _labels(app, kind)
    metadata = object_metadata(kind, app.namespace, _controller_name(app, kind), labels)
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": _spec(app)},
    }
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": metadata | (_owned_by(app, "Deployment") if kind == "ReplicaSet" else {}),
        "spec": spec | ({} if kind == "DaemonSet" else {"replicas": replicas}),
    }


def _owner_kind(app: App) -> str:
    return "ReplicaSet" if app.kind == "Deployment" else app.kind


def pod_name(app: App, index: int) -> str:
    suffix = str(index) if app.kind == "StatefulSet" else f"{index * 40_507 % 0x100000:05x}"
    return f"{_controller_name(app, _owner_kind(app))}-{suffix}"


def _pod(app: App, index: int, node: int) -> Plain:
    owner, name = _owner_kind(app), pod_name(app, index)
    prefix = f"{_controller_name(app, owner)}-"
    metadata = object_metadata("Pod", app.namespace, name, _labels(app, "Pod")) | _owned_by(app, owner)
    tolerations = [
        {
            "effect": "NoExecute",
            "key": f"node.kubernetes.io/{key}",
            "operator": "Exists",
            "tolerationSeconds": 300,
        }
        for key in ("not-ready", "unreachable")
    ]
    spec = _spec(app) | {"nodeName": node_name(node), "priority": 0, "tolerations": tolerations}
    conditions = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    settled = {"lastProbeTime": None, "lastTransitionTime": _TIME, "observedGeneration": 1, "status": "True"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"generateName": prefix, "generation": 1},
        "spec": spec,
        "status": {
            "conditions": [settled | {"type": kind} for kind in conditions],
            "containerStatuses": [_container_status(name, container) for container in spec["containers"]],
            "hostIP": _node_address(node),
            "observedGeneration": 1,
            "phase": "Running",
            "podIP": f"100.{64 + node // 250}.{node % 250}.{index % 250 + 2}",
            "qosClass": "Guaranteed" if app.guaranteed else "Burstable",
            "startTime": _TIME,
        },
    }


def _container_status(pod: str, container: Plain) -> Plain:
    return {
        "allocatedResources": container["resources"]["requests"],
        "containerID": f"containerd://{_digest(pod + container['name'])}",
        "image": container["image"],
        "imageID": f"{container['image'].rpartition(':')[0]}@sha256:{_digest(container['image'])}",
        "lastState": {},
        "name": container["name"],
        "ready": True,
        "resources": container["resources"],
        "restartCount": 0,
        "started": True,
        "state": {"running": {"startedAt": _TIME}},
    }


if __name__ == "__main__":
    write_dump(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else FULL_SIZE)
