"""The kinds of object that bear on an answer, and where the API serves them."""

import msgspec

_OPTIONAL_GROUPS = ("resource.k8s.io", "topology.node.k8s.io", "autoscaling.k8s.io", "metrics.k8s.io")


class Kind(msgspec.Struct, frozen=True):
    name: str
    group: str
    plural: str
    namespaced: bool = True
    version: str = "v1"

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def is_optional(self) -> bool:
        """A cluster may lack it, or serve it under another version."""
        return self.group in _OPTIONAL_GROUPS

    def path(self, namespace: str | None = None) -> str:
        """The collection's URL path, in one namespace or in all."""
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"/{'apis' if self.group else 'api'}/{self.api_version}{scope}/{self.plural}"


NODE = Kind("Node", "", "nodes", namespaced=False)
POD = Kind("Pod", "", "pods")
POD_METRICS = Kind("PodMetrics", "metrics.k8s.io", "pods", version="v1beta1")
NAMESPACE = Kind("Namespace", "", "namespaces", namespaced=False)
RUNTIME_CLASS = Kind("RuntimeClass", "node.k8s.io", "runtimeclasses", namespaced=False)
AUTOSCALER = Kind("VerticalPodAutoscaler", "autoscaling.k8s.io", "verticalpodautoscalers")

WORKLOADS = (
    Kind("Deployment", "apps", "deployments"),
    Kind("ReplicaSet", "apps", "replicasets"),
    Kind("StatefulSet", "apps", "statefulsets"),
    Kind("DaemonSet", "apps", "daemonsets"),
    Kind("Job", "batch", "jobs"),
    Kind("CronJob", "batch", "cronjobs"),
    Kind("ReplicationController", "", "replicationcontrollers"),
)
POLICIES = (Kind("LimitRange", "", "limitranges"), Kind("ResourceQuota", "", "resourcequotas"))
PLACEMENT = (
    NAMESPACE,
    Kind("PriorityClass", "scheduling.k8s.io", "priorityclasses", namespaced=False),
    RUNTIME_CLASS,
    Kind("DeviceClass", "resource.k8s.io", "deviceclasses", namespaced=False),
    Kind("ResourceSlice", "resource.k8s.io", "resourceslices", namespaced=False),
    Kind("ResourceClaim", "resource.k8s.io", "resourceclaims"),
    Kind("ResourceClaimTemplate", "resource.k8s.io", "resourceclaimtemplates"),
    Kind("DeviceTaintRule", "resource.k8s.io", "devicetaintrules", namespaced=False, version="v1alpha3"),
    Kind(
        "NodeResourceTopology",
        "topology.node.k8s.io",
        "noderesourcetopologies",
        namespaced=False,
        version="v1alpha2",
    ),
)
STORAGE = (
    Kind("PersistentVolumeClaim", "", "persistentvolumeclaims"),
    Kind("PersistentVolume", "", "persistentvolumes", namespaced=False),
    Kind("StorageClass", "storage.k8s.io", "storageclasses", namespaced=False),
    Kind("CSINode", "storage.k8s.io", "csinodes", namespaced=False),
    Kind("CSIDriver", "storage.k8s.io", "csidrivers", namespaced=False),
    Kind("CSIStorageCapacity", "storage.k8s.io", "csistoragecapacities"),
    Kind("VolumeAttachment", "storage.k8s.io", "volumeattachments", namespaced=False),
)
# The scheduler spreads the pods of a Service by default.
SERVICE = Kind("Service", "", "services")
DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "policy", "poddisruptionbudgets")
HORIZONTAL_AUTOSCALER = Kind(
    "HorizontalPodAutoscaler", "autoscaling", "horizontalpodautoscalers", version="v2"
)
EVENT = Kind("Event", "", "events")
# The kinds that a Snapshot keeps as plain JSON.
DOCUMENTS = (
    *POLICIES,
    *PLACEMENT,
    *STORAGE,
    SERVICE,
    DISRUPTION_BUDGET,
    HORIZONTAL_AUTOSCALER,
    AUTOSCALER,
    POD_METRICS,
    EVENT,
)

# These say how kubelets are configured. They are read from files, and become the nodes' configuration.
OPENSHIFT_CONFIGURATION = (
    Kind("KubeletConfig", "machineconfiguration.openshift.io", "kubeletconfigs", namespaced=False),
    Kind("MachineConfig", "machineconfiguration.openshift.io", "machineconfigs", namespaced=False),
    Kind("MachineConfigPool", "machineconfiguration.openshift.io", "machineconfigpools", namespaced=False),
)

KINDS = {kind.name: kind for kind in (NODE, POD, *WORKLOADS, *DOCUMENTS)}


def known_kind(name: str, api_version: str) -> Kind | None:
    """Return None also for a kind of the same name in another group, such as Longhorn's Node."""
    return KINDS.get(name) if may_be(name, api_version) else None


def may_be(name: str, api_version: str) -> bool:
    """Say whether an object with this apiVersion can be the kind of that name that we know."""
    group = api_version.rpartition("/")[0]
    # A group without a dot is built in, so it is either an older group of the kind or a typing mistake.
    if "." not in group or (name, group) == (EVENT.name, "events.k8s.io"):
        return True
    return name in KINDS and group == KINDS[name].group
