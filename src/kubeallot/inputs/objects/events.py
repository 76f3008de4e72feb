"""Events, which the API serves in two shapes. A Snapshot keeps all of them in the shape of core v1."""

from typing import Any

from kubeallot.api import kinds

# The field of core v1 for each field of events.k8s.io that has another name.
_CORE_NAMES = {
    "regarding": "involvedObject",
    "note": "message",
    "reportingController": "reportingComponent",
    "deprecatedSource": "source",
    "deprecatedCount": "count",
    "deprecatedFirstTimestamp": "firstTimestamp",
    "deprecatedLastTimestamp": "lastTimestamp",
}
# These are worth reading whatever their type. The scheduler's Preempted, for one, is Normal.
DISRUPTION_REASONS = ("Preempted", "Preempting", "Evicted")
_SUBJECTS = {"Pod", "Node", "PersistentVolumeClaim", "ResourceClaim"} | {
    each.name for each in kinds.WORKLOADS
}


def as_core_event(plain: dict[str, Any]) -> dict[str, Any]:
    """Also leave out nulls and managedFields, so that an event read in both shapes is one object."""
    event = {_CORE_NAMES.get(key, key): value for key, value in plain.items() if value is not None}
    metadata = {key: value for key, value in plain["metadata"].items() if key != "managedFields"}
    return event | {"apiVersion": kinds.EVENT.api_version, "metadata": metadata}


def explains_trouble(event: dict[str, Any]) -> bool:
    """Say whether the event is a warning or a disruption, about a pod, a workload, a claim or a node."""
    subject = event.get("involvedObject")
    is_trouble = event.get("type") == "Warning" or event.get("reason") in DISRUPTION_REASONS
    return is_trouble and isinstance(subject, dict) and subject.get("kind") in _SUBJECTS
