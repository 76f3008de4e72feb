"""A simulated node's pods and events, in the form in which the lab records a real one's."""

from collections.abc import Iterator
from typing import Any

import msgspec

from kubeallot.answers.assignments import assignments_view
from kubeallot.answers.warnings import lost_event_warnings, step_warnings
from kubeallot.api.codec import to_plain
from kubeallot.api.meta import Condition
from kubeallot.api.pod import NO_RESOURCES, RESIZE_IN_PROGRESS, ContainerStatus, Pod
from kubeallot.kubelet.event_client import EventClient
from kubeallot.kubelet.events import KILLING, Event
from kubeallot.simulation.node import SimulatedNode
from kubeallot.topology.machine import Assignments

Plain = dict[str, Any]


class PlayedStep(msgspec.Struct):
    error: str | None
    # By name, in order: the pods that look different after the step. None stands for one that is gone.
    changed: dict[str, Plain | None]
    events: list[Plain]
    # Whether any pod has a resize that stays in progress without an error.
    is_stuck: bool
    warnings: list[str]

    def with_pods(self, pods: object) -> Plain:
        """Return the step as the JSON has it. `pods` holds every pod, not only those that changed."""
        stuck = {"stuck": True} if self.is_stuck else {}
        return {"error": self.error, "pods": pods, "events": self.events, **stuck, "warnings": self.warnings}


class NodeRecorder:
    """It looks only at the pods that the node reports as changed, so a step costs what it changes."""

    def __init__(self, node: SimulatedNode) -> None:
        self._node = node
        self._events_read = 0
        self._kubelet = node.manager
        self._client = EventClient()
        # These are by UID, and as of the last step.
        self._pods: dict[str, Pod] = {}
        self._views: dict[str, Plain] = {}
        self._starts: dict[str, int] = {}
        self._stuck: set[str] = set()

    def observe(self, error: str | None) -> PlayedStep:
        """Return what has happened since the last call."""
        node, touched = self._node, self._touched()
        events = node.events[self._events_read :]
        self._events_read = len(node.events)
        warnings = step_warnings(node, {uid: self._pods.get(uid) for uid in touched}, events)
        changed = dict(sorted(self._changes(touched), key=lambda each: each[0]))
        recorded = self._recorded(events)
        warnings += lost_event_warnings(self._client.dropped)
        return PlayedStep(error, changed, recorded, bool(self._stuck), warnings)

    def _touched(self) -> list[str]:
        """Return UIDs, oldest pod first. A restarted kubelet may have given any pod other assignments."""
        node = self._node
        touched = set(node.changed)
        node.changed.clear()
        if node.manager is not self._kubelet:
            self._kubelet, self._client = node.manager, EventClient()
            touched |= node.pods.keys()
        return sorted(touched)

    def _changes(self, touched: list[str]) -> Iterator[tuple[str, Plain | None]]:
        for uid in touched:
            pod = self._node.pods.get(uid)
            self._stuck.discard(uid)
            if pod is None:
                del self._views[uid], self._starts[uid]
                yield self._pods.pop(uid).name, None
                continue
            starts = sum(each.restart_count + 1 for each in pod.status.all_container_statuses)
            self._client.containers_started(uid, starts - self._starts.get(uid, 0), self._node.now)
            self._pods[uid], self._starts[uid] = pod, starts
            if _never_settles(pod):
                self._stuck.add(uid)
            if (view := self._pod(pod)) != self._views.get(uid):
                self._views[uid] = view
                yield pod.name, view

    def _pod(self, pod: Pod) -> Plain:
        status = pod.status
        view: Plain = _present(phase=status.phase, reason=status.reason, message=status.message)
        if status.phase != "Running":
            return view
        assignments = self._node.manager.assignments(pod.uid)
        running = [each for each in status.all_container_statuses if each.state.running]
        return view | {
            "qosClass": status.qos_class,
            "generation": pod.metadata.generation,
            "conditions": [_condition(each) for each in status.conditions],
            "containers": {
                each.name: _container(each, assignments.get(each.name, Assignments())) for each in running
            },
        }

    def _recorded(self, events: list[Event]) -> list[Plain]:
        """Return the events that reach the API server as new objects."""
        self._client.dropped.clear()
        fresh = []
        for event in events:
            message = self._client.send(event, self._node.now)
            if message and event.reason != KILLING:
                fresh.append(
                    {"pod": event.pod.name, "type": event.type, "reason": event.reason, "message": message}
                )
        return sorted(fresh, key=lambda event: event["pod"])


def _container(status: ContainerStatus, assignments: Assignments) -> Plain:
    return {
        "allocatedResources": to_plain(status.allocated_resources),
        "resources": to_plain(status.resources or NO_RESOURCES),
        "restartCount": status.restart_count,
        **assignments_view(assignments),
    }


def _condition(condition: Condition) -> Plain:
    return _present(
        type=condition.type,
        reason=condition.reason,
        message=condition.message,
        observedGeneration=condition.observed_generation,
    )


def _never_settles(pod: Pod) -> bool:
    in_progress = pod.status.condition(RESIZE_IN_PROGRESS)
    return pod.status.phase == "Running" and in_progress is not None and not in_progress.reason


def _present(**fields: object) -> Plain:
    return {name: value for name, value in fields.items() if value}
