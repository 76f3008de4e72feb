"""A machine's NUMA nodes and cores as text, with a mark for the holder of each CPU."""

import string
from collections.abc import Iterator, Mapping, Sequence

from kubeallot.answers.words import figure, resource_name
from kubeallot.api.cpuset import format_cpus
from kubeallot.api.quantity import Quantity
from kubeallot.api.requests import in_node_units
from kubeallot.questions.numa_map import NumaMap, NumaZone, PinHolder
from kubeallot.report.text import WIDTH, paragraph, printable, table

_FREE, _RESERVED, _NEW, _MANY = ".", "#", "*", "+"
_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_INDENT = "    "


def readable(resource: str, written: str) -> str:
    amount = Quantity.parse(written)
    return figure(resource, in_node_units(resource, amount.milli))


def numa_map_text(node: str, shown: NumaMap) -> str:
    """Without a final newline."""
    title = f"NUMA map of {node}" + " (approximate, from NodeResourceTopology)" * shown.approximate
    settings = ", ".join(f"{name}={value}" for name, value in shown.policies.items())
    lines = [printable(title), paragraph(settings, "  ")]
    marks = _marks(shown.holders)
    of_cpu = dict.fromkeys(shown.reserved_cpus, _RESERVED)
    of_cpu |= {cpu: mark for holder, mark in zip(shown.holders, marks, strict=True) for cpu in holder.cpus}
    for zone in shown.zones:
        lines += [paragraph(_heading(zone), "  "), *_grid(zone.cores, of_cpu)]
    if not shown.approximate:
        lines.append(f"  A column is a core. {_FREE} shared pool   {_RESERVED} reserved")
    if shown.holders:
        rows = map(_holder_row, shown.holders, marks)
        held = table(["MARK", "POD", "CONTAINER", "CPUS", "MEMORY ON", "DEVICES"], rows)
        lines += (f"  {line}" for line in held.split("\n"))
    return "\n".join(lines)


def _marks(holders: Sequence[PinHolder]) -> list[str]:
    letters = iter(_LETTERS)
    return [
        (_NEW if each.is_new and not each.is_leak else next(letters, _MANY)) if each.cpus else ""
        for each in holders
    ]


def _heading(zone: NumaZone) -> str:
    sockets = f", socket {format_cpus(zone.sockets)}" if zone.sockets else ""
    room = ", ".join(
        f"{readable(resource, each.free)}/{readable(resource, each.allocatable)} {resource_name(resource)}"
        for resource, each in zone.room.items()
    )
    group = f"; memory group {format_cpus(zone.memory_group)}" if len(zone.memory_group) > 1 else ""
    return f"NUMA node {zone.id}{sockets}: free {room}{group}"


def _grid(cores: Sequence[Sequence[int]], marks: Mapping[int, str]) -> Iterator[str]:
    """One line for each thread of the cores, in as many blocks as the width needs."""
    digits = max((len(str(cpu)) for core in cores for cpu in core), default=1)
    per_line = (WIDTH - len(_INDENT)) // (digits + 3)
    for start in range(0, len(cores), per_line):
        block = cores[start : start + per_line]
        yield from [""] * (start > 0)
        for thread in range(max(map(len, block))):
            cells = (
                f"{core[thread]:>{digits}}{marks.get(core[thread], _FREE)}" if thread < len(core) else ""
                for core in block
            )
            yield (_INDENT + "  ".join(cell.ljust(digits + 1) for cell in cells)).rstrip()


def _holder_row(holder: PinHolder, mark: str) -> list[str]:
    memory = {node for nodes in holder.memory_nodes.values() for node in nodes}
    return [
        mark,
        f"{holder.namespace}/{holder.pod}" + " (new)" * holder.is_new,
        holder.container + " (init, leaked)" * holder.is_leak,
        format_cpus(holder.cpus) or "-",
        format_cpus(memory) or "-",
        ",".join(device for ids in holder.devices.values() for device in ids) or "-",
    ]
