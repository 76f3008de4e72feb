"""Puts one result together for each node, and sums them up."""

from collections.abc import Callable, Sequence
from itertools import islice

from msgspec.structs import replace

from kubeallot.answers.words import quantity
from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.pod import Pod
from kubeallot.api.selector_syntax import parse_label_selector
from kubeallot.api.selectors import LabelSelector
from kubeallot.kubelet.node_info import demand
from kubeallot.questions.assumptions import node_assumptions, node_warnings
from kubeallot.questions.devices import explain_devices
from kubeallot.questions.fit import assumptions, explain, remedies, warnings
from kubeallot.questions.fit.pins import container_views, precision_of
from kubeallot.questions.fit.placer import Documents, Placement, Placer, Site
from kubeallot.questions.fit.replicas import spread_replicas
from kubeallot.questions.fit.results import Fit, FitResult, FitSummary, Precision, Replicas, Stage, Stop
from kubeallot.questions.fit.subject import Subject, in_cluster, in_manifest
from kubeallot.questions.numa_map import numa_map
from kubeallot.questions.targets import Target
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.filters import offered
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.snapshot import Snapshot
from kubeallot.simulation.unknowns import UnusableNode

# Remedies cost many runs of the engine and maps many lines, so only the first few nodes get them.
MOST_WITH_REMEDIES = 3
MOST_WITH_MAPS = 100

Progress = Callable[[int, int], None]


def fit(
    cluster: Cluster,
    pod: str | Pod | Cluster,
    *,
    namespace: str | None = "default",
    node: str | None = None,
    selector: str | None = None,
    replicas: int | None = None,
) -> list[FitResult]:
    """One result a node. `pod` is a name such as `web-0` or `deploy/web`, a Pod, or a manifest from `load`.

    `node` binds the pod to that node, and `selector` picks nodes by their labels.
    """
    if isinstance(pod, str):
        asked: Target | Snapshot = Target.parse(pod)
    else:
        asked = pod.snapshot if isinstance(pod, Cluster) else _manifest_of(pod, namespace)
    labels = parse_label_selector(selector) if selector else None
    return answer(cluster, asked, namespace=namespace, node=node, selector=labels, replicas=replicas).results


def _manifest_of(pod: Pod, namespace: str | None) -> Snapshot:
    metadata = replace(pod.metadata, namespace=pod.metadata.namespace or namespace or "default")
    pod = replace(pod, metadata=metadata)
    return Snapshot(pods={pod.full_name: pod})


