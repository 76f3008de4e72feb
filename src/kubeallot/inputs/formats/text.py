"""Reads a file as UTF-8, however it was saved."""

import codecs
import io
import mmap
import os
import re
import stat
import sys
from collections.abc import Callable
from typing import IO

from kubeallot.api.errors import InputError

STANDARD_INPUT = "-"
# Kubernetes supports 150,000 pods, which kubectl prints in 1 to 3 GiB.
MOST_BYTES = 8 << 30
# Dumps compress 10 to 100 times; gzip itself can reach 1,030.
MOST_EXPANSION = 500

_CHUNK = 1 << 20
_WORTH_MAPPING = 1 << 20
_GZIP = b"\x1f\x8b"
_OTHER_ARCHIVES = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ": "xz", b"BZh9": "bzip2"}
# UTF-32 comes first, since its little-endian mark starts with UTF-16's. Without a mark, the zero
# bytes of the first two characters tell.
_WIDE_ENCODINGS = (
    (re.compile(rb"\xff\xfe\0\0|[^\0]\0\0\0"), "utf-32-le"),
    (re.compile(rb"\0\0\xfe\xff|\0\0\0[^\0]"), "utf-32-be"),
    (re.compile(rb"\xff\xfe|[^\0]\0[^\0]\0"), "utf-16-le"),
    (re.compile(rb"\xfe\xff|\0[^\0]\0[^\0]"), "utf-16-be"),
)
_PLAIN_JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"')

Buffer = bytes | mmap.mmap
# Called with how much is done, and the total.
Progress = Callable[[int, int], None]


def display_name(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def read_bytes(path: str) -> bytes:
    """The text of a file, or of standard input for `-`, as UTF-8 without byte-order marks."""
    return as_utf8(read_unchanged(path), display_name(path))


def read_unchanged(path: str) -> bytes:
    try:
        if path != STANDARD_INPUT:
            with open(path, "rb") as stream:
                return _read_file(stream)
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("nothing is piped in", hint="try kubectl get nodes,pods -A -o json | ...")
        return _read_file(sys.stdin.buffer)
    except OSError as error:
        raise file_error(error, display_name(path)) from None
    except InputError as error:
        raise error.within(file=display_name(path)) from None


def list_folder(path: str) -> list[str]:
    """Sorted names, without hidden ones such as editors and macOS leave behind."""
    try:
        return sorted(name for name in os.listdir(path) if not name.startswith("."))
    except OSError as error:
        raise file_error(error, path) from None


def file_error(error: OSError, path: str) -> InputError:
    return InputError((error.strerror or str(error)).lower(), file=path)


def map_json(path: str) -> mmap.mmap | None:
    """A view of a large file that starts as plain JSON, which saves a copy. None for any other file."""
    try:
        if path == STANDARD_INPUT or not _WORTH_MAPPING <= os.path.getsize(path) <= MOST_BYTES:
            return None
        with open(path, "rb") as stream:
            view = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return None
    return view if _PLAIN_JSON_START.match(view) else None


def as_utf8(data: bytes, file: str) -> bytes:
    try:
        return _transcode(_gunzip(data) if data.startswith(_GZIP) else data)
    except InputError as error:
        raise error.within(file=file) from None


def _read_file(stream: IO[bytes]) -> bytes:
    try:
        status = os.fstat(stream.fileno())
    except io.UnsupportedOperation:
        return _read_up_to(stream, MOST_BYTES)
    if not stat.S_ISREG(status.st_mode):
        return _read_up_to(stream, MOST_BYTES)
    if status.st_size > MOST_BYTES:
        raise _too_large(MOST_BYTES)
    return stream.read()


def _read_up_to(stream: IO[bytes] | io.BufferedIOBase, limit: int) -> bytes:
    collected = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        # An endless source of zeros would otherwise fill memory before it reached the limit.
        if b"\0" * 8 in chunk[:4096] and not collected.tell() and not chunk.startswith(_GZIP):
            raise _not_text(chunk)
        collected.write(chunk)
        if collected.tell() > limit:
            raise _too_large(limit)
    return collected.getvalue()


def _gunzip(data: bytes) -> bytes:
    import gzip
    import zlib

    limit = min(MOST_BYTES, max(16 * _CHUNK, len(data) * MOST_EXPANSION))
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            return _read_up_to(stream, limit)
    except (OSError, EOFError, zlib.error):
        raise InputError("the gzip data is damaged or cut short") from None


def _transcode(data: bytes) -> bytes:
    wide = next((name for start, name in _WIDE_ENCODINGS if start.match(data)), None)
    if wide:
        try:
            data = data.decode(wide).encode()
        except UnicodeDecodeError as error:
            raise InputError(f"not valid {wide.upper()} at byte {error.start}") from None
    if b"\0" in data:
        raise _not_text(data)
    if data.isascii():
        return data
    # Marks also turn up in the middle, where files were joined.
    data = data.replace(codecs.BOM_UTF8, b"")
    try:
        data.decode()
    except UnicodeDecodeError:
        # What Windows calls ANSI. Names and amounts are ASCII, so a wrong guess can only garble prose.
        return data.decode("cp1252", errors="replace").encode()
    return data


def _not_text(data: bytes) -> InputError:
    for magic, name in _OTHER_ARCHIVES.items():
        if data.startswith(magic):
            hint = "unpack it, or save a spreadsheet as CSV" if name == "zip" else "unpack it first"
            return InputError(f"this is a {name} archive, not text", hint=hint)
    if data[257:262] == b"ustar":
        return InputError("this is a tar archive, not text", hint="unpack it and name the folder")
    return InputError("this is binary data, not text")


def _too_large(limit: int) -> InputError:
    return InputError(f"larger than the limit of {limit >> 20:,} MiB", hint="unpack it, or split it up")
