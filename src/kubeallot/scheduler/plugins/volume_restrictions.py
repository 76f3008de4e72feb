"""Keeps a pod from sharing a ReadWriteOncePod claim, or an inline disk that only one pod can write."""

from collections.abc import Sequence

from kubeallot.api.pod import Pod
from kubeallot.api.volume import Volume
from kubeallot.scheduler.framework import SKIP, Figures, Plugin, PluginStatus, unresolvable, unschedulable
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet
from kubeallot.scheduler.volumes.claims import find_claims

_DISK_CONFLICT = unschedulable("node(s) had no available disk")
_CLAIM_IN_USE = unschedulable(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by "
    "another pod"
)


class _NodesByClaim(dict[tuple[str, str], NodeSet]):
    def add(self, node: NodeSet, pods: Sequence[Pod]) -> None:
        for pod in pods:
            for name in _claim_names(pod):
                self[pod.namespace, name] = self.get((pod.namespace, name), 0) | node


class VolumeRestrictions(Plugin):
    name = "VolumeRestrictions"

    def pre_filter(self) -> PluginStatus | None:
        pod = self.pod
        if not pod.spec.volumes:
            return SKIP
        self._disks = [each for each in pod.spec.volumes if _is_disk(each)]
        # The pod's ReadWriteOncePod claims, each with the pod that uses it now.
        self._exclusive: dict[str, Pod | None] = {}
        self._missing = ""
        for each in find_claims(pod, self.context.objects).claims:
            if each.is_ephemeral:
                continue
            if each.claim is None:
                self._missing = each.name
                return unresolvable(f'persistentvolumeclaim "{each.name}" not found')
            if "ReadWriteOncePod" in each.claim.spec.access_modes:
                self._exclusive[each.name] = self._user_of(each.name)
        self._in_use = sum(user is not None for user in self._exclusive.values())
        return None if self._disks or self._in_use else SKIP

    def _user_of(self, claim: str) -> Pod | None:
        cache, namespace = self.context.cache, self.pod.namespace
        nodes = cache.index(_NodesByClaim, _NodesByClaim).get((namespace, claim), 0)
        pods = (pod for info in cache.infos(nodes & cache.nodes) for pod in info.pods)
        return next((pod for pod in pods if pod.namespace == namespace and claim in _claim_names(pod)), None)

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        if self._disk_conflict(info):
            return _DISK_CONFLICT
        return _CLAIM_IN_USE if self._in_use + self._uses(info.added) > self._uses(info.removed) else None

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        key = self.name, self._in_use > 0, *self._disks
        return self.context.cache.remember(key, nodes, self.filter)

    def _uses(self, pods: Sequence[Pod]) -> int:
        """Here the scheduler compares the names of claims and overlooks their namespaces."""
        return sum(name in self._exclusive for pod in pods for name in _claim_names(pod))

    def _disk_conflict(self, info: NodeInfo) -> tuple[Volume, Pod] | None:
        for disk in self._disks:
            for neighbour in info.pods:
                if any(_conflict(disk, other) for other in neighbour.spec.volumes):
                    return disk, neighbour
        return None

    def figures(self, info: NodeInfo) -> Figures:
        if self._missing:
            return {"claim": f"{self.pod.namespace}/{self._missing}"}
        if conflict := self._disk_conflict(info):
            return {"volume": conflict[0].name, "holder": conflict[1].full_name}
        for claim, user in self._exclusive.items():
            if user:
                return {"claim": f"{self.pod.namespace}/{claim}", "holder": user.full_name}
        return {}


def _claim_names(pod: Pod) -> list[str]:
    return [
        each.persistent_volume_claim.claim_name for each in pod.spec.volumes if each.persistent_volume_claim
    ]


def _is_disk(volume: Volume) -> bool:
    return bool(volume.gce_persistent_disk or volume.aws_elastic_block_store or volume.iscsi or volume.rbd)


def _conflict(one: Volume, other: Volume) -> bool:
    """Pods may share a disk on a node if all of them only read it, except for an EBS volume."""
    if one.aws_elastic_block_store:
        return one.aws_elastic_block_store == other.aws_elastic_block_store
    if (disk := one.gce_persistent_disk) and (other_disk := other.gce_persistent_disk):
        return disk.pd_name == other_disk.pd_name and not (disk.read_only and other_disk.read_only)
    if one.iscsi and other.iscsi:
        return one.iscsi.iqn == other.iscsi.iqn and not (one.iscsi.read_only and other.iscsi.read_only)
    if one.rbd and other.rbd:
        return (
            (one.rbd.pool or "rbd", one.rbd.image) == (other.rbd.pool or "rbd", other.rbd.image)
            and not set(one.rbd.monitors).isdisjoint(other.rbd.monitors)
            and not (one.rbd.read_only and other.rbd.read_only)
        )
    return False
