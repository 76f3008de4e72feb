"""The facts from which an answer can be explained."""

from kubeallot.checkpoint.store import MemoryStore
from kubeallot.topology.outcome import Admission, Demand
from tests.topology.nodes import (
    GI,
    GPU,
    HYBRID,
    STATIC_CPU,
    STATIC_MEMORY,
    container,
    managers,
    options,
    pod,
    policy,
    run,
)

STATIC = STATIC_CPU | STATIC_MEMORY


def test_facts_tell_what_each_node_has():
    node = managers(STATIC | policy("single-numa-node"), gpus=[0, 1])
    run(node, pod("a", container(4, "2Gi")))
    run(node, pod("b", container(4, "10Gi", gpus=1)), ["a"])
    facts = run(node, pod("c", container("500m"), container(5, gpus=1)), ["a", "b"]).facts
    assert facts.container == "c1"
    assert facts.demands == (
        Demand(GPU, 1, {0: 1, 1: 0}, 1),
        Demand("cpu", 5, {0: 3, 1: 4}, 1),
        Demand("memory", GI, {0: 12 * GI, 1: 6 * GI}, 1),
    )


def test_facts_of_a_pod_that_cannot_be_aligned_as_a_whole():
    facts = run(
        managers(STATIC_CPU | policy("single-numa-node", "pod")), pod("a", container(5), container(5))
    ).facts
    assert (facts.container, facts.demands) == ("", (Demand("cpu", 10, {0: 7, 1: 8}, 2),))


def test_facts_name_the_init_container_that_tied_the_pod():
    node = managers(STATIC_CPU | policy("single-numa-node"), gpus=[0, 1, 1])
    facts = run(node, pod("a", container(8, gpus=2), init=[container(1, gpus=1)])).facts
    assert facts.demands == (
        Demand(GPU, 2, {0: 1, 1: 2}, 1, {"i0": (0,)}),
        Demand("cpu", 8, {0: 7, 1: 8}, 1, {"i0": (0,)}),
    )


def test_facts_name_leaked_cpus_also_of_a_resumed_pod():
    leaking, large = pod("a", container(2), init=[container(6)]), pod("b", container(12))
    node = managers(STATIC_CPU)
    run(node, leaking)
    restored = managers(STATIC_CPU, store=MemoryStore(node.states()))
    restored.resume([leaking])
    for each in (node, restored):
        assert run(each, large, ["a"]).facts.leaked_cpus == {"a": {2, 3, 10, 11}}
    assert run(node, pod("c", container(16))).facts.leaked_cpus == {}


def test_facts_name_the_memory_group_in_the_way():
    node = managers(STATIC | policy("restricted"))
    run(node, pod("a", container("500m")))
    admission = run(node, pod("b", container(10, "20Gi")), ["a"])
    assert "preferred hint violates NUMA node allocation" in admission.refusal.message
    assert (admission.facts.chosen_nodes, admission.facts.memory_groups) == ((0, 1), {(0,): ("a",)})
    assert admission.facts.demands[0] == Demand("cpu", 10, {0: 7, 1: 8}, 2)


def test_facts_tell_an_odd_count_from_a_shortage_of_cores():
    node = managers(STATIC_CPU | options("full-pcpus-only"))
    assert [run(node, pod("a", container(count))).facts.missed_multiple for count in (3, 16)] == [2, None]


def test_facts_tell_of_reserved_and_assigned_cpus_handed_out_on_hybrid_cores():
    node = managers(STATIC_CPU, HYBRID)
    assert run(node, pod("a", container(4))).facts.reserved_cpus_taken == {0}
    node = managers(STATIC_CPU | {"reservedSystemCPUs": "4-5"}, HYBRID)
    assert run(node, pod("a", container(1))) == Admission()
    assert run(node, pod("b", container(2)), ["a"]).facts.assigned_cpus_taken == {0}
