"""The allocated and actuated records, and laying an allocation over a pod."""

from collections.abc import Container as Collection

from msgspec.structs import replace

from kubeallot.api.pod import Container, Pod, Resources
from kubeallot.api.release import Gate, Release
from kubeallot.checkpoint.states import ActuatedState, AllocatedState, PodRecord
from kubeallot.checkpoint.store import Store


class Records:
    """The entries of one checkpoint. As in the kubelet, a removal reaches the file with the next `save`."""

    def __init__(self, kind: type[AllocatedState] | type[ActuatedState], store: Store) -> None:
        self._kind = kind
        self._store = store
        stored: AllocatedState | ActuatedState | None = store.load(kind)
        self.by_uid: dict[str, PodRecord] = dict(stored.pods) if stored else {}

    def save(self) -> None:
        self._store.save(self._kind(dict(self.by_uid)))

    def keep_only(self, uids: Collection[str]) -> None:
        self.by_uid = {uid: record for uid, record in self.by_uid.items() if uid in uids}


def resizable_containers(pod: Pod, release: Release) -> tuple[Container, ...]:
    spec = pod.spec
    if spec.init_containers and release.enabled(Gate.RESIZE_INIT_CONTAINERS):
        return spec.all_containers
    return spec.lasting_containers


def record_of(pod: Pod, release: Release) -> PodRecord:
    """Return the record that accepting the pod's spec would make."""
    spec, containers = pod.spec, {}
    for container in resizable_containers(pod, release) if spec.init_containers else spec.containers:
        containers[container.name] = container.resources
    pod_level = spec.resources
    return PodRecord(containers, pod_level if pod_level and release.enabled(Gate.RESIZE_POD_LEVEL) else None)


def overlay(pod: Pod, record: PodRecord | None, *, records_pod_level: bool = False) -> Pod:
    """The pod at its recorded sizes: the same object when nothing differs.

    Where pod-level resources are recorded, a record without any says that the pod has none yet.
    """
    if record is None:
        return pod
    spec = pod.spec
    containers = _overlay_containers(spec.containers, record.containers)
    init_containers = spec.init_containers and _overlay_containers(spec.init_containers, record.containers)
    pod_level = record.pod_level if records_pod_level else record.pod_level or spec.resources
    if (
        containers is spec.containers
        and init_containers is spec.init_containers
        and pod_level == spec.resources
    ):
        return pod
    return replace(
        pod, spec=replace(spec, containers=containers, init_containers=init_containers, resources=pod_level)
    )


def _overlay_containers(
    containers: tuple[Container, ...], recorded: dict[str, Resources]
) -> tuple[Container, ...]:
    for index, container in enumerate(containers):
        resources = recorded.get(container.name)
        if (
            resources is not None
            and resources is not container.resources
            and resources != container.resources
        ):
            containers = (
                *containers[:index],
                replace(container, resources=resources),
                *containers[index + 1 :],
            )
    return containers
