"""The cluster as a new pod would find it, and the means to try that pod on it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count

from msgspec.structs import replace

from kubeallot.api.documents import Document
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod, Resources, has_device_claims
from kubeallot.api.requests import qos_class
from kubeallot.api.workload import STATEFUL_SET
from kubeallot.apiserver.devices.manifest import apply_manifest
from kubeallot.controllers import stateful_set
from kubeallot.controllers.pod_template import with_ordinal
from kubeallot.dra.objects import ClaimStatus
from kubeallot.dra.reading import KINDS as DRA_KINDS
from kubeallot.questions.fit.subject import Subject
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.objects import ClusterObjects
from kubeallot.simulation.state import ClusterState

Documents = Mapping[str, list[Document]]


class FitDryRun:
    """`state` lacks the pods that the subject replaces, and has the other objects of its manifest.

    It is never changed afterwards: each attempt works on a fork.
    """

    def __init__(
        self, cluster: Cluster, subject: Subject, extra: Documents, *, is_bound: bool, file: str = ""
    ) -> None:
        """With `is_bound` the pod names its node, so it skips the scheduler. `file` holds its manifest."""
        self.cluster = cluster
        self.subject = subject
        self.is_bound = is_bound
        self.file = file
        self.state = ClusterState(cluster)
        self._remove_replaced_pods()
        # The scheduler looks the owner up, since it spreads that owner's pods by default.
        if subject.owner:
            self.state.put(subject.owner)
        self._add([each for listed in extra.values() for each in listed])

    def _remove_replaced_pods(self) -> None:
        state = self.state
        for pod in self.subject.replaced:
            state.remove(pod)
            state.objects.charge(pod, None)
            node = pod.spec.node_name
            # The node's NodeResourceTopology counts this pod, and does not say on which NUMA node.
            if not pod.has_ended and (report := state.objects.topology_report(node)):
                state.remove(report)
        if not any(has_device_claims(pod) for pod in self.subject.replaced):
            return
        devices = state.objects.devices
        before = dict(devices.claims)
        for pod in self.subject.replaced:
            devices.release_pod(pod)
        # Their templates may be missing from the input, so the claims made for these pods are kept.
        for key in sorted(before.keys() - devices.claims.keys()):
            devices.put(replace(before[key], status=ClaimStatus()))
            # The first copy of a stored pod uses its claims again, so they still count against quotas.
            if (original := self.subject.original) and _was_made_for(original, before[key].name):
                devices.charge(before[key], original, adds=True)

    def _add(self, documents: Sequence[Document]) -> None:
        """A stored object stands above its manifest, which lacks its status."""
        objects = self.state.objects
        for each in documents:
            if each.kind not in DRA_KINDS and not objects.store.document(
                each.kind, each.name, each.namespace
            ):
                objects.store.put(each, lists_kind=False)
        if any(each.kind in DRA_KINDS for each in documents):
            namespaces = objects.store.documents("Namespace")
            apply_manifest(objects.devices, documents, self.subject.pod.namespace, namespaces)

    def create(
        self, asked: Pod, state: ClusterState | None = None, *, is_first: bool = True
    ) -> Pod | Refusal:
        """Return the pod as the API server would store it. It is neither stored nor charged to a quota.

        The first copy of a stored pod keeps its UID, since its claims and ephemeral volumes belong to that.
        """
        objects, original = (state or self.state).objects, self.subject.original
        if self.subject.is_stored and asked is self.subject.pod and is_first:
            spec = objects.rules_on("").defaulted(asked).spec
            status = replace(asked.status, phase="Pending", qos_class=qos_class(replace(asked, spec=spec)))
            pod: Pod | Refusal = Pod(asked.metadata, spec, status)
        else:
            pod = self._admitted(self._with_ordinal(asked, objects), objects)
        if isinstance(pod, Refusal):
            return pod
        # The answer is for the moment when its scheduling gates are gone, and a warning says so.
        pod = objects.with_identity(replace(pod, spec=replace(pod.spec, node_name="", scheduling_gates=())))
        if original is None or not is_first:
            return pod
        status = replace(
            pod.status,
            resource_claim_statuses=original.status.resource_claim_statuses,
            nominated_node_name=original.status.nominated_node_name,
        )
        # A pod that is waiting keeps its place in the scheduler's queue.
        created = (original if self.subject.is_stored else pod).metadata.creation_timestamp
        return Pod(replace(pod.metadata, uid=original.uid, creation_timestamp=created), pod.spec, status)

    def _admitted(self, asked: Pod, objects: ClusterObjects) -> Pod | Refusal:
        """Only a quota can make the API server treat a replica otherwise than the one before it."""
        if asked is self.subject.pod and not objects.store.is_listed("ResourceQuota"):
            return self._admitted_subject
        return objects.rules_on("").create(asked)

    @cached_property
    def _admitted_subject(self) -> Pod | Refusal:
        return self.state.objects.rules_on("").create(self.subject.pod)

    def _with_ordinal(self, asked: Pod, objects: ClusterObjects) -> Pod:
        """A StatefulSet's next pod takes the lowest free ordinal, and the claims that exist for it."""
        owner, namespace = self.subject.owner, asked.namespace
        if owner is None or owner.kind != STATEFUL_SET:
            return asked
        ordinals = count(stateful_set.ordinals(owner).start)
        ordinal = next(each for each in ordinals if f"{namespace}/{owner.name}-{each}" not in objects.pods)
        return with_ordinal(
            asked,
            owner,
            ordinal,
            lambda name: bool(objects.store.document("PersistentVolumeClaim", name, namespace)),
        )

    @cached_property
    def range_defaults(self) -> dict[str, Resources]:
        """By name, the stored sizes of the containers to which a LimitRange adds something."""
        stored = self.create(self.subject.pod)
        if isinstance(stored, Refusal):
            return {}
        stated = self.state.rules("").defaulted(self.subject.pod).spec.all_containers
        pairs = zip(stated, stored.spec.all_containers, strict=True)
        return {new.name: new.resources for old, new in pairs if new.resources != old.resources}

    def neighbours(self, node: str) -> list[Pod]:
        """Return the pods that the new one would find on the node."""
        return [pod for pod in self.state.objects.pods_on(node) if not pod.has_ended]


def _was_made_for(pod: Pod, claim: str) -> bool:
    return any(each.resource_claim_name == claim for each in pod.status.resource_claim_statuses)
