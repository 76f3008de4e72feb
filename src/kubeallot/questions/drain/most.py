"""Finds nodes that can be removed together.

The search is greedy and starts with the emptiest nodes. It cordons at once as many as the rest could take in
by sums alone, so that no pod moves twice, and drains them one by one. A node that fails is uncordoned again.
The others are then tried on top of that. Last, unless it is large, the set is played as `kubectl drain` would
play it, and any node that fails there is dropped, until a play goes through.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.api.requests import add_to, in_node_units
from kubeallot.apiserver.eviction import eviction_refusal
from kubeallot.kubelet.node_info import PODS, NodeUnits, demand
from kubeallot.questions.drain.describe import why_of
from kubeallot.questions.drain.play import (
    SEVERITY,
    DrainOptions,
    NodeDrain,
    PlayedDrain,
    drain_node,
    drain_together,
    evict_all,
    is_ignored,
    objection,
    pods_to_evict,
)
from kubeallot.questions.drain.results import DrainedNode, DrainVerdict
from kubeallot.questions.rehearsal.explain import Explainer
from kubeallot.questions.rehearsal.runs import MOST_PODS_VARIED, DryRun
from kubeallot.simulation.budgets import budgets_of
from kubeallot.simulation.state import ClusterState

_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
# Nodes with more pods than this in all are drained side by side, and not in turn.
MOST_PODS_IN_TURN = 1000
# Pods seldom pack perfectly, so the first guess leaves this share of the free capacity unused.
_SLACK = 0.1

Progress = Callable[[int, int], None]


@dataclass
class Removal:
    rehearsal: DryRun
    # The drain of all the removable nodes. Its state still has them, cordoned.
    played: PlayedDrain
    # Each of the other candidates, with what keeps it.
    kept: list[DrainedNode]

    @property
    def nodes(self) -> list[str]:
        """The removable nodes, in the order to drain them in."""
        return [each.node for each in self.played.nodes]


def removable_nodes(
    state: ClusterState,
    candidates: Sequence[str] | None = None,
    options: DrainOptions | None = None,
    progress: Progress | None = None,
) -> Removal:
    """The state is not changed. By default every node is a candidate. The set need not be the largest."""
    names = sorted(state.objects.nodes) if candidates is None else candidates
    return _Search(DryRun(state), options or DrainOptions(), progress).run(names)


class _Search:
    def __init__(self, rehearsal: DryRun, options: DrainOptions, progress: Progress | None) -> None:
        self._rehearsal = rehearsal
        self._start = rehearsal.start
        self._options = options
        self._progress = progress
        self._kept: dict[str, DrainedNode] = {}
        self._explainer = Explainer(0)

    def run(self, candidates: Sequence[str]) -> Removal:
        for name in candidates:
            if not self._start.objects.node(name).metadata.labels.keys().isdisjoint(_CONTROL_PLANE):
                self._kept[name] = DrainedNode(
                    node=name, verdict=DrainVerdict.NOT_TRIED, explanation="It is a control plane node."
                )
        loads = {name: self._load(name) for name in candidates if name not in self._kept}
        ordered = sorted(loads, key=lambda name: (self._share(name, loads[name]), name))
        guess = list(
            self._first_guess([name for name in ordered if not self._held_pods(self._start, name)], loads)
        )
        played = self._drain_all(guess)
        is_plain = len(played.nodes) == len(guess)
        drained = {each.node for each in played.nodes}
        for name in (each for each in ordered if each not in drained):
            is_plain &= not self._add(played, name)
        if self._is_large([each.node for each in played.nodes]):
            # The evictions so far have emptied these nodes, and playing them again would double the time.
            is_plain = True
            for each in played.nodes:
                each.follow(played.state)
        while not is_plain:
            chosen = [each.node for each in played.nodes]
            played = self._drain_all(chosen)
            is_plain = len(played.nodes) == len(chosen)
        played = self._without_chance(played)
        drained = {each.node for each in played.nodes}
        return Removal(
            self._rehearsal, played, [self._kept[name] for name in sorted(self._kept.keys() - drained)]
        )

    def _is_large(self, nodes: Sequence[str]) -> bool:
        return sum(len(self._start.objects.pods_on(name)) for name in nodes) > MOST_PODS_IN_TURN

    def _load(self, name: str) -> NodeUnits:
        """Return what the pods that have to move request."""
        load: NodeUnits = {}
        for pod in self._start.objects.pods_on(name):
            if not (is_ignored(pod) or pod.has_ended):
                add_to(load, {**demand(pod), PODS: 1})
        return load

    def _allocatable(self, name: str) -> NodeUnits:
        status = self._start.objects.node(name).status
        stated = status.allocatable or status.capacity
        return {
            each: in_node_units(each, stated[each].milli) for each in (CPU, MEMORY, PODS) if each in stated
        }

    def _share(self, name: str, load: NodeUnits) -> float:
        allocatable = self._allocatable(name)
        return max(
            (load.get(each, 0) / allocatable[each] for each in (CPU, MEMORY) if allocatable.get(each)),
            default=0.0,
        )

    def _free(self, name: str) -> NodeUnits:
        objects = self._start.objects
        if objects.node(name).spec.unschedulable:
            return {}
        requested = objects.scheduler.requested(name)
        return {
            each: max(0, amount - requested.get(each, 0)) for each, amount in self._allocatable(name).items()
        }

    def _held_pods(self, state: ClusterState, name: str) -> list[Pod]:
        """Return the node's pods that kubectl or a budget would not let go at this moment."""
        return [
            pod
            for pod in state.objects.pods_on(name)
            if not is_ignored(pod)
            and (objection(pod, self._options) or eviction_refusal(pod, budgets_of(state, pod)))
        ]

    def _first_guess(self, ordered: Sequence[str], loads: dict[str, NodeUnits]) -> Iterator[str]:
        free: NodeUnits = {}
        for name in self._start.objects.nodes:
            add_to(free, self._free(name))
        moved: NodeUnits = {}
        for name in ordered:
            add_to(free, {each: -amount for each, amount in self._free(name).items()})
            add_to(moved, loads[name])
            if any(moved.get(each, 0) > amount * (1 - _SLACK) for each, amount in free.items()):
                return
            yield name

    def _drain_all(self, nodes: Sequence[str]) -> PlayedDrain:
        """Cordon all the nodes, and drain those that can be. The others are uncordoned as they fail."""
        played = PlayedDrain(self._start.fork(), [])
        for name in nodes:
            played.state.cordon(name)
        if self._is_large(nodes):
            return self._drain_at_once(played.state, nodes)
        for done, name in enumerate(nodes, 1):
            if not self._add(played, name):
                played.state.cordon(name, self._start.objects.node(name).spec.unschedulable)
            if self._progress:
                self._progress(done, len(nodes))
        for each in played.nodes:
            each.follow(played.state)
        return played

    def _drain_at_once(self, state: ClusterState, nodes: Sequence[str]) -> PlayedDrain:
        """Drain the cordoned nodes side by side, one workload after another.

        The scheduler is several times faster when it gets the pods of a workload in a row.
        """
        drains = {name: NodeDrain(name) for name in nodes}
        by_owner: dict[object, list[Pod]] = {}
        for drained in drains.values():
            for pod in pods_to_evict(state, drained, self._options):
                by_owner.setdefault((pod.namespace, pod.metadata.controller), []).append(pod)
        workloads, done, successes = list(by_owner.values()), 0, 0
        while done < len(workloads):
            # A fork copies every kubelet that it changes, so while all goes well, more workloads share one.
            batch = [
                [pod for pod in pods if pod.spec.node_name in drains]
                for pods in workloads[done : done + 1 + successes // 2]
            ]
            tried, failed = self._try_evicting(state, *filter(None, batch))
            if failed is None:
                state, done, successes = tried, done + len(batch), successes + len(batch)
                for pod in chain(*batch):
                    drains[pod.spec.node_name].evicted.append(pod)
            else:
                successes = 0
                # A larger batch is tried again in parts, which keeps the workloads that went through.
                if len(batch) == 1:
                    del drains[failed]
                    state.cordon(failed, self._start.objects.node(failed).spec.unschedulable)
            if self._progress:
                self._progress(done, len(workloads))
        for drained in drains.values():
            drained.follow(state)
        return PlayedDrain(state, [each for each in drains.values() if self._can_go(each, state)])

    def _try_evicting(self, state: ClusterState, *groups: Sequence[Pod]) -> tuple[ClusterState, str | None]:
        """Evict group after group on a fork. Return that, and the node of the first pod to fail, if any."""
        state = state.fork()
        for pods in groups:
            drains = {pod.spec.node_name: NodeDrain(pod.spec.node_name) for pod in pods}
            evict_all(state, pods, drains)
            for drained in drains.values():
                drained.follow(state)
            # A pod that is blocked may only be waiting for one that is stranded.
            for drained in sorted(drains.values(), key=lambda each: not each.evicted):
                if not self._can_go(drained, state):
                    return state, drained.node
        return state, None

    def _add(self, played: PlayedDrain, name: str) -> bool:
        """Drain one more node, and keep the result only if the node can go."""
        state = played.state.fork()
        state.cordon(name)
        # The workloads that are held back now are the likeliest to fail, so they are tried alone first.
        owners = {
            pod.metadata.controller
            for pod in self._held_pods(state, name)
            if not objection(pod, self._options)
        }
        doubtful = [pod for pod in state.objects.pods_on(name) if pod.metadata.controller in owners]
        if doubtful and self._try_evicting(state, doubtful)[1]:
            return False
        drained = drain_node(state, name, self._options)
        drained.follow(state)
        if not self._can_go(drained, state):
            return False
        drained.state = None
        played.state = state
        played.nodes.append(drained)
        return True

    def _can_go(self, drained: NodeDrain, state: ClusterState) -> bool:
        """Beyond a clean drain, no pod may land on a cordoned node, or be preempted for good."""
        for fate in sorted(drained.fates, key=lambda each: each.verdict not in SEVERITY):
            name, node = fate.pod.full_name, fate.placement.pod.spec.node_name if fate.placement else ""
            if fate.verdict in SEVERITY:
                why = why_of(state, fate, self._explainer)
                said = f" {why.message}" if fate.verdict is DrainVerdict.STRANDED else ""
                text = f"{name} is {fate.verdict.lower()}. {why.explanation}{said}".rstrip()
            elif node and state.objects.node(node).spec.unschedulable:
                text = f"The replacement of {name} lands on the cordoned node {node}."
            elif fate.preempted_by and not fate.placement:
                text = (
                    f"The replacement of {fate.preempted_by.full_name} preempts {name}, which nothing "
                    "replaces."
                )
            else:
                continue
            verdict = fate.verdict if fate.verdict in SEVERITY else DrainVerdict.STRANDED
            self._kept[drained.node] = DrainedNode(node=drained.node, verdict=verdict, explanation=text)
            return False
        return True

    def _without_chance(self, played: PlayedDrain) -> PlayedDrain:
        """Drop nodes until the drain also goes through in other orders and with other ties broken."""
        if self._rehearsal.pods_created(played) > MOST_PODS_VARIED:
            return played
        nodes = [each.node for each in played.nodes]
        while True:
            plays = self._rehearsal.plays(partial(drain_together, nodes=nodes, options=self._options))
            first = next(plays)
            failures = (
                each.node
                for play in chain([first], plays)
                for each in play.nodes
                if not self._can_go(each, play.state)
            )
            if (failed := next(failures, None)) is None:
                return first
            nodes = [each for each in nodes if each != failed]
