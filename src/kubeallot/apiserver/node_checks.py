"""The API server's look at the node before it lets a bound pod be resized."""

from collections.abc import Mapping

from kubeallot.api.node import OS_LABEL, Node
from kubeallot.api.node_features import features_to_resize
from kubeallot.api.pod import RESIZABLE, Pod, PodSpec
from kubeallot.api.quantity import ZERO
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.requests import in_node_units, pod_requests
from kubeallot.apiserver.assumptions import Assumptions
from kubeallot.apiserver.refusals import Cause, Fault, fault, quoted


class NodeChecks:
    def __init__(self, nodes: Mapping[str, Node], release: Release, trust_versions: bool) -> None:
        self._nodes = nodes
        self._release = release
        self._trust_versions = trust_versions
        self._checks_features = release.enabled(Gate.NODE_DECLARED_FEATURES)
        self._checks_size = release.has(Behaviour.API_CHECKS_NODE_ON_RESIZE)

    def faults(self, old: Pod, new: PodSpec, assumptions: Assumptions) -> list[Fault]:
        features = features_to_resize(old, new, self._release) if self._checks_features else []
        if not new.node_name or not (features or self._checks_size):
            return []
        node = self._nodes.get(new.node_name)
        if node is None:
            assumptions.note(f"The node {new.node_name} is not in the input; the API server would check it.")
            return []
        objection = self._undeclared(node, features, assumptions) if features else None
        if self._checks_size:
            objection = objection or _not_linux(node) or _too_small(node, new)
        return [objection] if objection else []

    def _undeclared(self, node: Node, needed: list[str], assumptions: Assumptions) -> Fault | None:
        declared = node.status.declared_features
        missing = ", ".join(name for name in needed if name not in declared)
        if not missing:
            return None
        if not declared and self._would_declare(node):
            assumptions.note(
                f"The node {node.name} lists no declared features; it is taken to have {missing}."
            )
            return None
        text = f"pod update requires features {missing} which are not available on node {quoted(node.name)}"
        return fault(text, Cause.NODE_SUPPORT, node=node.name, features=missing)

    def _would_declare(self, node: Node) -> bool:
        """If so, a Node without any feature was written by hand, or stands for a later release."""
        version = node.status.node_info.kubelet_version
        if not (self._trust_versions and version):
            return True
        return Release.of(version, self._release.overrides).enabled(Gate.NODE_DECLARED_FEATURES)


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
    listed = "; ".join(
        f"{name}, requested: {asked}, allocatable: {allocatable}" for name, asked, allocatable in over
    )
    name, asked, allocatable = over[0]
    text = f"node didn't have enough allocatable resources: {listed}"
    return fault(
        text, Cause.NODE_CAPACITY, node=node.name, resource=name, requested=asked, capacity=allocatable
    )
