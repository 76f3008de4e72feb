"""The Node that a simulated kubelet registers, and the metadata of the objects that it owns."""

import time
from typing import Any

import msgspec

from kubeallot.api.codec import to_json
from kubeallot.api.meta import format_time
from kubeallot.api.node import OS_LABEL
from kubeallot.api.release import Behaviour, Gate
from kubeallot.api.selectors import Taint
from kubeallot.fleet.fleet_file import NodeGroup
from kubeallot.inputs.annotations.fleet import FLEET_LABEL, NODE_BLOCK, PREFIX
from kubeallot.topology.allocatable import node_allocatable

SAFETY_TAINT = Taint(f"{PREFIX}simulated", "NoSchedule", "true")
RUNTIME_NAME = "kubeallot"

_CONDITIONS = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
)


class Owner(msgspec.Struct, frozen=True):
    """A registered node."""

    fleet: str
    name: str
    uid: str

    def metadata(self, name: str) -> dict[str, Any]:
        """Return the metadata of an object that is garbage-collected with the node."""
        reference = {"apiVersion": "v1", "kind": "Node", "name": self.name, "uid": self.uid}
        return {"name": name, "labels": {FLEET_LABEL: self.fleet}, "ownerReferences": [reference]}


def node_metadata(fleet: str, name: str, group: NodeGroup) -> dict[str, Any]:
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/arch": "amd64", OS_LABEL: "linux"}
    return {
        "name": name,
        "labels": labels | group.labels | {FLEET_LABEL: fleet},
        "annotations": {NODE_BLOCK: to_json(group.written_block).decode()},
    }


def node_status(group: NodeGroup) -> dict[str, Any]:
    """Return the Node's status. It has no address, so nothing tries to reach its kubelet."""
    block, capacity = group.block, group.capacity
    info: dict[str, Any] = {
        "kubeletVersion": group.kubelet_version,
        "operatingSystem": "linux",
        "architecture": group.labels.get("kubernetes.io/arch", "amd64"),
        "containerRuntimeVersion": f"{RUNTIME_NAME}://simulated",
    }
    if block.machine.swap:
        info["swap"] = {"capacity": block.machine.swap}
    return {
        "capacity": capacity,
        "allocatable": node_allocatable(capacity, block.config),
        "conditions": healthy_conditions(),
        "nodeInfo": info,
        "declaredFeatures": _declared_features(group),
    }


def _declared_features(group: NodeGroup) -> list[str] | None:
    """The API server refuses a kind of resize that the node does not declare."""
    release = group.release
    if not release.enabled(Gate.NODE_DECLARED_FEATURES):
        return None
    features = [
        str(gate) for gate in (Gate.RESIZE_POD_LEVEL, Gate.RESIZE_INIT_CONTAINERS) if release.enabled(gate)
    ]
    if release.has(Behaviour.API_NEEDS_GUARANTEED_RESIZE_FEATURE) and (
        group.block.config.cpu_manager_policy != "static" or release.enabled(Gate.RESIZE_EXCLUSIVE_CPUS)
    ):
        features.append("GuaranteedQoSPodCPUResize")
    return sorted(features)


def healthy_conditions() -> list[dict[str, str]]:
    now = format_time(int(time.time()))
    times = {"lastHeartbeatTime": now, "lastTransitionTime": now}
    keys = ("type", "status", "reason", "message")
    return [dict(zip(keys, condition, strict=True)) | times for condition in _CONDITIONS]
