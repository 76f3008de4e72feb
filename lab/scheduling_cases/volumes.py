"""Volumes: zones, static binding, provisioning, storage capacity, attach limits and exclusive use."""

from .objects import HOST, TERMINATING, ZONE, expression, item, node, pod, scenario

STORAGE = "storage.k8s.io/v1"
DRIVER, EBS = "disk.example.com", "ebs.csi.aws.com"
BETA_ZONE, REGION = "failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/region"


def scenarios():
    yield "volume-zones", zones()
    yield "static-volumes", static()
    yield "storage-capacity", capacity()
    yield "attach-limits", attach_limits()
    yield "exclusive-volumes", exclusive()


def storage_class(name, provisioner=DRIVER, mode="WaitForFirstConsumer", **fields):
    return item(STORAGE, "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)


def claim_spec(storage_class, size="10Gi", mode="ReadWriteOnce", **fields):
    resources = {"requests": {"storage": size}}
    return {"storageClassName": storage_class, "accessModes": [mode], "resources": resources, **fields}


def claim(name, *arguments, meta=None, **fields):
    return item("v1", "PersistentVolumeClaim", name, "shop", meta, spec=claim_spec(*arguments, **fields))


def volume(
    name, storage_class, size="10Gi", on=None, mode="ReadWriteOnce", meta=None, phase="Available", **fields
):
    spec = {"storageClassName": storage_class, "capacity": {"storage": size}, "accessModes": [mode], **fields}
    if "awsElasticBlockStore" not in fields:
        spec.setdefault("csi", {"driver": DRIVER, "volumeHandle": name})
    if on:
        spec["nodeAffinity"] = {
            "required": {"nodeSelectorTerms": [{"matchExpressions": [expression(HOST, "In", on)]}]}
        }
    return item("v1", "PersistentVolume", name, meta=meta, spec=spec, status={"phase": phase})


def reference(name):
    return {"kind": "PersistentVolumeClaim", "namespace": "shop", "name": name}


def bound(name, mode="ReadWriteOnce", claim_meta=None, claim_phase="Bound", **fields):
    """A claim and its volume, both with this name."""
    meta = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}, **(claim_meta or {})}
    return [
        claim(name, "", mode=mode, meta=meta, volumeName=name) | {"status": {"phase": claim_phase}},
        volume(name, "", mode=mode, phase="Bound", claimRef=reference(name), **fields),
    ]


def mounting(*claims):
    return [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": name}} for i, name in enumerate(claims)]


def using(*claims, **fields):
    return pod("uses-" + "-".join(claims), volumes=mounting(*claims), **fields)


def ephemeral(*arguments, name="scratch"):
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(*arguments)}}}


def zones():
    deleting = TERMINATING | {"finalizers": ["kubernetes.io/pvc-protection"]}
    objects = [
        node("a", "a", labels={REGION: "east"}),
        node("b", "b", labels={REGION: "west"}),
        node("beta-a", labels={BETA_ZONE: "a"}),
        node("region-only", labels={REGION: "east"}),
        node("unlabelled"),
        *bound("zone", meta={"labels": {ZONE: "a"}}),
        *bound("beta", meta={"labels": {BETA_ZONE: "a"}}),
        *bound("regional", meta={"labels": {ZONE: "a__b"}}),
        *bound("west", meta={"labels": {REGION: "west"}}),
        *bound("on-a", on="a"),
        *bound("on-b", on="b"),
        *bound("deleting", claim_meta=deleting),
        *bound("lost", claim_phase="Lost"),
        bound("no-volume")[0],
        claim("prebound", "", volumeName="zone"),
        claim("no-class", "absent"),
    ]
    names = ("zone", "beta", "regional", "west", "deleting", "lost", "no-volume", "prebound", "no-class")
    return scenario(
        objects,
        [*map(using, names), using("on-a", "on-b"), using("on-b", "zone"), using("no-class", "absent")],
    )


def static():
    selected = {"annotations": {"volume.kubernetes.io/selected-node": "c"}}
    in_b = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
    objects = [
        *(node(name, name) for name in "abcdef"),
        storage_class("local", "kubernetes.io/no-provisioner"),
        storage_class("mixed", allowedTopologies=in_b),
        storage_class("anywhere"),
        claim("small", "local", "5Gi"),
        claim("second", "local", "8Gi"),
        claim("large", "local", "50Gi"),
        claim("enormous", "local", "5Ti"),
        claim("block", "local", volumeMode="Block"),
        claim("shared", "local", mode="ReadWriteMany"),
        claim("gold", "local", selector={"matchLabels": {"grade": "gold"}}),
        claim("reserved", "local"),
        claim("either", "mixed"),
        claim("selected", "anywhere", meta=selected),
        volume("a-small", "local", on="a"),
        volume("a-large", "local", "100Gi", "a"),
        volume("b-large", "local", "100Gi", "b", meta={"labels": {"grade": "gold"}}),
        volume("c-block", "local", on="c", volumeMode="Block"),
        volume("d-shared", "local", on="d", mode="ReadWriteMany"),
        volume("e-reserved", "local", on="e", claimRef=reference("reserved")),
        volume("f-released", "local", on="f", phase="Released"),
        volume("f-mixed", "mixed", on="f"),
    ]
    names = ("small", "large", "enormous", "block", "shared", "gold", "reserved", "either", "selected")
    return scenario(
        objects,
        [
            *map(using, names),
            using("large", "small"),
            using("small", "second", "large"),
            using("either", "large"),
            pod("ephemeral-local", volumes=[ephemeral("local", "20Gi")]),
            pod("ephemeral-provisioned", volumes=[ephemeral("mixed", "20Gi")]),
        ],
    )


