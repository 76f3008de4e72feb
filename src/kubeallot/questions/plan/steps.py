"""Turns each group's order into numbered steps, each with the earlier steps that it must wait for."""

from collections import deque
from collections.abc import Iterator, Sequence

import msgspec

from kubeallot.answers.actions import kubectl_line
from kubeallot.api.pod import Pod
from kubeallot.questions.plan.disruptions import RestartGroup
from kubeallot.questions.plan.dry_run import PodStep
from kubeallot.questions.plan.ordering import REST, Amounts, SharedCapacity
from kubeallot.questions.plan.results import PlannedResize, Step
from kubeallot.questions.plan.search import OrderSearch

_NEVER_SENT = 1 << 62


class DraftStep(msgspec.Struct, gc=False):
    """A step that has no number yet."""

    step: Step
    result: PlannedResize
    # Steps of one round need no capacity from each other. Shrinks that come first in their group are round 0.
    round: int
    after: Sequence[Step] = ()
    deferred_until: Step | None = None
    restart_groups: tuple[RestartGroup, ...] = ()
    # The pod as the engine has it once the step is done. It is kept only where a caller needs it.
    predicted: Pod | None = None


class _FreedCapacity:
    """A pool's free capacity, by the step that freed it. What was freed first is used first."""

    def __init__(self, free: int) -> None:
        self._parts: deque[tuple[PodStep | None, int]] = deque([(None, free)] if free > 0 else [])
        # An overdrawn pool has nothing for anybody until these steps have made up its deficit.
        self._deficit = max(-free, 0)
        self._making_up: list[PodStep] = []

    def put(self, step: PodStep, amount: int) -> None:
        if self._deficit and amount > 0:
            made_up = min(self._deficit, amount)
            self._deficit, amount = self._deficit - made_up, amount - made_up
            self._making_up.append(step)
        if amount > 0:
            self._parts.append((step, amount))

    def take(self, amount: int) -> Iterator[PodStep]:
        """Yield the steps that must be done before this much is free."""
        yield from self._making_up
        while amount > 0 and self._parts:
            source, size = self._parts.popleft()
            if size > amount:
                self._parts.appendleft((source, size - amount))
            amount -= size
            if source:
                yield source


def _waits(search: OrderSearch) -> Iterator[tuple[PodStep, list[PodStep], bool]]:
    """Yield each step that is sent, those that it waits for, and whether it takes quota from one of them."""
    final = search.final
    done_by: dict[int, list[PodStep]] = {}
    # Where the kubelet's queue or the scheduler has a say, timing matters, so steps go one at a time.
    serial = {pod.spec.node_name for pod in search.waiters} | search.protected.keys()
    for position, step in enumerate(final.steps):
        done_by.setdefault(final.done_at[step], []).append(step)
        if final.done_at[step] != position:
            serial.add(step.move.pod.spec.node_name)
    pools = {pool: _FreedCapacity(search.free[pool]) for pool in _short_pools(final.steps, search.free)}
    # In most groups no step waits for another.
    if not (pools or serial or any(step.part == REST for step in final.steps)):
        yield from ((step, [], False) for step in final.steps)
        return
    last_done: dict[str, list[PodStep]] = {}
    for position, step in enumerate(final.steps):
        node = step.move.pod.spec.node_name
        after = list(last_done.get(node, ())) if node in serial else []
        if step.part == REST and step.move.halves and step.move.halves[0] in final.done_at:
            after.append(step.move.halves[0])
        takes_quota = False
        for pool, amount in step.needs.items() if pools else ():
            if pool in pools and (sources := list(pools[pool].take(amount))):
                takes_quota |= pool.is_quota
                after += sources
        yield step, list(dict.fromkeys(after)) if after else after, takes_quota
        for done in done_by.get(position, ()) if pools else ():
            for pool, amount in done.takes.items():
                if pool in pools:
                    pools[pool].put(done, max(done.needs.get(pool, 0), 0) - amount)
        if serial and position in done_by:
            last_done[node] = done_by[position]


