"""Which remedies a resize gets for each verdict, from the gentlest to the harshest."""

import json
import re
import shlex
from collections.abc import Hashable, Iterator

from kubeallot.answers.actions import patch_of
from kubeallot.answers.results import Remedy, Result
from kubeallot.answers.sizes import Values, described, differing, sizes_of
from kubeallot.api.pod import Pod
from kubeallot.remedies import neighbours, own_size
from kubeallot.remedies.dry_run import ResizeDryRun
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.state import ClusterState

# Remedies cost many runs of the engine. Beyond this many pods, only the first pod of each cause gets them.
MOST_WITH_REMEDIES = 25
# Each run retries all of the node's waiting resizes. From this many on, a pod uses up more of the budget.
_LONG_QUEUE = 15
_NOTHING_HELPS = {
    Verdict.REFUSED: "No nearby size goes through either, so start with the rule in this message.",
    Verdict.STUCK: "No other size gets past this error, so look at the node's container runtime.",
}
_NO_CAPACITY = (
    "Neither another size nor a safe change to other pods helps, so it needs a node with more free capacity."
)
_SEE_FIRST = (
    "Remedies are worked out once for each cause; see {}. For this pod's own, run `{}` on the same input."
)
_SEES_FIRST = re.compile("(.*?)".join(map(re.escape, _SEE_FIRST.split("{}"))), re.DOTALL)


class RemedyBudget:
    """One answer's share of work on remedies. No result is left without a remedy or a word on why."""

    def __init__(self, pods: int = MOST_WITH_REMEDIES) -> None:
        """`pods` is how many get remedies although an earlier pod had the same cause."""
        self._left = pods
        # By cause, the first pod that had it.
        self._first: dict[Hashable, str] = {}

    def add_to(
        self, result: Result, state: ClusterState, pod: Pod, asked: Values, outcome: ResizeOutcome
    ) -> None:
        """`pod` is as the snapshot has it, and `asked` holds the values that the resize sets."""
        if outcome.verdict.is_yes and not outcome.victims:
            return
        first = self._first.setdefault(cause_of(state, outcome), pod.full_name)
        if self._left <= 0 and first != pod.full_name:
            result.warnings.append(_SEE_FIRST.format(first, _own_command(pod, asked)))
            return
        dry_run = ResizeDryRun(state, pod, asked)
        result.remedies = _remedies(dry_run, outcome)
        result.warnings += dry_run.notes
        if not result.remedies:
            result.warnings.append(_NOTHING_HELPS.get(outcome.verdict, _NO_CAPACITY))
        waiters = len(state.node(result.node).manager.pending) if result.node else 0
        self._left -= 1 + (waiters // _LONG_QUEUE) ** 2


def remedy_referral(warning: str) -> tuple[str, str] | None:
    """If a warning stands in for a remedy, return the pod that has one and the command that gets its own."""
    found = _SEES_FIRST.fullmatch(warning)
    return (found[1], found[2]) if found else None


def cause_of(state: ClusterState, outcome: ResizeOutcome) -> Hashable:
    """Return a key that is equal for resizes that fail by the same rule, whatever their figures."""
    if outcome.refusal:
        figures = outcome.refusal.figures
        return outcome.verdict, figures.get("cause"), figures.get("resource")
    if outcome.verdict is Verdict.DEFERRED:
        return outcome.verdict, short_of(state, outcome.pod)
    # The kubelet's messages name the rule first, and give their figures after a comma or a colon.
    return outcome.verdict, outcome.message.partition(",")[0][:45], bool(outcome.victims)


def short_of(state: ClusterState, pod: Pod) -> tuple[str, ...]:
    """Return the resources of which the pod's node has too little free for its spec."""
    return tuple([each.resource for each in state.node(pod.spec.node_name).manager.shortages(pod)])


def _own_command(pod: Pod, asked: Values) -> str:
    words = ["kubeallot", "resize" if asked else "why", f"pod/{pod.name}", f"--namespace={pod.namespace}"]
    patch = ["--patch", json.dumps(patch_of(pod, sizes_of(asked)), separators=(",", ":"))] if asked else []
    return shlex.join([*words, *patch])


def _remedies(dry_run: ResizeDryRun, outcome: ResizeOutcome) -> list[Remedy]:
    found = list(_candidates(dry_run, outcome))
    is_pending = dry_run.held != dry_run.in_spec and outcome.verdict is not Verdict.REFUSED
    if is_pending and not found and dry_run.goes_through(dry_run.held):
        text = "Withdraw the resize: ask again for the size that the pod holds."
        found.append(Remedy(kind="revert", text=text, actions=[dry_run.action(dry_run.held)]))
    return found


def _once_limits_match(dry_run: ResizeDryRun) -> list[Remedy]:
    """If the limit is one obstacle and the node is another, return the remedies that overcome both."""
    values = own_size.with_matching_limits(dry_run)
    outcome = dry_run.send(dry_run.start(), values)
    if outcome.verdict not in (Verdict.DEFERRED, Verdict.INFEASIBLE):
        return []
    matched = ResizeDryRun(dry_run.whole, dry_run.pod, values)
    found = list(_candidates(matched, outcome))
    sizes = described(differing(values, dry_run.in_spec))
    dry_run.notes += (
        f"The limit has to change too. With {sizes} the API server accepts the resize, but it is then "
        f"{outcome.verdict}.",
        *matched.notes,
    )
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
    if verdict is Verdict.REFUSED and not matching and (found := _once_limits_match(dry_run)):
        yield from found
        return
    yield from list(own_size.largest_size(dry_run)) or (() if matching else own_size.one_resource(dry_run))
    if verdict is Verdict.DEFERRED:
        yield from neighbours.pods_to_shrink(dry_run)
        yield from neighbours.pods_to_move(dry_run)
    if not verdict.is_yes and not matching:
        # Most resizes go through, and loading the scheduler slows a command's start.
        from kubeallot.remedies.recreate import new_pod

        yield from new_pod(dry_run)
