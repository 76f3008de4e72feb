"""The pods that wait for a node, and that take capacity as soon as the scheduler sees it freed.

Groups of resizes are planned one after another. When a pod starts in one of them, that group's state becomes
the one from which later groups are forked, so that no pod starts twice.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kubeallot.answers.words import listing
from kubeallot.api.pod import POD_SCHEDULED, RESIZABLE, UNSCHEDULABLE, Container, Pod, Resources
from kubeallot.kubelet.node_info import NodeUnits, demand
from kubeallot.questions.plan.results import PendingPod
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.placement import in_queue_order, schedule
from kubeallot.simulation.placement_results import Placement
from kubeallot.simulation.state import ClusterState

if TYPE_CHECKING:
    from kubeallot.scheduler.scheduler import Scheduler


class EqualPods:
    """Pending pods that the scheduler cannot tell apart, in the order of its queue."""

    def __init__(self, pod: Pod, scheduler: Scheduler) -> None:
        self.pods = [pod]
        self.requests = demand(pod)
        self._scheduler = scheduler

    @cached_property
    def suitable_nodes(self) -> Collection[str]:
        """The nodes that would take such a pod if they had enough CPU and memory free."""
        return self._scheduler.scores(_without_cpu_and_memory(self.pods[0])).keys()

    def fits_in(self, free: NodeUnits) -> bool:
        return all(self.requests.get(name, 0) <= max(free[name], 0) for name in RESIZABLE)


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
            same = next((each for each in alike if _are_alike(each.pods[0], pod)), None)
            if same:
                same.pods.append(pod)
            else:
                alike.append(EqualPods(pod, self._cluster.objects.scheduler))
                self._replicas.append(alike[-1])
            # Where the previous replica found no node, this one finds none either.
            if same is None or same.pods[-2].uid in self._outcomes:
                self._start_if_it_fits(pod)

    def _start_if_it_fits(self, pod: Pod) -> None:
        node = self._state.objects.scheduler.schedule(pod, preempt=False).node
        if node is None:
            return
        condition = pod.status.condition(POD_SCHEDULED)
        if condition and condition.reason == UNSCHEDULABLE:
            self._outcomes[pod.uid] = (
                "",
                f"According to the input it already fits on {node}, but the scheduler found it "
                "unschedulable. It is taken to stay Pending.",
            )
        else:
            self._note(schedule(self._state, pod, [node]), "It fits there without the plan.")

    def new_state(self, nodes: Iterable[str], *, is_contested: bool) -> ClusterState:
        """Return a state for planning these nodes, with the pods that have started so far."""
        if is_contested or not self._occupied.isdisjoint(nodes):
            return self._state.fork()
        return ClusterState(self._cluster)

    def rivals_on(self, node: str, most_free: NodeUnits) -> list[EqualPods]:
        """Return the pods that could start on the node if it had this much free.

        Pods that were given another node count too, because timing decides where they really go.
        """
        return [each for each in self._replicas if each.fits_in(most_free) and node in each.suitable_nodes]

    def schedule_on(self, state: ClusterState, node: str, rivals: Sequence[EqualPods]) -> Iterator[Placement]:
        """Let the scheduler try these pods on one node, and yield those that it binds."""
        free = state.node(node).free()
        fitting = [(pod, each) for each in rivals if each.fits_in(free) for pod in each.pods]
        refused: set[EqualPods] = set()
        for pod, replicas in sorted(fitting, key=lambda each: self._positions[each[0].uid]):
            if replicas in refused or pod.uid in self._outcomes:
                continue
            objects = state.objects
            if objects.pods[pod.full_name].spec.node_name:
                continue
            if objects.scheduler.schedule(pod, [node], preempt=False).node:
                yield schedule(state, pod, [node])
            else:
                refused.add(replicas)

    def take_over(
        self, state: ClusterState, started: Sequence[Placement], protected: dict[str, list[EqualPods]]
    ) -> None:
        """Record how a group ended. `protected` are the nodes where its growth is sent first."""
        for placement in started:
            self._note(
                placement,
                "It takes capacity that the plan frees. If another node frees enough first, it starts there.",
            )
        if started:
            self._state = state.fork()
        for node, rivals in protected.items():
            for pod in (pod for each in rivals for pod in each.pods):
                self._kept_from.setdefault(pod.uid, []).append(node)

    def _note(self, placement: Placement, explanation: str) -> None:
        node, admission = placement.pod.spec.node_name, placement.admit_result
        self._occupied.add(node)
        if admission and admission.refusal:
            text = f"The scheduler binds it to {node}, whose kubelet rejects it: {admission.refusal.reason}."
            self._outcomes[placement.pod.uid] = "", text
        else:
            self._outcomes[placement.pod.uid] = node, explanation

    @property
    def started(self) -> list[Pod]:
        """The pods that now run, as the API server holds them."""
        pods = self._state.objects.pods
        return [pods[pod.full_name] for pod in self._queue if self._outcomes.get(pod.uid, ("",))[0]]

    def results(self) -> Iterator[PendingPod]:
        for pod in self._queue:
            node, explanation = self._outcomes.get(pod.uid) or ("", self._why_pending(pod))
            yield PendingPod(namespace=pod.namespace, pod=pod.name, node=node, explanation=explanation)

    def _why_pending(self, pod: Pod) -> str:
        if nodes := self._kept_from.get(pod.uid):
            return (
                f"It could take the capacity that a shrink frees on {listing(nodes, 3)}, so the resizes that "
                "need that capacity are sent first."
            )
        return "The plan does not free enough for it on any node that suits it."


def _are_alike(one: Pod, other: Pod) -> bool:
    same_nomination = one.status.nominated_node_name == other.status.nominated_node_name
    return same_nomination and one.spec == other.spec and one.metadata.labels == other.metadata.labels


def _without_cpu_and_memory(pod: Pod) -> Pod:
    def stripped(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(each, resources=others(each.resources)) for each in containers)

    def others(resources: Resources) -> Resources:
        requests = {name: amount for name, amount in resources.requests.items() if name not in RESIZABLE}
        return Resources({}, requests, resources.claims)

    spec = pod.spec
    containers, init_containers = stripped(spec.containers), stripped(spec.init_containers)
    spec = replace(spec, containers=containers, init_containers=init_containers, resources=None, overhead={})
    return Pod(pod.metadata, spec, pod.status)
