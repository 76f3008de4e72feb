"""The API server's look at the node before it lets a bound pod be resized."""

from collections.abc import Mapping

from kubeallot.api.node import OS_LABEL, Node
from kubeallot.api.pod import CPU, RESIZABLE, Pod, PodSpec
from kubeallot.api.quantity import ZERO
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.requests import GUARANTEED, in_node_units, pod_requests, qos_class
from kubeallot.cluster.apiserver.assumptions import Assumptions
from kubeallot.cluster.apiserver.refusals import Cause, Fault, fault, quoted


def node_faults(
    old: Pod, new: PodSpec, nodes: Mapping[str, Node], release: Release, assumptions: Assumptions
) -> list[Fault]:
    features = _needed_features(old, new, release) if release.enabled(Gate.NODE_DECLARED_FEATURES) else []
    checks_size = release.has(Behaviour.API_CHECKS_NODE_ON_RESIZE)
    if not new.node_name or not (features or checks_size):
        return []
    node = nodes.get(new.node_name)
    if node is None:
        assumptions.note(
            f"The node {new.node_name} is not in the input, so the API server's checks of it are left out."
        )
        return []
    objection = _undeclared(node, features, release, assumptions) if features else None
    if checks_size:
        objection = objection or _not_linux(node) or _too_small(node, new)
    return [objection] if objection else []


def _needed_features(old: Pod, new: PodSpec, release: Release) -> list[str]:
    """In alphabetical order, as the message has them."""
    needed = []
    if release.has(Behaviour.API_NEEDS_GUARANTEED_RESIZE_FEATURE) and qos_class(old) == GUARANTEED:
        pairs = zip(old.spec.containers, new.containers, strict=True)
        if any(was.resources.requests.get(CPU) != now.resources.requests.get(CPU) for was, now in pairs):
            needed.append("GuaranteedQoSPodCPUResize")
    if old.spec.resources != new.resources:
        needed.append(Gate.RESIZE_POD_LEVEL)
    for was, now in zip(old.spec.init_containers, new.init_containers, strict=True):
        if not was.is_sidecar and was.resources != now.resources:
            return [*needed, Gate.RESIZE_INIT_CONTAINERS]
    return needed


def _undeclared(node: Node, needed: list[str], release: Release, assumptions: Assumptions) -> Fault | None:
    declared = node.status.declared_features
    version = node.status.node_info.kubelet_version
    if not declared and (
        not version or Release.of(version, release.overrides).enabled(Gate.NODE_DECLARED_FEATURES)
    ):
        # Such a kubelet always declares something, so this Node was written by hand or cut down.
        assumptions.note(
            f"The node {node.name} lists no declared features; it is taken to have {', '.join(needed)}."
        )
        return None
    missing = ", ".join(name for name in needed if name not in declared)
    text = f"pod update requires features {missing} which are not available on node {quoted(node.name)}"
    return fault(text, Cause.NODE_SUPPORT, node=node.name, features=missing) if missing else None


def _not_linux(node: Node) -> Fault | None:
    system = node.metadata.labels.get(OS_LABEL, "linux")
    if system == "linux":
        return None
    text = f"pod resize is only supported on linux nodes, node {quoted(node.name)} is {quoted(system)}"
    return fault(text, Cause.WINDOWS, node=node.name)


def _too_small(node: Node, spec: PodSpec) -> Fault | None:
    """The pod alone against the whole node: neighbours are the kubelet's concern."""
    requests = pod_requests(spec)
    over = []
    for name in RESIZABLE:
        asked, allocatable = requests.get(name, 0), node.status.allocatable.get(name, ZERO).milli
        if asked > allocatable:
            over.append((name, in_node_units(name, asked), in_node_units(name, allocatable)))
    if not over:
        return None
    listed = "; ".join(f"{name}, requested: {asked}, allocatable: {room}" for name, asked, room in over)
    name, asked, room = over[0]
    text = f"node didn't have enough allocatable resources: {listed}"
    return fault(text, Cause.NODE_CAPACITY, node=node.name, resource=name, requested=asked, capacity=room)
