"""The findings of `why` as text. The sentences that sum them up are kept apart, for other forms to share."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kubeallot.answers.words import counted, listing
from kubeallot.questions.records import REJECTION_PREFIX, Symptom
from kubeallot.questions.why.results import Finding, Why
from kubeallot.report.results import changes_text, labelled, quoted
from kubeallot.report.text import paragraph, printable

_LABEL_WIDTH = 14
_MOST_FINDINGS = 30
_MOST_NAMES = 4
# For each symptom, the wording for one subject and for several.
_PREDICATES = {
    Symptom.PENDING: ("is Pending", "are Pending"),
    Symptom.REJECTED: ("was rejected by the kubelet", "were rejected by the kubelet"),
    Symptom.PREEMPTED: ("was preempted", "were preempted"),
    Symptom.EVICTED: ("was evicted by the kubelet", "were evicted by the kubelet"),
    Symptom.NOT_RUNNING: ("is not running", "are not running"),
    Symptom.OPEN_RESIZE: ("has an open resize", "have open resizes"),
    Symptom.NO_EXCLUSIVE_CPUS: ("runs without exclusive CPUs", "run without exclusive CPUs"),
    Symptom.MISSING_PODS: ("is short of pods", "are short of pods"),
    Symptom.UNALLOCATED_CLAIM: ("is not allocated", "are not allocated"),
    Symptom.MISSING_DEVICES: ("is missing devices", "are missing devices"),
    Symptom.NODE_CONDITION: ("is unhealthy", "are unhealthy"),
}
_NOUNS = {
    Symptom.MISSING_PODS: "workload",
    Symptom.UNALLOCATED_CLAIM: "claim",
    Symptom.MISSING_DEVICES: "node",
    Symptom.NODE_CONDITION: "node",
}

# A label and its text.
Labelled = tuple[str, str]


def summary(why: Why) -> str:
    """Sum up an answer in a sentence or two."""
    if not why.results:
        return f"Nothing is wrong with the scheduling, admission or resizing of {why.scope}."
    counts: Counter[Symptom] = Counter()
    for each in why.results:
        counts[each.symptom] += _count(each)
    parts = (
        f"{counted(count, _NOUNS.get(symptom, 'pod'))} {_PREDICATES[symptom][count > 1]}"
        for symptom, count in counts.items()
    )
    causes = f" There are {len(why.results)} findings, the worst first." * (len(why.results) > 1)
    return f"In {why.scope}, {listing(parts, most=len(counts))}.{causes}"


def other_namespaces(why: Why) -> str:
    others = listing(why.other_namespaces)
    return f"Other namespaces have pods in trouble: {others}. -A looks at every namespace."


def headline(finding: Finding) -> str:
    """Say who is in what trouble, and where."""
    count, where = _count(finding), f"{finding.namespace}/" if finding.namespace else ""
    predicate = _PREDICATES[finding.symptom][count > 1]
    if finding.symptom is Symptom.OPEN_RESIZE:
        predicate = (
            f"has a resize that is {finding.verdict}" if count == 1 else f"have {finding.verdict} resizes"
        )
    if finding.kind == "Node":
        return f"{'Node ' + finding.node if count == 1 else counted(count, 'node')} {predicate}"
    if finding.kind != "Pod":
        return f"{finding.kind} {where}{finding.pod} {predicate}"
    if count == 1:
        subject = f"Pod {where}{finding.pod}"
    else:
        owner = f" of {finding.workload}" if finding.workload else ""
        subject = f"{count} pods{owner} in {finding.namespace}"
    nodes = finding.nodes
    place = f" on {nodes[0] if len(nodes) == 1 else counted(len(nodes), 'node')}" if nodes else ""
    return f"{subject} {predicate}{place}"


def replay_summary(finding: Finding) -> str:
    """Say whether the engine agrees with the record. It is empty where there is nothing to replay."""
    if finding.reproduced:
        return f"It gives the same answer. {finding.difference}".strip()
    replayed = finding.replayed
    if finding.reproduced is None or replayed is None:
        return finding.difference
    if replayed.verdict.is_yes:
        outcome = f"the pod is scheduled to {replayed.node}" if replayed.node else f"{replayed.verdict}"
    else:
        outcome = replayed.reason or replayed.verdict
    return f"It gives another answer: {outcome}. {finding.difference}"


def _count(finding: Finding) -> int:
    return {"Pod": len(finding.pods), "Node": len(finding.nodes)}.get(finding.kind, 1)


def why_text(why: Why, *, wide: bool = False) -> str:
    """`wide` shows every finding and every name."""
    shown = why.results if wide else why.results[:_MOST_FINDINGS]
    uses = Counter(each for finding in shown for each in finding.assumptions)
    shared = list(dict.fromkeys([*(each for each, count in uses.items() if count > 1), *why.assumptions]))
    parts = [] if len(why.results) == 1 else [paragraph(summary(why))]
    for number, finding in enumerate(shown, 1):
        title = f"{number}. " * (len(why.results) > 1) + headline(finding)
        since = f", since {finding.since}" if finding.since else ""
        parts.append("\n".join([printable(title + since), *_details(finding, shared, wide)]))
    if rest := len(why.results) - len(shown):
        parts.append(f"-o wide also shows the other {counted(rest, 'finding')}.")
    if why.other_namespaces:
        parts.append(paragraph(other_namespaces(why)))
    if shared:
        parts.append("\n".join(paragraph(each, "Assumed: ") for each in shared))
    return "\n\n".join(parts)


def _command(command: str) -> str:
    return " " * (_LABEL_WIDTH + 2) + printable(command)


def _details(finding: Finding, shared: Sequence[str], wide: bool) -> Iterator[str]:
    yield from (labelled(*each) for each in subjects(finding, most=None if wide else _MOST_NAMES))
    yield from (quoted(*each) for each in recorded(finding))
    if text := replay_summary(finding):
        yield labelled("Replay", text)
    if message := new_message(finding):
        yield quoted("Now", message)
    if finding.explanation:
        yield labelled("Why", finding.explanation)
    yield from (labelled(*each) for each in excluded_nodes(finding))
    for number, remedy in enumerate(finding.remedies, 1):
        yield labelled(f"Remedy {number}" if len(finding.remedies) > 1 else "Remedy", remedy.text)
        yield from (_command(action.command) for action in remedy.actions)
    for step in finding.next_steps:
        yield labelled("Next", step.text)
        yield from [_command(step.command)] if step.command else ()
    yield from (labelled("Warning", each) for each in finding.warnings)
    yield from (labelled("Assumed", each) for each in finding.assumptions if each not in shared)


def new_message(finding: Finding) -> str:
    """Return the replay's message where it is not the recorded one."""
    replayed = finding.replayed
    return replayed.message if replayed and finding.difference and replayed.message != finding.message else ""


