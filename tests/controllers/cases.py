"""Drains and rollouts with their verdicts. They are played here and on a real control plane.

Each case has its own nodes of 4 CPUs, named a, b and so on. `setup` is applied first, while only the nodes in
`start_on` are schedulable. Then the nodes in `drain` are drained, or else `apply` is applied.
"""

from dataclasses import dataclass

from tests.controllers.manifests import (
    HOSTNAME,
    bare_pod,
    budget,
    deployment,
    one_per_node,
    priority_class,
    quota,
    workload,
)

HIGH = priority_class("high", 1000)
URGENT = {"priorityClassName": "high"}
SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
PROBED = {
    "name": "app",
    "image": "app",
    "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
    "ports": [{"containerPort": 80}],
    "readinessProbe": {"httpGet": {"port": 80}},
    "resources": {"requests": {"cpu": "3000m", "memory": "1024Mi"}},
}


@dataclass
class Case:
    verdict: str
    setup: list
    nodes: str = "ab"
    start_on: str = "a"
    drain: str = ""
    flags: tuple = ()
    apply: list | None = None
    # The nodes have two NUMA nodes of 4 CPUs, one CPU reserved, and the single-numa-node policy.
    pinning: bool = False


def on(node):
    return {"nodeSelector": {"slot": node}}


def guaranteed(manifest, cpu):
    sizes = {"cpu": cpu, "memory": "1Gi"}
    manifest["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": sizes, "limits": sizes}
    return manifest


def probed(**changes):
    return deployment("web", 1, pod={"containers": [PROBED | changes], "serviceAccountName": "default"})


def spread(app):
    constraint = {"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [constraint | {"labelSelector": {"matchLabels": {"app": app}}}]}


def stateful(replicas, cpu="1", image="app:1", **more):
    return workload("StatefulSet", "db", replicas, cpu, image, **more)


def daemon(cpu, **more):
    return workload("DaemonSet", "agent", None, cpu, **more)


def drain(verdict, *setup, nodes="a", **more):
    return Case(verdict, list(setup), drain=nodes, nodes=more.pop("of", "ab"), **more)


def rollout(verdict, setup, *apply, nodes="a", **more):
    return Case(verdict, setup, nodes, nodes, apply=list(apply), **more)


WEB = deployment("web", 2)
SURGE = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}

