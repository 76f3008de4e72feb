"""The active pods of a node, and a running total of what they request."""

from collections.abc import Callable, Iterator

from kubeallot.api.pod import CPU, INFEASIBLE, RESIZE_PENDING, Container, ContainerStatus, Pod, ResourceList
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.requests import (
    Amounts,
    add_to,
    amounts,
    container_requests,
    peak,
    pod_level,
    pod_requests,
    raise_to,
)

# By resource name: millicores for CPU and whole units for the others, as the kubelet counts them.
NodeUnits = dict[str, int]

PODS = "pods"


def node_units(milli_amounts: Amounts) -> NodeUnits:
    return {name: milli if name == CPU else -(-milli // 1000) for name, milli in milli_amounts.items()}


def demand(pod: Pod) -> NodeUnits:
    """Return what the pod's spec requests. A pod that is being admitted or resized is judged by this."""
    spec = pod.spec
    if spec.init_containers or spec.resources or spec.overhead:
        return node_units(pod_requests(spec))
    total: Amounts = {}
    if len(spec.containers) == 1:
        for name, amount in spec.containers[0].resources.requests.items():
            total[name] = amount.milli if name == CPU else amount.value
        return total
    for container in spec.containers:
        for name, amount in container.resources.requests.items():
            total[name] = total.get(name, 0) + amount.milli
    for name, milli in total.items():
        if name != CPU:
            total[name] = -(-milli // 1000)
    return total


def counted_requests(allocated: Pod, release: Release) -> NodeUnits:
    """Return what a pod counts for when another is judged: the most of its allocation and its status.

    What a shrink frees is therefore usable only once the new status has come back from the API server.
    """
    if status_agrees(allocated) or not release.enabled(Gate.IN_PLACE_RESIZE):
        return demand(allocated)
    spec, status = allocated.spec, allocated.status
    pending = status.condition(RESIZE_PENDING)
    spec_counts = pending is None or pending.reason != INFEASIBLE
    reported = {each.name: each for each in status.all_container_statuses if each.resources is not None}
    if release.has(Behaviour.NEIGHBOUR_IS_MAXIMUM_OF_SUMS):
        views = [_view(reported, _actual), _view(reported, _allocated), *[container_requests] * spec_counts]
        total = _most([peak(spec, view) for view in views])
    else:
        for each in spec.init_containers:
            if not each.is_sidecar:
                reported.pop(each.name, None)
        total = peak(spec, lambda each: _most_of_container(each, reported.get(each.name), spec_counts))
    if spec.resources:
        shared = pod_level(spec.resources.requests)
        if status.resources and release.enabled(Gate.RESIZE_POD_LEVEL):
            in_status = _most([amounts(status.resources.requests), amounts(status.allocated_resources)])
            floor = shared if spec_counts else {}
            shared = {name: max(floor.get(name, 0), in_status.get(name, 0)) for name in shared}
        total.update(shared)
    if spec.overhead:
        add_to(total, amounts(spec.overhead))
    return node_units(total)


def status_agrees(pod: Pod) -> bool:
    """Return whether the status shows the same requests as the spec, as it nearly always does."""
    spec, status = pod.spec, pod.status
    if spec.resources:
        return False
    if not status.init_container_statuses and len(shown := status.container_statuses) == len(spec.containers):
        # Reading a dump lets a status share the objects of its spec, and then nothing has to be compared.
        for number, container in enumerate(spec.containers):
            each, sizes = shown[number], container.resources
            is_shared = each.resources is sizes and each.allocated_resources is sizes.requests
            if not (is_shared and each.name == container.name):
                break
        else:
            return True
    requests = {}
    for container in spec.init_containers + spec.containers:
        requests[container.name] = container.resources.requests
    for each in status.init_container_statuses + status.container_statuses:
        actual = each.resources.requests if each.resources else each.allocated_resources
        if (each.resources or actual) and not actual == each.allocated_resources == requests.get(each.name):
            return False
    return True


def _most_of_container(container: Container, status: ContainerStatus | None, spec_counts: bool) -> Amounts:
    most = container_requests(container) if spec_counts or status is None else {}
    for shown in (_actual(status), status.allocated_resources) if status else ():
        for name, amount in shown.items():
            if amount.milli > most.get(name, -1):
                most[name] = amount.milli
    return most


def _actual(status: ContainerStatus) -> ResourceList:
    return status.resources.requests if status.resources else {}


def _allocated(status: ContainerStatus) -> ResourceList:
    return status.allocated_resources


def _view(
    reported: dict[str, ContainerStatus], field: Callable[[ContainerStatus], ResourceList]
) -> Callable[[Container], Amounts]:
    def requests(container: Container) -> Amounts:
        status = reported.get(container.name)
        return amounts(field(status) if status else container.resources.requests)

    return requests


def _most(views: list[Amounts]) -> Amounts:
    most: Amounts = {}
    for view in views:
        raise_to(most, view)
    return most


class KubeletNodeInfo:
    """The active pods at their allocated sizes. `totals` is always the sum of their counted requests."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._entries: dict[str, tuple[Pod, NodeUnits]] = {}
        self.totals: NodeUnits = {}

    def __contains__(self, uid: object) -> bool:
        return uid in self._entries

    def put(self, allocated: Pod, *, is_settled: bool = False) -> NodeUnits:
        """Add or replace a pod, and return what it counts for.

        Pass `is_settled` if its status is known to agree with its spec, which saves the comparison.
        """
        uid, totals = allocated.metadata.uid, self.totals
        if uid in self._entries:
            self._subtract(uid)
        requested = demand(allocated) if is_settled else counted_requests(allocated, self._release)
        requested[PODS] = 1
        self._entries[uid] = allocated, requested
        for name, amount in requested.items():
            totals[name] = totals.get(name, 0) + amount
        return requested

    def fill(self, counted: dict[str, tuple[Pod, NodeUnits]], totals: NodeUnits) -> None:
        """Start from these pods, given by UID with what each counts for."""
        self._entries, self.totals = counted.copy(), totals.copy()

    def refresh(self, allocated: Pod) -> bool:
        """Swap in a newer copy of a pod whose allocation is unchanged, and return True.

        If its status has changed, do nothing and return False, since the pod must be counted anew.
        """
        uid = allocated.metadata.uid
        known, requested = self._entries[uid]
        if known.status != allocated.status:
            return False
        self._entries[uid] = allocated, requested
        return True

    def drop(self, uid: str) -> None:
        if uid in self._entries:
            self._subtract(uid)
            del self._entries[uid]

    def _subtract(self, uid: str) -> None:
        for name, amount in self._entries[uid][1].items():
            self.totals[name] -= amount

    def pod(self, uid: str) -> Pod | None:
        return self._entries[uid][0] if uid in self._entries else None

    def requested_by(self, uid: str) -> NodeUnits:
        return self._entries[uid][1] if uid in self._entries else {}

    def others(self, uid: str = "") -> Iterator[Pod]:
        return (pod for other, (pod, _) in self._entries.items() if other != uid)
