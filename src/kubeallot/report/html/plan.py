"""The page of `plan`: its summary, its workloads and its causes, and then the tables that go into detail."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kubeallot.answers.words import listing, resource_name
from kubeallot.questions.plan.results import Applied, Emitted, Ending, Plan, PlannedResize
from kubeallot.questions.status.answer import NodeState
from kubeallot.report.html.model import (
    Amount,
    Badge,
    Detail,
    Figure,
    Link,
    Note,
    Page,
    PageSummary,
    Part,
    Row,
    Share,
    Table,
)
from kubeallot.report.html.notes import notes_of
from kubeallot.report.html.numa import maps_table, node_map_row
from kubeallot.report.html.plan_effects import (
    PENDING,
    SKIPPED,
    hpas_table,
    nodes_table,
    patches_table,
    pending_table,
    skipped_table,
)
from kubeallot.report.html.plan_pods import PODS, goes_through, outcome_badge, pods_table, what_helps
from kubeallot.report.html.plan_steps import STEPS, ending_tone, step_note, steps_table
from kubeallot.report.html.remedies import Remedies
from kubeallot.report.html.results import change_cell, reasons, shares_of, stacked
from kubeallot.report.html.wording import many, rounded
from kubeallot.report.plan_summaries import (
    CauseSummary,
    Topic,
    WorkloadRow,
    applied_summary,
    causes,
    emitted_summary,
    full_name,
    plan_figures,
    workload_names,
    workload_rows,
)
from kubeallot.simulation.resizes import Verdict

_OUTCOMES = [*map(str, Verdict), Topic.HELD_BACK.value]


def plan_page(
    plan: Plan,
    mapped: Sequence[NodeState] = (),
    applied: Sequence[Applied] = (),
    *,
    undo_command: str = "",
    emitted: Emitted | None = None,
    input_flags: Sequence[str] = (),
) -> Page:
    """`mapped` are the nodes whose hardware is known, and `applied` is what `--apply` saw."""
    remedies = Remedies(plan.results, PODS, input_flags)
    workloads, found = workload_rows(plan), causes(plan)
    groups = [(_pods_of(each), each.results) for each in workloads]
    groups += ((_pods_with(each), each.results) for each in found)
    commands = {step.number: step_note(step) for step in plan.steps}
    maps = (node_map_row(node, notes_of(node.warnings, node.assumptions)) for node in mapped)
    summary = _summary(plan)
    if emitted:
        summary.remarks.append(emitted_summary(emitted))
    return Page(
        command="plan",
        summaries=[*([_applied_summary(applied, undo_command)] if applied else ()), summary],
        tables=[
            _workloads_table(workloads, remedies),
            _causes_table(found, remedies),
            hpas_table(plan.hpas),
            pending_table(plan.pending_pods),
            pods_table(plan.results, groups, remedies, commands),
            nodes_table(plan),
            maps_table(maps, "Who holds which CPUs, memory and devices, before the plan."),
            steps_table(plan.steps, commands, applied),
            patches_table(emitted.patches if emitted else ()),
            skipped_table(plan.skipped),
        ],
        warnings=emitted.warnings if emitted else [],
        assumptions=emitted.assumptions if emitted else [],
    )


def _summary(plan: Plan) -> PageSummary:
    resizes = [each for each in plan.results if each.verdict is not Verdict.UNCHANGED]
    through = sum(map(goes_through, resizes))
    verb = "goes" if through == 1 else "go"
    summary = PageSummary(
        headline=f"{through:,} of {many(len(resizes), 'resize')} {verb} through in place",
        shares=_shares(plan.results),
        figures=list(_figures(plan)),
    )
    if not resizes:
        summary.headline = "No pod is resized"
    if unchanged := len(plan.results) - len(resizes):
        verb = "has" if unchanged == 1 else "have"
        summary.remarks.append(f"{many(unchanged, 'pod')} already {verb} the size that was asked for.")
    if (freed := plan.summary.nodes_freed) and freed.nodes:
        summary.remarks.append(f"After the plan, {listing(freed.nodes, 20)} could be drained together.")
    return summary


def _shares(results: Sequence[PlannedResize]) -> list[Share]:
    shares = shares_of(map(outcome_badge, results), PODS)
    return sorted(shares, key=lambda share: _OUTCOMES.index(share.text))


def _figures(plan: Plan) -> Iterator[Figure]:
    summary, exact = plan.summary, plan_figures(plan)
    pods = {
        Topic.HELD_BACK: summary.held_back,
        Topic.SPLIT: summary.split_pods,
        Topic.RESTARTS: summary.restarted_pods,
        Topic.VPA_EVICTIONS: summary.vpa_evictions,
    }
    links = {topic: Link("", PODS, tag=topic.value) for topic, count in pods.items() if count}
    links[Topic.PENDING_PODS] = Link("", PENDING)
    for topic, (text, *aside) in plan_figures(plan, rounded).items():
        yield Figure(topic.value, text, ", ".join(aside), links.get(topic), ", ".join(exact[topic]))
    if plan.skipped:
        missing = sum(each.not_found for each in plan.skipped)
        not_found = f"{missing:,} not found" if missing else ""
        yield Figure("Skipped", many(len(plan.skipped), "change"), not_found, Link("", SKIPPED))


def _applied_summary(applied: Sequence[Applied], undo_command: str) -> PageSummary:
    counts = Counter(each.ending for each in applied)
    remarks = [
        "The Steps table says how each step ended. The rest of the page is the plan as it was predicted."
    ]
    if undo_command:
        remarks.append("This command goes back to the old sizes:")
    return PageSummary(
        headline=applied_summary(applied).removesuffix("."),
        shares=[
            Share(ending.value, counts[ending], ending_tone(ending), Link("", STEPS, tag=ending.value))
            for ending in Ending
            if counts[ending]
        ],
        remarks=remarks,
        commands=[undo_command] if undo_command else [],
    )


def _pods_of(workload: WorkloadRow) -> str:
    return f"the pods of {workload.namespace}/{workload.workload}"


def _pods_with(cause: CauseSummary) -> str:
    return f"the pods with the same cause as {full_name(cause.first)}"


def _workloads_table(workloads: Sequence[WorkloadRow], remedies: Remedies) -> Table:
    return Table(
        id="workloads",
        title="Workloads",
        noun="workload",
        lead="Workloads with a resize that does not go through come first. Open one to see why, for one of "
        "its pods.",
        columns=["Workload", "Pods", "Verdicts", "Restarts", "Change"],
        rows=sorted((_workload_row(each, remedies) for each in workloads), key=lambda row: not row.details),
    )


def _workload_row(workload: WorkloadRow, remedies: Remedies) -> Row:
    results, shares = workload.results, _shares(workload.results)
    example = next((each for each in results if each.changes), results[0])
    change = change_cell(example.changes, named=len(example.containers) > 1)
    restarts = workload.restarts
    cells: list[Part] = [
        f"{workload.namespace}/{workload.workload}",
        Link(many(len(results), "pod"), PODS, _pods_of(workload), value=len(results)),
        stacked(Badge(f"{each.count:,} {each.text}", each.tone) for each in shares),
        Amount(many(restarts, "pod"), restarts) if restarts else "",
        change if workload.changes_alike else "It differs from pod to pod.",
    ]
    row = Row(cells, [], [each.text for each in shares], workload.namespace)
    row.tags += [Topic.RESTARTS.value] * bool(restarts)
    if failing := [each for each in results if not goes_through(each)]:
        row.details += _example(next((each for each in failing if each.remedies), failing[0]), remedies)
    return row


def _example(result: PlannedResize, remedies: Remedies) -> Iterator[Detail]:
    yield Note("For example", link=Link(full_name(result), PODS, full_name(result)))
    yield from reasons(result)
    yield from what_helps(result, remedies)


def _cause_text(result: PlannedResize) -> str:
    text = result.held_back or result.message.partition("\n")[0] or result.explanation
    # The kubelet's message names one resource, so it does not tell all causes apart.
    lacking = listing(map(resource_name, result.short_of))
    return f"Short of {lacking}. {text}" if lacking else text


def _causes_table(found: Sequence[CauseSummary], remedies: Remedies) -> Table:
    def row(cause: CauseSummary) -> Row:
        first, count = cause.first, len(cause.results)
        cells: list[Part] = [
            _cause_text(first),
            outcome_badge(first),
            Link(many(count, "pod"), PODS, _pods_with(cause), value=count),
            listing(workload_names(cause.results), 4),
        ]
        return Row(cells, list(_example(first, remedies)))

    return Table(
        id="causes",
        title="Causes",
        noun="cause",
        lead="Why resizes do not go through, the commonest cause first. A row gives the figures and the "
        "remedies of the first pod with that cause.",
        columns=["Cause", "Verdict", "Pods", "Workloads"],
        rows=list(map(row, found)),
    )
