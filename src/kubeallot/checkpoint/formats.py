"""From a state to the bytes of its file and back, in the format of each release."""

from typing import Any, cast

from kubeallot.api.errors import InputError
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.checkpoint.cpu_file import CpuContent, read_cpus
from kubeallot.checkpoint.device_file import read_devices, write_devices
from kubeallot.checkpoint.manager_file import read_manager, respelled, write_manager
from kubeallot.checkpoint.memory_file import MemoryContent
from kubeallot.checkpoint.records_file import read_records, write_records
from kubeallot.checkpoint.states import (
    ActuatedState,
    AllocatedState,
    CpuState,
    DeviceState,
    MemoryState,
    State,
)
from kubeallot.checkpoint.store import S
from kubeallot.checkpoint.wire import Format, Reading, parse_object

_VERIFY_HINT = "`kubeallot checkpoint verify` says more, and `repair` can mend it"


def decode_state(data: bytes, kind: type[S]) -> S:
    """Read a file of any supported format. Damage, a wrong checksum included, raises InputError."""
    reading = read_document(parse_object(data.decode(errors="replace")), kind)
    if isinstance(reading.state, CpuState | MemoryState) and not reading.state.policy:
        raise InputError("it is missing", field="policyName", hint=_VERIFY_HINT)
    if not reading.is_intact and not waives_checksum(reading):
        raise InputError(
            f"it is {reading.stored_checksum}, but the content's is {reading.right_checksum}",
            field="checksum",
            hint=_VERIFY_HINT,
        )
    return reading.state


def encode_state(state: State, release: Release) -> bytes:
    """The file that this release's kubelet would write."""
    return encode_as(state, format_written(type(state), release))


def read_document(plain: dict[str, Any], kind: type[S]) -> Reading[S]:
    reading: Reading[State]
    if issubclass(kind, AllocatedState | ActuatedState):
        reading = read_records(plain, kind)
    elif kind is CpuState:
        reading = read_cpus(respelled(plain))
    elif kind is MemoryState:
        reading = read_manager(respelled(plain), MemoryContent)
    else:
        reading = read_devices(plain)
    return cast(Reading[S], reading)


def encode_as(state: State, file_format: Format) -> bytes:
    match state:
        case AllocatedState() | ActuatedState():
            text = write_records(state, file_format)
        case CpuState():
            text = write_manager(CpuContent.of(state), file_format)
        case MemoryState():
            text = write_manager(MemoryContent.of(state), file_format)
        case DeviceState():
            text = write_devices(state)
    return text.encode()


def format_written(kind: type[State], release: Release) -> Format:
    if kind in (CpuState, MemoryState):
        if release.has(Behaviour.CHECKPOINT_EMBEDS_DATA):
            return Format.EXTENDED
        return Format.POD_LEVEL_ASSIGNMENTS if release.enabled(Gate.POD_LEVEL_MANAGERS) else Format.BASIC
    if kind is DeviceState or not release.has(Behaviour.CHECKPOINT_HAS_POD_LEVEL):
        return Format.BASIC
    return (
        Format.EXTENDED if release.has(Behaviour.CHECKPOINT_HAS_VOLUME_LIMITS) else Format.POD_LEVEL_RECORDS
    )


def simplest_format(state: State) -> Format:
    """Return the earliest format that can hold all of the state. Later releases load it too."""
    return next(each for each in Format if _survives(state, each))


def _survives(state: State, file_format: Format) -> bool:
    is_manager = isinstance(state, CpuState | MemoryState)
    if file_format is (Format.POD_LEVEL_RECORDS if is_manager else Format.POD_LEVEL_ASSIGNMENTS):
        return False
    return file_format is Format.EXTENDED or decode_state(encode_as(state, file_format), type(state)) == state


def waives_checksum(reading: Reading[State], release: Release | None = None) -> bool:
    """Whether this release, or else any, takes a checksum of 0 to mean that there is none to check."""
    if reading.stored_checksum or reading.format is not Format.BASIC:
        return False
    if isinstance(reading.state, MemoryState):
        return release is None or release.has(Behaviour.CHECKPOINT_OF_MEMORY_MAY_LACK_CHECKSUM)
    return isinstance(reading.state, CpuState)
