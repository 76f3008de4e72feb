"""The nodes that refuse a Pending pod, grouped by rule and ranked by how close they come."""

from collections.abc import Sequence

from kubeallot.answers.words import counted, listing
from kubeallot.api.pod import Pod
from kubeallot.questions.closeness import distance
from kubeallot.questions.devices import explain_devices
from kubeallot.questions.fit.explain import rejection
from kubeallot.questions.why.results import ExcludedNodes
from kubeallot.scheduler.results import NodeFit
from kubeallot.simulation.placement_results import NodeAnswer
from kubeallot.simulation.state import ClusterState

# The scheduler groups all nodes quickly, but figures cost a run of every filter on one node. Of each group,
# this many get them: the ones that lack the least.
_MOST_EXAMINED = 20
_MOST_VARIANTS = 3
_MOST_CLOSEST = 2


class Exclusions:
    """At least one node must refuse the pod."""

    def __init__(self, state: ClusterState, pod: Pod) -> None:
        self._state = state
        scheduler = state.objects.scheduler
        refused = scheduler.refused_nodes(pod, _MOST_EXAMINED)
        fits = scheduler.filter(pod, [name for _, names in refused.values() for name in names])
        answers = (NodeAnswer(pod, name, fit) for name, fit in fits.items())
        ranked = sorted(answers, key=lambda each: (distance(state, each), each.node))
        self.by_rule = [
            self._rule(message, count, [each for each in ranked if each.node in names])
            for message, (count, names) in sorted(refused.items(), key=lambda each: (-each[1][0], each[0]))
        ]
        # The closest few, and then the closest under each other rule, since that needs another remedy.
        leaders = {each.nodes[0] for each in self.by_rule}
        self.closest = [
            each for rank, each in enumerate(ranked) if rank < _MOST_CLOSEST or each.node in leaders
        ]

    def summary(self) -> str:
        closest, count = self.closest[0], sum(each.count for each in self.by_rule)
        why = self._why(closest, closest.fit)
        if count == 1:
            return f"The only node, {closest.node}, cannot take the pod. {why}"
        return f"None of the {count} nodes can take the pod, and {closest.node} comes closest. {why}"

    def _why(self, answer: NodeAnswer, fit: NodeFit) -> str:
        return rejection(self._state, NodeAnswer(answer.pod, answer.node, fit), explain_devices(fit.devices))

    def _rule(self, message: str, count: int, answers: Sequence[NodeAnswer]) -> ExcludedNodes:
        # One rule can have several reasons, such as two taints. Nodes with the same reason are named
        # together.
        variants: dict[str, list[str]] = {}
        plugin = ""
        for answer in answers:
            refusals = [each for each in answer.fit.filters if each.message == message] or answer.fit.filters
            plugin = plugin or (str(refusals[0].figures["filter"]) if refusals else "")
            why = self._why(answer, NodeFit(tuple(refusals[:1]), answer.fit.devices))
            variants.setdefault(why, []).append(answer.node)
        # Every node has figures of its own, and those of the closest one are enough.
        shown = list(variants.items())[: 1 if plugin == "NodeResourcesFit" else _MOST_VARIANTS]
        sentences = [f"On {listing(nodes, most=4)}: {why}" for why, nodes in shown]
        if rest := count - sum(len(nodes) for _, nodes in shown):
            sentences.append(f"The same rule excludes {counted(rest, 'more node')}.")
        return ExcludedNodes(
            filter=plugin,
            message=message,
            count=count,
            nodes=[each.node for each in answers],
            explanation=" ".join(sentences),
        )
