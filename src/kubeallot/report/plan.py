"""A plan as text: the summary, a row for each pod, the steps, then why some do not go through."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubeallot.answers.words import counted, figure, listing
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.api.quantity import Quantity
from kubeallot.questions.plan.results import Applied, Ending, Plan, PlannedResize, Step, Summary
from kubeallot.report.results import details, labelled, results_table
from kubeallot.report.text import printable, table
from kubeallot.simulation.resizes import Verdict

# Beyond this many, reasons and notes are left to the wide and structured forms.
_MOST_DETAILED = 50


def plan_text(plan: Plan, *, wide: bool = False) -> str:
    blocks = [summary_text(plan.summary)]
    if plan.results:
        blocks.append(_results_table(plan.results, wide))
    if sent := [step for step in plan.steps if step.send]:
        blocks.append(steps_table(sent))
    if plan.skipped:
        rows = ([each.origin, each.target, each.reason] for each in plan.skipped)
        blocks.append(table(["SKIPPED", "TARGET", "REASON"], rows))
    return "\n\n".join([*blocks, *_details(plan.results, wide)])


def summary_text(summary: Summary) -> str:
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in summary.verdicts.items())
    restarts = (
        f"{counted(summary.restarted_containers, 'container')} in {counted(summary.restarted_pods, 'pod')}"
    )
    lines = {
        "Pods": f"{summary.pods}: {verdicts}" if verdicts else "0",
        "Split in two": str(summary.split_pods),
        "Restarts": restarts if summary.restarted_pods else "0",
        "VPA would evict": _evictions(summary),
        "Requests freed": _amounts(summary.freed),
        "Requests added": _amounts(summary.added),
        "Left waiting": _amounts(summary.waiting),
    }
    return "\n".join(f"{title + ':':<18}{text}" for title, text in lines.items())


def steps_table(steps: Sequence[Step]) -> str:
    rows = (
        [str(each.number), each.namespace, each.pod, each.part, listing(map(str, each.after)) or "-"]
        for each in steps
    )
    return table(["STEP", "NAMESPACE", "POD", "PART", "WAITS FOR"], rows)


def applied_line(applied: Applied, total: int) -> str:
    news = ": ".join(filter(None, (applied.ending, _what_differs(applied))))
    return printable(f"step {applied.step}/{total} {applied.namespace}/{applied.pod}: {news}")


def applied_text(applied: Sequence[Applied]) -> str:
    done = sum(each.ending is Ending.DONE for each in applied)
    blocks = [f"{done} of {counted(len(applied), 'step')} ended as predicted."]
    if done < len(applied):
        rows = (
            [str(each.step), each.namespace, each.pod, each.ending, _what_differs(each)]
            for each in applied
            if each.ending is not Ending.DONE
        )
        blocks.append(table(["STEP", "NAMESPACE", "POD", "ENDING", "DETAIL"], rows))
    return "\n\n".join(blocks)


def _what_differs(applied: Applied) -> str:
    if applied.verdict in (None, Verdict.ACCEPTED):
        return applied.detail
    return f"{applied.verdict}, not Accepted: {applied.detail}"


def _evictions(summary: Summary) -> str:
    now, at_most = summary.vpa_evictions, summary.evictions_if_in_place_or_recreate
    return f"{now}, or {at_most} with every pod under InPlaceOrRecreate" if now != at_most else str(now)


def _amounts(totals: dict[str, str]) -> str:
    return f"{totals[CPU]} CPU, {figure(MEMORY, Quantity.parse(totals[MEMORY]).value)} memory"


def _results_table(results: Sequence[PlannedResize], wide: bool) -> str:
    more = (
        {"FROM": lambda each: ", ".join(each.origins), "MESSAGE": lambda each: each.message} if wide else {}
    )
    return results_table(results, more)


def _details(results: Sequence[PlannedResize], wide: bool) -> Iterator[str]:
    """Pods that do not go through get a block each. The notes of the others come once, with their pods."""
    failing = [each for each in results if not each.verdict.is_yes]
    shown = failing if wide else failing[:_MOST_DETAILED]
    for result in shown:
        (block,) = details([replace(result, warnings=[], assumptions=[])])
        yield block + (f"\n{labelled('VPA', result.vpa_eviction)}" if result.vpa_eviction else "")
    notes: dict[tuple[str, str], list[PlannedResize]] = {}
    for result in results:
        evicted = [result.vpa_eviction] if result.vpa_eviction and result.verdict.is_yes else []
        for label, texts in (("VPA", evicted), ("Warning", result.warnings), ("Assumed", result.assumptions)):
            for text in texts:
                notes.setdefault((label, text), []).append(result)
    # Warnings go before assumptions, and what concerns many pods before what concerns few.
    ranked = sorted(notes, key=lambda note: (note[0] == "Assumed", -len(notes[note])))
    by_pods: dict[str, list[str]] = {}
    for note in ranked if wide else ranked[:_MOST_DETAILED]:
        by_pods.setdefault(_pods_title(notes[note], len(results)), []).append(labelled(*note))
    yield from ("\n".join([title, *lines]) for title, lines in by_pods.items())
    if not wide and max(len(failing), len(notes)) > _MOST_DETAILED:
        yield "More reasons and notes are in -o wide and -o json. `resize` has the remedies for one pod."


def _pods_title(pods: Sequence[PlannedResize], total: int) -> str:
    if len(pods) == total > 1:
        return "For all of these:"
    return printable(f"For {listing((f'{each.namespace}/{each.pod}' for each in pods), 3)}:")