CASES = {
    "drain-plain": drain("Drained", WEB, daemon("500m")),
    "drain-one-at-a-time": drain("Drained", WEB, budget("web", maxUnavailable=1)),
    "drain-percentage-rounds-up": drain("Drained", WEB, budget("web", maxUnavailable="10%")),
    "drain-stateful": drain("Drained", stateful(2), budget("db", minAvailable=1)),
    "drain-forced": drain("Drained", bare_pod("solo"), flags=("--force",)),
    "drain-scratch-deleted": drain(
        "Drained", deployment("web", 1, pod=SCRATCH), flags=("--delete-emptydir-data",)
    ),
    "drain-two-nodes": drain("Drained", deployment("web", 3), nodes="ab", of="abc", start_on="ab"),
    "drain-job": drain(
        "Drained",
        workload(
            "Job",
            "job",
            1,
            podFailurePolicy={
                "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
            },
            backoffLimit=0,
        ),
    ),
    "drain-job-retries": drain("Drained", workload("Job", "job", 1, completions=3)),
    "drain-full-quota": drain("Drained", quota(requests_cpu="2"), WEB),
    "drain-no-capacity": drain("Stranded", deployment("web", 2, "3"), start_on="ab"),
    "drain-anti-affinity": drain("Stranded", deployment("web", 2, pod=one_per_node("web")), start_on="ab"),
    "drain-spread": drain("Stranded", deployment("web", 2, pod=spread("web")), start_on="ab"),
    "drain-victim-stranded": drain(
        "Stranded", deployment("web", 1, "3", pod=URGENT), deployment("low", 1, "3", pod=on("b"))
    ),
    # The quota ends the stream of rejected pods that a real ReplicaSet would create.
    "drain-numa": drain(
        "Stranded",
        quota(**{"count/pods": "6"}),
        guaranteed(deployment("web", 1), "3"),
        guaranteed(deployment("low", 2, pod=on("b")), "2"),
        pinning=True,
    ),
    "drain-all-must-stay": drain("Blocked", WEB, budget("web", minAvailable="51%")),
    "drain-budget-and-no-capacity": drain(
        "Blocked", deployment("web", 2, pod=on("a")), budget("web", maxUnavailable=1)
    ),
    "drain-two-budgets": drain(
        "Blocked", WEB, budget("web", maxUnavailable=1), budget("web", "other", maxUnavailable=1)
    ),
    "drain-job-budget": drain("Blocked", workload("Job", "job", 2), budget("job", maxUnavailable=1)),
    "drain-bare-pod": drain("Blocked", bare_pod("solo"), WEB),
    "drain-scratch": drain("Blocked", deployment("web", 1, pod=SCRATCH)),
    "rollout-surge": rollout("Completes", [deployment("web", 3)], deployment("web", 3, image="app:2")),
    "rollout-no-surge": rollout(
        "Completes", [deployment("web", 2, "2")], deployment("web", 2, "2", "app:2", surge=0, unavailable=1)
    ),
    "rollout-rounding": rollout("Completes", [deployment("web", 4)], deployment("web", 4, image="app:2")),
    "rollout-recreate": rollout(
        "Completes",
        [deployment("web", 1, "3")],
        deployment("web", 1, "3", "app:2", strategy={"type": "Recreate"}),
    ),
    "rollout-unchanged": rollout("Completes", [probed()], probed()),
    "rollout-preempts": rollout(
        "Completes", [deployment("low", 1, "3")], deployment("web", 1, "3", pod=URGENT)
    ),
    "rollout-stateful": rollout("Completes", [stateful(2, "2")], stateful(2, "2", "app:2")),
    "rollout-partition": rollout(
        "Completes", [stateful(2)], stateful(2, "3", updateStrategy={"rollingUpdate": {"partition": 1}})
    ),
    "rollout-daemon": rollout("Completes", [daemon("3")], daemon("4"), nodes="ab"),
    "rollout-raised-quota": rollout(
        "Completes",
        [quota(requests_cpu="2"), WEB],
        quota(requests_cpu="3"),
        deployment("web", 2, image="app:2"),
    ),
    "rollout-scaled-down": rollout("Completes", [deployment("web", 4)], deployment("web", 1, "3", "app:2")),
    "rollout-parallel": rollout("Completes", [], stateful(3, podManagementPolicy="Parallel")),
    "rollout-paused": rollout("Stalls", [WEB], deployment("web", 2, image="app:2", paused=True)),
    "rollout-scaled-up": rollout("Stalls", [deployment("web", 1)], deployment("web", 3, "2")),
    "rollout-full-node": rollout("Stalls", [deployment("web", 2, "2")], deployment("web", 2, "2", "app:2")),
    "rollout-environment": rollout("Stalls", [probed()], probed(env=[{"name": "MODE", "value": "new"}])),
    "rollout-together": rollout("Stalls", [], deployment("web", 1, "2500m"), deployment("api", 1, "2500m")),
    "rollout-quota": rollout("Stalls", [WEB], quota(requests_cpu="2"), deployment("web", 2, image="app:2")),
    "rollout-anti-affinity": rollout(
        "Stalls",
        [deployment("web", 2, pod=one_per_node("web"))],
        deployment("web", 2, image="app:2", pod=one_per_node("web")),
        nodes="ab",
    ),
    "rollout-stateful-grows": rollout("Stalls", [stateful(2)], stateful(2, "3")),
    "rollout-daemon-surge": rollout("Stalls", [daemon("3")], daemon("2", updateStrategy=SURGE), nodes="ab"),
    "rollout-numa": rollout("Stalls", [], guaranteed(workload("DaemonSet", "agent"), "5"), pinning=True),
    "rollout-immutable": rollout("Stalls", [stateful(1)], stateful(1, podManagementPolicy="Parallel")),
    "rollout-both-zero": rollout("Stalls", [WEB], deployment("web", 2, surge=0, unavailable=0)),
}
