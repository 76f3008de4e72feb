"""Finds a kubelet's state files, and reads them as they are: damage is for the caller to judge."""

import os

from kubeallot.api.errors import InputError
from kubeallot.checkpoint.recognition import OLDER_FILE_NAME, base_name, recognise, text_of
from kubeallot.checkpoint.states import KINDS, AllocatedState, State
from kubeallot.inputs.formats.pastes import refuse_output_for_people, unpasted
from kubeallot.inputs.formats.text import display_name, file_error, read_unchanged
from kubeallot.questions.checkpoint.node_context import StateFile

# A full node's largest file has a few hundred kilobytes.
_MOST_BYTES = 8 << 20


def read_state_files(path: str) -> tuple[list[StateFile], list[str]]:
    """The files of a folder, or the one file, and what had to be assumed of them."""
    if os.path.isdir(path):
        return _folder(path), []
    data = _read(path)
    kinds = recognise(os.path.basename(path), unpasted(data))
    if not kinds:
        _refuse_kubectl_output(path, data)
        hint = "if it is one, put the original name in its name, as in cpu_manager_state.copy"
        raise InputError("this is not a kubelet's state file", file=display_name(path), hint=hint)
    assumption = (
        f"{display_name(path)} is taken to be {kinds[0].file_name}. "
        f'Put "actuated" in its name if it is {kinds[-1].file_name}, which looks alike.'
    )
    return [_state_file(path, kinds[0], data)], [assumption] * (len(kinds) > 1)


def _refuse_kubectl_output(path: str, data: bytes) -> None:
    """The usual hint is to run kubectl get, but no command of kubectl's prints a state file."""
    try:
        refuse_output_for_people(unpasted(text_of(data).encode()))
    except InputError as error:
        hint = "give a file from the node's /var/lib/kubelet, such as cpu_manager_state"
        raise InputError(error.problem, file=display_name(path), hint=hint) from None


def _folder(path: str) -> list[StateFile]:
    found = [file for kind in KINDS if (file := _first_of(path, kind))]
    if not found:
        hint = f"expected {', '.join(kind.file_name for kind in KINDS)}; a copy can be named on its own"
        raise InputError("holds no state files", file=path, hint=hint)
    return found


def _first_of(folder: str, kind: type[State]) -> StateFile | None:
    # A snapshot keeps the device checkpoint beside the others.
    names = kind.file_name, OLDER_FILE_NAME if kind is AllocatedState else base_name(kind)
    for path in (os.path.join(folder, name) for name in names):
        try:
            os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            raise file_error(error, path) from None
        return _state_file(path, kind, _read(path))
    return None


def _state_file(path: str, kind: type[State], data: bytes) -> StateFile:
    # Every kubelet makes a folder `pods` beside its state files.
    root = path.removesuffix(kind.file_name)
    is_in_place = root != path and os.path.isdir(os.path.join(root, "pods"))
    if (content := unpasted(data)) == data:
        return StateFile(path, kind, data, is_in_place=is_in_place)
    return StateFile(path, kind, content.strip(), as_pasted=data, is_in_place=is_in_place)


def _read(path: str) -> bytes:
    data = read_unchanged(path)
    if len(data) > _MOST_BYTES:
        raise InputError(f"larger than {_MOST_BYTES >> 20} MiB, so no state file", file=display_name(path))
    return data
