"""The pod that a controller creates when one of its pods goes, and the move of one pod to another node."""

from __future__ import annotations

from collections.abc import Callable, Collection

import msgspec
from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.api.workload import DAEMON_SET, DEPLOYMENT, JOB, REPLICA_SET, STATEFUL_SET, Workload
from kubeallot.controllers import job, pod_template
from kubeallot.controllers.ownership import TEMPLATE_HASH, is_active, owners_of
from kubeallot.controllers.pod_template import ordinal_of
from kubeallot.controllers.revisions import may_come_from, update_revision
from kubeallot.controllers.stateful_set import has_revision, ordinals, updated_ordinals
from kubeallot.simulation import placement
from kubeallot.simulation.claims import create_claims
from kubeallot.simulation.components import Components
from kubeallot.simulation.objects import ClusterObjects
from kubeallot.simulation.placement_results import Placement


class Move(msgspec.Struct, frozen=True):
    """What became of one pod that was to be evicted."""

    pod: Pod
    # Why the eviction API refused. The state has then not changed.
    refusal: Refusal | None = None
    # The manifest that its controller sent, or None if nothing replaces the pod.
    replacement: Pod | None = None
    # Why the API server refused that manifest.
    creation_refusal: Refusal | None = None
    # What the scheduler and the kubelet made of the replacement.
    placement: Placement | None = None

    @property
    def is_running(self) -> bool:
        """Whether the pod was evicted and its replacement runs."""
        return self.placement is not None and self.placement.is_running

    @property
    def node(self) -> str:
        """The node that the replacement was bound to, or the empty name."""
        return self.placement.pod.spec.node_name if self.placement else ""

    @property
    def victims(self) -> tuple[Pod, ...]:
        """The pods that the scheduler preempted for the replacement, and those that its kubelet evicted."""
        if self.placement is None:
            return ()
        admitted = self.placement.admit_result
        return (*self.placement.victims, *(admitted.victims if admitted else ()))


def move_pod(
    state: Components,
    pod: Pod,
    nodes: Collection[str] | None = None,
    *,
    meanwhile: Callable[[], object] | None = None,
) -> Move:
    """Evict a pod, and take its replacement through the API server, the scheduler and a kubelet.

    The replacement may land on the same node, unless that is cordoned or left out of `nodes`. The pods that
    it preempts are replaced only by a later `settle`. `meanwhile` is called between the eviction and the
    creation of the replacement.
    """
    replacement = replacement_for(state, pod)
    if refusal := state.evict_stored(state.objects.pods[pod.full_name]):
        return Move(pod, refusal)
    if replacement is None:
        return Move(pod)
    if meanwhile:
        meanwhile()
    created = create_claims(state.objects, replacement) or state.objects.admit_pod(replacement)
    if isinstance(created, Refusal):
        return Move(pod, None, replacement, created)
    state.controllers.note_replacement(pod, created)
    placed = placement.place(state, created, nodes)
    return Move(pod, None, replacement, None, placed)


def replacement_for(state: Components, pod: Pod) -> Pod | None:
    """Return the manifest that the pod's controller would create in its place, or None if it would not.

    It is made from the workload's template where the input has that, and from the pod itself otherwise.
    """
    objects = state.objects
    return None if why_not_replaced(objects, pod) else manifest_after(objects, pod)


def why_not_replaced(objects: ClusterObjects, pod: Pod) -> str:
    """Return a sentence that says why no pod would take this one's place, or nothing if one would."""
    owner = pod.metadata.controller
    if owner is None or pod.is_mirror:
        return "It has no controller, so nothing replaces it."
    if not is_active(pod) and owner.kind not in (STATEFUL_SET, DAEMON_SET):
        return "It has ended." if pod.has_ended else "It was already being deleted."
    workload: Workload | None = objects.store.workloads.get((owner.kind, pod.namespace, owner.name))
    if workload is None:
        return ""
    if workload.metadata.deletion_timestamp:
        return f"Its {owner.kind} is being deleted."
    if workload.kind == STATEFUL_SET and ordinal_of(pod) >= 0 and ordinal_of(pod) not in ordinals(workload):
        return "Its StatefulSet is being scaled down, and no longer needs it."
    return job.why_not_replaced(workload) if workload.kind == JOB else ""


