"""Checks whether the kubelet accepts its configuration, which it does before it reads any state file.

Whatever is unknown of the hardware is taken to be ample. A refusal therefore holds for any such machine.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import MEMORY
from kubeallot.api.quantity import Quantity
from kubeallot.checkpoint.states import MemoryState, State
from kubeallot.questions.checkpoint.findings import CheckpointFinding, FindingSeverity
from kubeallot.questions.checkpoint.node_context import NodeContext
from kubeallot.questions.checkpoint.stand_ins import flat_machine
from kubeallot.topology.allocatable import listed_reserved_cpus, node_reservation
from kubeallot.topology.hints import check_node_count
from kubeallot.topology.machine import Machine, NumaNode
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.memory_accounts import nodes_with_memory
from kubeallot.topology.memory_policy import empty_accounts, memory_is_static, reserved_memory

CONFIGURATION_REFUSED = "ConfigurationRefused"
_AMPLE_CPUS = frozenset(range(1024))
_AMPLE_BYTES = 1 << 50


def configuration_refusal(states: Sequence[State], known: NodeContext) -> CheckpointFinding | None:
    """Raises InputError for a machine with more NUMA nodes than are modelled."""
    for state in states:
        if isinstance(state, MemoryState):
            check_node_count(nodes_with_memory(state.numa_nodes), "machineState")
    machine, config = known.machine, known.config
    if config is None:
        return None
    if machine:
        check_node_count({cpu.numa_node for cpu in machine.cpus}, "the hardware")
        if config.memory_manager_policy == "Static":
            check_node_count([node.id for node in machine.numa_nodes if node.memory], "the hardware")
    try:
        reserved_memory(config)
        if memory_is_static(config) and not (machine and machine.knows_memory):
            _check_reserved_memory(config)
            config = replace(config, memory_manager_policy="None")
        machine = machine or flat_machine(_AMPLE_CPUS | listed_reserved_cpus(config))
        ResourceManagers(machine, config, known.release)
    except InputError as error:
        message = f"the kubelet refuses its configuration: {error}"
        cause = "a change of the configuration or of the hardware; repairing a state file does not help"
        return CheckpointFinding(FindingSeverity.FATAL, CONFIGURATION_REFUSED, message, cause, error.problem)
    return None


def _check_reserved_memory(config: KubeletConfig) -> None:
    """Run the Static policy's checks on a machine that has every NUMA node that the configuration names."""
    numbers = sorted({0, *reserved_memory(config)})
    if _withholds_a_percentage(config):
        # The sum that reservedMemory must have depends on the machine's memory. Any sum may be right but 0.
        if not config.reserved_memory:
            raise InputError("the Static policy needs reserved memory", field="reservedMemory")
        return
    empty_accounts(Machine((), tuple(NumaNode(number, _AMPLE_BYTES) for number in numbers)), config)


def _withholds_a_percentage(config: KubeletConfig) -> bool:
    small, large = ({MEMORY: Quantity.of_bytes(size)} for size in (0, _AMPLE_BYTES))
    return node_reservation(small, config) != node_reservation(large, config)
