"""Carrying out a resize plan against the runtime, in the kubelet's order."""

from msgspec.structs import replace

from kubeallot.api.pod import CPU, MEMORY, NO_RESOURCES, Container, Pod, Resources
from kubeallot.api.quantity import Quantity
from kubeallot.api.release import Behaviour, Gate
from kubeallot.kubelet.cgroups import Cgroup, CgroupMaker
from kubeallot.kubelet.manager import AllocationManager
from kubeallot.kubelet.resize_plan import ResizePlan, size_of, target
from kubeallot.kubelet.runtime import Runtime, RuntimeFailure
from kubeallot.topology.machine import Assignments

BELOW_USAGE = "cannot decrease memory limits: "
_UNASSIGNED = Assignments()

# The fields of the pod's cgroup for each resource: the limit, then the request.
_POD_FIELDS = {MEMORY: ("memory_limit",), CPU: ("quota", "shares")}


class Actuator:
    """Works on allocated pods only, and records each success as actuated."""

    def __init__(self, manager: AllocationManager, runtime: Runtime, cgroups: CgroupMaker) -> None:
        self._manager = manager
        self._runtime = runtime
        self._cgroups = cgroups
        self._release = manager.release

    def pod_cgroup(self, pod: Pod) -> Cgroup:
        pinned = any(each.cpus for each in self._manager.assignments(pod.uid).values())
        return self._cgroups.for_pod(pod, pinned=pinned)

    def container_cgroup(self, pod: Pod, name: str, resources: Resources) -> Cgroup:
        assigned = self._manager.assignments(pod.uid).get(name, _UNASSIGNED)
        cgroup = self._cgroups.for_container(pod, resources, pinned=bool(assigned.cpus))
        cpus = assigned.cpus or self._manager.shared_cpus
        if not (cpus or assigned.memory_nodes):
            return cgroup
        numa_nodes = frozenset[int]().union(*assigned.memory_nodes.values())
        return replace(cgroup, cpuset_cpus=cpus, cpuset_mems=numa_nodes)

    def start_pod(self, pod: Pod) -> None:
        self._runtime.start_pod(pod.uid, self.pod_cgroup(pod))
        self._record_pod_level(pod)

    def start_container(self, pod: Pod, container: Container, *, is_init: bool) -> None:
        cgroup = self.container_cgroup(pod, container.name, container.resources)
        self._runtime.start_container(pod.uid, container.name, cgroup, is_init=is_init)
        self._manager.container_started(pod.uid, container.name)
        self._manager.set_actuated(pod.uid, container.name, target(pod, container, self._release))

    def resize(self, pod: Pod, plan: ResizePlan) -> None:
        """Resize memory, then CPU. The first RuntimeFailure ends the attempt, and nothing is undone."""
        wanted = self.pod_cgroup(pod)
        whole_pod = bool(plan.restarts) or plan.pod_level_changed
        # As in the kubelet, usage is not checked if the pod-level limit alone changes.
        if MEMORY in plan.updates or plan.restarts:
            self._check_usage(pod, wanted, plan.updates.get(MEMORY, []))
        for resource, fields in _POD_FIELDS.items():
            if resource in plan.updates or whole_pod:
                self._move_pod_cgroup(pod, resource, wanted, fields, rising=True)
                for container in plan.updates.get(resource, ()):
                    self._update_container(pod, container, resource)
                self._move_pod_cgroup(pod, resource, wanted, fields[::-1], rising=False)
        self._record_pod_level(pod)

    def _current_pod_cgroup(self, pod: Pod) -> Cgroup:
        cgroup = self._runtime.pod_cgroup(pod.uid)
        assert cgroup is not None, "only a started pod is resized"
        return cgroup

    def _move_pod_cgroup(
        self, pod: Pod, resource: str, wanted: Cgroup, fields: tuple[str, ...], *, rising: bool
    ) -> None:
        current = self._current_pod_cgroup(pod)
        for field in fields:
            old, new = getattr(current, field), getattr(wanted, field)
            # Zero means no limit, so adding a limit lowers it.
            if old != new and rising == (new == 0 or 0 < old < new):
                current = replace(current, **{field: new})
                self._announce(pod, resource, current)
                self._runtime.update_pod(pod.uid, current)

    def _announce(self, pod: Pod, resource: str, cgroup: Cgroup) -> None:
        if not self._release.has(Behaviour.RUNTIME_MAY_REFUSE_POD_RESIZE):
            return
        try:
            self._runtime.announce_pod_update(pod.uid, cgroup)
        except RuntimeFailure as failure:
            raise RuntimeFailure(
                f"failed to notify runtime for UpdatePodSandboxResources (resource={resource}); "
                f"resize rejected: {failure}"
            ) from failure

    def _update_container(self, pod: Pod, container: Container, resource: str) -> None:
        """Update one resource. The call also carries the other as it was last actuated, in whole units."""
        new, old = target(pod, container, self._release), self._actuated(pod, container)
        cpu_limit, cpu_request = size_of(new if resource == CPU else old, CPU)
        memory_limit, memory_request = size_of(new if resource == MEMORY else old, MEMORY)
        sent = Resources(
            {CPU: Quantity.of_milli(cpu_limit), MEMORY: Quantity.of_bytes(memory_limit)},
            {CPU: Quantity.of_milli(cpu_request), MEMORY: Quantity.of_bytes(memory_request)},
            new.claims,
        )
        self._runtime.update_container(
            pod.uid, container.name, self.container_cgroup(pod, container.name, sent)
        )
        self._manager.set_actuated(pod.uid, container.name, sent)

    def _actuated(self, pod: Pod, container: Container) -> Resources:
        return self._manager.actuated(pod.uid).containers.get(container.name, NO_RESOURCES)

    def _record_pod_level(self, pod: Pod) -> None:
        if pod.spec.resources and self._release.enabled(Gate.RESIZE_POD_LEVEL):
            self._manager.set_actuated_pod_level(pod.uid, pod.spec.resources)

    def _check_usage(self, pod: Pod, wanted: Cgroup, containers: list[Container]) -> None:
        pod_falls = limit_falls(self._current_pod_cgroup(pod).memory_limit, wanted.memory_limit)
        falling = {}
        for container in containers:
            new, _ = size_of(target(pod, container, self._release), MEMORY)
            if limit_falls(size_of(self._actuated(pod, container), MEMORY)[0], new):
                falling[container.name] = new
        if not pod_falls and not falling:
            return
        try:
            usage = self._runtime.memory_usage(pod.uid)
        except RuntimeFailure as failure:
            described = f"{pod.name}_{pod.namespace}({pod.uid})"
            raise RuntimeFailure(f'unable to read memory usage for pod "{described}"') from failure
        faults = [_usage_fault("pod", wanted.memory_limit, usage.pod, usage.pod)] if pod_falls else []
        # The kubelet tests a container's own usage, but prints the pod's.
        faults += [
            _usage_fault(
                f'container "{each.name}"', falling[each.name], usage.containers.get(each.name), usage.pod
            )
            for each in pod.spec.all_containers
            if each.name in falling
        ]
        if found := [fault for fault in faults if fault]:
            raise RuntimeFailure(BELOW_USAGE + (found[0] if len(found) == 1 else f"[{', '.join(found)}]"))


def limit_falls(old: int, new: int) -> bool:
    return new != 0 and (old == 0 or new < old)


def _usage_fault(subject: str, limit: int, used: int | None, printed: int | None) -> str:
    if used is None:
        return f"missing {subject} memory usage"
    if used >= limit:
        return f"attempting to set {subject} memory limit ({limit}) below current usage ({printed or 0})"
    return ""
