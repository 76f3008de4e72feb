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
from kubeallot.remedies.neighbour_search import is_tied_to_node
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.state import ClusterState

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
        self, result: Result, state: ClusterState, pod: Pod, asked: Values, outcome: ResizeOutcome
    ) -> None:
        if outcome.verdict.is_yes and not outcome.victims:
            return
        if self._left <= 0:
            result.warnings.append(_LEFT_OUT)
            return
        result.remedies = remedies_for(state, pod, asked, outcome)
        waiters = len(state.node(result.node).manager.pending) if result.node else 0
        self._left -= 1 + (waiters // _LONG_QUEUE) ** 2


def remedies_for(state: ClusterState, pod: Pod, asked: Values, outcome: ResizeOutcome) -> list[Remedy]:
    """`pod` is as the snapshot has it, and `asked` holds the values that the resize sets."""
    if outcome.verdict.is_yes and not outcome.victims:
        return []
    dry_run = ResizeDryRun(state, pod, asked)
    found = list(_candidates(dry_run, outcome))
    is_pending = dry_run.held != dry_run.in_spec and outcome.verdict is not Verdict.REFUSED
    if is_pending and not found and dry_run.goes_through(dry_run.held):
        text = "Withdraw the resize: ask again for the size that the pod holds."
        found.append(Remedy(kind="revert", text=text, actions=[dry_run.action(dry_run.held)]))
    return found


def _candidates(dry_run: ResizeDryRun, outcome: ResizeOutcome) -> Iterator[Remedy]:
    verdict = outcome.verdict
    if verdict is Verdict.STUCK:
        yield from own_size.whole_bytes(dry_run)
        yield from own_size.limit_above_usage(dry_run)
        return
    if verdict is Verdict.DEFERRED:
        yield from neighbours.waiting(dry_run)
        yield from own_size.shrink_first(dry_run)
    matching = list(own_size.matching_limits(dry_run)) if verdict is Verdict.REFUSED else []
    yield from matching
    yield from list(own_size.largest_size(dry_run)) or (() if matching else own_size.one_resource(dry_run))
    if verdict is Verdict.DEFERRED:
        yield from neighbours.pods_to_shrink(dry_run)
        yield from neighbours.pods_to_leave(dry_run)
    if not verdict.is_yes and not matching:
        yield from _new_pod(dry_run)


def _new_pod(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    """A new pod may get what a resize cannot give, on this node or on another."""
    pod, home = dry_run.pod, dry_run.pod.spec.node_name
    if not differing(dry_run.wanted, dry_run.held) or not home or pod.is_mirror:
        return
    # Most resizes go through, and loading the scheduler slows a command's start.
    from kubeallot.simulation.placement import admitting_nodes

    state = dry_run.whole.fork()
    state.delete(pod)
    new = state.objects.admit_pod(dry_run.as_new_pod(dry_run.wanted))
    if isinstance(new, Refusal):
        return
    others = [] if is_tied_to_node(pod) else sorted(state.objects.nodes.keys() - {home})
    homes = [
        *admitting_nodes(state, new, [home]),
        *islice(admitting_nodes(state, new, others[:_MOST_NODES_TRIED]), _MOST_HOMES),
    ]
    if homes:
        text = f"Replace the pod with a new one of this size; there is room for it on {listing(homes)}."
        yield Remedy(kind="recreate", text=text)
