"""Why one of the scheduler's filters refuses a node, naming the taint, volume, domain or pod."""

from collections.abc import Iterator

from kubeallot.answers.words import amount, counted, figure
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import MEMORY, Pod
from kubeallot.kubelet.node_info import PODS
from kubeallot.kubelet.predicates import Shortage
from kubeallot.simulation.state import ClusterState

NOT_SELECTED = "The node's labels do not match the pod's nodeSelector or required node affinity."


def filter_causes(state: ClusterState, pod: Pod, node: str, refusal: Refusal) -> Iterator[str]:
    """Yield whole sentences. A refusal for devices gives none, since it has an explanation of its own."""
    figures = refusal.figures
    match figures["filter"]:
        case "NodeUnschedulable":
            yield "The node is cordoned."
        case "TaintToleration":
            yield f"The pod does not tolerate the taint {taint_of(refusal)}."
        case "NodeAffinity":
            yield _labels(pod, state.objects.node(node).metadata.labels)
        case "NodePorts" if "port" in figures:
            yield port_in_use(refusal)
        case "NodeResourcesFit":
            yield from map(shortage_text, state.objects.scheduler.shortages(pod, node))
        case "InterPodAffinity" if "topologyKey" in figures:
            yield _pod_affinity(refusal)
        case "PodTopologySpread" if "topologyKey" in figures:
            yield _spread(refusal)
        case "VolumeBinding" | "VolumeZone" | "VolumeRestrictions" | "NodeVolumeLimits":
            yield _volume(refusal)
        case "NodeDeclaredFeatures":
            yield f"The node's kubelet does not declare {figures['features']}, which the pod needs."
        case "SchedulingGates":
            yield f"The scheduler ignores the pod until its scheduling gates are removed: {figures['gates']}."
        case "DynamicResources":
            return
        case _:
            yield _quoted(refusal)


def taint_of(refusal: Refusal) -> str:
    """Spell the taint as kubectl does."""
    figures = refusal.figures
    value = f"={figures['value']}" if figures.get("value") else ""
    return f"{figures.get('taint')}{value}:{figures.get('effect')}"


def port_in_use(refusal: Refusal) -> str:
    return f"The host port {refusal.figures['port']} is taken by {refusal.figures['holder']}."


def shortage_text(shortage: Shortage) -> str:
    resource = shortage.resource
    if resource == PODS:
        return f"The node runs {counted(shortage.used, 'pod')}, and allows {shortage.capacity}."
    asks = f"The pod asks for {amount(resource, shortage.requested)}"
    if not shortage.capacity:
        return f"{asks}, and the node has none."
    return (
        f"{asks}. The node has {figure(resource, shortage.capacity)} allocatable and other pods request "
        f"{figure(resource, shortage.used)}, so it is {amount(resource, shortage.missing)} short."
    )


def _quoted(refusal: Refusal) -> str:
    return f"The scheduler's {refusal.figures['filter']} plugin reports: {refusal.message}."


def _labels(pod: Pod, labels: dict[str, str]) -> str:
    unmet = [f"{key}={value}" for key, value in pod.spec.node_selector.items() if labels.get(key) != value]
    return f"{NOT_SELECTED} It lacks {', '.join(unmet)}." if unmet else NOT_SELECTED


def _pod_affinity(refusal: Refusal) -> str:
    figures, key = refusal.figures, refusal.figures["topologyKey"]
    if "domain" not in figures:
        return f"The node has no label {key}, which the pod's affinity needs."
    domain, holder = f"{key}={figures['domain']}", figures.get("holder", "a pod")
    if "existing pods" in refusal.message:
        return f"{holder} runs in {domain}, and its anti-affinity keeps this pod away."
    if "anti-affinity" in refusal.message:
        return f"The pod's anti-affinity keeps it away from {holder}, which runs in {domain}."
    return f"The pod's affinity needs a matching pod in {domain}, and none runs there."


def _spread(refusal: Refusal) -> str:
    figures, key = refusal.figures, refusal.figures["topologyKey"]
    if "domain" not in figures:
        return f"The node has no label {key}, which a topology spread constraint of the pod needs."
    return (
        f"One more pod in {key}={figures['domain']} would make the skew {figures['skew']}, and the pod's "
        f"topology spread constraint allows {figures['maxSkew']}."
    )


def _volume(refusal: Refusal) -> str:
    figures = refusal.figures
    claim, volume = figures.get("claim"), figures.get("volume")
    if "holder" in figures and claim:
        return f"The claim {claim} is ReadWriteOncePod, and {figures['holder']} uses it."
    if "holder" in figures:
        return f"The disk of the volume {volume} is in use by {figures['holder']} on this node."
    if "limit" in figures:
        return (
            f"The node can attach {figures['limit']} volumes of {figures['driver']}. It has "
            f"{figures['attached']} attached, and the pod needs {figures['new']} more."
        )
    if "selectedNode" in figures:
        return f"The claim {claim} is already being provisioned for the node {figures['selectedNode']}."
    if volume and "topology" in figures:
        return f"The volume {volume} of the claim {claim} can be used only where {figures['topology']}."
    if "availableBytes" in figures:
        asked, most = (figure(MEMORY, int(figures[key])) for key in ("requestedBytes", "availableBytes"))
        return f"The claim {claim} asks for {asked}, and its class can provision {most} for this node."
    if "topology" in figures:
        return f"The class of the claim {claim} provisions volumes only where {figures['topology']}."
    if "storageClass" in figures:
        return (
            f"No free volume that this node can use matches the claim {claim}, and its class provisions none."
        )
    return f"The claim {claim} is not ready for this pod: {refusal.message}." if claim else _quoted(refusal)
