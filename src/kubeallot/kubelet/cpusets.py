"""Keeps the CPUs of running containers in step with the CPU manager, as its reconcile loop does.

A container without CPUs of its own runs on the shared pool. That pool shrinks when another container is
assigned CPUs, and grows when one ends. The kubelet looks every 10 seconds; here a change is sent at once.
"""

import math
from collections.abc import Iterable

from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.manager import AllocationManager
from kubeallot.kubelet.runtime import RunState, Runtime, RuntimeFailure, StillWorking

RECONCILE_SECONDS = 10


class CpusetReconciler:
    def __init__(self, manager: AllocationManager, runtime: Runtime, hooks: Hooks) -> None:
        self._manager = manager
        self._runtime = runtime
        self._hooks = hooks
        # The shared pool as it was when all pods were last visited.
        self._pool: frozenset[int] = frozenset()
        self.retry_at = math.inf

    @property
    def has_pool_changed(self) -> bool:
        return self._manager.shared_cpus != self._pool

    def is_due(self, now: float) -> bool:
        return self.retry_at <= now or self.has_pool_changed

    def reconcile_all(self, uids: Iterable[str]) -> None:
        self._pool, self.retry_at = self._manager.shared_cpus, math.inf
        for uid in uids:
            self.reconcile(uid)

    def reconcile(self, uid: str) -> None:
        """Update each running container of the pod that the runtime reports on other CPUs than it should."""
        pool = self._manager.shared_cpus
        update_cpuset = pool and getattr(self._runtime, "update_cpuset", None)
        if not update_cpuset:
            return
        reports = list(self._runtime.containers(uid).items())
        assigned = self._manager.assignments(uid) if reports else {}
        for name, report in reports:
            cpus = (name in assigned and assigned[name].cpus) or pool
            if report.state is not RunState.RUNNING or report.cgroup.cpuset_cpus == cpus:
                continue
            try:
                update_cpuset(uid, name, cpus)
            except StillWorking as slow:
                self.retry_at = min(self.retry_at, slow.until)
            except RuntimeFailure as failure:
                self._hooks.report_fault(failure)
                self.retry_at = min(self.retry_at, self._hooks.now() + RECONCILE_SECONDS)
