"""A plan condensed for people: a row for each workload, and each cause and each note once.

The text and the HTML page both build on these.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum

import msgspec

from kubeallot.answers.results import Result
from kubeallot.answers.words import counted, figure, resource_name
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.api.quantity import Quantity
from kubeallot.api.requests import in_node_units
from kubeallot.questions.plan.results import Applied, Emitted, Ending, HpaEffect, Plan, PlannedResize, Step
from kubeallot.report.similar_notes import common_wording
from kubeallot.simulation.resizes import Verdict

HELD_BACK = "held back"
# More pods without a controller than this in one namespace share a row.
_MOST_BARE_PODS = 10
_WITHOUT_CONTROLLER = "(no controller)"
HELD_BACK_REMEDY = (
    "--ignore-budgets restarts them all the same, one at a time. Or add a replica, or relax the budget."
)


class Topic(StrEnum):
    HELD_BACK = "Held back"
    SPLIT = "Split in two"
    RESTARTS = "Restarts"
    VPA_EVICTIONS = "VPA would evict"
    FREED = "Requests freed"
    ADDED = "Requests added"
    WAITING = "Left waiting"
    PENDING_PODS = "Pending pods"
    REMOVABLE_NODES = "Removable nodes"


def verdict_counts(results: Iterable[PlannedResize]) -> dict[str, int]:
    """Count the pods by verdict, in the usual order. Those that a budget holds back are counted apart."""
    counts = Counter(HELD_BACK if each.held_back else each.verdict.value for each in results)
    return {name: counts[name] for name in (*map(str, Verdict), HELD_BACK) if counts[name]}


class WorkloadRow(msgspec.Struct):
    namespace: str
    workload: str
    results: list[PlannedResize]

    @property
    def counts(self) -> dict[str, int]:
        return verdict_counts(self.results)

    @property
    def restarts(self) -> int:
        return sum(bool(each.restarts) and not each.held_back for each in self.results)

    @property
    def changes_alike(self) -> bool:
        """Whether all its pods that change go from one size to one other."""
        changing = [each.changes for each in self.results if each.changes]
        return all(each is changing[0] or each == changing[0] for each in changing)


class CauseSummary(msgspec.Struct):
    """The pods that do not go through for one reason. `first` has the remedies."""

    first: PlannedResize
    results: list[PlannedResize]


class SharedNote(msgspec.Struct):
    """A note, with the pods that have it or one that differs from it only in names and figures."""

    # `VPA`, `Warning` or `Assumed`.
    label: str
    text: str
    results: list[PlannedResize]
    varies: bool = False


def plan_figures(plan: Plan, spell: Callable[[str, int], str] = figure) -> dict[Topic, tuple[str, ...]]:
    """Return each figure at the head of a plan, followed by what qualifies it. `spell` writes an amount."""

    def amounts(totals: Mapping[str, str]) -> tuple[str, ...]:
        sizes = {each: in_node_units(each, Quantity.parse(totals[each]).milli) for each in (CPU, MEMORY)}
        return tuple(f"{spell(each, size)} {resource_name(each)}" for each, size in sizes.items())

    summary, figures = plan.summary, dict[Topic, tuple[str, ...]]()
    if summary.held_back:
        figures[Topic.HELD_BACK] = counted(summary.held_back, "pod"), "by disruption budgets"
    figures[Topic.SPLIT] = (str(summary.split_pods),)
    containers, pods = counted(summary.restarted_containers, "container"), summary.restarted_pods
    figures[Topic.RESTARTS] = (f"{containers} in {counted(pods, 'pod')}" if pods else "0",)
    figures[Topic.VPA_EVICTIONS] = (str(summary.vpa_evictions),)
    if (at_most := summary.evictions_if_in_place_or_recreate) > summary.vpa_evictions:
        figures[Topic.VPA_EVICTIONS] += (f"or {at_most} if every pod had a VPA in InPlaceOrRecreate mode",)
    figures[Topic.FREED] = amounts(summary.freed)
    figures[Topic.ADDED] = amounts(summary.added)
    figures[Topic.WAITING] = amounts(summary.waiting)
    if pending := plan.pending_pods:
        figures[Topic.PENDING_PODS] = (
            f"{sum(bool(each.node) for each in pending)} of {len(pending)} would start",
        )
        if victims := sum(len(each.preempts) for each in pending):
            figures[Topic.PENDING_PODS] += (f"and {counted(victims, 'running pod')} would be preempted",)
    if freed := summary.nodes_freed:
        figures[Topic.REMOVABLE_NODES] = f"{freed.before} before the plan", f"{freed.after} after it"
        if any(each.estimated_replicas != each.replicas for each in plan.hpas):
            figures[Topic.REMOVABLE_NODES] += ("if the autoscalers get new targets and keep their replicas",)
    return figures


def workload_rows(plan: Plan) -> list[WorkloadRow]:
    """Return the rows in order of namespace and workload."""
    bare = Counter(each.namespace for each in plan.results if _is_bare(each))
    by_workload: dict[tuple[str, str], list[PlannedResize]] = {}
    for each in plan.results:
        shares_row = bare[each.namespace] > _MOST_BARE_PODS and _is_bare(each)
        name = _WITHOUT_CONTROLLER if shares_row else each.workload or f"pod/{each.pod}"
        by_workload.setdefault((each.namespace, name), []).append(each)
    return [WorkloadRow(*key, by_workload[key]) for key in sorted(by_workload)]


def _is_bare(result: PlannedResize) -> bool:
    return not result.workload or result.workload.startswith("pod/")


def causes(plan: Plan) -> list[CauseSummary]:
    """Return the commonest cause first."""
    by_first: dict[str, list[PlannedResize]] = {}
    for each in plan.results:
        if each.same_cause_as or not each.verdict.is_yes:
            by_first.setdefault(each.same_cause_as or full_name(each), []).append(each)
    found = [
        CauseSummary(next((each for each in results if full_name(each) == name), results[0]), results)
        for name, results in by_first.items()
    ]
    return sorted(found, key=lambda cause: -len(cause.results))


def shared_notes(plan: Plan, *, merges_variants: bool = True) -> list[SharedNote]:
    """Return warnings before assumptions, and what concerns many pods before what concerns few."""
    told_elsewhere = {each.explanation for each in plan.hpas}
    exact: dict[tuple[str, str], list[PlannedResize]] = {}
    for result in plan.results:
        for note in _notes_of(result):
            if note[1] not in told_elsewhere:
                exact.setdefault(note, []).append(result)
    merged: dict[tuple[str, str], SharedNote] = {}
    for (label, text), results in exact.items():
        key = label, common_wording(text, names_of(results[0])) if merges_variants else text
        # Notes of one pod that differ only in figures say different things.
        if key in merged and merged[key].results[0] is results[0]:
            key = label, text
        if known := merged.get(key):
            known.results += results
            known.varies = True
        else:
            merged[key] = SharedNote(label, text, results)
    for each in merged.values():
        each.results = list({id(result): result for result in each.results}.values())
    return sorted(merged.values(), key=lambda note: (note.label == "Assumed", -len(note.results)))


def _notes_of(result: PlannedResize) -> Iterator[tuple[str, str]]:
    if result.vpa_eviction:
        yield "VPA", result.vpa_eviction
    yield from (("Warning", each) for each in result.warnings)
    yield from (("Assumed", each) for each in result.assumptions)


def names_of(result: PlannedResize) -> tuple[str, ...]:
    """Return the names by which a note may refer to this pod, its node or its workload."""
    return result.pod, result.node, result.workload.partition("/")[2]


def full_name(result: Result) -> str:
    return f"{result.namespace}/{result.pod}"


def workload_names(results: Iterable[PlannedResize]) -> list[str]:
    """Return the workloads of these pods as `namespace/name`, each once."""
    return list(
        dict.fromkeys(f"{each.namespace}/{each.workload.partition('/')[2] or each.pod}" for each in results)
    )


def step_end(step: Step) -> str:
    """Say what a step goes through once it is sent. It is empty for one that simply takes effect."""
    parts = [f"Deferred until step {step.deferred_until}"] if step.deferred_until else []
    if step.ready_seconds is not None:
        parts.append("Ready again" + f" for {step.ready_seconds} s" * bool(step.ready_seconds))
    return ", then ".join(parts)


def hpa_metric(effect: HpaEffect) -> str:
    return resource_name(effect.resource) + f" of {effect.container}" * bool(effect.container)


def emitted_summary(emitted: Emitted) -> str:
    return f"{emitted.folder} now has a component for {counted(len(emitted.patches), 'workload')}."


def applied_summary(applied: Sequence[Applied]) -> str:
    done = sum(each.ending is Ending.DONE for each in applied)
    return f"{done} of {counted(len(applied), 'step')} ended as predicted."


def what_differs(applied: Applied) -> str:
    if applied.verdict in (None, Verdict.ACCEPTED):
        return applied.detail
    return f"{applied.verdict}, not Accepted: {applied.detail}"
