"""What the rows about one pod have in common, whichever command they come from."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from kubeallot.answers.results import Result, ValueChange
from kubeallot.api.cpuset import format_cpus
from kubeallot.api.pod import MEMORY
from kubeallot.remedies.choose import remedy_referral
from kubeallot.report.html.model import Badge, Detail, Grid, Link, Note, PageSummary, Part, Share, Stack, Tone
from kubeallot.report.html.notes import notes_of
from kubeallot.report.html.wording import arrows
from kubeallot.report.results import changes_text
from kubeallot.simulation.resizes import Verdict

WARNED = "With warnings"


class Explained(Protocol):
    """A result of any command."""

    message: str
    explanation: str


def tone_of(verdict: Verdict) -> Tone:
    if verdict is Verdict.UNCHANGED:
        return Tone.PLAIN
    if verdict is Verdict.DEFERRED:
        return Tone.WAIT
    return Tone.GOOD if verdict.is_yes else Tone.BAD


def verdict_badge(verdict: Verdict) -> Badge:
    return Badge(verdict.value, tone_of(verdict))


def shares_of(badges: Iterable[Badge], table: str, only: str = "") -> list[Share]:
    """Count the rows' badges, in the order of their first use. A badge's text is also its row's tag."""
    return [
        Share(badge.text, count, badge.tone, Link("", table, only, badge.text))
        for badge, count in Counter(badges).items()
    ]


def verdict_shares(results: Iterable[Result], table: str, only: str = "") -> list[Share]:
    verdicts = sorted((each.verdict for each in results), key=list(Verdict).index)
    return shares_of(map(verdict_badge, verdicts), table, only)


def summary_of(text: str) -> PageSummary:
    """Make a headline of the first sentence of a summary that the text form has too."""
    first, _, rest = text.partition(". ")
    return PageSummary(headline=first.removesuffix("."), remarks=[rest] if rest else [])


def stacked(parts: Iterable[Part]) -> Stack | str:
    """Put parts above one another in a cell. Without any, the cell is empty."""
    return Stack(kept) if (kept := tuple(filter(None, parts))) else ""


def change_cell(changes: Sequence[ValueChange], *, named: bool) -> Stack | str:
    return stacked(arrows(changes_text(changes, named=named)).split(", ")) if changes else ""


def message_notes(label: str, message: str) -> Iterator[Note]:
    """Kubernetes' messages are shown to the letter."""
    if message:
        yield Note(label, lines=tuple(message.split("\n")))


def reasons(result: Explained) -> Iterator[Detail]:
    """Say why it ends as it does."""
    yield from message_notes("Message", result.message)
    if result.explanation:
        yield Note("Why", result.explanation)


def own_warnings(result: Result) -> list[str]:
    """Leave out the warning that stands in for a remedy, which is shown among the remedies."""
    return [each for each in result.warnings if not remedy_referral(each)]


def own_notes(result: Result) -> Iterator[Note]:
    return notes_of(own_warnings(result), result.assumptions)


def particulars(result: Result) -> Iterator[Detail]:
    yield from own_notes(result)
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
    yield from assignments(result.containers)
    facts = {
        "Restarts": ", ".join(result.restarts),
        "Preempts": ", ".join(result.preempts),
        "Reason": result.reason if result.reason != result.verdict else "",
        "Release": result.release,
    }
    yield from (Note(label, text) for label, text in facts.items() if text)


def assignments(containers: Mapping[str, dict[str, Any]]) -> Iterator[Grid]:
    if rows := tuple(_assignment_row(name, view) for name, view in containers.items() if view):
        yield Grid("Assigned", ("Container", "CPUs", "NUMA nodes", "Memory on", "Devices"), rows)


def memory_text(nodes: dict[str, list[int]]) -> str:
    named = nodes.keys() != {MEMORY}
    return "; ".join(f"{kind}: " * named + format_cpus(each) for kind, each in nodes.items())


def devices_text(ids: dict[str, list[str]]) -> str:
    return "; ".join(f"{resource}: {', '.join(each)}" for resource, each in ids.items())


def _assignment_row(container: str, view: dict[str, Any]) -> tuple[str, ...]:
    return (
        container,
        view.get("cpus", ""),
        format_cpus(view.get("numaNodes", ())),
        memory_text(view.get("memoryNodes", {})),
        devices_text(view.get("devices", {})),
    )
