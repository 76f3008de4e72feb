"""The static CPU policy's fixed parts: its options, its reserved CPUs, and how it chooses CPUs."""

from collections.abc import Set

from kubeallot.api.cpuset import format_cpus
from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import CPU
from kubeallot.api.release import Release
from kubeallot.topology.alignment import SINGLE_NUMA_NODE
from kubeallot.topology.allocatable import daemon_reservation, listed_reserved_cpus
from kubeallot.topology.cpu_distribution import distribute
from kubeallot.topology.cpu_layout import CpuLayout, layout_of
from kubeallot.topology.cpu_packing import pack
from kubeallot.topology.hints import check_node_count
from kubeallot.topology.machine import Machine
from kubeallot.topology.options import CPU_OPTIONS_FIELD, parse_cpu_options
from kubeallot.topology.outcome import AllocationError


class StaticCpuPolicy:
    def __init__(self, machine: Machine, config: KubeletConfig, release: Release) -> None:
        count = _reserved_count(config)
        self.layout = layout_of(machine.cpus)
        self.options = parse_cpu_options(config.cpu_manager_policy_options, release)
        if self.options.align_by_socket:
            _check_socket_alignment(self.layout, config)
        if self.options.distribute_cpus_across_numa:
            check_node_count(list(self.layout.nodes.cpus_of), CPU_OPTIONS_FIELD)
        self.reserved = listed_reserved_cpus(config) or self._reserve(count)

    @property
    def idle_shared_cpus(self) -> frozenset[int]:
        """The shared pool while nothing is pinned."""
        return self.layout.cpus - self.reserved if self.options.strict_cpu_reservation else self.layout.cpus

    def choose(self, pool: Set[int], need: int) -> frozenset[int]:
        if need > len(pool):
            raise AllocationError(
                f"not enough cpus available to satisfy request: requested={need}, available={len(pool)}",
                resource=CPU,
                requested=need,
                available=len(pool),
            )
        if self.options.distribute_cpus_across_numa:
            group = self.layout.threads_per_core if self.options.full_pcpus_only else 1
            return distribute(self.layout, pool, need, group)
        return pack(
            self.layout,
            pool,
            need,
            by_cache=self.options.prefer_align_cpus_by_uncorecache,
            across_cores=self.options.distribute_cpus_across_cores,
        )

    def _reserve(self, count: int) -> frozenset[int]:
        try:
            return self.choose(self.layout.cpus, count)
        except AllocationError:
            problem = f"unable to reserve the required amount of CPUs (size of  did not equal {count})"
            raise InputError(
                f"[cpumanager] {problem}",
                field="kubeReserved",
                hint=f"the machine has {len(self.layout.cpus)} CPUs",
            ) from None


def cpu_policy(machine: Machine, config: KubeletConfig, release: Release) -> StaticCpuPolicy | None:
    """None for the policy `none`. Raises InputError for a configuration that the kubelet refuses."""
    listed = listed_reserved_cpus(config)
    if listed and not listed <= (online := {cpu.id for cpu in machine.cpus}):
        problem = (
            f"reserved-cpus: {format_cpus(listed)} is not a subset of online-cpus: {format_cpus(online)}"
        )
        raise InputError(problem, field="reservedSystemCPUs")
    name = config.cpu_manager_policy or "none"
    if name == "static":
        return StaticCpuPolicy(machine, config, release)
    if name != "none":
        raise InputError(f'unknown policy: "{name}"', field="cpuManagerPolicy", hint="known: none, static")
    if options := sorted(config.cpu_manager_policy_options.items()):
        printed = " ".join(f"{option}:{value}" for option, value in options)
        raise InputError(f"None policy: received unsupported options=map[{printed}]", field=CPU_OPTIONS_FIELD)
    return None


def _reserved_count(config: KubeletConfig) -> int:
    amount = daemon_reservation(config).get(CPU)
    if amount:
        return amount.value
    problem = "[cpumanager] unable to determine reserved CPU resources for static policy"
    hint = "set reservedSystemCPUs, or cpu in kubeReserved or systemReserved"
    raise InputError(problem, field="cpuManagerPolicy", hint=hint)


def _check_socket_alignment(layout: CpuLayout, config: KubeletConfig) -> None:
    if config.topology_manager_policy == SINGLE_NUMA_NODE:
        # The kubelet's own spelling.
        problem = (
            f"Topolgy manager {SINGLE_NUMA_NODE} policy is incompatible "
            "with CPUManager align-by-socket policy option"
        )
        raise InputError(problem, field=CPU_OPTIONS_FIELD)
    if len(layout.sockets) > len(layout.nodes):
        problem = (
            "Align by socket is not compatible with hardware "
            "where number of sockets are more than number of NUMA"
        )
        raise InputError(problem, field=CPU_OPTIONS_FIELD)
