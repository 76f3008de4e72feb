"""The numbers that the kubelet gives a runtime, and what is left of a request after their rounding."""

import re
from fractions import Fraction

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import CPU, MEMORY, Container, Pod, ResourceList, Resources
from kubeallot.api.requests import pod_limits, pod_requests

FEWEST_SHARES = 2
MOST_SHARES = 262_144
LEAST_QUOTA = 1000
DEFAULT_PERIOD = 100_000

_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?)(us|µs|ms|s)")
_MICROSECONDS = {"us": 1, "µs": 1, "ms": 1000, "s": 1_000_000}


class Cgroup(msgspec.Struct, frozen=True, gc=False):
    """A quota or memory limit of 0 means none."""

    shares: int = FEWEST_SHARES
    quota: int = 0
    period: int = DEFAULT_PERIOD
    memory_limit: int = 0
    # A container's own CPUs, or else the shared pool. Empty means any, as under the policy `none`.
    cpuset_cpus: frozenset[int] = frozenset()
    # The NUMA nodes of a container's memory and huge pages. Empty means any.
    cpuset_mems: frozenset[int] = frozenset()

    @property
    def cpu_request(self) -> int:
        return -(-self.shares * 1000 // 1024)

    @property
    def cpu_limit(self) -> int:
        return self.quota * 1000 // self.period


class CgroupMaker:
    def __init__(self, config: KubeletConfig) -> None:
        self._enforces_quota = config.cpu_cfs_quota
        self._period = _period(config.cpu_cfs_quota_period)

    def for_container(self, pod: Pod, resources: Resources, *, pinned: bool) -> Cgroup:
        limits = effective_limits(pod, resources)
        cpu_limit = limits[CPU].milli if CPU in limits else 0
        cpu_request = resources.requests[CPU].milli if CPU in resources.requests else cpu_limit
        return self._make(
            cpu_request, 0 if pinned else cpu_limit, limits[MEMORY].value if MEMORY in limits else 0
        )

    def for_pod(self, pod: Pod, *, pinned: bool) -> Cgroup:
        limits = pod_limits(pod.spec)
        cpu_limit = limits[CPU] if _is_limited(pod, CPU) and not pinned else 0
        memory_limit = -(-limits[MEMORY] // 1000) if _is_limited(pod, MEMORY) else 0
        return self._make(pod_requests(pod.spec).get(CPU, 0), cpu_limit, memory_limit)

    def _make(self, cpu_request: int, cpu_limit: int, memory_limit: int) -> Cgroup:
        shares = min(max(cpu_request * 1024 // 1000, FEWEST_SHARES), MOST_SHARES)
        has_quota = cpu_limit and self._enforces_quota
        quota = max(cpu_limit * self._period // 1000, LEAST_QUOTA) if has_quota else 0
        return Cgroup(shares, quota, self._period, memory_limit)


def effective_limits(pod: Pod, resources: Resources) -> ResourceList:
    """A container without a limit of its own is held to the pod's."""
    if pod.spec.resources is None:
        return resources.limits
    shared = {name: limit for name, limit in pod.spec.resources.limits.items() if name in (CPU, MEMORY)}
    return resources.limits | {
        name: limit for name, limit in shared.items() if not resources.limits.get(name)
    }


def _is_limited(pod: Pod, resource: str) -> bool:
    def has_limit(container: Container) -> bool:
        return bool(container.resources.limits.get(resource))

    spec = pod.spec
    if spec.resources and spec.resources.limits.get(resource):
        return True
    return bool(spec.containers) and all(map(has_limit, spec.all_containers))


def _period(text: str) -> int:
    if text == "100ms":
        return DEFAULT_PERIOD
    match = _DURATION.fullmatch(text)
    period = int(Fraction(match[1]) * _MICROSECONDS[match[2]]) if match else 0
    if not 1000 <= period <= 1_000_000:
        raise InputError(f'"{text}" is not a duration from 1ms to 1s', field="cpuCFSQuotaPeriod")
    return period
