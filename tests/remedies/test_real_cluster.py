"""Runs the printed commands of each kind of remedy with kubectl, on a real control plane with the fleet.

Each case has a namespace and a pool of two nodes, one with 4 CPUs and one with 2, so that the cases can
run side by side.
"""

import json
import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import kubeallot
from kubeallot.questions.fit.answer import answer
from tests.fleet.running import FleetProcess, Pods, condition
from tests.real_cluster import eventually

HOME = {"weight": 100, "preference": {"matchExpressions": [{"key": "home", "operator": "Exists"}]}}


def is_healthy(pod):
    ready = condition(pod, "Ready") or {}
    return ready.get("status") == "True" and "deletionTimestamp" not in pod["metadata"]


class Case(Pods):
    def __init__(self, cluster, pool, folder):
        super().__init__(cluster)
        self.pool, self.folder = pool, folder
        self.replicas = {}

    def spec(self, cpu, memory="100Mi", **more):
        app = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu, "memory": memory}}}
        return {
            "containers": [app],
            "nodeSelector": {"pool": self.pool},
            "tolerations": [{"key": "kubeallot.dev/simulated", "operator": "Exists"}],
            "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [HOME]}},
            **more,
        }

    def manifest(self, name, *size):
        metadata = {"name": name, "namespace": self.namespace}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": self.spec(*size)}

    def pod(self, name, *size):
        self.cluster.request("POST", self.path, self.manifest(name, *size))
        self.when(
            name, lambda pod: condition(pod, "Ready") or (condition(pod, "PodScheduled") or {}).get("reason")
        )

    def workload(self, kind, name, replicas, cpu):
        """It comes with a budget that lets one pod go at a time."""
        labels, self.replicas[name] = {"app": name}, replicas
        selector, scope = {"matchLabels": labels}, f"namespaces/{self.namespace}"
        template = {"metadata": {"labels": labels}, "spec": self.spec(cpu)}
        spec = {"replicas": replicas, "selector": selector, "template": template}
        self.cluster.request(
            "POST", f"/apis/apps/v1/{scope}/{kind}", {"metadata": {"name": name}, "spec": spec}
        )
        budgets = f"/apis/policy/v1/{scope}/poddisruptionbudgets"
        budget = {"metadata": {"name": name}, "spec": {"selector": selector, "maxUnavailable": 1}}
        self.cluster.request("POST", budgets, budget)
        eventually(lambda: self.cluster.request("GET", f"{budgets}/{name}")["status"]["disruptionsAllowed"])

    def dump(self):
        kinds = "pods,deploy,rs,sts,pdb"
        own = json.loads(self.cluster.kubectl("get", kinds, "-n", self.namespace, "-o", "json"))
        nodes = self.cluster.request("GET", f"/api/v1/nodes?labelSelector=pool%3D{self.pool}")["items"]
        return kubeallot.load(own, [each | {"kind": "Node"} for each in nodes], version="1.34")

    def resize_remedies(self, **sizes):
        return kubeallot.resize(self.dump(), "web", namespace=self.namespace, **sizes)

    def carry_out(self, results, kind, verbs):
        """The pod `web` has to end up running with no resize open, and no other pod may be left Pending."""
        remedy = next(each for result in results for each in result.remedies if each.kind == kind)
        assert [each.verb for each in remedy.actions if each.verb != "wait"] == verbs
        started = self.cluster.request("GET", self.path)
        environment = os.environ | {"KUBECONFIG": str(self.cluster.kubeconfig())}
        for action in remedy.actions:
            done = subprocess.run(
                action.command, shell=True, env=environment, capture_output=True, timeout=90
            )
            assert done.returncode == 0, (action.command, done.stderr)
        self.in_phase("web", "Running")
        if "resize" in verbs:
            self.settled("web")
        eventually(lambda: all(each["status"]["phase"] == "Running" for each in self.all()))
        self.check_budgets(started)
        for action in (each for each in remedy.actions if each.verb == "evict"):
            eventually(
                lambda node=action.node: any(each["spec"].get("nodeName") == node for each in self.all())
            )

    def check_budgets(self, started):
        """Go through every change to the pods since that list. No budget may ever have lacked two pods."""
        version = started["metadata"]["resourceVersion"]
        watch = f"{self.path}?watch=true&resourceVersion={version}&timeoutSeconds=1"
        events = [json.loads(line) for line in self.cluster.kubectl("get", "--raw", watch).splitlines()]
        assert events
        pods = {each["metadata"]["uid"]: each for each in started["items"]}
        for event in events:
            pods[event["object"]["metadata"]["uid"]] = event["object"]
            if event["type"] == "DELETED":
                del pods[event["object"]["metadata"]["uid"]]
            healthy = Counter(
                each["metadata"].get("labels", {}).get("app") for each in pods.values() if is_healthy(each)
            )
            assert all(healthy[app] >= replicas - 1 for app, replicas in self.replicas.items()), healthy

    def cpu(self):
        return self.get("web")["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"]


