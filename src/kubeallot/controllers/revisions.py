"""Finds the revision that a workload's template belongs to, among those that the input shows."""

from collections.abc import Iterable, Sequence

from kubeallot.api.meta import parse_time
from kubeallot.api.pod import Pod
from kubeallot.api.workload import STATEFUL_SET, Workload
from kubeallot.controllers.ownership import TEMPLATE_HASH, is_active
from kubeallot.controllers.pod_template import REVISION_HASH, replica_set_of, template_hash

DEPLOYMENT_REVISION = "deployment.kubernetes.io/revision"
_DAEMON_GENERATION = "deprecated.daemonset.template.generation"
_POD_GENERATION = "pod-template-generation"


def current_replica_set(
    deployment: Workload, replica_sets: Iterable[Workload], pods: Sequence[Pod]
) -> Workload:
    """Return the ReplicaSet of a stored Deployment's template. Where the input lacks it, it is made up.

    The other two arguments are the Deployment's own ReplicaSets and pods.
    """
    known = list(replica_sets)
    if alike := [each for each in known if _has_template_of(each, deployment)]:
        return max(alike, key=_age_order)
    names = {each.name for each in known}
    unlisted = [pod for pod in pods if (owner := pod.metadata.controller) and owner.name not in names]
    if newest := _newest_of_template(deployment, unlisted):
        owner = newest.metadata.controller
        revision = (
            newest.metadata.labels.get(TEMPLATE_HASH) or (owner.name if owner else "").rpartition("-")[2]
        )
        return replica_set_of(deployment, revision)
    return replica_set_of(deployment, template_hash(deployment))


def update_revision(workload: Workload, pods: Sequence[Pod]) -> str:
    """Return the `controller-revision-hash` that a stored StatefulSet or DaemonSet gives its new pods.

    It is empty if the pods of its template have no such label, as in input that was written by hand.
    """
    if workload.status.update_revision:
        return workload.status.update_revision
    if generation := workload.metadata.annotations.get(_DAEMON_GENERATION):
        for pod in pods:
            if pod.metadata.labels.get(_POD_GENERATION) == generation:
                return pod.metadata.labels.get(REVISION_HASH, "")
    if newest := _newest_of_template(workload, pods):
        return newest.metadata.labels.get(REVISION_HASH, "")
    return new_revision(workload)


def new_revision(workload: Workload) -> str:
    hashed = template_hash(workload)
    return f"{workload.name}-{hashed}" if workload.kind == STATEFUL_SET else hashed


def _has_template_of(replica_set: Workload, deployment: Workload) -> bool:
    own, wanted = replica_set.template, deployment.template
    labels = {key: value for key, value in own.metadata.labels.items() if key != TEMPLATE_HASH}
    return (
        own.spec == wanted.spec
        and labels.items() <= wanted.metadata.labels.items() <= own.metadata.labels.items()
    )


def _age_order(replica_set: Workload) -> tuple[int, bool, float]:
    """Two revisions may differ only in fields that are not read. The latest has the highest number."""
    number = replica_set.metadata.annotations.get(DEPLOYMENT_REVISION, "")
    return (
        int(number) if number.isdecimal() and len(number) < 19 else 0,
        replica_set.desired > 0,
        parse_time(replica_set.metadata.creation_timestamp),
    )


def _newest_of_template(workload: Workload, pods: Sequence[Pod]) -> Pod | None:
    alike = (pod for pod in pods if is_active(pod) and may_come_from(pod, workload.template))
    return max(alike, key=lambda pod: (pod.metadata.creation_timestamp or "", pod.name), default=None)


def may_come_from(pod: Pod, template: Pod) -> bool:
    """Admission can add to a pod and resizes can change it, so this compares only containers and images."""
    images = {each.name: each.image for each in pod.spec.all_containers}
    # A registry mirror's webhook puts its own host in front of an image's name.
    return all(
        each.name in images and images[each.name].rpartition("/")[2] == each.image.rpartition("/")[2]
        for each in template.spec.all_containers
    )
