"""The state files in question, and what is known of the node that they belong to."""

import msgspec

from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import State
from kubeallot.topology.machine import Machine

# In the place of a container's name, for what a pod holds as a whole.
WHOLE_POD = ""


class StateFile(msgspec.Struct, frozen=True):
    path: str
    kind: type[State]
    data: bytes


class NodeContext(msgspec.Struct, frozen=True, kw_only=True):
    """None means unknown."""

    release: Release
    # False if `release` is only the default. Each file is then read as the release that wrote it would.
    knows_release: bool = False
    config: KubeletConfig | None = None
    machine: Machine | None = None
    # From a `node` block, which gives every machine the page sizes of x86.
    machine_is_described: bool = False
    node: str | None = None
    # By the UID that the kubelet knows: the node's pods, or without a node, any pods.
    pods: dict[str, Pod] | None = None
    # What podresources listed, in the form of states.
    listed: tuple[State, ...] = ()
    assumptions: tuple[str, ...] = ()

    @property
    def knows_pods(self) -> bool:
        return self.pods is not None and self.node is not None

    @property
    def reserves_unknown_cpus(self) -> bool:
        """The configuration tells only how many are reserved, and it takes the hardware to tell which."""
        return self.machine is None and self.config is not None and not self.config.reserved_system_cpus

    @property
    def active_pods(self) -> dict[str, Pod]:
        """Those that the kubelet has admitted and that have not ended, oldest first."""
        pods = self.pods.items() if self.pods and self.node else ()
        active = [(uid, pod) for uid, pod in pods if pod.status.all_container_statuses and not pod.has_ended]
        return dict(sorted(active, key=lambda each: each[1].metadata.creation_timestamp or ""))

    def pod(self, uid: str) -> Pod | None:
        """The pod, if it is known to go on."""
        pod = (self.pods or {}).get(uid)
        return None if pod is None or pod.has_ended else pod

    def is_gone(self, uid: str) -> bool:
        return self.pods is not None and self.pod(uid) is None

    def name(self, uid: str, container: str = WHOLE_POD) -> str:
        pod = (self.pods or {}).get(uid)
        name = pod.full_name if pod else uid
        return f"{name} ({container})" if container else name
