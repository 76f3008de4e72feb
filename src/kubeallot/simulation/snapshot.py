"""Everything that is known of a cluster at one moment."""

from enum import StrEnum

import msgspec

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.workload import Workload
from kubeallot.checkpoint.states import State
from kubeallot.topology.machine import Machine, PluginDevices


class AssignmentSource(StrEnum):
    """Where a node's assignments come from if a checkpoint is missing, as an answer names it."""

    POD_RESOURCES = "podresources"
    ANNOTATIONS = "pods' annotations"


class NodeFiles(msgspec.Struct, frozen=True):
    """What is known of a node beyond its Node object. None means unknown."""

    config: KubeletConfig | None = None
    machine: Machine | None = None
    devices: PluginDevices | None = None
    # From checkpoints; else what podresources or a fleet's annotations say, put in the same form.
    states: tuple[State, ...] = ()
    # Bytes in use, by pod UID, then container name.
    memory_usage: dict[str, dict[str, int]] = {}
    # The metrics API's working set leaves out page cache, which the kubelet's check counts.
    usage_is_lower_bound: bool = False
    assumptions: tuple[str, ...] = ()
    # The kinds among `states` that come from no checkpoint.
    rebuilt_from: dict[type[State], AssignmentSource] = {}
    # Millicores in use, by pod UID, then container name. They come from the same source as `memory_usage`.
    cpu_usage: dict[str, dict[str, int]] = {}

    def with_rebuilt(self, states: tuple[State, ...], source: AssignmentSource) -> "NodeFiles":
        sources = self.rebuilt_from | {type(state): source for state in states}
        return msgspec.structs.replace(self, states=self.states + states, rebuilt_from=sources)

    def assuming(self, *assumptions: str) -> "NodeFiles":
        return msgspec.structs.replace(self, assumptions=self.assumptions + assumptions)


class Snapshot(msgspec.Struct):
    nodes: dict[str, Node] = {}
    # By `namespace/name`. Each has a namespace and a UID.
    pods: dict[str, Pod] = {}
    workloads: list[Workload] = []
    # By kind: LimitRange, ResourceQuota, PriorityClass, RuntimeClass, Namespace, the DRA kinds,
    # VerticalPodAutoscaler and NodeResourceTopology.
    documents: dict[str, list[Document]] = {}
    node_files: dict[str, NodeFiles] = {}
    # The API server's gitVersion, where known.
    server_version: str = ""
    # The namespace of the kubectl context, for a live cluster.
    default_namespace: str = ""
    # What reading could not settle, for every answer to list.
    assumptions: list[str] = []
    warnings: list[str] = []
    # What is wrong with each object that reading left out, by its kind, namespace and name.
    skipped: dict[tuple[str, str, str], str] = {}
    # Whether only some nodes of a live cluster were read. No remedy may then send a pod to another node.
    lacks_nodes: bool = False
    # Nodes that report no resources yet. They are not in `nodes`, but the scheduler counts and refuses them.
    joining_nodes: dict[str, Node] = {}

    def check_not_skipped(self, kind: str, name: str, namespace: str | None = None) -> None:
        """Raise the fault of an object that was left out, for a question that is about that object."""
        for (skipped_kind, place, skipped_name), fault in self.skipped.items():
            if (skipped_kind, skipped_name) == (kind, name) and namespace in (None, place):
                raise InputError(fault)
