"""The fields of the objects that belong to a feature gate."""

from collections.abc import Iterator

from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.dra.reading import Plain, blocks, claim_path, exact_requests_of, requests_of

_OF_CLASS = {"extendedResourceName": Gate.DRA_EXTENDED_RESOURCE}
_OF_SLICE = {
    "sharedCounters": Gate.DRA_PARTITIONABLE_DEVICES,
    "perDeviceNodeSelection": Gate.DRA_PARTITIONABLE_DEVICES,
}
_OF_DEVICE = {
    **dict.fromkeys(
        ("consumesCounters", "nodeName", "nodeSelector", "allNodes"), Gate.DRA_PARTITIONABLE_DEVICES
    ),
    **dict.fromkeys(
        ("bindingConditions", "bindingFailureConditions", "bindsToNode"), Gate.DRA_BINDING_CONDITIONS
    ),
    "taints": Gate.DRA_DEVICE_TAINTS,
    "allowMultipleAllocations": Gate.DRA_CONSUMABLE_CAPACITY,
}
_OF_CAPACITY = {"requestPolicy": Gate.DRA_CONSUMABLE_CAPACITY}
_OF_REQUEST = {"firstAvailable": Gate.DRA_PRIORITIZED_LIST}
_OF_EXACT_REQUEST = {"adminAccess": Gate.DRA_ADMIN_ACCESS, "capacity": Gate.DRA_CONSUMABLE_CAPACITY}
_OF_CONSTRAINT = {"distinctAttribute": Gate.DRA_CONSUMABLE_CAPACITY}


def gates_missed(kind: str, plain: Plain, release: Release) -> set[Gate]:
    """The gates that are off, and that an object in the layout of v1 uses."""
    missed = {gate for block, field, gate in _fields_turned_off(kind, plain, release) if block[field]}
    return missed | taint_rule_gates_missed(release) if kind == "DeviceTaintRule" else missed


def taint_rule_gates_missed(release: Release) -> set[Gate]:
    """Return the disabled gates that keep DeviceTaintRules from having an effect."""
    needed = {Gate.DRA_DEVICE_TAINTS}
    if release.has(Behaviour.DRA_TAINT_RULES_HAVE_OWN_GATE):
        needed.add(Gate.DRA_DEVICE_TAINT_RULES)
    return {gate for gate in needed if not release.enabled(gate)}


def drop_gated_fields(kind: str, plain: Plain, release: Release) -> None:
    """Remove the fields of disabled gates, as the API server silently does with an object that it is sent."""
    for block, field, _ in list(_fields_turned_off(kind, plain, release)):
        del block[field]


def _fields_turned_off(kind: str, plain: Plain, release: Release) -> Iterator[tuple[Plain, str, Gate]]:
    for block, gates in _gated_blocks(kind, plain, release):
        for field in gates.keys() & block.keys():
            if not release.enabled(gates[field]):
                yield block, field, gates[field]


def _gated_blocks(kind: str, plain: Plain, release: Release) -> Iterator[tuple[Plain, dict[str, Gate]]]:
    if kind == "DeviceClass":
        yield from ((spec, _OF_CLASS) for spec in blocks(plain, "spec"))
        return
    if kind == "ResourceSlice":
        yield from ((spec, _OF_SLICE) for spec in blocks(plain, "spec"))
        for device in blocks(plain, "spec", "devices"):
            yield device, _OF_DEVICE
            for capacities in blocks(device, "capacity"):
                yield from ((capacity, _OF_CAPACITY) for capacity in blocks(list(capacities.values())))
        return
    for request in requests_of(kind, plain):
        yield request, _OF_REQUEST
        yield from ((exact, _OF_EXACT_REQUEST) for exact in exact_requests_of(request))
    if not release.has(Behaviour.DRA_DISTINCT_ATTRIBUTE_NEEDS_NO_GATE):
        yield from ((each, _OF_CONSTRAINT) for each in blocks(plain, *claim_path(kind), "constraints"))
