"""Where a pod may go: node affinity, taints, inter-pod affinity and topology spread."""

from .objects import (
    HOST,
    TERMINATING,
    ZONE,
    apart,
    expression,
    item,
    near,
    node,
    node_affinity,
    owned_by,
    pod,
    scenario,
    selecting,
    spread,
    taint,
    term,
)


def scenarios():
    yield "node-affinity", node_rules()
    yield "pod-affinity", pod_affinity()
    yield "spread", spreading()
    yield "default-spread", default_spread()


def node_rules():
    def named(operator, *names):
        return {"matchFields": [expression("metadata.name", operator, name) for name in names]}

    def labelled(*parts):
        return {"matchExpressions": [expression(*parts)]}

    soft = [taint("spot", "PreferNoSchedule"), taint("old", "PreferNoSchedule")]
    objects = [
        node("a", "a", labels={"generation": "3"}),
        node("b", "b", labels={"generation": "new"}, taints=soft),
        node("c", "b", labels={"generation": "12"}, taints=soft[:1]),
        node("d", taints=[taint("gpu"), taint("broken", "NoExecute")]),
        node("e", unschedulable=True),
    ]
    cordon = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}
    preferences = [(7, labelled(ZONE, "In", "b")), (30, named("In", "a")), (5, {})]
    return scenario(
        objects,
        [
            pod("two-names", affinity=node_affinity(named("In", "a"), named("In", "c"))),
            pod("conflicting-names", affinity=node_affinity(named("In", "a", "c"))),
            pod("missing-name", affinity=node_affinity(named("In", "gone"))),
            pod("named-too-small", cpu="9", affinity=node_affinity(named("In", "a"), named("In", "d"))),
            pod(
                "name-or-label", cpu="9", affinity=node_affinity(named("In", "a"), labelled(ZONE, "In", "b"))
            ),
            pod("not-named", affinity=node_affinity(named("NotIn", "a"))),
            pod("empty-term", affinity=node_affinity({})),
            pod("less-than", affinity=node_affinity(labelled("generation", "Lt", "20"))),
            pod("preferences", affinity=node_affinity(preferred=preferences)),
            pod("tolerates-all", tolerations=[{"operator": "Exists"}]),
            pod("tolerates-cordon", tolerations=[cordon, {"key": "spot", "value": "yes"}]),
            pod("tolerates-one", nodeSelector={HOST: "d"}, tolerations=[taint("gpu")]),
            pod("tolerates-effect", tolerations=[{"operator": "Exists", "effect": "NoSchedule"}]),
        ],
    )


def pod_affinity():
    storage = {"matchLabels": {"team": "storage"}}
    objects = [
        *(node(name, name[0]) for name in ("a1", "a2", "b1", "b2", "c1")),
        node("no-zone"),
        pod("db", "a1", app="db", namespace="data"),
        pod("db-shop", "b1", app="db", labels={"tier": "back", "tenant": "x"}),
        pod("db-other", "c1", app="db", labels={"tenant": "y"}),
        pod("cache", "b2", app="cache", meta=TERMINATING),
        pod("stray", "no-zone", app="stray"),
        pod("loner", "a2", namespace="data", affinity=apart(term("noisy", ZONE, namespaceSelector={}))),
        pod("local-loner", "c1", namespace="data", affinity=apart(term("noisy"))),
        pod("follower", "b1", affinity=near(term("web", ZONE), preferred=[(30, term("web"))])),
        pod("shy", "c1", affinity=apart(preferred=[(80, term("web", ZONE))])),
    ]
    back = {"labelSelector": {"matchLabels": {"tier": "back"}}, "topologyKey": ZONE}
    others = {"matchExpressions": [expression("app", "NotIn", "db")]}
    tenant = {"tenant": "x"}
    return scenario(
        objects,
        [
            pod("by-selector", affinity=near(term("db", ZONE, namespaceSelector=storage))),
            pod(
                "selector-and-list", affinity=near(term("db", namespaceSelector=storage, namespaces=["shop"]))
            ),
            pod(
                "by-name-label",
                affinity=apart(
                    term(
                        "db", ZONE, namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "data"}}
                    )
                ),
            ),
            pod("one-pod-matches-both", affinity=near(term("db", ZONE), back)),
            pod("two-pods-do-not-add-up", affinity=near(term("db", ZONE), term("cache", ZONE))),
            pod("near-terminating", affinity=near(term("cache"))),
            pod("first-of-its-kind", app="new", affinity=near(term("new", ZONE))),
            pod("match-without-zone", app="stray", affinity=near(term("stray", ZONE))),
            pod("no-selector", affinity=apart({"topologyKey": HOST})),
            pod("empty-selector", affinity=apart({"topologyKey": ZONE, "labelSelector": {}})),
            pod("not-in", affinity=apart({"topologyKey": HOST, "labelSelector": others})),
            pod(
                "same-tenant",
                labels=tenant,
                affinity=near(term("db", ZONE, matchLabelKeys=["tenant", "absent"])),
            ),
            pod(
                "other-tenants", labels=tenant, affinity=apart(term("db", ZONE, mismatchLabelKeys=["tenant"]))
            ),
            pod("noisy", app="noisy"),
            pod("web", app="web"),
            pod(
                "web-with-preferences",
                app="web",
                affinity=near(preferred=[(50, term("db", ZONE, namespaceSelector={}))])
                | apart(preferred=[(13, term("cache"))]),
            ),
            pod(
                "every-reason",
                app="noisy",
                affinity=near(term("db", ZONE, namespaceSelector={})) | apart(term("db", ZONE)),
            ),
        ],
    )


