"""The nodes and pods as the scheduler knows them: a snapshot, and one fork's changes on top of it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol, TypeVar

from kubeallot.api.forkable import ForkableDict
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.api.pod import ENDED_PHASES, Pod
from kubeallot.api.release import Release
from kubeallot.scheduler.memo import History, Memo
from kubeallot.scheduler.node_info import NodeInfo, RequestCounter, identity
from kubeallot.scheduler.node_sets import Groups, K, NodeNames, NodeSet, positions, union

# A cache that runs for long starts over from its present state, so that its history does not grow forever.
_LONGEST_HISTORY = 100_000
_LONG_STREAK = 20
# Grouping about this many nodes takes as long as the shortcut for one pod does.
_NODES_GROUPED_FOR_ONE_SHORTCUT = 80


class PodsByLabel(Protocol):
    """An index that is shown every pod that any fork has had on a node, and is never told of a removal.

    It can therefore only say where to look. Whoever uses it checks those nodes in their own fork.
    """

    def add(self, node: NodeSet, pods: Sequence[Pod]) -> None: ...


class NodeIndex(Protocol):
    """The same for every version of every Node."""

    def add(self, nodes: NodeSet, node: Node) -> None: ...


Index = TypeVar("Index", bound=PodsByLabel)
IndexOfNodes = TypeVar("IndexOfNodes", bound=NodeIndex)


class _NodesByPod(dict[str, NodeSet]):
    def add(self, node: NodeSet, pods: Sequence[Pod]) -> None:
        for pod in pods:
            key = pod.metadata.uid or pod.full_name
            self[key] = self[key] | node if key in self else node


class _Shared:
    """The snapshot, and everything that forks have worked out from it. All of it is built on first use."""

    def __init__(
        self,
        release: Release,
        nodes: Mapping[str, Node],
        first_pods_on: Callable[[str], Sequence[Pod]],
        later_pods: Mapping[str, Sequence[Pod]],
        had_pod: Callable[[str], bool] | None = None,
    ) -> None:
        self.release = release
        self.counter = RequestCounter(release)
        self.nodes = nodes
        self.first_pods_on = first_pods_on
        # After a cache has started over, these take the place of the first snapshot's pods, node by node.
        self.later_pods = later_pods
        self.had_pod = had_pod
        self.start = History()
        self.memo = Memo()
        self.streaks: dict[Hashable, tuple[Hashable, int]] = {}
        self.added_pods: list[tuple[int, Pod]] = []
        self.nodes_of_added = _NodesByPod()
        self.added_nodes: list[tuple[int, Node]] = []
        # Each index, with how many of the snapshot's nodes and of the later additions it has been shown.
        self.indexes: dict[Hashable, tuple[Any, int, int]] = {}

    @cached_property
    def names(self) -> list[str]:
        """By position. The snapshot's nodes are in order of name, and nodes that a fork adds follow them."""
        return sorted(self.nodes)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def infos(self) -> list[NodeInfo | None]:
        return [None] * len(self.nodes)

    @cached_property
    def nominated(self) -> dict[str, Pod]:
        return {identity(pod): pod for pod in self.pods_on("") if _is_nominated(pod)}

    def pods_on(self, name: str) -> Sequence[Pod]:
        return self.later_pods[name] if name in self.later_pods else self.first_pods_on(name)

    def position(self, name: str) -> int:
        if name not in self.positions:
            self.infos.append(None)
            self.positions[name] = len(self.names)
            self.names.append(name)
        return self.positions[name]

    def info(self, position: int) -> NodeInfo:
        info = self.infos[position]
        if info is None:
            name = self.names[position]
            node = self.nodes.get(name) or Node(Metadata(name=name))
            listed = self.pods_on(name)
            pods = tuple([pod for pod in listed if pod.status.phase not in ENDED_PHASES])
            info = self.infos[position] = NodeInfo(node, pods, position, self.counter, listed)
        return info


