"""The scheduler's basic filters, for one pod on one node."""

from collections.abc import Iterable, Iterator

from msgspec.structs import asdict

from kubeallot.api.errors import Refusal
from kubeallot.api.node import Node
from kubeallot.api.pod import CPU, DEFAULT_SCHEDULER, MEMORY, UNSCHEDULABLE, Pod
from kubeallot.api.release import Release
from kubeallot.api.requests import in_node_units
from kubeallot.api.selectors import Taint, first_untolerated
from kubeallot.kubelet.node_info import PODS, NodeInfo, demand
from kubeallot.kubelet.predicates import Shortage

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")
# Upstream lists the rest in a map's random order; here they go by name.
_LISTED_FIRST = {PODS: 0, CPU: 1, MEMORY: 2, "ephemeral-storage": 3}


def ledger_of(pods: Iterable[Pod], release: Release) -> NodeInfo:
    """The room that a node's pods take as the scheduler sees it: from the API server, so as desired."""
    ledger = NodeInfo(release)
    for pod in pods:
        if not pod.has_ended:
            ledger.put(pod)
    return ledger


def first_refusal(pod: Pod, node: Node, ledger: NodeInfo) -> Refusal | None:
    """What the scheduler says of this node. A pod that is in the ledger is not its own neighbour."""
    return next(refusals(pod, node, ledger), None)


def refusals(pod: Pod, node: Node, ledger: NodeInfo) -> Iterator[Refusal]:
    """Every filter that fails, in the scheduler's order. `figures["filter"]` is its plugin's name."""
    spec = pod.spec
    if node.spec.unschedulable and first_untolerated([_CORDON], spec.tolerations, _BLOCKING_EFFECTS):
        yield _refusal("NodeUnschedulable", "node(s) were unschedulable")
    if spec.node_name not in ("", node.name):
        yield _refusal("NodeName", "node(s) didn't match the requested node name")
    if taint := first_untolerated(node.spec.taints, spec.tolerations, _BLOCKING_EFFECTS):
        figures = {"taint": taint.key, "value": taint.value, "effect": taint.effect}
        yield _refusal("TaintToleration", "node(s) had untolerated taint(s)", **figures)
    if not spec.selects_node(node.name, node.metadata.labels):
        yield _refusal("NodeAffinity", "node(s) didn't match Pod's node affinity/selector")
    if refusal := _port_refusal(pod, ledger):
        yield refusal
    if refusal := _resource_refusal(pod, node, ledger):
        yield refusal


def unchecked_filters(pod: Pod) -> list[str]:
    """Assumptions for the parts of this pod that other filters of the scheduler would judge."""
    spec, affinity = pod.spec, pod.spec.affinity
    used = {
        "pod affinity and anti-affinity": affinity and (affinity.pod_affinity or affinity.pod_anti_affinity),
        "topology spread constraints": spec.topology_spread_constraints,
        "persistent volumes": any(each.persistent_volume_claim or each.ephemeral for each in spec.volumes),
    }
    found = [f"The pod's {part} are taken to allow the node." for part, is_used in used.items() if is_used]
    if spec.scheduler_name not in ("", DEFAULT_SCHEDULER):
        found.append(f"The scheduler {spec.scheduler_name} is taken to filter nodes as the default one does.")
    return found


def offered(node: Node, resource: str) -> int:
    """Allocatable, in millicores for CPU and else in whole units."""
    quantity = node.status.allocatable.get(resource)
    return in_node_units(resource, quantity.milli) if quantity else 0


def _port_refusal(pod: Pod, ledger: NodeInfo) -> Refusal | None:
    for port in pod.spec.host_ports:
        for neighbour in ledger.others(pod.uid):
            if any(map(port.collides_with, neighbour.spec.host_ports)):
                message = "node(s) didn't have free ports for the requested pod ports"
                return _refusal("NodePorts", message, port=port.host_port, holder=neighbour.full_name)
    return None


def shortages(pod: Pod, node: Node, ledger: NodeInfo) -> list[Shortage]:
    """In the order of the scheduler's message."""
    asked = {PODS: 1, **demand(pod)}
    short = [
        resource
        for resource, amount in asked.items()
        if amount > max(0, offered(node, resource) - ledger.used_by_others(pod.uid, resource))
    ]
    short.sort(key=lambda resource: (_LISTED_FIRST.get(resource, len(_LISTED_FIRST)), resource))
    return [
        Shortage(each, asked[each], ledger.used_by_others(pod.uid, each), offered(node, each))
        for each in short
    ]


def _resource_refusal(pod: Pod, node: Node, ledger: NodeInfo) -> Refusal | None:
    """The message lists every short resource; the figures are those of the first."""
    if not (short := shortages(pod, node, ledger)):
        return None
    causes = ("Too many pods" if each.resource == PODS else f"Insufficient {each.resource}" for each in short)
    return _refusal("NodeResourcesFit", ", ".join(causes), **asdict(short[0]))


def _refusal(plugin: str, message: str, **figures: int | str) -> Refusal:
    return Refusal(UNSCHEDULABLE, message, {"filter": plugin, **figures})
