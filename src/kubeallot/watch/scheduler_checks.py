"""Checks the scheduler's answer for a pod: the node that it was bound to, or why it is unschedulable.

Nothing shows when the scheduler takes a pod from its queue, so the prediction is made from the state just
before the answer arrived. What the scheduler wrote ahead of that answer is kept out of the prediction.
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.pod import POD_SCHEDULED, Pod, has_device_claims
from kubeallot.api.storage import PersistentVolumeClaim
from kubeallot.api.store import ObjectStore
from kubeallot.questions.why.scope import DEVICE_CLAIM, VOLUME_CLAIM, claims_used
from kubeallot.scheduler.cycle import SMALLEST_SAMPLE
from kubeallot.simulation.decoding import Typed
from kubeallot.simulation.snapshot import Snapshot
from kubeallot.simulation.state import ClusterState
from kubeallot.watch.changes import COMPONENT_LAG_SECONDS, WATCH_LAG_SECONDS, ObjectChange, RecentChanges
from kubeallot.watch.outcomes import CheckKind, ComponentAnswer, Conclusion, Difference, Doubt, one_of
from kubeallot.watch.reports import BOUND, unschedulable_answer
from kubeallot.watch.view import ClusterView

# With more changes than this around the decision, the check counts as a race.
_MOST_CHANGES = 200
# A snapshot of a larger cluster holds only the nodes that the two answers name.
_MOST_SAVED_PODS = 3000
# The scheduler's own assumption about a large cluster. It bears only on the choice among feasible nodes.
_SAMPLING = "nodes are scored."
_FEASIBLE = "Feasible"


class Queued(msgspec.Struct, frozen=True, gc=False):
    """A pod without a node."""

    # The number of its latest event.
    latest: int
    # Binding a volume or nominating a node gives away the scheduler's choice before the pod is bound.
    choice_shows_early: bool


def choice_shows_early(pod: Pod, store: ObjectStore) -> bool:
    claims = (
        store.get(PersistentVolumeClaim, name, pod.namespace) for name in claims_used(pod, VOLUME_CLAIM)
    )
    return not all(claim and claim.spec.volume_name for claim in claims)


class SchedulingCheck:
    kind = CheckKind.SCHEDULING

    def __init__(
        self,
        view: ClusterView,
        pod: Pod,
        reported: ComponentAnswer,
        queued: Queued,
        recent: RecentChanges,
        now: float,
    ) -> None:
        """`pod` is the last version without the answer. The latest of `recent` is the event that has it."""
        self.pod = pod
        self.reported = reported
        self.opened_at = now
        self._view = view
        # The scheduler's cache is brought up to date first, or each fork would have to do that by itself.
        _ = view.state.objects.scheduler
        self._before = view.state.fork()
        self._choice_shows_early = queued.choice_shows_early
        self._recent = recent
        self._number = recent.latest_number
        # The changes that the scheduler may have missed, newest first. It had seen every pod event up to this
        # pod's own latest one, since they all come through one watch.
        since = now - COMPONENT_LAG_SECONDS
        of_pods = (each for each in recent.of_pods(since, queued.latest) if each.number < self._number)
        self._earlier = [*of_pods, *recent.of_others(since)]

    def conclude(self) -> Conclusion:
        try:
            if self.reported.verdict == BOUND:
                return self._check_binding(self.reported.message)
            return self._check_refusal()
        except InputError:
            return Doubt.UNREADABLE

    def _later(self, *, with_bindings: bool) -> list[ObjectChange]:
        """Return the changes after the answer that the scheduler may have known already, oldest first.

        Of pod events these can only be its own bindings, which it makes in the background.
        """
        found = [each for each in self._recent.of_others(self.opened_at) if each.number > self._number]
        for each in self._recent.of_pods(self.opened_at, self._number) if with_bindings else ():
            if each.is_binding and isinstance(each.old, Pod) and self._before.get(each.old):
                found += [each] if each.old.uid != self.pod.uid else []
        return [each for each in reversed(found) if each.time <= self.opened_at + WATCH_LAG_SECONDS]

    def _check_binding(self, node: str) -> Conclusion:
        pod, state = self.pod, self._before
        if node in self._view.unreadable.values():
            return Doubt.UNREADABLE
        if self._choice_shows_early or pod.status.nominated_node_name:
            return Doubt.RACE
        is_local = not _depends_on_other_nodes(pod)
        earlier, later = self._earlier, self._later(with_bindings=not is_local)
        if has_device_claims(pod):
            own = claims_used(pod, DEVICE_CLAIM)
            if not _release_own_claims(state, pod, own):
                return Doubt.RACE
            earlier, later = _without_claims(earlier, pod, own), _without_claims(later, pod, own)
        if self._has_assumptions():
            return Doubt.ASSUMPTION
        checks_choice = not (earlier or later) and self._is_choice_predictable()
        if is_local:
            earlier, later = _bearing_on(node, pod, earlier), _bearing_on(node, pod, later)
        answer = one_of(self._feasibility(each, node) for each in self._possible_views(earlier, later))
        if isinstance(answer, Doubt):
            return answer
        if answer.verdict != _FEASIBLE:
            return self._difference(answer, [node])
        return self._check_choice(node) if checks_choice else None

    def _feasibility(self, state: ClusterState | None, node: str) -> ComponentAnswer | Doubt:
        fit = state.objects.scheduler.filter(self.pod, [node]).get(node) if state else None
        if fit is None:
            return Doubt.RACE
        if fit.devices.assumptions:
            return Doubt.ASSUMPTION
        return (
            ComponentAnswer(f"Not on {node}", fit.refusal.message)
            if fit.refusal
            else ComponentAnswer(_FEASIBLE)
        )

    def _is_choice_predictable(self) -> bool:
        """The scores depend on every node, and on pods that the scheduler has placed but not yet bound."""
        return (
            len(self._before.objects.nodes) <= SMALLEST_SAMPLE
            and not any(self._view.unreadable.values())
            and not any(self._undecided_pods())
            and not any(each.is_binding for each in self._later(with_bindings=True))
        )

    def _undecided_pods(self) -> Iterator[Pod]:
        for each in self._before.objects.pods_on(""):
            if each.uid != self.pod.uid and not (each.has_ended or each.status.condition(POD_SCHEDULED)):
                yield each

    def _check_choice(self, node: str) -> Conclusion:
        decision = self._before.objects.scheduler.schedule(self.pod, preempt=False)
        best = decision.tied or ((decision.node,) if decision.node else ())
        if node in best:
            return None
        predicted = (
            ComponentAnswer(BOUND, " or ".join(best)) if best else unschedulable_answer(decision.message)
        )
        return self._difference(predicted, [node, *best[:1]])

    def _check_refusal(self) -> Conclusion:
        if any(self._view.unreadable.values()):
            return Doubt.UNREADABLE
        if self._has_assumptions():
            return Doubt.ASSUMPTION
        # A pod can hold a node for minutes, unseen, while its volumes or devices are made ready.
        if any(has_device_claims(each) or claims_used(each, VOLUME_CLAIM) for each in self._undecided_pods()):
            return Doubt.RACE
        earlier = [each for each in self._earlier if not self._was_ahead_in_queue(each)]
        answer = one_of(map(self._decision, self._possible_views(earlier, self._later(with_bindings=True))))
        if isinstance(answer, Doubt):
            return answer
        return None if answer == self.reported else self._difference(answer, [])

    def _was_ahead_in_queue(self, change: ObjectChange) -> bool:
        other, pod = change.old, self.pod
        if not (change.is_binding and isinstance(other, Pod)):
            return False
        # Both versions are those of the pods' creation, unless the scheduler has tried them before.
        is_older = int(other.metadata.resource_version or 0) < int(pod.metadata.resource_version or 0)
        is_first_attempt = not (other.status.condition(POD_SCHEDULED) or pod.status.condition(POD_SCHEDULED))
        return is_first_attempt and is_older and (other.spec.priority or 0) >= (pod.spec.priority or 0)

    def _decision(self, state: ClusterState | None) -> ComponentAnswer | Doubt:
        if state is None:
            return Doubt.RACE
        decision = state.objects.scheduler.schedule(self.pod, preempt=False)
        if decision.node:
            return ComponentAnswer("Schedulable")
        return Doubt.ASSUMPTION if decision.assumptions else unschedulable_answer(decision.message)

    def _has_assumptions(self) -> bool:
        return any(_SAMPLING not in each for each in self._before.objects.scheduler.assumptions(self.pod))

    def _possible_views(
        self, earlier: list[ObjectChange], later: list[ObjectChange]
    ) -> Iterator[ClusterState | None]:
        """Yield the state as we saw it, then step by step an older one and a newer one. None is too many."""
        yield self._before
        if len(earlier) + len(later) > _MOST_CHANGES:
            yield None
            return
        for steps in ([(each.new, each.old) for each in earlier], [(each.old, each.new) for each in later]):
            state = self._before.fork() if steps else self._before
            for replaced, replacement in steps:
                _replace(state, replaced, replacement)
                yield state

    def _difference(self, predicted: ComponentAnswer, nodes: Sequence[str]) -> Difference:
        pod, snapshot, note = self.pod, self._before.objects.as_snapshot(), ""
        if len(snapshot.pods) > _MOST_SAVED_PODS:
            snapshot = _part_of(snapshot, pod, nodes)
            note = (
                "The cluster is too large to save, so the snapshot has only some of its nodes and pods. The "
                "command's counts of nodes differ, and so may its answer."
            )
        arguments = "fit", f"pod/{pod.name}", "-n", pod.namespace
        return Difference(predicted, self.reported, snapshot, arguments, note)


def _replace(state: ClusterState, old: Typed | None, new: Typed | None) -> None:
    if new:
        state.put(new)
    elif old:
        state.remove(old)


def _depends_on_other_nodes(pod: Pod) -> bool:
    affinity = pod.spec.affinity
    terms = (affinity.pod_affinity, affinity.pod_anti_affinity) if affinity else ()
    return any(each and each.required_during_scheduling_ignored_during_execution for each in terms) or any(
        each.when_unsatisfiable != "ScheduleAnyway" for each in pod.spec.topology_spread_constraints
    )


def _bearing_on(node: str, pod: Pod, changes: Iterable[ObjectChange]) -> list[ObjectChange]:
    """The scheduler's other bindings are left out: whichever it made first, it made sure that all fit."""
    reads_documents = has_device_claims(pod) or bool(claims_used(pod, VOLUME_CLAIM))
    return [
        each
        for each in changes
        if (each.node == node and not each.is_binding)
        or (reads_documents and isinstance(each.item, Document))
    ]


