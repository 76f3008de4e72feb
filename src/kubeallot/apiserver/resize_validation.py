"""Validation of a resize: what may change, and what may not."""

from collections.abc import Iterator
from typing import NamedTuple

from kubeallot.api.pod import NO_RESOURCES, RESIZABLE, Container, Pod, PodSpec, Resources
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.apiserver.defaults import earned_class
from kubeallot.apiserver.refusals import Cause, Fault, Figures, forbidden_field, invalid_value
from kubeallot.apiserver.resource_validation import pod_level_faults
from kubeallot.apiserver.validation import container_faults, init_policy_faults, spec_faults

_WHOLE_POD = "[]"
_ONLY_CPU_AND_MEMORY = "only cpu and memory resources are mutable"


class _Change(NamedTuple):
    path: str
    is_init: bool
    was: Container
    now: Container


def resize_faults(old: Pod, new: PodSpec, release: Release) -> list[Fault]:
    """Return the errors in the API server's order. Unchanged containers are valid, and are skipped."""
    before, after = old.spec.resources, new.resources
    pod_level = (before is not None and _is_set(before)) or (after is not None and _is_set(after))
    if alone := _unresizable(old, pod_level, release):
        return [alone]
    changes = _changes(old.spec, new)
    is_routine = changes == [] and after is None
    faults = [] if is_routine else _validity_faults(old.spec, new, changes, release)
    faults += _pod_faults(old, new, release)
    if pod_level and not release.enabled(Gate.RESIZE_POD_LEVEL):
        detail = (
            "resize of pods with pod-level resources is forbidden when "
            "InPlacePodLevelResourcesVerticalScalingEnabled feature gate is disabled"
        )
        return [*faults, forbidden_field(_WHOLE_POD, detail, Cause.POD_LEVEL)]
    if pod_level:
        faults += _pod_level_change_faults(before or NO_RESOURCES, after, release)
    if changes is None:
        faults += _list_faults(old.spec, new)
    elif changes:
        faults += _change_faults(changes, release)
    return faults


def _validity_faults(
    old: PodSpec, new: PodSpec, changes: list[_Change] | None, release: Release
) -> list[Fault]:
    """What would be wrong with the new spec in a new pod too."""
    if changes is None:
        imageless = {each.name for each in old.all_containers if not each.image}
        return list(spec_faults(new, release, {each.name for each in new.all_containers} - imageless))
    faults: list[Fault] = []
    for path, is_init, was, now in changes:
        faults += container_faults(now, path, new, release)
        if is_init and was.resize_policy != now.resize_policy:
            faults += init_policy_faults(now, path, release)
    if new.resources is not None:
        faults += pod_level_faults(new)
    return faults


def _changes(old: PodSpec, new: PodSpec) -> list[_Change] | None:
    """Return the containers that need checking, or None if the two specs list different containers."""
    changes = []
    for field, before, after in _lists(old, new):
        if len(before) != len(after):
            return None
        for index, was in enumerate(before):
            now = after[index]
            # Resource claims can cause a refusal even in a container that does not change.
            if was is not now or was.resources.claims:
                if was.name != now.name:
                    return None
                is_init = field != "containers"
                if (is_init and not was.is_sidecar) or not _is_routine(was, now):
                    changes.append(_Change(f"spec.{field}[{index}]", is_init, was, now))
    return changes


def _is_routine(was: Container, now: Container) -> bool:
    """A quick test that nearly every resize passes, and after which no rule on containers can object."""
    before, after = was.resources, now.resources
    if before.claims or after.claims or was.resize_policy != now.resize_policy:
        return False
    if not (before.limits.keys() <= after.limits.keys() <= after.requests.keys() >= before.requests.keys()):
        return False
    for name, request in after.requests.items():
        if name not in RESIZABLE or not 0 <= request.nano <= after.limits.get(name, request).nano:
            return False
    return True


def _lists(
    old: PodSpec, new: PodSpec
) -> tuple[tuple[str, tuple[Container, ...], tuple[Container, ...]], ...]:
    return ("containers", old.containers, new.containers), (
        "initContainers",
        old.init_containers,
        new.init_containers,
    )


def _is_set(shared: Resources) -> bool:
    return bool(shared.requests or shared.limits)


def _unresizable(old: Pod, pod_level: bool, release: Release) -> Fault | None:
    """Return why the pod cannot be resized at all. The API server then reports no other error."""
    if pod_level and release.has(Behaviour.API_POD_LEVEL_REFUSAL_STANDS_ALONE):
        return forbidden_field(_WHOLE_POD, "pods with pod-level resources cannot be resized", Cause.POD_LEVEL)
    if old.is_mirror:
        return forbidden_field(_WHOLE_POD, "static pods cannot be resized", Cause.STATIC_POD)
    if old.spec.os and old.spec.os.name == "windows":
        return forbidden_field(_WHOLE_POD, "windows pods cannot be resized", Cause.WINDOWS)
    return None


