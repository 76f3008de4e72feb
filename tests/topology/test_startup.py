"""Configurations and states with which the kubelet does not start."""

import pytest
from msgspec.structs import replace

from kubeallot.api.cpuset import format_cpus, parse_cpus
from kubeallot.api.errors import InputError
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import CpuState, MemoryBlock, MemoryState
from kubeallot.topology.startup import (
    FaultKind,
    cpu_state_faults,
    empty_cpu_state,
    empty_memory_state,
    memory_state_faults,
    reserved_cpus,
)
from tests.topology.nodes import (
    GI,
    STATIC_CPU,
    STATIC_MEMORY,
    TWO_NODES,
    block,
    container,
    managers,
    options,
    pod,
    policy,
    run,
)

RELEASE = Release.of("1.34")
BY_COUNT = {"cpuManagerPolicy": "static"}
ONE_GI = {"memory": "1Gi"}


def reserving(*entries):
    return {"reservedMemory": [{"numaNode": node, "limits": limits} for node, limits in entries]}


def topology_option(name, value):
    return policy("restricted") | {"topologyManagerPolicyOptions": {name: value}}


def with_nodes(count):
    return {"cpus": 2 * count, "numaNodes": count, "memory": f"{4 * count}Gi"}


# The messages are those of kubelet 1.34.3.
@pytest.mark.parametrize(
    ("kubelet", "message"),
    [
        (BY_COUNT, "[cpumanager] unable to determine reserved CPU resources for static policy"),
        (BY_COUNT | {"kubeReserved": {"cpu": 0}}, "unable to determine reserved CPU resources"),
        (BY_COUNT | {"kubeReserved": {"cpu": 17}}, "required amount of CPUs (size of  did not equal 17)"),
        ({"reservedSystemCPUs": "0,99"}, "reserved-cpus: 0,99 is not a subset of online-cpus: 0-15"),
        ({"kubeReserved": {"cpu": 17}}, 'invalid Node Allocatable configuration. Resource "cpu" has a'),
        ({"systemReserved": {"memory": "100Gi"}}, 'Resource "memory" has a reservation of'),
        ({"kubeReserved": {"hugepages-1Gi": "1Gi"}}, 'cannot reserve "hugepages-1Gi" resource'),
        ({"cpuManagerPolicy": "Static"}, 'cpuManagerPolicy: unknown policy: "Static"'),
        (options("full-pcpus-only"), "None policy: received unsupported options=map[full-pcpus-only:true]"),
        (STATIC_CPU | options("fast"), 'unknown CPU Manager Policy option: "fast"'),
        (
            STATIC_CPU | {"cpuManagerPolicyOptions": {"full-pcpus-only": "yes"}},
            'bad value for option "full-pcpus-only": strconv.ParseBool: parsing "yes": invalid syntax',
        ),
        (
            STATIC_CPU | options("align-by-socket") | {"featureGates": {}},
            'CPU Manager Policy Alpha-level Options not enabled, but option "align-by-socket" provided',
        ),
        (
            STATIC_CPU | options("distribute-cpus-across-cores", "full-pcpus-only"),
            "options full-pcpus-only and distribute-cpus-across-cores can not be used at the same time",
        ),
        (
            STATIC_CPU | options("prefer-align-cpus-by-uncorecache", "distribute-cpus-across-numa"),
            "options prefer-align-cpus-by-uncorecache and distribute-cpus-across-numa can not be used",
        ),
        (
            STATIC_CPU | options("align-by-socket") | policy("single-numa-node"),
            "single-numa-node policy is incompatible with CPUManager align-by-socket policy option",
        ),
        (policy("strict"), '"strict" must be one of: ["none" "best-effort" "restricted" "single-numa-node"]'),
        (policy("none", "node"), '"node" must be one of: "container", or "pod"'),
        (topology_option("fast", "true"), 'unknown Topology Manager Policy option: "fast"'),
        (topology_option("max-allowable-numa-nodes", "4"), "should not be less than 8"),
        (topology_option("max-allowable-numa-nodes", "many"), "unable to convert policy option to integer"),
        (
            topology_option("max-allowable-numa-nodes", "9")
            | {"featureGates": {"TopologyManagerPolicyBetaOptions": False}},
            "topology manager policy beta-level options not enabled",
        ),
        ({"memoryManagerPolicy": "static"}, 'memoryManagerPolicy: unknown policy: "static"'),
        (
            STATIC_MEMORY | reserving(),
            'the total amount "0" of type "memory" is not equal to the value "1Gi"',
        ),
        (STATIC_MEMORY | reserving((0, ONE_GI | {"hugepages-1Gi": "1Gi"})), '"1Gi" of type "hugepages-1Gi"'),
        (STATIC_MEMORY | reserving((5, ONE_GI)), "references a NUMA node 5 that does not exist"),
        (STATIC_MEMORY | reserving() | {"evictionHard": {}}, "you should specify the system reserved memory"),
        (reserving((0, ONE_GI), (0, ONE_GI)), 'has a duplicate value for NUMA node 0 and resource "memory"'),
        (reserving((0, {"memory": 0})), 'may not be zero for NUMA node 0 and resource "memory"'),
        (reserving((0, {"cpu": 1})), 'the limit type "cpu" for NUMA node 0 is not supported'),
    ],
)
def test_a_configuration_is_refused_with_the_kubelets_reason(kubelet, message):
    with pytest.raises(InputError) as refusal:
        managers(kubelet)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("kubelet", "machine", "message"),
    [
        (STATIC_CPU | options("align-by-socket"), TWO_NODES | {"numaNodes": 1}, "sockets are more than"),
        (policy("restricted"), with_nodes(9), "unsupported on machines with more than 8 NUMA Nodes"),
        (STATIC_CPU | topology_option("max-allowable-numa-nodes", "64"), with_nodes(21), "modelled up to 20"),
        (
            STATIC_MEMORY,
            {"cpus": 4, "numaNodes": 4, "memory": "2Gi"},
            "NUMA node 0 has less memory than is reserved",
        ),
        (STATIC_MEMORY, with_nodes(21), "memoryManagerPolicy: .* modelled up to 20"),
        (STATIC_CPU | options("distribute-cpus-across-numa"), with_nodes(21), "modelled up to 20"),
    ],
)
def test_a_configuration_may_not_suit_the_machine(kubelet, machine, message):
    with pytest.raises(InputError, match=message):
        managers(kubelet, machine)


