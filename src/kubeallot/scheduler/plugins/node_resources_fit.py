"""Keeps a pod off nodes that lack the resources that it requests, and scores nodes by how full they are."""

from msgspec.structs import asdict, replace

from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.kubelet.node_info import PODS, demand
from kubeallot.kubelet.predicates import Shortage
from kubeallot.scheduler.framework import MAX_SCORE, Code, Figures, Plugin, Status
from kubeallot.scheduler.node_info import NodeInfo, non_zero_requests
from kubeallot.scheduler.node_sets import Groups, NodeSet
from kubeallot.scheduler.profile import on_shape
from kubeallot.scheduler.resource_scoring import EPHEMERAL_STORAGE, scored_resources

# Upstream lists the rest in a map's random order; here they go by name.
_LISTED_FIRST = {PODS: 0, CPU: 1, MEMORY: 2, EPHEMERAL_STORAGE: 3}


class NodeResourcesFit(Plugin):
    name = "NodeResourcesFit"

    def pre_filter(self) -> Status | None:
        asked = {**demand(self.pod), PODS: 1}
        order = sorted(asked, key=lambda each: (_LISTED_FIRST.get(each, len(_LISTED_FIRST)), each))
        self._asked = tuple(
            (each, asked[each]) for each in order if asked[each] > 0 and not self._ignores(each)
        )
        return None

    def _ignores(self, resource: str) -> bool:
        """Only an extended resource can be ignored."""
        if "/" not in resource or "kubernetes.io/" in resource:
            return False
        arguments = self.context.profile.node_resources_fit
        return (
            resource in arguments.ignored_resources
            or resource.split("/")[0] in arguments.ignored_resource_groups
        )

    def shortages(self, info: NodeInfo) -> list[Shortage]:
        allocatable, requested = info.allocatable, info.requested
        return [
            Shortage(resource, amount, requested.get(resource, 0), allocatable.get(resource, 0))
            for resource, amount in self._asked
            if amount > allocatable.get(resource, 0) - requested.get(resource, 0)
        ]

    def filter(self, info: NodeInfo) -> Status | None:
        if not (short := self.shortages(info)):
            return None
        is_too_small = any(each.requested > each.capacity and each.resource != PODS for each in short)
        reasons = (
            "Too many pods" if each.resource == PODS else f"Insufficient {each.resource}" for each in short
        )
        return Status(Code.UNRESOLVABLE if is_too_small else Code.UNSCHEDULABLE, tuple(reasons))

    def filter_all(self, nodes: NodeSet) -> Groups[Status | None]:
        return self.context.cache.remember((self.name, self._asked), nodes, self.filter)

    def figures(self, info: NodeInfo) -> Figures:
        """The message lists every resource that is short. The figures are those of the first."""
        return asdict(self.shortages(info)[0])

    def score(self, feasible: NodeSet) -> Groups[int]:
        release = self.context.release
        self._strategy = self.context.profile.node_resources_fit.scoring_strategy
        # Upstream scores the containers' requests here, even where the pod has requests of its own.
        containers = Pod(spec=replace(self.pod.spec, resources=None))
        requests = demand(containers)
        requests[CPU], requests[MEMORY] = non_zero_requests(containers, requests, release)
        self._resources = scored_resources(self._strategy.resources, requests)
        return self.context.cache.remember((self._strategy, self._resources), feasible, self._score)

    def _score(self, info: NodeInfo) -> int:
        """Return the weighted mean of the resources' scores, over the resources that the node has."""
        strategy = self._strategy.type
        total = weights = 0
        for name, weight, amount in self._resources:
            if not (capacity := info.allocatable.get(name)):
                continue
            before = info.non_zero_requested.get(name) or info.requested.get(name, 0)
            requested = min(before + amount, capacity)
            if strategy == "LeastAllocated":
                score = (capacity - requested) * MAX_SCORE // capacity
            elif strategy == "MostAllocated":
                score = requested * MAX_SCORE // capacity
            elif not (
                score := on_shape(
                    self._strategy.requested_to_capacity_ratio.shape, requested * 100 // capacity
                )
            ):
                # A shape leaves a resource that scores 0 out of the mean.
                continue
            total += score * weight
            weights += weight
        if not weights:
            return 0
        return int(total / weights + 0.5) if strategy == "RequestedToCapacityRatio" else total // weights
