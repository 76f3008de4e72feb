"""Reads a Linux machine's hardware from /sys and /proc, into the form of cAdvisor's machine info."""

import re
from pathlib import Path
from typing import Any

from kubeallot.api.cpuset import parse_cpus
from kubeallot.api.errors import InputError


def read_machine_info(root: Path) -> dict[str, Any]:
    """`root` is where the machine's / is mounted."""
    system = root / "sys/devices/system"
    if not (system / "cpu/online").exists():
        hint = "run this on a Linux node, or give --host-root"
        raise InputError("there is no list of CPUs", file=str(system / "cpu/online"), hint=hint)
    online = parse_cpus(_text(system / "cpu/online"))
    folders = {int(path.name[4:]): path for path in system.glob("node/node[0-9]*")}
    if folders:
        topology = [_numa_node(system, number, folders[number], online) for number in sorted(folders)]
    else:
        # Without NUMA in the kernel, cAdvisor makes up a node for each socket.
        sockets = {cpu: _place(system, cpu)[0] for cpu in online}
        topology = [
            {"node_id": socket, "cores": _cores(system, frozenset(c for c in online if sockets[c] == socket))}
            for socket in sorted(set(sockets.values()))
        ]
    return {"topology": topology, "swap_capacity": _kibibytes(root / "proc/meminfo", "SwapTotal")}


def _numa_node(system: Path, number: int, folder: Path, online: frozenset[int]) -> dict[str, Any]:
    return {
        "node_id": number,
        "memory": _kibibytes(folder / "meminfo", "MemTotal"),
        "hugepages": [
            {"page_size": int(pages.name[10:-2]), "num_pages": _number(pages / "nr_hugepages")}
            for pages in sorted(folder.glob("hugepages/hugepages-*kB"))
        ],
        "distances": [int(each) for each in _text(folder / "distance").split()],
        "cores": _cores(system, online & _cpus(folder / "cpulist", folder / "cpumap")),
    }


def _cores(system: Path, cpus: frozenset[int]) -> list[dict[str, Any]]:
    threads: dict[tuple[int, ...], list[int]] = {}
    for cpu in sorted(cpus):
        threads.setdefault(_place(system, cpu), []).append(cpu)
    return [
        {
            "core_id": core,
            "socket_id": socket,
            "thread_ids": ids,
            "uncore_caches": _uncore_caches(system / f"cpu/cpu{ids[0]}", len(threads) * len(ids)),
        }
        for (socket, core, *_), ids in threads.items()
    ]


def _place(system: Path, cpu: int) -> tuple[int, ...]:
    """Return what cAdvisor tells cores apart by: package and core, and on IBM Z also book and drawer."""
    names = ("physical_package_id", "core_id", "book_id", "drawer_id")
    return tuple(_number(system / f"cpu/cpu{cpu}/topology" / name) for name in names)


def _uncore_caches(cpu: Path, cpus_in_node: int) -> list[dict[str, int]]:
    """To cAdvisor, a cache that spans just the NUMA node is the node's, and no uncore cache.

    It also overlooks a cache without an id, except on IBM Z, where every cache gets the id 0.
    """
    is_ibm_z = (cpu / "topology/book_id").exists()
    return [
        {"id": 0 if is_ibm_z else _number(cache / "id"), "level": level}
        for cache in sorted(cpu.glob("cache/index[0-9]*"))
        if (level := _number(cache / "level")) > 2
        and (is_ibm_z or (cache / "id").exists())
        and len(_cpus(cache / "shared_cpu_list", cache / "shared_cpu_map")) != cpus_in_node
    ]


def _cpus(as_list: Path, as_bitmap: Path) -> frozenset[int]:
    """The kernel writes a set of CPUs in two forms, and a copy of /sys may have only one."""
    if as_list.exists():
        return parse_cpus(_text(as_list))
    bits = int(_text(as_bitmap).replace(",", "") or "0", 16)
    return frozenset(cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1)


def _text(path: Path) -> str:
    """Empty for a file that this kernel or architecture lacks."""
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return ""


def _number(path: Path) -> int:
    return int(_text(path) or 0)


def _kibibytes(meminfo: Path, name: str) -> int:
    found = re.search(rf"{name}:\s*([0-9]+) kB", _text(meminfo))
    return int(found[1]) * 1024 if found else 0
