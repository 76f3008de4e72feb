"""The page of `plan`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from kubeallot.answers.words import amount, listing
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.questions.plan.results import (
    ROLLOUT_NOTE,
    Applied,
    Ending,
    NodeRoom,
    Plan,
    PlannedResize,
    Skipped,
    Step,
    Summary,
)
from kubeallot.questions.status.answer import NodeState
from kubeallot.report.html.model import (
    Amount,
    Badge,
    Detail,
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
from kubeallot.report.html.results import (
    WARNED,
    change_cell,
    full_name,
    particulars,
    reasons,
    verdict_badge,
    verdict_shares,
)
from kubeallot.report.html.room import room_grid, room_meter
from kubeallot.report.html.wording import many, rounded, units

_PODS, _NODES, _STEPS, _SKIPPED = "pods", "nodes", "steps", "skipped"
_RESTARTS, _EVICTED, _SPLIT = "Restarts", "VPA would evict", "Split in two"
_ENDINGS = {Ending.DONE: Tone.GOOD, Ending.DIFFERENT: Tone.BAD}


def plan_page(plan: Plan, mapped: Sequence[NodeState] = (), applied: Sequence[Applied] = ()) -> Page:
    """`mapped` are the nodes whose hardware is known, and `applied` is what `--apply` saw."""
    commands = {step.number: _command(step) for step in plan.steps}
    maps = (node_map_row(node, notes_of(node.warnings, node.assumptions)) for node in mapped)
    return Page(
        command="plan",
        findings=[*([_outcome(applied)] if applied else ()), _finding(plan)],
        tables=[
            _nodes_table(plan),
            maps_table(maps, "Who holds which CPUs, memory and devices, before the plan."),
            _pods_table(plan.results, commands),
            _steps_table(plan.steps, commands, {each.step: each for each in applied}),
            _skipped_table(plan.skipped),
        ],
    )


def _finding(plan: Plan) -> Remark:
    summary = plan.summary
    through = sum(count for verdict, count in summary.verdicts.items() if verdict.is_yes)
    headline = f"{through:,} of {many(summary.pods, 'resize')} {'goes' if through == 1 else 'go'} through"

    def pods(tag: str, count: int, aside: str) -> Figure:
        return Figure(tag, many(count, "pod"), aside, Link(tag, _PODS, tag=tag) if count else None)

    figures = [
        _amounts("Requests freed", summary.freed),
        _amounts("Requests added", summary.added),
        _amounts("Left waiting", summary.waiting),
        pods(_RESTARTS, summary.restarted_pods, many(summary.restarted_containers, "container")),
        pods(_EVICTED, summary.vpa_evictions, _if_all_had_a_vpa(summary)),
        pods(_SPLIT, summary.split_pods, ""),
    ]
    if plan.skipped:
        missing = sum(each.not_found for each in plan.skipped)
        aside = f"{missing:,} not found" if missing else ""
        figures.append(Figure("Skipped", many(len(plan.skipped), "change"), aside, Link("", _SKIPPED)))
    return Remark(
        headline=f"{headline} in place" if summary.pods else "No pod is resized",
        shares=verdict_shares(plan.results, _PODS),
        figures=figures,
    )


def _if_all_had_a_vpa(summary: Summary) -> str:
    count = summary.evictions_if_in_place_or_recreate
    return f"{count:,} with all under InPlaceOrRecreate" if count != summary.vpa_evictions else ""


def _amounts(label: str, totals: Mapping[str, str]) -> Figure:
    cpu, memory = (units(each, totals[each]) for each in (CPU, MEMORY))
    exact = f"{amount(CPU, cpu)}, {amount(MEMORY, memory)}"
    return Figure(label, f"{rounded(CPU, cpu)} CPU", f"{rounded(MEMORY, memory)} memory", exact=exact)


def _outcome(applied: Sequence[Applied]) -> Remark:
    endings = Counter(each.ending for each in applied)
    return Remark(
        headline=f"{endings[Ending.DONE]:,} of {many(len(applied), 'step')} ended as predicted",
        figures=[
            Figure(ending.value, many(count, "step"), link=Link("", _STEPS, tag=ending.value))
            for ending, count in endings.items()
        ],
    )


def _nodes_table(plan: Plan) -> Table:
    resizes = Counter(each.node for each in plan.results)
    failing = Counter(each.node for each in plan.results if not each.verdict.is_yes)
    nodes = sorted(plan.nodes, key=lambda node: -failing[node.name])
    return Table(
        id=_NODES,
        title="Nodes",
        noun="node",
        lead="Room before and after. A bar is solid for what stays in use, striped for what the plan takes, "
        "and hollow for what it frees.",
        columns=["Node", "CPU", "Memory", "Resizes", "Not through"],
        rows=[_node_row(node, resizes[node.name], failing[node.name]) for node in nodes],
    )


def _node_row(node: NodeRoom, resizes: int, failing: int) -> Row:
    cells: list[Part] = [
        node.name,
        *(room_meter(resource, node.before, node.after) for resource in (CPU, MEMORY)),
        Link(many(resizes, "pod"), _PODS, node.name, value=resizes),
        Amount(many(failing, "pod"), failing) if failing else "",
    ]
    return Row(cells, [room_grid(node.before, node.after)], ["Not all through" if failing else "All through"])


def _pods_table(results: Sequence[PlannedResize], commands: Mapping[int, Note]) -> Table:
    return Table(
        id=_PODS,
        title="Pods",
        noun="pod",
        lead="Those that do not go through come first. Open a row for the reasons and the commands.",
        columns=["Pod", "Node", "Verdict", "Change", "Side effects"],
        rows=[_pod_row(each, commands) for each in sorted(results, key=lambda each: each.verdict.is_yes)],
    )


def _pod_row(result: PlannedResize, commands: Mapping[int, Note]) -> Row:
    effects = {
        _RESTARTS: result.restarts and f"restarts {', '.join(result.restarts)}",
        _EVICTED: result.vpa_eviction and _EVICTED,
        _SPLIT: len(result.steps) > 1 and "two steps",
        WARNED: result.warnings and many(len(result.warnings), "warning"),
    }
    shown = {tag: text for tag, text in effects.items() if isinstance(text, str) and text}
    cells: list[Part] = [
        full_name(result),
        Link(result.node, _NODES, result.node) if result.node else "",
        verdict_badge(result.verdict),
        change_cell(result),
        Stack(tuple(shown.values())) if shown else "",
    ]
    return Row(cells, list(_pod_details(result, commands)), [result.verdict.value, *shown])


def _pod_details(result: PlannedResize, commands: Mapping[int, Note]) -> Iterator[Detail]:
    yield from reasons(result)
    if result.vpa_eviction:
        yield Note("VPA", result.vpa_eviction, tone=Tone.BAD)
    yield from particulars(result)
    if result.origins:
        yield Note("From", ", ".join(result.origins))
    yield from (commands[number] for number in result.steps)


def _command(step: Step) -> Note:
    remarks = {
        f"Waits for step{'s' * (len(step.after) > 1)} {_awaited(step)}.": step.after,
        "It needs the quota that an earlier step frees.": step.needs_freed_quota,
        "It is held back: --apply and --script do not send it.": not step.send,
    }
    return Note(f"Step {step.number}", " ".join(text for text in remarks if remarks[text]), (step.command,))


def _awaited(step: Step) -> str:
    return listing(map(str, step.after), most=len(step.after))


def _steps_table(
    steps: Sequence[Step], commands: Mapping[int, Note], applied: Mapping[int, Applied]
) -> Table:
    return Table(
        id=_STEPS,
        title="Steps",
        noun="step",
        lead=f"In the order of sending. {ROLLOUT_NOTE}",
        columns=["Step", "Pod", "Node", "Part", "Waits for", "Predicted", "Ending"],
        rows=[_step_row(step, commands[step.number], applied.get(step.number)) for step in steps],
    )


def _step_row(step: Step, command: Note, applied: Applied | None) -> Row:
    pod = f"{step.namespace}/{step.pod}"
    cells: list[Part] = [
        Amount(str(step.number), step.number),
        Link(pod, _PODS, pod),
        step.node,
        step.part + ", held back" * (not step.send),
        listing(map(str, step.after)),
        verdict_badge(step.verdict),
        Badge(applied.ending.value, _ENDINGS.get(applied.ending, Tone.WAIT)) if applied else "",
    ]
    row = Row(cells, [command], ["To send" if step.send else "Held back"])
    if applied:
        row.tags.append(applied.ending.value)
        if seen := ": ".join(filter(None, (applied.verdict, applied.detail))):
            row.details.append(Note("In the cluster", seen))
    return row


def _skipped_table(skipped: Sequence[Skipped]) -> Table:
    return Table(
        id=_SKIPPED,
        title="Skipped",
        noun="change",
        lead="These changes lead to no resize.",
        columns=["From", "Target", "Reason"],
        rows=[
            Row([each.origin, each.target, each.reason], tags=["Not found"] * each.not_found)
            for each in skipped
        ],
    )
