"""The page of `status`."""

from collections.abc import Sequence

from kubeallot.answers.words import amount
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.questions.status.answer import NodeState, Status
from kubeallot.questions.status.resizes import OpenResize
from kubeallot.report.html.model import (
    Badge,
    Figure,
    Link,
    Note,
    Page,
    Part,
    Remark,
    Row,
    Stack,
    Table,
    Tone,
)
from kubeallot.report.html.notes import notes_of
from kubeallot.report.html.numa import maps_table, node_map_row
from kubeallot.report.html.pools import FREE, POOLS, pools_table
from kubeallot.report.html.results import (
    change_cell,
    full_name,
    particulars,
    reasons,
    verdict_badge,
    verdict_shares,
)
from kubeallot.report.html.room import free_figures, room_grid, room_meter
from kubeallot.report.html.wording import many, units
from kubeallot.report.status import trouble_summary

_NODES, _RESIZES = "nodes", "resizes"
_PRESSED = "Under pressure"


def status_page(status: Status) -> Page:
    resizes = [each for node in status.nodes for each in node.resizes]
    maps = (node_map_row(node) for node in status.nodes if node.numa_map)
    return Page(
        command="status",
        findings=[_finding(status, resizes)],
        tables=[
            _nodes_table(status.nodes),
            maps_table(maps, "Who holds which CPUs, memory and devices, where the hardware is known."),
            pools_table(status.pools),
            _resizes_table(resizes),
        ],
        assumptions=status.assumptions,
    )


def _finding(status: Status, resizes: Sequence[OpenResize]) -> Remark:
    figures = free_figures(status.nodes)
    if devices := [each for pool in status.pools for each in pool.devices]:
        free = sum(each.state == FREE for each in devices)
        figures.append(Figure("Free devices", f"{free:,}", f"of {len(devices):,}", Link("", POOLS)))
    pressed = sum(bool(node.pressures) for node in status.nodes)
    link = Link("", _NODES, tag=_PRESSED) if pressed else None
    figures.append(Figure(_PRESSED, many(pressed, "node"), link=link))
    open_resizes = many(len(resizes), "open resize") if resizes else "no open resize"
    return Remark(
        headline=f"{many(len(status.nodes), 'node')}, {open_resizes}",
        shares=verdict_shares(resizes, _RESIZES),
        figures=figures,
        remarks=list(trouble_summary(status)),
    )


def _nodes_table(nodes: Sequence[NodeState]) -> Table:
    return Table(
        id=_NODES,
        title="Nodes",
        noun="node",
        lead="Room as the kubelet counts it when it judges a resize. A bar shows what is used.",
        columns=["Node", "Release", "CPU", "Memory", "Pods", "Open resizes", "Pressure"],
        rows=[_node_row(node) for node in sorted(nodes, key=lambda node: -len(node.resizes))],
    )


def _node_row(node: NodeState) -> Row:
    count = len(node.resizes)
    cells: list[Part] = [
        node.name,
        node.release,
        *(room_meter(resource, node, node) for resource in (CPU, MEMORY, "pods")),
        Link(many(count, "pod"), _RESIZES, node.name, value=count) if count else "",
        Stack(tuple(Badge(each, Tone.WARNING) for each in node.pressures)) if node.pressures else "",
    ]
    pressed = [f"{node.name} is under {', '.join(node.pressures)}."] if node.pressures else []
    tags = {"With open resizes": count, _PRESSED: node.pressures}
    return Row(
        cells,
        [*notes_of([*pressed, *node.warnings], node.assumptions), room_grid(node)],
        [tag for tag in tags if tags[tag]],
    )


def _resizes_table(resizes: Sequence[OpenResize]) -> Table:
    return Table(
        id=_RESIZES,
        title="Open resizes",
        noun="resize",
        lead="The state is what the pod shows now, and the verdict how that ends if nothing else happens.",
        columns=["Pod", "Node", "Queue", "State", "Verdict", "Change", "Missing"],
        rows=list(map(_resize_row, resizes)),
    )


def _resize_row(resize: OpenResize) -> Row:
    missing = tuple(amount(resource, units(resource, size)) for resource, size in resize.missing.items())
    cells: list[Part] = [
        full_name(resize),
        Link(resize.node, _NODES, resize.node),
        str(resize.queue_position or ""),
        resize.state,
        verdict_badge(resize.verdict),
        change_cell(resize),
        Stack(missing) if missing else "",
    ]
    since = [Note("Since", resize.since)] if resize.since else []
    return Row(cells, [*reasons(resize), *particulars(resize), *since], [resize.verdict.value])
