"""The remedies in a row, also where they were worked out only for another pod with the same cause."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from kubeallot.answers.results import Remedy, Result
from kubeallot.remedies.choose import remedy_referral
from kubeallot.report.html.model import Link, Note, Tone
from kubeallot.report.plan_summaries import full_name

_OWN_REMEDY = (
    "To save time, remedies were worked out only for the first pod with each cause. The command below works "
    "them out for this pod, and changes nothing. It takes this resize to be the only new one, so its verdict "
    "may differ from that of a plan."
)


def remedy_notes(remedies: Sequence[Remedy], *, for_other: str = "") -> Iterator[Note]:
    """`for_other` names the pod that they are for, if that is not the row's own."""
    lead, tone = (f"For {for_other}: ", Tone.PLAIN) if for_other else ("", Tone.GOOD)
    for number, remedy in enumerate(remedies, 1):
        label = f"Remedy {number}" if len(remedies) > 1 else "Remedy"
        commands = tuple(each.command for each in remedy.actions)
        yield Note(label, lead + remedy.text, tone=tone, commands=commands)


class Remedies:
    def __init__(self, results: Iterable[Result], table: str, input_flags: Sequence[str]) -> None:
        """`table` has the results' rows, and `input_flags` make another command read the same cluster."""
        self._with_remedies = {full_name(each): each for each in results if each.remedies}
        self._table = table
        self._flags = "".join(f" {shlex.quote(each)}" for each in input_flags)

    def of(self, result: Result) -> Iterator[Note]:
        yield from remedy_notes(result.remedies)
        for first, command in filter(None, map(remedy_referral, result.warnings)):
            yield Note("Find a remedy", _OWN_REMEDY, tone=Tone.GOOD, commands=(command + self._flags,))
            link = Link(first, self._table, first)
            if other := self._with_remedies.get(first):
                yield Note(
                    "Same cause",
                    "The remedies below are not for this pod, but for the first with its cause:",
                    link=link,
                )
                yield from remedy_notes(other.remedies, for_other=first)
            else:
                yield Note(
                    "Same cause", "No remedy was found for the first pod with the same cause:", link=link
                )
