"""Which remedies to try for each verdict, from the gentlest to the harshest."""

from collections.abc import Iterator
from itertools import islice

from kubeallot.answers.results import Remedy, Result
from kubeallot.answers.sizes import Values, differing
from kubeallot.answers.words import listing
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.remedies import neighbours, own_size
from kubeallot.remedies.dry_run import ResizeDryRun
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.what_if import WhatIf

# Remedies cost many runs of the engine, so in a long answer only the first few pods get them.
MOST_WITH_REMEDIES = 25
# Each run goes through the node's queue, so where that is this long or longer, a pod counts for more.
_LONG_QUEUE = 15
_MOST_NODES_TRIED = 40
_MOST_HOMES = 3
_LEFT_OUT = "In a long answer only the first pods get remedies; `resize` gives them for a pod named alone."


class RemedyBudget:
    """One answer's share of work on remedies."""

    def __init__(self) -> None:
        self._left = MOST_WITH_REMEDIES

    def add_to(
        self, result: Result, what_if: WhatIf, pod: Pod, asked: Values, outcome: ResizeOutcome
    ) -> None:
        if outcome.verdict.is_yes and not outcome.victims:
            return
        if self._left <= 0:
            result.warnings.append(_LEFT_OUT)
            return
        result.remedies = remedies_for(what_if, pod, asked, outcome)
        waiters = len(what_if.node(result.node).manager.pending) if result.node else 0
        self._left -= 1 + (waiters // _LONG_QUEUE) ** 2


def remedies_for(what_if: WhatIf, pod: Pod, asked: Values, outcome: ResizeOutcome) -> list[Remedy]:
    """`pod` is as the snapshot has it, and `asked` holds the values that the resize sets."""
    if outcome.verdict.is_yes and not outcome.victims:
        return []
    trial = ResizeDryRun(what_if, pod, asked)
    found = list(_candidates(trial, outcome))
    is_pending = trial.held != trial.in_spec and outcome.verdict is not Verdict.REFUSED
    if is_pending and not found and trial.goes_through(trial.held):
        text = "Withdraw the resize: ask again for the size that the pod holds."
        found.append(Remedy(kind="revert", text=text, actions=[trial.action(trial.held)]))
    return found


def _candidates(trial: ResizeDryRun, outcome: ResizeOutcome) -> Iterator[Remedy]:
    verdict = outcome.verdict
    if verdict is Verdict.STUCK:
        yield from own_size.whole_bytes(trial)
        yield from own_size.limit_above_usage(trial)
        return
    if verdict is Verdict.DEFERRED:
        yield from neighbours.waiting(trial)
        yield from own_size.shrink_first(trial)
    matching = list(own_size.matching_limits(trial)) if verdict is Verdict.REFUSED else []
    yield from matching
    yield from list(own_size.largest_size(trial)) or (() if matching else own_size.one_resource(trial))
    if verdict is Verdict.DEFERRED:
        yield from neighbours.pods_to_shrink(trial)
        yield from neighbours.pods_to_leave(trial)
    if not verdict.is_yes and not matching:
        yield from _new_pod(trial)


def _new_pod(trial: ResizeDryRun) -> Iterator[Remedy]:
    """A new pod may have what a resize cannot give: here, or on a node with more room."""
    pod, cluster = trial.pod, trial.before.cluster
    if not differing(trial.wanted, trial.held) or not pod.spec.node_name or pod.is_mirror:
        return
    what_if = trial.start()
    rules = what_if.rules(pod.spec.node_name)
    rules.charge(pod, None)
    new = rules.create(trial.as_new_pod(trial.wanted))
    if isinstance(new, Refusal):
        return
    what_if.delete(pod)
    others = (
        []
        if neighbours.is_tied_to_node(pod)
        else sorted(cluster.snapshot.nodes.keys() - {pod.spec.node_name})
    )
    homes = [pod.spec.node_name] if what_if.has_room(pod.spec.node_name, new) else []
    # The other nodes are as the whole answer leaves them, and are restored once for all its pods.
    homes += islice(
        (name for name in others[:_MOST_NODES_TRIED] if trial.whole.has_room(name, new)), _MOST_HOMES
    )
    if homes:
        text = f"Replace the pod with a new one of this size; there is room for it on {listing(homes)}."
        yield Remedy(kind="recreate", text=text)
