"""`allocated_pods_state` and `actuated_pods_state`: JSON text inside JSON, with the text's checksum."""

from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from kubeallot.api.codec import without_nulls
from kubeallot.api.errors import InputError
from kubeallot.api.pod import ResourceList, Resources
from kubeallot.checkpoint.checksum import checksum_of_text, print_text
from kubeallot.checkpoint.states import ActuatedState, AllocatedState, PodRecord
from kubeallot.checkpoint.wire import (
    Format,
    OlderFormatError,
    Reading,
    Unsigned,
    convert,
    go_json,
    in_key_order,
    parse_object,
)

R = TypeVar("R", bound=AllocatedState | ActuatedState)

_OLDER_KEYS = frozenset({"allocationEntries", "resizeStatusEntries"})


class _File(msgspec.Struct):
    data: str
    checksum: Unsigned = 0


class _Entry(msgspec.Struct, rename="pascal"):
    container_resources: dict[str, Resources] = {}
    pod_level_resources: Resources | None = None
    empty_dir_volume_limits: ResourceList | None = None


class _Data(msgspec.Struct):
    entries: dict[str, _Entry] = {}


def read_records(plain: dict[str, Any], kind: type[R]) -> Reading[R]:
    _refuse_older(plain)
    file = convert(plain, _File)
    records, file_format, checksum = _read_data(file.data)
    return Reading(kind(dict(records)), file_format, file.checksum, checksum, print_text(file.data))


# Where no resize is under way, a node's two files often hold the same text, and are read one after the other.
@lru_cache(maxsize=1)
def _read_data(text: str) -> tuple[dict[str, PodRecord], Format, int]:
    data = parse_object(text, "data")
    _refuse_older(data)
    return records_in(data), _format_of(data), checksum_of_text(text)


def records_in(data: dict[str, Any]) -> dict[str, PodRecord]:
    try:
        entries = convert(data, _Data).entries
    except InputError:
        # The kubelet writes a null only where a field may be None, but it reads one anywhere.
        try:
            entries = convert(without_nulls(data), _Data).entries
        except RecursionError:
            raise InputError("it is nested too deeply", field="data") from None
    return {
        uid: PodRecord(entry.container_resources, entry.pod_level_resources, entry.empty_dir_volume_limits)
        for uid, entry in entries.items()
    }


def _refuse_older(plain: dict[str, Any]) -> None:
    if not _OLDER_KEYS.isdisjoint(plain):
        raise OlderFormatError("a pod_status_manager_state")


def _format_of(data: dict[str, Any]) -> Format:
    keys = {key for entry in (data.get("entries") or {}).values() for key in entry or ()}
    if "EmptyDirVolumeLimits" in keys:
        return Format.EXTENDED
    return Format.POD_LEVEL_RECORDS if "PodLevelResources" in keys else Format.BASIC


def write_records(state: AllocatedState | ActuatedState, file_format: Format) -> str:
    entries = {uid: _entry(record, file_format) for uid, record in in_key_order(state.pods).items()}
    data = go_json({"entries": entries} if entries else {})
    return go_json(_File(data, checksum_of_text(data)))


def _entry(record: PodRecord, file_format: Format) -> dict[str, object]:
    containers = {name: _ordered(resources) for name, resources in in_key_order(record.containers).items()}
    entry: dict[str, object] = {"ContainerResources": containers}
    if file_format is not Format.BASIC:
        entry["PodLevelResources"] = record.pod_level and _ordered(record.pod_level)
    if file_format is Format.EXTENDED:
        entry["EmptyDirVolumeLimits"] = record.volume_limits and in_key_order(record.volume_limits)
    return entry


def _ordered(resources: Resources) -> Resources:
    return Resources(in_key_order(resources.limits), in_key_order(resources.requests), resources.claims)
