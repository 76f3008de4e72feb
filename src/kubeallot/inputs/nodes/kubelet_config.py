"""Puts a kubelet's configuration together as the kubelet does: its file, then drop-ins, then flags."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.node import Node
from kubeallot.api.pod import CPU, HUGE_PAGES_PREFIX, MEMORY
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.inputs.formats.lenient import from_typed
from kubeallot.inputs.nodes.kubelet_flags import Flags, with_flags
from kubeallot.topology.allocatable import node_allocatable

# A KubeletConfiguration's fields as they are written.
Settings = dict[str, Any]

# The attribute of a KubeletConfig for each field that bears on allocation.
ATTRIBUTES = dict(zip(KubeletConfig.__struct_encode_fields__, KubeletConfig.__struct_fields__, strict=True))
_THRESHOLDS, _MERGES_DEFAULTS = "evictionHard", "mergeDefaultEvictionSettings"
# A kubelet that runs without --config, as k3s runs it, never gets the default eviction thresholds.
NO_FILE: Settings = {_THRESHOLDS: {}}


class StatedConfig(msgspec.Struct, frozen=True):
    """A configuration that remembers which settings were stated, and which are only defaults."""

    config: KubeletConfig
    stated: frozenset[str] = frozenset(ATTRIBUTES.values())
    # Whether it is a few settings that some platform adds to a configuration of its own, which is unknown.
    is_partial: bool = False

    @staticmethod
    def of(settings: Settings, *, is_partial: bool = False) -> "StatedConfig":
        stated = {ATTRIBUTES[key] for key in settings.keys() & ATTRIBUTES.keys() if settings[key] is not None}
        if "eviction_hard" in stated:
            stated.add("merge_default_eviction_settings")
        return StatedConfig(parse_kubelet_config(settings), frozenset(stated), is_partial)

    def over(self, lower: "StatedConfig | None") -> "StatedConfig":
        """What this one does not state never overrides what the lower one does."""
        if lower is None:
            return self
        own = {name: getattr(self.config, name) for name in self.stated}
        if len(self.stated) < len(ATTRIBUTES):
            own["feature_gates"] = lower.config.feature_gates | self.config.feature_gates
        return StatedConfig(
            replace(lower.config, **own), self.stated | lower.stated, self.is_partial and lower.is_partial
        )


def parse_kubelet_config(plain: Any) -> KubeletConfig:
    """Read the reply of configz, or a configuration file."""
    if isinstance(plain, dict):
        plain = plain.get("kubeletconfig", plain)
    if isinstance(plain, dict):
        if plain.get("kind", "KubeletConfiguration") != "KubeletConfiguration":
            hint = str(plain.get("message", ""))
            raise InputError(f"expected a KubeletConfiguration, found a {plain['kind']}", hint=hint)
        # The kubelet gives these zero values their defaults.
        plain = {key: value for key, value in plain.items() if value != "" and (key, value) != ("maxPods", 0)}
    return from_typed(plain, KubeletConfig)


def merged_settings(file: Settings, drop_ins: Iterable[Settings], flags: Flags) -> Settings:
    """The kubelet fills in the default eviction thresholds when it loads its file, and never again.

    So a drop-in that sets one threshold keeps the other defaults, and a flag that sets one drops them.
    """
    has_defaults = file.get(_THRESHOLDS) is None or file.get(_MERGES_DEFAULTS) in (True, "true")
    settings = file
    for drop_in in drop_ins:
        if isinstance(thresholds := drop_in.get(_THRESHOLDS), dict) and has_defaults:
            # A null removes a threshold. 0% does the same, and also does it for a default one.
            drop_in = drop_in | {
                _THRESHOLDS: {key: "0%" if v is None else v for key, v in thresholds.items()}
            }
        settings = _patched(settings, drop_in)
        if _THRESHOLDS in drop_in and thresholds is None:
            settings, has_defaults = settings | {_THRESHOLDS: {}}, False
    settings = {key: value for key, value in with_flags(settings, flags).items() if key != _MERGES_DEFAULTS}
    if settings.get(_THRESHOLDS) is not None and has_defaults and "eviction-hard" not in flags:
        settings[_MERGES_DEFAULTS] = True
    return settings


def with_reservation_of(node: Node, config: KubeletConfig) -> KubeletConfig:
    """Reserve the CPU and memory that the node's status shows to be reserved, and the settings do not."""
    capacity, allocatable = node.status.capacity, node.status.allocatable
    explained = node_allocatable(
        {name: capacity[name] for name in capacity if _is_cpu_or_memory(name)}, config
    )
    missing: dict[str, Quantity] = {}
    for resource in (MEMORY,) if config.reserved_system_cpus else (CPU, MEMORY):
        if resource in explained and resource in allocatable and explained[resource] > allocatable[resource]:
            missing[resource] = (
                config.kube_reserved.get(resource, ZERO) + explained[resource] - allocatable[resource]
            )
    return replace(config, kube_reserved=config.kube_reserved | missing)


def _is_cpu_or_memory(resource: str) -> bool:
    return resource in (CPU, MEMORY) or resource.startswith(HUGE_PAGES_PREFIX)


def _patched(base: Any, patch: Any) -> Any:
    """Apply a JSON merge patch. Its nulls stay, since decoding drops them."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: _patched(base.get(key), value) for key, value in patch.items()}
    return patch
