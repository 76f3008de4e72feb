"""Reads the files that describe one node: hardware, kubelet configuration, checkpoints and usage."""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.checkpoint.formats import decode_state
from kubeallot.checkpoint.states import (
    ActuatedState,
    AllocatedState,
    CpuState,
    DeviceState,
    MemoryState,
    State,
)
from kubeallot.cluster.snapshot import NodeFiles
from kubeallot.sources.documents import only_document, parse_documents
from kubeallot.sources.lenient import from_typed
from kubeallot.sources.podresources import PodResources, parse_pod_resources
from kubeallot.sources.text import list_folder, read_bytes
from kubeallot.sources.usage import Summary
from kubeallot.topology.cadvisor import parse_machine_info
from kubeallot.topology.lscpu import parse_lscpu
from kubeallot.topology.machine import Machine
from kubeallot.topology.node_block import parse_node_block

T = TypeVar("T")

CONFIG = "config.yaml"
CONFIGZ = "configz.json"
MACHINE = "machine.json"
SUMMARY = "summary.json"
_UNREAD = "The configuration of "
STATE_KINDS: tuple[type[State], ...] = (AllocatedState, ActuatedState, CpuState, MemoryState, DeviceState)


class NodeFolder(msgspec.Struct, frozen=True):
    path: str
    files: NodeFiles
    # It names pods without their UIDs, so it means something only beside a snapshot.
    pod_resources: PodResources | None = None

    @property
    def is_empty(self) -> bool:
        return self.files == NodeFiles() and self.pod_resources is None


def read_node_folder(path: str) -> NodeFolder:
    """Of files that tell the same, the fuller wins: node.json, then configz.json and machine.json."""
    folder = _Folder(path)
    block = folder.document(parse_node_block, "node.json", "node.yaml", "node.yml")
    config: KubeletConfig | None
    machine: Machine | None
    if block:
        config, machine, devices = block.config, block.machine, block.devices
    else:
        config = folder.document(parse_kubelet_config, CONFIGZ, CONFIG, "config.yml", "config.json")
        machine = folder.document(parse_machine_info, MACHINE) or folder.read(
            _lscpu, "lscpu.txt", "lscpu.json"
        )
        devices = None
    summary = folder.document(lambda plain: from_plain(plain, Summary), SUMMARY)
    states = tuple(state for kind in STATE_KINDS if (state := folder.state(kind)))
    files = NodeFiles(config, machine, devices, states, summary.usage if summary else {})
    listed = folder.read(lambda data: parse_pod_resources(parse_documents(data, "")), "podresources.json")
    return NodeFolder(path, files, listed)


def parse_kubelet_config(plain: Any) -> KubeletConfig:
    """The reply of configz, or a configuration file."""
    if isinstance(plain, dict):
        plain = plain.get("kubeletconfig", plain)
    if isinstance(plain, dict) and plain.get("kind", "KubeletConfiguration") != "KubeletConfiguration":
        hint = str(plain.get("message", ""))
        raise InputError(f"expected a KubeletConfiguration, found a {plain['kind']}", hint=hint)
    return from_typed(plain, KubeletConfig)


def configuration_unread(whose: str, why: str) -> str:
    """The assumption for a kubelet whose configz failed. It lapses once a folder gives the configuration."""
    return f"{_UNREAD}{whose} could not be read ({why}), so it is taken to be the default one."


def without_lapsed(assumptions: tuple[str, ...], config: KubeletConfig | None) -> tuple[str, ...]:
    return tuple(each for each in dict.fromkeys(assumptions) if not (config and each.startswith(_UNREAD)))


# The nodes of a pool have the same hardware, and so share one Machine.
@lru_cache(maxsize=32)
def _lscpu(data: bytes) -> Machine:
    return parse_lscpu(data.decode())


class _Folder:
    def __init__(self, path: str) -> None:
        self._path = path
        self._names = set(list_folder(path))
        devices, name = os.path.split(DeviceState.file_name)
        if devices in self._names and os.path.isfile(os.path.join(path, devices, name)):
            self._names.add(DeviceState.file_name)

    def read(self, parse: Callable[[bytes], T], *names: str) -> T | None:
        """Parse the first of the files that is there."""
        spellings = (name + packed for name in names for packed in ("", ".gz"))
        name = next((name for name in spellings if name in self._names), None)
        if name is None:
            return None
        file = os.path.join(self._path, name)
        try:
            return parse(read_bytes(file))
        except InputError as error:
            raise error.within(file=file) from None

    def document(self, parse: Callable[[Any], T], *names: str) -> T | None:
        return self.read(lambda data: parse(only_document(parse_documents(data, ""))), *names)

    def state(self, kind: type[State]) -> State | None:
        names = kind.file_name, os.path.basename(kind.file_name)
        return self.read(lambda data: decode_state(data, kind), *names)
