"""JSON and YAML give the same values however they were saved, and bad ones name their place."""

import gzip
import io
import json
import sys

import pytest
import yaml

from kubeallot.api.errors import InputError
from kubeallot.inputs.formats import text
from kubeallot.inputs.formats.documents import MOST_DEPTH, read_documents
from tests.inputs.objects import write

VALUE = {"name": "café // #1, ]", "spec": {"sizes": [1, "2Gi"], "on": True}}
JSON = json.dumps(VALUE, indent=2, ensure_ascii=False) + "\n"
YAML = yaml.safe_dump(VALUE, allow_unicode=True)
WARNING = "Warning: v1 Endpoints is deprecated\nE0102 10:11:12.131415    42 memcache.go:287] no metrics\n"
NBSP = "\N{NO-BREAK SPACE}"

SAVINGS = {
    **{
        name: lambda t, name=name: t.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")
    },
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "powershell": lambda t: t.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda t: gzip.compress(t.encode()),
    "gzipped utf-16": lambda t: gzip.compress(t.encode("utf-16")),
    "kubectl's warnings": lambda t: WARNING + t + WARNING,
    "prompt": lambda t: "$ kubectl get pods -o json\n" + t,
    "comment": lambda t: "# saved on Monday\n" + t,
    "markdown fence": lambda t: f"\n```yaml\n{t}```\n",
    "no-break spaces": lambda t: (
        t.replace("  ", NBSP * 2).replace(": ", ":" + NBSP).replace("\n", NBSP + "\n")
    ),
    "separators": lambda t: f"---\n{t}---\n",
}


def read(folder, content):
    return read_documents(write(folder / "input", content))


@pytest.mark.parametrize("written", [JSON, YAML], ids=["json", "yaml"])
@pytest.mark.parametrize("saving", SAVINGS)
def test_however_it_was_saved(tmp_path, written, saving):
    assert read(tmp_path, SAVINGS[saving](written)) == [VALUE]


@pytest.mark.parametrize(
    "content",
    [
        JSON * 2,
        JSON.strip() * 2,
        f"{JSON}---\n{JSON}",
        f"{YAML}---\n# none\n---\n{YAML}",
        JSON.encode("utf-16") * 2,
    ],
)
def test_joined_files(tmp_path, content):
    assert read(tmp_path, content) == [VALUE, VALUE]


def test_json_with_comments_and_trailing_commas(tmp_path):
    assert read(tmp_path, '// mine\n/* too */ { // a\n"a": [1, 2,], /* b */ "b": "//",\n}') == [
        {"a": [1, 2], "b": "//"}
    ]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(YAML.encode()))))
    assert read_documents("-") == [VALUE]


def test_anchors_and_merge_keys(tmp_path):
    [value] = read(tmp_path, "a: &a {x: 1, y: [1]}\nb: &b {x: 2, z: 2}\nc: {z: 3, <<: [*a, *b]}\nd: *a")
    assert (value["c"], value["d"]) == ({"x": 1, "y": [1], "z": 3}, value["a"])
    assert value["d"]["y"] is not value["a"]["y"]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((each, each) for each in ("2026-01-31T12:00:00Z", "1.30", "1:30", "500m", "0-3", ".inf")),
        *(("0.5", 0.5), ("1e3", 1000), ("0644", 420), ("'1'", "1"), ("off", False), ("~", None)),
    ],
)
def test_yaml_scalars(tmp_path, written, value):
    assert read(tmp_path, f"a: {written}") == [{"a": value}]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
FAULTS = {
    "line 2, column 7: not valid JSON": '{"a": 1,\n "b": oops}',
    "the file is cut short": JSON[:30],
    "line 4, column 1: not valid YAML.*not tabs": WARNING + "a:\n\tb: 1",
    "render it first": "a: {{ .Values.cpu }}",
    'line 2, column 1: the key "a" appears twice.*put ---': "a: 1\na: 2",
    "refers to no finished anchor": "a: &a [*a]",
    "holds an error from kubectl.*Forbidden": "Error from server (Forbidden): pods is forbidden\n",
    "gzip data is damaged": gzip.compress(JSON.encode())[:-9],
    "zip archive": b"PK\x03\x04\0\0\1",
    "binary data": b"\x7fELF\2\1\1\0\0\0",
    "not valid UTF-16": JSON.encode("utf-16")[:-1],
    "aliases expand to more than 1,000,000": BOMB,
    "nested more than 100 levels": '{"a":' * 200_000,
    "more than 100 levels": '{"a":' * (MOST_DEPTH + 1) + "1" + "}" * (MOST_DEPTH + 1),
    "column 103: nested more than 100": "a: " + "[" * 500,
    "line 100, .*nested more": "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200)),
    "larger than the limit of 16 MiB": gzip.compress(b" " * (20 << 20)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_names_the_file_and_its_cause(tmp_path, message):
    with pytest.raises(InputError, match=f"input: .*{message}"):
        read(tmp_path, FAULTS[message])


def test_a_file_beyond_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(text.MOST_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit of 8,192 MiB"):
        read_documents(str(tmp_path / "sparse"))


@pytest.mark.parametrize(("name", "message"), [("missing", "no such file"), (".", "is a directory")])
def test_no_file(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_documents(str(tmp_path / name))
