"""What the CPU, memory and device managers have in common."""

from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import CPU, Container, Pod
from kubeallot.api.release import Gate, Release
from kubeallot.api.requests import GUARANTEED, Amounts, has_pod_level_resources, peak, qos_class
from kubeallot.checkpoint.states import State
from kubeallot.topology.hints import HintProvider
from kubeallot.topology.outcome import POD_LEVEL_RESOURCES_INCOMPATIBLE, Demand

T = TypeVar("T")

# Whether a pod's UID and a container's name belong to something that no longer exists.
IsStale = Callable[[str, str], bool]


class Manager(HintProvider, Protocol):
    """A manager replaces its fields and never changes them in place, so a shallow copy is independent."""

    @property
    def state(self) -> State: ...

    def release(self, is_stale: IsStale) -> None: ...

    def demands(self, pod: Pod, container: Container | None) -> list[Demand]: ...


def uses_pod_level_resources(pod: Pod, release: Release) -> bool:
    return release.enabled(Gate.POD_LEVEL_RESOURCES) and has_pod_level_resources(pod.spec)


def may_be_pinned(pod: Pod, release: Release) -> bool:
    return qos_class(pod) == GUARANTEED and not uses_pod_level_resources(pod, release)


def whole_cpus(container: Container) -> int:
    """Return the number of CPUs requested, or 0 for a fractional request, which stays in the shared pool."""
    request = container.resources.requests.get(CPU)
    return request.value if request and request.milli % 1000 == 0 else 0


def pod_level_warning(manager: str) -> Refusal:
    message = f"{manager} Manager static policy does not support pod-level resources"
    return Refusal(POD_LEVEL_RESOURCES_INCOMPATIBLE, message)


def asked(pod: Pod, container: Container | None, amounts_of: Callable[[Container], Amounts]) -> Amounts:
    """Return the container's amounts. Without a container, return the most that the pod needs at a time."""
    return amounts_of(container) if container else peak(pod.spec, amounts_of)


def init_container_names(pod: Pod) -> list[str]:
    """Return the init containers that are not sidecars. Later containers can reuse what these had."""
    return [container.name for container in pod.spec.init_containers if not container.is_sidecar]


def with_entry(
    assignments: Mapping[str, dict[str, T]], pod_uid: str, container: str, held: T
) -> dict[str, dict[str, T]]:
    return {**assignments, pod_uid: {**assignments.get(pod_uid, {}), container: held}}


def without_stale(
    assignments: Mapping[str, dict[str, T]], is_stale: IsStale
) -> tuple[dict[str, dict[str, T]], list[tuple[str, T]]]:
    """Return the entries that stay, and a list of the dropped ones, each with its pod's UID."""
    kept: dict[str, dict[str, T]] = {}
    dropped = []
    for uid, containers in assignments.items():
        for name, held in containers.items():
            if is_stale(uid, name):
                dropped.append((uid, held))
            else:
                kept.setdefault(uid, {})[name] = held
    return kept, dropped
