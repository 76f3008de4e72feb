"""A manifest's strategy is merged into the stored one as the real kubectl and API server do it."""

import json

import pytest

from kubeallot import ClusterState, rollout, to_plain
from kubeallot.api.codec import from_plain
from kubeallot.api.workload import Strategy
from kubeallot.inputs.manifests import read_manifest
from kubeallot.simulation.apply_workloads import apply_workload
from tests.controllers.manifests import cluster as loaded
from tests.controllers.manifests import deployment, node, placed, workload


def rolling(**fields):
    return {"rollingUpdate": fields}


BOTH = rolling(maxSurge=0, maxUnavailable=2)
# The kind, the strategy that is applied first, what somebody else then patches in, and the one applied next.
CASES = [
    ("Deployment", None, BOTH, rolling(maxUnavailable=1)),
    ("Deployment", BOTH, None, rolling(maxUnavailable=1)),
    ("Deployment", None, BOTH, {"type": "RollingUpdate"}),
    ("Deployment", None, BOTH, {"type": "Recreate"}),
    ("Deployment", None, BOTH, {}),
    ("Deployment", BOTH, None, {}),
    ("Deployment", BOTH, None, None),
    ("Deployment", None, {"type": "Recreate", "rollingUpdate": None}, rolling(maxSurge=3)),
    ("DaemonSet", None, rolling(maxUnavailable=3), {"type": "RollingUpdate"}),
    ("DaemonSet", None, {"type": "OnDelete"}, rolling(maxUnavailable=3)),
    ("StatefulSet", None, rolling(partition=2), {"type": "RollingUpdate"}),
    ("StatefulSet", None, rolling(partition=2), rolling(partition=0)),
    ("StatefulSet", rolling(partition=2), None, {"type": "RollingUpdate"}),
    ("StatefulSet", None, None, {"type": "OnDelete", "rollingUpdate": None}),
]
DEFAULTS = {
    "Deployment": {"maxSurge": "25%", "maxUnavailable": "25%"},
    "DaemonSet": {"maxSurge": 0, "maxUnavailable": 1},
    "StatefulSet": {"partition": 0},
}


def key_of(kind):
    return "strategy" if kind == "Deployment" else "updateStrategy"


def in_force(kind, strategy):
    plain = to_plain(strategy or Strategy())
    name = plain.get("type", "RollingUpdate")
    return name, DEFAULTS[kind] | plain.get("rollingUpdate", {}) if name == "RollingUpdate" else None


def test_the_merged_strategy_is_the_real_one(cluster):
    namespace = cluster.new_namespace()

    def applied(column):
        items = [
            workload(
                case[0], f"case-{number}", **({} if case[column] is None else {key_of(case[0]): case[column]})
            )
            for number, case in enumerate(CASES)
        ]
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        reply = cluster.kubectl("apply", "--validate=false", "-n", namespace, "-ojson", "-f-", stdin=listed)
        return items, json.loads(reply)["items"]

    applied(1)
    before = [
        cluster.request(
            "PATCH",
            f"/apis/apps/v1/namespaces/{namespace}/{kind.lower()}s/case-{number}",
            {"spec": {key_of(kind): patch or {}}},
            "application/merge-patch+json",
        )
        for number, (kind, _, patch, _) in enumerate(CASES)
    ]
    state = ClusterState(loaded(node("a"), before))
    for case, manifest, real in zip(CASES, *applied(3), strict=True):
        manifest["metadata"]["namespace"] = namespace
        result = apply_workload(state, read_manifest((), [manifest]).workloads[0])
        settings, kind = result.workload.settings, case[0]
        ours = in_force(kind, settings.strategy or settings.update_strategy)
        assert result.refusal is None, case
        assert ours == in_force(kind, from_plain(real["spec"][key_of(kind)], Strategy)), case
    with pytest.raises(AssertionError, match="only allowed for updateStrategy 'RollingUpdate'"):
        on_delete = workload("StatefulSet", "case-10", updateStrategy={"type": "OnDelete"})
        cluster.kubectl("apply", "--validate=false", "-n", namespace, "-f-", stdin=json.dumps(on_delete))


def test_a_stored_max_surge_of_zero_lets_a_rollout_complete_on_a_full_node():
    given = loaded(node("a"), placed(deployment("web", 1, "3", surge=0, unavailable=1), "a"))
    assert rollout(given, deployment("web", 1, "3", "app:2", unavailable=1)).verdict == "Completes"
    refused = rollout(given, deployment("web", 1, "3", "app:2", unavailable=0)).results[0]
    assert "may not be 0 when `maxSurge` is 0" in refused.message


def test_a_change_to_on_delete_says_what_kubectl_needs():
    given = loaded(
        node("a"), placed(workload("StatefulSet", "db", 1, updateStrategy=rolling(partition=0)), "a")
    )
    (result,) = rollout(given, workload("StatefulSet", "db", 1, updateStrategy={"type": "OnDelete"})).results
    assert not result.reason and "rollingUpdate: null" in " ".join(result.assumptions)
