"""Which remedies to try for each verdict, from the gentlest to the harshest."""

from collections.abc import Iterator

from kubeallot.advice.remedies import neighbours, own_size
from kubeallot.advice.remedies.trial import Trial
from kubeallot.advice.results import Remedy
from kubeallot.advice.sizes import Values, differing
from kubeallot.advice.words import listing
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.cluster.what_if import Outcome, Verdict, WhatIf

_MOST_NODES_TRIED = 20


def remedies_for(what_if: WhatIf, pod: Pod, asked: Values, outcome: Outcome) -> list[Remedy]:
    """`pod` is as the snapshot has it, and `asked` holds the values that the resize sets."""
    if outcome.verdict.is_yes and not outcome.victims:
        return []
    trial = Trial(what_if, pod, asked)
    found = list(_candidates(trial, outcome))
    is_pending = trial.held != trial.in_spec and outcome.verdict is not Verdict.REFUSED
    if is_pending and not found and trial.goes_through(trial.held):
        text = "Withdraw the resize: ask again for the size that the pod holds."
        found.append(Remedy(kind="revert", text=text, actions=[trial.action(trial.held)]))
    return found


def _candidates(trial: Trial, outcome: Outcome) -> Iterator[Remedy]:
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


def _new_pod(trial: Trial) -> Iterator[Remedy]:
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
    homes = [
        name for name in (pod.spec.node_name, *others[:_MOST_NODES_TRIED]) if what_if.has_room(name, new)
    ]
    if homes:
        text = f"Replace the pod with a new one of this size; there is room for it on {listing(homes, 4)}."
        yield Remedy(kind="recreate", text=text)
