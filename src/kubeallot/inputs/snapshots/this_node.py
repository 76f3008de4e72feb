"""Gathers a node's own files: its hardware, its kubelet's configuration and its checkpoints."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from kubeallot.api.codec import to_plain
from kubeallot.api.errors import InputError
from kubeallot.checkpoint.formats import decode_state, encode_as
from kubeallot.checkpoint.states import KINDS, DeviceState
from kubeallot.checkpoint.wire import Format
from kubeallot.inputs.formats.documents import read_document
from kubeallot.inputs.formats.text import file_error
from kubeallot.inputs.nodes.kubelet_flags import Flags, parse_flags, with_flags
from kubeallot.inputs.nodes.node_folder import CONFIG, MACHINE, parse_kubelet_config
from kubeallot.inputs.nodes.sysfs import read_machine_info
from kubeallot.inputs.snapshots.saving import indented

_KUBELET_DIR = "/var/lib/kubelet"
_CONFIG_HEAD = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}


class Gathered(msgspec.Struct):
    # Content by file name.
    files: dict[str, bytes] = {}
    warnings: list[str] = []


def gather_node(host_root: str = "/", kubelet_dir: str | None = None, config: str | None = None) -> Gathered:
    """Paths that are not given come from the running kubelet's flags, else from kubeadm's layout."""
    root = Path(host_root)
    gathered = Gathered()
    try:
        gathered.files[MACHINE] = indented(read_machine_info(root))
        flags = _running_kubelet(root)
        folder = Path(kubelet_dir or _flag_path(root, flags, "root-dir") or _within(root, _KUBELET_DIR))
        _add_config(gathered, root, flags, Path(config) if config else None, folder)
        _add_checkpoints(gathered, folder, _within(root, _KUBELET_DIR))
    except OSError as error:
        failure = file_error(error, str(error.filename))
        failure.hint = "run this as root" * isinstance(error, PermissionError)
        raise failure from None
    return gathered


def _within(root: Path, path: str) -> Path:
    return root / path.lstrip("/")


def _flag_path(root: Path, flags: Flags | None, flag: str) -> Path | None:
    return _within(root, flags[flag][-1]) if flags and flag in flags else None


def _running_kubelet(root: Path) -> Flags | None:
    """The flags of the oldest kubelet. Later ones run in containers on this node, as kind's do."""
    for path in sorted(root.glob("proc/[0-9]*/cmdline"), key=lambda each: int(each.parent.name)):
        # A process may end at any moment.
        with suppress(OSError):
            program, *arguments = os.fsdecode(path.read_bytes()).rstrip("\0").split("\0")
            if os.path.basename(program) == "kubelet":
                return parse_flags(arguments)
    return None


def _add_config(gathered: Gathered, root: Path, flags: Flags | None, file: Path | None, folder: Path) -> None:
    file = file or _flag_path(root, flags, "config")
    if flags is None:
        if file is None and not (folder / CONFIG).exists():
            gathered.warnings.append("No kubelet configuration was found. Name it with --kubelet-config.")
            return
        file = file or folder / CONFIG
        gathered.warnings.append(
            f"No running kubelet was found, so {file} is saved without flags or drop-ins."
        )
    drop_ins = _flag_path(root, flags, "config-dir")
    merged: dict[str, Any] = {}
    for path in ([file] if file else []) + (sorted(drop_ins.rglob("*.conf")) if drop_ins else []):
        plain = read_document(str(path))
        try:
            parse_kubelet_config(plain)
        except InputError as error:
            raise error.within(file=str(path)) from None
        merged = _patched(merged, plain)
    # Only the fields that bear on allocation come through, which leaves out keys and headers.
    kept = to_plain(parse_kubelet_config(with_flags(merged, flags or {})))
    gathered.files[CONFIG] = yaml.safe_dump(_CONFIG_HEAD | kept, sort_keys=False).encode()


def _patched(base: Any, patch: Any) -> Any:
    """A JSON merge patch, which is how the kubelet applies a drop-in. The reader drops the nulls."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: _patched(base.get(key), value) for key, value in patch.items()}
    return patch


def _add_checkpoints(gathered: Gathered, folder: Path, usual_folder: Path) -> None:
    found = False
    for kind in KINDS:
        # The device plugins' folder does not move with --root-dir.
        places = (folder, usual_folder) if kind is DeviceState else (folder,)
        path = next((place / kind.file_name for place in places if (place / kind.file_name).exists()), None)
        if path is None:
            continue
        found = True
        data = path.read_bytes()
        try:
            state = decode_state(data, kind)
        except InputError as error:
            gathered.warnings.append(f"{path} is damaged, and is left out: {error}")
            continue
        gathered.files[path.name] = _without_responses(state) if isinstance(state, DeviceState) else data
    if not found:
        gathered.warnings.append(f"{folder} holds no checkpoints. Name the right folder with --kubelet-dir.")


def _without_responses(state: DeviceState) -> bytes:
    """What a device plugin answers holds environment variables for the container."""
    assignments = tuple(replace(each, plugin_response=b"") for each in state.assignments)
    return encode_as(replace(state, assignments=assignments), Format.BASIC)
