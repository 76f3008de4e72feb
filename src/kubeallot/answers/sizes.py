"""Arithmetic on a resize, seen as a flat list of the values that it sets."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kubeallot.answers.results import ValueChange
from kubeallot.answers.words import listing, resource_name
from kubeallot.api.pod import NO_RESOURCES, Pod, ResourceList, Resources
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.simulation.resizes import Sizes

REQUESTS = "requests"
LIMITS = "limits"
POD_LEVEL = ""


class Field(NamedTuple):
    # POD_LEVEL stands for the pod's own resources.
    container: str
    requirement: str
    resource: str

    @property
    def limit(self) -> "Field":
        return Field(self.container, LIMITS, self.resource)

    @property
    def request(self) -> "Field":
        return Field(self.container, REQUESTS, self.resource)


Values = dict[Field, Quantity]


def values_of(pod: Pod) -> Values:
    own = {container.name: container.resources for container in pod.spec.all_containers}
    return flattened(Sizes(own, pod.spec.resources))


def flattened(sizes: Sizes) -> Values:
    holders = {**sizes.containers, POD_LEVEL: sizes.pod_level or NO_RESOURCES}
    return {
        Field(name, requirement, resource): amount
        for name, resources in holders.items()
        for requirement, amounts in ((REQUESTS, resources.requests), (LIMITS, resources.limits))
        for resource, amount in amounts.items()
    }


def sizes_of(values: Mapping[Field, Quantity]) -> Sizes:
    holders: dict[str, Resources] = {}
    for field, amount in values.items():
        resources = holders.setdefault(field.container, Resources({}, {}))
        side: ResourceList = resources.requests if field.requirement == REQUESTS else resources.limits
        side[field.resource] = amount
    pod_level = holders.pop(POD_LEVEL, None)
    return Sizes(holders, pod_level)


def differing(values: Mapping[Field, Quantity], base: Mapping[Field, Quantity]) -> Values:
    return {field: amount for field, amount in values.items() if amount != base.get(field)}


def rises(field: Field, values: Mapping[Field, Quantity], base: Mapping[Field, Quantity]) -> bool:
    """A first limit is no rise: it takes away."""
    if field.requirement == LIMITS and field not in base:
        return False
    return values.get(field, ZERO) > base.get(field, ZERO)


def value_changes(before: Values, after: Values) -> Iterator[ValueChange]:
    for field in before | after:
        old, new = before.get(field), after.get(field)
        if old != new:
            yield ValueChange(
                container=field.container,
                resource=field.resource,
                requirement=field.requirement,
                before=None if old is None else str(old),
                after=None if new is None else str(new),
            )


def described(values: Values) -> str:
    """Such as `CPU request 2 and memory request and limit 1Gi for app`."""
    phrases: dict[str, list[str]] = {}
    for field, amount in values.items():
        twins = values.get(field.request) == values.get(field.limit)
        if twins and field.requirement == LIMITS:
            continue
        side = "request and limit" if twins else field.requirement.removesuffix("s")
        phrases.setdefault(field.container, []).append(f"{resource_name(field.resource)} {side} {amount}")
    return "; ".join(f"{listing(parts)} for {name or 'the pod'}" for name, parts in phrases.items())
