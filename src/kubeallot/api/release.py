"""The one table of feature gates and of what differs between Kubernetes releases.

Other code asks by name, `release.has(...)` or `release.enabled(...)`, and never compares versions.
"""

import re
from collections.abc import Mapping
from enum import StrEnum, auto
from functools import lru_cache
from typing import NamedTuple

from kubeallot.api.errors import InputError
from kubeallot.api.unknown_gates import assumption_on

# Each modelled minor release with its latest known patch, which a version without a patch stands for.
_LATEST_PATCH = {34: 9, 35: 8, 36: 3, 37: 3}
OLDEST = min(_LATEST_PATCH)
NEWEST = max(_LATEST_PATCH)
DEFAULT = 35


class Gate(StrEnum):
    IN_PLACE_RESIZE = "InPlacePodVerticalScaling"
    RESIZE_EXCLUSIVE_CPUS = "InPlacePodVerticalScalingExclusiveCPUs"
    RESIZE_EXCLUSIVE_MEMORY = "InPlacePodVerticalScalingExclusiveMemory"
    RESIZE_INIT_CONTAINERS = "InPlacePodVerticalScalingInitContainers"
    RESIZE_SCHEDULER_PREEMPTION = "InPlacePodVerticalScalingSchedulerPreemption"
    RESIZE_MEMORY_VOLUMES = "InPlacePodVerticalScalingMemoryBackedVolumes"
    POD_LEVEL_RESOURCES = "PodLevelResources"
    RESIZE_POD_LEVEL = "InPlacePodLevelResourcesVerticalScaling"
    POD_LEVEL_MANAGERS = "PodLevelResourceManagers"
    OBSERVED_GENERATION = "PodObservedGenerationTracking"
    NODE_DECLARED_FEATURES = "NodeDeclaredFeatures"
    MAX_UNAVAILABLE_STATEFUL_SET = "MaxUnavailableStatefulSet"
    TOLERATION_COMPARISONS = "TaintTolerationComparisonOperators"
    CPU_ALPHA_OPTIONS = "CPUManagerPolicyAlphaOptions"
    CPU_BETA_OPTIONS = "CPUManagerPolicyBetaOptions"
    TOPOLOGY_BETA_OPTIONS = "TopologyManagerPolicyBetaOptions"
    STORAGE_CAPACITY_SCORING = "StorageCapacityScoring"
    VOLUME_LIMIT_SCALING = "VolumeLimitScaling"
    DRA = "DynamicResourceAllocation"
    DRA_ADMIN_ACCESS = "DRAAdminAccess"
    DRA_PRIORITIZED_LIST = "DRAPrioritizedList"
    DRA_PARTITIONABLE_DEVICES = "DRAPartitionableDevices"
    DRA_CONSUMABLE_CAPACITY = "DRAConsumableCapacity"
    DRA_DEVICE_TAINTS = "DRADeviceTaints"
    DRA_DEVICE_TAINT_RULES = "DRADeviceTaintRules"
    DRA_EXTENDED_RESOURCE = "DRAExtendedResource"
    DRA_BINDING_CONDITIONS = "DRADeviceBindingConditions"
    DRA_LIST_ATTRIBUTES = "DRAListTypeAttributes"


_OFF, _ON, _LOCKED = "off", "on", "locked"

