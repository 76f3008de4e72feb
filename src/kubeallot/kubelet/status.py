"""A pod's phase and container statuses, from its allocation and the runtime's reports."""

from collections.abc import Mapping

from msgspec.structs import replace

from kubeallot.api.meta import Condition
from kubeallot.api.pod import (
    CPU,
    MEMORY,
    NO_RESOURCES,
    Container,
    ContainerState,
    ContainerStatus,
    Pod,
    PodStatus,
    ResourceList,
    Resources,
    StateDetail,
)
from kubeallot.api.quantity import ZERO, Notation, Quantity
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.requests import Amounts, pod_limits, pod_requests, qos_class
from kubeallot.checkpoint.states import PodRecord
from kubeallot.kubelet.cgroups import FEWEST_SHARES, Cgroup
from kubeallot.kubelet.runtime import ContainerReport, RunState

# The least limit that a quota can express at the default period, in millicores.
_LEAST_CPU_LIMIT = 10
_RUNNING = ContainerState(running=StateDetail())
_WAITING = ContainerState(waiting=StateDetail("ContainerCreating"))


def restarts_after_exit(pod: Pod, report: ContainerReport) -> bool:
    policy = pod.spec.restart_policy
    return policy == "Always" or (policy == "OnFailure" and report.exit_code != 0)


def phase_of(pod: Pod, reports: Mapping[str, ContainerReport], *, stopping: bool = False) -> str:
    found = [reports.get(container.name) for container in pod.spec.containers]
    started = [each for each in found if each and (each.state is not RunState.WAITING or each.restart_count)]
    if len(started) < len(found) or not found:
        return "Failed" if stopping else "Pending"
    if not stopping and any(
        each.state is not RunState.EXITED or restarts_after_exit(pod, each) for each in started
    ):
        return "Running"
    return "Failed" if any(each.exit_code for each in started) else "Succeeded"


def pod_status(
    pod: Pod,
    phase: str,
    conditions: tuple[Condition, ...],
    reports: Mapping[str, ContainerReport],
    actuated: PodRecord,
    previous: PodStatus,
    release: Release,
) -> PodStatus:
    before = {each.name: each for each in previous.all_container_statuses}

    def status_of(container: Container) -> ContainerStatus:
        name = container.name
        return _status(container, reports.get(name), actuated.containers.get(name), before.get(name), release)

    init_statuses = tuple(map(status_of, pod.spec.init_containers))
    statuses = tuple(map(status_of, pod.spec.containers))
    if not release.enabled(Gate.IN_PLACE_RESIZE):
        init_statuses, statuses = _without_sizes(init_statuses), _without_sizes(statuses)
    return PodStatus(
        phase, "", "", qos_class(pod), _observed(pod, release), conditions, init_statuses, statuses
    )


def with_pod_sizes(status: PodStatus, pod: Pod, cgroup: Cgroup | None) -> PodStatus:
    """Add the pod-level status fields, which every pod has once pod-level resources can be resized."""
    allocated, own = _quantities(pod_requests(pod.spec)), pod.spec.resources or NO_RESOURCES
    if cgroup is None or status.phase != "Running":
        shown = Resources(_quantities(pod_limits(pod.spec)), allocated)
    else:
        requests = {MEMORY: allocated[MEMORY], **own.requests} if MEMORY in allocated else dict(own.requests)
        if max(cgroup.cpu_request, requests.get(CPU, ZERO).milli) > FEWEST_SHARES:
            requests[CPU] = Quantity.of_milli(cgroup.cpu_request)
        shown = Resources(_shown_limits(own.limits, cgroup), requests)
    return replace(status, allocated_resources=allocated, resources=shown)


def with_first_memory_request(status: PodStatus, previous: PodStatus, actuated: PodRecord) -> PodStatus:
    """Keep the pod-level memory request that the status showed when the pod began to run.

    Some releases never update it. Since a pod counts for the most of its spec and its status, lowering its
    pod-level memory request then frees nothing.
    """
    if status.resources is None or status.phase != "Running":
        return status
    first = status.allocated_resources
    if previous.phase != "Pending":
        # A pod that was written by hand may show no resources. It then keeps those that it had so far.
        first = (previous.resources or actuated.pod_level or status.resources).requests
    if MEMORY not in first or first[MEMORY] == status.resources.requests.get(MEMORY):
        return status
    requests = status.resources.requests | {MEMORY: first[MEMORY]}
    return replace(status, resources=replace(status.resources, requests=requests))


