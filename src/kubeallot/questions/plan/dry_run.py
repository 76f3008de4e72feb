"""Sends a group's steps through the engine, and notes when each is done."""

from collections.abc import Iterable

from msgspec.structs import replace

from kubeallot.api.pod import Pod
from kubeallot.apiserver.refusals import Cause
from kubeallot.questions.plan.groups import PodMove, ResizeGroup
from kubeallot.questions.plan.ordering import SHRINK, WHOLE, ResizeStep, worth
from kubeallot.questions.plan.replicas import RepeatedResizes
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.what_if import WhatIf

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
        self, what_if: WhatIf, replicas: RepeatedResizes, group: ResizeGroup, legs: Iterable[PodStep]
    ) -> None:
        """`what_if` must be as the snapshot has it."""
        self.what_if = what_if
        self._replicas = replicas
        self.legs: list[PodStep] = []
        # For a leg that completed: the position in `legs` of the one whose sending brought that about.
        self.done_at: dict[PodStep, int] = {}
        # As each leg stood when it completed, or else when it was last looked at.
        self.outcomes: dict[PodStep, ResizeOutcome] = {}
        self._deferred: dict[str, list[PodStep]] = {}
        # By node and UID, the pods under a tight quota, as last booked there.
        self._booked: dict[str, dict[str, Pod]] = {}
        for each in group.members if group.quotas_of else ():
            if each.pod.uid in group.quotas_of:
                self._booked.setdefault(each.pod.spec.node_name, {})[each.pod.uid] = each.pod
        # There is one set of books for each release among the nodes.
        self._books = set(map(what_if.rules, self._booked))
        for leg in legs:
            self.send(leg)

    def send(self, leg: PodStep) -> None:
        pod, goal = leg.move.pod, leg.move.wanted.goal
        node = pod.spec.node_name
        if goal.is_at_rest and leg.part == WHOLE:
            self._replicas.resize(self.what_if, pod, goal)
        else:
            self.what_if.resize(pod, leg.move.stop(leg).sizes)
        self.legs.append(leg)
        # A pod's second step replaces a first that still waits.
        waiting = [each for each in self._deferred.pop(node, ()) if each.move is not leg.move]
        for each in (leg, *waiting):
            outcome = self.outcomes[each] = self.what_if.outcome(each.move.pod)
            if completes(outcome):
                self.done_at[each] = len(self.legs) - 1
            elif outcome.verdict is Verdict.DEFERRED:
                self._deferred.setdefault(node, []).append(each)
        if node in self._booked:
            self._recount_quota(self._booked[node])

    def _recount_quota(self, booked: dict[str, Pod]) -> None:
        """The quota controller's part: a shrink frees quota once it shows in status."""
        for uid, old in booked.items():
            new = booked[uid] = self.what_if.current(old)
            if new.status is not old.status:
                for rules in self._books:
                    rules.charge(replace(new, status=old.status), new)

    @property
    def completed(self) -> list[PodMove]:
        return [leg.move for leg in self.legs if leg in self.done_at and leg.part != SHRINK]

    @property
    def failed(self) -> list[PodStep]:
        return [leg for leg in self.legs if leg not in self.done_at]

    def worth(self, bystanders: Iterable[Pod]) -> list[int]:
        """Of its completed resizes, and of those of `bystanders` that no longer wait."""
        served = [pod for pod in bystanders if self.what_if.outcome(pod).verdict.is_yes]
        return worth(
            [*(move.priority for move in self.completed), *(pod.spec.priority or 0 for pod in served)]
        )
