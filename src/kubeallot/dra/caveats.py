"""Warnings and assumptions for the cases in which the real scheduler has a bug or no fixed result."""

from collections.abc import Iterator
from math import factorial

from kubeallot.api.release import Behaviour
from kubeallot.dra.allocator import AllocatorResult, Result
from kubeallot.dra.failure import Failure, FailureCause
from kubeallot.dra.objects import Constraint
from kubeallot.dra.partial_allocation import Pick
from kubeallot.dra.problem import Choice, Problem

# About as many orders of devices as the real scheduler gets through in its 10 seconds.
_ORDERS_BEFORE_TIMEOUT = 3_000_000


def warnings(problem: Problem, outcome: AllocatorResult) -> Iterator[str]:
    yield from (f"The scheduler of {problem.release.version} {fault}" for fault in _faults(problem, outcome))
    if isinstance(outcome.result, Failure) and outcome.result.cause in (
        FailureCause.ERROR,
        FailureCause.SELECTOR_ERROR,
    ):
        yield "This error ends the whole scheduling attempt, even if the pod fits another node."


def _faults(problem: Problem, outcome: AllocatorResult) -> Iterator[str]:
    has, picks = problem.release.has, _picks(outcome.result)
    by_position = problem.sharing and has(Behaviour.DRA_CHECKS_CAPACITY_BY_POSITION)
    choices = [choice for request in problem.requests for choice in request]
    if repeated := _repeated_distinct_attribute(picks):
        yield f"lets equal values pass {repeated}, so two of these devices have the same value."
    elif (intended := _picks(outcome.intended)) and intended != picks and problem.may_repeat_distinct_values:
        yield "checks distinctAttribute only in part, which changes the devices that it finds."
    elif intended and intended != picks:
        also = ", and checks capacity against the wrong device of a slice" if by_position else ""
        devices = ", ".join(pick.candidate.device.id.device for pick in intended)
        yield (
            f"keeps the counters of devices that it tried in vain{also}. "
            f"But for that, the claims would get {devices}."
        )
    if has(Behaviour.DRA_MIXES_UP_ALL_IN_SUBREQUESTS) and any(
        each.takes_all and each.rank for each in choices
    ):
        yield "confuses a later firstAvailable choice for all devices with the first choice."
    if len({claim.name for claim in problem.claims}) < len(problem.claims):
        yield "looks for devices twice for a claim that the pod names twice, and binds it only on a retry."
    if by_position and _overruns_slice(picks):
        yield "crashes when a request's nth device comes from a slice of fewer than n devices."
    if has(Behaviour.DRA_ALL_CRASHES_ON_COUNTERS) and any(
        each.device.counters for choice in choices if choice.takes_all for each in choice.candidates
    ):
        yield "crashes when a request for all devices meets one that consumes counters."
    names = [pool.id.pool for pool in problem.pools if pool.counters]
    if has(Behaviour.DRA_KEYS_COUNTERS_BY_POOL_NAME) and len(set(names)) < len(names):
        yield "mixes up the counters of two drivers' pools that have one name. Here they are kept apart."
    for choice in _passed_over(problem, picks):
        if _orders_tried(problem, choice) > _ORDERS_BEFORE_TIMEOUT:
            yield f"may time out on {choice.name}, before it gets to the choice that fits."


def assumptions(problem: Problem, outcome: AllocatorResult) -> Iterator[str]:
    picks = _picks(outcome.result)
    if any(_had_other_slices(pick) for pick in picks) and not problem.release.has(Behaviour.DRA_SORTS_POOLS):
        yield (
            "Pools and slices are taken in order of name. The scheduler has no fixed order, "
            "and may pick other devices that serve as well."
        )
    if any(pick.candidate.device.spec.binding_conditions for pick in picks):
        yield "The devices' binding conditions are taken to come true in time."


def _picks(result: Result) -> list[Pick]:
    return [] if isinstance(result, Failure) else result


def _repeated_distinct_attribute(picks: list[Pick]) -> Constraint | None:
    seen = set()
    for choice, candidate, _ in picks:
        for constraint in choice.constraints:
            value = constraint, constraint.values[candidate.device]
            if constraint.spec.distinct_attribute and value in seen:
                return constraint.spec
            seen.add(value)
    return None


def _passed_over(problem: Problem, picks: list[Pick]) -> Iterator[Choice]:
    chosen = {pick.choice for pick in picks}
    for request in problem.requests:
        yield from next((request[: choice.rank] for choice in request if choice in chosen), ())


def _orders_tried(problem: Problem, choice: Choice) -> int:
    """Estimate how many combinations the scheduler tries for a choice that has too few devices."""
    devices = sum(
        not (each.taint or each.device.is_shared or each.device.counters) for each in choice.candidates
    )
    if choice.constraints or choice.takes_all or choice.count <= devices:
        return 0
    return factorial(devices) if problem.release.has(Behaviour.DRA_RESTARTS_FOR_EACH_DEVICE) else 1 << devices


def _had_other_slices(pick: Pick) -> bool:
    return any(each.device.source is not pick.candidate.device.source for each in pick.choice.candidates)


def _overruns_slice(picks: list[Pick]) -> bool:
    return any(
        sum(earlier.choice is pick.choice for earlier in picks[:index])
        >= len(pick.candidate.device.source.spec.devices)
        for index, pick in enumerate(picks)
    )
