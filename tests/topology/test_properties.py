"""What holds after any sequence of pods, on machines whose cores and sockets are all alike."""

import random
from collections import Counter

import pytest

from kubeallot.checkpoint.store import MemoryStore
from kubeallot.topology.alignment import POLICIES, SCOPES
from tests.simulation.timelines import VERSIONS
from tests.topology.nodes import (
    GPU,
    STATIC_CPU,
    STATIC_MEMORY,
    container,
    managers,
    options,
    pod,
    policy,
    run,
)

SEEDS = range(150)
OPTION_SETS = [
    [],
    ["full-pcpus-only", "strict-cpu-reservation"],
    ["distribute-cpus-across-numa"],
    ["distribute-cpus-across-numa", "full-pcpus-only"],
    ["distribute-cpus-across-cores"],
    ["prefer-align-cpus-by-uncorecache"],
]


def random_node(chance):
    """The arguments of `managers`."""
    sockets, nodes = chance.choice([(1, 1), (2, 2), (2, 4), (4, 2), (3, 3)])
    machine = {
        "sockets": sockets,
        "coresPerSocket": 8,
        "threadsPerCore": chance.choice([1, 2]),
        "numa": [{"memory": "16Gi", "hugepages": {"1Gi": chance.choice([0, 4])}} for _ in range(nodes)],
    }
    kubelet = STATIC_CPU | STATIC_MEMORY | options(*chance.choice(OPTION_SETS))
    kubelet |= policy(chance.choice(POLICIES), chance.choice(SCOPES))
    return kubelet, machine, [chance.randrange(nodes) for _ in range(6)]


def random_pod(chance, uid):
    def random_container(sidecar=False):
        return container(
            chance.choice(["500m", 1, 2, 2, 4, 10]),
            chance.choice(["1Gi", "1Gi", "2Gi", "5Gi", "17Gi"]),
            gpus=chance.choice([None, None, None, 1, 2]),
            pages=chance.choice([None, None, None, None, "1Gi"]),
            sidecar=sidecar,
        )

    init = [random_container(chance.random() < 0.3) for _ in range(chance.choice([0, 0, 1, 2]))]
    return pod(uid, *(random_container() for _ in range(chance.choice([1, 1, 2]))), init=init)


def churn(seed):
    """Yields the managers and the running pods after each admission, and again once the pod runs."""
    chance = random.Random(seed)
    node, running = managers(*random_node(chance), VERSIONS[seed % len(VERSIONS)]), {}
    for number in range(25):
        if running and chance.random() < 0.4:
            del running[chance.choice(sorted(running))]
        candidate = random_pod(chance, f"p{number}")
        refusal = node.admit(candidate, running).refusal
        yield node, running
        if not refusal:
            running[candidate.uid] = candidate
            node.container_started(candidate.uid, "c0")
            yield node, running


def blocks(node):
    return [each for held in node.states()[1].assignments.values() for some in held.values() for each in some]


def has_broken_group(node):
    """The kubelet lets memory onto one node of a wider group, and never gets its books right again."""
    accounts = node.states()[1].numa_nodes
    return any(
        accounts[number].group != each.numa_nodes for each in blocks(node) for number in each.numa_nodes
    )


def test_no_cpu_or_device_has_two_running_owners():
    checked = 0
    for node, running in (moment for seed in SEEDS for moment in churn(seed)):
        owners = Counter()
        for uid, each in running.items():
            for lasting in each.spec.lasting_containers:
                pins, requests = node.assignments(uid)[lasting.name], lasting.resources.requests
                devices = [device.id for device in pins.devices.get(GPU, ())]
                assert len(pins.cpus) == requests["cpu"].milli // 1000
                assert len(devices) == (requests[GPU].value if GPU in requests else 0)
                owners.update([*pins.cpus, *devices])
        assert set(owners.values()) <= {1}
        assert owners.keys().isdisjoint({0, *node.states()[0].shared_cpus})
        checked += len(owners)
    assert checked > 5000


def test_memory_is_conserved_on_each_node_and_in_each_group():
    checked = 0
    for seed in SEEDS:
        is_sound = True
        for node, _ in churn(seed):
            accounts = node.states()[1].numa_nodes
            is_sound = is_sound and not has_broken_group(node)
            held, charged = Counter(), Counter()
            for each in blocks(node):
                held[each.numa_nodes, each.resource] += each.size
            for number, account in accounts.items():
                assert account.block_count == sum(number in each.numa_nodes for each in blocks(node))
                for resource, table in account.tables.items():
                    assert 0 <= table.reserved == table.allocatable - table.free <= table.allocatable
                    charged[account.group, resource] += table.reserved
            if is_sound:
                assert held == charged, seed
                checked += 1
    assert checked > 500


@pytest.mark.parametrize("seeds", [SEEDS[:75], SEEDS[75:]])
def test_a_rejected_or_deleted_pod_never_affects_a_later_admission(seeds):
    compared = 0
    for chance in map(random.Random, seeds):
        plain = managers(*random_node(chance))
        haunted, running = plain.copy(), []
        for number in range(12):
            ghost, candidate = random_pod(chance, f"ghost{number}"), random_pod(chance, f"p{number}")
            haunted.admit(ghost, running)
            ghost_broke_group = has_broken_group(haunted)
            expected, got = plain.admit(candidate, running), haunted.admit(candidate, running)
            if ghost_broke_group or has_broken_group(plain) or has_broken_group(haunted):
                break
            assert got.refusal == expected.refusal
            assert haunted.assignments(candidate.uid) == plain.assignments(candidate.uid)
            compared += 1
            if not got.refusal:
                running.append(candidate.uid)
    assert compared > 700


def test_a_new_kubelet_on_the_same_store_carries_on_alike():
    compared = 0
    for chance in map(random.Random, SEEDS[:60]):
        arguments, running = random_node(chance), []
        node = managers(*arguments)
        for number in range(8):
            restarted = managers(*arguments, store=MemoryStore(node.states()), is_running=True)
            candidate = random_pod(chance, f"p{number}")
            refusal = run(node, candidate, running).refusal
            assert run(restarted, candidate, running).refusal == refusal
            assert restarted.states() == node.states()
            if not refusal:
                running.append(candidate.uid)
                compared += 1
    assert compared > 100
