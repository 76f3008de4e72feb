"""Tells whether a kubelet is using a folder, since it would overwrite whatever is written there."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from kubeallot.checkpoint.states import DeviceState
from kubeallot.inputs.nodes.kubelet_flags import parse_flags

_DEFAULT_ROOT = "/var/lib/kubelet"
_DEVICE_FOLDER = os.path.dirname(DeviceState.file_name)
_SOCKETS = ("pod-resources/kubelet.sock", f"{_DEVICE_FOLDER}/kubelet.sock")


def kubelet_using(file: Path) -> str | None:
    """Describe the sign that a kubelet uses this file's folder, or return None if there is none.

    A crash-looping kubelet leaves no sign between two tries. Writing then is safe, since its next try takes
    far longer to reach the files than a repair takes to replace them.
    """
    for folder in dict.fromkeys((file.absolute().parent, file.resolve().parent)):
        root = folder.parent if folder.name == _DEVICE_FOLDER else folder
        if sign := _process_using(root, folder) or _listening_in(root):
            return sign
    return None


def _process_using(root: Path, folder: Path) -> str | None:
    """This also finds a kubelet that is about to crash again, and has opened no socket."""
    for process in Path("/proc").glob("[0-9]*"):
        # A process may end at any moment.
        with suppress(OSError):
            program, *arguments = os.fsdecode((process / "cmdline").read_bytes()).rstrip("\0").split("\0")
            if os.path.basename(program) != "kubelet":
                continue
            own_root = parse_flags(arguments).get("root-dir", [_DEFAULT_ROOT])[-1]
            # The device plugins' folder does not move with --root-dir.
            if _is_at(process, own_root, root) or _is_at(
                process, f"{_DEFAULT_ROOT}/{_DEVICE_FOLDER}", folder
            ):
                return f"process {process.name}"
    return None


def _is_at(process: Path, path: str, folder: Path) -> bool:
    """Whether `path`, among that process's mounts, is `folder`. Only root may look at another user's."""
    base = process / ("root" if os.path.isabs(path) else "cwd")
    seen = base / path.lstrip("/") if os.access(base, os.X_OK) else Path(path)
    try:
        return seen.samefile(folder)
    except OSError:
        return False


def _listening_in(root: Path) -> str | None:
    """This finds a kubelet that is part of another program, as in k3s, or outside our PID namespace."""
    return next((f"it listens on {root / name}" for name in _SOCKETS if _is_live(root / name)), None)


def _is_live(path: Path) -> bool:
    try:
        descriptor = os.open(path.parent, os.O_RDONLY)
    except OSError:
        return False
    # An address holds about 100 bytes, so a long path goes by way of its open folder.
    address = str(path) if len(bytes(path)) < 100 else f"/proc/self/fd/{descriptor}/{path.name}"
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            probe.connect(address)
    except OSError as error:
        # A socket whose queue is full has a listener too.
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return True
