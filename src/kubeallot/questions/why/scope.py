"""Turns a target into the pods, workloads, claims and nodes that `why` looks at."""

from collections.abc import Iterator

import msgspec

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError, not_found
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.workload import Workload
from kubeallot.questions.targets import POD, Target, find_pods
from kubeallot.questions.why.evidence import Evidence
from kubeallot.questions.why.results import RecordedEvent
from kubeallot.scheduler.volumes.claims import claim_name
from kubeallot.simulation.snapshot import Snapshot

NODE = "Node"
DEVICE_CLAIM = "ResourceClaim"
VOLUME_CLAIM = "PersistentVolumeClaim"
_OTHER_KINDS = {
    **dict.fromkeys(("no", "node", "nodes"), NODE),
    **dict.fromkeys(("claim", "resourceclaim", "resourceclaims"), DEVICE_CLAIM),
    **dict.fromkeys(("pvc", "persistentvolumeclaim", "persistentvolumeclaims"), VOLUME_CLAIM),
}


class Scope(msgspec.Struct, kw_only=True):
    description: str
    pods: list[Pod] = []
    # Pods that the scheduler preempted and that are gone, each with the Event that says so.
    gone: list[tuple[Metadata, RecordedEvent]] = []
    # Only workloads that no other workload owns, unless one was named.
    workloads: list[Workload] = []
    claims: list[Document] = []
    nodes: list[Node] = []
    # The kind of the target, if there is one. What was named is also checked for doubts too slight for a
    # list.
    named_kind: str = ""

    @property
    def names_pods(self) -> bool:
        return self.named_kind not in ("", NODE)


def parse_target(text: str) -> Target:
    written, _, name = text.partition("/")
    kind = _OTHER_KINDS.get(written.lower().partition(".")[0])
    if kind and name and "/" not in name:
        return Target(kind, name)
    try:
        return Target.parse(text)
    except InputError:
        hint = (
            "write NAME, deploy/NAME, sts/NAME, resourceclaim/NAME, pvc/NAME or node/NAME, and -n NAMESPACE"
        )
        raise InputError(f'"{text}" names no pod, workload, claim or node', hint=hint) from None


def find_scope(
    evidence: Evidence, target: Target | None, namespace: str | None, selector: LabelSelector | None
) -> Scope:
    """A namespace of None is all of them. A node's pods are looked at in every namespace."""
    if target is None:
        scope = _everything(evidence, namespace)
    elif names_node(evidence.snapshot, target):
        scope = _node(evidence, target.name)
    else:
        find = _claim if target.kind in (DEVICE_CLAIM, VOLUME_CLAIM) else _pod_or_workload
        scope = find(evidence, target, namespace)
        scope.description += f" in namespace {namespace}" if namespace else ""
        scope.named_kind = target.kind
    if target and not scope.claims and evidence.unallocated_claims:
        awaited = (claim for pod in scope.pods for claim in awaited_claims(evidence, pod))
        scope.claims = list({(each.namespace, each.name): each for each in awaited}.values())
    if selector:
        scope.pods = [pod for pod in scope.pods if selector.matches(pod.metadata.labels)]
        scope.workloads = [
            each for each in scope.workloads if selector.matches(each.template.metadata.labels)
        ]
        scope.gone, scope.claims, scope.nodes = [], [], scope.nodes if target else []
        scope.description = f"the selected pods of {scope.description}"
    return scope


def names_node(snapshot: Snapshot, target: Target) -> bool:
    """A bare name stands for a node if no pod has that name."""
    if target.kind == NODE:
        return True
    if target.kind != POD or target.name not in snapshot.nodes:
        return False
    return all(pod.name != target.name for pod in snapshot.pods.values())


def _gone(evidence: Evidence, namespace: str | None) -> Iterator[tuple[Metadata, RecordedEvent]]:
    for metadata, event in evidence.events.preempted_pods():
        namesake = evidence.snapshot.pods.get(f"{metadata.namespace}/{metadata.name}")
        is_there = namesake is not None and metadata.uid in ("", namesake.uid)
        if namespace in (None, metadata.namespace) and not is_there:
            yield metadata, event