# The release in which each stage of a gate begins, oldest first. Before the first, the gate does not exist.
_GATES = {
    Gate.IN_PLACE_RESIZE: {"1.34": _ON, "1.35": _LOCKED},
    Gate.RESIZE_EXCLUSIVE_CPUS: {"1.34": _OFF},
    Gate.RESIZE_EXCLUSIVE_MEMORY: {"1.34": _OFF},
    Gate.RESIZE_INIT_CONTAINERS: {"1.36": _ON, "1.37": _LOCKED},
    Gate.RESIZE_SCHEDULER_PREEMPTION: {"1.37": _OFF},
    Gate.RESIZE_MEMORY_VOLUMES: {"1.37": _OFF},
    Gate.POD_LEVEL_RESOURCES: {"1.34": _ON},
    Gate.RESIZE_POD_LEVEL: {"1.35": _OFF, "1.36": _ON},
    Gate.POD_LEVEL_MANAGERS: {"1.36": _OFF},
    Gate.OBSERVED_GENERATION: {"1.34": _ON, "1.35": _LOCKED},
    Gate.NODE_DECLARED_FEATURES: {"1.35": _OFF, "1.36": _ON, "1.37": _LOCKED},
    Gate.MAX_UNAVAILABLE_STATEFUL_SET: {"1.34": _OFF, "1.35": _ON, "1.35.4": _OFF, "1.37": _ON},
    Gate.TOLERATION_COMPARISONS: {"1.35": _OFF},
    Gate.CPU_ALPHA_OPTIONS: {"1.34": _OFF},
    Gate.CPU_BETA_OPTIONS: {"1.34": _ON},
    Gate.TOPOLOGY_BETA_OPTIONS: {"1.34": _ON},
    Gate.STORAGE_CAPACITY_SCORING: {"1.34": _OFF, "1.37": _ON},
    Gate.VOLUME_LIMIT_SCALING: {"1.35": _OFF, "1.37": _ON},
    Gate.DRA: {"1.34": _ON, "1.35": _LOCKED},
    Gate.DRA_ADMIN_ACCESS: {"1.34": _ON, "1.36": _LOCKED},
    Gate.DRA_PRIORITIZED_LIST: {"1.34": _ON, "1.37": _LOCKED},
    Gate.DRA_PARTITIONABLE_DEVICES: {"1.34": _OFF, "1.36": _ON},
    Gate.DRA_CONSUMABLE_CAPACITY: {"1.34": _OFF, "1.36": _ON},
    Gate.DRA_DEVICE_TAINTS: {"1.34": _OFF, "1.36": _ON},
    Gate.DRA_DEVICE_TAINT_RULES: {"1.35": _OFF, "1.37": _ON},
    Gate.DRA_EXTENDED_RESOURCE: {"1.34": _OFF, "1.36": _ON, "1.37": _LOCKED},
    Gate.DRA_BINDING_CONDITIONS: {"1.34": _OFF, "1.36": _ON},
    Gate.DRA_LIST_ATTRIBUTES: {"1.36": _OFF},
}

# Gates whose effect is left out, in whole or in part, with what is assumed in its place.
_NOT_MODELLED = {
    Gate.RESIZE_EXCLUSIVE_CPUS: "a resize is taken to leave pinned CPUs where they are",
    Gate.RESIZE_EXCLUSIVE_MEMORY: "a resize is taken to leave pinned memory where it is",
    Gate.RESIZE_SCHEDULER_PREEMPTION: "the scheduler is taken to preempt nobody for a Deferred resize",
    Gate.RESIZE_MEMORY_VOLUMES: "memory-backed volumes are taken to keep their size",
    Gate.POD_LEVEL_MANAGERS: "a pod with pod-level resources is taken to get no pinned CPUs or memory",
    Gate.DRA_LIST_ATTRIBUTES: "a device attribute is taken to have one value, never a list",
}