def size(case):
    case.pod("web", "1")
    case.pod("other", "2")
    case.carry_out(case.resize_remedies(cpu=3), "size", ["resize"])
    assert case.cpu() == "2"


def shrink(case):
    case.pod("web", "1")
    case.pod("other", "2")
    case.carry_out(case.resize_remedies(cpu=3), "shrink", ["resize", "resize"])
    assert case.cpu() == "3"


def wait(case):
    case.pod("web", "1")
    case.pod("other", "3")
    # The resize must still be in progress when the cluster is read, even on a busy machine.
    case.annotate("other", {"resize-delay": "25s"})
    case.resize("other", requests={"cpu": "1"})
    case.with_condition("other", "PodResizeInProgress")
    case.carry_out(case.resize_remedies(cpu=3), "wait", ["resize"])
    assert case.cpu() == "3"


def split(case):
    case.pod("web", "3", "1Gi")
    case.pod("other", "1", "6Gi")
    case.resize("other", requests={"cpu": "3", "memory": "1Gi"})
    case.with_condition("other", "PodResizePending", "Deferred")
    case.carry_out(case.resize_remedies(cpu=1, memory="6Gi"), "split", ["resize", "resize"])
    case.settled("other")


def revert(case):
    case.pod("web", "1")
    case.pod("other", "3")
    case.resize("web", requests={"cpu": "5"})
    case.with_condition("web", "PodResizePending", "Infeasible")
    case.carry_out(kubeallot.status(case.dump()).nodes[0].resizes, "revert", ["resize"])
    assert case.cpu() == "1"


def remove(case):
    case.pod("web", "1")
    case.workload("deployments", "api", 3, "1")
    case.carry_out(case.resize_remedies(cpu=3), "remove", ["resize", "evict", "evict"])
    assert case.cpu() == "3"


def move(case):
    case.workload("statefulsets", "db", 1, "2")
    case.pod("web", "3")
    results = kubeallot.fit(case.dump(), "web", namespace=case.namespace)
    case.carry_out(results, "move", ["cordon", "evict", "uncordon"])


def create(case):
    case.workload("deployments", "api", 1, "2")
    file = case.folder / "web.json"
    file.write_text(json.dumps(case.manifest("web", "3")))
    results = answer(case.dump(), kubeallot.load(file).snapshot, file=str(file)).results
    case.carry_out(results, "move", ["cordon", "evict", "uncordon", "create"])


def pending(case):
    case.pod("web", "5")
    case.carry_out(kubeallot.fit(case.dump(), "web", namespace=case.namespace), "size", ["resize"])
    assert case.cpu() == "4"


def uncordon(case):
    case.cluster.kubectl("cordon", f"{case.pool}-a-0")
    case.pod("web", "3")
    case.carry_out(kubeallot.fit(case.dump(), "web", namespace=case.namespace), "uncordon", ["uncordon"])


CASES = (size, shrink, wait, split, revert, remove, move, create, pending, uncordon)


def groups(pool):
    shared = {"count": 1, "version": "1.34"}
    return [
        {
            "name": f"{pool}-a",
            "labels": {"pool": pool, "home": "yes"},
            "machine": {"cpus": 4, "memory": "8Gi"},
        }
        | shared,
        {"name": f"{pool}-b", "labels": {"pool": pool}, "machine": {"cpus": 2, "memory": "2Gi"}} | shared,
    ]


@pytest.fixture(scope="module")
def outcomes(start_cluster, tmp_path_factory):
    cluster, folder = (
        start_cluster(scheduler=True, controller_manager=True),
        tmp_path_factory.mktemp("remedies"),
    )
    nodes = [group for case in CASES for group in groups(case.__name__)]
    with FleetProcess(folder, nodes, "--kubeconfig", cluster.kubeconfig()) as fleet:
        fleet.start()
        with ThreadPoolExecutor(len(CASES)) as threads:
            return {case: threads.submit(case, Case(cluster, case.__name__, folder)) for case in CASES}


def test_the_printed_commands_let_the_request_through(outcomes):
    assert {
        case.__name__: repr(error) for case, each in outcomes.items() if (error := each.exception())
    } == {}