def answer(
    cluster: Cluster,
    asked: Target | Snapshot,
    *,
    namespace: str | None = "default",
    node: str | None = None,
    selector: LabelSelector | None = None,
    replicas: int | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Each pod or workload of a manifest is tried by itself."""
    if replicas is not None and replicas < 1:
        raise InputError("must be at least 1", subject="replicas")
    if isinstance(asked, Target):
        subjects, extra = in_cluster(cluster.snapshot, asked, namespace, replicas), {}
    else:
        subjects, extra = in_manifest(cluster.snapshot, asked), asked.documents
    whole = Fit(results=[], summaries=[])
    for subject in subjects:
        survey = _Survey(cluster, subject, extra, node, selector)
        results = survey.results(progress, has_company=len(subjects) > 1, is_counted=bool(replicas))
        count = survey.count_replicas(results, replicas) if replicas else None
        whole.results += results
        whole.summaries.append(_summary(subject, results, count))
    return whole


def _summary(subject: Subject, results: Sequence[FitResult], replicas: Replicas | None) -> FitSummary:
    return FitSummary(
        kind=subject.kind,
        namespace=subject.pod.namespace,
        pod=subject.pod.name,
        nodes=len(results),
        admitting=sum(each.verdict is Verdict.ADMITTED for each in results),
        flagged=sum(each.flagged for each in results),
        unusable=sum(each.unusable for each in results),
        replicas=replicas,
    )


def _candidates(cluster: Cluster, selector: LabelSelector | None) -> list[str]:
    nodes = cluster.snapshot.nodes
    if not nodes:
        raise InputError("the input holds no nodes", hint="dump them too: kubectl get nodes,pods -A -o json")
    names = [name for name in sorted(nodes) if not selector or selector.matches(nodes[name].metadata.labels)]
    if not names:
        raise InputError("no node matches the selector")
    return names


class _Survey:
    """One subject over its nodes."""

    def __init__(
        self,
        cluster: Cluster,
        subject: Subject,
        extra: Documents,
        node: str | None,
        selector: LabelSelector | None,
    ) -> None:
        bound = node or subject.pod.spec.node_name
        self._nodes = [cluster.node(bound).name] if bound else _candidates(cluster, selector)
        self._placer = Placer(cluster, subject, self._nodes, extra, binds=bool(bound))
        self._maps_left = MOST_WITH_MAPS
        self._faults: list[UnusableNode] = []
        # The first node on which the allocator fails, and not just finds too little.
        self._halt: tuple[str, Refusal] | None = None

    def results(self, progress: Progress | None, *, has_company: bool, is_counted: bool) -> list[FitResult]:
        """Nodes with unusable files are bad input only if they leave no kubelet to ask."""
        placer, results = self._placer, []
        pod = placer.create(placer.subject.pod)
        for name in self._nodes:
            results.append(self._result(name, pod))
            if progress:
                progress(len(results), len(self._nodes))
        if self._faults and all(each.unusable or each.stopped_by is Stage.SCHEDULER for each in results):
            raise self._faults[0]
        if self._halt and not placer.binds:
            results = [self._halted(each, *self._halt) for each in results]
        else:
            self._add_remedies(results)
        shared = assumptions.for_every_node(placer, has_company=has_company, is_counted=is_counted)
        for result in results:
            result.warnings += node_warnings(placer.cluster, result.node)
            result.assumptions += [*node_assumptions(placer.cluster, result.node), *shared]
        return results

    def _result(self, name: str, pod: Pod | Refusal) -> FitResult:
        if isinstance(pod, Refusal):
            return self._refused(name, pod)
        try:
            return self._offered(name, pod)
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
        subject = self._placer.subject
        return FitResult(
            kind=subject.kind,
            namespace=subject.pod.namespace,
            pod=subject.pod.name,
            node=name,
            verdict=verdict,
            reason=refusal.reason if refusal else "",
            message=refusal.message if refusal else "",
            release=str(self._placer.cluster.release(name)),
        )

    def _refused(self, name: str, refusal: Refusal) -> FitResult:
        result = self._blank(name, Verdict.REFUSED, refusal)
        result.stopped_by, result.explanation = Stage.API_SERVER, explain.api_refusal(refusal)
        return result

    def _offered(self, name: str, pod: Pod) -> FitResult:
        site = self._placer.site(name)
        placement = site.offer(pod)
        refusal = placement.refusal
        result = self._blank(name, Verdict.REJECTED if refusal else Verdict.ADMITTED, refusal)
        result.requests = {resource: str(quantity(resource, size)) for resource, size in demand(pod).items()}
        result.containers = {each.name: {} for each in pod.spec.lasting_containers}
        result.claims = explain_devices(placement.devices)
        if refusal and placement.devices.is_error:
            self._halt = self._halt or (name, refusal)
        result.warnings += warnings.for_placement(self._placer, site, placement)
        result.assumptions += assumptions.for_placement(self._placer, site, placement)
        if refusal:
            result.stopped_by = _stage(placement)
            result.explanation = " ".join(
                [
                    explain.rejection(site, placement, result.claims),
                    *explain.defaults(self._placer, placement),
                ]
            )
        if placement.arrival:
            result.preempts = [victim.full_name for victim in placement.arrival.victims]
            self._add_kubelet_view(result, site, placement)
        return result

    def _add_kubelet_view(self, result: FitResult, site: Site, placement: Placement) -> None:
        trial, pod = site.trial, placement.pod
        result.precision = precision_of(trial)
        result.flagged = self._is_flagged(placement)
        result.free = {
            resource: str(
                quantity(resource, offered(site.setup.node, resource) - trial.used.get(resource, 0))
            )
            for resource in result.requests
        }
        if placement.refusal is None:
            result.containers = container_views(trial, pod)
        if self._maps_left:
            result.numa_map = numa_map(trial, {pod.uid})
            self._maps_left -= result.numa_map is not None

    def _is_flagged(self, placement: Placement) -> bool:
        return not self._placer.binds and placement.arrival is not None and placement.refusal is not None

    def _add_remedies(self, results: Sequence[FitResult]) -> None:
        """For a node that the scheduler passes over, only if no other admits the pod."""
        if results[0].verdict is Verdict.REFUSED:
            found = remedies.for_api_refusal(self._placer)
            for result in results:
                result.remedies = list(found)
            return
        fits_somewhere = any(each.verdict is Verdict.ADMITTED for each in results)
        stages = (Stage.KUBELET,) if fits_somewhere else (Stage.KUBELET, Stage.SCHEDULER)
        stopped = (each for stage in stages for each in results if each.stopped_by is stage)
        curable = (
            each
            for each in stopped
            if not each.unusable and remedies.is_worth_trying(self._placer, each.node)
        )
        for result in islice(curable, MOST_WITH_REMEDIES):
            result.remedies = remedies.for_node(self._placer, result.node)

    def count_replicas(self, results: Sequence[FitResult], wanted: int) -> Replicas:
        """It uses up the placer, so it comes last."""
        placer, subject = self._placer, self._placer.subject
        running = len(subject.siblings) if subject.counts_siblings else 0
        open_nodes = [each.node for each in results if each.verdict is Verdict.ADMITTED]
        spread = spread_replicas(placer, open_nodes, wanted - running)
        for result in results:
            site, stop = spread.sites.get(result.node), spread.stops.get(result.node)
            result.replicas = len(site.placed) if site else 0
            if site:
                later = warnings.for_later_replicas(placer, site, stop)
                result.warnings = list(dict.fromkeys((*result.warnings, *later)))
            if stop and stop.refusal:
                result.next_replica = _stop(_stage(stop), stop.refusal)
                result.flagged = self._is_flagged(stop)
        refused = _stop(Stage.API_SERVER, spread.refusal) if spread.refusal else None
        return Replicas(wanted=wanted, running=running, admitted=running + spread.placed, refused=refused)


def _stage(placement: Placement) -> Stage:
    return Stage.KUBELET if placement.arrival else Stage.SCHEDULER


def _stop(stage: Stage, refusal: Refusal) -> Stop:
    return Stop(stopped_by=stage, reason=refusal.reason, message=refusal.message)
