"""Works out the files on which the kubelet would start, keeping all that can be kept."""

from collections.abc import Sequence

import msgspec

from kubeallot.checkpoint.changed_byte import Correction, undo_changed_byte
from kubeallot.checkpoint.formats import encode_as, format_written, simplest_format
from kubeallot.checkpoint.inspection import Flaw, Inspection, without_trailing_bytes
from kubeallot.checkpoint.states import CpuState, DeviceState, MemoryState, State, pods_of
from kubeallot.checkpoint.wire import Format
from kubeallot.questions.checkpoint import cpus, devices, memory, records
from kubeallot.questions.checkpoint.configuration import CONFIGURATION_REFUSED
from kubeallot.questions.checkpoint.diagnosis import Diagnosis, FileDiagnosis, diagnose, diagnose_file
from kubeallot.questions.checkpoint.findings import Loss, RepairedState, UnrepairableError
from kubeallot.questions.checkpoint.flaws import UNKNOWN_FORMAT, flaw_repairs
from kubeallot.questions.checkpoint.node_context import NodeContext, StateFile


class FileRepair(msgspec.Struct, frozen=True):
    diagnosis: FileDiagnosis
    # The new content. It is None for a sound file, and for one that an obstacle keeps from being repaired.
    data: bytes | None = None
    changes: list[str] = []
    losses: list[Loss] = []
    obstacle: str = ""

    @property
    def result(self) -> StateFile:
        file = self.diagnosis.file
        return file if self.data is None else file.with_data(self.data)


class Repair(msgspec.Struct, frozen=True):
    before: Diagnosis
    files: list[FileRepair]
    after: Diagnosis


def plan_repair(files: Sequence[StateFile], known: NodeContext, *, partial: bool = False) -> Repair:
    """With `partial`, what is left of a file of records is written even without pods to fill it in."""
    before = diagnose(files, known)
    is_refused = any(finding.code == CONFIGURATION_REFUSED for finding in before.findings)
    names = _names_in_use(before)
    repairs = []
    for each in before.files:
        if not each.has_faults:
            repairs.append(FileRepair(each))
        elif is_refused and each.inspection.is_vouched_for and not each.inspection.flaws:
            # The file is as a kubelet wrote it. What it should hold depends on the corrected configuration.
            repairs.append(FileRepair(each, obstacle="the configuration has to be corrected first"))
        elif correction := _correction_of_entries(each, before.known, names):
            repairs.append(_repair_after(correction, each, before.known, partial))
        else:
            repairs.append(_repair(each, before.known, partial))
    return Repair(before, repairs, diagnose([each.result for each in repairs], known))


def _names_in_use(diagnosis: Diagnosis) -> set[str]:
    """The pod UIDs and container names that are known to be spelt right."""
    pods = diagnosis.known.active_pods
    intact = (each.inspection.state for each in diagnosis.files if each.inspection.is_vouched_for)
    containers = (container.name for pod in pods.values() for container in pod.spec.all_containers)
    return {*pods, *pods_of(*intact), *containers}


def _correction_of_entries(
    diagnosis: FileDiagnosis, known: NodeContext, names: set[str]
) -> Correction | None:
    """Undo a change of one byte, if it altered or hid an entry.

    The running containers still have what the entries said before. A change elsewhere, such as in the shared
    pool, may be a deliberate edit, and is checked like any other content.
    """
    inspection = diagnosis.inspection
    if inspection.is_vouched_for:
        return None
    release = known.release if known.knows_release else None
    correction = undo_changed_byte(diagnosis.file.data, inspection, names, release)
    if (
        correction
        and inspection.is_whole
        and _entries(correction.inspection.state) == _entries(inspection.state)
    ):
        return None
    return correction


def _entries(state: State) -> object:
    if isinstance(state, CpuState | MemoryState):
        return state.assignments, state.pod_assignments
    return state.assignments if isinstance(state, DeviceState) else state.pods


def _repair_after(
    correction: Correction, diagnosis: FileDiagnosis, known: NodeContext, partial: bool
) -> FileRepair:
    """The corrected file can still need a repair, as when the hardware has changed too."""
    corrected = diagnose_file(diagnosis.file.with_data(correction.data), known)
    rest = (
        _repair(corrected, known, partial) if corrected.has_faults else FileRepair(corrected, correction.data)
    )
    if rest.obstacle:
        return FileRepair(diagnosis, obstacle=rest.obstacle)
    change = f"change byte {correction.position + 1} back, which makes the checksum right again"
    return FileRepair(diagnosis, rest.data, [change, *rest.changes], rest.losses)


def _repair(diagnosis: FileDiagnosis, known: NodeContext, partial: bool) -> FileRepair:
    file, inspection = diagnosis.file, diagnosis.inspection
    if UNKNOWN_FORMAT in diagnosis.findings:
        return FileRepair(diagnosis, obstacle="its format is unknown")
    if Flaw.OLDER_FORMAT in inspection.flaws:
        if Flaw.TRAILING_BYTES in inspection.flaws:
            return FileRepair(diagnosis, without_trailing_bytes(file.data), flaw_repairs(inspection))
        return FileRepair(diagnosis, obstacle="its format is older than 1.33")
    if Flaw.WRONG_FILE in inspection.flaws:
        return FileRepair(diagnosis, obstacle="it is another file; move it away, or put the right one back")
    try:
        repaired = _repaired_state(inspection, known, partial)
    except UnrepairableError as error:
        return FileRepair(diagnosis, obstacle=str(error))
    data = encode_as(repaired.state, _format(repaired.state, inspection, known))
    # Whatever is written gets a right checksum, so it must first pass every other check.
    for finding in diagnose_file(file.with_data(data), known).findings:
        if finding.is_fault:
            return FileRepair(diagnosis, obstacle=f"a fault would remain: {finding.message}")
    changes = repaired.changes + flaw_repairs(inspection)
    if file.as_pasted:
        changes.append("remove the lines around the JSON")
    return FileRepair(diagnosis, data, changes, repaired.losses)


def _repaired_state(inspection: Inspection, known: NodeContext, partial: bool) -> RepairedState:
    match state := inspection.state:
        case CpuState():
            return cpus.repair(state, inspection, known)
        case MemoryState():
            return memory.repair(state, inspection, known)
        case DeviceState():
            return devices.repair(state, inspection, known)
        case _:
            return records.repair(state, inspection, known, partial=partial)


def _format(state: State, inspection: Inspection, known: NodeContext) -> Format:
    if inspection.reading and Flaw.NEWER_FORMAT not in inspection.flaws:
        return inspection.reading.format
    return format_written(type(state), known.release) if known.knows_release else simplest_format(state)
