"""A real API server with a small cluster in it."""

import json
import re
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml

from tests.inputs.objects import deployment, listed, node, pod, write
from tests.real_cluster import ADMIN, RealCluster, eventually, need_programs

SECRET = "hunter2"
USERS = ("reader", "documented", "smallest", "team", "two-teams", "no-nodes", "nobody", "resizer", "older")
CONFIGZ = {
    "kubeletconfig": {
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0",
        "staticPodURLHeader": {"Authorization": [SECRET]},
    }
}
OPAQUE = [{"opaque": {"driver": "gpu.example.com", "parameters": {"licence": SECRET}}}]
DEVICES = {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}], "config": OPAQUE}


PREFIX = "/k8s/clusters/shop"


class Front(ThreadingHTTPServer):
    """Passes requests on to the API server from under a path, as Rancher does, and notes them.

    If the API server allows a request, `replaced` may give the reply. That stands in for the kubelets.
    """

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.cluster, self.asked, self.replaced = cluster, [], {}
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(cluster.certificate, cluster.certificate.with_suffix(".key"))
        self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *request):
        """kubectl ends without closing its connections."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(*request)

    def kubeconfig(self, user=ADMIN):
        """Its context has the namespace shop."""
        config = json.loads(self.cluster.kubeconfig(user).read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{self.server_port}{PREFIX}"
        config["contexts"][0]["context"]["namespace"] = "shop"
        return write(self.cluster.folder / f"{user}.front.kubeconfig", config)


class Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path = self.path.removeprefix(PREFIX) if self.path.startswith(PREFIX) else "/outside-the-prefix"
        self.server.asked.append(unquote(path))
        headers = {"Authorization": self.headers["Authorization"]}
        with self.server.cluster.exchange("GET", path, None, headers) as response:
            status, body = response.status, response.read()
        reply = self.server.replaced.get(path.partition("?")[0])
        if reply and status not in (401, 403):
            status, body = reply.get("code", 200), json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def custom_resource(kind, group, version, plural, scope="Namespaced"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def an(kind, version, name, namespace=None, **fields):
    metadata = {"name": name, "annotations": {"note": SECRET}} | (
        {"namespace": namespace} if namespace else {}
    )
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def event(name, severity, reason, message, kind="Pod"):
    about = {"kind": kind, "name": "web-0", "namespace": "shop"}
    return an(
        "Event", "v1", name, "shop", type=severity, reason=reason, message=message, involvedObject=about
    )


def with_secrets(spec):
    secrets = {
        "env": [{"name": "PASSWORD", "value": SECRET}],
        "command": ["run", SECRET],
        "args": [SECRET],
        "livenessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "Token", "value": SECRET}]}},
        "lifecycle": {"preStop": {"exec": {"command": [SECRET]}}},
    }
    volume = {"name": "data", "csi": {"driver": "disk.example.com", "volumeAttributes": {"key": SECRET}}}
    return spec | {"containers": [each | secrets for each in spec["containers"]], "volumes": [volume]}


def cluster_objects():
    web = deployment("web")
    web["spec"]["template"]["spec"] = with_secrets(web["spec"]["template"]["spec"])
    web["spec"]["template"]["metadata"]["annotations"] = {"note": SECRET}
    first = pod("web-0", labels={"app": "web"}, annotations={"note": SECRET})
    job = {
        "template": {
            "metadata": {"labels": {"app": "report"}},
            "spec": with_secrets(pod("", node=None)["spec"]),
        }
    }
    job["template"]["spec"]["restartPolicy"] = "Never"
    target = {"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
    slice_spec = {
        "driver": "gpu.example.com",
        "nodeName": "n1",
        "pool": {"name": "n1", "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": "gpu-0"}],
    }
    db = pod("db-0", node="n3", labels={"app": "db"})
    usage = [{"name": "app", "usage": {"memory": "100Mi"}}]
    return [
        first | {"spec": with_secrets(first["spec"])},
        pod("web-1", node="n2", labels={"app": "web"}),
        db | {"spec": db["spec"] | {"affinity": {"podAntiAffinity": {}}}},
        pod("waiting", node=None),
        pod("report-1", node="n3", labels={"app": "report"}),
        pod("neighbour", "batch"),
        pod("agent", "kube-system"),
        web,
        deployment("web", kind="ReplicaSet"),
        deployment("db", kind="StatefulSet"),
        an(
            "CronJob", "batch/v1", "report", "shop", spec={"schedule": "@daily", "jobTemplate": {"spec": job}}
        ),
        an("LimitRange", "v1", "caps", "shop", spec={"limits": [{"type": "Pod", "min": {"cpu": "1m"}}]}),
        an("ResourceQuota", "v1", "budget", "batch", spec={"hard": {"requests.cpu": "10"}}),
        an("RuntimeClass", "node.k8s.io/v1", "kata", handler="kata", overhead={"podFixed": {"cpu": "250m"}}),
        an("DeviceClass", "resource.k8s.io/v1", "gpu", spec={"config": OPAQUE}),
        an("ResourceSlice", "resource.k8s.io/v1", "n1-gpus", spec=slice_spec),
        an("ResourceClaim", "resource.k8s.io/v1", "gpu", "shop", spec={"devices": DEVICES}),
        an("ResourceClaimTemplate", "resource.k8s.io/v1", "gpu", "shop", spec={"spec": {"devices": DEVICES}}),
        an("VerticalPodAutoscaler", "autoscaling.k8s.io/v1", "web", "shop", spec=target),
        an("NodeResourceTopology", "topology.node.k8s.io/v1alpha1", "n1", zones=[{"name": "node-0"}]),
        an("PodMetrics", "metrics.k8s.io/v1beta1", "web-0", "shop", containers=usage),
        an("PodDisruptionBudget", "policy/v1", "web", "shop", spec={"minAvailable": 1, "selector": {}}),
        event("unhealthy", "Warning", "Unhealthy", f"Liveness probe failed: {SECRET}"),
        event("preempted", "Normal", "Preempted", "Preempted by pod 1 on node n1"),
        event("pulled", "Normal", "Pulled", "Pulled app:1"),
        event("ingress", "Warning", "Sync", "No backend", kind="Ingress"),
    ]


def apply(cluster, *objects):
    """This repeats each object, secrets included, in an annotation."""
    cluster.kubectl("apply", "-f-", "--validate=false", stdin=json.dumps(listed(*objects)))


def documented_rules(role):
    page = (Path(__file__).parents[2] / "docs/live-clusters.md").read_text()
    roles = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL))
    return next(each["rules"] for each in roles if each["metadata"]["name"] == role)


def grant(cluster, user, rules, namespace=None):
    kind = "Role" if namespace else "ClusterRole"
    group = "rbac.authorization.k8s.io"
    role = an(kind, f"{group}/v1", user, namespace, rules=rules)
    binding = an(f"{kind}Binding", f"{group}/v1", user, namespace, subjects=[{"kind": "User", "name": user}])
    binding["roleRef"] = {"apiGroup": group, "kind": kind, "name": user}
    apply(cluster, role, binding)
    verb, resource = rules[-1]["verbs"][0], rules[-1]["resources"][0].split("/")
    about = {"verb": verb, "group": rules[-1]["apiGroups"][0], "namespace": namespace}
    about |= dict(zip(("resource", "subresource"), resource, strict=False))
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    review = {"spec": {"user": user, "resourceAttributes": about}}
    eventually(lambda: cluster.request("POST", path, review)["status"]["allowed"])


def fill(cluster):
    """Gives the UID of web-0."""
    first = [
        *(an("Namespace", "v1", name) for name in ("shop", "batch")),
        *(node(name, labels={"pool": "main"}, annotations={"note": SECRET}) for name in ("n1", "n2")),
        node("n3"),
        custom_resource("VerticalPodAutoscaler", "autoscaling.k8s.io", "v1", "verticalpodautoscalers"),
        custom_resource("PodMetrics", "metrics.k8s.io", "v1beta1", "pods"),
        custom_resource(
            "NodeResourceTopology", "topology.node.k8s.io", "v1alpha1", "noderesourcetopologies", "Cluster"
        ),
    ]
    apply(cluster, *first)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    apply(cluster, *cluster_objects())
    status = {
        "conditions": [{"type": "example.com/gate", "status": "False", "message": SECRET}],
        "containerStatuses": [{"name": "app", "state": {"terminated": {"exitCode": 1, "message": SECRET}}}],
    }
    cluster.request("PATCH", "/api/v1/namespaces/shop/pods/web-1/status", {"status": status})
    resources = pod("")["spec"]["containers"][0]["resources"]
    app = {"name": "app", "state": {"running": {}}, "resources": resources}
    status = {"phase": "Running", "containerStatuses": [app | {"allocatedResources": resources["requests"]}]}
    patched = cluster.request("PATCH", "/api/v1/namespaces/shop/pods/web-0/status", {"status": status})
    return patched["metadata"]["uid"]


@pytest.fixture(scope="session")
def shop():
    """The front of the cluster. The kubelets of n1 and n2 answer, and that of n3 does not."""
    need_programs()
    with RealCluster(users=USERS) as cluster, Front(cluster) as front:
        front.web_uid = fill(cluster)
        memory = {"usageBytes": 200 << 20, "workingSetBytes": 100 << 20}
        stats = {"podRef": {"uid": front.web_uid}, "containers": [{"name": "app", "memory": memory}]}
        for name, pods in (("n1", [stats]), ("n2", [])):
            front.replaced |= {
                f"/api/v1/nodes/{name}/proxy/configz": CONFIGZ,
                f"/api/v1/nodes/{name}/proxy/stats/summary": {"pods": pods},
            }
        everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}
        grant(cluster, "reader", [everything])
        grant(cluster, "team", [everything | {"resources": ["nodes", "runtimeclasses"]}])
        for user in ("team", "no-nodes"):
            grant(cluster, user, [everything], "shop")
        grant(cluster, "two-teams", [everything | {"resources": ["nodes", "namespaces"]}])
        for namespace in ("shop", "batch"):
            grant(cluster, "two-teams", [everything], namespace)
        yield front
        front.shutdown()
