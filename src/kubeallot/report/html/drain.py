"""The page of `drain`: which pod moves where, and what stops the others."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kubeallot.answers.words import listing
from kubeallot.questions.drain.results import Drain, DrainedNode, DrainResult, DrainVerdict
from kubeallot.report.drain import drain_summary, node_verdict, pinned_cpus, workload_of
from kubeallot.report.html.model import (
    Amount,
    Badge,
    Detail,
    Link,
    Note,
    Page,
    Part,
    Prose,
    Row,
    Share,
    Table,
    Tone,
)
from kubeallot.report.html.notes import notes_of
from kubeallot.report.html.remedies import remedy_notes
from kubeallot.report.html.results import WARNED, assignments, reasons, shares_of, stacked, summary_of
from kubeallot.report.html.wording import ARROW, many

_PODS, _DESTINATIONS, _NODES = "pods", "destinations", "nodes"
_PREEMPTED = "Preempted"
_MOST_OPEN = 3
# In the order of the table: what needs the reader's attention comes first.
_TONES = {
    DrainVerdict.BLOCKED: Tone.BAD,
    DrainVerdict.STRANDED: Tone.BAD,
    DrainVerdict.DRAINED: Tone.GOOD,
    DrainVerdict.NOT_TRIED: Tone.PLAIN,
    DrainVerdict.IGNORED: Tone.PLAIN,
}


def drain_page(drain: Drain) -> Page:
    summary = summary_of(drain_summary(drain))
    summary.shares = _shares(drain)
    tables = [_pods_table(drain.results), _destinations_table(drain.results)]
    # The search for removable nodes is about nodes first of all.
    tables.insert(len(tables) if drain.removable is None else 0, _nodes_table(drain))
    return Page(
        command="drain",
        summaries=[summary],
        tables=tables,
        warnings=drain.warnings,
        assumptions=drain.assumptions,
    )


def _shares(drain: Drain) -> list[Share]:
    """The bar stands for what the headline counts: nodes if they are to be removed, and otherwise pods."""
    if drain.removable is None:
        table, badges = _PODS, [_pod_badge(each) for each in _in_order(drain.results)]
    else:
        table, badges = _NODES, [_node_badge(drain, each) for each in drain.nodes]
    return shares_of(badges, table)


def _in_order(results: Sequence[DrainResult]) -> list[DrainResult]:
    order = list(_TONES)
    return sorted(results, key=lambda each: order.index(each.verdict))


def _pod_badge(result: DrainResult) -> Badge:
    return Badge(result.verdict.value, _TONES[result.verdict])


def _node_badge(drain: Drain, node: DrainedNode) -> Badge:
    return Badge(str(node_verdict(drain, node.verdict)), _TONES[node.verdict])


def _leaving(node: str) -> str:
    return f"the pods on {node}"


def _arriving(node: str) -> str:
    return f"the pods that move to {node}"


def _pods_table(results: Sequence[DrainResult]) -> Table:
    rows = list(map(_pod_row, _in_order(results)))
    return Table(
        id=_PODS,
        title="Pods",
        noun="pod",
        lead="A Blocked pod keeps the drain from ending. A Stranded pod is evicted, but its replacement does "
        "not run. DaemonSet pods and static pods are Ignored.",
        columns=["Pod", "Workload", "Verdict", "From", "To", "Pinned CPUs", "Side effects"],
        rows=rows,
        page_size=25,
        starts_open=sum(bool(row.details) for row in rows) <= _MOST_OPEN,
    )


def _pod_row(result: DrainResult) -> Row:
    effects = {
        _PREEMPTED: "is preempted" if result.preempted_by else "",
        "Preempts": f"preempts {many(len(result.preempts), 'pod')}" if result.preempts else "",
        WARNED: many(len(result.warnings), "warning") if result.warnings else "",
    }
    cells: list[Part] = [
        f"{result.namespace}/{result.pod}",
        workload_of(result),
        _pod_badge(result),
        result.node,
        _destination(result),
        pinned_cpus(result),
        stacked(effects.values()),
    ]
    keys = [_leaving(result.node), *([_arriving(result.replacement_node)] if result.replacement_node else ())]
    tags = [result.verdict.value, *(tag for tag in effects if effects[tag])]
    names = result.pod, result.node, result.owner.partition("/")[2]
    return Row(cells, list(_pod_details(result)), tags, result.namespace, keys, names)


def _destination(result: DrainResult) -> Part:
    if node := result.replacement_node:
        return stacked(
            [Link(f"{ARROW} {node}", _DESTINATIONS, node), "or a node that ties" * bool(result.tied)]
        )
    if result.verdict is DrainVerdict.STRANDED:
        return f"no node: {result.reason}" if result.reason else "no replacement is created"
    return "no replacement" if result.verdict is DrainVerdict.DRAINED else "stays"


def _pod_details(result: DrainResult) -> Iterator[Detail]:
    if by := result.preempted_by:
        yield Note(_PREEMPTED, "It is preempted by the replacement of", link=Link(by, _PODS, by))
    yield from reasons(result)
    yield from remedy_notes(result.remedies)
    if result.preempts:
        yield Note("Preempts", ", ".join(result.preempts))
    if others := [each for each in result.tied if each != result.replacement_node]:
        yield Note(
            "Tie",
            f"The real scheduler picks at random among equal scores, and may pick {listing(others, 10)}.",
        )
    yield from assignments(result.containers)
    yield from notes_of(result.warnings, ())


def _destinations_table(results: Sequence[DrainResult]) -> Table:
    arrivals: dict[str, list[DrainResult]] = {}
    for each in results:
        if each.replacement_node:
            arrivals.setdefault(each.replacement_node, []).append(each)

    def row(node: str, pods: Sequence[DrainResult]) -> Row:
        origins = Counter(each.node for each in pods)
        cells: list[Part] = [
            node,
            Link(many(len(pods), "pod"), _PODS, _arriving(node), value=len(pods)),
            listing((f"{count} from {origin}" for origin, count in origins.most_common()), 4),
            listing(dict.fromkeys(workload_of(each) or each.pod for each in pods), 4),
        ]
        return Row(cells)

    return Table(
        id=_DESTINATIONS,
        title="Where the pods go",
        noun="node",
        lead="These nodes get the replacements. The one that gets the most comes first.",
        columns=["Node", "Gets", "From", "Workloads"],
        rows=[row(*each) for each in sorted(arrivals.items(), key=lambda each: (-len(each[1]), each[0]))],
    )


def _nodes_table(drain: Drain) -> Table:
    pods = Counter(each.node for each in drain.results)

    def row(number: int, each: DrainedNode) -> Row:
        verdict, count = _node_badge(drain, each), pods[each.node]
        is_kept = drain.removable is not None and each.verdict is not DrainVerdict.DRAINED
        cells: list[Part] = [
            each.node,
            Amount(str(number), number) if len(drain.nodes) > 1 and not is_kept else "",
            verdict,
            Link(many(count, "pod"), _PODS, _leaving(each.node), value=count) if count else "",
            "" if is_kept else Amount(many(each.evicted, "pod"), each.evicted),
            Prose(each.explanation) if each.explanation else "",
        ]
        return Row(cells, tags=[verdict.text])

    return Table(
        id=_NODES,
        title="Nodes to drain" if drain.removable is None else "Nodes",
        noun="node",
        lead="They are in the order in which they are drained."
        if drain.removable is None
        else "The Removable nodes come first, in the order in which to drain them. A Kept node has to stay.",
        columns=["Node", "Order", "Verdict", "Runs", "Evicted", "Why"],
        rows=[row(*each) for each in enumerate(drain.nodes, 1)],
    )
