"""Placing claims on a large cluster, and refusing those that counting rules out."""

import sys
import time
from collections.abc import Callable
from itertools import cycle
from typing import Any

from benchmarks.timing import median_of
from kubeallot.api.codec import from_plain
from kubeallot.api.documents import Document
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.dra.cluster_devices import ClusterDevices
from kubeallot.dra.failure import FailureCause
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.objects import ClusterObjects
from kubeallot.simulation.snapshot import Snapshot

NODES, GPUS, CLAIMS = 1000, 8, 5000
LEAST_CLAIMS_PER_SECOND = 2000
MOST_SECONDS_TO_REFUSE = 0.05

DRIVER = "gpu.example.com"
# It turns down one GPU in four.
SELECTOR = (
    f'device.attributes["{DRIVER}"].model == "H100" && '
    f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0'
)

Plain = dict[str, Any]


def gpu_slice(node: str, gpus: int, group_size: int) -> Plain:
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {
                "uuid": {"string": f"{node}-{index}"},
                "model": {"string": "L4" if index % 4 == 3 else "H100"},
                "driverVersion": {"version": "570.86.15"},
                "group": {"int": index // group_size},
            },
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for index in range(gpus)
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return named(node, driver=DRIVER, nodeName=node, pool=pool, devices=devices)


def named(name: str, **spec: Any) -> Plain:
    return {"metadata": {"name": name, "uid": name}, "spec": spec}


def request(name: str, count: int, *selectors: str) -> Plain:
    listed = [{"cel": {"expression": each}} for each in selectors]
    return {"name": name, "exactly": {"deviceClassName": DRIVER, "count": count, "selectors": listed}}


def documents(slices: list[Plain], claims: list[Plain]) -> dict[str, list[Document]]:
    device_class = named(DRIVER, selectors=[{"cel": {"expression": f'device.driver == "{DRIVER}"'}}])
    by_kind = {"DeviceClass": [device_class], "ResourceSlice": slices, "ResourceClaim": claims}
    return {kind: [Document(kind, each) for each in items] for kind, items in by_kind.items()}


def node(name: str) -> Node:
    allocatable = {"cpu": "96", "memory": "1Ti", "pods": "110"}
    return from_plain(named(name) | {"status": {"allocatable": allocatable}}, Node)


def pod(claim: str) -> Pod:
    container = {"name": "app", "resources": {"requests": {"cpu": "4", "memory": "32Gi"}}}
    claims = [{"name": "gpu", "resourceClaimName": claim}]
    return from_plain(named(claim, containers=[container], resourceClaims=claims), Pod)


def through_the_scheduler(objects: ClusterObjects, pods: list[Pod]) -> None:
    """Filter and score all nodes for each pod, and allocate on the best."""
    scheduler = objects.scheduler
    for each in pods:
        scheduler.reserve(each, scheduler.schedule(each))


def on_each_node_in_turn(objects: ClusterObjects, pods: list[Pod]) -> None:
    """Only allocate, which shows the allocator's share of the time."""
    devices = objects.devices
    for each, host in zip(pods, cycle(objects.nodes.values())):
        devices.hold(each, devices.fit(each, host))


def claims_per_second(place: Callable[[ClusterObjects, list[Pod]], None]) -> float:
    """Compiling and evaluating the selectors is timed. Reading the objects is not."""
    nodes = [f"node-{index}" for index in range(NODES)]
    names = [f"claim-{index}" for index in range(CLAIMS)]
    claims = [named(name, devices={"requests": [request("gpu", 1, SELECTOR)]}) for name in names]
    snapshot = Snapshot(
        {name: node(name) for name in nodes},
        documents=documents([gpu_slice(name, GPUS, 4) for name in nodes], claims),
    )
    objects = Cluster(snapshot).objects.fork()
    _, devices = objects.scheduler, objects.devices
    pods = [objects.with_identity(pod(name)) for name in names]
    start = time.process_time()
    place(objects, pods)
    seconds = time.process_time() - start
    if (held := len(devices.tracker.snapshot().by_device)) != CLAIMS:
        raise RuntimeError(f"{CLAIMS} claims hold {held} devices")
    return CLAIMS / seconds


def seconds_to_refuse(gpus: int, group_size: int, claim: Plain) -> float:
    devices = ClusterDevices(
        Release.of(), documents([gpu_slice("node", gpus, group_size)], [named("claim", devices=claim)])
    )
    asking, host = pod("claim"), node("node")
    start = time.process_time()
    failure = devices.fit(asking, host).failure
    seconds = time.process_time() - start
    if failure is None or failure.cause is not FailureCause.NO_FIT:
        raise RuntimeError(f"not refused as too few devices: {failure}")
    return seconds


def main() -> int:
    ways = {"Through the scheduler": through_the_scheduler, "The allocator alone": on_each_node_in_turn}
    rates = {what: median_of(claims_per_second, place) for what, place in ways.items()}
    print(f"{CLAIMS:,} claims on {NODES:,} nodes")
    for what, rate in rates.items():
        print(f"{what}: {rate:,.0f} a second (target {LEAST_CLAIMS_PER_SECOND:,})")
    fours = [request(f"r{index}", 4) for index in range(8)]
    matched = [{"matchAttribute": f"{DRIVER}/group"}]
    refusals = {
        "Eight requests of 4 among 31": median_of(seconds_to_refuse, 31, 4, {"requests": fours}),
        "17 that match, among 128 in groups of 16": median_of(
            seconds_to_refuse, 128, 16, {"requests": [request("r", 17)], "constraints": matched}
        ),
        "Eight requests of 4 that match, among 128 in groups of 31": median_of(
            seconds_to_refuse, 128, 31, {"requests": fours, "constraints": matched}
        ),
    }
    for what, seconds in refusals.items():
        print(f"{what}: refused in {seconds * 1000:.1f} ms (target {MOST_SECONDS_TO_REFUSE * 1000:.0f})")
    return int(
        min(rates.values()) < LEAST_CLAIMS_PER_SECOND or max(refusals.values()) > MOST_SECONDS_TO_REFUSE
    )


if __name__ == "__main__":
    sys.exit(main())
