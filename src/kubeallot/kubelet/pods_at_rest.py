"""Which of a node's pods are at rest, and what those request.

A pod is at rest if it runs at the size of its spec and no resize of it is under way, as is true of nearly
every pod of a snapshot. These pods are counted once for each node. Every simulated kubelet of that node and
the scheduler's cache then start from that count, and share its dicts and records.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import msgspec

from kubeallot.api.pod import CPU, ENDED_PHASES, MEMORY, Pod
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


class Requests(msgspec.Struct, frozen=True):
    """The sum over a node's active pods whose status shows the requests of their spec."""

    pods: list[Pod]
    # The spec of each of those pods, in the same order.
    specs: list[SharedSpec]
    totals: NodeUnits
    # The active pods that must be counted one by one: their status differs, or they have overhead or
    # pod-level resources.
    others: list[Pod]


class PodsAtRest(msgspec.Struct, frozen=True):
    """A node whose active pods are all at rest. Many kubelets share this, so nothing in it may be changed."""

    # By UID, each active pod with what it counts for.
    counted: dict[str, tuple[Pod, NodeUnits]]
    requests: Requests

    def records(self, release: Release) -> Iterable[tuple[str, PodRecord]]:
        found = [each.records.get(release) or each.new_record(release) for each in self.requests.specs]
        return zip(self.counted, found, strict=True)


class NodePods(list[Pod]):
    """The pods that a snapshot has on one node. The list is never changed once it is read."""

    def __init__(self, specs: SharedSpecs) -> None:
        self._specs = specs

    @cached_property
    def requests(self) -> Requests:
        """The scheduler needs this for every node, so it reads as little of each pod as it can."""
        pods, specs, others, known = [], [], [], self._specs
        for pod in self:
            spec = pod.spec
            if pod.status.phase in ENDED_PHASES:
                continue
            if spec.overhead or not status_agrees(pod):
                others.append(pod)
                continue
            shared = known.get(id(spec.containers))
            if shared is None or shared.pod.spec.init_containers is not spec.init_containers:
                shared = known[id(spec.containers)] = SharedSpec(pod)
            pods.append(pod)
            specs.append(shared)
        totals: NodeUnits = {}
        for each in specs:
            for name, amount in each.requested.items():
                totals[name] = totals.get(name, 0) + amount
        return Requests(pods, specs, totals, others)

    @cached_property
    def at_rest(self) -> PodsAtRest | None:
        """It is None unless every active pod is at rest."""
        requests, counted = self.requests, {}
        for pod, shared in zip(requests.pods, requests.specs, strict=True):
            if pod.status.phase != "Running" or pod.status.is_resizing or is_ahead_of_kubelet(pod):
                return None
            counted[pod.metadata.uid] = pod, shared.requested
        has_all = len(counted) == len(requests.pods) and not requests.others
        return PodsAtRest(counted, requests) if has_all else None


def perhaps_resizing(pods: Sequence[Pod]) -> Sequence[Pod]:
    """Return the pods, or none if all of them are known to be at rest."""
    is_quiet = isinstance(pods, NodePods) and pods.at_rest and len(pods.at_rest.counted) == len(pods)
    return () if is_quiet else pods
