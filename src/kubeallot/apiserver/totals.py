"""Sums over a pod's containers that keep each quantity's notation, which shows in specs and messages."""

from collections.abc import Callable

from kubeallot.api.pod import Container, PodSpec, ResourceList


def add_into(total: ResourceList, more: ResourceList) -> None:
    for name, quantity in more.items():
        total[name] = total[name] + quantity if name in total else quantity


def raise_into(total: ResourceList, floor: ResourceList) -> None:
    for name, quantity in floor.items():
        if name not in total or quantity.nano > total[name].nano:
            total[name] = quantity


def requests_of(container: Container) -> ResourceList:
    return container.resources.requests


def limits_of(container: Container) -> ResourceList:
    return container.resources.limits


def containers_total(spec: PodSpec, part: Callable[[Container], ResourceList]) -> ResourceList:
    """Add up as `api.requests.peak` does. A sum takes its first term's notation, so the order matters."""
    total: ResourceList = {}
    for container in spec.containers:
        add_into(total, part(container))
    if not spec.init_containers:
        return total
    sidecars: ResourceList = {}
    during_init: ResourceList = {}
    for container in spec.init_containers:
        if container.is_sidecar:
            add_into(total, part(container))
            add_into(sidecars, part(container))
        else:
            moment = dict(part(container))
            add_into(moment, sidecars)
            raise_into(during_init, moment)
    raise_into(total, during_init)
    return total
