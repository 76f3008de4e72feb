"""Spreads pods over topology domains, by the pod's own constraints or else by the profile's default ones."""

from collections.abc import Iterator
from functools import cached_property
from math import floor, log

from kubeallot.api.affinity import TopologySpreadConstraint
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.scheduler.default_selector import default_selector
from kubeallot.scheduler.framework import (
    MAX_SCORE,
    SKIP,
    Context,
    Figures,
    Plugin,
    PluginStatus,
    unresolvable,
    unschedulable,
)
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet, add, regroup, union, within
from kubeallot.scheduler.plugins.node_affinity import selected_nodes
from kubeallot.scheduler.plugins.taint_toleration import TaintToleration
from kubeallot.scheduler.pod_selection import PodSelection
from kubeallot.scheduler.topology import HOSTNAME, ZONE, Topology, number_at

_HARD, _SOFT = "DoNotSchedule", "ScheduleAnyway"
_SYSTEM_DEFAULTS = (TopologySpreadConstraint(3, HOSTNAME, _SOFT), TopologySpreadConstraint(5, ZONE, _SOFT))
_TOO_SKEWED = unschedulable("node(s) didn't match pod topology spread constraints")
_NO_LABEL = unresolvable(f"{_TOO_SKEWED.message} (missing required label)")


class _Constraint:
    """One constraint of the pod, with the pods that it counts."""

    def __init__(
        self, written: TopologySpreadConstraint, selector: LabelSelector | None, pod: Pod, context: Context
    ) -> None:
        cache = context.cache
        self.written = written
        self.topology = Topology(cache, written.topology_key)
        self.selection = PodSelection(selector, frozenset((pod.namespace,)))
        # An empty selector matches the pod itself, yet upstream counts no pods for it.
        counts_pods = selector is not None and not selector.is_empty
        self.counts = self.selection.counts(cache, with_terminating=False) if counts_pods else {}
        # The nodes whose pods count, and whose domains take part.
        self.eligible = (
            cache.nodes if written.node_affinity_policy == "Ignore" else selected_nodes(pod, cache)
        )
        if written.node_taints_policy == "Honor":
            taints = TaintToleration(pod, context)
            taints.pre_filter()
            self.eligible &= taints.filter_all(cache.nodes).get(None, 0)


class _HardConstraint:
    """A constraint that filters. `labelled` are the nodes that have the keys of all such constraints."""

    def __init__(self, constraint: _Constraint, labelled: NodeSet, pod: Pod) -> None:
        self.max_skew = constraint.written.max_skew
        self.topology = topology = constraint.topology
        self._selection = constraint.selection
        self._eligible = constraint.eligible & labelled
        self._own = int(constraint.selection.has(pod))
        # Every node that has the key, by the number of matching pods in its domain.
        self._totals = add({0: topology.nodes}, topology.totals(within(constraint.counts, self._eligible)))
        self._has_enough_domains = topology.count(self._eligible) >= (constraint.written.min_domains or 1)

    def _lowest_total(self, nodes: NodeSet, default: int) -> int:
        return min(within(self._totals, nodes), default=default) if self._has_enough_domains else 0

    def skew_on(self, info: NodeInfo) -> int:
        """Return the skew that the pod would cause on a node that has the key."""
        total = number_at(self._totals, info)
        if not self._eligible >> info.position & 1:
            return total + self._own - self._lowest_total(self._eligible, 0)
        total += self._selection.change_on(info)
        lowest = self._lowest_total(self._eligible & ~self.topology.peers(info), total)
        return total + self._own - (min(lowest, total) if self._has_enough_domains else 0)

    def too_skewed(self) -> NodeSet:
        highest = self._lowest_total(self._eligible, 0) + self.max_skew - self._own
        return union(nodes for total, nodes in self._totals.items() if total > highest)


