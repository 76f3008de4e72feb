"""Remedies that free capacity on the node: waiting for it, or having other pods shrink or leave."""

from collections.abc import Iterator, Mapping
from fractions import Fraction

from kubeallot.answers.actions import resize_action
from kubeallot.answers.results import Remedy
from kubeallot.answers.sizes import REQUESTS, Field, Values, described, sizes_of, values_of
from kubeallot.answers.words import counted, listing, quantity, resource_name
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import CPU, RESIZABLE, RESIZE_IN_PROGRESS, Pod
from kubeallot.api.requests import GUARANTEED, qos_class
from kubeallot.kubelet.node_info import NodeUnits, demand
from kubeallot.kubelet.queue import RETRY_SECONDS
from kubeallot.remedies.cover import smallest_first
from kubeallot.remedies.dry_run import ResizeDryRun
from kubeallot.remedies.neighbour_search import Freeing, find_neighbours
from kubeallot.remedies.own_size import GRAIN, units
from kubeallot.remedies.protection import is_system_critical, opt_out
from kubeallot.remedies.resize_queue import QueueEstimate
from kubeallot.simulation.node import SimulatedNode
from kubeallot.simulation.state import ClusterState

# The share of its request that a neighbour may give up.
_MOST_GIVEN_UP = Fraction(1, 2)


def _sent(dry_run: ResizeDryRun) -> ClusterState:
    state = dry_run.start()
    dry_run.send(state, dry_run.wanted)
    return state


def _neighbours(node: SimulatedNode, pod: Pod) -> list[Pod]:
    return [each for each in node.pods.values() if each.uid != pod.uid and not each.has_ended]


