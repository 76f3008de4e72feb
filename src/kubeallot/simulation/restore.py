"""The one place where a kubelet is brought to the state that its checkpoints and its pods describe.

The simulation, the fleet and the checkpoint doctor all start their kubelets here.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import msgspec

from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.checkpoint.store import Store
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.kubelet import Kubelet
from kubeallot.kubelet.metrics import Metrics
from kubeallot.kubelet.runtime import Runtime
from kubeallot.topology.machine import Machine, PluginDevices

if TYPE_CHECKING:
    from kubeallot.topology.managers import ResourceManagers


class NodeSetup(msgspec.Struct, frozen=True):
    """What a kubelet is started with. Without a machine it assigns no CPUs, memory or devices."""

    node: Node
    config: KubeletConfig
    release: Release
    machine: Machine | None = None
    devices: PluginDevices | None = None


def restore_kubelet(
    setup: NodeSetup,
    store: Store,
    runtime: Runtime,
    hooks: Hooks,
    pods: Sequence[Pod],
    *,
    managers: ResourceManagers | None = None,
    metrics: Metrics | None = None,
    is_restart: bool = False,
    deleted_uids: Collection[str] = (),
    on_pod_error: Callable[[Exception], None] | None = None,
) -> Kubelet:
    """Return a kubelet that carries on where a running one stands. It decides nothing until it is driven.

    Checkpoints in `store` stand above the pods' status. With `is_restart` it is a kubelet that has just
    started, which admits all its pods again and may reject some. `deleted_uids` are pods that the store
    still mentions although they are gone. With `on_pod_error`, a pod that cannot be restored is reported
    there and left out, so that it stops no other.
    """
    kubelet = Kubelet(
        setup.node,
        setup.config,
        setup.release,
        runtime,
        store=store,
        hooks=hooks,
        managers=managers,
        metrics=metrics,
        sources_ready=not is_restart,
    )
    if deleted_uids:
        kubelet.remove_pods(deleted_uids)
    if is_restart:
        kubelet.add_pods(pods)
        kubelet.mark_sources_ready()
    elif on_pod_error is None:
        kubelet.resume_pods(pods)
    else:
        for pod in pods:
            try:
                kubelet.resume_pods([pod])
            except Exception as error:
                on_pod_error(error)
    return kubelet
