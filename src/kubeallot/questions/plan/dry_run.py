"""Sends a group's steps through the engine, and notes when each is done."""

from collections.abc import Iterable

from kubeallot.api.pod import Pod
from kubeallot.apiserver.refusals import Cause
from kubeallot.questions.plan.groups import PodMove, ResizeGroup
from kubeallot.questions.plan.ordering import SHRINK, WHOLE, ResizeStep, worth
from kubeallot.simulation.repeated_resizes import RepeatedResizes
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.state import ClusterState

PodStep = ResizeStep[PodMove]


def completes(outcome: ResizeOutcome) -> bool:
    """A resize that goes through only by killing other pods is no part of a plan."""
    return outcome.verdict.is_yes and not outcome.victims


def lacks_room(outcome: ResizeOutcome) -> bool:
    """Whether it might complete in another order."""
    cause = outcome.refusal.figures.get("cause") if outcome.refusal else None
    return outcome.verdict is Verdict.DEFERRED or cause == Cause.QUOTA or bool(outcome.victims)


class PlanDryRun:
    def __init__(
        self, state: ClusterState, replicas: RepeatedResizes, group: ResizeGroup, steps: Iterable[PodStep]
    ) -> None:
        """`state` must be as the snapshot has it."""
        self.state = state
        self._replicas = replicas
        self.steps: list[PodStep] = []
        # For a step that completed: the position in `steps` of the one whose sending brought that about.
        self.done_at: dict[PodStep, int] = {}
        # As each step stood when it completed, or else when it was last looked at.
        self.outcomes: dict[PodStep, ResizeOutcome] = {}
        self._deferred: dict[str, list[PodStep]] = {}
        self._has_tight_quota = bool(group.quotas_of)
        for step in steps:
            self.send(step)

    def send(self, step: PodStep) -> None:
        pod, goal = step.move.pod, step.move.wanted.goal
        node = pod.spec.node_name
        prepared = goal.prepared(self._replicas) if step.part == WHOLE else None
        if not (prepared and self._replicas.complete(self.state, pod, prepared)):
            self.state.resizes.send(pod, step.move.stop(step).sizes)
        self.steps.append(step)
        # A pod's second step replaces a first that still waits.
        waiting = [each for each in self._deferred.pop(node, ()) if each.move is not step.move]
        for each in (step, *waiting):
            outcome = self.outcomes[each] = self.state.resizes.outcome(each.move.pod)
            if completes(outcome):
                self.done_at[each] = len(self.steps) - 1
            elif outcome.verdict is Verdict.DEFERRED:
                self._deferred.setdefault(node, []).append(each)
        if self._has_tight_quota:
            self.state.recount_quotas()

    @property
    def completed(self) -> list[PodMove]:
        return [step.move for step in self.steps if step in self.done_at and step.part != SHRINK]

    @property
    def failed(self) -> list[PodStep]:
        return [step for step in self.steps if step not in self.done_at]

    def worth(self, bystanders: Iterable[Pod]) -> list[int]:
        """Of its completed resizes, and of those of `bystanders` that no longer wait."""
        served = [pod for pod in bystanders if self.state.resizes.outcome(pod).verdict.is_yes]
        return worth(
            [*(move.priority for move in self.completed), *(pod.spec.priority or 0 for pod in served)]
        )
