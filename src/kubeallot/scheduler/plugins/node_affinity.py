"""Applies a pod's node selector and node affinity, and the affinity that the profile adds to every pod."""

from collections.abc import Collection

from kubeallot.api import affinity
from kubeallot.api.codec import to_json
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import NodeSelector, NodeSelectorTerm
from kubeallot.scheduler.cache import Cache
from kubeallot.scheduler.framework import SKIP, Plugin, PluginStatus, normalised, unresolvable
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet, add

_NO_MATCH = unresolvable("node(s) didn't match Pod's node affinity/selector")
_NO_MATCH_OF_PROFILE = unresolvable("node(s) didn't match scheduler-enforced node affinity")
_CONFLICT = unresolvable("pod affinity terms conflict")
_NO_AFFINITY = affinity.NodeAffinity()


def _affinity_of(pod: Pod) -> affinity.NodeAffinity:
    return (pod.spec.affinity and pod.spec.affinity.node_affinity) or _NO_AFFINITY


def _matching(selector: NodeSelector | NodeSelectorTerm, cache: Cache) -> NodeSet:
    key = type(selector), to_json(selector)
    return cache.remember_of_nodes(key, lambda info: selector.matches(info.name, info.labels)).get(True, 0)


def selected_nodes(pod: Pod, cache: Cache) -> NodeSet:
    """Return the nodes that the pod's node selector and required node affinity allow."""
    spec = pod.spec
    required = _affinity_of(pod).required_during_scheduling_ignored_during_execution
    if required is None and not spec.node_selector:
        return cache.nodes
    key = selected_nodes, to_json((spec.node_selector, required))
    return cache.remember_of_nodes(key, lambda info: spec.selects_node(info.name, info.labels)).get(True, 0)


def _named_nodes(required: NodeSelector) -> set[str] | None:
    """Return the nodes that the terms name, or None unless every term names some."""
    names: set[str] = set()
    for term in required.node_selector_terms:
        named = [
            set(each.values)
            for each in term.match_fields
            if (each.key, each.operator) == ("metadata.name", "In")
        ]
        if not named:
            return None
        names |= set.intersection(*named)
    return names if required.node_selector_terms else None


class NodeAffinityPlugin(Plugin):
    name = "NodeAffinity"

    def pre_filter(self) -> PluginStatus | None:
        self._affinities = self.context.profile.node_affinity.added_affinity, _affinity_of(self.pod)
        self._enforced, required = (
            each.required_during_scheduling_ignored_during_execution for each in self._affinities
        )
        if not (required or self._enforced or self.pod.spec.node_selector):
            return SKIP
        self._names = _named_nodes(required) if required else None
        return _CONFLICT if self._names == set() else None

    def node_names(self) -> Collection[str] | None:
        return self._names

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        if self._enforced and not self._enforced.matches(info.name, info.labels):
            return _NO_MATCH_OF_PROFILE
        return None if self.pod.spec.selects_node(info.name, info.labels) else _NO_MATCH

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        cache = self.context.cache
        allowed = _matching(self._enforced, cache) if self._enforced else nodes
        return {_NO_MATCH_OF_PROFILE: nodes & ~allowed, _NO_MATCH: allowed & ~selected_nodes(self.pod, cache)}

    def score(self, feasible: NodeSet) -> Groups[int]:
        scores = {0: feasible}
        for each in self._affinities:
            for term in each.preferred_during_scheduling_ignored_during_execution:
                scores = add(scores, {term.weight: _matching(term.preference, self.context.cache)})
        return normalised(scores) if any(scores) else {}
