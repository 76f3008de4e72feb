"""Lets pods that were just decoded share their equal parts, which saves a third of a large dump's memory.

A list is in order of name, so a pod mostly follows another replica of its workload. The objects are
immutable once anybody else has seen them, so sharing changes no answer.
"""

from operator import is_

from msgspec.structs import force_setattr

from kubeallot.api.pod import Container, OrdinaryConditions, Pod, Resources


def share_parts(pod: Pod, previous: Pod | None) -> None:
    """Replace parts of `pod` in place, by equal ones of its own spec or of the previous pod."""
    metadata, spec = pod.metadata, pod.spec
    if previous and metadata.owner_references == previous.metadata.owner_references:
        force_setattr(metadata, "owner_references", previous.metadata.owner_references)
        if metadata.namespace == previous.metadata.namespace:
            force_setattr(metadata, "namespace", previous.metadata.namespace)
        if pod.status.phase == previous.status.phase:
            force_setattr(pod.status, "phase", previous.status.phase)
        if metadata.labels == previous.metadata.labels:
            force_setattr(metadata, "labels", previous.metadata.labels)
        if spec.affinity and spec.affinity == previous.spec.affinity:
            force_setattr(spec, "affinity", previous.spec.affinity)
        if _are_alike(spec.containers, previous.spec.containers):
            force_setattr(spec, "containers", previous.spec.containers)
        if spec.init_containers and _are_alike(spec.init_containers, previous.spec.init_containers):
            force_setattr(spec, "init_containers", previous.spec.init_containers)
    if previous and spec.tolerations == previous.spec.tolerations:
        force_setattr(spec, "tolerations", previous.spec.tolerations)
    if not pod.status.is_resizing:
        force_setattr(pod.status, "conditions", OrdinaryConditions(pod.status.conditions))
    for status, container in zip(pod.status.container_statuses, spec.containers, strict=False):
        if status.name == container.name:
            force_setattr(status, "name", container.name)
        sizes, shown, allocated = container.resources, status.resources, status.allocated_resources
        if shown is not None and shown == sizes and _are_spelled_alike(shown, sizes):
            force_setattr(status, "resources", sizes)
        if allocated == sizes.requests and all(map(is_, allocated.values(), sizes.requests.values())):
            force_setattr(status, "allocated_resources", sizes.requests)


def _are_alike(containers: tuple[Container, ...], others: tuple[Container, ...]) -> bool:
    if containers != others:
        return False
    for own, other in zip(containers, others, strict=True):
        if not _are_spelled_alike(own.resources, other.resources):
            return False
    return True


def _are_spelled_alike(one: Resources, other: Resources) -> bool:
    """Equal quantities can differ in spelling, which shows in messages. One spelling is one object."""
    return all(map(is_, one.requests.values(), other.requests.values())) and all(
        map(is_, one.limits.values(), other.limits.values())
    )
