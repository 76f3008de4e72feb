"""Pod affinity terms: which pods a term selects, and which running pods have a term that selects a pod."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from kubeallot.api.affinity import Affinity, PodAffinityTerm
from kubeallot.api.codec import to_json
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.store import ApiObject, ObjectStore
from kubeallot.scheduler.cache import Cache
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet
from kubeallot.scheduler.pod_selection import PodSelection, PodsOnNodes, namespaces_with_pods, required_labels

NAME_LABEL = "kubernetes.io/metadata.name"


class Namespace(ApiObject, frozen=True):
    """Only its labels are read."""


class TermKind(IntEnum):
    REQUIRED_AFFINITY = auto()
    REQUIRED_ANTI_AFFINITY = auto()
    # Its weight is negative if it comes from an anti-affinity.
    PREFERRED = auto()


class Term(NamedTuple):
    """A term of a pod in `namespace`."""

    kind: TermKind
    weight: int
    namespace: str
    written: PodAffinityTerm

    @property
    def named_namespaces(self) -> tuple[str, ...]:
        written = self.written
        return written.namespaces or (() if written.namespace_selector else (self.namespace,))

    def selects(self, pod: Pod, namespace_labels: Mapping[str, str]) -> bool:
        """Judge a running pod's term against the pod that is being scheduled."""
        selector, by_labels = self.written.label_selector, self.written.namespace_selector
        if selector is None or not selector.matches(pod.metadata.labels):
            return False
        return pod.namespace in self.named_namespaces or bool(
            by_labels and by_labels.matches(namespace_labels)
        )

    def selection(self, cache: Cache, objects: ObjectStore) -> PodSelection:
        """Return the pods that a term of the pod being scheduled selects."""
        selector, by_labels = self.written.label_selector, self.written.namespace_selector
        if by_labels is None:
            return PodSelection(selector, frozenset(self.named_namespaces))
        # Upstream also tries this selector on an empty set of labels for each pod. So one that has only
        # NotIn and DoesNotExist selects every namespace, even those that it is meant to exclude.
        if by_labels.matches({}):
            return PodSelection(selector, None)
        if objects.is_listed("Namespace"):
            key = Term, to_json(by_labels)
            selected = objects.derived("Namespace", key, lambda: _listed_namespaces(by_labels, objects))
        else:
            known = (self.namespace, *namespaces_with_pods(cache))
            selected = frozenset(each for each in known if by_labels.matches({NAME_LABEL: each}))
        return PodSelection(selector, selected.union(self.named_namespaces))


def _listed_namespaces(selector: LabelSelector, objects: ObjectStore) -> frozenset[str]:
    names = (each.name for each in objects.of(Namespace))
    return frozenset(name for name in names if selector.matches(labels_of_namespace(name, objects)))


def labels_of_namespace(name: str, objects: ObjectStore) -> dict[str, str]:
    """The API server gives every namespace its name as a label, so that one is known without the object."""
    namespace = objects.get(Namespace, name)
    return {**(namespace.metadata.labels if namespace else {}), NAME_LABEL: name}


def terms_of(pod: Pod) -> Iterator[Term]:
    if pod.spec.affinity is None:
        return
    for affinity, required, sign in (
        (pod.spec.affinity.pod_affinity, TermKind.REQUIRED_AFFINITY, 1),
        (pod.spec.affinity.pod_anti_affinity, TermKind.REQUIRED_ANTI_AFFINITY, -1),
    ):
        if affinity:
            for term in affinity.required_during_scheduling_ignored_during_execution:
                yield Term(required, 0, pod.namespace, term)
            for each in affinity.preferred_during_scheduling_ignored_during_execution:
                yield Term(TermKind.PREFERRED, sign * each.weight, pod.namespace, each.pod_affinity_term)


class SharedTerm(PodsOnNodes):
    """A term that running pods have in common, as the replicas of a workload do."""

    __slots__ = ("term",)

    def __init__(self, term: Term) -> None:
        super().__init__()
        self.term = term

    def counts(self, cache: Cache) -> Groups[int]:
        """Group the nodes by their number of pods with this term. A node that has none may be left out."""
        return cache.remember(self, self.nodes & cache.nodes, self._count)

    def _count(self, info: NodeInfo) -> int:
        return len(self._ids.intersection(info.pod_ids))


