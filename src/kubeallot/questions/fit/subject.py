"""The pod that a question is about: from a manifest, or from a pod or workload in the cluster."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from kubeallot.api.errors import InputError, not_found
from kubeallot.api.meta import Metadata, parse_time
from kubeallot.api.pod import Pod
from kubeallot.api.workload import DAEMON_SET as DAEMON_SET
from kubeallot.api.workload import DEPLOYMENT, REPLICA_SET, STATEFUL_SET, Workload
from kubeallot.controllers import pod_template, revisions
from kubeallot.controllers.ownership import is_active
from kubeallot.controllers.template_changes import is_same_template
from kubeallot.questions.targets import POD, Ownership, Target, find_pods
from kubeallot.simulation.snapshot import Snapshot

# These delete a pod before they make its successor. Others let the two overlap.
_REPLACE_IN_PLACE = (DAEMON_SET, STATEFUL_SET)


class Subject(msgspec.Struct, frozen=True):
    kind: str
    # As it would be sent to the API server.
    pod: Pod
    # The cluster's pods that it stands for, and so does not compete with.
    replaced: tuple[Pod, ...] = ()
    # Pods of the same workload that stay where they are.
    siblings: tuple[Pod, ...] = ()
    # Whether those count as replicas that have got in.
    counts_siblings: bool = False
    # The stored pod that it was copied from.
    original: Pod | None = None
    # How many pods its workload asks for, where it says so.
    replicas: int | None = None
    # The controller of a pod that is made from a template. For a Deployment it is a ReplicaSet.
    owner: Workload | None = None

    @property
    def is_stored(self) -> bool:
        """A pending pod is past the API server, whatever that would say today."""
        return self.original is not None and self.original.status.phase == "Pending"


def in_cluster(
    snapshot: Snapshot, target: Target, namespace: str | None, replicas: int | None
) -> list[Subject]:
    """One for each namespace that has the target."""
    if target.kind == POD:
        return [_of_pod(pod, snapshot) for pod in find_pods(snapshot, target, namespace)]
    stated = {
        each.metadata.namespace: each
        for each in snapshot.workloads
        if (each.kind, each.metadata.name) == (target.kind, target.name)
        and namespace in (None, each.metadata.namespace)
    }
    in_scope = (pod for pod in snapshot.pods.values() if namespace in (None, pod.namespace))
    owned = Ownership(snapshot).pods_of(target, in_scope)
    for pod in sorted(owned, key=lambda pod: pod.metadata.creation_timestamp or "", reverse=True):
        if pod.namespace not in stated:
            stated[pod.namespace] = _workload_of(pod, target)
    if not stated:
        find_pods(snapshot, target, namespace)
        raise not_found(target.kind, target.name, ())
    return [
        _of_workload(snapshot, workload, [pod for pod in owned if pod.namespace == name], replicas)
        for name, workload in sorted(stated.items())
    ]


def in_manifest(snapshot: Snapshot, manifest: Snapshot) -> list[Subject]:
    subjects = [_of_pod(pod, snapshot) for pod in manifest.pods.values()]
    for workload in manifest.workloads:
        metadata = workload.metadata
        near = (pod for pod in snapshot.pods.values() if pod.namespace == metadata.namespace)
        owned = Ownership(snapshot).pods_of(Target(workload.kind, metadata.name), near)
        active = tuple(pod for pod in owned if not pod.has_ended)
        replaced, staying = (active, ()) if workload.kind in _REPLACE_IN_PLACE else ((), active)
        pod, owner = _from_template(snapshot, workload, active)
        subjects.append(
            Subject(workload.kind, pod, replaced, staying, replicas=workload.replicas, owner=owner)
        )
    if not subjects:
        raise InputError("the manifest holds no Pod, and no workload with a pod template")
    return subjects


def _of_pod(pod: Pod, snapshot: Snapshot) -> Subject:
    """A pod that has been through a cluster got its node from the scheduler, unless it is a static one."""
    namesake = snapshot.pods.get(pod.full_name)
    is_dumped = bool(pod.status.phase) or pod is namesake
    new = pod_template.copy_of(pod) if is_dumped else pod
    return Subject(POD, new, (namesake,) if namesake else (), original=pod if pod is namesake else None)


def _workload_of(pod: Pod, target: Target) -> Workload:
    """For a dump of pods alone: the newest one stands for the template."""
    template = pod_template.copy_of(pod)
    if target.kind == DAEMON_SET and template.spec.affinity:
        # The controller has tied it to one node.
        affinity = replace(template.spec.affinity, node_affinity=None)
        template = replace(template, spec=replace(template.spec, affinity=affinity))
    return Workload(target.kind, Metadata(name=target.name, namespace=pod.namespace), template)


def _of_workload(snapshot: Snapshot, workload: Workload, owned: list[Pod], replicas: int | None) -> Subject:
    """One that lacks pods is asked about the next. One that has them all is placed anew."""
    active = [pod for pod in owned if not pod.has_ended]
    settled = tuple(pod for pod in active if _is_settled(pod))
    if replicas is None:
        lacks_pods = len(settled) < (workload.replicas or 0) or _is_trying(owned, settled)
    else:
        lacks_pods = len(settled) < replicas
    pod, owner = _from_template(snapshot, workload, active)
    if workload.kind == DAEMON_SET or not lacks_pods:
        return Subject(workload.kind, pod, tuple(active), replicas=workload.replicas, owner=owner)
    waiting = tuple(each for each in active if not _is_settled(each) and not each.metadata.deletion_timestamp)
    return Subject(
        workload.kind, pod, waiting, settled, counts_siblings=True, replicas=workload.replicas, owner=owner
    )


def _is_trying(owned: list[Pod], settled: tuple[Pod, ...]) -> bool:
    """Whether a pod waits for a node, or the latest one has failed, as in a rollout that is stuck."""
    latest = max((parse_time(pod.metadata.creation_timestamp) for pod in settled), default=0.0)
    return any(
        parse_time(pod.metadata.creation_timestamp) >= latest
        if pod.status.phase == "Failed"
        else not (pod.spec.node_name or pod.has_ended)
        for pod in owned
    )


def _is_settled(pod: Pod) -> bool:
    return bool(pod.spec.node_name) and is_active(pod)


def _from_template(
    snapshot: Snapshot, workload: Workload, pods: Sequence[Pod]
) -> tuple[Pod, Workload | None]:
    """Return the workload's next pod, named after the workload, and that pod's controller."""
    owner: Workload | None = None
    if workload.template.metadata.controller:
        # One of the workload's pods stands for the template, and already has its labels and its owner.
        pod = workload.template
    else:
        owner, revision = _revision_of(snapshot, workload, pods)
        pod = pod_template.pod_of(owner, revision)
    return Pod(replace(pod.metadata, name=workload.name, generate_name=""), pod.spec), owner


def _revision_of(snapshot: Snapshot, workload: Workload, pods: Sequence[Pod]) -> tuple[Workload, str]:
    stored = next((each for each in snapshot.workloads if each.key == workload.key), None)
    if stored and stored is not workload and is_same_template(stored, workload) is False:
        if workload.kind == DEPLOYMENT:
            return pod_template.replica_set_of(workload, pod_template.template_hash(workload)), ""
        return workload, revisions.new_revision(workload)
    if workload.kind != DEPLOYMENT:
        return workload, revisions.update_revision(stored or workload, pods)
    replica_sets = (
        each
        for each in snapshot.workloads
        if (each.kind, each.namespace) == (REPLICA_SET, workload.namespace)
        and (above := each.metadata.controller)
        and (above.kind, above.name) == (DEPLOYMENT, workload.name)
    )
    return revisions.current_replica_set(stored or workload, replica_sets, pods), ""
