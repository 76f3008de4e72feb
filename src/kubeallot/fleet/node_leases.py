"""The heartbeat of every node. It has workers of its own, so that no backlog of pods delays it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from kubeallot.client.rest.client import MERGE_PATCH, Client
from kubeallot.client.rest.failures import NOT_FOUND, ApiError
from kubeallot.fleet.node_object import Owner
from kubeallot.fleet.work_queue import WorkQueue

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
DURATION_SECONDS = 40

_RENEW_SECONDS = DURATION_SECONDS / 4
# The nodes renew in this many even batches.
_BATCHES = 20
# An overloaded API server serves each queue in proportion to its workers, so this one has the most.
_WORKERS = 48


def micro_time() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


class NodeLeases:
    def __init__(self, client: Client, permit: Callable[[], Awaitable[None]]) -> None:
        self._client = client
        self.queue = WorkQueue("node leases", self._renew, permit, _WORKERS)
        # None until the Lease has been written.
        self._renewed: dict[Owner, float | None] = {}
        self.longest_gap = 0.0

    def add(self, node: Owner) -> None:
        self._renewed[node] = None
        self.queue.add(node)

    def remove(self, node: Owner) -> None:
        self._renewed.pop(node, None)

    async def run(self) -> None:
        while True:
            for batch in range(_BATCHES):
                await asyncio.sleep(_RENEW_SECONDS / _BATCHES)
                for node in list(self._renewed)[batch::_BATCHES]:
                    self.queue.add(node)

    async def _renew(self, node: Owner) -> None:
        if node not in self._renewed:
            return
        if self._renewed[node] is None or not await self._renew_existing(node):
            await self._write_whole(node)
        if node in self._renewed:
            now = time.monotonic()
            self.longest_gap = max(self.longest_gap, now - (self._renewed[node] or now))
            self._renewed[node] = now

    async def _renew_existing(self, node: Owner) -> bool:
        """Renew the node's Lease, and say whether it still exists."""
        patch = {"spec": {"renewTime": micro_time()}}
        try:
            await self._client.request("PATCH", f"{LEASES}/{node.name}", patch, MERGE_PATCH)
        except ApiError as error:
            if error.status != NOT_FOUND:
                raise
            return False
        return True

    async def _write_whole(self, node: Owner) -> None:
        spec = {
            "holderIdentity": node.name,
            "leaseDurationSeconds": DURATION_SECONDS,
            "renewTime": micro_time(),
        }
        await self._client.put_in_place(LEASES, {"metadata": node.metadata(node.name), "spec": spec})
