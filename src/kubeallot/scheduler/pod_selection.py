"""Counts the pods that a label selector selects on each node, without visiting every pod."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import compress
from operator import itemgetter

from kubeallot.api.codec import to_json
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.scheduler.cache import Cache
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet, regroup, union

# With no more nodes than this left to visit, it does not pay to index a further label.
_FEW_NODES = 64
# No pod has the empty key, so every pod meets the requirement that it has no value.
_ANY_POD: tuple[str, tuple[str | None, ...]] = "", (None,)


def required_labels(selector: LabelSelector) -> Iterator[tuple[str, tuple[str | None, ...]]]:
    """Yield each key that a selected pod must have, with the values that it may have."""
    for key, value in selector.match_labels.items():
        yield key, (value,)
    for each in selector.match_expressions:
        if each.operator == "In":
            yield each.key, each.values


class PodsOnNodes:
    """Pods that have something in common, and every node on which any fork has had one of them."""

    __slots__ = ("_ids", "nodes")

    def __init__(self) -> None:
        self.nodes: NodeSet = 0
        # Pods are not hashable. The cache keeps alive every pod that an index has seen, so no id is reused.
        self._ids: set[int] = set()

    def add(self, node: NodeSet, pod: Pod) -> None:
        self.nodes |= node
        self._ids.add(id(pod))

    def add_all(self, nodes: Sequence[NodeSet], pods: Sequence[Pod]) -> None:
        self.nodes |= union(nodes)
        self._ids.update(map(id, pods))

    def among(self, pods: Sequence[Pod]) -> list[Pod]:
        return list(compress(pods, map(self._ids.__contains__, map(id, pods))))

    def on(self, info: NodeInfo) -> list[Pod]:
        pods = info.pods
        return [pods[each] for each in compress(range(len(pods)), map(self._ids.__contains__, info.pod_ids))]


class PodsByNamespace:
    """Where the pods are. A label is indexed only in the namespaces in which a selector asks for it."""

    def __init__(self) -> None:
        self.pods: defaultdict[str, list[Pod]] = defaultdict(list)
        # The node of each of those pods. A list of pairs would keep the garbage collector busy.
        self._nodes: defaultdict[str, list[NodeSet]] = defaultdict(list)
        # By namespace and label key: how many of the namespace's pods are indexed, and those pods by value.
        self._labels: dict[tuple[str, str], tuple[int, defaultdict[str | None, PodsOnNodes]]] = {}

    def add(self, node: NodeSet, pods: Sequence[Pod]) -> None:
        for pod in pods:
            namespace = pod.metadata.namespace or "default"
            self.pods[namespace].append(pod)
            self._nodes[namespace].append(node)

    def by_value(self, namespace: str, key: str) -> Mapping[str | None, PodsOnNodes]:
        """The pods that lack the label are under None."""
        pods = self.pods.get(namespace, [])
        indexed, by_value = self._labels.get((namespace, key)) or (0, defaultdict(PodsOnNodes))
        if indexed < len(pods):
            for node, pod in zip(self._nodes[namespace][indexed:], pods[indexed:], strict=True):
                by_value[pod.metadata.labels.get(key)].add(node, pod)
            self._labels[namespace, key] = len(pods), by_value
        return by_value


def namespaces_with_pods(cache: Cache) -> Collection[str]:
    """Return at least every namespace that has a pod on a node."""
    return cache.index(PodsByNamespace, PodsByNamespace).pods.keys()


class PodSelection:
    """The pods that a selector selects in some namespaces. With no selector, there are none."""

    def __init__(self, selector: LabelSelector | None, namespaces: frozenset[str] | None) -> None:
        self.selector = selector
        # None stands for all of them.
        self.namespaces = namespaces
        self._first_label = next(required_labels(selector), _ANY_POD) if selector else _ANY_POD

    def __and__(self, other: "PodSelection") -> "PodSelection":
        mine, theirs = self.selector, other.selector
        if mine is None or theirs is None:
            return PodSelection(None, None)
        if self.namespaces is None or other.namespaces is None:
            namespaces = other.namespaces if self.namespaces is None else self.namespaces
        else:
            namespaces = self.namespaces & other.namespaces
        return PodSelection(mine.and_also(theirs), namespaces)

    def among(self, pods: Sequence[Pod]) -> list[Pod]:
        selector, namespaces = self.selector, self.namespaces
        if selector is None:
            return []
        # Most pods fail on the first label, which is much quicker to test than the whole selector.
        key, values = self._first_label
        return [
            pod
            for pod in pods
            if pod.metadata.labels.get(key) in values
            and (namespaces is None or pod.namespace in namespaces)
            and selector.matches(pod.metadata.labels)
        ]

    def has(self, pod: Pod) -> bool:
        return bool(self.among((pod,)))

    def change_on(self, info: NodeInfo) -> int:
        """Return how many more selected pods this version of a node has than the cache's."""
        return len(self.among(info.added)) - len(self.among(info.removed))

    def counts(self, cache: Cache, *, with_terminating: bool = True) -> Groups[int]:
        """Group the nodes by their number of selected pods. A node that has none may be left out."""
        if self.selector is None:
            return {}
        nodes, candidates = self._where_to_look(cache, self.selector)

        def count(info: NodeInfo) -> tuple[int, int]:
            selected = self.among(candidates.on(info) if candidates else info.pods)
            return len(selected), len([pod for pod in selected if not pod.metadata.deletion_timestamp])

        # Both counts are kept together, since a pod's spread and its anti-affinity often share a selector.
        key: Hashable = PodSelection, to_json(self.selector), self.namespaces
        return regroup(cache.remember(key, nodes, count), itemgetter(0 if with_terminating else 1))

    def _where_to_look(self, cache: Cache, selector: LabelSelector) -> tuple[NodeSet, PodsOnNodes | None]:
        """Return the nodes to visit, and an entry of the index that has every selected pod, if one does."""
        index = cache.index(PodsByNamespace, PodsByNamespace)
        namespaces = index.pods.keys() if self.namespaces is None else self.namespaces
        nodes, candidates = cache.nodes, None
        for key, values in list(required_labels(selector)) or [_ANY_POD]:
            entries = [
                entry
                for namespace in namespaces
                for entry in map(index.by_value(namespace, key).get, values)
                if entry
            ]
            nodes &= union([entry.nodes for entry in entries])
            candidates = entries[0] if len(entries) == 1 else candidates
            if nodes.bit_count() <= _FEW_NODES:
                break
        return nodes, candidates
