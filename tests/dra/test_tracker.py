import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeallot.api.meta import Metadata
from kubeallot.api.quantity import Quantity
from kubeallot.dra.objects import (
    Allocation,
    ClaimStatus,
    DeviceId,
    DeviceResult,
    DeviceResults,
    ResourceClaim,
)
from kubeallot.dra.tracker import DeviceTracker, Tombstone
from tests.dra import builders as b

G0 = DeviceId("d", "p", "g0")


def result(device, kind="whole"):
    share = {"share_id": "x", "consumed_capacity": {"memory": Quantity.parse(2)}} if kind == "share" else {}
    return DeviceResult("r", "d", "p", device, admin_access=kind == "admin", **share)


def allocation(*results):
    return Allocation(DeviceResults(results))


def claim(name, allocated=None, uid=""):
    return ResourceClaim(Metadata(name=name, uid=uid), status=ClaimStatus(allocated))


def view(holdings):
    return {
        device: (
            sorted(each.claim for each in holders),
            holdings.is_taken(device),
            holdings.consumed(device).get("memory", Quantity(0)).value,
        )
        for device, holders in holdings.by_device.items()
    }


def recount(allocations):
    by_device = {}
    for name, allocated in allocations.items():
        for each in allocated.devices.results if allocated else ():
            if not each.admin_access:
                by_device.setdefault(each.device_id, []).append((f"default/{name}", bool(each.share_id)))
    return {
        device: (sorted(name for name, _ in held), not all(s for _, s in held), 2 * sum(s for _, s in held))
        for device, held in by_device.items()
    }


results = st.builds(result, st.sampled_from(["g0", "g1", "g2"]), st.sampled_from(["whole", "share", "admin"]))
events = st.tuples(
    st.sampled_from(["add", "update", "delete", "tombstone", "assume", "forget"]),
    st.sampled_from("abc"),
    st.none() | st.lists(results, max_size=3).map(lambda each: allocation(*each)),
)


@given(st.lists(events, max_size=40))
def test_after_any_events_the_tracker_equals_a_recount(sequence):
    tracker, stored, decided, history = DeviceTracker(), {}, {}, []
    for verb, name, allocated in sequence:
        if verb in ("add", "update"):
            old, new = claim(name, stored.get(name)), claim(name, allocated)
            tracker.on_add(new) if verb == "add" else tracker.on_update(old, new)
            stored[name] = allocated
            decided = {key: each for key, each in decided.items() if key != name or allocated is None}
        elif verb in ("delete", "tombstone"):
            # A deletion may carry a state that is out of date.
            tracker.on_delete(claim(name, allocated) if verb == "delete" else Tombstone(f"default/{name}"))
            stored.pop(name, None), decided.pop(name, None)
        elif verb == "forget":
            tracker.forget(claim(name))
            decided.pop(name, None)
        elif allocated:
            is_new = stored.get(name) is None and name not in decided
            assert tracker.assume([(claim(name), allocated)], tracker.snapshot()) == is_new
            decided |= {name: allocated} if is_new else {}
        history.append((tracker.snapshot(), recount(stored | decided)))
    assert [view(snapshot) for snapshot, _ in history] == [expected for _, expected in history]


def test_a_snapshot_cannot_be_written_to():
    with pytest.raises(TypeError):
        DeviceTracker().snapshot().by_device[G0] = ()


def test_a_decision_goes_with_its_claim_when_a_namesake_replaces_it():
    tracker = DeviceTracker()
    tracker.assume([(claim("a", uid="1"), allocation(result("g0")))], tracker.snapshot())
    tracker.on_update(claim("a", uid="1"), claim("a", uid="2"))
    assert not tracker.snapshot().is_taken(G0)


def test_an_overtaken_decision_is_refused_whole():
    tracker = DeviceTracker()
    basis = tracker.snapshot()
    tracker.on_add(claim("a", allocation(result("g0"))))
    elsewhere = allocation(DeviceResult("r", "d", "other-pool", "g0"))
    assert not tracker.assume([(claim("b"), elsewhere), (claim("c"), allocation(result("g0")))], basis)
    assert list(tracker.snapshot().by_device) == [G0]
    assert tracker.assume([(claim("b"), elsewhere)], basis)


def test_without_sharing_a_share_is_the_whole_device():
    tracker = DeviceTracker(sharing=False)
    tracker.on_add(claim("a", allocation(result("g0", "share"))))
    assert view(tracker.snapshot()) == {G0: (["default/a"], True, 0)}


def test_counters_follow_the_held_devices():
    parts = [b.device("g0", consumesCounters=b.draws(2)), b.shared("g1", 4, consumesCounters=b.draws(3))]
    devices = b.cluster(*b.partitioned(parts, 7), b.holder("a", "g0"), b.share_holder("b", "g1", 1))
    (pool,) = devices.inventory.all_pools()

    def drawn(by_shares):
        return (
            sum(
                devices.tracker.snapshot()
                .counters_drawn(pool.counter_consumers, by_shares=by_shares)
                .values()
            )
            // 10**9
        )

    assert (drawn(True), drawn(False)) == (5, 2)
    devices.tracker.on_delete(Tombstone("default/a"))
    assert (drawn(True), drawn(False)) == (3, 0)


def test_racing_deciders_never_get_one_device():
    tracker, names = DeviceTracker(), [f"g{index}" for index in range(200)]

    def decide(name):
        while True:
            basis = tracker.snapshot()
            free = next(each for each in names if not basis.is_taken(DeviceId("d", "p", each)))
            if tracker.assume([(claim(name), allocation(result(free)))], basis):
                return free

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert Counter(pool.map(decide, names)) == Counter(names)
    finally:
        sys.setswitchinterval(interval)
