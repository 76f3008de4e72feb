"""Writes a kustomize component into a folder, without overwriting anything."""

import os
from collections.abc import Mapping
from pathlib import Path

from kubeallot.api.errors import InputError
from kubeallot.checkpoint.atomic import create_file

# kustomize refuses a folder that has more than one of these.
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def write_component(folder: Path, files: Mapping[str, str]) -> None:
    """If one of the files exists, none is written. The kustomization should come last."""
    for name in (*_KUSTOMIZATIONS, *files):
        if os.path.lexists(folder / name):
            hint = "--emit overwrites nothing; name a new folder, or remove the old component first"
            raise InputError("exists already", file=str(folder / name), hint=hint)
    # A new file is private at first. These are meant for a repository, so they get the usual mode.
    os.umask(umask := os.umask(0o022))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            create_file(folder / name, text.encode())
            (folder / name).chmod(0o666 & ~umask)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", file=str(folder)) from None
