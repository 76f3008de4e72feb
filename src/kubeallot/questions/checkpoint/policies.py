"""The policy's name, which the CPU and memory managers both check before anything else."""

from kubeallot.checkpoint.states import CpuState, MemoryState, pods_of
from kubeallot.questions.checkpoint.findings import (
    HAND_EDIT,
    NEEDS_CONFIG,
    CheckpointFinding,
    FindingSeverity,
    needs,
)
from kubeallot.topology.startup import StateFault

POLICY_CHANGES = "the policy changes, so the kubelet starts without assignments"


def unknown_policy(stored: str, names: tuple[str, str]) -> CheckpointFinding:
    message = f'its policy "{stored}" is neither {" nor ".join(names)}'
    return CheckpointFinding(FindingSeverity.FATAL, "UnknownPolicy", message, HAND_EDIT)


def changed_policy(fault: StateFault, stored: str, configured: str, field: str) -> CheckpointFinding:
    message = f'it was written under the policy "{stored}", but "{configured}" is configured'
    return CheckpointFinding(
        FindingSeverity.FATAL, "PolicyChanged", message, f"a change of {field}", fault.message
    )


def policy_for_repair(state: CpuState | MemoryState, configured: str | None, off: str, on: str) -> str:
    """Choose the repaired file's policy.

    No kubelet writes entries under the policy `off`. A file with both was edited, and then only the
    configuration can tell which policy is right.
    """
    policy = configured or state.policy
    if policy not in (off, on) or (not configured and policy == off and pods_of(state)):
        raise needs(NEEDS_CONFIG)
    return policy


def policy_change(stored: str, configured: str) -> list[str]:
    return [f'set the policy to "{configured}"'] * (stored != configured)
