"""The table of a plan's pods."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from kubeallot.questions.plan.results import PlannedResize
from kubeallot.report.html.model import Badge, Detail, Link, Note, Part, Row, Table, Tone
from kubeallot.report.html.remedies import Remedies
from kubeallot.report.html.results import (
    WARNED,
    change_cell,
    own_warnings,
    particulars,
    reasons,
    stacked,
    verdict_badge,
)
from kubeallot.report.html.wording import many
from kubeallot.report.plan_summaries import HELD_BACK_REMEDY, Topic, full_name, names_of

PODS, NODES = "pods", "nodes"
_HELD_BACK = Badge(Topic.HELD_BACK.value, Tone.WAIT)


def outcome_badge(result: PlannedResize) -> Badge:
    return _HELD_BACK if result.held_back else verdict_badge(result.verdict)


def goes_through(result: PlannedResize) -> bool:
    """A resize that is held back or would kill other pods has a cause, although its verdict is a yes."""
    return result.verdict.is_yes and not result.same_cause_as


def what_helps(result: PlannedResize, remedies: Remedies) -> Iterator[Note]:
    if result.held_back:
        yield Note(_HELD_BACK.text, result.held_back, tone=Tone.WAIT)
        yield Note("Remedy", HELD_BACK_REMEDY, tone=Tone.GOOD)
    yield from remedies.of(result)


def pods_table(
    results: Sequence[PlannedResize],
    groups: Iterable[tuple[str, Sequence[PlannedResize]]],
    remedies: Remedies,
    commands: Mapping[int, Note],
) -> Table:
    """Each of `groups` is a key, and the pods that a link with that key leads to."""
    rows = {id(each): _row(each, remedies, commands) for each in sorted(results, key=goes_through)}
    for key, members in groups:
        for each in members:
            rows[id(each)].keys.append(key)
    return Table(
        id=PODS,
        title="Pods",
        noun="pod",
        lead="Those that do not go through come first. Open a row for the reasons and the commands.",
        columns=["Pod", "Node", "Verdict", "Change", "Side effects"],
        rows=list(rows.values()),
    )


def _row(result: PlannedResize, remedies: Remedies, commands: Mapping[int, Note]) -> Row:
    outcome, effects = outcome_badge(result), dict(_side_effects(result))
    cells: list[Part] = [
        full_name(result),
        Link(result.node, NODES, result.node) if result.node else "",
        outcome,
        change_cell(result.changes, named=len(result.containers) > 1),
        stacked(effects.values()),
    ]
    details = list(_details(result, remedies, commands))
    return Row(cells, details, [outcome.text, *effects], result.namespace, names=names_of(result))


def _side_effects(result: PlannedResize) -> Iterator[tuple[str, str]]:
    """Yield a tag and the cell's text for each."""
    if result.restarts and not result.held_back:
        yield Topic.RESTARTS.value, f"restarts {', '.join(result.restarts)}"
    if result.vpa_eviction:
        yield Topic.VPA_EVICTIONS.value, Topic.VPA_EVICTIONS.value
    if len(result.steps) > 1:
        yield Topic.SPLIT.value, "two steps"
    if warnings := own_warnings(result):
        yield WARNED, many(len(warnings), "warning")


def _details(result: PlannedResize, remedies: Remedies, commands: Mapping[int, Note]) -> Iterator[Detail]:
    yield from reasons(result)
    yield from what_helps(result, remedies)
    if result.vpa_eviction:
        yield Note("VPA", result.vpa_eviction, tone=Tone.BAD)
    yield from particulars(result)
    if result.origins:
        yield Note("From", ", ".join(result.origins))
    yield from (commands[number] for number in result.steps)
