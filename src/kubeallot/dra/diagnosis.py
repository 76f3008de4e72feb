"""Why each of a node's devices can or cannot serve a request, with the other requests left aside."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from kubeallot.api.release import Gate
from kubeallot.dra.allocator import solve
from kubeallot.dra.capacity import share_of
from kubeallot.dra.counting import most_by_counters
from kubeallot.dra.failure import Failure, FailureCause
from kubeallot.dra.objects import AttributeValue
from kubeallot.dra.partial_allocation import PartialAllocation
from kubeallot.dra.pool_device import PoolDevice, taint_text
from kubeallot.dra.pools import Pool
from kubeallot.dra.problem import Choice, ClaimConstraint, Problem

# Enough to tell which request fails, and quick when that is asked for every node.
_PREFIX_BUDGET = 20_000


class Obstacle(StrEnum):
    """In the order of testing. A device counts under the first that applies."""

    CLASS = "class"
    SELECTOR = "selector"
    SELECTOR_ERROR = "selectorError"
    NODE = "node"
    POOL = "pool"
    GATE = "gate"
    CLAIMS = "claims"
    CAPACITY = "capacity"
    TAINT = "taint"
    COUNTERS = "counters"
    CONSTRAINT = "constraint"


class Exclusion(NamedTuple):
    device: PoolDevice
    obstacle: Obstacle
    detail: str = ""
    # The other claims that are in the way.
    claims: tuple[str, ...] = ()


class RequestDiagnosis(NamedTuple):
    excluded: list[Exclusion]
    left: list[PoolDevice]
    # An upper bound on how many of the devices in `left` the counters allow together.
    most_together: int


def diagnose(problem: Problem, choice: Choice) -> RequestDiagnosis:
    partial = PartialAllocation(problem)
    excluded, left = [], []
    for pool in problem.pools:
        for device in pool.devices:
            exclusion = _by_selectors(problem, choice, device) or next(
                _by_state(partial, choice, pool, device), None
            )
            if exclusion:
                excluded.append(exclusion)
            else:
                left.append(device)
    for constraint in choice.constraints:
        by_constraint = {each.device: each for each in _by_constraint(constraint, left)}
        excluded += by_constraint.values()
        left = [device for device in left if device not in by_constraint]
    return RequestDiagnosis(excluded, left, most_by_counters(partial, left))


def first_unmet(problem: Problem) -> list[Choice] | None:
    """The first request that cannot be met together with those before it, if the search can tell."""
    for count in range(1, len(problem.requests) + 1):
        result = solve(problem, problem.requests[:count], _PREFIX_BUDGET)
        if isinstance(result, Failure):
            return problem.requests[count - 1] if result.cause is FailureCause.NO_FIT else None
    return None


def _by_selectors(problem: Problem, choice: Choice, device: PoolDevice) -> Exclusion | None:
    rejection = problem.rejection(choice.request, device)
    if rejection is None:
        return None
    if rejection.error is not None:
        return Exclusion(
            device, Obstacle.SELECTOR_ERROR, f"{rejection.expression}: {rejection.error.problem}"
        )
    if rejection.of_class:
        return Exclusion(device, Obstacle.CLASS, choice.request.device_class_name)
    return Exclusion(device, Obstacle.SELECTOR, rejection.expression)


def _by_state(
    partial: PartialAllocation, choice: Choice, pool: Pool, device: PoolDevice
) -> Iterator[Exclusion]:
    problem = partial.problem
    if not device.reaches(problem.node):
        yield Exclusion(device, Obstacle.NODE, "it serves other nodes")
    if pool.fault:
        yield Exclusion(device, Obstacle.POOL, f"{pool.id} is invalid: {pool.fault}")
    if problem.skips(pool):
        yield Exclusion(
            device, Obstacle.POOL, f"{pool.id} has {pool.slices_seen} of its {pool.slices_declared} slices"
        )
    if problem.awaits_binding_gate(device):
        yield Exclusion(device, Obstacle.GATE, f"{Gate.DRA_BINDING_CONDITIONS} is off")
    if device.counters and not problem.release.enabled(Gate.DRA_PARTITIONABLE_DEVICES):
        yield Exclusion(device, Obstacle.GATE, f"{Gate.DRA_PARTITIONABLE_DEVICES} is off")
    if problem.is_held(choice, device):
        yield Exclusion(device, Obstacle.CLAIMS, claims=_holders(problem, [device]))
    if not problem.has_capacity(choice.request, device):
        yield _by_capacity(problem, choice, device)
    if taint := problem.blocking_taint(choice.request, device):
        yield Exclusion(device, Obstacle.TAINT, taint_text(taint))
    if not partial.has_counters(device):
        short = {
            key for key, amount in device.counters.items() if amount > partial.counters_left.get(key, amount)
        }
        rivals = (each for each in pool.counter_consumers if not short.isdisjoint(each.counters))
        sets = ", ".join(dict.fromkeys(key.counter_set for key in device.counters))
        yield Exclusion(device, Obstacle.COUNTERS, f"too little is left of {sets}", _holders(problem, rivals))


def _by_capacity(problem: Problem, choice: Choice, device: PoolDevice) -> Exclusion:
    share = share_of(device.spec, choice.request)
    if share is None:
        asked = choice.request.capacity.requests if choice.request.capacity else {}
        unknown = ", ".join(sorted(asked.keys() - device.spec.capacity.keys()))
        detail = f"it has no {unknown}" if unknown else "its request policy does not allow the amount"
        return Exclusion(device, Obstacle.CAPACITY, detail)
    free = problem.free_capacity(device, ())
    short = ", ".join(f"{amount} of {name}" for name, amount in share.items() if amount.nano > free[name])
    return Exclusion(
        device, Obstacle.CAPACITY, f"too little is free for {short}", _holders(problem, [device])
    )


def _by_constraint(constraint: ClaimConstraint, devices: list[PoolDevice]) -> Iterator[Exclusion]:
    """Exclude the devices outside the largest set that satisfies the constraint."""
    groups: dict[AttributeValue, list[PoolDevice]] = {}
    for device in devices:
        if (value := constraint.values[device]) is None:
            yield Exclusion(device, Obstacle.CONSTRAINT, f"{constraint.spec}: no such attribute")
        else:
            groups.setdefault(value, []).append(device)
    if constraint.spec.distinct_attribute:
        beyond = [device for group in groups.values() for device in group[1:]]
        reason = "the value is a repeat"
    else:
        beyond = [device for group in sorted(groups.values(), key=len, reverse=True)[1:] for device in group]
        reason = "outside the largest group"
    yield from (Exclusion(device, Obstacle.CONSTRAINT, f"{constraint.spec}: {reason}") for device in beyond)


def _holders(problem: Problem, devices: Iterable[PoolDevice]) -> tuple[str, ...]:
    return tuple(holding.claim for device in devices for holding in problem.holdings.holders(device.id))
