"""A large indented list is cut at its line breaks. That gives what the same JSON gives on one line."""

import copy
import json

import msgspec
import pytest

from benchmarks import cluster_dump
from kubeallot import InputError
from kubeallot.inputs.objects import dump, indented_list
from kubeallot.inputs.objects.builder import SnapshotBuilder
from kubeallot.inputs.snapshots.files import read_snapshot


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    monkeypatch.setattr(indented_list, "_RUN_BYTES", 20_000)


@pytest.fixture
def items():
    return msgspec.json.decode(msgspec.json.encode(list(cluster_dump.objects(2))))


@pytest.fixture
def read(tmp_path):
    def snapshot(text):
        (tmp_path / "dump.json").write_bytes(text.encode())
        return read_snapshot([str(tmp_path / "dump.json")])

    return snapshot


def listed(items, **more):
    return {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}, **more}


def pods_in(items):
    return [each for each in items if each["kind"] == "Pod"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=repr)
@pytest.mark.parametrize("indent", [2, 4, "\t"], ids=repr)
def test_any_indentation_is_cut_at_its_line_breaks(read, items, indent, line_end):
    text = json.dumps(listed(items), indent=indent).replace("\n", line_end)
    _, found = dump._indented_list(text.encode(), dump._Reporter(b"", None))
    assert len(found) == len(items)
    assert sum(not isinstance(each, msgspec.Raw) for each in found) > len(pods_in(items)) / 2
    assert read(text) == read(json.dumps(listed(items)))


ODD_PODS = {
    "a null": lambda pod: pod["spec"].update(nodeSelector=None),
    "a bad quantity": lambda pod: pod["spec"]["containers"][0]["resources"]["requests"].update(cpu="much"),
    "no container": lambda pod: pod["spec"].update(containers=[]),
    "no name": lambda pod: pod["metadata"].pop("name"),
    "no status": lambda pod: pod.pop("status"),
    "another group": lambda pod: pod.update(apiVersion="example.com/v1"),
    "text like a cut": lambda pod: pod["metadata"].update(annotations={"a": "\n        },\n        {"}),
}


@pytest.mark.parametrize("spoil", ODD_PODS.values(), ids=ODD_PODS)
def test_an_odd_pod_among_the_others_is_read_as_it_is_alone(read, items, spoil):
    spoil(pods_in(items)[30])
    assert read(json.dumps(listed(items), indent=4)) == read(json.dumps(listed(items)))


ODD_WORKLOADS = {
    "none": lambda workload: None,
    "a null": lambda workload: workload["spec"]["template"]["spec"].update(nodeSelector=None),
    "no template": lambda workload: workload["spec"].pop("template"),
    "no name": lambda workload: workload["metadata"].pop("name"),
    "a manifest": lambda workload: workload["metadata"].pop("resourceVersion"),
    "another group": lambda workload: workload.update(apiVersion="example.com/v1"),
}


@pytest.mark.parametrize("spoil", ODD_WORKLOADS.values(), ids=ODD_WORKLOADS)
def test_so_is_an_odd_workload(read, items, spoil):
    first = next(each for each in items if each["kind"] == "Deployment")
    copies = [copy.deepcopy(first) for _ in range(40)]
    for number, each in enumerate(copies):
        each["metadata"]["name"] = f"copy-{number}"
    spoil(copies[20])
    snapshot = read(json.dumps(listed(copies + items), indent=4))
    assert snapshot == read(json.dumps(listed(copies + items)))
    assert sum(each.metadata.name.startswith("copy-") for each in snapshot.workloads) >= 39


def test_lists_that_follow_each_other_are_all_read(read, items):
    text = "\n".join(json.dumps(listed(part), indent=4) for part in (items[:-20], items[-20:]))
    assert read(text) == read(json.dumps(listed(items)))


def test_objects_at_the_same_depth_under_another_key_are_no_items(read, items):
    whole = listed(items[:-20], others=items[-20:])
    snapshot = read(json.dumps(whole, indent=4))
    assert snapshot == read(json.dumps(whole))
    assert len(snapshot.pods) == len(pods_in(items[:-20]))


def test_a_fault_in_the_middle_is_named_by_its_line(read, items):
    lines = json.dumps(listed(items), indent=4).split("\n")
    place = next(number for number in range(5000, len(lines)) if '"phase": ' in lines[number])
    lines[place] = lines[place].replace(":", "")
    with pytest.raises(InputError, match=f"line {place + 1}"):
        read("\n".join(lines))


def test_progress_goes_on_while_items_other_than_pods_are_decoded(tmp_path, items, monkeypatch):
    monkeypatch.setattr(dump, "_REPORT_EVERY", 20_000)
    node = next(each for each in items if each["kind"] == "Node")
    nodes = [node | {"metadata": node["metadata"] | {"name": f"n{number}"}} for number in range(60)]
    (tmp_path / "dump.json").write_text(json.dumps(listed(nodes), indent=4))
    builder, reports = SnapshotBuilder(), []

    def progress(done, total):
        reports.append((done / total, len(builder.snapshot.nodes) / len(nodes)))

    dump.add_file(builder, str(tmp_path / "dump.json"), progress)
    assert reports[-1][0] > 0.5
    assert all(abs(reported - added) < 0.1 for reported, added in reports)
