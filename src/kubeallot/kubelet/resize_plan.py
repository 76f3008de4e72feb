"""What must be done to a pod's running containers to bring them from actuated to allocated."""

from collections.abc import Mapping

import msgspec

from kubeallot.api.pod import CPU, MEMORY, NO_RESOURCES, RESIZABLE, Container, Pod, ResourceList, Resources
from kubeallot.api.release import Gate, Release
from kubeallot.checkpoint.states import PodRecord
from kubeallot.kubelet.cgroups import effective_limits
from kubeallot.kubelet.records import resizable_containers
from kubeallot.kubelet.runtime import ContainerReport, RunState

# A limit and a request, in millicores or whole bytes. In that order a comparison gives the direction
# of a change: that of the limit if it moved, else that of the request.
Size = tuple[int, int]


class ResizePlan(msgspec.Struct):
    restarts: list[Container] = []
    # By resource. Decreases come first, so that the pod's cgroup is never overdrawn on the way.
    updates: dict[str, list[Container]] = {}
    pod_level_changed: bool = False

    def __bool__(self) -> bool:
        return bool(self.restarts or self.updates or self.pod_level_changed)


def size_of(resources: Resources, resource: str) -> Size:
    limit, request = resources.limits.get(resource), resources.requests.get(resource)
    if resource == CPU:
        return 0 if limit is None else limit.milli, 0 if request is None else request.milli
    return 0 if limit is None else limit.value, 0 if request is None else request.value


def target(pod: Pod, container: Container, release: Release) -> Resources:
    """Return the resources that the container has once its allocation is actuated."""
    own = container.resources
    if pod.spec.resources is None or not release.enabled(Gate.RESIZE_POD_LEVEL):
        return own
    return Resources(effective_limits(pod, own), own.requests, own.claims)


def plan_resize(
    pod: Pod, actuated: PodRecord, reports: Mapping[str, ContainerReport], release: Release
) -> ResizePlan:
    plan = ResizePlan(pod_level_changed=_pod_level_differs(pod, actuated, release))
    for container in _running(resizable_containers(pod, release), reports):
        new, old = target(pod, container, release), actuated.containers.get(container.name, NO_RESOURCES)
        if new is old:
            continue
        changed = [resource for resource in (MEMORY, CPU) if size_of(new, resource) != size_of(old, resource)]
        if container.resize_policy and any(map(container.restarts_to_resize, changed)):
            plan.restarts.append(container)
            continue
        for resource in changed:
            ordered = plan.updates.setdefault(resource, [])
            ordered.insert(0 if size_of(new, resource) < size_of(old, resource) else len(ordered), container)
    return plan


def is_in_progress(
    pod: Pod, actuated: PodRecord, reports: Mapping[str, ContainerReport], release: Release
) -> bool:
    """Whether allocated and actuated differ.

    This compares exactly, while a plan compares whole bytes: a fraction of a byte is never done.
    """
    return _pod_level_differs(pod, actuated, release) or any(
        _differs(target(pod, container, release), actuated.containers.get(container.name, NO_RESOURCES))
        for container in _running(pod.spec.lasting_containers, reports)
    )


def _running(containers: tuple[Container, ...], reports: Mapping[str, ContainerReport]) -> list[Container]:
    return [
        each for each in containers if each.name in reports and reports[each.name].state is RunState.RUNNING
    ]


def _pod_level_differs(pod: Pod, actuated: PodRecord, release: Release) -> bool:
    shared = pod.spec.resources
    if shared is None or not actuated.containers or not release.enabled(Gate.RESIZE_POD_LEVEL):
        return False
    return _differs(shared, actuated.pod_level or NO_RESOURCES)


def _differs(one: Resources, other: Resources) -> bool:
    return one is not other and (
        _exact(one.requests) != _exact(other.requests) or _exact(one.limits) != _exact(other.limits)
    )


def _exact(resources: ResourceList) -> list[int]:
    return [resources[name].nano if name in resources else 0 for name in RESIZABLE]