def spreading():
    def asking(name, *constraints, app="web", **fields):
        return pod(name, app=app, topologySpreadConstraints=list(constraints), **fields)

    fast = {"disk": "ssd"}
    objects = [
        node("a1", "a", labels=fast | {"rack": "1"}),
        node("a2", "a", labels={"rack": "2"}),
        node("b1", "b", labels=fast | {"rack": "3"}),
        node("b2", "b", labels=fast),
        node("c1", "c", taints=[taint("gpu")]),
        node("no-zone", labels=fast),
        *(
            pod(f"web-{i}", on, app="web", labels={"hash": f"v{i % 2}"})
            for i, on in enumerate(("a1", "a2", "a2", "b1", "no-zone"))
        ),
        pod("web-leaving", "b2", app="web", meta=TERMINATING),
        pod("web-elsewhere", "b2", app="web", namespace="data"),
    ]
    honor, ignore = {"nodeTaintsPolicy": "Honor"}, {"nodeAffinityPolicy": "Ignore"}
    everything = spread("web", skew=2) | {"labelSelector": {}}
    return scenario(
        objects,
        [
            asking("tainted-zone-counts", spread("web")),
            asking("taints-honored", spread("web", **honor)),
            asking("min-domains-unmet", spread("web", minDomains=3, **honor)),
            asking("min-domains-met", spread("web", minDomains=2, **honor)),
            asking("affinity-honored", spread("web"), nodeSelector=fast),
            asking("affinity-ignored", spread("web", skew=2, **ignore), nodeSelector=fast),
            asking("not-itself", spread("web"), app="other"),
            asking(
                "label-keys", spread("web", matchLabelKeys=["hash", "absent"], **honor), labels={"hash": "v1"}
            ),
            asking("two-keys", spread("web", skew=3), spread("web", "rack")),
            asking("empty-selector", everything),
            asking("soft-zone", spread("web", hard=False)),
            asking("soft-skew", spread("web", skew=3, hard=False), spread("web", HOST, 2, hard=False)),
            asking("soft-racks", spread("web", hard=False), spread("web", "rack", hard=False)),
            asking("soft-affinity-honored", spread("web", hard=False), nodeSelector=fast),
            asking("soft-affinity-ignored", spread("web", hard=False, **ignore), nodeSelector=fast),
            asking("soft-no-match", spread("none", hard=False)),
            asking("soft-unknown-key", spread("web", "row", hard=False)),
        ],
    )


def default_spread():
    def template(app):
        return {"metadata": {"labels": {"app": app}}, "spec": pod(app)["spec"]}

    def workload(kind, app):
        return item(
            "apps/v1", kind, app, "shop", spec={"selector": selecting(app), "template": template(app)}
        )

    def service(name, namespace="shop", **selector):
        return item("v1", "Service", name, namespace, spec={"clusterIP": "None", "selector": selector})

    front = {"tier": "front"}
    objects = [
        *(node(name, name[0]) for name in ("a1", "a2", "b1", "c1")),
        node("no-zone"),
        service("web", app="web"),
        service("front", **front),
        service("no-selector"),
        service("job", "data", app="job"),
        workload("StatefulSet", "db"),
        workload("ReplicaSet", "api"),
        item(
            "v1",
            "ReplicationController",
            "old",
            "shop",
            spec={"selector": {"app": "old"}, "template": template("old")},
        ),
    ]
    for app in ("web", "db", "api", "old", "job"):
        places = enumerate(("a1", "a1", "b1", "no-zone"))
        objects += [pod(f"{app}-{i}", on, app=app, labels=front if i == 2 else {}) for i, on in places]
    api = owned_by("ReplicaSet", "api")
    return scenario(
        objects,
        [
            pod("by-service", app="web"),
            pod("by-two-services", app="web", labels=front),
            pod("by-statefulset", app="db", meta=owned_by("StatefulSet", "db")),
            pod("without-owner", app="db"),
            pod("by-replicaset-and-service", app="api", labels=front, meta=api),
            pod("not-controlled", app="api", meta=owned_by("ReplicaSet", "api", controller=False)),
            pod("by-replication-controller", app="old", meta=owned_by("ReplicationController", "old", "v1")),
            pod("service-elsewhere", app="job"),
            pod(
                "own-constraint-wins", app="api", meta=api, topologySpreadConstraints=[spread("api", HOST, 5)]
            ),
        ],
    )
