"""Runs kubeallot on the node of a real kubelet, first while that runs and then while it crash-loops.

It prints, as JSON, what `collect --this-node` saved and what `checkpoint repair --write` did each time.
"""

import argparse
import json
import shutil
import subprocess

from controlplane import ControlPlane, wait_for
from kubelet import Kubelet
from repair import READMISSION_SECONDS, Bench
from repair_cases import CPU, NODE, STEPS

KUBELET_DIR = "/var/lib/kubelet"
RESTART_SECONDS = 10  # kubeadm's RestartSec


class Operator:
    def __init__(self, bench, program):
        self.bench, self.kubelet, self._program = bench, bench.kubelet, program

    def run(self, *arguments):
        command = self.kubelet.beside(self._program, *arguments)
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return {"status": done.returncode, "out": done.stdout, "err": done.stderr}

    def collect(self, name):
        folder = self.bench.folder / name
        result = self.run("collect", folder, "--this-node")
        return result | {"files": {path.name: path.read_text() for path in folder.glob("*")}}

    def repair(self):
        before = self.kubelet.checkpoint(CPU)
        result = self.run("checkpoint", "repair", KUBELET_DIR, "--this-node", "--write")
        return result | {"changed": self.kubelet.checkpoint(CPU) != before}

    def damage(self):
        with open(self.kubelet.state / CPU, "a") as file:
            file.write("}")

    def wait_for_crash(self):
        crashes = self.kubelet.crashes()
        wait_for(lambda: self.kubelet.crashes() > crashes, "the kubelet to crash")


def experiment(operator):
    bench, kubelet = operator.bench, operator.kubelet
    for step in STEPS:
        bench.recorder.play(step)
    result = {"before": bench.observe(), "collectWhileRunning": operator.collect("running")}
    operator.damage()
    result["repairWhileRunning"] = operator.repair()

    kubelet.stop()
    # Without a process, the configuration can only be found where kubeadm keeps it.
    shutil.copy(kubelet.folder / "config.json", kubelet.state / "config.yaml")
    kubelet.start_as_service(RESTART_SECONDS)
    with kubelet.frozen_while_starting():
        result["repairDuringTry"] = operator.repair()
    operator.wait_for_crash()
    result["collectBetweenTries"] = operator.collect("crashing")
    operator.wait_for_crash()
    result["repairBetweenTries"] = operator.repair()
    kubelet.wait_until_ready()
    bench.recorder.wait(READMISSION_SECONDS)
    return result | {"after": bench.observe()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeallot", required=True, help="the absolute path of the program to try")
    program = parser.parse_args().kubeallot
    with ControlPlane() as plane, Kubelet(plane, "node-1", NODE) as kubelet:
        print(json.dumps(experiment(Operator(Bench(plane, kubelet, program), program)), indent=1))


if __name__ == "__main__":
    main()
