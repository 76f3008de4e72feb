"""Why a pod's claims get no devices."""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from kubeallot.dra.objects import DeviceId


class FailureCause(StrEnum):
    NO_FIT = "NoFit"
    BUDGET_EXHAUSTED = "BudgetExhausted"
    SELECTOR_ERROR = "SelectorError"
    # Any other error on which the scheduler gives up the attempt.
    ERROR = "Error"
    # Something that the pod names is missing, or cannot be used by it.
    UNRESOLVED = "Unresolved"
    ALLOCATED_ELSEWHERE = "AllocatedElsewhere"
    # The API server refuses to create a claim for the pod.
    QUOTA = "Quota"


class Failure(msgspec.Struct, frozen=True):
    """`message` is the scheduler's own, except for an exhausted budget."""

    cause: FailureCause
    message: str
    # What the message leaves out.
    detail: str = ""
    selector: str = ""
    device: DeviceId | None = None
