import contextlib
import stat

import pytest

from kubeallot.fleet.control_plane import INSTALL_COMMAND, ControlPlane, ControlPlaneError
from tests.real_cluster import need_programs


def test_only_the_user_can_reach_it(cluster):
    assert stat.S_IMODE(cluster.folder.stat().st_mode) == 0o700
    for secret in (cluster.kubeconfig(), cluster.folder / "tokens.csv", cluster.folder / "apiserver.key"):
        assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    assert (cluster.folder / "etcd-clients:0").is_socket()
    with contextlib.closing(cluster.connect()) as anonymous:
        anonymous.request("GET", "/api/v1/pods")
        assert anonymous.getresponse().status == 401
    assert "namespace/default" in cluster.kubectl("get", "namespaces", "-o", "name")


def test_missing_programs_give_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ControlPlaneError) as raised, ControlPlane(scheduler=True):
        pass
    assert "etcd, kube-apiserver, kube-scheduler" in str(raised.value)
    assert INSTALL_COMMAND in str(raised.value)


def test_a_failed_start_shows_the_log_and_leaves_nothing():
    need_programs()
    plane = ControlPlane("--no-such-flag")
    with pytest.raises(ControlPlaneError, match="unknown flag: --no-such-flag"), plane:
        pass
    assert not plane.processes
    assert not plane.folder.exists()