def _release_own_claims(state: ClusterState, pod: Pod, names: Sequence[str]) -> bool:
    """Undo the allocations that the scheduler wrote for this pod. Say whether all its claims are known."""
    claims = [state.objects.store.document(DEVICE_CLAIM, name, pod.namespace) for name in names]
    for claim in filter(None, claims):
        users = (claim.plain.get("status") or {}).get("reservedFor") or ()
        if all(each.get("uid") == pod.uid for each in users):
            state.put(replace(claim, plain=claim.plain | {"status": {}}))
    return all(claims)


def _without_claims(changes: Iterable[ObjectChange], pod: Pod, names: Sequence[str]) -> list[ObjectChange]:
    def is_own(item: Typed) -> bool:
        is_claim = isinstance(item, Document) and item.kind == DEVICE_CLAIM
        return (
            is_claim and isinstance(item, Document) and item.namespace == pod.namespace and item.name in names
        )

    return [each for each in changes if not is_own(each.item)]


def _part_of(snapshot: Snapshot, pod: Pod, named: Sequence[str]) -> Snapshot:
    names = {name for name in named if name in snapshot.nodes} or set(sorted(snapshot.nodes)[:10])
    pods = {key: each for key, each in snapshot.pods.items() if each.spec.node_name in names or each is pod}
    return replace(
        snapshot,
        nodes={name: snapshot.nodes[name] for name in sorted(names)},
        pods=pods,
        workloads=[each for each in snapshot.workloads if each.namespace == pod.namespace],
        documents={
            kind: [each for each in documents if each.namespace in ("", pod.namespace)][:_MOST_SAVED_PODS]
            for kind, documents in snapshot.documents.items()
        },
        node_files={name: files for name, files in snapshot.node_files.items() if name in names},
    )
