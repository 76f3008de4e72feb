"""The Lease that keeps two processes off the same nodes."""

import asyncio
import os
import socket
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from kubeallot.client.rest.client import Client
from kubeallot.client.rest.failures import (
    CONFLICT,
    NOT_FOUND,
    ApiError,
    FleetError,
    log,
    persist,
    retry_delay,
    warn,
)
from kubeallot.client.rest.watch import Listing
from kubeallot.fleet.fleet_file import Shard
from kubeallot.fleet.node_leases import LEASES, micro_time
from kubeallot.inputs.annotations.fleet import FLEET_LABEL, PREFIX

DURATION_SECONDS = 15
_RENEW_SECONDS = 2
# Writes stop this long after the last renewal, well before another process may take over.
_TRUSTED_SECONDS = 10
_POLL_SECONDS = 0.5

_SHARDS_LABEL = f"{PREFIX}shards"
_PROCESS = f"{PREFIX}process"

Lease = dict[str, Any]


class ShardLease:
    """One shard's Lease. It has expired when it stays unchanged, so machines' clocks need not agree."""

    def __init__(self, client: Client, fleet: str, shard: Shard) -> None:
        self._client = client
        self._fleet = fleet
        self._shard = shard
        self._name = f"kubeallot.{fleet}.{shard.index}-of-{shard.count}"
        self._identity = f"{socket.gethostname()}_{os.getpid()}_{uuid.uuid4().hex[:8]}"
        self._version = ""
        self._trusted_until = 0.0

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._trusted_until

    async def wait_until_held(self) -> None:
        while not self.is_held:
            await asyncio.sleep(0.1)

    async def acquire(self) -> None:
        await persist(self._take, also=(CONFLICT, NOT_FOUND))

    async def _take(self) -> None:
        lease = await self._read(self._name)
        if lease:
            await self._wait_for_expiry(lease)
        await self._write(lease["metadata"]["resourceVersion"] if lease else "")

    async def exclude_other_splits(self) -> None:
        """Refuse to run beside a process that splits the fleet into another number of shards.

        Its nodes would overlap ours. Each process writes its Lease before it reads the others, so of two that
        start at once, at least one sees the other.
        """
        selector = f"{FLEET_LABEL}={self._fleet},{_SHARDS_LABEL},{_SHARDS_LABEL}!={self._shard.count}"

        async def clear() -> None:
            listing = Listing(self._client, LEASES, {"labelSelector": selector})
            leases = [msgspec.json.decode(data) async for data in listing]
            since = time.monotonic()
            for lease in leases:
                await self._wait_for_expiry(lease, since)
                await self._delete(lease["metadata"]["name"], lease["metadata"]["resourceVersion"])

        await persist(clear, also=(CONFLICT, NOT_FOUND))

    async def keep(self) -> None:
        """Keep renewing the Lease. This ends only by raising, when another process has taken over."""
        delay: float = _RENEW_SECONDS
        while True:
            await asyncio.sleep(delay)
            try:
                await self._renew()
                delay = _RENEW_SECONDS
            except ApiError as error:
                warn("renewing the shard's lease", error)
                delay = retry_delay(2, error)

    async def _renew(self) -> None:
        try:
            await self._write(self._version)
        except ApiError as error:
            if error.status not in (CONFLICT, NOT_FOUND):
                raise
            # Our own write moves the version too, when its answer is lost.
            lease = await self._read(self._name)
            if not lease or _holder(lease) != self._identity:
                self._trusted_until = 0
                now = f"taken over by {_holder(lease)}" if lease else "deleted"
                raise FleetError(f"the Lease {self._name} was {now}") from None
            await self._write(lease["metadata"]["resourceVersion"])

    async def release(self) -> None:
        """Give up the Lease. If this fails, the next process waits for it to expire."""
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(5):
                lease = await self._read(self._name)
                if lease and _holder(lease) == self._identity:
                    await self._delete(self._name, lease["metadata"]["resourceVersion"])

    async def _wait_for_expiry(self, lease: Lease, since: float | None = None) -> None:
        """Return when the holder is gone, and raise if it renews the Lease."""
        metadata, holder = lease["metadata"], _holder(lease)
        if holder in ("", self._identity) or _is_dead(metadata.get("annotations", {}).get(_PROCESS, "")):
            return
        log.info("Waiting up to %d s for %s to let go of %s.", DURATION_SECONDS, holder, metadata["name"])
        deadline = (since or time.monotonic()) + DURATION_SECONDS
        while time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            if not (now := await self._read(metadata["name"])):
                return
            if now["metadata"]["resourceVersion"] != metadata["resourceVersion"]:
                holding = f"{_holder(now)} holds the Lease {metadata['name']}"
                raise FleetError(f"the fleet {self._fleet} is already running: {holding}")

    async def _read(self, name: str) -> Lease | None:
        return await self._client.find(f"{LEASES}/{name}")

    async def _write(self, version: str) -> None:
        began = time.monotonic()
        metadata = {
            "name": self._name,
            "resourceVersion": version,
            "labels": {FLEET_LABEL: self._fleet, _SHARDS_LABEL: str(self._shard.count)},
            "annotations": {_PROCESS: f"{_process_space()} {os.getpid()}"},
        }
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": DURATION_SECONDS,
            "renewTime": micro_time(),
        }
        method, path = ("PUT", f"{LEASES}/{self._name}") if version else ("POST", LEASES)
        answer = await self._client.request(method, path, {"metadata": metadata, "spec": spec})
        self._version = msgspec.json.decode(answer)["metadata"]["resourceVersion"]
        self._trusted_until = began + _TRUSTED_SECONDS

    async def _delete(self, name: str, version: str) -> None:
        await self._client.request(
            "DELETE", f"{LEASES}/{name}", {"preconditions": {"resourceVersion": version}}
        )


def _holder(lease: Lease) -> str:
    return str(lease.get("spec", {}).get("holderIdentity") or "")


def _process_space() -> str:
    """Names the set of processes among which our process id means something; empty if unknown."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""


def _is_dead(process: str) -> bool:
    """A holder that was killed on this machine need not be waited for."""
    space, _, pid = process.rpartition(" ")
    if not (space and space == _process_space() and pid.isdecimal() and len(pid) < 9):
        return False
    try:
        os.getpgid(int(pid))
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
