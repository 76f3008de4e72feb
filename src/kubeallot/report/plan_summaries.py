"""A plan condensed for people: a row for each workload, and each cause and each note once.

The text and the HTML page both build on these.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from kubeallot.questions.plan.results import Plan, PlannedResize
from kubeallot.simulation.resizes import Verdict

HELD_BACK = "held back"
# More pods without a controller than this in one namespace share a row.
_MOST_BARE_PODS = 10
_WITHOUT_CONTROLLER = "(no controller)"
_FIGURES = re.compile(r"`[^`]*`|[0-9][0-9.]*[A-Za-z]{0,2}")


class WorkloadRow(msgspec.Struct):
    namespace: str
    workload: str
    results: list[PlannedResize]

    @property
    def counts(self) -> dict[str, int]:
        """The pods by verdict, in the usual order. Those that a budget holds back are counted apart."""
        counts = Counter(HELD_BACK if each.held_back else each.verdict.value for each in self.results)
        return {name: counts[name] for name in (*map(str, Verdict), HELD_BACK) if counts[name]}

    @property
    def restarts(self) -> int:
        return sum(bool(each.restarts) and not each.held_back for each in self.results)

    @property
    def changes_alike(self) -> bool:
        """Whether all its pods that change go from one size to one other."""
        changing = [each.changes for each in self.results if each.changes]
        return all(each is changing[0] or each == changing[0] for each in changing)


class Cause(msgspec.Struct):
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


def causes(plan: Plan) -> list[Cause]:
    """Return the commonest cause first."""
    by_first: dict[str, list[PlannedResize]] = {}
    for each in plan.results:
        if each.same_cause_as or not each.verdict.is_yes:
            by_first.setdefault(each.same_cause_as or full_name(each), []).append(each)
    found = [
        Cause(next((each for each in results if full_name(each) == name), results[0]), results)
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
        key = label, _without_particulars(text, results[0]) if merges_variants else text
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


def _without_particulars(text: str, result: PlannedResize) -> str:
    names = {result.pod, result.node, result.workload.partition("/")[2]}
    words = (word for word in text.split() if word.strip(".,:;") not in names)
    return _FIGURES.sub("", " ".join(words))


def full_name(result: PlannedResize) -> str:
    return f"{result.namespace}/{result.pod}"


def workload_names(results: Iterable[PlannedResize]) -> list[str]:
    """Return the workloads of these pods as `namespace/name`, each once."""
    return list(
        dict.fromkeys(f"{each.namespace}/{each.workload.partition('/')[2] or each.pod}" for each in results)
    )
