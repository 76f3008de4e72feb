"""What a pod requests and how nodes score for it: container kinds, resizes, ports, images and strategies."""

from .objects import (
    TERMINATING,
    ZONE,
    apart,
    container,
    expression,
    item,
    listening,
    near,
    node,
    node_affinity,
    pod,
    scenario,
    sidecar,
    spread,
    taint,
    term,
)

GPU = "example.com/gpu"


def scenarios():
    yield "requests", requests()
    yield "mid-resize", mid_resize()
    yield "ports", ports()
    yield "images", images()
    yield from configured()


def requests():
    overhead = {"cpu": "500m", "memory": "256Mi"}
    sandboxed = {"runtimeClassName": "sandbox", "overhead": overhead}
    objects = [
        item("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="kata", overhead={"podFixed": overhead}),
        *(node(f"n{cpus}", cpu=str(cpus), memory=f"{2 * cpus}Gi") for cpus in (1, 2, 3, 4, 6)),
        node("huge", more={"hugepages-2Mi": "1Gi", GPU: "2"}),
        node("overcommitted", cpu="1"),
        pod("too-big", "overcommitted", "2"),
        pod("done", "n2", "2", status={"phase": "Succeeded"}),
        pod("failed", "n3", "3", status={"phase": "Failed"}),
        pod("leaving", "n4", "500m", meta=TERMINATING),
        pod("best-effort", "n3", None, None),
        pod("sandboxed", "n6", "500m", **sandboxed),
        pod("pod-level", "huge", None, None, resources={"requests": {"cpu": "1500m", "memory": "1Gi"}}),
    ]
    first, proxy = container("first", "2", "1Gi"), sidecar("proxy", "1", "512Mi")
    bare = [container("a"), container("b")]
    return scenario(
        objects,
        [
            pod("best-effort-too", cpu=None, memory=None),
            pod("explicit-zero", cpu="0", memory="0"),
            pod("memory-only", cpu=None, memory="3Gi"),
            pod("init-larger", initContainers=[first]),
            pod("init-then-sidecar", initContainers=[first, proxy]),
            pod("sidecar-then-init", initContainers=[proxy, first]),
            pod("sidecar-without-requests", initContainers=[sidecar("proxy"), container("first")]),
            pod(
                "limits-only", containers=[container(resources={"limits": {"cpu": "2500m", "memory": "1Gi"}})]
            ),
            pod("overhead", cpu="1600m", **sandboxed),
            pod("pod-requests", containers=bare, resources={"requests": {"cpu": "2500m", "memory": "5Gi"}}),
            pod("pod-cpu-only", containers=bare, resources={"requests": {"cpu": "2"}}),
            pod("pod-limits-only", containers=bare, resources={"limits": {"cpu": "3", "memory": "1Gi"}}),
            pod("pod-limits-over-containers", cpu="1", resources={"limits": {"cpu": "4", "memory": "1Gi"}}),
            pod("pod-level-overhead", resources={"requests": {"cpu": "2"}}, **sandboxed),
            pod("hugepages", containers=[container(cpu="1", more={"hugepages-2Mi": "512Mi"})]),
            pod(
                "lacks-all",
                containers=[
                    container(
                        "a",
                        "5",
                        "10Gi",
                        more={"hugepages-2Mi": "2Gi", GPU: "3", "ephemeral-storage": "101Gi"},
                    )
                ],
            ),
            pod("zero-gpus", containers=[container(cpu="1", more={GPU: "0"})]),
            pod("sub-millicore", cpu="1000001u"),
            pod("gated", schedulingGates=[{"name": "example.com/quota"}]),
        ],
    )


def mid_resize():
    def resizing(name, desired, allocated, actual, reason=None, kind="containers"):
        def size(cpus):
            return {"cpu": str(cpus), "memory": f"{cpus}Gi"}

        state = {"name": "main", "image": "app:1", "imageID": "", "ready": True, "restartCount": 0}
        state |= {"allocatedResources": size(allocated), "state": {"running": {}}}
        if actual:
            state["resources"] = {"requests": size(actual)}
        status = {kind[:-1] + "Statuses": [state]}
        if reason:
            status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
        make = container if kind == "containers" else sidecar
        spec = {"containers": [container()], kind: [make("main", *size(desired).values())]}
        return [node(name, cpu="8"), pod(name, name, status=status, **spec)]

    objects = [
        *resizing("deferred", 6, 2, 2, "Deferred"),
        *resizing("infeasible", 12, 2, 2, "Infeasible"),
        *resizing("infeasible-while-growing", 12, 4, 2, "Infeasible"),
        *resizing("shrinking", 1, 1, 5),
        *resizing("allocated-highest", 1, 4, 2),
        *resizing("unseen", 3, 1, 1),
        *resizing("no-actual", 1, 5, None),
        *resizing("sidecar-shrinking", 1, 1, 4, kind="initContainers"),
        *resizing("sidecar-infeasible", 12, 3, 3, "Infeasible", kind="initContainers"),
    ]
    return scenario(objects, [pod(f"cpus-{cpus}", cpu=str(cpus)) for cpus in (1, 3, 4, 5, 6, 7, 8)])


def ports():
    port = [{"containerPort": 80, "hostPort": 80}]
    objects = [
        *map(node, ("any", "one-address", "udp", "sidecar", "init", "host-network", "leaving", "free")),
        pod("any", "any", containers=listening(80)),
        pod("one-address", "one-address", containers=listening(80, hostIP="127.0.0.2")),
        pod("udp", "udp", containers=listening(80, protocol="UDP")),
        pod("sidecar", "sidecar", initContainers=[sidecar("proxy", ports=port)]),
        pod("init", "init", initContainers=[container("first", ports=port)]),
        pod(
            "host-network",
            "host-network",
            hostNetwork=True,
            containers=[container(ports=[{"containerPort": 80}])],
        ),
        pod("leaving", "leaving", containers=listening(80), meta=TERMINATING),
    ]
    return scenario(
        objects,
        [
            pod("q-any", containers=listening(80)),
            pod("q-same-address", containers=listening(80, hostIP="127.0.0.2")),
            pod("q-other-address", containers=listening(80, hostIP="127.0.0.3")),
            pod("q-udp", containers=listening(80, protocol="UDP")),
            pod("q-sidecar", initContainers=[sidecar("proxy", ports=port)]),
            pod("q-init", initContainers=[container("first", ports=port)]),
            pod("q-host-network", hostNetwork=True, containers=[container(ports=[{"containerPort": 80}])]),
            pod("q-container-port", containers=[container(ports=[{"containerPort": 80}])]),
        ],
    )


def images():
    digest = "model@sha256:" + "ab" * 32
    model, tool = {f"model:2 {digest}": 3000}, {"tool:latest": 400}
    objects = [
        node("a", images=model | tool),
        node("b", images=model | {"tiny:1": 20}),
        node("c", images=tool | {"registry.example.com:5000/db:latest": 900}),
        node("d", images={"example.com/library/web:1": 800}),
        node("cordoned", images=tool, unschedulable=True),
    ]
    names = ("model:2", digest, "tool", "tiny:1", "web:1", "registry.example.com:5000/db")
    questions = [pod(f"image-{i}", containers=[container(image=name)]) for i, name in enumerate(names)]
    both = [container("a", image="model:2"), container("b", image="tool")]
    return scenario(
        objects,
        [
            *questions,
            pod("two-images", containers=both),
            pod("init-image", initContainers=both[:1]),
            pod("same-image-twice", containers=[container("a", image="tool"), container("b", image="tool")]),
        ],
    )


def configured():
    def fit(kind, weights, **more):
        resources = [{"name": name, "weight": weight} for name, weight in weights.items()]
        return {"NodeResourcesFit": {"scoringStrategy": {"type": kind, "resources": resources, **more}}}

    shape = [{"utilization": u, "score": s} for u, s in ((10, 0), (60, 10), (100, 3))]
    in_zone = {"matchExpressions": [expression(ZONE, "In", "a")]}
    not_small = {"matchExpressions": [expression("size", "NotIn", "small")]}
    default_spread = [{"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    profiles = {
        "most-allocated": ({"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}}, {}),
        "most-allocated-gpus": (fit("MostAllocated", {"cpu": 1, "memory": 2, GPU: 5}), {}),
        "capacity-ratio": (
            fit(
                "RequestedToCapacityRatio",
                {"cpu": 3, "memory": 1, GPU: 2},
                requestedToCapacityRatio={"shape": shape},
            ),
            {},
        ),
        "weights": (
            fit("LeastAllocated", {"cpu": 4, "ephemeral-storage": 1})
            | {
                "NodeResourcesBalancedAllocation": {
                    "resources": [{"name": n, "weight": 1} for n in ("cpu", "memory", GPU)]
                }
            },
            {
                "score": {
                    "disabled": [{"name": "TaintToleration"}],
                    "enabled": [{"name": "NodeResourcesFit", "weight": 5}],
                },
                "multiPoint": {"enabled": [{"name": "InterPodAffinity", "weight": 7}]},
            },
        ),
        "plugin-arguments": (
            {
                "InterPodAffinity": {"hardPodAffinityWeight": 50},
                "NodeAffinity": {
                    "addedAffinity": node_affinity(not_small, preferred=[(10, in_zone)])["nodeAffinity"]
                },
                "PodTopologySpread": {"defaultingType": "List", "defaultConstraints": default_spread},
                "NodeResourcesFit": {"ignoredResourceGroups": ["example.com"]},
            },
            {},
        ),
    }
    for name, (arguments, plugins) in profiles.items():
        objects = [
            node("a1", "a", "8", "32Gi", more={GPU: "4"}),
            node("a2", "a", "2", "4Gi", labels={"size": "small"}),
            node("b1", "b", "16", "32Gi", more={GPU: "8"}, taints=[taint("spot", "PreferNoSchedule")]),
            node("b2", "b"),
            item("v1", "Service", "web", "shop", spec={"clusterIP": "None", "selector": {"app": "web"}}),
            pod("train", "a1", containers=[container("a", "3", "20Gi", more={GPU: "2"})]),
            pod("web-1", "b1", "9", "3Gi", "web"),
            pod("cache", "b2", "1", "6Gi", "cache", affinity=near(term("web", ZONE))),
        ]
        profile = {"schedulerName": "default-scheduler", "plugins": plugins}
        profile["pluginConfig"] = [{"name": plugin, "args": args} for plugin, args in arguments.items()]
        config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
        questions = [
            pod("best-effort", cpu=None, memory=None),
            pod("web-2", None, "1500m", "3Gi", "web"),
            pod("gpu", containers=[container("a", "1", "2Gi", more={GPU: "1"})]),
            pod(
                "web-3",
                app="web",
                affinity=apart(preferred=[(20, term("web"))]),
                topologySpreadConstraints=[spread("web", hard=False)],
            ),
        ]
        yield f"config-{name}", scenario(objects, questions, config=config | {"profiles": [profile]})
