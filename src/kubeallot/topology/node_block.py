"""The `node` block of a scenario or a fleet file: a machine, its kubelet's configuration and its devices."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

import msgspec

from kubeallot.api.codec import Model, from_plain
from kubeallot.api.cpuset import MOST_CPUS
from kubeallot.api.errors import InputError, not_found
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.spelling import check_spelling
from kubeallot.topology.lscpu import parse_lscpu
from kubeallot.topology.machine import Cpu, Machine, NumaNode, PluginDevice, PluginDevices, huge_page_resource

S = TypeVar("S", bound=msgspec.Struct)

_Natural = Annotated[int, msgspec.Meta(ge=0)]
_Count = Annotated[int, msgspec.Meta(ge=1, le=MOST_CPUS)]

# Linux on x86 reports both sizes even where no page is set aside, and checkpoints list them.
_NO_HUGE_PAGES = {"hugepages-1Gi": 0, "hugepages-2Mi": 0}
_LOCAL_DISTANCE, _REMOTE_DISTANCE = 10, 20
_MOST_NUMA_NODES_IN_LINUX = 1024


class NodeBlock(msgspec.Struct, frozen=True):
    machine: Machine
    config: KubeletConfig = KubeletConfig()
    devices: PluginDevices = {}


class _WrittenBlock(Model, frozen=True):
    machine: dict[str, Any]
    kubelet: dict[str, Any] = {}
    devices: dict[str, list[dict[str, Any]]] = {}


class _WrittenMachine(Model, frozen=True):
    lscpu: str | None = None
    cpus: _Count | None = None
    sockets: _Count | None = None
    numa_nodes: Annotated[int, msgspec.Meta(ge=1, le=_MOST_NUMA_NODES_IN_LINUX)] | None = None
    cores_per_socket: _Count | None = None
    threads_per_core: _Count | None = None
    numa: Annotated[list[dict[str, Any]], msgspec.Meta(max_length=_MOST_NUMA_NODES_IN_LINUX)] = []
    memory: Quantity | None = None
    hugepages: dict[str, _Natural] = {}
    swap: Quantity = ZERO


class _WrittenNumaNode(Model, frozen=True):
    memory: Quantity
    id: _Natural | None = None
    hugepages: dict[str, _Natural] = {}
    distances: tuple[_Natural, ...] = ()


def parse_node_block(plain: object) -> NodeBlock:
    written = _read_strictly(plain, _WrittenBlock)
    with _inside("machine"):
        machine = _machine(_read_strictly(written.machine, _WrittenMachine))
    with _inside("kubelet"):
        config = _config(written.kubelet)
    devices = {}
    for resource, listed in written.devices.items():
        with _inside(f"devices[{resource}]"):
            devices[resource] = _devices(listed, machine)
    return NodeBlock(machine, config, devices)


@contextmanager
def _inside(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.field = field + ("." if error.field and error.field[0] != "[" else "") + error.field
        raise


def _keys(kind: type[msgspec.Struct]) -> list[str]:
    return list(kind.__struct_encode_fields__)


def _read_strictly(plain: object, kind: type[S]) -> S:
    for key in plain if isinstance(plain, dict) else ():
        if key not in _keys(kind):
            raise not_found("key", str(key), _keys(kind))
    return from_plain(plain, kind)


def _config(plain: dict[str, Any]) -> KubeletConfig:
    """Most of a kubelet's fields do not matter here, so only a near miss of one that does is an error."""
    check_spelling(plain, KubeletConfig)
    return from_plain(plain, KubeletConfig)


def _devices(listed: list[dict[str, Any]], machine: Machine) -> tuple[PluginDevice, ...]:
    devices: dict[str, PluginDevice] = {}
    for index, plain in enumerate(listed):
        with _inside(f"[{index}]"):
            device = _read_strictly(plain, PluginDevice)
            if device.id in devices:
                raise InputError(f'device "{device.id}" is listed twice')
            if device.numa is not None and all(node.id != device.numa for node in machine.numa_nodes):
                raise InputError(f"the machine has no NUMA node {device.numa}", field="numa")
            devices[device.id] = device
    return tuple(devices.values())


