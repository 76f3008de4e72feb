"""The page of `fit`."""

from collections.abc import Iterator, Sequence
from itertools import islice

from kubeallot.answers.words import resource_name
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.questions.fit.results import Fit, FitResult, FitSummary, Precision, Replicas, Stage
from kubeallot.report.devices import device_answer_text
from kubeallot.report.fit import summary_lines
from kubeallot.report.html.model import (
    Amount,
    Badge,
    Detail,
    Figure,
    Grid,
    Link,
    Meter,
    Note,
    Page,
    PageSummary,
    Part,
    Row,
    Share,
    Table,
    Tone,
)
from kubeallot.report.html.numa import map_row, maps_table
from kubeallot.report.html.remedies import remedy_notes
from kubeallot.report.html.results import WARNED, particulars, reasons, stacked, verdict_badge, verdict_shares
from kubeallot.report.html.wording import ARROW, many, millionths, percent, rounded, units
from kubeallot.simulation.resizes import Verdict

_NODES = "nodes"
_FLAGGED = "Only the kubelet rejects"
_CHOSEN, _NOMINATED = "Scheduler's choice", "Nominated"
_UNUSABLE = "Unusable node files"
_STAGES = {Stage.KUBELET: "kubelet", Stage.SCHEDULER: "scheduler", Stage.API_SERVER: "API server"}
_DOUBTS = {Precision.APPROXIMATE: "approximate", Precision.UNCHECKED: "pinning unchecked"}
_MAPS_LEAD = "A map includes the new pod if the node admits it. For a node that has none, ask with `--node`."


def fit_page(fit: Fit) -> Page:
    remaining, several = iter(fit.results), len(fit.summaries) > 1
    summaries, rows, maps = [], [], []
    for summary in fit.summaries:
        results = list(islice(remaining, summary.nodes))
        subject = _subject(summary) if several else ""
        summaries.append(_summary(summary, results, subject))
        rows += [
            _row(each, subject, _choice(summary, each))
            for each in sorted(results, key=lambda each: each.rank)
        ]
        maps += [map_row(each.node, each.numa_map, subject) for each in results if each.numa_map]
    nodes = Table(
        id=_NODES,
        title="Nodes",
        noun="node",
        lead="CPU and memory show what is free before and after one new pod. A bar shows how much of the "
        "free amount the pod requests.",
        columns=["Node", "For", "Verdict", "Replicas", "CPU", "Memory", "Gets", "Reason"],
        rows=rows,
        page_size=25,
        starts_open=len(rows) == 1,
    )
    return Page(command="fit", summaries=summaries, tables=[nodes, maps_table(maps, _MAPS_LEAD)])


def _subject(summary: FitSummary) -> str:
    return f"{summary.kind} {summary.namespace}/{summary.pod}"


def _summary(summary: FitSummary, results: Sequence[FitResult], only: str) -> PageSummary:
    first = results[0]
    headline, *remarks = summary_lines(summary, first)
    shown = PageSummary(
        headline=headline.removesuffix("."), remarks=[each.removeprefix("! ") for each in remarks]
    )
    if first.verdict is Verdict.REFUSED:
        shown.remarks.append(f"The API server refuses it: {first.message}")
        return shown
    replicas = summary.replicas
    shown.shares = _replica_shares(replicas) if replicas else verdict_shares(results, _NODES, only)
    asked = {resource: size for resource, size in first.requests.items() if resource != "pods"}
    shown.figures += (
        Figure(f"Request for {resource_name(resource)}", size) for resource, size in asked.items()
    )
    for each in results:
        if choice := _choice(summary, each):
            shown.figures.append(Figure(choice, each.node, link=Link("", _NODES, only, choice)))
    for tag, count in (_FLAGGED, summary.flagged), (_UNUSABLE, summary.unusable):
        if count:
            shown.figures.append(Figure(tag, many(count, "node"), link=Link("", _NODES, only, tag)))
    return shown


def _replica_shares(replicas: Replicas) -> list[Share]:
    """The bar stands for the replicas that were asked for, not for the nodes."""
    shares = [
        Share("running already", replicas.running, Tone.PLAIN),
        Share("admitted", replicas.admitted - replicas.running, Tone.GOOD),
        Share("left out", replicas.wanted - replicas.admitted, Tone.BAD),
    ]
    return [each for each in shares if each.count > 0]


def _choice(summary: FitSummary, result: FitResult) -> str:
    """Say whether the scheduler picks this node for the pod."""
    if not summary.scheduling:
        return ""
    return {summary.scheduling.node: _CHOSEN, summary.scheduling.nominated_node: _NOMINATED}.get(
        result.node, ""
    )


def _row(result: FitResult, subject: str, choice: str) -> Row:
    flags = [*[Badge(choice, Tone.PLAIN)] * bool(choice), *[Badge(_FLAGGED, Tone.WARNING)] * result.flagged]
    cells: list[Part] = [
        result.node,
        subject,
        stacked([verdict_badge(result.verdict), *flags]),
        "" if result.replicas is None else Amount(str(result.replicas), result.replicas),
        *(_meter(result, resource) for resource in (CPU, MEMORY)),
        stacked(_gets(result)),
        stacked(_outcome(result)),
    ]
    tags = [result.verdict.value, *(each.text for each in flags), *[WARNED] * bool(result.warnings)]
    if result.stopped_by:
        tags.append(_UNUSABLE if result.unusable else f"Stopped by the {_STAGES[result.stopped_by]}")
    details = list(_details(result))
    return Row(cells, details, tags, result.namespace, names=(result.node,), stands_for=result.node)


def _meter(result: FitResult, resource: str) -> Meter | str:
    if resource not in result.free:
        return ""
    free, asked = (units(resource, each[resource]) for each in (result.free, result.requests))
    # What preemption frees is not in the answer, so what is free afterwards is then not known.
    is_taken = result.verdict is Verdict.ADMITTED and not result.preempts
    after = f" {ARROW} {rounded(resource, free - asked)}" if is_taken else ""
    text, aside = f"{rounded(resource, free)}{after} free", f"requests {rounded(resource, asked)}"
    return Meter(text, aside, millionths(asked, free), 0, percent(asked, free))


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
        yield f"next replica: {result.next_replica.reason}"
    if result.warnings:
        yield many(len(result.warnings), "warning")


def _details(result: FitResult) -> Iterator[Detail]:
    yield from reasons(result)
    yield from remedy_notes(result.remedies)
    if result.claims and (result.claims.cause or not result.reason):
        yield Note("Devices", lines=tuple(device_answer_text(result.claims).split("\n")))
    if stop := result.next_replica:
        text = f"The {_STAGES[stop.stopped_by]} stops it: {stop.reason}"
        yield Note("Next replica", text, tuple(stop.message.splitlines()))
    yield from particulars(result)
    if result.free:
        rows = ((resource, result.requests[resource], free) for resource, free in result.free.items())
        yield Grid("Resources", ("Resource", "Requested", "Free before"), tuple(rows))
