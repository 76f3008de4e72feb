"""The CPU manager under its static policy: who holds which CPUs, and what the next container gets."""

from collections import Counter

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import CPU, Container, Pod
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import CpuState
from kubeallot.topology.cpu_policy import StaticCpuPolicy
from kubeallot.topology.hints import Hints, Mask, TopologyHint, counted_hints, fewest_nodes, mask_of, nodes_of
from kubeallot.topology.outcome import SMT_ALIGNMENT_ERROR, AllocationError, Demand
from kubeallot.topology.pinning import (
    IsStale,
    asked,
    init_container_names,
    may_be_pinned,
    pod_level_warning,
    uses_pod_level_resources,
    whole_cpus,
    with_entry,
    without_stale,
)

_NO_CPUS: frozenset[int] = frozenset()


class CpuManager:
    def __init__(self, policy: StaticCpuPolicy, release: Release, state: CpuState) -> None:
        self.policy = policy
        self.state = state
        self._layout = policy.layout
        self._release = release
        # By pod UID, but only for the pod that was last allocated.
        self._reusable: dict[str, frozenset[int]] = {}

    @property
    def free(self) -> frozenset[int]:
        return self.state.shared_cpus - self.policy.reserved

    def held(self, pod_uid: str) -> dict[str, frozenset[int]]:
        return self.state.assignments.get(pod_uid, {})

    def all_held(self, pod_uid: str) -> frozenset[int]:
        return _NO_CPUS.union(*self.held(pod_uid).values())

    def leaked(self, pod: Pod) -> frozenset[int]:
        """The CPUs that the pod's init containers hold and no other has reused."""
        held = self.held(pod.uid)
        return self.all_held(pod.uid).difference(
            *(held.get(each.name, ()) for each in pod.spec.lasting_containers)
        )

    def doubly_assigned(self, pod: Pod) -> frozenset[int]:
        """The pod's CPUs that another pod holds too, or two of its own running containers."""
        held = self.held(pod.uid)
        running = Counter(cpu for each in pod.spec.lasting_containers for cpu in held.get(each.name, ()))
        others = _NO_CPUS.union(*(self.all_held(uid) for uid in self.state.assignments if uid != pod.uid))
        return others & self.all_held(pod.uid) | {cpu for cpu, owners in running.items() if owners > 1}

    def hints(self, pod: Pod, container: Container | None) -> list[Hints]:
        need = self._need(pod, container)
        if not need:
            return []
        held = self.held(pod.uid)
        holders = [
            each for each in ([container] if container else pod.spec.all_containers) if each.name in held
        ]
        if any(len(held[each.name]) != self._need(pod, each) for each in holders):
            return [Hints(CPU)]
        own = _NO_CPUS.union(*(held[each.name] for each in holders))
        if len(own) == need:
            return [self._hints(need, own, _NO_CPUS)]
        return [self._hints(need, self.free, self._reusable.get(pod.uid, _NO_CPUS) | own)]

    def allocate(self, pod: Pod, container: Container, affinity: TopologyHint) -> Refusal | None:
        need = self._need(pod, container)
        if not need:
            return pod_level_warning("CPU") if uses_pod_level_resources(pod, self._release) else None
        # This comes first even for a container that has its CPUs, which then count as taken.
        if refusal := self._check_whole_cores(need):
            return refusal
        reusable = self._reusable.get(pod.uid, _NO_CPUS)
        cpus = self.held(pod.uid).get(container.name)
        if cpus is None:
            try:
                cpus = self._choose(self.free | reusable, need, affinity.mask)
            except AllocationError as error:
                return error.refusal
            assignments = with_entry(self.state.assignments, pod.uid, container.name, cpus)
            self.state = replace(
                self.state, shared_cpus=self.state.shared_cpus - cpus, assignments=assignments
            )
        is_init = container.name in init_container_names(pod)
        self._reusable = {pod.uid: reusable | cpus if is_init else reusable - cpus}
        return None

    def release(self, is_stale: IsStale) -> None:
        kept, dropped = without_stale(self.state.assignments, is_stale)
        if not dropped:
            return
        freed = (cpus.difference(*kept.get(uid, {}).values()) for uid, cpus in dropped)
        self.state = replace(self.state, shared_cpus=self.state.shared_cpus.union(*freed), assignments=kept)
        self._reusable = {uid: cpus for uid, cpus in self._reusable.items() if uid in kept}

    def demands(self, pod: Pod, container: Container | None) -> list[Demand]:
        need = self._need(pod, container)
        if not need:
            return []
        nodes, held = self._layout.nodes, self.held(pod.uid)
        reusable = self._reusable.get(pod.uid, _NO_CPUS)
        own = held.get(container.name, _NO_CPUS) if container else self.all_held(pod.uid)
        tied_by = {
            name: tuple(sorted(nodes.units(cpus)))
            for name in init_container_names(pod)
            if (cpus := held.get(name, _NO_CPUS) & reusable)
        }
        width = fewest_nodes(need, nodes.count(self._layout.cpus))
        return [Demand(CPU, need, nodes.count(self.free | reusable | own), width, tied_by)]

    def missed_multiple(self, need: int) -> int | None:
        threads = self._layout.threads_per_core
        return threads if self.policy.options.full_pcpus_only and need % threads else None

    def _need(self, pod: Pod, container: Container | None) -> int:
        if not may_be_pinned(pod, self._release):
            return 0
        return asked(pod, container, lambda each: {CPU: whole_cpus(each)})[CPU]

    def _hints(self, need: int, free: frozenset[int], reusable: frozenset[int]) -> Hints:
        nodes = self._layout.nodes
        installed = nodes.count(self._layout.cpus)
        hints = counted_hints(
            CPU, need, nodes.count(free | reusable), installed, mask_of(nodes.units(reusable))
        )
        if not self.policy.options.align_by_socket:
            return hints
        sockets = [mask_of(nodes.units(cpus)) for cpus in self._layout.sockets.cpus_of.values()]
        fewest_sockets = -(-fewest_nodes(need, installed) // (len(nodes) // len(sockets)))
        aligned = {
            mask for mask in hints.masks if sum(bool(mask & each) for each in sockets) == fewest_sockets
        }
        return replace(hints, preferred=hints.preferred | aligned)

    def _check_whole_cores(self, need: int) -> Refusal | None:
        if not self.policy.options.full_pcpus_only:
            return None
        threads = self._layout.threads_per_core
        figures: dict[str, int | str] = {"resource": CPU, "requested": need, "cpusPerCore": threads}
        available = len(self.state.shared_cpus - self._layout.cores.widen(self.policy.reserved))
        if self.missed_multiple(need):
            problem = f"requested {need} cpus not multiple cpus per core = {threads}"
        elif need > available:
            figures["available"] = available
            problem = (
                f"not enough free physical CPUs: available physical CPUs = {available}, "
                f"requested CPUs = {need}, CPUs per core = {threads}"
            )
        else:
            return None
        return Refusal(SMT_ALIGNMENT_ERROR, f"SMT Alignment Error: {problem}", figures)

    def _choose(self, pool: frozenset[int], need: int, mask: Mask | None) -> frozenset[int]:
        aligned = self._layout.nodes.cpus(nodes_of(mask or 0))
        if self.policy.options.align_by_socket:
            aligned = self._layout.sockets.widen(aligned)
        first = self.policy.choose(pool & aligned, min(need, len(pool & aligned)))
        return first | self.policy.choose(pool - first, need - len(first))
