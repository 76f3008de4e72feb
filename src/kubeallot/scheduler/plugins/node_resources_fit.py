"""Keeps a pod off nodes that lack the resources that it requests, and scores nodes by how full they are."""

from functools import cached_property, partial
from operator import neg

from msgspec.structs import asdict, replace

from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.dra.extended_resources import is_left_to_dra
from kubeallot.kubelet.node_info import PODS, demand
from kubeallot.kubelet.predicates import Shortage
from kubeallot.scheduler.extended_resources import scored_by_devices, served_by_dra, with_device_counts
from kubeallot.scheduler.framework import MAX_SCORE, Code, Figures, Plugin, PluginStatus
from kubeallot.scheduler.node_info import NodeInfo, non_zero_requests
from kubeallot.scheduler.node_sets import Groups, NodeSet, add, regroup, union, within
from kubeallot.scheduler.profile import ScoringStrategy, on_shape
from kubeallot.scheduler.resource_scoring import (
    EPHEMERAL_STORAGE,
    ScoredResource,
    largest_share,
    mean_share,
    scored_resources,
    without_pod,
)

# Upstream lists the rest in a map's random order; here they go by name.
_LISTED_FIRST = {PODS: 0, CPU: 1, MEMORY: 2, EPHEMERAL_STORAGE: 3}
_MOST_COMPARED = 500
# A spacious node has at least this much of each scored resource free.
_SPACIOUS_PERCENT = 10


