"""Counts the pods that a label selector selects on each node, without visiting every pod."""

from collections.abc import Collection, Hashable, Iterator, Sequence

from kubeallot.api.codec import to_json
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.scheduler.cache import Cache
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet, union

# With no more nodes than this left to visit, it does not pay to index a further label.
_FEW_NODES = 64


def required_labels(selector: LabelSelector) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each key that a selected pod must have, with the values that it may have."""
    for key, value in selector.match_labels.items():
        yield key, (value,)
    for each in selector.match_expressions:
        if each.operator == "In":
            yield each.key, each.values


class _NodesByNamespace(dict[str, NodeSet]):
    def add(self, node: NodeSet, pods: Sequence[Pod]) -> None:
        for namespace in {pod.metadata.namespace or "default" for pod in pods}:
            self[namespace] = self.get(namespace, 0) | node


class _NodesByLabel:
    """Where the pods with one label key are, by the label's value and then by namespace."""

    def __init__(self, key: str) -> None:
        self._key = key
        self.nodes: dict[str, dict[str, NodeSet]] = {}

    def add(self, node: NodeSet, pods: Sequence[Pod]) -> None:
        for pod in pods:
            if (value := pod.metadata.labels.get(self._key)) is not None:
                by_namespace = self.nodes.get(value) or self.nodes.setdefault(value, {})
                namespace = pod.metadata.namespace or "default"
                by_namespace[namespace] = by_namespace.get(namespace, 0) | node


def namespaces_with_pods(cache: Cache) -> Collection[str]:
    """Return at least every namespace that has a pod on a node."""
    return cache.index(_NodesByNamespace, _NodesByNamespace).keys()


class PodSelection:
    """The pods that a selector selects in some namespaces. With no selector, there are none."""

    def __init__(self, selector: LabelSelector | None, namespaces: frozenset[str] | None) -> None:
        self.selector = selector
        # None stands for all of them.
        self.namespaces = namespaces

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
        # Most pods fail this first test, which is much quicker than the whole selector.
        wanted = selector.match_labels.items()
        return [
            pod
            for pod in pods
            if wanted <= pod.metadata.labels.items()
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

        def count(info: NodeInfo) -> int:
            selected = self.among(info.pods)
            if with_terminating:
                return len(selected)
            return sum(not pod.metadata.deletion_timestamp for pod in selected)

        key: Hashable = PodSelection, to_json(self.selector), self.namespaces, with_terminating
        return cache.remember(key, self._nodes_to_visit(cache, self.selector), count)

    def _nodes_to_visit(self, cache: Cache, selector: LabelSelector) -> NodeSet:
        required = list(required_labels(selector))
        nodes = cache.nodes
        if not required:
            return nodes & self._in_namespaces(cache.index(_NodesByNamespace, _NodesByNamespace))
        for key, values in required:
            index = cache.index((_NodesByLabel, key), lambda: _NodesByLabel(key))  # noqa: B023
            nodes &= union(self._in_namespaces(index.nodes.get(value, {})) for value in values)
            if nodes.bit_count() <= _FEW_NODES:
                break
        return nodes

    def _in_namespaces(self, nodes: dict[str, NodeSet]) -> NodeSet:
        if self.namespaces is None:
            return union(nodes.values())
        return union(nodes.get(each, 0) for each in self.namespaces)
