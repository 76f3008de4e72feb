"""Remedies that free capacity on the node: waiting for it, or having other pods shrink or leave."""

from collections.abc import Iterator
from fractions import Fraction

from kubeallot.answers.actions import delete_action, resize_action
from kubeallot.answers.results import Remedy
from kubeallot.answers.sizes import REQUESTS, Field, Values, described, sizes_of, values_of
from kubeallot.answers.words import counted, listing, quantity
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import MEMORY, RESIZABLE, RESIZE_IN_PROGRESS, Pod
from kubeallot.api.requests import GUARANTEED, qos_class
from kubeallot.kubelet.node_info import NodeUnits, demand
from kubeallot.kubelet.queue import RETRY_SECONDS
from kubeallot.remedies.cover import smallest_first
from kubeallot.remedies.dry_run import ResizeDryRun
from kubeallot.remedies.neighbour_search import Freeing, find_neighbours, is_tied_to_node
from kubeallot.remedies.own_size import GRAIN, units
from kubeallot.remedies.resize_queue import QueueEstimate
from kubeallot.simulation.node import SimulatedNode
from kubeallot.simulation.state import ClusterState

# The share of its request that a neighbour may give up. The second is for where it takes fewer pods.
_SHARES = (Fraction(1, 2), Fraction(9, 10))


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
        yield Remedy(kind="wait", text=f"Wait: it goes through {when}.")


def pods_to_leave(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    sent = _sent(dry_run)
    node = sent.node(dry_run.pod.spec.node_name)
    estimate = QueueEstimate(node, dry_run.pod)
    movable = {pod.uid: pod for pod in _by_name(_neighbours(node, dry_run.pod)) if not is_tied_to_node(pod)}

    def goes_through_without(freeings: list[Freeing]) -> bool:
        state = sent.fork()
        for uid, _ in freeings:
            state.delete(movable[uid])
        return state.resizes.outcome(dry_run.pod).verdict.is_yes

    offers = smallest_first({uid: node.manager.footprint(uid) for uid in movable}, estimate.missing_after(()))
    if found := find_neighbours(offers, estimate, goes_through_without):
        leaving = [movable[uid] for uid, _ in found]
        text = (
            f"Move {counted(len(leaving), 'pod')} off the node: {listing(pod.full_name for pod in leaving)}."
        )
        yield Remedy(kind="remove", text=text, actions=[delete_action(pod) for pod in leaving])


def _by_name(pods: list[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: pod.full_name)


def pods_to_shrink(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    sent = _sent(dry_run)
    node = sent.node(dry_run.pod.spec.node_name)
    estimate = QueueEstimate(node, dry_run.pod)
    settled = [
        pod
        for pod in _by_name(_neighbours(node, dry_run.pod))
        if not (pod.status.is_resizing or pod.metadata.deletion_timestamp)
    ]
    remedies = (_Shrinking(dry_run, sent, settled, share).search(estimate) for share in _SHARES)
    if found := [each for each in remedies if each]:
        yield min(found, key=lambda remedy: len(remedy.actions))


class _Shrinking:
    """Neighbours that each give up at most a given share of their requests."""

    def __init__(self, dry_run: ResizeDryRun, sent: ClusterState, pods: list[Pod], share: Fraction) -> None:
        self._dry_run = dry_run
        self._sent = sent
        self._pods = {pod.uid: pod for pod in pods}
        self._share = share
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
        found = find_neighbours(smallest_first(offers, missing), estimate, self._carry_out, is_partial=True)
        return self._remedy if found else None

    def _carry_out(self, freeings: list[Freeing]) -> bool:
        state, phrases, actions = self._sent.fork(), [], []
        for uid, taken in freeings:
            pod = self._pods[uid]
            values = self._less(pod, taken)
            state.resizes.send(pod, sizes_of(values))
            outcome = state.resizes.outcome(pod)
            if not outcome.verdict.is_yes:
                return False
            caveat = self._caveat(pod, values, outcome.restarts)
            phrases.append(f"{pod.full_name} to {described(values)}{caveat}")
            actions.append(resize_action(pod, sizes_of(values)))
        text = f"Shrink {counted(len(actions), 'pod')}: {'; '.join(phrases)}."
        self._remedy = Remedy(kind="shrink", text=text, actions=actions)
        return state.resizes.outcome(self._dry_run.pod).verdict.is_yes

    def _offer(self, pod: Pod, resource: str) -> int:
        """By how much the pod's whole request can fall. An init container may hold it up."""
        whole = demand(pod).get(resource, 0)
        resized = self._dry_run.before.resizes.validate(pod, sizes_of(self._less(pod, {resource: whole})))
        if isinstance(resized, Refusal) or self._dry_run.node.manager.preview(resized):
            return 0
        return whole - demand(resized).get(resource, 0)

    def _less(self, pod: Pod, cuts: NodeUnits) -> Values:
        """Cut the largest requests first, each by its share at most, and never to below known usage."""
        values, usage = values_of(pod), self._dry_run.node.runtime.conduct(pod.uid).memory_usage
        lowered: Values = {}
        for resource, cut in cuts.items():
            fields = [Field(each.name, REQUESTS, resource) for each in pod.spec.lasting_containers]
            for field in sorted(fields, key=lambda field: -units(field, values)):
                size, grain = units(field, values), GRAIN[resource]
                used = usage.get(field.container, 0) if resource == MEMORY else 0
                floor = -(-max(size - int(size * self._share), used + 1) // grain) * grain
                new = max((size - cut) // grain * grain, floor)
                if cut > 0 and new < size:
                    cut -= size - new
                    both = qos_class(pod) == GUARANTEED and field.limit in values
                    lowered |= dict.fromkeys(
                        (field, field.limit) if both else (field,), quantity(resource, new)
                    )
        return lowered

    def _caveat(self, pod: Pod, values: Values, restarts: tuple[str, ...]) -> str:
        if restarts:
            return f", which restarts {listing(restarts)}"
        known = self._dry_run.node.runtime.conduct(pod.uid).memory_usage
        unsure = any(
            each.resource == MEMORY and each == each.limit and each.container not in known for each in values
        )
        return ", if it uses less than that" if unsure else ""
