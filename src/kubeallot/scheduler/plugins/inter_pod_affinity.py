"""Applies pod affinity and anti-affinity: the pod's own terms, and those of running pods that select it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.scheduler.affinity_terms import (
    NAME_LABEL,
    RunningTerms,
    SharedTerm,
    Term,
    TermKind,
    labels_of_namespace,
    terms_of,
)
from kubeallot.scheduler.cache import Cache
from kubeallot.scheduler.framework import (
    MAX_SCORE,
    SKIP,
    Figures,
    Plugin,
    PluginStatus,
    unresolvable,
    unschedulable,
)
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet, add, regroup, union
from kubeallot.scheduler.pod_selection import PodSelection
from kubeallot.scheduler.topology import Topology, number_at

_NO_AFFINITY = unresolvable("node(s) didn't match pod affinity rules")
_ANTI_AFFINITY = unschedulable("node(s) didn't match pod anti-affinity rules")
_ANTI_AFFINITY_OF_OTHERS = unschedulable("node(s) didn't satisfy existing pods anti-affinity rules")


class _DomainCounts:
    """How many pods of some kind each domain of a topology key has. `among` picks such pods from a list."""

    def __init__(
        self, cache: Cache, key: str, counts: Groups[int], among: Callable[[Sequence[Pod]], list[Pod]]
    ) -> None:
        self.key = key
        self.topology = Topology(cache, key)
        self.totals = self.topology.totals(counts)
        self.occupied = union(self.totals.values())
        self._cache = cache
        self._among = among
        self._nodes_with_pods = union(nodes for count, nodes in counts.items() if count)

    def at(self, info: NodeInfo) -> int:
        if self.key not in info.labels:
            return 0
        return number_at(self.totals, info) + len(self._among(info.added)) - len(self._among(info.removed))

    def figures(self, info: NodeInfo) -> Figures:
        """Name the node's domain, and a pod of this kind in it, if it has one."""
        if self.key not in info.labels:
            return {"topologyKey": self.key}
        figures: Figures = {"topologyKey": self.key, "domain": info.labels[self.key]}
        holders = self._among(info.pods) or self._first_holders(info)
        return {**figures, "holder": min(pod.full_name for pod in holders)} if holders else figures

    def _first_holders(self, info: NodeInfo) -> list[Pod]:
        peers = self.topology.peers(info) & self._nodes_with_pods
        return self._among(self._cache.first(peers).pods) if peers else []


