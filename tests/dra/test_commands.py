"""Whole commands on small clusters whose devices DRA serves."""

import copy
from pathlib import Path

import pytest
import yaml

import kubeallot as library
from kubeallot.api.errors import InputError
from kubeallot.api.release import Release
from kubeallot.apiserver.rules import PodRules
from kubeallot.report.status import status_text
from kubeallot.scheduler.config import scheduler_config
from tests.command_line import kubeallot
from tests.dra import builders as b
from tests.scheduler.clusters import Cluster

INPUTS = Path(__file__).parents[1] / "faults"
GPU = "nvidia.com/gpu"
IMPLICIT = "deviceclass.resource.kubernetes.io/gpu.nvidia.com"
DEVICES = "gpu.nvidia.com.deviceclass.resource.k8s.io/devices"


@pytest.mark.parametrize(
    ("folder", "command", "verdict"),
    [
        ("dra-extended", "fit pod.yaml -f cluster.yaml", "Admitted"),
        ("dra-extended", "fit pod.yaml -f cluster.yaml --kube-version 1.35", "Rejected"),
        ("dra-extended", "resize train --cpu 2 -f migrated.yaml", "Accepted"),
        ("counters-1363", "fit pod.yaml -f cluster.yaml", "Admitted"),
        ("counters-1363", "fit pod.yaml -f cluster.yaml --kube-version 1.36.2", "Rejected"),
        ("all-capacity", "fit pod.yaml -f cluster.yaml", "Rejected"),
        ("all-capacity", "fit pod.yaml -f cluster.yaml --kube-version 1.36", "Admitted"),
        ("cel-memory", "fit pod.json -f dump.json", "Rejected"),
    ],
)
def test_the_verdict(folder, command, verdict, monkeypatch):
    monkeypatch.chdir(INPUTS / folder)
    assert kubeallot(*command.split(), "-o", "json").result["verdict"] == verdict


def cluster(*more, listed=None):
    """A node of 1.37 with two GPUs. `listed` is what a device plugin has put in its allocatable."""
    node, *others = yaml.safe_load_all((INPUTS / "dra-extended" / "cluster.yaml").read_text())
    if listed is not None:
        node["status"]["capacity"][GPU] = node["status"]["allocatable"][GPU] = listed
    return [node, *others, *more]


def container(name, count, resource=GPU, **fields):
    return {"name": name, "image": "x", "resources": {"limits": {resource: count}}, **fields}


def pod(*containers, name="p", **spec):
    spec["containers"] = list(containers or [{"name": "app", "image": "x"}])
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def run(state, manifest):
    """Create the pod and let it be scheduled. Return it as it then stands."""
    created = state.create(manifest)
    state.settle()
    return state.get(created)


def state_of(objects):
    return library.ClusterState(library.load(objects))


@pytest.mark.parametrize("listed", [None, "0"])
@pytest.mark.parametrize("resource", [GPU, IMPLICIT])
def test_pods_take_the_devices_and_give_them_back(resource, listed):
    state = state_of(cluster(listed=listed))
    pods = [run(state, pod(container("app", 1, resource), name=name)) for name in "abc"]
    assert [each.status.phase for each in pods] == ["Running", "Running", "Pending"]
    assert "cannot allocate all claims" in pods[2].status.condition("PodScheduled").message
    patch = {"spec": {"containers": [{"name": "app", "resizePolicy": [], "resources": {}}]}}
    assert state.resize("a", patch) == "Unchanged"
    state.delete("a")
    state.settle()
    assert state.get("c").status.phase == "Running"


def test_a_device_plugin_comes_before_dra():
    state = state_of(cluster(listed="3"))
    running = run(state, pod(container("app", 3)))
    assert (running.status.phase, running.status.extended_resource_claim_status) == ("Running", None)


def test_init_containers_borrow_the_devices_of_later_containers():
    init = [container("first", 2), container("second", 1)]
    running = run(state_of(cluster()), pod(container("app", 1), initContainers=init))
    mappings = running.status.extended_resource_claim_status.request_mappings
    assert sorted((each.container_name, each.request_name) for each in mappings) == [
        ("app", "container-2-request-0"),
        ("first", "container-0-request-0"),
        ("first", "container-2-request-0"),
        ("second", "container-2-request-0"),
    ]
    sidecar = [container("proxy", 1, restartPolicy="Always"), container("first", 2)]
    assert run(state_of(cluster()), pod(initContainers=sidecar)).status.phase == "Pending"


