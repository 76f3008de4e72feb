"""Which of a node's pods are at rest, and what those request.

A pod is at rest if it runs at the size of its spec and no resize of it is under way, as is true of nearly
every pod of a snapshot. These pods are counted once for each node. Every simulated kubelet of that node and
the scheduler's cache then start from that count, and share its dicts and records.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from operator import methodcaller

import msgspec

from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import PodRecord
from kubeallot.kubelet.node_info import PODS, NodeUnits, demand, status_agrees
from kubeallot.kubelet.records import record_of
from kubeallot.kubelet.recovery import is_ahead_of_kubelet


class SharedSpec:
    """What holds for all replicas that share their containers, as those of a dump do."""

    __slots__ = ("omits_requests", "pod", "records", "requested")

    def __init__(self, pod: Pod) -> None:
        self.pod = pod
        self.requested = demand(pod) | {PODS: 1}
        self.records: dict[Release, PodRecord] = {}
        # Whether a container lacks a CPU or memory request, for which the scheduler's scores use a default.
        self.omits_requests = False
        for container in pod.spec.all_containers:
            requests = container.resources.requests
            self.omits_requests |= CPU not in requests or MEMORY not in requests

    def new_record(self, release: Release) -> PodRecord:
        return self.records.setdefault(release, record_of(self.pod, release))


# By the id of the containers. The snapshot keeps those alive.
SharedSpecs = dict[int, SharedSpec]


class PodsAtRest(msgspec.Struct, frozen=True):
    """The count of one node. Many kubelets share it, so nothing in it may be changed."""

    # Every pod of the node.
    by_uid: dict[str, Pod]
    # By UID, each pod at rest with what it counts for.
    counted: dict[str, tuple[Pod, NodeUnits]]
    # The spec of each pod in `counted`, in the same order.
    specs: list[SharedSpec]
    totals: NodeUnits
    # The active pods that must be counted one by one. They do not run yet, may be in a resize, or have
    # overhead or pod-level resources.
    others: list[Pod]

    def records(self, release: Release) -> Iterable[tuple[str, PodRecord]]:
        found = [each.records.get(release) or each.new_record(release) for each in self.specs]
        return zip(self.counted, found, strict=True)


class NodePods(list[Pod]):
    """The pods that a snapshot has on one node. The list is never changed once it is read."""

    def __init__(self, specs: SharedSpecs) -> None:
        self._specs = specs

    @cached_property
    def at_rest(self) -> PodsAtRest:
        counted: dict[str, tuple[Pod, NodeUnits]] = {}
        every, specs, others, known = {}, [], list[Pod](), self._specs
        for pod in self:
            status, spec, uid = pod.status, pod.spec, pod.metadata.uid
            every[uid] = pod
            is_steady = status.phase == "Running" and not (status.is_resizing or is_ahead_of_kubelet(pod))
            if not (is_steady and status_agrees(pod)) or spec.overhead or uid in counted:
                others += () if pod.has_ended else (pod,)
                continue
            shared = known.get(id(spec.containers))
            if shared is None or shared.pod.spec.init_containers is not spec.init_containers:
                shared = known[id(spec.containers)] = SharedSpec(pod)
            counted[uid] = pod, shared.requested
            specs.append(shared)
        requested = [each.requested for each in specs]
        names = dict.fromkeys(chain.from_iterable(requested))
        totals = {name: sum(map(methodcaller("get", name, 0), requested)) for name in names}
        return PodsAtRest(every, counted, specs, totals, others)


def perhaps_resizing(pods: Sequence[Pod]) -> Sequence[Pod]:
    """Leave out pods that are known to be at rest."""
    if not isinstance(pods, NodePods):
        return pods
    counted = pods.at_rest.counted
    return [pod for pod in pods if pod.metadata.uid not in counted] if len(counted) < len(pods) else ()


def by_uid(pods: Sequence[Pod]) -> dict[str, Pod]:
    """Return a dict that is the caller's to change."""
    return pods.at_rest.by_uid.copy() if isinstance(pods, NodePods) else {pod.uid: pod for pod in pods}
