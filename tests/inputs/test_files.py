"""Dumps, manifests and folders become a Snapshot."""

import gc
import json

import pytest
import yaml
from msgspec.structs import replace

from benchmarks import cluster_dump
from kubeallot.api.errors import InputError
from kubeallot.api.pod import Pod
from kubeallot.api.quantity import Quantity
from kubeallot.api.spelling import check_spelling
from kubeallot.inputs.objects import dump
from kubeallot.inputs.snapshots.files import read_snapshot
from tests.inputs.objects import deployment, listed, node, pod, read, running, write
from tests.recorded import load

ITEMS = [node("n1"), running("a"), running("b", "batch"), deployment("web")]
SERVICE = {"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "web"}, "spec": {"ports": [{}]}}
NAMESAKE = {"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "n9"}}


def as_the_server_lists(item):
    bare = {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}
    return {"kind": f"{item['kind']}List", "apiVersion": item["apiVersion"], "items": [bare]}


def decoded(snapshot):
    """Leave out each workload's copy of its template, which is kept just as it was written."""
    return replace(snapshot, workloads=[replace(each, template_json=b"") for each in snapshot.workloads])


GROUPINGS = {
    "yaml list": yaml.safe_dump(listed(*ITEMS)),
    "yaml documents": yaml.safe_dump_all(ITEMS),
    "json lines": "\n".join(map(json.dumps, ITEMS)),
    "json array": ITEMS,
    "keys in any order": listed(*(dict(reversed(item.items())) for item in ITEMS)),
    "joined lists": json.dumps(listed(*ITEMS[:2])) + json.dumps(listed(*ITEMS[2:])),
    "nested lists": listed(listed(*ITEMS[:2]), listed(), *ITEMS[2:]),
    "the server's lists": "".join(json.dumps(as_the_server_lists(item)) for item in ITEMS),
    "the server's lists in yaml": yaml.safe_dump_all(map(as_the_server_lists, ITEMS)),
    "other kinds": listed(SERVICE, NAMESAKE, *ITEMS),
    "everything twice": listed(*ITEMS, *ITEMS),
    "nulls": listed(None, *(item | {"metadata": item["metadata"] | {"annotations": None}} for item in ITEMS)),
    "a null list": json.dumps(listed() | {"items": None}) + json.dumps(listed(*ITEMS)),
    "a warning": "Warning: something is deprecated\n" + json.dumps(listed(*ITEMS)),
    "a number for a quantity": json.dumps(listed(*ITEMS)).replace('"500m"', "0.5").replace('"110"', "110"),
    "text for a number": json.dumps(listed(*ITEMS)).replace('"replicas": 2', '"replicas": "2"'),
    "a point in a whole number": json.dumps(listed(*ITEMS)).replace('"replicas": 2', '"replicas": 2.0'),
}


@pytest.mark.parametrize("grouping", GROUPINGS)
def test_any_grouping_gives_the_same_snapshot(tmp_path, grouping):
    clean = read(tmp_path, listed(*ITEMS))
    assert (list(clean.nodes), list(clean.pods), len(clean.workloads)) == (["n1"], ["shop/a", "batch/b"], 1)
    assert decoded(read(tmp_path, GROUPINGS[grouping])) == decoded(clean)


def test_a_folder(tmp_path):
    for name, item in zip(("a.json", "b.YAML", "c.yml", "d.json"), ITEMS, strict=True):
        write(tmp_path / "folder" / name, item)
    for name in ("notes.txt", "._a.json", "old/e.json"):
        write(tmp_path / "folder" / name, "{{")
    write(tmp_path / "folder/Chart.yaml", "apiVersion: v2\nname: shop\n")
    snapshot = read_snapshot([str(tmp_path / "folder")])
    assert (
        f"Nothing in {tmp_path}/folder/Chart.yaml, {tmp_path}/folder/old is used" in snapshot.warnings.pop()
    )
    assert snapshot == read(tmp_path, listed(*ITEMS))


def test_a_manifest_gets_a_namespace_a_name_and_a_uid(tmp_path):
    bare = pod("") | {"metadata": {"generateName": "job-", "labels": {"version": 2, "canary": True}}}
    pods = read(tmp_path, yaml.safe_dump_all([bare, bare]), namespace="mine").pods
    assert list(pods) == ["mine/job-00001", "mine/job-00002"]
    assert len({each.uid for each in pods.values()}) == 2
    assert pods["mine/job-00001"].metadata.labels == {"version": "2", "canary": "true"}


def test_workloads_of_every_shape(tmp_path):
    template = deployment("x")["spec"]["template"]
    shapes = [
        ("batch/v1", "CronJob", {"jobTemplate": {"spec": {"parallelism": 3, "template": template}}}),
        ("v1", "ReplicationController", {"replicas": 4, "selector": {"app": "x"}, "template": template}),
        ("argoproj.io/v1alpha1", "Rollout", deployment("x")["spec"]),
        ("example.com/v1", "Greeting", {"template": "Hello"}),
    ]
    items = [{"apiVersion": v, "kind": k, "metadata": {"name": "x"}, "spec": spec} for v, k, spec in shapes]
    assert [
        (w.kind, w.replicas, w.selector and w.selector.match_labels) for w in read(tmp_path, items).workloads
    ] == [
        ("CronJob", 3, None),
        ("ReplicationController", 4, {"app": "x"}),
        ("Rollout", 2, {"app": "x"}),
    ]


@pytest.mark.parametrize(
    ("first", "second", "kept", "warned"),
    [("9", "10", "2", False), ("10", "9", "1", False), ("9", "", "1", True), ("", "", "2", True)],
)
def test_of_two_copies_the_newer_is_kept(tmp_path, first, second, kept, warned):
    paths = [
        write(tmp_path / f"{cpu}.json", pod("a", cpu=cpu, resourceVersion=version))
        for cpu, version in (("1", first), ("2", second))
    ]
    snapshot = read_snapshot(paths)
    assert snapshot.pods["shop/a"].spec.containers[0].resources.requests["cpu"] == Quantity.parse(kept)
    assert ["Pod shop/a" in each for each in snapshot.warnings] == [True] * warned


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (listed(node("n1"), running("a"), running("b")), "pods of namespace shop only"),
        (node("n1", resourceVersion="1"), "nodes are taken to be empty"),
        (listed(*ITEMS) | {"metadata": {"continue": "abc"}}, "one page of a longer list"),
        (yaml.safe_dump(listed(*ITEMS) | {"metadata": {"continue": "abc"}}), "one page of a longer list"),
        ("Error from server (Forbidden): no nodes\n" + json.dumps(listed(*ITEMS)), "kubectl reported: Error"),
    ],
)
def test_signs_of_missing_objects_are_listed(tmp_path, content, words):
    [assumption] = read(tmp_path, content).assumptions
    assert words in assumption


