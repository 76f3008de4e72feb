"""Access to the recordings of real Kubernetes binaries."""

import functools
import gzip
import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "recordings"
# Each folder, with the release of the binaries that made its recordings.
RELEASES = {"1.34": "1.34.3", "1.35": "1.35.6", "1.36": "1.36.3"}


@functools.cache
def load(kind, folder="1.34"):
    """Return every case of `recordings/FOLDER/KIND*.jsonl.gz`."""
    paths = sorted((FOLDER / folder).glob(f"{kind}*.jsonl.gz"))
    return [json.loads(line) for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]


def cases(*kinds):
    """Parametrize a test's `case` over the recordings of these kinds from 1.34."""
    found = [case for kind in kinds for case in load(kind)]
    assert found, kinds
    return pytest.mark.parametrize("case", found, ids=[case["name"] for case in found])


def cases_of_every_release(*kinds):
    """Like `cases`, over every folder. A case that names no `release` gains that of its folder."""
    found = [
        pytest.param({"release": release, **case}, id=f"{folder}/{case['name']}")
        for kind in kinds
        for folder, release in RELEASES.items()
        for case in load(kind, folder)
    ]
    assert found, kinds
    return pytest.mark.parametrize("case", found)


def write_files(files, folder):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
