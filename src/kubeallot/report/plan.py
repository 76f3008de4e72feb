"""A plan as text: the summary, a row for each workload, its side effects, and each cause once."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from kubeallot.answers.results import Remedy
from kubeallot.answers.words import counted, listing
from kubeallot.questions.plan.results import (
    Applied,
    Emitted,
    Ending,
    HpaEffect,
    PendingPod,
    Plan,
    PlannedResize,
    Step,
)
from kubeallot.remedies.choose import remedy_referral
from kubeallot.report.plan_summaries import (
    HELD_BACK_REMEDY,
    CauseSummary,
    SharedNote,
    WorkloadRow,
    applied_summary,
    causes,
    emitted_summary,
    full_name,
    hpa_metric,
    plan_figures,
    shared_notes,
    step_end,
    verdict_counts,
    what_differs,
    workload_names,
    workload_rows,
)
from kubeallot.report.results import changes_text, labelled, quoted
from kubeallot.report.text import paragraph, printable, table

_WIDEST_LINE = 160
_COLUMN_GAP = 3
_COMMAND_INDENT = " " * 16
# Beyond these counts, the rest is left to the wide and structured forms.
_MOST_LISTED = 30
_MOST_COMMANDS = 6
_MORE = "-o wide and -o json have the rest."


def plan_text(plan: Plan, *, wide: bool = False) -> str:
    blocks = [summary_text(plan)]
    if plan.results:
        blocks.append(_workloads_table(workload_rows(plan)))
    if plan.results and wide:
        blocks.append(_pods_table(plan.results))
    if wide and (sent := [step for step in plan.steps if step.send]):
        blocks.append(_steps_table(sent))
    if plan.hpas:
        blocks.append(_hpas_text(plan.hpas, wide))
    if plan.pending_pods:
        blocks.append(_pending_table(plan.pending_pods, wide))
    if plan.skipped:
        rows = [[each.origin, each.target, each.reason] for each in plan.skipped]
        blocks.append(_fitted(["SKIPPED", "TARGET", "REASON"], rows))
    for cause in causes(plan):
        blocks += _cause_blocks(cause, wide)
    blocks += _notes_blocks(shared_notes(plan, merges_variants=not wide), len(plan.results), wide)
    if plan.steps and not wide:
        blocks.append("-o wide lists each pod and each step.")
    return "\n\n".join(blocks)


def summary_text(plan: Plan) -> str:
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in verdict_counts(plan.results).items())
    lines = {"Pods": f"{plan.summary.pods}: {verdicts}" if verdicts else "0"}
    lines |= {topic.value: ", ".join(parts) for topic, parts in plan_figures(plan).items()}
    return "\n".join(f"{title + ':':<18}{text}" for title, text in lines.items())


def _change(result: PlannedResize) -> str:
    return changes_text(result.changes, named=len(result.containers) > 1)


def _workloads_table(rows: Sequence[WorkloadRow]) -> str:
    def cells(row: WorkloadRow) -> list[str]:
        example = next((each for each in row.results if each.changes), row.results[0])
        verdicts = ", ".join(f"{count} {name}" for name, count in row.counts.items())
        change = _change(example) if row.changes_alike else "differs from pod to pod"
        return [row.namespace, row.workload, verdicts, str(row.restarts or "-"), change]

    return _fitted(["NAMESPACE", "WORKLOAD", "PODS", "RESTARTS", "CHANGE"], map(cells, rows))


def _pods_table(results: Sequence[PlannedResize]) -> str:
    rows = (
        [
            *(
                each.namespace,
                each.pod,
                each.node or "<none>",
                each.verdict + ", held back" * bool(each.held_back),
            ),
            *(_change(each), ",".join(each.restarts) or "-", ", ".join(each.origins)),
        ]
        for each in results
    )
    return _fitted(["NAMESPACE", "POD", "NODE", "VERDICT", "CHANGE", "RESTARTS", "FROM"], rows)


def _steps_table(steps: Sequence[Step]) -> str:
    rows = (
        [
            str(each.number),
            each.namespace,
            each.pod,
            each.part,
            listing(map(str, each.after)) or "-",
            step_end(each) or "-",
        ]
        for each in steps
    )
    return _fitted(["STEP", "NAMESPACE", "POD", "PART", "WAITS FOR", "THEN"], rows)


def _hpas_text(effects: Sequence[HpaEffect], wide: bool) -> str:
    rows = (
        [
            *(each.namespace, each.name, each.workload),
            hpa_metric(each),
            f"{each.replicas} -> {each.estimated_replicas}",
            *(f"{each.target}%", f"{each.equivalent_target}%"),
        ]
        for each in effects
    )
    header = ["NAMESPACE", "HPA", "WORKLOAD", "METRIC", "REPLICAS", "TARGET", "TARGET TO SCALE AS TODAY"]
    told = effects if wide else [max(effects, key=lambda each: abs(each.estimated_replicas - each.replicas))]
    return "\n".join([_fitted(header, rows), *(labelled("Warning", each.explanation) for each in told)])


def _pending_table(pods: Sequence[PendingPod], wide: bool) -> str:
    shown = sorted(pods, key=lambda each: (not each.preempts, not each.node))[
        : None if wide else _MOST_LISTED
    ]
    rows = ([f"{each.namespace}/{each.pod}", each.node or "<none>", each.explanation] for each in shown)
    text = _fitted(["PENDING POD", "STARTS ON", "WHY"], rows)
    return text + f"\n{_MORE}" * (len(shown) < len(pods))


def _cause_blocks(cause: CauseSummary, wide: bool) -> Iterator[str]:
    first, results = cause.first, cause.results
    if first.held_back:
        objections = list(dict.fromkeys(each.held_back for each in results))
        shown = objections[: None if wide else _MOST_LISTED]
        lines = [labelled("Why", each) for each in (*shown, *[_MORE] * (len(shown) < len(objections)))]
        title = f"Held back: {_pods_of_workloads(results)}"
        yield "\n".join([paragraph(title), *lines, labelled("Remedy", HELD_BACK_REMEDY)])
    elif wide or len(results) == 1:
        yield from (
            "\n".join([paragraph(f"{full_name(each)}: {each.verdict}"), *_reasons(each, wide)])
            for each in results
        )
    else:
        title = f"{first.verdict}: {_pods_of_workloads(results)}"
        yield "\n".join([paragraph(f"{title}. For example {full_name(first)}:"), *_reasons(first, wide)])


def _pods_of_workloads(results: Sequence[PlannedResize]) -> str:
    count, names = counted(len(results), "pod"), listing(workload_names(results), 4)
    are_bare = all(each.workload == f"pod/{each.pod}" for each in results)
    return f"{count} ({names})" if are_bare else f"{count} of {names}"


def _reasons(result: PlannedResize, wide: bool) -> Iterator[str]:
    if result.message:
        line = quoted("Message", result.message)
        yield line if len(line) <= _WIDEST_LINE else labelled("Message", result.message)
    if result.explanation:
        yield labelled("Why", result.explanation)
    if result.preempts:
        yield labelled("Kills", listing(result.preempts))
    for number, remedy in enumerate(result.remedies, 1):
        yield labelled(f"Remedy {number}" if len(result.remedies) > 1 else "Remedy", remedy.text)
        yield from (_COMMAND_INDENT + printable(each) for each in _commands(remedy, wide))


def _commands(remedy: Remedy, wide: bool) -> list[str]:
    """A remedy's commands are shown all or not at all, since a part of them would not help."""
    if wide or len(remedy.actions) <= _MOST_COMMANDS:
        return [action.command for action in remedy.actions]
    return [f"-o wide has its {len(remedy.actions)} commands."]


