"""The page of `fit`."""

from collections.abc import Iterator, Sequence
from itertools import islice

from kubeallot.answers.words import resource_name
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.questions.fit.results import Fit, FitResult, FitSummary, Precision, Stage
from kubeallot.report.devices import device_answer_text
from kubeallot.report.fit import scheduling_lines
from kubeallot.report.html.model import (
    Badge,
    Detail,
    Figure,
    Grid,
    Link,
    Meter,
    Note,
    Page,
    Part,
    Remark,
    Row,
    Stack,
    Table,
    Tone,
)
from kubeallot.report.html.numa import map_row, maps_table
from kubeallot.report.html.results import WARNED, particulars, reasons, verdict_badge, verdict_shares
from kubeallot.report.html.wording import ARROW, many, percent, rounded, units
from kubeallot.simulation.resizes import Verdict

_NODES = "nodes"
_FLAGGED = "Scheduler sees room"
_UNUSABLE = "Unusable node files"
_STAGES = {Stage.KUBELET: "kubelet", Stage.SCHEDULER: "scheduler", Stage.API_SERVER: "API server"}
_DOUBTS = {Precision.APPROXIMATE: "approximate", Precision.UNCHECKED: "pinning unchecked"}
_MAPS_LEAD = "With the pod, where it is admitted. Of many nodes only the first get a map; --node picks one."


def fit_page(fit: Fit) -> Page:
    remaining, several = iter(fit.results), len(fit.summaries) > 1
    findings, rows, maps = [], [], []
    for summary in fit.summaries:
        results = list(islice(remaining, summary.nodes))
        subject = _subject(summary) if several else ""
        findings.append(_finding(summary, results, subject))
        rows += [_row(each, subject) for each in sorted(results, key=lambda each: each.rank)]
        maps += [map_row(each.node, each.numa_map, subject) for each in results if each.numa_map]
    nodes = Table(
        id=_NODES,
        title="Nodes",
        noun="node",
        lead="Room before and after one pod. A bar shows how much of the free room the pod asks for.",
        columns=["Node", "For", "Verdict", "Replicas", "CPU", "Memory", "Gets", "Reason"],
        rows=rows,
        page_size=25,
        starts_open=len(rows) == 1,
    )
    return Page(command="fit", findings=findings, tables=[nodes, maps_table(maps, _MAPS_LEAD)])


def _subject(summary: FitSummary) -> str:
    return f"{summary.kind} {summary.namespace}/{summary.pod}"


def _finding(summary: FitSummary, results: Sequence[FitResult], match: str) -> Remark:
    first = results[0]
    if first.verdict is Verdict.REFUSED:
        return Remark(headline=f"The API server refuses {_subject(summary)}", remarks=[first.message])
    finding = Remark(
        headline=f"{_subject(summary)} is admitted by {summary.admitting:,} of {many(summary.nodes, 'node')}",
        shares=verdict_shares(results, _NODES, match),
    )
    asked = {resource: size for resource, size in first.requests.items() if resource != "pods"}
    finding.figures += (
        Figure(f"Asks for {resource_name(resource)}", size) for resource, size in asked.items()
    )
    if summary.scheduling:
        finding.remarks += scheduling_lines(summary.scheduling, is_first_replica=summary.replicas is not None)
    if replicas := summary.replicas:
        running = f", with the {replicas.running:,} running now" if replicas.running else ""
        finding.remarks.append(f"{finding.headline}.")
        count = f"{replicas.admitted:,} of {many(replicas.wanted, 'replica')}"
        finding.headline = f"{count} {'gets' if replicas.admitted == 1 else 'get'} in{running}"
        if replicas.refused:
            finding.remarks.append(f"The API server refuses the next: {replicas.refused.message}")
    if summary.flagged:
        aside = f"but the kubelet rejects {'a replica' if summary.replicas else 'the pod'}"
        link = Link("", _NODES, match, tag=_FLAGGED)
        finding.figures.append(Figure(_FLAGGED, many(summary.flagged, "node"), aside, link))
    if summary.unusable:
        link = Link("", _NODES, match, tag=_UNUSABLE)
        finding.figures.append(Figure(_UNUSABLE, many(summary.unusable, "node"), "no kubelet is asked", link))
    return finding


def _row(result: FitResult, subject: str) -> Row:
    flags = [Badge(_FLAGGED, Tone.WARNING)] * result.flagged
    cells: list[Part] = [
        result.node,
        subject,
        Stack((verdict_badge(result.verdict), *flags)),
        "" if result.replicas is None else str(result.replicas),
        *(_meter(result, resource) for resource in (CPU, MEMORY)),
        Stack(gets) if (gets := tuple(_gets(result))) else "",
        Stack(outcome) if (outcome := tuple(_outcome(result))) else "",
    ]
    tags = [result.verdict.value, *[_FLAGGED] * result.flagged, *[WARNED] * bool(result.warnings)]
    if result.stopped_by:
        tags.append(_UNUSABLE if result.unusable else f"Stopped by the {_STAGES[result.stopped_by]}")
    return Row(cells, list(_details(result)), tags)


def _meter(result: FitResult, resource: str) -> Meter | str:
    if resource not in result.free:
        return ""
    free, asked = (units(resource, each[resource]) for each in (result.free, result.requests))
    # What preemption frees is not in the answer, so then the room after is not known.
    is_taken = result.verdict is Verdict.ADMITTED and not result.preempts
    after = f" {ARROW} {rounded(resource, free - asked)}" if is_taken else ""
    text, aside = f"{rounded(resource, free)}{after} free", f"asks {rounded(resource, asked)}"
    return Meter(text, aside, free, 0, percent(asked, free))


def _gets(result: FitResult) -> Iterator[str]:
    for name, view in result.containers.items():
        owner = f"{name}: " if len(result.containers) > 1 else ""
        if "cpus" in view:
            yield f"{owner}CPUs {view['cpus']}"
        if "numaNodes" in view:
            yield f"{owner}NUMA {', '.join(map(str, view['numaNodes']))}"
        yield from (owner + ", ".join(ids) for ids in view.get("devices", {}).values())
    if result.claims and result.claims.picked and not result.reason:
        yield ", ".join(each.device for each in result.claims.picked)


def _outcome(result: FitResult) -> Iterator[str]:
    if result.unusable:
        yield _UNUSABLE
    if result.reason:
        yield result.reason
    if result.stopped_by is Stage.SCHEDULER:
        yield result.message.partition("\n")[0]
    if result.precision in _DOUBTS:
        yield _DOUBTS[result.precision]
    if result.next_replica:
        yield f"next: {result.next_replica.reason}"
    if result.warnings:
        yield many(len(result.warnings), "warning")


def _details(result: FitResult) -> Iterator[Detail]:
    yield from reasons(result)
    if result.claims and (result.claims.cause or not result.reason):
        yield Note("Devices", lines=tuple(device_answer_text(result.claims).split("\n")))
    if stop := result.next_replica:
        text = f"The {_STAGES[stop.stopped_by]} stops it: {stop.reason}"
        yield Note("Next replica", text, tuple(stop.message.splitlines()))
    yield from particulars(result)
    if result.free:
        rows = ((resource, result.requests[resource], free) for resource, free in result.free.items())
        yield Grid("Room", ("Resource", "Asked for", "Free before"), tuple(rows))
