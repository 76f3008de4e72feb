"""Puts into words how far a workload got, and what holds it up."""

from collections import Counter
from collections.abc import Iterator

from kubeallot.answers.words import counted, listing
from kubeallot.api.pod import Pod
from kubeallot.api.storage import PersistentVolumeClaim
from kubeallot.api.workload import CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, STATEFUL_SET, Workload
from kubeallot.controllers import deployment, stateful_set
from kubeallot.controllers.pod_template import target_node
from kubeallot.questions.drain.play import fate_of
from kubeallot.questions.drain.results import DrainVerdict
from kubeallot.questions.rehearsal.assumptions import placement_warnings
from kubeallot.questions.rehearsal.explain import Explainer, Explanation
from kubeallot.questions.rollout.play import POD, Progress
from kubeallot.questions.rollout.results import RolloutResult, RolloutVerdict
from kubeallot.simulation.apply_workloads import WorkloadChange
from kubeallot.simulation.state import ClusterState


def result_of(state: ClusterState, progress: Progress, why: Explanation) -> RolloutResult:
    workload = progress.applied.workload
    victims = state.controllers.victims.get(workload.key, ())
    return RolloutResult(
        kind=workload.kind,
        namespace=workload.namespace,
        name=workload.name,
        verdict=RolloutVerdict.COMPLETES if progress.is_complete else RolloutVerdict.STALLS,
        change=progress.applied.change,
        replicas=progress.wanted,
        updated=len(progress.updated),
        outdated=len(progress.outdated),
        nodes=dict(sorted(Counter(pod.spec.node_name for pod in progress.updated).items())),
        preempts=[each.full_name for each in victims],
        reason=why.reason,
        message=why.message,
        explanation=why.explanation,
        warnings=list(dict.fromkeys((*_warnings(state, progress), *_victim_warnings(state, victims)))),
        assumptions=list(progress.applied.assumptions),
    )


def why_of(state: ClusterState, progress: Progress, explainer: Explainer) -> Explanation:
    workload = progress.applied.workload
    if refusal := progress.applied.refusal:
        is_of_replica_set = workload.kind == DEPLOYMENT and refusal.message.startswith("replicasets.apps ")
        text = f"The API server refuses the {'new ReplicaSet' if is_of_replica_set else workload.kind}."
        if any("helm.sh/hook" in each.metadata.annotations for each in (workload, workload.template)):
            text += " It is a Helm hook; helm template --no-hooks leaves those out."
        return Explanation(refusal.reason, refusal.message, text)
    if progress.is_complete:
        return Explanation()
    why = _cause(state, progress, explainer)
    if workload.kind == POD:
        return why
    opening = (
        f"It stalls with {len(progress.updated)} of {counted(progress.wanted, 'pod')} running at the new "
        "revision."
    )
    text = " ".join(filter(None, (opening, why.explanation, _strategy_note(workload, progress))))
    return Explanation(why.reason, why.message, text, why.node)


def _cause(state: ClusterState, progress: Progress, explainer: Explainer) -> Explanation:
    workload = progress.applied.workload
    if workload.settings.paused and (progress.outdated or not progress.unavailable):
        return Explanation(explanation="The Deployment is paused, so its controller starts no rollout.")
    if pending := [pod for pod in progress.unavailable if not pod.spec.node_name]:
        pod = max(pending, key=lambda each: each.metadata.creation_timestamp or "")
        if workload.kind != DAEMON_SET:
            return explainer.unscheduled(state, pod)
        nodes = sorted(map(target_node, pending))
        why = explainer.unscheduled(state, min(pending, key=target_node), nodes[0])
        others = f" The pods for {listing(nodes[1:])} cannot run either." * (len(nodes) > 1)
        return Explanation(why.reason, why.message, why.explanation + others, why.node)
    if setback := state.controllers.setbacks.get(workload.key):
        return explainer.setback(state, setback)
    if failed := next((pod for pod in progress.unavailable if pod.has_ended), None):
        text = f"The pod has failed on {failed.spec.node_name}."
        return Explanation(failed.status.reason, failed.status.message, text, failed.spec.node_name)
    nodes = [pod.spec.node_name for pod in progress.unavailable]
    if absent := sorted({name for name in nodes if name not in state.objects.nodes}):
        return Explanation(explanation=f"Its pods are bound to {listing(absent)}, which the input lacks.")
    if progress.unavailable:
        names = listing(pod.name for pod in progress.unavailable)
        return Explanation(
            explanation=(
                f"It waits for pods that are not Ready in the input, and are taken to stay so: {names}."
            )
        )
    if progress.outdated and stateful_set.updates_on_delete(workload):
        return Explanation(
            explanation=(
                "Its update strategy is OnDelete, so each pod stays as it is until someone deletes it."
            )
        )
    return Explanation(
        explanation="Its pods are preempted, or are terminating on a node that does not report."
    )


