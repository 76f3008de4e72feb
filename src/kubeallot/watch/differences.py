"""Saves the snapshots that reproduce differences, for a bug report."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kubeallot import __version__
from kubeallot.api.errors import InputError
from kubeallot.inputs.formats.text import file_error, list_folder
from kubeallot.inputs.snapshots.saving import save, snapshot_files
from kubeallot.watch.outcomes import CheckKind, Difference

MOST_SAVED = 20
# One cause can differ for every pod, and must not use up the places of other causes.
MOST_ALIKE = 3
SNAPSHOT = "snapshot"
README = "README.txt"

_FOLDER = re.compile(rf"([0-9]{{2}})-(?:{'|'.join(CheckKind)})")


class SavedDifferences:
    """Folders that an earlier run left count against the limit. None is ever changed or removed."""

    def __init__(self, folder: Path, flags: Sequence[str]) -> None:
        """`flags` are those of this run that bear on a prediction."""
        self._folder = folder
        self._flags = flags
        self._alike: Counter[tuple[str, ...]] = Counter()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise file_error(error, str(folder)) from None
        if not os.access(folder, os.W_OK):
            raise InputError("cannot be written to", file=str(folder))

    def save(self, kind: CheckKind, difference: Difference) -> Path | None:
        """Return the new folder, or None if there are enough."""
        # The verdict of a refused binding names its node after the first word.
        cause = kind, difference.predicted.verdict.split()[0], difference.reported.verdict
        if self._alike[cause] >= MOST_ALIKE:
            return None
        taken = {
            int(match[1]) for name in list_folder(str(self._folder)) if (match := _FOLDER.fullmatch(name))
        }
        number = next((each for each in range(1, MOST_SAVED + 1) if each not in taken), None)
        if number is None:
            return None
        self._alike[cause] += 1
        target = self._folder / f"{number:02}-{kind}"
        files = {f"{SNAPSHOT}/{name}": data for name, data in snapshot_files(difference.snapshot).items()}
        save(files | {README: self._readme(difference).encode()}, str(target))
        return target

    def _readme(self, difference: Difference) -> str:
        command = shlex.join(["kubeallot", *difference.arguments, "-f", SNAPSHOT, *self._flags])
        lines = [
            f"kubeallot {__version__} predicted one thing, and the cluster reported another.",
            "",
            f"Predicted: {difference.predicted}",
            f"Reported:  {difference.reported}",
            *(("", difference.note) if difference.note else ()),
            "",
            "This command, run in this folder, repeats the prediction:",
            "",
            command,
        ]
        return "\n".join(lines) + "\n"
