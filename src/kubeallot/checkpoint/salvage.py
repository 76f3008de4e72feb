"""Picks what is still whole out of a state file that cannot be read from end to end."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from kubeallot.api.errors import InputError
from kubeallot.checkpoint.cpu_file import CpuContent
from kubeallot.checkpoint.device_file import read_devices
from kubeallot.checkpoint.manager_file import FIELDS_BY_POD, WHOLE_FIELDS, field_name
from kubeallot.checkpoint.memory_file import MemoryContent
from kubeallot.checkpoint.records_file import records_in
from kubeallot.checkpoint.states import ActuatedState, AllocatedState, CpuState, MemoryState, State
from kubeallot.checkpoint.wire import convert, parse_object

T = TypeVar("T")
Plain = dict[str, Any]

_KEY = re.compile(r'"([^"\\]{1,253})"\s*:\s*')
_NEXT_KEY = re.compile(r"\s*[{,]\s*" + _KEY.pattern)
_DEVICE_ENTRY = re.compile(r'\{\s*"PodUID"')
_POD_UID = re.compile(r'"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})\\?"')


def salvage(text: str, kind: type[State]) -> State:
    """Every field and entry that is whole and well formed, before the damage or after it.

    A policy that is lost is the empty string. Where the file has two copies, the later one wins.
    """
    # Unescaping quotes exposes the JSON within `data`. No name or amount has a quote of its own.
    text = text.replace('\\"', '"')
    if issubclass(kind, AllocatedState | ActuatedState):
        return kind(records_in({"entries": dict(_record_entries(text))}))
    if kind is CpuState:
        return _manager_state(text, lambda plain: convert(plain, CpuContent).state())
    if kind is MemoryState:
        return _manager_state(text, lambda plain: convert(plain, MemoryContent).state())
    return _device_state(text)


def pods_named(text: str) -> set[str]:
    return set(_POD_UID.findall(text))


def value_at(text: str, start: int) -> tuple[Any, int] | None:
    """The JSON value that starts here, and where it ends."""
    try:
        _, end = json.JSONDecoder().raw_decode(text, start)
        # The standard parser finds the end, but lets NaN and half a surrogate pair through.
        return parse_object(f'{{"value":{text[start:end]}}}')["value"], end
    except (ValueError, RecursionError, InputError):
        return None


def _members(text: str, start: int) -> Plain:
    """Return the members of the object that starts here, as far as they are whole."""
    members: Plain = {}
    if not text.startswith("{", start):
        return members
    while (key := _NEXT_KEY.match(text, start)) and (found := value_at(text, key.end())):
        members[key[1]], start = found
    return members


def _is_read_by(read: Callable[[Plain], object], plain: Plain) -> bool:
    try:
        read(plain)
    except InputError:
        return False
    return True


def _record_entries(text: str) -> Iterator[tuple[str, Plain]]:
    for key in _KEY.finditer(text):
        first = _NEXT_KEY.match(text, key.end())
        if first and first[1] == "ContainerResources":
            entry = _members(text, key.end())
            if entry and _is_read_by(records_in, {"entries": {key[1]: entry}}):
                yield key[1], entry


def _manager_state(text: str, read: Callable[[Plain], T]) -> T:
    plain: Plain = dict(WHOLE_FIELDS)
    field = ""
    for key in _KEY.finditer(text):
        if field_name(key[1]) in (*WHOLE_FIELDS, *FIELDS_BY_POD):
            field = field_name(key[1])
            found = value_at(text, key.end()) if field in WHOLE_FIELDS else None
            if found and _is_read_by(read, WHOLE_FIELDS | {field: found[0]}):
                plain[field] = found[0]
        elif field in FIELDS_BY_POD:
            for name, value in _members(text, key.end()).items():
                if _is_read_by(read, WHOLE_FIELDS | {field: {key[1]: {name: value}}}):
                    plain.setdefault(field, {}).setdefault(key[1], {})[name] = value
    return read(plain)


def _device_state(text: str) -> State:
    def read(data: Plain) -> State:
        return read_devices({"Data": data}).state

    found = (value_at(text, start.start()) for start in _DEVICE_ENTRY.finditer(text))
    entries = [each[0] for each in found if each and _is_read_by(read, {"PodDeviceEntries": [each[0]]})]
    registered = {
        resource: ids
        for key in _KEY.finditer(text)
        if key[1] == "RegisteredDevices"
        for resource, ids in _members(text, key.end()).items()
        if _is_read_by(read, {"RegisteredDevices": {resource: ids}})
    }
    return read({"PodDeviceEntries": entries, "RegisteredDevices": registered})
