"""Reads a node's hardware and configuration from folders whose checkpoints may be damaged."""

import os
import shlex
from collections.abc import Callable
from typing import TypeVar

import msgspec

from kubeallot.api.codec import to_plain
from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.sources.documents import parse_documents, read_document
from kubeallot.sources.kubelet_flags import parse_flags, with_flags
from kubeallot.sources.node_folder import CONFIG, CONFIGZ, MACHINE, parse_kubelet_config
from kubeallot.sources.podresources import PodResources, parse_pod_resources
from kubeallot.sources.text import read_bytes
from kubeallot.topology.cadvisor import parse_machine_info
from kubeallot.topology.lscpu import parse_lscpu
from kubeallot.topology.machine import Machine
from kubeallot.topology.node_block import parse_node_block

T = TypeVar("T")

_KUBEADM_FLAGS = "kubeadm-flags.env"


class NodeFacts(msgspec.Struct):
    """The first folder that tells a thing settles it."""

    config: KubeletConfig | None = None
    machine: Machine | None = None
    machine_is_described: bool = False
    pod_resources: PodResources | None = None
    assumptions: list[str] = []


def add_folder(facts: NodeFacts, folder: str, *other_config_names: str) -> bool:
    """Whether the folder has anything to tell."""
    config_names = CONFIGZ, CONFIG, "config.yml", *other_config_names
    block = _parsed(
        lambda file: parse_node_block(read_document(file)), folder, "node.json", "node.yaml", "node.yml"
    )
    config = block.config if block else _parsed(_config, folder, *config_names)
    machine = (
        (block and block.machine)
        or _parsed(lambda file: parse_machine_info(read_document(file)), folder, MACHINE)
        or _parsed(lambda file: parse_lscpu(read_bytes(file).decode()), folder, "lscpu.txt", "lscpu.json")
    )
    listed = _parsed(_pod_resources, folder, "podresources.json")
    if facts.config is None and not block and _first(folder, *config_names) == os.path.join(folder, CONFIG):
        facts.assumptions.append(
            f"{os.path.join(folder, CONFIG)} is taken to be in force, with no flag or drop-in file over it"
            + (f" but {_KUBEADM_FLAGS}." if _first(folder, _KUBEADM_FLAGS) else ".")
        )
    facts.config = facts.config or config
    if facts.machine is None:
        facts.machine, facts.machine_is_described = machine, block is not None
    facts.pod_resources = facts.pod_resources or listed
    return bool(config or machine or listed)


def _first(folder: str, *names: str) -> str | None:
    files = (os.path.join(folder, name + packed) for name in names for packed in ("", ".gz"))
    return next(filter(os.path.isfile, files), None)


def _parsed(parse: Callable[[str], T], folder: str, *names: str) -> T | None:
    file = _first(folder, *names)
    try:
        return parse(file) if file else None
    except InputError as error:
        raise error.within(file=file or "") from None


def _config(file: str) -> KubeletConfig:
    config = parse_kubelet_config(read_document(file))
    arguments = _parsed(_kubeadm_arguments, os.path.dirname(file), _KUBEADM_FLAGS)
    if not arguments or os.path.basename(file) == CONFIGZ:
        return config
    return parse_kubelet_config(with_flags(to_plain(config), parse_flags(arguments)))


def _kubeadm_arguments(file: str) -> list[str]:
    try:
        settings = shlex.split(read_bytes(file).decode(), comments=True)
    except ValueError as error:
        raise InputError(str(error).lower()) from None
    return [argument for setting in settings for argument in setting.partition("=")[2].split()]


def _pod_resources(file: str) -> PodResources:
    return parse_pod_resources(parse_documents(read_bytes(file), ""))
