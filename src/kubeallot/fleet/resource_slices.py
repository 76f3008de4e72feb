"""The ResourceSlices in which a node offers devices to dynamic resource allocation."""

import re
from collections import Counter
from typing import Any

from kubeallot.api.errors import InputError
from kubeallot.topology.machine import PluginDevice, PluginDevices

_MOST_DEVICES_IN_SLICE = 128
_SET_BY_FLEET = ("pool", "nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection")


def slice_specs(written: bool | list[dict[str, Any]], devices: PluginDevices) -> tuple[dict[str, Any], ...]:
    """Return the slice specs, without pool and node, that a group's `resourceSlices` stands for."""
    if isinstance(written, bool):
        if written and not devices:
            raise InputError("there are no devices to publish", field="resourceSlices")
        return tuple(_specs_of_devices(devices)) if written else ()
    for index, spec in enumerate(written):
        if not isinstance(spec.get("driver"), str):
            raise InputError("a driver is required", field=f"resourceSlices[{index}]")
        if given := [key for key in _SET_BY_FLEET if key in spec]:
            raise InputError("is filled in for each node", field=f"resourceSlices[{index}].{given[0]}")
    return tuple(written)


def _specs_of_devices(devices: PluginDevices) -> list[dict[str, Any]]:
    """The resource `example.com/gpu` becomes the driver `gpu.example.com`."""
    specs = []
    for resource, listed in devices.items():
        driver = ".".join(map(_as_name, reversed(resource.split("/"))))
        for start in range(0, len(listed), _MOST_DEVICES_IN_SLICE):
            some = listed[start : start + _MOST_DEVICES_IN_SLICE]
            specs.append({"driver": driver, "devices": list(map(_device, some))})
    return specs


def _device(device: PluginDevice) -> dict[str, Any]:
    attributes = {} if device.numa is None else {"attributes": {"numaNode": {"int": device.numa}}}
    return {"name": _as_name(device.id).replace(".", "-"), **attributes}


def _as_name(text: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", text.lower()).strip("-.")


def slices_of(node: str, specs: tuple[dict[str, Any], ...]) -> dict[str, dict[str, Any]]:
    """Return complete specs by the slice's name. Each driver has one pool, named after the node."""
    counts = Counter(spec["driver"] for spec in specs)
    return {
        f"{node}-{spec['driver'].lower()}-{index}": {
            **spec,
            "nodeName": node,
            "pool": {"name": node, "generation": 1, "resourceSliceCount": counts[spec["driver"]]},
        }
        for index, spec in enumerate(specs)
    }
