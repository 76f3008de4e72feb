"""The one table of feature gates and of what differs between Kubernetes releases.

Other code asks by name, `release.has(...)` or `release.enabled(...)`, and never compares versions.
"""

import re
from collections.abc import Mapping
from enum import StrEnum, auto
from functools import lru_cache

from kubeallot.api.errors import InputError

OLDEST = 34
NEWEST = 37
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
    DRA_EXTENDED_RESOURCE = "DRAExtendedResource"
    DRA_BINDING_CONDITIONS = "DRADeviceBindingConditions"
    DRA_LIST_ATTRIBUTES = "DRAListTypeAttributes"


_ABSENT, _OFF, _ON, _LOCKED = "absent", "off", "on", "locked"

# One entry a release, from OLDEST to NEWEST.
_GATES = {
    Gate.IN_PLACE_RESIZE: (_ON, _LOCKED, _LOCKED, _LOCKED),
    Gate.RESIZE_EXCLUSIVE_CPUS: (_OFF, _OFF, _OFF, _OFF),
    Gate.RESIZE_EXCLUSIVE_MEMORY: (_OFF, _OFF, _OFF, _OFF),
    Gate.RESIZE_INIT_CONTAINERS: (_ABSENT, _ABSENT, _ON, _LOCKED),
    Gate.RESIZE_SCHEDULER_PREEMPTION: (_ABSENT, _ABSENT, _ABSENT, _OFF),
    Gate.RESIZE_MEMORY_VOLUMES: (_ABSENT, _ABSENT, _ABSENT, _OFF),
    Gate.POD_LEVEL_RESOURCES: (_ON, _ON, _ON, _ON),
    Gate.RESIZE_POD_LEVEL: (_ABSENT, _OFF, _ON, _ON),
    Gate.POD_LEVEL_MANAGERS: (_ABSENT, _ABSENT, _OFF, _OFF),
    Gate.OBSERVED_GENERATION: (_ON, _LOCKED, _LOCKED, _LOCKED),
    Gate.NODE_DECLARED_FEATURES: (_ABSENT, _OFF, _ON, _LOCKED),
    Gate.TOLERATION_COMPARISONS: (_ABSENT, _OFF, _OFF, _OFF),
    Gate.CPU_ALPHA_OPTIONS: (_OFF, _OFF, _OFF, _OFF),
    Gate.CPU_BETA_OPTIONS: (_ON, _ON, _ON, _ON),
    Gate.TOPOLOGY_BETA_OPTIONS: (_ON, _ON, _ON, _ON),
    Gate.STORAGE_CAPACITY_SCORING: (_OFF, _OFF, _OFF, _ON),
    Gate.VOLUME_LIMIT_SCALING: (_ABSENT, _OFF, _OFF, _ON),
    Gate.DRA: (_ON, _LOCKED, _LOCKED, _LOCKED),
    Gate.DRA_ADMIN_ACCESS: (_ON, _ON, _LOCKED, _LOCKED),
    Gate.DRA_PRIORITIZED_LIST: (_ON, _ON, _ON, _LOCKED),
    Gate.DRA_PARTITIONABLE_DEVICES: (_OFF, _OFF, _ON, _ON),
    Gate.DRA_CONSUMABLE_CAPACITY: (_OFF, _OFF, _ON, _ON),
    Gate.DRA_DEVICE_TAINTS: (_OFF, _OFF, _ON, _ON),
    Gate.DRA_EXTENDED_RESOURCE: (_OFF, _OFF, _ON, _LOCKED),
    Gate.DRA_BINDING_CONDITIONS: (_OFF, _OFF, _ON, _ON),
    Gate.DRA_LIST_ATTRIBUTES: (_ABSENT, _ABSENT, _OFF, _OFF),
}