def _strategy_note(workload: Workload, progress: Progress) -> str:
    outdated = {pod.uid for pod in progress.outdated}
    stuck = [pod.name for pod in progress.unavailable if pod.uid in outdated]
    if stuck and workload.kind == STATEFUL_SET and stateful_set.is_ordered(workload):
        return (
            "An OrderedReady StatefulSet updates no pod until all are Ready, even those of an old revision. "
            f"If you delete {listing(stuck)} after the apply, the new template is used instead."
        )
    if (
        workload.kind != DEPLOYMENT
        or not progress.outdated
        or workload.settings.paused
        or deployment.recreates(workload)
    ):
        return ""
    surge, unavailable = deployment.surge_and_unavailable(workload)
    return (
        f"The strategy allows {counted(surge, 'extra pod')} and {unavailable} unavailable, so "
        f"{counted(len(progress.outdated), 'old pod')} cannot go yet."
    )


def _warnings(state: ClusterState, progress: Progress) -> Iterator[str]:
    workload = progress.applied.workload
    if workload.kind == CRON_JOB:
        yield "It creates no pod until its schedule is due, so none was tried; kubeallot fit tries one."
    if workload.kind == JOB and workload.settings.suspend:
        yield "It is suspended, so no pod was tried."
    if workload.kind == DAEMON_SET and not progress.wanted:
        yield "Its node selector, affinity and tolerations match no node."
    if workload.kind == STATEFUL_SET and progress.held_back:
        yield f"The partition keeps {counted(progress.held_back, 'pod')} at the old revision."
    is_replaced = workload.kind == DEPLOYMENT and progress.applied.change is WorkloadChange.UPDATED
    if (
        is_replaced
        and deployment.recreates(workload)
        and not (progress.is_complete or progress.applied.refusal)
    ):
        yield "The strategy is Recreate, so the old pods are gone by then."
    if is_replaced and progress.is_complete:
        yield from _attachment_warnings(state, progress)
    for pod in progress.updated:
        if placed := state.controllers.placements.get(pod.uid):
            yield from placement_warnings(pod, placed)


def _attachment_warnings(state: ClusterState, progress: Progress) -> Iterator[str]:
    """The scheduler does not know that a ReadWriteOnce volume attaches to one node at a time."""
    workload = progress.applied.workload
    earlier = {pod.spec.node_name for pod in state.controllers.applied[workload.key].earlier_pods}
    placements = (state.controllers.placements.get(pod.uid) for pod in progress.updated)
    nodes = {node for each in placements if each for node in (each.pod.spec.node_name, *each.decision.tied)}
    if (
        deployment.recreates(workload)
        or deployment.surge_and_unavailable(workload)[1]
        or not earlier
        or nodes <= earlier
    ):
        return
    for volume in workload.template.spec.volumes:
        name = volume.persistent_volume_claim.claim_name if volume.persistent_volume_claim else ""
        claim = state.objects.store.get(PersistentVolumeClaim, name, workload.namespace)
        if claim and claim.spec.access_modes == ("ReadWriteOnce",):
            yield (
                f"The claim {name} is ReadWriteOnce, and a new pod can get another node while the old one "
                "runs. If the volume has to be attached, the rollout then hangs. The Recreate strategy "
                "avoids that."
            )


def _victim_warnings(state: ClusterState, victims: tuple[Pod, ...]) -> Iterator[str]:
    lost = [pod.full_name for pod in victims if pod.metadata.controller is None]
    stranded = [
        pod.full_name for pod in victims if fate_of(state, pod, set()).verdict is DrainVerdict.STRANDED
    ]
    if lost:
        yield f"It preempts {listing(lost)}, which no controller replaces."
    if stranded:
        yield f"It preempts {listing(stranded)}, whose replacements do not run."
