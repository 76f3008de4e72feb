"""Reads the per-CPU forms of lscpu: `-p`, `-e` and `-e -J`."""

import re
from collections import Counter
from collections.abc import Iterable

import msgspec

from kubeallot.api.cpuset import MOST_CPUS
from kubeallot.api.errors import InputError
from kubeallot.topology.machine import Cpu, Machine, NumaNode

# Lower-case column name to cell.
_Row = dict[str, str]

_RUN_INSTEAD = "run `lscpu -p` on the node"
_BLANK = ("", "-")
_COLUMN_NAME = re.compile(r"(\w+(:\w+)*%?)?")
_PROMPT_ENDINGS = ("$", "#", " %", ">")


def parse_lscpu(text: str) -> Machine:
    """The online CPUs and their NUMA nodes. lscpu tells nothing of memory or distances."""
    text = text.removeprefix("\ufeff").strip()
    rows = _json_rows(text) if text.startswith("{") else _table_rows(text)
    cpus = _with_kubelet_caches(_online_cpus(rows))
    return Machine(cpus, tuple(NumaNode(node) for node in sorted({cpu.numa_node for cpu in cpus})))


def _no_cpu_table() -> InputError:
    return InputError("this is not lscpu's table of CPUs; its summary has no core map", hint=_RUN_INSTEAD)


def _json_rows(text: str) -> dict[str, _Row]:
    try:
        cpus = msgspec.json.decode(text).get("cpus")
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
            names = line.lstrip("# ").lower().split(separator)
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


def _online_cpus(rows: dict[str, _Row]) -> tuple[Cpu, ...]:
    listed: dict[int, Cpu] = {}
    for place, row in rows.items():
        if not _is_online(row):
            continue
        cpu = _listed_cpu(row, place)
        if cpu.id in listed or cpu.id >= MOST_CPUS:
            problem = "is listed twice" if cpu.id in listed else "is beyond what Linux supports"
            raise InputError(f"CPU {cpu.id} {problem}", field=place)
        listed[cpu.id] = cpu
    if not listed:
        raise InputError("no online CPU is listed", hint=_RUN_INSTEAD)
    # Physical core numbers (`lscpu -y`) repeat from socket to socket.
    lowest: dict[tuple[int, int, int], int] = {}
    return tuple(
        msgspec.structs.replace(cpu, core=lowest.setdefault((cpu.socket, cpu.numa_node, cpu.core), cpu.id))
        for _, cpu in sorted(listed.items())
    )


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
    return Cpu(cpu, number("core"), socket, number("node", socket), cache)
