"""What the recordings cannot show: warnings, added providers, the store and copies."""

import pytest
from msgspec.structs import replace

from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import CpuState, DeviceState, MemoryState
from kubeallot.checkpoint.store import MemoryStore, StoreError
from kubeallot.topology.hints import Hints, TopologyHint, mask_of
from kubeallot.topology.lscpu import parse_lscpu
from kubeallot.topology.machine import PluginDevice
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.outcome import Admission
from tests.topology.nodes import (
    GI,
    GPU,
    HYBRID,
    STATIC_CPU,
    STATIC_MEMORY,
    TWO_NODES,
    block,
    container,
    cpus,
    format_lscpu,
    managers,
    pod,
    policy,
    run,
)

STATIC = STATIC_CPU | STATIC_MEMORY
CPU_WARNING = "CPU Manager static policy does not support pod-level resources"
MEMORY_WARNING = "Memory Manager static policy does not support pod-level resources"
SHARED = {"requests": {"cpu": 4, "memory": "4Gi"}, "limits": {"cpu": 4, "memory": "4Gi"}}


class Provider:
    def __init__(self, *hints, refusal=None):
        self._hints, self._refusal = hints, refusal
        self.asked, self.allocated = [], []

    def hints(self, pod, container):
        self.asked.append(container and container.name)
        return self._hints

    def allocate(self, pod, container, affinity):
        self.allocated.append((container.name, affinity))
        return self._refusal


class CountingStore(MemoryStore):
    def __init__(self, states=()):
        super().__init__(states)
        self.is_full, self.written = False, []

    def save(self, state):
        if self.is_full:
            raise StoreError("no space left on device")
        self.written.append(type(state))
        super().save(state)


@pytest.mark.parametrize(
    ("kubelet", "resources", "warnings"),
    [
        (STATIC, SHARED, (CPU_WARNING, MEMORY_WARNING)),
        (STATIC | policy("single-numa-node", "pod"), SHARED, (CPU_WARNING, MEMORY_WARNING)),
        (STATIC, {"requests": SHARED["requests"]}, (CPU_WARNING,)),
        (STATIC_MEMORY, SHARED, (MEMORY_WARNING,)),
        ({}, SHARED, ()),
    ],
)
def test_pod_level_resources_warn_once_a_manager_and_cost_no_container_its_devices(
    kubelet, resources, warnings
):
    node = managers(kubelet, gpus=[0, 0])
    admission = node.admit(pod("a", container(2, gpus=1), container(2, gpus=1), resources=resources), ())
    assert (admission.refusal, admission.warnings) == (None, warnings)
    assert [(pins.cpus, pins.memory_nodes, pins.devices[GPU]) for pins in node.assignments("a").values()] == [
        (frozenset(), {}, (PluginDevice("gpu0", 0),)),
        (frozenset(), {}, (PluginDevice("gpu1", 0),)),
    ]


def test_errors_are_gathered_and_the_first_that_is_no_warning_rejects():
    node = managers(STATIC)
    first, second = Provider(refusal=Refusal("First", "")), Provider(refusal=Refusal("Second", ""))
    node.add_hint_provider(first)
    node.add_hint_provider(second)
    admission = node.admit(pod("a", container(2), container(2), resources=SHARED), ())
    assert (admission.refusal.reason, admission.warnings) == ("First", ())
    assert second.allocated == [("c0", TopologyHint())]


def test_with_the_gate_off_the_first_error_ends_the_allocation():
    node, later = managers(STATIC | {"featureGates": {"PodLevelResources": False}}, gpus=[0]), Provider()
    node.add_hint_provider(later)
    refusal = node.admit(pod("a", container(2, gpus=2), resources=SHARED), ()).refusal
    assert refusal.figures == {"resource": GPU, "requested": 2, "available": 1}
    assert (later.allocated, node.assignments("a")) == ([], {})
    assert node.admit(pod("b", container(2), resources=SHARED), ()) == Admission()


@pytest.mark.parametrize(("scope", "asked"), [("container", ["c0", "c1"]), ("pod", [None])])
def test_an_added_provider_steers_the_others(scope, asked):
    second_node = frozenset([mask_of([1])])
    node, provider = (
        managers(STATIC | policy("restricted", scope)),
        Provider(Hints("nic", second_node, second_node)),
    )
    node.add_hint_provider(provider)
    node.admit(pod("a", container(2), container("500m")), ())
    assert (cpus(node, "a"), node.assignments("a")["c1"].memory_nodes) == ("4,12", {"memory": (1,)})
    assert provider.asked == asked
    assert provider.allocated == [("c0", TopologyHint(2, True)), ("c1", TopologyHint(2, True))]


