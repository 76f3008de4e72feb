"""A real kubelet's view of `checkpoint verify` and `repair`. docs/checkpoints.md has these results."""

import json

import pytest

from tests.lab.running import KUBEALLOT, in_lab

pytestmark = pytest.mark.lab

CORRUPT, CUT_OFF, TRAILING = "checkpoint is corrupted", "unexpected end of JSON", "after top-level value"
OTHER_CPUS, OTHER_MEMORY = "doesn't match with CPUs in state", "expected machine state is different"
OTHER_POLICY = "differs from state checkpoint policy"
# The kubelet's complaint, and the pods whose pins cannot be kept.
REFUSED = {
    "allocated-trailing-bytes": (TRAILING, set()),
    "allocated-empty": (CUT_OFF, set()),
    "allocated-cut-off": (CUT_OFF, set()),
    "actuated-empty": (CUT_OFF, set()),
    "cpu-trailing-bytes": (TRAILING, set()),
    "cpu-wrong-checksum": (CORRUPT, set()),
    "cpu-inconsistent-edit": (CORRUPT, set()),
    "cpu-cut-off": (CUT_OFF, set()),
    "cpu-empty": (CUT_OFF, {"db", "cache"}),
    "cpu-policy-changed": (OTHER_POLICY, {"db", "cache"}),
    "strict-reservation-on": ("some of strictly reserved cpus", set()),
    "pinned-cpu-reserved": ("not all reserved cpus", {"cache"}),
    "cpus-added": (OTHER_CPUS, set()),
    "shared-cpus-offline": (OTHER_CPUS, set()),
    "pinned-cpus-offline": (OTHER_CPUS, {"cache"}),
    "memory-wrong-checksum": (CORRUPT, set()),
    "memory-cut-off": (CUT_OFF, set()),
    "memory-total-moved": (OTHER_MEMORY, set()),
    "memory-policy-changed": (OTHER_POLICY, {"db", "cache"}),
    "memory-figures-astray": (OTHER_MEMORY, set()),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("repair")
    in_lab("repair.py", "--out", out, "--kubeallot", KUBEALLOT)
    return {path.stem: json.loads(path.read_text()) for path in out.glob("*.json")}


def changed(result):
    """The pods whose containers differ in pins, size or start time."""
    before, after = result["before"], result["after"]
    return {name for name in before if before[name]["containers"] != after[name].get("containers")}


def assert_repaired(result, lost):
    assert (result["repair"]["status"], result["verifyAfter"]["status"], result["refusalAfter"]) == (
        0,
        0,
        None,
    )
    assert {loss["pod"] for file in result["repair"]["output"]["files"] for loss in file["lost"]} == lost
    assert result["before"] and changed(result) <= lost
    assert {pod["phase"] for pod in result["after"].values()} == {"Running"}
    assert len(result["backups"]) == 1


@pytest.mark.parametrize("case", REFUSED)
def test_the_kubelet_fails_before_the_repair_and_starts_after_it(results, case):
    complaint, lost = REFUSED[case]
    result = results[case]
    verified = result["verify"]["output"]
    assert verified["verdict"] == "WontStart" and complaint in result["refusal"]
    foretold = [each.get("kubeletMessage") for file in verified["files"] for each in file["findings"]]
    assert (foretold[0] or "") in result["refusal"].replace('\\"', '"')
    assert_repaired(result, lost)


def test_devices_are_kept(results):
    assert results["devices-cut-off"]["before"]["db"]["containers"]["app"]["deviceNodes"]
    assert_repaired(results["devices-cut-off"], set())


@pytest.mark.parametrize(
    ("case", "harmed"),
    [
        ("memory-churn", set()),
        ("engine-files", set()),
        ("engine-files-with-pods", set()),
        ("pins-deleted", {"db", "cache"}),
        ("allocated-deleted", {"web"}),
    ],
)
def test_the_kubelet_starts_where_verify_says_so(results, case, harmed):
    result = results[case]
    assert (result["verify"]["status"], result["refusal"], changed(result)) == (0, None, harmed)
    assert "a running kubelet uses its folder" in result["underRunningKubelet"]["output"]
