"""The resizes that were sent to one cluster state, and how each of them stands."""

from __future__ import annotations

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod
from kubeallot.kubelet.events import KILLING
from kubeallot.kubelet.preemption import victims_in
from kubeallot.simulation.kubelets import Kubelets
from kubeallot.simulation.node import SimulatedNode
from kubeallot.simulation.objects import ClusterObjects
from kubeallot.simulation.resizes import Patch, ResizeOutcome, Sizes, Verdict


class ResizeLog:
    """Resizes add up: each meets the nodes and quotas as the earlier ones left them."""

    def __init__(self, objects: ClusterObjects, kubelets: Kubelets) -> None:
        self._objects = objects
        self._kubelets = kubelets
        # The resizes that the API server accepted, in their order, each as the pod before and after.
        self._history: list[tuple[Pod, Pod]] = []
        # All of these go by the pod's UID.
        self._accepted: set[str] = set()
        self._caught_up: set[str] = set()
        self._refusals: dict[str, Refusal] = {}
        self._victims: dict[str, tuple[Pod, ...]] = {}
        # The restarts of resizes that were skipped to their end, and so left no events.
        self._unrecorded_restarts: dict[str, tuple[str, ...]] = {}

    def fork(self, objects: ClusterObjects, kubelets: Kubelets) -> ResizeLog:
        twin = ResizeLog(objects, kubelets)
        twin._history, twin._accepted = self._history.copy(), self._accepted.copy()
        twin._refusals, twin._victims = self._refusals.copy(), self._victims.copy()
        twin._unrecorded_restarts = self._unrecorded_restarts.copy()
        twin._caught_up = self._caught_up.copy()
        return twin

    def current(self, pod: Pod) -> Pod:
        """Return the pod with its latest spec, and the status that its kubelet last wrote."""
        if node := pod.spec.node_name:
            return self._kubelets.read(node).pods[pod.metadata.uid]
        stored: Pod = self._objects.pods[pod.full_name]
        return self.current(stored) if stored.spec.node_name else stored

    def validate(self, pod: Pod, change: Sizes | Patch) -> Pod | Refusal:
        """Return what the API server would make of the change. Nothing is stored."""
        rules, current = self._objects.rules_on(pod.spec.node_name), self.current(pod)
        if isinstance(change, Patch):
            return rules.patch_resize(current, change.body)
        return rules.resize(current, change.containers, change.pod_level)

    def send(self, pod: Pod, change: Sizes | Patch) -> None:
        before, after = self.current(pod), self.validate(pod, change)
        if isinstance(after, Refusal):
            self._refusals[pod.uid] = after
            return
        self._refusals.pop(pod.uid, None)
        if after.metadata.generation != before.metadata.generation:
            self._store(before, after)
        else:
            self.catch_up(pod)

    def dry_run(self, pod: Pod, change: Sizes | Patch) -> ResizeOutcome:
        """Return how the resize would stand if it were sent now. It is tried on a copy of the pod's node."""
        uid, before, after = pod.metadata.uid, self.current(pod), self.validate(pod, change)
        if isinstance(after, Refusal):
            return _refused(before, after)
        changes = after.metadata.generation != before.metadata.generation
        verdict = Verdict.ACCEPTED if changes or uid in self._accepted else Verdict.UNCHANGED
        if not after.spec.node_name:
            return ResizeOutcome(verdict, after)
        node, victims = self._kubelets.read(after.spec.node_name).fork(), self._victims.get(uid, ())
        if changes:
            victims += _update(node, after)
        elif not pod.metadata.deletion_timestamp:
            node.catch_up(uid)
        return self._outcome_on(node, uid, verdict, victims)

    def repeat(
        self, pod: Pod, replica: Pod, restarts: tuple[str, ...], *, charges: bool
    ) -> ResizeOutcome | None:
        """Give an untouched pod the valid resize that a replica completed, or return None if it cannot be.

        It skips the container runtime, but not the kubelet's admission. See `repeated_resizes`. Without
        `charges`, quotas count the resize only when they are next recounted.
        """
        metadata, node, sized = pod.metadata, self._kubelets.write(pod.spec.node_name), replica.spec
        # `replica` was made from one of the pods, and can stand for that one as it is.
        done = replica
        if replica.metadata.uid != metadata.uid or replica.metadata.generation == metadata.generation:
            spec = replace(pod.spec, containers=sized.containers, init_containers=sized.init_containers)
            done = Pod(replace(metadata, generation=metadata.generation + 1), spec, replica.status)
        if node.pods[metadata.uid] is not pod or not node.skip_to(done):
            return None
        stored = Pod(done.metadata, done.spec, pod.status)
        if charges:
            self._charge(pod, stored)
        else:
            self._history.append((pod, stored))
        self._accepted.add(metadata.uid)
        if restarts:
            self._unrecorded_restarts[metadata.uid] = restarts
        return ResizeOutcome(Verdict.ACCEPTED, done, restarts=restarts)

    def recount_quotas_of(self, pod: Pod) -> None:
        """Do the quota controller's part for this pod alone."""
        charged, uid = self._kubelets.as_charged, pod.metadata.uid
        if uid in charged:
            now = self.current(pod)
            self._objects.charge(charged[uid], now)
            charged[uid] = now

    def has_touched(self, pod: Pod) -> bool:
        """Say whether a resize of this pod was stored, or one from before the snapshot was run to its end."""
        return pod.metadata.uid in self._accepted or pod.metadata.uid in self._caught_up

    def catch_up(self, pod: Pod) -> None:
        """Let a resize that the snapshot caught under way run to its end."""
        if pod.spec.node_name and not pod.metadata.deletion_timestamp:
            self._caught_up.add(pod.uid)
            self._kubelets.write(pod.spec.node_name).catch_up(pod.uid)

    def _store(self, before: Pod, after: Pod) -> None:
        self._charge(before, after)
        self._accepted.add(after.uid)
        if not after.spec.node_name:
            self._objects.put_pod(after)
            return
        if victims := _update(self._kubelets.write(after.spec.node_name), after):
            self._victims[after.uid] = (*self._victims.get(after.uid, ()), *victims)

    def _charge(self, before: Pod, after: Pod) -> None:
        self._history.append((before, after))
        charged, uid = self._kubelets.as_charged, after.metadata.uid
        self._objects.charge(charged.get(uid, before), after)
        charged[uid] = after

    def send_others_again(self, earlier: ResizeLog, pod: Pod) -> None:
        """Repeat the resizes of another state, except this pod's.

        Those on other nodes can bear on the pod only through a quota, so they are only charged.
        """
        name, held_back = pod.spec.node_name, earlier._held_back_beside(pod)
        for before, after in earlier._history:
            if after.uid != pod.uid:
                is_sent = after.spec.node_name == name and after.uid not in held_back
                (self._store if is_sent else self._charge)(before, after)
        if held_back:
            node = self._kubelets.write(name)
            node.judge_unseen()
            node.resume(held_back.values())

    def _held_back_beside(self, pod: Pod) -> dict[str, Pod]:
        """Return by UID the neighbours whose resize changed no allocation, and would not without this pod's.

        They can be put in the queue as they stand. Sending each again would cost a pass over all.
        """
        name = pod.spec.node_name
        sent = [before for before, after in self._history if name and after.spec.node_name == name]
        if len(sent) < 2 or len({each.uid for each in sent}) < len(sent):
            return {}
        node, held_back = self._kubelets.read(name), {}
        for before in sent:
            now = node.pods.get(before.uid, before)
            is_unmoved = not before.status.is_resizing and node.manager.as_allocated(before) is before
            if is_unmoved and now.status.condition(RESIZE_PENDING) and not now.has_ended:
                held_back[before.uid] = now
            elif before.uid == pod.uid:
                return {}
        held_back.pop(pod.uid, None)
        return held_back

    def outcome(self, pod: Pod) -> ResizeOutcome:
        """Return how the pod's resize stands now, which later requests may have changed."""
        uid, current = pod.metadata.uid, self.current(pod)
        if refusal := self._refusals.get(uid):
            return _refused(current, refusal)
        verdict = Verdict.ACCEPTED if uid in self._accepted else Verdict.UNCHANGED
        if not current.spec.node_name:
            return ResizeOutcome(verdict, current)
        node = self._kubelets.read(current.spec.node_name)
        return self._outcome_on(node, uid, verdict, self._victims.get(uid, ()))

    def _outcome_on(
        self, node: SimulatedNode, uid: str, verdict: Verdict, victims: tuple[Pod, ...]
    ) -> ResizeOutcome:
        """`verdict` is the one that stands unless the kubelet reports something else."""
        current = node.pods[uid]
        if current.has_ended:
            return ResizeOutcome(verdict, current)
        restarts = self._unrecorded_restarts.get(uid, ())
        for each in node.events:
            if each.reason == KILLING and each.pod.uid == uid and each.container not in restarts:
                restarts += (each.container,)
        if pending := current.status.condition(RESIZE_PENDING):
            verdict = Verdict.DEFERRED if pending.reason == Verdict.DEFERRED else Verdict.INFEASIBLE
            return ResizeOutcome(verdict, current, pending.reason, pending.message, restarts, victims)
        if stuck := current.status.condition(RESIZE_IN_PROGRESS):
            return ResizeOutcome(Verdict.STUCK, current, stuck.reason, stuck.message, restarts, victims)
        return ResizeOutcome(verdict, current, restarts=restarts, victims=victims)


def _refused(pod: Pod, refusal: Refusal) -> ResizeOutcome:
    return ResizeOutcome(Verdict.REFUSED, pod, refusal.reason, refusal.message, refusal=refusal)


def _update(node: SimulatedNode, pod: Pod) -> tuple[Pod, ...]:
    """Hand the kubelet a new spec, and return the pods that it killed for it."""
    node.judge_unseen()
    seen = len(node.events)
    node.update(pod)
    return tuple(victims_in(node.events[seen:]))
