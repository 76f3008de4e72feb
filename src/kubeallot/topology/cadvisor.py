"""Reads cAdvisor's machine info, which is what the kubelet itself works from."""

from typing import Annotated

import msgspec

from kubeallot.api.codec import from_plain
from kubeallot.api.cpuset import MOST_CPUS
from kubeallot.api.errors import InputError
from kubeallot.topology.machine import Cpu, Machine, NumaNode, huge_page_resource

_Natural = Annotated[int, msgspec.Meta(ge=0)]


class _Cache(msgspec.Struct):
    id: int = 0


class _Core(msgspec.Struct):
    thread_ids: tuple[Annotated[int, msgspec.Meta(ge=0, lt=MOST_CPUS)], ...] = ()
    socket_id: int = 0
    uncore_caches: tuple[_Cache, ...] = ()


class _HugePages(msgspec.Struct):
    page_size: Annotated[int, msgspec.Meta(gt=0)]  # KiB
    num_pages: _Natural = 0


class _Node(msgspec.Struct):
    # On a kernel without NUMA this is the package id, which some machines give as -1.
    node_id: Annotated[int, msgspec.Meta(ge=-1)] = 0
    memory: _Natural = 0
    hugepages: tuple[_HugePages, ...] = ()
    distances: tuple[_Natural, ...] = ()
    cores: tuple[_Core, ...] = ()


class _MachineInfo(msgspec.Struct):
    topology: tuple[_Node, ...] = ()
    swap_capacity: _Natural = 0


def parse_machine_info(plain: object) -> Machine:
    info = from_plain(plain, _MachineInfo)
    numbered = (msgspec.structs.replace(node, node_id=max(node.node_id, 0)) for node in info.topology)
    nodes = sorted(numbered, key=lambda node: node.node_id)
    cpus = sorted((cpu for node in nodes for cpu in _cpus(node)), key=lambda cpu: cpu.id)
    if not cpus:
        raise InputError("no CPU is listed", field="topology", hint="give cAdvisor's machine info")
    if len({cpu.id for cpu in cpus}) < len(cpus) or len({node.node_id for node in nodes}) < len(nodes):
        raise InputError("a CPU or a NUMA node is listed twice", field="topology")
    # On a kernel without NUMA, cAdvisor makes up a node for each socket and gives it no memory.
    knows_memory = any(node.memory for node in nodes)
    numa_nodes = tuple(
        NumaNode(
            node.node_id,
            node.memory if knows_memory else None,
            _huge_pages(node),
            node.distances if len(node.distances) == len(nodes) else (),
        )
        for node in nodes
    )
    return Machine(tuple(cpus), numa_nodes, info.swap_capacity)


def _cpus(node: _Node) -> list[Cpu]:
    return [
        Cpu(
            id=thread,
            core=min(core.thread_ids),
            socket=max(core.socket_id, 0),
            numa_node=node.node_id,
            cache=core.uncore_caches[0].id if core.uncore_caches else max(core.socket_id, 0),
        )
        for core in node.cores
        for thread in core.thread_ids
    ]


def _huge_pages(node: _Node) -> dict[str, int]:
    return {
        huge_page_resource(pages.page_size * 1024): pages.page_size * 1024 * pages.num_pages
        for pages in node.hugepages
    }
