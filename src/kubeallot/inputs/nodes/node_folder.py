"""Reads the files that describe one node: hardware, kubelet configuration, checkpoints and usage."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.checkpoint.states import KINDS, DeviceState, State
from kubeallot.inputs.formats.documents import only_document, parse_documents
from kubeallot.inputs.formats.folders import Folder, open_archive, open_folder
from kubeallot.inputs.formats.pastes import unpasted
from kubeallot.inputs.formats.text import as_utf8
from kubeallot.inputs.nodes.config_files import find_config
from kubeallot.inputs.nodes.kubelet_config import StatedConfig
from kubeallot.inputs.nodes.usage import StatsSummary
from kubeallot.inputs.objects.builder import name_some
from kubeallot.simulation.snapshot import NodeFiles
from kubeallot.topology.cadvisor import parse_machine_info
from kubeallot.topology.lscpu import parse_lscpu
from kubeallot.topology.machine import Machine
from kubeallot.topology.node_block import parse_node_block
from kubeallot.topology.numactl import with_numactl

if TYPE_CHECKING:
    from kubeallot.inputs.nodes.podresources import PodResources

T = TypeVar("T")

MACHINE = "machine.json"
SUMMARY = "summary.json"
_UNREAD = "The configuration of "
_BLOCKS = ("node.json", "node.yaml", "node.yml")
_MACHINE_INFO = (MACHINE, "machineinfo.json")
_LSCPU = ("lscpu.txt", "lscpu.json", "lscpu")
_NUMACTL = ("numactl.txt", "numactl")
# OpenShift's must-gather keeps the machine info in this archive.
_SYSINFO = "sysinfo.tgz"
_POD_RESOURCES = "podresources.json"
_KNOWN_NAMES = {
    *(*_BLOCKS, *_MACHINE_INFO, *_LSCPU, *_NUMACTL, _SYSINFO, _POD_RESOURCES, SUMMARY),
    *(os.path.basename(kind.file_name) for kind in KINDS),
}
# A kubelet's own folder has these too, and nobody expects them to be used.
_OF_NO_USE = {"config.json", "kubeconfig", "kubeadm-flags.env", "dra_manager_state", "instance-config.yaml"}


class NodeFolder(msgspec.Struct, frozen=True):
    path: str
    files: NodeFiles
    # It names pods without their UIDs, so it means something only beside a snapshot.
    pod_resources: PodResources | None = None
    # Whether the hardware and the configuration come from a `node` block.
    is_described: bool = False
    # The files that the configuration was put together from, unless it is known to be all that is in force.
    config_sources: tuple[str, ...] = ()
    # The configuration in `files`, with which of its settings were stated.
    stated: StatedConfig | None = None
    warnings: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        return self.files == NodeFiles() and self.pod_resources is None


def read_node_folder(source: str | Folder, *, warn_of_unused: bool = True) -> NodeFolder:
    """`source` is a folder, or the path of a folder or an archive."""
    folder = _Reader(source)
    setup = _setup(folder)
    summary = folder.document(lambda plain: from_plain(plain, StatsSummary), SUMMARY) or StatsSummary()
    states = tuple(state for kind in KINDS if (state := folder.state(kind)))
    setup = replace(
        setup,
        files=replace(setup.files, states=states, memory_usage=summary.usage, cpu_usage=summary.cpu_usage),
    )
    if warn_of_unused and folder.unused and not setup.is_empty:
        warning = (
            f"In {folder.path}, {name_some(folder.unused)} is not used. docs/inputs.md lists a node's files."
        )
        return replace(setup, warnings=(*setup.warnings, warning))
    return setup


def read_node_setup(path: str) -> NodeFolder:
    """Leave out usage and the checkpoints, which may be damaged."""
    return _setup(_Reader(path))


def configuration_unread(whose: str, why: str) -> str:
    """The assumption for a kubelet whose configz failed. It lapses once a folder gives the configuration."""
    return f"{_UNREAD}{whose} could not be read ({why}), so it is taken to be the default one."


def without_lapsed(assumptions: tuple[str, ...], config: KubeletConfig | None) -> tuple[str, ...]:
    return tuple(each for each in dict.fromkeys(assumptions) if not (config and each.startswith(_UNREAD)))


# The nodes of a pool have the same hardware, and so share one Machine.
@lru_cache(maxsize=32)
def _lscpu(data: bytes) -> Machine:
    return parse_lscpu(data.decode())


class _Reader:
    def __init__(self, source: str | Folder) -> None:
        if isinstance(source, str):
            source = open_folder(source, lambda path: not path.endswith(".log")) or Folder(source)
        self.folder = source
        self.path = source.path
        # The files that nothing has claimed yet.
        self.others = [name for name in source.files if name.removesuffix(".gz") not in _KNOWN_NAMES]

    @property
    def unused(self) -> list[str]:
        return [name for name in self.others if name not in _OF_NO_USE and self.folder.size(name)]

    def read(self, parse: Callable[[bytes], T], *names: str) -> T | None:
        """Parse the first of the files that is there, without what a paste put around it."""
        return self._read(lambda data: parse(unpasted(data)), names)

    def documents(self, parse: Callable[[list[Any]], T], *names: str) -> T | None:
        return self._read(lambda data: parse(parse_documents(data, "")), names)

    def document(self, parse: Callable[[Any], T], *names: str) -> T | None:
        return self.documents(lambda documents: parse(only_document(documents)), *names)

    def state(self, kind: type[State]) -> State | None:
        inner, name = os.path.split(kind.file_name)
        readers = (
            [_Reader(self.folder.sub(inner))]
            if kind is DeviceState and inner in self.folder.subfolders
            else []
        )
        states = (each.read(lambda data: _decode_state(data, kind), name) for each in (*readers, self))
        return next(filter(None, states), None)

    def _read(self, parse: Callable[[bytes], T], names: tuple[str, ...]) -> T | None:
        present = self.folder.files
        name = next((name + end for name in names for end in ("", ".gz") if name + end in present), None)
        if name is None:
            return None
        file = self.folder.path_of(name)
        try:
            return parse(as_utf8(self.folder.read(name), file))
        except InputError as error:
            raise error.within(file=file) from None


def _decode_state(data: bytes, kind: type[State]) -> State:
    """Many folders hold only a configuration, so this reader and the next are loaded on first use."""
    from kubeallot.checkpoint.formats import decode_state

    return decode_state(data, kind)


def _parse_pod_resources(documents: list[Any]) -> PodResources:
    from kubeallot.inputs.nodes.podresources import parse_pod_resources

    return parse_pod_resources(documents)


def _setup(folder: _Reader) -> NodeFolder:
    """Of files that tell the same, the fuller wins: a `node` block, then machine info, then lscpu."""
    listed = folder.documents(_parse_pod_resources, _POD_RESOURCES)
    found = find_config(folder.folder, folder.others)
    folder.others = [name for name in folder.others if name not in found.read]
    read = NodeFolder(folder.path, NodeFiles(), listed, warnings=found.warnings)
    if described := folder.document(lambda plain: (parse_node_block(plain), plain.get("kubelet")), *_BLOCKS):
        block, settings = described
        stated = StatedConfig.of(settings or {}).over(found.config)
        files = NodeFiles(stated.config, block.machine, block.devices)
        return replace(read, files=files, is_described=True, stated=stated)
    machine = (
        folder.document(parse_machine_info, *_MACHINE_INFO)
        or _gathered_hardware(folder)
        or _listed_hardware(folder)
    )
    files = NodeFiles(found.config.config if found.config else None, machine)
    return replace(
        read, files=files, stated=found.config, config_sources=() if found.is_reported else found.read
    )


def _gathered_hardware(folder: _Reader) -> Machine | None:
    if _SYSINFO not in folder.folder.files:
        return None
    data, file = folder.folder.read(_SYSINFO), folder.folder.path_of(_SYSINFO)
    inner = open_archive(data, file, lambda path: path in _MACHINE_INFO)
    return _Reader(inner).document(parse_machine_info, *_MACHINE_INFO) if inner else None


def _listed_hardware(folder: _Reader) -> Machine | None:
    machine = folder.read(_lscpu, *_LSCPU)

    def add_numa_nodes(data: bytes) -> Machine:
        if machine is None:
            raise InputError("numactl does not show cores", hint="save `lscpu -p` beside it as lscpu.txt")
        return with_numactl(machine, data.decode())

    return folder.read(add_numa_nodes, *_NUMACTL) or machine
