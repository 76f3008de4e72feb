"""Finds pods by their controller or by a label selector, without a pass over all pods of the cluster."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property

from kubeallot.api.forkable import ForkableDict
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.workload import Workload, WorkloadKey
from kubeallot.controllers.ownership import owners_of

# A pod's name and the earlier entries. Forks share the tail, so adding to a long list copies nothing.
_Chain = tuple[str, "_Chain"] | None


class _SnapshotIndex:
    """The groups of a snapshot's pods. Each namespace is indexed when it is first asked about."""

    def __init__(self, pods: Mapping[str, Pod], workloads: Mapping[WorkloadKey, Workload]) -> None:
        self.pods, self.workloads = pods, workloads
        self._by_owner: dict[str, dict[WorkloadKey, list[str]]] = {}
        self._by_label: dict[tuple[str, str], dict[str, list[str]]] = {}

    @cached_property
    def by_namespace(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, pod in self.pods.items():
            found.setdefault(pod.metadata.namespace or "default", []).append(name)
        return found

    @cached_property
    def workloads_by_owner(self) -> dict[WorkloadKey, list[WorkloadKey]]:
        found: dict[WorkloadKey, list[WorkloadKey]] = {}
        for key, workload in self.workloads.items():
            if owner := workload.metadata.controller:
                found.setdefault((owner.kind, key[1], owner.name), []).append(key)
        return found

    def owned_by(self, key: WorkloadKey) -> list[str]:
        namespace = key[1]
        if namespace not in self._by_owner:
            found = self._by_owner[namespace] = {}
            for name in self.by_namespace.get(namespace, ()):
                for owner in owners_of(self.pods[name], self.workloads):
                    found.setdefault(owner, []).append(name)
        return self._by_owner[namespace].get(key, [])

    def labelled(self, namespace: str, key: str, value: str) -> list[str]:
        if (namespace, key) not in self._by_label:
            found = self._by_label[namespace, key] = {}
            for name in self.by_namespace.get(namespace, ()):
                if (own := self.pods[name].metadata.labels.get(key)) is not None:
                    found.setdefault(own, []).append(name)
        return self._by_label[namespace, key].get(value, [])


class PodIndex:
    """It lists every name that has ever been in a group. A query looks the names up and checks them again."""

    def __init__(self, pods: Mapping[str, Pod], workloads: Mapping[WorkloadKey, Workload]) -> None:
        """The two mappings are a snapshot's, and never change."""
        self._snapshot = _SnapshotIndex(pods, workloads)
        self._added: ForkableDict[Hashable, _Chain] = ForkableDict()
        self.pods, self.workloads = pods, workloads

    def fork(self, pods: Mapping[str, Pod], workloads: Mapping[WorkloadKey, Workload]) -> "PodIndex":
        """Return an index over these mappings, which equal this one's. Call `add` as they change."""
        twin = object.__new__(PodIndex)
        twin._snapshot, twin._added = self._snapshot, self._added.fork()
        twin.pods, twin.workloads = pods, workloads
        return twin

    def add(self, pod: Pod) -> None:
        """Take note of a pod that is new, or whose labels or owners have changed."""
        name, namespace, added = pod.full_name, pod.namespace, self._added
        labels = ((namespace, label) for label in pod.metadata.labels.items())
        for group in (namespace, *owners_of(pod, self.workloads), *labels):
            added[group] = name, added.get(group)

    def owned_by(self, key: WorkloadKey) -> list[Pod]:
        """Return a workload's pods in any phase. Those of its ReplicaSets or Jobs count too."""
        pods = self._present(self._snapshot.owned_by(key), key)
        original = self._snapshot.pods
        return [
            pod for name, pod in pods if pod is original.get(name) or key in owners_of(pod, self.workloads)
        ]

    def replica_sets_of(self, key: WorkloadKey) -> list[Workload]:
        """Return the workloads that this one controls, if they are the snapshot's or have a pod."""
        keys = dict.fromkeys(self._snapshot.workloads_by_owner.get(key, ()))
        keys |= {owners_of(pod, self.workloads)[0]: None for pod in self.owned_by(key)}
        return [self.workloads[each] for each in keys if each != key and each in self.workloads]

    def selected(self, namespace: str, selector: LabelSelector) -> list[Pod]:
        snapshot = self._snapshot
        groups = [
            (snapshot.labelled(namespace, *label), (namespace, label))
            for label in selector.match_labels.items()
        ]
        if groups:
            pods = self._present(*min(groups, key=lambda group: len(group[0])))
        else:
            pods = self._present(snapshot.by_namespace.get(namespace, ()), namespace)
        return [pod for _, pod in pods if selector.matches(pod.metadata.labels)]

    def _present(self, names: Iterable[str], group: Hashable) -> Iterator[tuple[str, Pod]]:
        added = []
        chain = self._added.get(group)
        while chain:
            name, chain = chain
            added.append(name)
        find = self.pods.get
        for name in dict.fromkeys((*names, *reversed(added))) if added else names:
            if pod := find(name):
                yield name, pod