class Behaviour(StrEnum):
    KUBELET_CHECKS_CAPACITY = auto()
    KUBELET_REFUSES_STATIC_POD_RESIZE = auto()
    RESIZE_PROGRESS_EVENTS = auto()
    EVENT_FOR_EVERY_INFEASIBLE_CAUSE = auto()
    EVENT_NAMES_HANDLER_REASON = auto()
    RETRY_WHEN_POD_ENDS = auto()
    NEIGHBOUR_IS_MAXIMUM_OF_SUMS = auto()
    UNADMITTED_PODS_DO_NOT_COUNT = auto()
    DEFERRED_DURATION_METRICS = auto()
    RUNTIME_MAY_REFUSE_POD_RESIZE = auto()
    POD_STATUS_KEEPS_FIRST_MEMORY_REQUEST = auto()
    STATUS_IGNORES_ZERO_MEMORY_REQUEST = auto()

    API_CHECKS_NODE_ON_RESIZE = auto()
    API_REFUSES_RESIZE_WITH_CLAIMS = auto()
    API_POD_LEVEL_REFUSAL_STANDS_ALONE = auto()
    API_OVERLOOKS_FIRST_RESOURCES = auto()
    API_ERROR_NAMES_INIT_CONTAINER = auto()
    API_REFUSES_INIT_RESTART_POLICY = auto()
    API_NEEDS_GUARANTEED_RESIZE_FEATURE = auto()
    API_DEFAULTS_POD_LEVEL_LAST = auto()
    API_IGNORES_EMPTY_POD_LEVEL = auto()
    API_ERROR_SAYS_POD_RESTART_POLICY = auto()

    STATEFUL_SET_REPLACES_UNAVAILABLE_PODS_FIRST = auto()

    SCHEDULER_SCORES_CHANGE_OF_BALANCE = auto()
    SCHEDULER_SCORES_IMAGE_VOLUMES = auto()
    SCHEDULER_SCALES_SCORE_BY_IMAGE_VOLUMES = auto()
    SCHEDULER_COUNTS_GATED_NOMINEES = auto()
    SCHEDULER_MESSAGE_NAMES_PREEMPTION = auto()
    SCHEDULER_MESSAGE_HAS_IDLE_DRA_REASONS = auto()
    SCHEDULER_MESSAGE_NAMES_TAINT = auto()
    SCHEDULER_NEEDS_HOST_NETWORK_FEATURE = auto()

    CHECKPOINT_HAS_POD_LEVEL = auto()
    CHECKPOINT_HAS_VOLUME_LIMITS = auto()
    CHECKPOINT_EMBEDS_DATA = auto()
    CHECKPOINT_OF_MEMORY_MAY_LACK_CHECKSUM = auto()

    STRICT_CPU_RESERVATION_IS_BETA = auto()
    CACHE_ALIGNMENT_IS_BETA = auto()
    NUMA_NODE_LIMIT_IS_BETA = auto()
    DEVICE_HINTS_COVER_EVERY_NUMA_NODE = auto()
    MANAGERS_READ_REQUESTS_FROM_STATUS = auto()

    PORTWORX_LIMIT_NEEDS_MIGRATED_NODE = auto()
    CSI_DRIVER_OPTS_IN_TO_INSTALL_CHECK = auto()

    DRA_DISTINCT_ATTRIBUTE_COMPARES_POINTERS = auto()
    DRA_DISTINCT_ATTRIBUTE_FORGETS_DEVICES = auto()
    DRA_CHECKS_CAPACITY_BY_POSITION = auto()
    DRA_RESTARTS_FOR_EACH_DEVICE = auto()
    DRA_MIXES_UP_ALL_IN_SUBREQUESTS = auto()
    DRA_POOLS_SPAN_NODES = auto()
    DRA_SKIPS_UNUSABLE_POOLS = auto()
    DRA_COUNTERS_SPAN_POOL = auto()
    DRA_COUNTER_SLICES_REACH_EVERY_NODE = auto()
    DRA_SHARED_DEVICE_DRAWS_COUNTERS_ONCE = auto()
    DRA_HELD_SHARES_DRAW_COUNTERS = auto()
    DRA_TAINT_EFFECT_NONE = auto()
    DRA_SCORES_SUBREQUESTS = auto()
    DRA_SORTS_POOLS = auto()
    DRA_DISTINCT_ATTRIBUTE_NEEDS_NO_GATE = auto()
    DRA_DEAD_ENDS_KEEP_COUNTERS = auto()
    DRA_SEES_SHARES_WITHOUT_CAPACITY = auto()
    DRA_SELECTORS_HAVE_LISTS_EXTENSION = auto()
    DRA_SELECTOR_ERROR_NAMES_DEVICE = auto()
    DRA_ALL_INCLUDES_FULL_DEVICES = auto()
    DRA_ALL_CRASHES_ON_COUNTERS = auto()
    DRA_KEYS_COUNTERS_BY_POOL_NAME = auto()
    DRA_TAINT_RULES_HAVE_OWN_GATE = auto()
    DRA_TAINT_RULE_WITHOUT_SELECTOR_TAINTS_ALL = auto()
    DRA_SERVES_RESOURCE_LISTED_AS_ZERO = auto()
    DRA_SCORES_EXTENDED_RESOURCES = auto()
    QUOTA_COUNTS_DEVICES_AS_EXTENDED_RESOURCES = auto()


class _Span(NamedTuple):
    """The first release that behaves so, and the first that no longer does. Empty means no bound.

    A change that was backported lists the patch of each older minor too, as in "1.35.7 1.36.3 1.37".
    """

    since: str = ""
    until: str = ""


