"""Pods that share parts are the pods that were written, to the letter."""

import random

import msgspec

from benchmarks import cluster_dump
from kubeallot import Pod, from_plain, to_plain
from kubeallot.inputs.snapshots.files import read_snapshot


def test_sharing_keeps_every_value_and_its_spelling(tmp_path):
    chance, items = random.Random(0), msgspec.json.decode(msgspec.json.encode(list(cluster_dump.objects(4))))
    pods = [each for each in items if each["kind"] == "Pod"]
    for each in pods:
        status = each["status"]["containerStatuses"][0]
        lists = each["spec"]["containers"][0]["resources"], status["resources"]
        for amounts in (*(one["requests"] for one in lists), status["allocatedResources"]):
            amounts["memory"] = chance.choice(("1Gi", "1Gi", "1073741824", "2Gi"))
        each["metadata"]["labels"]["track"] = chance.choice("aab")
        del each["spec"]["tolerations"][chance.randint(1, 2) :]
    cluster_dump.write_objects(tmp_path / "dump.json", items)
    read = list(read_snapshot([str(tmp_path / "dump.json")]).pods.values())
    assert to_plain(read) == to_plain(from_plain(pods, list[Pod]))
    assert len({id(each.spec.containers) for each in read}) < len(read)
