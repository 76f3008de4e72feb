"""What a snapshot tells of a kubelet's configuration and checkpoints, directly or by inference."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import MIRROR_ANNOTATION, RESIZE_PENDING, Pod
from kubeallot.checkpoint.states import (
    ActuatedState,
    AllocatedState,
    CpuState,
    DeviceState,
    MemoryState,
    State,
)
from kubeallot.kubelet.feasibility import with_setting_behind
from kubeallot.kubelet.pods_at_rest import perhaps_resizing
from kubeallot.simulation.snapshot import NodeFiles

T = TypeVar("T")

_DEFAULT_CONFIG = KubeletConfig()


def known_config(files: NodeFiles, pods: Sequence[Pod] = ()) -> KubeletConfig:
    """Return the kubelet's configuration, or else the defaults with what conditions and checkpoints show."""
    if files.config:
        return files.config
    config = _DEFAULT_CONFIG
    for pod in perhaps_resizing(pods):
        if pending := pod.status.condition(RESIZE_PENDING):
            config = with_setting_behind(config, pending.message)
    for state in files.states:
        if isinstance(state, CpuState):
            config = replace(config, cpu_manager_policy=state.policy)
        elif isinstance(state, MemoryState):
            config = replace(config, memory_manager_policy=state.policy)
    return config


def knows_assignments(files: NodeFiles) -> bool:
    """Say whether the node assigns CPUs, memory or devices, and the files tell which the pods hold."""
    config, kinds = files.config, {type(state) for state in files.states}
    if config is None or files.machine is None:
        return False
    is_static = {
        CpuState: config.cpu_manager_policy == "static",
        MemoryState: config.memory_manager_policy == "Static",
    }
    needed = {kind for kind in is_static if is_static[kind]}
    return bool(needed or files.devices) and needed <= kinds


def without_records_of(files: NodeFiles, uid: str) -> NodeFiles:
    """Drop a deleted pod's sizes from the checkpoints, so that a new pod with its UID does not get them."""
    states = tuple(
        replace(state, pods={key: record for key, record in state.pods.items() if key != uid})
        if isinstance(state, AllocatedState | ActuatedState) and uid in state.pods
        else state
        for state in files.states
    )
    return replace(files, states=states)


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
