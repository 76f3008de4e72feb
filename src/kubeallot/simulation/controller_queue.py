"""What the controllers of one cluster state have yet to react to, and what they have done."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING

import msgspec

from kubeallot.api.errors import Refusal
from kubeallot.api.forkable import ForkableDict
from kubeallot.api.pod import Pod
from kubeallot.api.workload import Workload, WorkloadKey

if TYPE_CHECKING:
    from kubeallot.simulation.placement_results import NodeAnswer, Placement

# Why a controller creates a pod: to replace the deleted pod with this UID, or for this applied workload.
Purpose = str | WorkloadKey


class Choices(msgspec.Struct, frozen=True):
    """How the simulation decides what a real cluster leaves to chance."""

    # Among nodes or pods that tie, take the last instead of the first.
    last_of_ties: bool = False
    # Pods of one priority reach the scheduler as they were created (0), smallest first (1) or largest (-1).
    by_size: int = 0


class AppliedWorkload(msgspec.Struct, frozen=True):
    """A workload whose controller runs in full. Any other only replaces the pods that it loses."""

    workload: Workload
    # The `controller-revision-hash` of a StatefulSet's or a DaemonSet's template.
    revision: str = ""
    # A Deployment's ReplicaSets, from the oldest to the one that has its template.
    replica_sets: tuple[WorkloadKey, ...] = ()
    # The workload and its active pods before the apply.
    before: Workload | None = None
    earlier_pods: tuple[Pod, ...] = ()


class Setback(msgspec.Struct, frozen=True):
    """Why a pod that is needed does not exist. Exactly one of the last three fields is set."""

    pod: Pod
    refusal: Refusal | None = None
    rejection: NodeAnswer | None = None
    # A sentence on why the controller does not create it.
    withheld: str = ""


class ControllerQueue:
    """Only changes that were made through verbs are queued. The snapshot is taken to be at rest."""

    def __init__(self) -> None:
        self.choices = Choices()
        # Whether a tie, and an order of arrival, have come up so far.
        self.met_tie = self.met_order = False
        self.applied: dict[WorkloadKey, AppliedWorkload] = {}
        # By UID, the deleted pods that have a controller and no replacement yet.
        self.departed: dict[str, Pod] = {}
        self.setbacks: dict[Purpose, Setback] = {}
        # By the UID of a deleted pod, the pod that was created in its place.
        self.replacements: ForkableDict[str, Pod] = ForkableDict()
        # By UID, what the scheduler and the kubelet last made of a pod.
        self.placements: ForkableDict[str, Placement] = ForkableDict()
        # By UID, the pods that a controller has created and that have no node yet.
        self.waiting: dict[str, tuple[Purpose, Pod | None]] = {}
        # By workload, the pods that were preempted for it, and the nodes whose kubelet has rejected its pods.
        self.victims: dict[WorkloadKey, tuple[Pod, ...]] = {}
        self.rejecting: dict[WorkloadKey, frozenset[str]] = {}
        # By Job, how many of its pods were evicted or preempted.
        self.job_disruptions: dict[WorkloadKey, int] = {}
        # These count the changes to any pod's place, and those that freed capacity on a schedulable node.
        self.changes = self.freeings = 0
        # By UID, the count that applies to an unschedulable pod as of its last attempt.
        self.attempts: dict[str, int] = {}

    def fork(self) -> ControllerQueue:
        twin = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | ForkableDict):
                setattr(twin, name, value.copy() if isinstance(value, dict) else value.fork())
        return twin

    def note_deletion(self, pod: Pod) -> None:
        self.attempts.pop(pod.uid, None)
        self.waiting.pop(pod.uid, None)
        self.changes += 1
        if owner := pod.metadata.controller:
            self.departed[pod.uid] = pod
            if owner.kind == "Job" and not pod.has_ended:
                key = owner.kind, pod.namespace, owner.name
                self.job_disruptions[key] = self.job_disruptions.get(key, 0) + 1

    def note_freed_capacity(self) -> None:
        self.changes += 1
        self.freeings += 1

    def note_replacement(self, old: Pod, new: Pod) -> None:
        self.departed.pop(old.uid, None)
        self.setbacks.pop(old.uid, None)
        self.replacements[old.uid] = new
