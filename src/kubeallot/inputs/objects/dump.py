"""Reads API objects from text, decoding JSON straight into the typed objects.

A list is first cut into its items without decoding them, except for most of a large indented one. An item
that does not decode as it stands, such as one with a null, is read through plain values instead, which is
slower and gives the error messages. So is a manifest, since its spelling is checked there.
"""

import mmap
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

import msgspec

from kubeallot.api import kinds
from kubeallot.api.codec import decode_quantity
from kubeallot.api.errors import InputError
from kubeallot.api.kinds import Kind
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod, PodSpec, PodStatus
from kubeallot.api.workload import Controller, Workload
from kubeallot.inputs.formats.documents import (
    MOST_DEPTH,
    check_depth,
    looks_like_json,
    parse_documents,
    without_kubectl_messages,
)
from kubeallot.inputs.formats.pastes import unpasted, without_container_logs
from kubeallot.inputs.formats.text import Buffer, Progress, as_utf8, display_name, map_json, read_unchanged
from kubeallot.inputs.objects.builder import SnapshotBuilder
from kubeallot.inputs.objects.indented_list import PLACEHOLDER, IndentedList
from kubeallot.inputs.objects.plain import add_controller, add_plain, is_manifest
from kubeallot.inputs.objects.sharing import share_parts

_REPORT_EVERY = 8 << 20
# Up to this size a file may have been typed, even if its pods have a status, so its spelling is checked.
_LARGEST_TYPED = 64 << 10
# kubectl sorts keys, which puts these two first. The API server puts `kind` first.
_HEAD = re.compile(
    rb'\{\s*"(apiVersion|kind)":\s*"([\w./-]*)",\s*"(?!\1)(?:apiVersion|kind)":\s*"([\w./-]*)"'
)
_WITH_LABEL_SELECTOR = frozenset(kind.name for kind in kinds.WORKLOADS if kind.group)


class _Head(msgspec.Struct, rename="camel"):
    kind: str = ""
    api_version: str = ""


class _RawTemplate(msgspec.Struct, frozen=True):
    template: msgspec.Raw = msgspec.Raw()


class _WithTemplate(msgspec.Struct):
    spec: _RawTemplate = _RawTemplate()


class _Page(msgspec.Struct):
    token: str | None = msgspec.field(default=None, name="continue")


class _List(_Head):
    items: list[msgspec.Raw] | None = None
    metadata: _Page | None = None


class _StatedPod(msgspec.Struct, rename="camel", gc=False):
    """An item that says that it is a pod. Decoding any other item as this fails at its first keys."""

    kind: Literal["Pod"]
    api_version: Literal["v1"]
    metadata: Metadata
    spec: PodSpec
    status: PodStatus


class _StatedWorkload(_WithTemplate, rename="camel", kw_only=True):
    kind: Literal["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"]
    api_version: Literal["apps/v1"]


_Item = Pod | Workload | msgspec.Raw

# A dump has a million quantities in a few hundred spellings, and a hit in this cache runs no Python.
_quantity = lru_cache(maxsize=1 << 14, typed=True)(decode_quantity)
_HEADS = msgspec.json.Decoder(_Head)
_LISTS = msgspec.json.Decoder(_List | list[msgspec.Raw])
_VALUES = msgspec.json.Decoder(msgspec.Raw)
_PODS = msgspec.json.Decoder(Pod, dec_hook=_quantity)
_RUNS = msgspec.json.Decoder(list[msgspec.Raw])
_RUNS_OF_PODS = msgspec.json.Decoder(list[_StatedPod], dec_hook=_quantity)
_RUNS_OF_TEMPLATES = msgspec.json.Decoder(list[_StatedWorkload])
_RUNS_OF_CONTROLLERS = msgspec.json.Decoder(list[Controller], dec_hook=_quantity)
_NODES = msgspec.json.Decoder(Node, dec_hook=_quantity)
_TEMPLATES = msgspec.json.Decoder(_WithTemplate)
_CONTROLLERS = msgspec.json.Decoder(Controller, dec_hook=_quantity)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def add_file(
    builder: SnapshotBuilder, path: str, progress: Progress | None = None, implied: Kind | None = None
) -> None:
    """`implied` is the kind of the objects that state none."""
    view = map_json(path)
    if view is None or not _add_json(builder, view, path, progress, implied):
        add_bytes(builder, read_unchanged(path), display_name(path), progress, implied)


