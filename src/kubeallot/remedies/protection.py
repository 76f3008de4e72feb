"""Which pods a remedy must leave alone, and what moving one of the others costs."""

from collections.abc import Iterator

from kubeallot.answers.words import listing
from kubeallot.api.pod import DO_NOT_EVICT_ANNOTATIONS, Pod
from kubeallot.api.readiness import is_ready
from kubeallot.api.workload import DAEMON_SET, JOB, REPLICA_SET, STATEFUL_SET
from kubeallot.controllers.ownership import is_active
from kubeallot.simulation.state import ClusterState

_SYSTEM_CLASSES = ("system-cluster-critical", "system-node-critical")
_KNOWN_TO_REPLACE = (REPLICA_SET, STATEFUL_SET, "ReplicationController")


def is_tied_to_node(pod: Pod) -> bool:
    """Deleting such a pod frees nothing, since it comes straight back."""
    owner = pod.metadata.controller
    return pod.is_mirror or pod.is_static or (owner is not None and owner.kind == DAEMON_SET)


def is_system_critical(pod: Pod) -> bool:
    """A pod that was written by hand may name the class without having its priority."""
    return pod.is_critical or pod.spec.priority_class_name in _SYSTEM_CLASSES


def opt_out(pod: Pod) -> str:
    """Return the annotation with which the pod's owner asks that it not be disrupted, if there is one."""
    for key, value in DO_NOT_EVICT_ANNOTATIONS.items():
        stated = pod.metadata.annotations.get(key)
        # Karpenter also takes a duration in place of "true".
        if stated is not None and (stated == value or (value == "true" and stated != "false")):
            return f'{key}: "{stated}"'
    return ""


def protection(pod: Pod) -> str:
    """Return a clause that says why the pod is never offered for eviction, or nothing if it may be."""
    if pod.is_mirror or pod.is_static:
        return "it is a static pod"
    if is_tied_to_node(pod):
        return "it belongs to a DaemonSet"
    if is_system_critical(pod):
        return "it is system-critical"
    if pod.metadata.controller is None:
        return "it has no controller, so nothing would replace it"
    if annotation := opt_out(pod):
        return f"it is marked {annotation}"
    return "it is already terminating" if pod.metadata.deletion_timestamp else ""


def reluctance(pod: Pod) -> tuple[int, bool, bool]:
    """Return a key that sorts pods from the best to disturb to the worst."""
    owner = pod.metadata.controller
    has_state = owner is not None and owner.kind in (STATEFUL_SET, JOB)
    return pod.spec.priority or 0, has_state, bool(_local_volumes(pod))


def costs_of_moving(state: ClusterState, pod: Pod) -> Iterator[str]:
    """Yield a sentence for each thing that is lost when the pod moves, or that the input cannot settle."""
    yield from local_data_loss(pod)
    owner, name = pod.metadata.controller, pod.full_name
    if owner is None:
        return
    key = owner.kind, pod.namespace, owner.name
    if owner.kind == JOB:
        yield f"{name} belongs to a Job, so its work starts again."
        if key not in state.objects.store.workloads:
            yield "That Job is not in the input. Check first that its backoffLimit allows another failure."
        return
    if owner.kind not in _KNOWN_TO_REPLACE:
        yield f"{name} belongs to a {owner.kind}, which is assumed to replace it with the same pod."
    others = [each for each in state.objects.index.owned_by(key) if each.uid != pod.uid and is_active(each)]
    unready = sorted(each.name for each in others if not is_ready(each))
    if len(unready) == len(others):
        replica = "Ready replica" if others else "replica"
        yield f"{name} has no other {replica}, so its workload is down until the replacement is Ready."
    if unready and owner.kind != STATEFUL_SET:
        yield f"A `kubectl wait` for its workload also waits for {listing(unready)}, which is not Ready now."


def local_data_loss(pod: Pod) -> Iterator[str]:
    if volumes := _local_volumes(pod):
        yield f"{pod.full_name} loses the local data in {listing(volumes)}."
    if paths := [each.name for each in pod.spec.volumes if each.host_path is not None]:
        yield f"On another node, {pod.full_name} does not find its hostPath data in {listing(paths)}."


def _local_volumes(pod: Pod) -> list[str]:
    return [each.name for each in pod.spec.volumes if each.empty_dir is not None or each.ephemeral]
