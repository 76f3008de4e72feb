"""Device quotas and extended resources beside a real API server."""

import random

import pytest

from kubeallot.api.documents import Document
from kubeallot.api.release import Release
from kubeallot.api.store import ObjectStore
from kubeallot.apiserver.devices.quota import ClaimQuotas
from kubeallot.apiserver.rules import PodRules
from kubeallot.dra.reading import as_v1, read_object
from tests.dra import builders as b
from tests.fleet.running import FleetProcess, Pods, container
from tests.real_cluster import MERGE_PATCH, ApiError, eventually

API = "/apis/resource.k8s.io/v1"


@pytest.fixture(scope="module")
def plane(start_cluster):
    return start_cluster("--feature-gates=DRAExtendedResource=true")


def test_a_quota_refuses_the_claims_that_the_api_server_refuses(plane):
    namespace, rng = plane.new_namespace(), random.Random(1)
    quotas, claims = (
        f"/api/v1/namespaces/{namespace}/resourcequotas",
        f"{API}/namespaces/{namespace}/resourceclaims",
    )
    hard = {
        f"{name}.deviceclass.resource.k8s.io/devices": most for name, most in [("gpu", "45"), ("nic", "6")]
    }
    hard["count/resourceclaims.resource.k8s.io"] = "9"
    plane.request("POST", quotas, {"metadata": {"name": "q"}, "spec": {"hard": hard}})
    status = {"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}}
    stored = plane.request("PATCH", f"{quotas}/q/status", status, MERGE_PATCH)

    def real(claim, query=""):
        try:
            plane.request("POST", claims + query, claim)
        except ApiError as error:
            return error.message
        return ""

    def random_request():
        return b.ask(rng.choice([1, 1, 2, 3, "all"]), deviceClassName=rng.choice(["gpu", "nic"]))

    eventually(lambda: real(b.claim("big", b.ask(7, deviceClassName="nic")), "?dryRun=All"))
    objects = ObjectStore({"ResourceQuota": [Document("ResourceQuota", stored)]})
    ours, answers = ClaimQuotas(PodRules(Release.of("1.34"), objects=objects)), []
    for number in range(30):
        requests = rng.sample([random_request(), [random_request(), random_request()]], rng.randint(1, 2))
        plain = b.claim(f"c{number}", *requests)
        plain["metadata"]["namespace"] = namespace
        claim = read_object("ResourceClaim", as_v1("ResourceClaim", plain))
        answers.append(ours.refusal([claim], None, {}))
        assert answers[-1] == real(plain)
        if not answers[-1]:
            ours.charge(claim, None, {}, adds=True)
    assert 3 < answers.count("") < 25


def test_a_fleet_node_runs_a_pod_whose_resource_dra_serves(plane, tmp_path):
    """The scheduler's part is done by hand, since that of 1.34 does not know the implicit name."""
    resource, pods = "deviceclass.resource.kubernetes.io/gpu", Pods(plane)
    app = container()
    app["resources"] = {"requests": {resource: "1", "cpu": "1"}, "limits": {resource: "1"}}
    mapping = {"containerName": "app", "resourceName": resource, "requestName": "container-0-request-1"}
    served = {"extendedResourceClaimStatus": {"resourceClaimName": "c", "requestMappings": [mapping]}}
    groups = [{"name": "n", "version": "1.36", "machine": {"cpus": 4, "memory": "8Gi"}}]
    with FleetProcess(tmp_path, groups, "--kubeconfig", plane.kubeconfig()) as fleet:
        fleet.start()
        pods.create("served", "", app)
        plane.request("PATCH", f"{pods.path}/served/status", {"status": served})
        binding = {"metadata": {"name": "served"}, "target": {"name": "n"}}
        plane.request("POST", f"{pods.path}/served/binding", binding)
        assert served.items() <= pods.in_phase("served", "Running")["status"].items()
        grow = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "2"}}}]}}
        plane.request("PATCH", f"{pods.path}/served/resize", grow)
        pods.when(
            "served", lambda pod: pod["status"]["containerStatuses"][0]["allocatedResources"]["cpu"] == "2"
        )
        pods.create("bound", "n", app)
        assert pods.in_phase("bound", "Failed")["status"]["reason"] == f"OutOf{resource}"