_BEHAVIOURS = {
    Behaviour.KUBELET_CHECKS_CAPACITY: _Span(until="1.36"),
    Behaviour.KUBELET_REFUSES_STATIC_POD_RESIZE: _Span(until="1.36"),
    Behaviour.RESIZE_PROGRESS_EVENTS: _Span(since="1.35"),
    Behaviour.EVENT_FOR_EVERY_INFEASIBLE_CAUSE: _Span(since="1.36"),
    Behaviour.EVENT_NAMES_HANDLER_REASON: _Span(since="1.36"),
    Behaviour.RETRY_WHEN_POD_ENDS: _Span(since="1.36"),
    Behaviour.NEIGHBOUR_IS_MAXIMUM_OF_SUMS: _Span(since="1.37"),
    Behaviour.UNADMITTED_PODS_DO_NOT_COUNT: _Span(since="1.37"),
    Behaviour.DEFERRED_DURATION_METRICS: _Span(since="1.37"),
    Behaviour.RUNTIME_MAY_REFUSE_POD_RESIZE: _Span(since="1.36"),
    Behaviour.POD_STATUS_KEEPS_FIRST_MEMORY_REQUEST: _Span(since="1.35", until="1.37"),
    Behaviour.STATUS_IGNORES_ZERO_MEMORY_REQUEST: _Span(since="1.35"),

    Behaviour.API_CHECKS_NODE_ON_RESIZE: _Span(since="1.36"),
    Behaviour.API_REFUSES_RESIZE_WITH_CLAIMS: _Span(until="1.37"),
    Behaviour.API_POD_LEVEL_REFUSAL_STANDS_ALONE: _Span(until="1.35"),
    Behaviour.API_OVERLOOKS_FIRST_RESOURCES: _Span(until="1.35"),
    Behaviour.API_ERROR_NAMES_INIT_CONTAINER: _Span(since="1.36"),
    Behaviour.API_REFUSES_INIT_RESTART_POLICY: _Span(since="1.36"),
    Behaviour.API_NEEDS_GUARANTEED_RESIZE_FEATURE: _Span(since="1.35", until="1.36"),
    Behaviour.API_DEFAULTS_POD_LEVEL_LAST: _Span(since="1.37"),
    Behaviour.API_IGNORES_EMPTY_POD_LEVEL: _Span(since="1.37"),
    Behaviour.API_ERROR_SAYS_POD_RESTART_POLICY: _Span(since="1.36"),

    Behaviour.STATEFUL_SET_REPLACES_UNAVAILABLE_PODS_FIRST: _Span(since="1.37"),
    Behaviour.SCHEDULER_SCORES_CHANGE_OF_BALANCE: _Span(since="1.36"),
    Behaviour.SCHEDULER_SCORES_IMAGE_VOLUMES: _Span(since="1.36"),
    Behaviour.SCHEDULER_SCALES_SCORE_BY_IMAGE_VOLUMES: _Span(since="1.37"),
    Behaviour.SCHEDULER_COUNTS_GATED_NOMINEES: _Span(since="1.37"),
    Behaviour.SCHEDULER_MESSAGE_NAMES_PREEMPTION: _Span(since="1.37"),
    Behaviour.SCHEDULER_MESSAGE_HAS_IDLE_DRA_REASONS: _Span(until="1.37"),
    Behaviour.SCHEDULER_MESSAGE_NAMES_TAINT: _Span(until="1.34.2"),
    Behaviour.SCHEDULER_NEEDS_HOST_NETWORK_FEATURE: _Span(since="1.36"),

    Behaviour.CHECKPOINT_HAS_POD_LEVEL: _Span(since="1.35"),
    Behaviour.CHECKPOINT_HAS_VOLUME_LIMITS: _Span(since="1.37"),
    Behaviour.CHECKPOINT_EMBEDS_DATA: _Span(since="1.37"),
    Behaviour.CHECKPOINT_OF_MEMORY_MAY_LACK_CHECKSUM: _Span(since="1.36"),

    Behaviour.STRICT_CPU_RESERVATION_IS_BETA: _Span(until="1.35"),
    Behaviour.CACHE_ALIGNMENT_IS_BETA: _Span(until="1.36"),
    Behaviour.NUMA_NODE_LIMIT_IS_BETA: _Span(until="1.35"),
    Behaviour.DEVICE_HINTS_COVER_EVERY_NUMA_NODE: _Span(until="1.36"),
    Behaviour.MANAGERS_READ_REQUESTS_FROM_STATUS: _Span(until="1.35"),

    Behaviour.PORTWORX_LIMIT_NEEDS_MIGRATED_NODE: _Span(until="1.36"),
    Behaviour.CSI_DRIVER_OPTS_IN_TO_INSTALL_CHECK: _Span(since="1.36"),

    Behaviour.DRA_DISTINCT_ATTRIBUTE_COMPARES_POINTERS: _Span(until="1.35"),
    Behaviour.DRA_DISTINCT_ATTRIBUTE_FORGETS_DEVICES: _Span(until="1.37"),
    Behaviour.DRA_CHECKS_CAPACITY_BY_POSITION: _Span(until="1.35"),
    Behaviour.DRA_RESTARTS_FOR_EACH_DEVICE: _Span(until="1.36"),
    Behaviour.DRA_MIXES_UP_ALL_IN_SUBREQUESTS: _Span(until="1.36"),
    Behaviour.DRA_POOLS_SPAN_NODES: _Span(since="1.35"),
    Behaviour.DRA_SKIPS_UNUSABLE_POOLS: _Span(since="1.35"),
    Behaviour.DRA_COUNTERS_SPAN_POOL: _Span(since="1.35"),
    Behaviour.DRA_COUNTER_SLICES_REACH_EVERY_NODE: _Span(since="1.35", until="1.37"),
    Behaviour.DRA_SHARED_DEVICE_DRAWS_COUNTERS_ONCE: _Span(since="1.35"),
    Behaviour.DRA_HELD_SHARES_DRAW_COUNTERS: _Span(since="1.36.2 1.37"),
    Behaviour.DRA_TAINT_EFFECT_NONE: _Span(since="1.35"),
    Behaviour.DRA_SCORES_SUBREQUESTS: _Span(since="1.35"),
    Behaviour.DRA_SORTS_POOLS: _Span(since="1.36"),
    Behaviour.DRA_DISTINCT_ATTRIBUTE_NEEDS_NO_GATE: _Span(until="1.35"),
    Behaviour.DRA_DEAD_ENDS_KEEP_COUNTERS: _Span(until="1.36.3 1.37"),
    Behaviour.DRA_SEES_SHARES_WITHOUT_CAPACITY: _Span(since="1.37"),
    Behaviour.DRA_SELECTORS_HAVE_LISTS_EXTENSION: _Span(since="1.35"),
    Behaviour.DRA_SELECTOR_ERROR_NAMES_DEVICE: _Span(since="1.37"),
    Behaviour.DRA_ALL_INCLUDES_FULL_DEVICES: _Span(since="1.37"),
    Behaviour.DRA_ALL_CRASHES_ON_COUNTERS: _Span(since="1.35", until="1.35.6 1.36.2 1.37"),
    Behaviour.DRA_KEYS_COUNTERS_BY_POOL_NAME: _Span(since="1.35", until="1.36.4 1.37"),
    Behaviour.DRA_TAINT_RULES_HAVE_OWN_GATE: _Span(since="1.35"),
    Behaviour.DRA_TAINT_RULE_WITHOUT_SELECTOR_TAINTS_ALL: _Span(until="1.37.1"),
    Behaviour.DRA_SERVES_RESOURCE_LISTED_AS_ZERO: _Span(since="1.35"),
    Behaviour.DRA_SCORES_EXTENDED_RESOURCES: _Span(since="1.35"),
    Behaviour.QUOTA_COUNTS_DEVICES_AS_EXTENDED_RESOURCES: _Span(since="1.35"),
}  # fmt: skip