def test_a_provider_with_nothing_to_offer_rejects_even_without_other_managers():
    node = managers(policy("restricted"))
    node.add_hint_provider(Provider(Hints("nic")))
    assert node.admit(pod("a", container(1)), ()).refusal.reason == "TopologyAffinityError"


def test_the_states_are_written_at_start_and_then_only_when_they_change():
    store = CountingStore()
    node = managers(STATIC_CPU, store=store)
    assert store.written == [CpuState, MemoryState, DeviceState]
    run(node, pod("shared", container("500m")))
    run(node, pod("a", container(2)))
    managers(STATIC_CPU, store=store)
    assert store.written[3:] == [CpuState]
    assert store.load(CpuState).assignments == {"a": {"c0": {1, 9}}}


def test_a_failed_write_is_reported_and_the_next_catches_up():
    store, faults = CountingStore(), []
    node = managers(STATIC, store=store, on_fault=faults.append)
    store.is_full = True
    assert node.admit(pod("a", container(2)), ()).refusal is None
    assert [str(fault) for fault in faults] == ["no space left on device"] * 2
    store.is_full = False
    node.admit(pod("b", container(1, burstable=True)), ["a"])
    assert (store.load(CpuState), store.load(MemoryState)) == node.states()[:2]
    assert list(store.load(MemoryState).assignments) == ["a"]


def test_stale_entries_stay_until_the_next_admission():
    before = managers(STATIC, gpus=[0])
    run(before, pod("gone", container(2, gpus=1)))
    run(before, pod("a", container(2), container(2)), ["gone"])
    node = managers(STATIC, gpus=[0], store=MemoryStore(before.states()))
    assert node.assignments("gone") == before.assignments("gone") != {}
    node.admit(pod("a", container(2)), ())
    assert (node.assignments("gone"), node.assignments("a")) == ({}, {"c0": before.assignments("a")["c0"]})


def test_releasing_a_pod_restores_the_empty_states():
    node = managers(STATIC, gpus=[0, 1])
    empty = node.states()
    node.admit(pod("a", container(2, "20Gi", gpus=1), init=[container(6, "25Gi", gpus=2)]), ())
    assert all(state != before for state, before in zip(node.states(), empty, strict=True))
    node.release_pod("a")
    assert node.states() == empty


def test_a_released_pods_memory_stays_in_the_store_until_the_next_admission():
    store = MemoryStore()
    node = managers(STATIC, store=store)
    run(node, pod("a", container(2)))
    node.release_pod("a")
    assert (store.load(CpuState).assignments, list(store.load(MemoryState).assignments)) == ({}, ["a"])
    run(node, pod("b", container(1, burstable=True)))
    assert store.load(MemoryState).assignments == {}


def test_a_copy_touches_neither_the_original_nor_its_store():
    store = CountingStore()
    node = managers(STATIC, gpus=[0, 1], store=store)
    run(node, pod("a", container(2, gpus=1)))
    states, written = node.states(), list(store.written)
    twin = node.copy()
    twin.add_hint_provider(provider := Provider())
    run(twin, pod("b", container(2, gpus=2), init=[container(4)]))
    assert (twin.assignments("a"), cpus(twin, "b")) == ({}, "1,9")
    assert (node.states(), store.written) == (states, written)
    run(node, pod("c", container(1)))
    assert len(provider.allocated) == 2


def test_init_memory_goes_when_the_next_container_starts_but_not_its_cpus():
    node = managers(STATIC)
    node.admit(pod("a", container(1), init=[container(4, "8Gi"), container(1, sidecar=True)]), ())
    node.container_started("a", "i0")
    assert node.assignments("a")["i0"].memory_nodes == {"memory": (0,)}
    node.container_started("a", "c0")
    assert (node.assignments("a")["i0"].memory_nodes, cpus(node, "a", "i0")) == ({}, "1-2,9-10")
    assert node.states()[1].numa_nodes[0].tables["memory"].reserved == 2 * GI


