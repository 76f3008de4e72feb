"""What keeps each of a node's devices from a request, taken by itself."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from kubeallot.api.release import Gate
from kubeallot.dra.allocator import solve
from kubeallot.dra.capacity import share_of
from kubeallot.dra.counting import most_by_counters
from kubeallot.dra.draft import Draft
from kubeallot.dra.objects import AttributeValue
from kubeallot.dra.offers import Offer, taint_text
from kubeallot.dra.pools import Pool
from kubeallot.dra.problem import Choice, Failure, FailureCause, Problem, Tie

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
    offer: Offer
    obstacle: Obstacle
    detail: str = ""
    # The other claims that are in the way.
    claims: tuple[str, ...] = ()


class Census(NamedTuple):
    excluded: list[Exclusion]
    left: list[Offer]
    # A bound on how many of those left the counters allow together.
    most_together: int


def take_census(problem: Problem, choice: Choice) -> Census:
    draft = Draft(problem)
    excluded, left = [], []
    for pool in problem.pools:
        for offer in pool.offers:
            exclusion = _by_selectors(problem, choice, offer) or next(
                _by_state(draft, choice, pool, offer), None
            )
            if exclusion:
                excluded.append(exclusion)
            else:
                left.append(offer)
    for tie in choice.ties:
        by_tie = {each.offer: each for each in _by_constraint(tie, left)}
        excluded += by_tie.values()
        left = [offer for offer in left if offer not in by_tie]
    return Census(excluded, left, most_by_counters(draft, left))


def first_unmet(problem: Problem) -> list[Choice] | None:
    """The first request that cannot be met together with those before it, if the search can tell."""
    for count in range(1, len(problem.requests) + 1):
        result = solve(problem, problem.requests[:count], _PREFIX_BUDGET)
        if isinstance(result, Failure):
            return problem.requests[count - 1] if result.cause is FailureCause.NO_FIT else None
    return None


def _by_selectors(problem: Problem, choice: Choice, offer: Offer) -> Exclusion | None:
    rejection = problem.rejection(choice.ask, offer)
    if rejection is None:
        return None
    if rejection.error is not None:
        return Exclusion(offer, Obstacle.SELECTOR_ERROR, f"{rejection.expression}: {rejection.error.problem}")
    if rejection.of_class:
        return Exclusion(offer, Obstacle.CLASS, choice.ask.device_class_name)
    return Exclusion(offer, Obstacle.SELECTOR, rejection.expression)


def _by_state(draft: Draft, choice: Choice, pool: Pool, offer: Offer) -> Iterator[Exclusion]:
    problem = draft.problem
    if not offer.reaches(problem.node):
        yield Exclusion(offer, Obstacle.NODE, "it serves other nodes")
    if pool.fault:
        yield Exclusion(offer, Obstacle.POOL, f"{pool.id} is invalid: {pool.fault}")
    if problem.skips(pool):
        yield Exclusion(
            offer, Obstacle.POOL, f"{pool.id} has {pool.slices_seen} of its {pool.slices_declared} slices"
        )
    if problem.awaits_binding_gate(offer):
        yield Exclusion(offer, Obstacle.GATE, f"{Gate.DRA_BINDING_CONDITIONS} is off")
    if offer.counters and not problem.release.enabled(Gate.DRA_PARTITIONABLE_DEVICES):
        yield Exclusion(offer, Obstacle.GATE, f"{Gate.DRA_PARTITIONABLE_DEVICES} is off")
    if problem.is_held(choice, offer):
        yield Exclusion(offer, Obstacle.CLAIMS, claims=_holders(problem, [offer]))
    if not problem.has_room(choice.ask, offer):
        yield _by_capacity(problem, choice, offer)
    if taint := problem.blocking_taint(choice.ask, offer):
        yield Exclusion(offer, Obstacle.TAINT, taint_text(taint))
    if not draft.has_counters(offer):
        short = {
            key for key, amount in offer.counters.items() if amount > draft.counters_left.get(key, amount)
        }
        rivals = (each for each in pool.drawing if not short.isdisjoint(each.counters))
        sets = ", ".join(dict.fromkeys(key.counter_set for key in offer.counters))
        yield Exclusion(offer, Obstacle.COUNTERS, f"too little is left of {sets}", _holders(problem, rivals))


def _by_capacity(problem: Problem, choice: Choice, offer: Offer) -> Exclusion:
    share = share_of(offer.device, choice.ask)
    if share is None:
        asked = choice.ask.capacity.requests if choice.ask.capacity else {}
        unknown = ", ".join(sorted(asked.keys() - offer.device.capacity.keys()))
        detail = f"it has no {unknown}" if unknown else "its request policy does not allow the amount"
        return Exclusion(offer, Obstacle.CAPACITY, detail)
    room = problem.room(offer, ())
    short = ", ".join(f"{amount} of {name}" for name, amount in share.items() if amount.nano > room[name])
    return Exclusion(offer, Obstacle.CAPACITY, f"no room for {short}", _holders(problem, [offer]))


def _by_constraint(tie: Tie, offers: list[Offer]) -> Iterator[Exclusion]:
    """Those beyond the largest set that keeps the constraint."""
    groups: dict[AttributeValue, list[Offer]] = {}
    for offer in offers:
        if (value := tie.values[offer]) is None:
            yield Exclusion(offer, Obstacle.CONSTRAINT, f"{tie.constraint}: no such attribute")
        else:
            groups.setdefault(value, []).append(offer)
    if tie.constraint.distinct_attribute:
        beyond = [offer for group in groups.values() for offer in group[1:]]
        reason = "the value is a repeat"
    else:
        beyond = [offer for group in sorted(groups.values(), key=len, reverse=True)[1:] for offer in group]
        reason = "outside the largest group"
    yield from (Exclusion(offer, Obstacle.CONSTRAINT, f"{tie.constraint}: {reason}") for offer in beyond)


def _holders(problem: Problem, offers: Iterable[Offer]) -> tuple[str, ...]:
    return tuple(holding.claim for offer in offers for holding in problem.holdings.holders(offer.id))