def add_bytes(
    builder: SnapshotBuilder,
    data: bytes,
    file: str,
    progress: Progress | None = None,
    implied: Kind | None = None,
) -> None:
    """`data` is as it was saved, in any encoding, and perhaps compressed."""
    # Logs may hold any bytes, so they go before the text is decoded, and again if it was compressed.
    text = as_utf8(without_container_logs(data, file), file)
    add_text(builder, text if text is data else without_container_logs(text, file), file, progress, implied)


def add_text(
    builder: SnapshotBuilder,
    data: bytes,
    file: str,
    progress: Progress | None = None,
    implied: Kind | None = None,
) -> None:
    if looks_like_json(data) and _add_json(builder, data, file, progress, implied):
        return
    quiet, failures = without_kubectl_messages(data)
    bare = unpasted(quiet)
    if bare == data or not (looks_like_json(bare) and _add_json(builder, bare, file, progress, implied)):
        names = (implied.name, implied.api_version) if implied else ()
        add_plain(builder, parse_documents(data, file, progress), file, *names)
    for failure in failures:
        builder.assume(f"{file} is taken to be complete, although kubectl reported: {failure}")


def _add_json(
    builder: SnapshotBuilder, data: Buffer, file: str, progress: Progress | None, implied: Kind | None
) -> bool:
    """Return False and add nothing, unless the data is clean JSON objects or lists, one after another."""
    reporter = _Reporter(data, progress)
    if indented := _indented_list(data, reporter):
        _add_items(builder, *indented, reporter, file, implied, is_small=False)
        return True
    try:
        lists = [_List("List", items=v) if isinstance(v, list) else v for v in _LISTS.decode_lines(data)]
        if not all(each.kind.endswith("List") and each.items for each in lists):
            lists = list(map(_as_list, lists, _VALUES.decode_lines(data)))
    except _UNREADABLE:
        return False
    reporter, is_small = _Reporter(data, progress), len(data) <= _LARGEST_TYPED
    for each in lists:
        _add_items(builder, each, each.items or (), reporter, file, implied, is_small=is_small)
    return True