def _pod_faults(old: Pod, new: PodSpec, release: Release) -> Iterator[Fault]:
    before, after = old.status.qos_class or earned_class(old.spec, release), earned_class(new, release)
    if before != after:
        detail = "Pod QOS Class may not change as a result of resizing"
        yield invalid_value("spec", before, detail, Cause.QOS_CHANGE, before=before, after=after)
    for status in old.status.container_statuses:
        if status.state.running is not None:
            if status.resources is None:
                detail = "Pod running on node without support for resize"
                yield forbidden_field("spec", detail, Cause.NODE_SUPPORT, node=old.spec.node_name)
            break


def _pod_level_change_faults(before: Resources, after: Resources | None, release: Release) -> Iterator[Fault]:
    if after is None:
        yield forbidden_field(
            "spec.resources", "pod-level resources cannot be removed", Cause.REMOVAL, container=""
        )
        return
    yield from _removals(before, after, "spec", "")
    if change := _other_resource_change(before, after, "", release):
        yield Fault(f"spec: Forbidden: {_ONLY_CPU_AND_MEMORY} at pod-level", change)


def _list_faults(old: PodSpec, new: PodSpec) -> Iterator[Fault]:
    for field, before, after in _lists(old, new):
        if len(before) != len(after):
            detail = f"{field} may not be added or removed on resize"
            yield forbidden_field(f"spec.{field}", detail, Cause.CONTAINER_LIST)
            continue
        for index, (was, now) in enumerate(zip(before, after, strict=True)):
            if was.name != now.name:
                detail = f"{field} may not be renamed or reordered on resize"
                yield forbidden_field(f"spec.{field}[{index}].name", detail, Cause.CONTAINER_LIST)


def _change_faults(changes: list[_Change], release: Release) -> Iterator[Fault]:
    """Removals come first, and among them those of init containers."""
    for path, is_init, was, now in sorted(changes, key=lambda each: not each.is_init):
        if not is_init or was.is_sidecar or release.enabled(Gate.RESIZE_INIT_CONTAINERS):
            yield from _removals(was.resources, now.resources, path, was.name)
    for path, is_init, was, now in changes:
        if is_init:
            yield from _init_change_faults(was, now, path, release)
        elif change := _other_change(was, now, release):
            yield Fault(f"spec: Forbidden: {_ONLY_CPU_AND_MEMORY}", change)


def _init_change_faults(was: Container, now: Container, path: str, release: Release) -> Iterator[Fault]:
    if not was.is_sidecar and not release.enabled(Gate.RESIZE_INIT_CONTAINERS):
        if was != now:
            detail = "resources for non-sidecar init containers are immutable"
            yield forbidden_field("spec", detail, Cause.INIT_CONTAINER, container=was.name)
        return
    if change := _other_change(was, now, release):
        named = release.has(Behaviour.API_ERROR_NAMES_INIT_CONTAINER)
        place, kinds = (path, "init or sidecar") if named else ("spec", "sidecar")
        yield Fault(
            f"{place}: Forbidden: only cpu and memory resources for {kinds} containers are mutable", change
        )
    if not was.is_sidecar and was != now and any(map(now.restarts_to_resize, RESIZABLE)):
        detail = "non-sidecar init containers with a resize policy of RestartContainer cannot be resized"
        yield forbidden_field(path, detail, Cause.INIT_CONTAINER, container=was.name)


def _removals(before: Resources, after: Resources, path: str, container: str) -> Iterator[Fault]:
    for side, had, has in (
        ("requests", before.requests, after.requests),
        ("limits", before.limits, after.limits),
    ):
        if not had.keys() <= has.keys():
            yield forbidden_field(
                f"{path}.resources.{side}",
                f"{'resource' if container else 'pod-level resource'} {side} cannot be removed",
                Cause.REMOVAL,
                container=container,
                side=side,
                resource=min(had.keys() - has.keys()),
            )


def _other_change(was: Container, now: Container, release: Release) -> Figures | None:
    """Describe what differs besides CPU and memory, or return None if nothing does."""
    if change := _other_resource_change(was.resources, now.resources, was.name, release):
        return change
    if was.resize_policy != now.resize_policy:
        return {"cause": Cause.RESIZE_POLICY, "container": was.name}
    # Some releases drop the new container's claims before they compare, so having any counts as a change.
    loses_claims = release.has(Behaviour.API_REFUSES_RESIZE_WITH_CLAIMS)
    if was.resources.claims != (() if loses_claims else now.resources.claims):
        return {"cause": Cause.CLAIMS, "container": was.name}
    return None


def _other_resource_change(
    before: Resources, after: Resources, container: str, release: Release
) -> Figures | None:
    for had, has in ((before.limits, after.limits), (before.requests, after.requests)):
        # Some releases do not look at a list that was empty, and so let any resource into it.
        if had or not release.has(Behaviour.API_OVERLOOKS_FIRST_RESOURCES):
            for name in had | has:
                if name not in RESIZABLE and had.get(name) != has.get(name):
                    return {"cause": Cause.NOT_RESIZABLE, "container": container, "resource": name}
    return None
