"""What the API server makes of a DRA object that it is sent: defaults, gates and validation."""

from collections.abc import Iterator, Sequence

from kubeallot.api.errors import Refusal
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.cluster.apiserver.names import label_complaints, subdomain_complaints
from kubeallot.cluster.apiserver.refusals import (
    Fault,
    duplicate,
    fault,
    forbidden_field,
    invalid_value,
    quoted,
    refusal,
    required,
    unsupported,
)
from kubeallot.dra import objects
from kubeallot.dra.gates import drop_gated_fields
from kubeallot.dra.objects import ALL, EXACT_COUNT, Ask, Device, DeviceClaim, DraObject, Selector, SliceSpec
from kubeallot.dra.reading import Plain, as_v1, read_object
from kubeallot.dra.selectors import SelectorError, compile_selector
from kubeallot.dra.semver import parse_version

_MOST_ENTRIES = 32
_MOST_SUBREQUESTS = 8
_MOST_DEVICES = 128
_MOST_EXPRESSION_BYTES = 10 * 1024


def admit(kind: str, plain: Plain, release: Release, old: DraObject | None = None) -> DraObject | Refusal:
    """The object as it would be stored, without a status. What cannot be decoded is an InputError."""
    sent = as_v1(kind, plain)
    sent.pop("status", None)
    drop_gated_fields(kind, sent, release)
    item = read_object(kind, sent)
    faults = [
        *_name_faults(item.name, "metadata.name", subdomain_complaints(item.name)),
        *_faults(item, release),
    ]
    if old is not None:
        faults += _change_faults(old, item)
    return (
        refusal("Invalid", faults, f"{kind}.resource.k8s.io {quoted(item.name)} is invalid: ")
        if faults
        else item
    )


def _faults(item: DraObject, release: Release) -> Iterator[Fault]:
    match item:
        case objects.DeviceClass():
            yield from _selector_faults(item.spec.selectors, "spec.selectors", release)
        case objects.ResourceSlice():
            yield from _slice_faults(item.spec, release)
        case objects.ResourceClaim():
            yield from _claim_faults(item.spec.devices, "spec.devices", release)
        case objects.ResourceClaimTemplate():
            yield from _claim_faults(item.spec.spec.devices, "spec.spec.devices", release)


def _change_faults(old: DraObject, new: DraObject) -> list[Fault]:
    if isinstance(old, objects.ResourceSlice) and isinstance(new, objects.ResourceSlice):
        fixed = {
            "spec.driver": (old.spec.driver, new.spec.driver),
            "spec.nodeName": (old.spec.node_name, new.spec.node_name),
            "spec.pool.name": (old.spec.pool.name, new.spec.pool.name),
        }
        return [
            invalid_value(path, now, "field is immutable") for path, (was, now) in fixed.items() if was != now
        ]
    changed = isinstance(new, objects.Namespaced) and old.spec != new.spec
    return [fault("spec: Invalid value: field is immutable")] if changed else []


def _claim_faults(claim: DeviceClaim, path: str, release: Release) -> Iterator[Fault]:
    yield from _list_faults([request.name for request in claim.requests], f"{path}.requests", _MOST_ENTRIES)
    for index, request in enumerate(claim.requests):
        place = f"{path}.requests[{index}]"
        if (request.exactly is None) != bool(request.first_available):
            yield required(place, "exactly one of `exactly` or `firstAvailable` is required")
        elif request.exactly is not None:
            yield from _ask_faults(request.exactly, f"{place}.exactly", release)
        names = [ask.name for ask in request.first_available]
        yield from _list_faults(names, f"{place}.firstAvailable", _MOST_SUBREQUESTS)
        for rank, ask in enumerate(request.first_available):
            yield from _ask_faults(ask, f"{place}.firstAvailable[{rank}]", release)
    yield from _constraint_faults(claim, f"{path}.constraints")


def _constraint_faults(claim: DeviceClaim, path: str) -> Iterator[Fault]:
    known = {name for request in claim.requests for name in (request.name, *dict(request.asks))}
    yield from _too_many(len(claim.constraints), path, _MOST_ENTRIES)
    for index, constraint in enumerate(claim.constraints):
        place = f"{path}[{index}]"
        for number, name in enumerate(constraint.requests):
            if name not in known:
                yield invalid_value(
                    f"{place}.requests[{number}]", name, "must be the name of a request in the claim"
                )
            elif name in constraint.requests[:number]:
                yield duplicate(f"{place}.requests[{number}]", name)
        if not constraint.attribute:
            yield required(f"{place}.matchAttribute")
        elif "/" not in constraint.attribute:
            field = "matchAttribute" if constraint.match_attribute else "distinctAttribute"
            yield invalid_value(f"{place}.{field}", constraint.attribute, "must include a domain")


