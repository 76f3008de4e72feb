"""Runs the command line on inputs that once got a wrong answer, or none. They are in tests/faults."""

import shlex
import shutil
from pathlib import Path

import pytest

from tests.command_line import kubeallot

FAULTS = Path(__file__).parents[1] / "faults"
SHOP = Path(__file__).parents[2] / "examples/shop"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in a copy of a fault's folder."""

    def run(folder, command, *more):
        if not (tmp_path / folder).exists():
            shutil.copytree(FAULTS / folder, tmp_path / folder)
        monkeypatch.chdir(tmp_path / folder)
        return kubeallot(*(SHOP if word == "SHOP" else word for word in shlex.split(command)), *more)

    return run


def prose(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("folder", "command", "cause"),
    [
        ("truncated-yaml", "resize a -n a --cpu 2 -f cut.yaml", "cut.yaml: the list is cut short"),
        ("csv-three-decimals", "plan accepted.csv -f SHOP", '"1.125" can be read in two ways'),
        ("csv-dropped-row", "plan sizes.csv -f SHOP", "sizes.csv: line 3:"),
        ("misspelt-fields", "fit pod.yaml -f SHOP", "ressources: unknown field (did you mean resources?)"),
        ("misspelt-fields", "plan vpa.yaml -f SHOP", "(did you mean controlledValues?)"),
        ("misspelt-fields", "replay scenario.json", "request: unknown field (did you mean requests?)"),
    ],
)
def test_bad_input_is_refused_with_its_cause(run, folder, command, cause):
    done = run(folder, command)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


@pytest.mark.parametrize(
    ("folder", "command", "verdict"),
    [
        ("truncated-yaml", "resize a -n a --cpu 2 -f whole.yaml", "Deferred"),
        ("krr-csv", "plan unset-limit.csv -f SHOP", "Refused"),
        ("drop-in", "resize web --cpu 2 -f cluster.yaml", "Accepted"),
        ("drop-in", "resize web --cpu 2 -f cluster.yaml --node-files kubelet", "Infeasible"),
        ("config-names", "resize web --cpu 2 -f cluster.yaml --node-files node", "Infeasible"),
        ("lscpu-mixed-arm-cores", "fit pod.yaml -f cluster", "Admitted"),
    ],
)
def test_verdicts(run, folder, command, verdict):
    assert run(folder, command, "-o", "json").result["verdict"] == verdict


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        ("namespace,workload,cpu\nshop,sts/web,1200m\nshop sts/search 2\n", "Line 3 of"),
        ("shop,sts/search,2\nnamespace,workload,cpu\nshop,sts/web,1200m\n", "Line 1 of"),
        ("namespace,workload,cpu,memroy\nshop,sts/web,1200m,2Gi\n", "Did you mean memory?"),
        ("namespace,workload,cpu,containr\nshop,sts/web,1200m,app\n", "Did you mean container?"),
    ],
)
def test_a_row_or_a_column_that_is_not_read_is_named(tmp_path, table, warning):
    (tmp_path / "sizes.csv").write_text(table)
    done = kubeallot("plan", tmp_path / "sizes.csv", "-f", SHOP)
    assert warning in prose(done.out + done.err)


def test_krrs_csv_names_a_workload_only_in_its_first_row(run):
    table = prose(run("krr-csv", "plan krr.csv -f cluster").out)
    assert "app cpu 500m -> 10m" in table
    assert "proxy cpu 100m -> 1200m" in table


@pytest.mark.parametrize(
    ("file", "warning"), [("huge.json", '"1e999" is not a quantity'), ("joining.json", "Node o ")]
)
def test_one_odd_object_leaves_the_rest_answered(run, file, warning):
    done = run("one-odd-object", f"status -f {file}")
    assert done.status == 0
    assert warning in done.err
    assert "n 1.35 500m/4 3500m" in prose(done.out)


@pytest.mark.parametrize("bundle", ["support-bundle", "must-gather"])
def test_a_bundle_gives_its_node_and_its_pod(run, bundle):
    done = run("bundle-layouts", f"status -f {bundle}")
    assert (done.status, done.err) == (0, "")
    assert "n1 1.34 1/7 6 1Gi/31Gi 30Gi 1/110" in prose(done.out)


def test_a_drop_in_with_one_eviction_threshold_keeps_the_default_ones(run):
    assert run("dropin-eviction", "collect snap/nodes/n1 --this-node --host-root host").status == 0
    assert run("dropin-eviction", "fit pod.yaml -f snap -o json").result["verdict"] == "Admitted"


def test_a_selector_that_would_take_gigabytes_is_refused_for_its_cost(run):
    result = run("cel-memory", "fit pod.json -f dump.json -o json").result
    assert result["verdict"] == "Rejected"
    assert "actual cost limit exceeded" in result["message"]


def test_a_patch_that_copies_too_much_is_refused(run):
    patch = (FAULTS / "patch-copy/patch.json").read_text()
    result = run("patch-copy", "resize web-0 -n shop -f SHOP -o json --patch", patch).result
    assert result["verdict"] == "Refused"


def test_ten_nodes_with_sixteen_numa_nodes_are_all_answered(run):
    results = run("numa16-slow", "fit pod.json -f c.json --node-files hw -o json").json["results"]
    assert [each["reason"] for each in results] == ["TopologyAffinityError"] * 10


def test_a_refused_configuration_changes_no_checkpoint(run):
    done = run("repair-bad-reservation", "checkpoint repair kubelet --write -o json")
    assert done.status == 1
    assert "ConfigurationRefused" in done.out
    before = {path.name: path.read_bytes() for path in (FAULTS / "repair-bad-reservation/kubelet").iterdir()}
    assert {path.name: path.read_bytes() for path in Path("kubelet").iterdir()} == before


def test_a_repair_restores_a_running_pods_gpu(run):
    assert (
        run("repair-drops-device-entry", "checkpoint repair folder -f folder/pods.yaml --write").status == 0
    )
    assert run("repair-drops-device-entry", "checkpoint verify folder -f folder/pods.yaml").status == 0
    repaired = Path("folder/device-plugins/kubelet_internal_checkpoint").read_text()
    assert '"PodDeviceEntries":[{"PodUID"' in repaired
    assert '"Checksum":48591792' in repaired


def test_a_pasted_checkpoint_is_judged_without_its_prompts(run):
    done = run("pasted-checkpoint", "checkpoint verify pasted.txt")
    assert done.status == 0
    assert "shell prompts" in prose(done.out)


def test_a_lost_cpu_may_come_from_a_kubelet_that_was_killed_between_two_writes(run):
    done = run("lost-cpu-cause", "checkpoint verify kubelet")
    assert done.status == 1
    assert "killed between two writes" in prose(done.out)
