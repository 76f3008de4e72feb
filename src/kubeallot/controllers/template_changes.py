"""Tells whether a manifest changes a stored workload's pod template, which is what starts a rollout.

The stored template has defaults that the manifest lacks, so both are compared without any default. A saved
snapshot has no environment or arguments. It keeps digests of the whole template in an annotation instead.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec

from kubeallot.api.codec import to_plain
from kubeallot.api.errors import InputError
from kubeallot.api.quantity import Quantity
from kubeallot.api.workload import Workload

DIGESTS = "kubeallot.dev/template-digests"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
# By the key that holds an object, the defaults of that object's fields.
_DEFAULTS: dict[str, Mapping[str, object]] = {
    "spec": {
        "restartPolicy": "Always",
        "dnsPolicy": "ClusterFirst",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
        "volumeMode": "Filesystem",
    },
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    "livenessProbe": _PROBE,
    "readinessProbe": _PROBE,
    "startupProbe": _PROBE,
    **{source: {"defaultMode": 0o644} for source in ("configMap", "secret", "projected", "downwardAPI")},
    "ports": {"protocol": "TCP"},
    "httpGet": {"scheme": "HTTP", "path": "/"},
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": "0"},
    "serviceAccountToken": {"expirationSeconds": 3600},
}
# The API server does not store these fields when they are false or 0. It does store most others.
_OMITTED_WHEN_ZERO = {
    *("hostNetwork", "hostPID", "hostIPC", "readOnly", "stdin", "stdinOnce", "tty"),
    *("hostPort", "initialDelaySeconds", *_PROBE),
}
_KEPT_WHEN_EMPTY = ("labelSelector", "namespaceSelector", "storageClassName")
_TEXT_MAPS = ("labels", "annotations", "nodeSelector", "matchLabels")
# Jobs and ReplicaSets get these labels at creation, and `kubectl rollout restart` sets the annotation.
_ADDED_LATER = {
    *(prefix + name for prefix in ("", "batch.kubernetes.io/") for name in ("controller-uid", "job-name")),
    "pod-template-hash",
    "kubectl.kubernetes.io/restartedAt",
}


def is_same_template(stored: Workload, manifest: Workload) -> bool | None:
    """Return None if the fields that were read are equal and the input lacks the others."""
    known = template_digests(stored)
    if known and manifest.template_json:
        return _digest(_normal(msgspec.json.decode(manifest.template_json))) in known
    old, new = (_normal(to_plain(each.written_template)) for each in (stored, manifest))
    # A saved snapshot drops most annotations.
    for each in old, new:
        each.get("metadata", {}).pop("annotations", None)
    return None if _normal(old) == _normal(new) else False


def template_digests(stored: Workload) -> list[str]:
    """Return the digests of the templates that `kubectl apply` could send without changing this one."""
    if saved := stored.metadata.annotations.get(DIGESTS):
        return saved.split(",")
    if not stored.template_json:
        return []
    live = _normal(msgspec.json.decode(stored.template_json))
    applied = _normal(last_applied_spec(stored).get("template") or {})
    # Whatever others have added since the last apply stays, and so is no change.
    same = [live, applied] if applied and _is_part_of(applied, live) else [live]
    return list(dict.fromkeys(map(_digest, same)))


def last_applied_spec(stored: Workload) -> dict[str, Any]:
    """Return the spec of the manifest that kubectl last applied, or nothing if that is unknown."""
    try:
        spec = msgspec.json.decode(stored.metadata.annotations.get(LAST_APPLIED, "{}"), type=dict).get("spec")
    except (msgspec.DecodeError, RecursionError):
        return {}
    return spec if isinstance(spec, dict) else {}


def _digest(template: object) -> str:
    return hashlib.sha256(msgspec.json.encode(template, order="sorted")).hexdigest()[:32]


def _is_part_of(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _is_part_of(value, whole[key]) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list) and all(isinstance(each, dict) for each in part):
        return all(any(_is_part_of(each, other) for other in whole) for each in part)
    return bool(part == whole)


def _normal(value: Any, holder: str = "") -> Any:
    """Return the value without defaults and empty fields, and with one spelling for each quantity."""
    if isinstance(value, list):
        return [_normal(each, holder) for each in value]
    if not isinstance(value, dict):
        return value
    if holder in _TEXT_MAPS:
        return {key: str(each or "") for key, each in value.items() if key not in _ADDED_LATER}
    defaults = _DEFAULTS.get(holder, {})
    if isinstance(image := value.get("image") or value.get("reference"), str):
        defaults = {**defaults, "imagePullPolicy": _pull_policy(image), "pullPolicy": _pull_policy(image)}
    if holder == "spec" and "serviceAccount" in value:
        account = value.get("serviceAccountName") or value["serviceAccount"]
        value = value | {"serviceAccountName": account, "serviceAccount": None}
    normal = {}
    for key, written in value.items():
        is_amount = holder in ("requests", "limits", "overhead") or key in ("sizeLimit", "divisor")
        each = _amount(written) if is_amount and written is not None else _normal(written, key)
        is_empty = each in ("", [], {}) and key not in _KEPT_WHEN_EMPTY
        if not (
            each is None or is_empty or each == defaults.get(key) or (key in _OMITTED_WHEN_ZERO and not each)
        ):
            normal[key] = each
    return normal


def _amount(written: object) -> str:
    try:
        return str(Quantity.parse(written).milli)
    except InputError:
        return str(written)


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"
