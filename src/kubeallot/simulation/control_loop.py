"""Runs the controllers and the scheduler of a cluster state until nothing changes any more.

Time passes in rounds. In each, the controllers act on what they see, the scheduler takes the pods that wait,
and then the pods that a controller has deleted finish terminating. So a new pod first meets a cluster in
which the pod that it replaces still holds its node and its quota, as it does in a real one. A pod that a
kubelet admits is Ready at once.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.pod import CPU, MEMORY, POD_SCHEDULED, Pod, PodStatus
from kubeallot.api.workload import JOB, REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET, WorkloadKey
from kubeallot.controllers import job, stateful_set
from kubeallot.controllers.ownership import owners_of
from kubeallot.kubelet.node_info import demand
from kubeallot.scheduler.results import NodeFit
from kubeallot.simulation import placement
from kubeallot.simulation.claims import create_claims
from kubeallot.simulation.components import Components
from kubeallot.simulation.controller_queue import Purpose, Setback
from kubeallot.simulation.placement_results import NodeAnswer, Placement
from kubeallot.simulation.reconciler import Reconciler
from kubeallot.simulation.replacement import manifest_after, why_not_replaced

# A question that asks for more new pods than this is refused. A loop may create twice as many, with retries.
MOST_PODS = 50_000
_MOST_TIES_KEPT = 10
_DELETED = "2100-01-01T00:00:00Z"


def run_controllers(state: Components) -> None:
    """A pod that was unschedulable before is tried again only once capacity has been freed."""
    ControlLoop(state).run()


class ControlLoop:
    def __init__(self, state: Components) -> None:
        self.state = state
        self._queue = state.controllers
        self._reconcilers = [Reconciler(self, each) for each in self._queue.applied.values()]
        self._terminating: list[Pod] = []
        self._created = 0

    def run(self) -> None:
        has_moved = True
        while has_moved:
            has_moved = self._replace_departed()
            for reconciler in self._reconcilers:
                has_moved |= reconciler.sync()
            has_moved |= self._schedule_waiting()
            if self._terminating:
                for pod in self._terminating:
                    self._remove(pod)
                self._terminating = []
                self._schedule_waiting()
                has_moved = True
        self.state.recount_quotas()

    def create(self, manifest: Pod, purpose: Purpose, replaces: Pod | None = None) -> bool:
        """Send a controller's pod to the API server, and say whether that took it."""
        self._created += 1
        if self._created > 2 * MOST_PODS:
            raise InputError(
                f"the rehearsal does not come to an end: it has created {2 * MOST_PODS:,} pods",
                hint=(
                    "the last was one of "
                    f"{manifest.namespace}/{manifest.name or manifest.metadata.generate_name}"
                ),
            )
        objects = self.state.objects
        pod = create_claims(objects, manifest) or objects.admit_pod(manifest)
        if isinstance(pod, Refusal):
            self._queue.setbacks[purpose] = Setback(manifest, refusal=pod)
            return False
        self._queue.waiting[pod.uid] = purpose, replaces
        if replaces:
            self._queue.note_replacement(replaces, pod)
        if not pod.spec.node_name:
            objects.put_pod(pod)
            return True
        return self._follow(placement.place(self.state, pod)) and pod.full_name in self.state.objects.pods

    def delete(self, pod: Pod) -> None:
        """Delete a pod for its controller. One that runs terminates until the end of the round."""
        if pod.has_ended or not pod.spec.node_name:
            self._remove(pod)
        else:
            self.state.objects.put_pod(
                replace(pod, metadata=replace(pod.metadata, deletion_timestamp=_DELETED))
            )
            self._terminating.append(pod)

    def _remove(self, pod: Pod) -> None:
        if (stored := self.state.objects.pods.get(pod.full_name)) and stored.uid == pod.uid:
            self.state.delete_stored(stored)
        self._queue.departed.pop(pod.uid, None)

    def _replace_departed(self) -> bool:
        queue, changes = self._queue, self._queue.changes
        for pod in list(queue.departed.values()):
            owners = owners_of(pod, self.state.objects.store.workloads)
            if reconciler := next((each for each in self._reconcilers if each.key in owners), None):
                reconciler.note_loss(queue.departed.pop(pod.uid))
            elif reason := self._why_never(pod, owners[0]):
                queue.setbacks[pod.uid] = Setback(queue.departed.pop(pod.uid), withheld=reason)
            elif awaited := self._awaited(pod, owners[0]):
                reason = f"Its StatefulSet creates pods in order, and waits for {awaited.name} to be Ready."
                queue.setbacks[pod.uid] = Setback(pod, withheld=reason)
            else:
                self.create(manifest_after(self.state.objects, pod), pod.uid, pod)
        return queue.changes != changes

    def _why_never(self, pod: Pod, owner: WorkloadKey) -> str:
        objects = self.state.objects
        if reason := why_not_replaced(objects, pod):
            return reason
        workload = objects.store.workloads.get(owner)
        if owner[0] == STATEFUL_SET and self.state.objects.pods.get(pod.full_name):
            return "A pod of its name exists again."
        if workload is None:
            return ""
        if workload.kind == JOB:
            return job.why_not_replaced(workload, self._queue.job_disruptions.get(owner, 1))
        is_counted = workload.kind in (REPLICA_SET, REPLICATION_CONTROLLER) and workload.replicas is not None
        if is_counted and objects.index.count_active(owner) >= workload.replicas:
            return f"Its {workload.kind} has all its replicas without it."
        return ""

    def _awaited(self, pod: Pod, owner: WorkloadKey) -> Pod | None:
        objects = self.state.objects
        if owner[0] != STATEFUL_SET or not stateful_set.is_ordered(objects.store.workloads.get(owner)):
            return None
        gone = (
            Pod(each.metadata)
            for each in self._queue.departed.values()
            if each.namespace == pod.namespace and each.metadata.controller == pod.metadata.controller
        )
        return stateful_set.awaited_pod(pod, (*objects.index.owned_by(owner), *gone))

    def _schedule_waiting(self) -> bool:
        state, queue = self.state, self._queue
        due = [pod for pod in state.objects.pods_on("") if placement.is_queued(pod) and self._is_due(pod)]
        queue.met_order |= any(
            pod.metadata.owner_references != due[0].metadata.owner_references for pod in due
        )
        has_moved = False
        failed: Placement | None = None
        for pod in sorted(due, key=self._queue_order):
            queue.attempts[pod.uid] = self._count_for(pod)
            if failed and _is_alike(pod, failed.pod):
                placed = placement.leave_unschedulable(state, pod, failed.decision)
            else:
                placed = placement.schedule(state, pod, choose=self._choose)
            failed = None if placed.admit_result or placed.victims else placed
            has_moved |= self._follow(placed)
        return has_moved

    def _count_for(self, pod: Pod) -> int:
        return self._queue.changes if pod.uid in self._queue.waiting else self._queue.freeings

    def _is_due(self, pod: Pod) -> bool:
        condition = pod.status.condition(POD_SCHEDULED)
        return not condition or self._queue.attempts.get(pod.uid, 0) != self._count_for(pod)

    def _queue_order(self, pod: Pod) -> tuple[object, ...]:
        priority, *arrival = placement.queue_order(pod)
        sign = self._queue.choices.by_size if pod.uid in self._queue.waiting else 0
        size = demand(pod) if sign else {}
        is_new = pod.uid in self._queue.waiting
        return priority, is_new, sign * size.get(CPU, 0), sign * size.get(MEMORY, 0), *arrival

    def _choose(self, pod: Pod, tied: Sequence[str]) -> str:
        """The scheduler picks among tied nodes at random, so retries end on one that admits the pod."""
        queue = self._queue
        queue.met_tie = True
        rejecting = queue.rejecting.get(self._workload_of(pod), ())
        ordered = reversed(tied) if queue.choices.last_of_ties else tied
        return next((node for node in ordered if node not in rejecting), tied[0])

    def _workload_of(self, pod: Pod) -> WorkloadKey:
        owners = owners_of(pod, self.state.objects.store.workloads)
        return next((each for each in owners if each in self._queue.applied), None) or (
            owners[-1] if owners else ("Pod", pod.namespace, pod.name)
        )

    def _follow(self, placed: Placement) -> bool:
        """Take note of what became of a pod, and say whether that can lead to anything new."""
        queue, pod, admitted = self._queue, placed.pod, placed.admit_result
        killed = admitted.victims if admitted else ()
        for victim in killed:
            # The kubelet leaves it Failed, and its controller replaces it like a pod that was deleted.
            if victim.metadata.controller:
                self._remove(victim)
                queue.note_deletion(replace(victim, status=PodStatus("Running")))
        if victims := (*placed.victims, *killed):
            key = self._workload_of(pod)
            queue.victims[key] = (*queue.victims.get(key, ()), *victims)
        earlier: Placement | None = queue.placements.get(pod.uid)
        # A list of ties can name every node, so only a few of them are kept.
        decision = replace(placed.decision, tied=placed.decision.tied[:_MOST_TIES_KEPT])
        all_victims = (*(earlier.victims if earlier else ()), *victims)
        queue.placements[pod.uid] = Placement(pod, decision, all_victims, admitted)
        if admitted is None:
            return bool(victims)
        queue.attempts.pop(pod.uid, None)
        if admitted.refusal and pod.uid in queue.waiting and pod.metadata.controller:
            return self._follow_rejection(placed) or bool(victims)
        queue.waiting.pop(pod.uid, None)
        queue.changes += 1
        return True

    def _follow_rejection(self, placed: Placement) -> bool:
        """The controller creates another pod, and the scheduler gives it the same node unless others tie."""
        queue, pod, node = self._queue, placed.pod, placed.pod.spec.node_name
        purpose, replaces = queue.waiting[pod.uid]
        answer = NodeAnswer(pod, node, NodeFit(), placed.admit_result, self.state.node(node).fork())
        # Removing the Failed pod frees nothing, so it gives no other pod a reason to try again.
        counts = queue.changes, queue.freeings
        self._remove(pod)
        queue.changes, queue.freeings = counts
        queue.setbacks[purpose] = Setback(pod, rejection=answer)
        if replaces:
            queue.departed[replaces.uid] = replaces
            del queue.replacements[replaces.uid]
        key = self._workload_of(pod)
        known = queue.rejecting.get(key, frozenset())
        queue.rejecting[key] = known | {node}
        return node not in known


def _is_alike(pod: Pod, other: Pod) -> bool:
    """Say whether the scheduler cannot tell two pods apart. Claims and volumes may belong to one of them."""
    return (
        (pod.namespace, pod.metadata.labels, pod.spec) == (other.namespace, other.metadata.labels, other.spec)
        and not (
            pod.status.nominated_node_name or other.status.nominated_node_name or pod.spec.resource_claims
        )
        and not any(each.ephemeral for each in pod.spec.volumes)
    )
