"""One node and the pods that are bound to it, as the scheduler counts them."""

from array import array
from collections.abc import Sequence
from operator import attrgetter

from kubeallot.api.node import Node
from kubeallot.api.pod import CPU, MEMORY, Container, Pod, PodSpec
from kubeallot.api.release import Release
from kubeallot.api.requests import add_to, amounts, container_requests, in_node_units, peak, pod_level
from kubeallot.kubelet.node_info import PODS, NodeUnits, counted_requests, demand, node_units, status_agrees
from kubeallot.kubelet.pods_at_rest import NodePods

# What a container that requests no CPU or memory counts for in a score: 100 millicores and 200 MiB.
_DEFAULT_REQUESTS = {CPU: 100, MEMORY: 200 * 2**20}
_MOST_REMEMBERED = 20_000
_omits_requests = attrgetter("omits_requests")


def identity(pod: Pod) -> str:
    """Return the pod's UID, or its name if it was written by hand without one."""
    return pod.metadata.uid or pod.full_name


def priority(pod: Pod) -> int:
    return pod.spec.priority or 0


def non_zero_requests(
    pod: Pod, requests: NodeUnits, release: Release, *, is_settled: bool = True
) -> tuple[int, int]:
    """Return the CPU and memory that the pod counts for in a score, given what it counts for in a filter.

    `is_settled` says that its status shows no other requests than its spec.
    """
    spec = pod.spec
    for container in spec.init_containers + spec.containers:
        own = container.resources.requests
        if CPU not in own or MEMORY not in own:
            break
    else:
        if is_settled or not pod.status.is_resizing:
            return requests.get(CPU, 0), requests.get(MEMORY, 0)

    def with_defaults(container: Container) -> NodeUnits:
        if is_settled or container not in spec.lasting_containers:
            return _DEFAULT_REQUESTS | node_units(container_requests(container))
        return _DEFAULT_REQUESTS | counted_requests(
            Pod(spec=PodSpec((container,)), status=pod.status), release
        )

    total = peak(spec, with_defaults)
    add_to(total, node_units(amounts(spec.overhead)))
    if spec.resources and pod_level(spec.resources.requests):
        # A pod with any pod-level request gets a default only for what nothing in it requests.
        total |= requests
    return total[CPU], total[MEMORY]


class RequestCounter:
    """Works out what a pod counts for. Replicas share their containers, so that is done once for all."""

    def __init__(self, release: Release) -> None:
        self._release = release
        # By the id of a pod's containers. An entry keeps them alive, so that the id is not reused.
        self._known: dict[int, tuple[object, tuple[NodeUnits, int, int]]] = {}

    def count(self, pod: Pod) -> tuple[NodeUnits, int, int]:
        """Return the requests for filters, which must not be changed, and the CPU and memory for scores."""
        spec, release = pod.spec, self._release
        is_settled = status_agrees(pod)
        only_containers_count = is_settled and not (spec.init_containers or spec.overhead or spec.resources)
        if only_containers_count and (known := self._known.get(id(spec.containers))):
            return known[1]
        requests = demand(pod) if is_settled else counted_requests(pod, release)
        counted = requests, *non_zero_requests(pod, requests, release, is_settled=is_settled)
        if only_containers_count and len(self._known) < _MOST_REMEMBERED:
            self._known[id(spec.containers)] = spec.containers, counted
        return counted


