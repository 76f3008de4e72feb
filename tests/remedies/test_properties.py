"""Carries out every remedy on a fresh ClusterState of a random cluster, and checks that it does no harm.

Only the state's public verbs are used, and the control plane settles after each action.
"""

import copy
import random
from collections import Counter

import pytest

import kubeallot
from kubeallot.api.codec import to_plain
from kubeallot.kubelet.node_info import demand
from kubeallot.questions.fit.answer import answer
from tests.questions.fit.test_scheduling import HOSTNAME, node, pod
from tests.remedies.test_safety import budget, owned
from tests.simulation.clusters import ZONE

SEEDS = (*range(40), 140)
CRITICAL = 2_000_000_000


def random_spec(dice, app, apps):
    spec = {"priority": dice.choice([0, 0, 0, 5, 10])}
    term = {"labelSelector": {"matchLabels": {"app": dice.choice([app, *apps])}}}
    term["topologyKey"] = dice.choice([HOSTNAME, ZONE])
    if dice.random() < 0.3:
        kind = dice.choice(["podAntiAffinity"] * 3 + ["podAffinity"])
        spec["affinity"] = {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    elif dice.random() < 0.2:
        spec["topologySpreadConstraints"] = [term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    if dice.random() < 0.25:
        spec["nodeSelector"] = dice.choice([{ZONE: "a"}, {ZONE: "b"}, {HOSTNAME: "n0"}])
    return spec


def random_cluster(dice):
    """The simulated scheduler places the pods, so those left Pending are Pending for a reason."""
    nodes = [
        node(f"n{index}", dice.choice([2, 4, 4, 6]), "ab"[index % 2]) for index in range(dice.randint(2, 4))
    ]
    state, budgets = kubeallot.ClusterState(kubeallot.load(nodes)), []
    apps = [f"app{index}" for index in range(dice.randint(4, 7))]
    for app in apps:
        spec, cpu = random_spec(dice, app, apps), dice.choice(["500m", 1, 1, "1500m", 2, 3])
        kind = dice.choice(["ReplicaSet"] * 4 + ["StatefulSet", "StatefulSet", None])
        if dice.random() < 0.1:
            spec["priority"] = CRITICAL
        marks = {"karpenter.sh/do-not-disrupt": "true"} if dice.random() < 0.1 else None
        for index in range(dice.randint(1, 3)):
            plain = pod(f"{app}-{index}", cpu, app, **spec)
            plain = owned(plain, kind, marks) if kind else plain
            state.put(plain | {"status": {"phase": "Pending"}})
        state.settle()
        if kind and dice.random() < 0.4:
            budgets.append(budget(app, **dice.choice([{"maxUnavailable": 1}, {"minAvailable": 2}])))
    pods = [{"kind": "Pod", **to_plain(each)} for each in pods_of(state)]
    for index, each in enumerate(pods):
        each["metadata"] |= {"uid": f"uid-{index}", "creationTimestamp": f"2026-01-01T00:00:{index:02}Z"}
    return [*nodes, *budgets, *pods]


def pods_of(state):
    return [each for each in state.objects.pods.values() if not each.has_ended]


def running_by_app(state):
    return Counter(each.metadata.labels["app"] for each in pods_of(state) if each.spec.node_name)


def carry_out(cluster, remedy, subject, manifest=None):
    state = kubeallot.ClusterState(cluster)
    running = running_by_app(state)
    staying = {each.name: each.uid for each in pods_of(state) if each.spec.node_name}
    for action in remedy.actions:
        target = state.get(action.pod) if action.pod else None
        if action.verb == "resize":
            assert state.resize(target, action.patch) != "Refused"
            if target.name != subject:
                assert target.spec.priority < CRITICAL
                assert demand(state.get(target))["cpu"] * 2 >= demand(target)["cpu"]
        elif action.verb == "evict":
            assert target.metadata.controller
            assert target.spec.priority < CRITICAL
            assert not target.metadata.annotations
            assert state.evict(target) is None
            del staying[target.name]
        elif action.verb == "create":
            state.create(manifest)
        elif action.verb != "wait":
            state.cordon(action.node, action.verb == "cordon")
        state.settle()
    assert not running - running_by_app(state), "a replica no longer runs"
    assert all(state.get(name) and state.get(name).uid == uid for name, uid in staying.items()), "preempted"
    assert not any(each.spec.unschedulable for each in state.objects.nodes.values())
    assert state.get(subject).spec.node_name, "the pod has no node"
    assert not state.get(subject).status.is_resizing


def recreate(cluster, plain, cpu):
    """Do what the text of a `recreate` remedy says, for a pod that has no controller."""
    state, name = kubeallot.ClusterState(cluster), plain["metadata"]["name"]
    new = copy.deepcopy(
        {"metadata": {"name": name, "labels": plain["metadata"]["labels"]}, "spec": plain["spec"]}
    )
    new["spec"]["containers"][0]["resources"] = {"requests": {"cpu": cpu}}
    del new["spec"]["nodeName"]
    state.delete(name)
    state.settle()
    state.create(new)
    state.settle()
    assert state.get(name).spec.node_name, "the new pod has no node"


def with_resize_sent(cluster, name, cpu):
    state = kubeallot.ClusterState(cluster)
    patch = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}}
    is_open = state.resize(name, patch) == "Deferred"
    before = set(state.objects.pods)
    state.settle()
    return state.as_cluster() if is_open and before == set(state.objects.pods) else cluster


def check(seed, tried):
    dice = random.Random(seed)
    objects = random_cluster(dice)
    cluster = kubeallot.load(objects)
    bound = [each for each in objects if each["kind"] == "Pod" and each["spec"].get("nodeName")]
    for plain in dice.sample(bound, min(2, len(bound))):
        name, cpu = plain["metadata"]["name"], dice.choice([2, 3, 4])
        for remedy in kubeallot.resize(cluster, name, cpu=cpu)[0].remedies:
            tried["resize", remedy.kind] += 1
            if remedy.actions:
                carry_out(cluster, remedy, name)
            elif remedy.kind == "recreate" and not plain["metadata"].get("ownerReferences"):
                recreate(cluster, plain, cpu)
        # Later questions find this resize open, if it is Deferred.
        if dice.random() < 0.3:
            cluster = with_resize_sent(cluster, name, cpu)
    for finding in kubeallot.why(cluster):
        assert finding.reproduced or finding.difference
        assert finding.remedies or finding.next_steps or finding.warnings
        for remedy in (each for each in finding.remedies if each.actions):
            tried["why", remedy.kind] += 1
            carry_out(cluster, remedy, finding.pod)
    manifest = pod("new", dice.choice([1, 2, 3]), "new", **random_spec(dice, "new", ["app0"]))
    manifest["spec"]["preemptionPolicy"] = "Never"
    for result in answer(cluster, kubeallot.load(manifest).snapshot, file="new.json").results:
        for remedy in (each for each in result.remedies if each.actions):
            tried["fit", remedy.kind] += 1
            carry_out(cluster, remedy, "new", manifest)


def test_a_remedy_lets_the_request_through_and_harms_no_other_pod():
    tried = Counter()
    for seed in SEEDS:
        try:
            check(seed, tried)
        except AssertionError as error:
            pytest.fail(f"With the seed {seed}: {error}")
    kinds = {("resize", kind) for kind in ("size", "shrink", "remove", "recreate")}
    assert tried.keys() >= kinds | {("why", "move"), ("why", "size"), ("fit", "move")}
