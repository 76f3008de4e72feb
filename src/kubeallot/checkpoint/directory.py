"""A store that keeps the state files in a folder, as the kubelet does in its root folder."""

from pathlib import Path

from kubeallot.api.errors import InputError
from kubeallot.api.release import Release
from kubeallot.checkpoint.atomic import replace_file
from kubeallot.checkpoint.formats import decode_state, encode_state
from kubeallot.checkpoint.states import State
from kubeallot.checkpoint.store import S, StoreError


class DirectoryStore:
    """It reads the format of any release and writes that of `release`. One writer to a folder."""

    def __init__(self, folder: Path, release: Release) -> None:
        self._folder = folder
        self._release = release
        # What each file is known to hold. A failed write leaves that in doubt.
        self._on_disk: dict[str, bytes] = {}

    def load(self, kind: type[S]) -> S | None:
        path = self._folder / kind.file_name
        self._on_disk.pop(kind.file_name, None)
        try:
            data = path.read_bytes()
            state = decode_state(data, kind)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}", file=str(path)) from None
        except InputError as error:
            raise error.within(file=str(path)) from None
        self._on_disk[kind.file_name] = data
        return state

    def save(self, state: State) -> None:
        data = encode_state(state, self._release)
        if self._on_disk.pop(state.file_name, None) != data:
            path = self._folder / state.file_name
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                replace_file(path, data)
            except OSError as error:
                raise StoreError(f"{path}: cannot be written: {error.strerror}") from error
        self._on_disk[state.file_name] = data