class _Replicas(NamedTuple):
    """Pods that share the very same affinity, as replicas do once a dump is read, and the node of each."""

    namespace: str
    affinity: Affinity
    has_unknown_terms: bool
    nodes: list[NodeSet]
    pods: list[Pod]


def _reaches_further(affinity: Affinity) -> bool:
    """Say whether a term can select pods in another namespace than its own pod's."""
    for each in filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity)):
        preferred = [
            one.pod_affinity_term for one in each.preferred_during_scheduling_ignored_during_execution
        ]
        for term in (*each.required_during_scheduling_ignored_during_execution, *preferred):
            if term.namespaces or term.namespace_selector:
                return True
    return False


class RunningTerms:
    """The terms of the pods on the nodes, filed under a label that a pod must have to be selected."""

    def __init__(self) -> None:
        # A pod's terms are filed only when a pod of their namespace is scheduled. Until then the pod waits
        # here under that namespace, or under None if a term reaches into other namespaces.
        self._unfiled: defaultdict[str | None, list[_Replicas]] = defaultdict(list)
        # The same entries, by the id of their affinity.
        self._last_with: dict[int, _Replicas] = {}
        self._by_affinity: dict[tuple[str, bytes], list[SharedTerm]] = {}
        self._by_term: dict[tuple[object, ...], SharedTerm] = {}
        # By namespace, and then label key and value. None stands for any namespace, or for any labels.
        self._by_label: dict[tuple[str | None, tuple[str, str | None] | None], list[SharedTerm]] = {}
        # The nodes where a pod's terms may be unknown.
        self.unknown: NodeSet = 0

    def add(self, node: NodeSet, pods: Sequence[Pod]) -> None:
        for pod in pods:
            affinity = pod.spec.affinity
            if affinity is None:
                continue
            namespace = pod.metadata.namespace or "default"
            replicas = self._last_with.get(id(affinity))
            if replicas is None or replicas.namespace != namespace:
                replicas = self._last_with[id(affinity)] = _Replicas(
                    namespace, affinity, affinity.has_unknown_terms, [], []
                )
                self._unfiled[None if _reaches_further(affinity) else namespace].append(replicas)
            replicas.nodes.append(node)
            replicas.pods.append(pod)
            if replicas.has_unknown_terms:
                self.unknown |= node

    def _file_pods(self, reach: str | None) -> None:
        for namespace, affinity, _, nodes, pods in self._unfiled.pop(reach, ()):
            key = namespace, to_json((affinity.pod_affinity, affinity.pod_anti_affinity))
            shared = self._by_affinity.get(key)
            if shared is None:
                shared = self._by_affinity[key] = list(self._shared_terms(pods[0]))
            for each in shared:
                each.add_all(nodes, pods)
            self._last_with.pop(id(affinity), None)

    def _shared_terms(self, pod: Pod) -> Iterator[SharedTerm]:
        # A term that a pod states twice counts twice in a score.
        seen: Counter[tuple[object, ...]] = Counter()
        for term in terms_of(pod):
            written = term.kind, term.weight, term.namespace, to_json(term.written)
            seen[written] += 1
            key = *written, seen[written]
            if key not in self._by_term:
                self._file(self._by_term.setdefault(key, SharedTerm(term)))
            yield self._by_term[key]

    def _file(self, shared: SharedTerm) -> None:
        written = shared.term.written
        if written.label_selector is None:
            return
        key, values = next(required_labels(written.label_selector), ("", None))
        for namespace in {None} if written.namespace_selector else set(shared.term.named_namespaces):
            for label in {None} if values is None else {(key, value) for value in values}:
                self._by_label.setdefault((namespace, label), []).append(shared)

    def that_may_select(self, pod: Pod) -> list[SharedTerm]:
        self._file_pods(pod.namespace)
        self._file_pods(None)
        if not self._by_label:
            return []
        return [
            shared
            for namespace in (pod.namespace, None)
            for label in (*pod.metadata.labels.items(), None)
            for shared in self._by_label.get((namespace, label), ())
        ]
