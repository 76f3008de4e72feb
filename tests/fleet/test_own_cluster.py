"""`--start-cluster`, with the real scheduler and controllers."""

import json
import os
import shlex
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from kubeallot.fleet.control_plane import INSTALL_COMMAND
from kubeallot.inputs.formats.documents import read_document
from tests.command_line import kubeallot
from tests.fleet.running import SMALL, FleetProcess, container, pins
from tests.real_cluster import eventually, need_programs

EXAMPLES = Path(__file__).parents[2] / "examples"
# An extended resource that no node lists, and that a DeviceClass serves.
SERVED = "example.com/decoder"


def deployment(name, replicas, app, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [app], **spec}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def fpga_objects():
    def dra(kind, spec):
        return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": "fpga"}, "spec": spec}

    selector = "device.driver == 'fpga.example.com' && device.attributes['fpga.example.com'].numaNode == 1"
    request = {"name": "fpga", "exactly": {"deviceClassName": "fpga"}}
    claims = [{"name": "fpga", "resourceClaimTemplateName": "fpga"}]
    on_first_numa_node = {"cel": {"expression": selector.replace("== 1", "== 0")}}
    served = dra("DeviceClass", {"selectors": [on_first_numa_node], "extendedResourceName": SERVED})
    return [
        dra("DeviceClass", {"selectors": [{"cel": {"expression": selector}}]}),
        served | {"metadata": {"name": "served"}},
        deployment("decode", 2, container() | {"resources": {"limits": {SERVED: "1"}}}),
        dra("ResourceClaimTemplate", {"spec": {"devices": {"requests": [request]}}}),
        deployment("encode", 2, container(), resourceClaims=claims),
    ]


def test_deployments_roll_out_on_a_cluster_that_ends_with_the_fleet(tmp_path):
    need_programs()
    with FleetProcess(
        tmp_path,
        read_document(str(EXAMPLES / "fleet.yaml"))["nodes"],
        "--start-cluster",
        "--feature-gates",
        "DRAExtendedResource=true",
    ) as fleet:
        fleet.start()
        _, assignment = shlex.split(eventually(lambda: fleet.output))
        kubeconfig = Path(assignment.removeprefix("KUBECONFIG="))
        assert stat.S_IMODE(kubeconfig.stat().st_mode) == 0o600

        def kubectl(*arguments, stdin=None):
            command = [
                "kubectl",
                f"--kubeconfig={kubeconfig}",
                f"--cache-dir={tmp_path / 'cache'}",
                *arguments,
            ]
            return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout

        def pods(app):
            return json.loads(kubectl("get", "pods", "-l", f"app={app}", "-o", "json"))["items"]

        train = deployment("train", 2, container("4", guaranteed=True, gpus=2))
        items = [deployment("web", 6, container()), train, *fpga_objects()]
        kubectl("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        kubectl("wait", "deployment", "--all", "--for=condition=Available", "--timeout=180s")
        assert [len(pins(pod)["app"]["numaNodes"]) for pod in pods("train")] == [1, 1]
        assert sorted(pod["spec"]["nodeName"] for pod in pods("encode")) == ["fpga-0", "fpga-1"]
        assert sorted(pod["spec"]["nodeName"] for pod in pods("decode")) == ["fpga-0", "fpga-1"]
        # The fleet's status updates must keep what the scheduler wrote.
        assert all(pod["status"]["extendedResourceClaimStatus"] for pod in pods("decode"))
        kubectl("set", "image", "deployment/web", "app=app:2")
        kubectl("rollout", "status", "deployment/web", "--timeout=180s")
        eventually(
            lambda: [pod["status"]["containerStatuses"][0]["image"] for pod in pods("web")] == ["app:2"] * 6
        )

        assert fleet.stop() == 0
        assert not kubeconfig.parent.exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_the_cluster_starts_leaves_no_credentials(tmp_path, monkeypatch, number):
    need_programs()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with FleetProcess(tmp_path, [{"name": "a", "machine": SMALL}], "--start-cluster") as fleet:
        # The fleet would inherit an ignored SIGHUP from a test run under nohup.
        earlier = signal.signal(signal.SIGHUP, signal.SIG_DFL)
        fleet.launch()
        signal.signal(signal.SIGHUP, earlier)
        (certificate,) = eventually(lambda: list(tmp_path.glob("kubeallot-*/apiserver.crt")))
        fleet.process.send_signal(number)
        assert fleet.process.wait(60) == 130
        assert not certificate.parent.exists()


def test_the_demo_shows_a_resize_deferred_and_then_through():
    need_programs()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", str(EXAMPLES / "fleet-demo.sh")]
    done = subprocess.run(
        command, env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    rows = [line.split()[2:] for line in done.stdout.splitlines() if line.startswith("web ")]
    assert rows == [["1", "1", "<none>"], ["3", "1", "Deferred"], ["3", "3", "<none>"]]


def test_missing_programs_give_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = kubeallot("fleet", EXAMPLES / "fleet.yaml", "--start-cluster")
    assert (done.status, INSTALL_COMMAND in done.err) == (2, True)
