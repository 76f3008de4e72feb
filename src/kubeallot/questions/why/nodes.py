"""Nodes that offer less than they should: with unhealthy devices, under pressure, or not Ready."""

from collections.abc import Iterator
from functools import partial

from kubeallot.api.meta import Condition
from kubeallot.api.node import Node
from kubeallot.kubelet.admission import pressures
from kubeallot.questions.device_health import unhealthy_text
from kubeallot.questions.records import Symptom
from kubeallot.questions.why import next_steps
from kubeallot.questions.why.cases import Severity
from kubeallot.questions.why.device_plugins import UNHEALTHY, plugin_log
from kubeallot.questions.why.events import latest_of_each_reason
from kubeallot.questions.why.evidence import Case, Evidence
from kubeallot.questions.why.results import Finding
from kubeallot.questions.why.scope import NODE, Scope
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.unhealthy_devices import unhealthy_devices

_NOT_READY = (
    "The scheduler sends no pods to a node that is not Ready, and its pods are evicted after a while."
)
_PRESSURE = "The kubelet evicts pods until the pressure ends, and few new pods are let onto the node."


def node_cases(evidence: Evidence, scope: Scope) -> Iterator[Case]:
    """Nodes with the same condition are one case, since a whole zone can fail at once."""
    by_condition: dict[tuple[str, str], list[tuple[Node, Condition]]] = {}
    for node in scope.nodes:
        for resource, count in unhealthy_devices(node).items():
            key = f"{Symptom.MISSING_DEVICES}::node/{node.name}:{resource}"
            yield Case((Severity.NODE, 0, -count), key, partial(_explain_devices, evidence, node, resource))
        present = pressures(node)
        for each in node.status.conditions:
            if each.type in present or (each.type == "Ready" and each.status != "True"):
                by_condition.setdefault((each.type, each.reason), []).append((node, each))
    for (kind, reason), found in by_condition.items():
        key = f"{Symptom.NODE_CONDITION}::nodes:{kind}:{reason}"
        yield Case((Severity.NODE, 0, -len(found)), key, partial(_explain_condition, evidence, found))


def _finding(evidence: Evidence, node: Node, symptom: Symptom) -> Finding:
    return Finding(
        symptom=symptom,
        kind=NODE,
        namespace="",
        pod=node.name,
        node=node.name,
        nodes=[node.name],
        verdict=Verdict.REJECTED,
        events=latest_of_each_reason(evidence.events.about(NODE, node.metadata)),
    )


def _explain_devices(evidence: Evidence, node: Node, resource: str, _: bool) -> Finding:
    finding = _finding(evidence, node, Symptom.MISSING_DEVICES)
    finding.cause, finding.explanation = UNHEALTHY, unhealthy_text(node, resource)
    finding.next_steps.append(plugin_log(node.name))
    return finding


def _explain_condition(evidence: Evidence, found: list[tuple[Node, Condition]], _: bool) -> Finding:
    node, condition = min(found, key=lambda each: each[0].name)
    finding = _finding(evidence, node, Symptom.NODE_CONDITION)
    finding.nodes = sorted(each.name for each, _ in found)
    finding.reason, finding.message = condition.reason, condition.message
    finding.since = condition.last_transition_time
    is_ready = condition.type == "Ready"
    finding.cause, finding.explanation = ("NotReady", _NOT_READY) if is_ready else (condition.type, _PRESSURE)
    finding.next_steps.append(next_steps.describe("See the node's conditions and Events.", "node", node.name))
    return finding