def _machine(written: _WrittenMachine) -> Machine:
    counts = (written.cpus, written.sockets, written.numa_nodes, written.cores_per_socket)
    if written.lscpu is None:
        cpus = _regular_cpus(written)
    elif any(counts) or written.threads_per_core:
        raise InputError("lscpu and counts of CPUs, sockets, nodes, cores or threads exclude each other")
    else:
        with _inside("lscpu"):
            cpus = parse_lscpu(written.lscpu).cpus
    with_cpus = sorted({cpu.numa_node for cpu in cpus})
    nodes = _listed_numa_nodes(written) if written.numa else _even_numa_nodes(written, with_cpus)
    if missing := set(with_cpus) - {node.id for node in nodes}:
        raise InputError(f"NUMA node {min(missing)} has CPUs but no entry", field="numa")
    if written.swap < ZERO:
        raise InputError("must not be negative", field="swap")
    return Machine(cpus, nodes, written.swap.value)


def _regular_cpus(written: _WrittenMachine) -> tuple[Cpu, ...]:
    """Numbered as on most x86 servers: every core's first thread, then every core's second."""
    sockets, threads = written.sockets or 1, written.threads_per_core or 1
    nodes = written.numa_nodes or len(written.numa) or sockets
    count = written.cpus or sockets * (written.cores_per_socket or 0) * threads
    if not count:
        raise InputError("the CPUs are not given", hint="write cpus, coresPerSocket or lscpu")
    if count > MOST_CPUS:
        raise InputError(f"{count} CPUs are more than Linux supports")
    cores_per_socket = written.cores_per_socket or count // (sockets * threads)
    cores = sockets * cores_per_socket
    if cores * threads != count:
        raise InputError(f"{count} CPUs are not {sockets} sockets of equal cores with {threads} threads each")
    if cores % nodes or (nodes % sockets and sockets % nodes):
        raise InputError(f"{nodes} NUMA nodes do not divide {sockets} sockets of {cores_per_socket} cores")
    places = [(core, core // cores_per_socket, core * nodes // cores) for core in range(cores)] * threads
    return tuple(
        Cpu(cpu, core, socket, node, cache=socket) for cpu, (core, socket, node) in enumerate(places)
    )


def _listed_numa_nodes(written: _WrittenMachine) -> tuple[NumaNode, ...]:
    if written.memory is not None or written.hugepages:
        raise InputError("give memory and hugepages either here or in each entry of numa, not in both")
    nodes: list[NumaNode] = []
    for position, plain in enumerate(written.numa):
        with _inside(f"numa[{position}]"):
            node = _numa_node(_read_strictly(plain, _WrittenNumaNode), position, len(written.numa))
            if nodes and node.id <= nodes[-1].id:
                raise InputError("NUMA nodes must be listed in rising order of id")
            nodes.append(node)
    return tuple(nodes)


def _even_numa_nodes(written: _WrittenMachine, ids: list[int]) -> tuple[NumaNode, ...]:
    """Shares the machine's memory and huge pages out; the lowest nodes get what is left over."""
    if written.memory is None:
        raise InputError("the memory is not given", hint="write memory: 16Gi, or list numa")

    def share(total: int, position: int) -> int:
        return total // len(ids) + (position < total % len(ids))

    nodes = []
    for position, node in enumerate(ids):
        memory = Quantity.of_bytes(share(written.memory.value, position))
        pages = {size: share(count, position) for size, count in written.hugepages.items()}
        nodes.append(_numa_node(_WrittenNumaNode(memory, node, pages), position, len(ids)))
    return tuple(nodes)


def _numa_node(written: _WrittenNumaNode, position: int, node_count: int) -> NumaNode:
    huge_pages = dict(_NO_HUGE_PAGES)
    for size, count in written.hugepages.items():
        with _inside("hugepages"):
            page = Quantity.parse(size).value
            if page <= 0:
                raise InputError(f'"{size}" is not a page size', hint="write 2Mi or 1Gi")
        huge_pages[huge_page_resource(page)] = page * count
    if written.memory.value < sum(huge_pages.values()):
        raise InputError("must not be negative, or less than the huge pages it includes", field="memory")
    distances = written.distances or tuple(
        _LOCAL_DISTANCE if other == position else _REMOTE_DISTANCE for other in range(node_count)
    )
    if len(distances) != node_count:
        raise InputError(f"needs one figure for each of the {node_count} NUMA nodes", field="distances")
    return NumaNode(
        position if written.id is None else written.id, written.memory.value, huge_pages, distances
    )
