"""Carries out `kubeallot plan` on a real kubelet, and prints each plan with the pods as they ended."""

import argparse
import json
import os
import subprocess
import uuid

from controlplane import ControlPlane
from kubelet import Kubelet
from record import Recorder

LSCPU = "# CPU,Core,Socket,Node,,L1d,L1i,L2,L3\n" + "".join(f"{n},{n},0,0,,{n},{n},{n},0\n" for n in range(4))
NODE = {
    "machine": {"lscpu": LSCPU, "numa": [{"memory": "4Gi"}]},
    "kubelet": {"evictionHard": {"memory.available": "0%"}},
}
SWAP = {"a": ("3 1Gi", "1 3Gi"), "b": ("1 3Gi", "3 1Gi")}
# Each pod's requests before, and as wanted. A pod whose name says so restarts for a change of memory.
CASES = {
    "swap": SWAP,
    "swap-already-sent": SWAP,
    "swap-by-script": SWAP,
    "mixed": {
        "grows": ("1 1Gi", "2 1Gi"),
        "restarts": ("2 1Gi", "500m 1G"),
        "waits": ("500m 1Gi", "3 1Gi"),
        "too-large": ("500m 1Gi", "9 1Gi"),
    },
}


def container(name, size):
    requests = dict(zip(("cpu", "memory"), size.split(), strict=True))
    policy = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}] * (name == "restarts")
    return {"name": "app", "resources": {"requests": requests}} | ({"resizePolicy": policy} if policy else {})


def play(plane, case, kubeallot):
    pods, name = CASES[case], f"n-{uuid.uuid4().hex[:8]}"
    table = plane.folder / f"{case}.csv"
    rows = (",".join((name, pod, *wanted.split())) for pod, (_, wanted) in pods.items())
    table.write_text("\n".join(["namespace,pod,cpu,memory", *rows]))
    with Kubelet(plane, name, NODE) as kubelet:
        recorder = Recorder(plane, kubelet)
        for pod, (size, _) in pods.items():
            recorder.create({"metadata": {"name": pod}, "spec": {"containers": [container(pod, size)]}})
        recorder.settle()
        for pod, (_, wanted) in pods.items() if case == "swap-already-sent" else ():
            recorder.resize({"pod": pod, "patch": {"spec": {"containers": [container(pod, wanted)]}}})
        before = recorder.settle()["pods"]
        flags = ["--script"] if case == "swap-by-script" else ["--apply", "--yes"]
        command = [kubeallot, "plan", table, f"--kubeconfig={plane.kubeconfig}", "-o", "json", *flags]
        plan = json.loads(subprocess.run(command, stdout=subprocess.PIPE, cwd=plane.folder).stdout)
        if "script" in plan:
            subprocess.run(["sh", "-c", plan["script"]], check=True, stdout=subprocess.DEVNULL)
        applied = recorder.settle()["pods"]
        for step in plan["steps"]:
            if not step["send"]:
                recorder.resize(step)
        return {"plan": plan, "before": before, "applied": applied, "allSent": recorder.settle()["pods"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeallot", required=True, help="the program to test")
    options = parser.parse_args()
    with ControlPlane() as plane:
        # kubectl keeps a cache, which should end with the run.
        os.environ["KUBECACHEDIR"] = str(plane.folder / "cache")
        print(json.dumps({case: play(plane, case, options.kubeallot) for case in CASES}))


if __name__ == "__main__":
    main()
