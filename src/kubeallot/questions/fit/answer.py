"""Puts one result together for each node, and sums them up."""

from collections.abc import Sequence

from kubeallot.api.errors import InputError
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.results import Fit, FitResult, FitSummary, Replicas, Scheduling
from kubeallot.questions.fit.subject import Subject, in_cluster, in_manifest
from kubeallot.questions.fit.survey import Progress, Survey
from kubeallot.questions.records import quoted_record
from kubeallot.questions.targets import POD, Ownership, Target
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.snapshot import Snapshot


def answer(
    cluster: Cluster,
    asked: Target | Snapshot,
    *,
    namespace: str | None = "default",
    node: str | None = None,
    selector: LabelSelector | None = None,
    replicas: int | None = None,
    progress: Progress | None = None,
    file: str = "",
) -> Fit:
    """Each pod or workload of a manifest is tried by itself. Remedies name `file` as the one to apply."""
    if replicas is not None and replicas < 1:
        raise InputError("must be at least 1", subject="replicas")
    if isinstance(asked, Target):
        subjects, extra = in_cluster(cluster.snapshot, asked, namespace, replicas), {}
    else:
        subjects, extra = in_manifest(cluster.snapshot, asked), asked.documents
    whole = Fit(results=[], summaries=[])
    for subject in subjects:
        bound = node or subject.pod.spec.node_name
        nodes = [cluster.node(bound).name] if bound else _candidates(cluster, selector)
        survey = Survey(FitDryRun(cluster, subject, extra, is_bound=bool(bound), file=file), nodes)
        results = survey.results(progress, has_company=len(subjects) > 1, is_counted=bool(replicas))
        count = survey.count_replicas(results, replicas) if replicas else None
        if record := _recorded_failure(cluster, subject):
            for result in results:
                result.warnings.insert(0, record)
        whole.results += results
        whole.summaries.append(_summary(subject, results, count, survey.scheduling))
    return whole


def _recorded_failure(cluster: Cluster, subject: Subject) -> str | None:
    """Quote the record of the pod that was named, or of a workload's newest pod."""
    pods: Sequence[Pod] = subject.replaced
    if subject.kind != POD:
        near = (pod for pod in cluster.snapshot.pods.values() if pod.namespace == subject.pod.namespace)
        pods = Ownership(cluster.snapshot).pods_of(Target(subject.kind, subject.pod.name), near)
    newest = max(pods, key=lambda pod: (pod.metadata.creation_timestamp or "", pod.name), default=None)
    return quoted_record(newest) if newest else None


def _summary(
    subject: Subject, results: Sequence[FitResult], replicas: Replicas | None, scheduling: Scheduling | None
) -> FitSummary:
    return FitSummary(
        kind=subject.kind,
        namespace=subject.pod.namespace,
        pod=subject.pod.name,
        nodes=len(results),
        admitting=sum(each.verdict is Verdict.ADMITTED for each in results),
        flagged=sum(each.flagged for each in results),
        unusable=sum(each.unusable for each in results),
        replicas=replicas,
        scheduling=scheduling,
    )


def _candidates(cluster: Cluster, selector: LabelSelector | None) -> list[str]:
    nodes = cluster.snapshot.nodes
    if not nodes:
        raise InputError("the input holds no nodes", hint="dump them too: kubectl get nodes,pods -A -o json")
    names = [name for name in sorted(nodes) if not selector or selector.matches(nodes[name].metadata.labels)]
    if not names:
        raise InputError("no node matches the selector")
    return names
