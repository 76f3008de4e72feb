"""The scheduler's interface: a cache that follows the cluster, and the questions that can be put to it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kubeallot.api.node import Node
from kubeallot.api.pod import DEFAULT_SCHEDULER, Pod
from kubeallot.api.release import Release
from kubeallot.api.store import ObjectStore
from kubeallot.kubelet.node_info import NodeUnits
from kubeallot.kubelet.predicates import Shortage
from kubeallot.scheduler.affinity_terms import RunningTerms
from kubeallot.scheduler.cache import Cache
from kubeallot.scheduler.config import SchedulerConfig
from kubeallot.scheduler.cycle import SMALLEST_SAMPLE, Cycle
from kubeallot.scheduler.framework import Context, Plugin
from kubeallot.scheduler.node_sets import NodeSet, union
from kubeallot.scheduler.nominees import nominees_ahead_of
from kubeallot.scheduler.plugins.dynamic_resources import DynamicResources
from kubeallot.scheduler.plugins.node_resources_fit import NodeResourcesFit
from kubeallot.scheduler.plugins.pod_topology_spread import PodTopologySpread
from kubeallot.scheduler.pod_selection import PodsByNamespace
from kubeallot.scheduler.profile import FILTER, Profile
from kubeallot.scheduler.registry import PLUGINS
from kubeallot.scheduler.results import Decision, NodeFit
from kubeallot.scheduler.scoring import total_scores

if TYPE_CHECKING:
    from kubeallot.dra.cluster_devices import ClusterDevices

__all__ = ["Decision", "NodeFit", "Scheduler"]

_STOCK = SchedulerConfig()
_RESERVING = [kind for kind in PLUGINS if kind.reserve is not Plugin.reserve]


class Scheduler:
    """`nodes` and `pods_on` describe a snapshot that never changes. `pods_on("")` gives the unbound pods.

    Their owner may change `objects` and what `devices` returns at any time. In every question, a pod that is
    already in the cache is not its own neighbour, and names of nodes that do not exist are ignored.
    """

    def __init__(
        self,
        release: Release,
        nodes: Mapping[str, Node],
        pods_on: Callable[[str], Sequence[Pod]],
        objects: ObjectStore,
        devices: Callable[[], ClusterDevices],
        config: SchedulerConfig | None = None,
        had_pod: Callable[[str], bool] | None = None,
    ) -> None:
        self._release = release
        self._profiles = (config or _STOCK).profiles
        self._cache = Cache(release, nodes, pods_on, had_pod)
        self._objects = objects
        self._devices = devices

    def fork(self, objects: ObjectStore, devices: Callable[[], ClusterDevices]) -> Scheduler:
        """Return an equal scheduler. From now on, a change to either leaves the other as it is."""
        twin = copy(self)
        twin._cache, twin._objects, twin._devices = self._cache.fork(), objects, devices
        return twin

    def prepare(self) -> None:
        """Work out now what scheduling among all nodes needs. That is quicker than doing it bit by bit."""
        self._cache.prepare(PodsByNamespace, RunningTerms)

    def put_node(self, node: Node) -> None:
        self._cache.put_node(node)

    def remove_node(self, name: str) -> None:
        """Its pods stay bound to it, and count again if the node comes back."""
        self._cache.remove_node(name)

    def put_pod(self, pod: Pod) -> None:
        """Add a pod in any state, in place of the one with the same UID."""
        self._cache.put_pod(pod)

    def put_pods(self, node: str, pods: Sequence[Pod]) -> None:
        """Do the same for several pods that are bound to this node."""
        self._cache.put_pods(node, pods)

    def remove_pod(self, pod: Pod) -> None:
        self._cache.remove_pod(pod)

    def filter(self, pod: Pod, nodes: Iterable[str]) -> dict[str, NodeFit]:
        """Say for each node which plugins refuse it, and why."""
        cycle = Cycle(pod, self._context(pod))
        return {info.name: cycle.explain(info) for info in map(cycle.context.cache.info, nodes) if info}

    def refused_nodes(self, pod: Pod, most: int) -> dict[str, tuple[int, list[str]]]:
        """Group the nodes that do not pass by their first refusal, as the scheduler's message does.

        For each group it returns the number of nodes, and the names of up to `most` that lack the least.
        """
        cycle = Cycle(pod, self._context(pod))
        fit = cycle.plugins[NodeResourcesFit.name]
        assert isinstance(fit, NodeResourcesFit)
        groups: dict[str, NodeSet] = {}
        for status, nodes in cycle.refusals(cycle.context.cache.nodes).items():
            groups[status.message] = groups.get(status.message, 0) | nodes
        return {message: (nodes.bit_count(), fit.closest(nodes, most)) for message, nodes in groups.items()}

    def shortages(self, pod: Pod, node: str) -> list[Shortage]:
        """Return the resources that the node lacks, in the order of the scheduler's message."""
        context = self._context(pod)
        info = context.cache.info(node)
        if info is None:
            return []
        plugin = NodeResourcesFit(pod, context)
        plugin.pre_filter()
        return plugin.shortages(info.suppose(added=nominees_ahead_of(pod, context).get(node, ())))

    def requested(self, node: str) -> NodeUnits:
        """Return what the pods that are bound to the node request in all, with their number under `pods`."""
        info = self._cache.info(node)
        return {resource: amount for resource, amount in info.requested.items() if amount} if info else {}

    def schedule(self, pod: Pod, nodes: Collection[str] | None = None, *, preempt: bool = True) -> Decision:
        """Decide where the pod goes, and change nothing. `nodes` are the only candidates, if given."""
        context = self._context(pod)
        return Cycle(pod, context).decide(_candidates(context.cache, nodes), preempt=preempt)

    def scores(self, pod: Pod, nodes: Collection[str] | None = None) -> dict[str, int]:
        """Return the total score of each feasible node."""
        cycle = Cycle(pod, self._context(pod))
        cache = cycle.context.cache
        candidates = _candidates(cache, nodes)
        feasible = candidates & ~union(cycle.refusals(candidates).values())
        totals = total_scores(cycle.scoring, feasible) if feasible else {}
        return dict(sorted((name, total) for total, group in totals.items() for name in cache.names(group)))

    def reserve(self, pod: Pod, decision: Decision) -> Pod:
        """Carry out a decision that chose a node: take the volumes and devices, and return the bound pod."""
        context = self._context(pod)
        info = context.cache.info(decision.node or "")
        if info is None:
            raise ValueError(f"the decision for {pod.full_name} names no node of this cluster")
        for kind in _RESERVING:
            if kind.name not in context.profile.plugins[FILTER]:
                continue
            # The decision has the devices already, unless another pod has taken from their pools since.
            if (
                kind is DynamicResources
                and decision.devices.claims
                and self._devices().hold(pod, decision.devices)
            ):
                continue
            plugin = kind(pod, context)
            if plugin.pre_filter() is None:
                plugin.reserve(info)
        bound = Pod(
            pod.metadata, replace(pod.spec, node_name=info.name), replace(pod.status, nominated_node_name="")
        )
        self._cache.put_pod(bound)
        return bound

    def assumptions(self, pod: Pod, *, with_scores: bool = True) -> list[str]:
        """Say what the input cannot settle for this pod, on whichever node it lands.

        Without `with_scores`, leave out what bears only on the choice among feasible nodes.
        """
        context = self._context(pod)
        found = list(context.profile.assumptions)
        name = pod.spec.scheduler_name or DEFAULT_SCHEDULER
        if name not in self._profiles:
            found.append(f"The scheduler {name} is taken to place pods as the default one does.")
        nodes = self._cache.nodes.bit_count()
        sample = _sample_size(nodes, context.profile)
        if with_scores and sample < nodes:
            found.append(
                f"All {nodes} nodes are scored. The real scheduler scores only the first {sample} feasible "
                "nodes that it finds, so it may choose another one."
            )
        cycle = Cycle(pod, context)
        for plugin in cycle.plugins.values():
            if not with_scores and isinstance(plugin, PodTopologySpread) and plugin not in cycle.filters:
                continue
            if any(plugin.name in enabled for enabled in context.profile.plugins.values()):
                found += plugin.assumptions()
        return list(dict.fromkeys(found))

    def _context(self, pod: Pod) -> Context:
        profile = (
            self._profiles.get(pod.spec.scheduler_name or DEFAULT_SCHEDULER)
            or _STOCK.profiles[DEFAULT_SCHEDULER]
        )
        return Context(
            self._release,
            profile,
            self._cache.without(pod),
            self._objects,
            self._devices,
            self._profiles.keys(),
        )


def _candidates(cache: Cache, nodes: Collection[str] | None) -> NodeSet:
    return cache.nodes if nodes is None else cache.named(nodes)


def _sample_size(nodes: int, profile: Profile) -> int:
    """By default the share falls from half of the nodes to a twentieth as the cluster grows."""
    percentage = profile.percentage_of_nodes_to_score or max(5, 50 - nodes // 125)
    return max(SMALLEST_SAMPLE, nodes * percentage // 100)
