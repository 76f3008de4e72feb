"""Validation of a `resources` block, in a container or at pod level."""

from collections.abc import Iterator
from functools import lru_cache

from kubeallot.api.pod import CPU, HUGE_PAGES_PREFIX, MEMORY, RESIZABLE, PodSpec, Resources
from kubeallot.api.quantity import Quantity, QuantityError
from kubeallot.api.requests import can_be_pod_level
from kubeallot.apiserver import names
from kubeallot.apiserver.refusals import (
    Cause,
    Fault,
    forbidden_field,
    invalid_value,
    required,
    unsupported,
)
from kubeallot.apiserver.totals import containers_total, limits_of, requests_of

_CONTAINER_RESOURCES = (CPU, MEMORY, "ephemeral-storage")
# Names that the API knows from quotas and volumes.
_OBJECT_COUNTS = (
    "pods",
    "resourcequotas",
    "services",
    "replicationcontrollers",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "services.nodeports",
    "services.loadbalancers",
)
_OTHER_RESOURCES = (
    *_OBJECT_COUNTS,
    *(f"{side}.{name}" for side in ("requests", "limits") for name in _CONTAINER_RESOURCES),
    "storage",
    "requests.storage",
)


def resource_faults(resources: Resources, path: str, container: str | None) -> Iterator[Fault]:
    """`container` is None for the pod's own block."""
    limits, requests = resources.limits, resources.requests
    # The API server's order is random, but most often it is sorted.
    for name, limit in sorted(limits.items()):
        if name not in RESIZABLE or limit.nano < 0:
            yield from _entry_faults(name, limit, f"{path}.limits[{name}]", container is None)
    for name, request in sorted(requests.items()):
        if name not in RESIZABLE or request.nano < 0:
            yield from _entry_faults(name, request, f"{path}.requests[{name}]", container is None)
        if name not in RESIZABLE or (name in limits and request.nano > limits[name].nano):
            yield from _pair_faults(name, request, limits.get(name), path, container or "")
    if MEMORY not in requests and CPU not in requests:
        named = (*limits, *requests)
        if any(name.startswith(HUGE_PAGES_PREFIX) for name in named) and set(RESIZABLE).isdisjoint(named):
            yield forbidden_field(path, "HugePages require cpu or memory")


def _entry_faults(name: str, quantity: Quantity, path: str, at_pod_level: bool) -> Iterator[Fault]:
    for complaint in _name_complaints(name, at_pod_level):
        yield invalid_value(path, name, complaint)
    if at_pod_level and not can_be_pod_level(name) and not _name_complaints(name, at_pod_level):
        yield unsupported(path, name, (CPU, HUGE_PAGES_PREFIX, MEMORY))
    if quantity.nano < 0:
        yield invalid_value(path, str(quantity), "must be greater than or equal to 0")
    if quantity.milli % 1000 and (name in _OBJECT_COUNTS or names.is_extended(name)):
        yield invalid_value(path, str(quantity), "must be an integer")
    if name.startswith(HUGE_PAGES_PREFIX) and not _is_whole_pages(name, quantity):
        yield invalid_value(path, str(quantity), f"{quantity} is not positive integer multiple of {name}")


@lru_cache(maxsize=256)
def _name_complaints(name: str, at_pod_level: bool) -> tuple[str, ...]:
    complaints = names.qualified_name_complaints(name)
    for_containers = name in _CONTAINER_RESOURCES or name.startswith(HUGE_PAGES_PREFIX)
    is_standard = for_containers or name in _OTHER_RESOURCES or name.startswith("requests.hugepages-")
    if not complaints and "/" not in name and not is_standard:
        complaints.append("must be a standard resource type or fully qualified")
    if at_pod_level:
        return tuple(complaints)
    if "/" not in name and not for_containers:
        complaints.append("must be a standard resource for containers")
    elif not names.is_native(name) and not names.is_extended(name):
        complaints.append("doesn't follow extended resource name standard")
    return tuple(complaints)


def _is_whole_pages(name: str, quantity: Quantity) -> bool:
    try:
        page = Quantity.parse(name.removeprefix(HUGE_PAGES_PREFIX))
    except QuantityError:
        return False
    return page.nano > 0 and page.milli % 1000 == 0 and quantity.value % page.value == 0


def _pair_faults(
    name: str, request: Quantity, limit: Quantity | None, path: str, container: str
) -> Iterator[Fault]:
    if limit is None:
        if not names.can_overcommit(name):
            yield required(f"{path}.limits", "Limit must be set for non overcommitable resources")
    elif request != limit and not names.can_overcommit(name):
        yield invalid_value(f"{path}.requests", str(request), f"must be equal to {name} limit of {limit}")
    elif request > limit:
        yield invalid_value(
            f"{path}.requests",
            str(request),
            f"must be less than or equal to {name} limit of {limit}",
            Cause.REQUEST_ABOVE_LIMIT,
            container=container,
            resource=name,
            request=str(request),
            limit=str(limit),
        )


def pod_level_faults(spec: PodSpec) -> Iterator[Fault]:
    shared = spec.resources
    if shared is None:
        return
    if spec.os and spec.os.name == "windows":
        yield forbidden_field("spec.resources", "may not be set for a windows pod")
        return
    if shared.claims:
        yield forbidden_field("spec.resources.claims", "claims may not be set for Resources at pod-level")
    yield from resource_faults(shared, "spec.resources", None)
    yield from _totals_above_pod(spec, shared)
    for index, container in enumerate(spec.containers):
        for name, limit in container.resources.limits.items():
            if name in shared.limits and limit > shared.limits[name]:
                yield invalid_value(
                    f"spec.resources.containers[{index}][{name}].limits",
                    str(limit),
                    f"must be less than or equal to pod limits of {shared.limits[name]}",
                    Cause.POD_LEVEL_BOUND,
                    resource=name,
                    side="limits",
                    needed=str(limit),
                    bound=str(shared.limits[name]),
                )


def _totals_above_pod(spec: PodSpec, shared: Resources) -> Iterator[Fault]:
    huge_pages = {name: limit for name, limit in shared.limits.items() if name.startswith(HUGE_PAGES_PREFIX)}
    for side, bounds, part in (("requests", shared.requests, requests_of), ("limits", huge_pages, limits_of)):
        for name, total in containers_total(spec, part).items():
            if name in bounds and total > bounds[name]:
                yield invalid_value(
                    f"spec.resources.{side}[{name}]",
                    str(bounds[name]),
                    f"must be greater than or equal to aggregate container {side} of {total}",
                    Cause.POD_LEVEL_BOUND,
                    resource=name,
                    side=side,
                    needed=str(total),
                    bound=str(bounds[name]),
                )
