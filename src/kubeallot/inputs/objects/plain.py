"""Reads API objects from plain values. `dump.py` is the fast way to the same result for JSON."""

from typing import Any

from kubeallot.api import kinds
from kubeallot.api.codec import Model
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.api.pod import ENDED_PHASES, MEMORY, RESIZABLE, Pod
from kubeallot.api.spelling import check_if_hand_written, check_spelling, nearest, simplified
from kubeallot.api.workload import Controller, as_custom_controller, template_json, with_label_selector
from kubeallot.inputs.formats.lenient import from_typed
from kubeallot.inputs.formats.paths import value_at
from kubeallot.inputs.objects.builder import Notes, SnapshotBuilder, describe
from kubeallot.inputs.objects.events import as_core_event
from kubeallot.inputs.objects.readable import check_readable

_TINY_BYTES = 100_000
_SIGNS_OF_A_KNOWN_KIND = (
    *("spec.containers", "spec.template.spec.containers", "spec.jobTemplate", "spec.targetRef"),
    *("status.allocatable", "status.capacity.cpu"),
)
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
    if plain.get("kind") in (None, "", "List") and "items" in plain:
        kind = f"{kind}List" if kind else str(plain.get("kind") or "")
    else:
        kind = str(plain.get("kind") or kind or _evident_kind(plain))
    api_version = str(plain.get("apiVersion") or api_version)
    is_list = kind.endswith("List") or (not kind and "items" in plain)
    try:
        if is_list:
            _add_list(builder, plain, file, kind, api_version)
        elif kind:
            builder.count += 1
            _add_object(builder, plain, file, kind, api_version)
        else:
            _add_kindless(builder, plain, file)
    except InputError as error:
        error.within(file=file, subject=_subject(kind, plain))
        if is_list or builder.is_strict or not _may_be_skipped(kind, plain):
            raise error from None
        _skip(builder, kind, plain, error)


def is_manifest(pod: Pod) -> bool:
    """Say whether no API server or kubelet has seen the pod, so that a person may have typed it."""
    return not (pod.metadata.resource_version or pod.status.phase)


def _was_dumped(plain: dict[str, Any]) -> bool:
    return bool(value_at(plain, "metadata.resourceVersion") or value_at(plain, "metadata.creationTimestamp"))


def _evident_kind(plain: dict[str, Any]) -> str:
    """Go's typed clients leave out the kind, so tools that save what they list often do too."""
    if not _was_dumped(plain):
        return ""
    if value_at(plain, "spec.containers") and value_at(plain, "status.phase"):
        return "Pod"
    return "Node" if value_at(plain, "status.nodeInfo") else ""


def _may_be_skipped(kind: str, plain: dict[str, Any]) -> bool:
    """A fault in what a person wrote stays an error, unless it is in a pod that runs nowhere."""
    phase = value_at(plain, "status.phase")
    is_idle = kind == "Pod" and phase and (phase in ENDED_PHASES or not value_at(plain, "spec.nodeName"))
    return bool(is_idle) or (kind != "Status" and _was_dumped(plain))


def _skip(builder: SnapshotBuilder, kind: str, plain: dict[str, Any], fault: InputError) -> None:
    namespace, name = (str(value_at(plain, f"metadata.{key}") or "") for key in ("namespace", "name"))
    builder.skip(kind, namespace, name, fault)
    node = value_at(plain, "spec.nodeName")
    if (
        kind == "Pod"
        and node
        and isinstance(node, str)
        and value_at(plain, "status.phase") not in ENDED_PHASES
    ):
        builder.assume(
            f"{_subject(kind, plain)} could not be read and is taken to request nothing, so node {node} may "
            "have less free than is shown."
        )


