"""`plan --emit`, read back with the real kustomize in kubectl."""

import json
import subprocess

import pytest
import yaml

from kubeallot import to_plain
from tests.builders import container, node, pod, simulated, write_dump
from tests.command_line import kubeallot
from tests.plan.asking import owned_by
from tests.real_cluster import need_programs


def workload(kind, name, requests="1 1Gi", limits="", **spec):
    labels = {"app": name}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [container(requests, limits, image="app")]},
    }
    if kind == "CronJob":
        template["spec"]["restartPolicy"] = "Never"
        return manifest(
            "batch/v1", kind, name, {"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}
        )
    return manifest(
        "apps/v1", kind, name, {"selector": {"matchLabels": labels}, "template": template, **spec}
    )


def manifest(version, kind, name, spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def replica(name, of, *containers, kind="StatefulSet"):
    metadata = {"namespace": "shop", "labels": {"app": of}, **owned_by(of, kind)}
    return pod(name, containers=containers or [container("1 1Gi", image="app")], metadata=metadata)


@pytest.fixture
def emit(tmp_path):
    def run(table, workloads, *pods, flags=()):
        simulation = simulated(*pods, on=node("8 16Gi"))
        items = [{"apiVersion": "v1", "kind": "Node", **to_plain(simulation.setup.node)}]
        items += [{"apiVersion": "v1", "kind": "Pod", **to_plain(each)} for each in simulation.pods.values()]
        items += [each | {"metadata": each["metadata"] | {"namespace": "shop"}} for each in workloads]
        (tmp_path / "dump.json").write_text(json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}))
        (tmp_path / "sizes.csv").write_text("name,container,cpu\n" + table)
        flags = "-n", "shop", "--emit", tmp_path / "repository/sizes", "-o", "json", *flags
        return kubeallot("plan", tmp_path / "sizes.csv", "-f", tmp_path / "dump.json", *flags)

    return run


def built(tmp_path, workloads):
    """By name, the containers' resources, from a repository whose manifests state no namespace."""
    need_programs()
    folder = tmp_path / "repository"
    (folder / "all.yaml").write_text(yaml.safe_dump_all(json.loads(json.dumps(workloads))))
    overlay = {"namespace": "shop", "resources": ["all.yaml"], "components": ["sizes"]}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    found = {}
    for each in yaml.safe_load_all(subprocess.check_output(["kubectl", "kustomize", folder])):
        spec = each["spec"].get("jobTemplate", each)["spec"]
        found[each["metadata"]["name"]] = [one["resources"] for one in spec["template"]["spec"]["containers"]]
    return found


def sized(cpu, *, guaranteed=False):
    requests = {"cpu": cpu, "memory": "1Gi"}
    return [{"requests": requests, "limits": requests if guaranteed else {}}]


def test_each_template_gets_its_patch(emit, tmp_path):
    workloads = [
        workload("StatefulSet", "db.v1", replicas=2),
        workload("StatefulSet", "db-v1", replicas=0),
        workload("StatefulSet", "fixed", "1 1Gi", "1 1Gi"),
        workload("CronJob", "nightly"),
    ]
    pods = [
        *(replica(f"db-{i}", "db.v1", container("1 1Gi"), container("100m", name="mesh")) for i in range(2)),
        # This one was resized in place earlier, so only its template is left to change.
        replica("fixed-0", "fixed", container("2 1Gi", "2 1Gi")),
        replica("once", "once", kind="Job"),
    ]
    table = (
        "db-0,app,500m\ndb-1,app,700m\nsts/db.v1,mesh,50m\n"
        "sts/fixed,app,2\ncj/nightly,app,3\njob/once,app,500m"
    )
    emitted = emit(table, workloads, *pods).json["emitted"]
    assert built(tmp_path, workloads) == {
        "db.v1": sized("700m"),
        "db-v1": sized("1"),
        "fixed": sized("2", guaranteed=True),
        "nightly": sized("3"),
    }
    warnings = {each["workload"]: " ".join(each["warnings"]) for each in emitted["patches"]}
    assert "gets the largest" in warnings["sts/db.v1"] and "lacks mesh" in warnings["sts/db.v1"]
    assert "immutable" in emitted["warnings"][0]


