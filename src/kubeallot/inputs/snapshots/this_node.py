"""Gathers a node's own files: its hardware, its kubelet's configuration and its checkpoints."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
import yaml
from msgspec.structs import replace

from kubeallot.api.codec import to_plain
from kubeallot.api.errors import InputError
from kubeallot.checkpoint.formats import decode_state, encode_as
from kubeallot.checkpoint.formats import read_document as read_state_document
from kubeallot.checkpoint.states import KINDS, DeviceState, State
from kubeallot.checkpoint.unknown_fields import has_unknown_fields
from kubeallot.checkpoint.wire import parse_object
from kubeallot.inputs.formats.folders import Folder
from kubeallot.inputs.formats.text import file_error
from kubeallot.inputs.nodes.config_files import CONFIG, drop_in_files, read_settings
from kubeallot.inputs.nodes.kubelet_config import ATTRIBUTES, NO_FILE, merged_settings, parse_kubelet_config
from kubeallot.inputs.nodes.kubelet_flags import Flags, parse_flags, parse_kubeadm_flags
from kubeallot.inputs.nodes.node_folder import MACHINE
from kubeallot.inputs.nodes.sysfs import read_machine_info
from kubeallot.inputs.snapshots.saving import indented
from kubeallot.topology.cadvisor import parse_machine_info

_KUBELET_DIR = "/var/lib/kubelet"
_KUBEADM_FLAGS = "kubeadm-flags.env"
# Where EKS, its older images, GKE and AKS keep the file.
_PLATFORMS_CONFIG_FILES = (
    "/etc/kubernetes/kubelet/config.json",
    "/etc/kubernetes/kubelet/kubelet-config.json",
    "/home/kubernetes/kubelet-config.yaml",
    "/etc/default/kubeletconfig.json",
)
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
        hardware = read_machine_info(root)
        # Hardware that no command could read later is an error now, while the node is at hand.
        parse_machine_info(hardware)
        gathered.files[MACHINE] = indented(hardware)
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


def _kubeadm_flags(folder: Path) -> Flags:
    path = folder / _KUBEADM_FLAGS
    try:
        return parse_kubeadm_flags(path.read_text(errors="replace")) if path.exists() else {}
    except InputError as error:
        raise error.within(file=str(path)) from None


def _add_config(gathered: Gathered, root: Path, flags: Flags | None, file: Path | None, folder: Path) -> None:
    file = file or _flag_path(root, flags, "config")
    drop_ins = _flag_path(root, flags, "config-dir")
    if flags is None:
        usual = folder / CONFIG, *(_within(root, each) for each in _PLATFORMS_CONFIG_FILES)
        file = file or next((each for each in usual if each.exists()), None)
        if file is None:
            gathered.warnings.append("No kubelet configuration was found. Name it with --kubelet-config.")
            return
        # A kubelet that keeps crashing has no process most of the time.
        flags = _kubeadm_flags(folder)
        drop_ins = Path(f"{file}.d") if Path(f"{file}.d").is_dir() else _flag_path(root, flags, "config-dir")
        known = [f"the flags in {_KUBEADM_FLAGS}"] * bool(flags) + [f"the drop-ins in {drop_ins}"] * bool(
            drop_ins
        )
        how = f"with only {' and '.join(known)}" if known else "without flags or drop-ins"
        gathered.warnings.append(f"No running kubelet was found, so {file} is saved {how}.")
    found = drop_in_files(Folder(str(drop_ins))) if drop_ins and drop_ins.is_dir() else []
    added = [read_settings(parent.path_of(name), gathered.warnings) for _, parent, name in found]
    settings = merged_settings(
        read_settings(str(file), gathered.warnings) if file else NO_FILE, added, flags or {}
    )
    # Only the fields that bear on allocation come through, which leaves out keys and headers.
    config = parse_kubelet_config(settings)
    # The policies are written even where they are the default, so that no other file is taken to set them.
    policies = {
        key: getattr(config, name) for key, name in ATTRIBUTES.items() if key.endswith("ManagerPolicy")
    }
    gathered.files[CONFIG] = yaml.safe_dump(
        _CONFIG_HEAD | policies | to_plain(config), sort_keys=False
    ).encode()


def _add_checkpoints(gathered: Gathered, folder: Path, usual_folder: Path) -> None:
    found = False
    for kind in KINDS:
        # The device plugins' folder does not move with --root-dir.
        places = (folder, usual_folder) if kind is DeviceState else (folder,)
        path = next((place / kind.file_name for place in places if (place / kind.file_name).exists()), None)
        if path is None:
            continue
        found = True
        try:
            gathered.files[path.name] = _rewritten(path.read_bytes(), kind)
        except InputError as error:
            gathered.warnings.append(f"{path} {error.problem}")
    if not found:
        gathered.warnings.append(f"{folder} holds no checkpoints. Name the right folder with --kubelet-dir.")


def _rewritten(data: bytes, kind: type[State]) -> bytes:
    """Write the file anew from what was read of it, so that nothing unknown can reach the snapshot.

    A later kubelet may store whole pods in these files, with their environment variables.
    """
    try:
        state = decode_state(data, kind)
    except InputError as error:
        raise InputError(f"is damaged, and is left out: {error}") from None
    reading = read_state_document(parse_object(data.decode(errors="replace")), kind)
    if has_unknown_fields(data, reading):
        raise InputError("has a format that is unknown and might hold secrets, and is left out.")
    if isinstance(state, DeviceState):
        # What a device plugin answers holds environment variables for the container.
        assignments = tuple(replace(each, plugin_response=b"") for each in state.assignments)
        state = replace(state, assignments=assignments)
    return encode_as(state, reading.format)
