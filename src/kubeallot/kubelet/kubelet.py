"""A whole node without I/O: pods go in, statuses and events come out through the hooks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.checkpoint.store import Store
from kubeallot.kubelet.cpusets import CpusetReconciler
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.manager import AllocationManager
from kubeallot.kubelet.metrics import Metrics
from kubeallot.kubelet.pod_sync import PodSync
from kubeallot.kubelet.runtime import Runtime

if TYPE_CHECKING:
    from kubeallot.topology.managers import ResourceManagers


class Kubelet:
    """A kubelet that its caller drives, from one thread.

    Pass on what the API server reports, call `work`, and call it again at `next_wake`. Admission and
    resizes are decided as pods are passed in, but only `work` starts or changes containers. A pod with a
    deletion timestamp is stopped. Deleting it once it has ended is left to the caller.
    """

    def __init__(
        self,
        node: Node,
        config: KubeletConfig,
        release: Release,
        runtime: Runtime,
        *,
        store: Store | None = None,
        hooks: Hooks | None = None,
        managers: ResourceManagers | None = None,
        metrics: Metrics | None = None,
        sources_ready: bool = True,
    ) -> None:
        self._hooks = hooks or Hooks()
        self._runtime = runtime
        # The UIDs of the pods to sync now, in the order of the requests. A dict keeps them unique.
        self._due: dict[str, None] = {}
        self._later: dict[str, float] = {}
        self.manager = AllocationManager(
            node,
            config,
            release,
            store=store,
            hooks=replace(self._hooks, request_sync=self.request_sync),
            managers=managers,
            metrics=metrics,
            sources_ready=sources_ready,
        )
        self._sync = PodSync(self.manager, runtime, self._hooks)
        self._cpusets = CpusetReconciler(self.manager, runtime, self._hooks)

    def add_pods(self, pods: Iterable[Pod]) -> None:
        """Admit new pods. After a restart, pass all of the node's pods in one batch."""
        self.manager.add_pods(pods)

    def resume_pods(self, pods: Iterable[Pod]) -> None:
        """Take over pods that a kubelet has admitted, from their status. None is synced until asked."""
        self._sync.resume(self.manager.resume_pods(pods))

    def resume_resized(self, pod: Pod) -> bool:
        """Like the manager's `resume_resized`, for a pod that has not been synced since it was resumed."""
        is_taken = self.manager.resume_resized(pod)
        if is_taken:
            self._sync.resume([pod])
        return is_taken

    def update_pod(self, pod: Pod) -> None:
        old = self.manager.allocated_pod(pod.metadata.uid)
        if old is None:
            self.add_pods([pod])
            return
        self.manager.update_pod(pod)
        was, now = old.metadata, pod.metadata
        if was.generation != now.generation or was.deletion_timestamp != now.deletion_timestamp:
            self.request_sync(now.uid)

    def remove_pods(self, uids: Iterable[str]) -> None:
        gone = list(uids)
        for uid in gone:
            self._due.pop(uid, None)
            self._later.pop(uid, None)
            self._sync.forget(uid)
            self._runtime.remove_pod(uid)
        self.manager.remove_pods(gone)

    def mark_sources_ready(self) -> None:
        self.manager.mark_sources_ready()
        self.manager.remove_orphans()

    def request_sync(self, uid: str) -> None:
        """Have the next `work` sync this pod. Call it when the runtime's containers have changed."""
        self._due[uid] = None
        self._hooks.request_sync(uid)

    def work(self) -> None:
        """Do everything that is due at this moment."""
        now = self._hooks.now()
        if self.manager.next_retry <= now:
            self.manager.retry()
        for uid in [uid for uid, when in self._later.items() if when <= now]:
            self._due[uid] = None
        # This comes first, so that other containers have left its CPUs when a new container starts.
        self._reconcile_cpusets(now)
        while self._due:
            uid = next(iter(self._due))
            del self._due[uid]
            self._later.pop(uid, None)
            again = self._sync.run(uid)
            self._cpusets.reconcile(uid)
            if again is not None and again > now:
                self._later[uid] = again
            elif again is not None:
                self._due[uid] = None
        self._reconcile_cpusets(now)

    def _reconcile_cpusets(self, now: float) -> None:
        if self._cpusets.is_due(now):
            self._cpusets.reconcile_all(self._sync.uids)

    @property
    def next_wake(self) -> float:
        """The time at which `work` next has something to do."""
        if self._due or self._cpusets.has_pool_changed:
            return self._hooks.now()
        return min([self.manager.next_retry, self._cpusets.retry_at, *self._later.values()])
