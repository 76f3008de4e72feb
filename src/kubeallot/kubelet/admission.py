"""What an admit handler is, and those for node pressure, the resource managers and pod features."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Container as Collection
from typing import TYPE_CHECKING

import msgspec

from kubeallot.api.errors import Refusal
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.requests import BEST_EFFORT, GUARANTEED, has_pod_level_resources, qos_class
from kubeallot.api.selectors import Taint, first_untolerated
from kubeallot.kubelet import events
from kubeallot.kubelet.events import Event
from kubeallot.kubelet.node_info import KubeletNodeInfo

if TYPE_CHECKING:
    from kubeallot.topology.managers import ResourceManagers

POD_LEVEL_NOT_SUPPORTED = "PodLevelResourcesNotSupported"

# In the order in which the kubelet's message lists them.
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")
_MEMORY_PRESSURE_TAINT = Taint("node.kubernetes.io/memory-pressure", "NoSchedule")


class Candidate(msgspec.Struct):
    """A new pod, or a running one at its desired size, put before the handlers."""

    pod: Pod
    node: Node
    release: Release
    is_resize: bool
    # Read this as `node_info`. The field keeps the name under which it was released.
    ledger: KubeletNodeInfo
    # The pods whose CPU, memory and device assignments must be kept. It holds every UID until the pod sources
    # are ready.
    active_uids: Collection[str]
    # A handler may add to these. They take effect even if a later handler refuses.
    events: list[Event] = []
    victims: list[Pod] = []

    @property
    def node_info(self) -> KubeletNodeInfo:
        """The node's active pods and the total of their requests."""
        return self.ledger

    @property
    def neighbours(self) -> list[Pod]:
        """The other active pods, at their allocated sizes."""
        return list(self.node_info.others(self.pod.uid))


AdmitHandler = Callable[[Candidate], Refusal | None]


def pressures(node: Node) -> list[str]:
    present = []
    for each in node.status.conditions:
        if each.status == "True" and each.type in _PRESSURES:
            present.append(each.type)
    return sorted(present, key=_PRESSURES.index) if present else present


def admit_under_pressure(candidate: Candidate) -> Refusal | None:
    pod, present = candidate.pod, pressures(candidate.node)
    if not present or pod.is_critical:
        return None
    if present == ["MemoryPressure"] and (
        qos_class(pod) != BEST_EFFORT
        or not first_untolerated([_MEMORY_PRESSURE_TAINT], pod.spec.tolerations, ("NoSchedule",))
    ):
        return None
    listed = " ".join(present)
    return Refusal("Evicted", f"The node had condition: [{listed}]. ", {"conditions": listed})


def may_get_assignments(pod: Pod) -> bool:
    """Say whether any policy could give the pod CPUs, memory or devices of its own."""
    return qos_class(pod) == GUARANTEED or bool(pod.spec.extended_resources)


class ManagersHandler:
    """The admit handler of the topology, device, CPU and memory managers."""

    def __init__(self, managers: ResourceManagers, for_resizes: bool = True) -> None:
        self.managers = managers
        self.for_resizes = for_resizes

    def __call__(self, candidate: Candidate) -> Refusal | None:
        if candidate.is_resize and not self.for_resizes:
            return None
        pod = candidate.pod
        if candidate.is_resize and candidate.release.has(Behaviour.MANAGERS_READ_REQUESTS_FROM_STATUS):
            pod = candidate.node_info.pod(pod.uid) or pod
        admission = self.managers.admit(pod, candidate.active_uids)
        for message in () if candidate.is_resize else admission.warnings:
            candidate.events.append(events.warning(candidate.pod, "PodLevelResourcesIncompatible", message))
        return admission.refusal


def admit_pod_features(candidate: Candidate) -> Refusal | None:
    if not has_pod_level_resources(candidate.pod.spec):
        return None
    if candidate.node.operating_system == "windows":
        return Refusal(POD_LEVEL_NOT_SUPPORTED, "pod-level resources are not supported on Windows")
    if not candidate.release.enabled(Gate.POD_LEVEL_RESOURCES):
        return Refusal(POD_LEVEL_NOT_SUPPORTED, "PodLevelResources feature gate is disabled")
    return None
