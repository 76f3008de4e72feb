"""The PersistentVolumeClaims that come and go with pods, and the quota that they take."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kubeallot.api.errors import Refusal
from kubeallot.api.kinds import KINDS
from kubeallot.api.meta import Metadata
from kubeallot.api.pod import Pod, ResourceList
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.storage import PersistentVolumeClaim
from kubeallot.api.volume import STORAGE
from kubeallot.api.workload import STATEFUL_SET, Workload
from kubeallot.scheduler.volumes import simulated
from kubeallot.scheduler.volumes.claims import is_owned_by

if TYPE_CHECKING:
    from kubeallot.simulation.objects import ClusterObjects

KIND = "PersistentVolumeClaim"


def create_claims(objects: ClusterObjects, pod: Pod) -> Refusal | None:
    """Create the claims that a StatefulSet's pod lacks, as its controller does before it creates the pod."""
    owner, store = pod.metadata.controller, objects.store
    if owner is None or owner.kind != STATEFUL_SET:
        return None
    stateful_set = store.workloads.get((owner.kind, pod.namespace, owner.name))
    # If the input lists no claims, those of a pod that it shows exist all the same.
    if stateful_set is None or (pod.full_name in objects.original_index.pods and not store.is_listed(KIND)):
        return None
    for template in stateful_set.settings.volume_claim_templates:
        name = f"{template.metadata.name}-{pod.name}"
        if not store.document(KIND, name, pod.namespace):
            metadata = Metadata(name, namespace=pod.namespace, annotations=template.metadata.annotations)
            if refusal := create_claim(objects, PersistentVolumeClaim(metadata, template.spec)):
                return refusal
    return None


def create_claim(objects: ClusterObjects, claim: PersistentVolumeClaim) -> Refusal | None:
    refusal = take_quota(objects, "persistentvolumeclaims", claim.metadata, claim_usage(claim))
    if refusal is None:
        simulated.store(objects.store, claim)
    return refusal


def take_quota(
    objects: ClusterObjects, resource: str, metadata: Metadata, usage: ResourceList
) -> Refusal | None:
    """Charge a new object that is not a pod to the quotas of its namespace, unless it exceeds one."""
    quotas, namespace = objects.rules_on("").quotas, metadata.namespace or "default"
    if fault := quotas.object_fault(namespace, usage, ()):
        return Refusal("Forbidden", f'{resource} "{metadata.name}" is forbidden: {fault.text}', fault.figures)
    quotas.charge_object(namespace, usage, adds=True)
    return None


def resource_of(workload: Workload) -> str:
    kind = KINDS[workload.kind]
    return ".".join(filter(None, (kind.plural, kind.group)))


def workload_usage(workload: Workload) -> ResourceList:
    """Return what the object itself uses of a quota, without its pods."""
    return {f"count/{resource_of(workload)}": Quantity.parse("1")} if workload.kind in KINDS else {}


def claim_usage(claim: PersistentVolumeClaim) -> ResourceList:
    """Return what a claim uses, by the keys of a quota's `hard`."""
    one = Quantity.parse("1")
    usage = {
        "persistentvolumeclaims": one,
        "requests.storage": claim.spec.resources.requests.get(STORAGE, ZERO),
    }
    of_class = {f"{claim.class_name}.storageclass.storage.k8s.io/{key}": each for key, each in usage.items()}
    return usage | of_class | {"count/persistentvolumeclaims": one}


def delete_ephemeral_claims(objects: ClusterObjects, pod: Pod) -> None:
    """Do the garbage collector's part for the claims of a deleted pod's ephemeral volumes."""
    store = objects.store
    for volume in pod.spec.volumes:
        claim = store.get(PersistentVolumeClaim, f"{pod.name}-{volume.name}", pod.namespace)
        if volume.ephemeral and claim and is_owned_by(claim, pod):
            store.remove(KIND, claim.name, pod.namespace)
