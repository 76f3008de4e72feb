"""Validation of a ResourceSlice."""

from collections.abc import Iterator
from typing import NamedTuple

from kubeallot.api.quantity import Quantity
from kubeallot.api.release import Behaviour, Release
from kubeallot.apiserver.devices.fields import (
    MOST_ENTRIES,
    attribute_name_faults,
    list_faults,
    name_faults,
    taint_faults,
    too_many,
)
from kubeallot.apiserver.names import qualified_name_complaints, subdomain_complaints
from kubeallot.apiserver.refusals import (
    Fault,
    fault,
    forbidden_field,
    invalid_value,
    required,
)
from kubeallot.dra import objects
from kubeallot.dra.objects import (
    Capacity,
    Device,
    SliceSpec,
    ValidRange,
)
from kubeallot.dra.semver import parse_version

_MOST_DEVICES = 128
_MOST_VALUE_BYTES = 64
_MOST_BINDING_CONDITIONS = 4


class _Limits(NamedTuple):
    # The devices of a slice in which any device has taints or consumes counters.
    advanced_devices: int
    counter_sets: int
    counter_sets_per_device: int
    taints_per_device: int


_LIMITS_WITH_OWN_COUNTERS = _Limits(_MOST_DEVICES, MOST_ENTRIES, MOST_ENTRIES, 4)
_LIMITS_WITH_POOL_COUNTERS = _Limits(64, 8, 2, 16)


def has_outdated_layout(spec: SliceSpec, release: Release) -> bool:
    """Return whether the slice has both devices and counters, in a release that wants them apart."""
    return bool(spec.devices and spec.shared_counters) and release.has(Behaviour.DRA_COUNTERS_SPAN_POOL)


def slice_faults(spec: SliceSpec, release: Release) -> Iterator[Fault]:
    yield from name_faults(spec.driver, "spec.driver", subdomain_complaints(spec.driver.lower()))
    if not spec.pool.name:
        yield required("spec.pool.name")
    if spec.pool.generation < 0:
        yield invalid_value(
            "spec.pool.generation", spec.pool.generation, "must be greater than or equal to zero"
        )
    if spec.pool.resource_slice_count < 1:
        yield invalid_value(
            "spec.pool.resourceSliceCount", spec.pool.resource_slice_count, "must be greater than zero"
        )
    if _node_selections(spec) + spec.per_device_node_selection != 1:
        yield required(
            "spec",
            "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required",
        )
    if spec.node_selector and len(spec.node_selector.node_selector_terms) != 1:
        yield fault(
            "spec.nodeSelector.nodeSelectorTerms: Invalid value: must have exactly one node selector term"
        )
    yield from _size_faults(spec, release)
    for index, device in enumerate(spec.devices):
        yield from _device_faults(device, f"spec.devices[{index}]", spec, release)
        if not release.has(Behaviour.DRA_COUNTERS_SPAN_POOL):
            yield from _counter_faults(device, f"spec.devices[{index}].consumesCounters", spec)


def _size_faults(spec: SliceSpec, release: Release) -> Iterator[Fault]:
    is_pooled = release.has(Behaviour.DRA_COUNTERS_SPAN_POOL) and not has_outdated_layout(spec, release)
    limits = _LIMITS_WITH_POOL_COUNTERS if is_pooled else _LIMITS_WITH_OWN_COUNTERS
    is_advanced = any(device.taints or device.consumes_counters for device in spec.devices)
    most_devices = limits.advanced_devices if is_advanced else _MOST_DEVICES
    yield from list_faults([device.name for device in spec.devices], "spec.devices", most_devices)
    sets = spec.shared_counters
    yield from list_faults([each.name for each in sets], "spec.sharedCounters", limits.counter_sets)
    for index, each in enumerate(sets):
        yield from _counter_count_faults(len(each.counters), f"spec.sharedCounters[{index}].counters")
    for index, device in enumerate(spec.devices):
        path = f"spec.devices[{index}]"
        yield from too_many(len(device.taints), f"{path}.taints", limits.taints_per_device)
        uses = device.consumes_counters
        yield from list_faults(
            [use.counter_set for use in uses],
            f"{path}.consumesCounters",
            limits.counter_sets_per_device,
            "counterSet",
        )
        for number, use in enumerate(uses):
            yield from _counter_count_faults(len(use.counters), f"{path}.consumesCounters[{number}].counters")


def _counter_count_faults(count: int, path: str) -> list[Fault]:
    return too_many(count, path, MOST_ENTRIES) if count else [required(path)]


