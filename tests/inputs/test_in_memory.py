"""Objects that a program already holds, given to the library."""

import datetime

import pytest

import kubeallot
from kubeallot.api.errors import InputError
from kubeallot.inputs.changes.files import changes_of, read_changes
from kubeallot.inputs.snapshots.memory import snapshot_of
from tests.inputs.objects import deployment, listed, node, pod, read, write

NODE, POD, WEB = node("n1"), pod("a"), deployment("web")


def test_every_grouping_gives_what_a_file_gives(tmp_path):
    expected = read(tmp_path, listed(NODE, POD, WEB))
    typed_node, typed_pod = expected.nodes["n1"], expected.pods["shop/a"]
    groupings = [
        (NODE, POD, WEB),
        ([NODE, (POD, WEB)],),
        (iter([NODE, POD, WEB]),),
        (listed(NODE, POD, WEB),),
        (typed_node, [typed_pod], WEB),
        (listed(typed_node, typed_pod, WEB),),
        (write(tmp_path / "node.json", NODE), POD, WEB),
        ([tmp_path / "node.json", POD, WEB],),
    ]
    for given in groupings:
        assert kubeallot.load(*given).snapshot == expected


def test_objects_are_copied_and_take_the_namespace():
    manifest = pod("a", namespace="", labels={"app": "a"})
    manifest["metadata"]["creationTimestamp"] = datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC)
    snapshot = snapshot_of(manifest, namespace="team")
    manifest["metadata"]["labels"]["app"] = "b"
    metadata = snapshot.pods["team/a"].metadata
    assert (metadata.labels, metadata.creation_timestamp) == ({"app": "a"}, "2026-01-02T00:00:00Z")


def circular():
    manifest = pod("a")
    manifest["spec"]["self"] = manifest
    return manifest


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "found NoneType"),
        ([NODE, 7], "object 2: expected a dict"),
        (b"{}", "found bytes"),
        ({}, "the kind is missing"),
        ({"api_version": "v1", "kind": "Pod"}, "sanitize_for_serialization"),
        (POD | {"spec": object()}, "cannot be written as JSON"),
        (POD | {"spec": []}, "Pod shop/a: spec"),
        (circular(), "nested more than"),
    ],
)
@pytest.mark.parametrize("take", [kubeallot.load, snapshot_of, changes_of])
def test_a_wrong_type_is_an_input_error(take, value, words):
    with pytest.raises(InputError, match=words):
        take(value)


@pytest.mark.parametrize(
    "wrong", [{"version": 1.34}, {"gates": ["A"]}, {"gates": {"A": "no"}}, {"node_files": 7}]
)
def test_a_wrong_option_is_named(wrong):
    with pytest.raises(InputError, match=f"^{next(iter(wrong))}: expected"):
        kubeallot.load(NODE, **wrong)


def test_changes_in_memory_are_those_of_a_file(tmp_path):
    [from_file] = read_changes(write(tmp_path / "web.json", WEB))
    kept, made = changes_of(from_file, [WEB])
    assert kept is from_file
    assert (made.namespace, made.target) == (from_file.namespace, from_file.target)
    with pytest.raises(InputError, match="none is a Pod"):
        changes_of(NODE)
    with pytest.raises(InputError, match="expected a path, found dict"):
        read_changes(WEB)
