"""Checks and mends `cpu_manager_state`."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from kubeallot.api.cpuset import format_cpus
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import CPU
from kubeallot.checkpoint.inspection import Inspection
from kubeallot.checkpoint.states import CpuState, pods_of
from kubeallot.questions.checkpoint import holdings
from kubeallot.questions.checkpoint.deductions import deduced_cpus
from kubeallot.questions.checkpoint.findings import (
    HAND_EDIT,
    NEEDS_CONFIG,
    NEEDS_HARDWARE,
    Finding,
    Loss,
    Mended,
    Severity,
    needs,
)
from kubeallot.questions.checkpoint.holdings import ByContainer, ContainerAssignment, Objection, Wanted
from kubeallot.questions.checkpoint.node_context import NodeContext
from kubeallot.questions.checkpoint.policies import (
    AFRESH,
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
_RESERVATION = "a change of reservedSystemCPUs, kubeReserved, systemReserved or strict-cpu-reservation"


def findings(state: CpuState, known: NodeContext) -> Iterator[Finding]:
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
        for fault in cpu_state_faults(_one_level(state), setting.machine, setting.config, setting.release):
            yield _explained(fault, state, known)
        if known.reserves_unknown_cpus:
            yield from _strictness_doubts(state, known)
        wanted = _wanted(setting, known)
        conflict = partial(_conflict, wanted=wanted, known=known)
        for holding, objection in holdings.sift(_ranked(state, known), conflict)[1]:
            yield holdings.objection_finding(known, holding, _named(holding.held), objection)
        yield from holdings.unpinned_notes(wanted, state.assignments, known)


def mend(state: CpuState, inspection: Inspection, known: NodeContext) -> Mended:
    policy = policy_for_repair(state, _configured(known), _NONE, _STATIC)
    if policy == _NONE or (state.policy == _NONE and not pods_of(state)):
        losses = [_loss(each, AFRESH) for each in _ranked(state, known)]
        return Mended(CpuState(policy), policy_change(state.policy, policy), losses)
    whole = state if inspection.is_whole else _filled_in(state, _listed(known))
    setting = cpu_setting(whole, known)
    wanted = _wanted(setting, known)
    if known.machine and known.config and not inspection.is_vouched_for:
        whole = _filled_in(whole, deduced_cpus(whole, setting.policy.idle_shared_cpus, wanted))
    kept, dropped = holdings.sift(
        _ranked(whole, known),
        lambda each, kept: (
            holdings.unloadable(each, inspection) or _objection(each, kept, setting, wanted, known)
        ),
    )
    mended = CpuState(
        policy,
        setting.policy.idle_shared_cpus.difference(*(each.held for each in kept)),
        holdings.kept_of(whole.assignments, kept),
        {each.uid: each.held for each in kept if each.uid in whole.pod_assignments},
        holdings.kept_of(whole.baselines, kept),
    )
    if missing := _missing_for(mended, state, inspection, known):
        if kept:
            raise needs(*missing)
        # A kubelet fills in a blank state by itself.
        mended = CpuState(policy)
    losses = [_loss(holding, objection.reason) for holding, objection in dropped]
    losses += holdings.unread_losses(inspection, wanted, whole.assignments, known)
    return Mended(mended, _changes(state, mended, known), losses)


def _configured(known: NodeContext) -> str | None:
    return (known.config.cpu_manager_policy or _NONE) if known.config else None


def _one_level(state: CpuState) -> CpuState:
    return replace(state, assignments=holdings.as_one_level(state.assignments, state.pod_assignments))


def _ranked(state: CpuState, known: NodeContext) -> list[ContainerAssignment[_Cpus]]:
    return holdings.ranked(_one_level(state).assignments, known)


def _wanted(setting: CpuSetting, known: NodeContext) -> Wanted:
    return holdings.wanted_of(CpuManager(setting.policy, known.release, CpuState(_STATIC)), known)


def _listed(known: NodeContext) -> ByContainer[_Cpus]:
    return next((each.assignments for each in known.listed if isinstance(each, CpuState)), {})


def _filled_in(state: CpuState, more: ByContainer[_Cpus]) -> CpuState:
    return replace(state, assignments=holdings.filled_in(state.assignments, more))


def _missing_for(mended: CpuState, stored: CpuState, inspection: Inspection, known: NodeContext) -> list[str]:
    """Without the hardware, the machine's CPUs are those in the file, which must then be beyond doubt."""
    if inspection.is_vouched_for:
        return []
    if not inspection.is_whole:
        return [NEEDS_HARDWARE] * (known.machine is None) + [NEEDS_CONFIG] * (known.config is None)
    cpus = cpus_in(mended)
    # A set that starts above 0 has gaps for a reason: strict-cpu-reservation.
    has_gap = 0 in cpus and len(cpus) <= max(cpus)
    is_changed = replace(mended, policy=stored.policy) != stored
    return [NEEDS_HARDWARE] * (known.machine is None and (has_gap or is_changed))