def manifest_after(objects: ClusterObjects, pod: Pod) -> Pod:
    """Return the next pod of this pod's controller, under the same name where it is a StatefulSet's."""
    kind, _, name = owners_of(pod, objects.store.workloads)[0]
    keeps_name = kind == STATEFUL_SET
    source = template_source(objects, pod)
    if source is None:
        copy = pod_template.copy_of(pod)
        return copy if keeps_name else pod_template.with_generated_name(copy, name)
    workload, revision = source
    new = with_admitted_parts(objects, pod_template.pod_of(workload, revision), pod)
    if keeps_name:
        new = pod_template.with_ordinal(new, workload, ordinal_of(pod))
    return pod_template.for_node(new, pod_template.target_node(pod)) if kind == DAEMON_SET else new


def template_source(objects: ClusterObjects, pod: Pod) -> tuple[Workload, str] | None:
    """Return the workload whose template the pod's replacement has, and its revision, if the input has it."""
    workloads = objects.store.workloads
    direct, *above = owners_of(pod, workloads)
    workload: Workload | None = workloads.get(direct)
    if workload is None:
        deployment = workloads.get(above[0]) if above and above[0][0] == DEPLOYMENT else None
        revision = pod.metadata.labels.get(TEMPLATE_HASH)
        if direct[0] != REPLICA_SET or not (
            deployment and revision and may_come_from(pod, deployment.template)
        ):
            return None
        # During a rollout, the Deployment's template is that of only one of its ReplicaSets.
        others = filter(is_active, objects.index.owned_by(deployment.key))
        if any(each.metadata.labels.get(TEMPLATE_HASH) != revision for each in others):
            return None
        made_up = pod_template.replica_set_of(deployment, revision)
        owner = pod.metadata.controller
        return replace(
            made_up, metadata=replace(made_up.metadata, name=direct[2], uid=owner.uid if owner else "")
        ), ""
    if workload.kind not in (STATEFUL_SET, DAEMON_SET):
        return workload, ""
    revision = workload.status.update_revision or update_revision(workload, objects.index.owned_by(direct))
    # Below the partition a pod comes back at its old revision, whose template only the pod shows.
    if workload.kind == STATEFUL_SET and ordinal_of(pod) not in updated_ordinals(workload):
        return (workload, revision) if ordinal_of(pod) >= 0 and has_revision(pod, revision) else None
    return workload, revision


def with_admitted_parts(objects: ClusterObjects, new: Pod, earlier: Pod, made_from: Pod | None = None) -> Pod:
    """Give a pod from a template what admission gave an earlier one, where the input does not explain it.

    That is the containers that a webhook injected, and what comes from classes that the input lacks.
    `made_from` is the earlier pod's template, if that is another one.
    """
    spec, old, store = new.spec, earlier.spec, objects.store
    if may_come_from(earlier, made_from or new):
        written = {each.name for pod in (new, made_from or new) for each in pod.spec.all_containers}
        spec = replace(
            spec,
            containers=(*spec.containers, *(each for each in old.containers if each.name not in written)),
            init_containers=(
                *(each for each in old.init_containers if each.name not in written),
                *spec.init_containers,
            ),
        )
    name = spec.priority_class_name
    if name in ("", old.priority_class_name) and spec.priority is None and old.priority is not None:
        is_unknown = not store.document("PriorityClass", old.priority_class_name)
        if (
            old.priority_class_name
            and is_unknown
            and not store.document("PriorityClass", "system-node-critical")
        ):
            spec = replace(
                spec,
                priority=old.priority,
                priority_class_name=old.priority_class_name,
                preemption_policy=old.preemption_policy,
            )
    if spec.runtime_class_name == old.runtime_class_name and not store.is_listed("RuntimeClass"):
        spec = replace(spec, overhead=old.overhead)
    return Pod(new.metadata, spec)
