"""Proposes an order for resizes that compete for room. It is arithmetic; the engine has the last word."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

WHOLE, SHRINK, REST = "whole", "shrink", "rest"


class SharedCapacity(NamedTuple):
    """Room that resizes share: one resource of a node, or one key of a quota."""

    owner: str
    resource: str
    is_quota: bool = False


Amounts = dict[SharedCapacity, int]


M = TypeVar("M", bound="Move")


class ResizeStep(Generic[M]):
    """A resize, or one of its two halves."""

    __slots__ = ("grows", "move", "needs", "part", "takes")

    def __init__(self, move: M, part: str, takes: Amounts, needs: Amounts) -> None:
        self.move = move
        self.part = part
        # What it holds more once it is done; below zero, what it frees.
        self.takes = takes
        # What must be free when it is sent. On an overfull node even a shrink must free enough.
        self.needs = needs
        self.grows = max(needs.values(), default=0) > 0


class Move:
    """One pod's resize."""

    def __init__(self, priority: int, takes: Amounts, needs: Amounts, *, is_pending: bool) -> None:
        self.priority = priority
        # The pod waits with an earlier size, which may take room as soon as there is some.
        self.is_pending = is_pending
        self.may_split = True
        self.whole: ResizeStep[Any] = ResizeStep(self, WHOLE, takes, needs)

    def first_half(self) -> tuple[Amounts, Amounts] | None:
        """What the shrinking part takes and needs, if the resize may be split."""
        return None

    @cached_property
    def halves(self) -> tuple[ResizeStep[Self], ResizeStep[Self]] | None:
        half = self.first_half() if self.whole.grows else None
        if half is None or min(half[0].values(), default=0) >= 0:
            return None
        rest = {pool: amount - half[0].get(pool, 0) for pool, amount in self.whole.takes.items()}
        return ResizeStep(self, SHRINK, *half), ResizeStep(self, REST, rest, needs_of(rest))


def needs_of(growth: Amounts) -> Amounts:
    """A quota judges only growth."""
    return {pool: amount for pool, amount in growth.items() if amount > 0 or not pool.is_quota}


def worth(priorities: Iterable[int]) -> list[int]:
    """Sets of completed resizes compare by this: one of a higher priority outweighs any number below it."""
    return sorted(priorities, reverse=True)


def find_order(moves: Sequence[M], free: Amounts, preferred: Collection[Move] = ()) -> list[ResizeStep[M]]:
    """The steps that fit, in order. Within a priority, the `preferred` come first and then the smallest."""
    rank = _ranking(moves, free, preferred)
    unsplit = _sweep(sorted((move.whole for move in moves), key=rank), free)
    if len(unsplit) == len(moves):
        return unsplit
    split = _sweep(sorted((step for move in moves for step in _parts(move)), key=rank), free)
    completed = [step.move for step in split if step.part != SHRINK]
    if worth(move.priority for move in completed) <= worth(step.move.priority for step in unsplit):
        return unsplit
    return _splitting_on_demand(completed, [step for step in split if step.part == SHRINK], free)


def _parts(move: M) -> tuple[ResizeStep[M], ...]:
    return move.halves if move.may_split and move.halves else (move.whole,)


def most_that_fit(moves: Sequence[Move], free: Amounts) -> int:
    """No order completes more: each pool by itself, with all that any resize frees, rules some out."""
    growth, supply = _growth_and_supply(moves, free)
    lost: dict[SharedCapacity, int] = {}
    for pool, amounts in growth.items():
        excess, count = sum(amounts) - supply[pool], 0
        for amount in sorted(amounts, reverse=True):
            count += excess > 0
            excess -= amount
        owner = pool._replace(resource="")
        lost[owner] = max(count, lost.get(owner, 0))
    # A pod is on one node, but may be under several quotas.
    on_nodes = sum(count for owner, count in lost.items() if not owner.is_quota)
    return len(moves) - max(on_nodes, *lost.values(), 0)


def _growth_and_supply(
    moves: Sequence[Move], free: Amounts
) -> tuple[dict[SharedCapacity, list[int]], Amounts]:
    growth: dict[SharedCapacity, list[int]] = {}
    supply = dict(free)
    for move in moves:
        for pool, amount in move.whole.takes.items():
            if amount > 0:
                growth.setdefault(pool, []).append(amount)
            else:
                supply[pool] -= amount
    return growth, supply


def _ranking(
    moves: Sequence[M], free: Amounts, preferred: Collection[Move]
) -> Callable[[ResizeStep[M]], tuple[float, ...]]:
    growth, supply = _growth_and_supply(moves, free)
    tight = {pool: sum(amounts) for pool, amounts in growth.items() if sum(amounts) > free[pool]}
    scarce = {pool: max(supply[pool], 1) for pool, total in tight.items() if total > supply[pool]}

    def rank(step: ResizeStep[M]) -> tuple[float, ...]:
        move, helps, share = step.move, False, 0.0
        for pool, amount in step.takes.items() if tight else ():
            if amount < 0:
                helps = helps or pool in tight
            elif pool in scarce:
                share += amount / scarce[pool]
        return step.grows, -move.priority, move not in preferred, not move.is_pending, not helps, share

    return rank


def _short_pool(step: ResizeStep[M], room: Amounts) -> SharedCapacity | None:
    for pool, amount in step.needs.items():
        if amount > room[pool]:
            return pool
    return None


def _take(step: ResizeStep[M], room: Amounts) -> None:
    for pool, amount in step.takes.items():
        room[pool] -= amount


def _sweep(waiting: list[ResizeStep[M]], free: Amounts) -> list[ResizeStep[M]]:
    """Takes whatever fits, again and again.

    At first, growth that frees nothing is held back behind a higher priority that does not fit, since a
    mixed resize may yet make room for that.
    """
    room, order = dict(free), []
    halved: set[Move] = set()
    for holds_back in (True, False):
        while waiting:
            left: list[ResizeStep[M]] = []
            for step in waiting:
                outranked = holds_back and left and left[0].move.priority > step.move.priority
                held = outranked and step.grows and min(step.takes.values()) >= 0
                if held or (step.part == REST and step.move not in halved) or _short_pool(step, room):
                    left.append(step)
                    continue
                _take(step, room)
                order.append(step)
                halved.add(step.move)
            if len(left) == len(waiting):
                break
            waiting = left
    return order


def _splitting_on_demand(
    completed: list[M], halves: list[ResizeStep[M]], free: Amounts
) -> list[ResizeStep[M]]:
    """Follows an order that works with every resize split, and splits only those whose room is needed."""
    completes = set(completed)
    # The last of each list is tried first. A pod that would be left half resized is the last resort.
    donors: dict[SharedCapacity, list[ResizeStep[M]]] = {}
    for half in sorted(halves, key=lambda step: step.move in completes):
        for pool in (pool for pool, amount in half.takes.items() if amount < 0):
            donors.setdefault(pool, []).append(half)
    room, order, used = dict(free), [], []
    next_leg = {move: move.whole for move in (*completed, *(half.move for half in halves))}
    for move in completed:
        while (short := _short_pool(next_leg[move], room)) and donors.get(short):
            half = donors[short].pop()
            if next_leg.get(half.move) is half.move.whole and half.move.halves:
                _take(half, room)
                used.append(half)
                next_leg[half.move] = half.move.halves[1]
        if short is None:
            order.append(next_leg.pop(move))
            _take(order[-1], room)
    shrinks = next((index for index, step in enumerate(order) if step.grows or step.part == REST), len(order))
    return [*order[:shrinks], *used, *order[shrinks:]]
