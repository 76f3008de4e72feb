"""The content of `cpu_manager_state`."""

from typing import Any, Self

import msgspec

from kubeallot.api.cpuset import format_cpus, parse_cpus
from kubeallot.api.errors import InputError
from kubeallot.checkpoint.checksum import checksum_of, print_map
from kubeallot.checkpoint.manager_file import read_manager
from kubeallot.checkpoint.states import CpuState
from kubeallot.checkpoint.wire import Format, OlderFormatError, Reading, in_key_order


class _PodEntry(msgspec.Struct, rename="camel"):
    cpu_set: str


class _Baseline(msgspec.Struct):
    baseline: str


class CpuContent(msgspec.Struct, rename="camel", omit_defaults=True):
    policy_name: str
    default_cpu_set: str
    entries: dict[str, dict[str, str]] | None = {}
    pod_entries: dict[str, _PodEntry] | None = {}
    baselines: dict[str, dict[str, _Baseline]] = {}

    @classmethod
    def of(cls, state: CpuState) -> Self:
        return cls(
            state.policy,
            format_cpus(state.shared_cpus),
            {
                uid: {name: format_cpus(cpus) for name, cpus in in_key_order(containers).items()}
                for uid, containers in in_key_order(state.assignments).items()
            },
            {uid: _PodEntry(format_cpus(cpus)) for uid, cpus in in_key_order(state.pod_assignments).items()},
            {
                uid: {name: _Baseline(format_cpus(cpus)) for name, cpus in in_key_order(containers).items()}
                for uid, containers in in_key_order(state.baselines).items()
            },
        )

    def state(self) -> CpuState:
        return CpuState(
            self.policy_name,
            _cpus(self.default_cpu_set, "defaultCpuSet"),
            {
                uid: {name: _cpus(text, f"entries.{uid}.{name}") for name, text in containers.items()}
                for uid, containers in (self.entries or {}).items()
            },
            {uid: _cpus(pod.cpu_set, f"podEntries.{uid}") for uid, pod in (self.pod_entries or {}).items()},
            {
                uid: {name: _cpus(each.baseline, f"baselines.{uid}") for name, each in containers.items()}
                for uid, containers in self.baselines.items()
            },
        )

    def cut_to(self, file_format: Format) -> Self:
        pod_entries = {} if file_format is Format.BASIC else self.pod_entries
        return msgspec.structs.replace(self, pod_entries=pod_entries, baselines={})

    def printout(self, file_format: Format) -> str:
        entries = f"(map[string]map[string]string){print_map(self.entries, print_map)}"
        if file_format is Format.POD_LEVEL_ASSIGNMENTS:
            entries += f" PodEntries:(state.PodCPUAssignments){print_map(self.pod_entries, _print_pod_entry)}"
        return _printout(self.policy_name, self.default_cpu_set, entries)


def read_cpus(plain: dict[str, Any]) -> Reading[CpuState]:
    if _is_keyed_by_container_id(plain):
        raise OlderFormatError("version 1 of cpu_manager_state, which lists container ids")
    return read_manager(plain, CpuContent)


def _is_keyed_by_container_id(plain: dict[str, Any]) -> bool:
    if entries := plain.get("entries"):
        # A pod's UID has dashes, and a container's id has none.
        return isinstance(entries, dict) and all(
            isinstance(cpus, str) and "-" not in key for key, cpus in entries.items()
        )
    printout = _printout(plain.get("policyName"), plain.get("defaultCpuSet"), "(map[string]string)map[]")
    return plain.get("checksum") == checksum_of(printout)


def _printout(policy: object, shared_cpus: object, entries: str) -> str:
    return (
        f"(*state.CPUManagerCheckpoint){{PolicyName:(string){policy} DefaultCPUSet:(string){shared_cpus} "
        f"Entries:{entries} Checksum:(checksum.Checksum)0}}"
    )


def _print_pod_entry(entry: _PodEntry) -> str:
    members = print_map(dict.fromkeys(_cpus(entry.cpu_set, "podEntries"), "{}"))
    return f"{{CPUSet:(cpuset.CPUSet){{elems:(map[int]struct {{}}){members}}}}}"


def _cpus(text: str, field: str) -> frozenset[int]:
    # People may put spaces in a CPU list elsewhere, but the kubelet refuses them here.
    if any(map(str.isspace, text)):
        raise InputError(f'"{text[:60]}" is not a CPU list', field=field, hint="it must have no spaces")
    try:
        return parse_cpus(text)
    except InputError as error:
        raise error.within(field=field) from None
