"""`kubelet_internal_checkpoint`: which container has which devices of the device plugins."""

from typing import Any

import msgspec

from kubeallot.checkpoint.checksum import checksum_of, print_list, print_map
from kubeallot.checkpoint.states import DeviceAssignment, DeviceState
from kubeallot.checkpoint.wire import (
    Format,
    OlderFormatError,
    Reading,
    Unsigned,
    convert,
    go_json,
    in_key_order,
)


class _Entry(msgspec.Struct, rename="pascal"):
    pod_uid: str = msgspec.field(name="PodUID")
    container_name: str
    resource_name: str
    device_ids: dict[int, tuple[str, ...] | None] | tuple[str, ...] | None = msgspec.field(name="DeviceIDs")
    alloc_resp: bytes | None

    @property
    def devices(self) -> dict[int, tuple[str, ...] | None] | None:
        if isinstance(self.device_ids, tuple):
            raise OlderFormatError("a device checkpoint without NUMA nodes")
        return self.device_ids

    def state(self) -> DeviceAssignment:
        devices = {node: ids or () for node, ids in (self.devices or {}).items()}
        response = self.alloc_resp or b""
        return DeviceAssignment(self.pod_uid, self.container_name, self.resource_name, devices, response)

    def __str__(self) -> str:
        return (
            f"{{PodUID:(string){self.pod_uid} ContainerName:(string){self.container_name} "
            f"ResourceName:(string){self.resource_name} "
            f"DeviceIDs:(checkpoint.DevicesPerNUMA){print_map(self.devices, print_list)} "
            f"AllocResp:([]uint8){print_list(self.alloc_resp)}}}"
        )


class _Data(msgspec.Struct, rename="pascal"):
    pod_device_entries: list[_Entry] | None = None
    registered_devices: dict[str, tuple[str, ...] | None] | None = {}

    def __str__(self) -> str:
        return (
            "(checkpoint.checkpointData)"
            f"{{PodDeviceEntries:([]checkpoint.PodDevicesEntry){print_list(self.pod_device_entries)} "
            f"RegisteredDevices:(map[string][]string){print_map(self.registered_devices, print_list)}}}"
        )


class _File(msgspec.Struct, rename="pascal"):
    data: _Data
    checksum: Unsigned = 0


def read_devices(plain: dict[str, Any]) -> Reading[DeviceState]:
    file = convert(plain, _File)
    state = DeviceState(
        tuple(entry.state() for entry in file.data.pod_device_entries or ()),
        {resource: ids or () for resource, ids in (file.data.registered_devices or {}).items()},
    )
    return Reading.of(state, Format.BASIC, file.checksum, str(file.data))


def write_devices(state: DeviceState) -> str:
    entries = [
        _Entry(each.pod_uid, each.container, each.resource, in_key_order(each.devices), each.plugin_response)
        for each in state.assignments
    ]
    data = _Data(entries or None, in_key_order(state.registered))
    return go_json(_File(data, checksum_of(str(data))))
