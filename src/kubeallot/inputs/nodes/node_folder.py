"""Reads the files that describe one node: hardware, kubelet configuration, checkpoints and usage."""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import from_plain, to_plain
from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.checkpoint.formats import decode_state
from kubeallot.checkpoint.states import KINDS, DeviceState, State
from kubeallot.inputs.formats.documents import only_document, parse_documents
from kubeallot.inputs.formats.lenient import from_typed
from kubeallot.inputs.formats.text import list_folder, read_bytes
from kubeallot.inputs.nodes.kubelet_flags import parse_kubeadm_flags, with_flags
from kubeallot.inputs.nodes.podresources import PodResources, parse_pod_resources
from kubeallot.inputs.nodes.usage import StatsSummary
from kubeallot.simulation.snapshot import NodeFiles
from kubeallot.topology.cadvisor import parse_machine_info
from kubeallot.topology.lscpu import parse_lscpu
from kubeallot.topology.machine import Machine
from kubeallot.topology.node_block import parse_node_block
from kubeallot.topology.numactl import with_numactl

T = TypeVar("T")

CONFIG = "config.yaml"
CONFIGZ = "configz.json"
MACHINE = "machine.json"
SUMMARY = "summary.json"
_KUBEADM_FLAGS = "kubeadm-flags.env"
_UNREAD = "The configuration of "


class NodeFolder(msgspec.Struct, frozen=True):
    path: str
    files: NodeFiles
    # It names pods without their UIDs, so it means something only beside a snapshot.
    pod_resources: PodResources | None = None
    # Whether the hardware and the configuration come from a `node` block.
    is_described: bool = False
    # The files that the configuration was put together from, unless it is known to be all that is in force.
    config_sources: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        return self.files == NodeFiles() and self.pod_resources is None


def read_node_folder(path: str) -> NodeFolder:
    folder = _Folder(path)
    setup = _setup(folder)
    summary = folder.document(lambda plain: from_plain(plain, StatsSummary), SUMMARY) or StatsSummary()
    states = tuple(state for kind in KINDS if (state := folder.state(kind)))
    return replace(setup, files=replace(setup.files, states=states, memory_usage=summary.usage))


def read_node_setup(path: str) -> NodeFolder:
    """Leaves out usage and the checkpoints, which may be damaged."""
    return _setup(_Folder(path))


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
        self.path = path
        self._names = set(list_folder(path))
        devices, name = os.path.split(DeviceState.file_name)
        if devices in self._names and os.path.isfile(os.path.join(path, devices, name)):
            self._names.add(DeviceState.file_name)

    def first(self, *names: str) -> str | None:
        spellings = (name + packed for name in names for packed in ("", ".gz"))
        return next((name for name in spellings if name in self._names), None)

    def read(self, parse: Callable[[bytes], T], *names: str) -> T | None:
        """Parse the first of the files that is there."""
        name = self.first(*names)
        if name is None:
            return None
        file = os.path.join(self.path, name)
        try:
            return parse(read_bytes(file))
        except InputError as error:
            raise error.within(file=file) from None

    def document(self, parse: Callable[[Any], T], *names: str) -> T | None:
        return self.read(lambda data: parse(only_document(parse_documents(data, ""))), *names)

    def state(self, kind: type[State]) -> State | None:
        names = kind.file_name, os.path.basename(kind.file_name)
        return self.read(lambda data: decode_state(data, kind), *names)


def _setup(folder: _Folder) -> NodeFolder:
    """Of files that tell the same, the fuller wins: node.json, then configz.json and machine.json."""
    listed = folder.read(lambda data: parse_pod_resources(parse_documents(data, "")), "podresources.json")
    if block := folder.document(parse_node_block, "node.json", "node.yaml", "node.yml"):
        files = NodeFiles(block.config, block.machine, block.devices)
        return NodeFolder(folder.path, files, listed, is_described=True)
    config, sources = _configuration(folder)
    machine = folder.document(parse_machine_info, MACHINE) or _listed_hardware(folder)
    return NodeFolder(folder.path, NodeFiles(config, machine), listed, config_sources=sources)


def _listed_hardware(folder: _Folder) -> Machine | None:
    machine = folder.read(_lscpu, "lscpu.txt", "lscpu.json")

    def add_numa_nodes(data: bytes) -> Machine:
        if machine is None:
            raise InputError("numactl does not show cores", hint="save `lscpu -p` beside it as lscpu.txt")
        return with_numactl(machine, data.decode())

    return folder.read(add_numa_nodes, "numactl.txt") or machine


def _configuration(folder: _Folder) -> tuple[KubeletConfig | None, tuple[str, ...]]:
    if config := folder.document(parse_kubelet_config, CONFIGZ):
        return config, ()
    name = folder.first(CONFIG, "config.yml")
    # On EKS, config.json is the configuration. In /var/lib/kubelet it holds registries' credentials.
    if not name and folder.read(lambda data: b"kubeletconfig" in data.lower(), "config.json"):
        name = "config.json"
    if not (name and (config := folder.document(parse_kubelet_config, name))):
        return None, ()
    flagged = folder.read(
        lambda data: parse_kubelet_config(with_flags(to_plain(config), parse_kubeadm_flags(data.decode()))),
        _KUBEADM_FLAGS,
    )
    return (flagged, (name, _KUBEADM_FLAGS)) if flagged else (config, (name,))
