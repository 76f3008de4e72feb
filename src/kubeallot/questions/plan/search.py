"""Settles the order for one group: arithmetic proposes it, and the engine confirms or corrects it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec

from kubeallot.api.pod import RESIZABLE
from kubeallot.questions.node_resources import resources_of
from kubeallot.questions.plan.disruptions import Disruptions
from kubeallot.questions.plan.dry_run import PlanDryRun, PodStep, lacks_capacity
from kubeallot.questions.plan.groups import PodMove, ResizeGroup, free_capacity
from kubeallot.questions.plan.ordering import (
    REST,
    SHRINK,
    WHOLE,
    SharedCapacity,
    find_order,
    most_that_fit,
    order_as_given,
    worth,
)
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.repeated_resizes import RepeatedResizes
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.state import ClusterState

if TYPE_CHECKING:
    from kubeallot.questions.plan.pending import EqualPods, PendingPods

# A larger group goes through the engine once. Trying other orders there costs the square of its size.
MOST_FOR_RETRIES = 40


class SearchContext(msgspec.Struct):
    """What the searches of one plan share."""

    cluster: Cluster
    replicas: RepeatedResizes
    disruptions: Disruptions
    pending: PendingPods | None = None


class OrderSearch:
    """It leaves `final`, whose every step completes, and `unsent`, with how each other would end after it."""

    def __init__(self, context: SearchContext, group: ResizeGroup) -> None:
        self._context = context
        # The empty name stands for pods that are on no node yet.
        self.node_names = list(dict.fromkeys(each.pod.spec.node_name for each in group.members))
        # By node, the Pending pods that could take what is freed there.
        self._rivals: dict[str, list[EqualPods]] = {}
        self._unused_state: ClusterState | None = None
        state = self._unused_state = self._new_state()
        nodes = {name: state.node(name) for name in self.node_names if name}
        self.nodes_before = {name: resources_of(node.with_unseen_judged()) for name, node in nodes.items()}
        self.free = free_capacity(state, list(nodes)) | group.quota_left
        self.moves = [
            PodMove(
                each,
                nodes.get(each.pod.spec.node_name),
                group.quotas_of.get(each.pod.metadata.uid, ()),
                context.disruptions,
            )
            for each in group.members
        ]
        # Resizes that were pending already. The kubelet serves them whenever it can, whatever the plan.
        self.waiters = [node.pods[uid] for node in nodes.values() for uid in node.manager.pending]
        self._recounted = {pod.spec.node_name for pod in self.waiters} if group.quotas_of else set()
        self._work = [move for move in self.moves if move.has_work]
        # Those that fail in any order.
        self._hopeless = {
            move
            for move in self._work
            if move.route.whole.resized is None or (move.route.may_restart and move.may_not_restart)
        }
        # The nodes on which growth is sent before the shrinks, to keep it from these Pending pods.
        self.protected: dict[str, list[EqualPods]] = {}
        self._find_rivals()
        self.final = self._settled()
        self.unsent = self._try_the_rest()

    def _new_state(self) -> ClusterState:
        state, self._unused_state = self._unused_state, None
        if state:
            return state
        if pending := self._context.pending:
            return pending.new_state(self.node_names, is_contested=bool(self._rivals))
        return ClusterState(self._context.cluster)

    def _dry_run(self, steps: Iterable[PodStep] = (), *, with_scheduler: bool = False) -> PlanDryRun:
        context, rivals = self._context, self._rivals if with_scheduler else None
        dry_run = PlanDryRun(self._new_state(), context.replicas, self._recounted, context.pending, rivals)
        return dry_run.send_all(steps)

    def _hopeful(self) -> list[PodMove]:
        return [move for move in self._work if move not in self._hopeless]

    def _settled(self) -> PlanDryRun:
        if len(self._work) > MOST_FOR_RETRIES:
            return self._in_one_pass(self._by_arithmetic(), ())
        best = self._best()
        if not self._rivals:
            return best
        queued = {step for position, step in enumerate(best.steps) if best.done_at[step] != position}
        return self._in_one_pass(best.steps, queued)

    def _by_arithmetic(self) -> list[PodStep]:
        moves = self._hopeful()
        orders = [find_order(moves, self.free)]
        if sum(step.part != SHRINK for step in orders[0]) < len(moves):
            orders.append(order_as_given(moves, self.free))
        return max(
            orders, key=lambda steps: worth(each.move.priority for each in steps if each.part != SHRINK)
        )

    def _in_one_pass(self, steps: list[PodStep], queued: Collection[PodStep]) -> PlanDryRun:
        """Leave out each step that does not complete. `queued` are meant to wait for a later step."""
        steps, early = self._with_growth_first(steps)
        dry_run = self._dry_run(with_scheduler=True)
        for step in steps:
            if step in early or step in queued:
                dry_run.send(step)
            elif step.part != REST or (step.move.halves and step.move.halves[0] in dry_run.outcomes):
                dry_run.send_if_it_completes(step)
        return self._without_failures(dry_run, with_scheduler=True)

    def _best(self) -> PlanDryRun:
        best = self._arranged()
        hopeful, count = self._hopeful(), len(best.completed)
        if not self.waiters and (count == len(hopeful) or count >= most_that_fit(hopeful, self.free)):
            return best
        # A resize from outside the plan counts only where its priority speaks for it.
        lowest = min((move.priority for move in self._work), default=0)
        own = {move.pod.uid for move in self._work}
        bystanders = [pod for pod in self.waiters if (pod.spec.priority or 0) > lowest and pod.uid not in own]
        for dry_run in self._plain_orders():
            if dry_run.worth(bystanders) > best.worth(bystanders):
                others = best, self._arranged(set(dry_run.completed)), *self._completing_parts(dry_run)
                best = max(others, key=lambda each: each.worth(bystanders))
        return best

    def _plain_orders(self) -> Iterator[PlanDryRun]:
        """Try the order as given. Where resizes wait already, also queue all growth first."""
        steps = [move.whole for move in self._hopeful()]
        yield self._dry_run(steps)
        if self.waiters:
            yield self._dry_run(sorted(steps, key=lambda step: (not step.grows, -step.move.priority)))

    def _arranged(self, preferred: Collection[PodMove] = ()) -> PlanDryRun:
        """Find an order whose every step completes. Each round rules out a resize or a split, so it ends."""
        crowded_out: set[PodMove] = set()
        while True:
            moves = [move for move in self._hopeful() if move not in crowded_out]
            dry_run = self._dry_run(find_order(moves, self.free, preferred))
            failed = dry_run.failed
            if not failed:
                return dry_run
            # A step that lacked capacity may have counted on a resize that is now ruled out.
            if not self._rule_out(dry_run, failed):
                crowded_out.update(step.move for step in failed)

    def _rule_out(self, dry_run: PlanDryRun, failed: Sequence[PodStep]) -> bool:
        """Rule out the steps that failed for another cause than capacity, and say whether there were any."""
        faulty = [step for step in failed if not lacks_capacity(dry_run.outcomes[step])]
        for step in faulty:
            if step.part == SHRINK:
                step.move.may_split = False
            elif step.part != REST or step.move.may_split:
                self._hopeless.add(step.move)
        return bool(faulty)

    def _completing_parts(self, dry_run: PlanDryRun) -> Iterator[PlanDryRun]:
        """A step that fails may still have helped, by replacing a pending size that would go first."""
        yield self._without_failures(dry_run)
        if replaced := {step: step.move.withdrawal for step in dry_run.failed if step.move.is_pending}:
            yield self._without_failures(self._dry_run([replaced.get(step, step) for step in dry_run.steps]))

    def _without_failures(self, dry_run: PlanDryRun, *, with_scheduler: bool = False) -> PlanDryRun:
        while dry_run.failed:
            completing = [step for step in dry_run.steps if step in dry_run.done_at]
            dry_run = self._dry_run(completing, with_scheduler=with_scheduler)
        return dry_run

    def _find_rivals(self) -> None:
        pending = self._context.pending
        if pending is None:
            return
        freed: dict[SharedCapacity, int] = {}
        for move in self._hopeful():
            for pool, amount in move.whole.takes.items():
                if amount < 0 and not pool.is_quota:
                    freed[pool] = freed.get(pool, 0) - amount
        for node in dict.fromkeys(pool.owner for pool in freed):
            pools = [SharedCapacity(node, resource) for resource in RESIZABLE]
            most_free = {pool.resource: self.free[pool] + freed.get(pool, 0) for pool in pools}
            if rivals := pending.rivals_on(node, most_free):
                self._rivals[node] = rivals
                self._unused_state = None

    def _with_growth_first(self, steps: list[PodStep]) -> tuple[list[PodStep], set[PodStep]]:
        """Move growth before the first shrink on each node that has rivals. Also return the moved steps.

        The scheduler counts a pod at the larger of its spec and its status. Growth that is Deferred has
        therefore claimed its capacity before a shrink frees it.
        """
        by_node: dict[str, list[PodStep]] = {node: [] for node in self._rivals}
        for step in steps if by_node else ():
            by_node.get(step.move.pod.spec.node_name, []).append(step)
        ahead_of: dict[PodStep, list[PodStep]] = {}
        for node, own in by_node.items():
            first = next((index for index, step in enumerate(own) if _frees_on_node(step)), len(own))
            if first < len(own) and (early := self._best_to_send_early(own, first)):
                ahead_of[own[first]], self.protected[node] = early, self._rivals[node]
        moved = {step for early in ahead_of.values() for step in early}
        return [
            each for step in steps if step not in moved for each in (*ahead_of.get(step, ()), step)
        ], moved

    def _best_to_send_early(self, steps: list[PodStep], first_shrink: int) -> list[PodStep]:
        """Try ever fewer of one node's growing steps before its first shrink, until all complete."""
        before, after = steps[:first_shrink], steps[first_shrink:]
        early = [step for step in after[1:] if step.part == WHOLE and step.grows and not step.move.is_pending]
        if not early:
            return []
        early.sort(key=_frees_on_node)
        narrowings: tuple[Callable[[PodStep], bool], ...] = (
            lambda step: True,
            lambda step: not (step.move.route.may_restart or step.move.quotas),
            lambda step: not _frees_on_node(step),
            lambda step: False,
        )
        best: tuple[list[int], list[PodStep]] | None = None
        for is_kept in narrowings:
            kept = list(filter(is_kept, early))
            if best and len(kept) == len(early):
                continue
            early = kept
            order = [*before, *early, *(step for step in after if step not in early)]
            dry_run = self._dry_run(order, with_scheduler=True)
            if not dry_run.failed:
                return early
            if best is None or dry_run.worth() > best[0]:
                best = dry_run.worth(), early
        return best[1] if best else []

    def _try_the_rest(self) -> dict[PodStep, ResizeOutcome]:
        """Try each resize that is left on its own. Should one complete after all, the plan takes it."""
        final, completed = self.final, set(self.final.completed)
        left = [move for move in self._work if move not in completed]
        left.sort(key=lambda move: (move in self._hopeless, -move.priority))
        halved = {step.move for step in final.outcomes if step.part == SHRINK}
        steps = [_remainder(move, final) if move in halved else move.whole for move in left]
        unsent: dict[PodStep, ResizeOutcome] = {}
        while steps:
            changed: set[object] = set()
            for step in steps:
                if outcome := final.send_if_it_completes(step, is_likely=False):
                    unsent[step] = outcome
                else:
                    unsent.pop(step, None)
                    changed.update((step.move.pod.spec.node_name, *step.move.quotas))
            steps = (
                [each for each in unsent if not changed.isdisjoint(_places_of(each.move))] if changed else []
            )
        return unsent

    def outcome_of(self, step: PodStep) -> ResizeOutcome:
        """A pending resize that completes is Accepted, even if its step had nothing left to change."""
        outcome = self.unsent.get(step) or self.final.outcomes[step]
        if outcome.verdict is Verdict.UNCHANGED:
            return msgspec.structs.replace(outcome, verdict=Verdict.ACCEPTED)
        return outcome


def _frees_on_node(step: PodStep) -> bool:
    return any(amount < 0 and not pool.is_quota for pool, amount in step.takes.items())


def _places_of(move: PodMove) -> tuple[object, ...]:
    return move.pod.spec.node_name, *move.quotas


def _remainder(move: PodMove, dry_run: PlanDryRun) -> PodStep:
    halves = move.halves
    return halves[1] if halves and halves[0] in dry_run.outcomes else move.whole
