"""Compiled selectors. The CEL library is loaded when the first one is needed."""

from collections.abc import Callable
from functools import lru_cache

import msgspec

from kubeallot.api.errors import InputError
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


@lru_cache(maxsize=4096)
def compile_selector(expression: str, sharing: bool) -> Program | SelectorError:
    """`sharing` declares `device.allowMultipleAllocations`."""
    try:
        from kubeallot.dra.cel import program
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("cel_expr_python"):
            raise
        raise SelectorUnavailable(
            "device selectors need the dra extra", hint="install it with: pip install 'kubeallot[dra]'"
        ) from None
    return program.compile_program(expression, sharing)
