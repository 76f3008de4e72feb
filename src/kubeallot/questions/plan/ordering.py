"""Proposes an order for resizes that compete for capacity.

This is only arithmetic on requests. The engine then confirms or corrects the order.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

WHOLE, SHRINK, REST = "whole", "shrink", "rest"


class SharedCapacity(NamedTuple):
    """Capacity that resizes share: one resource of a node, or one key of a quota."""

    owner: str
    resource: str
    is_quota: bool = False


Amounts = dict[SharedCapacity, int]


M = TypeVar("M", bound="OrderedResize")


class ResizeStep(Generic[M]):
    """A resize, or one of its two halves."""

    __slots__ = ("grows", "move", "needs", "part", "takes")

    def __init__(self, move: M, part: str, takes: Amounts, needs: Amounts) -> None:
        self.move = move
        self.part = part
        # How much more the pod requests once the step is done. A negative amount is freed.
        self.takes = takes
        # What must be free when it is sent. On an overfull node even a shrink must free enough.
        self.needs = needs
        self.grows = max(needs.values(), default=0) > 0


_Rank = Callable[[ResizeStep[Any]], tuple[float, ...]]


class OrderedResize:
    """One pod's resize."""

    def __init__(self, priority: int, takes: Amounts, needs: Amounts, *, is_pending: bool) -> None:
        self.priority = priority
        # The pod already has a pending resize, which the kubelet accepts as soon as it fits.
        self.is_pending = is_pending
        self.may_split = True
        self.whole: ResizeStep[Any] = ResizeStep(self, WHOLE, takes, needs)

    def may_free(self, pools: Collection[SharedCapacity]) -> bool:
        """Say whether the shrinking part could free any of these. Working that part out costs far more."""
        return True

    def first_half(self) -> tuple[Amounts, Amounts] | None:
        """Return what the shrinking part takes and needs, if the resize may be split."""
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
    """Return a key for comparing sets of completed resizes. One outweighs any number of a lower priority."""
    return sorted(priorities, reverse=True)


def find_order(
    moves: Sequence[M], free: Amounts, preferred: Collection[OrderedResize] = ()
) -> list[ResizeStep[M]]:
    """Return the steps that fit, in order. Within a priority, `preferred` go first and then the smallest."""
    growth, supply = _growth_and_supply(moves, free)
    rank = _ranking(growth, supply, free, preferred)
    # A pool is tight if it cannot take all growth at once, or is overdrawn already.
    tight = {pool for pool, amounts in growth.items() if sum(amounts) > free[pool]}
    tight |= {pool for pool, amount in free.items() if amount < 0}
    ranked = sorted([move.whole for move in moves], key=rank)
    # Only a quota makes a step need more than it takes in the end.
    if not tight and not any(pool.is_quota for pool in free):
        return ranked
    unsplit = _sweep(ranked, free, tight)
    if len(unsplit) == len(moves):
        return unsplit
    parts = _freeing_first(moves, tight, free, rank)
    if parts is None:
        return unsplit
    split = _sweep(parts, free, tight)
    completed = [step.move for step in split if step.part != SHRINK]
    if worth(move.priority for move in completed) <= worth(step.move.priority for step in unsplit):
        return unsplit
    return _splitting_on_demand(completed, [step for step in split if step.part == SHRINK], free)


def order_as_given(moves: Sequence[M], free: Amounts) -> list[ResizeStep[M]]:
    """Return the resizes that complete if all are sent whole in the given order, as they complete.

    One that does not fit its node waits, and gets its turn by priority when something there is freed.
    """
    unused, order = dict(free), []
    waiting: dict[SharedCapacity, list[ResizeStep[M]]] = {}
    for move in moves:
        ready = [move.whole]
        while ready:
            step = ready.pop()
            if short := _short_pool(step, unused):
                if not short.is_quota:
                    waiting.setdefault(short, []).append(step)
                continue
            _take(step, unused)
            order.append(step)
            for pool, amount in step.takes.items():
                if amount < 0 and pool in waiting:
                    in_turn = sorted(waiting.pop(pool), key=lambda each: -each.move.priority)
                    ready += reversed(in_turn)
    return order


