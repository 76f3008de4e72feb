"""The state files that real kubelets wrote, from the recorded snapshots."""

import functools
from pathlib import PurePosixPath
from typing import get_args

from kubeallot.checkpoint.states import State
from tests.recorded import load

KINDS = {PurePosixPath(kind.file_name).name: kind for kind in get_args(State)}


@functools.cache
def real_files(kind):
    """Every distinct file of this kind, shortest first."""
    found = {
        text.encode()
        for case in load("snapshots")
        for name, text in case["files"].items()
        if KINDS.get(PurePosixPath(name).name) is kind
    }
    assert found, kind
    return sorted(found, key=lambda data: (len(data), data))