def _ask_faults(ask: Ask, path: str, release: Release) -> Iterator[Fault]:
    name = ask.device_class_name
    yield from _name_faults(name, f"{path}.deviceClassName", subdomain_complaints(name))
    yield from _selector_faults(ask.selectors, f"{path}.selectors", release)
    if ask.allocation_mode not in (ALL, EXACT_COUNT):
        yield unsupported(f"{path}.allocationMode", ask.allocation_mode, (ALL, EXACT_COUNT))
    elif ask.allocation_mode == ALL and ask.count:
        yield invalid_value(f"{path}.count", ask.count, "must not be specified when allocationMode is 'All'")
    elif ask.count < 0:
        yield invalid_value(f"{path}.count", ask.count, "must be greater than zero")
    for index, toleration in enumerate(ask.tolerations):
        place = f"{path}.tolerations[{index}]"
        if toleration.operator not in ("", "Equal", "Exists"):
            yield unsupported(f"{place}.operator", toleration.operator, ("Equal", "Exists"))
        elif toleration.operator == "Exists" and toleration.value:
            yield invalid_value(f"{place}.value", toleration.value, "must be empty for operator `Exists`")
        if toleration.effect:
            yield from _effect_faults(toleration.effect, f"{place}.effect", release)


def _selector_faults(selectors: Sequence[Selector], path: str, release: Release) -> Iterator[Fault]:
    yield from _too_many(len(selectors), path, _MOST_ENTRIES)
    for index, selector in enumerate(selectors):
        expression, place = selector.cel.expression, f"{path}[{index}].cel.expression"
        if not expression:
            yield required(place)
        elif len(expression.encode()) > _MOST_EXPRESSION_BYTES:
            yield fault(f"{place}: Too long: may not be more than {_MOST_EXPRESSION_BYTES} bytes")
        else:
            program = compile_selector(expression, release.enabled(Gate.DRA_CONSUMABLE_CAPACITY))
            if isinstance(program, SelectorError):
                yield invalid_value(place, expression, program.problem)


def _slice_faults(spec: SliceSpec, release: Release) -> Iterator[Fault]:
    yield from _name_faults(spec.driver, "spec.driver", subdomain_complaints(spec.driver.lower()))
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
    if _ways_to_reach(spec) + spec.per_device_node_selection != 1:
        yield required(
            "spec",
            "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required",
        )
    if spec.node_selector and len(spec.node_selector.node_selector_terms) != 1:
        yield fault(
            "spec.nodeSelector.nodeSelectorTerms: Invalid value: must have exactly one node selector term"
        )
    if spec.devices and spec.shared_counters and release.has(Behaviour.DRA_COUNTERS_SPAN_POOL):
        yield invalid_value("spec", "", "only one of `sharedCounters` or `devices` is allowed")
    yield from _list_faults([device.name for device in spec.devices], "spec.devices", _MOST_DEVICES)
    yield from _list_faults(
        [each.name for each in spec.shared_counters], "spec.sharedCounters", _MOST_ENTRIES
    )
    for index, device in enumerate(spec.devices):
        yield from _device_faults(device, f"spec.devices[{index}]", spec, release)
        if not release.has(Behaviour.DRA_COUNTERS_SPAN_POOL):
            yield from _counter_faults(device, f"spec.devices[{index}].consumesCounters", spec)


def _device_faults(device: Device, path: str, spec: SliceSpec, release: Release) -> Iterator[Fault]:
    if _ways_to_reach(device) != spec.per_device_node_selection:
        rule = "one of `nodeName`, `nodeSelector` and `allNodes` goes with `perDeviceNodeSelection`, and none without"
        yield forbidden_field(path, rule)
    for name, attribute in device.attributes.items():
        place = f"{path}.attributes[{name}]"
        if len(attribute.values) != 1:
            yield required(place, "exactly one value must be specified")
        elif attribute.version is not None and parse_version(attribute.version) is None:
            yield invalid_value(
                f"{place}.version",
                attribute.version,
                "must be a string compatible with semver.org spec 2.0.0",
            )
    for name, capacity in device.capacity.items():
        policy, place = capacity.request_policy, f"{path}.capacity[{name}].requestPolicy"
        if policy and not device.allow_multiple_allocations:
            yield forbidden_field(place, "allowMultipleAllocations must be true")
        elif policy and policy.default is None and (policy.valid_values or policy.valid_range):
            yield required(f"{place}.default", "required when validValues or validRange is defined")
    for index, taint in enumerate(device.taints):
        yield from _effect_faults(taint.effect, f"{path}.taints[{index}].effect", release)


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


def _ways_to_reach(reach: objects.Reach) -> int:
    return bool(reach.node_name) + (reach.node_selector is not None) + reach.all_nodes


def _effect_faults(effect: str, path: str, release: Release) -> list[Fault]:
    effects = ["NoExecute", "NoSchedule", *(["None"] if release.has(Behaviour.DRA_TAINT_EFFECT_NONE) else [])]
    return [] if effect in effects else [unsupported(path, effect, effects)]


def _list_faults(names: list[str], path: str, most: int) -> Iterator[Fault]:
    yield from _too_many(len(names), path, most)
    for index, name in enumerate(names):
        yield from _name_faults(name, f"{path}[{index}].name", label_complaints(name))
        if name in names[:index]:
            yield duplicate(f"{path}[{index}].name", name)


def _name_faults(name: str, path: str, complaints: list[str]) -> list[Fault]:
    return [invalid_value(path, name, complaint) for complaint in complaints] if name else [required(path)]


def _too_many(count: int, path: str, most: int) -> list[Fault]:
    return [fault(f"{path}: Too many: {count}: must have at most {most} items")] if count > most else []
