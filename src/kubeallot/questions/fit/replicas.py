"""Creates a pod's replicas one after another, and takes each through the scheduler and a kubelet."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.subject import DAEMON_SET
from kubeallot.scheduler.results import Decision, NodeFit
from kubeallot.simulation import placement
from kubeallot.simulation.placement_results import NodeAnswer


class ReplicaRun:
    """It stops at the first replica that the API server refuses or that the scheduler cannot place.

    A node whose kubelet has rejected a replica gets no further one. The real scheduler would keep choosing
    it, and the answer warns of that.
    """

    def __init__(self, dry_run: FitDryRun, nodes: Sequence[str], wanted: int) -> None:
        """`nodes` are those that may be tried."""
        self.state = dry_run.state.fork()
        # By node, how many replicas run there.
        self.counts: dict[str, int] = {}
        # By node, why it takes no further replica, where that was found out.
        self.stops: dict[str, NodeAnswer] = {}
        self.victims: list[Pod] = []
        self.refusal: Refusal | None = None
        # The scheduler's decision on the replica that it could not place.
        self.unschedulable: Decision | None = None
        self._dry_run = dry_run
        self._open = dict.fromkeys(nodes)
        self._serial = 0
        placed = 0
        while self._open and placed < wanted:
            pod = self._replica(is_first=not placed)
            if isinstance(pod, Refusal):
                self.refusal = pod
                break
            placed += self._place(pod)
        self.placed = placed

    def _replica(self, *, is_first: bool) -> Pod | Refusal:
        """The first stands for the subject's own pod. The others get a number, so that each has a name."""
        objects, asked = self.state.objects, self._dry_run.subject.pod
        pod = self._dry_run.create(asked, self.state, is_first=is_first)
        if isinstance(pod, Refusal):
            return pod
        name = pod.name
        while f"{pod.namespace}/{name}" in objects.pods:
            self._serial += 1
            name = f"{pod.name}-{self._serial + 1}"
        pod = replace(pod, metadata=replace(pod.metadata, name=name))
        objects.charge(None, pod)
        return pod

    def _place(self, pod: Pod) -> bool:
        """Say whether the replica runs."""
        state, is_daemon = self.state, self._dry_run.subject.kind == DAEMON_SET
        if self._dry_run.is_bound:
            (node,) = self._open
            fit = placement.filter_nodes(state, pod, [node], is_bound=True)[node]
            if fit.refusal:
                return self._stop(NodeAnswer(pod, node, fit))
            if pod.spec.resource_claims:
                state.objects.devices.hold(pod, fit.devices)
            result = placement.bind(state, pod, node)
        else:
            # A DaemonSet's controller ties each pod to one node.
            tried = [next(iter(self._open))] if is_daemon else self._open
            is_everywhere = len(tried) == len(state.objects.nodes)
            placed = placement.schedule(state, pod, None if is_everywhere else tried)
            self.victims += placed.victims
            if placed.admit_result is None:
                return self._stop_all(pod, placed.decision, list(tried))
            node, result = placed.pod.spec.node_name, placed.admit_result
        if result.refusal:
            return self._stop(NodeAnswer(pod, node, NodeFit(), result, state.node(node).fork()))
        self.counts[node] = self.counts.get(node, 0) + 1
        if is_daemon:
            del self._open[node]
        return True

    def _stop(self, answer: NodeAnswer) -> bool:
        self.stops[answer.node] = answer
        del self._open[answer.node]
        if self.state.get(answer.pod):
            self.state.delete(answer.pod)
        return False

    def _stop_all(self, pod: Pod, decision: Decision, nodes: list[str]) -> bool:
        self.unschedulable = decision
        for node, fit in self.state.objects.scheduler.filter(pod, nodes).items():
            if fit.refusal:
                self.stops[node] = NodeAnswer(pod, node, fit)
            del self._open[node]
        self.state.delete(pod)
        return False
