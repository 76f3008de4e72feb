"""Pending pods that preempt running pods during a plan.

The scheduler deletes its victims at once, but they take a while to terminate, and the kubelet counts them
until they have. A preemption is therefore played in two parts. When the scheduler decides on it, the pod is
nominated, which keeps other Pending pods from its capacity. Once the node's steps are done, the victims go
and the pod is scheduled again. If growth has taken its capacity by then, it preempts more pods.
"""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from kubeallot.answers.words import listing
from kubeallot.api.pod import RESIZABLE, Pod
from kubeallot.kubelet.node_info import NodeUnits, demand
from kubeallot.scheduler.node_info import priority
from kubeallot.scheduler.results import Decision
from kubeallot.simulation.placement import schedule
from kubeallot.simulation.placement_results import Placement
from kubeallot.simulation.state import ClusterState


class PlannedPreemption(msgspec.Struct):
    pod: Pod
    node: str
    # Pods that were terminating already are not among them.
    victims: list[Pod]
    assumptions: list[str]
    is_caused_by_plan: bool
    # The victims that it needs only because growth took some of its capacity.
    further_victims: list[Pod] = []

    @classmethod
    def of(cls, pod: Pod, decision: Decision, *, is_caused_by_plan: bool) -> "PlannedPreemption":
        node = decision.nominated_node or ""
        return cls(pod, node, list(decision.victims), list(decision.assumptions), is_caused_by_plan)

    def remove_victims(self, state: ClusterState) -> None:
        """A victim that another pod has preempted first is dropped from this one's list."""
        chosen = {each.uid for each in self.victims}
        lower = _lower_than(self.pod, state, self.node)
        self.victims = [each for each in lower if each.uid in chosen]
        for each in lower:
            if each.uid in chosen or each.metadata.deletion_timestamp:
                state.delete(each)

    def schedule_again(self, state: ClusterState) -> Placement:
        placement = schedule(state, nominated(self.pod, self.node), [self.node])
        self.further_victims += placement.victims
        if not placement.pod.spec.node_name:
            state.objects.put_pod(nominated(placement.pod, ""))
        return placement

    @property
    def all_victims(self) -> list[Pod]:
        return [*self.victims, *self.further_victims]

    def sentences(self) -> Iterator[str]:
        if not self.victims:
            yield f"It waits on {self.node} for pods that are terminating."
        elif self.is_caused_by_plan:
            yield f"Once the plan has freed capacity on {self.node}, it preempts {_names(self.victims)}."
        else:
            yield f"With or without the plan, it preempts {_names(self.victims)} on {self.node}."
        if self.further_victims:
            yield f"Growth takes some of that capacity, so it also preempts {_names(self.further_victims)}."
        if self.all_victims:
            yield "Replacements for preempted pods are not played, and may take capacity on other nodes."
        yield from self.assumptions


def nominated(pod: Pod, node: str) -> Pod:
    if pod.status.nominated_node_name == node:
        return pod
    return replace(pod, status=replace(pod.status, nominated_node_name=node))


def preemptible(pod: Pod, state: ClusterState, node: str) -> NodeUnits:
    """Return what the node's pods of a lower priority request. It is empty if there are no such pods.

    This only spares the scheduler the nodes on which preemption cannot help. It decides nothing.
    """
    requests = [demand(each) for each in _lower_than(pod, state, node)]
    return {name: sum(each.get(name, 0) for each in requests) for name in RESIZABLE if requests}


def _lower_than(pod: Pod, state: ClusterState, node: str) -> list[Pod]:
    own = priority(pod)
    return [each for each in state.objects.pods_on(node) if priority(each) < own and not each.has_ended]


def _names(pods: list[Pod]) -> str:
    return listing([each.full_name for each in pods], 5)
