"""The same seeded requests go to a real kube-apiserver and to PodRules, and must get the same answers.

`FUZZ_NAMESPACES=2000 pytest tests/apiserver/test_real_server.py` makes it a long run.
"""

import collections
import os
import random
import re

import pytest
from msgspec.structs import replace

from kubeallot.api.codec import from_plain, to_plain
from kubeallot.api.documents import Document
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.api.store import ObjectStore
from kubeallot.apiserver.rules import Cause, PodRules
from tests.apiserver.generate import CLASSES, Generator
from tests.real_cluster import MERGE_PATCH, ApiError, eventually

NAMESPACES = int(os.environ.get("FUZZ_NAMESPACES", "60"))
SEED = int(os.environ.get("FUZZ_SEED", "1"))
JSON_PATCH = "application/json-patch+json"


@pytest.fixture(scope="module")
def server(start_cluster):
    """A cluster of its own, since a default PriorityClass would reach into other tests."""
    return prepared(start_cluster())


def prepared(cluster):
    for path, body in CLASSES:
        cluster.request("POST", f"/apis/{path}", body)
    return cluster


def attempt(server, *request):
    try:
        return server.request(*request)
    except ApiError as error:
        return error.message


def add_quota(server, namespace, quota):
    """Writes the status too, as the quota controller would."""
    path, hard = f"/api/v1/namespaces/{namespace}/resourcequotas", quota["spec"]["hard"]
    server.request("POST", path, quota)
    status = {"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}}
    server.request("PATCH", f"{path}/{quota['metadata']['name']}/status", status, MERGE_PATCH)


def wait_for_admission_caches(server):
    """Once the newest quota and LimitRange are enforced, so are all before them."""
    namespace = server.new_namespace()
    space = f"/api/v1/namespaces/{namespace}"
    pod = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "app"}]}}
    add_quota(server, namespace, {"metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}})
    eventually(lambda: "exceeded quota" in attempt(server, "POST", f"{space}/pods?dryRun=All", pod))
    limits = [{"type": "Pod", "min": {"cpu": "1"}}]
    server.request("POST", f"{space}/limitranges", {"metadata": {"name": "r"}, "spec": {"limits": limits}})
    eventually(lambda: "minimum cpu" in attempt(server, "POST", f"{space}/pods?dryRun=All", pod))


def listed(server, kind, path):
    return {kind: [Document(kind, item) for item in server.request("GET", path)["items"]]}


def wording(message):
    """The API server lists the faults of one block in random order, and quotes a patch as it left it."""
    if re.search("quantities must match|unable to parse quantity", message):
        return "a bad quantity"
    return sorted(re.sub(r"(invalid|forbidden): \[(.*)\]$", r"\1: , \2", message).split(", "))


def view(pod):
    """Without the tolerations that a RuntimeClass adds, which the real one merges with wider ones."""
    spec = replace(pod.spec, tolerations=tuple(each for each in pod.spec.tolerations if each.key != "vm"))
    spelling = to_plain([spec.resources, spec.overhead, *(each.resources for each in spec.all_containers)])
    return spec, spelling, pod.metadata.generation, pod.status.qos_class


class Comparison:
    def __init__(self, server, generator):
        self.server = server
        self.generator = generator
        self.release = Release.of(server.request("GET", "/version")["gitVersion"])
        self.documents = listed(server, "PriorityClass", f"/apis/{CLASSES[0][0]}")
        self.documents |= listed(server, "RuntimeClass", f"/apis/{CLASSES[-1][0]}")
        self.outcomes = collections.Counter()
        self.differences = []

    def rules(self, space):
        quotas = listed(self.server, "ResourceQuota", f"{space}/resourcequotas")
        return PodRules(self.release, objects=ObjectStore(self.documents | quotas))

    def check(self, ours, real, *request):
        if isinstance(ours, Refusal):
            agree = isinstance(real, str) and wording(ours.message) == wording(real)
            self.outcomes.update(ours.figures["causes"].split(","))
        else:
            agree = not isinstance(real, str) and view(ours) == view(from_plain(real, Pod))
            self.outcomes["resized" if ours.metadata.generation > 1 else "stored"] += 1
        self.outcomes["requests"] += 1
        if not agree:
            self.differences.append({"ours": ours, "real": real, "request": request})

    def play(self, namespace):
        space = f"/api/v1/namespaces/{namespace}"
        self.documents |= listed(self.server, "LimitRange", f"{space}/limitranges")
        for number in range(4):
            manifest = self.generator.pod(f"p{number}")
            manifest["metadata"]["namespace"] = namespace
            ours = self.rules(space).create(manifest)
            real = attempt(self.server, "POST", f"{space}/pods", manifest)
            self.check(ours, real, manifest)
            if not isinstance(real, str):
                self.resize_repeatedly(space, real)

    def resize_repeatedly(self, space, pod):
        path = f"{space}/pods/{pod['metadata']['name']}"
        for _ in range(5):
            if self.generator.chance(30):
                status = {"status": self.generator.status(pod)}
                pod = self.server.request("PATCH", f"{path}/status", status, MERGE_PATCH)
            if pod["status"]["phase"] == "Running" and self.generator.chance(5):
                pod = self.server.request("DELETE", f"{path}?gracePeriodSeconds=3600")
            patch = self.generator.patch(pod)
            ours = self.rules(space).patch_resize(from_plain(pod, Pod), patch, respell=True)
            kind = JSON_PATCH if isinstance(patch, list) else None
            real = attempt(self.server, "PATCH", f"{path}/resize", patch, kind)
            self.check(ours, real, pod, patch)
            pod = pod if isinstance(real, str) else real


def compare(server, seed, count):
    generator = Generator(random.Random(seed))
    namespaces = [server.new_namespace() for _ in range(count)]
    for namespace in namespaces:
        if generator.chance(30):
            attempt(server, "POST", f"/api/v1/namespaces/{namespace}/limitranges", generator.limit_range())
        if generator.chance(40):
            add_quota(server, namespace, generator.quota())
    wait_for_admission_caches(server)
    comparison = Comparison(server, generator)
    for namespace in namespaces:
        comparison.play(namespace)
    return comparison


def test_seeded_pods_and_patches(server):
    comparison = compare(server, SEED, NAMESPACES)
    assert comparison.differences == []
    common = {Cause.QOS_CHANGE, Cause.REMOVAL, Cause.LIMIT_RANGE, Cause.QUOTA, Cause.BAD_PATCH, "resized"}
    assert common <= comparison.outcomes.keys()


_BIG = {"op": "add", "path": "/spec/x", "value": "x" * 400_000}
_GENERATION = {"op": "test", "path": "/metadata/generation"}


@pytest.mark.parametrize(
    ("patch", "is_refused"),
    [
        ([_GENERATION | {"value": 1}], False),
        ([_GENERATION | {"value": True}], True),
        ([_GENERATION | {"value": 1.0}], True),
        ([_BIG, *[{"op": "copy", "from": "/spec/x", "path": "/spec/y"}] * 7], False),
        ([_BIG, *[{"op": "copy", "from": "/spec/x", "path": "/spec/y"}] * 8], True),
        ([_GENERATION | {"value": 1}] * 10_001, True),
    ],
    ids=["1", "true", "1.0", "7 copies", "8 copies", "many operations"],
)
def test_the_bounds_of_a_json_patch(server, patch, is_refused):
    pods = f"/api/v1/namespaces/{server.new_namespace()}/pods"
    manifest = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "app"}]}}
    pod = from_plain(server.request("POST", pods, manifest), Pod)
    real = attempt(server, "PATCH", f"{pods}/p/resize", patch, JSON_PATCH)
    ours = PodRules(Release.of("1.34")).patch_resize(pod, patch)
    assert isinstance(real, str) == isinstance(ours, Refusal) == is_refused
    assert not is_refused or ours.message == real