def test_the_policy_none_reads_no_topology_option_and_knows_no_limit_of_nodes():
    node = managers(STATIC_CPU | topology_option("fast", "true") | policy("none"), with_nodes(64))
    assert run(node, pod("a", container(100))).refusal is None


@pytest.mark.parametrize(
    ("option", "last_beta", "first_stable"),
    [("strict-cpu-reservation", "1.34", "1.35"), ("prefer-align-cpus-by-uncorecache", "1.35", "1.36")],
)
def test_an_option_needs_the_beta_gate_until_it_is_stable(option, last_beta, first_stable):
    kubelet = STATIC_CPU | options(option) | {"featureGates": {"CPUManagerPolicyBetaOptions": False}}
    managers(kubelet, version=first_stable)
    with pytest.raises(InputError, match="Beta-level Options not enabled"):
        managers(kubelet, version=last_beta)


@pytest.mark.parametrize(
    ("kubelet", "reserved", "shared"),
    [
        ({"reservedSystemCPUs": "0"}, "", ""),
        (STATIC_CPU | {"kubeReserved": {"cpu": 4}}, "0", "0-15"),
        (BY_COUNT | {"kubeReserved": {"cpu": "1500m"}, "systemReserved": {"cpu": "600m"}}, "0-1,8", "0-15"),
        (BY_COUNT | {"kubeReserved": {"cpu": 2}} | options("distribute-cpus-across-cores"), "0-1", "0-15"),
        (STATIC_CPU | options("strict-cpu-reservation"), "0", "1-15"),
    ],
)
def test_reserved_and_shared_cpus_of_an_empty_node(kubelet, reserved, shared):
    node = block(kubelet)
    arguments = node.machine, node.config, Release.of("1.34", node.config.feature_gates)
    assert format_cpus(reserved_cpus(*arguments)) == reserved
    assert format_cpus(empty_cpu_state(*arguments).shared_cpus) == shared


