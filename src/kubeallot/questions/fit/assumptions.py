"""What an answer about a new pod had to assume, or could not check."""

from collections.abc import Iterator

from kubeallot.answers.words import counted, listing, resource_name
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.api.release import Gate, unmodelled_gates
from kubeallot.checkpoint.states import MemoryState
from kubeallot.kubelet.admission import POD_LEVEL_NOT_SUPPORTED
from kubeallot.questions.device_assumptions import unknown_holdings, unknown_supply
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.subject import Subject
from kubeallot.simulation.placement_results import NodeAnswer
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.unknowns import Gap, Unknown, is_aligned, state_of
from kubeallot.topology.pinning import uses_pod_level_resources

# Up to here the scheduler filters every node. Beyond, it stops once it has found enough.
_MOST_NODES_FILTERED = 100
_FILES = {
    CPU: "cpu_manager_state or podresources.json",
    MEMORY: "memory_manager_state or podresources.json",
}
_DEVICE_FILES = "the device checkpoint or podresources.json"


def for_every_node(
    dry_run: FitDryRun, pod: Pod | Refusal, *, has_company: bool, is_counted: bool
) -> list[str]:
    subject, snapshot = dry_run.subject, dry_run.cluster.snapshot
    found = list(_own_pods(subject))
    if not is_counted and (wanted := subject.replicas or 0) > len(subject.siblings) + 1:
        found.append(
            f"The workload asks for {wanted} replicas, and only one is tried. "
            f"--replicas {wanted} tries them all."
        )
    if has_company:
        found.append("Each pod or workload is tried by itself; together they may not fit.")
    if not dry_run.is_bound:
        found += dry_run.state.objects.scheduler.assumptions(pod) if isinstance(pod, Pod) else ()
    return [*found, *dry_run.state.rules("").assumptions, *snapshot.assumptions]


def for_halt(nodes: int, culprit: str) -> Iterator[str]:
    if nodes > _MOST_NODES_FILTERED:
        yield (
            f"The scheduler is taken to try {culprit}. In a cluster of this size it tries only a sample of "
            "the nodes, and may miss that one."
        )


def _own_pods(subject: Subject) -> Iterator[str]:
    if running := [pod.full_name for pod in subject.replaced if pod.spec.node_name and not pod.has_ended]:
        yield f"The pod is tried as a new one in place of {listing(running)}, whose requests count as free."
    if staying := [pod.full_name for pod in subject.siblings if pod.spec.node_name]:
        yield f"The pod is tried as one more beside the workload's {counted(len(staying), 'running pod')}."


def for_node(dry_run: FitDryRun, answer: NodeAnswer) -> Iterator[str]:
    devices, neighbours = answer.fit.devices, dry_run.neighbours(answer.node)
    yield from devices.assumptions
    if devices.decided or devices.failure:
        yield from unmodelled_gates(dry_run.cluster.api_release(answer.node), Gate.DRA_LIST_ATTRIBUTES)
    if devices.failure:
        yield from unknown_supply(dry_run.state.objects.devices, devices)
    if devices.decided:
        yield from unknown_holdings(dry_run.state.objects.devices, neighbours)
    is_short = any(each.figures["filter"] == "NodeResourcesFit" for each in answer.fit.filters)
    leaving = [each.full_name for each in neighbours if each.metadata.deletion_timestamp]
    if leaving and (is_short or (answer.admit_result and answer.refusal)):
        yield f"Terminating pods are taken to hold their requests until they are gone: {listing(leaving)}."
    if answer.kubelet:
        yield from _assignments(answer.kubelet, answer)


