"""Feeds a view and its checker with watch events, on a clock that the test moves."""

import asyncio
import copy
import json
import time
from types import SimpleNamespace

import msgspec

from kubeallot.api.kinds import KINDS
from kubeallot.watch.checker import Checker
from kubeallot.watch.findings import Reporter
from kubeallot.watch.metrics import WatchCollector
from kubeallot.watch.sources import WATCHED
from kubeallot.watch.view import ClusterView, EngineSettings

UNSCHEDULABLE = "0/1 nodes are available: 1 Insufficient cpu. preemption: 0/1 nodes are available."


def node(name="n", cpu="4", **spec):
    amounts = {"cpu": cpu, "memory": "16Gi", "pods": "110"}
    status = {"capacity": amounts, "allocatable": amounts, "nodeInfo": {"kubeletVersion": "v1.35.0"}}
    return {"kind": "Node", "metadata": {"name": name}, "spec": spec, "status": status}


def pod(name, cpu="1", on="", *, guaranteed=False, **spec):
    sizes = {"cpu": cpu, "memory": "1Gi"}
    resources = {"requests": sizes, "limits": sizes} if guaranteed else {"requests": sizes}
    return {
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "uid": name, "generation": 1},
        "spec": {"nodeName": on, "containers": [{"name": "app", "resources": resources}], **spec},
        "status": {"phase": "Pending"},
    }


def running(plain):
    """The pod with the status that its kubelet writes once its present spec is in force."""
    resources = plain["spec"]["containers"][0]["resources"]
    container = {"name": "app", "state": {"running": {}}, "resources": resources}
    status = {
        "phase": "Running",
        "observedGeneration": plain["metadata"]["generation"],
        "containerStatuses": [container | {"allocatedResources": resources["requests"]}],
    }
    return plain | {"status": status}


def bound(plain, on):
    return plain | {"spec": plain["spec"] | {"nodeName": on}}


def resized(plain, cpu):
    plain = copy.deepcopy(plain)
    plain["spec"] = copy.deepcopy(plain["spec"])
    for sizes in plain["spec"]["containers"][0]["resources"].values():
        sizes["cpu"] = cpu
    plain["metadata"]["generation"] += 1
    return plain


def with_condition(plain, kind, reason, message, status="True", **fields):
    generation = plain["metadata"]["generation"]
    condition = {"type": kind, "status": status, "reason": reason, "message": message}
    conditions = [condition | {"observedGeneration": generation} | fields]
    return plain | {"status": plain["status"] | {"observedGeneration": generation, "conditions": conditions}}


def unschedulable(plain, message=UNSCHEDULABLE):
    return with_condition(plain, "PodScheduled", "Unschedulable", message, "False")


def rejected(plain, reason, message):
    return plain | {
        "status": {"phase": "Failed", "reason": reason, "message": f"Pod was rejected: {message}"}
    }


class Script:
    def __init__(self, *listed):
        self.now, self.differences, self._version = 0.0, [], 0
        self.view = ClusterView(EngineSettings(), "v1.35.0", WATCHED)
        self.checker = self.view.observer = Checker(
            self.view,
            lambda: self.now,
            lambda kind, _, difference: self.differences.append((kind, difference)),
        )
        for each in listed:
            self.view.changed(*self._event(each), is_watched=False)

    def _event(self, plain):
        self._version += 1
        plain = plain | {"metadata": plain["metadata"] | {"resourceVersion": str(self._version)}}
        return KINDS[plain["kind"]], msgspec.Raw(msgspec.json.encode(plain))

    def show(self, *objects):
        for each in objects:
            self.now += 0.01
            self.view.changed(*self._event(each))
        return self

    def delete(self, plain):
        self.now += 0.01
        self.view.deleted(*self._event(plain))
        return self

    def wait(self, seconds):
        self.now += seconds
        while self.checker.conclude_next():
            pass
        return self

    def counts(self, kind):
        """After a pause: `agreed`, `differed`, or the reason why a check is unknown, with their numbers."""
        self.wait(2)
        counted = (*self.checker.outcomes.items(), *self.checker.doubts.items())
        return {str(end): count for (each, end), count in counted if each == kind and end != "unknown"}


class Scans:
    def __init__(self, *listed, namespace=None):
        self.script, self._lines = Script(*listed), []
        self.reporter = Reporter(self._lines.append, namespace)

    def lines(self, now=None):
        self._lines.clear()
        asyncio.run(self.reporter.scan(self.script.view.cluster(), now or time.time()))
        return [(each["event"], each["pod"], each["cause"]) for each in map(json.loads, self._lines)]

    def families(self):
        parts = {"checker": self.script.checker, "view": self.script.view, "reporter": self.reporter}
        watcher = SimpleNamespace(client=SimpleNamespace(answers={}), health_problem="", **parts)
        return list(WatchCollector(watcher).collect())

    def metrics(self):
        samples = (each for family in self.families() for each in family.samples)
        return {(each.name, *each.labels.values()): each.value for each in samples}
