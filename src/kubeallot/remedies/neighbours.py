"""Remedies that make room on the node: waiting for it, or having other pods shrink or leave."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import chain, islice, permutations

from kubeallot.answers.actions import delete_action, resize_action
from kubeallot.answers.results import Remedy
from kubeallot.answers.sizes import REQUESTS, Field, Values, described, sizes_of, values_of
from kubeallot.answers.words import counted, listing, quantity
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import MEMORY, RESIZABLE, RESIZE_IN_PROGRESS, Pod
from kubeallot.api.requests import GUARANTEED, qos_class
from kubeallot.kubelet.node_info import NodeUnits, demand
from kubeallot.kubelet.queue import RETRY_SECONDS
from kubeallot.remedies.contest import Contest, Freeing
from kubeallot.remedies.cover import fewest_covering
from kubeallot.remedies.dry_run import ResizeDryRun
from kubeallot.remedies.own_size import GRAIN, units
from kubeallot.simulation.node import SimulatedNode
from kubeallot.simulation.what_if import WhatIf

# The share of its request that a neighbour may give up. The second is for where it takes fewer pods.
_SHARES = (Fraction(1, 2), Fraction(9, 10))
# The search for enough room gets a round for each rival, and these.
_SPARE_ROUNDS = 3
# The ways that are tried one by one, times the rivals that each is tried against.
_MOST_RIVALS_TRIED = 15_000


def _sent(trial: ResizeDryRun) -> WhatIf:
    what_if = trial.start()
    trial.send(what_if, trial.wanted)
    return what_if


def _neighbours(node: SimulatedNode, pod: Pod) -> list[Pod]:
    return [each for each in node.pods.values() if each.uid != pod.uid and not each.has_ended]


def is_tied_to_node(pod: Pod) -> bool:
    """Deleting such a pod frees nothing: it comes straight back."""
    owner = pod.metadata.controller
    return pod.is_mirror or pod.is_static or (owner is not None and owner.kind == "DaemonSet")


def waiting(trial: ResizeDryRun) -> Iterator[Remedy]:
    what_if, awaited = _sent(trial), []
    node = what_if.node(trial.pod.spec.node_name)
    for pod in _neighbours(node, trial.pod):
        in_progress = pod.status.condition(RESIZE_IN_PROGRESS)
        if pod.metadata.deletion_timestamp:
            node.delete(pod.uid)
            awaited.append(f"{pod.full_name} is gone")
        elif in_progress and not in_progress.reason:
            node.sync(pod.uid)
            awaited.append(f"the resize of {pod.full_name} completes")
    node.wait(RETRY_SECONDS)
    if what_if.outcome(trial.pod).verdict.is_yes:
        when = f"once {listing(awaited)}" if awaited else "at the kubelet's next retry, within 3 minutes"
        yield Remedy(kind="wait", text=f"Wait: it goes through {when}.")


def _enough(contest: Contest, choose: Callable[[NodeUnits], list[Freeing] | None]) -> list[Freeing] | None:
    """Other resizes take some of the room that is made, so ask for more until some is left for this one."""
    needed = contest.missing_after(())
    for _ in range(contest.rivals + _SPARE_ROUNDS):
        freeings = choose(needed) if needed else None
        if freeings is None or not (still := contest.missing_after(freeings)):
            return freeings
        for name, amount in still.items():
            needed[name] = amount + sum(freed.get(name, 0) for _, freed in freeings)
    return None


def pods_to_leave(trial: ResizeDryRun) -> Iterator[Remedy]:
    what_if = _sent(trial)
    node = what_if.node(trial.pod.spec.node_name)
    contest = Contest(node, trial.pod)
    movable = {pod.full_name: pod for pod in _neighbours(node, trial.pod) if not is_tied_to_node(pod)}
    offers = {name: node.manager.footprint(pod.uid) for name, pod in movable.items()}

    def choose(needed: NodeUnits) -> list[Freeing] | None:
        chosen = fewest_covering(offers, needed)
        return None if chosen is None else [(movable[name].uid, offers[name]) for name in chosen]

    found = _enough(contest, choose)
    if contest.rivals:
        everyone = [(movable[name].uid, offers[name]) for name in sorted(offers)]
        found = _at_most(len(found) - 1 if found else len(everyone), everyone, contest) or found
    leaving = [node.pods[uid] for uid, _ in found or ()]
    for pod in leaving:
        what_if.delete(pod)
    if leaving and what_if.outcome(trial.pod).verdict.is_yes:
        text = (
            f"Move {counted(len(leaving), 'pod')} off the node: {listing(pod.full_name for pod in leaving)}."
        )
        yield Remedy(kind="remove", text=text, actions=[delete_action(pod) for pod in leaving])


def _at_most(count: int, everyone: list[Freeing], contest: Contest) -> list[Freeing] | None:
    """With rivals, it also matters who leaves and in what order. Try the shortest ways."""
    ways = chain.from_iterable(permutations(everyone, length) for length in range(1, count + 1))
    tried = islice(ways, _MOST_RIVALS_TRIED // contest.rivals)
    return next((list(way) for way in tried if not contest.missing_after(way)), None)


def pods_to_shrink(trial: ResizeDryRun) -> Iterator[Remedy]:
    what_if = _sent(trial)
    node = what_if.node(trial.pod.spec.node_name)
    contest = Contest(node, trial.pod)
    settled = [
        pod
        for pod in _neighbours(node, trial.pod)
        if not (pod.status.is_resizing or pod.metadata.deletion_timestamp)
    ]
    shrinkings = [_Shrinking(trial, settled, share) for share in _SHARES]
    ways = [(found, each) for each in shrinkings if (found := _enough(contest, each.choose))]
    for found, shrinking in sorted(ways, key=lambda way: len(way[0])):
        if remedy := shrinking.carry_out(found):
            yield remedy
            return


class _Shrinking:
    def __init__(self, trial: ResizeDryRun, pods: list[Pod], share: Fraction) -> None:
        self._trial = trial
        self._pods = {pod.full_name: pod for pod in pods}
        self._share = share
        # By resource, then by pod.
        self._most: dict[str, dict[str, int]] = {}

    def choose(self, needed: NodeUnits) -> list[Freeing] | None:
        if not needed.keys() <= set(RESIZABLE):
            return None
        for resource in needed.keys() - self._most.keys():
            self._most[resource] = {name: self._offer(pod, resource) for name, pod in self._pods.items()}
        offers = {name: {each: self._most[each][name] for each in needed} for name in self._pods}
        freeings, left = [], dict(needed)
        for name in fewest_covering(offers, needed) or ():
            taken = {key: min(most, left[key]) for key, most in offers[name].items()}
            left = {key: amount - taken[key] for key, amount in left.items()}
            freeings.append((self._pods[name].uid, taken))
        return freeings or None

    def carry_out(self, freeings: list[Freeing]) -> Remedy | None:
        what_if, phrases, actions = _sent(self._trial), [], []
        for uid, taken in freeings:
            pod = what_if.node(self._trial.pod.spec.node_name).pods[uid]
            values = self._less(pod, taken)
            what_if.resize(pod, sizes_of(values))
            outcome = what_if.outcome(pod)
            if not outcome.verdict.is_yes:
                return None
            caveat = self._caveat(pod, values, outcome.restarts)
            phrases.append(f"{pod.full_name} to {described(values)}{caveat}")
            actions.append(resize_action(pod, sizes_of(values)))
        if not what_if.outcome(self._trial.pod).verdict.is_yes:
            return None
        text = f"Shrink {counted(len(actions), 'pod')}: {'; '.join(phrases)}."
        return Remedy(kind="shrink", text=text, actions=actions)

    def _offer(self, pod: Pod, resource: str) -> int:
        """By how much the pod's whole request can fall. An init container may hold it up."""
        whole = demand(pod).get(resource, 0)
        resized = self._trial.before.validate(pod, sizes_of(self._less(pod, {resource: whole})))
        if isinstance(resized, Refusal) or self._trial.node.manager.preview(resized):
            return 0
        return whole - demand(resized).get(resource, 0)

    def _less(self, pod: Pod, cuts: NodeUnits) -> Values:
        """Cut the largest requests first, each by its share at most, and never to below known usage."""
        values, usage = values_of(pod), self._trial.node.runtime.conduct(pod.uid).memory_usage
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
        known = self._trial.node.runtime.conduct(pod.uid).memory_usage
        unsure = any(
            each.resource == MEMORY and each == each.limit and each.container not in known for each in values
        )
        return ", if it uses less than that" if unsure else ""
