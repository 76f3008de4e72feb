"""Plays `kubectl apply` for the objects that come with workloads: quotas, budgets, claims and classes."""

from collections.abc import Iterator, Sequence

from kubeallot.api.codec import to_plain
from kubeallot.api.documents import Document
from kubeallot.api.errors import Refusal
from kubeallot.api.forkable import ForkableDict
from kubeallot.api.pod import ResourceList
from kubeallot.api.quantity import ZERO
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.storage import PersistentVolumeClaim
from kubeallot.api.store import ObjectStore
from kubeallot.apiserver.assumptions import Assumptions
from kubeallot.apiserver.devices.manifest import apply_manifest
from kubeallot.apiserver.quota import Quotas, QuotaUse, ResourceQuota
from kubeallot.apiserver.totals import add_into
from kubeallot.dra.reading import KINDS as DRA_KINDS
from kubeallot.simulation import claims
from kubeallot.simulation.objects import ClusterObjects

_QUOTA = "ResourceQuota"
# An apply takes these kinds as they are written. Any other that exists keeps its status or is immutable.
_REPLACED = ("LimitRange", "PodDisruptionBudget", "Service", "HorizontalPodAutoscaler", "RuntimeClass")


def apply_documents(
    objects: ClusterObjects, documents: Sequence[Document]
) -> Iterator[tuple[Document, Refusal]]:
    """Store the objects, and yield those that the API server refuses."""
    store = objects.store
    new_claims = []
    for each in documents:
        stored = store.document(each.kind, each.name, each.namespace)
        if each.kind == _QUOTA:
            count_quota(objects, each)
        elif each.kind == claims.KIND:
            new_claims += [] if stored else [each]
        elif each.kind in _REPLACED or (each.kind not in DRA_KINDS and not stored):
            store.put(each, lists_kind=False)
        elif each.kind == "PriorityClass" and stored and stored.plain.get("value") != each.plain.get("value"):
            message = (
                f'PriorityClass.scheduling.k8s.io "{each.name}" is invalid: value: Forbidden: may not be '
            )
            yield each, Refusal("Invalid", f"{message}changed in an update.")
    for each in new_claims:
        if refusal := claims.create_claim(
            objects, _decoded(each).of(PersistentVolumeClaim, each.namespace)[0]
        ):
            yield each, refusal
    if devices := [each for each in documents if each.kind in DRA_KINDS]:
        apply_manifest(objects.devices, devices, "default", store.documents("Namespace"))


def count_uncounted_quotas(objects: ClusterObjects) -> None:
    """Give a status to each quota that has none, so that a deleted pod frees what it took."""
    for document in list(objects.store.documents(_QUOTA)):
        quota = objects.store.get(ResourceQuota, document.name, document.namespace or "default")
        if quota and not quota.status.hard:
            count_quota(objects, document)


def count_quota(objects: ClusterObjects, document: Document) -> None:
    """Store a quota with the status that the quota controller would give it."""
    namespace, store = document.namespace or "default", objects.store
    alone = _decoded(Document(_QUOTA, document.plain | {"status": {}}, document.file))
    (quota,) = alone.of(ResourceQuota, namespace)
    counted: QuotaUse = ForkableDict()
    counter = Quotas(alone, objects.control_plane_release, Assumptions(), counted)
    for pod in objects.index.selected(namespace, LabelSelector()):
        counter.charge(None, pod)
    used: ResourceList = dict(counted.get((namespace, quota.name), {}))
    for claim in store.of(PersistentVolumeClaim, namespace):
        add_into(used, claims.claim_usage(claim))
    for workload in store.workloads.flattened().values():
        if workload.namespace == namespace:
            add_into(used, claims.workload_usage(workload))
    old = store.get(ResourceQuota, quota.name, namespace)
    if old and (old.spec.scopes, old.spec.scope_selector) == (quota.spec.scopes, quota.spec.scope_selector):
        # The cluster's own count stands, since it covers objects that the input lacks.
        known = objects.quota_use.get((namespace, quota.name), old.status.used)
        used |= {key: amount for key, amount in known.items() if key in old.status.hard}
    status = {"hard": quota.spec.hard, "used": {key: used.get(key, ZERO) for key in quota.spec.hard}}
    objects.put_document(Document(_QUOTA, document.plain | {"status": to_plain(status)}, document.file))


def _decoded(document: Document) -> ObjectStore:
    return ObjectStore({document.kind: [document]})
