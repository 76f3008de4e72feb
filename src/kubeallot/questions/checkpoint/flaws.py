"""The usual cause of each kind of damage to a file, and how a repair describes removing it."""

from kubeallot.checkpoint.inspection import Flaw, Inspection
from kubeallot.checkpoint.states import DeviceState
from kubeallot.questions.checkpoint.findings import HAND_EDIT, CheckpointFinding, FindingSeverity
from kubeallot.questions.checkpoint.node_context import StateFile

_CAUSES = {
    Flaw.EMPTY: "a power cut or a full disk",
    Flaw.CUT_OFF: "a power cut, a full disk, or a copy that did not finish",
    Flaw.TRAILING_BYTES: "a crash of the file system, or a shorter file written over a longer one",
    Flaw.BYTE_ORDER_MARK: "an editor or a shell on Windows",
    Flaw.MALFORMED: f"{HAND_EDIT}, or a failing disk",
    Flaw.WRONG_CHECKSUM: f"{HAND_EDIT}, or a failing disk",
    Flaw.WRONG_FILE: "a copy put back under the wrong name",
    Flaw.OLDER_FORMAT: "a kubelet older than 1.33, whose files are not checked here",
    Flaw.NEWER_FORMAT: "a downgrade, or switching off the gate PodLevelResourceManagers",
}
_REPAIRS = {
    Flaw.TRAILING_BYTES: "remove the bytes after the JSON value",
    Flaw.BYTE_ORDER_MARK: "save it as UTF-8 without a byte-order mark",
    Flaw.WRONG_CHECKSUM: "set the checksum",
    Flaw.NEWER_FORMAT: "convert it to the format of this release",
}
UNKNOWN_FORMAT = CheckpointFinding(
    FindingSeverity.UNKNOWN,
    "UnknownFormat",
    "its checksum is right, but it has fields that no modelled release writes",
    "a later kubelet, whose files are not checked here",
)
PASTED = "Pasted"


def paste_findings(file: StateFile) -> list[CheckpointFinding]:
    """Prompts around a copy say nothing about the original. In the kubelet's own folder they are damage."""
    if file.as_pasted is None:
        return []
    around = "there are shell prompts or other pasted lines around the JSON"
    if not file.is_in_place:
        return [CheckpointFinding(FindingSeverity.NOTE, PASTED, f"{around}, so only the JSON is judged")]
    severity = FindingSeverity.HARMFUL if file.kind is DeviceState else FindingSeverity.FATAL
    return [
        CheckpointFinding(
            severity, PASTED, f"{around}, so the kubelet cannot load it", "a paste from a terminal"
        )
    ]


def flaw_findings(inspection: Inspection) -> list[CheckpointFinding]:
    found = []
    for flaw, message in inspection.flaws.items():
        severity = FindingSeverity.UNKNOWN if flaw is Flaw.OLDER_FORMAT else FindingSeverity.FATAL
        if isinstance(inspection.state, DeviceState) and severity is FindingSeverity.FATAL:
            severity = FindingSeverity.HARMFUL
            message += ", so the kubelet forgets which devices are in use"
        found.append(CheckpointFinding(severity, flaw.value, message, _CAUSES[flaw]))
    return found


def flaw_repairs(inspection: Inspection) -> list[str]:
    flaws = [flaw for flaw in inspection.flaws if flaw is not Flaw.OLDER_FORMAT]
    return list(dict.fromkeys(_REPAIRS.get(flaw, "write it anew") for flaw in flaws))
