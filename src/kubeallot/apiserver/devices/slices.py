"""Validation of a ResourceSlice."""

from collections.abc import Iterator

from kubeallot.api.quantity import Quantity
from kubeallot.api.release import Behaviour, Release
from kubeallot.apiserver.devices.fields import (
    MOST_ENTRIES,
    attribute_name_faults,
    effect_faults,
    list_faults,
    name_faults,
    too_many,
)
from kubeallot.apiserver.names import subdomain_complaints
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
    yield from list_faults([device.name for device in spec.devices], "spec.devices", _MOST_DEVICES)
    yield from list_faults([each.name for each in spec.shared_counters], "spec.sharedCounters", MOST_ENTRIES)
    for index, device in enumerate(spec.devices):
        yield from _device_faults(device, f"spec.devices[{index}]", spec, release)
        if not release.has(Behaviour.DRA_COUNTERS_SPAN_POOL):
            yield from _counter_faults(device, f"spec.devices[{index}].consumesCounters", spec)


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
        yield from effect_faults(taint.effect, f"{path}.taints[{index}].effect", release)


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
