"""Follows a pod up to its controllers, through ReplicaSets and Jobs that the input may lack."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from kubeallot.api.pod import Pod
from kubeallot.api.workload import CRON_JOB, DEPLOYMENT, JOB, REPLICA_SET, Workload, WorkloadKey

TEMPLATE_HASH = "pod-template-hash"
_CRON_RUN = re.compile(r"(.+)-[0-9]{8,}")


def owners_of(pod: Pod, workloads: Mapping[WorkloadKey, Workload]) -> tuple[WorkloadKey, ...]:
    """Return the pod's controller, and then that one's controller."""
    owner, namespace = pod.metadata.controller, pod.namespace
    if owner is None:
        return ()
    direct = owner.kind, namespace, owner.name
    if workload := workloads.get(direct):
        above = workload.metadata.controller
        return (direct, (above.kind, namespace, above.name)) if above else (direct,)
    if owner.kind == REPLICA_SET and (revision := pod.metadata.labels.get(TEMPLATE_HASH)):
        return direct, (DEPLOYMENT, namespace, owner.name.removesuffix(f"-{revision}"))
    if owner.kind == REPLICA_SET and "-" in owner.name:
        return direct, (DEPLOYMENT, namespace, owner.name.rpartition("-")[0])
    if owner.kind == JOB and (run := _CRON_RUN.fullmatch(owner.name)):
        return direct, (CRON_JOB, namespace, run[1])
    return (direct,)


def is_active(pod: Pod) -> bool:
    """Say whether the pod counts towards its controller's replicas."""
    return not (pod.has_ended or pod.metadata.deletion_timestamp)


class PodState(NamedTuple):
    """What controllers count a pod by. Most of a workload's pods have the same."""

    owners: tuple[WorkloadKey, ...]
    is_active: bool
    is_available: bool