# Gates whose effect is left out, in whole or in part, with what is assumed in its place.
_NOT_MODELLED = {
    Gate.RESIZE_EXCLUSIVE_CPUS: "a resize is taken to leave pinned CPUs where they are",
    Gate.RESIZE_EXCLUSIVE_MEMORY: "a resize is taken to leave pinned memory where it is",
    Gate.RESIZE_SCHEDULER_PREEMPTION: "the scheduler is taken to preempt nobody for a Deferred resize",
    Gate.RESIZE_MEMORY_VOLUMES: "memory-backed volumes are taken to keep their size",
    Gate.POD_LEVEL_MANAGERS: "a pod with pod-level resources is taken to get no pinned CPUs or memory",
    Gate.DRA_EXTENDED_RESOURCE: "extended resources are taken to come from device plugins, not from DRA",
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

    API_CHECKS_NODE_ON_RESIZE = auto()
    API_REFUSES_RESIZE_WITH_CLAIMS = auto()
    API_POD_LEVEL_REFUSAL_STANDS_ALONE = auto()
    API_OVERLOOKS_FIRST_RESOURCES = auto()
    API_ERROR_NAMES_INIT_CONTAINER = auto()
    API_REFUSES_INIT_RESTART_POLICY = auto()
    API_NEEDS_GUARANTEED_RESIZE_FEATURE = auto()
    API_DEFAULTS_POD_LEVEL_LAST = auto()
    API_IGNORES_EMPTY_POD_LEVEL = auto()

    SCHEDULER_SCORES_CHANGE_OF_BALANCE = auto()
    SCHEDULER_SCORES_IMAGE_VOLUMES = auto()
    SCHEDULER_NEEDS_HOST_NETWORK_FEATURE = auto()

    CHECKPOINT_HAS_POD_LEVEL = auto()
    CHECKPOINT_HAS_VOLUME_LIMITS = auto()
    CHECKPOINT_EMBEDS_DATA = auto()
    CHECKPOINT_OF_MEMORY_MAY_LACK_CHECKSUM = auto()

    STRICT_CPU_RESERVATION_IS_BETA = auto()
    CACHE_ALIGNMENT_IS_BETA = auto()
    NUMA_NODE_LIMIT_IS_BETA = auto()

    PORTWORX_LIMIT_NEEDS_MIGRATED_NODE = auto()
    CSI_DRIVER_OPTS_IN_TO_INSTALL_CHECK = auto()

    DRA_IGNORES_DISTINCT_ATTRIBUTE = auto()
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


# The first and the last release that behave so.
_BEHAVIOURS = {
    Behaviour.KUBELET_CHECKS_CAPACITY: (34, 35),
    Behaviour.KUBELET_REFUSES_STATIC_POD_RESIZE: (34, 35),
    Behaviour.RESIZE_PROGRESS_EVENTS: (35, NEWEST),
    Behaviour.EVENT_FOR_EVERY_INFEASIBLE_CAUSE: (36, NEWEST),
    Behaviour.EVENT_NAMES_HANDLER_REASON: (36, NEWEST),
    Behaviour.RETRY_WHEN_POD_ENDS: (36, NEWEST),
    Behaviour.NEIGHBOUR_IS_MAXIMUM_OF_SUMS: (37, NEWEST),
    Behaviour.UNADMITTED_PODS_DO_NOT_COUNT: (37, NEWEST),
    Behaviour.DEFERRED_DURATION_METRICS: (37, NEWEST),
    Behaviour.RUNTIME_MAY_REFUSE_POD_RESIZE: (36, NEWEST),

    Behaviour.API_CHECKS_NODE_ON_RESIZE: (36, NEWEST),
    Behaviour.API_REFUSES_RESIZE_WITH_CLAIMS: (34, 36),
    Behaviour.API_POD_LEVEL_REFUSAL_STANDS_ALONE: (34, 34),
    Behaviour.API_OVERLOOKS_FIRST_RESOURCES: (34, 34),
    Behaviour.API_ERROR_NAMES_INIT_CONTAINER: (36, NEWEST),
    Behaviour.API_REFUSES_INIT_RESTART_POLICY: (36, NEWEST),
    Behaviour.API_NEEDS_GUARANTEED_RESIZE_FEATURE: (35, 35),
    Behaviour.API_DEFAULTS_POD_LEVEL_LAST: (37, NEWEST),
    Behaviour.API_IGNORES_EMPTY_POD_LEVEL: (37, NEWEST),

    Behaviour.SCHEDULER_SCORES_CHANGE_OF_BALANCE: (36, NEWEST),
    Behaviour.SCHEDULER_SCORES_IMAGE_VOLUMES: (36, NEWEST),
    Behaviour.SCHEDULER_NEEDS_HOST_NETWORK_FEATURE: (36, NEWEST),

    Behaviour.CHECKPOINT_HAS_POD_LEVEL: (35, NEWEST),
    Behaviour.CHECKPOINT_HAS_VOLUME_LIMITS: (37, NEWEST),
    Behaviour.CHECKPOINT_EMBEDS_DATA: (37, NEWEST),
    Behaviour.CHECKPOINT_OF_MEMORY_MAY_LACK_CHECKSUM: (36, NEWEST),

    Behaviour.STRICT_CPU_RESERVATION_IS_BETA: (34, 34),
    Behaviour.CACHE_ALIGNMENT_IS_BETA: (34, 35),
    Behaviour.NUMA_NODE_LIMIT_IS_BETA: (34, 34),

    Behaviour.PORTWORX_LIMIT_NEEDS_MIGRATED_NODE: (34, 35),
    Behaviour.CSI_DRIVER_OPTS_IN_TO_INSTALL_CHECK: (36, NEWEST),

    Behaviour.DRA_IGNORES_DISTINCT_ATTRIBUTE: (34, 34),
    Behaviour.DRA_CHECKS_CAPACITY_BY_POSITION: (34, 34),
    Behaviour.DRA_RESTARTS_FOR_EACH_DEVICE: (34, 35),
    Behaviour.DRA_MIXES_UP_ALL_IN_SUBREQUESTS: (34, 35),
    Behaviour.DRA_POOLS_SPAN_NODES: (35, NEWEST),
    Behaviour.DRA_SKIPS_UNUSABLE_POOLS: (35, NEWEST),
    Behaviour.DRA_COUNTERS_SPAN_POOL: (35, NEWEST),
    Behaviour.DRA_COUNTER_SLICES_REACH_EVERY_NODE: (35, 36),
    Behaviour.DRA_SHARED_DEVICE_DRAWS_COUNTERS_ONCE: (35, NEWEST),
    Behaviour.DRA_HELD_SHARES_DRAW_COUNTERS: (36, NEWEST),
    Behaviour.DRA_TAINT_EFFECT_NONE: (35, NEWEST),
    Behaviour.DRA_SCORES_SUBREQUESTS: (35, NEWEST),
    Behaviour.DRA_SORTS_POOLS: (36, NEWEST),
    Behaviour.DRA_DISTINCT_ATTRIBUTE_NEEDS_NO_GATE: (34, 34),
    Behaviour.DRA_DEAD_ENDS_KEEP_COUNTERS: (34, 36),
    Behaviour.DRA_SEES_SHARES_WITHOUT_CAPACITY: (37, NEWEST),
    Behaviour.DRA_SELECTORS_HAVE_LISTS_EXTENSION: (35, NEWEST),
    Behaviour.DRA_SELECTOR_ERROR_NAMES_DEVICE: (37, NEWEST),
}  # fmt: skip

_VERSION = re.compile(r"v?1\.([0-9]{1,3})(?:[.+-].*)?")


class Release:
    """A Kubernetes minor release with its feature gates set. Make one with `Release.of`."""

    __slots__ = ("_behaviours", "_enabled", "minor", "overrides", "warnings")

    def __init__(self, asked_minor: int, overrides: Mapping[str, bool]) -> None:
        self.minor = min(max(asked_minor, OLDEST), NEWEST)
        self.overrides = dict(overrides)
        self._behaviours = frozenset(
            behaviour for behaviour, (first, last) in _BEHAVIOURS.items() if first <= self.minor <= last
        )
        warnings = []
        if asked_minor != self.minor:
            warnings.append(
                f"Kubernetes 1.{asked_minor} is outside the modelled 1.{OLDEST} to 1.{NEWEST}; "
                f"this is the answer of {self}."
            )
        enabled = set()
        for gate, stages in _GATES.items():
            stage = stages[self.minor - OLDEST]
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

    @staticmethod
    def of(version: str | None = None, gates: Mapping[str, bool] | None = None) -> "Release":
        """The release of `1.35` or `v1.35.2-eks-1a2b3c`; the nearest modelled one if it is not."""
        return _release(version or f"1.{DEFAULT}", tuple(sorted(gates.items())) if gates else ())

    def has(self, behaviour: Behaviour) -> bool:
        return behaviour in self._behaviours

    def enabled(self, gate: Gate) -> bool:
        return gate in self._enabled

    def may_be_enabled(self, gate: Gate) -> bool:
        """Ask this where the input uses the gate's feature, which only a cluster with the gate on accepts."""
        exists = _GATES[gate][self.minor - OLDEST] != _ABSENT
        return gate in self._enabled or (exists and gate not in self.overrides)

    @property
    def assumptions(self) -> list[str]:
        """One line for each gate that is set, or on by default, and whose effect is not modelled."""
        return [
            *(
                f"The gate {gate} is on and not modelled: {assumed}."
                for gate, assumed in _NOT_MODELLED.items()
                if gate in self._enabled
            ),
            *(
                f"The gate {name} is {'on' if is_on else 'off'} and is taken to change nothing here."
                for name, is_on in self.overrides.items()
                if name not in _GATES
            ),
        ]

    def __str__(self) -> str:
        return f"1.{self.minor}"

    def __repr__(self) -> str:
        return f"Release.of({str(self)!r}, {self.overrides!r})"


@lru_cache(maxsize=256)
def _release(version: str, gates: tuple[tuple[str, bool], ...]) -> Release:
    match = _VERSION.fullmatch(version.strip())
    if not match:
        raise InputError(f'"{version}" is not a Kubernetes version', hint="write it as 1.35 or v1.35.2")
    return Release(int(match[1]), dict(gates))


def parse_feature_gates(text: str) -> dict[str, bool]:
    """Read `A=true,B=false`."""
    gates = {}
    for setting in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in setting.partition("="))
        if not name or value.lower() not in ("true", "false"):
            raise InputError(f'"{setting}" is not a gate setting', hint="write Name=true or Name=false")
        gates[name] = value.lower() == "true"
    return gates
