"""The checks that the kubelet makes of its CPU and memory checkpoints when it starts.

A configuration that the kubelet would refuse raises InputError; the faults of a state are returned.
"""

from collections.abc import Iterator
from enum import StrEnum, auto

import msgspec

from kubeallot.api.cpuset import format_cpus
from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import CpuState, MemoryState, NumaMemory
from kubeallot.topology.cpu_policy import StaticCpuPolicy, cpu_policy
from kubeallot.topology.hints import check_node_count
from kubeallot.topology.machine import Machine
from kubeallot.topology.memory_accounts import Accounts, charged, emptied, nodes_with_memory, table
from kubeallot.topology.memory_policy import empty_accounts, memory_is_static, reserved_memory


class FaultKind(StrEnum):
    OTHER_POLICY = auto()
    NO_SHARED_CPUS = auto()
    RESERVED_CPUS_NOT_SHARED = auto()
    RESERVED_CPUS_SHARED = auto()
    PINNED_CPUS_SHARED = auto()
    OTHER_CPUS = auto()
    NO_NUMA_NODES = auto()
    UNKNOWN_MEMORY = auto()
    # The NUMA nodes, their memory or its reservation have changed.
    OTHER_MEMORY = auto()
    # What the nodes are charged is not what the containers hold.
    UNBALANCED_MEMORY = auto()


class StateFault(msgspec.Struct, frozen=True):
    kind: FaultKind
    # The kubelet's own words.
    message: str
    # The CPUs or NUMA nodes at fault, and the container, where there are any.
    ids: frozenset[int] = frozenset()
    pod_uid: str = ""
    container: str = ""


def reserved_cpus(machine: Machine, config: KubeletConfig, release: Release) -> frozenset[int]:
    """The CPUs that the static policy keeps from pinning; none under the policy `none`."""
    policy = cpu_policy(machine, config, release)
    return policy.reserved if policy else frozenset()


def empty_cpu_state(machine: Machine, config: KubeletConfig, release: Release) -> CpuState:
    policy = cpu_policy(machine, config, release)
    return CpuState("static", policy.idle_shared_cpus) if policy else CpuState("none")


def empty_memory_state(
    machine: Machine, config: KubeletConfig, stored: MemoryState | None = None
) -> MemoryState:
    """The state before any pod. If the machine does not tell its memory, a stored state may."""
    # Only for its checks, which the kubelet makes under any policy.
    reserved_memory(config)
    if not memory_is_static(config):
        return MemoryState("None")
    if machine.knows_memory:
        accounts = empty_accounts(machine, config)
    elif stored and stored.numa_nodes:
        accounts = emptied(stored.numa_nodes)
    else:
        raise InputError(
            "the Static policy needs each NUMA node's memory, which lscpu does not tell",
            field="memoryManagerPolicy",
            hint="add memory_manager_state, cAdvisor's machine info or a node block",
        )
    check_node_count(nodes_with_memory(accounts), "memoryManagerPolicy")
    return MemoryState("Static", accounts)


def cpu_state_faults(
    state: CpuState, machine: Machine, config: KubeletConfig, release: Release
) -> list[StateFault]:
    """In the order of the kubelet's checks; it stops at the first."""
    policy = cpu_policy(machine, config, release)
    configured = "static" if policy else "none"
    if state.policy != configured:
        return [_other_policy(configured, state.policy)]
    if policy is None or not (state.shared_cpus or state.assignments):
        return []
    return list(_static_cpu_faults(state, policy))


def memory_state_faults(state: MemoryState, machine: Machine, config: KubeletConfig) -> list[StateFault]:
    """In the order of the kubelet's checks; it stops at the first."""
    configured = "Static" if memory_is_static(config) else "None"
    if state.policy != configured:
        return [_other_policy(configured, state.policy, "[memorymanager] ")]
    if configured == "None" or not (state.numa_nodes or state.assignments):
        return []
    if not state.numa_nodes:
        message = "[memorymanager] machine state can not be empty when it has memory assignments"
        return [StateFault(FaultKind.NO_NUMA_NODES, message)]
    empty = empty_memory_state(machine, config, state).numa_nodes
    return list(_unknown_memory(state, empty)) or _account_faults(state, empty)