def _quantities(totals: Amounts) -> ResourceList:
    return {
        name: Quantity.of_milli(milli, Notation.DECIMAL if name == CPU or "/" in name else Notation.BINARY)
        for name, milli in totals.items()
    }


def rejected_status(pod: Pod, reason: str, message: str, release: Release) -> PodStatus:
    return PodStatus("Failed", reason, message, qos_class(pod), _observed(pod, release))


def _observed(pod: Pod, release: Release) -> int:
    return pod.metadata.generation if release.enabled(Gate.OBSERVED_GENERATION) else 0


def _without_sizes(statuses: tuple[ContainerStatus, ...]) -> tuple[ContainerStatus, ...]:
    return tuple(ContainerStatus(each.name, each.state, each.restart_count) for each in statuses)


def _status(
    container: Container,
    report: ContainerReport | None,
    actuated: Resources | None,
    previous: ContainerStatus | None,
    release: Release,
) -> ContainerStatus:
    if report is None:
        return ContainerStatus(container.name, _WAITING)
    allocated = container.resources
    if report.state is RunState.RUNNING:
        state, shown = _RUNNING, _shown_resources(allocated, report.cgroup, actuated)
        if previous and previous.state.running and previous.restart_count == report.restart_count:
            shown = _with_unreported_limits(shown, report.cgroup, previous.resources or NO_RESOURCES)
            if release.has(Behaviour.STATUS_IGNORES_ZERO_MEMORY_REQUEST):
                shown = _with_last_memory_request(shown, previous.resources or NO_RESOURCES)
    elif report.state is RunState.WAITING:
        state, shown = _WAITING, allocated
    else:
        ending = StateDetail("Error" if report.exit_code else "Completed", report.exit_code)
        state, shown = ContainerState(terminated=ending), allocated
    return ContainerStatus(container.name, state, report.restart_count, allocated.requests, shown)


def _with_unreported_limits(shown: Resources, cgroup: Cgroup, previous: Resources) -> Resources:
    """A limit that the cgroup lacks keeps its last status for as long as the container runs."""
    stale = {
        name: previous.limits[name]
        for name, reported in ((CPU, cgroup.quota), (MEMORY, cgroup.memory_limit))
        if not reported and name in previous.limits
    }
    return replace(shown, limits=shown.limits | stale) if stale and shown.limits else shown


def _with_last_memory_request(shown: Resources, previous: Resources) -> Resources:
    """A memory request of 0 counts as not reported, so the status keeps the one that it showed before."""
    if shown.requests.get(MEMORY) != ZERO or MEMORY not in previous.requests:
        return shown
    return replace(shown, requests=shown.requests | {MEMORY: previous.requests[MEMORY]})


def _shown_resources(allocated: Resources, cgroup: Cgroup, actuated: Resources | None) -> Resources:
    """Return the resources that a running container's status shows: the allocation, overlaid with its cgroup.

    No cgroup holds the memory request, so that is the actuated one. CPU below the least that a cgroup can
    express is shown as allocated.
    """
    limits, requests = allocated.limits, allocated.requests
    if limits:
        limits = _shown_limits(limits, cgroup)
    if requests:
        cpu, actual = requests.get(CPU, ZERO).milli, cgroup.cpu_request
        if actual != cpu and max(actual, cpu) > FEWEST_SHARES:
            requests = requests | {CPU: Quantity.of_milli(actual)}
        if actuated and MEMORY in requests:
            memory = actuated.requests.get(MEMORY, ZERO)
            if memory.nano != requests[MEMORY].nano:
                requests = requests | {MEMORY: memory}
    if limits is allocated.limits and requests is allocated.requests:
        return allocated
    return Resources(limits, requests, allocated.claims)


def _shown_limits(limits: ResourceList, cgroup: Cgroup) -> ResourceList:
    cpu = limits.get(CPU, ZERO).milli
    if cgroup.quota and cgroup.cpu_limit != cpu and max(cgroup.cpu_limit, cpu) > _LEAST_CPU_LIMIT:
        limits = limits | {CPU: Quantity.of_milli(cgroup.cpu_limit)}
    if cgroup.memory_limit and cgroup.memory_limit * 1000 != limits.get(MEMORY, ZERO).milli:
        limits = limits | {MEMORY: Quantity.of_bytes(cgroup.memory_limit)}
    return limits
