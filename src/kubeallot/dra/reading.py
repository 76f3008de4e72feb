"""Reads plain JSON of any served API version as the v1 objects."""

from collections.abc import Iterator
from typing import Any

from kubeallot.api.codec import from_plain, without_nulls
from kubeallot.api.errors import InputError
from kubeallot.api.spelling import check_if_hand_written
from kubeallot.dra.objects import (
    EXACT_COUNT,
    DeviceClass,
    DeviceTaintRule,
    DraObject,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)

Plain = dict[str, Any]

KINDS: dict[str, type[DraObject]] = {
    kind.__name__: kind
    for kind in (DeviceClass, ResourceSlice, DeviceTaintRule, ResourceClaim, ResourceClaimTemplate)
}


def read_object(kind: str, plain: Plain) -> DraObject:
    """Decode an object that `as_v1` has returned."""
    try:
        # Slices are large, and are written by drivers.
        if kind != ResourceSlice.__name__:
            check_if_hand_written(plain, KINDS[kind])
        return from_plain(plain, KINDS[kind])
    except InputError as error:
        raise error.within(subject=subject_of(kind, plain)) from None


def subject_of(kind: str, plain: Plain) -> str:
    return " ".join([kind, *(str(metadata.get("name", "")) for metadata in blocks(plain, "metadata"))])


def as_v1(kind: str, plain: Plain) -> Plain:
    """A copy in the layout of v1, which v1beta2 shares, with the API server's defaults."""
    copy: Plain = without_nulls(plain)
    if kind == "ResourceSlice":
        for device in blocks(copy, "spec", "devices"):
            for basic in blocks(device, "basic"):
                device.update(basic)
    is_flat = str(copy.get("apiVersion", "")).endswith(("/v1beta1", "/v1alpha3"))
    for request in requests_of(kind, copy):
        if is_flat and not request.get("firstAvailable") and "exactly" not in request:
            request["exactly"] = {key: request.pop(key) for key in list(request) if key != "name"}
        for subrequest in blocks(request, "firstAvailable"):
            subrequest.pop("adminAccess", None)  # It has no such field.
        for exact in exact_requests_of(request):
            exact["allocationMode"] = exact.get("allocationMode") or EXACT_COUNT
            if exact["allocationMode"] == EXACT_COUNT and exact.get("count", 0) == 0:
                exact["count"] = 1
    return copy


def claim_path(kind: str) -> tuple[str, ...]:
    """Where the `devices` block of a claim or a template is."""
    return ("spec", "spec", "devices") if kind == "ResourceClaimTemplate" else ("spec", "devices")


def requests_of(kind: str, plain: Plain) -> Iterator[Plain]:
    return blocks(plain, *claim_path(kind), "requests")


def exact_requests_of(request: Plain) -> list[Plain]:
    return [*blocks(request, "exactly"), *blocks(request, "firstAvailable")]


def blocks(plain: object, *path: str) -> Iterator[Plain]:
    """The mappings at a path, through any lists. What has another shape is left for the decoder to name."""
    if isinstance(plain, list):
        for item in plain:
            yield from blocks(item, *path)
    elif isinstance(plain, dict):
        yield from blocks(plain.get(path[0]), *path[1:]) if path else (plain,)
