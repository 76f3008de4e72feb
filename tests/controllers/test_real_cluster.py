"""Plays every case here and with kubectl on a real control plane, and compares the verdicts.

All cases run side by side in one cluster, each in its own namespace and on its own pool of the fleet's nodes.
"""

import copy
import json
import subprocess
import time

import pytest

import kubeallot
from kubeallot.cli.main import main
from tests.controllers.cases import CASES, HIGH
from tests.fleet.running import PINNING, SMALL, FleetProcess
from tests.real_cluster import MERGE_PATCH, eventually

WORKLOADS = {"Deployment": "apps", "StatefulSet": "apps", "DaemonSet": "apps", "Job": "batch"}
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# kubectl retries an eviction every 5 seconds, and no case needs more than one retry.
DRAIN_SECONDS = 24


def in_case(name, manifests):
    """Put the manifests into the case's namespace, and keep their pods on its nodes."""
    for each in copy.deepcopy(manifests or []):
        each["metadata"]["namespace"] = name
        if spec := pod_spec(each):
            spec["nodeSelector"] = spec.get("nodeSelector", {}) | {"pool": name}
        yield each


def pod_spec(manifest):
    if manifest["kind"] in WORKLOADS:
        return manifest["spec"]["template"]["spec"]
    return manifest["spec"] if manifest["kind"] == "Pod" else None


