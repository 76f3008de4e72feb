"""The page of `status`."""

from collections.abc import Sequence

from kubeallot.answers.words import amount
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.questions.status.answer import NodeState, Status
from kubeallot.questions.status.drift import TemplateDrift
from kubeallot.questions.status.resizes import OpenResize
from kubeallot.report.devices import FREE, device_state
from kubeallot.report.html.model import (
    Amount,
    Badge,
    Figure,
    Link,
    Note,
    Page,
    PageSummary,
    Part,
    Row,
    Stack,
    Table,
    Tone,
)
from kubeallot.report.html.notes import notes_of
from kubeallot.report.html.numa import maps_table, node_map_row
from kubeallot.report.html.pools import POOLS, pools_table
from kubeallot.report.html.remedies import Remedies
from kubeallot.report.html.resources import free_figures, node_meter, resources_grid
from kubeallot.report.html.results import (
    change_cell,
    particulars,
    reasons,
    stacked,
    verdict_badge,
    verdict_shares,
)
from kubeallot.report.html.wording import many, units
from kubeallot.report.plan_summaries import full_name
from kubeallot.report.status import DRIFT_SUMMARY, extended_resources, only_namespace, trouble_summary

_NODES, _RESIZES = "nodes", "resizes"
_PRESSED = "Under pressure"


def status_page(status: Status, namespace: str | None = None, input_flags: Sequence[str] = ()) -> Page:
    """`namespace` is the one that the pods were narrowed to."""
    resizes = [each for node in status.nodes for each in node.resizes]
    maps = (node_map_row(node) for node in status.nodes if node.numa_map)
    return Page(
        command="status",
        summaries=[_summary(status, resizes, namespace)],
        tables=[
            _nodes_table(status.nodes),
            _resizes_table(resizes, Remedies(resizes, _RESIZES, input_flags)),
            _drift_table(status.drift),
            maps_table(maps, "Who holds which CPUs, memory and devices, where the hardware is known."),
            pools_table(status.pools),
        ],
        assumptions=status.assumptions,
    )


def _summary(status: Status, resizes: Sequence[OpenResize], namespace: str | None) -> PageSummary:
    figures = free_figures(status.nodes)
    if devices := [each for pool in status.pools for each in pool.devices]:
        free = sum(device_state(each) == FREE for each in devices)
        figures.append(Figure("Free devices", f"{free:,}", f"of {len(devices):,}", Link("", POOLS)))
    pressed = sum(bool(node.pressures) for node in status.nodes)
    link = Link("", _NODES, tag=_PRESSED) if pressed else None
    figures.append(Figure(_PRESSED, many(pressed, "node"), link=link))
    open_resizes = many(len(resizes), "open resize") if resizes else "no open resize"
    summary = PageSummary(
        headline=f"{many(len(status.nodes), 'node')}, {open_resizes}",
        shares=verdict_shares(resizes, _RESIZES),
        figures=figures,
        remarks=list(trouble_summary(status)),
    )
    if namespace:
        summary.headline += f" in namespace {namespace}"
        summary.remarks.insert(0, only_namespace(namespace))
    return summary


def _nodes_table(nodes: Sequence[NodeState]) -> Table:
    return Table(
        id=_NODES,
        title="Nodes",
        noun="node",
        lead="What each node has free, as its kubelet counts it when it judges a resize. A bar shows what is "
        "used.",
        columns=[
            "Node",
            "Release",
            "CPU",
            "Memory",
            "Pods",
            "Extended resources",
            "Open resizes",
            "Pressure",
        ],
        rows=[_node_row(node) for node in sorted(nodes, key=lambda node: -len(node.resizes))],
    )


def _node_row(node: NodeState) -> Row:
    count = len(node.resizes)
    cells: list[Part] = [
        node.name,
        node.release,
        *(node_meter(resource, node, node) for resource in (CPU, MEMORY, "pods")),
        stacked(part for name in extended_resources(node) for part in (name, node_meter(name, node, node))),
        Link(many(count, "pod"), _RESIZES, node.name, value=count) if count else "",
        Stack(tuple(Badge(each, Tone.WARNING) for each in node.pressures)) if node.pressures else "",
    ]
    pressed = [f"{node.name} is under {', '.join(node.pressures)}."] if node.pressures else []
    tags = {"With open resizes": count, _PRESSED: node.pressures}
    return Row(
        cells,
        [*notes_of([*pressed, *node.warnings], node.assumptions), resources_grid(node)],
        [tag for tag in tags if tags[tag]],
        names=(node.name,),
    )


def _resizes_table(resizes: Sequence[OpenResize], remedies: Remedies) -> Table:
    return Table(
        id=_RESIZES,
        title="Open resizes",
        noun="resize",
        lead="The state is what the pod shows now. The verdict says how that ends if nothing else happens.",
        columns=["Pod", "Node", "Queue", "State", "Verdict", "Change", "Missing"],
        rows=[_resize_row(each, remedies) for each in resizes],
    )


def _resize_row(resize: OpenResize, remedies: Remedies) -> Row:
    missing = tuple(amount(resource, units(resource, size)) for resource, size in resize.missing.items())
    cells: list[Part] = [
        full_name(resize),
        Link(resize.node, _NODES, resize.node),
        str(resize.queue_position or ""),
        resize.state,
        verdict_badge(resize.verdict),
        change_cell(resize.changes, named=len(resize.containers) > 1),
        Stack(missing) if missing else "",
    ]
    since = [Note("Since", resize.since)] if resize.since else []
    details = [*reasons(resize), *remedies.of(resize), *particulars(resize), *since]
    return Row(cells, details, [resize.verdict.value], resize.namespace, names=(resize.pod, resize.node))


def _drift_table(drift: Sequence[TemplateDrift]) -> Table:
    def row(each: TemplateDrift) -> Row:
        cells: list[Part] = [
            f"{each.namespace}/{each.workload}",
            Amount(f"{len(each.pods):,} of {each.total:,}", len(each.pods)),
            each.pods[0],
            change_cell(each.changes, named=True),
        ]
        return Row(cells, [Note("Pods", ", ".join(each.pods))], namespace=each.namespace)

    return Table(
        id="drift",
        title="Pods that differ from their template",
        noun="workload",
        lead=DRIFT_SUMMARY,
        columns=["Workload", "Pods", "For example", "From the template to the pod"],
        rows=list(map(row, drift)),
    )