_VERSION = re.compile(r"v?1\.([0-9]{1,3})(?:\.([0-9]{1,9})(?![0-9]).*|[.+-].*)?")


def _has_change(first_releases: str, minor: int, patch: int) -> bool:
    """Return whether this release has a change that came with each of these, and with every later minor."""
    first_patch = {}
    for release in first_releases.split():
        _, its_minor, its_patch, *_ = *release.split("."), "0"
        first_patch[int(its_minor)] = int(its_patch)
    return patch >= first_patch[minor] if minor in first_patch else minor > max(first_patch)


class Release:
    """A Kubernetes release with its feature gates set. Make one with `Release.of`."""

    __slots__ = ("_behaviours", "_enabled", "_stages", "minor", "overrides", "patch", "warnings")

    def __init__(self, asked_minor: int, overrides: Mapping[str, bool], patch: int | None = None) -> None:
        self.minor = min(max(asked_minor, OLDEST), NEWEST)
        self.overrides = dict(overrides)
        self.patch = _LATEST_PATCH[self.minor] if patch is None or asked_minor != self.minor else patch
        self._behaviours = frozenset(
            behaviour
            for behaviour, (since, until) in _BEHAVIOURS.items()
            if (not since or self._has(since)) and not (until and self._has(until))
        )
        self._stages = {
            gate: stage
            for gate, stages in _GATES.items()
            for since, stage in stages.items()
            if self._has(since)
        }
        warnings = []
        if asked_minor != self.minor:
            warnings.append(
                f"Kubernetes 1.{asked_minor} is outside the modelled 1.{OLDEST} to 1.{NEWEST}; "
                f"this is the answer of {self}."
            )
        enabled = set()
        for gate in _GATES:
            stage = self._stages.get(gate)
            is_on = stage in (_ON, _LOCKED)
            if stage in (_ON, _OFF):
                is_on = overrides.get(gate, is_on)
            elif overrides.get(gate, is_on) != is_on:
                state = "is locked on" if is_on else "does not exist"
                warnings.append(f"The gate {gate} {state} in {self}; its setting has no effect.")
            if is_on:
                enabled.add(gate)
        self._enabled = frozenset(enabled)
        self.warnings = tuple(warnings)

    def _has(self, first_releases: str) -> bool:
        return _has_change(first_releases, self.minor, self.patch)

    @staticmethod
    def of(version: str | None = None, gates: Mapping[str, bool] | None = None) -> "Release":
        """Return the release of `1.35` or `v1.35.2-eks-1a2b3c`, or else the nearest modelled one.

        A version without a patch stands for the latest known patch.
        """
        return _release(version or f"1.{DEFAULT}", tuple(sorted(gates.items())) if gates else ())

    def has(self, behaviour: Behaviour) -> bool:
        return behaviour in self._behaviours

    def enabled(self, gate: Gate) -> bool:
        return gate in self._enabled

    def may_be_enabled(self, gate: Gate) -> bool:
        """Ask this where the input uses the gate's feature, which only a cluster with the gate on accepts."""
        return gate in self._enabled or (gate in self._stages and gate not in self.overrides)

    @property
    def assumptions(self) -> list[str]:
        """A line for each gate that is on and not modelled, and one for all gates that are not known."""
        return [*unmodelled_gates(self, *_NOT_MODELLED), *unknown_gates(self)]

    @property
    def version(self) -> str:
        """The version with its patch, such as `1.35.6`, from which `Release.of` makes this release again."""
        return f"{self}.{self.patch}"

    def __str__(self) -> str:
        return f"1.{self.minor}"

    def __repr__(self) -> str:
        return f"Release.of({self.version!r}, {self.overrides!r})"


