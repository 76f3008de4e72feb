"""Finds the pods that changes mean, and what all of a pod's changes come to."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

import msgspec

from kubeallot.answers.words import listing
from kubeallot.api.errors import not_found
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.controllers.ownership import owners_of
from kubeallot.questions.plan.changes import Change
from kubeallot.questions.plan.goal import Goal, Goals
from kubeallot.questions.plan.results import Skipped
from kubeallot.questions.targets import POD, Target
from kubeallot.simulation.cluster import Cluster

# Each suggestion compares a name with all the others, so only the first few misses get one.
_MOST_SUGGESTIONS = 10
# These take their name from the workload above them, or share it with their only pod.
_LESSER_KINDS = (POD, "ReplicaSet")
_name_of = attrgetter("metadata.name")


class Wanted(msgspec.Struct, frozen=True, gc=False):
    pod: Pod
    goal: Goal
    origins: list[str]


class PlanScope(msgspec.Struct, frozen=True, kw_only=True):
    # Where a change that names no namespace is looked for. None is everywhere.
    home: str | None = "default"
    # Changes for any other namespace are left out.
    only: str | None = None
    selector: LabelSelector | None = None


class _NoPods(Exception):
    def __init__(self, reason: str, *, not_found: bool = False) -> None:
        self.reason = reason
        self.not_found = not_found


class PodsByTarget:
    """Pods by their own name and by those of the workloads above them."""

    def __init__(self, cluster: Cluster) -> None:
        snapshot = cluster.snapshot
        self._pods = snapshot.pods
        self._namespaces = dict.fromkeys(each.metadata.namespace for each in snapshot.workloads)
        # By namespace and name, then kind.
        self._owned: dict[tuple[str, str], dict[str, list[Pod]]] = {}
        workloads, families = cluster.objects.store.workloads.flattened(), _families(snapshot.pods.values())
        for (namespace, _, _), family in families.items():
            self._namespaces[namespace] = None
            for kind, _, name in owners_of(family[0], workloads):
                self._list(namespace, kind, name).extend(family)
        for each in snapshot.workloads:
            namespace, selector = each.metadata.namespace, each.selector
            owned = self._list(namespace, each.kind, each.metadata.name)
            if selector and (strays := families.get((namespace, "", ""))):
                owned += (pod for pod in strays if selector.matches(pod.metadata.labels))

    def _list(self, namespace: str, kind: str, name: str) -> list[Pod]:
        return self._owned.setdefault((namespace, name), {}).setdefault(kind, [])

    def named(self, namespace: str | None, name: str) -> dict[str, list[Pod]]:
        """Return by kind the pods of everything that has this name."""
        if namespace is None:
            everywhere: dict[str, list[Pod]] = {}
            for each in self._namespaces:
                for kind, pods in self.named(each, name).items():
                    everywhere.setdefault(kind, []).extend(pods)
            return everywhere
        owners, pod = self._owned.get((namespace, name), {}), self._pods.get(f"{namespace}/{name}")
        return {**owners, POD: [pod]} if pod else owners

    def names(self, namespace: str | None, kind: str) -> Iterable[str]:
        if kind in ("", POD):
            yield from (pod.name for pod in self._pods.values() if namespace in (None, pod.namespace))
        for (home, name), owners in self._owned.items():
            if namespace in (None, home) and (not kind or kind in owners):
                yield name


def _families(pods: Iterable[Pod]) -> dict[tuple[str, str, str], list[Pod]]:
    """Group pods by namespace, and the kind and name of their controller."""
    families: dict[tuple[str, str, str], list[Pod]] = {}
    namespace, owners, family = None, None, list[Pod]()
    for pod in pods:
        metadata = pod.metadata
        # Replicas follow each other in a dump, and share their owners.
        if metadata.owner_references is not owners or metadata.namespace != namespace:
            namespace, owners, owner = metadata.namespace, metadata.owner_references, metadata.controller
            family = families.setdefault(
                (namespace, owner.kind, owner.name) if owner else (namespace, "", ""), []
            )
        family.append(pod)
    return families


class Matcher:
    def __init__(self, cluster: Cluster, scope: PlanScope) -> None:
        self.index = PodsByTarget(cluster)
        self.skipped: list[Skipped] = []
        # The changes for workloads that have no pod at present, each with the namespace that it is for.
        self.without_pods: list[tuple[Change, str | None]] = []
        self._cluster = cluster
        self.scope = scope
        self._suggestions_left = _MOST_SUGGESTIONS

    def match(self, changes: Sequence[Change], goals: Goals) -> list[Wanted]:
        """Return the pods in the order in which the changes first mention them."""
        by_pod: dict[str, tuple[Pod, list[Change]]] = {}
        for change in changes:
            try:
                for pod in self._pods_of(change):
                    by_pod.setdefault(pod.metadata.uid, (pod, []))[1].append(change)
            except _NoPods as none:
                self._skip(change, none.reason, not_found=none.not_found)
        wanted = []
        missed: dict[tuple[int, str], tuple[Change, list[str]]] = {}
        for pod, own in by_pod.values():
            asks, goal = goals.of(pod, own)
            origins, asks_for_something = [], False
            for change, ask in zip(own, asks, strict=True):
                origins.append(change.origin)
                asks_for_something |= bool(ask.values or not ask.misses)
                for miss in ask.misses:
                    missed.setdefault((id(change), miss), (change, []))[1].append(pod.name)
            if asks_for_something:
                wanted.append(Wanted(pod, goal, origins))
        for (_, miss), (change, names) in missed.items():
            self._skip(change, f"in {listing(names, 3)}: {miss}", not_found=True)
        return wanted

    def _skip(self, change: Change, reason: str, *, not_found: bool) -> None:
        self.skipped.append(
            Skipped(origin=change.origin, target=change.subject, reason=reason, not_found=not_found)
        )

    def _pods_of(self, change: Change) -> list[Pod]:
        scope = self.scope
        namespace = change.namespace or scope.home
        if scope.only and namespace != scope.only:
            raise _NoPods(f'it is for namespace "{namespace}", and only "{scope.only}" is asked about')
        if change.void:
            raise _NoPods(change.void)
        pods = [
            pod
            for pod in self._found(change, namespace)
            if not (pod.has_ended or pod.metadata.deletion_timestamp)
        ]
        if not pods:
            self.without_pods.append((change, namespace))
            raise _NoPods("it has no running or pending pod")
        if scope.selector:
            pods = [pod for pod in pods if scope.selector.matches(pod.metadata.labels)]
            if not pods:
                raise _NoPods("none of its pods matches the selector")
        return self._on_known_nodes(change, sorted(pods, key=_name_of))

    def _found(self, change: Change, namespace: str | None) -> list[Pod]:
        target = change.target
        by_kind = self.index.named(namespace, target.name)
        listed: list[Pod] = []
        for name in change.pods or ():
            listed += self.index.named(namespace, name).get(POD, ())
        for kind, pods in by_kind.items():
            if kind.lower() == target.kind.lower():
                return list({pod.metadata.uid: pod for pod in (*pods, *listed)}.values()) if listed else pods
        if listed or change.pods == ():
            return listed
        if by_kind and not target.kind:
            kinds = [kind for kind in by_kind if kind not in _LESSER_KINDS] or list(by_kind)
            if len(kinds) > 1:
                raise _NoPods(f"that is the name of a {listing(kinds)}; give the kind", not_found=True)
            return by_kind[kinds[0]]
        raise _NoPods(self._why_not_found(target, namespace), not_found=True)

    def _why_not_found(self, target: Target, namespace: str | None) -> str:
        reason = f'not found in namespace "{namespace}"' if namespace else "not found"
        if not self._suggestions_left:
            return reason
        self._suggestions_left -= 1
        if namesakes := self.index.named(None, target.name):
            found = {(kind, pod.namespace) for kind, pods in namesakes.items() for pod in pods}
            places = [f'{Target(kind, target.name)} in "{home}"' for kind, home in sorted(found)]
            return f"{reason} (there is {listing(places, 3)})" if places else reason
        hint = not_found("", target.name, self.index.names(namespace, target.kind)).hint
        return f"{reason} ({hint})" if hint else reason

    def _on_known_nodes(self, change: Change, pods: list[Pod]) -> list[Pod]:
        nodes = self._cluster.snapshot.nodes
        lost = [pod for pod in pods if pod.spec.node_name not in nodes and pod.spec.node_name]
        if not lost:
            return pods
        if not nodes:
            # With no nodes at all it is the input that is at fault, and this says so.
            self._cluster.node(lost[0].spec.node_name)
        names = listing((pod.name for pod in lost), 3)
        self._skip(change, f"the input lacks the node of {names}", not_found=True)
        return [pod for pod in pods if pod.spec.node_name in nodes or not pod.spec.node_name]
