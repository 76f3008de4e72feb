"""The page of `why`."""

from collections.abc import Iterator, Sequence

from kubeallot.questions.why.results import Finding, Why
from kubeallot.report.devices import device_answer_text
from kubeallot.report.html.model import Badge, Detail, Note, Page, Part, Row, Table, Tone
from kubeallot.report.html.remedies import Remedies
from kubeallot.report.html.results import message_notes, own_notes, summary_of
from kubeallot.report.why import (
    excluded_nodes,
    headline,
    new_message,
    other_namespaces,
    recorded,
    replay_summary,
    subjects,
    summary,
)

_FINDINGS = "findings"
_MOST_OPEN = 3
_REPLAYS = {
    True: Badge("Reproduced", Tone.GOOD),
    False: Badge("Another answer", Tone.WARNING),
    None: Badge("Not checked", Tone.PLAIN),
}


def why_page(why: Why, input_flags: Sequence[str] = ()) -> Page:
    remedies = Remedies(why.results, _FINDINGS, input_flags)
    head = summary_of(summary(why))
    if why.other_namespaces:
        head.remarks.append(other_namespaces(why))
    findings = Table(
        id=_FINDINGS,
        title="Findings",
        noun="finding",
        lead="Pods with the same cause share a row. Each decision is replayed on the cluster as the input "
        "shows it, and Reproduced means that this gives the answer that the cluster recorded.",
        columns=["Finding", "Cause", "Replay", "Since"],
        rows=[_row(each, remedies) for each in why.results],
        page_size=25,
        starts_open=len(why.results) <= _MOST_OPEN,
    )
    return Page(
        command="why",
        summaries=[head],
        tables=[findings],
        assumptions=why.assumptions,
    )


def _row(finding: Finding, remedies: Remedies) -> Row:
    replay = _REPLAYS[finding.reproduced]
    cells: list[Part] = [headline(finding), finding.cause, replay, finding.since or ""]
    return Row(
        cells,
        list(_details(finding, remedies)),
        [finding.symptom.value, *[replay.text] * (finding.reproduced is False)],
        finding.namespace,
        keys=[f"{finding.namespace}/{finding.pod}"],
        names=(finding.pod, finding.node),
    )


def _details(finding: Finding, remedies: Remedies) -> Iterator[Detail]:
    yield from (Note(*each) for each in subjects(finding, most=None))
    for label, message in recorded(finding):
        yield from message_notes(label, message)
    if text := replay_summary(finding):
        yield Note("Replay", text)
    yield from message_notes("Now", new_message(finding))
    if finding.explanation:
        yield Note("Why", finding.explanation)
    yield from (Note(*each) for each in excluded_nodes(finding))
    if finding.claims and finding.claims.cause:
        yield from message_notes("Devices", device_answer_text(finding.claims))
    yield from remedies.of(finding)
    for step in finding.next_steps:
        yield Note("Next", step.text, commands=(step.command,) if step.command else ())
    yield from own_notes(finding)