def _score(strategy: ScoringStrategy, resources: tuple[ScoredResource, ...], info: NodeInfo) -> int:
    """Return the weighted mean of the resources' scores, over the resources that the node has."""
    allocatable, non_zero, kind = info.allocatable, info.non_zero_requested, strategy.type
    total = weights = 0
    for name, weight, amount in resources:
        if not (capacity := allocatable.get(name)):
            continue
        requested = amount + (non_zero[name] if name in non_zero else info.requested.get(name, 0))
        if requested > capacity:
            requested = capacity
        if kind == "LeastAllocated":
            score = (capacity - requested) * MAX_SCORE // capacity
        elif kind == "MostAllocated":
            score = requested * MAX_SCORE // capacity
        else:
            score = on_shape(strategy.requested_to_capacity_ratio.shape, requested * 100 // capacity)
            if not score:
                # A shape leaves a resource that scores 0 out of the mean.
                continue
        total += score * weight
        weights += weight
    if not weights:
        return 0
    return int(total / weights + 0.5) if kind == "RequestedToCapacityRatio" else total // weights


def _is_spacious(resources: tuple[ScoredResource, ...], info: NodeInfo) -> bool:
    requested = info.requested | info.non_zero_requested
    return all(
        100 * requested.get(name, 0) <= (100 - _SPACIOUS_PERCENT) * info.allocatable.get(name, 0)
        for name, _, _ in resources
    )


def _free(resource: str, info: NodeInfo) -> int:
    """Return the largest power of two that the node has free, or 0."""
    free = info.allocatable.get(resource, 0) - info.requested.get(resource, 0)
    return 1 << free.bit_length() - 1 if free > 0 else 0


class NodeResourcesFit(Plugin):
    name = "NodeResourcesFit"

    def pre_filter(self) -> PluginStatus | None:
        asked = {**demand(self.pod), PODS: 1}
        order = sorted(asked, key=lambda each: (_LISTED_FIRST.get(each, len(_LISTED_FIRST)), each))
        self._asked = tuple(
            (each, asked[each]) for each in order if asked[each] > 0 and not self._ignores(each)
        )
        self._served_by_dra = served_by_dra(self.pod, self.context)
        return None

    def _is_left_to_dra(self, resource: str, info: NodeInfo) -> bool:
        return resource in self._served_by_dra and is_left_to_dra(resource, info.node, self.context.release)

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
            and not self._is_left_to_dra(resource, info)
        ]

    def closest(self, nodes: NodeSet, most: int) -> list[str]:
        """Return the nodes that lack the smallest share of the pod's requests, the closest first.

        Among very many nodes, only those that have the most free of some resource are compared.
        """
        cache = self.context.cache
        if nodes.bit_count() > _MOST_COMPARED:
            nodes = union(self._with_most_free(resource, nodes, most) for resource, _ in self._asked)

        def lack(info: NodeInfo) -> tuple[float, str]:
            return sum(each.missing / each.requested for each in self.shortages(info)), info.name

        return [info.name for info in sorted(cache.infos(nodes), key=lack)[:most]]

    def _with_most_free(self, resource: str, nodes: NodeSet, count: int) -> NodeSet:
        by_free = self.context.cache.remember(
            (self.name, "exactly free", resource),
            nodes,
            lambda info: info.allocatable.get(resource, 0) - info.requested.get(resource, 0),
        )
        chosen = 0
        for free in sorted(by_free, reverse=True):
            group = by_free[free] & nodes
            while group:
                if chosen.bit_count() == count:
                    return chosen
                first = group & -group
                chosen, group = chosen | first, group ^ first
        return chosen

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        if not (short := self.shortages(info)):
            return None
        is_too_small = any(each.requested > each.capacity and each.resource != PODS for each in short)
        reasons = (
            "Too many pods" if each.resource == PODS else f"Insufficient {each.resource}" for each in short
        )
        return PluginStatus(Code.UNRESOLVABLE if is_too_small else Code.UNSCHEDULABLE, tuple(reasons))

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        cache, key = self.context.cache, (self.name, self._asked, self._served_by_dra)
        if not cache.is_in_demand(self.name, key):
            nodes &= ~self._with_plenty(nodes)
        return cache.remember(key, nodes, self.filter)

    def _with_plenty(self, nodes: NodeSet) -> NodeSet:
        """Return nodes that are sure to fit the pod, going by groups that serve pods of every size."""
        cache = self.context.cache
        for resource, amount in self._asked:
            free = cache.remember((_free, resource), nodes, partial(_free, resource))
            nodes &= ~union([group for at_least, group in free.items() if at_least < amount])
        return nodes

    def figures(self, info: NodeInfo) -> Figures:
        """The message lists every resource that is short. The figures are those of the first."""
        return asdict(self.shortages(info)[0])

    @cached_property
    def _resources(self) -> tuple[ScoredResource, ...]:
        # Upstream scores the containers' requests here, even where the pod has requests of its own.
        containers = Pod(spec=replace(self.pod.spec, resources=None))
        requests = demand(containers)
        requests[CPU], requests[MEMORY] = non_zero_requests(containers, requests, self.context.release)
        return scored_resources(self.context.profile.node_resources_fit.scoring_strategy.resources, requests)

    def _scores(self, resources: tuple[ScoredResource, ...], nodes: NodeSet) -> Groups[int]:
        strategy = self.context.profile.node_resources_fit.scoring_strategy
        return self.context.cache.remember((strategy, resources), nodes, partial(_score, strategy, resources))

    @property
    def _scored_by_devices(self) -> list[str]:
        return scored_by_devices(self.pod, self.context, self._resources)

    def _score_with_devices(self, info: NodeInfo) -> int:
        strategy = self.context.profile.node_resources_fit.scoring_strategy
        return _score(
            strategy, self._resources, with_device_counts(info, self._scored_by_devices, self.context)
        )

    def score(self, feasible: NodeSet) -> Groups[int]:
        if self._scored_by_devices:
            return self.context.cache.group(feasible, self._score_with_devices)
        return self._scores(self._resources, feasible)

    def score_ceilings(self, feasible: NodeSet) -> Groups[int] | None:
        if self._scored_by_devices:
            return None
        strategy = self.context.profile.node_resources_fit.scoring_strategy.type
        if strategy == "RequestedToCapacityRatio" or self.context.cache.is_in_demand(_score, self._resources):
            return None
        cache, empty = self.context.cache, without_pod(self._resources)
        before = self._scores(empty, feasible)
        if strategy == "MostAllocated":
            return add(before, largest_share(self._resources, cache))
        # The pod lowers the score by its share, except where a resource's score would stop at 0.
        spacious = cache.remember((_is_spacious, empty), feasible, partial(_is_spacious, empty)).get(True, 0)
        losses = within(mean_share(self._resources, cache, most=_SPACIOUS_PERCENT), spacious)
        return add(before, regroup(losses, neg))
