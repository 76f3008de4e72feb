"""Applies a manifest to a cluster state, lets the controllers run, and reads how far each workload got."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.pod import Pod
from kubeallot.api.readiness import is_available
from kubeallot.api.workload import DAEMON_SET, DEPLOYMENT, JOB, STATEFUL_SET, Workload, WorkloadKey
from kubeallot.controllers import job, stateful_set
from kubeallot.controllers.ownership import is_active
from kubeallot.controllers.pod_template import ordinal_of, target_node
from kubeallot.questions.rollout.manifest import Manifest
from kubeallot.simulation.apply_objects import apply_documents
from kubeallot.simulation.apply_workloads import ApplyResult, WorkloadChange, apply_workload
from kubeallot.simulation.control_loop import MOST_PODS, run_controllers
from kubeallot.simulation.reconciler import daemon_nodes
from kubeallot.simulation.state import ClusterState

POD = "Pod"


class Progress(msgspec.Struct, frozen=True):
    """How far one workload got."""

    applied: ApplyResult
    wanted: int = 0
    # Its active pods: the available ones of the new revision, those that must still go, and the unavailable.
    updated: Sequence[Pod] = ()
    outdated: Sequence[Pod] = ()
    unavailable: Sequence[Pod] = ()
    # The pods below a StatefulSet's partition, which keep their revision. They are not counted in `wanted`.
    held_back: int = 0
    lacks_held_back: bool = False

    @property
    def is_complete(self) -> bool:
        is_short = len(self.updated) < self.wanted or self.lacks_held_back
        return not (self.applied.refusal or is_short or self.outdated)


@dataclass
class PlayedRollout:
    state: ClusterState
    workloads: dict[WorkloadKey, Progress]
    refused: list[tuple[Document, Refusal]]

    @property
    def stalled(self) -> set[WorkloadKey]:
        return {key for key, each in self.workloads.items() if not each.is_complete}

    @property
    def severity(self) -> int:
        return int(bool(self.refused or self.stalled))


def play(
    state: ClusterState, manifest: Manifest, change: Callable[[ClusterState], object] | None = None
) -> PlayedRollout:
    """`change` is made after the manifest's other objects are stored, and before its workloads are."""
    refused = list(apply_documents(state.objects, manifest.documents))
    if change:
        change(state)
    applied = [apply_workload(state, each) for each in manifest.workloads]
    _check_size(state, applied)
    applied += (_apply_pod(state, pod) for pod in manifest.pods)
    run_controllers(state)
    return PlayedRollout(state, {each.workload.key: _progress(state, each) for each in applied}, refused)


def _check_size(state: ClusterState, applied: Sequence[ApplyResult]) -> None:
    changed = [each for each in applied if each.change is not WorkloadChange.UNCHANGED and not each.refusal]
    count = sum(_wanted(state, each.workload) for each in changed)
    if count > MOST_PODS:
        raise InputError(
            f"the manifest asks for {count:,} new pods, and a rehearsal takes at most {MOST_PODS:,}",
            hint=(
                f"{max(changed, key=lambda each: _wanted(state, each.workload)).workload.name} asks for the "
                "most"
            ),
        )


def _wanted(state: ClusterState, workload: Workload) -> int:
    if workload.kind == DAEMON_SET:
        return len(daemon_nodes(state.objects, workload))
    return job.wanted_pods(workload) if workload.kind == JOB else max(0, workload.desired)


def _apply_pod(state: ClusterState, pod: Pod) -> ApplyResult:
    workload = Workload(POD, pod.metadata, pod)
    if stored := state.get(pod):
        sizes = {each.name: each.resources.requests for each in stored.spec.all_containers}
        if all(
            each.name in sizes and each.resources.requests.items() <= sizes[each.name].items()
            for each in pod.spec.all_containers
        ):
            return ApplyResult(workload, WorkloadChange.UNCHANGED)
        message = (
            f'Pod "{pod.name}" is invalid: spec: Forbidden: pod updates may not change fields other than'
        )
        return ApplyResult(
            workload, WorkloadChange.UPDATED, Refusal("Invalid", f"{message} `spec.containers[*].image`, ...")
        )
    created = state.create(pod)
    return ApplyResult(workload, WorkloadChange.CREATED, created if isinstance(created, Refusal) else None)


def _progress(state: ClusterState, result: ApplyResult) -> Progress:
    workload, objects = result.workload, state.objects
    if workload.kind == POD:
        pods = [pod for pod in (state.get(workload.template),) if pod and not result.refusal]
        if pods and (is_available(pods[0]) or pods[0].status.phase == "Succeeded"):
            return Progress(result, 1, pods)
        return Progress(result, 1, unavailable=pods)
    applied = state.controllers.applied.get(workload.key)
    if applied is None:
        return Progress(result, _wanted(state, workload) if result.refusal else 0)
    pods = list(filter(is_active, objects.index.owned_by(workload.key)))
    unavailable = [pod for pod in pods if not is_available(pod)]
    wanted, held_back = _wanted(state, workload), []
    if workload.kind == DEPLOYMENT:
        new = objects.index.owned_by(applied.replica_sets[-1])
    elif workload.kind == STATEFUL_SET:
        ordinals, updated = stateful_set.ordinals(workload), stateful_set.updated_ordinals(workload)
        if result.change is WorkloadChange.UPDATED or any(
            not stateful_set.has_revision(pod, applied.revision) for pod in pods
        ):
            held_back = [ordinal for ordinal in ordinals if ordinal not in updated]
        else:
            updated = ordinals
        lower = {ordinal_of(pod) for pod in pods if is_available(pod)}
        pods = [pod for pod in pods if ordinal_of(pod) in updated or ordinal_of(pod) not in ordinals]
        new = [
            pod
            for pod in pods
            if stateful_set.has_revision(pod, applied.revision) and ordinal_of(pod) in updated
        ]
    elif workload.kind == DAEMON_SET:
        nodes = set(daemon_nodes(objects, workload))
        pods = [pod for pod in pods if target_node(pod) in nodes]
        new = [pod for pod in pods if stateful_set.has_revision(pod, applied.revision)]
    else:
        new = pods
    uids = {pod.uid for pod in new}
    return Progress(
        result,
        wanted - len(held_back),
        [pod for pod in new if is_available(pod)],
        [pod for pod in pods if pod.uid not in uids],
        unavailable,
        len(held_back),
        bool(held_back) and not lower.issuperset(held_back),
    )
