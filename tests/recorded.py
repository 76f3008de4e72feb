"""Access to the recordings of real Kubernetes binaries."""

import functools
import gzip
import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "recordings"


@functools.cache
def load(kind):
    """Every case of `recordings/KIND*.jsonl.gz`."""
    paths = sorted(FOLDER.glob(f"{kind}*.jsonl.gz"))
    assert paths, kind
    return [json.loads(line) for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]


def cases(*kinds):
    """Parametrizes a test's `case` over the recordings of these kinds."""
    found = [case for kind in kinds for case in load(kind)]
    return pytest.mark.parametrize("case", found, ids=[case["name"] for case in found])


def cases_of_every_release(*kinds):
    """Like `cases`, with those in the folders of 1.34 and later too. Each case gains its `release`."""
    found = [
        pytest.param({"release": release, **case}, id=f"{release}/{case['name']}")
        for kind in kinds
        for path in sorted(FOLDER.glob(f"**/{kind}*.jsonl.gz"))
        for release in ["1.34.3" if path.parent == FOLDER else path.parent.name]
        for case in map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    ]
    assert found, kinds
    return pytest.mark.parametrize("case", found)


def write_files(files, folder):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
