"""Warnings about what the kubelet does that people do not expect."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from kubeallot.answers.words import MEBIBYTE, amount, figure, listing, resource_name
from kubeallot.api.pod import DEFERRED, MEMORY, RESIZABLE, RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.release import Behaviour
from kubeallot.kubelet.actuation import limit_falls
from kubeallot.kubelet.event_client import BURST
from kubeallot.kubelet.events import KILLING, Event
from kubeallot.kubelet.node_info import NodeUnits, demand
from kubeallot.kubelet.preemption import victims_in
from kubeallot.kubelet.resize_plan import size_of
from kubeallot.simulation.node import SimulatedNode


def is_deferred(pod: Pod) -> bool:
    pending = pod.status.condition(RESIZE_PENDING)
    return pending is not None and pending.reason == DEFERRED and not pod.has_ended


def restart_warning(pod: Pod, containers: Iterable[str]) -> str:
    return f"The resize restarts {listing(containers)} in {pod.name}: its resizePolicy says RestartContainer."


def preemption_warning(victims: Iterable[Pod]) -> str:
    return f"To admit a critical pod, the kubelet kills {listing(pod.full_name for pod in victims)}."


def is_fractional(memory: Quantity | None) -> bool:
    return memory is not None and memory.milli % 1000 != 0


def whole_mebibytes(memory: Quantity) -> Quantity:
    """Round down to whole Mi, so that the result fits wherever the fractional size did."""
    return Quantity.of_bytes(memory.value // MEBIBYTE * MEBIBYTE or memory.value)


def fractional_warnings(pod: Pod) -> Iterator[str]:
    for container in pod.spec.lasting_containers:
        sizes = container.resources
        for memory in dict.fromkeys((sizes.requests.get(MEMORY), sizes.limits.get(MEMORY))):
            if memory and is_fractional(memory):
                yield (
                    f"The memory of {container.name} in {pod.name}, {memory}, is not a whole number of "
                    "bytes. The kubelet rounds what it applies and compares that with the fraction, so the "
                    f"resize stays in progress forever. Write {whole_mebibytes(memory)} instead."
                )


def later_stuck_warnings(node: SimulatedNode, allocated: Pod, pod: Pod) -> Iterator[str]:
    """Warn of a Deferred resize whose new memory limit is at or below the known usage."""
    usage = node.runtime.injected_faults(pod.uid).memory_usage
    for old, new in zip(allocated.spec.all_containers, pod.spec.all_containers, strict=False):
        (before, _), (limit, _) = size_of(old.resources, MEMORY), size_of(new.resources, MEMORY)
        used = usage.get(new.name, 0)
        if limit_falls(before, limit) and used >= limit and not new.restarts_to_resize(MEMORY):
            yield (
                f"Once it fits, the resize is Stuck: {new.name} uses {figure(MEMORY, used)}, and its "
                f"new limit is {figure(MEMORY, limit)}."
            )


def endless_wait_warnings(node: SimulatedNode, pod: Pod) -> Iterator[str]:
    """Warn of a Deferred resize that would not fit even if every other pod left."""
    for shortage in node.manager.shortages(pod):
        if shortage.resource in RESIZABLE and shortage.requested > shortage.capacity:
            yield (
                f"The resize of {pod.name} can never leave Deferred: it asks for "
                f"{amount(shortage.resource, shortage.requested)}, and even an empty node has only "
                f"{amount(shortage.resource, shortage.capacity)} allocatable."
            )


def delayed_resize_warnings(node: SimulatedNode, taker: Pod, taken: NodeUnits) -> Iterator[str]:
    """The kubelet reserves nothing for a Deferred resize, so a pod that arrives or grows delays it."""
    for uid in node.manager.pending:
        waiter = node.pods.get(uid)
        if waiter is None or uid == taker.uid or not is_deferred(waiter):
            continue
        shortages = node.manager.shortages(waiter)
        wanted = [resource_name(each.resource) for each in shortages if taken.get(each.resource, 0) > 0]
        if wanted:
            missing = listing(amount(each.resource, each.missing) for each in shortages)
            yield (
                f"{taker.name} takes {listing(wanted)} that the Deferred resize of {waiter.full_name} "
                f"waits for. The kubelet reserves nothing for that resize, which now lacks {missing}."
            )


def unfreed_memory_warnings(node: SimulatedNode, before: Pod, pod: Pod) -> Iterator[str]:
    """Warn of a lowered memory request that frees nothing, because the status goes on showing the old one."""
    release = node.setup.release
    if release.has(Behaviour.STATUS_IGNORES_ZERO_MEMORY_REQUEST) and pod.status.phase == "Running":
        for old_container, container in zip(
            before.spec.lasting_containers, pod.spec.lasting_containers, strict=False
        ):
            was, now = old_container.resources.requests.get(MEMORY), container.resources.requests.get(MEMORY)
            if now is not None and now.nano == 0 and was and not container.restarts_to_resize(MEMORY):
                yield (
                    f"A {release} kubelet does not report a memory request of 0. {container.name} goes on "
                    f"counting for {was} until it restarts. A small request, such as 1Mi, frees the memory."
                )
    if not (pod.spec.resources and release.has(Behaviour.POD_STATUS_KEEPS_FIRST_MEMORY_REQUEST)):
        return
    new = pod.spec.resources.requests.get(MEMORY)
    old = demand(before).get(MEMORY, 0)
    shown = (pod.status.resources or before.spec.resources or pod.spec.resources).requests.get(MEMORY, ZERO)
    if new is not None and demand(pod)[MEMORY] < old and new < shown and pod.status.phase == "Running":
        yield (
            f"A {release} kubelet never updates the pod-level memory request in a running pod's status. "
            f"{pod.name} goes on counting for {shown} until it is recreated, so lowering the request to "
            f"{new} frees nothing below that. This is fixed in 1.37."
        )


def lost_event_warnings(dropped: Iterable[Event]) -> Iterator[str]:
    for event in dropped:
        if event.reason != KILLING:
            yield (
                f"The {event.reason} event of {event.pod.name} is lost: after {BURST} {event.type} "
                "events about one pod, the kubelet sends only one every 5 minutes."
            )


def growth(before: NodeUnits, after: NodeUnits) -> NodeUnits:
    return {name: after[name] - before.get(name, 0) for name in after if after[name] > before.get(name, 0)}


def step_warnings(
    node: SimulatedNode, before: Mapping[str, Pod | None], events: Sequence[Event]
) -> list[str]:
    """Warn of what one step of a replay brought about. `before` has by UID the pods that it changed."""
    warnings = []
    if victims := victims_in(events):
        warnings.append(preemption_warning(victims))
    for uid, old in before.items():
        pod = node.pods.get(uid)
        if pod is None or pod is old or pod.has_ended:
            continue
        if restarts := [each.container for each in events if each.reason == KILLING and each.pod.uid == uid]:
            warnings.append(restart_warning(pod, restarts))
        if old and old.spec is pod.spec:
            continue
        if pod.status.condition(RESIZE_IN_PROGRESS):
            warnings += fractional_warnings(pod)
        if old:
            warnings += unfreed_memory_warnings(node, old, pod)
        if is_deferred(pod):
            warnings += endless_wait_warnings(node, pod)
        elif not pod.status.condition(RESIZE_PENDING):
            warnings += delayed_resize_warnings(node, pod, growth(demand(old) if old else {}, demand(pod)))
    return warnings
