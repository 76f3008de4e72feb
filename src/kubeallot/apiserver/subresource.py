"""The spec that a request to `pods/resize` asks for."""

from collections.abc import Mapping

from msgspec.structs import replace

from kubeallot.api.errors import not_found
from kubeallot.api.pod import NO_RESOURCES, Container, PodSpec, Resources
from kubeallot.api.release import Gate, Release
from kubeallot.apiserver.defaults import default_resources

_Containers = tuple[Container, ...]


def with_sizes(spec: PodSpec, sizes: Mapping[str, Resources]) -> PodSpec:
    """Each size is merged over its container's, key by key. Other containers stay the same objects."""
    unused = dict(sizes)
    containers = _resized(spec.containers, unused)
    init_containers = _resized(spec.init_containers, unused) if unused else spec.init_containers
    if unused:
        raise not_found("container", min(unused), (each.name for each in spec.all_containers))
    return replace(spec, containers=containers, init_containers=init_containers)


def _resized(containers: _Containers, unused: dict[str, Resources]) -> _Containers:
    resized = list(containers)
    for index, container in enumerate(containers):
        if size := unused.pop(container.name, None):
            resized[index] = replace(
                container, resources=default_resources(_merged(container.resources, size))
            )
    return tuple(resized)


def with_pod_size(spec: PodSpec, size: Resources) -> PodSpec:
    if spec.resources is None and size == NO_RESOURCES:
        return spec
    return replace(spec, resources=_merged(spec.resources or NO_RESOURCES, size))


def _merged(held: Resources, asked: Resources) -> Resources:
    return Resources(held.limits | asked.limits, held.requests | asked.requests, held.claims)


def narrowed(old: PodSpec, asked: PodSpec, release: Release) -> PodSpec:
    """Undo the changes that a resize cannot make. Validation refuses a changed container list."""
    if len(old.containers) != len(asked.containers) or len(old.init_containers) != len(asked.init_containers):
        return asked
    return replace(
        old,
        containers=_narrowed_containers(old.containers, asked.containers),
        init_containers=_narrowed_containers(old.init_containers, asked.init_containers),
        resources=asked.resources if release.enabled(Gate.RESIZE_POD_LEVEL) else old.resources,
    )


def _narrowed_containers(old: _Containers, asked: _Containers) -> _Containers:
    pairs = list(zip(old, asked, strict=True))
    if any(was.name != now.name for was, now in pairs):
        return asked
    return tuple(replace(was, resources=now.resources, resize_policy=now.resize_policy) for was, now in pairs)
