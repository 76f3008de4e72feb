"""The annotations in which a fleet records nodes' hardware, and pods' assignments and memory usage."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from kubeallot.api.errors import InputError, not_found
from kubeallot.api.pod import Container, Pod
from kubeallot.api.quantity import ZERO, Quantity

T = TypeVar("T")

PREFIX = "kubeallot.dev/"
FLEET_LABEL = f"{PREFIX}fleet"
NODE_BLOCK = f"{PREFIX}node"
MEMORY_USAGE = f"{PREFIX}memory-usage"


def by_container(pod: Pod, key: str, parse: Callable[[str], T], default: Sequence[Container]) -> dict[str, T]:
    """Reads `app=VALUE,proxy=VALUE`. A bare VALUE is for each of the `default` containers."""
    shared: dict[str, T] = {}
    named: dict[str, T] = {}
    names = [container.name for container in pod.spec.all_containers]
    try:
        for part in filter(str.strip, pod.metadata.annotations.get(key, "").split(",")):
            name, _, value = (each.strip() for each in part.rpartition("="))
            if not name:
                shared = dict.fromkeys((container.name for container in default), parse(value))
            elif name in names:
                named[name] = parse(value)
            else:
                raise not_found("container", name[:80], names)
    except InputError as error:
        raise error.within(field=key) from None
    return shared | named


def memory_usage(pod: Pod) -> dict[str, int]:
    """Bytes, for the containers that the pod's annotation covers."""
    return by_container(pod, MEMORY_USAGE, _bytes, pod.spec.lasting_containers)


def _bytes(text: str) -> int:
    if (amount := Quantity.parse(text)) < ZERO:
        raise InputError("must not be negative")
    return amount.value
