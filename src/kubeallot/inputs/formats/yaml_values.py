"""Builds plain JSON values from YAML, reading scalars as kubectl does and bounding what aliases add.

It works on the parser's events, since PyYAML's own loaders recurse without limit, expand aliases
without limit, turn timestamps into objects and drop repeated keys in silence.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import msgspec
import yaml

from kubeallot.api.errors import InputError
from kubeallot.inputs.formats.text import Progress

MOST_ALIASED_VALUES = 1_000_000

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("true yes on", True), ("false no off", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9_]{0,40}|0x[0-9a-fA-F]{1,16}|(0o?[0-7]{1,22}))")
_FLOAT = re.compile(r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
_NUMBER_STARTS = frozenset("0123456789+-.")
_NUMBER_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null"))
_REPORT_EVERY = 50_000
_MERGE = "<<"


class _Anchored(msgspec.Struct):
    value: Any
    size: int
    depth: int


def parse_yaml(data: bytes, most_depth: int, progress: Progress | None = None) -> list[Any]:
    """The documents that are not empty."""
    parser = _Parser(data)
    try:
        return _Builder(parser, most_depth, lambda done: progress and progress(done, len(data))).documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(f"not valid YAML: {error.reason}", subject=f"line {line}") from None
    finally:
        parser.dispose()


class _Builder:
    def __init__(self, parser: Any, most_depth: int, report: Callable[[int], object]) -> None:
        self._report = report
        self._next = parser.get_event
        self._most_depth = most_depth
        self._anchors: dict[str, _Anchored] = {}
        self._values = 0
        self._aliased_values = 0
        self._deepest = 0

    def documents(self) -> list[Any]:
        found = []
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                found.append(self._value(self._next(), 0))
        return [document for document in found if document is not None]

    def _value(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._build(event, depth)
        values_before, deepest_before, self._deepest = self._values, self._deepest, depth
        value = self._build(event, depth)
        self._anchors[event.anchor] = _Anchored(value, self._values - values_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _build(self, event: Any, depth: int) -> Any:
        self._values += 1
        if self._values % _REPORT_EVERY == 0:
            self._report(event.start_mark.index)
        if type(event) is yaml.ScalarEvent:
            resolved = event.implicit[0] if event.tag is None else event.tag in _NUMBER_TAGS
            return _scalar(event.value) if resolved else event.value
        self._reach(depth + 1, event)
        if type(event) is yaml.MappingStartEvent:
            return self._mapping(depth + 1)
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event, depth)
            value = self._value(self._next(), depth)
            if key == _MERGE and not getattr(event, "style", None):
                merged = _merge_sources(value, event) | merged
            elif own.setdefault(key, value) is not value and own[key] != value:
                hint = "put --- between objects" if depth == 1 else "remove one"
                raise _error(f'the key "{key[:60]}" appears twice with different values', event, hint)
        return merged | own if merged else own

    def _key(self, event: Any, depth: int) -> str:
        if type(event) is yaml.ScalarEvent and event.anchor is None:
            return str(event.value)
        key = self._value(event, depth)
        if isinstance(key, dict | list):
            raise _error("a key must be plain text", event, "if this is a template, render it first")
        return str(key)

    def _alias(self, event: Any, depth: int) -> Any:
        # An anchor is known only once its value is whole, so no value can contain itself.
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            raise _error(
                f"*{event.anchor} refers to no finished anchor", event, "quote text that starts with *"
            )
        self._values += anchored.size
        self._aliased_values += anchored.size
        if self._aliased_values > MOST_ALIASED_VALUES:
            raise _error(f"aliases expand to more than {MOST_ALIASED_VALUES:,} values", event)
        self._reach(depth + anchored.depth, event)
        return _copy(anchored.value)

    def _reach(self, depth: int, event: Any) -> None:
        if depth > self._deepest:
            self._deepest = depth
            if depth > self._most_depth:
                raise _error(f"nested more than {self._most_depth} levels deep", event)


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _NUMBER_STARTS:
        return text
    if whole := _INTEGER.fullmatch(text):
        return int(text.replace("_", ""), 8 if whole[1] else 0)
    if (decimal := _FLOAT.fullmatch(text)) and math.isfinite(number := float(text)):
        # Where a float would lose digits, as of the version 1.30, the text stands.
        return number if decimal[1] or repr(number) == text else text
    return text


def _copy(value: Any) -> Any:
    """Readers may change what they are given, which must not reach an alias of it."""
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


def _merge_sources(value: Any, event: Any) -> dict[str, Any]:
    """Of several merged mappings, the first wins."""
    merged: dict[str, Any] = {}
    for source in value if isinstance(value, list) else [value]:
        if not isinstance(source, dict):
            raise _error("<< takes a mapping or a list of mappings", event)
        merged = source | merged
    return merged


def _place(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}"


def _error(problem: str, event: Any, hint: str = "") -> InputError:
    return InputError(problem, subject=_place(event.start_mark), hint=hint)


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes) -> InputError:
    mark = error.problem_mark or error.context_mark
    lines = data.splitlines()
    line = lines[mark.line] if mark and mark.line < len(lines) else b""
    if re.match(rb" *\t", line):
        hint = "indent with spaces, not tabs"
    elif b"{{" in line:
        hint = "if this is a template, render it first"
    elif error.context and error.context_mark:
        hint = f"{error.context} at line {error.context_mark.line + 1}"
    else:
        hint = ""
    return InputError(f"not valid YAML: {error.problem}", subject=_place(mark) if mark else "", hint=hint)
