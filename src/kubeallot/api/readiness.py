"""Whether a pod is Ready, and amounts that are either a number of pods or a percentage of them."""

import re

from kubeallot.api.errors import InputError
from kubeallot.api.pod import Pod

_PERCENTAGE = re.compile(r"([0-9]{1,9})%")


def is_ready(pod: Pod) -> bool:
    """A kubelet always reports the condition. A running pod without it was written by hand, and counts."""
    if condition := pod.status.condition("Ready"):
        return condition.status == "True"
    return bool(pod.spec.node_name) and pod.status.phase in ("Running", "")


def is_available(pod: Pod) -> bool:
    """A Ready pod is taken to stay so, which makes it available once `minReadySeconds` have passed."""
    return not pod.metadata.deletion_timestamp and is_ready(pod)


def scaled(amount: int | str, total: int, *, round_up: bool) -> int:
    """Turn a number, or a percentage of `total` such as "25%", into a number of pods."""
    if isinstance(amount, int):
        return amount
    percentage = _PERCENTAGE.fullmatch(amount)
    if percentage is None:
        raise InputError(f'"{amount}" is neither a number nor a percentage', hint='write 1 or "25%"')
    hundredths = int(percentage[1]) * total
    return -(-hundredths // 100) if round_up else hundredths // 100
