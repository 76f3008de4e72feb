"""Completes a pod that was written by hand to stand for one that the API server has stored."""

from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.meta import Metadata
from kubeallot.api.pod import Container, Pod
from kubeallot.apiserver.defaults import default_resources, with_containers


def as_stored(pod: Pod) -> Pod:
    """Fill in the namespace, the UID and the requests that limits imply. A dumped pod stays as it is."""
    metadata = pod.metadata
    if not (metadata.uid and metadata.namespace):
        metadata = replace(metadata, namespace=pod.namespace)
        pod = replace(pod, metadata=replace(metadata, uid=metadata.uid or _stable_uid(metadata)))
    if not pod.spec.containers:
        raise InputError("a pod needs at least one container", field="spec.containers")
    if _lacks_requests(pod):
        return replace(pod, spec=with_containers(pod.spec, _with_requests))
    return pod


def _stable_uid(metadata: Metadata) -> str:
    # Nearly every pod has a UID, and loading OpenSSL slows a command's start.
    import hashlib

    digits = hashlib.sha256(f"{metadata.namespace}/{metadata.name}".encode()).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:32]}"


def _lacks_requests(pod: Pod) -> bool:
    """Only a pod written by hand has a limit without a request: the API server fills that in."""
    for each in pod.spec.containers + pod.spec.init_containers:
        if not each.resources.limits.keys() <= each.resources.requests.keys():
            return True
    return False


def _with_requests(container: Container) -> Container:
    return replace(container, resources=default_resources(container.resources))
