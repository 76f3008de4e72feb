"""The CPU and topology managers' policy options, read as strictly as the kubelet reads them."""

import re

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.api.release import Behaviour, Gate, Release

CPU_OPTIONS_FIELD = "cpuManagerPolicyOptions"
_TOPOLOGY_OPTIONS_FIELD = "topologyManagerPolicyOptions"

_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}
_DEFAULT_NUMA_NODE_LIMIT = 8


class CpuOptions(msgspec.Struct, frozen=True, rename="kebab"):
    full_pcpus_only: bool = False
    distribute_cpus_across_numa: bool = False
    align_by_socket: bool = False
    distribute_cpus_across_cores: bool = False
    strict_cpu_reservation: bool = False
    prefer_align_cpus_by_uncorecache: bool = False


class TopologyOptions(msgspec.Struct, frozen=True):
    prefer_closest_numa_nodes: bool = False
    max_allowable_numa_nodes: int = _DEFAULT_NUMA_NODE_LIMIT


_INCOMPATIBLE = (
    ("full-pcpus-only", "distribute-cpus-across-cores"),
    ("distribute-cpus-across-numa", "distribute-cpus-across-cores"),
    ("prefer-align-cpus-by-uncorecache", "distribute-cpus-across-cores"),
    ("prefer-align-cpus-by-uncorecache", "distribute-cpus-across-numa"),
)


def parse_cpu_options(written: dict[str, str], release: Release) -> CpuOptions:
    chosen = {}
    for name, value in written.items():
        _check_cpu_option(name, release)
        chosen[name] = _boolean(name, value, CPU_OPTIONS_FIELD)
    for one, other in _INCOMPATIBLE:
        if chosen.get(one) and chosen.get(other):
            problem = f"static policy options {one} and {other} can not be used at the same time"
            raise InputError(problem, field=CPU_OPTIONS_FIELD)
    return msgspec.convert(chosen, CpuOptions)


def parse_topology_options(written: dict[str, str], release: Release) -> TopologyOptions:
    prefer_closest, limit = False, _DEFAULT_NUMA_NODE_LIMIT
    for name, value in written.items():
        if name == "prefer-closest-numa-nodes":
            prefer_closest = _boolean(name, value, _TOPOLOGY_OPTIONS_FIELD)
        elif name == "max-allowable-numa-nodes":
            limit = _numa_node_limit(name, value, release)
        else:
            problem = f'unknown Topology Manager Policy option: "{name}"'
            raise InputError(problem, field=_TOPOLOGY_OPTIONS_FIELD)
    return TopologyOptions(prefer_closest, limit)


def _check_cpu_option(name: str, release: Release) -> None:
    known = CpuOptions.__struct_encode_fields__
    if name not in known:
        problem = f'unknown CPU Manager Policy option: "{name}"'
        raise InputError(problem, field=CPU_OPTIONS_FIELD, hint=f"known: {', '.join(known)}")
    is_beta = {
        "distribute-cpus-across-numa": True,
        "strict-cpu-reservation": release.has(Behaviour.STRICT_CPU_RESERVATION_IS_BETA),
        "prefer-align-cpus-by-uncorecache": release.has(Behaviour.CACHE_ALIGNMENT_IS_BETA),
    }
    for level, gate, applies in (
        ("Alpha", Gate.CPU_ALPHA_OPTIONS, name in ("align-by-socket", "distribute-cpus-across-cores")),
        ("Beta", Gate.CPU_BETA_OPTIONS, is_beta.get(name)),
    ):
        if applies and not release.enabled(gate):
            problem = f'CPU Manager Policy {level}-level Options not enabled, but option "{name}" provided'
            raise InputError(problem, field=CPU_OPTIONS_FIELD, hint=f"switch on the gate {gate}")


def _boolean(name: str, value: str, field: str) -> bool:
    if value not in _BOOLEANS:
        problem = f'bad value for option "{name}": strconv.ParseBool: parsing "{value}": invalid syntax'
        raise InputError(problem, field=field, hint='write "true" or "false"')
    return _BOOLEANS[value]


def _numa_node_limit(name: str, value: str, release: Release) -> int:
    gate = Gate.TOPOLOGY_BETA_OPTIONS
    if release.has(Behaviour.NUMA_NODE_LIMIT_IS_BETA) and not release.enabled(gate):
        problem = f'topology manager policy beta-level options not enabled, but option "{name}" provided'
        raise InputError(problem, field=_TOPOLOGY_OPTIONS_FIELD, hint=f"switch on the gate {gate}")
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", value):
        problem = f'unable to convert policy option to integer "{name}"'
        raise InputError(
            f'{problem}: strconv.Atoi: parsing "{value}": invalid syntax', field=_TOPOLOGY_OPTIONS_FIELD
        )
    if int(value) < _DEFAULT_NUMA_NODE_LIMIT:
        problem = f'the minimum value of "{name}" should not be less than {_DEFAULT_NUMA_NODE_LIMIT}'
        raise InputError(problem, field=_TOPOLOGY_OPTIONS_FIELD)
    return int(value)
