"""The scheduler's interface: a cache that follows the cluster, and the questions that can be put to it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.node import Node
from kubeallot.api.pod import UNSCHEDULABLE, Pod
from kubeallot.api.release import Release
from kubeallot.api.store import ObjectStore
from kubeallot.dra.cluster_devices import ClusterDevices
from kubeallot.kubelet.node_info import NodeUnits
from kubeallot.kubelet.predicates import Shortage
from kubeallot.scheduler.cache import Cache
from kubeallot.scheduler.config import Profile, SchedulerConfig
from kubeallot.scheduler.framework import SKIP, Code, Context, Plugin, Status
from kubeallot.scheduler.plugins.dynamic_resources import DynamicResources
from kubeallot.scheduler.plugins.node_resources_fit import NodeResourcesFit
from kubeallot.scheduler.registry import PLUGINS
from kubeallot.scheduler.results import NO_DEVICES, Decision, NodeFit


class Scheduler:
    def __init__(
        self,
        release: Release,
        nodes: Mapping[str, Node],
        pods_on: Callable[[str], Sequence[Pod]],
        objects: ObjectStore,
        devices: Callable[[], ClusterDevices],
        config: SchedulerConfig | None = None,
    ) -> None:
        self._context = Context(release, Profile(), Cache(release, nodes, pods_on), objects, devices)

    def fork(self, objects: ObjectStore, devices: Callable[[], ClusterDevices]) -> "Scheduler":
        twin = Scheduler.__new__(Scheduler)
        twin._context = self._context._replace(
            cache=self._context.cache.fork(), objects=objects, devices=devices
        )
        return twin

    def put_node(self, node: Node) -> None:
        self._context.cache.put_node(node)

    def remove_node(self, name: str) -> None:
        self._context.cache.remove_node(name)

    def put_pod(self, pod: Pod) -> None:
        self._context.cache.put_pod(pod)

    def remove_pod(self, pod: Pod) -> None:
        self._context.cache.remove_pod(pod)

    def _plugins(self, pod: Pod) -> list[tuple[Plugin, Status | None]]:
        context = self._context._replace(cache=self._context.cache.without(pod))
        return [(plugin, plugin.pre_filter()) for plugin in (kind(pod, context) for kind in PLUGINS)]

    def filter(self, pod: Pod, nodes: Iterable[str]) -> dict[str, NodeFit]:
        plugins = self._plugins(pod)
        cache = plugins[0][0].context.cache
        fits = {}
        for info in filter(None, map(cache.info, nodes)):
            refusals: list[Refusal] = []
            devices = NO_DEVICES
            for plugin, status in plugins:
                if isinstance(plugin, DynamicResources):
                    if refusals:
                        continue
                    devices = plugin.fit(info)
                if status is not SKIP and (status := status or plugin.filter(info)):
                    opening = f'running "{plugin.name}" filter plugin: ' * (status.code is Code.ERROR)
                    figures = {"filter": plugin.name, **plugin.figures(info)}
                    refusals.append(Refusal(UNSCHEDULABLE, opening + status.message, figures))
            fits[info.name] = NodeFit(tuple(refusals), devices)
        return fits

    def shortages(self, pod: Pod, node: str) -> list[Shortage]:
        plugin = NodeResourcesFit(pod, self._context)
        plugin.pre_filter()
        info = self._context.cache.without(pod).info(node)
        return plugin.shortages(info) if info else []

    def requested(self, node: str) -> NodeUnits:
        info = self._context.cache.info(node)
        return dict(info.requested) if info else {}

    def schedule(self, pod: Pod, nodes: Collection[str] | None = None, *, preempt: bool = True) -> Decision:
        cache = self._context.cache
        fits = self.filter(pod, cache.names(cache.nodes if nodes is None else cache.named(nodes)))
        if feasible := [name for name, fit in fits.items() if not fit.refusal]:
            return Decision(feasible[0], devices=fits[feasible[0]].devices)
        reasons = Counter(part for fit in fits.values() for part in fit.filters[0].message.split(", "))
        listed = ", ".join(sorted(f"{count} {reason}" for reason, count in reasons.items()))
        return Decision(message=f"0/{len(fits)} nodes are available: {listed}.")

    def scores(self, pod: Pod, nodes: Collection[str] | None = None) -> dict[str, int]:
        cache = self._context.cache
        fits = self.filter(pod, cache.names(cache.nodes) if nodes is None else nodes)
        return {name: 0 for name, fit in fits.items() if not fit.refusal}

    def reserve(self, pod: Pod, decision: Decision) -> Pod:
        info = self._context.cache.info(decision.node or "")
        assert info is not None
        for plugin, status in self._plugins(pod):
            if status is None:
                plugin.reserve(info)
        bound = replace(pod, spec=replace(pod.spec, node_name=info.name))
        self.put_pod(bound)
        return bound

    def assumptions(self, pod: Pod) -> list[str]:
        return [line for plugin, _ in self._plugins(pod) for line in plugin.assumptions()]
