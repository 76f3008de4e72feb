"""The order in which pending resizes are tried, and when."""

import math
from enum import StrEnum

import msgspec

from kubeallot.api.pod import RESIZABLE, Pod
from kubeallot.api.requests import GUARANTEED, pod_requests, qos_class
from kubeallot.kubelet.conditions import Moment

FIRST_RETRY_SECONDS = 30
RETRY_SECONDS = 180


class Trigger(StrEnum):
    """The values of the `retry_trigger` metric label."""

    PODS_ADDED = "pods_added"
    POD_UPDATED = "pod_updated"
    PODS_REMOVED = "pods_removed"
    POD_RESIZED = "pod_resized"
    POD_TERMINATED = "pod_terminated"
    PERIODIC = "periodic_retry"


class PendingResize(msgspec.Struct, frozen=True):
    desired: Pod
    allocated: Pod
    pending_since: Moment | None


def raises_requests(desired: Pod, allocated: Pod) -> bool:
    """Whether the pod's total CPU or memory request grows. Limits play no part."""
    new, old = pod_requests(desired.spec), pod_requests(allocated.spec)
    return any(new.get(resource, 0) > old.get(resource, 0) for resource in RESIZABLE)


def in_retry_order(resizes: list[PendingResize]) -> list[str]:
    """Return the UIDs in the order in which their resizes are tried.

    Resizes that raise no request come first. The others go by priority, then Guaranteed first, then by the
    longest wait, and keep their order if they tie. Upstream's comparison ranks each resize of the first
    group before every other, so its insertion sort reverses that group each time.
    """
    not_raising: list[PendingResize] = []
    raising: list[PendingResize] = []
    for resize in resizes:
        (raising if raises_requests(resize.desired, resize.allocated) else not_raising).append(resize)
    return [resize.desired.uid for resize in (*reversed(not_raising), *sorted(raising, key=_rank))]


def _rank(resize: PendingResize) -> tuple[int, bool, Moment]:
    pod = resize.desired
    return -(pod.spec.priority or 0), qos_class(pod) != GUARANTEED, resize.pending_since or (math.inf, 0)
