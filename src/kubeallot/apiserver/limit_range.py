"""LimitRange: default sizes for containers, and bounds on containers and pods."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubeallot.api.codec import Model
from kubeallot.api.pod import RESIZABLE, Container, PodSpec, ResourceList, Resources
from kubeallot.api.quantity import Quantity
from kubeallot.api.store import ApiObject
from kubeallot.apiserver.defaults import rounded, with_containers
from kubeallot.apiserver.refusals import Cause, Fault, fault
from kubeallot.apiserver.totals import containers_total, limits_of, requests_of


class Limit(Model, frozen=True):
    type: str = ""
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}


class LimitRangeSpec(Model, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRange(ApiObject, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()

    @property
    def defaults(self) -> Resources:
        """Return the default sizes. A manifest lacks the fallbacks to `max` and `min`, so they are added."""
        limits: ResourceList = {}
        requests: ResourceList = {}
        for limit in self.spec.limits:
            if limit.type == "Container":
                limits |= limit.max | limit.default
                requests |= limit.min | limit.max | limit.default | limit.default_request
        return Resources(rounded(limits), rounded(requests))


def with_range_defaults(spec: PodSpec, defaults: Resources) -> PodSpec:
    def filled(container: Container) -> Container:
        own = container.resources
        if defaults.limits.keys() <= own.limits.keys() and defaults.requests.keys() <= own.requests.keys():
            return container
        resources = Resources(defaults.limits | own.limits, defaults.requests | own.requests, own.claims)
        return replace(container, resources=resources)

    return with_containers(spec, filled)


def range_faults(spec: PodSpec, limit_range: LimitRange) -> list[Fault]:
    """Every container is judged, whether or not a resize touches it."""
    faults: list[Fault] = []
    for limit in limit_range.spec.limits:
        if limit.type == "Container":
            for container in spec.containers + spec.init_containers:
                faults += _limit_faults(limit, container.resources, limit_range.name, container.name)
        elif limit.type == "Pod":
            faults += _limit_faults(limit, _pod_size(spec), limit_range.name, "")
    return faults


def _pod_size(spec: PodSpec) -> Resources:
    """Return the pod's size for a LimitRange, which leaves out overhead and pod-level huge pages."""
    limits, requests = containers_total(spec, limits_of), containers_total(spec, requests_of)
    if shared := spec.resources:
        limits |= {name: shared.limits[name] for name in RESIZABLE if name in shared.limits}
        requests |= {name: shared.requests[name] for name in RESIZABLE if name in shared.requests}
    return Resources(limits, requests)


def _limit_faults(limit: Limit, size: Resources, range_name: str, container: str) -> Iterator[Fault]:
    rules = (
        ("min", limit.min, _below, "minimum {} usage"),
        ("max", limit.max, _above, "maximum {} usage"),
        ("ratio", limit.max_limit_request_ratio, _too_elastic, "{} max limit to request ratio"),
    )
    for rule, bounds, check, subject in rules:
        for name, bound in bounds.items():
            if breach := check(bound, size.requests.get(name), size.limits.get(name)):
                side, ending = breach
                yield fault(
                    f"{subject.format(name)} per {limit.type} is {bound}{ending}",
                    Cause.LIMIT_RANGE,
                    name=range_name,
                    rule=rule,
                    container=container,
                    resource=name,
                    side=side,
                    bound=str(bound),
                )


# Which of `requests` and `limits` is at fault, and how the message ends.
_Breach = tuple[str, str] | None


def _below(least: Quantity, request: Quantity | None, limit: Quantity | None) -> _Breach:
    if request is None:
        return "requests", ".  No request is specified"
    if request.milli < least.milli:
        return "requests", f", but request is {request}"
    if limit is not None and limit.milli < least.milli:
        return "limits", f", but limit is {limit}"
    return None


def _above(most: Quantity, request: Quantity | None, limit: Quantity | None) -> _Breach:
    if limit is None:
        return "limits", ".  No limit is specified"
    if limit.milli > most.milli:
        return "limits", f", but limit is {limit}"
    if request is not None and request.milli > most.milli:
        return "requests", f", but request is {request}"
    return None


def _too_elastic(most: Quantity, request: Quantity | None, limit: Quantity | None) -> _Breach:
    if not request:
        return "requests", ", but no request is specified or request is 0"
    if not limit:
        return "limits", ", but no limit is specified or limit is 0"
    # In floating point, as the API server does it: a ratio exactly on the bound can be refused.
    ratio = limit.milli / request.milli
    return ("limits", f", but provided ratio is {ratio:f}") if ratio * 1000 > most.milli else None
