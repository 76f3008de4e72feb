"""The pods that wait for a node, and that take capacity as soon as the scheduler sees it freed.

Groups of resizes are planned one after another. When a pod starts in one of them, that group's state becomes
the one from which later groups are forked, so that no pod starts twice.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from kubeallot.answers.words import listing
from kubeallot.api.pod import POD_SCHEDULED, UNSCHEDULABLE, Pod
from kubeallot.kubelet.node_info import NodeUnits
from kubeallot.questions.plan.equal_pods import EqualPods, are_alike, fit_with_victims
from kubeallot.questions.plan.preemptions import PlannedPreemption, nominated
from kubeallot.questions.plan.results import PendingPod, PlannedResize
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.placement import in_queue_order, schedule
from kubeallot.simulation.placement_results import Placement
from kubeallot.simulation.state import ClusterState

__all__ = ["EqualPods", "PendingPods"]


class PendingPods:
    def __init__(self, cluster: Cluster, pods: Iterable[Pod], left_out: Collection[str]) -> None:
        """`pods` have no node. Those that fit already are started, since the scheduler is about to do so.

        The pods with the UIDs in `left_out` have no settled size yet, and are not scheduled.
        """
        self._cluster = cluster
        self._queue = in_queue_order(pods)
        self._positions = {pod.uid: position for position, pod in enumerate(self._queue)}
        self._state = ClusterState(cluster)
        self._replicas: list[EqualPods] = []
        # By UID, what became of each pod that is out of the running, with the node that it got.
        self._outcomes: dict[str, tuple[str, str]] = {}
        # By UID, the nodes on which a pod could have taken what the plan gives to a resize instead.
        self._kept_from: dict[str, list[str]] = {}
        # By UID, each pod's preemption. By node, those whose victims have yet to go.
        self._preemptions: dict[str, PlannedPreemption] = {}
        self._under_way: dict[str, list[PlannedPreemption]] = {}
        self._occupied: set[str] = set()
        for pod in self._queue:
            if pod.uid in left_out:
                self._outcomes[pod.uid] = (
                    "",
                    "Its own resize depends on a quota. It is taken to stay Pending.",
                )
        self._group_replicas()

    def _group_replicas(self) -> None:
        by_owner: dict[object, list[EqualPods]] = {}
        for pod in [each for each in self._queue if each.uid not in self._outcomes]:
            alike = by_owner.setdefault((pod.namespace, pod.metadata.controller or pod.uid), [])
            same = next((each for each in alike if are_alike(each.pods[0], pod)), None)
            previous = same.pods[-1].uid if same else None
            if same:
                same.pods.append(pod)
            else:
                same = EqualPods(pod, self._cluster.objects.scheduler)
                alike.append(same)
                self._replicas.append(same)
            # Where the previous replica found no node, this one finds none either.
            is_hopeful = previous is None or previous in self._outcomes or previous in self._preemptions
            if is_hopeful or pod.status.nominated_node_name:
                self._try_without_plan(pod, same)

    def _try_without_plan(self, pod: Pod, replicas: EqualPods) -> None:
        """Where the real scheduler has refused the pod, its word stands above the simulation's."""
        state, condition = self._state, pod.status.condition(POD_SCHEDULED)
        decision = state.objects.scheduler.schedule(pod)
        was_refused = condition and condition.reason == UNSCHEDULABLE and not pod.status.nominated_node_name
        if decision.node and was_refused:
            self._outcomes[pod.uid] = (
                "",
                f"According to the input it already fits on {decision.node}, but the scheduler found it "
                "unschedulable. It is taken to stay Pending.",
            )
        elif decision.node:
            self._note(schedule(state, pod, [decision.node]), "It fits there without the plan.")
        elif decision.nominated_node and was_refused:
            replicas.may_preempt = False
        elif decision.nominated_node:
            state.objects.put_pod(nominated(pod, decision.nominated_node))
            self._begin(PlannedPreemption.of(pod, decision, is_caused_by_plan=False))
        elif pod.status.nominated_node_name:
            # The scheduler withdraws a nomination that no longer helps.
            state.objects.put_pod(nominated(pod, ""))

    def new_state(self, nodes: Iterable[str], *, is_contested: bool) -> ClusterState:
        """Return a state for planning these nodes, with the pods that have started so far."""
        if is_contested or not self._occupied.isdisjoint(nodes):
            return self._state.fork()
        return ClusterState(self._cluster)

    def rivals_on(self, node: str, most_free: NodeUnits) -> list[EqualPods]:
        """Return the pods that could start on the node if it had this much free, by preemption or without.

        Pods that were given another node count too, because timing decides where they really go.
        """
        rivals, fits_with_victims = [], fit_with_victims(self._state, node, most_free)
        for each in self._replicas:
            if each.fits_in(most_free) and node in each.suitable_nodes:
                rivals.append(each)
            elif fits_with_victims(each) and each.suits_after_preemption(node):
                rivals.append(each)
                each.preemption_nodes.append(node)
        return rivals

    def schedule_on(self, state: ClusterState, node: str, rivals: Sequence[EqualPods]) -> Iterator[Placement]:
        """Let the scheduler try these pods on one node, and yield those that it binds or nominates."""
        free = state.node(node).free()
        fits_with_victims = fit_with_victims(state, node, free)
        hopeful = [each for each in rivals if each.fits_in(free) or fits_with_victims(each)]
        queue = [(pod, each) for each in hopeful for pod in each.pods]
        refused: set[EqualPods] = set()
        for pod, replicas in sorted(queue, key=lambda each: self._positions[each[0].uid]):
            if replicas in refused or pod.uid in self._outcomes:
                continue
            objects = state.objects
            stored = objects.pods[pod.full_name]
            if stored.spec.node_name:
                continue
            # A pod that waits for its victims preempts no others, but takes a node as soon as it fits one.
            is_waiting, pod = bool(stored.status.nominated_node_name), nominated(pod, "")
            decision = objects.scheduler.schedule(
                pod, [node], preempt=replicas.may_preempt and not is_waiting
            )
            if decision.node:
                yield schedule(state, pod, [node])
            elif decision.nominated_node:
                objects.put_pod(nominated(pod, node))
                yield Placement(pod, decision)
            elif not is_waiting:
                refused.add(replicas)

    def take_over(
        self,
        state: ClusterState,
        started: Sequence[Placement],
        protected: Mapping[str, list[EqualPods]],
        results: Mapping[str, PlannedResize],
    ) -> None:
        """Record how a group ended, and finish the preemptions on its nodes, which changes `state`.

        `protected` are the nodes where its growth is sent first, and `results` are its own, by UID.
        """
        self._record(started)
        nodes = dict.fromkeys(each.node for each in results.values()) if self._under_way else ()
        finished = [each for node in nodes for each in self._finish_preemptions(state, node)]
        if finished or started:
            self._state = state.fork()
        for each in finished:
            for victim in (pod for pod in each.all_victims if pod.uid in results):
                results[victim.uid].warnings.append(
                    f"The Pending pod {each.pod.full_name} preempts this pod. Its step may find it gone, and "
                    "a replacement has the size of its template."
                )
        for node, rivals in protected.items():
            for pod in (pod for each in rivals for pod in each.pods):
                self._kept_from.setdefault(pod.uid, []).append(node)

    def finish(self) -> list[Pod]:
        """Finish the preemptions on nodes that the plan leaves alone, and return the pods that now run."""
        for node in list(self._under_way):
            self._finish_preemptions(self._state, node)
        pods = self._state.objects.pods
        running = (pod.full_name for pod in self._queue if self._outcomes.get(pod.uid, ("",))[0])
        return [pods[name] for name in running]

    def _begin(self, preemption: PlannedPreemption) -> None:
        self._preemptions[preemption.pod.uid] = preemption
        self._under_way.setdefault(preemption.node, []).append(preemption)
        self._occupied.add(preemption.node)

    def _finish_preemptions(self, state: ClusterState, node: str) -> list[PlannedPreemption]:
        finished = []
        while under_way := self._under_way.pop(node, None):
            for each in under_way:
                each.remove_victims(state)
            for each in under_way:
                if each.pod.uid not in self._outcomes:
                    self._note(each.schedule_again(state), "")
                for victim in each.all_victims:
                    if victim.uid in self._outcomes:
                        text = f"It starts on {node}, but {each.pod.full_name} then preempts it."
                        self._outcomes[victim.uid] = "", text
            finished += under_way
            # The victims may have left more than was needed.
            rivals = self.rivals_on(node, state.node(node).free())
            self._record(list(self.schedule_on(state, node, rivals)), "a preemption")
        return finished

    def _record(self, placements: Sequence[Placement], freed_by: str = "the plan") -> None:
        for each in placements:
            if each.pod.spec.node_name:
                self._note(
                    each,
                    f"It takes capacity that {freed_by} frees. If another node frees enough first, it starts "
                    "there.",
                )
            else:
                self._begin(PlannedPreemption.of(each.pod, each.decision, is_caused_by_plan=True))

    def _note(self, placement: Placement, explanation: str) -> None:
        node, admission = placement.pod.spec.node_name, placement.admit_result
        if not node:
            text = "In the end that node has too little for it, so it may preempt pods on another."
            self._outcomes[placement.pod.uid] = "", text
            return
        self._occupied.add(node)
        if admission and admission.refusal:
            text = f"The scheduler binds it to {node}, whose kubelet rejects it: {admission.refusal.reason}."
            self._outcomes[placement.pod.uid] = "", text
        else:
            self._outcomes[placement.pod.uid] = node, explanation

    def results(self) -> Iterator[PendingPod]:
        replicas = {pod.uid: each for each in self._replicas for pod in each.pods}
        for pod in self._queue:
            node, outcome = self._outcomes.get(pod.uid) or ("", self._why_pending(pod))
            preemption = self._preemptions.get(pod.uid)
            sentences = [*(preemption.sentences() if preemption else ()), outcome]
            if pod.uid in replicas:
                sentences += self._doubts(pod, replicas[pod.uid], node)
            yield PendingPod(
                namespace=pod.namespace,
                pod=pod.name,
                node=node,
                explanation=" ".join(filter(None, sentences)),
                preempts=[each.full_name for each in preemption.all_victims] if preemption else [],
            )

    def _doubts(self, pod: Pod, replicas: EqualPods, node: str) -> Iterator[str]:
        if not replicas.may_preempt and pod.spec.preemption_policy != "Never":
            yield (
                "According to the input it could already preempt pods, but the scheduler has nominated no "
                "node for it. It is taken to preempt none."
            )
        preemption = self._preemptions.get(pod.uid)
        others = [each for each in dict.fromkeys(replicas.preemption_nodes) if each != node]
        if node and others and (preemption is None or preemption.is_caused_by_plan):
            yield f"If the plan frees capacity on {listing(others, 3)} first, it may preempt pods there."

    def _why_pending(self, pod: Pod) -> str:
        if nodes := self._kept_from.get(pod.uid):
            return (
                f"It could take the capacity that a shrink frees on {listing(nodes, 3)}, so the resizes that "
                "need that capacity are sent first."
            )
        return "The plan does not free enough for it on any node that suits it."