def capacity():
    def reported(zone, size, storage_class="tracked", **fields):
        topology = {"nodeTopology": {"matchLabels": {ZONE: zone}}} if zone else {}
        name = f"{storage_class}-{zone or 'nowhere'}"
        return item(
            STORAGE,
            "CSIStorageCapacity",
            name,
            "data",
            storageClassName=storage_class,
            capacity=size,
            **topology,
            **fields,
        )

    objects = [
        *(node(name, name) for name in "abcd"),
        item(STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": True}),
        item(STORAGE, "CSIDriver", "plain.example.com", spec={"storageCapacity": False}),
        storage_class("tracked"),
        storage_class("unreported"),
        storage_class("untracked", "plain.example.com"),
        reported("a", "100Gi"),
        reported("b", "20Gi"),
        reported("c", "500Gi", maximumVolumeSize="30Gi"),
        reported(None, "9Ti"),
        reported("a", "1Gi", "untracked"),
        *(claim(f"size-{size}", "tracked", f"{size}Gi") for size in (15, 20, 25, 80, 200)),
        claim("unreported", "unreported"),
        claim("untracked", "untracked"),
    ]
    names = ("size-20", "size-25", "size-80", "size-200", "unreported", "untracked")
    return scenario(
        objects,
        [
            *map(using, names),
            using("size-15", "size-20"),
            pod("ephemeral", volumes=[ephemeral("tracked", "25Gi")]),
        ],
    )


def attach_limits():
    def limited(name, count):
        limit = {} if count is None else {"allocatable": {"count": count}}
        drivers = [{"name": driver, "nodeID": name, **limit} for driver in (DRIVER, EBS)]
        meta = {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}}
        return [node(name), item(STORAGE, "CSINode", name, meta=meta, spec={"drivers": drivers})]

    def ebs(name):
        return {"awsElasticBlockStore": {"volumeID": f"vol-{name}"}}

    attached = {"attacher": DRIVER, "nodeName": "detaching", "source": {"persistentVolumeName": "old"}}
    objects = [
        *limited("full", 1),
        *limited("one-left", 2),
        *limited("detaching", 1),
        *limited("provisioning", 1),
        *limited("zero", 0),
        *limited("unlimited", None),
        node("no-csinode"),
        storage_class("late"),
        storage_class("in-tree", "kubernetes.io/aws-ebs"),
        *(each for name in ("held", "shared", "old", "new", "newer") for each in bound(name)),
        *bound("ebs-held", **ebs("1")),
        *bound("ebs-new", **ebs("2")),
        claim("unbound", "late"),
        claim("underway", "late"),
        claim("ebs-unbound", "in-tree"),
        item(STORAGE, "VolumeAttachment", "old", spec=attached),
        pod("holder", "full", volumes=mounting("held", "ebs-held"), priority="low"),
        pod("sharer-1", "one-left", volumes=mounting("shared"), priority="low"),
        pod("sharer-2", "one-left", volumes=mounting("shared"), priority="low"),
        pod("waiting", "provisioning", volumes=mounting("underway")),
    ]
    return scenario(
        objects,
        [
            *map(using, ("new", "held", "old", "unbound", "ebs-new", "ebs-unbound")),
            using("new", "newer"),
            using("new", "new"),
            pod("ephemeral", volumes=[ephemeral("late"), ephemeral("late", name="more")]),
            pod("inline-ebs", volumes=[{"name": "v", **ebs("3")}]),
            pod("inline-csi", volumes=[{"name": "v", "csi": {"driver": DRIVER}}]),
            using("newer", "new", priority="high", nodeSelector={HOST: "one-left"}),
            using("newer", priority="high", nodeSelector={HOST: "detaching"}),
        ],
    )


def exclusive():
    def disk(read_only):
        return [{"name": "v", "gcePersistentDisk": {"pdName": "disk", "readOnly": read_only}}]

    objects = [
        *map(node, "abc"),
        *(
            each
            for name in ("of-low", "of-highest", "of-leaving", "free")
            for each in bound(name, "ReadWriteOncePod")
        ),
        pod("low", "a", volumes=mounting("of-low"), priority="low"),
        pod("bystander", "a", priority="low"),
        pod("highest", "b", volumes=mounting("of-highest"), priority="highest"),
        pod("leaving", "c", volumes=mounting("of-leaving"), meta=TERMINATING),
        pod("writer", "b", volumes=disk(False), priority="low"),
        pod("reader", "c", volumes=disk(True), priority="highest"),
    ]
    return scenario(
        objects,
        [
            using("free"),
            using("of-leaving"),
            using("of-low", priority="high"),
            using("of-highest", priority="high"),
            using("of-low", "of-highest", priority="high"),
            pod("reads", volumes=disk(True)),
            pod("writes", volumes=disk(False)),
            pod("writes-on-b", volumes=disk(False), priority="high", nodeSelector={HOST: "b"}),
        ],
    )
