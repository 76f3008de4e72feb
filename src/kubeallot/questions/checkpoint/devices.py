"""Checks and mends the device plugins' checkpoint."""

from collections.abc import Iterator
from functools import partial

from kubeallot.checkpoint.inspection import Inspection
from kubeallot.checkpoint.states import DeviceAssignment, DeviceState
from kubeallot.questions.checkpoint import holdings
from kubeallot.questions.checkpoint.findings import Finding, Loss, Mended
from kubeallot.questions.checkpoint.holdings import ContainerAssignment, Objection
from kubeallot.questions.checkpoint.node_context import NodeContext

# A resource's name and a device's id.
_Devices = frozenset[tuple[str, str]]


def findings(state: DeviceState, known: NodeContext) -> Iterator[Finding]:
    for holding, objection in _sifted(state, known)[1]:
        yield holdings.objection_finding(known, holding, _named(holding.held), objection)


def mend(state: DeviceState, inspection: Inspection, known: NodeContext) -> Mended:
    """An entry cannot be rebuilt: only the file has what the plugin answered for it."""
    kept, dropped = _sifted(state, known)
    holders = {(each.uid, each.container) for each in kept}
    assignments = tuple(each for each in state.assignments if (each.pod_uid, each.container) in holders)
    losses = [Loss(each.uid, each.container, _named(each.held), why.reason) for each, why in dropped]
    losses += holdings.unread_losses(inspection, _wanted(known), _by_container(state.assignments), known)
    # Until its plugin registers again, the kubelet knows only the resources that are listed here.
    unlisted: dict[str, tuple[str, ...]] = {}
    for resource, device in sorted({device for each in kept for device in each.held}):
        if resource not in state.registered:
            unlisted[resource] = (*unlisted.get(resource, ()), device)
    changes = [f"list the devices of {resource} that are in use" for resource in unlisted]
    return Mended(DeviceState(assignments, state.registered | unlisted), changes, losses)


def _wanted(known: NodeContext) -> holdings.Wanted:
    return {
        (uid, container.name): {
            resource: amount.value
            for resource, amount in container.resources.limits.items()
            if "/" in resource
        }
        for uid, pod in known.active_pods.items()
        for container in pod.spec.lasting_containers
    }


def _by_container(assignments: tuple[DeviceAssignment, ...]) -> holdings.ByContainer[_Devices]:
    held: holdings.ByContainer[_Devices] = {}
    for each in assignments:
        pod = held.setdefault(each.pod_uid, {})
        devices = {(each.resource, device) for ids in each.devices.values() for device in ids}
        pod[each.container] = pod.get(each.container, frozenset()) | devices
    return held


def _sifted(
    state: DeviceState, known: NodeContext
) -> tuple[list[ContainerAssignment[_Devices]], list[tuple[ContainerAssignment[_Devices], Objection]]]:
    return holdings.sift(holdings.ranked(_by_container(state.assignments), known), partial(_conflict, known))


def _conflict(
    known: NodeContext, holding: ContainerAssignment[_Devices], kept: list[ContainerAssignment[_Devices]]
) -> Objection | None:
    for other in kept:
        if (both := holding.held & other.held) and not holdings.may_share(holding, other, known):
            return Objection(
                "DevicesHeldTwice", f"{known.name(other.uid, other.container)} holds {_named(both)} too"
            )
    return None


def _named(devices: _Devices) -> str:
    return ", ".join(f"{resource} {device}" for resource, device in sorted(devices))
