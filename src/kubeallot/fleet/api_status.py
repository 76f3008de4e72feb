"""A pod's status as the API holds it: the engine's, plus readiness, times, identifiers and an address.

Whatever must stay the same from one status to the next is taken from the one before, so a restarted
fleet carries on from what the API shows.
"""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import Model
from kubeallot.api.pod import (
    ENDED_PHASES,
    POD_SCHEDULED,
    RESIZE_IN_PROGRESS,
    RESIZE_PENDING,
    Container,
    ContainerState,
    ContainerStatus,
    Pod,
    PodStatus,
    ResourceList,
    Resources,
    StateDetail,
)
from kubeallot.fleet.node_object import RUNTIME_NAME

_RESIZE_CONDITIONS = (RESIZE_PENDING, RESIZE_IN_PROGRESS)
_NO_STATE = ContainerState()


class ApiCondition(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """Conditions are merged field by field, so one that is unset is written as null."""

    type: str
    status: str = ""
    reason: str | None = None
    message: str | None = None
    observed_generation: int | None = None
    last_transition_time: str | None = None
    last_probe_time: str | None = None


class ApiContainer(Model, frozen=True):
    name: str
    state: ContainerState = _NO_STATE
    last_state: ContainerState = _NO_STATE
    ready: bool = False
    started: bool | None = None
    restart_count: int = 0
    image: str = ""
    image_id: str = msgspec.field(default="", name="imageID")
    container_id: str = msgspec.field(default="", name="containerID")
    allocated_resources: ResourceList = {}
    resources: Resources | None = None


class ApiStatus(Model, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    start_time: str | None = None
    pod_ip: str = msgspec.field(default="", name="podIP")
    conditions: tuple[ApiCondition, ...] = ()
    init_container_statuses: tuple[ApiContainer, ...] = ()
    container_statuses: tuple[ApiContainer, ...] = ()
    allocated_resources: ResourceList = {}
    resources: Resources | None = None

    def container(self, name: str) -> ApiContainer | None:
        listed = self.container_statuses + self.init_container_statuses
        return next((each for each in listed if each.name == name), None)

    def matches(self, other: "ApiStatus") -> bool:
        """Say whether writing `other` would change nothing. Other controllers' conditions are ignored."""
        kept = {each.type for each in other.conditions}.union(_RESIZE_CONDITIONS)
        return (
            self.observed_generation == other.observed_generation
            and replace(self, conditions=other.conditions) == other
            and {each for each in self.conditions if each.type in kept} == set(other.conditions)
        )


class StatusBuilder:
    """Builds the API form of one status that the kubelet has given to a pod."""

    def __init__(
        self, pod: Pod, status: PodStatus, before: ApiStatus, now: str, unready: Collection[str] = ()
    ) -> None:
        """`unready` names the containers that run and are not Ready yet."""
        self._unready = unready
        self._pod = pod
        self._status = status
        self._before = before
        self._now = now

    def build(
        self, address: str, readiness_gates: tuple[str, ...], exit_codes: Mapping[str, int]
    ) -> ApiStatus:
        """`exit_codes` has what each container's last instance ended with, where that was not 0."""
        spec, status = self._pod.spec, self._status
        init_containers = tuple(
            self._container(container, each, exit_codes, runs_once=not container.is_sidecar)
            for container, each in zip(spec.init_containers, status.init_container_statuses, strict=False)
        )
        containers = tuple(
            self._container(container, each, exit_codes, runs_once=False)
            for container, each in zip(spec.containers, status.container_statuses, strict=False)
        )
        # A rejected pod has no containers, and gets neither conditions nor an address.
        conditions = self._conditions(init_containers + containers, readiness_gates) if containers else ()
        return ApiStatus(
            status.phase,
            status.reason,
            status.message,
            status.observed_generation,
            self._before.start_time or self._now,
            address if containers else "",
            conditions,
            init_containers,
            containers,
            status.allocated_resources,
            status.resources,
        )

    def _container(
        self, container: Container, status: ContainerStatus, exit_codes: Mapping[str, int], *, runs_once: bool
    ) -> ApiContainer:
        name, state, now = status.name, status.state, self._now
        before = self._before.container(name)
        if before and before.restart_count == status.restart_count:
            was, last_state = before.state, before.last_state
        else:
            was, last_state = _NO_STATE, self._ending(before, exit_codes.get(name, 0), status.restart_count)
        earlier = was.running or was.terminated
        started_at = earlier.started_at if earlier else now
        if state.running:
            state = was if was.running else ContainerState(running=StateDetail(started_at=started_at))
        elif ending := state.terminated:
            finished_at = was.terminated.finished_at if was.terminated else now
            state = ContainerState(terminated=replace(ending, started_at=started_at, finished_at=finished_at))
        identifier = f"{RUNTIME_NAME}://{self._pod.uid}-{name}-{status.restart_count}"
        has_completed = runs_once and state.terminated and not state.terminated.exit_code
        return ApiContainer(
            name=name,
            state=state,
            last_state=last_state,
            ready=bool((state.running and name not in self._unready) or has_completed),
            started=bool(state.running),
            restart_count=status.restart_count,
            image=container.image,
            image_id="" if state.waiting else container.image,
            container_id="" if state.waiting else identifier,
            allocated_resources=status.allocated_resources,
            resources=status.resources,
        )

    def _ending(self, before: ApiContainer | None, exit_code: int, restart_count: int) -> ContainerState:
        """The state of the instance that has just been replaced."""
        if not restart_count:
            return _NO_STATE
        if before and before.state.terminated:
            return before.state
        started_at = before.state.running.started_at if before and before.state.running else self._now
        reason = "Error" if exit_code else "Completed"
        return ContainerState(terminated=StateDetail(reason, exit_code, started_at, self._now))

    def _conditions(
        self, containers: tuple[ApiContainer, ...], gates: tuple[str, ...]
    ) -> tuple[ApiCondition, ...]:
        status, now = self._status, self._now
        before = {each.type: each for each in self._before.conditions}

        def condition(kind: str, holds: bool, reason: str = "", message: str = "") -> ApiCondition:
            value, old = "True" if holds else "False", before.get(kind)
            since = old.last_transition_time if old and old.status == value else now
            return ApiCondition(
                kind, value, reason or None, message or None, status.observed_generation or None, since
            )

        unready = self._why_unready(containers)
        gated = unready or self._why_gated(gates)
        completed = "PodCompleted" if status.phase == "Succeeded" else ""
        return (
            *self._resize_conditions(before),
            condition("PodReadyToStartContainers", status.phase == "Running"),
            condition("Initialized", True, completed),
            condition("Ready", not gated, *gated),
            condition("ContainersReady", not unready, *unready),
            condition(POD_SCHEDULED, True),
        )

    def _resize_conditions(self, before: dict[str, ApiCondition]) -> list[ApiCondition]:
        conditions = []
        for each in self._status.conditions:
            generation, old = each.observed_generation or None, before.get(each.type)
            new = ApiCondition(
                each.type,
                each.status,
                each.reason or None,
                each.message or None,
                generation,
                each.last_transition_time,
            )
            is_same = old and replace(old, last_probe_time=None) == new
            conditions.append(old if old and is_same else replace(new, last_probe_time=self._now))
        return conditions

    def _why_unready(self, containers: tuple[ApiContainer, ...]) -> tuple[str, ...]:
        """Return the reason and message of the ContainersReady condition, or nothing if it is true."""
        if self._status.phase in ENDED_PHASES:
            return ("PodCompleted" if self._status.phase == "Succeeded" else "PodFailed",)
        if names := [each.name for each in containers if not each.ready]:
            return "ContainersNotReady", f"containers with unready status: [{' '.join(names)}]"
        return ()

    def _why_gated(self, gates: tuple[str, ...]) -> tuple[str, ...]:
        faults = []
        for gate in gates:
            if (found := self._pod.status.condition(gate)) is None:
                faults.append(f'corresponding condition of pod readiness gate "{gate}" does not exist.')
            elif found.status != "True":
                faults.append(f'the status of pod readiness gate "{gate}" is not "True", but {found.status}')
        return ("ReadinessGatesNotReady", ", ".join(faults)) if faults else ()


def status_patch(status: ApiStatus) -> dict[str, Any]:
    """Return a strategic merge patch that results in this status, whatever we wrote before."""
    present = [each.type for each in status.conditions]
    cleared = [{"type": kind, "$patch": "delete"} for kind in _RESIZE_CONDITIONS if kind not in present]
    patch: dict[str, Any] = {
        "phase": status.phase,
        "reason": status.reason or None,
        "message": status.message or None,
        "observedGeneration": status.observed_generation or None,
        "startTime": status.start_time,
    }
    # The API server would store a deletion as a condition, were there no list to merge it into.
    if status.conditions:
        patch["conditions"] = [*status.conditions, *cleared]
    if status.container_statuses:
        patch["initContainerStatuses"] = status.init_container_statuses
        patch["containerStatuses"] = status.container_statuses
    if status.pod_ip:
        patch |= {"podIP": status.pod_ip, "podIPs": [{"ip": status.pod_ip}]}
    if status.resources:
        patch |= {"allocatedResources": status.allocated_resources, "resources": status.resources}
    return patch
