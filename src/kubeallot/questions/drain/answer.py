"""Plays a drain, and puts the answer together."""

from collections.abc import Iterator, Mapping, Sequence

from kubeallot.answers.results import Remedy
from kubeallot.answers.words import counted, listing
from kubeallot.api.errors import InputError
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.questions.drain.describe import result_of, why_of
from kubeallot.questions.drain.most import MOST_PODS_IN_TURN, Progress, removable_nodes
from kubeallot.questions.drain.play import (
    SEVERITY,
    DrainOptions,
    NodeDrain,
    PlayedDrain,
    drain_each,
    drain_together,
    is_ignored,
)
from kubeallot.questions.drain.remedies import DrainRemedies, cause_of
from kubeallot.questions.drain.results import Drain, DrainedNode, DrainResult, DrainVerdict
from kubeallot.questions.rehearsal.assumptions import shared_assumptions, shared_warnings
from kubeallot.questions.rehearsal.explain import Explainer
from kubeallot.questions.rehearsal.runs import DryRun, chance_warning
from kubeallot.questions.rehearsal.unusable_nodes import despite_unusable_nodes
from kubeallot.simulation.budgets import budget_assumptions
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.control_loop import MOST_PODS
from kubeallot.simulation.node_changes import NodeUpgrade
from kubeallot.simulation.replacement import template_source
from kubeallot.simulation.state import ClusterState

_MOST_CAUSES_WITH_REMEDIES = 3
_BUILT_IN = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job")


def chosen_nodes(cluster: Cluster, names: Sequence[str], selector: LabelSelector | None) -> list[str]:
    """Return the named nodes in their order, or else those that the selector picks, or else all of them."""
    nodes = cluster.snapshot.nodes
    if not nodes:
        raise InputError("the input holds no nodes", hint="save the cluster with kubeallot collect")
    if names:
        return list(dict.fromkeys(cluster.node(name.removeprefix("node/")).name for name in names))
    found = [name for name in sorted(nodes) if not selector or selector.matches(nodes[name].metadata.labels)]
    if not found:
        raise InputError("no node matches the selector")
    return found


def drain(
    cluster: Cluster,
    nodes: Sequence[str],
    options: DrainOptions,
    upgrades: Mapping[str, NodeUpgrade] | None = None,
) -> Drain:
    """With `upgrades`, even if empty, each node is drained and comes back before the next one's turn."""
    _check_size(cluster, nodes)
    return despite_unusable_nodes(cluster, lambda usable: _drain(usable, nodes, options, upgrades))


def _drain(
    cluster: Cluster, nodes: Sequence[str], options: DrainOptions, upgrades: Mapping[str, NodeUpgrade] | None
) -> Drain:
    rehearsal = DryRun(ClusterState(cluster))

    def play(state: ClusterState, options: DrainOptions) -> PlayedDrain:
        if upgrades is None:
            return drain_together(state, nodes, options)
        return drain_each(state, nodes, options, upgrades)

    played, best = rehearsal.worst(lambda state: play(state, options))
    explainer, results = Explainer(), []
    remedies: dict[object, list[Remedy]] = {}
    for drained in played.nodes:
        state = drained.state or played.state
        for fate in drained.fates:
            results.append(result := result_of(state, fate, explainer))
            if fate.verdict in SEVERITY:
                cause = cause_of(state, fate)
                if cause not in remedies and len(remedies) < _MOST_CAUSES_WITH_REMEDIES:
                    search = DrainRemedies(rehearsal, play, options, played, fate)
                    closest = why_of(state, fate, explainer).node
                    remedies[cause] = list(search.find(nodes if upgrades is None else (), closest))
                result.remedies = list(remedies.get(cause, ()))
    answer = _answer(rehearsal, played, results)
    answer.nodes += (
        DrainedNode(node=name, verdict=DrainVerdict.NOT_TRIED) for name in nodes[len(played.nodes) :]
    )
    if best:
        answer.warnings.insert(0, chance_warning(played, best, best.verdict, "the order of evictions"))
    if upgrades:
        answer.assumptions.append(
            "The node files and the release that were given apply to each node once it has been drained. Its "
            "kubelet then starts without checkpoints, and its DaemonSet pods start anew."
        )
    if upgrades is not None and played.severity:
        answer.stopped_at = played.nodes[-1].node
    return answer


