"""Reads JSON or YAML into plain values, whichever a file holds."""

import re
from typing import Any

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.inputs.formats.pastes import refuse_output_for_people, unpasted
from kubeallot.inputs.formats.text import Progress, display_name, read_bytes

# Kubernetes objects nest about 15 levels deep, and schemas in custom resource definitions about 50.
MOST_DEPTH = 100

# What kubectl prints on standard error, and so lands in a file with `2>&1`.
_KUBECTL_MESSAGE = re.compile(
    rb"(?:(?:\x1b\[[0-9;]*m)?(?:Warning|WARNING|warning):(?:\x1b\[0m)? |[IWE][0-9]{4} [0-9:.]{8,} "
    # Login plugins' warnings go on in a second line, and PowerShell wraps an error in several.
    rb"|To learn more, consult |kubectl(?:\.exe)? : (?s:.{0,4000}?)FullyQualifiedErrorId"
    rb"|Flag --|No resources found|Error from server"
    rb"|error: |Kubeconfig user entry |Unable to connect to the server|The connection to the server "
    rb"|Cluster info dumped to )[^\r\n]*"
)
# Much quicker to search a large file for than `^` is.
_UNINDENTED_LINE = re.compile(rb"\n[^ \n]")
_FAILURE = re.compile(
    rb"(?:kubectl\S* : )?((?:Error from server|error: |Unable to connect|The connection to)[^\r\n]*)"
)
# Groups are atomic, not possessive: before Python 3.11.5 a possessive group can match wrongly.
_JSON_START = re.compile(rb'(?>(?:[\s\[]|(?://|#)[^\n]*+|/\*(?>(?:[^*]|\*(?!/))*)\*/)*)\{\s*(?:["}]|/[/*])')
_YAML_SEPARATOR = re.compile(rb"^---", re.MULTILINE)
_STRING = rb'"(?>(?:[^"\\\n]++|\\.)*)"?'
_COMMENT = re.compile(_STRING + rb"|(?://|#)[^\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(_STRING + rb"|(?<![\s,\[{])\s*+,(?=\s*+[\]}])")
# Only a file that someone edited has comments or trailing commas, and a huge one should fail quickly.
_LARGEST_EDITED = 16 << 20
_BYTE_OFFSET = re.compile(r"JSON is malformed: (.*) \(byte ([0-9]+)\)")
_DECODER = msgspec.json.Decoder()


def read_documents(path: str) -> list[Any]:
    """The values in a file, or in standard input for `-`. Empty documents are left out."""
    return parse_documents(read_bytes(path), display_name(path))


def read_document(path: str) -> Any:
    """The value in a file that must hold exactly one."""
    return only_document(read_documents(path), display_name(path))


def only_document(documents: list[Any], file: str = "") -> Any:
    if len(documents) != 1:
        problem = f"expected one document, found {len(documents)}" if documents else "the file is empty"
        raise InputError(problem, file=file)
    return documents[0]


def parse_documents(data: bytes, file: str, progress: Progress | None = None) -> list[Any]:
    """`data` is UTF-8: JSON values one after another, or YAML documents."""
    data, failures = without_kubectl_messages(data)
    bare = unpasted(data)
    try:
        if looks_like_json(bare):
            documents = _parse_json(bare)
        else:
            refuse_output_for_people(bare)
            documents = _parse_yaml(data if bare == data else unpasted(data, b"---"), progress)
    except InputError as error:
        raise error.within(file=file) from None
    if failures and not documents:
        raise InputError(f"holds an error from kubectl instead of data: {failures[0]}", file=file)
    return documents


def looks_like_json(data: bytes) -> bool:
    return _JSON_START.match(data) is not None


def without_kubectl_messages(data: bytes) -> tuple[bytes, list[str]]:
    """Blank out kubectl's messages, keeping line numbers. Also gives those that report a failure."""
    starts = 0, *(line.start() + 1 for line in _UNINDENTED_LINE.finditer(data))
    lines = [line for start in starts if (line := _KUBECTL_MESSAGE.match(data, start))]
    if not lines:
        return data, []
    kept: list[bytes | memoryview] = []
    view, done = memoryview(data), 0
    for line in lines:
        if line.start() >= done:
            kept += view[done : line.start()], b"\n" * line[0].count(b"\n")
            done = line.end()
    failures = [failure[1].decode()[:300] for line in lines if (failure := _FAILURE.match(line[0]))]
    return b"".join([*kept, view[done:]]), failures


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MOST_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise too_deep()


def too_deep() -> InputError:
    return InputError(f"nested more than {MOST_DEPTH} levels deep")


def _parse_json(data: bytes) -> list[Any]:
    try:
        documents = _DECODER.decode_lines(data)
    except RecursionError:
        raise too_deep() from None
    except msgspec.DecodeError as error:
        if len(data) <= _LARGEST_EDITED:
            if _YAML_SEPARATOR.search(data):
                return _parse_yaml(data)
            if (strict := _without_edits(data)) != data:
                return _parse_json(strict)
        raise _json_error(error, data) from None
    for document in documents:
        check_depth(document)
    return [document for document in documents if document is not None]


def _without_edits(data: bytes) -> bytes:
    """Blank out comments, then trailing commas, keeping every other byte in its place."""

    def blank(match: re.Match[bytes]) -> bytes:
        return match[0] if match[0].startswith(b'"') else re.sub(rb"[^\n]", b" ", match[0])

    return _TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, data))


def _parse_yaml(data: bytes, progress: Progress | None = None) -> list[Any]:
    from kubeallot.inputs.formats.cut_yaml import as_cut, check_not_cut
    from kubeallot.inputs.formats.yaml_values import parse_yaml

    try:
        documents = parse_yaml(data, MOST_DEPTH, progress)
    except InputError as error:
        raise as_cut(error, data) from None
    check_not_cut(documents, data)
    return documents


def _json_error(error: msgspec.DecodeError, data: bytes) -> InputError:
    if placed := _BYTE_OFFSET.fullmatch(str(error)):
        problem, offset = placed[1], int(placed[2])
    elif isinstance(error, msgspec.ValidationError):
        return InputError(f"not valid JSON: {error}")
    else:
        problem, offset = "the file is cut short", len(data)
    line, column = data.count(b"\n", 0, offset) + 1, offset - data.rfind(b"\n", 0, offset)
    return InputError(f"not valid JSON: {problem}", subject=f"line {line}, column {column}")
