"""A kubelet's folder to damage. A 1.34.3 kubelet wrote `sound_folder` for the pods of the example."""

import json
import shutil
from pathlib import Path

import yaml
from msgspec.structs import replace

from kubeallot.checkpoint.formats import decode_state, encode_as
from kubeallot.checkpoint.states import KINDS
from kubeallot.checkpoint.wire import Format
from tests.command_line import kubeallot

SOUND = Path(__file__).parent / "sound_folder"
EXAMPLE = Path(__file__).parents[2] / "examples/kubelet-folder"
_OBJECTS = json.dumps(list(yaml.safe_load_all((EXAMPLE / "pods.yaml").read_text())))
_BLOCK = json.dumps(yaml.safe_load((EXAMPLE / "node.yaml").read_text()))
UIDS = {each["metadata"]["name"]: each["metadata"].get("uid") for each in json.loads(_OBJECTS)}
# `db` has CPUs 2-3,10-11, 4Gi on NUMA node 0 and a GPU; `cache` has CPUs 4,12 and 2Gi on node 1.
# `web` is Burstable, with a Deferred resize.
DB, CACHE, WEB = UIDS["db"], UIDS["cache"], UIDS["web"]


def lscpu(cpus):
    rows = (f"{cpu},{cpu % 8 + cpu // 16 * 8},{cpu % 8 // 4},{cpu % 8 // 4}\n" for cpu in cpus)
    return "# CPU,Core,Socket,Node\n" + "".join(rows)


def sound(kind):
    return decode_state((SOUND / kind.file_name).read_bytes(), kind)


class Node:
    def __init__(self, root):
        self.root, self.folder = root, root / "kubelet"
        shutil.copytree(SOUND, self.folder)
        (root / "facts").mkdir()
        self.config = json.loads(_BLOCK)["kubelet"]
        self.machine = {"lscpu": lscpu(range(16)), "numa": [{"memory": "16Gi"}, {"memory": "16Gi"}]}
        self.objects = {each["metadata"]["name"]: each for each in json.loads(_OBJECTS)}

    def path(self, kind):
        return self.folder / kind.file_name

    def state(self, kind):
        return decode_state(self.path(kind).read_bytes(), kind)

    def contents(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def edit(self, kind, old, new):
        """As by hand, which leaves the checksum as it was."""
        text = self.path(kind).read_text()
        assert old in text
        self.path(kind).write_text(text.replace(old, new, 1))

    def cut(self, kind, before):
        text = self.path(kind).read_text()
        self.path(kind).write_text(text[: text.rindex(before)])

    def forge(self, kind, file_format=Format.BASIC, **fields):
        """With a right checksum."""
        self.path(kind).write_bytes(encode_as(replace(self.state(kind), **fields), file_format))

    def inputs(self, pods=True, facts=True):
        (self.root / "pods.json").write_text(json.dumps({"kind": "List", "items": [*self.objects.values()]}))
        (self.root / "facts/node.json").write_text(
            json.dumps({"machine": self.machine, "kubelet": self.config})
        )
        return ["-f", self.root / "pods.json"] * pods + ["--node-files", self.root / "facts"] * facts

    def run(self, *arguments, **inputs):
        return kubeallot("checkpoint", *arguments, self.folder, *self.inputs(**inputs), "-o", "json")

    def faults(self, *arguments, **inputs):
        run = self.run("verify", *arguments, **inputs)
        found = [*(each for file in run.json["files"] for each in file["findings"]), *run.json["findings"]]
        codes = [each["code"] for each in found if each["severity"] != "Note"]
        assert run.status == bool(codes)
        return codes

    def repair(self, *arguments, **inputs):
        """The pods that lose something. The repair must succeed, and leave no fault."""
        run = self.run("repair", "--write", *arguments, **inputs)
        assert run.status == 0, run
        assert self.faults(**inputs) == []
        return sorted({loss["pod"] or loss["uid"] for file in run.json["files"] for loss in file["lost"]})

    def obstacle(self, **inputs):
        """Why the one faulty file is not repaired. Nothing must change."""
        before = self.contents()
        run = self.run("repair", "--write", **inputs)
        assert (run.status, self.contents()) == (1, before)
        (obstacle,) = (file["obstacle"] for file in run.json["files"] if file["obstacle"])
        return obstacle

    def is_as_it_was(self):
        return all(self.path(kind).read_bytes() == (SOUND / kind.file_name).read_bytes() for kind in KINDS)