class PodTopologySpread(Plugin):
    name = "PodTopologySpread"

    @property
    def _uses_system_defaults(self) -> bool:
        is_system = self.context.profile.pod_topology_spread.defaulting_type == "System"
        return is_system and not self.pod.spec.topology_spread_constraints

    @property
    def _defaults(self) -> tuple[TopologySpreadConstraint, ...]:
        return (
            _SYSTEM_DEFAULTS
            if self._uses_system_defaults
            else self.context.profile.pod_topology_spread.default_constraints
        )

    @cached_property
    def _default_selector(self) -> tuple[LabelSelector, str]:
        return default_selector(self.pod, self.context.objects)

    def _constraints(self, when_unsatisfiable: str) -> list[_Constraint]:
        pod = self.pod
        own = pod.spec.topology_spread_constraints
        found = []
        for each in own or self._defaults:
            if each.when_unsatisfiable != when_unsatisfiable:
                continue
            selector = each.label_selector
            if not own:
                selector = self._default_selector[0]
                if selector.is_empty:
                    return []
            elif selector:
                selector = selector.with_label_keys(each.match_label_keys, "In", pod.metadata.labels)
            found.append(_Constraint(each, selector, pod, self.context))
        return found

    def _labelled(self, constraints: list[_Constraint]) -> NodeSet:
        nodes = self.context.cache.nodes
        for each in constraints:
            nodes &= each.topology.nodes
        return nodes

    def pre_filter(self) -> PluginStatus | None:
        constraints = self._constraints(_HARD)
        labelled = self._labelled(constraints)
        self._hard = [_HardConstraint(each, labelled, self.pod) for each in constraints]
        return None if constraints else SKIP

    def _first_broken(self, info: NodeInfo) -> _HardConstraint | None:
        for each in self._hard:
            if each.topology.key not in info.labels or each.skew_on(info) > each.max_skew:
                return each
        return None

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        if broken := self._first_broken(info):
            return _TOO_SKEWED if broken.topology.key in info.labels else _NO_LABEL
        return None

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        unlabelled = skewed = 0
        for each in self._hard:
            unlabelled |= nodes & ~each.topology.nodes
            skewed |= nodes & each.too_skewed()
            nodes &= ~(unlabelled | skewed)
        return {_NO_LABEL: unlabelled, _TOO_SKEWED: skewed}

    def figures(self, info: NodeInfo) -> Figures:
        broken = self._first_broken(info)
        if broken is None:
            return {}
        key = broken.topology.key
        if key not in info.labels:
            return {"topologyKey": key}
        return {
            "topologyKey": key,
            "domain": info.labels[key],
            "skew": broken.skew_on(info),
            "maxSkew": broken.max_skew,
        }

    def score(self, feasible: NodeSet) -> Groups[int]:
        constraints = self._constraints(_SOFT)
        if not constraints:
            return {}
        # A node that lacks one of the keys scores 0, except under the system's defaults.
        labelled = self.context.cache.nodes if self._uses_system_defaults else self._labelled(constraints)
        scored = feasible & labelled
        if not scored:
            return {}
        crowding = {0.0: scored}
        for each in constraints:
            crowding = add(crowding, self._crowding(each, scored, labelled))
        rounded = regroup(crowding, lambda value: floor(value + 0.5))
        lowest, highest = min(rounded), max(rounded)
        return regroup(
            rounded, lambda value: MAX_SCORE * (highest + lowest - value) // highest if highest else MAX_SCORE
        )

    def _crowding(self, constraint: _Constraint, scored: NodeSet, labelled: NodeSet) -> Groups[float]:
        """Weigh the pods in each node's domain. The more domains there are, the more a pod weighs."""
        key = constraint.topology.key
        if key == HOSTNAME:
            domains, totals = scored.bit_count(), constraint.counts
        else:
            topology = constraint.topology
            if labelled & ~topology.nodes:
                # Here upstream takes the nodes that lack the label for one more domain.
                topology = Topology(self.context.cache, key, default="")
            domains = topology.count(scored)
            totals = topology.totals(within(constraint.counts, constraint.eligible & labelled))
        weight, allowance = log(domains + 2), constraint.written.max_skew - 1
        return regroup(
            add({0: scored & constraint.topology.nodes}, totals), lambda total: total * weight + allowance
        )

    def assumptions(self) -> Iterator[str]:
        own = self.pod.spec.topology_spread_constraints
        if any(not each.topology_key for each in own):
            yield (
                "The pod's topology spread constraints are unknown, as in a snapshot that kubeallot 0.1 "
                "saved; they are taken to allow every node. Collect the snapshot again."
            )
        if (
            not own
            and self._defaults
            and self.context.cache.nodes.bit_count() > 1
            and self._default_selector[1]
        ):
            yield self._default_selector[1]
