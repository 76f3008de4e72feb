"""What has to be assumed in order to bind a pod's claims.

The sentences name classes and not claims where they can, so that the replicas of a workload share them.
"""

from collections.abc import Iterator

from kubeallot.api.storage import StorageClass
from kubeallot.api.store import ObjectStore
from kubeallot.scheduler.volumes.binder import Binder, UnboundClaim
from kubeallot.scheduler.volumes.provisioning import likely_topology_keys


def binding_assumptions(binder: Binder, objects: ObjectStore) -> Iterator[str]:
    if not objects.is_listed("PersistentVolume") and any(each.volume is None for each in binder.bound):
        yield (
            "The input lists no PersistentVolumes, so the volume of a bound claim is taken to be reachable "
            "from every node."
        )
    for each in binder.waiting:
        if each.storage_class is None:
            yield (
                "The input lists no StorageClasses, so the class of an unbound claim is taken to wait for "
                "the pod and then to provision a volume in the zone of its node, whichever that is."
            )
        elif each.is_assumed:
            yield (
                f"The input lists no PersistentVolumes, so class {each.storage_class.name} is taken to have "
                "a free local volume on every node."
            )
        elif each.storage_class.can_provision:
            yield from _about_provisioning(each, each.storage_class, objects)
        elif not objects.is_listed("PersistentVolume"):
            yield (
                f"The input lists no PersistentVolumes, so class {each.storage_class.name} is taken to have "
                "only those of the manifest."
            )
    for each in binder.immediate:
        if each.storage_class is None:
            yield (
                "The input lists no PersistentVolumes, so a new claim that no class can provision is taken "
                "to be bound to an existing volume that the chosen node can reach."
            )
        else:
            yield (
                f"Class {each.storage_class.name} binds immediately. It is taken to provision a volume for a "
                "new claim, and in a place that the chosen node can reach. In the cluster the provisioner "
                "picks the zone before the pod is scheduled, and the pod has to follow it."
            )
            yield _about_topology(each.storage_class, objects)


def _about_provisioning(
    claim: UnboundClaim, storage_class: StorageClass, objects: ObjectStore
) -> Iterator[str]:
    name = storage_class.name
    yield _about_topology(storage_class, objects)
    if claim.capacity:
        yield f"Each new volume of class {name} is taken to lower the reported storage capacity by its size."
    elif claim.tracks_capacity or not objects.is_listed("CSIDriver"):
        missing = "CSIStorageCapacities" if claim.tracks_capacity else "CSIDrivers"
        yield f"The input lists no {missing}, so class {name} is taken to have enough storage for every node."
    if (claim.capacity or storage_class.allowed_topologies) and not objects.is_listed("PersistentVolume"):
        yield f"The input lists no PersistentVolumes, so class {name} is taken to have no free volume."


def _about_topology(storage_class: StorageClass, objects: ObjectStore) -> str:
    keys = " and ".join(likely_topology_keys(storage_class, objects))
    opening = f"A new volume of class {storage_class.name} is taken to be tied to its first node's"
    if objects.is_listed("CSINode"):
        return f"{opening} topology as its CSINode gives it, or else to that node's {keys}."
    return f"{opening} {keys}."
