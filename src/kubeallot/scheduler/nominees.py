"""The pending pods that have a nominated node, and for which the scheduler keeps space there."""

from kubeallot.api.pod import DEFAULT_SCHEDULER, Pod
from kubeallot.api.release import Behaviour
from kubeallot.scheduler.framework import Context
from kubeallot.scheduler.node_info import identity, priority


def nominees_ahead_of(pod: Pod, context: Context) -> dict[str, tuple[Pod, ...]]:
    """Return the other nominated pods that this pod has to leave space for, by their node."""
    found: dict[str, tuple[Pod, ...]] = {}
    for key, other in context.cache.nominated.items():
        if priority(other) >= priority(pod) and key != identity(pod) and _is_known(other, pod, context):
            node = other.status.nominated_node_name
            found[node] = (*found.get(node, ()), other)
    return found


def _is_known(nominee: Pod, pod: Pod, context: Context) -> bool:
    """A scheduler knows only the nominations of the pods in its own queue."""
    if nominee.spec.scheduling_gates and not context.release.has(Behaviour.SCHEDULER_COUNTS_GATED_NOMINEES):
        return False
    names = {each.spec.scheduler_name or DEFAULT_SCHEDULER for each in (nominee, pod)}
    return len(names) == 1 or names.issubset(context.scheduler_names)
