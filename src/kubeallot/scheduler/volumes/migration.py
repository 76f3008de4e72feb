"""In-tree disks, seen as volumes of the CSI drivers that have replaced their plugins."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from kubeallot.api.selectors import NodeSelector, NodeSelectorTerm, Requirement
from kubeallot.api.storage import (
    BETA_REGION_LABEL,
    BETA_ZONE_LABEL,
    REGION_LABEL,
    ZONE_LABEL,
    ZONE_SEPARATOR,
    PersistentVolume,
    PersistentVolumeSpec,
)
from kubeallot.api.volume import Volume
from kubeallot.scheduler.volumes.topology import expressions_of


class InTreePlugin(NamedTuple):
    name: str
    driver: str
    # The driver's own label for a node's zone, where translating a volume brings it in.
    zone_label: str = ""


AWS_EBS = InTreePlugin("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone")
GCE_PD = InTreePlugin("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone")
AZURE_DISK = InTreePlugin("kubernetes.io/azure-disk", "disk.csi.azure.com")
CINDER = InTreePlugin(
    "kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"
)
PORTWORX = InTreePlugin("kubernetes.io/portworx-volume", "pxd.portworx.com")

# The scheduler counts no volume of the other migrated plugins, Azure File and vSphere.
IN_TREE_PLUGINS = {plugin.name: plugin for plugin in (AWS_EBS, GCE_PD, AZURE_DISK, CINDER, PORTWORX)}


def in_tree_disk(
    source: Volume | PersistentVolumeSpec, labels: Mapping[str, str] | None = None
) -> tuple[InTreePlugin, str] | None:
    """Return the plugin of an in-tree disk, and the handle by which its CSI driver knows it."""
    if source.aws_elastic_block_store:
        handle = source.aws_elastic_block_store.volume_id
        return AWS_EBS, handle.rstrip("/").rpartition("/")[2] if handle.startswith("aws://") else handle
    if source.gce_persistent_disk:
        location = _gce_location(labels or {})
        return GCE_PD, f"projects/UNSPECIFIED/{location}/disks/{source.gce_persistent_disk.pd_name}"
    if source.azure_disk:
        return AZURE_DISK, source.azure_disk.disk_uri
    if source.cinder:
        return CINDER, source.cinder.volume_id
    if source.portworx_volume:
        return PORTWORX, source.portworx_volume.volume_id
    return None


def _gce_location(labels: Mapping[str, str]) -> str:
    zones = labels.get(BETA_ZONE_LABEL) or labels.get(ZONE_LABEL) or "UNSPECIFIED"
    if ZONE_SEPARATOR in zones:
        return "regions/" + zones.partition(ZONE_SEPARATOR)[0].rpartition("-")[0]
    return f"zones/{zones}"


def migrated_affinity(volume: PersistentVolume, plugin: InTreePlugin) -> NodeSelector | None:
    """Return the volume's node affinity as it applies to a node that has migrated the plugin."""
    affinity = volume.spec.node_affinity.required
    if not plugin.zone_label:
        return affinity
    labels, expressions = volume.metadata.labels, expressions_of(volume)
    # The affinity decides which generation of labels the volume uses, and its own labels only after that.
    known = ({each.key for each in expressions}, labels)
    zone_key = next((key for keys in known for key in (ZONE_LABEL, BETA_ZONE_LABEL) if key in keys), "")
    if not zone_key:
        return affinity
    renamed = {BETA_REGION_LABEL: REGION_LABEL} if zone_key == BETA_ZONE_LABEL else {}
    added: tuple[Requirement, ...] = ()
    if any(each.key == zone_key and each.values for each in expressions):
        renamed[zone_key] = plugin.zone_label
    elif zones := sorted({zone.strip() for zone in labels.get(zone_key, "").split(ZONE_SEPARATOR)} - {""}):
        added = (Requirement(plugin.zone_label, "In", tuple(zones)),)
    if affinity is None or not affinity.node_selector_terms:
        return NodeSelector((NodeSelectorTerm(added),)) if added else affinity

    def translated(term: NodeSelectorTerm) -> NodeSelectorTerm:
        kept = (replace(each, key=renamed.get(each.key, each.key)) for each in term.match_expressions)
        return replace(term, match_expressions=(*kept, *added))

    return NodeSelector(tuple(map(translated, affinity.node_selector_terms)))
