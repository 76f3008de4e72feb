"""What a plugin is given, and what it answers."""

from collections.abc import Callable, Collection, Iterable
from enum import IntEnum, auto
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.api.store import ObjectStore
from kubeallot.scheduler.cache import Cache
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet, regroup
from kubeallot.scheduler.profile import Profile

if TYPE_CHECKING:
    from kubeallot.dra.cluster_devices import ClusterDevices

MAX_SCORE = 100

Figures = dict[str, int | str]


class Code(IntEnum):
    # Removing pods from the node might help, so preemption tries it.
    UNSCHEDULABLE = auto()
    UNRESOLVABLE = auto()
    # The scheduler gives up on the pod, and not only on the node.
    ERROR = auto()
    # The plugin has nothing to filter for this pod.
    SKIP = auto()


class PluginStatus(NamedTuple):
    """Why a plugin says no. The scheduler's message counts the nodes for each of the reasons."""

    code: Code
    reasons: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        return ", ".join(self.reasons)


SKIP = PluginStatus(Code.SKIP)


def unschedulable(*reasons: str) -> PluginStatus:
    return PluginStatus(Code.UNSCHEDULABLE, reasons)


def unresolvable(*reasons: str) -> PluginStatus:
    return PluginStatus(Code.UNRESOLVABLE, reasons)


def error(reason: str) -> PluginStatus:
    """The cycle adds the opening that names the plugin, as in `running "X" filter plugin: `."""
    return PluginStatus(Code.ERROR, (reason,))


class Context(NamedTuple):
    """What the plugins may look at. The pod that is being scheduled is on no node of `cache`."""

    release: Release
    profile: Profile
    cache: Cache
    objects: ObjectStore
    devices: Callable[[], "ClusterDevices"]
    # The names of all profiles of this scheduler, which share one queue.
    scheduler_names: Collection[str]


class Plugin:
    """One rule, for one pod. The cycle makes a new instance for each pod, so it can keep what it works out.

    Only `reserve` changes anything. A plugin overrides the methods that it needs.
    """

    name: ClassVar[str]

    def __init__(self, pod: Pod, context: Context) -> None:
        self.pod = pod
        self.context = context

    def pre_filter(self) -> PluginStatus | None:
        """Return None to filter the nodes, SKIP to let them all pass, or a status that refuses them all."""
        return SKIP

    def node_names(self) -> Collection[str] | None:
        """Return the only nodes that are worth filtering, if `pre_filter` has found that out."""
        return None

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        """Judge one node, which may differ from the cache's by the pods in `info.added` and `info.removed`.

        `info.pods` already shows that difference. A plugin that has counted the pods of the whole cluster
        corrects its counts by those two, which is what upstream's AddPod and RemovePod do.
        """
        return None

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        """Give the answers of `filter` for the cache's nodes. Override it only to give them more quickly.

        The groups may leave out nodes that pass, and may include nodes that were not asked about.
        """
        return self.context.cache.group(nodes, self.filter)

    def figures(self, info: NodeInfo) -> Figures:
        """Name what is in the way on a node that `filter` or `pre_filter` has refused."""
        return {}

    def score(self, feasible: NodeSet) -> Groups[int]:
        """Group the nodes by their normalised score, before its weight. A node that is left out scores 0.

        The groups may include nodes that were not asked about. It follows `pre_filter`, even if that skipped.
        """
        return {}

    def score_ceilings(self, feasible: NodeSet) -> Groups[int] | None:
        """Group the nodes by a number that their score cannot exceed, if that is much quicker than `score`.

        `score` is then asked only about the nodes that could still win. So this is only for a plugin whose
        score of one node does not depend on which other nodes are feasible.
        """
        return None

    def reserve(self, info: NodeInfo) -> None:
        """Take what the pod needs on this node. It follows `pre_filter`, unless that skipped the plugin."""

    def assumptions(self) -> Iterable[str]:
        """Say what the input cannot settle for this pod. It follows `pre_filter`, whatever that answered."""
        return ()


def normalised(scores: Groups[int], *, reverse: bool = False) -> Groups[int]:
    """Scale the feasible nodes' scores so that the highest is 100, or 0 if they are reversed."""
    highest = max(scores, default=0) or 1
    if reverse:
        return regroup(scores, lambda score: MAX_SCORE - MAX_SCORE * score // highest)
    return regroup(scores, lambda score: MAX_SCORE * score // highest)
