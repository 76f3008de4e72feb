"""Pending pods in groups of equal replicas, with quick tests of which nodes are worth asking about."""

from collections.abc import Callable, Collection
from functools import cached_property

from msgspec.structs import replace

from kubeallot.api.pod import RESIZABLE, Container, Pod, Resources
from kubeallot.kubelet.node_info import NodeUnits, demand
from kubeallot.questions.plan.preemptions import nominated, preemptible
from kubeallot.scheduler.scheduler import Scheduler
from kubeallot.simulation.state import ClusterState


class EqualPods:
    """Pending pods that the scheduler cannot tell apart, in the order of its queue."""

    def __init__(self, pod: Pod, scheduler: Scheduler) -> None:
        self.pods = [pod]
        self.requests = demand(pod)
        self.may_preempt = pod.spec.preemption_policy != "Never"
        # The nodes on which the plan may free enough for such a pod only together with a preemption.
        self.preemption_nodes: list[str] = []
        self._scheduler = scheduler

    @cached_property
    def _unsized(self) -> Pod:
        return nominated(_without_cpu_and_memory(self.pods[0]), "")

    @cached_property
    def suitable_nodes(self) -> Collection[str]:
        """The nodes that would take such a pod if they had enough CPU and memory free."""
        return self._scheduler.scores(self._unsized).keys()

    def suits_after_preemption(self, node: str) -> bool:
        """A victim may also stand in the way by its devices, its ports or its labels."""
        return node in self.suitable_nodes or bool(self._scheduler.schedule(self._unsized, [node]).victims)

    def fits_in(self, free: NodeUnits) -> bool:
        return all(self.requests.get(name, 0) <= max(free[name], 0) for name in RESIZABLE)


def fit_with_victims(state: ClusterState, node: str, free: NodeUnits) -> Callable[[EqualPods], bool]:
    """Return a test of whether a pod's CPU and memory would fit without all pods of a lower priority."""
    by_priority: dict[int | None, NodeUnits] = {}

    def fits(replicas: EqualPods) -> bool:
        pod = replicas.pods[0]
        if not replicas.may_preempt:
            return False
        if pod.spec.priority not in by_priority:
            by_priority[pod.spec.priority] = preemptible(pod, state, node)
        more = by_priority[pod.spec.priority]
        return bool(more) and replicas.fits_in({name: free[name] + more[name] for name in RESIZABLE})

    return fits


def are_alike(one: Pod, other: Pod) -> bool:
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
