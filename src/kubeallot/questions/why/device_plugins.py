"""Tells apart the causes of an UnexpectedAdmissionError about a device plugin's resource.

The kubelet uses the same few messages for all of them, so the node's status has to decide.
"""

import re
from typing import NamedTuple

from kubeallot.answers.words import counted, listing
from kubeallot.api.meta import parse_time
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.checkpoint.states import DeviceState
from kubeallot.kubelet.node_info import demand
from kubeallot.questions.device_health import unhealthy_text
from kubeallot.questions.records import has_run
from kubeallot.questions.why import next_steps
from kubeallot.questions.why.evidence import Evidence
from kubeallot.questions.why.results import Finding, NextStep
from kubeallot.simulation.unhealthy_devices import unhealthy_devices
from kubeallot.simulation.unknowns import plugin_resources, state_of

UNHEALTHY = "UnhealthyDevices"
NOT_REGISTERED = "PluginNotRegistered"
PLUGIN_ERROR = "PluginError"
STALE = "StaleDeviceAllocation"
IN_USE = "DevicesInUse"

_TOO_FEW = re.compile(r"devices unavailable for (\S+)\. Requested: ?([0-9]{1,9}), Available: ?([0-9]{1,9})")
_NONE_HEALTHY = re.compile(
    r"(?:cannot allocate unhealthy devices|cannot allocate unregistered device|unknown Device Plugin"
    r"|for a registered resource:) ([^\s,]+)"
)
_FROM_PLUGIN = re.compile(r"Allocate failed due to .*(?:rpc error|rpc failed|in allocation response)")


class DeviceFailure(NamedTuple):
    """What the kubelet's message says. The resource is empty if the plugin's own error does not name it."""

    resource: str = ""
    # Both are 0 unless the kubelet had healthy devices and found too few of them free.
    requested: int = 0
    available: int = 0

    @staticmethod
    def of(message: str) -> "DeviceFailure | None":
        if _FROM_PLUGIN.search(message):
            return DeviceFailure()
        if found := _TOO_FEW.search(message):
            return DeviceFailure(found[1], int(found[2]), int(found[3]))
        return DeviceFailure(found[1]) if (found := _NONE_HEALTHY.search(message)) else None


def explain_device_failure(evidence: Evidence, pod: Pod, failure: DeviceFailure, finding: Finding) -> None:
    """`finding` holds the outcome of the replay. This replaces its cause and its explanation."""
    node = evidence.snapshot.nodes.get(pod.spec.node_name)
    if not failure.resource:
        _plugin_error(pod, finding)
    elif node is None:
        _without_node(failure, finding)
    elif _is_explained_by_health(node, failure, finding):
        finding.cause, finding.explanation = UNHEALTHY, unhealthy_text(node, failure.resource)
        finding.next_steps.append(plugin_log(node.name))
        if failure.requested:
            finding.explanation += f" {_holders(evidence, node, failure.resource)[1]}"
    elif failure.requested:
        _too_few(evidence, node, failure, finding)
    else:
        _not_registered(evidence, pod, node, failure.resource, finding)


def plugin_log(node: str) -> NextStep:
    text = "Find the device plugin's pod on the node, and read its log."
    return next_steps.kubectl(
        text, "get", "pods", "-A", "-o", "wide", f"--field-selector=spec.nodeName={node}"
    )


def _is_explained_by_health(node: Node, failure: DeviceFailure, finding: Finding) -> bool:
    """If no device was healthy then and some are now, the ones that are still missing were not the cause."""
    if failure.resource not in unhealthy_devices(node):
        return False
    if failure.requested:
        return finding.reproduced is True
    return "no longer healthy" in finding.message or not node.status.allocatable[failure.resource].value


def _plugin_error(pod: Pod, finding: Finding) -> None:
    finding.cause, finding.reproduced = PLUGIN_ERROR, None
    finding.difference = "A device plugin's own answers are in no snapshot, so this cannot be replayed."
    finding.explanation = (
        f"The kubelet asked the device plugin for {listing(plugin_resources(pod)) or 'devices'}, and the "
        "plugin returned the error that the message quotes. The fault is in the plugin, its driver or the "
        "hardware. The scheduler does not learn of it, and may keep sending pods to this node."
    )
    node = pod.spec.node_name
    cordon = next_steps.kubectl("Keep new pods off the node until it is repaired.", "cordon", f"node/{node}")
    finding.next_steps = [plugin_log(node), cordon]


