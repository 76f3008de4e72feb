"""What a resize may change, given that the new spec is valid in itself."""

from collections.abc import Iterator

from kubeallot.api.pod import RESIZABLE, Container, Pod, PodSpec, ResourceList, Resources
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.requests import compute_qos, qos_class
from kubeallot.cluster.apiserver.refusals import Cause, Fault, Figures, forbidden_field, invalid_value

_WHOLE_POD = "[]"


def unresizable_fault(old: Pod, new: PodSpec, release: Release) -> Fault | None:
    """A fault of the kind that is reported alone."""
    if not release.enabled(Gate.RESIZE_POD_LEVEL) and (_is_set(old.spec.resources) or _is_set(new.resources)):
        return forbidden_field(_WHOLE_POD, "pods with pod-level resources cannot be resized", Cause.POD_LEVEL)
    if old.is_mirror:
        return forbidden_field(_WHOLE_POD, "static pods cannot be resized", Cause.STATIC_POD)
    if old.spec.os and old.spec.os.name == "windows":
        return forbidden_field(_WHOLE_POD, "windows pods cannot be resized", Cause.WINDOWS)
    return None


def _is_set(shared: Resources | None) -> bool:
    return shared is not None and bool(shared.requests or shared.limits)


def pod_faults(old: Pod, new: PodSpec, shown_class: str) -> Iterator[Fault]:
    before, after = qos_class(old), compute_qos(new)
    if before != after:
        detail = "Pod QOS Class may not change as a result of resizing"
        yield invalid_value("spec", shown_class, detail, Cause.QOS_CHANGE, before=before, after=after)
    for status in old.status.container_statuses:
        if status.state.running is not None:
            if status.resources is None:
                detail = "Pod running on node without support for resize"
                yield forbidden_field("spec", detail, Cause.NODE_SUPPORT, node=old.spec.node_name)
            break


def container_list_faults(old: PodSpec, new: PodSpec) -> Iterator[Fault]:
    lists = (
        ("containers", old.containers, new.containers),
        ("initContainers", old.init_containers, new.init_containers),
    )
    for field, before, after in lists:
        if len(before) != len(after):
            detail = f"{field} may not be added or removed on resize"
            yield forbidden_field(f"spec.{field}", detail, Cause.CONTAINER_LIST)
            continue
        for index, (was, now) in enumerate(zip(before, after, strict=True)):
            if was.name != now.name:
                detail = f"{field} may not be renamed or reordered on resize"
                yield forbidden_field(f"spec.{field}[{index}].name", detail, Cause.CONTAINER_LIST)


def change_faults(old: PodSpec, new: PodSpec, release: Release) -> Iterator[Fault]:
    """For two specs with the same containers in the same order."""
    init = list(enumerate(zip(old.init_containers, new.init_containers, strict=True)))
    main = list(enumerate(zip(old.containers, new.containers, strict=True)))
    for index, (was, now) in init:
        if was.is_sidecar:
            yield from _removals(was, now, f"spec.initContainers[{index}].resources")
    for index, (was, now) in main:
        yield from _removals(was, now, f"spec.containers[{index}].resources")
    for _, (was, now) in main:
        if change := _other_change(was, now, release):
            yield Fault("spec: Forbidden: only cpu and memory resources are mutable", change)
    for _, (was, now) in init:
        if not now.is_sidecar:
            if was != now:
                detail = "resources for non-sidecar init containers are immutable"
                yield forbidden_field("spec", detail, Cause.INIT_CONTAINER, container=now.name)
        elif change := _other_change(was, now, release):
            yield Fault(
                "spec: Forbidden: only cpu and memory resources for sidecar containers are mutable", change
            )


def _removals(was: Container, now: Container, path: str) -> Iterator[Fault]:
    before, after = was.resources, now.resources
    for side, had, has in (
        ("requests", before.requests, after.requests),
        ("limits", before.limits, after.limits),
    ):
        if gone := had.keys() - has.keys():
            detail = f"resource {side} cannot be removed"
            yield forbidden_field(
                f"{path}.{side}", detail, Cause.REMOVAL, container=was.name, side=side, resource=min(gone)
            )


def _other_change(was: Container, now: Container, release: Release) -> Figures | None:
    """The figures of what differs besides CPU and memory."""
    before, after = was.resources, now.resources
    if name := _other_resource(before.limits, after.limits) or _other_resource(
        before.requests, after.requests
    ):
        return {"cause": Cause.NOT_RESIZABLE, "container": was.name, "resource": name}
    if was.resize_policy != now.resize_policy:
        return {"cause": Cause.RESIZE_POLICY, "container": was.name}
    # Some releases lose the new claims before comparing, so that having any is a change.
    if before.claims != (() if release.has(Behaviour.API_REFUSES_RESIZE_WITH_CLAIMS) else after.claims):
        return {"cause": Cause.CLAIMS, "container": was.name}
    return None


def _other_resource(before: ResourceList, after: ResourceList) -> str:
    for name in (*before, *after):
        if name not in RESIZABLE and before.get(name) != after.get(name):
            return name
    return ""
