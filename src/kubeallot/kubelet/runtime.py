"""What the kubelet needs of a container runtime."""

from collections.abc import Mapping
from enum import Enum
from typing import Protocol

import msgspec

from kubeallot.kubelet.cgroups import Cgroup

# Where values are listed by container name, this key stands for the pod itself.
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
    """Bytes in use, page cache included. If a figure is unknown, `pod` is None or the container is absent."""

    pod: int | None
    containers: dict[str, int]


class RuntimeFailure(Exception):
    """The runtime refused a call. The text goes into an event or into the pod's condition."""


class StillWorking(Exception):
    """A slow call has not returned. Repeat it at `until`; the engine cannot block on it."""

    def __init__(self, until: float) -> None:
        super().__init__(until)
        self.until = until


class Runtime(Protocol):
    """What a `Kubelet` calls. Pods are named by UID, and containers by their name in the pod.

    The starts, the updates and `memory_usage` may raise RuntimeFailure or StillWorking, and are then
    called again later.

    A runtime may also have the method `update_cpuset(uid, name, cpus)`, which moves a running container to
    other CPUs when the shared pool changes. It may raise the same two exceptions.
    """

    def pod_cgroup(self, uid: str) -> Cgroup | None:
        """Return the pod's own cgroup, or None if the pod has not been started."""

    def containers(self, uid: str) -> Mapping[str, ContainerReport]:
        """Return the latest instance of each container that was ever created."""

    def memory_usage(self, uid: str) -> MemoryUsage:
        """Return what the pod uses now. The kubelet asks before it lowers a memory limit."""

    def start_pod(self, uid: str, cgroup: Cgroup) -> None:
        """Create the pod's sandbox and its own cgroup."""

    def adopt_pod(self, uid: str, cgroup: Cgroup, containers: dict[str, ContainerReport]) -> None:
        """Take note of a pod that its API status shows as running. Ignore a pod that is already known."""

    def update_pod(self, uid: str, cgroup: Cgroup) -> None:
        """Change the pod's own cgroup."""

    def announce_pod_update(self, uid: str, cgroup: Cgroup) -> None:
        """Raise RuntimeFailure to refuse the `update_pod` that follows. It is called from 1.36 on."""

    def remove_pod(self, uid: str) -> None:
        """Remove all that is left of the pod. It may never have been started."""

    def start_container(self, uid: str, name: str, cgroup: Cgroup, *, is_init: bool) -> None:
        """Start a new instance. `is_init` marks an init container that runs to completion, not a sidecar."""

    def update_container(self, uid: str, name: str, cgroup: Cgroup) -> None:
        """Change the cgroup of a running container."""

    def stop_container(self, uid: str, name: str) -> None:
        """Stop the container, unless it has already exited."""
