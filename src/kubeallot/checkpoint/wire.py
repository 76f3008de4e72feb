"""What the five file formats have in common: Go's JSON, and the result of reading one."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from kubeallot.api.codec import field_error, to_json
from kubeallot.api.errors import InputError
from kubeallot.api.quantity import Quantity
from kubeallot.checkpoint.checksum import checksum_of
from kubeallot.checkpoint.states import State

K = TypeVar("K", str, int)
T = TypeVar("T")
S = TypeVar("S", bound=State)
S_co = TypeVar("S_co", bound=State, covariant=True)

Unsigned = Annotated[int, msgspec.Meta(ge=0)]

_GO_ESCAPES = {character: f"\\u{character:04x}" for character in map(ord, "<>&\u2028\u2029")}


class Format(StrEnum):
    """A file's format, named after the first release that writes it."""

    BASIC = "1.33"
    POD_LEVEL_RECORDS = "1.35"
    POD_LEVEL_ASSIGNMENTS = "1.36"
    EXTENDED = "1.37"


class OlderFormatError(InputError):
    """The file seems undamaged, but comes from a kubelet older than the formats that are read here."""

    def __init__(self, which: str) -> None:
        super().__init__(f"this is {which}, a format older than Kubernetes {Format.BASIC}")


class Reading(msgspec.Struct, Generic[S_co], frozen=True):
    """A file's content, whether or not its checksum is right."""

    state: S_co
    format: Format
    stored_checksum: int
    right_checksum: int
    # The text that the checksum is taken of.
    printout: str

    @classmethod
    def of(cls, state: S, file_format: Format, stored_checksum: int, printout: str) -> "Reading[S]":
        return Reading(state, file_format, stored_checksum, checksum_of(printout), printout)

    @property
    def is_intact(self) -> bool:
        return self.stored_checksum == self.right_checksum


def parse_object(text: str, field: str = "") -> dict[str, Any]:
    if not text.strip():
        raise InputError("it is empty", field=field)
    try:
        plain = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        reason = str(error).removeprefix("JSON is malformed: ")
        raise InputError(f"not valid JSON: {reason[0].lower()}{reason[1:]}", field=field) from None
    if not isinstance(plain, dict):
        raise InputError("expected a JSON object", field=field)
    return plain


def convert(plain: object, kind: type[T]) -> T:
    """Like `api.codec.from_plain`, but nulls stay: they count in a checksum."""
    try:
        return msgspec.convert(plain, kind, str_keys=True, dec_hook=_quantity_as_written)
    except msgspec.ValidationError as error:
        raise field_error(error) from None


def _quantity_as_written(_: type, written: object) -> Quantity:
    """The kubelet writes a gigabyte that it computed as 1000000000; it must go back as that, not as 1G."""
    amount = Quantity.parse(written)
    is_respelled = isinstance(written, str) and str(amount) != written
    return Quantity(amount.nano, amount.notation, str(written)) if is_respelled else amount


def go_json(value: object) -> str:
    return to_json(value).decode().translate(_GO_ESCAPES)


def in_key_order(entries: Mapping[K, T]) -> dict[K, T]:
    """As Go writes a map: by the text of its keys, so NUMA node 10 comes before 2."""
    return {key: entries[key] for key in sorted(entries, key=str)}
