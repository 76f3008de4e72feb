"""Preemption: the victims, the choice of node, disruption budgets, and pods that are already nominated."""

from .objects import (
    HOST,
    TERMINATING,
    ZONE,
    apart,
    expression,
    item,
    listening,
    near,
    node,
    node_affinity,
    pod,
    scenario,
    selecting,
    spread,
    term,
)


def scenarios():
    yield "preemption-choice", choice()
    yield "preemption-budgets", budgets()
    yield "preemption-filters", filters()
    yield "nominated", nominated()
    yield "unqueued-nominees", unqueued_nominees()


def among(*nodes, cpu="4", priority="high"):
    """A pod that may only go to these nodes."""
    affinity = node_affinity({"matchExpressions": [expression(HOST, "In", *nodes)]})
    return pod(f"{priority}-{cpu}-" + "-".join(nodes), cpu=cpu, priority=priority, affinity=affinity)


def filled(name, *pods):
    """A node of 4 CPUs, with a pod for each (CPUs, priority) or (CPUs, priority, app)."""
    made = [node(name)]
    for index, (cpus, priority, *app) in enumerate(pods):
        made.append(pod(f"{name}-{index}", name, str(cpus), "128Mi", *app, priority=priority))
    return made


def choice():
    objects = [
        *filled("early", (4, "low")),
        *filled("late", (4, "low")),
        *filled("middle", (4, "middle")),
        *filled("many", *[(1, "low")] * 4),
        *filled("mixed", (1, "middle"), (2, "low"), (1, "negative")),
        *filled("two-middle", (2, "middle"), (2, "middle")),
        *filled("negative", (2, "negative"), (2, "negative")),
        *filled("equal", (4, "high")),
        *filled("partly", (3, "highest"), (1, "low")),
    ]
    return scenario(
        objects,
        [
            among("early", "late"),
            among("middle", "many"),
            among("early", "many"),
            among("mixed", "two-middle"),
            among("many", cpu="2"),
            among("mixed", cpu="1"),
            among("mixed", cpu="2"),
            among("mixed", cpu="3"),
            among("equal", "partly"),
            among("early", "late", priority="polite"),
            among("early", "late", cpu="5"),
            pod("no-priority", cpu="2"),
        ],
    )


def budgets():
    def budget(name, allowed, selector=None, namespace="shop", **status):
        spec = {"selector": selecting(name) if selector is None else selector, "maxUnavailable": 1}
        status |= {"disruptionsAllowed": allowed, "observedGeneration": 1}
        return item("policy/v1", "PodDisruptionBudget", name, namespace, spec=spec, status=status)

    objects = [
        budget("none", 0),
        budget("one", 1),
        budget("evicted", 0, disruptedPods={"evicted-0": "2025-01-02T00:00:00Z"}),
        budget("everything", 0, {}),
        budget("foreign", 0, namespace="data"),
        *filled("guarded", (4, "low", "none")),
        *filled("open", (4, "middle", "free")),
        *filled("single", (4, "low", "one")),
        *filled("pair", (2, "low", "one"), (2, "low", "one")),
        *filled("both", (2, "middle", "free"), (2, "low", "none")),
        *filled("twice", (2, "negative", "none"), (2, "negative", "none")),
        *filled("evicted", (4, "low", "evicted")),
        *filled("foreign", (4, "low", "foreign")),
    ]
    return scenario(
        objects,
        [
            among("guarded"),
            *(among("open", other) for other in ("guarded", "single", "pair", "evicted", "foreign")),
            among("guarded", "twice"),
            among("both", cpu="2"),
            among("pair", cpu="2"),
        ],
    )


def filters():
    def asking(name, on=None, **fields):
        return pod(name, priority="high", nodeSelector=on or {}, **fields)

    objects = [
        *(node(name, name[0]) for name in ("a1", "a2", "b1")),
        node("few-pods", "b", more={"pods": "2"}),
        pod("port", "a1", containers=listening(80), priority="middle"),
        pod("db", "a1", "3", app="db", priority="low"),
        pod("web-1", "a2", app="web", priority="low"),
        pod("web-2", "a2", app="web", priority="low"),
        pod("loner", "b1", priority="low", affinity=apart(term("noisy", ZONE))),
        pod("leaving", "b1", "2", priority="low", meta=TERMINATING),
        pod("staying", "b1", "1500m", priority="middle"),
        pod("first", "few-pods", priority="low"),
        pod("second", "few-pods", priority="low"),
    ]
    return scenario(
        objects,
        [
            asking("needs-port", {HOST: "a1"}, containers=listening(80)),
            asking("needs-port-and-cpu", {HOST: "a1"}, containers=listening(80, "2")),
            asking("avoids-web", {HOST: "a2"}, affinity=apart(term("web"))),
            asking("avoids-web-in-zone", {HOST: "a1"}, affinity=apart(term("web", ZONE))),
            asking("needs-its-victim", cpu="2", affinity=near(term("db"))),
            asking("noisy", {ZONE: "b"}, app="noisy"),
            asking(
                "spreads",
                {ZONE: "a"},
                app="web",
                topologySpreadConstraints=[spread("web", nodeAffinityPolicy="Ignore")],
            ),
            asking("needs-a-slot", {HOST: "few-pods"}),
            asking("waits-for-terminating", {HOST: "b1"}, cpu="2"),
            asking("needs-both", {HOST: "b1"}, cpu="3"),
        ],
    )


def nominated():
    """Each nominated pod stays pending, because its victim is still terminating."""
    preempted = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    objects = [
        node("a", "a", cpu="8"),
        node("b", "b", cpu="2"),
        pod("victim", "a", "4", priority="low", meta=TERMINATING, status={"conditions": [preempted]}),
        pod("small", "a", "1", priority="negative"),
        pod(
            "nominee",
            app="db",
            priority="high",
            containers=listening(80, "3500m"),
            nodeSelector={HOST: "a"},
            affinity=apart(term("noisy")),
            status={"nominatedNodeName": "a"},
        ),
        node("c", "c", cpu="8"),
        pod(
            "port-victim",
            "c",
            priority="low",
            containers=listening(90),
            meta=TERMINATING,
            status={"conditions": [preempted]},
        ),
        pod(
            "port-nominee",
            app="api",
            priority="high",
            containers=listening(90, "2"),
            nodeSelector={HOST: "c"},
            affinity=apart(term("noisy")),
            status={"nominatedNodeName": "c"},
        ),
        pod("unschedulable", cpu="100", app="api"),
    ]
    return scenario(
        objects,
        [
            pod("lower", priority="middle"),
            pod("equal", priority="high"),
            pod("higher", priority="highest"),
            pod("too-large-beside-nominee", cpu="6500m", priority="negative"),
            pod("larger-and-higher", cpu="6500m", priority="highest"),
            pod("near-nominee", affinity=near(term("api"))),
            pod("apart-from-nominee", affinity=apart(term("api"))),
            pod("noisy", app="noisy"),
            pod("spread-with-nominee", app="api", topologySpreadConstraints=[spread("api")]),
            pod("preempts-beside-nominee", cpu="4", priority="high", nodeSelector={HOST: "a"}),
        ],
    )


def unqueued_nominees():
    """These nominated pods are not in the default scheduler's active queue."""
    gates = [{"name": "example.com/wait"}]
    objects = [
        node("a"),
        node("b"),
        pod("gated", cpu="3", priority="high", schedulingGates=gates, status={"nominatedNodeName": "a"}),
        pod("foreign", cpu="3", priority="high", schedulerName="other", status={"nominatedNodeName": "b"}),
    ]
    return scenario(objects, [pod("lower", cpu="2", priority="low")])
