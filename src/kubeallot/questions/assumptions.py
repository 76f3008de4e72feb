"""What an answer about a resize had to assume, where that could change it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubeallot.answers.words import figure, listing, resource_name
from kubeallot.api.pod import (
    CPU,
    ENDED_PHASES,
    MEMORY,
    NO_RESOURCES,
    RESIZABLE,
    RESIZE_IN_PROGRESS,
    Pod,
    Resources,
)
from kubeallot.api.quantity import ZERO
from kubeallot.api.release import Behaviour, Gate, unknown_gates, unmodelled_gates
from kubeallot.api.requests import BURSTABLE, GUARANTEED, in_node_units, qos_class
from kubeallot.checkpoint.states import ActuatedState, AllocatedState, CpuState, MemoryState
from kubeallot.kubelet.actuation import BELOW_USAGE, limit_falls
from kubeallot.kubelet.cgroups import effective_limits
from kubeallot.kubelet.feasibility import is_about_amounts
from kubeallot.kubelet.node_info import demand, status_agrees
from kubeallot.kubelet.pods_at_rest import NodePods
from kubeallot.kubelet.recovery import awaits_admission, is_ahead_of_kubelet, refused_limits
from kubeallot.kubelet.resize_plan import size_of
from kubeallot.kubelet.runtime import WHOLE_POD
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.node_defaults import unstated_storage
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.snapshot import NodeFiles
from kubeallot.simulation.state import ClusterState
from kubeallot.topology.allocatable import daemon_reservation, node_allocatable

_LIMIT_RANGER = "kubernetes.io/limit-ranger"
_CHECKED_AGAINST_USAGE = (Verdict.ACCEPTED, Verdict.STUCK, Verdict.DEFERRED)
_POLICIES = {
    CPU: (CpuState, "CPU manager policy", "static"),
    MEMORY: (MemoryState, "memory manager policy", "Static"),
}


def node_assumptions(cluster: Cluster, name: str) -> list[str]:
    """Return the assumptions that hold for every answer about the node."""
    node, release = cluster.node(name), cluster.release(name)
    found = [*cluster.files(name).assumptions, *unknown_gates(release)]
    if not (cluster.version or node.status.node_info.kubelet_version):
        found.append(f"{name} states no kubeletVersion, and is taken to run {release}.")
    if "pods" not in node.status.allocatable:
        most = cluster.setup(name).node.status.allocatable["pods"]
        found.append(f"{name} states no allocatable pod count, and is taken to allow {most}.")
    if release.has(Behaviour.UNADMITTED_PODS_DO_NOT_COUNT):
        found += _unadmitted(cluster, name)
    if unstated := unstated_storage(node, cluster.objects.pods_on(name)):
        found.append(f"{name} states no {listing(unstated)}, and is taken to have what its running pods use.")
    return found


def _unadmitted(cluster: Cluster, name: str) -> Iterator[str]:
    recorded = [each.pods for each in cluster.files(name).states if isinstance(each, AllocatedState)]
    new = [pod for pod in cluster.pods_on(name) if awaits_admission(pod)]
    if names := [pod.full_name for pod in new if not any(pod.uid in each for each in recorded)]:
        yield f"Pods that the kubelet has yet to admit are taken to hold no resources: {listing(names)}."


def node_warnings(cluster: Cluster, name: str) -> list[str]:
    found = list(dict.fromkeys((*cluster.release(name).warnings, *cluster.api_release(name).warnings)))
    conditions = cluster.node(name).status.conditions
    if any(each.type == "Ready" and each.status != "True" for each in conditions):
        found.append(f"{name} is not Ready. This answer holds only once its kubelet and runtime work again.")
    found += reservation_warnings(cluster, name)
    for state in cluster.files(name).states:
        if isinstance(state, AllocatedState | ActuatedState):
            stale = [
                pod.full_name for pod in _differing_from(state, cluster, name) if _contradicts(state, pod)
            ]
            text = (
                f"{state.file_name} and the status of {listing(stale)} disagree; the checkpoint is followed."
            )
            found += [text] if stale else []
    return found


def reservation_warnings(cluster: Cluster, name: str) -> Iterator[str]:
    """Warn where the kubelet configuration reserves more or less than the Node's allocatable shows."""
    config, status = cluster.files(name).config, cluster.node(name).status
    if config is None or not (reserved := daemon_reservation(config)):
        return
    expected = [node_allocatable(status.capacity, config)]
    if config.eviction_hard is None:
        # The kubelet may have its eviction thresholds from a flag, so the default is not held against it.
        expected.append(node_allocatable(status.capacity, replace(config, eviction_hard={})))
    for resource in RESIZABLE:
        stated = status.allocatable.get(resource)
        if stated is None or resource not in reserved.keys() & status.capacity.keys():
            continue
        if all(each[resource] != stated for each in expected):
            left, shown = (
                figure(resource, in_node_units(resource, each.milli))
                for each in (expected[0][resource], stated)
            )
            yield (
                f"The kubelet configuration given for {name} leaves {left} of {resource_name(resource)} "
                f"allocatable, but the node reports {shown}, and this answer goes by that. To rehearse a "
                "change of reservations, use drain --each --node-files."
            )


