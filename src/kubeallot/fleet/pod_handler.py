"""Passes what the pod watch brings to the node that each pod is bound to."""

import asyncio
from collections.abc import AsyncIterator, Callable, Container

import msgspec

from kubeallot.fleet.node import FleetNode, node_of
from kubeallot.fleet.tracked_pod import Sighting, TrackedPod

PODS = "/api/v1/pods"
# A selector cannot name a set of nodes, and a watch for each would take a connection for each.
BOUND = {"fieldSelector": "spec.nodeName!="}


async def pods_by_node(
    objects: AsyncIterator[msgspec.Raw], nodes: Container[str]
) -> dict[str, list[TrackedPod]]:
    found: dict[str, list[TrackedPod]] = {}
    async for data in objects:
        if tracked := _arrival(Sighting.of(data), nodes):
            found.setdefault(tracked.pod.spec.node_name, []).append(tracked)
    return found


def _arrival(sighting: Sighting, nodes: Container[str]) -> TrackedPod | None:
    return TrackedPod.first(sighting) if sighting.placement.node_name in nodes else None


class PodEventHandler:
    """Pods go by UID, so one that is created again under its name is a new pod."""

    def __init__(self, nodes: dict[str, FleetNode], write_pod: Callable[[TrackedPod], None]) -> None:
        self._nodes = nodes
        self._write_pod = write_pod

    async def listed(self, objects: AsyncIterator[msgspec.Raw]) -> None:
        """Removals go first and arrivals last, since an arrival may need the room of a pod that left."""
        present: set[str] = set()
        changed: list[bytes] = []
        arrivals: dict[str, list[TrackedPod]] = {}
        async for data in objects:
            sighting = Sighting.of(data)
            if tracked := self._find(sighting):
                present.add(tracked.pod.uid)
                if tracked.pod.metadata.resource_version != sighting.metadata.resource_version:
                    changed.append(bytes(data))
            elif tracked := _arrival(sighting, self._nodes):
                arrivals.setdefault(tracked.pod.spec.node_name, []).append(tracked)
        for node in self._nodes.values():
            if gone := [tracked for uid, tracked in node.pods.items() if uid not in present]:
                node.remove(gone)
        for each in changed:
            self.changed(msgspec.Raw(each))
            await asyncio.sleep(0)
        for name, pods in arrivals.items():
            if name in self._nodes:
                self._nodes[name].add(pods)
            await asyncio.sleep(0)

    def changed(self, data: msgspec.Raw) -> None:
        sighting = Sighting.of(data)
        if tracked := self._find(sighting):
            self._update(tracked, sighting)
        elif tracked := _arrival(sighting, self._nodes):
            self._nodes[tracked.pod.spec.node_name].add([tracked])

    def deleted(self, data: msgspec.Raw) -> None:
        if (tracked := self._find(Sighting.of(data))) and (node := node_of(tracked, self._nodes)):
            node.remove([tracked])

    def _find(self, sighting: Sighting) -> TrackedPod | None:
        node = self._nodes.get(sighting.placement.node_name)
        return node.pods.get(sighting.metadata.uid) if node else None

    def _update(self, tracked: TrackedPod, sighting: Sighting) -> None:
        version, digest = int(sighting.metadata.resource_version), sighting.status_digest
        has_same_status, tracked.status_digest = digest == tracked.status_digest, digest
        pod, fault = sighting.pod(tracked.pod, has_same_status=has_same_status)
        # Someone else may have changed the status, as the node controller does to a silent node's pods.
        if is_news := version > tracked.version:
            # If we wrote after the last sighting, the same status again means that our write was undone.
            if not has_same_status or tracked.version != int(tracked.pod.metadata.resource_version):
                tracked.shown = sighting.shown
            tracked.notes, tracked.version = sighting.notes, version
        if node := node_of(tracked, self._nodes):
            node.update(tracked, pod, fault)
        if (
            (is_news and not tracked.is_being_written)
            or tracked.readiness_gates
            or pod.metadata.deletion_timestamp
        ):
            self._write_pod(tracked)
