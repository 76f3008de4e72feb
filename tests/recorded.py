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


def write_files(files, folder):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
