"""The result for each pod of a group, once all of its steps have been through the engine."""

from collections.abc import Iterator, Mapping

from msgspec.structs import asdict, replace

from kubeallot.answers.sizes import described
from kubeallot.questions.assumptions import resize_assumptions
from kubeallot.questions.plan.autoscaler import IN_PLACE_OR_RECREATE, Autoscaler
from kubeallot.questions.plan.dry_run import PodStep
from kubeallot.questions.plan.goal import Goal
from kubeallot.questions.plan.groups import PodMove
from kubeallot.questions.plan.ordering import REST, SHRINK
from kubeallot.questions.plan.results import PlannedResize
from kubeallot.questions.plan.search import OrderSearch
from kubeallot.questions.resize.answer import node_notes, resize_warnings, result_of
from kubeallot.remedies.choose import RemedyBudget
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.state import ClusterState

_VPA_DOES_NOT_SPLIT = (
    "VPA itself splits no resize, and evicts a pod whose resize stays Deferred or is refused."
)


class Verdicts:
    def __init__(self, autoscalers: Mapping[str, Autoscaler], remedies: int) -> None:
        # By UID of the pod that each governs.
        self._autoscalers = autoscalers
        self._remedies = RemedyBudget(remedies)
        # The result of a replica that was accepted and has no pins. Others differ from it in little.
        self._models: dict[Goal, PlannedResize] = {}

    def of(self, search: OrderSearch) -> dict[str, PlannedResize]:
        """By UID."""
        state, results = search.final.state, {}
        last_sent = {step.move: step for step in search.final.steps[: search.sent]}
        notes = {node: node_notes(state, node) for node in search.node_names}
        for move in search.moves:
            result = results[move.pod.metadata.uid] = self._result(state, move, last_sent.get(move))
            warnings, assumptions = notes[result.node]
            result.warnings += warnings
            result.assumptions += assumptions
        return results

    def _result(self, state: ClusterState, move: PodMove, last_sent: PodStep | None) -> PlannedResize:
        """`last_sent` is the pod's last step among those that are sent."""
        goal, outcome = move.wanted.goal, state.resizes.outcome(move.pod)
        if move.has_work and outcome.verdict is Verdict.UNCHANGED:
            outcome = replace(outcome, verdict=Verdict.ACCEPTED)
        result = self._plain_result(state, move, outcome)
        if move.has_work and (last_sent is None or last_sent.part == SHRINK):
            result.warnings[:0] = _left_out_warnings(move, outcome, last_sent)
            self._remedies.add_to(result, state, move.pod, goal.direct.values, outcome)
        result.warnings[:0] = goal.warnings
        result.assumptions[:0] = goal.assumptions
        if autoscaler := self._autoscalers.get(move.pod.metadata.uid):
            result.vpa_eviction = autoscaler.eviction(outcome.verdict)
            if last_sent and last_sent.part == REST and autoscaler.mode == IN_PLACE_OR_RECREATE:
                result.warnings.append(_VPA_DOES_NOT_SPLIT)
        return result

    def _plain_result(self, state: ClusterState, move: PodMove, outcome: ResizeOutcome) -> PlannedResize:
        goal, origins = move.wanted.goal, move.wanted.origins
        # A checkpoint may hold another size than the status shows.
        is_at_rest = goal.is_at_rest and move.allocated is move.pod
        is_typical = is_at_rest and outcome.verdict is Verdict.ACCEPTED and not outcome.victims
        node = state.node(move.pod.spec.node_name) if is_typical else None
        if node and not node.managers and goal in self._models:
            return replace(
                self._models[goal],
                pod=move.pod.metadata.name,
                node=move.pod.spec.node_name,
                release=str(node.setup.release),
                restarts=list(outcome.restarts),
                remedies=[],
                warnings=list(resize_warnings(state, move.allocated, outcome)),
                assumptions=resize_assumptions(state, move.allocated, outcome),
                origins=origins,
                steps=[],
                vpa_eviction="",
            )
        plain = result_of(state, move.allocated, goal.direct.values, outcome)
        result = PlannedResize(**asdict(plain), origins=origins)
        if node and not node.managers:
            self._models[goal] = result
        return result


def _left_out_warnings(move: PodMove, outcome: ResizeOutcome, half: PodStep | None) -> Iterator[str]:
    if half:
        yield f"Only its shrinking part is sent, to make room: {described(move.stop(half).values)}."
    if outcome.verdict is Verdict.ACCEPTED:
        cause = "by killing other pods" if outcome.victims else "after a resize that is not sent"
        yield f"It goes through only {cause}, so --apply and --script leave it out."