def _freeing_first(
    moves: Sequence[M], tight: set[SharedCapacity], free: Amounts, rank: _Rank
) -> list[ResizeStep[M]] | None:
    """Return the steps with all that frees a tight pool ahead of other growth, or None if nothing does.

    A resize that may have to wait is split for that. One that never waits takes nothing that another could
    lack, so it goes ahead whole, whatever its priority.
    """
    steps: list[ResizeStep[M]] = []
    ahead: set[ResizeStep[M]] = set()
    for move in moves:
        whole, halves = move.whole, None
        if whole.grows and move.may_free(tight):
            if not _may_wait(whole, tight, free):
                ahead.add(whole)
            elif move.may_split:
                halves = move.halves
        steps += halves or (whole,)
    if len(steps) == len(moves) and not ahead:
        return None
    return sorted(steps, key=lambda step: (step.grows, step not in ahead, rank(step)))


def _may_wait(step: ResizeStep[M], tight: set[SharedCapacity], free: Amounts) -> bool:
    return any(
        amount > step.takes[pool] or (pool in tight and (amount > 0 or free[pool] < 0))
        for pool, amount in step.needs.items()
    )


def most_that_fit(moves: Sequence[OrderedResize], free: Amounts) -> int:
    """Return a count that no order exceeds. It looks at each pool alone, with all that any resize frees."""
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
    moves: Sequence[OrderedResize], free: Amounts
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
    growth: dict[SharedCapacity, list[int]],
    supply: Amounts,
    free: Amounts,
    preferred: Collection[OrderedResize],
) -> _Rank:
    tight = {pool: sum(amounts) for pool, amounts in growth.items() if sum(amounts) > free[pool]}
    scarce = {pool: max(supply[pool], 1) for pool, total in tight.items() if total > supply[pool]}

    def rank(step: ResizeStep[Any]) -> tuple[float, ...]:
        move, helps, share = step.move, False, 0.0
        for pool, amount in step.takes.items() if tight else ():
            if amount < 0:
                helps = helps or pool in tight
            elif pool in scarce:
                share += amount / scarce[pool]
        return step.grows, -move.priority, move not in preferred, not move.is_pending, not helps, share

    return rank


def _short_pool(step: ResizeStep[M], unused: Amounts) -> SharedCapacity | None:
    for pool, amount in step.needs.items():
        if amount > unused[pool]:
            return pool
    return None


def _take(step: ResizeStep[M], unused: Amounts) -> None:
    for pool, amount in step.takes.items():
        unused[pool] -= amount


def _frees(step: ResizeStep[M], tight: set[SharedCapacity]) -> bool:
    """Any quota counts, since a step may need more of one than it takes in the end."""
    for pool, amount in step.takes.items():  # noqa: SIM110 (a generator would take twice as long)
        if amount < 0 and (pool in tight or pool.is_quota):
            return True
    return False


def _sweep(waiting: list[ResizeStep[M]], free: Amounts, tight: set[SharedCapacity]) -> list[ResizeStep[M]]:
    """Take every step that fits, and repeat until none does.

    At first, growth that frees no tight pool is held back behind a higher priority that does not fit, since
    a mixed resize may yet free enough for that one.
    """
    unused, order = dict(free), []
    halved: set[OrderedResize] = set()
    for holds_back in (True, False):
        while waiting:
            left: list[ResizeStep[M]] = []
            for step in waiting:
                outranked = holds_back and left and left[0].move.priority > step.move.priority
                held = outranked and step.grows and not _frees(step, tight)
                if held or (step.part == REST and step.move not in halved) or _short_pool(step, unused):
                    left.append(step)
                    continue
                _take(step, unused)
                order.append(step)
                halved.add(step.move)
            if len(left) == len(waiting):
                break
            waiting = left
    return order


def _splitting_on_demand(
    completed: list[M], halves: list[ResizeStep[M]], free: Amounts
) -> list[ResizeStep[M]]:
    """Follow an order that works with every resize split, but split only those whose capacity is needed."""
    completes = set(completed)
    # The last of each list is tried first. A pod that would be left half resized is the last resort.
    donors: dict[SharedCapacity, list[ResizeStep[M]]] = {}
    for half in sorted(halves, key=lambda step: step.move in completes):
        for pool in (pool for pool, amount in half.takes.items() if amount < 0):
            donors.setdefault(pool, []).append(half)
    unused, order, used = dict(free), [], []
    next_step = {move: move.whole for move in (*completed, *(half.move for half in halves))}
    for move in completed:
        while (short := _short_pool(next_step[move], unused)) and donors.get(short):
            half = donors[short].pop()
            if next_step.get(half.move) is half.move.whole and half.move.halves:
                _take(half, unused)
                used.append(half)
                next_step[half.move] = half.move.halves[1]
        if short is None:
            order.append(next_step.pop(move))
            _take(order[-1], unused)
    shrinks = next((index for index, step in enumerate(order) if step.grows or step.part == REST), len(order))
    return [*order[:shrinks], *used, *order[shrinks:]]
