"""A node's hardware as the kubelet sees it."""

import msgspec

from kubeallot.api.pod import HUGE_PAGES_PREFIX
from kubeallot.api.quantity import Quantity


class Cpu(msgspec.Struct, frozen=True, gc=False):
    """An online logical CPU. A core is named by its lowest CPU."""

    id: int
    core: int
    socket: int
    numa_node: int
    cache: int


class NumaNode(msgspec.Struct, frozen=True):
    id: int
    # Bytes, huge pages included. None where the source does not tell, as with lscpu.
    memory: int | None = None
    # Resource name, such as hugepages-1Gi, to bytes.
    huge_pages: dict[str, int] = {}
    # To each of the machine's nodes, in their order. Empty where the source does not tell.
    distances: tuple[int, ...] = ()
    # Bytes, rounded down to a MiB, from numactl. That is too coarse to check or rebuild a checkpoint with.
    rounded_memory: int | None = None


class Machine(msgspec.Struct, frozen=True):
    """CPUs and NUMA nodes are each in order of id. A node may have memory and no CPU."""

    cpus: tuple[Cpu, ...]
    numa_nodes: tuple[NumaNode, ...]
    swap: int = 0
    # What the source leaves open about the CPUs, and what is taken in its place.
    assumptions: tuple[str, ...] = ()
    # The same about the NUMA nodes' memory.
    memory_assumptions: tuple[str, ...] = ()
    # The same about the L3 caches, which matter only under prefer-align-cpus-by-uncorecache.
    cache_assumptions: tuple[str, ...] = ()

    @property
    def knows_memory(self) -> bool:
        return all(node.memory is not None for node in self.numa_nodes)


class PluginDevice(msgspec.Struct, frozen=True, omit_defaults=True):
    """A device that a device plugin offers."""

    id: str
    numa: int | None = None


PluginDevices = dict[str, tuple[PluginDevice, ...]]


class Assignments(msgspec.Struct, frozen=True):
    """What one container holds for itself."""

    cpus: frozenset[int] = frozenset()
    # Memory type to NUMA nodes.
    memory_nodes: dict[str, tuple[int, ...]] = {}
    devices: PluginDevices = {}


def huge_page_resource(page_size: int) -> str:
    """The resource name for pages of this many bytes."""
    return f"{HUGE_PAGES_PREFIX}{Quantity.of_bytes(page_size)}"
