"""Arithmetic on a resize, seen as a flat list of the values that it sets."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from kubeallot.answers.results import ValueChange
from kubeallot.answers.words import listing, resource_name
from kubeallot.api.pod import Pod, Resources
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
        return field_of(self.container, LIMITS, self.resource)

    @property
    def request(self) -> "Field":
        return field_of(self.container, REQUESTS, self.resource)


Values = dict[Field, Quantity]

# Pods have few distinct fields. Sharing them saves time and memory in a large plan.
field_of = lru_cache(maxsize=4096)(Field)


def values_of(pod: Pod) -> Values:
    values: Values = {}
    for container in pod.spec.all_containers:
        _add_values(values, container.name, container.resources)
    if pod.spec.resources:
        _add_values(values, POD_LEVEL, pod.spec.resources)
    return values


def flattened(sizes: Sizes) -> Values:
    values: Values = {}
    for name, resources in sizes.containers.items():
        _add_values(values, name, resources)
    if sizes.pod_level:
        _add_values(values, POD_LEVEL, sizes.pod_level)
    return values


def _add_values(values: Values, container: str, resources: Resources) -> None:
    for resource, amount in resources.requests.items():
        values[field_of(container, REQUESTS, resource)] = amount
    for resource, amount in resources.limits.items():
        values[field_of(container, LIMITS, resource)] = amount


def sizes_of(values: Mapping[Field, Quantity]) -> Sizes:
    holders: dict[str, Resources] = {}
    for (container, requirement, resource), amount in values.items():
        if container not in holders:
            holders[container] = Resources({}, {})
        resources = holders[container]
        (resources.requests if requirement == REQUESTS else resources.limits)[resource] = amount
    pod_level = holders.pop(POD_LEVEL, None)
    return Sizes(holders, pod_level)


def differing(values: Mapping[Field, Quantity], base: Mapping[Field, Quantity]) -> Values:
    found = {}
    for field, amount in values.items():
        if field not in base or base[field].nano != amount.nano:
            found[field] = amount
    return found


def rises(field: Field, values: Mapping[Field, Quantity], base: Mapping[Field, Quantity]) -> bool:
    """A first limit is no rise: it takes away."""
    if field.requirement == LIMITS and field not in base:
        return False
    return values.get(field, ZERO) > base.get(field, ZERO)


def value_changes(before: Values, after: Values) -> list[ValueChange]:
    changes = []
    for field in before if after.keys() <= before.keys() else before | after:
        old, new = before.get(field), after.get(field)
        if old is not new and (old is None or new is None or old.nano != new.nano):
            container, requirement, resource = field
            changes.append(
                ValueChange(
                    container=container,
                    resource=resource,
                    requirement=requirement,
                    before=None if old is None else str(old),
                    after=None if new is None else str(new),
                )
            )
    return changes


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
