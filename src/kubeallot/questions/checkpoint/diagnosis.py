"""Says whether the kubelet would start on these files, and lists what is wrong with each."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

import msgspec
from msgspec.structs import replace

from kubeallot.checkpoint.inspection import Flaw, Inspection, inspect, without_trailing_bytes
from kubeallot.checkpoint.recognition import OLDER_FILE_NAME
from kubeallot.checkpoint.states import CpuState, DeviceState, MemoryState, State, pods_of
from kubeallot.checkpoint.unknown_fields import has_unknown_fields
from kubeallot.checkpoint.wire import OlderFormatError
from kubeallot.questions.checkpoint import cpus, devices, memory, records
from kubeallot.questions.checkpoint.configuration import configuration_refusal
from kubeallot.questions.checkpoint.findings import CheckpointFinding, FindingSeverity
from kubeallot.questions.checkpoint.flaws import UNKNOWN_FORMAT, flaw_findings, paste_findings
from kubeallot.questions.checkpoint.node_context import NodeContext, StateFile
from kubeallot.questions.checkpoint.restart import refused_pods


class StartVerdict(StrEnum):
    WONT_START = "WontStart"
    UNKNOWN = "Unknown"
    STARTS_WRONG = "StartsWithWrongState"
    STARTS = "Starts"


_VERDICTS = dict(zip(FindingSeverity, StartVerdict, strict=True))


class FileDiagnosis(msgspec.Struct, frozen=True):
    file: StateFile
    inspection: Inspection
    findings: list[CheckpointFinding]

    @property
    def has_faults(self) -> bool:
        return any(finding.is_fault for finding in self.findings)


class Diagnosis(msgspec.Struct, frozen=True):
    files: list[FileDiagnosis]
    # The findings about the node as a whole.
    findings: list[CheckpointFinding]
    # What the files were checked against. It lacks the configuration if the kubelet refuses that.
    known: NodeContext
    assumptions: list[str]

    @property
    def verdict(self) -> StartVerdict:
        found = {each.severity for each in self.findings}
        found |= {each.severity for file in self.files for each in file.findings}
        return next(
            (_VERDICTS[severity] for severity in FindingSeverity if severity in found), StartVerdict.STARTS
        )


def diagnose(files: Sequence[StateFile], known: NodeContext) -> Diagnosis:
    states = [inspect_file(file, known).state for file in files]
    assumptions = [*known.assumptions, *_unchecked(states, known)]
    findings = []
    if refusal := configuration_refusal(states, known):
        findings.append(refusal)
        known = replace(known, config=None)
    diagnosed = [diagnose_file(file, known) for file in files]
    if not any(each.has_faults for each in diagnosed):
        findings += refused_pods(states, known)
    return Diagnosis(diagnosed, findings, known, assumptions)


def inspect_file(file: StateFile, known: NodeContext) -> Inspection:
    inspection = inspect(file.data, file.kind, known.release if known.knows_release else None)
    if file.path.endswith(OLDER_FILE_NAME):
        # Only its name shows that an empty file has the older format.
        flaws = inspection.flaws | {Flaw.OLDER_FORMAT: OlderFormatError(f"a {OLDER_FILE_NAME}").problem}
        return replace(inspection, flaws=flaws, reading=None)
    return inspection


def diagnose_file(file: StateFile, known: NodeContext) -> FileDiagnosis:
    inspection = inspect_file(file, known)
    findings = paste_findings(file) + flaw_findings(inspection)
    if _is_from_a_later_kubelet(file, inspection):
        findings.append(UNKNOWN_FORMAT)
    elif inspection.is_whole:
        findings += _content_findings(inspection, known)
        if gone := sum(map(known.is_gone, pods_of(inspection.state))):
            message = f"it has entries of {gone} pod{'s' * (gone > 1)} that ended or went, which is normal"
            findings.append(CheckpointFinding(FindingSeverity.NOTE, "Leftovers", message))
    return FileDiagnosis(file, inspection, findings)


def _is_from_a_later_kubelet(file: StateFile, inspection: Inspection) -> bool:
    """Whether the checksum covers fields that are unknown here. In a file of records it covers all text."""
    reading = inspection.reading
    if not (reading and reading.is_intact and isinstance(reading.state, records.Records)):
        return False
    return has_unknown_fields(without_trailing_bytes(file.data), reading)


def _content_findings(inspection: Inspection, known: NodeContext) -> Iterable[CheckpointFinding]:
    match state := inspection.state:
        case CpuState():
            return cpus.findings(state, known)
        case MemoryState():
            return memory.findings(state, inspection, known)
        case DeviceState():
            return devices.findings(state, known)
        case _:
            return records.findings(state, inspection, known)


def _unchecked(states: Sequence[State], known: NodeContext) -> Iterator[str]:
    policies = {type(each): each.policy for each in states if isinstance(each, CpuState | MemoryState)}
    if known.config:
        # A policy that has just been switched on depends on the hardware too.
        configured = {
            CpuState: known.config.cpu_manager_policy,
            MemoryState: known.config.memory_manager_policy,
        }
        policies |= {kind: configured[kind] for kind in policies if configured[kind] in ("static", "Static")}
    if policies and known.config is None:
        yield "The kubelet's policies and reservations are taken to be unchanged; --node-files gives them."
    if policies.get(CpuState, "none") != "none" and known.machine is None:
        what = "The machine's CPUs" + ", and which of them are reserved," * known.reserves_unknown_cpus
        yield f"{what} are taken to be unchanged; --node-files or --this-node gives them."
    if policies.get(MemoryState, "None") != "None" and not (known.machine and known.machine.knows_memory):
        yield "Each NUMA node's memory is taken to be unchanged; machine.json or --this-node gives it."
    if not known.knows_pods:
        yield "The entries are not compared with the node's pods; -f and --node give them."
