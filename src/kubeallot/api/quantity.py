"""Exact resource quantities with Kubernetes' grammar, rounding and canonical spelling."""

import re
from enum import Enum
from functools import lru_cache

from kubeallot.api.errors import InputError

_NANO = 10**9
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_DECIMAL_SUFFIX = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_GRAMMAR = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?([eEinumkKMGTP]*[-+]?[0-9]*)")
_EXPONENT = re.compile(r"[eE]([-+]?[0-9]+)")
_BAD_FORMAT = "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
_BAD_SUFFIX = "unable to parse quantity's suffix"
_LARGEST_BINARY = (2**63 - 1) * _NANO
# Far above any real amount, and small enough that 10**n is instant.
_MOST_DIGITS = 400


class Notation(Enum):
    """The suffix family, which Kubernetes keeps when it respells a quantity."""

    DECIMAL = "DecimalSI"
    BINARY = "BinarySI"
    EXPONENT = "DecimalExponent"


class QuantityError(InputError, ValueError):
    """Text that is no quantity. `api_message` is what the API server says of it."""

    def __init__(self, text: str, api_message: str) -> None:
        super().__init__(f'"{text[:60]}" is not a quantity', hint=_spelling_hint(text))
        self.api_message = api_message


class Quantity:
    """An immutable amount. It compares by value; `str` gives the spelling that Kubernetes stores."""

    __slots__ = ("_text", "_value", "decimals", "milli", "nano", "notation")

    def __init__(self, nano: int, notation: Notation = Notation.DECIMAL, text: str = "") -> None:
        self.nano = nano
        # Thousandths and whole units, both rounded away from zero.
        if nano >= 0:
            self.milli, self._value = -(-nano // 10**6), -(-nano // _NANO)
        else:
            self.milli, self._value = nano // 10**6, nano // _NANO
        # How many decimal places it needs: 0, 3 or 9.
        self.decimals = 9 if nano % 10**6 else 3 if self.milli % 1000 else 0
        self.notation = notation
        self._text = text

    @staticmethod
    def parse(written: object) -> "Quantity":
        """Read a string, or the number that YAML or JSON made of one."""
        if isinstance(written, str):
            return _parse(written)
        if isinstance(written, Quantity):
            return written
        if isinstance(written, bool) or not isinstance(written, int | float):
            raise QuantityError(str(written), _BAD_FORMAT)
        # A float goes by its shortest decimal spelling, so no binary fraction enters the value.
        whole = isinstance(written, int) or written.is_integer()
        return _parse(str(int(written)) if whole else repr(written))

    @staticmethod
    def of_milli(milli: int, notation: Notation = Notation.DECIMAL) -> "Quantity":
        return Quantity(milli * 10**6, notation)

    @staticmethod
    def of_bytes(count: int) -> "Quantity":
        return Quantity(count * _NANO, Notation.BINARY)

    @property
    def value(self) -> int:
        """Whole units, rounded away from zero."""
        return self._value

    def rounded_to_milli(self) -> "Quantity":
        """The amount as the API server stores it."""
        return self if self.decimals <= 3 else Quantity.of_milli(self.milli, self.notation)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantity) and self.nano == other.nano

    def __lt__(self, other: "Quantity") -> bool:
        return self.nano < other.nano

    def __le__(self, other: "Quantity") -> bool:
        return self.nano <= other.nano

    def __gt__(self, other: "Quantity") -> bool:
        return self.nano > other.nano

    def __ge__(self, other: "Quantity") -> bool:
        return self.nano >= other.nano

    def __hash__(self) -> int:
        return hash(self.nano)

    def __bool__(self) -> bool:
        return self.nano != 0

    def __add__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nano + other.nano, self.notation if self.nano else other.notation)

    def __sub__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nano - other.nano, self.notation if self.nano else other.notation)

    def __str__(self) -> str:
        if not self._text:
            self._text = _canonical(self.nano, self.notation)
        return self._text

    def __repr__(self) -> str:
        return f"Quantity.parse({str(self)!r})"


def _divide_away_from_zero(amount: int, divisor: int) -> int:
    return -(-amount // divisor) if amount >= 0 else amount // divisor


ZERO = Quantity(0)


@lru_cache(maxsize=1 << 16)
def _parse(written: str) -> Quantity:
    text = written.strip()
    match = _GRAMMAR.fullmatch(text)
    if not text or not match or len(text) > _MOST_DIGITS:
        raise QuantityError(written, _BAD_FORMAT)
    sign, whole, fraction, suffix = match.groups(default="")
    whole = whole.lstrip("0") or "0"
    digits = whole + fraction
    signed = int(sign + digits)
    if suffix and suffix in _BINARY:
        power = _BINARY.index(suffix)
        nano = _divide_away_from_zero(signed * 1024**power * _NANO, 10 ** len(fraction))
        nano = max(-_LARGEST_BINARY, min(nano, _LARGEST_BINARY))
        # Kubernetes keeps text that passes a quick test for being canonical, even where it is not.
        as_typed = not fraction and len(whole) + 3 * power <= 14 and signed % 8 != 0
        return Quantity(nano, Notation.BINARY, text if as_typed else "")
    if suffix in _DECIMAL:
        notation, exponent = Notation.DECIMAL, _DECIMAL[suffix]
    elif (written_exponent := _EXPONENT.fullmatch(suffix)) and abs(int(written_exponent[1])) <= _MOST_DIGITS:
        notation, exponent = Notation.EXPONENT, int(written_exponent[1])
    else:
        raise QuantityError(written, _BAD_SUFFIX)
    scale = exponent - len(fraction)
    nano = signed * 10 ** (scale + 9) if scale >= -9 else _divide_away_from_zero(signed, 10 ** (-9 - scale))
    as_typed = (
        len(digits) <= 18 and scale >= -9 and scale % 3 == 0 and digits[0] != "0" and digits[-3:] != "000"
    )
    return Quantity(nano, notation, text if as_typed else "")


def _canonical(nano: int, notation: Notation) -> str:
    if nano == 0:
        return "0"
    if notation is Notation.BINARY and nano % _NANO == 0 and abs(nano) >= 1024 * _NANO:
        count, power = nano // _NANO, 0
        while count % 1024 == 0 and power < len(_BINARY) - 1:
            count, power = count // 1024, power + 1
        return f"{count}{_BINARY[power]}"
    count, exponent = nano, -9
    while count % 1000 == 0 and (notation is Notation.EXPONENT or exponent < 18):
        count, exponent = count // 1000, exponent + 3
    if notation is Notation.EXPONENT:
        return f"{count}e{exponent}" if exponent else str(count)
    return f"{count}{_DECIMAL_SUFFIX[exponent]}"


def _spelling_hint(text: str) -> str:
    if sized := re.fullmatch(r"\s*([0-9.]+)\s*([kmgtp])i?b?\s*", text, re.IGNORECASE):
        number, letter = sized[1], sized[2].upper()
        if sized[2] == "m" and text.strip().endswith("m"):
            return f"did you mean {number}m?"
        return f"did you mean {number}{letter}i or {number}{'k' if letter == 'K' else letter}?"
    return "write CPU as 500m or 2, and memory as 512Mi or 1G"
