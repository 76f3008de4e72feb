"""Finds a kubelet's configuration in a folder by its content, since each platform has its own names."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.api.spelling import nearest
from kubeallot.inputs.formats.documents import parse_documents
from kubeallot.inputs.formats.folders import Folder
from kubeallot.inputs.formats.pastes import unpasted
from kubeallot.inputs.formats.text import as_utf8, read_unchanged
from kubeallot.inputs.nodes.config_spelling import warnings_on
from kubeallot.inputs.nodes.kubelet_config import (
    ATTRIBUTES,
    NO_FILE,
    Settings,
    StatedConfig,
    merged_settings,
    parse_kubelet_config,
)
from kubeallot.inputs.nodes.kubelet_flags import Flags, parse_flags, parse_kubeadm_flags, with_flags

CONFIG = "config.yaml"
CONFIGZ = "configz.json"
_LARGEST = 1 << 20
_DEEPEST_DROP_IN = 4
# A file with such a name must be a kubelet's configuration. Of two that differ, the earlier name wins.
_USUAL_NAMES = (CONFIGZ, CONFIG, "config.yml")
_BACKUP = re.compile(r".*(?:~|[._-](?:bak|backup|old|orig|save|rpmsave|rpmnew|dpkg-\w+|tmp)\b.*)")
# This is slow to compile and seldom needed, so it is compiled on first use.
_SIGNS = (
    rb"(?m)(?i:kubeletconfig)|NodeConfig|kubelet-arg|^[\s{\"']*(?:"
    + "|".join(ATTRIBUTES).encode()
    + rb")[\"']?\s*:"
)
_FLAG_VARIABLE = re.compile(rb"""^(?:export |Environment=["']?)?\w*KUBELET\w*=""", re.MULTILINE)
_K3S_DEFAULTS = re.compile(r"00-(?:k3s|rke2)-defaults\.conf$")
# configz always has this field, and a file that stands in for it does not.
_ONLY_IN_A_FULL_REPLY = "syncFrequency"


class _Role(IntEnum):
    """Each is applied over the ones before it."""

    FILE = 0
    # The settings inside another object, which a platform turns into a drop-in or the like.
    EMBEDDED = 1
    DROP_IN = 2
    FLAGS = 3
    CONFIGZ = 4


class _Part(msgspec.Struct, frozen=True):
    name: str
    role: _Role
    settings: Settings = {}
    flags: Flags = {}


class FoundConfig(msgspec.Struct, frozen=True):
    config: StatedConfig | None = None
    # The files that were read, by their paths from the folder.
    read: tuple[str, ...] = ()
    # Whether the kubelet itself reported it, so that no unknown flag or drop-in can lie over it.
    is_reported: bool = False
    warnings: tuple[str, ...] = ()


def find_config(folder: Folder, names: list[str]) -> FoundConfig:
    """`names` are those of the folder's files that have no other use."""
    parts = sorted(_parts(folder, names), key=lambda part: part.role)
    if not parts:
        return FoundConfig()
    warnings = [each for part in parts for each in warnings_on(part.settings, folder.path_of(part.name))]
    by_role = {role: [part for part in parts if part.role is role] for role in _Role}
    file = _one_of(by_role[_Role.FILE], folder, warnings)
    if not file and any(_K3S_DEFAULTS.search(part.name) for part in parts):
        file = NO_FILE
    added = [
        _one_of(by_role[_Role.EMBEDDED], folder, warnings),
        *(each.settings for each in by_role[_Role.DROP_IN]),
    ]
    flags: Flags = {}
    for part in parts:
        for flag, values in part.flags.items():
            flags[flag] = flags.get(flag, []) + values
    try:
        config = StatedConfig.of(merged_settings(file, added, flags), is_partial=not by_role[_Role.FILE])
    except InputError as error:
        raise error.within(file=folder.path) from None
    if replies := by_role[_Role.CONFIGZ]:
        config = _as_reported(
            _one_of(replies, folder, warnings), config, folder.path_of(replies[0].name), warnings
        )
    return FoundConfig(
        config, tuple(dict.fromkeys(part.name for part in parts)), bool(replies), tuple(warnings)
    )


def read_settings(path: str, warnings: list[str]) -> Settings:
    """Read a file that must be a kubelet's configuration or a drop-in, and warn of its misspelt fields."""
    parts = _parts_of(read_unchanged(path), path, path, _Role.FILE, is_required=True)
    settings = parts[0].settings if parts else {}
    warnings += warnings_on(settings, path)
    return settings


def drop_in_files(folder: Folder) -> list[tuple[str, Folder, str]]:
    """Return the files that the kubelet reads from its --config-dir, in its order."""
    return [each for each in folder.walk(_DEEPEST_DROP_IN) if each[2].endswith(".conf")]


def _as_reported(reply: Settings, written: StatedConfig, file: str, warnings: list[str]) -> StatedConfig:
    """The kubelet's own reply is what is in force, including the settings that it leaves out as empty."""
    reported = StatedConfig.of(reply)
    config = reported.config if _ONLY_IN_A_FULL_REPLY in reply else reported.over(written).config
    policies = (name for name in written.stated if name.endswith("_policy"))
    if any(getattr(written.config, name) != getattr(config, name) for name in policies):
        warnings.append(
            f"{file} has another policy than the files beside it. It is used, since it is in force."
        )
    return StatedConfig(config)


def _one_of(parts: list[_Part], folder: Folder, warnings: list[str]) -> Settings:
    """Join files of equal standing. A setting comes from the first that states it."""
    settings: Settings = {}
    origins: dict[str, str] = {}
    for part in sorted(parts, key=lambda each: (*(each.name != usual for usual in _USUAL_NAMES), each.name)):
        for key, value in part.settings.items():
            origins.setdefault(key, part.name)
            if settings.setdefault(key, value) != value and key in ATTRIBUTES:
                warnings.append(
                    f"In {folder.path}, {origins[key]} and {part.name} differ on {key}. The first is used."
                )
    return settings


def _parts(folder: Folder, names: list[str]) -> Iterator[_Part]:
    for name in names:
        is_required = name.removesuffix(".gz") in _USUAL_NAMES
        if is_required or (0 < folder.size(name) <= _LARGEST and not _BACKUP.fullmatch(name)):
            is_drop_in = name.endswith(".conf") and (
                name[0].isdecimal() or folder.path.rstrip("/").endswith(".d")
            )
            role = _Role.CONFIGZ if name.startswith(CONFIGZ) else _Role.DROP_IN if is_drop_in else _Role.FILE
            yield from _parts_of(folder.read(name), name, folder.path_of(name), role, is_required=is_required)
    # This includes systemd's kubelet.service.d, whose files may set flags.
    for inner in (name for name in folder.subfolders if name.endswith(".d")):
        for path, parent, name in drop_in_files(folder.sub(inner)):
            yield from _parts_of(parent.read(name), f"{inner}/{path}", parent.path_of(name), _Role.DROP_IN)


def _parts_of(raw: bytes, name: str, file: str, role: _Role, *, is_required: bool = False) -> list[_Part]:
    try:
        data = as_utf8(raw, file)
    except InputError:
        if is_required:
            raise
        return []
    try:
        if _FLAG_VARIABLE.search(data) and not data.startswith((b"MIME-Version", b"Content-Type")):
            flags = parse_kubeadm_flags(unpasted(data).decode())
            return [_Part(name, _Role.FLAGS, flags=flags)] if with_flags({}, flags) else []
        if not (is_required or re.search(_SIGNS, data)):
            return []
        try:
            documents = [each for text in _yaml_parts(data) for each in parse_documents(text, file)]
        except InputError:
            # Notes and scripts mention the kubelet's configuration too.
            if is_required or re.search(rb"""kind["']?:\s*["']?(?:KubeletConfig|NodeConfig)""", data):
                raise
            return []
        parts = [part for each in documents for part in _recognised(each, name, role)]
        if is_required and not parts:
            if not documents:
                raise InputError("the file is empty")
            # A file of the usual name that states nothing stands for the defaults.
            parse_kubelet_config(documents[0])
            parts = [_Part(name, role)] if documents[0] == {} else []
        for part in parts:
            parse_kubelet_config(part.settings)
        return parts
    except InputError as error:
        raise error.within(file=file) from None


def _yaml_parts(data: bytes) -> list[bytes]:
    """EKS takes a NodeConfig as one part of an instance's user data, which is a MIME message."""
    if not data.lstrip().startswith((b"MIME-Version", b"Content-Type: multipart")):
        return [data]
    import email

    parts = (
        part for part in email.message_from_bytes(data.lstrip()).walk() if "eks" in part.get_content_type()
    )
    return [content for part in parts if isinstance(content := part.get_payload(decode=True), bytes)]


def _recognised(document: Any, name: str, role: _Role) -> Iterator[_Part]:
    if not isinstance(document, dict):
        return
    kind = document.get("kind")
    if "kubeletconfig" in document:
        yield _Part(name, _Role.CONFIGZ, _block(document, "kubeletconfig"))
    elif kind == "KubeletConfig":
        yield _Part(name, _Role.EMBEDDED, _block(document, "spec", "kubeletConfig"))
    elif kind == "NodeConfig":
        flags = _flags(_block(document, "spec", "kubelet").get("flags"))
        yield _Part(name, _Role.EMBEDDED, _block(document, "spec", "kubelet", "config"), flags)
    elif kind == "ConfigMap" and isinstance(text := _block(document, "data").get("kubelet"), str):
        for each in parse_documents(text.encode(), ""):
            yield from _recognised(each, name, role)
    elif isinstance(document.get("items"), list):
        for item in document["items"]:
            yield from _recognised(item, name, role)
    elif kind is None and "kubeletConfig" in document:
        yield _Part(name, _Role.EMBEDDED, _gke_settings(_block(document, "kubeletConfig")))
    elif kind is None and "kubelet-arg" in document:
        # The config.yaml of k3s and RKE2.
        yield _Part(name, _Role.FLAGS, flags=_flags(document["kubelet-arg"]))
    elif kind == "KubeletConfiguration" or (
        kind is None and any(nearest(key, tuple(ATTRIBUTES)) for key in document)
    ):
        yield _Part(name, role, document)


def _gke_settings(written: Settings) -> Settings:
    """A GKE node pool's system configuration nests some settings, as in `topologyManager: {policy: ...}`."""
    nested = ("topologyManager", "memoryManager")
    settings = {key: value for key, value in written.items() if key not in nested}
    for manager in nested:
        settings |= {manager + key.capitalize(): value for key, value in _block(written, manager).items()}
    return settings


def _block(document: Settings, *path: str) -> Settings:
    for depth, key in enumerate(path, start=1):
        document = document.get(key) or {}
        if not isinstance(document, dict):
            raise InputError("expected an object", field=".".join(path[:depth]))
    return document


def _flags(written: object) -> Flags:
    """k3s writes flags without their dashes, and takes one flag in place of a list."""
    listed = written if isinstance(written, list) else [written] * bool(written)
    return parse_flags([word for each in listed for word in f"--{str(each).lstrip('-')}".split()])
