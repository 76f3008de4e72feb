"""The state files that real kubelets wrote, from the recorded snapshots."""

import functools
from pathlib import PurePosixPath

import pytest

from kubeallot.checkpoint.recognition import base_name
from kubeallot.checkpoint.states import KINDS
from tests.recorded import load

each_kind = pytest.mark.parametrize("kind", KINDS, ids=base_name)


@functools.cache
def real_files(kind):
    """Every distinct file of this kind, shortest first."""
    found = {
        text.encode()
        for case in load("snapshots")
        for name, text in case["files"].items()
        if PurePosixPath(name).name == base_name(kind)
    }
    assert found, kind
    return sorted(found, key=lambda data: (len(data), data))


def busy_file(kind):
    """One with several entries."""
    return real_files(kind)[len(real_files(kind)) * 3 // 4]
