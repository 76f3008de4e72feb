"""Reads `numactl -H`, which tells what lscpu does not: every NUMA node, its memory and its distances."""

import re

from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.pod import HUGE_PAGES_PREFIX, ResourceList
from kubeallot.api.quantity import Quantity
from kubeallot.topology.machine import Machine, NumaNode

_RUN_INSTEAD = "run `numactl -H` on the node"
_COUNT = re.compile(r"available: ([0-9]{1,4}) nodes")
_CPUS = re.compile(r"node ([0-9]{1,4}) cpus:((?: [0-9]{1,9})*)")
_SIZE = re.compile(r"node ([0-9]{1,4}) size: ([0-9]{1,12}) MB")
_DISTANCES = re.compile(r"([0-9]{1,4}):((?: [0-9]{1,9})+)")


def with_numactl(machine: Machine, text: str) -> Machine:
    """Return the machine that lscpu described, with the NUMA nodes that numactl lists."""
    lines = [" ".join(line.split()) for line in text.splitlines()]
    if "No NUMA available on this system" in lines:
        return machine
    cpus, sizes, distances = (_numbers_by_node(pattern, lines) for pattern in (_CPUS, _SIZE, _DISTANCES))
    count = _COUNT.search(" ".join(lines))
    if not count:
        raise InputError("this is not numactl's list of NUMA nodes", hint=_RUN_INSTEAD)
    is_square = distances.keys() == sizes.keys() and all(len(row) == len(sizes) for row in distances.values())
    if len(sizes) != int(count[1]) or (distances and not is_square):
        raise InputError(f"it does not describe each of its {count[1]} NUMA nodes in full", hint=_RUN_INSTEAD)
    for cpu in machine.cpus:
        if cpu.numa_node not in sizes or cpu.id not in cpus.get(cpu.numa_node, ()):
            problem = f"lscpu has CPU {cpu.id} on NUMA node {cpu.numa_node}, and numactl does not"
            raise InputError(problem, hint="run both on the same node")
    nodes = (
        NumaNode(node, distances=distances.get(node, ()), rounded_memory=sizes[node][0] << 20)
        for node in sorted(sizes)
    )
    return replace(machine, numa_nodes=tuple(nodes))


def _numbers_by_node(pattern: re.Pattern[str], lines: list[str]) -> dict[int, tuple[int, ...]]:
    matches = filter(None, map(pattern.fullmatch, lines))
    return {int(match[1]): tuple(map(int, match[2].split())) for match in matches}


def with_estimated_memory(machine: Machine, capacity: ResourceList) -> Machine:
    """Return the machine with numactl's sizes as its memory, or as it is if it has none of those.

    numactl does not show huge pages. Those of the Node's `capacity` are spread evenly over the NUMA nodes
    that have memory, as the kernel does unless it is told otherwise.
    """
    holders = [node.id for node in machine.numa_nodes if node.rounded_memory]
    if machine.knows_memory or not holders:
        return machine
    pages = {name: amount.value for name, amount in capacity.items() if name.startswith(HUGE_PAGES_PREFIX)}

    def share(node: int, resource: str) -> int:
        size = max(Quantity.parse(resource.removeprefix(HUGE_PAGES_PREFIX)).value, 1)
        each, extra = divmod(pages[resource] // size, len(holders))
        return size * (each + (holders.index(node) < extra)) if node in holders else 0

    nodes = tuple(
        replace(node, memory=node.rounded_memory, huge_pages={name: share(node.id, name) for name in pages})
        for node in machine.numa_nodes
    )
    assumed = "Each NUMA node's memory is taken from numactl, which rounds it down to a MiB."
    if any(pages.values()):
        assumed += " Huge pages are taken to be spread evenly over the NUMA nodes."
    return replace(machine, numa_nodes=nodes, memory_assumptions=(assumed,))