def drain_most(
    cluster: Cluster, nodes: Sequence[str], options: DrainOptions, progress: Progress | None = None
) -> Drain:
    """The verdict is Drained if at least one node can go."""
    _check_size(cluster, nodes)
    return despite_unusable_nodes(cluster, lambda usable: _drain_most(usable, nodes, options, progress))


def _drain_most(
    cluster: Cluster, nodes: Sequence[str], options: DrainOptions, progress: Progress | None
) -> Drain:
    removal = removable_nodes(ClusterState(cluster), nodes, options, progress)
    played, explainer = removal.played, Explainer()
    results = [result_of(played.state, fate, explainer) for each in played.nodes for fate in each.fates]
    answer = _answer(removal.rehearsal, played, results)
    answer.nodes += removal.kept
    answer.removable = removal.nodes
    if sum(len(cluster.objects.pods_on(name)) for name in removal.nodes) > MOST_PODS_IN_TURN:
        answer.assumptions.append(
            "With so many pods, the nodes were drained side by side and one workload after another, and some "
            "pods of the nodes that are kept may have moved too. kubectl drain places pods in another order."
        )
    if not removal.nodes:
        is_stranded = any(each.verdict is DrainVerdict.STRANDED for each in removal.kept)
        answer.verdict = DrainVerdict.STRANDED if is_stranded else DrainVerdict.BLOCKED
    return answer


def _check_size(cluster: Cluster, nodes: Sequence[str]) -> None:
    count = sum(not is_ignored(pod) for name in nodes for pod in cluster.objects.pods_on(name))
    if count > MOST_PODS:
        raise InputError(
            f"these nodes have {count:,} pods to evict, and a rehearsal takes at most {MOST_PODS:,}",
            hint="pick one pool at a time with -l",
        )


def _answer(rehearsal: DryRun, played: PlayedDrain, results: list[DrainResult]) -> Drain:
    start = rehearsal.start
    pods = [fate.pod for each in played.nodes for fate in each.fates if not is_ignored(fate.pod)]
    # Pods of one controller share their template and, as a rule, their budget.
    examples = list({(pod.namespace, pod.metadata.controller or pod.name): pod for pod in pods}.values())
    assumptions = [*shared_assumptions(rehearsal, played), *budget_assumptions(start, examples)]
    return Drain(
        verdict=played.verdict,
        results=results,
        nodes=list(map(_node_result, played.nodes)),
        warnings=shared_warnings(played, (each.node for each in played.nodes)),
        assumptions=list(dict.fromkeys((*assumptions, *_unknown_controllers(start, examples)))),
    )


def _node_result(drained: NodeDrain) -> DrainedNode:
    verdict = drained.verdict
    names = [fate.pod.full_name for fate in drained.fates if fate.verdict is verdict and verdict in SEVERITY]
    explanation = (
        f"{counted(len(names), 'pod')} {'is' if len(names) == 1 else 'are'} {verdict.lower()}: "
        f"{listing(names, 3)}."
    )
    return DrainedNode(
        node=drained.node,
        verdict=verdict,
        evicted=len(drained.evicted),
        explanation=explanation if names else "",
    )


def _unknown_controllers(state: ClusterState, pods: Sequence[Pod]) -> Iterator[str]:
    owned = [(pod, owner) for pod in pods if (owner := pod.metadata.controller) and not pod.has_ended]
    if custom := sorted({owner.kind for _, owner in owned if owner.kind not in _BUILT_IN}):
        yield f"The controllers of {listing(custom)} are taken to replace each evicted pod with one like it."
    names = sorted(
        f"{pod.namespace}/{owner.name}"
        for pod, owner in owned
        if owner.kind in _BUILT_IN and template_source(state.objects, pod) is None
    )
    if names:
        yield (
            f"The input lacks the pod template of {listing(names)}. Replacements are taken to be like the "
            "evicted pods."
        )
