"""The engine's ties to the world outside it. Each has a default that does nothing."""

from collections.abc import Callable

import msgspec

from kubeallot.api.pod import PodStatus
from kubeallot.kubelet.events import Event


def _ignore(*_: object) -> None:
    return None


class Hooks(msgspec.Struct, frozen=True, kw_only=True):
    # Seconds since the epoch. The engine never reads a clock of its own.
    now: Callable[[], float] = lambda: 0.0
    record_event: Callable[[Event], None] = _ignore
    # A fault that the engine survives, such as a failed checkpoint write.
    report_fault: Callable[[Exception], None] = _ignore
    # The pod with this UID has a new allocation or condition, or must stop.
    request_sync: Callable[[str], None] = _ignore
    # A new status for the pod with this UID. It counts once it comes back as a pod update.
    publish_status: Callable[[str, PodStatus], None] = _ignore
