"""Lays a kubelet's command line over its configuration, as the kubelet does."""

import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from kubeallot.api.errors import InputError

# Each flag's values, in the order given.
Flags = dict[str, list[str]]

_TRUE = ("1", "t", "true")


def parse_flags(arguments: Sequence[str]) -> Flags:
    """Takes `--flag=value`, `--flag value`, and a bare `--flag` for true."""
    flags: Flags = {}
    for argument, following in zip(arguments, [*arguments[1:], "-"], strict=False):
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            if not equals:
                value = "true" if following.startswith("-") else following
            flags.setdefault(name.replace("_", "-"), []).append(value)
    return flags


def parse_kubeadm_flags(text: str) -> Flags:
    """Return the flags that variables hold, as in kubeadm-flags.env or in a systemd unit's Environment."""
    try:
        settings = shlex.split(re.sub(r"(?m)^(?:Environment=|Exec\w+=.*)", "", text), comments=True)
    except ValueError as error:
        raise InputError(str(error).lower()) from None
    # A file that is no shell script, as on AKS, has the flags without quotes around them.
    values = (re.sub(r"^[A-Z][A-Z0-9_]*=", "", each) for each in settings)
    return parse_flags([argument for value in values for argument in value.split()])


def with_flags(config: dict[str, Any], flags: Flags) -> dict[str, Any]:
    """A flag replaces its field whole, except that feature gates are merged."""
    given: dict[str, Any] = {}
    for flag, (field, parse) in _FLAGS.items():
        if flag in flags:
            try:
                given[field] = parse(flags[flag])
            except ValueError:
                raise InputError("cannot be read", subject="the kubelet's flags", field=f"--{flag}") from None
    if "featureGates" in given:
        given["featureGates"] = (config.get("featureGates") or {}) | given["featureGates"]
    return config | given


def _last(values: list[str]) -> str:
    return values[-1]


def _pairs(values: list[str]) -> dict[str, str]:
    """`a=1,b=2`, or `a<1,b<2` for eviction thresholds."""
    pairs = (re.split("[=<]", pair, maxsplit=1) for value in values for pair in value.split(",") if pair)
    return {key.strip(): value.strip() for key, value in pairs}


def _gates(values: list[str]) -> dict[str, bool]:
    return {gate: value.lower() in _TRUE for gate, value in _pairs(values).items()}


def _reserved_memory(values: list[str]) -> list[dict[str, Any]]:
    """`0:memory=1Gi,hugepages-1Gi=2Gi;1:memory=2Gi`"""
    nodes = (each.split(":") for value in values for each in value.split(";") if each)
    return [{"numaNode": int(node), "limits": _pairs([limits])} for node, limits in nodes]


_FLAGS: dict[str, tuple[str, Callable[[list[str]], object]]] = {
    "cpu-manager-policy": ("cpuManagerPolicy", _last),
    "cpu-manager-policy-options": ("cpuManagerPolicyOptions", _pairs),
    "memory-manager-policy": ("memoryManagerPolicy", _last),
    "reserved-memory": ("reservedMemory", _reserved_memory),
    "topology-manager-policy": ("topologyManagerPolicy", _last),
    "topology-manager-scope": ("topologyManagerScope", _last),
    "topology-manager-policy-options": ("topologyManagerPolicyOptions", _pairs),
    "reserved-cpus": ("reservedSystemCPUs", _last),
    "kube-reserved": ("kubeReserved", _pairs),
    "system-reserved": ("systemReserved", _pairs),
    "eviction-hard": ("evictionHard", _pairs),
    "max-pods": ("maxPods", lambda values: int(values[-1])),
    "pods-per-core": ("podsPerCore", lambda values: int(values[-1])),
    "cpu-cfs-quota": ("cpuCFSQuota", lambda values: values[-1].lower() in _TRUE),
    "cpu-cfs-quota-period": ("cpuCFSQuotaPeriod", _last),
    "feature-gates": ("featureGates", _gates),
}
