"""Makes the commands in an answer refer to the cluster that was asked about.

A question knows nothing of kubeconfigs or files, so its commands name none. Pasted as they are, they would
act on kubectl's current context, which may be another cluster. JSON and YAML keep them without these flags,
so that a cluster and its snapshot give the same answer.
"""

import shlex
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from kubeallot.answers.results import Answer
from kubeallot.cli.options import Source

A = TypeVar("A", bound=Answer)

# The fields through which an answer leads to a command.
_LEADING_TO_COMMANDS = ("results", "nodes", "resizes", "remedies", "actions", "steps", "next_steps")


def kubectl_flags(source: Source) -> list[str]:
    given = {"context": source.context, "kubeconfig": source.kubeconfig}
    return [f"--{flag}={value}" for flag, value in given.items() if value]


def input_flags(source: Source) -> list[str]:
    """Return the flags with which another kubeallot command reads the same cluster."""
    values = {
        "filename": source.files,
        "node-files": source.node_files,
        "kube-version": [source.version],
        "feature-gates": [gates_text(source.gates)],
        "scheduler-config": [source.scheduler_config],
    }
    flags = [f"--{flag}={value}" for flag in values for value in values[flag] if value]
    return [*flags, *kubectl_flags(source)]


def gates_text(gates: dict[str, bool] | None) -> str:
    return ",".join(f"{name}={str(is_on).lower()}" for name, is_on in (gates or {}).items())


def with_cluster_flags(answer: A, source: Source) -> A:
    """Return the answer with these flags in its commands. Its parts may be shared, so they are copied."""
    edits: dict[str, object] = {}
    if command := getattr(answer, "command", ""):
        edits["command"] = _with_flags(command, source)
    for name in _LEADING_TO_COMMANDS:
        parts = getattr(answer, name, None)
        if isinstance(parts, list) and parts and isinstance(parts[0], Answer):
            edits[name] = [with_cluster_flags(each, source) for each in parts]
    return replace(answer, **edits) if edits else answer


def _with_flags(command: str, source: Source) -> str:
    if command.startswith("kubeallot collect "):
        return _joined(command, [] if "--this-node" in command else kubectl_flags(source))
    if command.startswith("kubeallot "):
        return _joined(command, input_flags(source))
    # An eviction is piped into kubectl, and the text before the pipe holds names.
    split = command.partition if command.startswith("kubectl ") else command.rpartition
    before, program, after = split("kubectl ")
    return f"{before}{_joined('kubectl', kubectl_flags(source))} {after}" if program else command


def _joined(command: str, flags: Sequence[str]) -> str:
    return f"{command} {shlex.join(flags)}" if flags else command