def _short_pools(steps: Sequence[PodStep], free: Amounts) -> list[SharedCapacity]:
    """Return the pools in which growth needs capacity that a shrink frees."""
    left = dict(free)
    for step in steps:
        for pool, amount in step.needs.items() if step.grows else ():
            if amount > 0:
                left[pool] -= amount
    return [pool for pool, amount in left.items() if amount < 0]


def draft_steps(
    search: OrderSearch, results: dict[str, PlannedResize], *, keep_pods: bool
) -> list[DraftStep]:
    """`results` are by UID."""
    final, latest = search.final, 0
    drafts: dict[PodStep, DraftStep] = {}
    # The position of the step that ends the wait of all Deferred steps so far.
    open_until = -1
    for position, (step, after, takes_quota) in enumerate(_waits(search)):
        earlier = list(map(drafts.__getitem__, after))
        # Steps stay together while one of them is Deferred. A step of another group between them could
        # wait for that one's restart, and be waited for by the step that lets it complete.
        if position > open_until:
            latest = max(latest, int(step.grows))
            for each in earlier:
                latest = max(latest, each.round + 1)
        open_until = max(open_until, final.done_at[step])
        result = results[step.move.pod.metadata.uid]
        draft = drafts[step] = DraftStep(_step(search, step, send=True), result, latest)
        draft.step.needs_freed_quota = takes_quota
        if earlier:
            draft.after = [each.step for each in earlier]
        outcome = final.outcomes[step]
        if outcome.restarts:
            half = final.outcomes.get(step.move.halves[0]) if step.part == REST and step.move.halves else None
            _add_restarts(
                draft, step, [each for each in outcome.restarts if not half or each not in half.restarts]
            )
        if keep_pods:
            draft.predicted = outcome.pod
    for step, draft in drafts.items() if open_until >= 0 else ():
        if (last := final.steps[final.done_at[step]]) is not step:
            draft.deferred_until = drafts[last].step
    unsent = (
        DraftStep(_step(search, step, send=False), results[step.move.pod.uid], _NEVER_SENT)
        for step in search.unsent
    )
    return [*drafts.values(), *unsent]


def _add_restarts(draft: DraftStep, step: PodStep, containers: list[str]) -> None:
    if not containers:
        return
    rules = step.move.restart_rules
    counts = {each.name: each.restart_count for each in step.move.pod.status.all_container_statuses}
    draft.step.restarts = {name: counts.get(name, 0) + 1 for name in containers}
    draft.step.budgets, draft.step.ready_seconds = list(rules.budgets), rules.ready_seconds
    draft.restart_groups = rules.groups


def _step(search: OrderSearch, step: PodStep, *, send: bool) -> Step:
    pod, (patch, flags) = step.move.pod, step.move.size_at(step).patch_and_flags()
    return Step(
        verb="resize",
        namespace=pod.metadata.namespace,
        pod=pod.metadata.name,
        patch=patch,
        command=f"{kubectl_line('patch', pod)} {flags}",
        number=0,
        node=pod.spec.node_name,
        part=step.part,
        verdict=search.outcome_of(step).verdict,
        send=send,
    )


def numbered(drafts: list[DraftStep]) -> list[Step]:
    """Number the steps. Groups take turns round by round, so that their waits overlap.

    Where a budget allows N restarts at once, each restart waits for the one that is N before it.
    """
    drafts.sort(key=lambda each: each.round)
    restarting: dict[RestartGroup, deque[int]] = {}
    for number, draft in enumerate(drafts, 1):
        draft.step.number = number
        draft.result.steps.append(number)
        if draft.after or draft.restart_groups:
            after = {each.number for each in draft.after}
            for group in draft.restart_groups:
                running = restarting.setdefault(group, deque())
                if len(running) == group.most_at_once:
                    after.add(running.popleft())
                running.append(number)
            draft.step.after = sorted(after)
    for draft in drafts:
        if draft.deferred_until:
            draft.step.deferred_until = draft.deferred_until.number
    return [each.step for each in drafts]
