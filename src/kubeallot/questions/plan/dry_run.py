"""Sends a group's steps through the engine, and notes when each is done."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from kubeallot.api.pod import Pod
from kubeallot.apiserver.refusals import Cause
from kubeallot.questions.plan.disruptions import RestartGroup
from kubeallot.questions.plan.groups import PodMove
from kubeallot.questions.plan.ordering import SHRINK, WHOLE, ResizeStep, worth
from kubeallot.simulation.repeated_resizes import RepeatedResizes
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.state import ClusterState

if TYPE_CHECKING:
    from kubeallot.questions.plan.pending import EqualPods, PendingPods
    from kubeallot.simulation.placement_results import Placement

PodStep = ResizeStep[PodMove]


def completes(move: PodMove, outcome: ResizeOutcome) -> bool:
    """A plan sends no resize that kills other pods, nor one that restarts a pod against its budget."""
    return outcome.verdict.is_yes and not outcome.victims and not (outcome.restarts and move.may_not_restart)


def lacks_capacity(outcome: ResizeOutcome) -> bool:
    """Say whether the resize might complete in another order."""
    cause = outcome.refusal.figures.get("cause") if outcome.refusal else None
    return outcome.verdict is Verdict.DEFERRED or cause == Cause.QUOTA or bool(outcome.victims)


class PlanDryRun:
    def __init__(
        self,
        state: ClusterState,
        replicas: RepeatedResizes,
        nodes_with_waiters: Collection[str],
        pending: PendingPods | None = None,
        rivals: Mapping[str, list[EqualPods]] | None = None,
    ) -> None:
        """After each step on a node that has `rivals`, the scheduler tries those Pending pods there.

        On `nodes_with_waiters`, a step can let an earlier resize complete, which may free quota.
        """
        self.state = state
        self.steps: list[PodStep] = []
        # For a step that completed: the position in `steps` of the one whose sending brought that about.
        self.done_at: dict[PodStep, int] = {}
        # As each step stood when it completed, or else when it was last looked at.
        self.outcomes: dict[PodStep, ResizeOutcome] = {}
        # The Pending pods that the scheduler bound.
        self.started: list[Placement] = []
        self._replicas = replicas
        self._pending = pending
        self._rivals = rivals or {}
        # By node, the steps that wait in the kubelet's queue, each with its position.
        self._deferred: dict[str, list[tuple[PodStep, int]]] = {}
        self._latest_restart: dict[RestartGroup, int] = {}
        self._nodes_with_waiters = nodes_with_waiters

    def send_all(self, steps: Iterable[PodStep]) -> PlanDryRun:
        for step in steps:
            self.send(step)
        return self

    def send(self, step: PodStep) -> None:
        self._record(step, self._by_shortcut(step) or self._by_engine(step))

    def send_if_it_completes(self, step: PodStep, *, is_likely: bool = True) -> ResizeOutcome | None:
        """Return None if the step was sent. Otherwise nothing has changed, and this is how it would end.

        The shortcut for repeated resizes is tried only if the step `is_likely` to complete.
        """
        if is_likely and (outcome := self._by_shortcut(step)):
            self._record(step, outcome)
            return None
        outcome = self.state.resizes.dry_run(step.move.pod, step.move.size_at(step).sizes)
        if not completes(step.move, outcome):
            return outcome
        self._record(step, self._by_engine(step))
        return None

    def _by_shortcut(self, step: PodStep) -> ResizeOutcome | None:
        move, goal = step.move, step.move.wanted.goal
        prepared = goal.prepared(self._replicas) if step.part == WHOLE else None
        if prepared is None or (move.route.may_restart and move.may_not_restart):
            return None
        is_valid = goal.start.is_judged_alone and not move.quotas
        return self._replicas.complete(self.state, move.pod, prepared, is_known_valid=is_valid)

    def _by_engine(self, step: PodStep) -> ResizeOutcome:
        self.state.resizes.send(step.move.pod, step.move.size_at(step).sizes)
        return self.state.resizes.outcome(step.move.pod)

    def _record(self, step: PodStep, outcome: ResizeOutcome) -> None:
        node = step.move.pod.spec.node_name
        self.steps.append(step)
        waiting = self._deferred.pop(node, ())
        self._judge(step, len(self.steps) - 1, outcome)
        for earlier, position in waiting:
            # A pod's second step replaces a first that still waits.
            if earlier.move is not step.move:
                self._judge(earlier, position, self.state.resizes.outcome(earlier.move.pod))
        if node in self._nodes_with_waiters:
            self.state.recount_quotas()
        if self._pending and node in self._rivals:
            self.started += self._pending.schedule_on(self.state, node, self._rivals[node])

    def _judge(self, step: PodStep, sent_at: int, outcome: ResizeOutcome) -> None:
        self.outcomes[step], now = outcome, len(self.steps) - 1
        if step.move.quotas:
            self.state.resizes.recount_quotas_of(step.move.pod)
        if outcome.verdict is Verdict.DEFERRED:
            self._deferred.setdefault(step.move.pod.spec.node_name, []).append((step, sent_at))
        elif completes(step.move, outcome):
            groups = step.move.restart_rules.groups if outcome.restarts else ()
            # The kubelet decides when a Deferred step restarts its pod. No other restart of its group may
            # fall into its wait, since neither could then be made to wait for the other.
            if groups and any(self._latest_restart.get(group, -1) >= sent_at for group in groups):
                return
            self.done_at[step] = now
            for group in groups:
                self._latest_restart[group] = now

    @property
    def completed(self) -> list[PodMove]:
        return [step.move for step in self.steps if step in self.done_at and step.part != SHRINK]

    @property
    def failed(self) -> list[PodStep]:
        return [step for step in self.steps if step not in self.done_at]

    def worth(self, bystanders: Iterable[Pod] = ()) -> list[int]:
        """Return the worth of its completed resizes, and of those of `bystanders` that no longer wait."""
        served = [pod for pod in bystanders if self.state.resizes.outcome(pod).verdict.is_yes]
        priorities = [
            *(move.priority for move in self.completed),
            *(pod.spec.priority or 0 for pod in served),
        ]
        return worth(priorities)
