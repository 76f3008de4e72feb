"""Reads tar and zip archives into memory. Nothing is unpacked to disk, and links are not followed."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, cast

from kubeallot.api.errors import InputError
from kubeallot.inputs.formats.text import MOST_BYTES, MOST_EXPANSION, file_error

MOST_MEMBERS = 500_000
_MOST_DEPTH = 40
_LEAST_LIMIT = 16 << 20
_DATA_ENDINGS = (".json", ".yaml", ".yml")
_CHUNK = 1 << 20
_ZIP = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# zipfile raises the last two for a password and for an unknown method of compression.
_DAMAGE = (
    *(OSError, EOFError, ValueError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(RuntimeError, NotImplementedError),
)

# Says whether a member is worth keeping, given its path with slashes.
Wanted = Callable[[str], bool]
# Takes the parts of a member's path, and its content.
Keep = Callable[[list[str], bytes], None]
# A member's path, its size, and how to read it. A link cannot be read.
_Member = tuple[str, int, Callable[[], bytes] | None]


def read_archive(source: str | bytes, file: str, wanted: Wanted, keep: Keep) -> bool:
    """`source` is a path or the content. Return False if it is no archive."""
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as stream:
            size = len(source) if isinstance(source, bytes) else os.fstat(stream.fileno()).st_size
            return _read(stream, max(_LEAST_LIMIT, size * MOST_EXPANSION), wanted, keep)
    except OSError as error:
        raise file_error(error, file) from None
    except InputError as error:
        raise error.within(file=file) from None


def _read(stream: IO[bytes], limit: int, wanted: Wanted, keep: Keep) -> bool:
    is_zip = stream.read(4) == _ZIP
    if not (is_zip or _is_tar(stream)):
        return False
    kept = 0
    try:
        for count, (path, size, read) in enumerate(_zipped(stream) if is_zip else _tarred(stream, limit)):
            if count >= MOST_MEMBERS:
                raise InputError(f"the archive has more than {MOST_MEMBERS:,} files", hint="unpack it")
            parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
            if ".." in parts and wanted("/".join(parts)):
                raise InputError(f"the path of {path:.200} leads out of the archive")
            is_hidden = any(part.startswith(".") or part == "__MACOSX" for part in parts)
            if 0 < len(parts) <= _MOST_DEPTH and not is_hidden and wanted("/".join(parts)):
                if read is None:
                    raise InputError(
                        f"{path:.200} is a link, which is not followed", hint="unpack the archive"
                    )
                kept += size
                _check_size(kept, min(limit, MOST_BYTES))
                keep(parts, read())
    except _DAMAGE as error:
        raise InputError(f"the archive is damaged or cut short: {str(error)[:100]}") from None
    return True


def _decompressed(stream: IO[bytes]) -> IO[bytes]:
    stream.seek(0)
    head = stream.read(8)
    stream.seek(0)
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None)
    return opener(stream) if opener else stream


def _is_tar(stream: IO[bytes]) -> bool:
    try:
        return _decompressed(stream).read(262)[257:] == b"ustar"
    except _DAMAGE:
        return False


def _zipped(stream: IO[bytes]) -> Iterator[_Member]:
    """zipfile reads no more of a member than its stated size."""
    with zipfile.ZipFile(stream) as archive:
        if "[Content_Types].xml" in archive.namelist():
            raise InputError("this is an office document, not text", hint="save a spreadsheet as CSV")
        for member in archive.infolist():
            if not member.is_dir():
                yield member.filename, member.file_size, partial(_zip_content, archive, member)


def _zip_content(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as content:
        return b"".join(iter(lambda: content.read(_CHUNK), b""))


def _tarred(stream: IO[bytes], limit: int) -> Iterator[_Member]:
    """One pass over the stream, since going back in compressed data means decompressing it again."""
    counted = _Counted(_decompressed(stream), limit)
    with tarfile.open(fileobj=cast(IO[bytes], counted), mode="r|", bufsize=1 << 16) as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isfile() else None
            # A link that stands for a file of objects would otherwise hide those objects.
            is_data_link = (member.issym() or member.islnk()) and member.name.endswith(_DATA_ENDINGS)
            name = member.name if content or is_data_link else ""
            yield name, member.size, content.read if content else None
        # tarfile takes a header that is cut short for the end. A whole archive ends in a block of zeros.
        while counted.read(_CHUNK):
            pass
        if counted.total < archive.offset + tarfile.BLOCKSIZE:
            raise EOFError("its end is missing")


class _Counted:
    def __init__(self, stream: IO[bytes], limit: int) -> None:
        self._stream = stream
        self._limit = limit
        self.total = 0

    def read(self, size: int) -> bytes:
        chunk = self._stream.read(size)
        self.total += len(chunk)
        _check_size(self.total, self._limit)
        return chunk


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"the archive unpacks to more than the limit of {limit >> 20:,} MiB", hint="unpack it"
        )
