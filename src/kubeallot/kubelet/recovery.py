"""A pod's records, and what its runtime holds, worked out from its API status alone."""

import re
from collections.abc import Callable

from kubeallot.api.pod import (
    MEMORY,
    RESIZABLE,
    RESIZE_IN_PROGRESS,
    RESIZE_PENDING,
    ContainerStatus,
    Pod,
    ResourceList,
    Resources,
)
from kubeallot.api.quantity import Quantity
from kubeallot.api.release import Release
from kubeallot.api.requests import GUARANTEED, qos_class
from kubeallot.checkpoint.states import PodRecord
from kubeallot.kubelet.cgroups import Cgroup
from kubeallot.kubelet.records import overlay, record_of
from kubeallot.kubelet.resize_plan import target
from kubeallot.kubelet.runtime import WHOLE_POD, ContainerReport, RunState

_REFUSED_LIMIT = re.compile(
    r'set (?:pod|container "([^"]+)") memory limit \(([0-9]+)\) below current usage \(([0-9]+)\)'
)


def is_ahead_of_kubelet(pod: Pod) -> bool:
    """Whether its status was written for an earlier generation of its spec."""
    return 0 < pod.status.observed_generation < pod.metadata.generation


def allocated_record(pod: Pod, release: Release) -> PodRecord:
    """Work out the pod's allocated record from its status.

    Status shows allocated requests but no allocated limits, so the limits are taken from the spec unless a
    resize may be pending.
    """
    record = record_of(pod, release)
    pending = pod.status.condition(RESIZE_PENDING) is not None or is_ahead_of_kubelet(pod)
    for status in pod.status.all_container_statuses:
        desired = record.containers.get(status.name)
        if desired is None or not (status.allocated_resources or status.resources):
            continue
        requests = status.allocated_resources or (status.resources.requests if status.resources else {})
        if pending or requests != desired.requests:
            record.containers[status.name] = _last_accepted(pod, desired, requests, status)
    if pending and record.pod_level and pod.status.resources:
        shown = _shown_pod_level(pod, record.pod_level, pod.status.resources)
        if (refused := refused_limits(pod).get(WHOLE_POD)) and MEMORY in shown.limits:
            shown.limits[MEMORY] = Quantity.of_bytes(refused[0])
        return PodRecord(record.containers, shown)
    return record


def _shown_pod_level(pod: Pod, wanted: Resources, shown: Resources) -> Resources:
    # The allocated requests are preferred, since a cgroup rounds CPU and the memory shown may be stale.
    overhead = pod.spec.overhead
    requests = shown.requests | {
        name: amount - overhead[name] if name in overhead else amount
        for name, amount in pod.status.allocated_resources.items()
    }
    return Resources(
        {name: shown.limits[name] for name in wanted.limits if name in shown.limits},
        {name: requests[name] for name in wanted.requests if name in requests},
    )


def _last_accepted(
    pod: Pod, desired: Resources, requests: ResourceList, status: ContainerStatus
) -> Resources:
    shown = status.resources or desired
    # If status shows a limit that the container's spec lacks, it is the pod-level limit.
    limits = {name: limit for name, limit in shown.limits.items() if name in desired.limits}
    if qos_class(pod) == GUARANTEED and pod.spec.resources is None:
        limits |= {name: requests[name] for name in RESIZABLE if name in requests}
    elif (refused := refused_limits(pod).get(status.name)) and MEMORY in limits:
        limits[MEMORY] = Quantity.of_bytes(refused[0])
    return Resources(limits, requests, desired.claims)


def actuated_record(allocated: Pod, release: Release) -> PodRecord:
    """Work out the actuated record: what status shows during a resize, and the allocation otherwise."""
    containers = {each.name: target(allocated, each, release) for each in allocated.spec.all_containers}
    pod_level = record_of(allocated, release).pod_level
    if allocated.status.condition(RESIZE_IN_PROGRESS):
        if pod_level and allocated.status.resources:
            pod_level = _shown_pod_level(allocated, pod_level, allocated.status.resources)
        refused = refused_limits(allocated)
        for status in allocated.status.all_container_statuses:
            if status.resources and status.name in containers:
                limits = dict(status.resources.limits)
                # A first limit that could not be set shows in status all the same.
                if (
                    status.name in refused
                    and MEMORY in limits
                    and limits[MEMORY].value == refused[status.name][0]
                ):
                    del limits[MEMORY]
                containers[status.name] = Resources(
                    limits, status.resources.requests, status.resources.claims
                )
    return PodRecord(containers, pod_level)


def as_actuated(allocated: Pod, actuated: PodRecord) -> Pod:
    """Return the pod at the sizes that its own cgroup holds."""
    return overlay(allocated, actuated) if allocated.status.condition(RESIZE_IN_PROGRESS) else allocated


def awaits_admission(pod: Pod) -> bool:
    """Return whether no kubelet has seen the pod, going by its lack of container statuses."""
    return pod.status.phase == "Pending" and not pod.status.container_statuses


def has_containers(pod: Pod) -> bool:
    """Whether the status shows a container that the runtime knows."""
    statuses = pod.status.all_container_statuses
    return any(each.state.running or each.state.terminated or each.restart_count for each in statuses)


def refused_limits(pod: Pod) -> dict[str, tuple[int, int]]:
    """Return each memory limit that the PodResizeInProgress error names, with the usage that it prints.

    The keys are container names or WHOLE_POD.
    """
    condition = pod.status.condition(RESIZE_IN_PROGRESS)
    found = _REFUSED_LIMIT.findall(condition.message) if condition else []
    return {name: (int(limit), int(printed)) for name, limit, printed in found}


def least_usage(pod: Pod) -> dict[str, int]:
    """Return the fewest bytes that each container or WHOLE_POD uses, going by a refused memory limit."""
    refused, alone = refused_limits(pod), len(pod.spec.lasting_containers) == 1
    # The figure printed is always the whole pod's.
    return {
        name: max(limit, printed if alone or name == WHOLE_POD else 0)
        for name, (limit, printed) in refused.items()
        if name != WHOLE_POD or len(refused) == 1
    }


def container_reports(pod: Pod, cgroup_of: Callable[[str], Cgroup]) -> dict[str, ContainerReport]:
    """A running pod whose status lists no containers is taken to have run them all."""
    statuses = {status.name: status for status in pod.status.all_container_statuses}
    lasting = {container.name for container in pod.spec.lasting_containers}
    reports = {}
    for container in pod.spec.all_containers:
        name, status = container.name, statuses.get(container.name, ContainerStatus(container.name))
        ending = status.state.terminated
        if status.state.waiting:
            state = RunState.WAITING
        elif status.state.running or (not ending and name in lasting):
            state = RunState.RUNNING
        else:
            state = RunState.EXITED
        exit_code = ending.exit_code or 0 if ending else 0
        reports[name] = ContainerReport(state, cgroup_of(name), status.restart_count, exit_code)
    return reports
