"""The remedy of replacing a pod, since a new pod may get a size that a resize cannot give."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from kubeallot.answers.results import Remedy
from kubeallot.answers.sizes import differing
from kubeallot.answers.words import listing
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.api.workload import DAEMON_SET, STATEFUL_SET
from kubeallot.remedies.dry_run import ResizeDryRun
from kubeallot.remedies.pending_pods import offer_node, pending_pods
from kubeallot.remedies.protection import is_tied_to_node, local_data_loss
from kubeallot.simulation import placement
from kubeallot.simulation.state import ClusterState
from kubeallot.simulation.unknowns import UnusableNode

_MOST_NODES_NAMED = 3
_MOST_KUBELETS_ASKED = 40


def new_pod(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    pod, home = dry_run.pod, dry_run.pod.spec.node_name
    if not differing(dry_run.wanted, dry_run.held) or not home or pod.is_mirror:
        return
    state, manifest, owner = dry_run.whole.fork(), dry_run.as_new_pod(dry_run.wanted), pod.metadata.controller
    must_overlap = state.evict(pod) is not None
    if not must_overlap:
        if offer_node(state, home, pending_pods(state)):
            return
    elif owner and owner.kind in (STATEFUL_SET, DAEMON_SET):
        dry_run.notes.append(
            "Replacing the pod is not offered: its PodDisruptionBudget allows no eviction now, and a "
            f"{owner.kind} deletes a pod before it creates the next."
        )
        return
    else:
        manifest = Pod(replace(manifest.metadata, name="", generate_name=f"{pod.name}-"), manifest.spec)
    new = state.objects.admit_pod(manifest)
    if isinstance(new, Refusal):
        return
    stays_home = is_tied_to_node(pod) or state.cluster.snapshot.lacks_nodes
    feasible = () if stays_home else state.objects.scheduler.scores(new)
    others = list(islice((name for name in feasible if name != home), _MOST_KUBELETS_ASKED))
    nodes = [
        *placement.admitting_nodes(state, new, [home]),
        *islice(placement.admitting_nodes(state, new, others), _MOST_NODES_NAMED),
    ]
    if not nodes:
        return
    sentences = [f"Replace the pod with a new one of this size; it would be admitted on {listing(nodes)}."]
    if not stays_home and (rejecting := _rejecting_choice(state, new)):
        sentences.append(f"Keep it off {rejecting}: the scheduler prefers it, but admission fails.")
    if must_overlap:
        sentences.append("Its PodDisruptionBudget allows no eviction now, so start the new pod first.")
    if owner:
        sentences.append("Set the size in its workload's template, and try that with `kubeallot rollout`.")
    yield Remedy(kind="recreate", text=" ".join([*sentences, *local_data_loss(pod)]))


def _rejecting_choice(state: ClusterState, pod: Pod) -> str:
    """Return the node that the scheduler would choose, if its kubelet would then reject the pod."""
    node = state.objects.scheduler.schedule(pod, preempt=False).node
    try:
        return node if node and placement.ask_node(state, pod, node).refusal else ""
    except UnusableNode:
        return ""
