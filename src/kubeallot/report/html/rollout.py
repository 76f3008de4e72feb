"""The page of `rollout`."""

from collections import Counter
from collections.abc import Iterator

from kubeallot.questions.rollout.results import Rollout, RolloutResult, RolloutVerdict, UncheckedObject
from kubeallot.report.html.model import (
    Amount,
    Badge,
    Detail,
    Grid,
    Meter,
    Note,
    Page,
    Part,
    Row,
    Table,
    Tone,
)
from kubeallot.report.html.notes import notes_of
from kubeallot.report.html.remedies import remedy_notes
from kubeallot.report.html.results import WARNED, reasons, shares_of, stacked, summary_of
from kubeallot.report.html.wording import many, millionths, percent
from kubeallot.report.rollout import name_of, rollout_summary, rollout_warnings

_WORKLOADS = "workloads"
_MOST_OPEN = 3
_MOST_NODES = 20
_UNCHECKED = Badge("Unchecked", Tone.ASSUMED)
_BADGES = {
    RolloutVerdict.STALLS: Badge(RolloutVerdict.STALLS.value, Tone.BAD),
    RolloutVerdict.COMPLETES: Badge(RolloutVerdict.COMPLETES.value, Tone.GOOD),
}


def rollout_page(rollout: Rollout) -> Page:
    results = sorted(rollout.results, key=lambda each: each.verdict is RolloutVerdict.COMPLETES)
    badges = [*(_BADGES[each.verdict] for each in results), *[_UNCHECKED] * len(rollout.unchecked)]
    summary = summary_of(rollout_summary(rollout))
    summary.shares = shares_of(badges, _WORKLOADS)
    workloads = Table(
        id=_WORKLOADS,
        title="Workloads",
        noun="workload",
        lead="Those that stall come first. A bar shows the share of the replicas that reach the new "
        "revision.",
        columns=["Workload", "Change", "Verdict", "Replicas", "Old pods left", "Reason"],
        rows=[*map(_row, results), *map(_unchecked_row, rollout.unchecked)],
        page_size=25,
        starts_open=len(results) <= _MOST_OPEN,
    )
    return Page(
        command="rollout",
        summaries=[summary],
        tables=[workloads],
        warnings=rollout_warnings(rollout),
        assumptions=rollout.assumptions,
    )


def _qualified(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def _row(result: RolloutResult) -> Row:
    badge, updated, replicas = _BADGES[result.verdict], result.updated, result.replicas
    share = percent(updated, replicas)
    effects = {
        "Preempts": f"preempts {many(len(result.preempts), 'pod')}" if result.preempts else "",
        WARNED: many(len(result.warnings), "warning") if result.warnings else "",
    }
    cells: list[Part] = [
        _qualified(result.namespace, name_of(result)),
        result.change.value,
        badge,
        Meter(f"{updated:,} up to date", f"of {replicas:,}", millionths(updated, replicas), share, share)
        if replicas
        else "",
        Amount(f"{result.outdated:,}", result.outdated) if result.outdated else "",
        stacked([result.reason, *effects.values()]),
    ]
    tags = [badge.text, *(tag for tag in effects if effects[tag])]
    return Row(cells, list(_details(result)), tags, result.namespace, names=(result.name,))


def _details(result: RolloutResult) -> Iterator[Detail]:
    yield from reasons(result)
    yield from remedy_notes(result.remedies)
    if result.preempts:
        yield Note("Preempts", ", ".join(result.preempts))
    yield from notes_of(result.warnings, result.assumptions)
    if nodes := Counter(result.nodes).most_common():
        rows = [(node, f"{count:,}") for node, count in nodes[:_MOST_NODES]]
        if rest := nodes[_MOST_NODES:]:
            rows.append((many(len(rest), "more node"), f"{sum(count for _, count in rest):,}"))
        yield Grid("Placement", ("Node", "Up-to-date pods"), tuple(rows))


def _unchecked_row(other: UncheckedObject) -> Row:
    name = _qualified(other.namespace, name_of(other))
    return Row([name, "", _UNCHECKED, "", "", "custom resource"], [], [_UNCHECKED.text], other.namespace)
