"""The fixtures as another project's tests use them."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.real_cluster import need_programs

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
(PLUGIN,) = PROJECT["entry-points"]["pytest11"].values()

USES_THE_CLUSTER = """
import pathlib, subprocess, pytest

def test_a_deployment_rolls_out(kubeallot_cluster):
    pathlib.Path("kubeconfig-path").write_text(str(kubeallot_cluster.kubeconfig))
    assert kubeallot_cluster.kubectl("get", "nodes", "-o", "name") == "node/mine\\n"
    kubeallot_cluster.kubectl("create", "deployment", "web", "--image=web", "--replicas=2")
    command = ["kubectl", "rollout", "status", "deploy/web", "--timeout=120s"]
    subprocess.run(command, env=kubeallot_cluster.env, check=True)
    with pytest.raises(RuntimeError, match="NotFound"):
        kubeallot_cluster.kubectl("get", "pod/none")
"""


def run_pytest(folder, tests):
    (folder / "test_it.py").write_text(tests)
    command = [sys.executable, "-m", "pytest", "-q", "-p", PLUGIN]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_cluster_runs_the_nodes_of_the_configured_file_and_is_removed_afterwards(tmp_path):
    need_programs()
    (tmp_path / "pytest.ini").write_text("[pytest]\nkubeallot_fleet = nodes.yaml\n")
    (tmp_path / "nodes.yaml").write_text("nodes: [{name: mine, machine: {cpus: 4, memory: 8Gi}}]")
    run = run_pytest(tmp_path, USES_THE_CLUSTER)
    assert run.returncode == 0, run.stdout
    assert not Path((tmp_path / "kubeconfig-path").read_text()).parent.exists()


def test_a_faulty_fleet_fails_with_its_own_message(tmp_path):
    run = run_pytest(tmp_path, "def test_it(kubeallot_start_cluster): kubeallot_start_cluster({'nodse': []})")
    assert run.returncode == 1 and "did you mean nodes?" in run.stdout


def test_a_project_that_does_not_use_it_imports_nothing_else(tmp_path):
    tests = f"""
import sys
def test_it():
    loaded = {{name for name in sys.modules if name.startswith(("kubeallot", "msgspec", "aiohttp"))}}
    assert loaded == {{"kubeallot", "{PLUGIN}"}}
"""
    run = run_pytest(tmp_path, tests)
    assert run.returncode == 0, run.stdout
