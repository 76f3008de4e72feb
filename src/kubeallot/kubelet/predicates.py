"""The admit handler for resource fit and the scheduler's other rules that the kubelet repeats."""

import msgspec

from kubeallot.api.errors import Refusal
from kubeallot.api.node import OS_LABEL, Node
from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.api.release import Gate, Release
from kubeallot.api.requests import served_by_dra
from kubeallot.api.selectors import first_untolerated
from kubeallot.kubelet.admission import Candidate
from kubeallot.kubelet.node_info import PODS, KubeletNodeInfo, NodeUnits, demand
from kubeallot.kubelet.preemption import choose_victims

# Upstream visits the rest in a map's random order; here they go by name.
_REPORTED_FIRST = {PODS: 0, CPU: 1, MEMORY: 2, "ephemeral-storage": 3}


class Shortage(msgspec.Struct, frozen=True):
    resource: str
    requested: int
    used: int
    capacity: int

    @property
    def missing(self) -> int:
        return self.requested - (self.capacity - self.used)

    def refusal(self) -> Refusal:
        return Refusal(
            f"OutOf{self.resource}",
            f"Node didn't have enough resource: {self.resource}, "
            f"requested: {self.requested}, used: {self.used}, capacity: {self.capacity}",
            msgspec.structs.asdict(self),
        )


def admit_by_predicates(candidate: Candidate) -> Refusal | None:
    pod = candidate.pod
    if refusal := _wrong_operating_system(pod, candidate.node):
        return refusal
    short = shortages(pod, candidate.node, candidate.node_info, candidate.release)
    if short and not _may_preempt(candidate):
        return short[0].refusal()
    if refusal := _failed_predicate(candidate):
        return refusal
    return _preempt(candidate, {each.resource: each.missing for each in short}) if short else None


def shortages(pod: Pod, node: Node, node_info: KubeletNodeInfo, release: Release) -> list[Shortage]:
    """Every resource that the pod does not fit in. The kubelet reports only the first."""
    allocatable, totals, own = (
        node.status.allocatable,
        node_info.totals,
        node_info.requested_by(pod.metadata.uid),
    )
    found = []
    for resource, requested in {PODS: 1, **demand(pod)}.items():
        offered = allocatable.get(resource)
        capacity = 0 if offered is None else offered.milli if resource == CPU else offered.value
        used = totals.get(resource, 0) - own.get(resource, 0)
        if requested <= 0 or requested <= capacity - used:
            continue
        # An extended resource that the node does not list may be one of the cluster, which no node lists.
        if resource not in served_by_dra(pod, release) and (
            offered is not None or not _is_extended(resource)
        ):
            found.append(Shortage(resource, requested, used, capacity))
    if len(found) > 1:
        found.sort(key=lambda each: (_REPORTED_FIRST.get(each.resource, len(_REPORTED_FIRST)), each.resource))
    return found


def _is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def _wrong_operating_system(pod: Pod, node: Node) -> Refusal | None:
    system = node.operating_system
    if pod.metadata.labels.get(OS_LABEL, system) != system:
        return Refusal(
            "PodOSSelectorNodeLabelDoesNotMatch",
            f"Failed to admit pod as the `{OS_LABEL}` label doesn't match node label",
        )
    if pod.spec.os and pod.spec.os.name != system:
        return Refusal("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS")
    return None


def _failed_predicate(candidate: Candidate) -> Refusal | None:
    pod, node = candidate.pod, candidate.node
    if not pod.spec.selects_node(node.metadata.name, node.metadata.labels):
        return _predicate("NodeAffinity", "node(s) didn't match Pod's node affinity/selector", {})
    for port in pod.spec.host_ports:
        for neighbour in candidate.neighbours:
            if any(port.collides_with(taken) for taken in neighbour.spec.host_ports):
                figures: dict[str, int | str] = {"port": port.host_port, "holder": neighbour.full_name}
                return _predicate(
                    "NodePorts", "node(s) didn't have free ports for the requested pod ports", figures
                )
    if not node.spec.taints:
        return None
    compares = candidate.release.may_be_enabled(Gate.TOLERATION_COMPARISONS)
    taint = first_untolerated(node.spec.taints, pod.spec.tolerations, ("NoExecute",), compares=compares)
    if taint and not pod.is_static:
        return _predicate(
            "TaintToleration", "node(s) had taints that the pod didn't tolerate", {"taint": taint.key}
        )
    return None


def _predicate(name: str, text: str, figures: dict[str, int | str]) -> Refusal:
    return Refusal(name, f"Predicate {name} failed: {text}", figures)


def _may_preempt(candidate: Candidate) -> bool:
    left_to_scheduler = candidate.is_resize and candidate.release.enabled(Gate.RESIZE_SCHEDULER_PREEMPTION)
    return candidate.pod.is_critical and not left_to_scheduler


def _preempt(candidate: Candidate, missing: NodeUnits) -> Refusal | None:
    victims, still_missing = choose_victims(candidate.pod, candidate.neighbours, missing)
    if still_missing:
        listed = "".join(f"(res: {name}, q: {amount}), " for name, amount in still_missing.items())
        return Refusal(
            "UnexpectedAdmissionError",
            "Unexpected error while attempting to recover from admission failure: preemption: error finding "
            f"a set of pods to preempt: no set of running pods found to reclaim resources: [{listed}]",
            dict(still_missing),
        )
    candidate.victims.extend(victims)
    return None
