"""A folder to read from, whether it is on disk or inside an archive."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import cached_property

from kubeallot.inputs.formats.text import file_error, list_folder, read_unchanged


class Folder:
    """A folder on disk. Hidden names are left out, and names are sorted."""

    def __init__(self, path: str) -> None:
        self.path = path

    @cached_property
    def _is_folder(self) -> dict[str, bool]:
        return {name: os.path.isdir(self.path_of(name)) for name in list_folder(self.path)}

    @property
    def files(self) -> list[str]:
        return [name for name, is_folder in self._is_folder.items() if not is_folder]

    @property
    def subfolders(self) -> list[str]:
        return [name for name, is_folder in self._is_folder.items() if is_folder]

    def path_of(self, name: str) -> str:
        return os.path.join(self.path, name)

    def sub(self, name: str) -> Folder:
        return Folder(self.path_of(name))

    def size(self, name: str) -> int:
        """Return 0 for what is no regular file, such as a socket."""
        path = self.path_of(name)
        return os.path.getsize(path) if os.path.isfile(path) else 0

    def read(self, name: str) -> bytes:
        return read_unchanged(self.path_of(name))

    def walk(self, depth: int, above: str = "") -> Iterator[tuple[str, Folder, str]]:
        """Yield each file down to a depth: its path from here with slashes, its folder, and its name."""
        for name, is_folder in self._is_folder.items():
            if not is_folder:
                yield above + name, self, name
            elif depth > 0:
                yield from self.sub(name).walk(depth - 1, f"{above}{name}/")


class ArchivedFolder(Folder):
    """A folder whose files were read from an archive into memory."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._files: dict[str, bytes] = {}
        self._folders: dict[str, ArchivedFolder] = {}

    def add(self, parts: list[str], data: bytes) -> None:
        folder = self
        for part in parts[:-1]:
            if part not in folder._folders:
                folder._folders[part] = ArchivedFolder(folder.path_of(part))
            folder = folder._folders[part]
        folder._files[parts[-1]] = data

    @cached_property
    def _is_folder(self) -> dict[str, bool]:
        return {name: name in self._folders for name in sorted({*self._files, *self._folders})}

    def sub(self, name: str) -> Folder:
        return self._folders[name]

    def size(self, name: str) -> int:
        return len(self._files[name])

    def read(self, name: str) -> bytes:
        return self._files[name]

    def unwrapped(self) -> Folder:
        """Return the one folder in which an archive usually wraps its content."""
        folder = self
        while not folder._files and len(folder._folders) == 1:
            ((name, inner),) = folder._folders.items()
            if name in ("nodes", "namespaces", "config") or name.endswith(("-resources", ".d")):
                break
            folder = inner
        return folder


def open_folder(path: str, wanted: Callable[[str], bool]) -> Folder | None:
    """Open a folder, or an archive of which `wanted` picks the members. Return None for any other file."""
    if os.path.isdir(path):
        return Folder(path)
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as stream:
            head = stream.read(512)
    except OSError as error:
        raise file_error(error, path) from None
    return open_archive(path, path, wanted) if may_be_archive(head) else None


def may_be_archive(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")) or head[257:262] == b"ustar"


def open_archive(source: str | bytes, file: str, wanted: Callable[[str], bool]) -> Folder | None:
    # Importing the decompressors takes time that most commands can save.
    from kubeallot.inputs.formats.archives import read_archive

    root = ArchivedFolder(file)
    return root.unwrapped() if read_archive(source, file, wanted, root.add) else None
