"""Counts the volumes of each CSI driver that a node has attached, or would have to attach."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubeallot.api.pod import Pod
from kubeallot.api.release import Behaviour, Release
from kubeallot.api.storage import (
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from kubeallot.api.store import ObjectStore
from kubeallot.scheduler.volumes.claims import claim_name
from kubeallot.scheduler.volumes.migration import IN_TREE_PLUGINS, PORTWORX, InTreePlugin, in_tree_disk


class Attachable(NamedTuple):
    driver: str
    # Pods that share a volume have the same handle, and the volume counts once.
    handle: str
    # The in-tree plugin through which the pod asks for the volume, if any.
    plugin: InTreePlugin | None = None

    def counts_on(self, csi_node: CSINode | None, release: Release) -> bool:
        if self.plugin is None:
            return True
        if csi_node and self.plugin is PORTWORX and release.has(Behaviour.PORTWORX_LIMIT_NEEDS_MIGRATED_NODE):
            return csi_node.has_migrated(PORTWORX.name)
        return csi_node is not None


def attachable_of_claim(
    claim: PersistentVolumeClaim, volume: PersistentVolume | None, objects: ObjectStore
) -> Attachable | None:
    """A claim that has no volume counts for the provisioner of its class, even if it would bind another."""
    if volume is None:
        storage_class = objects.get(StorageClass, claim.class_name)
        if storage_class is None or not storage_class.can_provision:
            return None
        plugin = IN_TREE_PLUGINS.get(storage_class.provisioner)
        return Attachable(
            plugin.driver if plugin else storage_class.provisioner, f"\0{claim.full_name}", plugin
        )
    if csi := volume.spec.csi:
        return Attachable(csi.driver, csi.volume_handle) if csi.driver and csi.volume_handle else None
    disk = in_tree_disk(volume.spec, volume.metadata.labels)
    return Attachable(disk[0].driver, disk[1], disk[0]) if disk else None


def inline_attachables(pod: Pod) -> list[Attachable]:
    """Only in-tree disks count. The scheduler ignores a pod's inline `csi` volumes."""
    disks = filter(None, map(in_tree_disk, pod.spec.volumes))
    return [Attachable(plugin.driver, handle, plugin) for plugin, handle in disks]


def claims_of(pods: Iterable[Pod], objects: ObjectStore) -> Iterator[PersistentVolumeClaim | None]:
    """Yield None for a claim that the input lacks."""
    for pod in pods:
        for volume in pod.spec.volumes:
            if (name := claim_name(pod, volume)) is not None:
                yield objects.get(PersistentVolumeClaim, name, pod.namespace)


def attachables_of(pods: tuple[Pod, ...], objects: ObjectStore) -> list[Attachable]:
    found = [each for pod in pods if pod.spec.volumes for each in inline_attachables(pod)]
    for claim in filter(None, claims_of(pods, objects)):
        volume = objects.get(PersistentVolume, claim.spec.volume_name)
        if attachable := attachable_of_claim(claim, volume, objects):
            found.append(attachable)
    return found


def attached_handles(node: str, driver: str, objects: ObjectStore) -> set[str]:
    """Return what VolumeAttachments show, which includes volumes whose pods have left the node."""

    def build() -> dict[tuple[str, str], list[str]]:
        names = defaultdict(list)
        for attachment in objects.of(VolumeAttachment):
            spec = attachment.spec
            names[spec.node_name, spec.attacher].append(spec.source.persistent_volume_name)
        return names

    names = objects.derived("VolumeAttachment", "volumes by node and driver", build).get((node, driver), ())
    volumes = (objects.get(PersistentVolume, name) for name in names)
    return {volume.spec.csi.volume_handle for volume in volumes if volume and volume.spec.csi}
