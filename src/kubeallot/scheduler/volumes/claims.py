"""Finds a pod's claims, as they will be by the time that the scheduler can act on the pod.

A claim that was read from the cluster is taken as it is. One that comes from a manifest or a template does
not exist yet, so it first gets what admission and the volume controller would do to it.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from kubeallot.api.meta import Metadata, OwnerReference, parse_time
from kubeallot.api.pod import Pod
from kubeallot.api.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from kubeallot.api.store import ObjectStore
from kubeallot.api.volume import CLASS_ANNOTATION, PersistentVolumeClaimTemplate, Volume
from kubeallot.scheduler.volumes.static import (
    VolumeMatcher,
    as_bound,
    can_hold,
    has_access_modes,
    is_reserved_for,
    volumes_of_class,
)


@dataclass(slots=True)
class ClaimedVolume:
    """One volume of a pod that goes through a claim."""

    name: str
    is_ephemeral: bool
    # None if the claim does not exist.
    claim: PersistentVolumeClaim | None
    # The volume that the claim names, and its class, where the input has them.
    volume: PersistentVolume | None = None
    storage_class: StorageClass | None = None
    # The claim comes from a manifest or a template, and no volume has been stored for it yet.
    is_new: bool = False
    # The claim has or would get a class, and the input lists no classes.
    class_is_unknown: bool = False


@dataclass(slots=True)
class PodClaims:
    # In the order of the pod's volumes. A claim about which the input cannot tell is left out.
    claims: list[ClaimedVolume] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)


def claim_name(pod: Pod, volume: Volume) -> str | None:
    """Return None for a volume that has no claim."""
    if volume.persistent_volume_claim:
        return volume.persistent_volume_claim.claim_name
    return f"{pod.name}-{volume.name}" if volume.ephemeral else None


def is_owned_by(claim: PersistentVolumeClaim, pod: Pod) -> bool:
    owner = claim.metadata.controller
    return owner is not None and owner.uid == pod.uid


def find_claims(pod: Pod, objects: ObjectStore) -> PodClaims:
    found = PodClaims()
    for volume in pod.spec.volumes:
        name = claim_name(pod, volume)
        if name is None:
            continue
        claim = objects.get(PersistentVolumeClaim, name, pod.namespace)
        template = volume.ephemeral.volume_claim_template if volume.ephemeral else None
        if template and _gets_new_claim(pod, claim):
            claim = _from_template(pod, name, template)
        if claim:
            found.claims.append(_describe(claim, volume.ephemeral is not None, objects, found))
        elif not name or (volume.ephemeral and not template):
            found.assumptions.append(
                "The input does not say which claims the pod's volumes use, as in a snapshot that kubeallot "
                "0.1 saved. They are taken to be usable on every node."
            )
        elif objects.is_listed("PersistentVolumeClaim"):
            found.claims.append(ClaimedVolume(name, volume.ephemeral is not None, None))
        else:
            found.assumptions.append(
                "The input lists no PersistentVolumeClaims, so the claims that a pod names are taken to "
                "exist and to be usable on every node."
            )
    return found


def _gets_new_claim(pod: Pod, existing: PersistentVolumeClaim | None) -> bool:
    """Say whether the ephemeral volume controller has yet to make the claim of a pod that is new."""
    if pod.metadata.resource_version:
        return False
    if existing is None:
        return True
    # The claim of an earlier pod of the same name is deleted with that pod.
    owner = existing.metadata.controller
    return owner is not None and (owner.kind, owner.name) == ("Pod", pod.name) and owner.uid != pod.uid


def _from_template(pod: Pod, name: str, template: PersistentVolumeClaimTemplate) -> PersistentVolumeClaim:
    class_name = template.metadata.annotations.storage_class
    metadata = Metadata(
        name,
        namespace=pod.namespace,
        uid=f"{pod.uid}/{name}",
        annotations={} if class_name is None else {CLASS_ANNOTATION: class_name},
        owner_references=(OwnerReference("Pod", pod.name, pod.uid, controller=True),),
    )
    return PersistentVolumeClaim(metadata, template.spec)


def _describe(
    claim: PersistentVolumeClaim, is_ephemeral: bool, objects: ObjectStore, found: PodClaims
) -> ClaimedVolume:
    is_new = not (claim.metadata.resource_version or claim.is_bound) and claim.status.phase in ("", "Bound")
    if is_new:
        claim = _with_default_class(claim, objects)
    storage_class = objects.get(StorageClass, claim.class_name)
    has_class = bool(claim.class_name) or (is_new and not _names_class(claim))
    class_is_unknown = has_class and not storage_class and not objects.is_listed("StorageClass")
    if class_is_unknown and not is_new and _has_unused_class(claim, objects):
        class_is_unknown = False
        found.assumptions.append(
            f"The input lists no StorageClasses, and no volume has class {claim.class_name}. The class is "
            f"taken not to exist, so claim {claim.full_name} stays Pending."
        )
    volume = objects.get(PersistentVolume, claim.spec.volume_name) if claim.spec.volume_name else None
    if is_new and claim.spec.volume_name:
        if _accepts(volume, claim) if volume else not objects.is_listed("PersistentVolume"):
            claim = as_bound(claim, claim.spec.volume_name)
    elif is_new and not class_is_unknown and not (storage_class and storage_class.waits_for_consumer):
        taken = {each.volume.name for each in found.claims if each.volume and each.name != claim.name}
        if volume := VolumeMatcher(claim, objects).anywhere(taken):
            claim = as_bound(claim, volume.name)
            found.assumptions.append(
                f"Claim {claim.full_name} is new, and is taken to be bound to volume {volume.name}."
            )
    return ClaimedVolume(claim.name, is_ephemeral, claim, volume, storage_class, is_new, class_is_unknown)


def _has_unused_class(claim: PersistentVolumeClaim, objects: ObjectStore) -> bool:
    """Say whether a claim is unbound, and the input's volumes show no sign that its class works."""
    return (
        not claim.spec.volume_name
        and claim.selected_node is None
        and objects.is_listed("PersistentVolume")
        and volumes_of_class(objects, claim.class_name).is_empty
    )


def _accepts(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """Say whether the volume controller would bind a claim to the volume that the claim names."""
    if reference := volume.spec.claim_ref:
        # A manifest has no UID to compare, although it may well describe the claim that is bound.
        return is_reserved_for(volume, claim) or (
            volume.status.phase == "Bound"
            and (reference.namespace, reference.name) == (claim.namespace, claim.name)
        )
    return (
        volume.class_name == claim.class_name and can_hold(volume, claim) and has_access_modes(volume, claim)
    )


def _names_class(claim: PersistentVolumeClaim) -> bool:
    """The empty name counts as naming one: it asks for a volume that has no class."""
    return claim.spec.storage_class_name is not None or CLASS_ANNOTATION in claim.metadata.annotations


def _with_default_class(claim: PersistentVolumeClaim, objects: ObjectStore) -> PersistentVolumeClaim:
    """Of several default classes, admission picks the newest, and of those the first by name."""
    defaults = [] if _names_class(claim) else [each for each in objects.of(StorageClass) if each.is_default]
    if not defaults:
        return claim
    newest = max(defaults, key=lambda each: parse_time(each.metadata.creation_timestamp) or float("inf"))
    return replace(claim, spec=replace(claim.spec, storage_class_name=newest.name))
