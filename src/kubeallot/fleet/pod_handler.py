"""Passes what the pod watch brings to the node that each pod is bound to."""

import asyncio
from collections.abc import AsyncIterator, Callable, Container

import msgspec

from kubeallot.fleet.node import FleetNode, node_of
from kubeallot.fleet.tracked_pod import PodVersion, TrackedPod

PODS = "/api/v1/pods"
# A selector cannot name a set of nodes, and a watch for each would take a connection for each.
BOUND = {"fieldSelector": "spec.nodeName!="}


async def pods_by_node(
    objects: AsyncIterator[msgspec.Raw], nodes: Container[str]
) -> dict[str, list[TrackedPod]]:
    found: dict[str, list[TrackedPod]] = {}
    async for data in objects:
        if tracked := _new_pod(PodVersion.of(data), nodes):
            found.setdefault(tracked.pod.spec.node_name, []).append(tracked)
    return found


def _new_pod(seen: PodVersion, nodes: Container[str]) -> TrackedPod | None:
    return TrackedPod.first(seen) if seen.placement.node_name in nodes else None


class PodEventHandler:
    """Pods go by UID, so one that is created again under its name is a new pod."""

    def __init__(self, nodes: dict[str, FleetNode], write_pod: Callable[[TrackedPod], None]) -> None:
        self._nodes = nodes
        self._write_pod = write_pod

    async def listed(self, objects: AsyncIterator[msgspec.Raw]) -> None:
        """Apply a full list. Removals go first, since a new pod may need what a deleted one held."""
        present: set[str] = set()
        changed: list[bytes] = []
        new_pods: dict[str, list[TrackedPod]] = {}
        async for data in objects:
            seen = PodVersion.of(data)
            if tracked := self._find(seen):
                present.add(tracked.pod.uid)
                if tracked.pod.metadata.resource_version != seen.metadata.resource_version:
                    changed.append(bytes(data))
            elif tracked := _new_pod(seen, self._nodes):
                new_pods.setdefault(tracked.pod.spec.node_name, []).append(tracked)
        for node in self._nodes.values():
            if gone := [tracked for uid, tracked in node.pods.items() if uid not in present]:
                node.remove(gone)
        for each in changed:
            self.changed(msgspec.Raw(each))
            await asyncio.sleep(0)
        for name, pods in new_pods.items():
            if name in self._nodes:
                self._nodes[name].add(pods)
            await asyncio.sleep(0)

    def changed(self, data: msgspec.Raw) -> None:
        seen = PodVersion.of(data)
        if tracked := self._find(seen):
            self._update(tracked, seen)
        elif tracked := _new_pod(seen, self._nodes):
            self._nodes[tracked.pod.spec.node_name].add([tracked])

    def deleted(self, data: msgspec.Raw) -> None:
        if (tracked := self._find(PodVersion.of(data))) and (node := node_of(tracked, self._nodes)):
            node.remove([tracked])

    def _find(self, seen: PodVersion) -> TrackedPod | None:
        node = self._nodes.get(seen.placement.node_name)
        return node.pods.get(seen.metadata.uid) if node else None

    def _update(self, tracked: TrackedPod, seen: PodVersion) -> None:
        version, digest = int(seen.metadata.resource_version), seen.status_digest
        has_same_status, tracked.status_digest = digest == tracked.status_digest, digest
        pod, fault = seen.pod(tracked.pod, has_same_status=has_same_status)
        # Someone else may have changed the status, as the node controller does to a silent node's pods.
        if is_news := version > tracked.version:
            # If we wrote after the watch's last version, the same status again means that our write was
            # undone.
            if not has_same_status or tracked.version != int(tracked.pod.metadata.resource_version):
                tracked.api_status = seen.api_status
            tracked.state_annotations, tracked.version = seen.state_annotations, version
        if node := node_of(tracked, self._nodes):
            node.update(tracked, pod, fault)
        if (
            (is_news and not tracked.is_being_written)
            or tracked.readiness_gates
            or pod.metadata.deletion_timestamp
        ):
            self._write_pod(tracked)