def _without_node(failure: DeviceFailure, finding: Finding) -> None:
    if failure.requested:
        finding.explanation = (
            f"The kubelet needed {failure.requested} {failure.resource} and had {failure.available} free. "
            "If the node's allocatable is below its capacity, devices are unhealthy. If the node's other "
            "pods request them all, they are in use. Otherwise the kubelet's record of allocated devices "
            "is stale."
        )
    else:
        finding.explanation = (
            f"The kubelet knew of no healthy {failure.resource} device. If the node's allocatable is below "
            "its capacity, devices are unhealthy. Otherwise the device plugin had not registered yet, "
            "which is usual just after a reboot."
        )
    text = "Compare the node's Capacity, Allocatable and Allocated resources."
    finding.next_steps.insert(0, next_steps.describe(text, "node", finding.node))


def _holders(evidence: Evidence, node: Node, resource: str) -> tuple[int, str]:
    """Return how many devices the node's active pods request, and a sentence that says so."""
    active = (pod for pod in evidence.cluster.pods_on(node.name) if not pod.has_ended)
    held = {pod.full_name: count for pod in active if (count := demand(pod).get(resource))}
    total = sum(held.values())
    return total, f"Other pods hold {total}: {listing(held, most=4)}." if held else "No other pod holds any."


def _too_few(evidence: Evidence, node: Node, failure: DeviceFailure, finding: Finding) -> None:
    resource, allocatable = failure.resource, node.status.allocatable.get(failure.resource)
    held, holders = _holders(evidence, node, resource)
    figures = f"Node {node.name} has {allocatable or 0} {resource} allocatable. {holders}"
    if allocatable is None or allocatable.value - held < failure.requested:
        finding.cause = IN_USE
        finding.explanation = (
            f"The pod needed {failure.requested}. {figures} The scheduler counts these too, so the pod "
            "named its node itself, or a pod that was being deleted still held its devices."
        )
        return
    finding.cause = STALE
    finding.explanation = (
        f"{figures} That leaves {allocatable.value - held}, yet the kubelet counted {failure.available} as "
        "free. Unless a pod that has gone since held them, the kubelet's record of allocated devices is "
        "stale. That happens when an earlier allocation fails halfway."
    )
    state = state_of(evidence.cluster.files(node.name).states, DeviceState) or DeviceState()
    active = {pod.uid for pod in evidence.cluster.pods_on(node.name) if not pod.has_ended}
    if left := {each.pod_uid for each in state.assignments if each.resource == resource} - active:
        finding.explanation += (
            f" Its checkpoint still lists devices for {counted(len(left), 'pod')} that ended."
        )
    if finding.reproduced is False:
        finding.difference = "The kubelet keeps that record in memory, where no snapshot shows it."
    text = "If new pods still fail on the node, restart its kubelet, which rebuilds that record."
    finding.next_steps = [NextStep(text=text, command="systemctl restart kubelet")]


def _not_registered(evidence: Evidence, pod: Pod, node: Node, resource: str, finding: Finding) -> None:
    finding.cause = NOT_REGISTERED
    allocatable = node.status.allocatable.get(resource)
    if allocatable is None or not allocatable.value:
        finding.explanation = (
            f"Node {node.name} has no capacity of {resource}, so its device plugin has not registered with "
            "the kubelet, or it finds no devices."
        )
        if not finding.reproduced:
            finding.reproduced = None
            finding.difference = "The node's status does not show what its kubelet remembers of the plugin."
        finding.next_steps = [plugin_log(node.name)]
        return
    finding.explanation = (
        f"The device plugin for {resource} had most likely not registered yet. After a reboot the kubelet "
        f"admits its pods again at once, without waiting for plugins.{_signs_of_reboot(evidence, pod, node)}"
    )
    if finding.reproduced is False:
        finding.difference = (
            f"The cluster has changed since: {node.name} now has {allocatable} {resource} allocatable."
        )
    finding.next_steps = []


def _signs_of_reboot(evidence: Evidence, pod: Pod, node: Node) -> str:
    reboots = [each for each in evidence.events.about("Node", node.metadata) if each.reason == "Rebooted"]
    created = parse_time(pod.metadata.creation_timestamp)
    ready = next((each.last_transition_time for each in node.status.conditions if each.type == "Ready"), None)
    if reboots:
        return f" The node reported a reboot{f' at {reboots[0].last_seen}' if reboots[0].last_seen else ''}."
    if created and parse_time(ready) > created:
        return f" The node's Ready condition last changed at {ready}, after the pod was created."
    return " The pod had been running before it was rejected." if has_run(pod) else ""
