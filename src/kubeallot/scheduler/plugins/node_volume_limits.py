"""Keeps a pod off nodes where a CSI driver cannot attach that many more volumes."""

from collections.abc import Iterator
from functools import partial

from kubeallot.api.release import Behaviour, Gate
from kubeallot.api.storage import CSIDriver, CSINode
from kubeallot.scheduler.framework import SKIP, Figures, Plugin, PluginStatus, unschedulable
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet, union
from kubeallot.scheduler.volumes.attachments import (
    Attachable,
    attachable_of_claim,
    attachables_of,
    attached_handles,
    claims_of,
    inline_attachables,
)
from kubeallot.scheduler.volumes.claims import find_claims
from kubeallot.scheduler.volumes.simulated import input_version

_EXCEEDED = unschedulable("node(s) exceed max volume count")
_COUNTED_FROM = ("PersistentVolumeClaim", "PersistentVolume", "StorageClass", "CSINode", "VolumeAttachment")


class NodeVolumeLimits(Plugin):
    name = "NodeVolumeLimits"

    def pre_filter(self) -> PluginStatus | None:
        self._by_driver: dict[str, list[Attachable]] = {}
        if not self.pod.spec.volumes:
            return SKIP
        objects = self.context.objects
        claims = find_claims(self.pod, objects).claims
        claimed = (attachable_of_claim(each.claim, each.volume, objects) for each in claims if each.claim)
        for each in (*filter(None, claimed), *inline_attachables(self.pod)):
            self._by_driver.setdefault(each.driver, []).append(each)
        return None if self._by_driver and objects.is_listed("CSINode") else SKIP

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        return self._check(info)[0]

    def figures(self, info: NodeInfo) -> Figures:
        return self._check(info)[1]

    def _check(self, info: NodeInfo) -> tuple[PluginStatus | None, Figures]:
        objects, release = self.context.objects, self.context.release
        csi_node = objects.get(CSINode, info.name)
        wanted = {
            driver: handles
            for driver, volumes in self._by_driver.items()
            if (handles := {each.handle for each in volumes if each.counts_on(csi_node, release)})
        }
        for driver in wanted:
            if not (csi_node and csi_node.driver(driver)) and self._must_be_installed(driver):
                return unschedulable(f"{driver} CSI driver is not installed on the node"), {"driver": driver}
        for driver, handles in wanted.items():
            limit = _limit(csi_node, driver)
            if limit is None:
                continue
            in_use = self._in_use(info, csi_node, driver)
            # A volume that has only a VolumeAttachment here counts twice: as attached, and as new.
            new = len(handles - in_use)
            attached = len(in_use | attached_handles(info.name, driver, objects))
            if new and attached + new > limit:
                return _EXCEEDED, {"driver": driver, "limit": limit, "attached": attached, "new": new}
        return None, {}

    def _in_use(self, info: NodeInfo, csi_node: CSINode | None, driver: str) -> set[str]:
        release = self.context.release
        volumes = attachables_of(info.pods, self.context.objects)
        return {
            each.handle for each in volumes if each.driver == driver and each.counts_on(csi_node, release)
        }

    def _must_be_installed(self, name: str) -> bool:
        release = self.context.release
        driver = self.context.objects.get(CSIDriver, name)
        if driver is None or not release.enabled(Gate.VOLUME_LIMIT_SCALING):
            return False
        opts_in = release.has(Behaviour.CSI_DRIVER_OPTS_IN_TO_INSTALL_CHECK)
        return driver.spec.prevent_pod_scheduling_if_missing or not opts_in

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        """Count exactly only on the nodes that are not known to have enough attachments to spare."""
        cache, objects = self.context.cache, self.context.objects
        versions = tuple(input_version(objects, kind) for kind in _COUNTED_FROM)
        doubtful = 0
        for driver, volumes in self._by_driver.items():
            key = self.name, driver, self._must_be_installed(driver), versions
            spare = cache.remember(key, nodes, partial(self._least_spare, driver))
            doubtful |= union(group for count, group in spare.items() if count < len(volumes))
        return cache.group(nodes & doubtful, self.filter)

    def _least_spare(self, driver: str, info: NodeInfo) -> float:
        """Return how many more volumes the node can attach, however its unbound claims get bound."""
        objects = self.context.objects
        csi_node = objects.get(CSINode, info.name)
        if not (csi_node and csi_node.driver(driver)) and self._must_be_installed(driver):
            return 0
        limit = _limit(csi_node, driver)
        if limit is None:
            return float("inf")
        unbound = sum(not (claim and claim.is_bound) for claim in claims_of(info.pods, objects))
        attached = self._in_use(info, csi_node, driver) | attached_handles(info.name, driver, objects)
        return limit - len(attached) - unbound

    def assumptions(self) -> Iterator[str]:
        objects = self.context.objects
        if self._by_driver and not objects.is_listed("CSINode"):
            yield "The input lists no CSINodes, so a node is taken to attach any number of volumes."
        elif self._by_driver and not objects.is_listed("PersistentVolumeClaim"):
            yield (
                "The input lists no PersistentVolumeClaims, so the claims of running pods are taken not to "
                "count against a node's limit on attached volumes."
            )


def _limit(csi_node: CSINode | None, name: str) -> int | None:
    driver = csi_node.driver(name) if csi_node else None
    return driver.allocatable.count if driver else None
