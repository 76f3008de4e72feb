"""The answer of `fit` as text: a summary, a table of nodes, and details for the nodes that matter."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from kubeallot.answers.words import counted, listing
from kubeallot.api.cpuset import format_cpus
from kubeallot.questions.fit.results import Fit, FitResult, FitSummary, Precision, Scheduling, Stage, Stop
from kubeallot.report.devices import device_answer_text
from kubeallot.report.numa_map import numa_map_text
from kubeallot.report.results import labelled, quoted
from kubeallot.report.text import paragraph, printable, table
from kubeallot.simulation.resizes import Verdict

# How many of the nodes with the same outcome get a table row, and how many get a block of details.
_MOST_ROWS = 10
_MOST_BLOCKS = 3
_COMMAND_INDENT = " " * 16

_Note = tuple[str, str]


def fit_text(fit: Fit, *, wide: bool = False) -> str:
    """With `wide`, every node has its row."""
    results = iter(fit.results)
    parts = [_parts(each, list(islice(results, each.nodes)), wide) for each in fit.summaries]
    return "\n\n".join(part for listed in parts for part in listed)


def _parts(summary: FitSummary, results: list[FitResult], wide: bool) -> Iterator[str]:
    yield "\n".join(map(paragraph, summary_lines(summary, results[0])))
    if results[0].verdict is Verdict.REFUSED:
        yield "\n".join([*_reasons(results[0]), *(labelled(*note) for note in _notes(results[0]))])
        return
    groups = _by_outcome(results)
    yield _table(groups, wide, has_replicas=summary.replicas is not None)
    counts = Counter(note for each in results for note in dict.fromkeys(_notes(each)))
    shared = {note for note, count in counts.items() if count > 1}
    told = [each for group in groups for each in _worth_telling(group, summary, shared)]
    yield from filter(None, (_block(each, shared) for each in told))
    yield from _shared_notes(results, shared, counts)
    for each in told:
        if each.numa_map and (summary.nodes == 1 or _is_about_numa(each)):
            yield numa_map_text(each.node, each.numa_map)
            break


def summary_lines(summary: FitSummary, first: FitResult) -> Iterator[str]:
    """Sum up the answer for one pod or workload, with the main finding first. The HTML page says the same."""
    subject, replicas = f"{summary.kind} {summary.namespace}/{summary.pod}", summary.replicas
    if first.verdict is Verdict.REFUSED:
        yield f"{subject}: Refused"
        return
    admitting = f"admitted by {summary.admitting} of {counted(summary.nodes, 'node')}"
    if replicas:
        running = f", with the {replicas.running} running now" if replicas.running else ""
        verb = "gets" if replicas.admitted == 1 else "get"
        yield f"{subject}: {replicas.admitted} of {counted(replicas.wanted, 'replica')} {verb} in{running}."
        yield f"A single new pod is {admitting}."
    else:
        yield f"{subject}: {admitting}."
    if summary.scheduling:
        yield from scheduling_lines(summary.scheduling, is_first_replica=replicas is not None)
    if summary.flagged:
        yield (
            f"! On {counted(summary.flagged, 'node')} {'a replica' if replicas else 'the pod'} passes the "
            "scheduler's filters, but the kubelet rejects it."
        )
    if summary.unusable:
        yield f"The files of {counted(summary.unusable, 'node')} cannot be used; no kubelet is asked there."
    if replicas:
        if replicas.victims:
            yield f"For them, the scheduler preempts {listing(replicas.victims)}."
        if replicas.message and replicas.admitted > replicas.running:
            yield f"Replica {replicas.admitted + 1} stays Pending: {replicas.message}"
        if replicas.refused:
            yield f"The API server refuses the next: {replicas.refused.message}"


def scheduling_lines(scheduling: Scheduling, *, is_first_replica: bool = False) -> Iterator[str]:
    """Say where the scheduler puts the pod, or why it does not."""
    pod = "the first new replica" if is_first_replica else "it"
    if scheduling.node:
        others = [name for name in scheduling.tied if name != scheduling.node]
        tie = f" Its score ties with {listing(others, most=3)}, and the real scheduler picks at random."
        yield f"The scheduler puts {pod} on {scheduling.node}.{tie if others else ''}"
        return
    yield f"The scheduler finds no node for {pod}: {scheduling.message}"
    if scheduling.victims:
        yield f"The scheduler preempts {listing(scheduling.victims)} on {scheduling.nominated_node} for it."


def _by_outcome(results: Sequence[FitResult]) -> list[list[FitResult]]:
    """Group the nodes by their outcome. The group with the closest node leads, and so does that node."""
    groups: dict[tuple[Stage | None, bool, str], list[FitResult]] = {}
    for each in sorted(results, key=lambda each: each.rank):
        groups.setdefault((each.stopped_by, each.flagged, _outcome(each)), []).append(each)
    return list(groups.values())


def _outcome(result: FitResult) -> str:
    if result.unusable:
        return "unusable node files"
    if result.stopped_by:
        return _cause(result) + " (approximate)" * (result.precision is Precision.APPROXIMATE)
    notes = {Precision.APPROXIMATE: ["approximate"], Precision.UNCHECKED: ["pinning unchecked"]}
    after = [f"next: {_cause(result.next_replica)}"] if result.next_replica else []
    return ", ".join([*notes.get(result.precision, ()), *after, *["with warnings"] * bool(result.warnings)])


def _cause(stop: FitResult | Stop) -> str:
    """The scheduler always gives the reason Unschedulable, so its message says more."""
    if stop.stopped_by is Stage.SCHEDULER:
        return f"{stop.reason}: {stop.message.partition(chr(10))[0]}"
    return stop.reason


def _table(groups: Sequence[list[FitResult]], wide: bool, *, has_replicas: bool) -> str:
    header = ["NODE", "VERDICT", "REPLICAS", "CPUS", "NUMA", "DEVICES", "REASON", "RELEASE", "MESSAGE"]
    rows: list[list[str]] = []
    for group in groups:
        shown = group if wide or len(group) <= _MOST_ROWS + 1 else group[:_MOST_ROWS]
        rows += map(_row, shown)
        if rest := group[len(shown) :]:
            verdict, replicas = _row(rest[0])[1], str(sum(each.replicas or 0 for each in rest))
            rows.append([f"({len(rest)} more)", verdict, replicas, "", "", "", _outcome(rest[0]), "", ""])
    hidden = {"REPLICAS"} if not has_replicas else set()
    hidden |= set() if wide else {"RELEASE", "MESSAGE"}
    used = [
        index for index, name in enumerate(header) if name not in hidden and any(row[index] for row in rows)
    ]
    return table([header[index] for index in used], ([row[index] or "-" for index in used] for row in rows))


def _row(result: FitResult) -> list[str]:
    views = result.containers
    named = len(views) > 1
    cpus = " ".join(f"{name}=" * named + view["cpus"] for name, view in views.items() if "cpus" in view)
    devices = [each for view in views.values() for ids in view.get("devices", {}).values() for each in ids]
    devices += (each.device for each in result.claims.picked) if result.claims and not result.reason else ()
    return [
        result.node,
        result.verdict + " !" * result.flagged,
        str(result.replicas or 0),
        cpus,
        format_cpus({node for view in views.values() for node in view.get("numaNodes", ())}),
        ",".join(devices),
        _outcome(result),
        result.release,
        result.message,
    ]


def _worth_telling(group: Sequence[FitResult], summary: FitSummary, shared: set[_Note]) -> list[FitResult]:
    """Why the scheduler skips a node matters only if none admits the pod."""
    if group[0].stopped_by is Stage.SCHEDULER and summary.admitting:
        return []

    def news(result: FitResult) -> tuple[bool, bool, bool]:
        has_own_warning = any(("Warning", each) not in shared for each in result.warnings)
        return bool(result.remedies), bool(result.claims and result.claims.cause), has_own_warning

    return sorted(group, key=news, reverse=True)[:_MOST_BLOCKS]


def _is_about_numa(result: FitResult) -> bool:
    return result.stopped_by is Stage.KUBELET and not result.reason.startswith("OutOf")


def _block(result: FitResult, shared: set[_Note]) -> str:
    lines = [*_reasons(result), *(labelled(*note) for note in _notes(result) if note not in shared)]
    return "\n".join([printable(f"{result.node}: {result.verdict}"), *lines]) if lines else ""


def _reasons(result: FitResult) -> Iterator[str]:
    if result.message:
        yield quoted("Message", result.message)
    claims = result.claims
    if result.explanation and not (claims and claims.cause):
        yield labelled("Why", result.explanation)
    if claims and (claims.cause or not result.reason):
        yield from (f"  {line}" for line in device_answer_text(claims).split("\n"))
    for number, remedy in enumerate(result.remedies, 1):
        yield labelled(f"Remedy {number}" if len(result.remedies) > 1 else "Remedy", remedy.text)
        yield from (_COMMAND_INDENT + printable(action.command) for action in remedy.actions)


def _notes(result: FitResult) -> list[_Note]:
    return [
        *(("Warning", each) for each in result.warnings),
        *(("Assumed", each) for each in result.assumptions),
    ]


def _shared_notes(results: Sequence[FitResult], shared: set[_Note], counts: Counter[_Note]) -> Iterator[str]:
    """Print each note once, under the nodes that it applies to."""
    nodes: dict[_Note, list[str]] = {}
    for result in results:
        for note in dict.fromkeys(_notes(result)):
            if note in shared:
                nodes.setdefault(note, []).append(result.node)
    by_title: dict[str, list[_Note]] = {}
    for note, names in nodes.items():
        title = "all nodes" if counts[note] == len(results) else listing(names, most=4)
        by_title.setdefault(title, []).append(note)
    for title, notes in islice(by_title.items(), _MOST_ROWS):
        yield "\n".join([printable(f"For {title}:"), *(labelled(*note) for note in notes)])
