"""Registration, ownership, shards, and what a node publishes, under the documented RBAC role."""

import json
import signal
import time
from pathlib import Path

import pytest

from tests.command_line import kubeallot
from tests.fleet.running import LEASES, PINNING, SMALL, condition, container, is_gone, pins
from tests.real_cluster import eventually

ROOT = Path(__file__).parents[2]
ROLE = ROOT / "examples" / "fleet-rbac.yaml"
USER = "fleet"
NODES = "/api/v1/nodes"
SLICES = "/apis/resource.k8s.io/v1/resourceslices"
TOPOLOGIES = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"
TOPOLOGY_DEFINITION = {
    "metadata": {
        "name": "noderesourcetopologies.topology.node.k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
    },
    "spec": {
        "group": "topology.node.k8s.io",
        "scope": "Cluster",
        "names": {"kind": "NodeResourceTopology", "plural": "noderesourcetopologies"},
        "versions": [
            {
                "name": "v1alpha2",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                },
            }
        ],
    },
}


@pytest.fixture(scope="module")
def plane(start_cluster):
    cluster = start_cluster(users=[USER, "nobody"])
    cluster.kubectl("apply", "-f", str(ROLE))
    cluster.kubectl("create", "clusterrolebinding", USER, "--clusterrole=kubeallot-fleet", f"--user={USER}")
    cluster.kubectl(
        "-n", "kube-node-lease", "create", "rolebinding", USER, "--role=kubeallot-fleet", f"--user={USER}"
    )
    cluster.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", TOPOLOGY_DEFINITION)
    eventually(
        lambda: cluster.request("GET", TOPOLOGIES, user=USER) and cluster.request("GET", LEASES, user=USER)
    )
    return cluster


@pytest.fixture
def new_fleet(new_fleet, plane):
    return lambda groups, *flags, **more: new_fleet(
        groups, *flags, **{"kubeconfig": plane.kubeconfig(USER)} | more
    )


def names(plane, path, fleet):
    listed = plane.request("GET", f"{path}?labelSelector=kubeallot.dev/fleet={fleet}")
    return sorted(each["metadata"]["name"] for each in listed["items"])


def test_the_docs_give_this_role():
    assert ROLE.read_text() in (ROOT / "docs" / "fleet.md").read_text()


def test_nodes_are_registered_tainted_kept_alive_and_cleaned_up(plane, new_fleet, pods):
    foreign = plane.request("POST", NODES, {"metadata": {"name": "real"}})
    stranger = pods.create("stranger", "real")
    groups = [
        {"name": "web", "count": 2, "labels": {"pool": "web"}, "machine": SMALL},
        {"name": "open", "taints": [], **PINNING, "resourceSlices": True},
    ]
    fleet = new_fleet(groups).start()
    node = plane.request("GET", f"{NODES}/web-1")
    assert node["spec"]["taints"] == [
        {"key": "kubeallot.dev/simulated", "value": "true", "effect": "NoSchedule"}
    ]
    assert node["metadata"]["labels"].items() >= {"pool": "web", "kubernetes.io/hostname": "web-1"}.items()
    assert node["status"]["allocatable"].items() >= {"cpu": "4", "memory": "16284Mi", "pods": "110"}.items()
    assert condition(node, "Ready")["status"] == "True"
    assert "taints" not in plane.request("GET", f"{NODES}/open")["spec"]
    lease = eventually(lambda: plane.request("GET", f"{LEASES}/web-1"))
    assert lease["metadata"]["ownerReferences"][0]["uid"] == node["metadata"]["uid"]

    silent = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    plane.request("PATCH", f"{NODES}/web-1/status", silent)
    eventually(lambda: condition(plane.request("GET", f"{NODES}/web-1"), "Ready")["status"] == "True")
    policy = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]
    pods.run("a", "web-0", container(resizePolicy=policy))
    for cpu in ("2", "3"):
        pods.resize("a", requests={"cpu": cpu})
        pods.settled("a")
        pods.event("a", "Killing")
    eventually(lambda: pods.event("a", "Killing")["count"] == 2)
    pods.delete("a")
    pods.wait_until_gone("a")
    eventually(
        lambda: plane.request("GET", f"{LEASES}/web-1")["spec"]["renewTime"] > lease["spec"]["renewTime"]
    )
    assert fleet.metric("kubeallot_fleet_api_requests_total", code="403") == 0

    refused = fleet.run_once("--cleanup")
    assert (refused.returncode, "already running" in refused.stderr) == (2, True)
    assert fleet.stop() == 0
    assert names(plane, NODES, "web") == names(plane, TOPOLOGIES, "web") == ["open", "web-0", "web-1"]
    assert fleet.run_once("--cleanup").stdout == "Removed 3 nodes of the fleet web.\n"
    assert [names(plane, path, "web") for path in (NODES, LEASES, SLICES, TOPOLOGIES)] == [[]] * 4
    assert (plane.request("GET", f"{NODES}/real"), pods.get("stranger")) == (foreign, stranger)


