"""The answer of `drain` as text: the verdict, a table, and then what stops each pod."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kubeallot.answers.words import counted, listing
from kubeallot.questions.drain.results import Drain, DrainResult, DrainVerdict
from kubeallot.questions.targets import Target
from kubeallot.report.rehearsal import cell, note_lines, reason_lines
from kubeallot.report.results import labelled
from kubeallot.report.text import paragraph, printable, table

_FAILED = (DrainVerdict.BLOCKED, DrainVerdict.STRANDED)
# Beyond this many pods the table has only those that fail, unless the wide form is asked for.
_MOST_ROWS = 120
_MOST_BLOCKS = 20
_WIDEST = 160


def drain_summary(drain: Drain) -> str:
    """Return the verdict with its figures, in a sentence or two."""
    if drain.removable is not None:
        text = f"{len(drain.removable)} of {counted(len(drain.nodes), 'node')} can be removed together"
        return f"{text}: {listing(drain.removable)}." if drain.removable else f"{text}."
    counts = Counter(each.verdict for each in drain.results)
    moved = sum(each.replacement_node is not None for each in drain.results)
    if drain.verdict is DrainVerdict.DRAINED:
        nodes = listing((each.node for each in drain.nodes), 4)
        return f"Drained: {nodes} can be drained, and {counted(moved, 'pod')} will be replaced."
    parts = [f"{counted(counts[each], 'pod')} {each.lower()}" for each in _FAILED if counts[each]]
    ending = "never ends" if drain.verdict is DrainVerdict.BLOCKED else "ends, but not every replacement runs"
    text = f"{drain.verdict}: the drain {ending} ({', '.join(parts)}, {moved} replaced)."
    if drain.stopped_at:
        done = sum(each.verdict is DrainVerdict.DRAINED for each in drain.nodes)
        text += f" It stops at {drain.stopped_at}, after {done} of {counted(len(drain.nodes), 'node')}."
    return text


def outcome_of(result: DrainResult) -> str:
    """Return where a pod's replacement runs, or in a few words what becomes of the pod instead."""
    if result.replacement_node:
        return result.replacement_node + " (tie)" * bool(result.tied)
    if result.verdict is DrainVerdict.DRAINED:
        return "<none>"
    return "-" if result.verdict is not DrainVerdict.STRANDED else f"<{result.reason or 'not created'}>"


def workload_of(result: DrainResult) -> str:
    """Spell the pod's owner as the other commands do, such as deploy/web."""
    kind, _, name = result.owner.partition("/")
    return str(Target(kind, name)) if result.owner else ""


def pinned_cpus(result: DrainResult) -> str:
    return " ".join(view["cpus"] for view in result.containers.values() if "cpus" in view)


def drain_text(drain: Drain, *, wide: bool = False) -> str:
    parts = [paragraph(drain_summary(drain))]
    if len(drain.nodes) > 1 or drain.removable is not None:
        rows = ([each.node, node_verdict(drain, each.verdict), str(each.evicted)] for each in drain.nodes)
        parts.append(table(["NODE", "VERDICT", "EVICTED"], rows))
    shown = [each for each in drain.results if wide or each.verdict is not DrainVerdict.IGNORED]
    if len(shown) > _MOST_ROWS and not wide:
        shown = [each for each in shown if each.verdict in _FAILED][:_MOST_ROWS]
        parts.append("Only pods that fail are listed; -o wide lists them all.")
    if shown:
        parts.append(_pod_table(shown, wide))
    parts += _blocks(drain.results)
    if drain.removable is not None:
        parts += _kept_nodes(drain)
    parts.append("\n".join(["For the whole drain:", *note_lines(drain.warnings, drain.assumptions)]))
    return "\n\n".join(parts)


def node_verdict(drain: Drain, verdict: DrainVerdict) -> str:
    if drain.removable is None:
        return verdict
    return "Removable" if verdict is DrainVerdict.DRAINED else "Kept"


def _pod_table(results: Sequence[DrainResult], wide: bool) -> str:
    columns = {
        "NAMESPACE": lambda each: each.namespace,
        "POD": lambda each: each.pod,
        "NODE": lambda each: each.node,
        "VERDICT": lambda each: each.verdict,
        "REPLACEMENT": outcome_of,
    }
    if len({each.node for each in results}) == 1 and not wide:
        del columns["NODE"]
    if any(map(pinned_cpus, results)):
        columns["CPUS"] = lambda each: pinned_cpus(each) or "-"
    if wide:
        columns["WORKLOAD"] = lambda each: workload_of(each) or "-"
    rows = [[value(each) for value in columns.values()] for each in results]
    # The longest names are shortened until the table fits.
    for longest in range(_WIDEST, 0, -4):
        widths = (min(longest, max(map(len, column))) for column in zip(columns, *rows, strict=True))
        if wide or sum(widths) + 3 * len(columns) <= _WIDEST:
            break
    return table(list(columns), rows if wide else ([cell(text, longest) for text in row] for row in rows))


def _blocks(results: Sequence[DrainResult]) -> Iterator[str]:
    """Pods of which the same is said share a block."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for each in sorted(results, key=lambda each: each.verdict not in _FAILED):
        lines = [
            *[labelled("Preempted", f"by the replacement of {each.preempted_by}.")] * bool(each.preempted_by),
            *reason_lines(each.message, each.explanation, each.remedies),
            *note_lines(each.warnings),
        ]
        if lines:
            groups.setdefault((each.verdict, *lines), []).append(f"{each.namespace}/{each.pod}")
    for (verdict, *lines), pods in list(groups.items())[:_MOST_BLOCKS]:
        yield "\n".join([paragraph(f"{listing(pods, 4)}: {verdict}"), *lines])
    if len(groups) > _MOST_BLOCKS:
        yield f"-o json has the notes on {len(groups) - _MOST_BLOCKS} more groups of pods."


def _kept_nodes(drain: Drain) -> Iterator[str]:
    for each in drain.nodes:
        if each.explanation:
            yield "\n".join([printable(f"{each.node}: Kept"), labelled("Why", each.explanation)])
