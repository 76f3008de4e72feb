"""What the rows about one pod have in common, whichever command they come from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from kubeallot.answers.results import Result
from kubeallot.api.cpuset import format_cpus
from kubeallot.api.pod import MEMORY
from kubeallot.report.html.model import Badge, Detail, Grid, Link, Note, Share, Stack, Tone
from kubeallot.report.html.notes import notes_of
from kubeallot.report.html.wording import ARROW
from kubeallot.report.results import changes_text
from kubeallot.simulation.resizes import Verdict

WARNED = "With warnings"


def tone_of(verdict: Verdict) -> Tone:
    if verdict is Verdict.UNCHANGED:
        return Tone.PLAIN
    if verdict is Verdict.DEFERRED:
        return Tone.WAIT
    return Tone.GOOD if verdict.is_yes else Tone.BAD


def verdict_badge(verdict: Verdict) -> Badge:
    return Badge(verdict.value, tone_of(verdict))


def verdict_shares(results: Iterable[Result], table: str, match: str = "") -> list[Share]:
    counts = Counter(each.verdict for each in results)
    return [
        Share(Link(verdict.value, table, match, tag=verdict.value), counts[verdict], tone_of(verdict))
        for verdict in Verdict
        if counts[verdict]
    ]


def full_name(result: Result) -> str:
    return f"{result.namespace}/{result.pod}"


def change_cell(result: Result) -> Stack | str:
    if not result.changes:
        return ""
    text = changes_text(result.changes, named=len(result.containers) > 1)
    return Stack(tuple(text.replace(" -> ", f" {ARROW} ").split(", ")))


def reasons(result: Result) -> Iterator[Detail]:
    """Why it ends as it does, and what would help."""
    if result.message:
        yield Note("Message", lines=tuple(result.message.split("\n")))
    if result.explanation:
        yield Note("Why", result.explanation)
    for number, remedy in enumerate(result.remedies, 1):
        label = f"Remedy {number}" if len(result.remedies) > 1 else "Remedy"
        yield Note(label, remedy.text, tuple(each.command for each in remedy.actions), Tone.GOOD)


def particulars(result: Result) -> Iterator[Detail]:
    yield from notes_of(result.warnings, result.assumptions)
    if result.changes:
        rows = (
            (
                each.container or "(pod)",
                f"{each.requirement}.{each.resource}",
                each.before or "none",
                each.after or "none",
            )
            for each in result.changes
        )
        yield Grid("Changes", ("Container", "Value", "Before", "After"), tuple(rows))
    if pinned := tuple(_pins(name, view) for name, view in result.containers.items() if view):
        yield Grid("Pinned", ("Container", "CPUs", "NUMA nodes", "Memory on", "Devices"), pinned)
    facts = {
        "Restarts": ", ".join(result.restarts),
        "Preempts": ", ".join(result.preempts),
        "Reason": result.reason if result.reason != result.verdict else "",
        "Release": result.release,
    }
    yield from (Note(label, text) for label, text in facts.items() if text)


def memory_text(nodes: dict[str, list[int]]) -> str:
    named = nodes.keys() != {MEMORY}
    return "; ".join(f"{kind}: " * named + format_cpus(each) for kind, each in nodes.items())


def devices_text(ids: dict[str, list[str]]) -> str:
    return "; ".join(f"{resource}: {', '.join(each)}" for resource, each in ids.items())


def _pins(container: str, view: dict[str, Any]) -> tuple[str, ...]:
    return (
        container,
        view.get("cpus", ""),
        format_cpus(view.get("numaNodes", ())),
        memory_text(view.get("memoryNodes", {})),
        devices_text(view.get("devices", {})),
    )
