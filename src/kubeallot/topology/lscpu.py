"""Reads the per-CPU forms of lscpu: `-p`, `-e` and `-e -J`, each with or without `-y`.

The kubelet goes by the kernel's own package and core ids, which lscpu prints only with `-y`. Otherwise
lscpu numbers sockets and cores itself. That gives the same layout on nearly every server. Where the table
shows signs that it may not, the Machine says so in its assumptions.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from kubeallot.api.cpuset import MOST_CPUS
from kubeallot.api.errors import InputError
from kubeallot.topology.machine import Cpu, Machine, NumaNode

# Lower-case column name to cell.
_Row = dict[str, str]
# The online CPUs in order, each with the core number that lscpu prints, and with its row.
_Listing = list[tuple[Cpu, _Row]]

_RUN_INSTEAD = "run `lscpu -p` on the node"
_FOR_KERNEL_IDS = "`lscpu -e -y` shows the ids that the kubelet goes by."
_CACHES_HAVE_IDS = (
    "The L3 caches are taken as lscpu shows them. If the kernel gives them no ids, which lscpu does not "
    "show, the kubelet takes each socket for one cache. `collect --this-node` reads the ids."
)
_CORE_CACHES = ("l1d", "l1i", "l2")
# Older versions of lscpu write a missing number into their JSON as a bare dash.
_BARE_DASH = re.compile(r'(?<=": )-(?=\s*[,}])')
_BLANK = ("", "-")
_COLUMN_NAME = re.compile(r"(\w+(:\w+)*%?)?")
_PROMPT_ENDINGS = ("$", "#", " %", ">")


def parse_lscpu(text: str) -> Machine:
    """The online CPUs and their NUMA nodes. lscpu tells nothing of memory or distances."""
    text = text.removeprefix("\ufeff").strip()
    rows = _json_rows(text) if text.startswith("{") else _table_rows(text)
    online = _online_cpus(rows)
    keys = {cpu.id: _core_key(cpu, row) for cpu, row in online}
    has_kernel_ids = _has_kernel_ids(online)
    mixes_core_types = not has_kernel_ids and _split_by_caches(keys, online)
    lowest: dict[object, int] = {}
    cpus = tuple(
        msgspec.structs.replace(cpu, core=lowest.setdefault(keys[cpu.id], cpu.id)) for cpu, _ in online
    )
    doubts = (
        _doubts_on_kernel_ids(cpus, online) if has_kernel_ids else _doubts(cpus, online, mixes_core_types)
    )
    cpus = _with_kubelet_caches(cpus)
    return Machine(
        cpus,
        tuple(NumaNode(node) for node in sorted({cpu.numa_node for cpu in cpus})),
        assumptions=tuple(f"{doubt} {_FOR_KERNEL_IDS}" for doubt in doubts),
        cache_assumptions=() if _has_one_cache_a_socket(cpus) else (_CACHES_HAVE_IDS,),
    )


def _no_cpu_table() -> InputError:
    problem = "this is not lscpu's table, which has a header such as `# CPU,Core,Socket,Node`"
    return InputError(problem, hint=f"its summary has no core map; {_RUN_INSTEAD}")


def _json_rows(text: str) -> dict[str, _Row]:
    try:
        cpus = msgspec.json.decode(_BARE_DASH.sub("null", text)).get("cpus")
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(str(error), hint=_RUN_INSTEAD) from None
    if not isinstance(cpus, list) or not all(isinstance(cpu, dict) for cpu in cpus):
        raise _no_cpu_table()
    return {
        f"cpus[{index}]": _row((name, "" if cell is None else str(cell)) for name, cell in cpu.items())
        for index, cpu in enumerate(cpus)
    }


def _table_rows(text: str) -> dict[str, _Row]:
    """Rows by their place. What precedes the header is skipped, and so is a pasted prompt."""
    header: list[str] = []
    separator = None
    rows = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if not header:
            separator = "," if "," in line else None
            names = [name.strip() for name in line.lstrip("# ").lower().split(separator)]
            header = names if _is_header(names) else []
        elif line and not line.startswith("#") and not line.endswith(_PROMPT_ENDINGS):
            cells = line.split(separator)
            row = _row(zip(header, cells, strict=False))
            # The row of an offline CPU may lack its cache cells, and `-e` may end in blank clock rates.
            if _is_online(row) and len(cells) < sum("mhz" not in name for name in header):
                raise InputError("the row is cut short", field=f"line {number}", hint=_RUN_INSTEAD)
            rows[f"line {number}"] = row
    if not header:
        raise _no_cpu_table()
    return rows


def _is_header(names: list[str]) -> bool:
    has_columns = "cpu" in names and not {"core", "node", "socket"}.isdisjoint(names)
    return has_columns and all(map(_COLUMN_NAME.fullmatch, names))


def _row(cells: Iterable[tuple[str, str]]) -> _Row:
    """Also splits the joint cache column, `L1d:L1i:L2:L3`."""
    row: _Row = {}
    for name, cell in cells:
        row.update(zip(name.lower().split(":"), cell.strip().split(":"), strict=False))
    return row


def _is_online(row: _Row) -> bool:
    return row.get("online", "").lower() not in ("no", "n", "false") and row.get("core") not in _BLANK


def _online_cpus(rows: dict[str, _Row]) -> _Listing:
    listed: dict[int, tuple[Cpu, _Row]] = {}
    for place, row in rows.items():
        if not _is_online(row):
            continue
        cpu = _listed_cpu(row, place)
        if cpu.id in listed or cpu.id >= MOST_CPUS:
            problem = "is listed twice" if cpu.id in listed else "is beyond what Linux supports"
            raise InputError(f"CPU {cpu.id} {problem}", field=place)
        listed[cpu.id] = cpu, row
    if not listed:
        hint = "this lscpu may not know the processor; give cAdvisor's machine info" if rows else _RUN_INSTEAD
        raise InputError("no online CPU is listed with its core", hint=hint)
    return [listed[number] for number in sorted(listed)]


def _core_key(cpu: Cpu, row: _Row) -> object:
    """The kernel's core ids repeat from socket to socket, and on IBM Z from book to book."""
    return cpu.socket, cpu.numa_node, cpu.core, row.get("book"), row.get("drawer")


