"""Compiled selectors. The CEL library is loaded when the first one is needed."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.dra.objects import Device


class SelectorError(msgspec.Struct, frozen=True):
    """Neither true nor false."""

    problem: str
    at_compile_time: bool = False

    def __bool__(self) -> bool:
        raise TypeError("a selector's error is neither true nor false")


class SelectorUnavailable(InputError):
    """A selector that Kubernetes may well accept, and that cannot be run here."""


# Takes the driver's name and the device.
Program = Callable[[str, Device], bool | SelectorError]


class Dialect(NamedTuple):
    # `device.allowMultipleAllocations`.
    sharing: bool
    # `sort`, `distinct`, `lists.range` and the rest of CEL's lists extension.
    lists: bool


@lru_cache(maxsize=4096)
def compile_selector(expression: str, release: Release, *, is_new: bool = False) -> Program | SelectorError:
    """A new selector may use only what the release before could run; a stored one may use all."""
    try:
        from kubeallot.dra.cel import program
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("cel_expr_python"):
            raise
        raise SelectorUnavailable(
            "device selectors need the dra extra", hint="install it with: pip install 'kubeallot[dra]'"
        ) from None
    lists = not is_new or release.has(Behaviour.DRA_SELECTORS_HAVE_LISTS_EXTENSION)
    return program.compile_program(expression, Dialect(release.enabled(Gate.DRA_CONSUMABLE_CAPACITY), lists))
