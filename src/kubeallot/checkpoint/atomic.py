"""Writing a file so that, whatever fails and whenever, the old or the new one is there whole."""

import errno
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path


def replace_file(path: Path, data: bytes) -> None:
    """Put `data` at `path`. An existing file's owner and mode stay, and so does a symbolic link to it."""
    path = Path(os.path.realpath(path))
    with _staged(data, path) as staged:
        os.replace(staged, path)
    _sync_folder(path.parent)


def create_file(path: Path, data: bytes) -> None:
    """Put `data` at `path`, or raise FileExistsError if something is there already."""
    with _staged(data, path) as staged:
        try:
            # Unlike a rename, a link never takes the place of another file.
            os.link(staged, path)
        except OSError:
            # Some file systems have no hard links.
            if os.path.lexists(path):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path)) from None
            os.rename(staged, path)
    _sync_folder(path.parent)


def replace_with_backup(path: Path, old: bytes, new: bytes) -> Path:
    """Replace a file that was read as `old`, and return where that is kept."""
    if path.read_bytes() != old:
        raise OSError(errno.ESTALE, "It has changed since it was read", str(path))
    backup = _back_up(path, old)
    replace_file(path, new)
    return backup


def _back_up(path: Path, data: bytes) -> Path:
    """Keep `data`, the content of `path`, beside it under the first free name `NAME.backup-N`."""
    with _staged(data, path) as staged:
        for number in count(1):
            backup = path.with_name(f"{path.name}.backup-{number}")
            # Unlike a rename, a link never takes the place of another file.
            with suppress(FileExistsError):
                os.link(staged, backup)
                break
    _sync_folder(path.parent)
    return backup


@contextmanager
def _staged(data: bytes, original: Path) -> Iterator[str]:
    """Yield the name of a temporary file with this content, beside `original` and with its owner and mode."""
    # The kubelet ignores a file whose name starts with a dot.
    descriptor, name = tempfile.mkstemp(prefix=f".{original.name}.", dir=original.parent)
    try:
        with open(descriptor, "wb") as file:
            _copy_access(original, descriptor)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        yield name
    finally:
        with suppress(OSError):
            os.unlink(name)


def _copy_access(original: Path, descriptor: int) -> None:
    try:
        wanted = original.stat()
    except FileNotFoundError:
        return
    present = os.fstat(descriptor)
    if (present.st_uid, present.st_gid) != (wanted.st_uid, wanted.st_gid):
        os.fchown(descriptor, wanted.st_uid, wanted.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(wanted.st_mode))


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
