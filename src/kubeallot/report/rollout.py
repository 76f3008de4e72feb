"""The answer of `rollout` as text: the verdict, a table, and then what holds each workload up."""

from collections.abc import Iterator

from kubeallot.answers.words import counted, listing
from kubeallot.questions.rollout.results import Rollout, RolloutResult, RolloutVerdict, UncheckedObject
from kubeallot.questions.targets import Target
from kubeallot.report.rehearsal import cell, note_lines, reason_lines
from kubeallot.report.results import labelled
from kubeallot.report.text import paragraph, table


def rollout_summary(rollout: Rollout) -> str:
    """Return the verdict with its figures, in a sentence or two."""
    total = counted(len(rollout.results), "workload")
    stalled = [each.name for each in rollout.results if each.verdict is RolloutVerdict.STALLS]
    if stalled:
        text = f"Stalls: {len(stalled)} of {total} cannot roll out: {listing(stalled, 4)}."
    else:
        text = f"Completes: {total} can roll out." if rollout.results else "Completes: there is no workload."
    if rollout.unchecked:
        text += f" {counted(len(rollout.unchecked), 'custom resource')} could not be checked."
    return text


def rollout_warnings(rollout: Rollout) -> list[str]:
    if not rollout.unchecked:
        return rollout.warnings
    unchecked = listing(f"{each.kind} {each.name}" for each in rollout.unchecked)
    return [f"The pods that {unchecked} probably create are not part of this answer.", *rollout.warnings]


def name_of(result: RolloutResult | UncheckedObject) -> str:
    return str(Target(result.kind, result.name))


def rollout_text(rollout: Rollout, *, wide: bool = False) -> str:
    parts = [paragraph(rollout_summary(rollout))]
    if rollout.results or rollout.unchecked:
        header = ["NAMESPACE", "WORKLOAD", "CHANGE", "VERDICT", "UPDATED", *["OUTDATED", "NODES"] * wide]
        parts.append(table(header, _rows(rollout, wide)))
    for each in rollout.results:
        lines = [
            *reason_lines(each.message, each.explanation, each.remedies),
            *[labelled("Preempts", listing(each.preempts, 20))] * bool(each.preempts),
            *note_lines(each.warnings, each.assumptions),
        ]
        if lines:
            parts.append(
                "\n".join([paragraph(f"{name_of(each)} in {each.namespace}: {each.verdict}"), *lines])
            )
    notes = note_lines(rollout_warnings(rollout), rollout.assumptions)
    parts.append("\n".join(["For the whole rollout:", *notes]))
    return "\n\n".join(parts)


def _rows(rollout: Rollout, wide: bool) -> Iterator[list[str]]:
    for each in rollout.results:
        row = [
            cell(each.namespace),
            name_of(each),
            each.change,
            each.verdict,
            f"{each.updated}/{each.replicas}",
        ]
        yield [*row, str(each.outdated), str(len(each.nodes))] if wide else row
    for other in rollout.unchecked:
        yield [
            cell(other.namespace),
            name_of(other),
            "-",
            "Unchecked",
            "-",
            *["-", "-"] * wide,
        ]
