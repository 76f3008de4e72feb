"""Checks and repairs the device plugins' checkpoint."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from kubeallot.checkpoint.inspection import Inspection
from kubeallot.checkpoint.states import DeviceAssignment, DeviceState
from kubeallot.questions.checkpoint import entries
from kubeallot.questions.checkpoint.entries import Entry, Objection
from kubeallot.questions.checkpoint.findings import NO_LONGER_IN_FILE, CheckpointFinding, Loss, RepairedState
from kubeallot.questions.checkpoint.node_context import NodeContext

# A resource's name and a device's id.
_Devices = frozenset[tuple[str, str]]


def findings(state: DeviceState, known: NodeContext) -> Iterator[CheckpointFinding]:
    for entry, objection in _partitioned(state, known)[1]:
        yield entries.objection_finding(known, entry, _named(entry.held), objection)


def repair(state: DeviceState, inspection: Inspection, known: NodeContext) -> RepairedState:
    """An entry cannot be rebuilt: only the file has what the plugin answered for it."""
    kept, dropped = _partitioned(state, known)
    holders = {(each.uid, each.container) for each in kept}
    assignments = tuple(each for each in state.assignments if (each.pod_uid, each.container) in holders)
    losses = [Loss(each.uid, each.container, _named(each.held), why.reason) for each, why in dropped]
    losses += _missing_entries(state, inspection, known)
    # Until its plugin registers again, the kubelet knows only the resources that are listed here.
    unlisted: dict[str, tuple[str, ...]] = {}
    for resource, device in sorted({device for each in kept for device in each.held}):
        if resource not in state.registered:
            unlisted[resource] = (*unlisted.get(resource, ()), device)
    changes = [f"list the devices of {resource} that are in use" for resource in unlisted]
    return RepairedState(DeviceState(assignments, state.registered | unlisted), changes, losses)


def _missing_entries(state: DeviceState, inspection: Inspection, known: NodeContext) -> list[Loss]:
    """A container has an entry for each resource, so it can lose one and keep another."""
    held = _by_container(state.assignments)
    # A device's id may look like a pod's UID.
    ids = {device for each in state.assignments for listed in each.devices.values() for device in listed}
    inspection = replace(
        inspection, pods_named=inspection.pods_named.difference(ids, *state.registered.values())
    )
    entitled = _entitlements(state, inspection, known)
    losses = entries.missing_entries(inspection, entitled, held, known)
    for (uid, name), amounts in entitled.items():
        if not inspection.is_vouched_for and name in held.get(uid, {}):
            counts = Counter(resource for resource, _ in held[uid][name])
            lacking = [resource for resource, amount in amounts.items() if counts[resource] < amount]
            losses += [Loss(uid, name, resource, NO_LONGER_IN_FILE) for resource in lacking]
    return losses


def _entitlements(state: DeviceState, inspection: Inspection, known: NodeContext) -> entries.Entitlements:
    """Not every extended resource has a device plugin. A whole file lists those that do."""
    from_plugins = state.registered if inspection.is_whole else {}
    return {
        (uid, container.name): {
            resource: amount.value
            for resource, amount in container.resources.limits.items()
            if amount.value and (resource in from_plugins if from_plugins else "/" in resource)
        }
        for uid, pod in known.active_pods.items()
        for container in pod.spec.lasting_containers
    }


def _by_container(assignments: tuple[DeviceAssignment, ...]) -> entries.ByContainer[_Devices]:
    held: entries.ByContainer[_Devices] = {}
    for each in assignments:
        pod = held.setdefault(each.pod_uid, {})
        devices = {(each.resource, device) for ids in each.devices.values() for device in ids}
        pod[each.container] = pod.get(each.container, frozenset()) | devices
    return held


def _partitioned(
    state: DeviceState, known: NodeContext
) -> tuple[list[Entry[_Devices]], list[tuple[Entry[_Devices], Objection]]]:
    return entries.partition(
        entries.ranked(_by_container(state.assignments), known), partial(_conflict, known)
    )


def _conflict(known: NodeContext, entry: Entry[_Devices], kept: list[Entry[_Devices]]) -> Objection | None:
    for other in kept:
        if (both := entry.held & other.held) and not entries.may_share(entry, other, known):
            return Objection(
                "DevicesHeldTwice", f"{known.name(other.uid, other.container)} holds {_named(both)} too"
            )
    return None


def _named(devices: _Devices) -> str:
    return ", ".join(f"{resource} {device}" for resource, device in sorted(devices))
