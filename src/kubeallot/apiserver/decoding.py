"""From the body of a request, a manifest or a patch, to the pod that it asks for."""

import json
import re
from typing import Any

from kubeallot.api.codec import from_plain, to_json, to_plain
from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.pod import Pod
from kubeallot.api.quantity import QuantityError
from kubeallot.apiserver.assumptions import Assumptions
from kubeallot.apiserver.json_patch import JsonPatcher, PatchTooLarge
from kubeallot.apiserver.refusals import Cause, PatchError, fault, quoted, refusal
from kubeallot.apiserver.strategic_patch import go_format, strategic_merge

_QUANTITY_MAPS = ("limits", "requests", "overhead")
_NAMED_LISTS = ("containers", "initContainers", "resourceClaims", "claims")
# The JSON paths that the typed pod holds in full. Elsewhere the real pod may have fields that this one lacks.
_KNOWN_PLACE = re.compile(
    r"/metadata/(name|uid|resourceVersion|generation)"
    r"|/spec/resources(/.*)?"
    r"|/spec/(containers|initContainers)(/[^/]*(/name|/resources(/.*)?|/resizePolicy(/.*)?)?)?"
)
_POD_PLACE = re.compile(r"/(apiVersion|kind|metadata|spec|status)(/.*)?")


def decode_manifest(manifest: object) -> Pod | Refusal:
    try:
        return _decode(_as_sent(manifest))
    except InputError as error:
        text = f'Pod in version "v1" cannot be handled as a Pod: {_problem(error)}'
        return refusal("BadRequest", [fault(text, Cause.BAD_MANIFEST, detail=str(error))])


def apply_patch(pod: Pod, patch: object, assumptions: Assumptions) -> Pod | Refusal:
    """Return the whole patched pod, before defaults are set and before any change is dropped."""
    try:
        patch = _as_sent(patch)
    except InputError as error:
        return refusal(
            "BadRequest", [fault(f"error decoding patch: {error}", Cause.BAD_PATCH, detail=str(error))]
        )
    plain = _as_served(pod)
    try:
        if isinstance(patch, dict):
            plain = strategic_merge(plain, patch)
        else:
            _apply_json_patch(plain, patch, assumptions)
        patched = _decode(plain)
    except PatchError as error:
        return refusal("BadRequest", [fault(error.message, Cause.BAD_PATCH, detail=error.detail)])
    except InputError as error:
        shown = go_format(patch) if isinstance(patch, dict) else to_json(plain).decode()
        text = f' "" is invalid: patch: Invalid value: {quoted(shown)}: {_problem(error)}'
        return refusal("Invalid", [fault(text, Cause.BAD_PATCH, detail=str(error))])
    return _other_object(pod, patched) or patched


def _as_sent(body: object) -> object:
    """YAML and Python allow more than a request can carry, such as a number for a key."""
    try:
        return json.loads(json.dumps(body, ensure_ascii=False, allow_nan=False).encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None


def _decode(plain: object) -> Pod:
    return from_plain(_with_zero_values(plain), Pod)


def _with_zero_values(plain: object, key: str = "") -> object:
    """Go reads a null quantity as 0, and a missing name as an empty one, which validation then reports."""
    if isinstance(plain, list):
        unnamed = {"name": ""} if key in _NAMED_LISTS else {}
        return [unnamed | item if isinstance(item, dict) else item for item in map(_with_zero_values, plain)]
    if not isinstance(plain, dict):
        return plain
    if key in _QUANTITY_MAPS:
        return {name: "0" if value is None else value for name, value in plain.items()}
    return {name: _with_zero_values(value, name) for name, value in plain.items() if value is not None}


def _problem(error: InputError) -> str:
    return error.api_message if isinstance(error, QuantityError) else str(error)


def _as_served(pod: Pod) -> dict[str, Any]:
    """The API server writes a container's `resources` even when it is empty, and patches count on that."""
    plain: dict[str, Any] = to_plain(pod)
    spec = plain.get("spec", {})
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        container.setdefault("resources", {})
    return plain


def _apply_json_patch(plain: dict[str, Any], patch: object, assumptions: Assumptions) -> None:
    if not isinstance(patch, list) or not all(isinstance(each, dict) for each in patch):
        raise PatchError("error decoding patch: expected an object, or a list of operations")
    patcher = JsonPatcher(plain, len(patch))
    for operation in patch:
        try:
            patcher.apply(operation)
        except PatchError as error:
            path = str(operation.get("path"))
            if (
                isinstance(error, PatchTooLarge)
                or _KNOWN_PLACE.fullmatch(path)
                or not _POD_PLACE.fullmatch(path)
            ):
                raise
            assumptions.note(
                f"The patch's operation on {path} is taken to apply; no resize changes that field."
            )


def _other_object(pod: Pod, patched: Pod) -> Refusal | None:
    """Refuse a patch whose name, UID or resourceVersion is not that of the stored pod."""
    if patched.name != pod.name:
        text = f"the name of the object ({patched.name}) does not match the name on the URL ({pod.name})"
        return refusal("BadRequest", [fault(text, Cause.BAD_PATCH, detail="a patch cannot rename a pod")])
    version = pod.metadata.resource_version
    if version and patched.metadata.resource_version not in ("", version):
        text = (
            f"Operation cannot be fulfilled on pods {quoted(pod.name)}: the object has been modified; "
            "please apply your changes to the latest version and try again"
        )
        return refusal("Conflict", [fault(text, Cause.BAD_PATCH, detail=f"the pod is at version {version}")])
    return None
