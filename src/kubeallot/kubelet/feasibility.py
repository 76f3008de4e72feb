"""The causes that make a resize Infeasible, in the order in which the kubelet tests them."""

from enum import StrEnum
from functools import cached_property

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.kubelet_config import KubeletConfig, MemorySwap
from kubeallot.api.node import Node
from kubeallot.api.pod import CPU, INFEASIBLE, MEMORY, RESIZABLE, Container, Pod
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.requests import BURSTABLE, GUARANTEED, amounts, qos_class
from kubeallot.kubelet.node_info import NodeUnits, demand, node_units
from kubeallot.topology.allocatable import node_allocatable, resize_ceiling


class InfeasibleCause(StrEnum):
    """The values of the `reason_detail` metric label."""

    WINDOWS = "windows"
    STATIC_POD = "static_pod"
    SWAP = "swap_limitation"
    POD_LEVEL_GATE_OFF = "plr_feature_gate_off"
    STATIC_CPU_POLICY = "guaranteed_pod_cpu_manager_static_policy"
    STATIC_MEMORY_POLICY = "guaranteed_pod_memory_manager_static_policy"
    CAPACITY = "insufficient_node_allocatable"


# Releases without EVENT_FOR_EVERY_INFEASIBLE_CAUSE set the condition for these, and record no event.
SILENT_CAUSES = (
    InfeasibleCause.WINDOWS,
    InfeasibleCause.STATIC_POD,
    InfeasibleCause.SWAP,
    InfeasibleCause.POD_LEVEL_GATE_OFF,
)

_BESIDE_POLICY = "Resize is infeasible for Guaranteed Pods alongside"
_MESSAGES = {
    InfeasibleCause.WINDOWS: "In-place pod resize is not supported on Windows",
    InfeasibleCause.STATIC_POD: "In-place resize of static-pods is not supported",
    InfeasibleCause.SWAP: "In-place resize of containers with swap is not supported.",
    InfeasibleCause.POD_LEVEL_GATE_OFF: "InPlacePodLevelResourcesVerticalScaling is disabled",
    InfeasibleCause.STATIC_CPU_POLICY: f'{_BESIDE_POLICY} CPU Manager policy "static"',
    InfeasibleCause.STATIC_MEMORY_POLICY: f'{_BESIDE_POLICY} Memory Manager policy "Static"',
}

_SETTING_BEHIND: dict[str, dict[str, object]] = {
    _MESSAGES[InfeasibleCause.SWAP]: {"memory_swap": MemorySwap("LimitedSwap")},
    _MESSAGES[InfeasibleCause.STATIC_CPU_POLICY]: {"cpu_manager_policy": "static"},
    _MESSAGES[InfeasibleCause.STATIC_MEMORY_POLICY]: {"memory_manager_policy": "Static"},
}


def is_about_amounts(message: str) -> bool:
    """Say whether a resize condition's message compares requests with the node, and names no setting."""
    return message.startswith("Node didn't")


def with_setting_behind(config: KubeletConfig, message: str) -> KubeletConfig:
    """Some Infeasible messages give away how the kubelet that wrote them is configured."""
    return replace(config, **_SETTING_BEHIND[message]) if message in _SETTING_BEHIND else config


