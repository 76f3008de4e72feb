"""Plays `kubectl apply` for a workload. Its controller then runs in full when the state settles."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

import msgspec
from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.meta import Metadata, OwnerReference, parse_time
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.workload import (
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    REPLICA_SET,
    STATEFUL_SET,
    Strategy,
    Workload,
    WorkloadKey,
    WorkloadStatus,
)
from kubeallot.apiserver.workloads import workload_refusal
from kubeallot.controllers import deployment, pod_template, revisions
from kubeallot.controllers.autoscaler import HorizontalPodAutoscaler
from kubeallot.controllers.ownership import is_active
from kubeallot.controllers.stateful_set import ON_DELETE
from kubeallot.controllers.template_changes import is_same_template, last_applied_spec
from kubeallot.simulation.apply_strategy import merged_strategy
from kubeallot.simulation.claims import resource_of, take_quota, workload_usage
from kubeallot.simulation.controller_queue import AppliedWorkload
from kubeallot.simulation.objects import ClusterObjects
from kubeallot.simulation.state import ClusterState


class WorkloadChange(StrEnum):
    CREATED = "created"
    # Its pod template has changed.
    UPDATED = "updated"
    SCALED = "scaled"
    UNCHANGED = "unchanged"


class ApplyResult(msgspec.Struct, frozen=True):
    # As it is stored, or as it was sent if it is refused.
    workload: Workload
    change: WorkloadChange
    refusal: Refusal | None = None
    assumptions: tuple[str, ...] = ()


def apply_workload(state: ClusterState, manifest: Workload, *, keeps_template: bool = False) -> ApplyResult:
    """With `keeps_template` the manifest is the stored workload with other settings."""
    objects = state.objects
    stored: Workload | None = objects.store.workloads.get(manifest.key)
    pods = objects.index.owned_by(manifest.key)
    active = sorted(
        filter(is_active, pods), key=lambda pod: pod.metadata.creation_timestamp or "", reverse=True
    )
    notes: list[str] = []
    is_same = keeps_template or _is_same(objects, stored, manifest, active, notes)
    running = stored.desired if stored else len(active)
    workload = _merged(objects, stored, manifest, running if stored or active else None, notes)
    if not (stored or pods):
        change = WorkloadChange.CREATED
    elif not is_same:
        change = WorkloadChange.UPDATED
    else:
        is_scaled = workload.desired != running and workload.kind != DAEMON_SET
        change = WorkloadChange.SCALED if is_scaled else WorkloadChange.UNCHANGED
    refusal = workload_refusal(workload, stored, objects.control_plane_release, changes_template=not is_same)
    if refusal is None and change is WorkloadChange.CREATED:
        refusal = _count_against_quota(objects, workload)
    if refusal is None and workload.kind == DEPLOYMENT and not (is_same or workload.settings.paused):
        replica_set = pod_template.replica_set_of(workload, pod_template.template_hash(workload))
        if not any(is_same_template(each, workload) for each in objects.index.replica_sets_of(workload.key)):
            refusal = _count_against_quota(objects, replica_set)
    if refusal:
        return ApplyResult(workload, change, refusal, tuple(notes))
    objects.store.workloads[workload.key] = workload
    applied = AppliedWorkload(workload, before=stored, earlier_pods=tuple(active))
    if workload.kind == DEPLOYMENT:
        before = stored or replace(workload, replicas=running)
        applied = replace(
            applied, replica_sets=_store_replica_sets(objects, workload, before, active, is_same)
        )
    elif workload.kind in (STATEFUL_SET, DAEMON_SET):
        known = revisions.update_revision(stored or workload, active)
        applied = replace(applied, revision=known if is_same else revisions.new_revision(workload))
    # The manifest may bring what a Pending pod has been waiting for.
    state.controllers.attempts |= {pod.uid: -1 for pod in active if not pod.spec.node_name}
    if workload.kind != CRON_JOB:
        state.controllers.applied[workload.key] = applied
    return ApplyResult(workload, change, None, tuple(notes))


def _is_same(
    objects: ClusterObjects,
    stored: Workload | None,
    manifest: Workload,
    pods: Sequence[Pod],
    notes: list[str],
) -> bool:
    name = f"{manifest.kind} {manifest.namespace}/{manifest.name}"
    if stored:
        is_same = is_same_template(stored, manifest)
        lacking = f"The input has only a part of the template of {name}"
    elif pods:
        is_same = None if all(_looks_made_from(objects, pod, manifest.template) for pod in pods) else False
        lacking = f"The input has the pods of {name} but not the {manifest.kind} itself"
    else:
        return False
    if is_same is None:
        notes.append(
            f"{lacking}. The images and sizes are the manifest's, so the template is taken to be unchanged. "
            "A change to the environment or the arguments would start a rollout; kubeallot collect saves "
            "what it takes to tell."
        )
    return is_same is not False


def _looks_made_from(objects: ClusterObjects, pod: Pod, template: Pod) -> bool:
    sizes = {each.name: each.resources for each in pod.spec.all_containers}
    wanted = objects.rules_on("").defaulted(template).spec
    return (
        revisions.may_come_from(pod, template)
        and template.metadata.labels.items() <= pod.metadata.labels.items()
        and wanted.node_selector.items() <= pod.spec.node_selector.items()
        and all(
            each.resources.requests.items() <= sizes[each.name].requests.items()
            and each.resources.limits.items() <= sizes[each.name].limits.items()
            for each in wanted.all_containers
        )
    )


def _merged(
    objects: ClusterObjects,
    stored: Workload | None,
    manifest: Workload,
    running: int | None,
    notes: list[str],
) -> Workload:
    """Return what the API server holds after the apply. A field that the manifest leaves out stays."""
    replicas = running if manifest.replicas is None and manifest.kind != DAEMON_SET else manifest.replicas
    workload = replace(manifest, replicas=_within_autoscaler(objects, manifest, replicas, notes))
    if stored is None:
        return replace(workload, status=WorkloadStatus())
    old, new, applied = stored.settings, manifest.settings, last_applied_spec(stored)
    if manifest.replicas is None and "replicas" in applied:
        notes.append(
            f"{manifest.kind} {manifest.name} is taken to keep its {running} replicas. The manifest that was "
            "last applied stated them, so a client-side kubectl apply would set them to 1 this once."
        )
    # kubectl removes a field only if the manifest that it last applied had it.
    settings = replace(
        new,
        strategy=merged_strategy(old.strategy, new.strategy, applied, "strategy"),
        update_strategy=_update_strategy(stored, manifest, applied, notes),
        paused=new.paused or (old.paused and "paused" not in applied),
    )
    return replace(workload, metadata=stored.metadata, settings=settings, status=stored.status)


def _update_strategy(
    stored: Workload, manifest: Workload, applied: dict[str, Any], notes: list[str]
) -> Strategy | None:
    new = manifest.settings.update_strategy
    merged = merged_strategy(stored.settings.update_strategy, new, applied, "updateStrategy")
    if manifest.kind != STATEFUL_SET or new != Strategy(ON_DELETE) or merged == new:
        return merged
    # A null is read as an absent field, so the manifest may well have one.
    notes.append(
        f"The manifest of {manifest.name} is taken to have `rollingUpdate: null` beside `type: OnDelete`. "
        "Otherwise the stored rollingUpdate stays, and the API server refuses the two together."
    )
    return new


def _within_autoscaler(
    objects: ClusterObjects, workload: Workload, replicas: int | None, notes: list[str]
) -> int | None:
    for autoscaler in objects.store.of(HorizontalPodAutoscaler, workload.namespace):
        spec, count = autoscaler.spec, 1 if replicas is None else replicas
        # An autoscaler leaves a workload alone that has been scaled to zero.
        if count > 0 and (spec.scale_target_ref.kind, spec.scale_target_ref.name) == (
            workload.kind,
            workload.name,
        ):
            count = max(spec.min_replicas, min(count, spec.max_replicas or count))
            notes.append(
                f"The HorizontalPodAutoscaler {autoscaler.name} is taken to keep {workload.name} at {count}."
            )
            return count
    return replicas


def _count_against_quota(objects: ClusterObjects, workload: Workload) -> Refusal | None:
    return take_quota(objects, resource_of(workload), workload.metadata, workload_usage(workload))


def _store_replica_sets(
    objects: ClusterObjects, workload: Workload, before: Workload, pods: Sequence[Pod], is_same: bool
) -> tuple[WorkloadKey, ...]:
    """Store the ReplicaSets that take part in the rollout, and return their keys with the new one last."""
    known = {each.key: each for each in objects.index.replica_sets_of(workload.key)}
    known |= {each.key: each for each in _made_up_replica_sets(workload, pods) if each.key not in known}
    if is_same:
        listed = (each for each in known.values() if not each.template.metadata.controller)
        new = revisions.current_replica_set(before, listed, pods)
        new = known.get(new.key, new)
    else:
        new = pod_template.replica_set_of(workload, pod_template.template_hash(workload))
        # A rollback gives the pods of an earlier revision their ReplicaSet back.
        new = next(
            (each for each in known.values() if _is_revision_of(each, workload)), known.get(new.key, new)
        )
    old = [
        each
        for each in known.values()
        if each.key != new.key and (each.desired or objects.index.owned_by(each.key))
    ]
    ordered = [*sorted(old, key=lambda each: (parse_time(each.metadata.creation_timestamp), each.name)), new]
    sizes = [each.desired for each in ordered]
    if workload.desired != before.desired:
        sizes = deployment.sizes_after_scaling(workload, before, sizes)
        # Even a paused Deployment scales up from zero, by the ReplicaSet that it has.
        if is_same and workload.settings.paused and not any(sizes):
            sizes[-1] = workload.desired
    for each, size in zip(ordered, sizes, strict=True):
        objects.store.workloads[each.key] = replace(each, replicas=size)
    return tuple(each.key for each in ordered)


def _is_revision_of(replica_set: Workload, workload: Workload) -> bool:
    return bool(replica_set.desired and is_same_template(replica_set, workload))


def _made_up_replica_sets(workload: Workload, pods: Sequence[Pod]) -> list[Workload]:
    """Stand in for the ReplicaSets of these pods. A pod serves as the template, and keeps its owner."""
    by_owner: dict[str, list[Pod]] = {}
    for pod in pods:
        if owner := pod.metadata.controller:
            by_owner.setdefault(owner.name, []).append(pod)
    owners = (OwnerReference(DEPLOYMENT, workload.name, controller=True),)
    return [
        Workload(
            REPLICA_SET,
            Metadata(
                name,
                namespace=workload.namespace,
                creation_timestamp=own[-1].metadata.creation_timestamp,
                owner_references=owners,
            ),
            pod_template.copy_of(own[0]),
            LabelSelector(own[0].metadata.labels),
            len(own),
        )
        for name, own in by_owner.items()
    ]
