"""A node's hardware as the kubelet sees it."""

import msgspec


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
    distances: tuple[int, ...] = ()


class Machine(msgspec.Struct, frozen=True):
    cpus: tuple[Cpu, ...]
    numa_nodes: tuple[NumaNode, ...]
    swap: int = 0


class PluginDevice(msgspec.Struct, frozen=True):
    """A device that a device plugin offers."""

    id: str
    numa: int | None = None


PluginDevices = dict[str, tuple[PluginDevice, ...]]


class Pins(msgspec.Struct, frozen=True):
    """What one container holds for itself."""

    cpus: frozenset[int] = frozenset()
    # Memory type to NUMA nodes.
    memory_nodes: dict[str, tuple[int, ...]] = {}
    devices: PluginDevices = {}
