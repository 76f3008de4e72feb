"""What `collect --this-node` saves of a kubelet's folder."""

import json
import shutil
from pathlib import Path

import pytest

from kubeallot.checkpoint.checksum import checksum_of_text
from kubeallot.checkpoint.states import KINDS, CpuState
from tests.checkpoint.node import SOUND
from tests.command_line import kubeallot
from tests.inputs.objects import write

SECRET_POD = {"spec": {"containers": [{"name": "app", "env": [{"name": "PASSWORD", "value": "hunter2"}]}]}}


@pytest.fixture
def kubelet_dir(tmp_path):
    """A real kubelet's files, on a machine with one CPU where no kubelet runs."""
    for name in ("cpu/online", "node/node0/cpulist"):
        write(tmp_path / "host/sys/devices/system" / name, "0\n")
    return shutil.copytree(SOUND, tmp_path / "host/var/lib/kubelet")


def collect(tmp_path):
    run = kubeallot("collect", tmp_path / "saved", "--this-node", "--host-root", tmp_path / "host")
    return run, {path.name: path.read_text() for path in tmp_path.glob("saved/*")}


def records(content):
    data = json.dumps(content)
    return {"data": data, "checksum": checksum_of_text(data)}


def test_known_formats_are_saved_as_they_are(tmp_path, kubelet_dir):
    _, saved = collect(tmp_path)
    for kind in KINDS:
        assert saved[Path(kind.file_name).name] == (kubelet_dir / kind.file_name).read_text()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("allocated_pods_state", records({"version": "v2", "podList": "hunter2"})),
        ("allocated_pods_state", records({"entries": {"uid": SECRET_POD}})),
        ("actuated_pods_state", records({"entries": {"uid": {"ContainerResources": {}, "Pod": SECRET_POD}}})),
        ("actuated_pods_state", records({}) | {"pods": [SECRET_POD]}),
        ("cpu_manager_state", json.loads((SOUND / CpuState.file_name).read_text()) | {"pods": [SECRET_POD]}),
    ],
)
def test_an_unknown_format_is_left_out(tmp_path, kubelet_dir, name, content):
    (kubelet_dir / name).write_text(json.dumps(content))
    run, saved = collect(tmp_path)
    assert run.status == 0 and f"{name} has a format that is unknown" in run.err
    assert name not in saved and "memory_manager_state" in saved
    assert "hunter2" not in json.dumps(saved) + run.err


def test_between_two_crashes_the_flags_come_from_kubeadm(tmp_path, kubelet_dir):
    write(kubelet_dir / "config.yaml", "maxPods: 50\n")
    write(kubelet_dir / "kubeadm-flags.env", 'KUBELET_KUBEADM_ARGS="--max-pods=7"\n')
    run, saved = collect(tmp_path)
    assert "maxPods: 7" in saved["config.yaml"] and "with only the flags in kubeadm-flags.env" in run.err


def test_hardware_without_cpus_is_not_saved(tmp_path, kubelet_dir):
    (tmp_path / "host/sys/devices/system/node/node0/cpulist").unlink()
    run, saved = collect(tmp_path)
    assert (run.status, saved) == (2, {}) and "no CPU is listed" in run.err
