"""Checks and repairs `cpu_manager_state`."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from kubeallot.api.cpuset import format_cpus
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import CPU
from kubeallot.checkpoint.inspection import Inspection
from kubeallot.checkpoint.states import CpuState, pods_of
from kubeallot.questions.checkpoint import entries
from kubeallot.questions.checkpoint.deductions import deduced_cpus
from kubeallot.questions.checkpoint.entries import Entitlements, Entry, Objection
from kubeallot.questions.checkpoint.findings import (
    HAND_EDIT,
    NEEDS_CONFIG,
    NEEDS_HARDWARE,
    CheckpointFinding,
    FindingSeverity,
    RepairedState,
    needs,
)
from kubeallot.questions.checkpoint.manager_entries import ManagerEntries
from kubeallot.questions.checkpoint.node_context import NodeContext
from kubeallot.questions.checkpoint.policies import (
    changed_policy,
    policy_change,
    policy_for_repair,
    unknown_policy,
)
from kubeallot.questions.checkpoint.stand_ins import CpuSetting, cpu_setting, cpus_in
from kubeallot.topology.cpu_manager import CpuManager
from kubeallot.topology.options import parse_cpu_options
from kubeallot.topology.startup import FaultKind, StateFault, cpu_state_faults

_Cpus = frozenset[int]
_NONE, _STATIC = "none", "static"
# The kubelet saves the shared pool and a container's CPUs in separate writes (kubernetes#84783).
_KILLED = "a kubelet that was killed between two writes of the file"
_RESERVATION = "a change of reservedSystemCPUs, kubeReserved, systemReserved or strict-cpu-reservation"


def _named(cpus: _Cpus) -> str:
    return f"CPU{'s' * (len(cpus) > 1)} {format_cpus(cpus)}" if cpus else "no CPUs"


_ENTRIES = ManagerEntries(CpuState, _named)


def findings(state: CpuState, known: NodeContext) -> Iterator[CheckpointFinding]:
    configured = _configured(known) or state.policy
    if configured not in (_NONE, _STATIC):
        yield unknown_policy(state.policy, (_NONE, _STATIC))
    elif configured != state.policy:
        setting = cpu_setting(state, known)
        config = setting.config if configured == _STATIC else KubeletConfig()
        (fault,) = cpu_state_faults(state, setting.machine, config, setting.release)
        yield changed_policy(fault, state.policy, configured, "cpuManagerPolicy")
    elif state.policy == _STATIC:
        setting = cpu_setting(state, known)
        for fault in cpu_state_faults(
            _ENTRIES.one_level(state), setting.machine, setting.config, setting.release
        ):
            yield _explained(fault, state, known)
        if known.reserves_unknown_cpus:
            yield from _strictness_doubts(state, known)
        entitled = _entitlements(setting, known)
        conflict = partial(_conflict, entitled=entitled, known=known)
        for entry, objection in entries.partition(_ENTRIES.ranked(state, known), conflict)[1]:
            yield entries.objection_finding(known, entry, _named(entry.held), objection)
        yield from entries.unassigned_notes(entitled, state.assignments, known)


def repair(state: CpuState, inspection: Inspection, known: NodeContext) -> RepairedState:
    policy = policy_for_repair(state, _configured(known), _NONE, _STATIC)
    if policy == _NONE or (state.policy == _NONE and not pods_of(state)):
        return _ENTRIES.emptied(state, policy, inspection, known)
    whole = state if inspection.is_whole else _ENTRIES.filled_in(state, _ENTRIES.listed(known))
    setting = cpu_setting(whole, known)
    entitled = _entitlements(setting, known)
    if known.machine and known.config and not inspection.is_vouched_for:
        whole = _ENTRIES.filled_in(whole, deduced_cpus(whole, setting.policy.idle_shared_cpus, entitled))
    kept, dropped = entries.partition(
        _ENTRIES.ranked(whole, known),
        lambda each, kept: (
            entries.unloadable(each, inspection) or _objection(each, kept, setting, entitled, known)
        ),
    )
    repaired = CpuState(
        policy,
        setting.policy.idle_shared_cpus.difference(*(each.held for each in kept)),
        entries.kept_of(whole.assignments, kept),
        {each.uid: each.held for each in kept if each.uid in whole.pod_assignments},
        entries.kept_of(whole.baselines, kept),
    )
    if known.machine is None and inspection.is_whole and _has_higher_cpus(repaired, state):
        # The configuration may reserve a CPU that does not exist, and then no file lets the kubelet start.
        raise needs(NEEDS_HARDWARE)
    if missing := _missing_for(repaired, state, inspection, known):
        if kept:
            raise needs(*missing)
        # A kubelet fills in a blank state by itself.
        repaired = CpuState(policy)
    losses = _ENTRIES.losses(dropped)
    losses += entries.missing_entries(inspection, entitled, whole.assignments, known)
    return RepairedState(repaired, _changes(state, repaired, known), losses)


def _configured(known: NodeContext) -> str | None:
    return (known.config.cpu_manager_policy or _NONE) if known.config else None


def _entitlements(setting: CpuSetting, known: NodeContext) -> Entitlements:
    return entries.entitlements_of(CpuManager(setting.policy, known.release, CpuState(_STATIC)), known)


def _has_higher_cpus(repaired: CpuState, stored: CpuState) -> bool:
    return bool(cpus_in(stored)) and max(cpus_in(repaired), default=0) > max(cpus_in(stored))


def _missing_for(
    repaired: CpuState, stored: CpuState, inspection: Inspection, known: NodeContext
) -> list[str]:
    """The further inputs that a repair needs. Without the hardware, the file must show the machine's CPUs."""
    if inspection.is_vouched_for:
        return []
    if not inspection.is_whole:
        return [NEEDS_HARDWARE] * (known.machine is None) + [NEEDS_CONFIG] * (known.config is None)
    cpus = cpus_in(repaired)
    # A set that starts above 0 has gaps for a reason: strict-cpu-reservation.
    has_gap = 0 in cpus and len(cpus) <= max(cpus)
    is_changed = replace(repaired, policy=stored.policy) != stored
    return [NEEDS_HARDWARE] * (known.machine is None and (has_gap or is_changed))


