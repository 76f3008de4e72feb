"""The results of checking and of repairing one state file."""

from enum import StrEnum

import msgspec

from kubeallot.checkpoint.states import State


class FindingSeverity(StrEnum):
    """The members are in order, from the most severe."""

    # The kubelet does not start.
    FATAL = "Fatal"
    # It cannot be told whether it starts.
    UNKNOWN = "Unknown"
    # It starts, with a state that is wrong.
    HARMFUL = "Harmful"
    NOTE = "Note"


class CheckpointFinding(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    severity: FindingSeverity
    code: str
    message: str
    usual_cause: str = ""
    # What the kubelet logs, to the letter.
    kubelet_message: str = ""

    @property
    def is_fault(self) -> bool:
        return self.severity is not FindingSeverity.NOTE


class Loss(msgspec.Struct, frozen=True):
    """An assignment that a repair cannot keep."""

    # Empty where it is unknown.
    pod_uid: str
    container: str
    # What the container was assigned, or empty if the file no longer shows it.
    held: str
    reason: str


NO_LONGER_IN_FILE = "its entry is no longer in the file"
# Without the pods, nothing shows what a file has lost.
UNKNOWN_LOSS = Loss("", "", "", "whatever else was in the damaged part; with -f, the pods tell")


class RepairedState(msgspec.Struct, frozen=True):
    state: State
    changes: list[str] = []
    losses: list[Loss] = []


class UnrepairableError(Exception):
    """The message says why a file cannot be repaired, or which further input that needs."""


HAND_EDIT = "an edit by hand"
NEEDS_CONFIG = "the kubelet's configuration (--node-files)"
NEEDS_HARDWARE = "the hardware (--node-files or --this-node)"


def needs(*inputs: str) -> UnrepairableError:
    return UnrepairableError(f"it needs {' and '.join(inputs)}")
