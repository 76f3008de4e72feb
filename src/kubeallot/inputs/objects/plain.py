"""Reads API objects from plain values. `dump.py` is the fast way to the same result for JSON."""

from typing import Any

from kubeallot.api import kinds
from kubeallot.api.codec import Model
from kubeallot.api.errors import InputError
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.api.pod import MEMORY, Pod
from kubeallot.api.spelling import check_spelling, simplified
from kubeallot.api.workload import Controller, as_custom_controller, with_label_selector
from kubeallot.inputs.formats.lenient import from_typed
from kubeallot.inputs.objects.builder import Notes, SnapshotBuilder, describe
from kubeallot.inputs.objects.events import as_core_event

_TINY_BYTES = 100_000
_BY_SIMPLIFIED = {simplified(name): name for name in (*kinds.KINDS, "List")}


class _Named(Model, frozen=True):
    metadata: Metadata = Metadata()


def add_plain(builder: SnapshotBuilder, plain: Any, file: str, kind: str = "", api_version: str = "") -> None:
    """Add an object, or a list of them. `kind` and `api_version` are for an item that states none."""
    if isinstance(plain, list):
        for item in plain:
            add_plain(builder, item, file, kind, api_version)
    if not isinstance(plain, dict):
        return
    kind = str(plain.get("kind") or kind)
    api_version = str(plain.get("apiVersion") or api_version)
    try:
        if kind.endswith("List") or (not kind and "items" in plain):
            _add_list(builder, plain, file, kind, api_version)
        elif kind:
            builder.count += 1
            _add_object(builder, plain, file, kind, api_version)
        else:
            _add_kindless(builder, plain)
    except InputError as error:
        raise error.within(file=file, subject=_subject(kind, plain)) from None


def is_manifest(pod: Pod) -> bool:
    """Whether a person may have typed it, since no API server has seen it."""
    return not (pod.metadata.resource_version or pod.status.phase)


def add_controller(builder: SnapshotBuilder, controller: Controller, kind: str) -> None:
    workload = controller.as_workload(kind)
    if workload is None:
        holder = "spec.jobTemplate.spec" if kind == "CronJob" else "spec"
        raise InputError("a pod needs at least one container", field=f"{holder}.template.spec.containers")
    builder.add_workload(workload)


def _add_list(builder: SnapshotBuilder, plain: dict[str, Any], file: str, kind: str, version: str) -> None:
    items, metadata = plain.get("items"), plain.get("metadata")
    if not isinstance(items, list | None):
        if kind == "List" or kind.removesuffix("List") in kinds.KINDS:
            raise InputError("expected a list", field="items")
        return
    builder.count += bool(kind)
    if isinstance(metadata, dict) and metadata.get("continue"):
        builder.paged_files.append(file)
    if listed := kinds.known_kind(kind.removesuffix("List"), version):
        builder.mark_listed(listed)
    add_plain(builder, items, file, kind.removesuffix("List"), version)


def _add_object(builder: SnapshotBuilder, plain: dict[str, Any], file: str, name: str, version: str) -> None:
    kind = kinds.known_kind(name, version)
    if kind is kinds.POD:
        pod = from_typed(plain, Pod)
        if is_manifest(pod):
            check_spelling(plain, Pod)
            _note_tiny_memory(builder, pod, _subject(name, plain))
        builder.add_pod(pod)
    elif kind is kinds.NODE:
        builder.add_node(from_typed(plain, Node))
    elif kind in kinds.WORKLOADS:
        controller = from_typed(with_label_selector(plain), Controller)
        if not controller.metadata.resource_version:
            check_spelling(plain, Controller)
            if workload := controller.as_workload(name):
                _note_tiny_memory(builder, workload.template, _subject(name, plain))
        add_controller(builder, controller, name)
    elif kind:
        metadata = from_typed(plain, _Named).metadata
        is_event = kind is kinds.EVENT and "metadata" in plain
        builder.add_document(name, metadata, as_core_event(plain) if is_event else plain, file)
    elif name == Notes.KIND:
        builder.add_notes(from_typed(plain, Notes))
    elif name == "Status" and kinds.may_be(name, version) and plain.get("status") == "Failure":
        raise InputError(f"holds an error from the API server instead of data: {plain.get('message')}")
    elif (meant := _BY_SIMPLIFIED.get(simplified(name), name)) != name and kinds.may_be(meant, version):
        raise InputError(f'"{name}" is not a kind', field="kind", hint=f"did you mean {meant}?")
    elif name not in kinds.KINDS:
        _add_custom_controller(builder, plain, name)


def _note_tiny_memory(builder: SnapshotBuilder, pod: Pod, subject: str) -> None:
    """Kubernetes takes `512m` of memory, and `512`, although nobody means either."""
    for container in pod.spec.all_containers:
        amounts = container.resources.requests.get(MEMORY), container.resources.limits.get(MEMORY)
        if tiny := next((each for each in amounts if each and 0 < each.value < _TINY_BYTES), None):
            builder.snapshot.warnings.append(
                f"{subject}: the memory of {container.name}, {tiny}, is only {tiny.value:,} "
                f"byte{'s' * (tiny.value > 1)}. For mebibytes write Mi, as in 512Mi."
            )


def _add_custom_controller(builder: SnapshotBuilder, plain: dict[str, Any], kind: str) -> None:
    """An unknown kind counts as a workload, as Argo's Rollout does, if it reads as one."""
    spec = plain.get("spec")
    if not (isinstance(spec, dict) and "template" in spec):
        return
    try:
        add_controller(builder, from_typed(as_custom_controller(plain), Controller), kind)
    except InputError:
        return


def _add_kindless(builder: SnapshotBuilder, plain: dict[str, Any]) -> None:
    """Files that are no API objects are skipped, apart from the output of `kubectl version -o json`."""
    server = plain.get("serverVersion")
    if isinstance(server, dict) and isinstance(server.get("gitVersion"), str):
        builder.snapshot.server_version = server["gitVersion"]
    if server or "clientVersion" in plain:
        builder.count += 1
    elif "metadata" in plain and plain.keys() & {"apiVersion", "spec", "status"}:
        raise InputError("the kind is missing", field="kind", hint="add kind: Pod, or whichever it is")


def _subject(kind: str, plain: dict[str, Any]) -> str:
    metadata = plain.get("metadata")
    if not isinstance(metadata, dict):
        return kind
    return describe(kind or "object", str(metadata.get("namespace") or ""), str(metadata.get("name") or ""))
