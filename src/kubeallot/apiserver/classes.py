"""What a new pod takes from its PriorityClass and its RuntimeClass.

Many snapshots list neither kind. Then what the pod says of itself stands, and nothing is refused.
"""

from msgspec.structs import replace

from kubeallot.api.codec import Model
from kubeallot.api.pod import CRITICAL_PRIORITY, PodSpec, ResourceList
from kubeallot.api.selectors import Toleration
from kubeallot.api.store import ApiObject, ObjectStore
from kubeallot.apiserver.assumptions import Assumptions
from kubeallot.apiserver.defaults import rounded
from kubeallot.apiserver.refusals import Cause, Fault, fault, quoted

_DEFAULT_POLICY = "PreemptLowerPriority"
_SYSTEM_PRIORITIES = {
    "system-cluster-critical": CRITICAL_PRIORITY,
    "system-node-critical": CRITICAL_PRIORITY + 1000,
}


class PriorityClass(ApiObject, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = _DEFAULT_POLICY


class Overhead(Model, frozen=True):
    pod_fixed: ResourceList = {}


class RuntimeScheduling(Model, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(ApiObject, frozen=True):
    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()


def with_priority(spec: PodSpec, objects: ObjectStore, assumptions: Assumptions) -> PodSpec | Fault:
    values = {each.name: each.value for each in objects.of(PriorityClass)}
    # Every cluster has the system classes, so a list without them is only a part.
    is_whole_list = not values.keys().isdisjoint(_SYSTEM_PRIORITIES)
    if spec.priority is not None and not is_whole_list:
        named = objects.get(PriorityClass, spec.priority_class_name)
        return (
            replace(spec, preemption_policy=spec.preemption_policy or named.preemption_policy)
            if named
            else spec
        )
    defaults = (each.name for each in objects.of(PriorityClass) if each.global_default)
    name = spec.priority_class_name or min(defaults, key=values.__getitem__, default="")
    priority = {"": 0, **_SYSTEM_PRIORITIES, **values}.get(name)
    if priority is None and is_whole_list:
        return fault(f"no PriorityClass with name {name} was found", Cause.PRIORITY_CLASS, name=name)
    if priority is None:
        assumptions.note(f"The PriorityClass {name} is not in the input; it is taken to exist, with value 0.")
        priority = 0
    if spec.priority not in (None, priority):
        text = (
            f"the integer value of priority ({spec.priority}) must not be provided in pod spec; "
            f"priority admission controller computed {priority} from the given PriorityClass name"
        )
        return fault(text, Cause.PRIORITY_CLASS, name=name)
    chosen = objects.get(PriorityClass, name)
    # Without the whole list, a class that is not listed may have the policy that the pod states.
    is_known = chosen is not None or is_whole_list
    policy = chosen.preemption_policy if chosen else _DEFAULT_POLICY
    if is_known and spec.preemption_policy not in ("", policy):
        text = (
            f"the string value of PreemptionPolicy ({spec.preemption_policy}) must not be provided in "
            f"pod spec; priority admission controller computed {policy} from the given PriorityClass name"
        )
        return fault(text, Cause.PRIORITY_CLASS, name=name)
    policy = spec.preemption_policy or policy
    return replace(spec, priority=priority, priority_class_name=name, preemption_policy=policy)


def with_runtime(spec: PodSpec, objects: ObjectStore, assumptions: Assumptions) -> PodSpec | Fault:
    name = spec.runtime_class_name
    if not name:
        return spec
    runtime = objects.get(RuntimeClass, name)
    if runtime is None and objects.is_listed("RuntimeClass"):
        return _runtime_fault(f"pod rejected: RuntimeClass {quoted(name)} not found", spec)
    if runtime is None:
        if not spec.overhead:
            assumptions.note(
                f"The RuntimeClass {name} is not in the input; it is taken to exist, and to add no overhead "
                "and no node selector."
            )
        return spec
    overhead, scheduling = rounded(runtime.overhead.pod_fixed), runtime.scheduling
    if overhead and spec.overhead and spec.overhead != overhead:
        return _runtime_fault(
            "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead", spec
        )
    for key, value in scheduling.node_selector.items():
        if (own := spec.node_selector.get(key, value)) != value:
            sides = (
                f"runtimeClass.scheduling.nodeSelector[{key}] = {value}; pod.spec.nodeSelector[{key}] = {own}"
            )
            return _runtime_fault(f"conflict: {sides}", spec)
    return replace(
        spec,
        overhead=overhead or spec.overhead,
        node_selector=spec.node_selector | scheduling.node_selector,
        tolerations=tuple(dict.fromkeys(spec.tolerations + scheduling.tolerations)),
    )


def overhead_faults(spec: PodSpec, objects: ObjectStore) -> list[Fault]:
    """Only a RuntimeClass may give a pod overhead."""
    runtime = objects.get(RuntimeClass, spec.runtime_class_name)
    if spec.overhead and objects.is_listed("RuntimeClass") and not (runtime and runtime.overhead.pod_fixed):
        text = "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead"
        return [_runtime_fault(text, spec)]
    return []


def _runtime_fault(text: str, spec: PodSpec) -> Fault:
    return fault(text, Cause.RUNTIME_CLASS, name=spec.runtime_class_name)
