"""The Node, cut down to the fields that bear on admission."""

from kubeallot.api.codec import Model
from kubeallot.api.meta import Condition, Metadata
from kubeallot.api.pod import ResourceList
from kubeallot.api.selectors import Taint

OS_LABEL = "kubernetes.io/os"
# The node controller puts this taint on every node that is cordoned.
CORDON_TAINT = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class NodeSpec(Model, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class Swap(Model, frozen=True):
    capacity: int = 0


class NodeSystemInfo(Model, frozen=True):
    kubelet_version: str = ""
    operating_system: str = ""
    swap: Swap | None = None


class ContainerImage(Model, frozen=True):
    names: tuple[str, ...] = ()
    size_bytes: int = 0


class NodeStatus(Model, frozen=True):
    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    conditions: tuple[Condition, ...] = ()
    node_info: NodeSystemInfo = NodeSystemInfo()
    declared_features: tuple[str, ...] = ()
    images: tuple[ContainerImage, ...] = ()


class Node(Model, frozen=True):
    metadata: Metadata = Metadata()
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def operating_system(self) -> str:
        return self.status.node_info.operating_system or self.metadata.labels.get(OS_LABEL, "linux")
