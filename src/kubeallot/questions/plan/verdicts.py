"""The result for each pod of a group, once all of its steps have been through the engine."""

from collections.abc import Hashable, Iterator
from functools import cache
from typing import Any

from msgspec.structs import asdict

from kubeallot.answers.sizes import described, value_changes, values_of
from kubeallot.api.pod import Pod
from kubeallot.controllers.ownership import owners_of
from kubeallot.questions.assumptions import resize_assumptions
from kubeallot.questions.plan.dry_run import PodStep
from kubeallot.questions.plan.groups import PodMove
from kubeallot.questions.plan.ordering import REST
from kubeallot.questions.plan.results import PlannedResize
from kubeallot.questions.plan.search import OrderSearch, SearchContext
from kubeallot.questions.plan.vpa_evictions import VpaEvictions
from kubeallot.questions.resize.answer import node_notes, resize_warnings, result_of
from kubeallot.questions.targets import POD, Target
from kubeallot.remedies.choose import RemedyBudget, cause_of, short_of
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.state import ClusterState


class Verdicts:
    def __init__(self, context: SearchContext, evictions: VpaEvictions, remedies: RemedyBudget) -> None:
        self._disruptions = context.disruptions
        self._workloads = context.cluster.objects.store.workloads.flattened()
        self._evictions = evictions
        self._remedies = remedies
        self._workload_names: dict[Hashable, str] = {}
        # Results with the same containers share one dict, which saves memory in a large plan.
        self._without_assignments = cache(_without_assignments)
        self._first_with_cause: dict[Hashable, str] = {}

    def of(self, search: OrderSearch) -> dict[str, PlannedResize]:
        """Return the results by UID."""
        state, results = search.final.state, {}
        last_sent = {step.move: step for step in search.final.steps}
        unsent = {step.move: step for step in search.unsent}
        notes = {node: node_notes(state, node) for node in search.node_names}
        for move in search.moves:
            sent = last_sent.get(move)
            last = unsent.get(move) or sent
            outcome = search.outcome_of(last) if last else state.resizes.outcome(move.pod)
            result = results[move.pod.metadata.uid] = self._plain_result(state, move, outcome)
            if last is not sent:
                self._explain_unsent(result, search, move, outcome, sent)
            if outcome.restarts:
                self._explain_restart(result, move, is_sent=last is sent)
            self._evictions.add_to(result, move.pod, is_split=sent is not None and sent.part == REST)
            goal, (warnings, assumptions) = move.wanted.goal, notes[result.node]
            result.warnings = [*goal.warnings, *result.warnings, *warnings]
            result.assumptions = [*goal.assumptions, *result.assumptions, *assumptions]
        return results

    def _explain_unsent(
        self,
        result: PlannedResize,
        search: OrderSearch,
        move: PodMove,
        outcome: ResizeOutcome,
        half: PodStep | None,
    ) -> None:
        state = search.final.state
        result.warnings[:0] = _unsent_warnings(search, move, outcome, half)
        if outcome.verdict.is_yes and not outcome.victims:
            result.held_back = move.restart_rules.objection
            cause: Hashable = "held back"
        else:
            self._remedies.add_to(result, state, move.pod, move.wanted.goal.direct.values, outcome)
            cause = cause_of(state, outcome)
            if outcome.verdict is Verdict.DEFERRED:
                result.short_of = short_of(state, outcome.pod)
        result.same_cause_as = self._first_with_cause.setdefault(cause, move.pod.full_name)

    def _explain_restart(self, result: PlannedResize, move: PodMove, *, is_sent: bool) -> None:
        result.assumptions += self._disruptions.assumptions(move.pod)
        if move.restart_rules.objection and is_sent:
            result.warnings.append(f"{move.restart_rules.objection} The pod is restarted all the same.")

    def _plain_result(self, state: ClusterState, move: PodMove, outcome: ResizeOutcome) -> PlannedResize:
        goal, origins, workload = move.wanted.goal, move.wanted.origins, self._workload_of(move.pod)
        # A checkpoint may hold another size than the status shows.
        is_at_rest = goal.start.is_at_rest and move.allocated is move.pod
        is_typical = is_at_rest and outcome.verdict is Verdict.ACCEPTED and not outcome.victims
        node = state.node(move.pod.spec.node_name) if is_typical else None
        if node and not (node.managers and node.manager.assignments(move.pod.uid)):
            if goal.changes is None:
                goal.changes = value_changes(goal.start.in_spec, values_of(outcome.pod))
            names = tuple([each.name for each in move.pod.spec.lasting_containers])
            return PlannedResize(
                namespace=move.pod.namespace,
                pod=move.pod.metadata.name,
                node=move.pod.spec.node_name,
                verdict=outcome.verdict,
                release=str(node.setup.release),
                changes=goal.changes,
                restarts=list(outcome.restarts),
                containers=self._without_assignments(names),
                warnings=list(resize_warnings(state, move.allocated, outcome)),
                assumptions=resize_assumptions(state, move.allocated, outcome),
                origins=origins,
                workload=workload,
            )
        plain = result_of(state, move.allocated, goal.direct.values, outcome)
        return PlannedResize(**asdict(plain), origins=origins, workload=workload)

    def _workload_of(self, pod: Pod) -> str:
        # Replicas share their owners, and the snapshot keeps those alive.
        key = pod.metadata.namespace, id(pod.metadata.owner_references)
        if key not in self._workload_names:
            owners = owners_of(pod, self._workloads)
            # A static pod's owner is its node, which is no workload.
            if not owners or pod.is_mirror:
                return str(Target(POD, pod.name))
            self._workload_names[key] = str(Target(owners[-1][0], owners[-1][2]))
        return self._workload_names[key]


def _without_assignments(containers: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    return {name: {} for name in containers}


def _unsent_warnings(
    search: OrderSearch, move: PodMove, outcome: ResizeOutcome, half: PodStep | None
) -> Iterator[str]:
    if half:
        yield f"Only its shrinking part is sent, to free capacity: {described(move.size_at(half).values)}."
    if outcome.victims:
        yield "It goes through only by killing other pods, so --apply and --script leave it out."
    if outcome.verdict is Verdict.DEFERRED:
        for placement in search.final.started:
            if placement.pod.spec.node_name == move.pod.spec.node_name:
                yield f"The Pending pod {placement.pod.full_name} takes capacity that is freed on this node."
