"""The pod that a workload's controller sends to the API server."""

from collections.abc import Callable

from msgspec.structs import replace

from kubeallot.api.affinity import Affinity, NodeAffinity
from kubeallot.api.codec import to_json
from kubeallot.api.meta import Metadata, OwnerReference
from kubeallot.api.pod import Pod, PodSpec
from kubeallot.api.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement, Toleration
from kubeallot.api.volume import PersistentVolumeClaimSource, Volume
from kubeallot.api.workload import CRON_JOB, DAEMON_SET, JOB, REPLICA_SET, STATEFUL_SET, Workload
from kubeallot.controllers.ownership import TEMPLATE_HASH

REVISION_HASH = "controller-revision-hash"
_POD_NAME = "statefulset.kubernetes.io/pod-name"
_POD_INDEX = "apps.kubernetes.io/pod-index"
_JOB_NAME_LABELS = ("job-name", "batch.kubernetes.io/job-name")
# Kubernetes writes hashes with these characters, so that no hash spells a word.
_HASH_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
# The API server cuts a `generateName` to this length before it adds five characters.
_LONGEST_NAME_PREFIX = 58
_NODE_TAINT = "node.kubernetes.io/"
_DAEMON_TOLERATIONS = {
    "NoExecute": ("not-ready", "unreachable"),
    "NoSchedule": ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
}


def template_hash(workload: Workload) -> str:
    """Name a revision. The real hash is taken over Go's structs, so this one has only the same form."""
    # Few answers need a new revision, and loading OpenSSL slows a command's start.
    import hashlib

    digest = hashlib.sha256(workload.template_json or to_json(workload.template)).digest()
    return "".join(_HASH_ALPHABET[byte % len(_HASH_ALPHABET)] for byte in digest[:10])


def replica_set_of(deployment: Workload, revision: str, replicas: int = 0) -> Workload:
    """Return the ReplicaSet that a Deployment creates for its template."""
    hashed = {TEMPLATE_HASH: revision}
    template, selector = deployment.template, deployment.selector
    labels = template.metadata.labels | hashed
    metadata = Metadata(
        f"{deployment.name}-{revision}",
        namespace=deployment.namespace,
        labels=labels,
        owner_references=(_reference_to(deployment),),
    )
    return Workload(
        REPLICA_SET,
        metadata,
        replace(template, metadata=replace(template.metadata, labels=labels)),
        selector.and_also(LabelSelector(hashed)) if selector else LabelSelector(labels),
        replicas,
    )


def pod_of(owner: Workload, revision: str = "") -> Pod:
    """Return a pod with a `generateName`. For a Deployment, pass one of its ReplicaSets.

    `revision` is the `controller-revision-hash` of a StatefulSet or a DaemonSet. Their pods also need
    `with_ordinal` or `for_node`.
    """
    template, spec = owner.template, owner.template.spec
    labels = template.metadata.labels
    if revision and owner.kind in (STATEFUL_SET, DAEMON_SET):
        labels = labels | {REVISION_HASH: revision}
    if owner.kind == JOB and owner.selector is None:
        labels = dict.fromkeys(_JOB_NAME_LABELS, owner.name) | labels
    if owner.kind == DAEMON_SET:
        spec = _with_daemon_tolerations(spec)
    reference = _reference_to(owner)
    metadata = Metadata(
        generate_name=f"{owner.name}-"[:_LONGEST_NAME_PREFIX],
        namespace=owner.namespace,
        labels=labels,
        annotations=template.metadata.annotations,
        owner_references=(replace(reference, kind=JOB, uid="") if owner.kind == CRON_JOB else reference,),
    )
    return Pod(metadata, spec)


def with_ordinal(
    pod: Pod, stateful_set: Workload, ordinal: int, has_claim: Callable[[str], bool] = lambda _: True
) -> Pod:
    """Give a StatefulSet's pod its name, its labels and its claims.

    Where `has_claim` denies that a claim exists, the pod keeps the volume that stands for a new one.
    """
    name = f"{stateful_set.name}-{ordinal}"
    claims = {
        each.metadata.name: f"{each.metadata.name}-{name}"
        for each in stateful_set.settings.volume_claim_templates
    }
    volumes = tuple(
        Volume(each.name, PersistentVolumeClaimSource(claims[each.name]))
        if each.name in claims and has_claim(claims[each.name])
        else each
        for each in pod.spec.volumes
    )
    labels = pod.metadata.labels | {_POD_NAME: name, _POD_INDEX: str(ordinal)}
    return Pod(replace(pod.metadata, name=name, labels=labels), replace(pod.spec, volumes=volumes))


def ordinal_of(pod: Pod) -> int:
    """Return -1 for a name that ends in no number."""
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isascii() and suffix.isdigit() and len(suffix) < 10 else -1


def for_node(pod: Pod, node: str) -> Pod:
    """Tie a DaemonSet's pod to one node. That takes the place of the template's required node affinity."""
    affinity = pod.spec.affinity or Affinity()
    by_name = Requirement("metadata.name", "In", (node,))
    only = NodeSelector((NodeSelectorTerm(match_fields=(by_name,)),))
    node_affinity = replace(
        affinity.node_affinity or NodeAffinity(), required_during_scheduling_ignored_during_execution=only
    )
    return Pod(pod.metadata, replace(pod.spec, affinity=replace(affinity, node_affinity=node_affinity)))


def target_node(pod: Pod) -> str:
    """Return the node that a DaemonSet's pod runs on or is meant for, or the empty name."""
    if pod.spec.node_name:
        return pod.spec.node_name
    affinity = pod.spec.affinity.node_affinity if pod.spec.affinity else None
    required = affinity.required_during_scheduling_ignored_during_execution if affinity else None
    for term in required.node_selector_terms if required else ():
        for field in term.match_fields:
            if (field.key, field.operator, len(field.values)) == ("metadata.name", "In", 1):
                return field.values[0]
    return ""


def copy_of(pod: Pod) -> Pod:
    """Return a stored pod as a manifest of the same name. Only a static pod keeps its node."""
    old = pod.metadata
    metadata = Metadata(
        old.name, namespace=old.namespace, labels=old.labels, owner_references=old.owner_references
    )
    return Pod(metadata, pod.spec if pod.is_mirror else replace(pod.spec, node_name=""))


def with_generated_name(pod: Pod, owner: str) -> Pod:
    prefix = f"{owner}-"[:_LONGEST_NAME_PREFIX]
    return Pod(replace(pod.metadata, name="", generate_name=prefix), pod.spec)


def _reference_to(owner: Workload) -> OwnerReference:
    return OwnerReference(owner.kind, owner.name, owner.metadata.uid, controller=True)


def _with_daemon_tolerations(spec: PodSpec) -> PodSpec:
    wanted = [(name, effect) for effect, names in _DAEMON_TOLERATIONS.items() for name in names]
    wanted += [("network-unavailable", "NoSchedule")] * spec.host_network
    added = (Toleration(key=_NODE_TAINT + name, operator="Exists", effect=effect) for name, effect in wanted)
    return replace(spec, tolerations=tuple(dict.fromkeys((*spec.tolerations, *added))))