class _Reporter:
    """Reports how much of the data is read, and hands back the mapped pages read so far.

    The file and its objects are then not both in memory.
    """

    def __init__(self, data: Buffer, progress: Progress | None) -> None:
        self._data = data
        self._progress = progress
        self._read = self._done = self._next_report = 0

    def advance(self, size: int, *, is_done: bool = True) -> None:
        """Note that this many more bytes were read. Unless they are done with, they are no progress."""
        if self._read >= self._next_report:
            self._next_report = self._read + _REPORT_EVERY
            if isinstance(self._data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
                self._data.madvise(mmap.MADV_DONTNEED)
            if self._progress:
                self._progress(self._done, len(self._data))
        self._read += size
        self._done += size * is_done


def _indented_list(data: Buffer, reporter: _Reporter) -> tuple[_List, list[_Item]] | None:
    """Return the list and its items, with pods and workloads decoded. None means taking the long way."""
    found = IndentedList.find(data) if len(data) > _LARGEST_TYPED else None
    if found is None:
        return None
    items: list[_Item] = []
    previous = None
    try:
        whole = _LISTS.decode(found.without_items())
        if not (isinstance(whole, _List) and whole.kind.endswith("List")):
            return None
        if whole.items != [msgspec.Raw(PLACEHOLDER)]:
            return None
        for run in found.runs():
            pods = _dumped_pods(run)
            decoded = pods or _dumped_workloads(run)
            # Other items count as progress later, when they are decoded.
            reporter.advance(len(run), is_done=bool(decoded))
            for pod in pods:
                share_parts(pod, previous)
                previous = pod
            items += decoded or found.in_place(_RUNS.decode(run))
    except _UNREADABLE:
        return None
    return whole, items


def _dumped_pods(run: bytes) -> list[Pod]:
    """Return nothing unless every item is a pod that can be added as it stands."""
    try:
        pods = [Pod(each.metadata, each.spec, each.status) for each in _RUNS_OF_PODS.decode(run)]
    except (*_UNREADABLE, InputError):
        return []
    for pod in pods:
        if is_manifest(pod) or not (pod.metadata.name and pod.spec.containers):
            return []
    return pods


def _dumped_workloads(run: bytes) -> list[Workload]:
    """Return nothing unless every item is a workload that can be added as it stands."""
    workloads = []
    try:
        stated = _RUNS_OF_TEMPLATES.decode(run)
        for each, controller in zip(stated, _RUNS_OF_CONTROLLERS.decode(run), strict=True):
            template = _compact(each.spec.template) if controller.needs_template_json(each.kind) else b""
            workload = controller.as_workload(each.kind, template)
            if workload is None or not (controller.metadata.resource_version and controller.metadata.name):
                return []
            workloads.append(workload)
    except (*_UNREADABLE, InputError):
        return []
    return workloads


def _compact(template: msgspec.Raw) -> bytes:
    return msgspec.json.format(template, indent=-1) if template else b""


def _add_items(
    builder: SnapshotBuilder,
    whole: _List,
    items: Iterable[_Item],
    reporter: _Reporter,
    file: str,
    implied: Kind | None,
    *,
    is_small: bool,
) -> None:
    within = _List(implied.name, implied.api_version) if implied and whole.kind in ("", "List") else whole
    for item in items:
        if isinstance(item, Pod):
            builder.add_pod(item)
            builder.count += 1
        elif isinstance(item, Workload):
            builder.add_workload(item)
            builder.count += 1
        else:
            reporter.advance(len(item))
            _add_item(builder, item, within, file, is_small)
    builder.count += bool(whole.kind)
    if whole.metadata and whole.metadata.token:
        builder.paged_files.append(file)


def _as_list(decoded: _List, whole: msgspec.Raw) -> _List:
    return decoded if decoded.kind.endswith("List") and decoded.items else _List(items=[whole])


def _add_item(builder: SnapshotBuilder, item: msgspec.Raw, within: _List, file: str, is_small: bool) -> None:
    implied = within.kind.removesuffix("List")
    try:
        may_be_typed = is_small and (builder.is_strict or b'"resourceVersion"' not in bytes(item))
        if not may_be_typed and _add_typed(builder, item, implied, within.api_version):
            builder.count += 1
            return
    except (*_UNREADABLE, InputError):
        pass
    try:
        text = as_utf8(bytes(item), file)
        plain = msgspec.json.decode(text)
        if text.count(b"{") + text.count(b"[") >= MOST_DEPTH:
            check_depth(plain)
    except _UNREADABLE as error:
        raise InputError(f"not valid JSON: {error}", file=file) from None
    except InputError as error:
        raise error.within(file=file) from None
    add_plain(builder, plain, file, implied, within.api_version)


def _add_typed(builder: SnapshotBuilder, item: msgspec.Raw, implied: str, implied_version: str) -> bool:
    if head := _HEAD.match(item):
        first, second = head[2].decode(), head[3].decode()
        name, version = (first, second) if head[1] == b"kind" else (second, first)
    elif implied:
        name, version = implied, implied_version
    else:
        stated = _HEADS.decode(item)
        name, version = stated.kind, stated.api_version
    kind = kinds.POD if (name, version) == ("Pod", "v1") else kinds.known_kind(name, version)
    if kind is kinds.POD:
        pod = _PODS.decode(item)
        if is_manifest(pod):
            return False
        share_parts(pod, builder.last_pod)
        builder.add_pod(pod)
        builder.last_pod = pod
    elif kind is kinds.NODE:
        builder.add_node(_NODES.decode(item))
    elif kind and name in _WITH_LABEL_SELECTOR:
        controller = _CONTROLLERS.decode(item)
        if not controller.metadata.resource_version:
            return False
        needs_template = controller.needs_template_json(name)
        template = _compact(_TEMPLATES.decode(item).spec.template) if needs_template else b""
        add_controller(builder, controller, name, template)
    else:
        return False
    return True
