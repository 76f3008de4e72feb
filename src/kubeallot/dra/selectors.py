"""Compiled selectors. The CEL library is loaded when the first one is needed."""

from functools import lru_cache

from kubeallot.api.extras import install_hint
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.dra.cel.interface import Dialect, Program, SelectorError, SelectorUnavailable


@lru_cache(maxsize=4096)
def compile_selector(expression: str, release: Release, *, is_new: bool = False) -> Program | SelectorError:
    """A new selector may use only what the release before could run; a stored one may use all."""
    try:
        from kubeallot.dra.cel import program
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("cel_expr_python"):
            raise
        raise SelectorUnavailable(
            "device selectors need the extra kubeallot[dra]", hint=install_hint("dra")
        ) from None
    lists = not is_new or release.has(Behaviour.DRA_SELECTORS_HAVE_LISTS_EXTENSION)
    return program.compile_program(expression, Dialect(release.enabled(Gate.DRA_CONSUMABLE_CAPACITY), lists))
