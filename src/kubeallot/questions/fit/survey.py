"""One pod or workload over its nodes: a result for each node, and how many replicas get in."""

from collections.abc import Callable, Sequence

from kubeallot.answers.words import quantity
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.kubelet.node_info import demand
from kubeallot.questions.assumptions import node_assumptions, node_warnings
from kubeallot.questions.closeness import Distance, distance
from kubeallot.questions.devices import explain_devices
from kubeallot.questions.fit import assumptions, explain, remedies, warnings
from kubeallot.questions.fit.assignments import container_views, precision_of
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.replicas import ReplicaRun
from kubeallot.questions.fit.results import FitResult, Precision, Replicas, Scheduling, Stage, Stop
from kubeallot.questions.numa_map import numa_map
from kubeallot.scheduler.results import Decision, NodeFit
from kubeallot.simulation import placement
from kubeallot.simulation.placement_results import NodeAnswer
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.unknowns import UnusableNode

# Remedies cost many runs of the engine and maps many lines, so only the first few nodes get them.
MOST_WITH_REMEDIES = 3
MOST_WITH_MAPS = 100
_MOST_TRIED = 8
_NOT_TRIED = (
    "Remedies are worked out only for the nodes that came closest. For this node's own, run the same command "
    "with `-l kubernetes.io/hostname=NAME` or `--node NAME`."
)
_NO_SINGLE_CHANGE = (
    "No single safe change to the pod or its neighbours lets it in. This node came closest, so start with "
    "what it lacks, or add a node that suits the pod."
)

Progress = Callable[[int, int], None]


