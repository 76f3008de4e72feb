"""Works out the files on which the kubelet would start, keeping all that can be kept."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from kubeallot.checkpoint.formats import encode_as, format_written, simplest_format
from kubeallot.checkpoint.inspection import Flaw, Inspection, without_trailing_bytes
from kubeallot.checkpoint.states import CpuState, DeviceState, MemoryState, State
from kubeallot.checkpoint.wire import Format
from kubeallot.questions.checkpoint import cpus, devices, memory, records
from kubeallot.questions.checkpoint.diagnosis import Diagnosis, FileDiagnosis, diagnose, diagnose_file
from kubeallot.questions.checkpoint.findings import Loss, Mended, UnrepairableError
from kubeallot.questions.checkpoint.flaws import cures
from kubeallot.questions.checkpoint.node_context import NodeContext, StateFile


class FileRepair(msgspec.Struct, frozen=True):
    diagnosis: FileDiagnosis
    # The new content. None for a sound file, and for one with an obstacle.
    data: bytes | None = None
    changes: list[str] = []
    losses: list[Loss] = []
    obstacle: str = ""

    @property
    def result(self) -> StateFile:
        file = self.diagnosis.file
        return file if self.data is None else replace(file, data=self.data)


class Repair(msgspec.Struct, frozen=True):
    before: Diagnosis
    files: list[FileRepair]
    after: Diagnosis


def plan_repair(files: Sequence[StateFile], known: NodeContext, *, partial: bool = False) -> Repair:
    """With `partial`, what is left of a file of records is written even without pods to fill it in."""
    before = diagnose(files, known)
    repairs = [_repair(each, before.known, partial) for each in before.files]
    return Repair(before, repairs, diagnose([each.result for each in repairs], known))


def _repair(diagnosis: FileDiagnosis, known: NodeContext, partial: bool) -> FileRepair:
    file, inspection = diagnosis.file, diagnosis.inspection
    if not diagnosis.has_faults:
        return FileRepair(diagnosis)
    if Flaw.OLDER_FORMAT in inspection.flaws:
        if Flaw.TRAILING_BYTES in inspection.flaws:
            return FileRepair(diagnosis, without_trailing_bytes(file.data), cures(inspection))
        return FileRepair(diagnosis, obstacle="its format is older than 1.33")
    if Flaw.WRONG_FILE in inspection.flaws:
        return FileRepair(diagnosis, obstacle="it is another file; move it away, or put the right one back")
    try:
        mended = _mend(inspection, known, partial)
    except UnrepairableError as error:
        return FileRepair(diagnosis, obstacle=str(error))
    data = encode_as(mended.state, _format(mended.state, inspection, known))
    # Whatever is written gets a right checksum, so it must first pass every other check.
    for finding in diagnose_file(replace(file, data=data), known).findings:
        if finding.is_fault:
            return FileRepair(diagnosis, obstacle=f"a fault would remain: {finding.message}")
    return FileRepair(diagnosis, data, mended.changes + cures(inspection), mended.losses)


def _mend(inspection: Inspection, known: NodeContext, partial: bool) -> Mended:
    match state := inspection.state:
        case CpuState():
            return cpus.mend(state, inspection, known)
        case MemoryState():
            return memory.mend(state, inspection, known)
        case DeviceState():
            return devices.mend(state, inspection, known)
        case _:
            return records.mend(state, inspection, known, partial=partial)


def _format(state: State, inspection: Inspection, known: NodeContext) -> Format:
    if inspection.reading and Flaw.NEWER_FORMAT not in inspection.flaws:
        return inspection.reading.format
    return format_written(type(state), known.release) if known.knows_release else simplest_format(state)