def _notes_blocks(notes: Sequence[SharedNote], total: int, wide: bool) -> Iterator[str]:
    by_title: dict[str, list[str]] = {}
    # The table tells each cause by one example, so it needs no command for the remedies of the other pods.
    notes = notes if wide else [each for each in notes if not remedy_referral(each.text)]
    for note in notes if wide else notes[:_MOST_LISTED]:
        if note.varies:
            others = counted(len(note.results) - 1, "more pod")
            title = f"For {full_name(note.results[0])}, and likewise for {others}:"
        elif len(note.results) == total > 1:
            title = "For all of these:"
        else:
            title = f"For {listing(map(full_name, note.results), 3)}:"
        lines = by_title.setdefault(title, [])
        if referral := remedy_referral(note.text):
            command = referral[1]
            text = note.text.replace(f"`{command}`", "the command below")
            lines += labelled(note.label, text), _COMMAND_INDENT + printable(command)
        else:
            lines.append(labelled(note.label, note.text))
    yield from ("\n".join([paragraph(title), *lines]) for title, lines in by_title.items())
    if not wide and len(notes) > _MOST_LISTED:
        yield f"There are more notes. {_MORE}"


def emitted_text(emitted: Emitted) -> str:
    blocks = [paragraph(emitted_summary(emitted))]
    if emitted.patches:
        rows = ([each.namespace, each.workload, each.file, each.rollout or "-"] for each in emitted.patches)
        blocks.append(_fitted(["NAMESPACE", "WORKLOAD", "FILE", "ROLLOUT"], rows))
    for each in emitted.patches:
        lines = [labelled("Why", each.explanation)] * bool(each.explanation)
        lines += (labelled("Warning", text) for text in each.warnings)
        if lines:
            blocks.append("\n".join([paragraph(f"{each.workload} in {each.namespace}:"), *lines]))
    if notes := [
        *(("Warning", each) for each in emitted.warnings),
        *(("Assumed", each) for each in emitted.assumptions),
    ]:
        blocks.append("\n".join(["For the component:", *(labelled(*note) for note in notes)]))
    return "\n\n".join(blocks)