class Survey:
    def __init__(self, dry_run: FitDryRun, nodes: Sequence[str]) -> None:
        self._dry_run = dry_run
        self._nodes = nodes
        self._pod = dry_run.create(dry_run.subject.pod)
        self._maps_left = MOST_WITH_MAPS
        self._faults: list[UnusableNode] = []
        # By node. An answer is kept without its kubelet unless a remedy may need that.
        self._answers: dict[str, NodeAnswer] = {}
        # The first node on which the device allocator fails, and not just finds too little.
        self._halt: tuple[str, Refusal] | None = None
        self._decision: Decision | None = None
        if isinstance(self._pod, Pod) and not dry_run.is_bound:
            objects = dry_run.state.objects
            self._decision = objects.scheduler.schedule(
                self._pod, None if len(nodes) == len(objects.nodes) else nodes
            )

    @property
    def scheduling(self) -> Scheduling | None:
        if (decision := self._decision) is None:
            return None
        return Scheduling(
            node=decision.node,
            tied=list(decision.tied),
            message=decision.message or None,
            nominated_node=decision.nominated_node,
            victims=[victim.full_name for victim in decision.victims],
        )

    def results(self, progress: Progress | None, *, has_company: bool, is_counted: bool) -> list[FitResult]:
        """Nodes with unusable files are bad input only if they leave no kubelet to ask."""
        dry_run, pod, results = self._dry_run, self._pod, []
        if isinstance(pod, Refusal):
            results = self._refused(pod)
        else:
            fits = placement.filter_nodes(dry_run.state, pod, self._nodes, is_bound=dry_run.is_bound)
            for name in self._nodes:
                results.append(self._result(name, pod, fits[name]))
                if not is_counted:
                    # Thousands of restored kubelets would fill the memory, and few are asked again.
                    dry_run.state.kubelets.discard_unless_changed(name)
                if progress:
                    progress(len(results), len(self._nodes))
            if self._faults and all(each.unusable or each.stopped_by is Stage.SCHEDULER for each in results):
                raise self._faults[0]
            is_halted = self._halt is not None and not dry_run.is_bound
            if self._halt and is_halted:
                results = [self._halted(each, *self._halt) for each in results]
            ranked = self._ranked(results)
            for rank, result in enumerate(ranked, 1):
                result.rank = rank
            if not is_halted:
                self._add_remedies(ranked)
        shared = assumptions.for_every_node(dry_run, pod, has_company=has_company, is_counted=is_counted)
        decision = self._decision or Decision()
        # What a decision says of its own node's devices is in that node's result already.
        shared += (each for each in decision.assumptions if each not in decision.devices.assumptions)
        for result in results:
            result.warnings += node_warnings(dry_run.cluster, result.node)
            assumed = (*result.assumptions, *node_assumptions(dry_run.cluster, result.node), *shared)
            result.assumptions = list(dict.fromkeys(assumed))
        return results

    def _result(self, name: str, pod: Pod, fit: NodeFit) -> FitResult:
        try:
            return self._answered(placement.dry_run(self._dry_run.state, pod, name, fit))
        except UnusableNode as fault:
            self._faults.append(fault)
            result = self._blank(name, Verdict.REJECTED, None)
            result.stopped_by, result.precision, result.unusable = Stage.KUBELET, Precision.UNCHECKED, True
            result.explanation = f"The node's files cannot be used. {fault}"
            return result

    def _halted(self, result: FitResult, culprit: str, error: Refusal) -> FitResult:
        """The scheduler gives up on the pod at an error, so no kubelet sees it."""
        if result.stopped_by is Stage.SCHEDULER:
            return result
        halted = self._blank(result.node, Verdict.REJECTED, error)
        halted.stopped_by, halted.requests = Stage.SCHEDULER, result.requests
        halted.containers = {name: {} for name in result.containers}
        halted.explanation = explain.halted_by(culprit)
        halted.assumptions += assumptions.for_halt(len(self._nodes), culprit)
        return halted

    def _blank(self, name: str, verdict: Verdict, refusal: Refusal | None) -> FitResult:
        subject = self._dry_run.subject
        return FitResult(
            kind=subject.kind,
            namespace=subject.pod.namespace,
            pod=subject.pod.name,
            node=name,
            verdict=verdict,
            reason=refusal.reason if refusal else "",
            message=refusal.message if refusal else "",
            release=str(self._dry_run.cluster.release(name)),
        )

    def _refused(self, refusal: Refusal) -> list[FitResult]:
        found = remedies.for_api_refusal(self._dry_run)
        results = [self._blank(name, Verdict.REFUSED, refusal) for name in self._nodes]
        for result in results:
            result.stopped_by, result.explanation = Stage.API_SERVER, explain.api_refusal(refusal)
            result.remedies = list(found)
            if not found:
                result.warnings.append(
                    "No other size passes the API server, so the rule in its message has to be met."
                )
        return results

    def _answered(self, answer: NodeAnswer) -> FitResult:
        dry_run, pod, refusal = self._dry_run, answer.pod, answer.refusal
        result = self._blank(answer.node, Verdict.REJECTED if refusal else Verdict.ADMITTED, refusal)
        result.requests = {resource: str(quantity(resource, size)) for resource, size in demand(pod).items()}
        result.containers = {each.name: {} for each in pod.spec.lasting_containers}
        result.claims = explain_devices(answer.fit.devices)
        if refusal and answer.fit.devices.is_error:
            self._halt = self._halt or (answer.node, refusal)
        result.warnings += warnings.for_node(dry_run, answer)
        result.assumptions += assumptions.for_node(dry_run, answer)
        if refusal:
            result.stopped_by = _stage(answer)
            why = explain.rejection(dry_run.state, answer, result.claims)
            result.explanation = " ".join([why, *explain.defaults(dry_run, answer)])
        if answer.admit_result and answer.kubelet:
            result.preempts = [victim.full_name for victim in answer.admit_result.victims]
            self._add_kubelet_view(result, answer, answer.kubelet)
        self._answers[answer.node] = (
            answer if refusal else NodeAnswer(pod, answer.node, answer.fit, answer.admit_result)
        )
        return result

    def _add_kubelet_view(self, result: FitResult, answer: NodeAnswer, kubelet: RestoredNode) -> None:
        result.precision = precision_of(kubelet)
        result.flagged = self._is_flagged(answer)
        free = self._dry_run.state.node(answer.node).with_unseen_judged().free()
        result.free = {name: str(quantity(name, free.get(name, 0))) for name in result.requests}
        if answer.refusal is None:
            result.containers = container_views(kubelet, answer.pod)
        if self._maps_left:
            result.numa_map = numa_map(kubelet, {answer.pod.uid})
            self._maps_left -= result.numa_map is not None
        result.warnings += kubelet.report_warnings

    def _is_flagged(self, answer: NodeAnswer) -> bool:
        return not self._dry_run.is_bound and answer.admit_result is not None and answer.refusal is not None

    def _ranked(self, results: Sequence[FitResult]) -> list[FitResult]:
        """Order the results from the closest node to the farthest. Nodes with unusable files come last."""
        decision = self._decision or Decision()
        chosen = decision.node or decision.nominated_node

        def key(result: FitResult) -> tuple[bool, bool, Distance | tuple[()]]:
            answer = self._answers.get(result.node)
            return (
                result.node != chosen,
                answer is None,
                distance(self._dry_run.state, answer) if answer else (),
            )

        return sorted(results, key=key)

    def _add_remedies(self, ranked: Sequence[FitResult]) -> None:
        """A node that the scheduler passes over gets remedies only if no other admits the pod."""
        fits_somewhere = any(each.verdict is Verdict.ADMITTED for each in ranked)
        stages = (Stage.KUBELET,) if fits_somewhere else (Stage.KUBELET, Stage.SCHEDULER)
        stopped = (each for each in ranked if each.stopped_by in stages and not each.unusable)
        # The closest few nodes get remedies, and so does the first node of each further cause.
        causes: set[tuple[str, str]] = set()
        tried = found = 0
        for result in stopped:
            answer = self._answers[result.node]
            cause = result.reason, result.message if result.stopped_by is Stage.SCHEDULER else ""
            if not remedies.is_worth_trying(answer):
                continue
            if tried < _MOST_TRIED and (tried < MOST_WITH_REMEDIES or cause not in causes):
                result.remedies, notes = remedies.for_node(self._dry_run, answer)
                result.warnings += notes
                tried, found = tried + 1, found + len(result.remedies)
                causes.add(cause)
            else:
                result.warnings.append(_NOT_TRIED)
        if ranked and not (found or fits_somewhere):
            ranked[0].warnings.append(_NO_SINGLE_CHANGE)

    def count_replicas(self, results: Sequence[FitResult], wanted: int) -> Replicas:
        dry_run, subject = self._dry_run, self._dry_run.subject
        running = len(subject.siblings) if subject.counts_siblings else 0
        # A node that the scheduler refuses now may open up, as other replicas even out a spread.
        usable = [each.node for each in results if each.stopped_by in (None, Stage.SCHEDULER)]
        run = ReplicaRun(dry_run, usable, wanted - running)
        for result in results:
            result.replicas, stop = run.counts.get(result.node, 0), run.stops.get(result.node)
            if result.stopped_by and not result.replicas:
                continue
            if result.replicas > 1 or stop:
                later = warnings.for_later_replicas(dry_run, run.state.node(result.node), stop)
                result.warnings = list(dict.fromkeys((*result.warnings, *later)))
            if stop and stop.refusal:
                result.next_replica = _stop(_stage(stop), stop.refusal)
                result.flagged = self._is_flagged(stop)
        refused = _stop(Stage.API_SERVER, run.refusal) if run.refusal else None
        return Replicas(
            wanted=wanted,
            running=running,
            admitted=running + run.placed,
            refused=refused,
            message=run.unschedulable.message if run.unschedulable else None,
            victims=[victim.full_name for victim in run.victims],
        )


def _stage(answer: NodeAnswer) -> Stage:
    return Stage.KUBELET if answer.admit_result else Stage.SCHEDULER


def _stop(stage: Stage, refusal: Refusal) -> Stop:
    return Stop(stopped_by=stage, reason=refusal.reason, message=refusal.message)
