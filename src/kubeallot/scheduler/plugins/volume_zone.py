"""Keeps a pod in the zones and regions that the labels of its bound volumes name."""

from typing import NamedTuple

from kubeallot.api.storage import (
    BETA_REGION_LABEL,
    BETA_ZONE_LABEL,
    REGION_LABEL,
    ZONE_LABEL,
    ZONE_SEPARATOR,
    PersistentVolume,
)
from kubeallot.scheduler.framework import SKIP, Figures, Plugin, PluginStatus, unresolvable
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet
from kubeallot.scheduler.volumes.claims import find_claims

_CONFLICT = unresolvable("node(s) had no available volume zone")
# Each label of a volume, with the one that stands in for it on a node that lacks it.
_LABELS = {
    BETA_ZONE_LABEL: ZONE_LABEL,
    BETA_REGION_LABEL: REGION_LABEL,
    ZONE_LABEL: ZONE_LABEL,
    REGION_LABEL: REGION_LABEL,
}


class _Zones(NamedTuple):
    label: str
    values: tuple[str, ...]


class VolumeZone(Plugin):
    name = "VolumeZone"

    def pre_filter(self) -> PluginStatus | None:
        if not self.pod.spec.volumes:
            return SKIP
        objects = self.context.objects
        # Each restriction, with the figures of the first claim that makes it.
        self._required: dict[_Zones, Figures] = {}
        self._missing: Figures = {}
        # Missing and unbound claims are VolumeBinding's to refuse. This plugin overlooks ephemeral volumes.
        for each in find_claims(self.pod, objects).claims:
            if each.is_ephemeral or not each.claim or not each.claim.spec.volume_name:
                continue
            volume_name = each.claim.spec.volume_name
            figures: Figures = {"claim": each.claim.full_name, "volume": volume_name}
            if each.volume:
                for zones in _zones_of(each.volume):
                    self._required.setdefault(zones, figures)
            elif objects.is_listed("PersistentVolume"):
                self._missing = figures
                return unresolvable(f'persistentvolume "{volume_name}" not found')
        return None if self._required else SKIP

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        return _CONFLICT if self._first_unmet(info) else None

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        return self.context.cache.remember_of_nodes((self.name, *self._required), self.filter)

    def figures(self, info: NodeInfo) -> Figures:
        if self._missing or not (zones := self._first_unmet(info)):
            return self._missing
        return self._required[zones] | {"topology": f"{zones.label}={ZONE_SEPARATOR.join(zones.values)}"}

    def _first_unmet(self, info: NodeInfo) -> _Zones | None:
        labels = info.labels
        # A node with none of the labels is taken to be in a cluster that has only one zone.
        if labels.keys().isdisjoint(_LABELS):
            return None
        for zones in self._required:
            if labels.get(zones.label, labels.get(_LABELS[zones.label])) not in zones.values:
                return zones
        return None


def _zones_of(volume: PersistentVolume) -> list[_Zones]:
    """The scheduler ignores a label whose list has an empty entry."""
    labels = volume.metadata.labels
    listed = {label: tuple(map(str.strip, labels.get(label, "").split(ZONE_SEPARATOR))) for label in _LABELS}
    return [_Zones(label, values) for label, values in listed.items() if all(values)]