def _conflict(
    entry: Entry[_Cpus],
    kept: list[Entry[_Cpus]],
    entitled: Entitlements,
    known: NodeContext,
) -> Objection | None:
    """Find a fault in an entry that the kubelet's own checks would let through."""
    amounts = entitled.get((entry.uid, entry.container))
    if amounts is not None and amounts.get(CPU, 0) != len(entry.held):
        return Objection("WrongSize", f"it should have {amounts.get(CPU, 'no')} exclusive CPUs")
    for other in kept:
        if (both := entry.held & other.held) and not entries.may_share(entry, other, known):
            reason = f"{known.name(other.uid, other.container)} holds {_named(both)} too"
            return Objection(
                "CpusHeldTwice", reason, f"{HAND_EDIT}, or cores with unequal numbers of threads"
            )
    return None


def _objection(
    entry: Entry[_Cpus],
    kept: list[Entry[_Cpus]],
    setting: CpuSetting,
    entitled: Entitlements,
    known: NodeContext,
) -> Objection | None:
    policy = setting.policy
    if offline := entry.held - policy.layout.cpus:
        return Objection("CpusChanged", f"the machine lacks {_named(offline)}")
    if reserved := entry.held & policy.reserved:
        return Objection("ReservedCpusChanged", f"the configuration reserves {_named(reserved)}")
    if not policy.idle_shared_cpus.difference(entry.held, *(each.held for each in kept)):
        return Objection("NoSharedCpus", "the shared pool would be empty")
    return _conflict(entry, kept, entitled, known)


def _strictness_doubts(state: CpuState, known: NodeContext) -> Iterator[CheckpointFinding]:
    """Guess whether strict-cpu-reservation was switched, where the reserved CPUs are unknown.

    CPUs that are reserved by count nearly always include CPU 0. Under the option the file leaves them out.
    """
    cpus = cpus_in(state)
    if not (cpus and known.config):
        return
    options = parse_cpu_options(known.config.cpu_manager_policy_options, known.release)
    if options.strict_cpu_reservation and len(cpus) > max(cpus):
        doubt = "is on, but the file seems to leave out no CPU"
    elif not options.strict_cpu_reservation and 0 not in cpus:
        doubt = "is off, but the file lacks CPU 0"
    else:
        return
    message = f"strict-cpu-reservation {doubt}; only {NEEDS_HARDWARE} can tell"
    yield CheckpointFinding(
        FindingSeverity.UNKNOWN, "ReservationInDoubt", message, "a change of strict-cpu-reservation"
    )


def _explained(fault: StateFault, state: CpuState, known: NodeContext) -> CheckpointFinding:
    cpus = _named(fault.ids)
    match fault.kind:
        case FaultKind.NO_SHARED_CPUS:
            code, message = "NoSharedCpus", "the shared pool is empty"
            cause = f"pods that took every CPU under strict-cpu-reservation, or {HAND_EDIT}"
        case FaultKind.RESERVED_CPUS_NOT_SHARED:
            code, message = "ReservedCpusChanged", f"the shared pool lacks the reserved {cpus}"
            cause = f"{_RESERVATION}, or cores with unequal numbers of threads"
        case FaultKind.RESERVED_CPUS_SHARED:
            code, message = "ReservedCpusChanged", f"the shared pool has the strictly reserved {cpus}"
            cause = _RESERVATION
        case FaultKind.PINNED_CPUS_SHARED:
            code, cause = "PinnedCpusShared", f"{HAND_EDIT}, or {_KILLED}"
            message = f"the shared pool has {cpus}, which {known.name(fault.pod_uid, fault.container)} holds"
        case _:
            in_file = cpus_in(state)
            sides = {"has {}, which pods cannot use": fault.ids & in_file, "lacks {}": fault.ids - in_file}
            parts = [text.format(_named(ids)) for text, ids in sides.items() if ids]
            code, message = "CpusChanged", f"the file {' and '.join(parts)}"
            cause = f"CPUs added or taken offline, SMT switched, or {_RESERVATION}"
            if fault.ids - in_file:
                cause += f"; or {_KILLED}"
    return CheckpointFinding(FindingSeverity.FATAL, code, message, cause, fault.message)


def _changes(before: CpuState, after: CpuState, known: NodeContext) -> list[str]:
    changes = policy_change(before.policy, after.policy)
    if after.shared_cpus and after.shared_cpus != before.shared_cpus:
        was = f" from {format_cpus(before.shared_cpus)}" * bool(before.shared_cpus)
        changes.append(f"set the shared pool{was} to {format_cpus(after.shared_cpus)}")
    return changes + _ENTRIES.additions(before, after, known)
