"""What callers know of a compiled selector. This module can be imported without the CEL library."""

from typing import NamedTuple, Protocol

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.dra.objects import Device


class SelectorError(msgspec.Struct, frozen=True):
    """The result of a selector that is neither true nor false."""

    problem: str
    at_compile_time: bool = False

    def __bool__(self) -> bool:
        raise TypeError("a selector's error is neither true nor false")


class SelectorUnavailable(InputError):
    """Kubernetes may well accept the selector, but kubeallot cannot run it."""


class Program(Protocol):
    """A compiled selector."""

    def __call__(self, driver: str, device: Device) -> bool | SelectorError: ...

    def exceeds_cost_estimate(self) -> bool:
        """Say whether the API server finds it too complex. The scheduler does not ask."""


class Dialect(NamedTuple):
    """The parts of the selector language that depend on the release and its feature gates."""

    # Whether `device.allowMultipleAllocations` exists.
    sharing: bool
    # Whether `sort`, `distinct`, `lists.range` and the rest of CEL's lists extension exist.
    lists: bool
