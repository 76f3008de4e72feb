"""Forks of a cluster's devices, and changes that arrive one object at a time."""

import random

import pytest

from kubeallot.api.documents import Document
from tests.dra import builders as b

NODES = [b.node("n"), b.node("m")]
# With these gates off, a shared device makes the cluster warn for as long as its slice exists.
GATES = b.GATES | {"DRAConsumableCapacity": False, "DRADeviceTaintRules": True}


def random_object(rng):
    name = rng.choice("abc")
    taint_rule = {"taint": b.TAINTED[0], "deviceSelector": {"device": f"g{rng.randrange(3)}"}}
    devices = rng.choice([b.gpus(rng.randint(1, 4)), [b.shared("g0", "4Gi")]])
    return rng.choice(
        [
            b.resource_slice(devices, name, rng.choice("nm"), rng.choice("pq"), rng.randint(1, 2)),
            b.holder(name, f"g{rng.randrange(4)}"),
            b.claim(name, b.ask(rng.randint(1, 2))),
            b.api_object("DeviceTaintRule", name, taint_rule),
            b.api_object("DeviceClass", "gpu", {"selectors": b.selectors(rng.choice(["true", "false"]))}),
            b.api_object("ResourceClaimTemplate", "t", {"spec": b.claim("", b.ask())["spec"]}),
        ]
    )


def view(devices):
    pods = [*(b.pod(name) for name in "abc"), b.pod(template="t")]
    fits = [devices.fit(pod, node) for pod in pods for node in NODES]
    held = devices.tracker.snapshot().by_device
    return (
        [(fit.decided, fit.failure, fit.warnings) for fit in fits],
        dict(devices.claims),
        {device: sorted(each.claim for each in holders) for device, holders in held.items()},
        [(pool.id, len(pool.devices)) for pool in devices.inventory.all_pools()],
    )


def built_afresh(objects):
    devices = b.cluster(*objects.values(), version="1.36", gates=GATES)
    if ("DeviceClass", "gpu") not in objects:
        devices.remove("DeviceClass", "gpu")
    return devices


@pytest.mark.parametrize("seed", range(10))
def test_each_fork_equals_a_cluster_built_from_its_own_objects(seed):
    rng = random.Random(seed)
    start = {("DeviceClass", "gpu"): b.api_object("DeviceClass", "gpu", {})}
    forks = [(built_afresh(start), start)]
    for _ in range(40):
        devices, objects = rng.choice(forks)
        chance = rng.random()
        if chance < 0.15:
            forks = [*forks[-2:], (devices.fork(), dict(objects))]
        elif chance < 0.35 and objects:
            key = rng.choice(sorted(objects))
            del objects[key]
            devices.remove(*key, "default")
        else:
            plain = random_object(rng)
            objects[plain["kind"], plain["metadata"]["name"]] = plain
            devices.put_document(Document(plain["kind"], plain))
        for devices, objects in forks:
            afresh = built_afresh(objects)
            assert view(devices) == view(afresh)
            # Releasing a pod on a further fork checks the index of reservations, and must leave no trace.
            released, leaving = devices.fork(), b.pod(name=f"{rng.choice('abc')}-pod")
            released.release_pod(leaving)
            afresh.release_pod(leaving)
            assert view(released) == view(afresh)


def test_a_device_held_in_a_fork_stays_free_in_its_parent():
    parent = b.cluster(b.resource_slice(b.gpus(1)), b.claim("a", b.ask()), b.claim("b", b.ask()))
    fork, first, second = parent.fork(), b.pod("a", name="first"), b.pod("b", name="second")
    assert fork.hold(first, fork.fit(first, b.node()))
    assert b.picked(fork.fit(second, b.node())) is None
    assert b.picked(parent.fit(second, b.node())) == ["g0"]
    fork.release_pod(first)
    assert b.picked(fork.fit(second, b.node())) == ["g0"]
