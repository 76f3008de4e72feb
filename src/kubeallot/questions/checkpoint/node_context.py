"""The state files in question, and what is known of the node that they belong to."""

import msgspec

from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import State
from kubeallot.topology.machine import Machine

# Stands in place of a container's name in a pod-level assignment.
WHOLE_POD = ""


class StateFile(msgspec.Struct, frozen=True):
    path: str
    kind: type[State]
    data: bytes
    # If the content was pasted from a terminal, the file as it is. `data` then lacks the surrounding text.
    as_pasted: bytes | None = None
    # True if the file lies in a folder that a kubelet has run on, and so is not a copy.
    is_in_place: bool = False

    @property
    def on_disk(self) -> bytes:
        return self.as_pasted or self.data

    def with_data(self, data: bytes) -> "StateFile":
        return StateFile(self.path, self.kind, data, is_in_place=self.is_in_place)


class NodeContext(msgspec.Struct, frozen=True, kw_only=True):
    """What is known of the node. A field that is None is unknown."""

    release: Release
    # False if `release` is only the default. Each file is then read as the release that wrote it would.
    knows_release: bool = False
    config: KubeletConfig | None = None
    machine: Machine | None = None
    # True if the machine comes from a `node` block, which always lists the huge page sizes of x86.
    machine_is_described: bool = False
    node: str | None = None
    # The node's pods, or all pods if the node is unknown. The key is the UID that the kubelet uses.
    pods: dict[str, Pod] | None = None
    # The assignments that the podresources API listed earlier.
    listed: tuple[State, ...] = ()
    assumptions: tuple[str, ...] = ()

    @property
    def knows_pods(self) -> bool:
        return self.pods is not None and self.node is not None

    @property
    def reserves_unknown_cpus(self) -> bool:
        """Whether the configuration reserves CPUs by count, so that only the hardware can tell which."""
        return self.machine is None and self.config is not None and not self.config.reserved_system_cpus

    @property
    def active_pods(self) -> dict[str, Pod]:
        """The pods that the kubelet has admitted and that have not ended, oldest first."""
        pods = self.pods.items() if self.pods and self.node else ()
        active = [(uid, pod) for uid, pod in pods if pod.status.all_container_statuses and not pod.has_ended]
        return dict(sorted(active, key=lambda each: each[1].metadata.creation_timestamp or ""))

    def pod(self, uid: str) -> Pod | None:
        """The pod with this UID, unless it is unknown or has ended."""
        pod = (self.pods or {}).get(uid)
        return None if pod is None or pod.has_ended else pod

    def is_gone(self, uid: str) -> bool:
        return self.pods is not None and self.pod(uid) is None

    def name(self, uid: str, container: str = WHOLE_POD) -> str:
        pod = (self.pods or {}).get(uid)
        name = pod.full_name if pod else uid
        return f"{name} ({container})" if container else name
