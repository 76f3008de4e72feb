"""`resize` and `status` as a user types them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.builders import container, node, pod, simulated, write_dump
from tests.command_line import kubeallot

SHOP = Path(__file__).parents[2] / "examples" / "shop"


def in_shop(*arguments):
    return kubeallot(*arguments, "-f", SHOP)


@pytest.mark.parametrize(
    ("target", "pods"),
    [
        (["web-0"], ["web-0"]),
        (["pod/web-0"], ["web-0"]),
        (["pod", "web-0"], ["web-0"]),
        (["sts/web"], ["web-0", "web-1"]),
        (["statefulsets.apps/web"], ["web-0", "web-1"]),
        (["deploy/api"], ["api-6d4f9c7b8-k2x9p", "api-6d4f9c7b8-w8r5t"]),
        (["-l", "app in (web)"], ["web-0", "web-1"]),
        (["ds/logs", "-A"], ["logs-7hq4m", "logs-c9t2d"]),
    ],
)
def test_targets(target, pods):
    run = in_shop("resize", *target, "-n", "shop", "--cpu", "50m", "-o", "json")
    assert (run.status, [each["pod"] for each in run.json["results"]]) == (0, pods)


def test_yaml_holds_what_json_does_and_a_no_exits_1():
    runs = [
        in_shop("resize", "web-0", "-n", "shop", "--cpu", "2", "-o", form)
        for form in ("json", "yaml", "wide")
    ]
    assert yaml.safe_load(runs[1].out) == runs[0].json
    assert runs[0].result["message"] in runs[2].out.splitlines()[1]
    assert [(run.status, run.err) for run in runs] == [(1, "")] * 3


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("web-9 -n shop --cpu 1", "did you mean web-1 or web-0?"),
        ("web-0 --cpu 1", "-n shop"),
        ("web -n shop --cpu 1", "sts/web"),
        ("deploy/apy -n shop --cpu 1", "did you mean api?"),
        ("svc/web -n shop --cpu 1", "names no pod or workload"),
        ("-l app=none -n shop --cpu 1", "matches the selector"),
        ("-l app=( -n shop --cpu 1", "--selector"),
        ("web-0 -n shop -c ap --cpu 1", 'container "ap" not found (did you mean app?)'),
        ("web-0 -n shop --memory 1gb", '--memory: "1gb" is not a quantity (did you mean 1Gi or 1G?)'),
        ("web-0 -n shop --memory-limit 512m", "did you mean 512Mi or 512M?"),
        ("web-0 -n shop --cpu 500Mi", "write CPU as 500m or 2"),
        ("web-0 -n shop --cpu=-1", "negative"),
        ("web-0 -n shop", "nothing to change"),
        ("web-0 -n shop --patch {", "--patch: is not JSON"),
        ("web-0 -n shop --patch 3", "--patch: must be an object"),
        ("web-0 -n shop --patch {} --cpu 1", "exclude each other"),
        ("web-0 -n shop --cpu 1 --kube-version latest", "--kube-version"),
        ("web-0 -n shop --cpu 1 --feature-gates A", "--feature-gates"),
        ("web-0 -n shop --cpu 1 -o xml", "--output"),
        ("--cpu 1", "TARGET"),
    ],
)
def test_a_bad_argument_exits_2_and_says_what_to_do(arguments, said):
    run = in_shop("resize", *arguments.split())
    assert (run.status, run.out) == (2, "")
    assert said in run.err


@pytest.mark.parametrize(
    ("ports", "again"), [([[1]], {"ports": [{"containerPort": 1}]}), (True, {"$setElementOrder/ports": []})]
)
def test_a_new_container_that_is_named_twice_with_malformed_ports_is_refused(ports, again):
    twice = [{"name": "x", "ports": ports}, {"name": "x", **again}]
    patch = json.dumps({"spec": {"containers": twice}})
    assert (
        in_shop("resize", "web-0", "-n", "shop", "--patch", patch, "-o", "json").result["verdict"]
        == "Refused"
    )


def test_a_json_patch_is_applied():
    patch = [{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "2"}]
    assert (
        in_shop("resize", "web-0", "-n", "shop", "--patch", json.dumps(patch), "-o", "json").result["verdict"]
        == "Deferred"
    )


def test_thousandths_of_a_byte_in_a_patch_get_a_hint():
    patch = json.dumps({"spec": {"containers": [container("- 512m")]}})
    assert (
        "512Mi"
        in in_shop("resize", "web-0", "-n", "shop", "--patch", patch, "-o", "json").result["warnings"][0]
    )


def test_a_dump_without_the_pods_node_says_how_to_get_it():
    run = kubeallot("resize", "web-0", "-n", "shop", "--cpu", "1", "-f", SHOP / "pods.yaml")
    assert run.status == 2
    assert "kubectl get nodes,pods" in run.err


def test_status_reports_without_judging():
    run = in_shop("status", "node-b", "-o", "json")
    (state,) = run.json["nodes"]
    assert (run.status, state["free"]["memory"], state["resizes"][0]["missing"]) == (
        0,
        "596Mi",
        {"memory": "1452Mi"},
    )
    assert "did you mean" in in_shop("status", "node-c").err


def test_names_from_the_cluster_cannot_steer_the_terminal(tmp_path):
    dump = write_dump(tmp_path / "dump.json", simulated(pod("a", "1"), pod("b\x1b[2J\u202e", "3"), on=node()))
    out = kubeallot("resize", "a", "--cpu", "2", "-f", dump).out
    assert "b\\x1b[2J\\u202e" in out
    assert all(line.isprintable() for line in out.splitlines())


def test_a_dump_can_come_through_a_pipe():
    text = "\n---\n".join((SHOP / name).read_text() for name in ("nodes.yaml", "pods.yaml"))
    run = subprocess.run(
        [sys.executable, "-m", "kubeallot", "status", "-f", "-"], input=text, capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (0, "")
    assert "db-0" in run.stdout
