"""Gathers the cases in a scope, and explains them from the worst down."""

from collections.abc import Callable, Iterator
from functools import partial

from kubeallot.api.errors import check_type
from kubeallot.api.meta import Metadata
from kubeallot.api.selector_syntax import parse_label_selector
from kubeallot.api.selectors import LabelSelector
from kubeallot.questions.records import Symptom, record_of
from kubeallot.questions.targets import Target
from kubeallot.questions.why import next_steps
from kubeallot.questions.why.cases import Severity, pod_cases
from kubeallot.questions.why.claims import claim_cases
from kubeallot.questions.why.endings import explain_gone
from kubeallot.questions.why.evidence import Case, Evidence
from kubeallot.questions.why.exclusive_cpus import unknown_policies
from kubeallot.questions.why.nodes import node_cases
from kubeallot.questions.why.results import Finding, RecordedEvent, Why
from kubeallot.questions.why.scope import Scope, find_scope, parse_target
from kubeallot.questions.why.workloads import workload_cases
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.state import ClusterState, cluster_of

# A remedy costs many runs of the engine, so in a long answer only the worst findings get them.
MOST_WITH_REMEDIES = 10
_HAVE_REMEDIES = (Symptom.PENDING, Symptom.REJECTED, Symptom.OPEN_RESIZE, Symptom.MISSING_PODS)

Progress = Callable[[int, int], None]


def why(
    cluster: Cluster | ClusterState,
    target: str | None = None,
    *,
    namespace: str | None = "default",
    selector: str | None = None,
    remedies: bool = True,
) -> list[Finding]:
    """Return one finding for each cause of trouble, the worst first. The list is empty if nothing is wrong.

    `target` is a name such as `web-0`, `deploy/web`, `resourceclaim/gpu`, `pvc/data` or `node/node-1`.
    Without one, the whole namespace is looked at, or the whole cluster if `namespace` is None.
    """
    check_type(str | None, "text", target=target, namespace=namespace, selector=selector)
    return answer(
        cluster_of(cluster),
        parse_target(target) if target else None,
        namespace=namespace,
        selector=parse_label_selector(selector) if selector else None,
        most_with_remedies=MOST_WITH_REMEDIES if remedies else 0,
    ).results


def findings(cluster: Cluster, namespace: str | None = None) -> Iterator[Finding]:
    """Yield the findings of a cluster without remedies, the worst first. Each is worked out on demand."""
    evidence = Evidence(cluster)
    return _explained(_cases(evidence, find_scope(evidence, None, namespace, None)), 0, None)


def answer(
    cluster: Cluster,
    target: Target | None,
    *,
    namespace: str | None,
    selector: LabelSelector | None = None,
    most_with_remedies: int = MOST_WITH_REMEDIES,
    progress: Progress | None = None,
) -> Why:
    evidence = Evidence(cluster)
    scope = find_scope(evidence, target, namespace, selector)
    results = list(_explained(_cases(evidence, scope), most_with_remedies, progress))
    # Unhealthy devices that already explain rejected pods are not reported a second time.
    explained = [each.explanation for each in results if each.symptom is Symptom.REJECTED]
    results = [
        each
        for each in results
        if each.symptom is not Symptom.MISSING_DEVICES
        or not any(each.explanation in text for text in explained)
    ]
    report = Why(results=results, scope=scope.description, assumptions=list(cluster.snapshot.assumptions))
    if scope.names_pods:
        report.assumptions += unknown_policies(evidence, scope.pods)
    if namespace and not (target or selector):
        troubled = {pod.namespace for pod in cluster.snapshot.pods.values() if record_of(pod)}
        report.other_namespaces = sorted(troubled - {namespace})
    return report


def _cases(evidence: Evidence, scope: Scope) -> list[Case]:
    finders = pod_cases, _gone_cases, workload_cases, claim_cases, node_cases
    return sorted((case for find in finders for case in find(evidence, scope)), key=lambda case: case[:2])


def _gone_cases(evidence: Evidence, scope: Scope) -> Iterator[Case]:
    by_preemptor: dict[str, list[tuple[Metadata, RecordedEvent]]] = {}
    for metadata, event in scope.gone:
        key = f"{Symptom.PREEMPTED}:{metadata.namespace}:pods:{event.message}"
        by_preemptor.setdefault(key, []).append((metadata, event))
    for key, gone in by_preemptor.items():
        yield Case((Severity.OVER, 0, -len(gone)), key, partial(explain_gone, evidence, gone))


def _explained(cases: list[Case], most_with_remedies: int, progress: Progress | None) -> Iterator[Finding]:
    left = most_with_remedies
    for done, case in enumerate(cases, 1):
        finding = case.explain(left > 0)
        if progress:
            progress(done, len(cases))
        if finding is None:
            continue
        finding.key = case.key
        finding.warnings = list(dict.fromkeys(finding.warnings))
        finding.assumptions = list(dict.fromkeys(finding.assumptions))
        if finding.symptom in _HAVE_REMEDIES and finding.replayed and not finding.replayed.verdict.is_yes:
            if most_with_remedies and left <= 0:
                text = f"Only the worst {most_with_remedies} findings get remedies. Ask for this one alone."
                target = f"pod/{finding.pod}" if finding.kind == "Pod" else finding.workload
                finding.next_steps.append(next_steps.kubeallot(text, "why", target, finding.namespace))
            left -= 1
        yield finding
