"""The fields of a KubeletConfiguration that bear on allocation, with the kubelet's defaults."""

import msgspec

from kubeallot.api.codec import Model
from kubeallot.api.pod import ResourceList


class ReservedMemory(Model, frozen=True):
    numa_node: int = 0
    limits: ResourceList = {}


class MemorySwap(Model, frozen=True):
    swap_behavior: str = ""


class KubeletConfig(Model, frozen=True):
    cpu_manager_policy: str = "none"
    cpu_manager_policy_options: dict[str, str] = {}
    memory_manager_policy: str = "None"
    reserved_memory: tuple[ReservedMemory, ...] = ()
    topology_manager_policy: str = "none"
    topology_manager_scope: str = "container"
    topology_manager_policy_options: dict[str, str] = {}
    reserved_system_cpus: str = msgspec.field(default="", name="reservedSystemCPUs")
    kube_reserved: ResourceList = {}
    system_reserved: ResourceList = {}
    # None is not the same as empty: only an absent map gets the default thresholds.
    eviction_hard: dict[str, str] | None = None
    merge_default_eviction_settings: bool = False
    max_pods: int = 110
    pods_per_core: int = 0
    cpu_cfs_quota: bool = msgspec.field(default=True, name="cpuCFSQuota")
    cpu_cfs_quota_period: str = msgspec.field(default="100ms", name="cpuCFSQuotaPeriod")
    memory_swap: MemorySwap = MemorySwap()
    feature_gates: dict[str, bool] = {}
