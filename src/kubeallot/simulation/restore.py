"""Brings a node's engine to where a snapshot shows its kubelet to be."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.meta import parse_time
from kubeallot.api.pod import MIRROR_ANNOTATION, RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod
from kubeallot.checkpoint.states import (
    ActuatedState,
    AllocatedState,
    CpuState,
    DeviceState,
    MemoryState,
    State,
)
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.kubelet.actuation import BELOW_USAGE
from kubeallot.kubelet.feasibility import with_setting_behind
from kubeallot.kubelet.recovery import least_usage
from kubeallot.simulation.node import NodeSetup, SimulatedNode
from kubeallot.simulation.snapshot import NodeFiles

T = TypeVar("T")

_DEFAULT_CONFIG = KubeletConfig()


def known_config(files: NodeFiles, pods: Sequence[Pod] = ()) -> KubeletConfig:
    """The kubelet's configuration, or else the defaults with what its conditions and checkpoints show."""
    if files.config:
        return files.config
    config = _DEFAULT_CONFIG
    for pod in pods:
        if pending := pod.status.condition(RESIZE_PENDING):
            config = with_setting_behind(config, pending.message)
    for state in files.states:
        if isinstance(state, CpuState):
            config = replace(config, cpu_manager_policy=state.policy)
        elif isinstance(state, MemoryState):
            config = replace(config, memory_manager_policy=state.policy)
    return config


def restore_node(setup: NodeSetup, files: NodeFiles, pods: Sequence[Pod]) -> SimulatedNode:
    """Checkpoints stand above pod status. Resizes in flight stay where they are until a pod is synced."""
    resizing = [pod for pod in pods if pod.status.is_resizing]
    # The clock starts after every wait began, so that a new resize is the youngest in the queue.
    waits = [each for pod in resizing if (each := pod.status.condition(RESIZE_PENDING))]
    now = max((parse_time(each.last_transition_time) for each in waits), default=0.0) + 1
    node = SimulatedNode(setup, MemoryStore(under_api_uids(files.states, pods)), now, is_running=True)
    node.resume(pods)
    for uid, used in files.memory_usage.items():
        node.runtime.conduct(uid).memory_usage = dict(used)
    for pod in resizing:
        _keep_failing(node, pod, files)
    return node


def _keep_failing(node: SimulatedNode, pod: Pod, files: NodeFiles) -> None:
    """What made a resize fail is taken to hold still, unless measured usage says otherwise."""
    in_progress = pod.status.condition(RESIZE_IN_PROGRESS)
    if in_progress is None or not in_progress.message:
        return
    conduct = node.runtime.conduct(pod.uid)
    if not in_progress.message.startswith(BELOW_USAGE):
        conduct.update_error = in_progress.message
        return
    for name, least in least_usage(pod).items():
        if files.usage_is_lower_bound or name not in conduct.memory_usage:
            conduct.memory_usage[name] = max(least, conduct.memory_usage.get(name, 0))


def under_api_uids(states: Sequence[State], pods: Sequence[Pod]) -> Sequence[State]:
    """The kubelet files a static pod under a UID of its own, which its mirror pod's annotation holds."""
    if not states:
        return states
    uids = {pod.metadata.annotations[MIRROR_ANNOTATION]: pod.uid for pod in pods if pod.is_mirror}
    return [_refiled(state, uids) for state in states] if uids else states


def _refiled(state: State, uids: Mapping[str, str]) -> State:
    def rekeyed(entries: dict[str, T]) -> dict[str, T]:
        return {uids.get(uid, uid): entry for uid, entry in entries.items()}

    if isinstance(state, AllocatedState | ActuatedState):
        return replace(state, pods=rekeyed(state.pods))
    if isinstance(state, DeviceState):
        held = (replace(each, pod_uid=uids.get(each.pod_uid, each.pod_uid)) for each in state.assignments)
        return replace(state, assignments=tuple(held))
    if isinstance(state, CpuState):
        return replace(state, assignments=rekeyed(state.assignments))
    return replace(state, assignments=rekeyed(state.assignments))
