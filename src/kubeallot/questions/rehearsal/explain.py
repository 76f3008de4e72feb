"""Says why a pod that a controller needs does not run."""

import msgspec

from kubeallot.api.pod import UNSCHEDULABLE, Pod
from kubeallot.questions.closeness import distance
from kubeallot.questions.devices import explain_devices
from kubeallot.questions.fit import explain
from kubeallot.simulation.controller_queue import Setback
from kubeallot.simulation.placement_results import NodeAnswer
from kubeallot.simulation.state import ClusterState

# Finding the closest node takes a pass over all nodes, so only this many kinds of pod get one.
_MOST_WITH_CLOSEST_NODE = 10


class Explanation(msgspec.Struct, frozen=True):
    # Kubernetes' own.
    reason: str = ""
    message: str = ""
    explanation: str = ""
    # The node that rejects the pod, or that comes closest to taking it.
    node: str = ""


class Explainer:
    def __init__(self, most_searches: int = _MOST_WITH_CLOSEST_NODE) -> None:
        self._searches_left = most_searches
        self._known: dict[object, Explanation] = {}

    def setback(self, state: ClusterState, setback: Setback) -> Explanation:
        if refusal := setback.refusal:
            is_claim = refusal.message.startswith("persistentvolumeclaims")
            why = "The API server refuses its claim." if is_claim else explain.api_refusal(refusal)
            return Explanation(refusal.reason, refusal.message, why)
        answer = setback.rejection
        if answer is None or answer.refusal is None:
            return Explanation(explanation=setback.withheld)
        why = (
            f"The kubelet of {answer.node} rejects the pod. {explain.rejection(state, answer, None)} The "
            "controller creates one pod after another, and the scheduler sends each to that node."
        )
        return Explanation(answer.refusal.reason, answer.refusal.message, why, answer.node)

    def unscheduled(self, state: ClusterState, pod: Pod, only_node: str = "") -> Explanation:
        """`only_node` is the node of a DaemonSet's pod."""
        if gates := pod.spec.scheduling_gates:
            names = ", ".join(each.name for each in gates)
            return Explanation(
                "SchedulingGated",
                explanation=f"The pod waits until its scheduling gates are removed: {names}.",
            )
        placed = state.controllers.placements.get(pod.uid)
        decision = placed.decision if placed else state.objects.scheduler.schedule(pod)
        key = pod.namespace, pod.metadata.controller, decision.message, only_node
        if key not in self._known:
            self._searches_left -= 1
            closest = self._closest(state, pod, only_node) if self._searches_left >= 0 else None
            why = "No node can take the pod."
            if closest:
                cause = explain.rejection(state, closest, explain_devices(closest.fit.devices))
                why = f"It is meant for {only_node}." if only_node else f"{why} {closest.node} comes closest."
                why = f"{why} {cause}".rstrip()
            reason = "SchedulerError" if decision.is_error else UNSCHEDULABLE
            self._known[key] = Explanation(reason, decision.message, why, closest.node if closest else "")
        return self._known[key]

    def _closest(self, state: ClusterState, pod: Pod, only_node: str) -> NodeAnswer | None:
        nodes = state.objects.nodes.flattened()
        names = (
            [only_node] if only_node else sorted(name for name in nodes if not nodes[name].spec.unschedulable)
        )
        fits = state.objects.scheduler.filter(pod, names)
        answers = (NodeAnswer(pod, name, fit) for name, fit in fits.items() if fit.refusal)
        return min(answers, key=lambda each: distance(state, each), default=None)