class Comparison:
    def __init__(self, real):
        self.real = real
        self.command = [
            "kubectl",
            f"--kubeconfig={real.kubeconfig()}",
            f"--cache-dir={real.folder / 'cache'}",
        ]

    def apply(self, manifests):
        """The other objects go first, since a quota holds only once its controller has counted."""
        for has_pods in False, True:
            items = [each for each in manifests if bool(pod_spec(each)) == has_pods]
            text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
            subprocess.run(
                [*self.command, "apply", "--validate=false", "-f-"],
                input=text,
                text=True,
                capture_output=True,
            )
            eventually(self.quotas_are_counted)

    def listed(self, path):
        return self.real.request("GET", path)["items"]

    def quotas_are_counted(self):
        return all(
            each["status"].get("hard") == each["spec"]["hard"]
            for each in self.listed("/api/v1/resourcequotas")
        )

    def cordon(self, unschedulable):
        for name, case in CASES.items():
            for slot in set(case.nodes) - set(case.start_on):
                patch = {"spec": {"unschedulable": unschedulable}}
                self.real.request("PATCH", f"/api/v1/nodes/{name}-{slot}", patch, MERGE_PATCH)

    def workloads(self):
        for kind, group in WORKLOADS.items():
            yield from (each | {"kind": kind} for each in self.listed(f"/apis/{group}/v1/{kind.lower()}s"))

    def unfinished(self):
        """Return the namespace and name of each workload for which kubectl rollout status would wait."""
        pods = self.listed("/api/v1/pods")
        running = [
            pod["metadata"]
            for pod in pods
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        ]
        found = set()
        for each in self.workloads():
            namespace, name = each["metadata"]["namespace"], each["metadata"]["name"]
            count = sum((pod["namespace"], pod["labels"]["app"]) == (namespace, name) for pod in running)
            if not is_rolled_out(each, count):
                found.add((namespace, name))
        return found

    def refusing(self):
        """Return the cases of which a workload was not stored as it was applied."""
        stored = [json.loads(each["metadata"]["annotations"][LAST_APPLIED]) for each in self.workloads()]
        specs = {(each["metadata"]["namespace"], each["metadata"]["name"]): each["spec"] for each in stored}
        return {
            name
            for name, case in CASES.items()
            for each in in_case(name, case.apply)
            if pod_spec(each) and specs.get((name, each["metadata"]["name"])) != each["spec"]
        }

    def set_up(self):
        for name in CASES:
            self.real.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        eventually(
            lambda: (
                {each["metadata"]["namespace"] for each in self.listed("/api/v1/serviceaccounts")}
                >= CASES.keys()
            )
        )
        self.cordon(True)
        self.apply([HIGH, *(each for name, case in CASES.items() for each in in_case(name, case.setup))])
        # A workload named low runs on a node that is still cordoned.
        eventually(lambda: all(name == "low" for _, name in self.unfinished()), 180)
        self.cordon(False)
        eventually(lambda: not self.unfinished(), 180)
        eventually(
            lambda: (
                not any(
                    taint for node in self.listed("/api/v1/nodes") for taint in node["spec"].get("taints", ())
                )
            )
        )

    def play(self):
        drains = {
            name: subprocess.Popen(
                [*self.command, "drain", "--ignore-daemonsets", f"--timeout={DRAIN_SECONDS}s", *case.flags]
                + [f"{name}-{slot}" for slot in case.drain],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for name, case in CASES.items()
            if case.drain
        }
        self.apply([each for name, case in CASES.items() for each in in_case(name, case.apply)])
        blocked = {name for name, process in drains.items() if process.wait() != 0}
        # The cluster is taken to be at rest once the same workloads are unfinished for several seconds.
        before, unfinished = None, self.unfinished()
        while before != unfinished:
            time.sleep(4)
            before, unfinished = unfinished, self.unfinished()
        # A rollout's verdict is about the manifest's workloads, and not about those that they preempt.
        applied = {
            (name, each["metadata"]["name"])
            for name, case in CASES.items()
            for each in case.apply or case.setup
        }
        failed = {namespace for namespace, _ in unfinished & applied} | self.refusing()
        return {
            name: "Blocked"
            if name in blocked
            else (("Drained", "Stranded") if case.drain else ("Completes", "Stalls"))[name in failed]
            for name, case in CASES.items()
        }


def is_rolled_out(workload, running):
    spec, status = workload["spec"], workload["status"]
    if workload["kind"] == "Job":
        # The fleet's containers exit with 0 when they are stopped, so an evicted pod can count as a success.
        return running == min(
            spec["parallelism"], spec.get("completions", spec["parallelism"]) - status.get("succeeded", 0)
        )
    if status.get("observedGeneration") != workload["metadata"]["generation"]:
        return False
    if workload["kind"] == "DaemonSet":
        return (
            running
            == status.get("updatedNumberScheduled")
            == status.get("numberAvailable")
            == status["desiredNumberScheduled"]
        )
    partition = spec.get("updateStrategy", {}).get("rollingUpdate", {}).get("partition", 0)
    counts = running, status.get("replicas"), status.get("availableReplicas")
    return (
        set(counts) == {spec["replicas"]} and status.get("updatedReplicas", 0) >= spec["replicas"] - partition
    )


@pytest.fixture(scope="module")
def played(start_cluster, tmp_path_factory):
    """Return the cluster as it is read live and as it is saved, and then the real verdicts."""
    real, folder = (
        start_cluster(scheduler=True, controller_manager=True),
        tmp_path_factory.mktemp("rehearsals"),
    )
    groups = [
        {"name": f"{name}-{slot}", "version": "1.34", "labels": {"pool": name, "slot": slot}, "taints": []}
        | (PINNING if case.pinning else {"machine": SMALL})
        for name, case in CASES.items()
        for slot in case.nodes
    ]
    with FleetProcess(folder, groups, "--kubeconfig", real.kubeconfig()) as fleet:
        fleet.start()
        comparison = Comparison(real)
        comparison.set_up()
        assert main(["collect", str(folder / "snapshot"), "--kubeconfig", str(real.kubeconfig())]) == 0
        clusters = kubeallot.load(kubeconfig=str(real.kubeconfig())), kubeallot.load(folder / "snapshot")
        return clusters, comparison.play()


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_the_real_one(played, name):
    (clusters, real), case = played, CASES[name]
    assert real[name] == case.verdict
    for cluster in clusters:
        if case.drain:
            flags = {flag.removeprefix("--").replace("-", "_"): True for flag in case.flags}
            answer = kubeallot.drain(cluster, [f"{name}-{slot}" for slot in case.drain], **flags)
        else:
            answer = kubeallot.rollout(cluster, list(in_case(name, case.apply)))
        assert answer.verdict == real[name]
