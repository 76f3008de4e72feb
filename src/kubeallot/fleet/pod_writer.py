"""Brings a pod in the API up to date: its status with its annotations, and at last its deletion."""

import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network

from kubeallot.api.meta import format_time
from kubeallot.api.pod import ENDED_PHASES, PodStatus
from kubeallot.client.rest.client import STRATEGIC_PATCH, Client
from kubeallot.client.rest.failures import TOO_MANY_REQUESTS, UNREACHABLE, ApiError
from kubeallot.client.rest.watch import version_of
from kubeallot.fleet.api_status import ApiStatus, StatusBuilder, status_patch
from kubeallot.fleet.fleet_file import Shard
from kubeallot.fleet.node import FleetNode, node_of
from kubeallot.fleet.tracked_pod import STATE_ANNOTATION_KEYS, StateAnnotations, TrackedPod
from kubeallot.fleet.work_queue import WorkQueue

_WORKERS = 12
# After this many refused writes, a terminated pod no longer holds up the other pods of its node.
_MOST_REFUSALS = 4
# Reserved, and not routed on the internet.
_POD_NETWORK = IPv4Network("240.0.0.0/5")


class Addresses:
    """Hands out pod IPs. Each shard counts in steps of the number of shards, so none is given twice."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._given = 0

    def skip(self, in_use: Iterable[str]) -> None:
        for text in in_use:
            with suppress(ValueError):
                if (address := IPv4Address(text)) in _POD_NETWORK:
                    offset = int(address) - int(_POD_NETWORK.network_address)
                    self._given = max(self._given, offset // self._shard.count)

    def next(self) -> str:
        self._given += 1
        offset = self._given * self._shard.count + self._shard.index
        return str(_POD_NETWORK.network_address + offset % _POD_NETWORK.num_addresses)


class PodWriter:
    """Every request names the pod's UID, so none can reach a later pod of the same name."""

    def __init__(
        self,
        client: Client,
        permit: Callable[[], Awaitable[None]],
        shard: Shard,
        nodes: Mapping[str, FleetNode],
    ) -> None:
        self._client = client
        self._nodes = nodes
        self.addresses = Addresses(shard)
        self.queue = WorkQueue("pods", self._write, permit, _WORKERS)

    async def _write(self, tracked: TrackedPod) -> None:
        node, status = node_of(tracked, self._nodes), tracked.status
        if node is None or not node.may_write(tracked):
            return
        try:
            # The API server lets nobody take a pod out of a final phase.
            if status and tracked.api_status.phase not in ENDED_PHASES:
                await self._write_status(tracked, node, status)
        except ApiError as error:
            tracked.refusals += error.status not in (UNREACHABLE, TOO_MANY_REQUESTS)
            if tracked.refusals >= _MOST_REFUSALS or error.means_object_is_gone:
                node.termination_is_written(tracked)
            if not error.means_object_is_gone:
                raise
            return
        if tracked.api_status.phase in ENDED_PHASES or tracked.pod.is_mirror:
            node.termination_is_written(tracked)
            if tracked.pod.metadata.deletion_timestamp and not tracked.is_deleted:
                await self._client.delete(_path(tracked), tracked.pod.uid, gracePeriodSeconds=0)
                tracked.is_deleted = True

    async def _write_status(self, tracked: TrackedPod, node: FleetNode, status: PodStatus) -> None:
        pod = tracked.pod
        if status.container_statuses and not (tracked.address or pod.spec.host_network):
            tracked.address = self.addresses.next()
        builder = StatusBuilder(
            pod, status, tracked.api_status, format_time(int(time.time())), tracked.unready
        )
        api_status = builder.build(tracked.address, tracked.readiness_gates, tracked.exit_codes)
        state_annotations = node.state_annotations(pod.uid, status)
        if state_annotations != tracked.state_annotations or not tracked.api_status.matches(api_status):
            await self._patch(tracked, api_status, state_annotations)

    async def _patch(
        self, tracked: TrackedPod, api_status: ApiStatus, state_annotations: StateAnnotations
    ) -> None:
        """Write the status and the annotations in one request, so that they always agree."""
        metadata = {
            "uid": tracked.pod.uid,
            "annotations": dict(zip(STATE_ANNOTATION_KEYS, state_annotations, strict=True)),
        }
        patch = {"metadata": metadata, "status": status_patch(api_status)}
        before, tracked.is_being_written = tracked.version, True
        try:
            answer = await self._client.request("PATCH", f"{_path(tracked)}/status", patch, STRATEGIC_PATCH)
        finally:
            tracked.is_being_written = False
        tracked.refusals = 0
        written = int(version_of(answer))
        if tracked.version > max(before, written):
            # The watch has already brought something later.
            self.queue.add(tracked)
        else:
            tracked.api_status, tracked.state_annotations, tracked.version = (
                api_status,
                state_annotations,
                written,
            )


def _path(tracked: TrackedPod) -> str:
    return f"/api/v1/namespaces/{tracked.pod.namespace}/pods/{tracked.pod.name}"
