"""Storage objects in the API's form, and a small cluster in which to ask the volume filters."""

from itertools import count

from kubeallot.api.codec import from_plain
from kubeallot.api.documents import Document
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.api.store import ObjectStore
from kubeallot.dra.cluster_devices import ClusterDevices
from kubeallot.scheduler.scheduler import Scheduler

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
DRIVER = "disk.csi.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
NODES = {"a1": {ZONE: "a"}, "a2": {ZONE: "a"}, "b1": {ZONE: "b"}}
ALL = list(NODES)
KINDS = [
    "PersistentVolumeClaim",
    "PersistentVolume",
    "StorageClass",
    "CSINode",
    "CSIDriver",
    "CSIStorageCapacity",
]
_UIDS = count()


def api_object(kind, name, metadata=None, **fields):
    """It has a resourceVersion, as one that was read from a cluster has."""
    return {"kind": kind, "metadata": {"name": name, "resourceVersion": "1", **(metadata or {})}, **fields}


def as_manifest(plain):
    return plain | {"metadata": plain["metadata"] | {"resourceVersion": None, "uid": None}, "status": None}


def storage_class(name="late", provisioner=DRIVER, *, immediate=False, zones=(), metadata=None):
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]} for zone in zones]
    mode = "Immediate" if immediate else "WaitForFirstConsumer"
    fields = {"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": allowed}
    return api_object("StorageClass", name, metadata, **fields)


def claim_spec(size="10Gi", **spec):
    defaults = {"accessModes": ["ReadWriteOnce"], "storageClassName": "late"}
    return defaults | {"resources": {"requests": {"storage": size}}} | spec


def claim(name="data", size="10Gi", *, metadata=None, phase="Pending", **spec):
    metadata = {"namespace": "default", "uid": name, **(metadata or {})}
    fields = {"spec": claim_spec(size, **spec), "status": {"phase": phase}}
    return api_object("PersistentVolumeClaim", name, metadata, **fields)


def volume(name, size="10Gi", *, on=None, metadata=None, phase="Available", **spec):
    """`on` has the node labels that its affinity requires."""
    required = [{"key": key, "operator": "In", "values": [value]} for key, value in (on or {}).items()]
    defaults = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "storageClassName": "late",
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": required}]}} if on else None,
    }
    return api_object("PersistentVolume", name, metadata, spec=defaults | spec, status={"phase": phase})


def bound(name="data", *, modes=("ReadWriteOnce",), labels=None, **volume_fields):
    """Return a claim and its volume."""
    metadata = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    reference = {"namespace": "default", "name": name, "uid": name}
    return (
        claim(name, metadata=metadata, phase="Bound", volumeName=f"pv-{name}", accessModes=list(modes)),
        volume(f"pv-{name}", phase="Bound", claimRef=reference, metadata={"labels": labels}, **volume_fields),
    )


def csi_node(name, limit=None, *, driver=DRIVER, keys=(ZONE,), migrated=None):
    drivers = [{"name": driver, "topologyKeys": list(keys), "allocatable": {"count": limit}}]
    metadata = {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": migrated}}
    return api_object("CSINode", name, metadata, spec={"drivers": drivers})


def csi_driver(**spec):
    return api_object("CSIDriver", DRIVER, spec=spec)


def capacity(zone, size, **fields):
    fields = {"storageClassName": "late", "nodeTopology": {"matchLabels": {ZONE: zone}}, **fields}
    return api_object("CSIStorageCapacity", zone, {"namespace": "storage"}, capacity=size, **fields)


def attachment(volume_name, node):
    spec = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume_name}}
    return api_object("VolumeAttachment", f"{volume_name}-{node}", spec=spec)


def ephemeral(size="10Gi", **spec):
    return {"ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(size, **spec)}}}


def pod(*volumes, name=None, on=None, metadata=None, **spec):
    """A volume is the name of a claim, or a volume source."""
    uid = f"uid-{next(_UIDS)}"
    sources = [{"persistentVolumeClaim": {"claimName": v}} if isinstance(v, str) else v for v in volumes]
    spec |= {"nodeName": on, "containers": [{"name": "app"}]}
    spec["volumes"] = [{"name": f"v{index}", **source} for index, source in enumerate(sources)]
    metadata = {"name": name or uid, "namespace": "default", "uid": uid, **(metadata or {})}
    return from_plain({"metadata": metadata, "spec": spec}, Pod)


class StorageCluster:
    """Every storage kind is listed, even with no objects, unless `unlisted` names it."""

    def __init__(self, *objects, nodes=NODES, unlisted=(), version="1.35", gates=None, config=None):
        documents = {kind: [] for kind in KINDS if kind not in unlisted}
        pods = {}
        for each in objects:
            if isinstance(each, Pod):
                pods.setdefault(each.spec.node_name, []).append(each)
            else:
                documents.setdefault(each["kind"], []).append(Document(each["kind"], each))
        status = {"allocatable": {"cpu": "4", "memory": "4Gi", "pods": "110"}}
        typed = {
            name: from_plain(
                {"metadata": {"name": name, "labels": {HOST: name} | own}, "status": status}, Node
            )
            for name, own in nodes.items()
        }
        release = Release.of(version, gates)
        devices = ClusterDevices(release)
        self.names = list(nodes)
        self.objects = ObjectStore(documents)
        self.devices = lambda: devices
        self.scheduler = Scheduler(
            release, typed, lambda name: pods.get(name, ()), self.objects, self.devices, config
        )

    def refusals(self, asked):
        fits = self.scheduler.filter(asked, self.names)
        return {name: fit.refusal for name, fit in fits.items() if fit.refusal}

    def feasible(self, asked):
        """It also holds each plugin's quick pass over all nodes equal to its answer for a single one."""
        refusals = self.refusals(asked)
        feasible = [name for name in self.names if name not in refusals]
        assert sorted(self.scheduler.scores(asked)) == sorted(feasible)
        return feasible

    def messages(self, asked):
        return {refusal.message for refusal in self.refusals(asked).values()}

    def place(self, asked, node=None):
        decision = self.scheduler.schedule(asked, [node] if node else None)
        return self.scheduler.reserve(asked, decision) if decision.node else None

    def assumed(self, asked):
        return " ".join(self.scheduler.assumptions(asked))