def test_the_newest_class_serves_a_resource():
    objects = cluster()
    newer = copy.deepcopy(objects[2])
    newer["metadata"] = {"name": "z", "creationTimestamp": "2026-01-02T00:00:00Z"}
    newer["spec"]["selectors"] = b.selectors("false")
    assert run(state_of([*objects, newer]), pod(container("app", 1))).status.phase == "Pending"


def test_status_counts_the_devices_as_the_resource():
    state = state_of(cluster(listed="0"))
    run(state, pod(container("app", 1)))
    (node,) = library.status(state).nodes
    assert (node.allocatable[GPU], node.used[GPU], node.free[GPU]) == ("2", "1", "1")
    assert status_text(library.status(state)).splitlines()[1].endswith(f"{GPU} 1/2")


def assumed(objects, manifest):
    answer = library.to_plain(library.fit(library.load(objects), manifest))
    return "DeviceClasses" in str(answer) or "DRAExtendedResource" in str(answer)


def test_missing_classes_are_an_assumption_only_for_a_resource_that_a_node_lacks():
    asking = pod(container("app", 1))
    assert assumed(cluster()[:1], asking)
    assert not assumed(cluster()[:1], pod())
    assert not assumed(cluster(listed="2")[:1], asking)
    assert not assumed(cluster(), asking)


def quota(key, hard, **spec):
    status = {"hard": {key: hard}, "used": {key: "0"}}
    metadata = {"name": "q", "namespace": "default"}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec, "status": status}


CLAIM = b.claim("c", b.ask(deviceClassName="gpu.nvidia.com"))
TEMPLATE = b.api_object("ResourceClaimTemplate", "t", {"spec": CLAIM["spec"]})
FROM_TEMPLATE = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "t"}]}


@pytest.mark.parametrize(
    "key", [DEVICES, "count/resourceclaims.resource.k8s.io", f"requests.{GPU}", f"requests.{IMPLICIT}"]
)
@pytest.mark.parametrize("by_template", [True, False], ids=["template", "extended resource"])
def test_a_device_counts_once_under_each_key_of_a_quota(key, by_template):
    def manifest(name):
        return pod(name=name, **FROM_TEMPLATE) if by_template else pod(container("app", 1), name=name)

    def runs(name):
        created = state.create(manifest(name))
        state.settle()
        if isinstance(created, library.Refusal):
            return False
        is_running = state.get(name).status.phase == "Running"
        if not is_running:
            state.delete(name)
        return is_running

    state = state_of(cluster(TEMPLATE, quota(key, "1")))
    assert [runs("a"), runs("b")] == [True, False]
    state.delete("a")
    assert runs("b")


def test_a_quota_with_scopes_leaves_claims_alone():
    state = state_of(cluster(TEMPLATE, quota(DEVICES, "0", scopes=["NotTerminating"])))
    assert run(state, pod(**FROM_TEMPLATE)).status.phase == "Running"


def test_fit_names_the_quota_that_stops_a_claim():
    objects = library.load(cluster(TEMPLATE, quota(DEVICES, "0")))
    assert f"exceeded quota: q, requested: {DEVICES}=1" in str(library.fit(objects, pod(**FROM_TEMPLATE)))
    with pytest.raises(InputError, match="exceeded quota"):
        library.fit(objects, [CLAIM, pod(resourceClaims=[{"name": "gpu", "resourceClaimName": "c"}])])


def test_a_scoring_strategy_counts_devices_where_dra_serves_the_resource():
    first, resource_slice, device_class = cluster()
    second, second_slice = copy.deepcopy((first, resource_slice))
    second["metadata"]["name"] = second_slice["metadata"]["name"] = "n2"
    second_slice["spec"]["nodeName"] = second_slice["spec"]["pool"]["name"] = "n2"
    second_slice["spec"]["devices"].pop()
    strategy = {"type": "MostAllocated", "resources": [{"name": GPU, "weight": 1}]}
    arguments = [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}]
    config = scheduler_config(
        {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "profiles": [{"pluginConfig": arguments}],
        }
    )
    items = [first, second, resource_slice, second_slice, device_class]
    asking = PodRules(Release.of("1.37")).create(pod(container("app", 1)))
    scores = Cluster(items, Release.of("1.37"), config).scheduler.scores(asking)
    # The pod would fill half of n1's devices and all of n2's.
    assert scores["n2"] - scores["n1"] == 50