def test_the_output_of_kubectl_version(tmp_path):
    version = {"clientVersion": {"gitVersion": "v1.35.0"}, "serverVersion": {"gitVersion": "v1.34.3"}}
    assert read(tmp_path, [*ITEMS, version]).server_version == "v1.34.3"


def changed(item, old, new):
    return json.loads(json.dumps(item).replace(old, new))


@pytest.mark.parametrize("item", [pod("a"), deployment("a")])
def test_memory_in_thousandths_of_a_byte_gets_a_hint(tmp_path, item):
    [warning] = read(tmp_path, changed(item, "256Mi", "512m")).warnings
    assert "shop/a: the memory of app, 512m, is only 1 byte. For mebibytes write Mi" in warning


FAULTS = {
    'Pod shop/a: spec.containers[0].resources.requests: "1gb" is not a quantity (did you': changed(
        running("a"), "256Mi", "1gb"
    ),
    "Pod shop/a: spec.containers: expected array, got object": pod("a") | {"spec": {"containers": {}}},
    "Pod shop/a: spec.containers: a pod needs at least one container": running("a") | {"spec": {}},
    "Deployment shop/a: spec.template.spec.containers: a pod needs": deployment("a") | {"spec": {}},
    "Deployment shop/a: spec.replicas: expected int": changed(deployment("a"), ": 2,", ': "two",'),
    "Node: metadata.name: a name is required": node(""),
    "kind: the kind is missing": pod("a") | {"kind": None},
    **{
        f'"{kind}" is not a kind (did you mean Pod?)': pod("a") | {"kind": kind}
        for kind in ("pod", "Pods", "Pod.")
    },
    "resources.request: unknown field (did you mean requests?)": changed(pod("a"), "requests", "request"),
    "resources.reqs: unknown field (resources holds": changed(pod("a"), "requests", "reqs"),
    "spec.node_name: unknown field (did you mean nodeName?)": changed(pod("a"), "nodeName", "node_name"),
    "spec.template.spec.containers[0].limits: unknown field (indent it": changed(
        deployment("a"), "resources", "limits"
    ),
    "items: expected a list": listed() | {"items": {}},
    "an error from the API server instead of data: no": {
        "kind": "Status",
        "status": "Failure",
        "message": "no",
    },
    "holds no Kubernetes objects": {"scans": []},
}


