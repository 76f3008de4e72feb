"""A real kubelet that believes in made-up hardware and runs its pods on the pretend runtime."""

import itertools
import json
import os
import shlex
import shutil
import signal
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

from controlplane import fetch, wait_for
from machine import write_machine
from runtime import DevicePlugin, Runtime
from wire import serve

CGROUPS = Path("/sys/fs/cgroup")  # cgroup v1; only empty groups are made, and removed at the end
READ_ONLY = ("/", "/dev", "/proc/sys")  # a kubelet deletes and rewrites files as root
BASE_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": "127.0.0.1",
    "healthzPort": 0,
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "failCgroupV1": False,  # From 1.35 on, a kubelet refuses cgroup v1 unless it is told otherwise.
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "resolvConf": "",
    "imageGCHighThresholdPercent": 100,
    "eventRecordQPS": 0,
    "nodeStatusUpdateFrequency": "2s",
    "cpuManagerReconcilePeriod": "500ms",
    "oomScoreAdj": 0,
    "volumePluginDir": "/var/lib/volume-plugins",
}
EXITED = "lab: the kubelet exited"
_ports = itertools.count(11000)


class KubeletExitError(RuntimeError):
    """The kubelet gave up while starting. The message is its reason."""


class Kubelet:
    def __init__(self, plane, name, node):
        self.plane, self.name, self.node = plane, name, node
        self.port = next(_ports)
        self.folder = plane.folder / f"k{self.port}"
        self.state = self.folder / "lib/kubelet"
        self.runtime = Runtime()
        self._cgroup = f"lab-{uuid.uuid4().hex[:8]}"
        self._process, self._plugins = None, []
        self._log, self._log_start = self.folder / "kubelet.log", 0

    def __enter__(self):
        self.state.mkdir(parents=True)
        (self.folder / "log").mkdir()
        self._mounts = {}
        self.configure(self.node)
        self._mounts.update({"/var/lib": self.folder / "lib", "/var/log": self.folder / "log"})
        self._make_cgroups()
        self._server = serve(self.folder / "cri.sock", self.runtime)
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self._server.stop(0)
        for hierarchy in CGROUPS.iterdir():
            for folder, _, _ in os.walk(hierarchy / self._cgroup, topdown=False):
                os.rmdir(folder)

    def configure(self, node):
        """Set the hardware and the configuration that the next start finds."""
        self.node = node
        machine = self.folder / "machine"
        shutil.rmtree(machine, ignore_errors=True)
        self._mounts.update(write_machine(machine, node["machine"]))
        own = {
            "port": self.port,
            "cgroupRoot": f"/{self._cgroup}",
            "containerRuntimeEndpoint": f"unix://{self.folder}/cri.sock",
        }
        (self.folder / "config.json").write_text(json.dumps(BASE_CONFIG | own | node.get("kubelet", {})))

    def _make_cgroups(self):
        for hierarchy in CGROUPS.iterdir():
            (hierarchy / self._cgroup / "kubepods").mkdir(parents=True, exist_ok=True)
        # The kernel refuses CPUs that the host lacks, so the kubelet writes its own to a plain file.
        root = CGROUPS / "cpuset" / self._cgroup
        for group in (root, root / "kubepods"):
            for name in ("cpuset.cpus", "cpuset.mems"):
                (group / name).write_text((group.parent / name).read_text())
            (group / "cgroup.clone_children").write_text("1")
        (self.folder / "cpuset.cpus").write_text("0\n")
        self._mounts[root / "kubepods/cpuset.cpus"] = self.folder / "cpuset.cpus"

    def _launch(self, script):
        """Run a shell script among the kubelet's mounts. {kubelet} stands for its command line."""
        mounts = ["mount -n --bind /proc/sys /proc/sys"]
        mounts += [shlex.join(["mount", "-n", "--bind", str(s), str(t)]) for t, s in self._mounts.items()]
        mounts += [f"mount -n -o remount,bind,ro {path}" for path in READ_ONLY]
        command = shlex.join(
            [
                "kubelet",
                f"--config={self.folder}/config.json",
                "--v=2",
                f"--kubeconfig={self.plane.kubeconfig}",
                f"--hostname-override={self.name}",
            ]
        )
        with open(self._log, "ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                ["unshare", "--mount", "sh", "-ec", "\n".join([*mounts, script.format(kubelet=command)])],
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def start(self):
        self._launch("exec {kubelet}")
        self.wait_until_ready()

    def start_as_service(self, restart_seconds):
        """Start it again whenever it exits, as systemd does. This does not wait for it to be ready."""
        self._launch(f"while :; do {{kubelet}} || :; echo {EXITED}; sleep {restart_seconds}; done")

    @contextmanager
    def frozen_while_starting(self):
        """Hold a kubelet still as soon as it has logged a line, before it has opened its sockets."""
        wait_for(self._recent_log, "the kubelet's first line", interval=0.005)
        os.killpg(self._process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self._process.pid, signal.SIGCONT)

    def beside(self, *command):
        """A command line that runs a program on the kubelet's node: among the same mounts and hardware."""
        return ["nsenter", f"--mount=/proc/{self._process.pid}/ns/mnt", *command]

    def crashes(self):
        """How often the kubelet has exited since `start_as_service`."""
        return self._recent_log().count(EXITED)

    def _recent_log(self):
        return self._log.read_bytes()[self._log_start :].decode(errors="replace")

    def wait_until_ready(self):
        wait_for(self._ready, "the kubelet to start")
        devices = self.node.get("devices", {})
        self._plugins = [DevicePlugin(self.state / "device-plugins", *pair) for pair in devices.items()]
        wait_for(
            lambda: all(self.status()["allocatable"][r] == str(len(d)) for r, d in devices.items()),
            "devices to be advertised",
        )

    def _ready(self):
        if self._process.poll() is not None:
            lines = self._recent_log().splitlines()
            raise KubeletExitError(next((line for line in lines if line.startswith("panic:")), lines[-1]))
        return (
            (self.state / "device-plugins/kubelet.sock").exists()
            and self.get("/healthz") == "ok"
            and any(c["type"] == "Ready" and c["status"] == "True" for c in self.status()["conditions"])
        )

    def stop(self):
        if self._process and self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        for plugin in self._plugins:
            plugin.stop()
        (self.state / "device-plugins/kubelet.sock").unlink(missing_ok=True)

    def status(self):
        return self.plane.call("GET", f"/api/v1/nodes/{self.name}")["status"]

    def get(self, path):
        return fetch(self.port, path)

    def checkpoint(self, name):
        path = self.state / name
        return path.read_text() if path.exists() else None
