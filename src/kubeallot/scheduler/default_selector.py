"""The selector with which the scheduler spreads a pod that has no spread constraints of its own."""

from kubeallot.api.codec import Model
from kubeallot.api.meta import OwnerReference
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector, has_labels
from kubeallot.api.store import ApiObject, ObjectStore

_SPREAD_OWNERS = ("ReplicaSet", "StatefulSet", "ReplicationController")
# These labels differ between the pods of one owner, so they cannot be in its selector.
_LABELS_OF_ONE_POD = (
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
)


class ServiceSpec(Model, frozen=True):
    selector: dict[str, str] = {}


class Service(ApiObject, frozen=True):
    spec: ServiceSpec = ServiceSpec()


def default_selector(pod: Pod, objects: ObjectStore) -> tuple[LabelSelector, str]:
    """Combine the selectors of the pod's Services and of its owner. Also return an assumption, or nothing."""
    labels = pod.metadata.labels
    of_services: dict[str, str] = {}
    for service in objects.of(Service, pod.namespace):
        if has_labels(labels, service.spec.selector):
            of_services |= service.spec.selector
    selector = LabelSelector(of_services)
    owner = pod.metadata.controller
    if owner is None or owner.kind not in _SPREAD_OWNERS:
        return selector, ""
    if workload := objects.workloads.get((owner.kind, pod.namespace, owner.name)):
        return selector.and_also(workload.selector or LabelSelector()), ""
    absent = f"The {owner.kind} {pod.namespace}/{owner.name} is not in the input"
    if _is_deleted(owner, pod.namespace, objects):
        return selector, f"{absent}, though others are; it is taken to be gone, so its pods are not spread."
    shared = {key: value for key, value in labels.items() if key not in _LABELS_OF_ONE_POD}
    assumption = (
        f"{absent}; its pods, which the scheduler spreads, are taken to be those with this pod's labels."
    )
    return selector.and_also(LabelSelector(shared)), assumption


def _is_deleted(owner: OwnerReference, namespace: str, objects: ObjectStore) -> bool:
    """An owner with a UID has been stored. If the input lists its kind and lacks it, it no longer exists."""
    workloads = objects.workloads.flattened().items() if owner.uid else ()
    # A workload that the simulation has made up has no UID, and says nothing of what the input lists.
    return any(key[:2] == (owner.kind, namespace) and each.metadata.uid for key, each in workloads)
