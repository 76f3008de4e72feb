"""What of an object may be saved. Everything is an allow-list, so that a new field stays out.

Pods, nodes and workloads are written from the typed objects, which have no environment, commands,
probes or references to secrets in the first place. Only their free text has to go.
"""

import re
from typing import Any

from msgspec.structs import replace

from kubeallot.api.affinity import Affinity, NodeAffinity, PodAffinity
from kubeallot.api.codec import to_plain
from kubeallot.api.documents import Document
from kubeallot.api.kinds import KINDS
from kubeallot.api.meta import Condition, Metadata
from kubeallot.api.node import Node
from kubeallot.api.pod import (
    DO_NOT_EVICT_ANNOTATIONS,
    MIRROR_ANNOTATION,
    POD_SCHEDULED,
    RESIZE_IN_PROGRESS,
    RESIZE_PENDING,
    SOURCE_ANNOTATION,
    Pod,
)
from kubeallot.api.storage import STORAGE_ANNOTATIONS
from kubeallot.api.workload import Workload
from kubeallot.controllers.template_changes import DIGESTS, template_digests
from kubeallot.inputs.annotations.fleet import PREFIX
from kubeallot.questions.resize.request import DEFAULT_CONTAINER_ANNOTATION

_ANNOTATIONS = {
    *DO_NOT_EVICT_ANNOTATIONS,
    MIRROR_ANNOTATION,
    SOURCE_ANNOTATION,
    DEFAULT_CONTAINER_ANNOTATION,
    "resource.kubernetes.io/pod-claim-name",
    "resource.kubernetes.io/extended-resource-claim",
    # These tell a workload's revisions apart, and the order in which a ReplicaSet deletes its pods.
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "controller.kubernetes.io/pod-deletion-cost",
    *STORAGE_ANNOTATIONS,
}
# Any controller may write other conditions, with any text.
_CONDITIONS_WITH_MESSAGE = (RESIZE_PENDING, RESIZE_IN_PROGRESS, POD_SCHEDULED)

_METADATA = "name namespace uid resourceVersion generation creationTimestamp deletionTimestamp labels"
_COMMON = (
    "apiVersion",
    "kind",
    "metadata.ownerReferences",
    *(f"metadata.{key}" for key in _METADATA.split()),
)
# Drivers' opaque parameters are in `config`, and what they report is in `status.devices`.
_FIELDS = {
    "LimitRange": ("spec.limits",),
    "ResourceQuota": ("spec.hard", "spec.scopes", "spec.scopeSelector", "status.hard", "status.used"),
    "Namespace": ("status.phase",),
    "PriorityClass": ("value", "globalDefault", "preemptionPolicy"),
    "RuntimeClass": ("handler", "overhead", "scheduling"),
    "DeviceClass": ("spec.selectors", "spec.extendedResourceName"),
    "ResourceSlice": (
        *("spec.driver", "spec.pool", "spec.devices", "spec.sharedCounters"),
        *("spec.nodeName", "spec.nodeSelector", "spec.allNodes", "spec.perDeviceNodeSelection"),
    ),
    "ResourceClaim": (
        *("spec.devices.requests", "spec.devices.constraints", "status.reservedFor"),
        *("status.allocation.devices.results", "status.allocation.nodeSelector"),
    ),
    "ResourceClaimTemplate": ("spec.spec.devices.requests", "spec.spec.devices.constraints"),
    "DeviceTaintRule": ("spec.deviceSelector", "spec.taint"),
    "NodeResourceTopology": ("attributes", "topologyPolicies", "zones"),
    "PersistentVolumeClaim": (
        *("spec.accessModes", "spec.resources", "spec.selector", "spec.storageClassName"),
        *("spec.volumeMode", "spec.volumeName", "spec.volumeAttributesClassName", "status.phase"),
    ),
    # Of a volume's source, only what identifies the disk is kept. Attributes and options may hold secrets.
    "PersistentVolume": (
        *("spec.accessModes", "spec.capacity", "spec.claimRef", "spec.nodeAffinity", "status.phase"),
        *("spec.storageClassName", "spec.volumeAttributesClassName", "spec.volumeMode"),
        *("spec.csi.driver", "spec.csi.volumeHandle", "spec.awsElasticBlockStore.volumeID"),
        *("spec.azureDisk.diskURI", "spec.cinder.volumeID", "spec.gcePersistentDisk.pdName"),
        "spec.portworxVolume.volumeID",
    ),
    "StorageClass": ("provisioner", "volumeBindingMode", "allowedTopologies"),
    "CSINode": ("spec.drivers",),
    "CSIDriver": ("spec.storageCapacity", "spec.preventPodSchedulingIfMissing"),
    "CSIStorageCapacity": ("storageClassName", "nodeTopology", "capacity", "maximumVolumeSize"),
    "VolumeAttachment": ("spec.attacher", "spec.nodeName", "spec.source.persistentVolumeName"),
    "Service": ("spec.selector",),
    "PodDisruptionBudget": (
        *("spec.selector", "spec.minAvailable", "spec.maxUnavailable", "spec.unhealthyPodEvictionPolicy"),
        *("status.disruptionsAllowed", "status.currentHealthy", "status.desiredHealthy"),
        *("status.expectedPods", "status.disruptedPods", "status.observedGeneration"),
    ),
    "HorizontalPodAutoscaler": (
        *("spec.scaleTargetRef", "spec.minReplicas", "spec.maxReplicas", "spec.metrics"),
        *("status.currentReplicas", "status.desiredReplicas", "status.currentMetrics"),
    ),
    "VerticalPodAutoscaler": (
        *("spec.targetRef", "spec.updatePolicy", "spec.resourcePolicy"),
        *("status.recommendation", "status.conditions"),
    ),
    "Event": (
        *("type", "reason", "count", "series", "firstTimestamp", "lastTimestamp", "eventTime"),
        *("involvedObject", "related", "source", "reportingComponent"),
    ),
}
# An event's message can quote a probe's output, a hook's command, a mount's options or a webhook's reply.
# It is saved only for the reasons whose text Kubernetes builds from names and amounts.
_REASONS_WITH_MESSAGE = re.compile(
    r"FailedScheduling|Preempted|Preempting|Evicted|EvictionThresholdMet|OutOf.+|Resize[A-Za-z]+"
    r"|TopologyAffinityError|SMTAlignmentError|UnexpectedAdmissionError|NodeAffinity|NodePorts"
    r"|PodLevelResourcesNotSupported|PodOS[A-Za-z]+|FailedNodeAllocatableEnforcement"
)
# A controller's FailedCreate quotes the API server. Only the refusals of these admission plugins are saved.
_POLICY_REFUSAL = re.compile(
    r"(?:\(combined from similar events\): )?"
    r"(?:Error creating: |create Pod \S+ in StatefulSet \S+ failed error: )?"
    r'pods "[^"]*" is forbidden: \[?'
    r"(?:(?:exceeded|failed) quota|m(?:ax|in)imum \S+ usage|\S+ max limit to request|no PriorityClass)",
    re.IGNORECASE,
)


