"""Plays a rollout, and puts the answer together."""

from collections.abc import Iterable, Iterator

from kubeallot.answers.words import listing
from kubeallot.api.errors import InputError
from kubeallot.api.workload import JOB
from kubeallot.questions.rehearsal.assumptions import shared_assumptions, shared_warnings
from kubeallot.questions.rehearsal.explain import Explainer
from kubeallot.questions.rehearsal.runs import DryRun, chance_warning
from kubeallot.questions.rehearsal.unusable_nodes import despite_unusable_nodes
from kubeallot.questions.rollout.describe import result_of, why_of
from kubeallot.questions.rollout.manifest import Manifest, probably_makes_pods
from kubeallot.questions.rollout.play import PlayedRollout, play
from kubeallot.questions.rollout.remedies import RolloutRemedies
from kubeallot.questions.rollout.results import Rollout, RolloutResult, RolloutVerdict, UncheckedObject
from kubeallot.simulation.apply_workloads import WorkloadChange
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.state import ClusterState

_MOST_WITH_REMEDIES = 3


def rollout(cluster: Cluster, manifest: Manifest, *, with_remedies: bool = True) -> Rollout:
    if not cluster.snapshot.nodes:
        raise InputError("the input holds no nodes", hint="save the cluster with kubeallot collect")
    return despite_unusable_nodes(cluster, lambda usable: _rollout(usable, manifest, with_remedies))


def _rollout(cluster: Cluster, manifest: Manifest, with_remedies: bool) -> Rollout:
    rehearsal = DryRun(ClusterState(cluster))
    played, best = rehearsal.worst(lambda state: play(state, manifest))
    explainer, results = Explainer(), []
    searches = _MOST_WITH_REMEDIES if with_remedies else 0
    for progress in played.workloads.values():
        why = why_of(played.state, progress, explainer)
        results.append(result := result_of(played.state, progress, why))
        if searches and not progress.is_complete:
            searches -= 1
            result.remedies = list(RolloutRemedies(rehearsal, manifest, played, progress).find(why))
    unchecked = [each for each in manifest.custom_resources if probably_makes_pods(each)]
    warnings = (
        [chance_warning(played, best, RolloutVerdict.COMPLETES, "the order in which pods arrive")]
        if best
        else []
    )
    return Rollout(
        verdict=RolloutVerdict.STALLS if played.severity else RolloutVerdict.COMPLETES,
        results=[*results, *_refused_objects(played)],
        unchecked=[
            UncheckedObject(kind=each.kind, namespace=each.namespace, name=each.name) for each in unchecked
        ],
        warnings=[
            *warnings,
            *manifest.warnings,
            *shared_warnings(played),
            *_device_warnings(played, manifest),
        ],
        assumptions=[*shared_assumptions(rehearsal, played), *_assumptions(played, manifest)],
    )


def _refused_objects(played: PlayedRollout) -> Iterator[RolloutResult]:
    for document, refusal in played.refused:
        yield RolloutResult(
            kind=document.kind,
            namespace=document.namespace,
            name=document.name,
            verdict=RolloutVerdict.STALLS,
            change=WorkloadChange.UPDATED if refusal.reason == "Invalid" else WorkloadChange.CREATED,
            reason=refusal.reason,
            message=refusal.message,
            explanation=f"The API server refuses the {document.kind}.",
        )


def _device_warnings(played: PlayedRollout, manifest: Manifest) -> Iterable[str]:
    has_devices = any(each.kind.startswith(("ResourceClaim", "ResourceSlice")) for each in manifest.documents)
    return played.state.objects.devices.manifest_warnings if has_devices else ()


def _assumptions(played: PlayedRollout, manifest: Manifest) -> Iterator[str]:
    store = played.state.objects.store
    if any(each.kind == JOB for each in manifest.workloads):
        yield "The pods of a Job are taken to hold their resources for as long as the rollout takes."
    if others := sorted({each.kind for each in manifest.custom_resources if not probably_makes_pods(each)}):
        yield f"These custom resources are taken to create no pods: {listing(others, len(others))}."
    namespaces = {key[1] for key in played.workloads}
    missing = sorted(name for name in namespaces if not store.document("Namespace", name))
    if missing and store.is_listed("Namespace"):
        yield f"The cluster has no namespace {listing(missing)}. It is taken to be created before the apply."
    if any(each.kind in ("ResourceQuota", "LimitRange") for each in manifest.documents):
        yield (
            "The manifest's quotas and LimitRanges are taken to be in force before its first pod is created."
        )
    if not store.is_listed("ResourceQuota"):
        yield "The input has no ResourceQuotas, so none is taken to hold back a pod."
