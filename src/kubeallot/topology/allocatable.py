"""A node's capacity, and what the kubelet's reservations leave of it for pods."""

import re
import struct

from kubeallot.api.cpuset import parse_cpus
from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import CPU, HUGE_PAGES_PREFIX, MEMORY, ResourceList
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.topology.machine import Machine, PluginDevices

_EVICTION_SIGNALS = {MEMORY: "memory.available", "ephemeral-storage": "nodefs.available"}
_RESERVABLE = (CPU, MEMORY, "ephemeral-storage", "pid")
_DEFAULT_EVICTION = {"memory.available": "100Mi", "nodefs.available": "10%"}
_PERCENTAGE = re.compile(r"([0-9]{1,3}(?:\.[0-9]*)?|\.[0-9]+)%")


def node_capacity(machine: Machine, config: KubeletConfig, devices: PluginDevices) -> ResourceList:
    """As in the Node's status. Memory is left out where the machine does not tell it."""
    cpus = len(machine.cpus)
    pods = min(config.max_pods, config.pods_per_core * cpus) if config.pods_per_core > 0 else config.max_pods
    counts = {CPU: cpus, "pods": pods, **{resource: len(listed) for resource, listed in devices.items()}}
    capacity = {resource: Quantity.of_milli(count * 1000) for resource, count in counts.items()}
    if machine.knows_memory:
        capacity.update(memory_capacity(machine))
    return dict(sorted(capacity.items()))


def memory_capacity(machine: Machine) -> ResourceList:
    """Memory and each size of huge page, over all NUMA nodes."""
    capacity: ResourceList = {}
    for node in machine.numa_nodes:
        for resource, size in {MEMORY: node.memory or 0, **node.huge_pages}.items():
            capacity[resource] = capacity.get(resource, ZERO) + Quantity.of_bytes(size)
    return capacity


def node_allocatable(capacity: ResourceList, config: KubeletConfig) -> ResourceList:
    withheld = node_reservation(capacity, config)
    for resource, amount in capacity.items():
        if resource.startswith(HUGE_PAGES_PREFIX):
            withheld[MEMORY] = withheld.get(MEMORY, ZERO) + amount
    return _less(capacity, withheld)


def check_reservations(machine: Machine, config: KubeletConfig) -> None:
    """The kubelet does not start if more is set aside than the machine has."""
    capacity = node_capacity(machine, config, {})
    for resource, reserved in node_reservation(capacity, config).items():
        if resource in capacity and reserved > capacity[resource]:
            raise InputError(
                f'invalid Node Allocatable configuration. Resource "{resource}" has a reservation of '
                f"{reserved} but capacity of {capacity[resource]}. Expected capacity >= reservation."
            )


def resize_ceiling(capacity: ResourceList, config: KubeletConfig) -> ResourceList:
    """Above this a resize is Infeasible. Unlike allocatable, it keeps huge pages and eviction thresholds."""
    return _less(capacity, daemon_reservation(config))


def node_reservation(capacity: ResourceList, config: KubeletConfig) -> ResourceList:
    """What is set aside for daemons, plus the hard eviction thresholds."""
    reserved = daemon_reservation(config)
    for resource, signal in _EVICTION_SIGNALS.items():
        if resource in capacity:
            threshold = _eviction_threshold(config, signal, capacity[resource])
            reserved[resource] = reserved.get(resource, ZERO) + threshold
    return reserved


def daemon_reservation(config: KubeletConfig) -> ResourceList:
    """`kubeReserved` plus `systemReserved`; the count of `reservedSystemCPUs` replaces their CPU."""
    reserved: ResourceList = {}
    for field, amounts in (
        ("kubeReserved", config.kube_reserved),
        ("systemReserved", config.system_reserved),
    ):
        for resource, amount in amounts.items():
            if resource not in _RESERVABLE:
                raise InputError(f'cannot reserve "{resource}" resource', field=field)
            if amount < ZERO:
                raise InputError(
                    f'resource quantity for "{resource}" cannot be negative: {amount}', field=field
                )
            reserved[resource] = reserved.get(resource, ZERO) + amount
    if listed := listed_reserved_cpus(config):
        reserved[CPU] = Quantity.of_milli(len(listed) * 1000)
    return reserved


def listed_reserved_cpus(config: KubeletConfig) -> frozenset[int]:
    try:
        return parse_cpus(config.reserved_system_cpus)
    except InputError as error:
        raise error.within(field="reservedSystemCPUs") from None


def _less(capacity: ResourceList, withheld: ResourceList) -> ResourceList:
    return {
        resource: max(amount - withheld.get(resource, ZERO), ZERO) for resource, amount in capacity.items()
    }


def _eviction_threshold(config: KubeletConfig, signal: str, capacity: Quantity) -> Quantity:
    thresholds = config.eviction_hard or {}
    if config.eviction_hard is None or config.merge_default_eviction_settings:
        thresholds = _DEFAULT_EVICTION | thresholds
    written = thresholds.get(signal, "0%")
    # The kubelet takes both 0% and 100% to switch the eviction signal off.
    if written in ("0%", "100%"):
        return ZERO
    try:
        return _threshold_amount(signal, written, capacity)
    except InputError as error:
        raise error.within(field=f"evictionHard[{signal}]") from None


def _threshold_amount(signal: str, written: str, capacity: Quantity) -> Quantity:
    if not written.endswith("%"):
        amount = Quantity.parse(written)
        if amount <= ZERO:
            raise InputError(
                f"eviction threshold {signal} must be positive: {amount}", hint="0% switches it off"
            )
        return amount
    percentage = _PERCENTAGE.fullmatch(written)
    if not percentage or float(percentage[1]) > 100:
        raise InputError(f'"{written[:60]}" is not a percentage from 0% to 100%')
    # The kubelet holds the fraction in single precision, which shows in the last digits of allocatable.
    fraction = _single_precision(_single_precision(float(percentage[1])) / 100)
    return Quantity.of_bytes(int(capacity.value * fraction))


def _single_precision(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])
