"""What an answer about a new pod had to assume, or could not check."""

from collections.abc import Iterator

from kubeallot.answers.words import counted, listing, resource_name
from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.checkpoint.states import MemoryState
from kubeallot.questions.device_assumptions import unchecked_quotas, unknown_holdings, unknown_supply
from kubeallot.questions.fit.placer import Placement, Placer, Site
from kubeallot.questions.fit.subject import Subject
from kubeallot.simulation.filters import unchecked_filters
from kubeallot.simulation.node_trial import NodeTrial
from kubeallot.simulation.scheduling_cycle import MOST_NODES_WEIGHED
from kubeallot.simulation.unknowns import Gap, Unknown, is_aligned, state_of
from kubeallot.topology.pinning import uses_pod_level_resources

_FILES = {
    CPU: "cpu_manager_state or podresources.json",
    MEMORY: "memory_manager_state or podresources.json",
}
_DEVICE_FILES = "the device checkpoint or podresources.json"


def for_every_node(placer: Placer, *, has_company: bool, is_counted: bool) -> list[str]:
    subject, snapshot = placer.subject, placer.cluster.snapshot
    found = list(_own_pods(subject))
    if not is_counted and (wanted := subject.replicas or 0) > len(subject.siblings) + 1:
        found.append(
            f"One pod is tried, of the {wanted} that it asks for; --replicas {wanted} tries them all."
        )
    if has_company:
        found.append("Each pod or workload is tried by itself; together they may not fit.")
    if not placer.binds:
        found += unchecked_filters(subject.pod)
    found += unchecked_quotas(subject.pod, placer.documents.get("ResourceQuota", ()))
    return [*found, *placer.rules.assumptions, *snapshot.assumptions]


def for_halt(nodes: int, culprit: str) -> Iterator[str]:
    if nodes > MOST_NODES_WEIGHED:
        yield f"The scheduler is taken to try {culprit}. It samples so many nodes, and may miss that one."


def _own_pods(subject: Subject) -> Iterator[str]:
    if running := [pod.full_name for pod in subject.replaced if pod.spec.node_name and not pod.has_ended]:
        yield f"The pod is tried as a new one in place of {listing(running)}, whose room is taken to be free."
    if staying := [pod.full_name for pod in subject.siblings if pod.spec.node_name]:
        yield f"The pod is tried as one more beside the workload's {counted(len(staying), 'running pod')}."


def for_placement(placer: Placer, site: Site, placement: Placement) -> Iterator[str]:
    yield from placement.devices.assumptions
    yield from unknown_supply(placer.devices, placement.devices)
    if placement.devices.decided:
        yield from unknown_holdings(placer.devices, site.neighbours)
    lacks_room = any(each.figures["filter"] == "NodeResourcesFit" for each in placement.filters)
    if lacks_room and any(_priority(each) < _priority(placement.pod) for each in site.neighbours):
        yield "The scheduler is taken not to preempt, although the node has pods of lower priority."
    leaving = [each.full_name for each in site.neighbours if each.metadata.deletion_timestamp]
    if leaving and (lacks_room or (placement.arrival and placement.refusal)):
        yield f"Terminating pods are taken to hold their room until they are gone: {listing(leaving)}."
    if placement.arrival:
        yield from _pinning(site.trial, placement)


def _priority(pod: Pod) -> int:
    return pod.spec.priority or 0


def _pinning(trial: NodeTrial, placement: Placement) -> Iterator[str]:
    pinned = trial.managers.pins(placement.pod.uid)
    if trial.files.config is None and uses_pod_level_resources(placement.pod, trial.setup.release):
        yield (
            "The kubelet's configuration is not known. If it has a static CPU or memory manager, pod-level "
            "resources cost the pod its pinning."
        )
    if not trial.gaps:
        yield from trial.managers.assumptions if pinned or placement.refusal else ()
        yield from _unknown_split(trial) if pinned or placement.refusal else ()
        if any(pins.devices for pins in pinned.values()):
            yield "Among equally good devices the kubelet or the plugin picks; here the first by id is taken."
        return
    yield from dict.fromkeys(map(unknown_text, trial.gaps))
    if trial.managers.zones:
        yield _approximation(trial)
    elif placement.refusal:
        yield "So the pod is rejected in any case, but the kubelet may give another reason or other figures."
    else:
        unchecked = listing(dict.fromkeys(_unchecked(trial)))
        yield f"So {unchecked} could not be checked; the kubelet may still reject the pod."


def _unknown_split(trial: NodeTrial) -> Iterator[str]:
    memory, source = state_of(trial.files.states, MemoryState), trial.files.rebuilt_from.get(MemoryState)
    if memory and source and any(len(each.group) > 1 for each in memory.numa_nodes.values()):
        yield (
            f"The pins come from {source}, so it is not known how the memory of a group is split over its "
            "NUMA nodes (memory_manager_state would tell). It is taken to have been charged in the pods' "
            "order of age."
        )


def unknown_text(gap: Gap) -> str:
    """What is missing, and which file would tell."""
    if gap.unknown is Unknown.CONFIGURATION:
        return "The kubelet's configuration is not known (configz.json or config.yaml would tell)."
    if gap.unknown is Unknown.HARDWARE:
        return "The node's hardware is not known (the output of lscpu -p, or machine.json, would tell)."
    if gap.unknown is Unknown.PINS:
        what = {CPU: "CPUs", MEMORY: "memory"}.get(gap.resource, f"{gap.resource} devices")
        holders = listing((pod.full_name for pod in gap.pods), most=3)
        files = _FILES.get(gap.resource, _DEVICE_FILES)
        return f"It is not known where the {what} of {holders} lie (a current {files} would tell)."
    if gap.resource == MEMORY:
        return "Each NUMA node's memory is not known (memory_manager_state or machine.json would tell)."
    return (
        f"The NUMA nodes of the {gap.resource} devices are not known (a node block, or podresources.json "
        "with the allocatable devices, would tell)."
    )


def _unchecked(trial: NodeTrial) -> Iterator[str]:
    config, files = trial.setup.config, trial.files
    if files.config is None or is_aligned(config):
        yield "NUMA alignment"
    if files.machine is None and "full-pcpus-only" in config.cpu_manager_policy_options:
        yield "full-pcpus-only"
    yield from (f"{resource_name(gap.resource)} pinning" for gap in trial.gaps if "/" not in gap.resource)
    if any("/" in gap.resource for gap in trial.gaps):
        yield "the choice of devices"


def _approximation(trial: NodeTrial) -> str:
    pinned = "" if trial.files.config else " What it lists is taken to be pinned for Guaranteed pods."
    return (
        "So the answer is approximate. It comes from the node's NodeResourceTopology, which may lag, and "
        f"tells nothing of cores, memory groups or what init containers tie or leak.{pinned}"
    )
