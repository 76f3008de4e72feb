"""Notices when a dump leaves out pods, whose requests would count against their nodes."""

from kubeallot.api.pod import MIRROR_ANNOTATION, Pod
from kubeallot.checkpoint.states import AllocatedState
from kubeallot.simulation.snapshot import Snapshot


def kubelet_uid(pod: Pod) -> str:
    """The kubelet knows a static pod by another UID than its mirror has."""
    return pod.metadata.annotations.get(MIRROR_ANNOTATION) or pod.uid


def note_hidden_pods(snapshot: Snapshot) -> None:
    """A node's checkpoint settles whether pods are missing. Otherwise only a lone namespace hints at it."""
    settled = compare_with_checkpoints(snapshot)
    if snapshot.nodes.keys() <= settled:
        return
    namespaces = (pod.metadata.namespace for pod in snapshot.pods.values() if pod.status.phase)
    first = next(namespaces, None)
    if first is not None and all(each == first for each in namespaces):
        snapshot.assumptions.append(
            f"The input has pods of namespace {first} only, so no other namespace is taken to "
            "have pods on the nodes. `kubectl get nodes,pods -A -o json` lists them all."
        )
    elif not snapshot.pods and any(node.metadata.resource_version for node in snapshot.nodes.values()):
        snapshot.assumptions.append("The input has no pods, so the nodes are taken to be empty.")


def compare_with_checkpoints(snapshot: Snapshot) -> set[str]:
    """Note the pods that checkpoints record and the input lacks. Return the nodes that have such a record."""
    recorded = {
        name: state.pods.keys()
        for name, files in snapshot.node_files.items()
        for state in files.states
        if isinstance(state, AllocatedState)
    }
    known = {kubelet_uid(pod) for pod in snapshot.pods.values()} if recorded else set()
    for name, uids in recorded.items():
        if missing := sum(uid not in known for uid in uids):
            assumption = (
                f"The checkpoint of node {name} records {missing} pod{'s' * (missing > 1)} that the input "
                "lacks, taken to be deleted. If the input covers only some namespaces, less is free."
            )
            snapshot.node_files[name] = snapshot.node_files[name].assuming(assumption)
    return set(recorded)
