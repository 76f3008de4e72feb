"""The frame that `cpu_manager_state` and `memory_manager_state` share.

The basic format has the content's fields and a checksum of their printout. The pod-level one adds
`podEntries` to both. The extended one is a whole basic file, which lets an older kubelet start after a
downgrade, followed by all of the content as text in `data`, with `dataChecksum`.
"""

from typing import Any, Protocol, Self, TypeVar

import msgspec

from kubeallot.checkpoint.checksum import checksum_of, checksum_of_text, print_text
from kubeallot.checkpoint.states import CpuState, MemoryState
from kubeallot.checkpoint.wire import Format, Reading, Unsigned, convert, go_json, parse_object

M_co = TypeVar("M_co", bound=CpuState | MemoryState, covariant=True)

# The fields of a file, each with the value that Go gives it when it is left out.
WHOLE_FIELDS: dict[str, Any] = {"policyName": "", "defaultCpuSet": "", "machineState": {}}
FIELDS_BY_POD = ("entries", "podEntries", "baselines")
_EXTENSION = ("data", "dataChecksum")
_SPELLINGS = {name.lower(): name for name in (*WHOLE_FIELDS, *FIELDS_BY_POD, *_EXTENSION, "checksum")}


class Content(Protocol[M_co]):
    """A manager's state in the shape of its file."""

    def state(self) -> M_co: ...

    def cut_to(self, file_format: Format) -> Self:
        """Return the content without the fields that this format lacks."""

    def printout(self, file_format: Format) -> str: ...


class _Frame(msgspec.Struct, rename="camel"):
    checksum: Unsigned = 0
    data: str = ""
    data_checksum: Unsigned = 0


def field_name(key: str) -> str:
    """Go matches a key to a field in any case, and `defaultCPUSet` is a common spelling."""
    return _SPELLINGS.get(key.lower(), key)


def respelled(plain: dict[str, Any]) -> dict[str, Any]:
    return {field_name(key): value for key, value in plain.items()}


def read_manager(plain: dict[str, Any], shape: type[Content[M_co]]) -> Reading[M_co]:
    frame = convert(plain, _Frame)
    if frame.data or frame.data_checksum:
        state = convert(WHOLE_FIELDS | respelled(parse_object(frame.data, "data")), shape).state()
        return Reading.of(state, Format.EXTENDED, frame.data_checksum, print_text(frame.data))
    content = convert(WHOLE_FIELDS | plain, shape)
    # Without pod-level entries the two formats look alike, and only the checksum tells them apart.
    pod_level = content.printout(Format.POD_LEVEL_ASSIGNMENTS)
    if "podEntries" in plain or frame.checksum == checksum_of(pod_level):
        return Reading.of(content.state(), Format.POD_LEVEL_ASSIGNMENTS, frame.checksum, pod_level)
    return Reading.of(content.state(), Format.BASIC, frame.checksum, content.printout(Format.BASIC))


def without_extension(plain: dict[str, Any]) -> dict[str, Any]:
    """The basic file within an extended one."""
    return {key: value for key, value in plain.items() if field_name(key) not in _EXTENSION}


def write_manager(content: Content[M_co], file_format: Format) -> str:
    outer_format = Format.BASIC if file_format is Format.EXTENDED else file_format
    outer = content.cut_to(outer_format)
    fields = msgspec.to_builtins(outer) | {"checksum": checksum_of(outer.printout(outer_format))}
    if file_format is Format.EXTENDED:
        data = go_json(content)
        fields |= {"data": data, "dataChecksum": checksum_of_text(data)}
    return go_json(fields)
