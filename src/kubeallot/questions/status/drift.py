"""Workloads whose pods have other sizes than their template, as after a resize in place."""

from collections import Counter
from collections.abc import Iterable

from kubeallot.answers.results import Answer, ValueChange
from kubeallot.answers.sizes import LIMITS, POD_LEVEL, Values, value_changes, values_of
from kubeallot.api.pod import RESIZABLE, Pod
from kubeallot.api.workload import Workload
from kubeallot.controllers.ownership import is_active
from kubeallot.questions.targets import Ownership, Target
from kubeallot.simulation.snapshot import Snapshot

_LIMIT_RANGER = "kubernetes.io/limit-ranger"


class TemplateDrift(Answer, kw_only=True):
    namespace: str
    # Such as deploy/web.
    workload: str
    # The pods that differ, out of `total` that were looked at.
    pods: list[str]
    total: int
    # From the template to the first of `pods`.
    changes: list[ValueChange]


def template_drift(snapshot: Snapshot, pods: Iterable[Pod]) -> list[TemplateDrift]:
    """Compare each active pod with the template of its topmost owner that the snapshot has."""
    workloads, ownership = {each.key: each for each in snapshot.workloads}, Ownership(snapshot)
    with_ranges = {each.namespace for each in snapshot.documents.get("LimitRange", ())}
    by_controller: dict[tuple[str, str, str], list[Pod]] = {}
    for pod in pods if workloads else ():
        if (owner := pod.metadata.controller) and is_active(pod):
            by_controller.setdefault((owner.kind, pod.namespace, owner.name), []).append(pod)
    totals: Counter[tuple[str, str, str]] = Counter()
    differing: dict[tuple[str, str, str], dict[str, list[ValueChange]]] = {}
    for (_, namespace, _), owned in by_controller.items():
        keys = ((each.kind, namespace, each.name) for each in reversed(ownership.targets_of(owned[0])))
        if key := next((each for each in keys if each in workloads), None):
            totals[key] += len(owned)
            for pod in owned:
                if changes := size_changes(workloads[key], pod, has_defaults=namespace in with_ranges):
                    differing.setdefault(key, {})[pod.name] = changes
    found = [
        TemplateDrift(
            namespace=namespace,
            workload=str(Target(kind, name)),
            pods=sorted(changed),
            total=totals[kind, namespace, name],
            changes=changed[min(changed)],
        )
        for (kind, namespace, name), changed in differing.items()
    ]
    return sorted(found, key=lambda each: (each.namespace, each.workload))


def size_changes(workload: Workload, pod: Pod, *, has_defaults: bool = False) -> list[ValueChange]:
    """Return how the pod's CPU and memory differ from the workload's template.

    What admission adds to every new pod is no difference: an injected container, a request that is copied
    from its limit, or a LimitRange's default. `has_defaults` says that the namespace has a LimitRange.
    """
    template = workload.template
    if _sizes(template) == _sizes(pod):
        return []
    stated, actual = _resizable(template), _resizable(pod)
    stated = {
        field.request: size
        for field, size in stated.items()
        if field.requirement == LIMITS and field.container != POD_LEVEL
    } | stated
    is_defaulted = has_defaults or _LIMIT_RANGER in pod.metadata.annotations
    own = {each.name for each in template.spec.all_containers}
    actual = {
        field: size
        for field, size in actual.items()
        if field in stated or (field.container in own and not is_defaulted)
    }
    present = {POD_LEVEL, *(each.name for each in pod.spec.all_containers)}
    return list(
        value_changes({field: size for field, size in stated.items() if field.container in present}, actual)
    )


def _sizes(pod: Pod) -> list[object]:
    return [pod.spec.resources, *(each.resources for each in pod.spec.all_containers)]


def _resizable(pod: Pod) -> Values:
    return {field: size for field, size in values_of(pod).items() if field.resource in RESIZABLE}
