"""Remedies that make room on the node: waiting for it, or having other pods shrink or leave."""

from collections.abc import Callable, Iterator
from fractions import Fraction

from kubeallot.advice.actions import delete_action, resize_action
from kubeallot.advice.remedies.cover import fewest_covering
from kubeallot.advice.remedies.own_size import GRAIN, units
from kubeallot.advice.remedies.trial import Trial
from kubeallot.advice.results import Remedy
from kubeallot.advice.sizes import REQUESTS, Field, Values, described, sizes_of, values_of
from kubeallot.advice.words import counted, listing, quantity
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import MEMORY, RESIZABLE, RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod
from kubeallot.api.requests import GUARANTEED, qos_class
from kubeallot.cluster.what_if import WhatIf
from kubeallot.kubelet.ledger import NodeUnits, demand
from kubeallot.kubelet.queue import RETRY_SECONDS

# The share of its request that a neighbour may give up. The second is tried where the first is too little.
_SHARES = (Fraction(1, 2), Fraction(9, 10))
# Resizes ahead in the queue may take the room that was made, so a remedy can need several rounds.
_MOST_ROUNDS = 5


def _sent(trial: Trial) -> WhatIf:
    what_if = trial.start()
    trial.send(what_if, trial.wanted)
    return what_if


def _missing(what_if: WhatIf, pod: Pod) -> NodeUnits:
    shortages = what_if.node(pod.spec.node_name).manager.shortages(what_if.current(pod))
    return {each.resource: each.missing for each in shortages}


def _neighbours(trial: Trial) -> list[Pod]:
    return [pod for pod in trial.node.pods.values() if pod.uid != trial.pod.uid and not pod.has_ended]


def is_tied_to_node(pod: Pod) -> bool:
    """Deleting such a pod frees nothing: it comes straight back."""
    owner = pod.metadata.controller
    return pod.is_mirror or pod.is_static or (owner is not None and owner.kind == "DaemonSet")


def waiting(trial: Trial) -> Iterator[Remedy]:
    what_if, awaited = _sent(trial), []
    node = what_if.node(trial.pod.spec.node_name)
    for pod in _neighbours(trial):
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


def _until_through(trial: Trial, attempt: Callable[[WhatIf, NodeUnits], Remedy | None]) -> Remedy | None:
    what_if = _sent(trial)
    needed = _missing(what_if, trial.pod)
    for _ in range(_MOST_ROUNDS):
        remedy = attempt(what_if, needed) if needed else None
        if remedy is None or what_if.outcome(trial.pod).verdict.is_yes:
            return remedy
        if not (still := _missing(what_if, trial.pod)):
            return None
        needed = {name: needed.get(name, 0) + still.get(name, 0) for name in needed | still}
        what_if = _sent(trial)
    return None


def pods_to_leave(trial: Trial) -> Iterator[Remedy]:
    movable = {pod.full_name: pod for pod in _neighbours(trial) if not is_tied_to_node(pod)}
    offers = {name: trial.node.manager.footprint(pod.uid) for name, pod in movable.items()}

    def attempt(what_if: WhatIf, needed: NodeUnits) -> Remedy | None:
        chosen = fewest_covering(offers, needed)
        if chosen is None:
            return None
        for name in chosen:
            what_if.delete(movable[name])
        text = f"Move {counted(len(chosen), 'pod')} off the node: {listing(chosen)}."
        return Remedy(kind="remove", text=text, actions=[delete_action(movable[name]) for name in chosen])

    if remedy := _until_through(trial, attempt):
        yield remedy


def pods_to_shrink(trial: Trial) -> Iterator[Remedy]:
    settled = [
        pod
        for pod in _neighbours(trial)
        if not (pod.status.condition(RESIZE_PENDING) or pod.status.condition(RESIZE_IN_PROGRESS))
        and not pod.metadata.deletion_timestamp
    ]
    for share in _SHARES:
        if remedy := _until_through(trial, _Shrinking(trial, settled, share).attempt):
            yield remedy
            return


class _Shrinking:
    def __init__(self, trial: Trial, pods: list[Pod], share: Fraction) -> None:
        self._trial = trial
        self._pods = {pod.full_name: pod for pod in pods}
        self._share = share

    def attempt(self, what_if: WhatIf, needed: NodeUnits) -> Remedy | None:
        if not needed.keys() <= set(RESIZABLE):
            return None
        offers = {name: self._offer(pod, needed) for name, pod in self._pods.items()}
        chosen = fewest_covering(offers, needed)
        if chosen is None:
            return None
        phrases, actions, left = [], [], dict(needed)
        for name in chosen:
            pod, taken = self._pods[name], {key: min(most, left[key]) for key, most in offers[name].items()}
            left = {key: amount - taken.get(key, 0) for key, amount in left.items()}
            values = self._less(pod, taken)
            what_if.resize(pod, sizes_of(values))
            outcome = what_if.outcome(pod)
            if not outcome.verdict.is_yes:
                return None
            phrases.append(f"{name} to {described(values)}{self._caveat(pod, values, outcome.restarts)}")
            actions.append(resize_action(pod, sizes_of(values)))
        text = f"Shrink {counted(len(chosen), 'pod')}: {'; '.join(phrases)}."
        return Remedy(kind="shrink", text=text, actions=actions)

    def _offer(self, pod: Pod, needed: NodeUnits) -> NodeUnits:
        """By how much the pod's whole request can fall. An init container may hold it up."""
        offer = {}
        for resource in needed:
            values = self._less(pod, {resource: demand(pod).get(resource, 0)})
            resized = self._trial.before.validate(pod, sizes_of(values))
            if not isinstance(resized, Refusal) and self._trial.node.manager.preview(resized) is None:
                offer[resource] = demand(pod).get(resource, 0) - demand(resized).get(resource, 0)
        return offer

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
