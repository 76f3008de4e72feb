"""Which claims hold which devices, kept current by claim events and never by relisting."""

import threading
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import msgspec

from kubeallot.api.forkable import ForkableDict
from kubeallot.api.quantity import Quantity
from kubeallot.dra.objects import Allocation, DeviceId, DeviceResult, ResourceClaim
from kubeallot.dra.pool_device import CounterKey, PoolDevice


class Tombstone(msgspec.Struct, frozen=True):
    """A deletion that a watch missed. Only the `namespace/name` is certain."""

    key: str


class Holding(NamedTuple):
    claim: str
    # False for one share of a device that allows several allocations.
    exclusive: bool
    consumed: Mapping[str, Quantity]


class Holdings(msgspec.Struct, frozen=True):
    """The allocated devices at one moment. Later events do not change it."""

    by_device: Mapping[DeviceId, tuple[Holding, ...]] = {}
    revision: int = 0

    def holders(self, device: DeviceId) -> tuple[Holding, ...]:
        return self.by_device.get(device, ())

    def is_taken(self, device: DeviceId) -> bool:
        holders = self.by_device.get(device)
        return holders is not None and any(holding.exclusive for holding in holders)

    def consumed(self, device: DeviceId) -> dict[str, Quantity]:
        """The capacity that the device's shares add up to."""
        total: dict[str, Quantity] = {}
        for holding in self.holders(device):
            for name, amount in holding.consumed.items():
                total[name] = total[name] + amount if name in total else amount
        return total

    def counters_drawn(self, devices: Iterable[PoolDevice], *, by_shares: bool) -> dict[CounterKey, int]:
        """Return the counters that held devices consume, in billionths.

        This is not stored, because the amounts are in the slices, which can change while a device is held.
        """
        drawn: dict[CounterKey, int] = {}
        for device in devices:
            if device.id in self.by_device if by_shares else self.is_taken(device.id):
                for key, amount in device.counters.items():
                    drawn[key] = drawn.get(key, 0) + amount
        return drawn


class _Entry(NamedTuple):
    uid: str
    results: tuple[DeviceResult, ...]
    # False while the allocation is decided, and no event has shown it yet.
    is_stored: bool


class DeviceTracker:
    """Every method is thread-safe. With `sharing` off, a share counts as the whole device."""

    def __init__(self, *, sharing: bool = True) -> None:
        self._sharing = sharing
        self._lock = threading.Lock()
        self._claims: ForkableDict[str, _Entry] = ForkableDict()
        # This is always derived from `_claims`, and never holds an empty tuple.
        self._by_device: ForkableDict[DeviceId, tuple[Holding, ...]] = ForkableDict()
        self._revision = 0
        # By driver and pool: the revision at which the pool last gained a holder.
        self._gained_at: ForkableDict[tuple[str, str], int] = ForkableDict()
        self._snapshot: Holdings | None = None

    def __copy__(self) -> "DeviceTracker":
        """Return an independent tracker, at the cost of the recent changes and not of all the claims."""
        twin = DeviceTracker(sharing=self._sharing)
        with self._lock:
            twin._claims, twin._by_device = self._claims.fork(), self._by_device.fork()
            twin._gained_at = self._gained_at.fork()
            twin._revision, twin._snapshot = self._revision, self._snapshot
        return twin

    def on_add(self, claim: ResourceClaim) -> None:
        key, uid, allocation = claim.full_name, claim.metadata.uid, claim.status.allocation
        with self._lock:
            known = self._claims.get(key)
            if allocation is not None:
                self._set(key, _Entry(uid, allocation.devices.results, is_stored=True))
            elif known and (known.is_stored or known.uid != uid):
                self._set(key, None)

    def on_update(self, old: ResourceClaim, new: ResourceClaim) -> None:
        """Take a claim's change. `old` is not used, so a missed event does no harm."""
        self.on_add(new)

    def on_delete(self, gone: ResourceClaim | Tombstone) -> None:
        with self._lock:
            self._set(gone.key if isinstance(gone, Tombstone) else gone.full_name, None)

    def assume(self, decided: Iterable[tuple[ResourceClaim, Allocation]], basis: Holdings) -> bool:
        """Count allocations that were decided from `basis` and are not stored yet: all of them, or none.

        Returns False if one of the claims has been allocated since, or if one of the pools has gained a
        holder, which may have taken a device, its capacity or its counters. The caller then decides again.
        """
        entries = {
            claim.full_name: _Entry(claim.metadata.uid, allocation.devices.results, is_stored=False)
            for claim, allocation in decided
        }
        pools = {(result.driver, result.pool) for entry in entries.values() for result in entry.results}
        with self._lock:
            if any(key in self._claims for key in entries):
                return False
            if any(self._gained_at.get(pool, 0) > basis.revision for pool in pools):
                return False
            for key, entry in entries.items():
                self._set(key, entry)
        return True

    def forget(self, claim: ResourceClaim) -> None:
        """Take back a decided allocation that could not be stored."""
        with self._lock:
            known = self._claims.get(claim.full_name)
            if known and not known.is_stored:
                self._set(claim.full_name, None)

    def snapshot(self) -> Holdings:
        with self._lock:
            if self._snapshot is None:
                self._snapshot = Holdings(MappingProxyType(self._by_device.fork()), self._revision)
            return self._snapshot

    def _set(self, key: str, entry: _Entry | None) -> None:
        known = self._claims.get(key)
        if entry:
            self._claims[key] = entry
        elif known:
            del self._claims[key]
        before, after = known.results if known else (), entry.results if entry else ()
        if before != after:
            self._revision += 1
            self._snapshot = None
            self._release(key, before)
            self._take(key, after)

    def _release(self, key: str, results: tuple[DeviceResult, ...]) -> None:
        for result in results:
            device = result.device_id
            holders = self._by_device.get(device, ())
            if others := tuple(each for each in holders if each.claim != key):
                self._by_device[device] = others
            elif holders:
                del self._by_device[device]

    def _take(self, key: str, results: tuple[DeviceResult, ...]) -> None:
        for result in results:
            if result.admin_access:
                continue
            is_share = self._sharing and bool(result.share_id)
            holding = Holding(key, not is_share, result.consumed_capacity if is_share else {})
            device = result.device_id
            self._by_device[device] = (*self._by_device.get(device, ()), holding)
            self._gained_at[result.driver, result.pool] = self._revision
