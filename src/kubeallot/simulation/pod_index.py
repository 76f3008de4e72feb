"""Finds pods by their controller or by a label selector, without a pass over all pods of the cluster."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from kubeallot.api.codec import to_json
from kubeallot.api.forkable import ForkableDict
from kubeallot.api.meta import OwnerReference
from kubeallot.api.pod import Pod
from kubeallot.api.readiness import is_available
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.workload import Workload, WorkloadKey
from kubeallot.controllers.ownership import PodState, is_active, owners_of

# The name of a pod that has changed, and the earlier entries.
# Forks share the tail, so adding to a long list copies nothing.
_Chain = tuple[str, "_Chain"] | None


class _Tally(NamedTuple):
    """The state of a group's pods, as of one entry of its chain. It is replaced and never changed."""

    chain: _Chain
    by_name: dict[str, PodState]
    counts: Counter[PodState]

    def after(self, chain: _Chain, changes: Iterable[tuple[str, PodState | None]]) -> "_Tally":
        by_name, counts = self.by_name.copy(), self.counts.copy()
        for name, state in changes:
            if old := by_name.pop(name, None):
                counts[old] -= 1
            if state:
                by_name[name] = state
                counts[state] += 1
        return _Tally(chain, by_name, +counts)


class _SnapshotIndex:
    """The groups of a snapshot's pods. Each namespace is indexed when it is first asked about."""

    def __init__(self, pods: Mapping[str, Pod], workloads: Mapping[WorkloadKey, Workload]) -> None:
        self.pods, self.workloads = pods, workloads
        self._by_owner: dict[str, dict[WorkloadKey, list[str]]] = {}
        self._by_label: dict[tuple[str, str], dict[str, list[str]]] = {}
        self.tallies: dict[Hashable, _Tally] = {}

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
            siblings: dict[OwnerReference | None, list[str]] = {}
            last, names = None, list[str]()
            for name in self.by_namespace.get(namespace, ()):
                metadata = self.pods[name].metadata
                # Replicas follow each other in a dump, and share this object.
                if metadata.owner_references is not last:
                    last, names = metadata.owner_references, siblings.setdefault(metadata.controller, [])
                names.append(name)
            for names in siblings.values():
                for each in owners_of(self.pods[names[0]], self.workloads):
                    found.setdefault(each, []).extend(names)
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
        self._tallies: ForkableDict[Hashable, _Tally] = ForkableDict()
        self.pods, self.workloads = pods, workloads

    def fork(self, pods: Mapping[str, Pod], workloads: Mapping[WorkloadKey, Workload]) -> "PodIndex":
        """Return an index over these mappings, which equal this one's. Call `note` as they change."""
        twin = object.__new__(PodIndex)
        twin._snapshot, twin._added = self._snapshot, self._added.fork()
        twin._tallies = self._tallies.fork()
        twin.pods, twin.workloads = pods, workloads
        return twin

    def note(self, old: Pod | None, new: Pod | None) -> None:
        """Take note of a pod's creation, change or deletion."""
        if old and new and _is_counted_alike(old, new):
            return
        has_same_groups = old and new and _has_same_groups(old, new)
        for pod in filter(None, (None if has_same_groups else old, new)):
            name, namespace, added = pod.full_name, pod.namespace, self._added
            labels = [(namespace, label) for label in pod.metadata.labels.items()]
            for group in (namespace, *owners_of(pod, self.workloads), *labels):
                added[group] = name, added.get(group)

    def count_active(self, key: WorkloadKey) -> int:
        """Return how many of a workload's pods count towards its replicas."""
        counts = self._tally(key, key, self._snapshot.owned_by(key), lambda _: True)
        return sum(count for state, count in counts.items() if state.is_active and key in state.owners)

    def count_selected(self, namespace: str, selector: LabelSelector) -> Mapping[PodState, int]:
        names, group = self._smallest_group(namespace, selector)
        key = namespace, to_json(selector)
        return self._tally(key, group, names, lambda pod: selector.matches(pod.metadata.labels))

    def _tally(
        self, key: Hashable, group: Hashable, names: Iterable[str], belongs: Callable[[Pod], bool]
    ) -> Mapping[PodState, int]:
        """Only the pods that have changed since the last call are looked at. `belongs` goes by labels."""
        snapshot, latest = self._snapshot, self._added.get(group)

        def states(
            source: "PodIndex | _SnapshotIndex", names: Iterable[str]
        ) -> Iterator[tuple[str, PodState | None]]:
            last: Pod | None = None
            owners: tuple[WorkloadKey, ...] | None = None
            for name in names:
                if (pod := source.pods.get(name)) is None:
                    yield name, None
                    continue
                if last is None or not _has_same_groups(last, pod):
                    last, owners = pod, owners_of(pod, source.workloads) if belongs(pod) else None
                yield name, None if owners is None else PodState(owners, is_active(pod), is_available(pod))

        if key not in snapshot.tallies:
            snapshot.tallies[key] = _Tally(None, {}, Counter()).after(None, states(snapshot, names))
        tally: _Tally = self._tallies.get(key) or snapshot.tallies[key]
        if tally.chain is not latest:
            tally = self._tallies[key] = tally.after(
                latest, states(self, dict.fromkeys(_since(latest, tally.chain)))
            )
        return tally.counts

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
        pods = self._present(*self._smallest_group(namespace, selector))
        return [pod for _, pod in pods if selector.matches(pod.metadata.labels)]

    def _smallest_group(self, namespace: str, selector: LabelSelector) -> tuple[list[str], Hashable]:
        """Return a group that has every selected pod: its names in the snapshot, and its key."""
        snapshot = self._snapshot
        groups = [
            (snapshot.labelled(namespace, *label), (namespace, label))
            for label in selector.match_labels.items()
        ]
        if not groups:
            return snapshot.by_namespace.get(namespace, []), namespace
        return min(groups, key=lambda group: len(group[0]))

    def _present(self, names: Iterable[str], group: Hashable) -> Iterator[tuple[str, Pod]]:
        added = list(_since(self._added.get(group), None))
        find = self.pods.get
        for name in dict.fromkeys((*names, *reversed(added))) if added else names:
            if pod := find(name):
                yield name, pod


def _since(chain: _Chain, end: _Chain) -> Iterator[str]:
    while chain and chain is not end:
        name, chain = chain
        yield name


def _has_same_groups(old: Pod, new: Pod) -> bool:
    before, after = old.metadata, new.metadata
    if before.labels is after.labels and before.owner_references is after.owner_references:
        return True
    return before.labels == after.labels and before.owner_references == after.owner_references


def _is_counted_alike(old: Pod, new: Pod) -> bool:
    return _has_same_groups(old, new) and (is_active(old), is_available(old)) == (
        is_active(new),
        is_available(new),
    )
