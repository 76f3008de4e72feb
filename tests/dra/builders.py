"""Short ways to write DRA objects, and to ask what a pod gets."""

from kubeallot.api.codec import from_plain
from kubeallot.api.documents import Document
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.dra.cluster_devices import ClusterDevices

DRIVER = "gpu.example.com"
ATTRIBUTES = f'device.attributes["{DRIVER}"]'
GATES = dict.fromkeys(("DRAPartitionableDevices", "DRAConsumableCapacity", "DRADeviceTaints"), True)
TAINTED = [{"key": "broken", "effect": "NoSchedule"}]
_ATTRIBUTE_TYPES = {int: "int", bool: "bool", str: "string"}


def api_object(kind, name, spec, **more):
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
        **more,
    }


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device(name, attributes=(), **fields):
    typed = {key: {_ATTRIBUTE_TYPES[type(value)]: value} for key, value in dict(attributes).items()}
    return {"name": name, "attributes": typed, **fields}


def gpus(count, group_size=1):
    return [device(f"g{index}", {"index": index, "group": index // group_size}) for index in range(count)]


def shared(name, memory, **fields):
    return device(name, allowMultipleAllocations=True, capacity={"memory": {"value": memory}}, **fields)


def draws(units):
    return [{"counterSet": "chip", "counters": {"units": {"value": units}}}]


def resource_slice(devices, name="s", node="n", pool="p", generation=1, of=1, **fields):
    pool = {"name": pool, "generation": generation, "resourceSliceCount": of}
    spec = {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices, **fields}
    return api_object("ResourceSlice", name, spec)


def partitioned(devices, units):
    """A pool in the layout of 1.35 and later, whose counters have a slice of their own."""
    counters = [{"name": "chip", "counters": {"units": {"value": units}}}]
    return [resource_slice(devices, of=2), resource_slice([], "counters", of=2, sharedCounters=counters)]


def ask(count=1, where=None, memory=None, **fields):
    return {
        "deviceClassName": "gpu",
        **({"allocationMode": "All"} if count == "all" else {"count": count}),
        **({"selectors": selectors(where)} if where else {}),
        **({"capacity": {"requests": {"memory": memory}}} if memory else {}),
        **fields,
    }


def claim(name, *asks, constraints=()):
    """A list among the asks is a `firstAvailable`."""
    requests = [
        {
            "name": f"r{index}",
            "firstAvailable": [{"name": f"s{rank}", **one} for rank, one in enumerate(each)],
        }
        if isinstance(each, list)
        else {"name": f"r{index}", "exactly": each}
        for index, each in enumerate(asks)
    ]
    return api_object(
        "ResourceClaim", name, {"devices": {"requests": requests, "constraints": list(constraints)}}
    )


def holder(name, *devices, **fields):
    results = [{"request": "r0", "driver": DRIVER, "pool": "p", "device": each, **fields} for each in devices]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"name": f"{name}-pod"}]}
    return claim(name, ask(len(devices))) | {"status": status}


def share_holder(name, of, memory):
    return holder(name, of, shareID=name, consumedCapacity={"memory": memory})


def match(attribute, *requests):
    return {"matchAttribute": f"{DRIVER}/{attribute}", "requests": list(requests)}


def distinct(attribute, *requests):
    return {"distinctAttribute": f"{DRIVER}/{attribute}", "requests": list(requests)}


def documents(*objects):
    return [Document(each["kind"], each, "objects.yaml") for each in objects]


def cluster(*objects, version="1.37", gates=GATES, **options):
    by_kind = {}
    for document in documents(api_object("DeviceClass", "gpu", {}), *objects):
        by_kind.setdefault(document.kind, []).append(document)
    return ClusterDevices(Release.of(version, gates), by_kind, **options)


def node(name="n", **labels):
    return from_plain({"metadata": {"name": name, "labels": labels}}, Node)


def pod(*claims, name="pod", template=None, **fields):
    entries = [{"name": each, "resourceClaimName": each} for each in claims]
    entries += [{"name": "gpu", "resourceClaimTemplateName": template}] if template else []
    return from_plain(
        {"metadata": {"name": name, "uid": name}, "spec": {"resourceClaims": entries}, **fields}, Pod
    )


def fit(*objects, **options):
    """For a pod on node n that uses every claim that is not allocated."""
    pending = [
        each["metadata"]["name"]
        for each in objects
        if each["kind"] == "ResourceClaim" and "status" not in each
    ]
    return cluster(*objects, **options).fit(pod(*pending), node())


def picked(decision):
    """The devices' names; None for a refusal."""
    if decision.failure:
        return None
    return [
        result.device for allocation in decision.decided.values() for result in allocation.devices.results
    ]