def test_devices_go_by_mask_then_other_nodes_then_no_node():
    node = managers(
        STATIC_CPU | policy("best-effort") | {"reservedSystemCPUs": "0-3,8-11"}, gpus=[None, 0, 1, 1]
    )
    run(node, pod("a", container(1, gpus=1)))
    run(node, pod("b", container(1, gpus=1)), ["a"])
    run(node, pod("c", container(1, gpus=1)), ["a", "b"])
    run(node, pod("d", container(1, gpus=1)), ["a", "b", "c"])
    assert [node.assignments(uid)["c0"].devices[GPU][0].id for uid in "abcd"] == [
        "gpu2",
        "gpu3",
        "gpu1",
        "gpu0",
    ]


def test_devices_on_no_node_give_no_hints():
    node = managers(STATIC_CPU | policy("single-numa-node"), gpus=[None])
    assert run(node, pod("a", container(1, gpus=1))).refusal is None
    admission = run(node, pod("b", container(1, gpus=1)), ["a"])
    assert admission.refusal.reason == "UnexpectedAdmissionError"


def test_a_plugin_without_devices_and_a_changed_request_are_refused():
    assert (
        "no healthy devices present"
        in run(managers({}, gpus=[]), pod("a", container(1, gpus=1))).refusal.message
    )
    node = managers({}, gpus=[0, 0])
    run(node, pod("a", container(1, gpus=1)))
    assert (
        f'request for resource "{GPU}" from 1 to 2'
        in run(node, pod("a", container(1, gpus=2))).refusal.message
    )


def test_devices_known_only_from_the_checkpoint_are_counted_but_not_aligned():
    before = managers(policy("single-numa-node"), gpus=[0, 1])
    run(before, pod("a", container(1, gpus=1)))
    node = managers(policy("single-numa-node"), store=MemoryStore(before.states()))
    assert (before.assumptions, [GPU in line for line in node.assumptions]) == ([], [True])
    assert run(node, pod("b", container(1, gpus=2)), ["a"]).refusal.figures["available"] == 1
    assert run(node, pod("c", container(1, gpus=1)), ["a"]).refusal is None


def test_with_lscpu_alone_memory_comes_from_the_checkpoint_and_distances_are_assumed():
    kubelet = (
        STATIC | policy("best-effort") | {"topologyManagerPolicyOptions": {"prefer-closest-numa-nodes": "1"}}
    )
    with_memory_only_node = {"lscpu": format_lscpu(block({}).machine), "numa": [{"memory": "16Gi"}] * 3}
    full, described = managers(kubelet, with_memory_only_node), block(kubelet)
    run(full, pod("a", container("500m", "20Gi")))
    arguments = parse_lscpu(with_memory_only_node["lscpu"]), described.config, Release.of()
    node = ResourceManagers(*arguments, store=MemoryStore(full.states()))
    for each in (full, node):
        run(each, pod("b", container(2, "12Gi")), ["a"])
    assert node.states() == full.states()
    assert node.assumptions == ["The distances between NUMA nodes are unknown; they are taken to be equal."]
    with pytest.raises(InputError, match="needs each NUMA node's memory"):
        ResourceManagers(*arguments)


def test_numa_ids_may_have_gaps():
    rows = "".join(f"{cpu},{cpu},{cpu // 2},{cpu // 2 * 250}\n" for cpu in range(4))
    machine = {"lscpu": "# CPU,Core,Socket,Node\n" + rows, "memory": "8Gi"}
    node = managers(STATIC | policy("best-effort"), machine)
    run(node, pod("a", container(2)))
    assert (cpus(node, "a"), node.assignments("a")["c0"].memory_nodes) == ("2-3", {"memory": (250,)})


def test_a_running_kubelet_may_hold_a_state_that_it_would_not_start_on():
    node = managers(STATIC_CPU, HYBRID)
    run(node, pod("a", container(4)))
    with pytest.raises(InputError, match=r"^cpu_manager_state: not all reserved cpus"):
        managers(STATIC_CPU, HYBRID, store=MemoryStore(node.states()))
    assert (
        managers(STATIC_CPU, HYBRID, store=MemoryStore(node.states()), is_running=True).states()
        == node.states()
    )
    other_machine = replace(node.states()[0], shared_cpus=frozenset(range(40, 50)))
    with pytest.raises(InputError, match="doesn't match with CPUs in state"):
        managers(STATIC_CPU, TWO_NODES, store=MemoryStore([other_machine]), is_running=True)
