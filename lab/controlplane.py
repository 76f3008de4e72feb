"""A real etcd and kube-apiserver on loopback, with a minimal client."""

import http.client
import json
import ssl
import subprocess
import tempfile
import threading
import time
from pathlib import Path

PORT = 6443
TOKEN = "lab"
# No controllers run here, so the plugins that wait for one are off.
DISABLED_ADMISSION = "ServiceAccount,Priority,RuntimeClass,TaintNodesByCondition"


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def wait_for(check, what, seconds=90, interval=0.2):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if value := check():
                return value
        except (OSError, ApiError, KeyError):
            pass
        time.sleep(interval)
    raise TimeoutError(what)


def version_of(program):
    """The version that a Kubernetes binary reports, such as v1.34.3."""
    return subprocess.check_output([program, "--version"], text=True).split()[-1]


def fetch(port, path):
    """GET a path from a TLS server on loopback, as text."""
    connection = _connect(port)
    connection.request("GET", path)
    return connection.getresponse().read().decode()


def _connect(port):
    context = ssl._create_unverified_context()
    return http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=30)


class ControlPlane:
    def __init__(self, *apiserver_flags, disabled_admission=DISABLED_ADMISSION):
        self._folder = tempfile.TemporaryDirectory(prefix="lab-", dir="/dev/shm")
        self.folder = Path(self._folder.name)
        self.kubeconfig = self.folder / "kubeconfig"
        self._flags = (f"--disable-admission-plugins={disabled_admission}", *apiserver_flags)
        self._processes = []
        self._local = threading.local()

    def __enter__(self):
        key = self.folder / "sa.key"
        subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        (self.folder / "tokens").write_text(f"{TOKEN},lab,lab,system:masters\n")
        cluster = {"server": f"https://127.0.0.1:{PORT}", "insecure-skip-tls-verify": True}
        self.kubeconfig.write_text(
            json.dumps(
                {
                    "apiVersion": "v1",
                    "kind": "Config",
                    "current-context": "lab",
                    "clusters": [{"name": "lab", "cluster": cluster}],
                    "users": [{"name": "lab", "user": {"token": TOKEN}}],
                    "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
                }
            )
        )
        self.spawn(
            "etcd",
            f"--data-dir={self.folder}/etcd",
            "--listen-client-urls=http://127.0.0.1:2379",
            "--advertise-client-urls=http://127.0.0.1:2379",
            "--listen-peer-urls=http://127.0.0.1:2380",
        )
        self.spawn(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--cert-dir={self.folder}/certs",
            f"--secure-port={PORT}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",
            f"--token-auth-file={self.folder}/tokens",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://127.0.0.1",
            "--enable-priority-and-fairness=false",
            *self._flags,
        )
        wait_for(lambda: self.call("GET", "/api/v1/namespaces/default"), "kube-apiserver", 180)
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.kill()
            process.wait()
        self._folder.cleanup()

    def spawn(self, *command):
        """Start a program that lives as long as the control plane; its log lies in the folder."""
        with open(self.folder / f"{command[0]}.log", "ab") as log:
            self._processes.append(subprocess.Popen(command, stdout=log, stderr=log))
        return self._processes[-1]

    def start_scheduler(self, *flags):
        return self.spawn(
            "kube-scheduler",
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            *flags,
        )

    def call(self, method, path, body=None, content_type="application/json"):
        connection = getattr(self._local, "connection", None) or _connect(PORT)
        self._local.connection = None
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": content_type}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        text = response.read()
        self._local.connection = connection
        if response.status >= 400:
            message = json.loads(text)["message"] if text.startswith(b"{") else text.decode()
            raise ApiError(response.status, message)
        return json.loads(text)
