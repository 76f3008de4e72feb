"""Which devices a pod gets or why it gets none, and who holds each pool's devices."""

from collections.abc import Iterable, Iterator

import msgspec

from kubeallot.answers.words import counted
from kubeallot.api.node import Node
from kubeallot.api.quantity import Quantity
from kubeallot.dra.cluster_devices import ClusterDevices
from kubeallot.dra.device_fit import DeviceFit
from kubeallot.dra.diagnosis import Exclusion, Obstacle, diagnose, first_unmet
from kubeallot.dra.failure import Failure, FailureCause
from kubeallot.dra.objects import DeviceId, PoolId
from kubeallot.dra.pool_device import PoolDevice, taint_text
from kubeallot.dra.pools import Pool
from kubeallot.dra.problem import Choice, Problem
from kubeallot.dra.tracker import DeviceTracker, Holdings


class _Shown(msgspec.Struct, frozen=True, rename="camel"):
    """Only builtin types, so that any JSON or YAML encoder takes it."""


class PickedDevice(_Shown, frozen=True):
    claim: str
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool
    consumed_capacity: dict[str, str]
    # False if the claim had it already.
    is_new: bool


class RuledOut(_Shown, frozen=True):
    # A value of `Obstacle`.
    by: str
    detail: str
    count: int
    devices: list[str]
    claims: list[str]


class RequestDiagnosis(_Shown, frozen=True):
    """`offered` less the counts in `ruled_out` is `left`."""

    claim: str
    request: str
    device_class: str
    # None for all devices.
    wanted: int | None
    offered: int
    ruled_out: list[RuledOut]
    left: int
    # Fewer than `left` where they draw on the same counters.
    most_together: int
    # The first request that cannot be met beside those before it.
    is_unmet: bool


class SelectorFault(_Shown, frozen=True):
    expression: str
    device: str
    problem: str


class DeviceAnswer(_Shown, frozen=True):
    """`cause` is empty and `picked` filled if the claims fit. Else `cause` is a value of `Cause`."""

    picked: list[PickedDevice] = []
    cause: str = ""
    explanation: str = ""
    requests: list[RequestDiagnosis] = []
    selector_error: SelectorFault | None = None


class Holder(_Shown, frozen=True):
    claim: str
    pods: list[str]
    admin_access: bool
    consumed_capacity: dict[str, str]


class DeviceStatus(_Shown, frozen=True):
    name: str
    # Free, Held, Shared, Blocked (others have its counters) or Missing (held, and in no current slice).
    state: str
    holders: list[Holder]
    taints: list[str]
    capacity_left: dict[str, str]
    # Two claims hold it, and not both as shares.
    conflict: bool


class PoolStatus(_Shown, frozen=True):
    driver: str
    pool: str
    # Among those asked about.
    nodes: list[str]
    generation: int
    devices: list[DeviceStatus]
    warnings: list[str]


def explain_devices(fit: DeviceFit) -> DeviceAnswer | None:
    """Return None for a pod without claims. The fit's `warnings` and `assumptions` are not repeated."""
    failure, problem = fit.failure, fit.problem
    if failure is None:
        return DeviceAnswer(list(_picked(fit))) if fit.claims else None
    requests = list(_diagnoses(problem, failure)) if problem else []
    fault = SelectorFault(failure.selector, str(failure.device), failure.detail) if failure.device else None
    return DeviceAnswer([], failure.cause.value, _explanation(fit, failure, requests), requests, fault)


def _picked(fit: DeviceFit) -> Iterator[PickedDevice]:
    for claim in fit.claims:
        allocation = fit.decided.get(claim.full_name, claim.status.allocation)
        for each in allocation.devices.results if allocation else ():
            shown = each.admin_access, _texts(each.consumed_capacity), claim.full_name in fit.decided
            yield PickedDevice(claim.full_name, each.request, *each.device_id, *shown)


