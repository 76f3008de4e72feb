"""NUMA maps: each CPU drawn with the sign of its holder."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from string import ascii_uppercase

from kubeallot.answers.words import figure, resource_name
from kubeallot.api.cpuset import format_cpus
from kubeallot.api.pod import CPU
from kubeallot.questions.numa_map import NumaMap, NumaZone, PinHolder
from kubeallot.questions.status.answer import NodeState
from kubeallot.report.html.model import Amount, Detail, Grid, Mark, Note, Part, Row, Table, Zone, ZoneTable
from kubeallot.report.html.resources import free_meter
from kubeallot.report.html.results import devices_text, memory_text

MAPS = "numa"
# As many as numa.css has. They only help the eye: the sign tells the holders apart.
_HUES = 6
_SHARED = Mark("shared pool", "", "shared", "shared pool")
_RESERVED = Mark("reserved", "#", "reserved", "reserved")
_APPROXIMATE = "The map is approximate: it comes from NodeResourceTopology."


def maps_table(rows: Iterable[Row], lead: str) -> Table:
    return Table(
        id=MAPS,
        title="NUMA maps",
        noun="map",
        lead=lead,
        columns=["Node", "With", "Topology policy", "Unpinned CPUs by NUMA node", "Pinned containers"],
        rows=list(rows),
        page_size=5,
        starts_open=True,
    )


def node_map_row(node: NodeState, notes: Iterable[Note] = ()) -> Row:
    """A node that has no map gets a row all the same, for the notes that say why."""
    row = (
        map_row(node.name, node.numa_map)
        if node.numa_map
        else Row([node.name, "", "", "", ""], names=(node.name,))
    )
    row.details += notes
    return row


def map_row(node: str, shown: NumaMap, newcomer: str = "") -> Row:
    free = " + ".join(zone.room[CPU].free for zone in shown.zones if CPU in zone.room)
    count = "" if shown.approximate else Amount(str(len(shown.holders)), len(shown.holders))
    policy = shown.policies.get("topologyManagerPolicy", "")
    tags = ["Approximate"] * shown.approximate + ["Leaked assignments"] * any(
        each.is_leak for each in shown.holders
    )
    return Row(
        [node, newcomer, policy, free, count], list(_details(shown)), tags, names=(node,), stands_for=node
    )


def _details(shown: NumaMap) -> Iterator[Detail]:
    marks = _marks(shown.holders)
    of_cpu = dict.fromkeys(shown.reserved_cpus, _RESERVED)
    for holder, mark in zip(shown.holders, marks, strict=True):
        of_cpu |= dict.fromkeys(holder.cpus, mark)
    zones = tuple(_zone(zone, of_cpu) for zone in shown.zones)
    yield ZoneTable("Map", zones, () if shown.approximate else (_SHARED, _RESERVED))
    if shown.approximate:
        yield Note("Precision", _APPROXIMATE)
    if shown.holders:
        header = ("Sign", "Pod", "Container", "CPUs", "Memory on", "Devices")
        yield Grid("Holders", header, tuple(map(_holder_row, shown.holders, marks)))
    yield Note("Settings", ", ".join(f"{name}={value}" for name, value in shown.policies.items()))


def _signs() -> Iterator[str]:
    """A to Z, then AA and onwards."""
    for length in itertools.count(1):
        yield from map("".join, itertools.product(ascii_uppercase, repeat=length))


def _marks(holders: Sequence[PinHolder]) -> list[Mark]:
    signs, marks = enumerate(_signs()), []
    for holder in holders:
        title = f"{holder.namespace}/{holder.pod}, {holder.container}"
        if not holder.cpus:
            marks.append(_SHARED)
        elif holder.is_new and not holder.is_leak:
            marks.append(Mark("", "\N{BLACK STAR}", "new", title))
        else:
            number, sign = next(signs)
            marks.append(Mark("", sign, "leaked" if holder.is_leak else f"held-{number % _HUES}", title))
    return marks


def _zone(zone: NumaZone, of_cpu: Mapping[int, Mark]) -> Zone:
    def drawn(cpu: int) -> Mark:
        mark = of_cpu.get(cpu, _SHARED)
        return Mark(str(cpu), mark.sign, mark.look, mark.title)

    sockets = f", socket {format_cpus(zone.sockets)}" if zone.sockets else ""
    group = f", memory group {format_cpus(zone.memory_group)}" if len(zone.memory_group) > 1 else ""
    return Zone(
        title=f"NUMA node {zone.id}{sockets}{group}",
        cores=tuple(tuple(map(drawn, core)) for core in zone.cores),
        resources=tuple(
            (resource_name(resource), free_meter(resource, each.allocatable, each.free, each.free, figure))
            for resource, each in zone.room.items()
        ),
    )


def _holder_row(holder: PinHolder, mark: Mark) -> tuple[Part, ...]:
    return (
        mark if holder.cpus else "",
        f"{holder.namespace}/{holder.pod}" + " (new)" * holder.is_new,
        holder.container + " (init, leaked)" * holder.is_leak,
        format_cpus(holder.cpus),
        memory_text(holder.memory_nodes),
        devices_text(holder.devices),
    )