def _differing_from(state: AllocatedState | ActuatedState, cluster: Cluster, name: str) -> Sequence[Pod]:
    """Leave out the pods at rest whose record is just what their spec makes, as nearly all are."""
    pods = cluster.objects.pods_on(name)
    at_rest = pods.at_rest if isinstance(pods, NodePods) else None
    expected = dict(at_rest.records(cluster.release(name))) if at_rest else {}
    return [pod for pod in pods if state.pods.get(pod.metadata.uid) != expected.get(pod.metadata.uid)]


def _contradicts(state: AllocatedState | ActuatedState, pod: Pod) -> bool:
    record, status = state.pods.get(pod.uid), pod.status
    if record is None or pod.has_ended:
        return False
    if not (status.is_resizing or is_ahead_of_kubelet(pod) or pod.spec.resources) and status_agrees(pod):
        # At rest, both files hold the spec's sizes for each container that runs.
        running = {each.name for each in status.all_container_statuses if each.state.running}
        return any(
            size_of(record.containers[each.name], resource) != size_of(each.resources, resource)
            for each in pod.spec.lasting_containers
            if each.name in running and record.containers.get(each.name, each.resources) != each.resources
            for resource in RESIZABLE
        )
    return isinstance(state, AllocatedState) and any(
        record.containers[each.name].requests != each.allocated_resources
        for each in status.all_container_statuses
        if each.allocated_resources and each.name in record.containers
    )


def resize_assumptions(state: ClusterState, allocated: Pod, outcome: ResizeOutcome) -> list[str]:
    """`allocated` is the pod at the size that it held before. Those of its node are not among these."""
    if outcome.verdict is Verdict.REFUSED or not allocated.spec.node_name or allocated.has_ended:
        return []
    cluster, node = state.cluster, state.node(allocated.spec.node_name)
    found = list(_usage(state, node.files, allocated, outcome))
    if _LIMIT_RANGER in allocated.metadata.annotations and "LimitRange" not in cluster.snapshot.documents:
        found.append(
            "A LimitRange gave this pod defaults, but the input has none; it is taken not to object."
        )
    # A resize that a known setting rules out stays so, whatever the others are.
    ruled_out = outcome.verdict is Verdict.INFEASIBLE and not is_about_amounts(outcome.message)
    if node.files.config is None and not ruled_out:
        found += _configuration(node, allocated, outcome)
    if not ruled_out and qos_class(allocated) == GUARANTEED:
        found += _unknown_assignments(node)
    if not ruled_out and (release := node.setup.release).overrides:
        found += unmodelled_gates(release, *_gates_that_matter(state, allocated, outcome))
    if outcome.verdict is Verdict.DEFERRED or outcome.victims:
        found += _unfinished_neighbours(state, outcome.pod)
    if outcome.verdict is Verdict.STUCK and outcome.message and not outcome.message.startswith(BELOW_USAGE):
        found.append("The runtime is taken to keep failing as the pod's status shows.")
    return found


def _gates_that_matter(state: ClusterState, allocated: Pod, outcome: ResizeOutcome) -> Iterator[Gate]:
    """Yield the gates that are not modelled and that could change this resize. None is on by default."""
    pod, name = outcome.pod, allocated.spec.node_name
    config, is_known = state.node(name).setup.config, state.cluster.files(name).config is not None
    may_pin_cpus = qos_class(pod) == GUARANTEED and (config.cpu_manager_policy == "static" or not is_known)
    may_pin_memory = qos_class(pod) == GUARANTEED and (
        config.memory_manager_policy == "Static" or not is_known
    )
    if may_pin_cpus and _requests_move(allocated, pod, CPU):
        yield Gate.RESIZE_EXCLUSIVE_CPUS
    if may_pin_memory and _requests_move(allocated, pod, MEMORY):
        yield Gate.RESIZE_EXCLUSIVE_MEMORY
    if (may_pin_cpus or may_pin_memory) and pod.spec.resources:
        yield Gate.POD_LEVEL_MANAGERS
    if outcome.verdict is Verdict.DEFERRED:
        yield Gate.RESIZE_SCHEDULER_PREEMPTION
    if _changes_memory(allocated, pod):
        yield Gate.RESIZE_MEMORY_VOLUMES


def _changes_memory(before: Pod, after: Pod) -> bool:
    """Return whether a container's memory request changes, or the limit that it is held to."""
    return _requests_move(before, after, MEMORY) or any(
        effective_limits(before, old.resources).get(MEMORY)
        != effective_limits(after, new.resources).get(MEMORY)
        for old, new in zip(before.spec.all_containers, after.spec.all_containers, strict=False)
    )


def _unknown_assignments(node: RestoredNode) -> Iterator[str]:
    name, config = node.setup.node.metadata.name, node.setup.config
    if not node.judges_resizes_by_assignments and (
        config.cpu_manager_policy == "static" or config.memory_manager_policy == "Static"
    ):
        yield (
            f"The CPU and memory managers check a resize too. Without usable hardware and checkpoints of "
            f"{name}, they are taken to let it through."
        )


