"""The ReplicaSet controller's choice of the pods to delete when it has too many."""

from collections import Counter
from collections.abc import Iterable, Sequence

from kubeallot.api.meta import parse_time
from kubeallot.api.pod import Pod
from kubeallot.api.readiness import is_ready

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PHASE_ORDER = {"Pending": 0, "Unknown": 1}


def deletion_order(
    pods: Sequence[Pod], related: Iterable[Pod], count: int, *, oldest_first: bool = False
) -> tuple[list[Pod], bool]:
    """Return `count` of the active pods to delete, and whether others tie with them.

    `related` are the active pods of all ReplicaSets of the same Deployment. Among pods that tie, the real
    controller takes the youngest, but it compares ages only roughly and against a clock that is unknown here.
    """
    crowding = Counter(pod.spec.node_name for pod in related)

    def rank(pod: Pod) -> tuple[bool, int, bool, int, int]:
        node = pod.spec.node_name
        return bool(node), _PHASE_ORDER.get(pod.status.phase, 2), is_ready(pod), _cost(pod), -crowding[node]

    by_age = sorted(pods, key=_age, reverse=not oldest_first)
    ordered = sorted(by_age, key=rank)
    is_tied = 0 < count < len(ordered) and rank(ordered[count - 1]) == rank(ordered[count])
    return ordered[:count], is_tied and bool(ordered[count].spec.node_name)


def _age(pod: Pod) -> tuple[float, str]:
    return parse_time(pod.metadata.creation_timestamp), pod.name


def _cost(pod: Pod) -> int:
    written = pod.metadata.annotations.get(_DELETION_COST, "")
    digits = written.removeprefix("-")
    return int(written) if digits.isascii() and digits.isdigit() and len(digits) <= 10 else 0
