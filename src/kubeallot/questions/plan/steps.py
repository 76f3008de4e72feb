"""Turns each group's legs into steps, each with the earlier ones that it must wait for."""

from collections import deque
from collections.abc import Iterator, Sequence

import msgspec

from kubeallot.answers.actions import kubectl_line
from kubeallot.questions.plan.dry_run import PodStep
from kubeallot.questions.plan.ordering import REST, Amounts, SharedCapacity
from kubeallot.questions.plan.results import PlannedResize, Step
from kubeallot.questions.plan.search import OrderSearch

_NEVER_SENT = 1 << 62


class DraftStep(msgspec.Struct, gc=False):
    """A step that has no number yet."""

    step: Step
    result: PlannedResize
    after: list[Step]
    # Steps of one round wait for none of each other. Shrinks that come first in their group are round 0.
    round: int


class _Lots:
    """A pool's free room, by the resize that freed it. Older room is used first."""

    def __init__(self, free: int) -> None:
        self._lots: deque[tuple[PodStep | None, int]] = deque([(None, free)] if free > 0 else [])
        # An overdrawn pool has room for nobody until these legs have paid the debt.
        self._debt = max(-free, 0)
        self._payers: list[PodStep] = []

    def put(self, resize: PodStep, amount: int) -> None:
        if self._debt and amount > 0:
            paid = min(self._debt, amount)
            self._debt, amount = self._debt - paid, amount - paid
            self._payers.append(resize)
        if amount > 0:
            self._lots.append((resize, amount))

    def take(self, amount: int) -> Iterator[PodStep]:
        yield from self._payers
        while amount > 0 and self._lots:
            donor, size = self._lots.popleft()
            if size > amount:
                self._lots.appendleft((donor, size - amount))
            amount -= size
            if donor:
                yield donor


class _Waits:
    """Follows the sent legs in order, and says whose room each one takes."""

    def __init__(self, search: OrderSearch) -> None:
        final = search.final
        self._legs = final.steps[: search.sent]
        self._done_by: dict[int, list[PodStep]] = {}
        # Where the kubelet's queue has a say, timing matters, so each step waits for the last to be done.
        self._queueing = {pod.spec.node_name for pod in search.waiters}
        for position, resize in enumerate(self._legs):
            self._done_by.setdefault(final.done_at[resize], []).append(resize)
            if final.done_at[resize] != position:
                self._queueing.add(resize.move.pod.spec.node_name)
        self._pools = {pool: _Lots(search.free[pool]) for pool in _short_pools(self._legs, search.free)}

    def __iter__(self) -> Iterator[tuple[PodStep, list[PodStep], bool]]:
        """Each resize, those that it waits for, and whether it takes quota from one."""
        last_done: dict[str, list[PodStep]] = {}
        for position, resize in enumerate(self._legs):
            node = resize.move.pod.spec.node_name
            after = list(last_done.get(node, ())) if node in self._queueing else []
            after += resize.move.halves[:1] if resize.part == REST and resize.move.halves else ()
            takes_quota = False
            for pool, lots in self._pools_of(resize):
                donors = list(lots.take(resize.needs[pool])) if pool in resize.needs else []
                takes_quota |= pool.is_quota and bool(donors)
                after += donors
            yield resize, list(dict.fromkeys(after)), takes_quota
            for done in self._done_by.get(position, ()):
                for pool, lots in self._pools_of(done):
                    lots.put(done, max(done.needs.get(pool, 0), 0) - done.takes[pool])
            if position in self._done_by:
                last_done[node] = self._done_by[position]

    def _pools_of(self, resize: PodStep) -> list[tuple[SharedCapacity, _Lots]]:
        return (
            [(pool, self._pools[pool]) for pool in resize.takes if pool in self._pools] if self._pools else []
        )


def _short_pools(legs: Sequence[PodStep], free: Amounts) -> list[SharedCapacity]:
    """Those in which growth needs room that a shrink frees."""
    left = dict(free)
    for resize in legs:
        for pool, amount in resize.needs.items() if resize.grows else ():
            left[pool] -= max(amount, 0)
    return [pool for pool, amount in left.items() if amount < 0]


def draft_steps(search: OrderSearch, results: dict[str, PlannedResize]) -> Iterator[DraftStep]:
    """`results` are by UID."""
    drafts: dict[PodStep, DraftStep] = {}
    latest = 0
    for resize, after, takes_quota in _Waits(search):
        earlier = [drafts[each] for each in after]
        latest = max(latest, int(resize.grows), *[each.round + 1 for each in earlier])
        step = _step(search, resize, send=True, takes_quota=takes_quota)
        drafts[resize] = DraftStep(
            step, results[resize.move.pod.metadata.uid], [each.step for each in earlier], latest
        )
    yield from drafts.values()
    for resize in search.final.steps[search.sent :]:
        yield DraftStep(_step(search, resize, send=False), results[resize.move.pod.uid], [], _NEVER_SENT)


def _step(search: OrderSearch, resize: PodStep, *, send: bool, takes_quota: bool = False) -> Step:
    pod, stop = resize.move.pod, resize.move.stop(resize)
    return Step(
        verb="resize",
        namespace=pod.metadata.namespace,
        pod=pod.metadata.name,
        patch=stop.patch,
        command=f"{kubectl_line('patch', pod)} {stop.patch_flags}",
        number=0,
        node=pod.spec.node_name,
        part=resize.part,
        verdict=search.verdict_of(resize),
        send=send,
        needs_freed_quota=takes_quota,
    )


def numbered(drafts: list[DraftStep]) -> list[Step]:
    """Groups take turns round by round, so that their waits overlap. Each keeps its own order."""
    drafts.sort(key=lambda each: each.round)
    for number, draft in enumerate(drafts, 1):
        draft.step.number = number
        draft.step.after = sorted(each.number for each in draft.after)
        draft.result.steps.append(number)
    return [each.step for each in drafts]
