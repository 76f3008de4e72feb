"""Pod arithmetic: what a pod asks of its node, and its quality of service."""

from collections.abc import Callable, Collection
from operator import attrgetter

from kubeallot.api.pod import (
    CPU,
    HUGE_PAGES_PREFIX,
    RESIZABLE,
    Container,
    Pod,
    PodSpec,
    ResourceList,
)
from kubeallot.api.quantity import ZERO
from kubeallot.api.release import Gate, Release

# Resource name to thousandths of a unit. The API server rounds to that, so sums are exact.
Amounts = dict[str, int]

GUARANTEED = "Guaranteed"
BURSTABLE = "Burstable"
BEST_EFFORT = "BestEffort"

_resources_of = attrgetter("resources")


def amounts(resources: ResourceList) -> Amounts:
    return {name: quantity.milli for name, quantity in resources.items()}


def in_node_units(resource: str, milli: int) -> int:
    """Millicores for CPU, else whole units rounded up: how a node counts, and prints in messages."""
    return milli if resource == CPU else -(-milli // 1000)


def add_to(total: Amounts, more: Amounts) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


def raise_to(total: Amounts, floor: Amounts) -> None:
    for name, amount in floor.items():
        if amount > total.get(name, -1):
            total[name] = amount


def peak(spec: PodSpec, amounts_of: Callable[[Container], Amounts]) -> Amounts:
    """The most that the containers need at once: all lasting ones, or an init one and earlier sidecars."""
    running: Amounts = {}
    during_init: Amounts = {}
    for container in spec.init_containers:
        if container.is_sidecar:
            add_to(running, amounts_of(container))
        else:
            moment = dict(running)
            add_to(moment, amounts_of(container))
            raise_to(during_init, moment)
    for container in spec.containers:
        add_to(running, amounts_of(container))
    raise_to(running, during_init)
    return running


def container_requests(container: Container) -> Amounts:
    return amounts(container.resources.requests)


def container_limits(container: Container) -> Amounts:
    return amounts(container.resources.limits)


def can_be_pod_level(resource: str) -> bool:
    return resource in RESIZABLE or resource.startswith(HUGE_PAGES_PREFIX)


def pod_level(resources: ResourceList) -> Amounts:
    return {name: quantity.milli for name, quantity in resources.items() if can_be_pod_level(name)}


def has_pod_level_resources(spec: PodSpec) -> bool:
    shared = spec.resources
    return shared is not None and any(map(can_be_pod_level, (*shared.requests, *shared.limits)))


def pod_requests(spec: PodSpec) -> Amounts:
    """The containers' peak, replaced by a pod-level request where there is one, plus overhead."""
    total = peak(spec, container_requests)
    if spec.resources:
        total.update(pod_level(spec.resources.requests))
    if spec.overhead:
        add_to(total, amounts(spec.overhead))
    return total


def pod_limits(spec: PodSpec) -> Amounts:
    """As `pod_requests`, but overhead is added only to a limit that exists."""
    total = peak(spec, container_limits)
    if spec.resources:
        total.update(pod_level(spec.resources.limits))
    add_to(total, {name: amount for name, amount in amounts(spec.overhead).items() if total.get(name)})
    return total


def compute_qos(spec: PodSpec) -> str:
    """The class that this spec earns. Only amounts above zero count; requests and limits compare as sums."""
    judged = [spec.resources] if spec.resources is not None else list(map(_resources_of, spec.all_containers))
    asks_for_something = False
    guaranteed = True
    for name in RESIZABLE:
        headroom = 0
        for resources in judged:
            request, limit = resources.requests.get(name, ZERO).nano, resources.limits.get(name, ZERO).nano
            if request > 0:
                headroom -= request
                asks_for_something = True
            if limit > 0:
                headroom += limit
                asks_for_something = True
            else:
                guaranteed = False
        if headroom:
            guaranteed = False
    if not asks_for_something:
        return BEST_EFFORT
    return GUARANTEED if guaranteed else BURSTABLE


def qos_class(pod: Pod) -> str:
    return pod.status.qos_class or compute_qos(pod.spec)


def served_by_dra(pod: Pod, release: Release) -> Collection[str]:
    """Return the extended resources that the kubelet leaves to DRA, and so neither counts nor assigns."""
    status = pod.status
    if status.extended_resource_claim_status is None:
        return ()
    # A pod that has been admitted shows that its kubelet has the gate on, unless that is stated otherwise.
    is_on = release.may_be_enabled if status.container_statuses else release.enabled
    return status.resources_served_by_dra if is_on(Gate.DRA_EXTENDED_RESOURCE) else ()
