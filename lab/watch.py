"""Plays node scenarios on real kubelets, through a real scheduler, with `kubeallot watch` looking on.

It prints how the predictions came out, with the watch's log and the differences that it saved.
"""

import argparse
import copy
import json
import re
import subprocess
import sys
import time
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import yaml
from controlplane import ControlPlane, wait_for
from kubelet import Kubelet
from record import Recorder
from runtime import ONCE

ROLE = Path(__file__).parents[1] / "deploy/rbac.yaml"
ACCOUNT = "system:serviceaccount:kubeallot:kubeallot-watch"
_SERIES = re.compile(r'^kubeallot_(?:unknown_)?predictions_total\{kind="(\w+)",(\w+)="(\w+)"\} (\S+)', re.M)


class Scheduled(Recorder):
    """It lets the scheduler bind each pod, and binds by hand one that the scheduler refuses."""

    def create(self, pod):
        pod, node = copy.deepcopy(pod), self.kubelet.name
        spec, name = pod["spec"], pod["metadata"]["name"]
        spec.update(dnsPolicy="Default", terminationGracePeriodSeconds=1)
        spec["nodeSelector"] = {"kubernetes.io/hostname": node}
        for container in spec["containers"]:
            container["image"] = "app:1"
        for container in spec.get("initContainers", []):
            container["image"] = "app:1" if container.get("restartPolicy") else f"{ONCE}:1"
        self.api("POST", f"{self.space}/pods", pod)
        wait_for(
            lambda: self.api("GET", f"{self.space}/pods/{name}")["status"]["conditions"], "the scheduler"
        )
        if not self.api("GET", f"{self.space}/pods/{name}")["spec"].get("nodeName"):
            # The pod is created again, since a binding by hand would pass for one of the scheduler's.
            time.sleep(1.5)
            self.api("DELETE", f"{self.space}/pods/{name}")
            spec["nodeName"] = node
            self.api("POST", f"{self.space}/pods", pod)


class Watch:
    """It has only the role of deploy/, which cannot read a kubelet's configuration."""

    def __init__(self, plane, kubeallot, name, *flags):
        self.folder = plane.folder / name
        self.folder.mkdir()
        config = json.loads(plane.kubeconfig.read_text())
        config["users"][0]["user"]["as"] = ACCOUNT
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        command = [kubeallot, "watch", "--kubeconfig=kubeconfig", "--save-differences=differences", *flags]
        with open(self.folder / "out", "w") as out, open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=out, stderr=log)
        wait_for(lambda: "Watching" in self.log, "the watch")

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def metrics(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(re.search(r"Serving (\S+)", self.log)[1]).read().decode()

    def finish(self):
        wait_for(lambda: "kubeallot_watch_open_checks 0" in self.metrics(), "the last checks")
        result = {"outcome": {}, "reason": {}}
        for kind, label, value, count in _SERIES.findall(self.metrics()):
            result[label].setdefault(kind, {})[value] = int(float(count))
        self.process.terminate()
        saved = sorted(self.folder.glob("differences/*/README.txt"))
        return result | {
            "status": self.process.wait(),
            "log": self.log,
            "findings": [json.loads(line) for line in (self.folder / "out").read_text().splitlines()],
            "differences": [path.read_text() for path in saved],
        }


def node_files(plane, kubelet):
    """Save the kubelet's configuration, and return the flag that names it."""
    folder = plane.folder / f"files-{kubelet.name}"
    folder.mkdir()
    (folder / "configz.json").write_text(kubelet.get("/configz"))
    return f"--node-files={kubelet.name}:{folder}"


def play(plane, kubelet, steps):
    recorder = Scheduled(plane, kubelet)
    return [recorder.play(step) for step in steps]


def all_at_once(work, *arguments):
    """Each call starts new threads, since the API server closes the connection of one that has been idle."""
    with ThreadPoolExecutor(len(arguments[0])) as pool:
        return list(pool.map(work, *arguments))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="+", type=Path)
    parser.add_argument("--kubeallot", required=True, help="the program to test")
    options = parser.parse_args()
    scenarios = [yaml.safe_load(path.read_text()) for path in options.scenarios]
    with ControlPlane() as plane, ExitStack() as stack:
        plane.start_scheduler()
        plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": "kubeallot"}})
        apply = ["kubectl", f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.folder}/cache", "apply"]
        subprocess.run([*apply, "-f", ROLE], check=True, stdout=sys.stderr)
        new = (Kubelet(plane, f"n-{uuid.uuid4().hex[:8]}", each["node"]) for each in scenarios)
        kubelets = all_at_once(stack.enter_context, list(new))
        flags = [node_files(plane, each) for each in kubelets]
        watches = {
            "shown": Watch(plane, options.kubeallot, "shown", *flags),
            "hidden": Watch(plane, options.kubeallot, "hidden"),
        }
        steps = all_at_once(lambda kubelet, each: play(plane, kubelet, each["steps"]), kubelets, scenarios)
        played = dict(zip((path.stem for path in options.scenarios), steps, strict=True))
        print(json.dumps({name: watch.finish() for name, watch in watches.items()} | {"steps": played}))


if __name__ == "__main__":
    main()
