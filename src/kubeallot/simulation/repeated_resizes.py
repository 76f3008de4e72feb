"""A shortcut for many resizes of running pods. It skips the container runtime, which is most of their cost.

The kubelet's admission still judges every pod, and so does the API server wherever a node or a quota has a
say. What follows admission depends on which values change and on the kubelet's configuration, but not on
ordinary amounts. One full run therefore serves as the precedent for all resizes that share those.
"""

from collections.abc import Hashable

import msgspec

from kubeallot.api.errors import Refusal
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import CPU, MEMORY, Container, ContainerStatus, Pod, PodStatus, ResourceList
from kubeallot.api.quantity import ZERO
from kubeallot.kubelet.actuation import limit_falls
from kubeallot.kubelet.admission import may_get_assignments
from kubeallot.simulation.resizes import ResizeOutcome, Sizes, Verdict
from kubeallot.simulation.restore import NodeSetup
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.state import ClusterState

# A cluster has a few pools of nodes. Beyond that, comparing configurations would cost what it saves.
_MOST_SETUPS = 8
_USUAL_PERIOD = KubeletConfig().cpu_cfs_quota_period


class _Precedent(msgspec.Struct, frozen=True, gc=False):
    setup: NodeSetup
    restarts: tuple[str, ...]


class PreparedResize(msgspec.Struct, frozen=True, gc=False):
    """What holds for every replica that goes from one size to another."""

    sizes: Sizes
    # One of the replicas, with the new sizes in its spec and its status.
    done: Pod
    lowers_memory_limit: bool
    precedents: list[_Precedent]
    # A status can go on showing a memory request that was set to zero, and then differs from `done`.
    zeroes_memory_request: bool


class RepeatedResizes:
    def __init__(self) -> None:
        self._precedents: dict[Hashable, list[_Precedent]] = {}

    def prepare(self, pod: Pod, sizes: Sizes, resized: Pod) -> PreparedResize:
        """`pod` must be at rest, and `resized` is what the API server makes of it."""
        spec, lowers, is_ordinary = pod.spec, False, True
        pattern: list[Hashable] = [spec.restart_policy, len(spec.containers)]
        for container, after in zip(spec.all_containers, resized.spec.all_containers, strict=True):
            old, new = container.resources, after.resources
            changes = _changes(old.requests, new.requests), _changes(old.limits, new.limits)
            pattern += container.name, container.restart_policy, container.resize_policy, changes
            is_ordinary = is_ordinary and None not in changes
            if new is not old:
                lowers |= limit_falls(old.limits.get(MEMORY, ZERO).value, new.limits.get(MEMORY, ZERO).value)
        # A resize with an odd amount is like no other.
        precedents = self._precedents.setdefault(tuple(pattern), []) if is_ordinary else []
        zeroes = not is_ordinary and any(
            each.resources.requests.get(MEMORY) == ZERO for each in resized.spec.all_containers
        )
        return PreparedResize(sizes, _with_sizes_in_status(resized), lowers, precedents, zeroes)

    def complete(
        self, state: ClusterState, pod: Pod, resize: PreparedResize, *, is_known_valid: bool
    ) -> ResizeOutcome | None:
        """Carry out the resize of a pod at rest if it completes at once, and return its outcome.

        None means that nothing was changed, and that the resize has to be sent the long way.
        `is_known_valid` promises that the API server accepts it, and that no quota of the pod can run out.
        """
        node = state.node(pod.spec.node_name)
        if _has_facts_of_its_own(pod, resize, node):
            return None
        setup = node.setup
        for precedent in resize.precedents:
            known = precedent.setup
            if known.release is setup.release and (
                known.config is setup.config or known.config == setup.config
            ):
                break
        else:
            if len(resize.precedents) >= _MOST_SETUPS:
                return None
            outcome = state.resizes.dry_run(pod, resize.sizes)
            if outcome.verdict is not Verdict.ACCEPTED:
                return None
            resize.precedents.append(precedent := _Precedent(setup, outcome.restarts))
        if not is_known_valid and isinstance(state.resizes.validate(pod, resize.sizes), Refusal):
            return None
        return state.resizes.repeat(pod, resize.done, precedent.restarts, charges=not is_known_valid)


def is_at_rest(pod: Pod) -> bool:
    """Say whether it is an ordinary pod that runs at the size of its spec, as far as its status shows."""
    spec, status = pod.spec, pod.status
    if status.phase != "Running" or not spec.node_name or spec.resources or pod.is_mirror:
        return False
    shown = {}
    for each in status.all_container_statuses:
        shown[each.name] = each
    # A pod that was written by hand may have no container statuses at all.
    for container in spec.lasting_containers if shown else ():
        own, size = shown.get(container.name), container.resources
        if not (own and own.state.running and own.resources == size):
            return False
        if own.allocated_resources and own.allocated_resources != size.requests:
            return False
    for each in status.init_container_statuses:
        if not (each.state.terminated or each.state.running):
            return False
    return not status.is_resizing


def _has_facts_of_its_own(pod: Pod, resize: PreparedResize, node: RestoredNode) -> bool:
    """Checkpoints, assignments and a measured memory usage can each make a replica differ from the others."""
    files = node.files
    if resize.zeroes_memory_request:
        return True
    if (node.managers or files.devices) and may_get_assignments(pod):
        return True
    if files.states and not _agrees_with_checkpoints(pod, node):
        return True
    # Under other CFS settings, a status may show another CPU limit than the spec's.
    config = files.config
    if config and not (config.cpu_cfs_quota and config.cpu_cfs_quota_period == _USUAL_PERIOD):
        return True
    return resize.lowers_memory_limit and pod.metadata.uid in files.memory_usage


def _agrees_with_checkpoints(pod: Pod, node: RestoredNode) -> bool:
    actuated = node.manager.actuated(pod.metadata.uid).containers
    return node.manager.as_allocated(pod) is pod and (
        not actuated or all(actuated.get(each.name) == each.resources for each in pod.spec.lasting_containers)
    )


def _changes(old: ResourceList, new: ResourceList) -> tuple[bool, bool] | None:
    """Return whether CPU and memory change, or None if an amount is not an ordinary one.

    To a runtime, zero is no value at all, and a fraction of a millicore or of a byte cannot be set.
    """
    for amounts in (old,) if new is old else (old, new):
        for resource, amount in amounts.items():
            if amount.milli <= 0 or amount.decimals > (3 if resource == CPU else 0):
                return None
    cpu, memory = old.get(CPU, ZERO).nano, old.get(MEMORY, ZERO).nano
    return cpu != new.get(CPU, ZERO).nano, memory != new.get(MEMORY, ZERO).nano


def _with_sizes_in_status(pod: Pod) -> Pod:
    spec, status = pod.spec, pod.status
    shown = PodStatus(
        status.phase,
        qos_class=status.qos_class,
        conditions=status.conditions,
        init_container_statuses=_showing(status.init_container_statuses, spec.init_containers),
        container_statuses=_showing(status.container_statuses, spec.containers),
    )
    return Pod(pod.metadata, pod.spec, shown)


def _showing(
    statuses: tuple[ContainerStatus, ...], containers: tuple[Container, ...]
) -> tuple[ContainerStatus, ...]:
    shown = []
    for each in statuses:
        for container in containers:
            if container.name == each.name:
                size = container.resources
                shown.append(ContainerStatus(each.name, each.state, each.restart_count, size.requests, size))
    return tuple(shown)