def unmodelled_gates(release: Release, *gates: Gate) -> list[str]:
    """Return a line for each of these gates that is on. Pass those that could change the answer at hand."""
    return [
        f"The gate {gate} is on and not modelled: {_NOT_MODELLED[gate]}."
        for gate in gates
        if release.enabled(gate)
    ]


def unknown_gates(release: Release) -> list[str]:
    """Return at most one line, on the gates that are set and that this table does not list."""
    line = assumption_on({name: is_on for name, is_on in release.overrides.items() if name not in _GATES})
    return [line] if line else []


@lru_cache(maxsize=256)
def _release(version: str, gates: tuple[tuple[str, bool], ...]) -> Release:
    match = _VERSION.fullmatch(version.strip())
    if not match:
        raise InputError(f'"{version}" is not a Kubernetes version', hint="write it as 1.35 or v1.35.2")
    return Release(int(match[1]), dict(gates), int(match[2]) if match[2] else None)


def parse_feature_gates(text: str) -> dict[str, bool]:
    """Read `A=true,B=false`."""
    gates = {}
    for setting in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in setting.partition("="))
        if not name or value.lower() not in ("true", "false"):
            raise InputError(f'"{setting}" is not a gate setting', hint="write Name=true or Name=false")
        gates[name] = value.lower() == "true"
    return gates