def _device_faults(device: Device, path: str, spec: SliceSpec, release: Release) -> Iterator[Fault]:
    if _node_selections(device) != spec.per_device_node_selection:
        yield forbidden_field(
            path, "must select nodes in one way if `perDeviceNodeSelection` is set, else in none"
        )
    yield from too_many(len(device.attributes) + len(device.capacity), f"{path}.attributes", MOST_ENTRIES)
    for name, attribute in device.attributes.items():
        yield from attribute_name_faults(name, f"{path}.attributes[{name}]")
        yield from _value_faults(attribute, f"{path}.attributes[{name}]")
    for name, capacity in device.capacity.items():
        place = f"{path}.capacity[{name}]"
        yield from attribute_name_faults(name, place)
        if capacity.request_policy and not device.allow_multiple_allocations:
            yield forbidden_field(f"{place}.requestPolicy", "allowMultipleAllocations must be true")
        elif complaint := _policy_complaint(capacity):
            yield fault(f"{place}.requestPolicy: Invalid value: {complaint}")
    for index, taint in enumerate(device.taints):
        yield from taint_faults(taint, f"{path}.taints[{index}]", release)
    yield from _binding_faults(device, path)


def _binding_faults(device: Device, path: str) -> Iterator[Fault]:
    awaited, failing = device.binding_conditions, device.binding_failure_conditions
    if not (awaited or failing):
        return
    for field, conditions in (("bindingConditions", awaited), ("bindingFailureConditions", failing)):
        place = f"{path}.{field}"
        if not conditions:
            yield required(place, "bindingConditions and bindingFailureConditions must be used together")
        yield from too_many(len(conditions), place, _MOST_BINDING_CONDITIONS)
        for index, name in enumerate(conditions):
            yield from name_faults(name, f"{place}[{index}]", qualified_name_complaints(name))
            if (awaited + failing).count(name) > 1:
                yield invalid_value(f"{place}[{index}]", name, "must be named only once")


def _value_faults(attribute: objects.Attribute, path: str) -> Iterator[Fault]:
    if len(attribute.values) != 1:
        yield required(path, "exactly one value must be specified")
    elif len((attribute.string or attribute.version or "").encode()) > _MOST_VALUE_BYTES:
        yield fault(f"{path}: Too long: may not be more than {_MOST_VALUE_BYTES} bytes")
    elif attribute.version is not None and parse_version(attribute.version) is None:
        rule = "must be a string compatible with semver.org spec 2.0.0"
        yield invalid_value(f"{path}.version", attribute.version, rule)


def _policy_complaint(capacity: Capacity) -> str:
    policy = capacity.request_policy
    if policy is None or not (policy.valid_values or policy.valid_range):
        return ""
    if policy.default is None:
        return "a default is required when validValues or validRange is defined"
    if policy.valid_range:
        if policy.valid_values:
            return "cannot specify validValues and validRange at the same time"
        return _range_complaint(policy.valid_range, policy.default, capacity.value)
    if (
        list(policy.valid_values) != sorted(set(policy.valid_values))
        or policy.valid_values[-1] > capacity.value
    ):
        return "validValues must ascend, within the capacity"
    return "" if policy.default in policy.valid_values else "the default is not among validValues"


def _range_complaint(valid: ValidRange, default: Quantity, capacity: Quantity) -> str:
    ends = [default] if valid.max is None else [default, valid.max]
    if not valid.min <= default <= ends[-1] or max(valid.min, valid.max or valid.min) > capacity:
        return "min, default and max must ascend, within the capacity"
    if valid.step and any((end.value - valid.min.value) % valid.step.value for end in ends):
        return "default and max must be whole steps from min"
    return ""


def _counter_faults(device: Device, path: str, spec: SliceSpec) -> Iterator[Fault]:
    sets = {each.name: each.counters for each in spec.shared_counters}
    for index, use in enumerate(device.consumes_counters):
        if use.counter_set not in sets:
            rule = "must reference a counterSet defined in the ResourceSlice sharedCounters"
            yield invalid_value(f"{path}[{index}].counterSet", use.counter_set, rule)
            continue
        for name in sorted(use.counters.keys() - sets[use.counter_set].keys()):
            rule = "must reference a counter defined in the ResourceSlice sharedCounters"
            yield invalid_value(f"{path}[{index}].counters", name, rule)


def _node_selections(selection: objects.NodeSelection) -> int:
    return bool(selection.node_name) + (selection.node_selector is not None) + selection.all_nodes