def add_controller(
    builder: SnapshotBuilder, controller: Controller, kind: str, template: bytes = b""
) -> None:
    workload = controller.as_workload(kind, template)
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
        if builder.may_be_edited(pod.metadata):
            check_spelling(plain, Pod)
        if pod.spec.node_name and pod.status.phase and not pod.metadata.resource_version:
            _check_resource_names(pod)
        if is_manifest(pod):
            _note_tiny_memory(builder, pod, _subject(name, plain))
        builder.add_pod(pod)
    elif kind is kinds.NODE:
        check_if_hand_written(plain, Node)
        builder.add_node(from_typed(plain, Node))
    elif kind in kinds.WORKLOADS:
        plain = with_label_selector(plain)
        controller = from_typed(plain, Controller)
        if builder.may_be_edited(controller.metadata):
            check_spelling(plain, Controller)
            if workload := controller.as_workload(name):
                _note_tiny_memory(builder, workload.template, _subject(name, plain))
        add_controller(
            builder, controller, name, template_json(plain) if controller.needs_template_json(name) else b""
        )
    elif kind:
        metadata = from_typed({"metadata": plain.get("metadata")}, _Named).metadata
        if _was_dumped(plain):
            check_readable(name, plain)
        is_event = kind is kinds.EVENT and "metadata" in plain
        builder.add_document(name, metadata, as_core_event(plain) if is_event else plain, file)
    elif any(name == each.name for each in kinds.OPENSHIFT_CONFIGURATION):
        builder.used += 1
        builder.openshift_objects.append(Document(name, plain, file))
    elif name == Notes.KIND:
        builder.add_notes(from_typed(plain, Notes))
    elif name == "Status" and kinds.may_be(name, version) and plain.get("status") == "Failure":
        raise InputError(f"holds an error from the API server instead of data: {plain.get('message')}")
    elif (meant := _BY_SIMPLIFIED.get(simplified(name), name)) != name and kinds.may_be(meant, version):
        raise InputError(f'"{name}" is not a kind', field="kind", hint=f"did you mean {meant}?")
    elif name in kinds.KINDS or not _add_custom_controller(builder, plain, name):
        builder.unused_kinds.append(name)


def _check_resource_names(pod: Pod) -> None:
    """A running pod never passes the API server's validation here, which would name these otherwise."""
    for container in pod.spec.all_containers:
        for name in sorted(
            {*container.resources.requests, *container.resources.limits}.difference(RESIZABLE)
        ):
            if meant := nearest(name, RESIZABLE):
                field = f"the resources of {container.name}"
                raise InputError(f'"{name}" is not a resource', field=field, hint=f"did you mean {meant}?")


def _note_tiny_memory(builder: SnapshotBuilder, pod: Pod, subject: str) -> None:
    """Kubernetes takes `512m` of memory, and `512`, although nobody means either."""
    for container in pod.spec.all_containers:
        amounts = container.resources.requests.get(MEMORY), container.resources.limits.get(MEMORY)
        if tiny := next((each for each in amounts if each and 0 < each.value < _TINY_BYTES), None):
            builder.snapshot.warnings.append(
                f"{subject}: the memory of {container.name}, {tiny}, is only {tiny.value:,} "
                f"byte{'s' * (tiny.value > 1)}. For mebibytes write Mi, as in 512Mi."
            )


def _add_custom_controller(builder: SnapshotBuilder, plain: dict[str, Any], kind: str) -> bool:
    """An unknown kind counts as a workload, as Argo's Rollout does, if it reads as one."""
    if value_at(plain, "spec.template") is None:
        return False
    try:
        add_controller(builder, from_typed(as_custom_controller(plain), Controller), kind)
    except InputError:
        return False
    return True


def _add_kindless(builder: SnapshotBuilder, plain: dict[str, Any], file: str) -> None:
    """What is no API object is passed over, apart from a record of the API server's version."""
    # These are the forms of `kubectl version -o json` and of a support bundle.
    version = value_at(plain, "serverVersion.gitVersion") or value_at(plain, "info.gitVersion")
    if isinstance(version, str):
        builder.snapshot.server_version = version
    if version or "clientVersion" in plain:
        builder.count += 1
        builder.used += 1
    elif "kubeletconfig" in plain:
        builder.unused_kinds.append("KubeletConfiguration")
    elif "metadata" in plain and plain.keys() & {"apiVersion", "spec", "status"}:
        meant = next((key for key in plain if key != "kind" and nearest(str(key), ("kind",))), None)
        hint = f"did you mean kind for {meant}?" if meant else "add kind: Pod, or whichever it is"
        fault = InputError("the kind is missing", field="kind", hint=hint)
        if builder.is_strict or any(value_at(plain, path) for path in _SIGNS_OF_A_KNOWN_KIND):
            raise fault
        _skip(builder, "", plain, fault.within(file=file, subject=_subject("", plain)))


def _subject(kind: str, plain: dict[str, Any]) -> str:
    metadata = plain.get("metadata")
    if not isinstance(metadata, dict):
        return kind
    return describe(kind or "object", str(metadata.get("namespace") or ""), str(metadata.get("name") or ""))