def saved_node(node: Node) -> dict[str, Any]:
    status = replace(node.status, conditions=_conditions(node.status.conditions))
    return _object("Node", to_plain(replace(node, metadata=_metadata(node.metadata), status=status)))


def saved_pod(pod: Pod) -> dict[str, Any]:
    return _object("Pod", to_plain(_pod(pod)))


def saved_workload(workload: Workload) -> dict[str, Any]:
    settings, status = workload.settings, workload.status
    claims = tuple(
        replace(each, metadata=_metadata(each.metadata)) for each in settings.volume_claim_templates
    )
    stated = {
        "template": _pod(workload.written_template),
        "selector": workload.selector,
        "parallelism" if workload.kind.endswith("Job") else "replicas": workload.replicas,
    }
    spec = to_plain(replace(settings, volume_claim_templates=claims))
    spec |= {key: value for key, value in stated.items() if value is not None}
    if workload.kind == "CronJob":
        spec = {"jobTemplate": {"spec": spec}}
    status = replace(status, conditions=_conditions(status.conditions))
    metadata = _metadata(workload.metadata)
    # The digests let `rollout` tell whether a manifest changes the fields that are not saved.
    if digests := template_digests(workload):
        metadata = replace(metadata, annotations=metadata.annotations | {DIGESTS: ",".join(digests)})
    plain = to_plain({"metadata": metadata, "spec": spec, "status": status})
    return _object(workload.kind, {key: value for key, value in plain.items() if value})


def saved_document(document: Document) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for path in (*_COMMON, *_FIELDS[document.kind]):
        _copy(document.plain, kept, path.split("."))
    if annotations := _annotations(document.plain["metadata"].get("annotations") or {}):
        kept["metadata"]["annotations"] = annotations
    if document.kind == "Event" and _has_safe_message(document.plain):
        _copy(document.plain, kept, ["message"])
    return kept


def without_empty_affinity(pod: Pod) -> Pod:
    """Drop blocks such as the `podAntiAffinity: {}` of many charts, which mean nothing.

    Release 0.1 saved every pod affinity as an empty block, so an empty one is read as an unknown one.
    """
    affinity = pod.spec.affinity
    if affinity is None:
        return pod
    kept = Affinity(
        None if affinity.node_affinity == NodeAffinity() else affinity.node_affinity,
        None if affinity.pod_affinity == PodAffinity() else affinity.pod_affinity,
        None if affinity.pod_anti_affinity == PodAffinity() else affinity.pod_anti_affinity,
    )
    return pod if kept == affinity else replace(pod, spec=replace(pod.spec, affinity=kept))


def _has_safe_message(event: dict[str, Any]) -> bool:
    reason, message = str(event.get("reason")), str(event.get("message"))
    return bool(
        _POLICY_REFUSAL.match(message)
        if reason == "FailedCreate"
        else _REASONS_WITH_MESSAGE.fullmatch(reason)
    )


def _object(kind: str, plain: dict[str, Any]) -> dict[str, Any]:
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, **plain}


def _pod(pod: Pod) -> Pod:
    status = replace(pod.status, conditions=_conditions(pod.status.conditions))
    return replace(without_empty_affinity(pod), metadata=_metadata(pod.metadata), status=status)


def _metadata(metadata: Metadata) -> Metadata:
    return replace(metadata, annotations=_annotations(metadata.annotations))


def _annotations(annotations: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in annotations.items() if key in _ANNOTATIONS or key.startswith(PREFIX)}


def _conditions(conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
    return tuple(
        each if _condition_has_safe_message(each) else replace(each, message="") for each in conditions
    )


def _condition_has_safe_message(condition: Condition) -> bool:
    if condition.type == "ReplicaFailure":
        return bool(_POLICY_REFUSAL.match(condition.message))
    return condition.type in _CONDITIONS_WITH_MESSAGE


def _copy(source: object, target: dict[str, Any], path: list[str]) -> None:
    """The maps on the way are copied even if they end up empty: an empty allocation still is one."""
    key, *rest = path
    if isinstance(source, dict) and source.get(key) is not None:
        if rest:
            _copy(source[key], target.setdefault(key, {}), rest)
        else:
            target[key] = source[key]