def _requests_move(before: Pod, after: Pod, resource: str) -> bool:
    for old, new in zip(before.spec.all_containers, after.spec.all_containers, strict=False):
        if old.resources.requests.get(resource) != new.resources.requests.get(resource):
            return True
    return False


def _configuration(node: RestoredNode, allocated: Pod, outcome: ResizeOutcome) -> Iterator[str]:
    pod, name, status = outcome.pod, outcome.pod.spec.node_name, node.setup.node.status
    unknown = f"The kubelet configuration of {name} is not known"
    if qos_class(pod) == GUARANTEED:
        kinds = set(map(type, node.files.states))
        for resource, (kind, setting, pinning) in _POLICIES.items():
            if kind not in kinds and _requests_move(allocated, pod, resource):
                yield f"{unknown}; its {setting} is taken to be none. Under {pinning} this is Infeasible."
    swap = status.node_info.swap
    if swap and swap.capacity and qos_class(pod) == BURSTABLE and _requests_move(allocated, pod, MEMORY):
        yield f"{unknown}; pods are taken to get no swap. Under LimitedSwap this may be Infeasible."
    if not outcome.verdict.is_yes and node.setup.release.has(Behaviour.KUBELET_CHECKS_CAPACITY):
        asked = demand(pod).get(MEMORY, 0)
        if asked > status.allocatable.get(MEMORY, ZERO).value > 0:
            yield (
                f"{unknown}; its memory eviction threshold is taken to be the default. That sets the size "
                "above which a resize is Infeasible rather than Deferred."
            )


def _falling_limits(allocated: Pod, pod: Pod) -> Iterator[tuple[str, int]]:
    """The new memory limits that are checked against usage, by container or WHOLE_POD."""
    status = allocated.status
    was_stuck = status.condition(RESIZE_IN_PROGRESS) is not None
    if pod.spec.resources and (was_stuck or _changes_memory(allocated, pod)):
        in_force = (status.resources if was_stuck else None) or allocated.spec.resources
        if limit := _lowered_limit(in_force or NO_RESOURCES, pod.spec.resources):
            yield WHOLE_POD, limit
    for old, new in zip(allocated.spec.all_containers, pod.spec.all_containers, strict=False):
        if not was_stuck and (old is new or not _lowered_limit(old.resources, new.resources)):
            continue
        found = next((each for each in status.all_container_statuses if each.name == new.name), None)
        # A container that does not run simply starts with its new limit.
        if found and (found.state.waiting or found.state.terminated):
            continue
        in_force = found.resources if found and was_stuck else None
        if limit := _lowered_limit(in_force or old.resources, new.resources):
            yield new.name, limit


def _lowered_limit(before: Resources, after: Resources) -> int:
    """The new memory limit if it falls, else 0."""
    old, new = before.limits.get(MEMORY, ZERO), after.limits.get(MEMORY, ZERO)
    return new.value if old is not new and limit_falls(old.value, new.value) else 0


def _usage(state: ClusterState, files: NodeFiles, allocated: Pod, outcome: ResizeOutcome) -> Iterator[str]:
    if outcome.verdict not in _CHECKED_AGAINST_USAGE:
        return
    pod = outcome.pod
    for name, limit in _falling_limits(allocated, pod):
        given, measured = state.kubelets.usage.get(pod.uid, {}), files.memory_usage.get(pod.uid, {})
        if name in given or name in outcome.restarts or (name in measured and not files.usage_is_lower_bound):
            continue
        subject = name or "the pod"
        if name in refused_limits(pod):
            if name not in measured and not given:
                yield f"The memory usage of {subject} is taken to be as when its limit last failed."
            continue
        known = (
            f"at least {figure(MEMORY, measured[name])} without page cache"
            if name in measured
            else "not known"
        )
        yield (
            f"The memory usage of {subject} is {known}, and is taken to be below its new limit of "
            f"{figure(MEMORY, limit)}. Otherwise the resize is Stuck. To check that, give the usage to "
            "`kubeallot resize --memory-usage`."
        )


def _unfinished_neighbours(state: ClusterState, pod: Pod) -> Iterator[str]:
    node = state.node(pod.spec.node_name)
    neighbours = [each for each in node.pods.values() if each.status.phase not in ENDED_PHASES]
    waiting = [each for each in neighbours if each.uid in node.unseen] if node.unseen else []
    if unseen := [each.full_name for each in waiting if each.uid != pod.uid]:
        yield f"Resizes that the kubelet has yet to judge are taken to go first: {listing(unseen)}."
    if leaving := [each.full_name for each in neighbours if each.metadata.deletion_timestamp]:
        yield f"Terminating pods are taken to hold their requests until they are gone: {listing(leaving)}."
    resizing = [
        each.full_name
        for each in neighbours
        if each.status.condition(RESIZE_IN_PROGRESS) and each.uid != pod.uid
    ]
    if resizing:
        yield f"Pods in mid-resize are taken to hold the larger of their sizes: {listing(resizing)}."
