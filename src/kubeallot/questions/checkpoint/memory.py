"""Checks and repairs `memory_manager_state`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from kubeallot.api.cpuset import format_cpus
from kubeallot.api.errors import InputError
from kubeallot.api.quantity import Quantity
from kubeallot.checkpoint.inspection import Inspection
from kubeallot.checkpoint.states import MemoryBlock, MemoryState, pods_of
from kubeallot.questions.checkpoint import entries
from kubeallot.questions.checkpoint.deductions import deduced_memory
from kubeallot.questions.checkpoint.entries import Entitlements, Entry, Objection
from kubeallot.questions.checkpoint.findings import (
    HAND_EDIT,
    NEEDS_CONFIG,
    CheckpointFinding,
    FindingSeverity,
    RepairedState,
    UnrepairableError,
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
from kubeallot.questions.checkpoint.stand_ins import memory_config, memory_machine
from kubeallot.topology.machine import Machine
from kubeallot.topology.memory_accounts import Accounts, charged, table
from kubeallot.topology.memory_manager import MemoryManager
from kubeallot.topology.memory_policy import empty_accounts
from kubeallot.topology.startup import FaultKind, StateFault, memory_state_faults

_Blocks = tuple[MemoryBlock, ...]
_NONE, _STATIC = "None", "Static"
_NEEDS_MEMORY = "each NUMA node's memory, which lscpu does not tell (--node-files or --this-node)"
_HARDWARE = (
    "memory that the kernel divided differently after a reboot, or a change of huge pages or reservedMemory"
)
_CHURN = f"pods that came and went, a kubelet that was killed between two writes, or {HAND_EDIT}"
_FIGURES = {"total": "total", "system_reserved": "systemReserved", "allocatable": "allocatable"}
_USAGE = {"reserved": "reserved", "free": "free"}


def _named(blocks: _Blocks) -> str:
    parts = (
        f"{_bytes(each.size)} of {each.resource} on NUMA node {format_cpus(each.numa_nodes)}"
        for each in blocks
    )
    return " and ".join(parts) or "no memory"


_ENTRIES = ManagerEntries(MemoryState, _named)


def findings(state: MemoryState, inspection: Inspection, known: NodeContext) -> Iterator[CheckpointFinding]:
    machine = memory_machine(state, known, is_trusted=inspection.is_vouched_for)
    configured = _configured(known) or state.policy
    if configured not in (_NONE, _STATIC):
        yield unknown_policy(state.policy, (_NONE, _STATIC))
    elif configured != state.policy:
        (fault,) = memory_state_faults(state, machine, memory_config(state, known))
        yield changed_policy(fault, state.policy, configured, "memoryManagerPolicy")
    elif state.policy == _STATIC and (state.numa_nodes or state.assignments):
        try:
            yield from _static_findings(state, machine, known)
        except InputError as error:
            message = f"its NUMA nodes are impossible under this reservation: {error.problem}"
            suspect = "a mistake in reservedMemory" if inspection.is_vouched_for else HAND_EDIT
            yield CheckpointFinding(
                FindingSeverity.FATAL, "ImpossibleMemory", message, f"{suspect}, or a change of hardware"
            )


def repair(state: MemoryState, inspection: Inspection, known: NodeContext) -> RepairedState:
    policy = policy_for_repair(state, _configured(known), _NONE, _STATIC)
    if policy == _NONE or (state.policy == _NONE and not pods_of(state)):
        return _ENTRIES.emptied(state, policy, inspection, known)
    whole = state if inspection.is_whole else _ENTRIES.filled_in(state, _ENTRIES.listed(known))
    empty = _idle_for_repair(whole, inspection, known)
    entitled = _entitlements(empty, known)
    objection_to = partial(_objection, empty, entitled, known)
    if not inspection.is_vouched_for:
        held = _with_blocks(empty, entries.partition(_ENTRIES.ranked(whole, known), objection_to)[0])
        whole = _ENTRIES.filled_in(whole, deduced_memory(whole, held, entitled))
    kept, dropped = entries.partition(
        _ENTRIES.ranked(whole, known),
        lambda each, kept: entries.unloadable(each, inspection) or objection_to(each, kept),
    )
    repaired = MemoryState(
        policy,
        _with_blocks(empty, kept),
        entries.kept_of(whole.assignments, kept),
        {each.uid: each.held for each in kept if each.uid in whole.pod_assignments},
    )
    losses = _ENTRIES.losses(dropped)
    losses += entries.missing_entries(inspection, entitled, whole.assignments, known)
    return RepairedState(repaired, _changes(state, repaired, known), losses)


def _configured(known: NodeContext) -> str | None:
    return (known.config.memory_manager_policy or _NONE) if known.config else None


def _entitlements(empty: Accounts, known: NodeContext) -> Entitlements:
    return entries.entitlements_of(MemoryManager(known.release, MemoryState(_STATIC, empty)), known)


def _with_blocks(accounts: Accounts, held: Iterable[Entry[_Blocks]]) -> Accounts:
    for block in (block for entry in held for block in entry.held):
        accounts = charged(accounts, block, block.size)
    return accounts


def _static_findings(state: MemoryState, machine: Machine, known: NodeContext) -> Iterator[CheckpointFinding]:
    config = memory_config(state, known)
    empty = empty_accounts(machine, config) if state.numa_nodes else {}
    for fault in memory_state_faults(_ENTRIES.one_level(state), machine, config):
        yield _explained(fault, state, empty, known)
    entitled = _entitlements(empty, known)
    _, dropped = entries.partition(_ENTRIES.ranked(state, known), partial(_objection, empty, entitled, known))
    for entry, objection in dropped:
        # The kubelet's own check has reported that one.
        if objection.code != "UnknownMemory":
            yield entries.objection_finding(known, entry, _named(entry.held), objection)
    yield from entries.unassigned_notes(entitled, state.assignments, known)


def _idle_for_repair(state: MemoryState, inspection: Inspection, known: NodeContext) -> Accounts:
    """Each NUMA node's figures before any pod is assigned memory.

    A damaged file without entries may get no figures at all, since a kubelet fills them in by itself.
    """
    missing = [_NEEDS_MEMORY] * (not (known.machine and known.machine.knows_memory))
    missing += [NEEDS_CONFIG] * (known.config is None)
    machine = memory_machine(state, known, is_trusted=inspection.is_vouched_for)
    try:
        empty = empty_accounts(machine, memory_config(state, known))
    except InputError as error:
        if not missing:
            raise UnrepairableError(str(error)) from None
        if inspection.is_vouched_for and state.numa_nodes:
            # A kubelet wrote these figures, so the fault may well lie in the input that is missing.
            raise needs(*missing) from None
        empty = {}
    # If figures from the file disagree with the rest, there is no telling which of them was edited.
    is_sure = not missing or inspection.is_vouched_for or not _differences(state.numa_nodes, empty, _FIGURES)
    if empty and is_sure:
        return empty
    if state.assignments or state.pod_assignments:
        raise needs(*missing)
    return {}


def _objection(
    empty: Accounts,
    entitled: Entitlements,
    known: NodeContext,
    entry: Entry[_Blocks],
    kept: list[Entry[_Blocks]],
) -> Objection | None:
    sizes: Counter[str] = Counter()
    accounts = _with_blocks(empty, kept)
    for block in entry.held:
        if objection := _misplacement(block, accounts):
            return objection
        accounts = charged(accounts, block, block.size)
        sizes[block.resource] += block.size
    amounts = entitled.get((entry.uid, entry.container))
    if amounts is not None and Counter(amounts) != sizes:
        due = " and ".join(f"{Quantity.of_bytes(size)} of {kind}" for kind, size in amounts.items())
        return Objection("WrongSize", f"it should have {due or 'no assigned memory'}")
    return None


def _misplacement(block: MemoryBlock, accounts: Accounts) -> Objection | None:
    numbers = sorted(set(block.numa_nodes))
    if len(numbers) != len(block.numa_nodes) or not numbers:
        return Objection("ImpossibleBlock", "its list of NUMA nodes is empty or repeats one")
    for number in numbers:
        node = accounts.get(number)
        if node is None or block.resource not in node.tables:
            return Objection("UnknownMemory", f"the machine has no {block.resource} on NUMA node {number}")
        if node.block_count and sorted(node.group) != numbers:
            reason = f"others use NUMA node {number} in the group {format_cpus(node.group)}"
            return Objection("GroupsOverlap", reason, "a pod that was placed on one node of a group in use")
    free = sum(table(accounts[number], block.resource).free for number in numbers)
    if free < block.size:
        reason = f"only {Quantity.of_bytes(free)} of {block.resource} is left there"
        return Objection("MemoryOvercommitted", reason, f"{_HARDWARE}, or {HAND_EDIT}")
    return None


def _explained(
    fault: StateFault, state: MemoryState, empty: Accounts, known: NodeContext
) -> CheckpointFinding:
    match fault.kind:
        case FaultKind.NO_NUMA_NODES:
            code, message, cause = "NoNumaNodes", "it has assignments, but no NUMA nodes", HAND_EDIT
        case FaultKind.UNKNOWN_MEMORY:
            holder = known.name(fault.pod_uid, fault.container)
            message = f"{holder} holds memory on NUMA node {min(fault.ids)} that the machine does not have"
            code, cause = "UnknownMemory", "a change of NUMA settings in the firmware, or of huge pages"
        case FaultKind.OTHER_MEMORY:
            code, cause = "MemoryChanged", _HARDWARE
            message = _mismatch(state.numa_nodes, empty, _FIGURES)
        case _:
            code, cause = "MemoryUnbalanced", _CHURN
            expected = _with_blocks(empty, _ENTRIES.ranked(state, known))
            figures = _mismatch(state.numa_nodes, expected, _USAGE) or f"NUMA node {format_cpus(fault.ids)}"
            message = f"the figures do not add up to the assignments: {figures}"
    return CheckpointFinding(FindingSeverity.FATAL, code, message, cause, fault.message)


def _differences(
    stored: Accounts, right: Accounts, figures: dict[str, str]
) -> list[tuple[str, int | None, int | None]]:
    """List each table's first figure that differs, with its stored and its right value. None is absent."""
    found: list[tuple[str, int | None, int | None]] = []
    for number in sorted(stored.keys() | right.keys()):
        old, new = (side[number].tables if number in side else {} for side in (stored, right))
        for kind in sorted(old.keys() | new.keys()):
            differing = [
                (f"NUMA node {number} {kind} {label}", was, should_be)
                for field, label in figures.items()
                if (was := getattr(old.get(kind), field, None))
                != (should_be := getattr(new.get(kind), field, None))
            ]
            found += differing[:1]
    return found


def _mismatch(stored: Accounts, right: Accounts, figures: dict[str, str]) -> str:
    return "; ".join(
        f"{what} is {_bytes(was)}, but should be {_bytes(should_be)}"
        for what, was, should_be in _differences(stored, right, figures)
    )


def _changes(before: MemoryState, after: MemoryState, known: NodeContext) -> list[str]:
    changes = policy_change(before.policy, after.policy)
    if before.numa_nodes and after.numa_nodes:
        changes += [
            f"set {what} from {_bytes(was)} to {_bytes(now)}"
            for what, was, now in _differences(before.numa_nodes, after.numa_nodes, _FIGURES | _USAGE)
        ]
    if before.numa_nodes != after.numa_nodes:
        changes.append("work out each NUMA node's figures from the assignments")
    return changes + _ENTRIES.additions(before, after, known)


def _bytes(count: int | None) -> str:
    return "absent" if count is None else str(Quantity.of_bytes(count))
