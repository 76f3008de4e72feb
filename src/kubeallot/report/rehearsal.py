"""What the text answers of `drain` and `rollout` share."""

from collections.abc import Iterator, Sequence

from kubeallot.answers.results import Remedy
from kubeallot.report.results import labelled, quoted
from kubeallot.report.text import printable

_COMMAND_INDENT = " " * 16


def cell(text: str, longest: int = 40) -> str:
    """Shorten a name in the middle, since generated names differ at their end."""
    kept = (longest - 3) // 2
    return text if len(text) <= longest else f"{text[:kept]}...{text[-kept:]}"


def reason_lines(message: str, explanation: str, remedies: Sequence[Remedy]) -> Iterator[str]:
    if message:
        yield quoted("Message", message)
    if explanation:
        yield labelled("Why", explanation)
    for number, remedy in enumerate(remedies, 1):
        yield labelled(f"Remedy {number}" if len(remedies) > 1 else "Remedy", remedy.text)
        yield from (_COMMAND_INDENT + printable(action.command) for action in remedy.actions)


def note_lines(warnings: Sequence[str], assumptions: Sequence[str] = ()) -> Iterator[str]:
    yield from (labelled("Warning", each) for each in warnings)
    yield from (labelled("Assumed", each) for each in assumptions)