def applied_line(applied: Applied, total: int) -> str:
    news = ": ".join(filter(None, (applied.ending, what_differs(applied))))
    return printable(f"step {applied.step}/{total} {applied.namespace}/{applied.pod}: {news}")


def applied_text(applied: Sequence[Applied]) -> str:
    blocks = [applied_summary(applied)]
    if any(each.ending is not Ending.DONE for each in applied):
        rows = (
            [str(each.step), each.namespace, each.pod, each.ending, what_differs(each)]
            for each in applied
            if each.ending is not Ending.DONE
        )
        blocks.append(_fitted(["STEP", "NAMESPACE", "POD", "ENDING", "DETAIL"], rows))
    return "\n\n".join(blocks)


def _fitted(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table whose lines stay within the widest. Columns of prose wrap before columns of names."""
    lines = [[printable(cell) for cell in row] for row in rows]
    columns = list(zip(header, *lines, strict=True))
    widths = [max(map(len, column)) for column in columns]
    longest_words = [max(len(word) for cell in column for word in cell.split(" ")) for column in columns]
    excess = sum(widths) + _COLUMN_GAP * (len(widths) - 1) - _WIDEST_LINE
    if excess <= 0:
        return table(header, lines)
    for narrowest in ([max(each, 24) for each in longest_words], list(map(len, header))):
        while excess > 0 and (
            wider := [index for index, width in enumerate(widths) if width > narrowest[index]]
        ):
            widths[max(wider, key=widths.__getitem__)] -= 1
            excess -= 1

    def wrapped(cell: str, width: int) -> list[str]:
        return [cell] if len(cell) <= width else textwrap.wrap(cell, width, break_on_hyphens=False)

    return table(
        header, (part for line in lines for part in zip_longest(*map(wrapped, line, widths), fillvalue=""))
    )