@pytest.mark.parametrize("labels", [{}, {"kubeallot.dev/fleet": "other"}])
def test_a_taken_name_is_refused_before_anything_is_made(plane, new_fleet, labels):
    taken = plane.request("POST", NODES, {"metadata": {"name": "taken-1", "labels": labels}})
    fleet = new_fleet([{"name": "taken", "count": 3, "machine": SMALL}])
    refused = fleet.run_once()
    assert (refused.returncode, "node name taken: taken-1" in refused.stderr) == (2, True)
    assert names(plane, NODES, "taken") == names(plane, LEASES, "taken") == []
    assert plane.request("DELETE", f"{NODES}/taken-1")["details"]["uid"] == taken["metadata"]["uid"]


def test_a_deleted_node_is_let_go_even_if_its_name_returns(plane, new_fleet, pods):
    fleet = new_fleet([{"name": "scaled", "count": 2, "machine": SMALL}]).start()
    plane.request("DELETE", f"{NODES}/scaled-0")
    successor = plane.request("POST", NODES, {"metadata": {"name": "scaled-0"}})
    eventually(lambda: fleet.metric("kubeallot_fleet_nodes") == 1)
    theirs = pods.create("theirs", "scaled-0")
    pods.run("ours", "scaled-1")
    assert (pods.get("theirs"), plane.request("GET", f"{NODES}/scaled-0")) == (theirs, successor)


def test_a_deleted_lease_is_made_again(plane, new_fleet):
    new_fleet([{"name": "leased", "machine": SMALL}]).start()
    first = eventually(lambda: plane.request("GET", f"{LEASES}/leased"))
    plane.request("DELETE", f"{LEASES}/leased")
    second = eventually(lambda: plane.request("GET", f"{LEASES}/leased"))
    assert second["metadata"]["ownerReferences"] == first["metadata"]["ownerReferences"]
    assert (second["spec"]["holderIdentity"], second["spec"]["leaseDurationSeconds"]) == ("leased", 40)


def test_without_rights_it_says_so(plane, new_fleet):
    refused = new_fleet(
        [{"name": "denied", "machine": SMALL}], kubeconfig=plane.kubeconfig("nobody")
    ).run_once()
    assert (refused.returncode, 'User "nobody" cannot get' in refused.stderr) == (2, True)


def test_shards_split_the_nodes_and_a_lease_guards_each(plane, new_fleet, pods):
    groups = [{"name": "split", "count": 5, "machine": SMALL}]
    shards = [new_fleet(groups, "--shard", f"{index}/2").launch() for index in range(2)]
    assert sorted(each.wait_until_ready().metric("kubeallot_fleet_nodes") for each in shards) == [2, 3]
    running = [pods.run(f"p{number}", f"split-{number}") for number in range(5)]
    assert len({pod["status"]["podIP"] for pod in running}) == 5
    assert sorted(each.metric("kubeallot_fleet_pods") for each in shards) == [2, 3]
    for overlapping in [new_fleet(groups, "--shard", shard).launch() for shard in ("1/2", "2/3")]:
        assert (overlapping.process.wait(120), "already running" in overlapping.log) == (2, True)
    assert [each.get("/healthz")[0] for each in shards] == [200, 200]


def test_a_frozen_process_loses_its_shard_and_writes_no_more(plane, new_fleet, pods):
    groups = [{"name": "frozen", "machine": SMALL}]
    first = new_fleet(groups).start()
    first.process.send_signal(signal.SIGSTOP)
    pods.create("a", "frozen")
    second = new_fleet(groups).start()
    assert "Waiting up to 15 s" in second.log
    running = pods.in_phase("a", "Running")
    first.process.send_signal(signal.SIGCONT)
    assert (first.process.wait(60), "was taken over by" in first.log) == (1, True)
    assert pods.get("a") == running
    assert not is_gone(plane, f"{LEASES}/kubeallot.frozen.0-of-1")