@pytest.mark.parametrize("form", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_names_the_file_the_object_and_the_field(tmp_path, message, form):
    with pytest.raises(InputError) as caught:
        read(tmp_path, form(FAULTS[message]))
    assert caught.value.file == str(tmp_path / "input")
    assert message in str(caught.value)
    assert gc.isenabled()


@pytest.mark.parametrize("form", [json.dumps, yaml.safe_dump])
def test_a_manifest_may_have_fields_of_a_later_release_anywhere(tmp_path, form):
    def with_more(plain, key=""):
        if isinstance(plain, list):
            return list(map(with_more, plain))
        if not isinstance(plain, dict) or key in ("requests", "limits", "labels", "matchLabels"):
            return plain
        return {key: with_more(value, key) for key, value in plain.items()} | {"later": {"mode": "Auto"}}

    manifests = listed(pod("a"), deployment("b"))
    assert decoded(read(tmp_path, form(with_more(manifests)))) == decoded(read(tmp_path, form(manifests)))


def from_powershell(message):
    return (
        f"kubectl : {message}\r\nAt line:1 char:1\r\n+ kubectl get pods 2>&1\r\n+ ~~~~\r\n"
        "    + CategoryInfo          : NotSpecified: (:String) [], RemoteException\r\n"
        "    + FullyQualifiedErrorId : NativeCommandError\r\n \r\n"
    )


@pytest.mark.parametrize("form", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize(
    "above",
    [
        "warning: old\n",
        "\x1b[33;1mWarning:\x1b[0m old\n",
        "W0101 10:00:00.123456 1 gcp.go:119] WARNING: old\nTo learn more, consult https://example.com\n",
        from_powershell("Warning: old"),
    ],
)
def test_a_warning_may_be_coloured_or_span_lines(tmp_path, form, above):
    assert read(tmp_path, above + form(pod("a"))) == read(tmp_path, form(pod("a")))


def test_an_error_that_powershell_wrapped_is_still_listed(tmp_path):
    text = from_powershell("Error from server (Forbidden): no") + json.dumps(pod("a"))
    assert read(tmp_path, text).assumptions[0].endswith("reported: Error from server (Forbidden): no")


@pytest.mark.parametrize(
    "other",
    [
        'kind: ConfigMap\nmetadata: {name: a}\ndata: {"<<": x}',
        "apiVersion: example.com/v1\nkind: Status\nmetadata: {name: a}\nstatus: Failure",
        "apiVersion: v1\nkind: Namespace\nmetadata: {generateName: a-}",
    ],
)
def test_a_valid_object_beside_the_pods_is_not_refused(tmp_path, other):
    assert list(read(tmp_path, f"{other}\n---\n{yaml.safe_dump(pod('a'))}").pods) == ["shop/a"]


def test_real_pods_pass_the_check_of_spelling():
    for case in load("snapshots-"):
        for item in json.loads(case["files"]["snapshot/cluster.json"])["items"]:
            if item["kind"] == "Pod":
                assert check_spelling(item, Pod) is None


def test_a_large_dump_reads_as_its_plain_values_do(tmp_path, monkeypatch):
    monkeypatch.setattr(dump, "_REPORT_EVERY", 1 << 18)
    path = tmp_path / "cluster.json"
    cluster_dump.write_dump(path, nodes=10)
    # Large enough to be mapped, with one item that is not UTF-8.
    path.write_bytes(path.read_bytes().replace(b"standard-16", b"caf\xe9", 1))
    steps = []
    snapshot = read_snapshot([str(path)], progress=lambda *step: steps.append(step))
    assert len(snapshot.pods) == 10 * cluster_dump.PODS_PER_NODE
    assert snapshot == read(tmp_path, b"// A comment bars the fast way.\n" + path.read_bytes())
    assert len(steps) > 5
    assert steps == sorted(steps)
    assert steps[-1] == (path.stat().st_size,) * 2