class Feasibility:
    def __init__(self, node: Node, config: KubeletConfig, release: Release) -> None:
        self._node = node
        self._config = config
        self._release = release
        self._allocatable = node_units(amounts(node.status.allocatable))
        self._cpus_are_fixed = config.cpu_manager_policy == "static" and not release.enabled(
            Gate.RESIZE_EXCLUSIVE_CPUS
        )
        self._memory_is_fixed = config.memory_manager_policy == "Static" and not release.enabled(
            Gate.RESIZE_EXCLUSIVE_MEMORY
        )

    def objection(self, desired: Pod, allocated: Pod) -> Refusal | None:
        """Return why this resize is Infeasible, if it is. The `cause` figure is an InfeasibleCause."""
        if cause := self.unsupported(desired, allocated):
            return Refusal(INFEASIBLE, _MESSAGES[cause], {"cause": cause})
        if self._release.has(Behaviour.KUBELET_CHECKS_CAPACITY):
            return self._oversize(desired)
        return None

    def unsupported(self, desired: Pod, allocated: Pod) -> InfeasibleCause | None:
        """Return the cause that makes this resize Infeasible whatever its amounts are, if there is one."""
        if self._node.operating_system == "windows":
            return InfeasibleCause.WINDOWS
        if desired.is_static and self._release.has(Behaviour.KUBELET_REFUSES_STATIC_POD_RESIZE):
            return InfeasibleCause.STATIC_POD
        if self._config.memory_swap.swap_behavior == "LimitedSwap" and _moves_swap(desired, allocated):
            return InfeasibleCause.SWAP
        if desired.spec.resources != allocated.spec.resources and not self._release.enabled(
            Gate.RESIZE_POD_LEVEL
        ):
            return InfeasibleCause.POD_LEVEL_GATE_OFF
        if self._cpus_are_fixed and _moves_guaranteed(desired, allocated, CPU):
            return InfeasibleCause.STATIC_CPU_POLICY
        if self._memory_is_fixed and _moves_guaranteed(desired, allocated, MEMORY):
            return InfeasibleCause.STATIC_MEMORY_POLICY
        return None

    def _oversize(self, desired: Pod) -> Refusal | None:
        asked = demand(desired)
        for resource in (MEMORY, CPU):
            requested = asked.get(resource, 0)
            if requested > self._allocatable.get(resource, 0) and requested > self.ceiling[resource]:
                capacity = self.ceiling[resource]
                return Refusal(
                    INFEASIBLE,
                    f"Node didn't have enough capacity: {resource}, "
                    f"requested: {requested}, capacity: {capacity}",
                    {
                        "cause": InfeasibleCause.CAPACITY,
                        "resource": resource,
                        "requested": requested,
                        "capacity": capacity,
                    },
                )
        return None

    @cached_property
    def ceiling(self) -> NodeUnits:
        """The largest request that is not Infeasible.

        It is above allocatable, since huge pages and eviction thresholds are not taken off. It is worked
        out from the node's reported allocatable, so that it holds even if reservations were given as flags
        or the configuration is unknown.
        """
        capacity = {**self._node.status.allocatable, **self._node.status.capacity}
        whole = node_units(amounts(capacity))
        upper = node_units(amounts(resize_ceiling(capacity, self._config)))
        lower = node_units(amounts(node_allocatable(capacity, self._config)))
        return {
            name: min(
                whole.get(name, 0), self._allocatable.get(name, 0) + upper.get(name, 0) - lower.get(name, 0)
            )
            for name in RESIZABLE
        }


def _request(container: Container, resource: str) -> Quantity:
    return container.resources.requests.get(resource, ZERO)


def _changing(desired: Pod, allocated: Pod, resource: str) -> list[tuple[Container, Container]]:
    pairs = zip(desired.spec.all_containers, allocated.spec.all_containers, strict=True)
    return [(new, old) for new, old in pairs if _request(new, resource) != _request(old, resource)]


def _moves_guaranteed(desired: Pod, allocated: Pod, resource: str) -> bool:
    return qos_class(desired) == GUARANTEED and bool(_changing(desired, allocated, resource))


def _moves_swap(desired: Pod, allocated: Pod) -> bool:
    """A container's share of swap follows its memory request, and is set only when it starts."""
    if qos_class(desired) != BURSTABLE or desired.is_critical:
        return False
    return any(
        not new.restarts_to_resize(MEMORY) and (_gets_swap(new) or _gets_swap(old))
        for new, old in _changing(desired, allocated, MEMORY)
    )


def _gets_swap(container: Container) -> bool:
    return _request(container, MEMORY) != container.resources.limits.get(MEMORY, ZERO)
