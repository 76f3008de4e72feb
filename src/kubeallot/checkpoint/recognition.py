"""Telling which state file some bytes are, whatever the file is called."""

import json
import re

from kubeallot.checkpoint.states import (
    KINDS,
    ActuatedState,
    AllocatedState,
    CpuState,
    DeviceState,
    MemoryState,
    State,
)

# This file held the allocated records before 1.33. Later kubelets ignore it.
OLDER_FILE_NAME = "pod_status_manager_state"
RECORD_KINDS: tuple[type[State], ...] = (AllocatedState, ActuatedState)

_MARKS: tuple[tuple[re.Pattern[str], tuple[type[State], ...]], ...] = (
    (re.compile(r'"defaultCpuSet\\?"', re.IGNORECASE), (CpuState,)),
    (re.compile(r'"machineState\\?"'), (MemoryState,)),
    (re.compile(r'"(PodDeviceEntries|RegisteredDevices)"'), (DeviceState,)),
    (re.compile(r'"(ContainerResources|allocationEntries)\\?"|^\s*\{\s*"data"\s*:\s*"\{'), RECORD_KINDS),
    (re.compile(r'"policyName"\s*:\s*"(static|none)"'), (CpuState,)),
    (re.compile(r'"policyName"\s*:\s*"(Static|None)"'), (MemoryState,)),
)
_NAME_PARTS: dict[str, type[State]] = {
    "actuated": ActuatedState,
    "allocated": AllocatedState,
    OLDER_FILE_NAME: AllocatedState,
    "cpu_manager": CpuState,
    "memory_manager": MemoryState,
    "kubelet_internal": DeviceState,
}


def base_name(kind: type[State]) -> str:
    return kind.file_name.rpartition("/")[2]


def text_of(data: bytes) -> str:
    """Decode a file, also if an editor saved it as UTF-16 or with a byte-order mark."""
    return data.decode(json.detect_encoding(data) if has_byte_order_mark(data) else "utf-8", errors="replace")


def has_byte_order_mark(data: bytes) -> bool:
    return data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"))


def kinds_by_content(data: bytes) -> tuple[type[State], ...]:
    """Return the kinds of state that the content could be. The allocated and actuated files look alike."""
    text = text_of(data)
    return next((kinds for mark, kinds in _MARKS if mark.search(text)), ())


def recognise(name: str, data: bytes) -> tuple[type[State], ...]:
    """The kinds that a file may be. Its own name settles it, since the kubelet goes by that."""
    if own := tuple(kind for kind in KINDS if base_name(kind) == name):
        return own
    hinted = next(((kind,) for part, kind in _NAME_PARTS.items() if part in name.lower()), ())
    found = kinds_by_content(data)
    return hinted if hinted and (hinted[0] in found or not found) else found