def _other_policy(configured: str, stored: str, prefix: str = "") -> StateFault:
    message = f'{prefix}configured policy "{configured}" differs from state checkpoint policy "{stored}"'
    return StateFault(FaultKind.OTHER_POLICY, message)


def _static_cpu_faults(state: CpuState, policy: StaticCpuPolicy) -> Iterator[StateFault]:
    shared, reserved = state.shared_cpus, policy.reserved
    pool = f'"{format_cpus(shared)}"'
    if not shared:
        yield StateFault(FaultKind.NO_SHARED_CPUS, "default cpuset cannot be empty")
    if policy.options.strict_cpu_reservation:
        if both := reserved & shared:
            message = (
                f'some of strictly reserved cpus: "{format_cpus(both)}" are present in defaultCpuSet: {pool}'
            )
            yield StateFault(FaultKind.RESERVED_CPUS_SHARED, message, both)
    elif reserved - shared:
        message = f'not all reserved cpus: "{format_cpus(reserved)}" are present in defaultCpuSet: {pool}'
        yield StateFault(FaultKind.RESERVED_CPUS_NOT_SHARED, message, reserved - shared)
    known = set(shared)
    for uid, containers in state.assignments.items():
        for name, cpus in containers.items():
            known |= cpus
            if cpus & shared:
                entry = f'pod: {uid}, container: {name} cpuset: "{format_cpus(cpus)}"'
                message = f"{entry} overlaps with default cpuset {pool}"
                yield StateFault(FaultKind.PINNED_CPUS_SHARED, message, cpus & shared, uid, name)
    if differing := policy.idle_shared_cpus ^ known:
        message = (
            f'current set of available CPUs "{format_cpus(policy.idle_shared_cpus)}" '
            f'doesn\'t match with CPUs in state "{format_cpus(known)}"'
        )
        yield StateFault(FaultKind.OTHER_CPUS, message, differing)


def _unknown_memory(state: MemoryState, accounts: Accounts) -> Iterator[StateFault]:
    for uid, containers in state.assignments.items():
        for name, blocks in containers.items():
            for number, resource in [
                (number, each.resource) for each in blocks for number in each.numa_nodes
            ]:
                if number not in accounts:
                    lacking = "the NUMA that does not exist"
                elif resource not in accounts[number].tables:
                    lacking = "memory resource that does not exist"
                else:
                    continue
                message = (
                    f"[memorymanager] (pod: {uid}, container: {name}) the memory assignment uses {lacking}"
                )
                yield StateFault(FaultKind.UNKNOWN_MEMORY, message, frozenset([number]), uid, name)
                break


def _account_faults(state: MemoryState, empty: Accounts) -> list[StateFault]:
    message = "[memorymanager] the expected machine state is different from the real one"
    stored = emptied(state.numa_nodes)
    if changed := frozenset(
        number for number in {*empty, *stored} if empty.get(number) != stored.get(number)
    ):
        return [StateFault(FaultKind.OTHER_MEMORY, message, changed)]
    expected = empty
    for containers in state.assignments.values():
        for blocks in containers.values():
            for block in blocks:
                expected = charged(expected, block, block.size)
    unbalanced = frozenset(
        number
        for number, node in state.numa_nodes.items()
        if _usage(node, state.numa_nodes) != _usage(expected[number], expected)
    )
    return [StateFault(FaultKind.UNBALANCED_MEMORY, message, unbalanced)] if unbalanced else []


def _usage(node: NumaMemory, accounts: Accounts) -> object:
    """Bytes are compared for a group as a whole, since their split depends on the order of the pods."""
    group = [accounts[number] for number in node.group if number in accounts]
    totals = {
        kind: (
            sum(table(each, kind).free for each in group),
            sum(table(each, kind).reserved for each in group),
        )
        for kind in node.tables
    }
    return node.block_count, sorted(node.group), totals