def test_a_change_for_one_pod_does_not_shrink_the_template_of_the_others(emit):
    pods = replica("db-0", "db"), replica("db-1", "db")
    assert (
        emit("db-0,app,500m", [workload("StatefulSet", "db", replicas=2)], *pods).json["emitted"]["patches"]
        == []
    )


@pytest.mark.parametrize("name", ["kustomization.yaml", "kustomization.yml", "shop_statefulset_db.yaml"])
def test_nothing_is_overwritten_or_half_written(emit, tmp_path, name):
    folder = tmp_path / "repository/sizes"
    folder.mkdir(parents=True)
    (folder / name).write_text("mine")
    run = emit("sts/db,app,2", [workload("StatefulSet", "db")], replica("db-0", "db"))
    assert run.status == 2 and f"{name}: exists already" in run.err
    assert {each.name: each.read_text() for each in folder.iterdir()} == {name: "mine"}


def test_a_rollout_that_would_stall_is_named(emit):
    workloads = [
        workload("StatefulSet", "db"),
        workload("StatefulSet", "web"),
        workload("CronJob", "nightly"),
    ]
    run = emit(
        "sts/db,app,2\nsts/web,app,7\ncj/nightly,app,2",
        workloads,
        replica("db-0", "db"),
        replica("web-0", "web"),
    )
    patches = {each["workload"]: each for each in run.json["emitted"]["patches"]}
    stalled = [each for each in patches.values() if each["rollout"] == "Stalls"]
    assert run.status == 1 and len(stalled) == 1 and "Insufficient cpu" in stalled[0]["explanation"]
    assert patches["cj/nightly"]["rollout"] == "Completes"


def test_nodes_that_the_plan_frees_are_counted(tmp_path):
    def on(home):
        return pod(f"web-{home}", "3", nodeName=home, metadata=owned_by("web-1", "ReplicaSet"))

    dump = write_dump(tmp_path / "dump.json", *(simulated(on(home), on=node(name=home)) for home in "abc"))
    (tmp_path / "sizes.csv").write_text("name,cpu\ndeploy/web,1\n")
    run = kubeallot("plan", tmp_path / "sizes.csv", "-f", dump, "--nodes-freed")
    assert "Removable nodes:  0 before the plan, 2 after it" in run.out


def test_a_patch_names_the_autoscaler_also_where_no_pod_is_resized(emit):
    spec = {"scaleTargetRef": {"kind": "StatefulSet", "name": "db"}, "maxReplicas": 9}
    objects = [
        workload("StatefulSet", "db", "1 1Gi", "1 2Gi"),
        manifest("autoscaling/v2", "HorizontalPodAutoscaler", "hpa", spec),
    ]
    member = replica("db-0", "db", container("1 1Gi", "1 2Gi", image="app", restarts_for=["cpu"]))
    budget = manifest("policy/v1", "PodDisruptionBudget", "db", {"selector": {}, "minAvailable": 1})
    answer = emit("sts/db,app,200m", [*objects, budget], member).json
    assert (answer["summary"]["heldBack"], answer["hpas"]) == (1, [])
    assert "goes from 1 to about 5 replicas" in " ".join(answer["emitted"]["patches"][0]["warnings"])


@pytest.mark.parametrize(("flags", "verdict"), [((), "Completes"), (("--script",), "Stalls")])
def test_rollouts_are_played_after_the_resizes_if_those_are_sent(emit, flags, verdict):
    # A second pod of 5 CPUs fits beside the old one only while that still has 1.
    web = replica("web-1-a", "web-1", kind="ReplicaSet")
    run = emit("deploy/web,app,5", [workload("Deployment", "web")], web, flags=flags)
    assert [each["rollout"] for each in run.json["emitted"]["patches"]] == [verdict]
