"""Warnings for a pod whose admission harms other pods, or gives it less than its owner expects."""

from collections.abc import Iterator

from kubeallot.answers.warnings import delayed_resize_warnings, preemption_warning
from kubeallot.answers.words import listing
from kubeallot.api.cpuset import format_cpus
from kubeallot.api.pod import MEMORY, Pod
from kubeallot.checkpoint.states import CpuState, MemoryState
from kubeallot.kubelet.node_info import demand
from kubeallot.questions.device_health import unhealthy_text
from kubeallot.questions.fit import explain
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.pinning import lost_exclusive_cpus
from kubeallot.simulation.admit_result import AdmitResult
from kubeallot.simulation.placement_results import NodeAnswer
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.snapshot_managers import without_hardware
from kubeallot.simulation.unhealthy_devices import unhealthy_devices
from kubeallot.simulation.unknowns import plugin_resources, state_of
from kubeallot.topology import startup
from kubeallot.topology.outcome import SMT_ALIGNMENT_ERROR, Facts
from kubeallot.topology.pinning import uses_pod_level_resources


def for_node(dry_run: FitDryRun, answer: NodeAnswer) -> Iterator[str]:
    yield from answer.fit.devices.warnings
    admitted, kubelet, pod = answer.admit_result, answer.kubelet, answer.pod
    node = dry_run.state.objects.node(answer.node)
    if unhealthy := unhealthy_devices(node):
        yield from (unhealthy_text(node, each) for each in plugin_resources(pod) if each in unhealthy)
    if admitted is None or kubelet is None:
        return
    yield from restart_faults(kubelet)
    if admitted.refusal:
        return
    yield from _scheduling_gates(dry_run.subject.pod)
    if dry_run.is_bound and answer.fit.devices.decided:
        yield (
            "Only the scheduler allocates claims, so a pod with nodeName would wait for these devices for "
            "ever. Pick the node with a nodeSelector instead."
        )
    for resource in plugin_resources(pod):
        if resource not in kubelet.setup.node.status.allocatable:
            yield f"The node lists no {resource}, so its kubelet ignores that request and the pod gets none."
    if admitted.victims:
        yield preemption_warning(admitted.victims)
    yield from _doubt(admitted)
    yield from _lost_pinning(kubelet, pod, admitted)
    yield from _not_guaranteed(kubelet, pod)
    if not kubelet.gaps:
        yield from _shared_cpus(admitted.admission.facts)
    yield from _stopped_by_restart(kubelet)
    yield from _delayed_resizes(kubelet)


def _scheduling_gates(pod: Pod) -> Iterator[str]:
    if gates := [each.name for each in pod.spec.scheduling_gates]:
        yield f"The pod gets no node until its scheduling gates are lifted: {listing(gates)}."


def for_later_replicas(dry_run: FitDryRun, kubelet: RestoredNode, stop: NodeAnswer | None) -> Iterator[str]:
    """Warn of what shows only once a node has all its replicas."""
    if stop and stop.admit_result and stop.refusal:
        note = (
            ""
            if dry_run.is_bound
            else " The scheduler sees enough free there, and may keep sending pods that fail."
        )
        why = explain.rejection(dry_run.state, stop, None)
        number = len(kubelet.new_pods) + 1
        yield f"The kubelet rejects replica {number} on this node: {stop.refusal.reason}. {why}{note}"
    if len(kubelet.new_pods) > 1:
        for warning in (*_stopped_by_restart(kubelet), *_delayed_resizes(kubelet)):
            yield f"With {len(kubelet.new_pods)} replicas on the node: {warning}"


def restart_faults(kubelet: RestoredNode) -> Iterator[str]:
    """Warn if a running kubelet has written checkpoints that it would refuse at its next start."""
    machine, config, files = kubelet.resource_managers.machine, kubelet.setup.config, kubelet.files
    states = [state for state in files.states if type(state) not in files.rebuilt_from]
    cpus, memory = state_of(states, CpuState), state_of(states, MemoryState)
    faults = []
    if machine and cpus:
        faults += startup.cpu_state_faults(cpus, machine, config, kubelet.setup.release)
    if machine and memory:
        faults += startup.memory_state_faults(memory, machine, config)
    for fault in faults[:1]:
        yield f"With the checkpoints that it has now, the kubelet would not start again: {fault.message}."


def _doubt(admitted: AdmitResult) -> Iterator[str]:
    if admitted.doubt and admitted.doubt.refusal:
        yield (
            f"The kubelet may well reject the pod with {admitted.doubt.refusal.reason}: it does, if the pods "
            "whose assignments are unknown were admitted in order of age, with none deleted in between."
        )


def _lost_pinning(kubelet: RestoredNode, pod: Pod, admitted: AdmitResult) -> Iterator[str]:
    if not uses_pod_level_resources(pod, kubelet.setup.release):
        return
    messages = admitted.admission.warnings
    if kubelet.files.config and (not kubelet.resource_managers.machine or kubelet.unknowns.of(MEMORY)):
        messages = without_hardware(kubelet.setup).admit(pod, ()).warnings
    for message in messages:
        yield f"PodLevelResourcesIncompatible: {message}. The pod runs, but that manager assigns it nothing."


def _not_guaranteed(kubelet: RestoredNode, pod: Pod) -> Iterator[str]:
    if kubelet.setup.config.cpu_manager_policy == "static":
        lost = lost_exclusive_cpus(pod, kubelet.setup.release)
        yield from [lost.explanation] if lost and lost.cause == "NotGuaranteed" else ()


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


def _stopped_by_restart(kubelet: RestoredNode) -> Iterator[str]:
    if "full-pcpus-only" not in kubelet.setup.config.cpu_manager_policy_options:
        return
    if not any(kubelet.resource_managers.assignments(pod.uid) for pod in kubelet.new_pods):
        return
    at_risk, new, active = [], {pod.uid for pod in kubelet.new_pods}, kubelet.active_pods
    for pod in active.values():
        refusal = (
            kubelet.resource_managers.readmit(pod, active).refusal
            if kubelet.resource_managers.assignments(pod.uid)
            else None
        )
        if refusal and refusal.reason == SMT_ALIGNMENT_ERROR and "available" in refusal.figures:
            at_risk.append((pod, refusal.figures))
    if at_risk:
        at_risk.sort(key=lambda each: each[0].uid not in new)
        # The replicas of the new pod go by the name of the first.
        names = listing(
            dict.fromkeys((at_risk[0][0] if pod.uid in new else pod).full_name for pod, _ in at_risk)
        )
        first, figures = at_risk[0]
        yield (
            f"{names} would not survive a kubelet restart. Under full-pcpus-only, running pods are checked "
            f"again with their own CPUs counted as taken: {first.name} would ask for {figures['requested']}, "
            f"and {figures['available']} would be free."
        )


def _delayed_resizes(kubelet: RestoredNode) -> Iterator[str]:
    for pod in kubelet.new_pods[:1] if kubelet.manager.pending else ():
        yield from delayed_resize_warnings(kubelet, pod, demand(pod))
