"""Stores the DRA objects that come with a manifest, as `kubectl apply` would."""

from collections.abc import Iterable

from msgspec.structs import replace

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError, Refusal
from kubeallot.apiserver.devices.admission import admin_access_warnings, admit, layout_warnings
from kubeallot.dra.cluster_devices import ClusterDevices
from kubeallot.dra.objects import Namespaced, ResourceClaim
from kubeallot.dra.reading import KINDS


def apply_manifest(
    devices: ClusterDevices,
    documents: Iterable[Document],
    namespace: str = "default",
    namespaces: Iterable[Document] = (),
) -> None:
    """Objects of other kinds are skipped, and one that the API server would refuse is an InputError.

    `namespaces` are the cluster's Namespace objects, whose labels decide on admin access.
    """
    known_namespaces = list(namespaces)
    for document in documents:
        if document.kind not in KINDS:
            continue
        devices.read(document)
        item = admit(document.kind, document.plain, devices.release)
        if isinstance(item, Refusal):
            raise InputError(item.message, file=document.file, hint=" ".join(devices.gate_warnings()))
        if isinstance(item, Namespaced) and not item.metadata.namespace:
            item = replace(item, metadata=replace(item.metadata, namespace=namespace))
        stored = devices.claims.get(item.full_name) if isinstance(item, ResourceClaim) else None
        if stored is None or stored.status.allocation is None:
            if stored is None and isinstance(item, ResourceClaim):
                if refusal := devices.refusal_to_create([item], None):
                    raise InputError(refusal, file=document.file)
                devices.charge(item, None, adds=True)
            devices.put(item)
            devices.manifest_warnings += (
                *admin_access_warnings(item, known_namespaces),
                *layout_warnings(item, devices.release),
            )
        elif stored.spec != item.spec:
            kept = f"The claim {stored.full_name} is allocated, and stays as it is despite the manifest."
            devices.manifest_warnings += (kept,)
