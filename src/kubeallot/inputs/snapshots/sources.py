"""Works out which files an argument of `-f` stands for: one file, a snapshot folder, or a bundle."""

import os
import re

import msgspec

from kubeallot.api.kinds import Kind
from kubeallot.inputs.formats.folders import ArchivedFolder, Folder, may_be_archive, open_archive, open_folder
from kubeallot.inputs.formats.text import STANDARD_INPUT, display_name, read_unchanged
from kubeallot.inputs.snapshots.bundles import NODES_FOLDER, Bundle, find_bundle, is_worth_unpacking

_OBJECT_FILE = re.compile(r".*\.(?:json|ya?ml)(?:\.gz)?", re.IGNORECASE)
_NODE_FILE = re.compile(r"\w+_state|kubelet_internal_checkpoint|(?:lscpu|numactl)(?:\.txt)?|.*\.(?:conf|env)")


class ObjectFile(msgspec.Struct, frozen=True):
    path: str
    # The content, where it cannot be read from `path`.
    data: bytes | None = None
    # The kind of the objects that state none.
    kind: Kind | None = None

    @property
    def size(self) -> int:
        if self.data is not None:
            return len(self.data)
        return os.path.getsize(self.path) if os.path.isfile(self.path) else 0


class InputFile(msgspec.Struct, frozen=True):
    path: str
    files: list[ObjectFile]
    # The folder or archive, unless the source is a single file.
    folder: Folder | None = None
    bundle: Bundle | None = None

    @property
    def _roots(self) -> list[Folder]:
        return self.bundle.roots if self.bundle else [self.folder] if self.folder else []

    def node_folders(self) -> list[tuple[str, Folder]]:
        parents = [root.sub(NODES_FOLDER) for root in self._roots if NODES_FOLDER in root.subfolders]
        return [(name, parent.sub(name)) for parent in parents for name in parent.subfolders]

    def files_in(self, subfolder: str) -> list[tuple[Folder, str]]:
        """Return the JSON files in one of a bundle's folders."""
        folders = [
            root.sub(subfolder) for root in self._roots if self.bundle and subfolder in root.subfolders
        ]
        return [(folder, name) for folder in folders for name in folder.files if name.endswith(".json")]

    def unread(self) -> list[str]:
        """Return what a plain folder has that looks like input, and is in a place that is not read."""
        folder = self.folder
        if folder is None or self.bundle:
            return []
        others = [name for name in folder.subfolders if name != NODES_FOLDER]
        return [
            *(folder.path_of(name) for name in folder.files if _NODE_FILE.fullmatch(name)),
            *(
                folder.path_of(name)
                for name in others
                if any(map(_OBJECT_FILE.fullmatch, folder.sub(name).files))
            ),
        ]


def open_source(path: str) -> InputFile:
    if path != STANDARD_INPUT and (os.path.isfile(path) or os.path.isdir(path)):
        folder, data = open_folder(path, is_worth_unpacking), None
    else:
        # A pipe can be read only once.
        data, path = read_unchanged(path), display_name(path)
        folder = open_archive(data, path, is_worth_unpacking) if may_be_archive(data) else None
    if folder is None:
        return InputFile(path, [ObjectFile(path, data)])
    names = [name for name in folder.files if _OBJECT_FILE.fullmatch(name)]
    if bundle := find_bundle(folder, may_be_wrapped=not names):
        return InputFile(
            path, [_file(each.folder, each.name, each.kind) for each in bundle.files()], folder, bundle
        )
    return InputFile(path, [_file(folder, name) for name in names], folder)


def _file(folder: Folder, name: str, kind: Kind | None = None) -> ObjectFile:
    return ObjectFile(
        folder.path_of(name), folder.read(name) if isinstance(folder, ArchivedFolder) else None, kind
    )