def _assignments(kubelet: RestoredNode, answer: NodeAnswer) -> Iterator[str]:
    pinned = kubelet.resource_managers.assignments(answer.pod.uid)
    if answer.refusal and answer.refusal.reason == POD_LEVEL_NOT_SUPPORTED:
        return
    if kubelet.files.config is None and uses_pod_level_resources(answer.pod, kubelet.setup.release):
        yield (
            "The kubelet's configuration is not known. If it has a static CPU or memory manager, pod-level "
            "resources cost the pod its pinning."
        )
    release, config = kubelet.setup.release, kubelet.files.config
    may_pin = (
        config is None or config.cpu_manager_policy == "static" or config.memory_manager_policy == "Static"
    )
    if may_pin and uses_pod_level_resources(answer.pod, release):
        yield from unmodelled_gates(release, Gate.POD_LEVEL_MANAGERS)
    yield from kubelet.resource_managers.assumed_to_finish(answer.pod)
    if not kubelet.gaps:
        yield from kubelet.resource_managers.assumptions if pinned or answer.refusal else ()
        yield from _unknown_split(kubelet) if pinned or answer.refusal else ()
        if any(assigned.devices for assigned in pinned.values()):
            yield "Among equally good devices the kubelet or the plugin picks; here the first by id is taken."
        return
    yield from dict.fromkeys(map(unknown_text, kubelet.gaps))
    if kubelet.resource_managers.zones:
        yield _approximation(kubelet)
    elif answer.refusal:
        yield "So the pod is rejected in any case, but the kubelet may give another reason or other figures."
    else:
        unchecked = listing(dict.fromkeys(_unchecked(kubelet)))
        yield f"So {unchecked} could not be checked; the kubelet may still reject the pod."


def _unknown_split(kubelet: RestoredNode) -> Iterator[str]:
    memory, source = state_of(kubelet.files.states, MemoryState), kubelet.files.rebuilt_from.get(MemoryState)
    if memory and source and any(len(each.group) > 1 for each in memory.numa_nodes.values()):
        yield (
            f"The assignments come from {source}, so it is not known how the memory of a group is split "
            "over its NUMA nodes (memory_manager_state would tell). It is taken to have been charged in the "
            "pods' order of age."
        )


def unknown_text(gap: Gap) -> str:
    """Say what is missing, and which file would supply it."""
    if gap.unknown is Unknown.CONFIGURATION:
        return "The kubelet's configuration is not known (configz.json or config.yaml would tell)."
    if gap.unknown is Unknown.HARDWARE:
        return "The node's hardware is not known (the output of lscpu -p, or machine.json, would tell)."
    if gap.unknown is Unknown.ASSIGNMENTS:
        what = {CPU: "CPUs", MEMORY: "memory"}.get(gap.resource, f"{gap.resource} devices")
        holders = listing((pod.full_name for pod in gap.pods), most=3)
        files = _FILES.get(gap.resource, _DEVICE_FILES)
        return f"The input does not show the {what} assigned to {holders} (a current {files} would tell)."
    if gap.resource == MEMORY:
        return "Each NUMA node's memory is not known (memory_manager_state or numactl -H would tell)."
    return (
        f"The NUMA nodes of the {gap.resource} devices are not known (a node block, or podresources.json "
        "with the allocatable devices, would tell)."
    )


def _unchecked(kubelet: RestoredNode) -> Iterator[str]:
    config, files = kubelet.setup.config, kubelet.files
    if files.config is None or is_aligned(config):
        yield "NUMA alignment"
    if files.machine is None and "full-pcpus-only" in config.cpu_manager_policy_options:
        yield "full-pcpus-only"
    yield from (f"{resource_name(gap.resource)} pinning" for gap in kubelet.gaps if "/" not in gap.resource)
    if any("/" in gap.resource for gap in kubelet.gaps):
        yield "the choice of devices"


def _approximation(kubelet: RestoredNode) -> str:
    pinned = "" if kubelet.files.config else " What it lists is taken to be pinned for Guaranteed pods."
    return (
        "So the answer is approximate. It comes from the node's NodeResourceTopology, which may lag, and "
        f"does not show cores, memory groups or the CPUs of init containers.{pinned}"
    )
