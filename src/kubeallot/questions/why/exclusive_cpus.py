"""A running pod that is on the shared CPUs, although its requests suggest that it should not be."""

from collections.abc import Collection, Iterable, Iterator

from kubeallot.answers.words import listing
from kubeallot.api.pod import Pod
from kubeallot.checkpoint.states import CpuState
from kubeallot.questions.pinning import (
    SharedCpus,
    asking_for_whole_cpus,
    fractional_cpus,
    lost_exclusive_cpus,
)
from kubeallot.questions.records import Record, Symptom
from kubeallot.questions.why import next_steps
from kubeallot.questions.why.evidence import Evidence, PodGroup
from kubeallot.questions.why.results import Finding, NextStep
from kubeallot.simulation.known_state import known_config, under_api_uids
from kubeallot.simulation.unknowns import state_of


def nodes_with_static_policy(evidence: Evidence) -> set[str]:
    known = evidence.snapshot.node_files.items()
    nodes = evidence.snapshot.nodes
    return {
        name for name, files in known if name in nodes and known_config(files).cpu_manager_policy == "static"
    }


def record(evidence: Evidence, pod: Pod, static_nodes: Collection[str], *, is_named: bool) -> Record | None:
    """Many pods ask for whole CPUs by chance, so a list holds only those that a static policy passes over."""
    if not static_nodes or pod.has_ended or pod.spec.node_name not in evidence.snapshot.nodes:
        return None
    if not is_named and not asking_for_whole_cpus(pod):
        return None
    found = _shared_cpus(evidence, pod)
    is_listed = found is not None and (is_named or found.cause in ("NotGuaranteed", "PodLevelResources"))
    return Record(Symptom.NO_EXCLUSIVE_CPUS) if is_listed else None


def _assigned(evidence: Evidence, pod: Pod) -> bool | None:
    """Say whether the node's CPU manager state gives the pod any CPUs, if that state is known."""
    states = under_api_uids(evidence.cluster.files(pod.spec.node_name).states, [pod])
    state = state_of(states, CpuState)
    return None if state is None else pod.uid in state.assignments


def _shared_cpus(evidence: Evidence, pod: Pod) -> SharedCpus | None:
    node, assigned = pod.spec.node_name, _assigned(evidence, pod)
    if assigned:
        return None
    files, release = evidence.cluster.files(node), evidence.cluster.release(node)
    lost, hopeful = lost_exclusive_cpus(pod, release), listing(asking_for_whole_cpus(pod))
    if known_config(files).cpu_manager_policy != "static":
        if lost or not hopeful or (files.config is None and assigned is None):
            return None
        text = (
            f"The pod qualifies for exclusive CPUs in {hopeful}, but the CPU manager policy of node {node} "
            "is none. Other nodes have the static policy; a nodeSelector would keep the pod on those."
        )
        return SharedCpus("PolicyNone", text)
    if hopeful and not lost and assigned is False:
        text = (
            f"The pod qualifies for exclusive CPUs in {hopeful}, but the CPU manager's state on node {node} "
            "gives it none. Either that state was saved before the pod started, or the kubelet has lost "
            "the assignment."
        )
        return SharedCpus("NoAssignment", text)
    return lost or fractional_cpus(pod, release)


def explain(evidence: Evidence, group: PodGroup, finding: Finding, with_remedies: bool) -> bool:
    found = _shared_cpus(evidence, group.pod)
    assert found is not None
    finding.cause, finding.explanation = found
    if found.cause == "NoAssignment":
        finding.reproduced = False
        finding.difference = "The replay gives a new pod like this one exclusive CPUs, or rejects it."
        finding.next_steps.append(next_steps.collect_node(finding.node))
    elif _assigned(evidence, group.pod) is None:
        finding.difference = "The input has no CPU manager state of the node to confirm this with."
    else:
        finding.reproduced = True
    if found.cause == "NotGuaranteed":
        text = (
            "Change the requests or limits in the manifest, and replace the pod. A resize cannot change "
            "its QoS class."
        )
        finding.next_steps.append(NextStep(text=text))
    return True


def unknown_policies(evidence: Evidence, pods: Iterable[Pod]) -> Iterator[str]:
    """For pods that were named: say what they would lose on a node whose CPU manager policy is not known."""
    cluster = evidence.cluster
    for pod in pods:
        node = pod.spec.node_name
        if not node or pod.has_ended or cluster.files(node).config or _assigned(evidence, pod) is not None:
            continue
        if lost := lost_exclusive_cpus(pod, cluster.objects.control_plane_release):
            yield (
                f"The CPU manager policy of node {node} is not known, and is taken to be none. Under the "
                f"static policy, this would hold for {pod.name}: {lost.explanation}"
            )
            return
