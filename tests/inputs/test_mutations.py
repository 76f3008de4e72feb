"""Damaged input is read, or refused with the name of its file. It never raises anything else."""

import functools
import json
import random

import pytest
import yaml

from kubeallot.api.errors import InputError
from kubeallot.inputs.snapshots.files import read_snapshot
from tests.inputs.objects import deployment, listed, pod, write
from tests.inputs.shop import cluster_objects
from tests.inputs.test_podresources import BLOCK, PROTOBUF
from tests.recorded import load

ROUNDS = 60
ODD_VALUES = [
    None,
    True,
    -1,
    1.5,
    1e300,
    10**30,
    "",
    "x",
    "List",
    "\0",
    "\ud800",
    [],
    [None],
    [[]],
    {},
    {"a": {}},
]
ODD_BYTES = [bytes([each]) for each in b'{}[]":,-&*!|>#\\\n\t\0\xff'] + [
    b"<<: ",
    b"1e999",
    b"9" * 5000,
    b"\\ud800",
]

RECORDED = {name.rpartition("/")[2]: text for name, text in load("snapshots-fit")[0]["files"].items()}
NOTES = {"kind": "KubeallotNotes", "assumptions": ["a"], "nodeAssumptions": {"node-1": ["b"]}}
SUMMARY = {"pods": [{"podRef": {"uid": "u"}, "containers": [{"name": "app", "memory": {"usageBytes": 1}}]}]}
SAMPLES = {
    "cluster.json": RECORDED["cluster.json"],
    "kinds.json": json.dumps(listed(NOTES, *cluster_objects())),
    "manifest.yaml": yaml.safe_dump_all([deployment("b"), pod("a", node="node-1")])
    + "x: &x {a: 1}\ny: {<<: *x}\n",
    "nodes/node-1/node.json": json.dumps(BLOCK),
    "nodes/node-1/podresources.json": PROTOBUF,
    "nodes/node-1/summary.json": json.dumps(SUMMARY),
    **{
        f"nodes/node-1/{name}": RECORDED[name]
        for name in ("configz.json", "lscpu.txt", "allocated_pods_state")
    },
}


def places(value):
    for key in (
        list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(value[key])


@functools.cache
def as_json(text):
    return json.dumps(list(yaml.safe_load_all(text.replace("}\n{", "}\n---\n{"))))


def with_odd_value(text, chance):
    documents = json.loads(as_json(text))
    holder, key = chance.choice(list(places(documents)))
    holder[key] = chance.choice(ODD_VALUES)
    return "\n".join(map(json.dumps, documents))


def with_odd_bytes(text, chance):
    data = text.encode()
    start = chance.randrange(len(data))
    end = chance.choice([start, start + 1, start + 20, len(data)])
    return data[:start] + chance.choice([b"", *ODD_BYTES]) + data[end:]


@pytest.mark.parametrize("mutate", [with_odd_value, with_odd_bytes])
@pytest.mark.parametrize("name", SAMPLES)
def test_mutated(tmp_path, name, mutate):
    write(tmp_path / "a.json", [pod("a", node="node-1"), json.loads(RECORDED["cluster.json"])["items"][0]])
    if "podresources" in name:
        write(tmp_path / "nodes/node-1/node.json", BLOCK)
    chance = random.Random(name)
    refused = 0
    for _ in range(ROUNDS):
        path = write(tmp_path / name, mutate(SAMPLES[name], chance))
        try:
            read_snapshot([str(tmp_path)])
        except InputError as error:
            assert error.file == path or error.subject == "Node node-1"
            refused += 1
    assert refused
