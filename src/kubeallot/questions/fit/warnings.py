"""Where admitting a pod does harm, or gives less than was meant."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubeallot.answers import warnings as surprises
from kubeallot.answers.words import listing
from kubeallot.api.cpuset import format_cpus
from kubeallot.api.pod import MEMORY, Pod
from kubeallot.checkpoint.states import CpuState, MemoryState
from kubeallot.kubelet.node_info import demand
from kubeallot.questions.fit import explain
from kubeallot.questions.fit.placer import Placement, Placer, Site
from kubeallot.simulation.node_trial import Arrival, NodeTrial
from kubeallot.simulation.restore import restore_node
from kubeallot.simulation.snapshot_managers import without_hardware
from kubeallot.simulation.unknowns import plugin_resources, state_of
from kubeallot.topology import startup
from kubeallot.topology.outcome import SMT_ALIGNMENT_ERROR, Facts
from kubeallot.topology.pinning import uses_pod_level_resources


def for_placement(placer: Placer, site: Site, placement: Placement) -> Iterator[str]:
    yield from placement.devices.warnings
    arrival, pod = placement.arrival, placement.pod
    if arrival is None:
        return
    yield from restart_faults(site.trial)
    if arrival.refusal:
        return
    yield from _delays(site, pod)
    if placer.binds and placement.devices.decided:
        yield (
            "Only the scheduler allocates claims, so a pod with nodeName would wait for these devices for "
            "ever. Pick the node with a nodeSelector instead."
        )
    for resource in plugin_resources(pod):
        if resource not in site.setup.node.status.allocatable:
            yield f"The node lists no {resource}, so its kubelet ignores that request and the pod gets none."
    if arrival.victims:
        yield surprises.preemption_warning(arrival.victims)
    yield from _doubt(arrival)
    yield from _lost_pinning(site.trial, pod, arrival)
    if not site.trial.gaps:
        yield from _shared_cpus(arrival.admission.facts)
    yield from _stopped_by_restart(site)
    yield from _taken_room(site)


def _delays(site: Site, pod: Pod) -> Iterator[str]:
    if gates := [each.name for each in pod.spec.scheduling_gates]:
        yield f"The pod gets no node until its scheduling gates are lifted: {listing(gates)}."
    conditions = site.setup.node.status.conditions
    if any(each.type == "Ready" and each.status != "True" for each in conditions):
        yield "The node is not Ready. The answer is that of its kubelet once it works again."


def for_later_replicas(placer: Placer, site: Site, stop: Placement | None) -> Iterator[str]:
    """What only shows once a node has all its replicas."""
    if stop and stop.arrival and stop.refusal:
        lure = "" if placer.binds else " The scheduler sees room for it, and may keep sending pods that fail."
        why = explain.rejection(site, stop, None)
        number = len(site.placed) + 1
        yield f"The kubelet rejects replica {number} on this node: {stop.refusal.reason}. {why}{lure}"
    if len(site.placed) > 1:
        for warning in (*_stopped_by_restart(site), *_taken_room(site)):
            yield f"With {len(site.placed)} replicas on the node: {warning}"


def restart_faults(trial: NodeTrial) -> Iterator[str]:
    """Faults that a running kubelet has brought upon its own checkpoints."""
    machine, config, files = trial.managers.machine, trial.setup.config, trial.files
    states = [state for state in files.states if type(state) not in files.rebuilt_from]
    cpus, memory = state_of(states, CpuState), state_of(states, MemoryState)
    faults = []
    if machine and cpus:
        faults += startup.cpu_state_faults(cpus, machine, config, trial.setup.release)
    if machine and memory:
        faults += startup.memory_state_faults(memory, machine, config)
    for fault in faults[:1]:
        yield f"With the checkpoints that it has now, the kubelet would not start again: {fault.message}."


def _doubt(arrival: Arrival) -> Iterator[str]:
    if arrival.doubt and arrival.doubt.refusal:
        yield (
            f"The kubelet may well reject the pod with {arrival.doubt.refusal.reason}: it does, if the pods "
            "whose pins are unknown were admitted in order of age, with none deleted in between."
        )


def _lost_pinning(trial: NodeTrial, pod: Pod, arrival: Arrival) -> Iterator[str]:
    if not uses_pod_level_resources(pod, trial.setup.release):
        return
    messages = arrival.admission.warnings
    if trial.files.config and (not trial.managers.machine or trial.known.of(MEMORY)):
        messages = without_hardware(trial.setup).admit(pod, ()).warnings
    for message in messages:
        yield f"PodLevelResourcesIncompatible: {message}. The pod runs, but that manager pins nothing for it."


def _shared_cpus(facts: Facts) -> Iterator[str]:
    if facts.reserved_cpus_taken:
        yield (
            f"The pod is handed the reserved CPU {format_cpus(facts.reserved_cpus_taken)}: where "
            "cores differ in size, the kubelet takes a half-reserved core for a whole one. System daemons "
            "keep running there, and the kubelet refuses such a checkpoint at its next start."
        )
    if facts.assigned_cpus_taken:
        yield (
            f"The pod is handed CPU {format_cpus(facts.assigned_cpus_taken)}, which another container has "
            "for itself: on a machine whose cores differ in size, the kubelet takes a half-used core whole."
        )


def _stopped_by_restart(site: Site) -> Iterator[str]:
    trial = site.trial
    if "full-pcpus-only" not in trial.setup.config.cpu_manager_policy_options:
        return
    if not any(trial.managers.pins(pod.uid) for pod in site.placed):
        return
    doomed = []
    for pod in trial.pods.values():
        refusal = trial.managers.readmit(pod, trial.pods).refusal if trial.managers.pins(pod.uid) else None
        if refusal and refusal.reason == SMT_ALIGNMENT_ERROR and "available" in refusal.figures:
            doomed.append((pod, refusal.figures))
    if doomed:
        doomed.sort(key=lambda each: each[0] not in site.placed)
        names = listing(dict.fromkeys(pod.full_name for pod, _ in doomed))
        first, figures = doomed[0]
        yield (
            f"{names} would not survive a kubelet restart. Under full-pcpus-only, running pods are checked "
            f"again with their own CPUs counted as taken: {first.name} would ask for {figures['requested']}, "
            f"and {figures['available']} would be free."
        )


def _taken_room(site: Site) -> Iterator[str]:
    if not any(map(surprises.is_deferred, site.neighbours)):
        return
    trial, pod = site.trial, site.placed[0]
    staying = [each for each in (*site.neighbours, *site.placed) if each.uid in trial.pods]
    node = restore_node(replace(trial.setup, machine=None), trial.files, staying)
    yield from surprises.taken_room_warnings(node, pod, demand(pod))