def excluded_nodes(finding: Finding) -> Iterator[Labelled]:
    """The explanation has the figures of the closest node, so they are not given again."""
    for each in finding.excluded if sum(each.count for each in finding.excluded) > 1 else ():
        text = f"{each.message}. {each.explanation}"
        if each.nodes[0] == finding.closest_node and (each.count == 1 or each.filter == "NodeResourcesFit"):
            names = each.nodes if each.count <= _MOST_NAMES else [*each.nodes[:2], f"{each.count - 2} more"]
            text = f"{each.message}, on {listing(names)}."
        yield counted(each.count, "node"), text


def subjects(finding: Finding, most: int | None) -> Iterator[Labelled]:
    for label, names in ("Pods", finding.pods), ("Nodes", finding.nodes):
        if len(names) > 1:
            yield label, listing(names, most=most or len(names))
    if len(finding.pods) > 1 and len(finding.nodes) > 1:
        yield "Example", f"{finding.pod} on {finding.node}"
    if finding.changes:
        yield "Change", changes_text(finding.changes, named=len(finding.containers) > 1)


def recorded(finding: Finding) -> Iterator[Labelled]:
    """Yield what Kubernetes wrote, in its own words."""
    if finding.reason or finding.message:
        yield "Recorded", ": ".join(filter(None, (finding.reason, finding.message)))
    for event in finding.events:
        times = f" ({event.count} times)" if event.count > 1 else ""
        about = "" if event.about.endswith(f"/{finding.pod}") else f" on {event.about}"
        # An Event words the same message with another opening, or about another pod of the workload.
        said = finding.message.removeprefix(REJECTION_PREFIX).rpartition('" is ')[2]
        is_repeat = bool(said) and event.message.endswith(said)
        if not is_repeat:
            yield "Event", ": ".join(filter(None, (f"{event.reason}{about}{times}", event.message)))
        elif times:
            yield "Event", f"{event.reason}{about}{times}, with the same message"