def _diagnoses(problem: Problem, failure: Failure) -> Iterator[RequestDiagnosis]:
    unmet = first_unmet(problem) if failure.cause is FailureCause.NO_FIT else None
    for request in problem.requests:
        for choice in request:
            yield _diagnosis(problem, choice, is_unmet=request is unmet)


def _diagnosis(problem: Problem, choice: Choice, *, is_unmet: bool) -> RequestDiagnosis:
    diagnosis = diagnose(problem, choice)
    groups: dict[tuple[Obstacle, str], list[Exclusion]] = {}
    for each in sorted(diagnosis.excluded, key=lambda each: list(Obstacle).index(each.obstacle)):
        groups.setdefault((each.obstacle, each.detail), []).append(each)
    ruled_out = [
        RuledOut(
            by=obstacle.value,
            detail=detail,
            count=len(group),
            devices=[str(each.device.id) for each in group],
            claims=sorted({claim for each in group for claim in each.claims}),
        )
        for (obstacle, detail), group in groups.items()
    ]
    return RequestDiagnosis(
        claim=problem.claims[choice.claim].full_name,
        request=choice.name,
        device_class=choice.request.device_class_name,
        wanted=None if choice.takes_all else choice.count,
        offered=len(diagnosis.excluded) + len(diagnosis.left),
        ruled_out=ruled_out,
        left=len(diagnosis.left),
        most_together=diagnosis.most_together,
        is_unmet=is_unmet,
    )


def _explanation(fit: DeviceFit, failure: Failure, requests: list[RequestDiagnosis]) -> str:
    match failure.cause:
        case FailureCause.BUDGET_EXHAUSTED:
            return "The search ran out of budget, so whether the claims fit is not known."
        case FailureCause.SELECTOR_ERROR:
            problem = _first_line(failure.detail)
            return f"The selector {failure.selector} fails on device {failure.device}: {problem}"
        case FailureCause.NO_FIT:
            has_constraints = any(claim.spec.devices.constraints for claim in fit.claims)
            return _shortfall([each for each in requests if each.is_unmet], has_constraints=has_constraints)
    return failure.detail or f"The scheduler stops at this: {failure.message}."


def _first_line(problem: str) -> str:
    """A compiler's further lines repeat the selector, and point into it."""
    return problem.partition("\n")[0]


def _shortfall(unmet: list[RequestDiagnosis], *, has_constraints: bool) -> str:
    if not unmet:
        return "No single request is at fault, but the scheduler finds no way to meet them all together."
    first = unmet[0]
    subject = f"request {first.request.partition('/')[0]} of claim {first.claim}"
    if len(unmet) > 1:
        return f"No choice of {subject} can be met."
    if first.offered == 0:
        return f"The node has no devices for {subject}."
    if first.wanted is None:
        return f"The {subject} needs all devices that match it, and at least one."
    needs = f"The {subject} needs {counted(first.wanted, 'device')} of class {first.device_class}"
    left = f"{first.left} {'is' if first.left == 1 else 'are'} available"
    if first.left < first.wanted:
        return f"{needs}, and {left}."
    if first.most_together < first.wanted:
        return f"{needs}, but the counters allow at most {first.most_together} together."
    if has_constraints:
        return f"{needs}. Although {left}, too few meet the constraints beside the pod's other devices."
    return f"{needs}. Although {left}, too few remain beside the pod's other devices."


def pool_statuses(
    devices: ClusterDevices, nodes: Iterable[Node], *, unreached: bool = False
) -> list[PoolStatus]:
    """The pools that serve these nodes. With `unreached`, also those that serve none or are gone."""
    served: dict[PoolId, list[str]] = {}
    for node in nodes if devices.inventory.slices else ():
        for pool in devices.inventory.pools_on(node):
            if pool.devices:
                served.setdefault(pool.id, []).append(node.name)
    holders, holdings = _holders(devices), _holdings_as_stored(devices)
    pools = {pool_id: Pool(pool_id, 0, 0, 0, [], [], {}, "") for pool_id in holders}
    pools.update((pool.id, pool) for pool in devices.inventory.all_pools())
    return [
        _pool_status(pool, served.get(pool_id, []), holders.get(pool_id, {}), holdings)
        for pool_id, pool in sorted(pools.items(), key=lambda item: item[0])
        if unreached or pool_id in served
    ]


