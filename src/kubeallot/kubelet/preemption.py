"""Which pods the kubelet kills so that a critical pod fits."""

from collections.abc import Iterable

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.api.requests import BEST_EFFORT, BURSTABLE, GUARANTEED, qos_class
from kubeallot.kubelet.events import Event
from kubeallot.kubelet.node_info import PODS, NodeUnits, demand

PREEMPTED = Refusal("Preempting", "Preempted in order to admit critical pod")


def victims_in(events: Iterable[Event]) -> list[Pod]:
    return [event.pod for event in events if event.reason == PREEMPTED.reason]


def choose_victims(critical: Pod, neighbours: list[Pod], missing: NodeUnits) -> tuple[list[Pod], NodeUnits]:
    """Return the victims in the order in which they are killed, and what would still be missing.

    If killing every eligible pod is not enough, there are no victims. A QoS class is touched only for what
    all the lower ones together could not cover.
    """
    eligible = [pod for pod in neighbours if _outranks(critical, pod)]
    if beyond_reach := _left_after(missing, eligible):
        return [], beyond_reach
    victims: list[Pod] = []
    for qos in (GUARANTEED, BURSTABLE, BEST_EFFORT):
        in_class = [pod for pod in eligible if qos_class(pod) == qos]
        eligible = [pod for pod in eligible if qos_class(pod) != qos]
        victims = _closest_cover(in_class, _left_after(missing, eligible + victims)) + victims
    return victims, {}


def _outranks(critical: Pod, other: Pod) -> bool:
    if not other.is_critical:
        return True
    ours, theirs = critical.spec.priority, other.spec.priority
    return ours is not None and theirs is not None and ours > theirs


def _left_after(missing: NodeUnits, gone: Iterable[Pod]) -> NodeUnits:
    for pod in gone:
        freed = {PODS: 1, **demand(pod)}
        missing = {
            name: left for name, amount in missing.items() if (left := amount - freed.get(name, 0)) > 0
        }
    return missing


def _closest_cover(pods: list[Pod], missing: NodeUnits) -> list[Pod]:
    chosen = []
    while missing:
        victim = _closest(pods, missing)
        chosen.append(victim)
        pods = [pod for pod in pods if pod is not victim]
        missing = _left_after(missing, [victim])
    return chosen


def _closest(pods: list[Pod], missing: NodeUnits) -> Pod:
    """Return the pod that leaves the least missing, then the smallest.

    Upstream breaks ties at random, and this breaks them by name.
    """

    def rank(pod: Pod) -> tuple[float, int, int, str]:
        distance = sum((left / missing[name]) ** 2 for name, left in _left_after(missing, [pod]).items())
        size = demand(pod)
        return distance, size.get(MEMORY, 0), size.get(CPU, 0), pod.full_name

    return min(pods, key=rank)
