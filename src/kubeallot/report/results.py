"""Answers about resizes as text: a table, then for each pod why, and what would help."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from kubeallot.answers.results import Result, ValueChange
from kubeallot.report.text import paragraph, printable, table

R = TypeVar("R", bound=Result)

_LABEL_WIDTH = 14


def results_text(results: Sequence[Result], *, wide: bool = False) -> str:
    more = {"RELEASE": lambda each: each.release, "MESSAGE": lambda each: each.message} if wide else {}
    return "\n\n".join([results_table(results, more), *details(results)])


def results_table(results: Sequence[R], more_columns: Mapping[str, Callable[[R], str]]) -> str:
    rows = (
        [
            *(each.namespace, each.pod, each.node or "<none>", each.verdict),
            changes_text(each.changes, named=len(each.containers) > 1),
            ",".join(each.restarts) or "-",
            *(cell(each) for cell in more_columns.values()),
        ]
        for each in results
    )
    return table(["NAMESPACE", "POD", "NODE", "VERDICT", "CHANGE", "RESTARTS", *more_columns], rows)


def changes_text(changes: Sequence[ValueChange], *, named: bool) -> str:
    """A limit that moves as its request does is left out."""
    requests = {
        (each.container, each.resource, each.before, each.after)
        for each in changes
        if each.requirement == "requests"
    }
    parts = []
    for each in changes:
        is_limit = each.requirement == "limits"
        if not (is_limit and (each.container, each.resource, each.before, each.after) in requests):
            owner = f"{each.container or 'pod'} " if named or not each.container else ""
            what = f"{owner}{each.resource}{' limit' * is_limit}"
            parts.append(f"{what} {each.before or 'none'} -> {each.after or 'none'}")
    return ", ".join(parts) or "-"


def details(results: Sequence[Result]) -> Iterator[str]:
    """A block for each result that has more to say. Notes that all of them share come once, at the end."""
    notes = [_notes(each) for each in results]
    shared = [note for note in notes[0] if all(note in own for own in notes)] if len(results) > 1 else []
    for result, own in zip(results, notes, strict=True):
        lines = [*_reasons(result), *(labelled(*note) for note in own if note not in shared)]
        if lines:
            title = printable(f"{result.namespace}/{result.pod}: {result.verdict}")
            yield "\n".join([title, *lines])
    if shared:
        yield "\n".join(["For all of these:", *(labelled(*note) for note in shared)])


def labelled(label: str, text: str) -> str:
    return paragraph(text, f"  {label + ':' if label else '':<{_LABEL_WIDTH - 2}}")


def quoted(label: str, message: str) -> str:
    """Kubernetes' messages stay on one line, so that they can be searched for."""
    return f"  {label + ':':<{_LABEL_WIDTH - 2}}{printable(message)}"


def _notes(result: Result) -> list[tuple[str, str]]:
    return [
        *(("Warning", each) for each in result.warnings),
        *(("Assumed", each) for each in result.assumptions),
    ]


def _reasons(result: Result) -> Iterator[str]:
    if result.message:
        yield quoted("Message", result.message)
    if result.explanation:
        yield labelled("Why", result.explanation)
    for number, remedy in enumerate(result.remedies, 1):
        yield labelled(f"Remedy {number}" if len(result.remedies) > 1 else "Remedy", remedy.text)
        yield from (" " * (_LABEL_WIDTH + 2) + printable(action.command) for action in remedy.actions)
