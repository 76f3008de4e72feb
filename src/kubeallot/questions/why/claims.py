"""A claim without its devices or its volume, where no Pending pod's finding already explains that."""

from collections.abc import Iterator, Sequence
from functools import partial

from kubeallot.answers.words import listing
from kubeallot.api.documents import Document
from kubeallot.api.meta import Metadata
from kubeallot.api.pod import Container, Pod, PodClaim, PodSpec
from kubeallot.api.selectors import Toleration
from kubeallot.api.storage import PersistentVolumeClaim
from kubeallot.questions.devices import explain_devices
from kubeallot.questions.records import Symptom
from kubeallot.questions.why import next_steps
from kubeallot.questions.why.cases import Severity
from kubeallot.questions.why.events import latest_of_each_reason
from kubeallot.questions.why.evidence import Case, Evidence
from kubeallot.questions.why.excluded import Exclusions
from kubeallot.questions.why.results import Finding, NextStep, Replayed
from kubeallot.questions.why.scope import DEVICE_CLAIM, Scope, claims_used
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.state import ClusterState


def claim_cases(evidence: Evidence, scope: Scope) -> Iterator[Case]:
    waiting = [each for each in scope.claims if not _is_served(evidence, each)]
    users: dict[tuple[str, str], list[Pod]] = {}
    for pod in scope.pods if waiting else ():
        for name in () if pod.has_ended else dict.fromkeys(claims_used(pod, waiting[0].kind)):
            users.setdefault((pod.namespace, name), []).append(pod)
    for claim in waiting:
        pods = users.get((claim.namespace, claim.name), [])
        if all(pod.spec.node_name for pod in pods):
            key = f"{Symptom.UNALLOCATED_CLAIM}:{claim.namespace}:{claim.kind.lower()}/{claim.name}"
            severity = Severity.POD_MISSING if pods else Severity.DEGRADED
            yield Case(
                (severity, 0, -len(pods)), key, partial(_explain, evidence, claim, pods, scope.names_pods)
            )


def _is_served(evidence: Evidence, claim: Document) -> bool:
    if claim.kind == DEVICE_CLAIM:
        return (claim.namespace, claim.name) not in evidence.unallocated_claims
    stored = evidence.cluster.objects.store.get(PersistentVolumeClaim, claim.name, claim.namespace)
    return stored is None or stored.is_bound or stored.status.phase == "Bound"


def _explain(
    evidence: Evidence, claim: Document, pods: Sequence[Pod], is_named: bool, _: bool
) -> Finding | None:
    metadata = Metadata(name=claim.name, namespace=claim.namespace)
    events = latest_of_each_reason(evidence.events.about(claim.kind, metadata))
    finding = Finding(
        symptom=Symptom.UNALLOCATED_CLAIM,
        kind=claim.kind,
        namespace=claim.namespace,
        pod=claim.name,
        node="",
        pods=sorted(pod.name for pod in pods),
        verdict=Verdict.REJECTED,
        reason=events[0].reason if events else "",
        message=events[0].message if events else "",
        events=events,
    )
    if claim.kind != DEVICE_CLAIM:
        _explain_volume(claim, finding)
    elif pods:
        finding.cause, finding.reproduced = "SchedulerBypassed", True
        finding.explanation = (
            "Only the scheduler allocates claims, and it never sees a pod that sets nodeName, as "
            f"{listing(finding.pods)} does."
        )
        finding.next_steps.append(
            NextStep(text="Create the pod again with a nodeSelector in place of nodeName.")
        )
    elif _try_allocation(evidence, claim, finding) and not is_named:
        # A claim that only waits for its first pod is in order.
        return None
    return finding


def _explain_volume(claim: Document, finding: Finding) -> None:
    finding.cause = "VolumeNotBound"
    finding.explanation = (
        "The claim has no volume, and no Pending pod uses it. A class with volumeBindingMode "
        "WaitForFirstConsumer provisions a volume only once the scheduler has placed such a pod. With any "
        "other class, the provisioner has not delivered one."
    )
    finding.difference = "kubeallot does not model provisioners, so this cannot be replayed."
    finding.next_steps.append(
        next_steps.describe("See what the provisioner reports.", "pvc", claim.name, claim.namespace)
    )


def _try_allocation(evidence: Evidence, claim: Document, finding: Finding) -> bool:
    """Schedule a pod that needs nothing but the claim. Return whether it gets a node, or that is unknown."""
    finding.cause = "NoConsumer"
    finding.explanation = "No pod uses the claim, and the scheduler allocates a claim only for a pod."
    if not (evidence.snapshot.nodes and evidence.cluster.objects.store.is_listed("ResourceSlice")):
        finding.difference = "The input has no nodes or no ResourceSlices, so an allocation cannot be tried."
        finding.next_steps.append(next_steps.COLLECT_CLUSTER)
        return True
    spec = PodSpec(
        containers=(Container("app"),),
        resource_claims=(PodClaim("claim", claim.name),),
        tolerations=(Toleration(operator="Exists"),),
    )
    state = ClusterState(evidence.cluster)
    pod = state.objects.with_identity(Pod(Metadata(name=claim.name, namespace=claim.namespace), spec))
    decision = state.objects.scheduler.schedule(pod, preempt=False)
    finding.reproduced = True
    if decision.node:
        finding.claims = explain_devices(decision.devices)
        devices = listing(each.device for each in finding.claims.picked) if finding.claims else ""
        finding.replayed = Replayed(verdict=Verdict.ADMITTED, node=decision.node)
        finding.explanation += f" A pod would now get {devices or 'it'} on node {decision.node}."
        return True
    exclusions = Exclusions(state, pod)
    finding.cause, finding.excluded = "DynamicResources", exclusions.by_rule
    finding.closest_node = exclusions.closest[0].node
    finding.claims = explain_devices(exclusions.closest[0].fit.devices)
    finding.replayed = Replayed(verdict=Verdict.REJECTED, message=decision.message)
    finding.explanation += f" A pod that used it would stay Pending. {exclusions.summary()}"
    return False
