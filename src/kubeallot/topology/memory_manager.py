"""The memory manager under its Static policy: on which NUMA nodes each container's memory lies."""

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import MEMORY, Container, Pod
from kubeallot.api.release import Release
from kubeallot.api.requests import GUARANTEED, Amounts, qos_class
from kubeallot.checkpoint.states import MemoryBlock, MemoryState
from kubeallot.topology.hints import (
    MOST_NUMA_NODES,
    Hints,
    Mask,
    MaskRule,
    TopologyHint,
    mask_of,
    narrowest,
    nodes_of,
    of_width,
)
from kubeallot.topology.memory_accounts import charged, nodes_with_memory, refunded, table
from kubeallot.topology.memory_policy import is_memory
from kubeallot.topology.outcome import AllocationError, Demand
from kubeallot.topology.pinning import (
    IsStale,
    asked,
    init_container_names,
    may_be_pinned,
    pod_level_warning,
    uses_pod_level_resources,
    with_entry,
    without_stale,
)

_Blocks = tuple[MemoryBlock, ...]
# Bytes that init containers have left, by exact mask and type of memory.
_Reusable = dict[tuple[Mask, str], int]


class MemoryManager:
    def __init__(self, release: Release, state: MemoryState) -> None:
        self.state = state
        self._release = release
        # By pod UID, but only for the pod that was last allocated.
        self._reusable: dict[str, _Reusable] = {}

    def stalls_on(self, pod: Pod) -> bool:
        """Return whether the kubelet would never finish the pod's hints, as it visits every set of nodes."""
        return len(self.state.numa_nodes) > MOST_NUMA_NODES and may_be_pinned(pod, self._release)

    def held(self, pod_uid: str) -> dict[str, _Blocks]:
        return self.state.assignments.get(pod_uid, {})

    def hints(self, pod: Pod, container: Container | None) -> list[Hints]:
        """Where the request cannot be met there are no hints at all, so the merge takes no notice."""
        need = self._need(pod, container)
        if not need:
            return []
        held = self.held(pod.uid)
        for each in [container] if container else pod.spec.all_containers:
            if each.name in held:
                return _hints_from_blocks(held[each.name], need)
        masks = self._usable_masks(pod, need)
        preferred = of_width(masks, self._minimum_width(need))
        return [Hints(resource, masks, preferred) for resource in need] if masks else []

    def allocate(self, pod: Pod, container: Container, affinity: TopologyHint) -> Refusal | None:
        if qos_class(pod) != GUARANTEED:
            return None
        if uses_pod_level_resources(pod, self._release):
            return pod_level_warning("Memory")
        blocks = self.held(pod.uid).get(container.name)
        if blocks is None:
            need = _bytes_requested(container)
            try:
                nodes = nodes_of(self._place(pod, need, affinity))
            except AllocationError as error:
                return error.refusal
            blocks = tuple(MemoryBlock(nodes, resource, size) for resource, size in need.items())
            self._record(pod, container.name, blocks)
        self._update_reusable(pod, container.name, blocks)
        return None

    def container_started(self, pod: Pod, container: str) -> None:
        finished = _init_containers_before(pod, container)
        self.release(lambda uid, name: uid == pod.uid and name in finished)

    def release(self, is_stale: IsStale) -> None:
        kept, dropped = without_stale(self.state.assignments, is_stale)
        if not dropped:
            return
        accounts = self.state.numa_nodes
        for _, blocks in dropped:
            for block in blocks:
                accounts = refunded(accounts, block)
        self.state = replace(self.state, numa_nodes=accounts, assignments=kept)
        self._reusable = {uid: amounts for uid, amounts in self._reusable.items() if uid in kept}

    def demands(self, pod: Pod, container: Container | None) -> list[Demand]:
        need = self._need(pod, container)
        width = self._minimum_width(need) if need else 0
        demands = []
        for resource, size in need.items():
            free = self._free(resource)
            for (mask, kind), reusable in self._reusable.get(pod.uid, {}).items():
                if kind == resource:
                    free[nodes_of(mask)[0]] += reusable
            demands.append(Demand(resource, size, free, width))
        return demands

    def groups(self) -> dict[tuple[int, ...], tuple[str, ...]]:
        """The sets of nodes that are in use, each with the UIDs of its pods."""
        users: dict[tuple[int, ...], dict[str, None]] = {}
        for uid, containers in self.state.assignments.items():
            for blocks in containers.values():
                for block in blocks:
                    users.setdefault(block.numa_nodes, {})[uid] = None
        return {group: tuple(uids) for group, uids in sorted(users.items())}

    def _need(self, pod: Pod, container: Container | None) -> Amounts:
        if not may_be_pinned(pod, self._release):
            return {}
        need = asked(pod, container, _bytes_requested)
        if container:
            return need
        # The kubelet overlooks a page size that only init containers and sidecars ask for.
        noticed = {resource for each in pod.spec.containers for resource in each.resources.requests}
        return {resource: size for resource, size in need.items() if resource in noticed}

    def _free(self, resource: str) -> dict[int, int]:
        return {number: table(node, resource).free for number, node in self.state.numa_nodes.items()}

    def _amounts(self, resource: str, nodes: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the allocatable bytes of each of these nodes, and their free bytes."""
        tables = [table(self.state.numa_nodes[node], resource) for node in nodes]
        return tuple(each.allocatable for each in tables), tuple(each.free for each in tables)

    def _minimum_width(self, need: Amounts) -> int:
        """Return the fewest nodes that could serve the request on an empty machine."""
        nodes = self._searched_nodes()
        rule = MaskRule(nodes, tuple((size, self._amounts(kind, nodes)[0]) for kind, size in need.items()))
        return next(iter(narrowest(rule)), mask_of(self.state.numa_nodes)).bit_count()

    def _searched_nodes(self, required: Mask = 0) -> tuple[int, ...]:
        """On a machine with too many nodes to visit, those without memory take part only if required."""
        accounts = self.state.numa_nodes
        if len(accounts) <= MOST_NUMA_NODES:
            return tuple(accounts)
        return tuple(sorted({*nodes_with_memory(accounts), *nodes_of(required)}))

    def _usable_masks(self, pod: Pod, need: Amounts, required: Mask = 0) -> MaskRule:
        """Return the masks that can serve the request now, and that include the `required` nodes.

        Unused nodes can be combined freely. Apart from those, only a group in use or a mask on which an init
        container has left memory can serve.
        """
        accounts, reusable = self.state.numa_nodes, self._reusable.get(pod.uid, {})

        def can_serve(mask: Mask) -> bool:
            for kind, size in need.items():
                allocatable, free = self._amounts(kind, nodes_of(mask))
                if size > min(sum(allocatable), sum(free) + reusable.get((mask, kind), 0)):
                    return False
            return mask & required == required and self._respects_groups(mask)

        groups = (node.group for node in accounts.values() if node.block_count)
        in_use = {mask_of(group) for group in groups if accounts.keys() >= set(group)}
        listed = frozenset(filter(can_serve, in_use.union(mask for mask, _ in reusable) - {0}))
        unused = tuple(node for node in self._searched_nodes(required) if not accounts[node].block_count)
        if required & ~mask_of(unused):
            return MaskRule((), (), listed=listed)
        needs = {(size, amounts) for kind, size in need.items() for amounts in self._amounts(kind, unused)}
        return MaskRule(unused, tuple(sorted(needs)), required, listed)

    def _respects_groups(self, mask: Mask) -> bool:
        """A node that is in use can only be used with exactly the nodes that it is used with now."""
        nodes = map(self.state.numa_nodes.__getitem__, nodes_of(mask))
        return all(mask_of(node.group) == mask for node in nodes if node.block_count)

    def _place(self, pod: Pod, need: Amounts, affinity: TopologyHint) -> Mask:
        if affinity.mask is None:
            nowhere = "failed to get the default NUMA affinity, no NUMA nodes with enough memory is available"
            affinity = self._best_including(pod, need, affinity, nowhere, "default")
        nodes = nodes_of(affinity.mask or 0)
        if any(sum(map(self._free(resource).__getitem__, nodes)) < size for resource, size in need.items()):
            nowhere = "failed to find NUMA nodes to extend the current topology hint"
            affinity = self._best_including(pod, need, affinity, nowhere, "extended")
        mask = affinity.mask or 0
        # The kubelet lets a single node pass even if it belongs to a wider group.
        if mask.bit_count() > 1 and not self._respects_groups(mask):
            raise _failure("preferred hint violates NUMA node allocation")
        return mask

    def _best_including(
        self, pod: Pod, need: Amounts, start: TopologyHint, if_none: str, kind: str
    ) -> TopologyHint:
        masks = narrowest(self._usable_masks(pod, need, start.mask or 0))
        if not masks:
            raise _failure(if_none)
        best = min(masks)
        is_preferred = best.bit_count() == self._minimum_width(need)
        if start.preferred and not is_preferred:
            raise _failure(f"failed to find the {kind} preferred hint")
        return TopologyHint(best, is_preferred)

    def _record(self, pod: Pod, container: str, blocks: _Blocks) -> None:
        accounts, held = self.state.numa_nodes, dict(self.held(pod.uid))
        reusable = self._reusable.get(pod.uid, {})
        for block in blocks:
            reused = reusable.get((mask_of(block.numa_nodes), block.resource), 0)
            accounts = charged(accounts, block, max(block.size - reused, 0))
            _take_over(held, _init_containers_before(pod, container), block)
        assignments = with_entry({**self.state.assignments, pod.uid: held}, pod.uid, container, blocks)
        self.state = replace(self.state, numa_nodes=accounts, assignments=assignments)

    def _update_reusable(self, pod: Pod, container: str, blocks: _Blocks) -> None:
        reusable = dict(self._reusable.get(pod.uid, {}))
        is_init = container in init_container_names(pod)
        for block in blocks:
            key = mask_of(block.numa_nodes), block.resource
            before = reusable.get(key, 0)
            reusable[key] = max(before, block.size) if is_init else max(before - block.size, 0)
        self._reusable = {pod.uid: reusable}


def _bytes_requested(container: Container) -> Amounts:
    return {
        resource: quantity.value
        for resource, quantity in container.resources.requests.items()
        if is_memory(resource)
    }


def _hints_from_blocks(blocks: _Blocks, need: Amounts) -> list[Hints]:
    if {block.resource: block.size for block in blocks} != need:
        return []
    only = {block.resource: frozenset([mask_of(block.numa_nodes)]) for block in blocks}
    return [Hints(resource, masks, masks) for resource, masks in only.items()]


def _init_containers_before(pod: Pod, container: str) -> list[str]:
    order = [each.name for each in pod.spec.all_containers]
    earlier = order[: order.index(container)] if container in order else []
    return [name for name in init_container_names(pod) if name in earlier]


def _take_over(held: dict[str, _Blocks], init_containers: list[str], new: MemoryBlock) -> None:
    """Shrinks init containers' blocks by what the new block reuses, so that no byte is refunded twice."""
    size = new.size
    for name in filter(held.__contains__, init_containers):
        shrunk = []
        for block in held[name]:
            is_alike = (block.numa_nodes, block.resource) == (new.numa_nodes, new.resource)
            part = min(size, block.size) if is_alike else 0
            size -= part
            shrunk.append(replace(block, size=block.size - part))
        held[name] = tuple(shrunk)


def _failure(cause: str) -> AllocationError:
    return AllocationError(f"[memorymanager] {cause}", resource=MEMORY)