def _holdings_as_stored(devices: ClusterDevices) -> Holdings:
    """A share is shown as a share, whatever the gates are taken to be."""
    tracker = DeviceTracker(sharing=True)
    for claim in devices.claims.values():
        tracker.on_add(claim)
    return tracker.snapshot()


def _holders(devices: ClusterDevices) -> dict[PoolId, dict[str, list[Holder]]]:
    """Read them from the claims, since the tracker of allocated devices leaves out admin access."""
    found: dict[PoolId, dict[str, list[Holder]]] = {}
    for key, claim in sorted(devices.claims.items()):
        pods = [consumer.name for consumer in claim.status.reserved_for]
        for each in claim.status.allocation.devices.results if claim.status.allocation else ():
            holder = Holder(key, pods, each.admin_access, _texts(each.consumed_capacity))
            found.setdefault(PoolId(each.driver, each.pool), {}).setdefault(each.device, []).append(holder)
    return found


def _pool_status(
    pool: Pool, nodes: list[str], holders: dict[str, list[Holder]], holdings: Holdings
) -> PoolStatus:
    drawn = holdings.counters_drawn(pool.counter_consumers, by_shares=True)
    left = {key: amount - drawn.get(key, 0) for key, amount in pool.counters.items()}
    listed = {
        device.id.device: _device_status(
            device,
            holders.get(device.id.device, []),
            holdings,
            is_blocked=any(amount > left.get(key, amount) for key, amount in device.counters.items()),
        )
        for device in pool.devices
    }
    for name in sorted(holders.keys() - listed.keys()):
        conflict = _is_contested(DeviceId(*pool.id, name), holdings)
        listed[name] = DeviceStatus(name, "Missing", holders[name], [], {}, conflict)
    statuses = list(listed.values())
    return PoolStatus(*pool.id, nodes, pool.generation, statuses, list(_pool_warnings(pool, statuses)))


def _device_status(
    device: PoolDevice, holders: list[Holder], holdings: Holdings, *, is_blocked: bool
) -> DeviceStatus:
    if holdings.holders(device.id):
        state = "Held" if holdings.is_taken(device.id) else "Shared"
    else:
        state = "Blocked" if is_blocked else "Free"
    consumed = holdings.consumed(device.id)
    capacity = device.spec.capacity if device.spec.allow_multiple_allocations and state != "Held" else {}
    left = {
        name: each.value - consumed[name] if name in consumed else each.value
        for name, each in capacity.items()
    }
    taints = [taint_text(taint) for taint in device.taints]
    return DeviceStatus(
        device.id.device, state, holders, taints, _texts(left), _is_contested(device.id, holdings)
    )


def _is_contested(device: DeviceId, holdings: Holdings) -> bool:
    return holdings.is_taken(device) and len({holding.claim for holding in holdings.holders(device)}) > 1


def _pool_warnings(pool: Pool, statuses: list[DeviceStatus]) -> Iterator[str]:
    if not pool.is_complete:
        slices = f"{pool.slices_seen} of its {pool.slices_declared} slices"
        yield f"The pool {pool.id} is incomplete: it has {slices}."
    if pool.fault:
        yield f"The pool {pool.id} is invalid: {pool.fault}."
    for status in statuses:
        device = DeviceId(*pool.id, status.name)
        claims = " and ".join(dict.fromkeys(each.claim for each in status.holders if not each.admin_access))
        if status.conflict:
            yield f"The device {device} is held by more than one claim: {claims}."
        if status.state == "Missing":
            yield f"The device {device} is allocated, and no current slice lists it."


def _texts(amounts: dict[str, Quantity]) -> dict[str, str]:
    return {name: str(amount) for name, amount in amounts.items()}
