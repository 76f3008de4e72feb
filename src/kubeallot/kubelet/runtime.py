"""What the kubelet needs of a container runtime."""

from collections.abc import Mapping
from enum import Enum
from typing import Protocol

import msgspec

from kubeallot.kubelet.cgroups import Cgroup

# Among figures by container name, the key for the pod's own.
WHOLE_POD = ""


class RunState(Enum):
    WAITING = "waiting"
    RUNNING = "running"
    EXITED = "exited"


class ContainerReport(msgspec.Struct, frozen=True, gc=False):
    state: RunState
    cgroup: Cgroup
    restart_count: int = 0
    exit_code: int = 0


class MemoryUsage(msgspec.Struct, frozen=True):
    """Bytes, page cache included. None, or a missing container, where there is no figure."""

    pod: int | None
    containers: dict[str, int]


class RuntimeFailure(Exception):
    """The runtime refused a call. The text goes into the pod's condition."""


class StillWorking(Exception):
    """A slow call has not returned. Repeat it at `until`; the engine cannot block on it."""

    def __init__(self, until: float) -> None:
        super().__init__(until)
        self.until = until


class Runtime(Protocol):
    """Pods go by UID. The updates and `memory_usage` may raise RuntimeFailure or StillWorking."""

    def pod_cgroup(self, uid: str) -> Cgroup | None:
        """None until the pod is started."""

    def containers(self, uid: str) -> Mapping[str, ContainerReport]:
        """The latest instance of each container that was ever created."""

    def memory_usage(self, uid: str) -> MemoryUsage: ...

    def start_pod(self, uid: str, cgroup: Cgroup) -> None: ...

    def adopt_pod(self, uid: str, cgroup: Cgroup, containers: dict[str, ContainerReport]) -> None:
        """The pod's API status says that this runs already. A runtime that knows the pod ignores it."""

    def update_pod(self, uid: str, cgroup: Cgroup) -> None: ...

    def announce_pod_update(self, uid: str, cgroup: Cgroup) -> None:
        """Asked before the pod's cgroup is written, by the releases that let a runtime object."""

    def remove_pod(self, uid: str) -> None: ...

    def start_container(self, uid: str, name: str, cgroup: Cgroup, *, is_init: bool) -> None: ...

    def update_container(self, uid: str, name: str, cgroup: Cgroup) -> None: ...

    def stop_container(self, uid: str, name: str) -> None: ...
