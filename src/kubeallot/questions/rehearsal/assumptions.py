"""What every rehearsal assumes, and what the input could not settle about the pods that it placed."""

from collections.abc import Iterable, Iterator

from kubeallot.answers.words import listing
from kubeallot.api.pod import Pod
from kubeallot.questions.assumptions import node_assumptions, node_warnings
from kubeallot.questions.fit.assumptions import unknown_text
from kubeallot.questions.rehearsal.runs import MOST_PODS_VARIED, DryRun, RunResult
from kubeallot.simulation.placement_results import Placement

_ALWAYS = (
    "Every pod that a kubelet admits is taken to start and to become Ready.",
    "No autoscaler is taken to add nodes.",
)
# Notes about single nodes and kinds of pod repeat each other, so only this many of either are looked at.
_MOST_LOOKED_AT = 20


def shared_assumptions(rehearsal: DryRun, outcome: RunResult) -> list[str]:
    state = outcome.state
    found = list(_ALWAYS)
    if rehearsal.terminating:
        names = listing(pod.full_name for pod in rehearsal.terminating)
        found.append(f"The pods that are terminating are taken to be gone: {names}.")
    if rehearsal.pods_created(outcome) > MOST_PODS_VARIED:
        found.append(
            f"More than {MOST_PODS_VARIED} pods are created, so only one order and one choice among tied "
            "nodes "
            "were tried."
        )
    if rehearsal.is_spent:
        found.append("The search for remedies was cut short, because each try creates so many pods.")
    placements = list(state.controllers.placements.flattened().values())
    for placed in _one_of_each_owner(placements):
        found += state.objects.scheduler.assumptions(placed.pod)
        found += placed.decision.assumptions
    found += _unknown_on_nodes(outcome, placements)
    return list(dict.fromkeys((*found, *state.rules("").assumptions, *state.cluster.snapshot.assumptions)))


def _one_of_each_owner(placements: Iterable[Placement]) -> list[Placement]:
    """Those that did not get in, or that preempt, come first, since most hangs on them."""
    by_owner = {
        (each.pod.namespace, each.pod.metadata.controller, each.is_running): each for each in placements
    }
    return sorted(by_owner.values(), key=lambda each: each.is_running and not each.victims)[:_MOST_LOOKED_AT]


def _unknown_on_nodes(outcome: RunResult, placements: Iterable[Placement]) -> Iterator[str]:
    state = outcome.state
    by_text: dict[str, list[str]] = {}
    nodes = sorted({each.pod.spec.node_name for each in placements if each.admit_result})
    for name in filter(state.has_kubelet, nodes):
        for gap in state.node(name).gaps:
            by_text.setdefault(unknown_text(gap), []).append(name)
    yield from (f"On {listing(dict.fromkeys(names))}: {text}" for text, names in by_text.items())
    for name in [each for each in nodes if each in state.cluster.snapshot.nodes][:3]:
        yield from node_assumptions(state.cluster, name)


def shared_warnings(outcome: RunResult, nodes: Iterable[str] = ()) -> list[str]:
    """`nodes` are those that the question names. The ones that new pods land on count too."""
    state = outcome.state
    placements = state.controllers.placements.flattened().values()
    landed = (each.pod.spec.node_name for each in placements)
    names = [name for name in dict.fromkeys((*nodes, *landed)) if name in state.cluster.snapshot.nodes]
    found = dict.fromkeys(text for name in names for text in node_warnings(state.cluster, name))
    # Only a kubelet that was given a pod has read its NodeResourceTopology.
    admitting = (each.pod.spec.node_name for each in placements if each.admit_result)
    for name in filter(state.has_kubelet, dict.fromkeys(admitting)):
        found |= dict.fromkeys(state.node(name).report_warnings)
    more = len(found) - _MOST_LOOKED_AT
    return [*list(found)[:_MOST_LOOKED_AT], *[f"{more} more warnings about nodes are left out."] * (more > 0)]


def placement_warnings(pod: Pod, placed: Placement) -> Iterator[str]:
    yield from placed.decision.warnings
    if placed.admit_result and placed.admit_result.doubt:
        yield (
            f"The input does not tell for certain whether the kubelet of {placed.pod.spec.node_name} admits "
            "the "
            f"new pod of {pod.metadata.controller.name if pod.metadata.controller else pod.name}; kubeallot "
            "fit says why."
        )
