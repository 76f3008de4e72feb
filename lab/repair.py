"""Breaks a real kubelet's state, repairs it with kubeallot, and writes what the kubelet made of both."""

import argparse
import json
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from controlplane import ControlPlane
from kubelet import Kubelet, KubeletExitError
from record import Recorder
from repair_cases import CASES, NODE

CPUSET_CPUS, CPUSET_MEMS = 6, 7  # fields of the CRI's LinuxContainerResources
READMISSION_SECONDS = 4


class Bench:
    """One kubelet, with what its operator would have at hand."""

    def __init__(self, plane, kubelet, program):
        self.plane, self.kubelet, self._program = plane, kubelet, program
        self.recorder = Recorder(plane, kubelet)
        self.folder = kubelet.folder / "operator"
        (self.folder / "node").mkdir(parents=True)

    def kubeallot(self, *arguments):
        """The exit status, and the JSON printed or else the complaint."""
        run = subprocess.run([self._program, *arguments, "-o", "json"], capture_output=True, text=True)
        return run.returncode, json.loads(run.stdout) if run.stdout else run.stderr

    def checkpoint(self, *verb):
        node = self.plane.call("GET", f"/api/v1/nodes/{self.kubelet.name}")
        items = [node, *({"apiVersion": "v1", "kind": "Pod"} | pod for pod in self.recorder.pods())]
        cluster = self.folder / "cluster.json"
        cluster.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        (self.folder / "node/node.json").write_text(json.dumps(self.kubelet.node))
        inputs = "-f", cluster, "--node-files", self.folder / "node"
        status, output = self.kubeallot("checkpoint", *verb, self.kubelet.state, *inputs)
        return {"status": status, "output": output}

    def try_start(self):
        """None if the kubelet starts, else its reason."""
        try:
            self.kubelet.start()
        except KubeletExitError as exit_reason:
            self.kubelet.stop()
            return str(exit_reason)
        self.recorder.wait(READMISSION_SECONDS)
        return None

    def observe(self):
        """Each pod as the API server and the checkpoints have it, and as the runtime runs it."""
        pods = self.recorder.settle()["pods"]
        for name, pod in pods.items():
            for container, view in pod.get("containers", {}).items():
                running = self.kubelet.runtime.running(name, container) or {"resources": {}, "started": None}
                cpus, nodes = (running["resources"].get(f) or [b""] for f in (CPUSET_CPUS, CPUSET_MEMS))
                view["runtime"] = {"started": running["started"], "memoryNodes": nodes[0].decode()}
                if "cpus" in view:
                    view["runtime"]["cpus"] = cpus[0].decode()
        return pods


def experiment(bench, steps, damage):
    for step in steps:
        bench.recorder.play(step)
    result = {"before": bench.observe()}
    bench.kubelet.stop()
    damage(bench)
    result["verify"] = bench.checkpoint("verify")
    # A kubelet that starts on a wrong state overwrites it, which leaves nothing to repair.
    if result["verify"]["output"]["verdict"] != "StartsWithWrongState":
        result["refusal"] = bench.try_start()
        if result["refusal"] is None:
            return result | {"after": bench.observe(), "underRunningKubelet": under_running_kubelet(bench)}
    result["repair"] = bench.checkpoint("repair", "--write")
    result["verifyAfter"] = bench.checkpoint("verify")
    result["refusalAfter"] = bench.try_start()
    result["after"] = bench.observe()
    return result | {"backups": sorted(path.name for path in bench.kubelet.state.rglob("*.backup-*"))}


def under_running_kubelet(bench):
    with open(bench.kubelet.state / "memory_manager_state", "a") as file:
        file.write("}")
    return bench.checkpoint("repair", "--write")


def run(plane, name, options):
    with Kubelet(plane, f"n-{uuid.uuid4().hex[:8]}", NODE) as kubelet:
        result = experiment(Bench(plane, kubelet, options.kubeallot), *CASES[name])
        shutil.copy(kubelet.folder / "kubelet.log", options.out / f"{name}.log")
    (options.out / f"{name}.json").write_text(json.dumps(result, indent=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--kubeallot", default="kubeallot", help="the program to try")
    parser.add_argument("--jobs", type=int, default=3, help="kubelets at once")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    options.out.mkdir(parents=True, exist_ok=True)
    with ControlPlane() as plane, ThreadPoolExecutor(options.jobs) as pool:
        runs = {name: pool.submit(run, plane, name, options) for name in options.cases or CASES}
        for name, each in runs.items():
            print(name, f"FAILED: {each.exception()!r}" if each.exception() else "done", flush=True)
    return 1 if any(each.exception() for each in runs.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
