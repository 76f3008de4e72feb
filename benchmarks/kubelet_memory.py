"""A program for the lab: prints the resident bytes of a real kubelet with ten pods, as JSON."""

import json
import re
import time
from pathlib import Path

from controlplane import ControlPlane
from kubelet import Kubelet
from record import Recorder

PODS = 10
SETTLING_SECONDS = 15
LSCPU = "# CPU,Core,Socket,Node,,L1d,L1i,L2,L3\n" + "".join(f"{n},{n},0,0,,{n},{n},{n},0\n" for n in range(8))
NODE = {
    "machine": {"lscpu": LSCPU, "numa": [{"memory": "32Gi", "hugepages": {}, "distances": [10]}]},
    "kubelet": {},
}

with ControlPlane() as plane, Kubelet(plane, "baseline", NODE) as kubelet:
    recorder = Recorder(plane, kubelet)
    container = {"name": "app", "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}}}
    for number in range(PODS):
        recorder.create({"metadata": {"name": f"pod-{number}"}, "spec": {"containers": [container]}})
    time.sleep(SETTLING_SECONDS)
    # The lab's process namespace holds no other kubelet.
    statuses = (path.read_text() for path in Path("/proc").glob("[0-9]*/status"))
    status = next(text for text in statuses if text.startswith("Name:\tkubelet\n"))
    print(
        json.dumps({key: int(size) * 1024 for key, size in re.findall(r"(VmRSS|RssAnon):\s*(\d+)", status)})
    )
