"""The result for each pod of a group, once all of its steps have been through the engine."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from kubeallot.advice.plan.autoscaler import IN_PLACE_OR_RECREATE, Autoscaler
from kubeallot.advice.plan.groups import PodMove
from kubeallot.advice.plan.ordering import SHRINK
from kubeallot.advice.plan.results import PlannedResize
from kubeallot.advice.plan.search import Search
from kubeallot.advice.remedies.choose import remedies_for
from kubeallot.advice.resize import add_node_notes, result_of
from kubeallot.advice.sizes import described
from kubeallot.cluster.what_if import Outcome, Verdict


class Verdicts:
    def __init__(self, autoscalers: Mapping[str, Autoscaler], remedies: int) -> None:
        # By UID of the pod that each governs.
        self._autoscalers = autoscalers
        self._remedies_left = remedies

    def of(self, search: Search) -> dict[str, PlannedResize]:
        """By UID."""
        sent = search.final.legs[: search.sent]
        halved = {leg.move for leg in sent if leg.part == SHRINK}
        completed = {leg.move for leg in sent if leg.part != SHRINK}
        return {
            move.pod.metadata.uid: self._result(
                search, move, halved=move in halved, completed=move in completed
            )
            for move in search.moves
        }

    def _result(self, search: Search, move: PodMove, *, halved: bool, completed: bool) -> PlannedResize:
        what_if, goal, asked = search.final.what_if, move.wanted.goal, move.wanted.goal.direct.values
        outcome = what_if.outcome(move.pod)
        if move.has_work and outcome.verdict is Verdict.UNCHANGED:
            outcome = replace(outcome, verdict=Verdict.ACCEPTED)
        plain = result_of(what_if, move.allocated, asked, outcome)
        result = PlannedResize(
            **{name: getattr(plain, name) for name in plain.__struct_fields__}, origins=move.wanted.origins
        )
        if self._remedies_left and not completed and move.has_work:
            result.remedies = remedies_for(what_if, move.pod, asked, outcome)
            self._remedies_left -= 1
        result.warnings[:0] = [*goal.warnings, *_order_warnings(move, outcome, halved, completed)]
        result.assumptions[:0] = goal.assumptions
        add_node_notes(what_if, result)
        if autoscaler := self._autoscalers.get(move.pod.metadata.uid):
            result.vpa_eviction = autoscaler.eviction(outcome.verdict)
            if halved and completed and autoscaler.mode == IN_PLACE_OR_RECREATE:
                result.warnings.append(
                    "VPA itself splits no resize, and evicts a pod whose resize stays Deferred or is refused."
                )
        return result


def _order_warnings(move: PodMove, outcome: Outcome, halved: bool, completed: bool) -> Iterator[str]:
    if halved and not completed and move.route.halfway:
        yield (f"Only its shrinking part is sent, to make room: {described(move.route.halfway.values)}.")
    if outcome.verdict is Verdict.ACCEPTED and not completed:
        cause = "by killing other pods" if outcome.victims else "after a resize that is not sent"
        yield f"It goes through only {cause}, so --apply and --script leave it out."
