"""A simulated node's pods and events, in the form in which the lab records a real one's."""

from typing import Any

from kubeallot.answers.assignments import assignments_view
from kubeallot.api.codec import to_plain
from kubeallot.api.meta import Condition
from kubeallot.api.pod import NO_RESOURCES, RESIZE_IN_PROGRESS, ContainerStatus, Pod
from kubeallot.kubelet.event_client import EventClient
from kubeallot.kubelet.events import KILLING
from kubeallot.simulation.node import SimulatedNode
from kubeallot.topology.machine import Assignments

Plain = dict[str, Any]


class NodeRecorder:
    def __init__(self, node: SimulatedNode) -> None:
        self._node = node
        self._events_read = 0
        self._kubelet = node.manager
        self._starts: dict[str, int] = {}
        self.client = EventClient()

    def observe(self) -> Plain:
        """Every pod, and the events since the last call."""
        pods = sorted(self._node.pods.values(), key=lambda pod: pod.name)
        observed: Plain = {"pods": {pod.name: self._pod(pod) for pod in pods}, "events": self._new_events()}
        return {**observed, "stuck": True} if any(map(_never_settles, pods)) else observed

    def _pod(self, pod: Pod) -> Plain:
        status = pod.status
        view: Plain = _present(phase=status.phase, reason=status.reason, message=status.message)
        if status.phase != "Running":
            return view
        pins = self._node.manager.pins(pod.uid)
        running = [each for each in status.all_container_statuses if each.state.running]
        return view | {
            "qosClass": status.qos_class,
            "generation": pod.metadata.generation,
            "conditions": [_condition(each) for each in status.conditions],
            "containers": {
                each.name: _container(each, pins.get(each.name, Assignments())) for each in running
            },
        }

    def _new_events(self) -> list[Plain]:
        node, fresh = self._node, []
        if node.manager is not self._kubelet:
            self._kubelet, self.client = node.manager, EventClient()
        self.client.dropped.clear()
        for uid, pod in node.pods.items():
            starts = sum(each.restart_count + 1 for each in pod.status.all_container_statuses)
            self.client.containers_started(uid, starts - self._starts.get(uid, 0), node.now)
            self._starts[uid] = starts
        for event in node.events[self._events_read :]:
            message = self.client.send(event, node.now)
            if message and event.reason != KILLING:
                fresh.append(
                    {"pod": event.pod.name, "type": event.type, "reason": event.reason, "message": message}
                )
        self._events_read = len(node.events)
        return sorted(fresh, key=lambda event: event["pod"])


def _container(status: ContainerStatus, pins: Assignments) -> Plain:
    return {
        "allocatedResources": to_plain(status.allocated_resources),
        "resources": to_plain(status.resources or NO_RESOURCES),
        "restartCount": status.restart_count,
        **assignments_view(pins),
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