class Cache:
    """A pod may be bound to a node that is absent. It counts for nothing until that node is put."""

    def __init__(
        self,
        release: Release,
        nodes: Mapping[str, Node],
        pods_on: Callable[[str], Sequence[Pod]],
        had_pod: Callable[[str], bool] | None = None,
    ) -> None:
        """`had_pod` says whether the snapshot has a pod of some `identity`. It only saves time."""
        self._start_from(_Shared(release, nodes, pods_on, {}, had_pod))

    def _start_from(self, shared: _Shared) -> None:
        self._shared = shared
        self._changed: ForkableDict[int, NodeInfo] = ForkableDict()
        self._history = self._node_history = shared.start
        # It is replaced and never changed. None stands for the snapshot's nominated pods.
        self._nominated: dict[str, Pod] | None = None
        self.nodes: NodeSet = (1 << len(shared.nodes)) - 1

    def fork(self) -> "Cache":
        # Otherwise each of many short-lived forks would have to start over by itself.
        self._start_over_if_long()
        twin = Cache.__new__(Cache)
        twin.__dict__.update(self.__dict__, _changed=self._changed.fork())
        return twin

    def info(self, name: str) -> NodeInfo | None:
        position = self._shared.positions.get(name)
        return self._info(position) if position is not None and self.nodes >> position & 1 else None

    def _info(self, position: int) -> NodeInfo:
        info: NodeInfo = self._changed.get(position) or self._shared.info(position)
        return info

    def infos(self, nodes: NodeSet) -> list[NodeInfo]:
        changed, shared = self._changed.get, self._shared
        built = shared.infos
        return [changed(each) or built[each] or shared.info(each) for each in positions(nodes)]

    def names(self, nodes: NodeSet) -> NodeNames:
        return NodeNames(nodes, self._shared.names)

    def first(self, nodes: NodeSet) -> NodeInfo:
        """Return the first of these nodes by name. There must be at least one."""
        shared = self._shared
        if nodes >> len(shared.nodes):
            return self._info(min(positions(nodes), key=shared.names.__getitem__))
        return self._info((nodes & -nodes).bit_length() - 1)

    def named(self, names: Iterable[str]) -> NodeSet:
        """Return those of the nodes that exist."""
        known = self._shared.positions
        return self.nodes & union([1 << known[name] for name in names if name in known])

    @property
    def nominated(self) -> Mapping[str, Pod]:
        """The unbound pods that have a nominated node, by `identity`."""
        return self._shared.nominated if self._nominated is None else self._nominated

    def pods(self) -> Iterator[Pod]:
        """Yield every pod on every node. Use `index` instead for anything that is asked for each pod."""
        for info in self.infos(self.nodes):
            yield from info.pods

    def group(self, nodes: NodeSet, value_of: Callable[[NodeInfo], K]) -> dict[K, NodeSet]:
        """Group the nodes by visiting each of them."""
        if nodes.bit_count() == 1:
            # This is the usual case between two pods: one node has changed.
            return {value_of(self._info(nodes.bit_length() - 1)): nodes}
        groups: dict[K, NodeSet] = {}
        for info in self.infos(nodes):
            value = value_of(info)
            groups[value] = groups.get(value, 0) | 1 << info.position
        return groups

    def remember(self, key: Hashable, nodes: NodeSet, value_of: Callable[[NodeInfo], K]) -> Groups[K]:
        """Group at least these nodes, and visit only those that have changed since `key` was last used.

        The value may depend only on the key, the Node and the pods on it.
        """
        return self._shared.memo.groups(key, self._history, nodes, lambda new: self.group(new, value_of))

    def remember_of_nodes(
        self, key: Hashable, value_of: Callable[[NodeInfo], K], nodes: NodeSet = -1
    ) -> Groups[K]:
        """Group all nodes, or at least these, by a value that depends only on the key and the Node."""
        memo = self._shared.memo
        return memo.groups(key, self._node_history, self.nodes & nodes, lambda new: self.group(new, value_of))

    def is_in_demand(self, subject: Hashable, key: Hashable) -> bool:
        """Say whether `key` has come up many times in a row, as it does for the replicas of a large workload.

        It then pays to group all nodes for that key, instead of taking a shortcut for each pod.
        """
        last, times = self._shared.streaks.get(subject, (None, 0))
        times = times + 1 if key == last else 1
        self._shared.streaks[subject] = key, times
        return times > max(_LONG_STREAK, len(self._shared.names) // _NODES_GROUPED_FOR_ONE_SHORTCUT)

    def index(self, key: Hashable, make: Callable[[], Index]) -> Index:
        shared = self._shared
        index: Index
        index, nodes_shown, pods_shown = shared.indexes.get(key) or (make(), 0, 0)
        if pods_shown == len(shared.added_pods) and 0 < nodes_shown == len(shared.names):
            return index
        for position in range(nodes_shown, len(shared.names)):
            index.add(1 << position, shared.info(position).pods)
        for position, pod in shared.added_pods[pods_shown:]:
            index.add(1 << position, (pod,))
        shared.indexes[key] = index, len(shared.names), len(shared.added_pods)
        return index

    def prepare(self, *kinds: Callable[[], PodsByLabel]) -> None:
        """Build these indexes and the sums of requests in one pass, which fetches each pod only once."""
        shared = self._shared
        new = {kind: kind() for kind in kinds if kind not in shared.indexes}
        for position in range(len(shared.names)) if new else ():
            info, node = shared.info(position), 1 << position
            _ = info.requested
            for index in new.values():
                index.add(node, info.pods)
        shared.indexes.update({kind: (index, len(shared.names), 0) for kind, index in new.items()})

    def node_index(self, key: Hashable, make: Callable[[], IndexOfNodes]) -> IndexOfNodes:
        shared = self._shared
        index: IndexOfNodes
        index, nodes_shown, added_shown = shared.indexes.get(key) or (make(), 0, 0)
        for position in range(nodes_shown, len(shared.nodes)):
            index.add(1 << position, shared.nodes[shared.names[position]])
        for position, node in shared.added_nodes[added_shown:]:
            index.add(1 << position, node)
        shared.indexes[key] = index, len(shared.nodes), len(shared.added_nodes)
        return index

    def put_node(self, node: Node) -> None:
        position = self._shared.position(node.name)
        old = self._info(position)
        self._shared.added_nodes.append((position, node))
        self.nodes |= 1 << position
        self._node_history = self._node_history.then(position)
        self._replace(NodeInfo(node, old.pods, position, self._shared.counter))

    def remove_node(self, name: str) -> None:
        if info := self.info(name):
            self.nodes ^= 1 << info.position
            self._node_history = self._node_history.then(info.position)
            self._replace(info)

    def put_pod(self, pod: Pod) -> None:
        if not pod.spec.node_name or pod.has_ended:
            self.remove_pod(pod)
            if _is_nominated(pod):
                self._nominated = {**self.nominated, identity(pod): pod}
            return
        found = self._find(pod)
        replaced: tuple[Pod, ...]
        if found and found[0].name == pod.spec.node_name:
            info, replaced = found[0], (found[1],)
        else:
            if found or identity(pod) in self.nominated:
                self.remove_pod(pod)
            info, replaced = self._info(self._shared.position(pod.spec.node_name)), ()
        self._shared.added_pods.append((info.position, pod))
        self._shared.nodes_of_added.add(1 << info.position, (pod,))
        self._replace(info.with_pods(added=(pod,), removed=replaced))

    def put_pods(self, node: str, pods: Sequence[Pod]) -> None:
        """Put several pods that are bound to one node, as one change if the node has them all already."""
        shared = self._shared
        info = self._info(shared.position(node))
        latest = {identity(pod): pod for pod in pods}
        kept = tuple([pod for pod in info.pods if (pod.metadata.uid or pod.full_name) not in latest])
        if len(kept) + len(pods) != len(info.pods) or any(pod.has_ended for pod in pods):
            for pod in pods:
                self.put_pod(pod)
            return
        shared.added_pods += [(info.position, pod) for pod in pods]
        shared.nodes_of_added.add(1 << info.position, pods)
        self._replace(NodeInfo(info.node, (*kept, *pods), info.position, shared.counter))

    def remove_pod(self, pod: Pod) -> None:
        key = identity(pod)
        if key in self.nominated:
            self._nominated = {other: each for other, each in self.nominated.items() if other != key}
        elif found := self._find(pod):
            info, known = found
            self._replace(info.with_pods(removed=(known,)))

    def without(self, pod: Pod) -> "Cache":
        """Return a cache in which the pod is on no node, so that it is not its own neighbour."""
        if not self._find(pod):
            return self
        twin = self.fork()
        twin.remove_pod(pod)
        return twin

    def _find(self, pod: Pod) -> tuple[NodeInfo, Pod] | None:
        key = identity(pod)
        if pod.spec.node_name:
            # This also makes the pods of an absent node known to the index.
            position = self._shared.position(pod.spec.node_name)
            # A bound pod is nearly always on its own node, which spares building the index.
            if _NodesByPod not in self._shared.indexes and (found := self._find_among(1 << position, key)):
                return found
        is_new = self._shared.had_pod and not self._shared.had_pod(key)
        nodes = (self._shared.nodes_of_added if is_new else self.index(_NodesByPod, _NodesByPod)).get(key, 0)
        return self._find_among(nodes, key) if nodes else None

    def _find_among(self, nodes: NodeSet, key: str) -> tuple[NodeInfo, Pod] | None:
        for info in self.infos(nodes):
            if known := info.find(key):
                return info, known
        return None

    def _replace(self, info: NodeInfo) -> None:
        self._changed[info.position] = info
        self._history = self._history.then(info.position)
        self._start_over_if_long()

    def _start_over_if_long(self) -> None:
        """This gives the nodes new positions, so a NodeSet is good only until the next change or fork."""
        old = self._shared
        if max(self._history.length, len(old.added_pods) + len(old.added_nodes)) <= _LONGEST_HISTORY:
            return
        infos = self.infos((1 << len(old.names)) - 1)
        nodes = {info.name: info.node for info in infos if self.nodes >> info.position & 1}
        pods = {info.name: info.pods for info in infos}
        pods[""] = tuple(self.nominated.values())
        self._start_from(_Shared(old.release, nodes, old.first_pods_on, {**old.later_pods, **pods}))


def _is_nominated(pod: Pod) -> bool:
    return bool(pod.status.nominated_node_name) and not pod.spec.node_name and not pod.has_ended