def _conflict(
    holding: ContainerAssignment[_Cpus],
    kept: list[ContainerAssignment[_Cpus]],
    wanted: Wanted,
    known: NodeContext,
) -> Objection | None:
    """What is wrong with an entry although the kubelet does not check it."""
    amounts = wanted.get((holding.uid, holding.container))
    if amounts is not None and amounts.get(CPU, 0) != len(holding.held):
        return Objection("WrongSize", f"it is due {amounts.get(CPU, 'no')} CPUs of its own")
    for other in kept:
        if (both := holding.held & other.held) and not holdings.may_share(holding, other, known):
            reason = f"{known.name(other.uid, other.container)} holds {_named(both)} too"
            return Objection(
                "CpusHeldTwice", reason, f"{HAND_EDIT}, or cores with unequal numbers of threads"
            )
    return None


def _objection(
    holding: ContainerAssignment[_Cpus],
    kept: list[ContainerAssignment[_Cpus]],
    setting: CpuSetting,
    wanted: Wanted,
    known: NodeContext,
) -> Objection | None:
    policy = setting.policy
    if offline := holding.held - policy.layout.cpus:
        return Objection("CpusChanged", f"the machine lacks {_named(offline)}")
    if reserved := holding.held & policy.reserved:
        return Objection("ReservedCpusChanged", f"the configuration reserves {_named(reserved)}")
    if not policy.idle_shared_cpus.difference(holding.held, *(each.held for each in kept)):
        return Objection("NoSharedCpus", "the shared pool would be empty")
    return _conflict(holding, kept, wanted, known)


def _strictness_doubts(state: CpuState, known: NodeContext) -> Iterator[Finding]:
    """CPUs that are reserved by count nearly always include the first, and leave a gap if they do not."""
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
    message = f"strict-cpu-reservation {doubt}; it takes {NEEDS_HARDWARE} to tell"
    yield Finding(Severity.UNKNOWN, "ReservationInDoubt", message, "a change of strict-cpu-reservation")


def _explained(fault: StateFault, state: CpuState, known: NodeContext) -> Finding:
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
            code, cause = "PinnedCpusShared", f"{HAND_EDIT}, or a kubelet that died between two writes"
            message = f"the shared pool has {cpus}, which {known.name(fault.pod_uid, fault.container)} holds"
        case _:
            in_file = cpus_in(state)
            sides = {"has {}, which pods cannot use": fault.ids & in_file, "lacks {}": fault.ids - in_file}
            parts = [text.format(_named(ids)) for text, ids in sides.items() if ids]
            code, message = "CpusChanged", f"the file {' and '.join(parts)}"
            cause = f"CPUs added or taken offline, SMT switched, or {_RESERVATION}"
    return Finding(Severity.FATAL, code, message, cause, fault.message)


def _changes(before: CpuState, after: CpuState, known: NodeContext) -> list[str]:
    changes = policy_change(before.policy, after.policy)
    if after.shared_cpus and after.shared_cpus != before.shared_cpus:
        was = f" from {format_cpus(before.shared_cpus)}" * bool(before.shared_cpus)
        changes.append(f"set the shared pool{was} to {format_cpus(after.shared_cpus)}")
    return changes + [
        f"give {known.name(each.uid, each.container)} {_named(each.held)}, {how}"
        for each, how in holdings.regained(before.assignments, after.assignments, _listed(known))
    ]


def _loss(holding: ContainerAssignment[_Cpus], reason: str) -> Loss:
    return Loss(holding.uid, holding.container, _named(holding.held), reason)


def _named(cpus: _Cpus) -> str:
    return f"CPU{'s' * (len(cpus) > 1)} {format_cpus(cpus)}" if cpus else "no CPUs"