def _everything(evidence: Evidence, namespace: str | None) -> Scope:
    snapshot = evidence.snapshot
    known = {each.key for each in snapshot.workloads}

    def is_top(workload: Workload) -> bool:
        owner = workload.metadata.controller
        return owner is None or (owner.kind, workload.metadata.namespace, owner.name) not in known

    return Scope(
        description=f"namespace {namespace}" if namespace else "the cluster",
        pods=[pod for pod in snapshot.pods.values() if namespace is None or pod.namespace == namespace],
        gone=list(_gone(evidence, namespace)),
        workloads=[each for each in snapshot.workloads if namespace in (None, each.key[1]) and is_top(each)],
        claims=[
            each for each in snapshot.documents.get(DEVICE_CLAIM, ()) if namespace in (None, each.namespace)
        ],
        nodes=[] if namespace else list(snapshot.nodes.values()),
    )


def _node(evidence: Evidence, name: str) -> Scope:
    cluster = evidence.cluster
    nodes = [] if name not in cluster.snapshot.nodes and cluster.pods_on(name) else [cluster.node(name)]
    nominated = (pod for pod in cluster.pods_on("") if pod.status.nominated_node_name == name)
    return Scope(
        description=f"node {name}",
        pods=[*cluster.pods_on(name), *nominated],
        gone=[each for each in _gone(evidence, None) if each[1].message.endswith(f" on node {name}")],
        nodes=nodes,
        named_kind=NODE,
    )


def _pod_or_workload(evidence: Evidence, target: Target, namespace: str | None) -> Scope:
    snapshot, scope = evidence.snapshot, Scope(description=str(target))
    near = [pod for pod in snapshot.pods.values() if namespace in (None, pod.namespace)]
    gone = _gone(evidence, namespace)
    if target.kind == POD:
        scope.pods = [pod for pod in near if pod.name == target.name]
        scope.gone = [each for each in gone if each[0].name == target.name]
    else:
        scope.pods = evidence.ownership.pods_of(target, near)
        scope.workloads = [
            each
            for each in snapshot.workloads
            if (each.kind, each.metadata.name) == (target.kind, target.name)
            and namespace in (None, each.key[1])
        ]
        # A pod that is gone has no owner references, but its name starts with its controller's.
        controllers = {owner.name for pod in scope.pods if (owner := pod.metadata.controller)}
        scope.gone = [each for each in gone if each[0].name.rpartition("-")[0] in controllers]
    if not (scope.pods or scope.gone or scope.workloads):
        # This raises the error that suggests similar names and other namespaces.
        find_pods(snapshot, target, namespace)
    return scope


def _claim(evidence: Evidence, target: Target, namespace: str | None) -> Scope:
    snapshot = evidence.snapshot
    near = [each for each in snapshot.documents.get(target.kind, ()) if namespace in (None, each.namespace)]
    pods = [
        pod
        for pod in snapshot.pods.values()
        if namespace in (None, pod.namespace) and target.name in claims_used(pod, target.kind)
    ]
    claims = [each for each in near if each.name == target.name]
    if not (claims or pods):
        error = not_found(target.kind, target.name, (each.name for each in near))
        error.problem += f' in namespace "{namespace}"' if namespace else ""
        raise error
    return Scope(description=str(target), pods=pods, claims=claims)


def awaited_claims(evidence: Evidence, pod: Pod) -> list[Document]:
    """Return the unallocated ResourceClaims that keep a pod from starting although it has a node."""
    if pod.has_ended or not pod.spec.node_name:
        return []
    found = (
        evidence.unallocated_claims.get((pod.namespace, name)) for name in claims_used(pod, DEVICE_CLAIM)
    )
    return [each for each in found if each]


def claims_used(pod: Pod, kind: str) -> list[str]:
    """Return the names of the pod's claims of this kind, as far as they exist yet."""
    if kind == VOLUME_CLAIM:
        return [name for volume in pod.spec.volumes if (name := claim_name(pod, volume))]
    entries = (*pod.spec.resource_claims, *pod.status.resource_claim_statuses)
    names = [
        each.resource_claim_name for each in (*entries, pod.status.extended_resource_claim_status) if each
    ]
    return [name for name in names if name]