def waiting(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    state, awaited, name = _sent(dry_run), [], dry_run.pod.spec.node_name
    for pod in _neighbours(state.node(name), dry_run.pod):
        in_progress = pod.status.condition(RESIZE_IN_PROGRESS)
        if pod.metadata.deletion_timestamp:
            state.delete(pod)
            awaited.append(f"{pod.full_name} is gone")
        elif in_progress and not in_progress.reason:
            state.kubelets.write(name).sync(pod.uid)
            awaited.append(f"the resize of {pod.full_name} completes")
    state.kubelets.write(name).wait(RETRY_SECONDS)
    if state.resizes.outcome(dry_run.pod).verdict.is_yes:
        when = f"once {listing(awaited)}" if awaited else "at the kubelet's next retry, within 3 minutes"
        yield Remedy(kind="wait", text=f"Wait: it goes through {when}.", actions=dry_run.request())


def pods_to_move(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    """The resize is sent first. The scheduler then counts its size, so no other pod takes what is freed."""
    # Most resizes go through, and loading the scheduler slows a command's start.
    from kubeallot.remedies.moves import MoveSearch

    sent, name = _sent(dry_run), dry_run.pod.spec.node_name

    def goes_through(state: ClusterState) -> bool:
        outcome = state.resizes.outcome(dry_run.pod)
        return outcome.verdict.is_yes and not outcome.victims

    neighbours = [
        pod for pod in sent.objects.pods_on(name) if pod.uid != dry_run.pod.uid and not pod.has_ended
    ]
    search = MoveSearch(sent, name, neighbours, QueueEstimate(sent.node(name), dry_run.pod), goes_through)
    if plan := search.find():
        text = f"Move {counted(len(plan.moves), 'pod')} off the node: {plan.destinations}."
        yield Remedy(
            kind="remove", text=" ".join((text, *plan.caveats)), actions=[*dry_run.request(), *plan.actions()]
        )
    elif note := search.what_would_have_helped():
        dry_run.notes.append(note)


def pods_to_shrink(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    sent = _sent(dry_run)
    node = sent.node(dry_run.pod.spec.node_name)
    settled = [
        pod
        for pod in sorted(_neighbours(node, dry_run.pod), key=lambda pod: pod.full_name)
        if not (pod.status.is_resizing or pod.metadata.deletion_timestamp or is_system_critical(pod))
    ]
    if remedy := _Shrinking(dry_run, sent, settled).search(QueueEstimate(node, dry_run.pod)):
        yield remedy


class _Shrinking:
    """Neighbours that each give up a part of their requests."""

    def __init__(self, dry_run: ResizeDryRun, sent: ClusterState, pods: list[Pod]) -> None:
        self._dry_run = dry_run
        self._sent = sent
        self._pods = {pod.uid: pod for pod in pods}
        self._remedy: Remedy | None = None

    def search(self, estimate: QueueEstimate) -> Remedy | None:
        missing = estimate.missing_after(())
        if not missing or not missing.keys() <= set(RESIZABLE):
            return None
        # A rival can leave the pod short of a resource that it does not lack yet.
        resources = RESIZABLE if estimate.rivals else tuple(missing)
        offers = {
            uid: {name: self._offer(pod, name) for name in resources} for uid, pod in self._pods.items()
        }
        by_size = smallest_first(offers, missing)
        by_priority = {
            uid: by_size[uid] for uid in sorted(by_size, key=lambda uid: self._pods[uid].spec.priority or 0)
        }
        return (
            self._remedy if find_neighbours(by_priority, estimate, self._carry_out, is_partial=True) else None
        )

    def _carry_out(self, freeings: list[Freeing]) -> bool:
        state, phrases, actions = self._sent.fork(), [], []
        unmeasured: dict[str, list[str]] = {}
        restarting = []
        for uid, taken in freeings:
            pod = self._pods[uid]
            values = self._less(pod, taken)
            state.resizes.send(pod, sizes_of(values))
            outcome = state.resizes.outcome(pod)
            if not outcome.verdict.is_yes:
                return False
            restarting += [pod] if outcome.restarts else []
            restarts = f", which restarts {listing(outcome.restarts)}" if outcome.restarts else ""
            phrases.append(f"{pod.full_name} to {described(values)}{restarts}")
            actions.append(resize_action(pod, sizes_of(values)))
            for resource in self._unmeasured(pod, values):
                unmeasured.setdefault(resource, []).append(pod.full_name)
        sentences = [f"Shrink {counted(len(actions), 'pod')}: {'; '.join(phrases)}."]
        sentences += (
            f"The {resource_name(resource)} usage of {listing(names)} is not known, so check it first."
            for resource, names in unmeasured.items()
        )
        self._remedy = Remedy(
            kind="shrink", text=" ".join(sentences), actions=[*self._dry_run.request(), *actions]
        )
        outcome = state.resizes.outcome(self._dry_run.pod)
        if not outcome.verdict.is_yes or outcome.victims or not self._may_restart(restarting):
            return False
        if not state.objects.pods_on(""):
            return True
        # Loading the scheduler slows a command's start, and it matters here only for Pending pods.
        from kubeallot.remedies.pending_pods import invites_preemption

        return not invites_preemption(self._sent, state, self._dry_run.pod.spec.node_name)

    def _may_restart(self, pods: list[Pod]) -> bool:
        """Kubernetes does not count a restart as a disruption, but it is one, so the same guards apply."""
        if not pods:
            return True
        state = self._sent.fork()
        return not any(opt_out(pod) or state.evict(pod) for pod in pods)

    def _offer(self, pod: Pod, resource: str) -> int:
        """By how much the pod's whole request can fall. An init container may hold it up."""
        whole = demand(pod).get(resource, 0)
        resized = self._dry_run.before.resizes.validate(pod, sizes_of(self._less(pod, {resource: whole})))
        if isinstance(resized, Refusal) or self._dry_run.node.manager.preview(resized):
            return 0
        restarts = any(each.restarts_to_resize(resource) for each in pod.spec.lasting_containers)
        return whole - demand(resized).get(resource, 0) if not restarts or self._may_restart([pod]) else 0

    def _less(self, pod: Pod, cuts: NodeUnits) -> Values:
        """Cut the largest requests first, each by half at most, and never to below known usage."""
        values = values_of(pod)
        lowered: Values = {}
        for resource, cut in cuts.items():
            fields = [Field(each.name, REQUESTS, resource) for each in pod.spec.lasting_containers]
            for field in sorted(fields, key=lambda field: -units(field, values)):
                size, grain = units(field, values), GRAIN[resource]
                used = self._usage(pod, resource).get(field.container, 0)
                floor = -(-max(size - int(size * _MOST_GIVEN_UP), used + 1) // grain) * grain
                new = max((size - cut) // grain * grain, floor)
                if cut > 0 and new < size:
                    cut -= size - new
                    both = qos_class(pod) == GUARANTEED and field.limit in values
                    lowered |= dict.fromkeys(
                        (field, field.limit) if both else (field,), quantity(resource, new)
                    )
        return lowered

    def _usage(self, pod: Pod, resource: str) -> Mapping[str, int]:
        """Return by container what the input says is in use, in node units."""
        node = self._dry_run.node
        if resource == CPU:
            return node.files.cpu_usage.get(pod.uid, {})
        return node.runtime.injected_faults(pod.uid).memory_usage

    def _unmeasured(self, pod: Pod, values: Values) -> list[str]:
        """Return the lowered resources whose usage the input does not tell."""
        unknown = (each.resource for each in values if each.container not in self._usage(pod, each.resource))
        return list(dict.fromkeys(unknown))
