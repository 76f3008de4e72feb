"""What the explanations of one answer share: the cluster, its Events, and who owns which pods."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from kubeallot.api.documents import Document
from kubeallot.api.pod import Pod, PodStatus
from kubeallot.api.workload import Workload
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.subject import Subject
from kubeallot.questions.records import Record
from kubeallot.questions.targets import POD, Ownership, Target
from kubeallot.questions.why.events import Events
from kubeallot.questions.why.results import Finding
from kubeallot.simulation.cluster import Cluster

_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?(?:m|[KMGT]i?|k)?")


class Case(NamedTuple):
    """Something that is wrong, before it is explained."""

    # The lowest is the worst.
    severity: tuple[int, ...]
    key: str
    # It is told whether to search for remedies. It returns None if nothing turns out to be wrong.
    explain: Callable[[bool], Finding | None]


class PodGroup(NamedTuple):
    """Pods with the same record. The first one is replayed, and `record` is its own."""

    record: Record
    pods: Sequence[Pod]

    @property
    def pod(self) -> Pod:
        return self.pods[0]


class Evidence:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.snapshot = cluster.snapshot
        self.events = Events(cluster.snapshot.documents.get("Event", ()))
        self.ownership = Ownership(cluster.snapshot)
        # By namespace, and then by each owner up the chain. The pods without a controller are under None.
        self._by_owner: dict[str, dict[Target | None, list[Pod]]] = {}

    def workload_of(self, pod: Pod) -> Target | None:
        owners = self.ownership.targets_of(pod)
        return owners[-1] if owners else None

    @cached_property
    def pods_by_controller(self) -> dict[tuple[str, str, str], list[Pod]]:
        """The pods that have not ended and are not being deleted, by their controller's `Workload.key`."""
        found: dict[tuple[str, str, str], list[Pod]] = {}
        for pod in self.snapshot.pods.values():
            metadata = pod.metadata
            for owner in metadata.owner_references:
                if owner.controller and not (metadata.deletion_timestamp or pod.has_ended):
                    found.setdefault((owner.kind, metadata.namespace, owner.name), []).append(pod)
        return found

    @cached_property
    def pods_by_namespace(self) -> dict[str, list[Pod]]:
        found: dict[str, list[Pod]] = {}
        for pod in self.snapshot.pods.values():
            found.setdefault(pod.metadata.namespace, []).append(pod)
        return found

    @cached_property
    def unallocated_claims(self) -> dict[tuple[str, str], Document]:
        """The ResourceClaims that have no allocation, by namespace and name."""
        return {
            (claim.namespace, claim.name): claim
            for claim in self.snapshot.documents.get("ResourceClaim", ())
            if not (
                isinstance(status := claim.plain.get("status"), dict) and status.get("allocation") is not None
            )
        }

    def pods_of(self, workload: Workload) -> list[Pod]:
        """Return a workload's pods in any phase, also those whose ReplicaSet or Job the input lacks."""
        namespace = workload.namespace
        if namespace not in self._by_owner:
            by_owner = self._by_owner[namespace] = {}
            for pod in self.pods_by_namespace.get(namespace, ()):
                for owner in tuple(self.ownership.targets_of(pod)) or (None,):
                    by_owner.setdefault(owner, []).append(pod)
        by_owner, target = self._by_owner[namespace], Target(workload.kind, workload.name)
        orphans = by_owner.get(None, ())
        return [*by_owner.get(target, ()), *(self.ownership.pods_of(target, orphans) if orphans else ())]

    def siblings(self, pod: Pod) -> list[Pod]:
        """Return the active pods of the pod's controller."""
        owner = pod.metadata.controller
        return self.pods_by_controller.get((owner.kind, pod.namespace, owner.name), []) if owner else []

    def dry_run(self, pod: Pod) -> FitDryRun:
        """Return the cluster without this pod, ready to try it again on its node, or on any if it has none.

        The pod counts as stored, since it passed the API server once, whatever that would say today.
        """
        before = as_just_created(pod)
        new = replace(before, spec=replace(pod.spec, node_name=""))
        # No remedy may move one replica to let another one in.
        siblings = tuple(each for each in self.siblings(pod) if each.spec.node_name and each is not pod)
        subject = Subject(POD, new, (pod,), siblings, original=before)
        return FitDryRun(self.cluster, subject, {}, is_bound=bool(pod.spec.node_name))


def as_just_created(pod: Pod) -> Pod:
    status = PodStatus(
        "Pending",
        qos_class=pod.status.qos_class,
        resource_claim_statuses=pod.status.resource_claim_statuses,
        nominated_node_name=pod.status.nominated_node_name,
    )
    return Pod(replace(pod.metadata, deletion_timestamp=None), pod.spec, status)


def without_figures(message: str) -> str:
    """Messages that differ only in their figures report the same cause at different moments."""
    return _NUMBER.sub("N", message)
