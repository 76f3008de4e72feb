"""What a diagnosis finds, and what a repair comes to."""

from enum import StrEnum

import msgspec

from kubeallot.checkpoint.states import State


class Severity(StrEnum):
    """From the worst down."""

    # The kubelet does not start.
    FATAL = "Fatal"
    # It cannot be told whether it starts.
    UNKNOWN = "Unknown"
    # It starts, with a state that is wrong.
    HARMFUL = "Harmful"
    NOTE = "Note"


class Finding(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    severity: Severity
    code: str
    message: str
    usual_cause: str = ""
    # What the kubelet logs, to the letter.
    kubelet_message: str = ""

    @property
    def is_fault(self) -> bool:
        return self.severity is not Severity.NOTE


class Loss(msgspec.Struct, frozen=True):
    """An assignment that a repair cannot keep."""

    # Empty where it is unknown.
    pod_uid: str
    container: str
    # Empty where the file no longer tells.
    held: str
    reason: str


# Without the pods, nothing shows what a file has lost.
UNTOLD_LOSS = Loss("", "", "", "whatever else was in the damaged part; with -f, the pods tell")


class Mended(msgspec.Struct, frozen=True):
    state: State
    changes: list[str] = []
    losses: list[Loss] = []


class UnrepairableError(Exception):
    """The message says why, or what more must be given."""


HAND_EDIT = "an edit by hand"
NEEDS_CONFIG = "the kubelet's configuration (--node-files)"
NEEDS_HARDWARE = "the hardware (--node-files or --this-node)"


def needs(*wanted: str) -> UnrepairableError:
    return UnrepairableError(f"it takes {' and '.join(wanted)}")
