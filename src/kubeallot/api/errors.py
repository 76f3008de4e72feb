"""The one error family for bad input, and the value for a Kubernetes refusal."""

from collections.abc import Iterable
from types import UnionType

import msgspec


class InputError(Exception):
    """Input that cannot be used. It names the file, object and field as far as they are known."""

    def __init__(
        self, problem: str, *, file: str = "", subject: str = "", field: str = "", hint: str = ""
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.file = file
        self.subject = subject
        self.field = field
        self.hint = hint

    def within(self, *, file: str = "", subject: str = "", field: str = "") -> "InputError":
        """Add what an outer reader knows of the place. What an inner one said stands."""
        self.file = self.file or file
        self.subject = self.subject or subject
        self.field = self.field or field
        return self

    def __str__(self) -> str:
        text = ": ".join(part for part in (self.file, self.subject, self.field, self.problem) if part)
        return f"{text} ({self.hint})" if self.hint else text


def check_type(allowed: type | UnionType, expected: str, **arguments: object) -> None:
    """Refuse a library call's argument of the wrong type, and name it."""
    for name, value in arguments.items():
        if not isinstance(value, allowed):
            raise InputError(f"expected {expected}, found {value!r:.60}", subject=name)


def not_found(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for an unknown name, suggesting the near ones, or all when they are few."""
    import difflib

    names = sorted(set(known))
    near = difflib.get_close_matches(name, names, n=3) or [n for n in names if n.startswith(name)][:3]
    if near:
        hint = f"did you mean {' or '.join(near)}?"
    else:
        hint = f"known: {', '.join(names)}" if 0 < len(names) <= 8 else ""
    return InputError(f'{kind} "{name}" not found', hint=hint)


class Refusal(msgspec.Struct, frozen=True):
    """A no from Kubernetes: its own reason and message, and the figures behind them."""

    reason: str
    message: str
    figures: dict[str, int | str] = {}