class InterPodAffinity(Plugin):
    name = "InterPodAffinity"

    @cached_property
    def _namespace_labels(self) -> dict[str, str]:
        return labels_of_namespace(self.pod.namespace, self.context.objects)

    def _selection(self, term: Term) -> PodSelection:
        return term.selection(self.context.cache, self.context.objects)

    def _selected(self, term: Term, selection: PodSelection) -> _DomainCounts:
        cache = self.context.cache
        return _DomainCounts(cache, term.written.topology_key, selection.counts(cache), selection.among)

    def _holding(self, shared: SharedTerm) -> _DomainCounts:
        cache = self.context.cache
        return _DomainCounts(cache, shared.term.written.topology_key, shared.counts(cache), shared.among)

    def pre_filter(self) -> PluginStatus | None:
        self._own_terms = list(terms_of(self.pod))
        self._running = self.context.cache.index(RunningTerms, RunningTerms)
        self._terms_of_others = [
            each
            for each in self._running.that_may_select(self.pod)
            if each.term.selects(self.pod, self._namespace_labels)
        ]
        required = [term for term in self._own_terms if term.kind is TermKind.REQUIRED_AFFINITY]
        self._affinity: list[_DomainCounts] = []
        if required:
            # A running pod satisfies the affinity only if it matches all of the terms.
            self._companions = self._selection(required[0])
            for term in required[1:]:
                self._companions &= self._selection(term)
            self._affinity = [self._selected(term, self._companions) for term in required]
        self._anti_affinity = [
            self._selected(term, self._selection(term))
            for term in self._own_terms
            if term.kind is TermKind.REQUIRED_ANTI_AFFINITY
        ]
        of_others = (
            each for each in self._terms_of_others if each.term.kind is TermKind.REQUIRED_ANTI_AFFINITY
        )
        self._anti_affinity_of_others = [each for each in map(self._holding, of_others) if each.occupied]
        # Upstream skips the plugin here even if a nominated pod has an anti-affinity to this one.
        return None if self._affinity or self._anti_affinity or self._anti_affinity_of_others else SKIP

    def _is_first_of_its_kind(self, info: NodeInfo | None = None) -> bool:
        """A pod that matches its own affinity may go anywhere while no other pod matches it."""
        for each in self._affinity:
            elsewhere = each.occupied & ~each.topology.peers(info) if info else each.occupied
            if elsewhere or (info and each.at(info)):
                return False
        return self._companions.has(self.pod)

    def _unmet_affinity(self, info: NodeInfo) -> _DomainCounts | None:
        for each in self._affinity:
            if each.key not in info.labels:
                return each
        unmet = next((each for each in self._affinity if each.at(info) <= 0), None)
        return None if unmet is None or self._is_first_of_its_kind(info) else unmet

    def _repelling_nominee(self, info: NodeInfo) -> Figures:
        """A nominated pod is on no node of the cache, so its terms are not among those of running pods."""
        for pod in info.added:
            for term in terms_of(pod):
                key = term.written.topology_key
                is_anti_affinity = term.kind is TermKind.REQUIRED_ANTI_AFFINITY
                if is_anti_affinity and key in info.labels and term.selects(self.pod, self._namespace_labels):
                    return {"topologyKey": key, "domain": info.labels[key], "holder": pod.full_name}
        return {}

    def _judge(self, info: NodeInfo) -> tuple[PluginStatus | None, _DomainCounts | None]:
        if unmet := self._unmet_affinity(info):
            return _NO_AFFINITY, unmet
        for status, terms in (
            (_ANTI_AFFINITY, self._anti_affinity),
            (_ANTI_AFFINITY_OF_OTHERS, self._anti_affinity_of_others),
        ):
            for each in terms:
                if each.at(info) > 0:
                    return status, each
        return _ANTI_AFFINITY_OF_OTHERS if self._repelling_nominee(info) else None, None

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        return self._judge(info)[0]

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        met = nodes
        if self._affinity:
            is_first = self._is_first_of_its_kind()
            for each in self._affinity:
                met &= each.topology.nodes if is_first else each.occupied
        own = met & union(each.occupied for each in self._anti_affinity)
        of_others = met & ~own & union(each.occupied for each in self._anti_affinity_of_others)
        return {_NO_AFFINITY: nodes & ~met, _ANTI_AFFINITY: own, _ANTI_AFFINITY_OF_OTHERS: of_others}

    def figures(self, info: NodeInfo) -> Figures:
        _, counts = self._judge(info)
        return counts.figures(info) if counts else self._repelling_nominee(info)

    def score(self, feasible: NodeSet) -> Groups[int]:
        arguments = self.context.profile.inter_pod_affinity
        weighted = [
            (term.weight, self._selected(term, self._selection(term)))
            for term in self._own_terms
            if term.kind is TermKind.PREFERRED
        ]
        if arguments.ignore_preferred_terms_of_existing_pods and not weighted:
            return {}
        for each in self._terms_of_others:
            is_required = each.term.kind is TermKind.REQUIRED_AFFINITY
            if weight := arguments.hard_pod_affinity_weight if is_required else each.term.weight:
                weighted.append((weight, self._holding(each)))
        sums = {0: feasible}
        for weight, counts in weighted:
            sums = add(sums, regroup(counts.totals, weight.__mul__))
        lowest, highest = min(sums), max(sums)
        if lowest == highest:
            return {}
        return regroup(sums, lambda value: int(MAX_SCORE * ((value - lowest) / (highest - lowest))))

    def assumptions(self) -> Iterator[str]:
        affinity, cache = self.pod.spec.affinity, self.context.cache
        if affinity and affinity.has_unknown_terms:
            yield (
                "The pod's affinity or anti-affinity terms are unknown, as in a snapshot that kubeallot 0.1 "
                "saved; they are taken to allow every node. Collect the snapshot again."
            )
        for info in cache.infos(self._running.unknown & cache.nodes):
            if any(pod.spec.affinity and pod.spec.affinity.has_unknown_terms for pod in info.pods):
                yield (
                    "Some running pods' affinity or anti-affinity terms are unknown, as in a snapshot "
                    "that kubeallot 0.1 saved; they are taken not to select this pod."
                )
                break
        if not self.context.objects.is_listed("Namespace") and any(
            map(_needs_labels, self._namespace_selectors())
        ):
            yield (
                "A pod affinity term selects namespaces by their labels, and the input has no Namespace "
                f"objects; each namespace is taken to have only the label {NAME_LABEL}."
            )

    def _namespace_selectors(self) -> list[LabelSelector]:
        cache = self.context.cache
        of_others = [
            each.term
            for each in self._running.that_may_select(self.pod)
            if each.term.written.namespace_selector and any(each.counts(cache))
        ]
        return [
            term.written.namespace_selector
            for term in (*self._own_terms, *of_others)
            if term.written.namespace_selector
        ]


def _needs_labels(selector: LabelSelector) -> bool:
    return any(
        key != NAME_LABEL
        for key in (*selector.match_labels, *(each.key for each in selector.match_expressions))
    )