def test_an_edited_file_changes_its_nodes_and_slices(plane, new_fleet):
    def published():
        listed = plane.request("GET", f"{SLICES}?fieldSelector=spec.nodeName=edited")["items"]
        return [each["spec"] for each in listed]

    many = {"example.com/nic": [{"id": f"0000:3B:00.{number}", "numa": 0} for number in range(130)]}
    group = {"name": "edited", "machine": SMALL, "devices": many}
    fleet = new_fleet([group | {"resourceSlices": True}]).start()
    node = plane.request("GET", f"{NODES}/edited")
    assert "example.com/nic" not in node["status"]["capacity"]
    pool = {"name": "edited", "generation": 1, "resourceSliceCount": 2}
    assert [(each["driver"], each["pool"], len(each["devices"])) for each in published()] == [
        ("nic.example.com", pool, 128),
        ("nic.example.com", pool, 2),
    ]
    assert published()[0]["devices"][0] == {"name": "0000-3b-00-0", "attributes": {"numaNode": {"int": 0}}}
    fleet.stop()

    written = {
        "driver": "gpu.example.com",
        "devices": [{"name": "gpu", "capacity": {"memory": {"value": "80Gi"}}}],
    }
    new_fleet([group | {"resourceSlices": [written], "machine": {"cpus": 8, "memory": "16Gi"}}]).start()
    assert published() == [written | {"nodeName": "edited", "pool": pool | {"resourceSliceCount": 1}}]
    after = plane.request("GET", f"{NODES}/edited")
    assert after["metadata"]["uid"] == node["metadata"]["uid"]
    assert after["status"]["allocatable"].items() >= {"cpu": "8", "example.com/nic": "130"}.items()


def test_the_topology_object_follows_the_pins_after_its_delay(plane, new_fleet, pods):
    def available(zone):
        resources = plane.request("GET", f"{TOPOLOGIES}/numa")["zones"][zone]["resources"]
        return [each["available"] for each in resources]

    new_fleet([{"name": "numa", **PINNING, "topologyDelay": "2s"}]).start()
    report = eventually(lambda: plane.request("GET", f"{TOPOLOGIES}/numa"))
    assert {"name": "topologyManagerPolicy", "value": "single-numa-node"} in report["attributes"]
    assert report["zones"][0] == {
        "name": "node-0",
        "type": "Node",
        "costs": [{"name": "node-0", "value": 10}, {"name": "node-1", "value": 20}],
        "resources": [
            {"name": "cpu", "capacity": "4", "allocatable": "3", "available": "3"},
            {"name": "memory", "capacity": "16Gi", "allocatable": "16284Mi", "available": "16284Mi"},
            {"name": "example.com/gpu", "capacity": "1", "allocatable": "1", "available": "1"},
        ],
    }
    began = time.monotonic()
    pods.run("a", "numa", container("4", guaranteed=True, gpus=1), restartPolicy="Never")
    eventually(lambda: available(1) == ["0", "15Gi", "0"])
    assert time.monotonic() - began >= 1.9
    pods.annotate("a", {"run-time": "0"})
    eventually(lambda: available(1) == ["4", "16Gi", "1"])


def test_the_other_commands_read_a_fleet_with_no_further_files(plane, new_fleet, pods, tmp_path):
    def ask(*arguments):
        done = kubeallot(*arguments, "--kubeconfig", plane.kubeconfig(), "-o", "json")
        assert done.out, done.err
        return done.json

    new_fleet([{"name": "asked", "taints": [], **PINNING}]).start()
    pods.run("a", "asked", container("3", guaranteed=True))
    wanted = container("2", guaranteed=True)
    manifest = tmp_path / "pod.json"
    manifest.write_text(
        json.dumps({"kind": "Pod", "metadata": {"name": "b"}, "spec": {"containers": [wanted]}})
    )

    (fit,) = ask("fit", manifest, "--node", "asked", "-n", pods.namespace)["results"]
    assert fit["containers"]["app"].items() >= {"cpus": "4-5", "memoryNodes": {"memory": [1]}}.items()
    assert pins(pods.run("b", "asked", wanted))["app"].items() >= fit["containers"]["app"].items()
    (resize,) = ask("resize", "a", "--cpu", "2", "-n", pods.namespace)["results"]
    assert (resize["verdict"], resize["containers"]["app"]["cpus"]) == ("Infeasible", "1-3")
    (state,) = ask("status", "asked")["nodes"]
    assert [(each["pod"], each["cpus"]) for each in state["numaMap"]["holders"]] == [
        ("a", [1, 2, 3]),
        ("b", [4, 5]),
    ]
    assert state["assumptions"] == []
