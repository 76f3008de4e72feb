"""What the API server makes of a DRA object that it is sent: defaults, gates and validation."""

from collections.abc import Iterator

from kubeallot.api.documents import Document
from kubeallot.api.errors import Refusal
from kubeallot.api.release import Release
from kubeallot.apiserver.devices.claims import claim_faults, selector_faults
from kubeallot.apiserver.devices.fields import name_faults, taint_faults
from kubeallot.apiserver.devices.slices import has_outdated_layout, slice_faults
from kubeallot.apiserver.names import is_extended, subdomain_complaints
from kubeallot.apiserver.refusals import (
    Fault,
    fault,
    invalid_value,
    quoted,
    refusal,
)
from kubeallot.dra import objects
from kubeallot.dra.gates import drop_gated_fields
from kubeallot.dra.objects import DraObject
from kubeallot.dra.reading import Plain, as_v1, blocks, read_object

_ADMIN_LABEL = "resource.kubernetes.io/admin-access"


def admit(
    kind: str, plain: Plain, release: Release, old: DraObject | None = None, *, is_strict: bool = False
) -> DraObject | Refusal:
    """Return the object as it would be stored, without a status. What cannot be decoded is an InputError.

    Unless `is_strict` is set, a slice in the layout of an earlier release passes; see `layout_warnings`.
    """
    sent = as_v1(kind, plain)
    sent.pop("status", None)
    drop_gated_fields(kind, sent, release)
    item = read_object(kind, sent)
    faults = [
        *name_faults(item.name, "metadata.name", subdomain_complaints(item.name)),
        *_faults(item, release),
    ]
    if is_strict and layout_warnings(item, release):
        faults.append(invalid_value("spec", "", "only one of `sharedCounters` or `devices` is allowed"))
    if old is not None:
        faults += _change_faults(old, item)
    return (
        refusal("Invalid", faults, f"{kind}.resource.k8s.io {quoted(item.name)} is invalid: ")
        if faults
        else item
    )


def layout_warnings(item: DraObject, release: Release) -> list[str]:
    """Not a refusal, so that a slice written for an earlier release can be tried on a later one."""
    if not (isinstance(item, objects.ResourceSlice) and has_outdated_layout(item.spec, release)):
        return []
    return [
        f"The API server of {release} refuses the slice {item.name} for having both devices and "
        "sharedCounters. It is taken as if the counters had a slice of their own."
    ]


def admin_access_warnings(item: DraObject, namespaces: list[Document]) -> list[str]:
    """Not a refusal, since the input may lack the namespace, or the manifest may label it."""
    if isinstance(item, objects.ResourceClaim):
        spec = item.spec
    elif isinstance(item, objects.ResourceClaimTemplate):
        spec = item.spec.spec
    else:
        return []
    if not any(request.exactly and request.exactly.admin_access for request in spec.devices.requests):
        return []
    name = item.metadata.namespace
    for each in blocks([document.plain for document in namespaces], "metadata"):
        if each.get("name") == name and any(
            found.get(_ADMIN_LABEL) == "true" for found in blocks(each, "labels")
        ):
            return []
    return [
        f"The API server refuses {item.full_name} unless its namespace has the label {_ADMIN_LABEL}=true."
    ]


def _faults(item: DraObject, release: Release) -> Iterator[Fault]:
    match item:
        case objects.DeviceClass():
            yield from selector_faults(item.spec.selectors, "spec.selectors", release)
            if (name := item.spec.extended_resource_name) and not is_extended(name):
                yield invalid_value(
                    "spec.extendedResourceName", name, "must be a valid extended resource name"
                )
        case objects.ResourceSlice():
            yield from slice_faults(item.spec, release)
        case objects.DeviceTaintRule():
            yield from taint_faults(item.spec.taint, "spec.taint", release)
        case objects.ResourceClaim():
            yield from claim_faults(item.spec.devices, "spec.devices", release)
        case objects.ResourceClaimTemplate():
            yield from claim_faults(item.spec.spec.devices, "spec.spec.devices", release)


def _change_faults(old: DraObject, new: DraObject) -> list[Fault]:
    if isinstance(old, objects.ResourceSlice) and isinstance(new, objects.ResourceSlice):
        fixed = {
            "spec.driver": (old.spec.driver, new.spec.driver),
            "spec.nodeName": (old.spec.node_name, new.spec.node_name),
            "spec.pool.name": (old.spec.pool.name, new.spec.pool.name),
        }
        return [
            invalid_value(path, now, "field is immutable") for path, (was, now) in fixed.items() if was != now
        ]
    changed = isinstance(new, objects.Namespaced) and old.spec != new.spec
    return [fault("spec: Invalid value: field is immutable")] if changed else []
