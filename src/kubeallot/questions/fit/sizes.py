"""Other sizes of a pod, and the search for a large one that gets in."""

from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from kubeallot.answers.words import MEBIBYTE, counts_bytes, listing, quantity, resource_name
from kubeallot.api.pod import CPU, HUGE_PAGES_PREFIX, Container, Pod, ResourceList, Resources
from kubeallot.api.quantity import Quantity
from kubeallot.api.requests import in_node_units
from kubeallot.remedies.size_search import Scale, largest_size

GetsIn = Callable[[Pod], bool]
# From a container's name, which is empty for the pod's own resources, and an amount in node units.
Resizing = Callable[[str, int], int]

_CPU_STEP = 50
_MEMORY_STEP = 64 * MEBIBYTE


def resized(pod: Pod, resource: str, resizing: Resizing) -> Pod:
    """Requests and limits go through the same function, so that equal ones stay equal."""

    def amounts(name: str, listed: ResourceList) -> ResourceList:
        if resource not in listed:
            return listed
        old = in_node_units(resource, listed[resource].milli)
        return (
            listed if (new := resizing(name, old)) == old else {**listed, resource: quantity(resource, new)}
        )

    def sizes(name: str, old: Resources) -> Resources:
        return replace(old, requests=amounts(name, old.requests), limits=amounts(name, old.limits))

    return _with_sizes(pod, sizes)


def _with_sizes(pod: Pod, sizes: Callable[[str, Resources], Resources]) -> Pod:
    def containers(listed: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(each, resources=sizes(each.name, each.resources)) for each in listed)

    spec = replace(
        pod.spec,
        containers=containers(pod.spec.containers),
        init_containers=containers(pod.spec.init_containers),
        resources=pod.spec.resources and sizes("", pod.spec.resources),
    )
    return replace(pod, spec=spec)


def with_sizes_of(pod: Pod, by_container: Mapping[str, Resources]) -> Pod:
    return _with_sizes(pod, lambda name, old: by_container.get(name, old))


def with_limits_raised(pod: Pod) -> Pod:
    """Raise each limit that is below its request."""

    def sizes(_: str, old: Resources) -> Resources:
        return replace(
            old, limits={key: max(limit, old.requests.get(key, limit)) for key, limit in old.limits.items()}
        )

    return _with_sizes(pod, sizes)


def stated_sizes(pod: Pod) -> Iterator[tuple[str, Resources]]:
    if pod.spec.resources:
        yield "", pod.spec.resources
    yield from ((each.name, each.resources) for each in pod.spec.all_containers)


def smaller_sizes(pod: Pod, gets_in: GetsIn, cpu_step: int | None) -> list[Pod]:
    """One for each resource that is enough to lower. Failing that, one with several lowered.

    `cpu_step` is in millicores, for a pod whose CPUs must stay pinned.
    """
    found = []
    for capped in _capped_sizes(pod, gets_in, cpu_step):
        milder = _with_limits_of(pod, capped)
        found.append(milder if milder != capped and gets_in(milder) else capped)
    return found


def _with_limits_of(old: Pod, new: Pod) -> Pod:
    """A limit that stood above its request gets its old value back."""
    before = dict(stated_sizes(old))

    def sizes(name: str, now: Resources) -> Resources:
        was = before[name]
        loose = {key: limit for key, limit in was.limits.items() if was.requests.get(key, limit) != limit}
        return replace(now, limits=now.limits | loose)

    return _with_sizes(new, sizes)


def _capped_sizes(pod: Pod, gets_in: GetsIn, cpu_step: int | None) -> list[Pod]:
    resources = {name for _, each in stated_sizes(pod) for name in (*each.requests, *each.limits)}
    ordered = sorted(resources, key=lambda name: (name != CPU, name))
    scales = [_scale(pod, name, _step(name, cpu_step)) for name in ordered]

    def is_smaller_and_gets_in(tried: Pod) -> bool:
        return tried != pod and gets_in(tried)

    singly = [found for each in scales if (found := largest_size(pod, [each], is_smaller_and_gets_in))]
    if singly or len(scales) < 2:
        return singly
    together = largest_size(pod, scales, is_smaller_and_gets_in)
    return [together] if together else []


def _step(resource: str, cpu_step: int | None) -> int:
    if resource == CPU:
        return cpu_step or _CPU_STEP
    if resource.startswith(HUGE_PAGES_PREFIX):
        return Quantity.parse(resource.removeprefix(HUGE_PAGES_PREFIX)).value
    return _MEMORY_STEP if counts_bytes(resource) else 1


def _scale(pod: Pod, resource: str, step: int) -> Scale[Pod]:
    """Each step is a cap on the resource for all of the pod's containers."""
    stated = (
        listed.get(resource) for _, each in stated_sizes(pod) for listed in (each.requests, each.limits)
    )
    highest = max(in_node_units(resource, each.milli) for each in stated if each is not None)

    def capped(pod: Pod, steps: int) -> Pod:
        return resized(pod, resource, lambda _, amount: min(amount, steps * step))

    return Scale(-(-highest // step), capped, least=1)


def differences(old: Pod, new: Pod) -> str:
    """Say which sizes the new pod has instead of the old one's."""
    parts = [
        f"{listing(changes, most=len(changes))} for {name or 'the pod'}"
        for (name, before), (_, after) in zip(stated_sizes(old), stated_sizes(new), strict=True)
        if (changes := list(_changes(before, after)))
    ]
    return ", and ".join(parts)


def _changes(before: Resources, after: Resources) -> Iterator[str]:
    """A request and a limit that move as one are named once."""
    for resource in {**before.requests, **before.limits}:
        request = before.requests.get(resource), after.requests.get(resource)
        limit = before.limits.get(resource), after.limits.get(resource)
        as_one = request == limit or None in (*request, *limit)
        sides = {"": request if request[0] else limit} if as_one else {" request": request, " limit": limit}
        for side, (was, now) in sides.items():
            if was != now:
                yield f"{now} {resource_name(resource)}{side} instead of {was}"