def cpu_state(shared, pinned=""):
    return CpuState("static", parse_cpus(shared), {"uid": {"app": parse_cpus(pinned)}} if pinned else {})


@pytest.mark.parametrize(
    ("state", "kubelet", "first_message"),
    [
        (cpu_state(""), STATIC_CPU, None),
        (cpu_state("0-13", "14-15"), STATIC_CPU, None),
        (CpuState("none"), {}, None),
        (cpu_state("0-15"), {}, 'configured policy "none" differs from state checkpoint policy "static"'),
        (cpu_state("", "0-15"), STATIC_CPU, "default cpuset cannot be empty"),
        (
            cpu_state("2-15", "0-1"),
            STATIC_CPU,
            'not all reserved cpus: "0" are present in defaultCpuSet: "2-15"',
        ),
        (
            cpu_state("0-15"),
            STATIC_CPU | options("strict-cpu-reservation"),
            'some of strictly reserved cpus: "0" are present in defaultCpuSet: "0-15"',
        ),
        (
            cpu_state("0-14", "14-15"),
            STATIC_CPU,
            'pod: uid, container: app cpuset: "14-15" overlaps with default cpuset "0-14"',
        ),
        (
            cpu_state("0-7"),
            STATIC_CPU,
            'current set of available CPUs "0-15" doesn\'t match with CPUs in state "0-7"',
        ),
    ],
)
def test_cpu_state_faults(state, kubelet, first_message):
    node = block(kubelet)
    faults = cpu_state_faults(state, node.machine, node.config, RELEASE)
    assert (faults[0].message if faults else None) == first_message


def memory_faults(state, kubelet=STATIC_MEMORY, machine=TWO_NODES):
    node = block(kubelet, machine)
    return [(fault.kind, set(fault.ids)) for fault in memory_state_faults(state, node.machine, node.config)]


def test_a_groups_memory_may_be_split_in_any_way():
    node = managers(STATIC_MEMORY)
    run(node, pod("a", container(1, "20Gi")))
    run(node, pod("b", container(1, "4Gi")), ["a"])
    node.release_pod("b")
    state = node.states()[1]
    assert [each.tables["memory"].reserved // GI for each in state.numa_nodes.values()] == [11, 9]
    assert memory_faults(state) == []


def test_memory_state_faults():
    node = block(STATIC_MEMORY)
    empty = empty_memory_state(node.machine, node.config)

    def holding(numa_node, resource):
        return replace(empty, assignments={"uid": {"app": (MemoryBlock((numa_node,), resource, GI),)}})

    assert memory_faults(empty) == memory_faults(MemoryState("Static")) == []
    assert memory_faults(empty, {}) == [(FaultKind.OTHER_POLICY, set())]
    assert memory_faults(replace(holding(0, "memory"), numa_nodes={})) == [(FaultKind.NO_NUMA_NODES, set())]
    assert memory_faults(holding(2, "memory")) == [(FaultKind.UNKNOWN_MEMORY, {2})]
    assert memory_faults(holding(0, "hugepages-32Mi")) == [(FaultKind.UNKNOWN_MEMORY, {0})]
    assert memory_faults(holding(1, "memory")) == [(FaultKind.UNBALANCED_MEMORY, {1})]
    assert memory_faults(empty, STATIC_MEMORY | reserving((1, ONE_GI))) == [(FaultKind.OTHER_MEMORY, {0, 1})]
    shrunk = {"sockets": 2, "cpus": 16, "numa": [{"memory": "16Gi"}, {"memory": "15Gi"}]}
    assert memory_faults(empty, machine=shrunk) == [(FaultKind.OTHER_MEMORY, {1})]