class NodeInfo:
    """It never changes, so forks share it. `pods` holds no pod that has ended.

    Preemption and nominated pods make the filters judge a node as it would be with other pods. Such a
    NodeInfo comes from `suppose`, and its `added` and `removed` say how it differs from the cache's.
    """

    __slots__ = (
        "_counter",
        "_listed",
        "added",
        "allocatable",
        "labels",
        "name",
        "node",
        "non_zero_requested",
        "pod_ids",
        "pods",
        "position",
        "removed",
        "requested",
    )
    # These three are worked out when they are first read, since most questions touch few nodes.
    allocatable: NodeUnits
    requested: NodeUnits
    non_zero_requested: NodeUnits

    def __init__(
        self,
        node: Node,
        pods: tuple[Pod, ...],
        position: int,
        counter: RequestCounter,
        listed: Sequence[Pod] = (),
    ) -> None:
        """If `pods` are the active pods of a snapshot's NodePods, pass that as `listed` to use its count."""
        self._listed = listed
        self.node = node
        self.name = node.metadata.name
        self.labels = node.metadata.labels
        self.pods = pods
        # A search by these is much quicker than one that fetches each pod from memory.
        self.pod_ids = array("Q", map(id, pods))
        self.position = position
        self.added: tuple[Pod, ...] = ()
        self.removed: tuple[Pod, ...] = ()
        self._counter = counter

    def __getattr__(self, name: str) -> NodeUnits:
        if name == "allocatable":
            listed = self.node.status.allocatable
            self.allocatable = {each: in_node_units(each, amount.milli) for each, amount in listed.items()}
            return self.allocatable
        if name in ("requested", "non_zero_requested"):
            self.requested, self.non_zero_requested = {PODS: 0}, {CPU: 0, MEMORY: 0}
            self._count(self._take_over(self._listed) if isinstance(self._listed, NodePods) else self.pods, 1)
            return self.requested if name == "requested" else self.non_zero_requested
        raise AttributeError(name)

    def _take_over(self, listed: NodePods) -> Sequence[Pod]:
        """Take over the totals that the snapshot has, and return the pods that are left to count."""
        summed = listed.requests
        self.requested |= summed.totals
        cpu, memory = summed.totals.get(CPU, 0), summed.totals.get(MEMORY, 0)
        for spec in filter(_omits_requests, summed.specs):
            requests, scored_cpu, scored_memory = self._counter.count(spec.pod)
            cpu += scored_cpu - requests.get(CPU, 0)
            memory += scored_memory - requests.get(MEMORY, 0)
        self.non_zero_requested = {CPU: cpu, MEMORY: memory}
        return summed.others

    def _count(self, pods: Sequence[Pod], sign: int) -> None:
        requested = self.requested
        cpu = memory = 0
        for requests, more_cpu, more_memory in map(self._counter.count, pods):
            for resource, amount in requests.items():
                requested[resource] = requested.get(resource, 0) + sign * amount
            cpu += more_cpu
            memory += more_memory
        requested[PODS] += sign * len(pods)
        self.non_zero_requested[CPU] += sign * cpu
        self.non_zero_requested[MEMORY] += sign * memory

    def find(self, wanted: str) -> Pod | None:
        """Return the pod with this `identity`."""
        # The pods that were put last are the likeliest to be put again.
        for pod in reversed(self.pods):
            if (pod.metadata.uid or pod.full_name) == wanted:
                return pod
        return None

    def with_pods(self, added: tuple[Pod, ...] = (), removed: tuple[Pod, ...] = ()) -> "NodeInfo":
        """The pods in `removed` must be the very objects that `pods` holds."""
        kept = self.pods
        if removed:
            gone = set(map(id, removed))
            kept = tuple([pod for pod in kept if id(pod) not in gone])
        changed = NodeInfo(self.node, kept + added, self.position, self._counter)
        changed.allocatable = self.allocatable
        changed.requested, changed.non_zero_requested = dict(self.requested), dict(self.non_zero_requested)
        if added:
            changed._count(added, 1)
        if removed:
            changed._count(removed, -1)
        return changed

    def suppose(self, added: tuple[Pod, ...] = (), removed: tuple[Pod, ...] = ()) -> "NodeInfo":
        """Return the node as it would be with these changes. A pod that was removed may be added again."""
        supposed = self.with_pods(added, removed)
        back = set(map(id, added)).intersection(map(id, self.removed))
        supposed.added = self.added + tuple(pod for pod in added if id(pod) not in back)
        supposed.removed = tuple(pod for pod in self.removed if id(pod) not in back) + removed
        return supposed
