"""What a pod counts for in a ResourceQuota."""

from collections.abc import Callable

from kubeallot.api.pod import (
    DEVICE_CLASS_PREFIX,
    HUGE_PAGES_PREFIX,
    INFEASIBLE,
    RESIZABLE,
    RESIZE_PENDING,
    Container,
    ContainerStatus,
    Pod,
    ResourceList,
)
from kubeallot.api.quantity import Quantity
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.requests import can_be_pod_level
from kubeallot.apiserver.names import is_extended, is_native
from kubeallot.apiserver.totals import add_into, containers_total, limits_of, raise_into, requests_of

_ONE = Quantity.parse("1")
_WITH_LIMITS = (*RESIZABLE, "ephemeral-storage")
_POD_KEYS = {
    "pods",
    "count/pods",
    *(side + name for side in ("", "requests.", "limits.") for name in _WITH_LIMITS),
}

_Part = Callable[[Container], ResourceList]
# A container's allocated and actual values, as far as its status has them.
_Reported = Callable[[ContainerStatus], tuple[ResourceList, ResourceList]]


def counts_pods(key: str) -> bool:
    """Whether pods use up this entry of a quota's `hard`."""
    return (
        key in _POD_KEYS
        or key.removeprefix("requests.").startswith(HUGE_PAGES_PREFIX)
        or (key.startswith("requests.") and not is_native(key))
        or key.startswith(f"requests.{DEVICE_CLASS_PREFIX}")
    )


def pod_usage(pod: Pod, release: Release) -> ResourceList:
    """Return what the pod uses, by the keys of a quota's `hard`."""
    usage = {"count/pods": _ONE}
    if pod.has_ended:
        return usage
    usage["pods"] = _ONE
    spec = pod.spec
    requests = _total(pod, release, requests_of, _reported_requests)
    limits = _total(pod, release, limits_of, _reported_limits)
    if shared := spec.resources:
        requests |= {name: amount for name, amount in shared.requests.items() if can_be_pod_level(name)}
        limits |= {name: amount for name, amount in shared.limits.items() if can_be_pod_level(name)}
    if spec.overhead:
        add_into(requests, spec.overhead)
        add_into(limits, {name: amount for name, amount in spec.overhead.items() if limits.get(name)})
    for name, amount in requests.items():
        if name in _WITH_LIMITS or name.startswith(HUGE_PAGES_PREFIX):
            usage[name] = usage[f"requests.{name}"] = amount
        elif is_extended(name) or (
            name.startswith(DEVICE_CLASS_PREFIX)
            and release.has(Behaviour.QUOTA_COUNTS_DEVICES_AS_EXTENDED_RESOURCES)
        ):
            usage[f"requests.{name}"] = amount
    return usage | {f"limits.{name}": limits[name] for name in _WITH_LIMITS if name in limits}


def _reported_requests(status: ContainerStatus) -> tuple[ResourceList, ResourceList]:
    return status.allocated_resources, status.resources.requests if status.resources else {}


def _reported_limits(status: ContainerStatus) -> tuple[ResourceList, ResourceList]:
    return {}, status.resources.limits if status.resources else {}


def _total(pod: Pod, release: Release, desired: _Part, reported: _Reported) -> ResourceList:
    """Return the maximum of spec and status, so that a shrink frees quota only once it is done.

    While a resize is marked Infeasible the spec does not count, even if it has changed again since.
    """
    if not release.enabled(Gate.IN_PLACE_RESIZE):
        return containers_total(pod.spec, desired)
    pending = pod.status.condition(RESIZE_PENDING)
    spec_counts = pending is None or pending.reason != INFEASIBLE
    if release.has(Behaviour.NEIGHBOUR_IS_MAXIMUM_OF_SUMS):
        return _most_of_sums(pod, desired, reported, spec_counts)
    statuses = {each.name: each for each in pod.status.all_container_statuses if each.resources is not None}
    for container in pod.spec.init_containers:
        if not container.is_sidecar:
            statuses.pop(container.name, None)

    def most(container: Container) -> ResourceList:
        asked = desired(container)
        if container.name not in statuses:
            return asked
        allocated, actual = reported(statuses[container.name])
        if actual is asked and (allocated is asked or not allocated):
            return asked
        return _most(asked if spec_counts else {}, actual, allocated)

    return containers_total(pod.spec, most)


def _most_of_sums(pod: Pod, desired: _Part, reported: _Reported, spec_counts: bool) -> ResourceList:
    statuses = {each.name: reported(each) for each in pod.status.all_container_statuses}

    def asked(container: Container) -> ResourceList:
        return desired(container) if spec_counts else {}

    def allocated(container: Container) -> ResourceList:
        held, actual = statuses.get(container.name, ({}, {}))
        # Limits have no allocated value, and then the actual one stands in.
        return held or actual or asked(container)

    def actual(container: Container) -> ResourceList:
        return statuses.get(container.name, ({}, {}))[1] or allocated(container)

    return _most(*(containers_total(pod.spec, view) for view in (asked, actual, allocated)))


def _most(first: ResourceList, *others: ResourceList) -> ResourceList:
    most = dict(first)
    for other in others:
        raise_into(most, other)
    return most