def _has_kernel_ids(online: _Listing) -> bool:
    """Return whether the ids cannot be lscpu's own, which count up from 0 across the whole machine."""
    socket_of: dict[int, int] = {}
    for cpu, row in online:
        lacks_socket = row.get("socket") in _BLANK and "cluster" not in row
        if (
            lacks_socket
            or cpu.core > len(socket_of)
            or socket_of.setdefault(cpu.core, cpu.socket) != cpu.socket
        ):
            return True
    return False


def _split_by_caches(keys: dict[int, object], online: _Listing) -> bool:
    """Give CPUs of one core number different keys if they share no cache. Return whether any did.

    On a machine with several types of core, lscpu starts counting again for each type.
    """
    caches_of: dict[object, set[tuple[str, str]]] = {}
    has_split = False
    for cpu, row in online:
        caches = {(name, row[name]) for name in _CORE_CACHES if row.get(name, "") not in _BLANK}
        if caches and caches.isdisjoint(caches_of.setdefault(keys[cpu.id], caches)):
            keys[cpu.id], has_split = (keys[cpu.id], min(caches)), True
    return has_split


def _doubts(cpus: tuple[Cpu, ...], online: _Listing, mixes_core_types: bool) -> Iterator[str]:
    sockets, nodes = len({cpu.socket for cpu in cpus}), len({cpu.numa_node for cpu in cpus})
    cores = len({cpu.core for cpu in cpus})
    lacks_numa = online[0][1].get("node", "") in _BLANK
    if mixes_core_types:
        yield (
            "lscpu numbers each type of core from 0, so CPUs that share no cache are taken to be "
            "separate cores, in the sockets shown."
        )
    elif sockets > 1 and (lacks_numa or (cores == sockets and len(cpus) > 2 * cores)):
        yield "The sockets are taken as lscpu shows them. If they have no package id, the kubelet sees one."
    elif cores > sockets > max(nodes, 2):
        yield "The sockets are taken to be numbered in the order of their first CPUs."
    if cores == len(cpus) and nodes > sockets and "l1d" not in online[0][1]:
        yield (
            "Each CPU is taken to be a core of its own. Some RISC-V kernels repeat core ids within a "
            "socket, and the kubelet then takes those CPUs for threads."
        )
    data_caches, code_caches = ({row.get(name) for _, row in online} for name in ("l1d", "l1i"))
    if len(data_caches) > len(code_caches) == cores:
        yield "CPUs that share an instruction cache but no data cache are taken to be threads of one core."


def _doubts_on_kernel_ids(cpus: tuple[Cpu, ...], online: _Listing) -> Iterator[str]:
    row, threads = online[0][1], Counter(cpu.core for cpu in cpus)
    if row.get("socket") in _BLANK and "book" not in row and len(set(threads.values())) > 1:
        yield "CPUs with one core id are taken to be one core. On IBM Z they may lie in different books."


def _with_kubelet_caches(cpus: tuple[Cpu, ...]) -> tuple[Cpu, ...]:
    """cAdvisor files a cache as large as its NUMA node under the node, where the kubelet does not look.

    The socket then stands for it. A node's size is reckoned as if all its cores were like the one at hand.
    """
    threads = Counter(cpu.core for cpu in cpus)
    cores = Counter(cpu.numa_node for cpu in cpus if cpu.id == cpu.core)
    sharing = Counter(cpu.cache for cpu in cpus)
    return tuple(
        msgspec.structs.replace(cpu, cache=cpu.socket)
        if sharing[cpu.cache] == cores[cpu.numa_node] * threads[cpu.core]
        else cpu
        for cpu in cpus
    )


def _has_one_cache_a_socket(cpus: tuple[Cpu, ...]) -> bool:
    pairs = {(cpu.socket, cpu.cache) for cpu in cpus}
    return len(pairs) == len({cpu.socket for cpu in cpus}) == len({cpu.cache for cpu in cpus})


def _listed_cpu(row: _Row, place: str) -> Cpu:
    """The CPU with lscpu's own core number."""

    def number(column: str, if_blank: int | None = None) -> int:
        if column not in row:
            raise InputError(f"the column {column.upper()} is missing", field=place, hint=_RUN_INSTEAD)
        cell = row[column]
        if cell in _BLANK and if_blank is not None:
            return if_blank
        if not (cell.isascii() and cell.isdigit() and len(cell) < 10):
            raise InputError(f'{column.upper()} is "{cell[:20]}", not a number', field=place)
        return int(cell)

    cpu = number("cpu")
    # Some Arm machines call a socket a cluster.
    socket = number("cluster" if "cluster" in row and row.get("socket", "") in _BLANK else "socket", 0)
    # Without NUMA or a third-level cache, the kubelet lets the socket stand for them.
    cache = number("l3", socket) if "l3" in row else socket
    # `lscpu -e`, known by its column ONLINE, leaves NODE out on a kernel without NUMA.
    node = socket if "node" not in row and "online" in row else number("node", socket)
    return Cpu(cpu, number("core"), socket, node, cache)
