"""`kubeallot collect` on a real API server, and how a folder is written."""

import errno
import os
import re
from pathlib import Path

import pytest

import kubeallot
from kubeallot.api import kinds
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.meta import Metadata
from kubeallot.api.pod import Pod
from kubeallot.cli.main import main
from kubeallot.client.live import read_cluster
from kubeallot.client.question import EVERYTHING
from kubeallot.inputs.annotations.assignments import ASSIGNMENTS
from kubeallot.inputs.snapshots.files import read_snapshot
from kubeallot.inputs.snapshots.redaction import saved_document, saved_pod
from kubeallot.inputs.snapshots.saving import save, snapshot_files
from tests.inputs.shop import OPAQUE, SECRET
from tests.recorded import load, write_files

FILES = {"nodes/n1/configz.json": b"{}", "cluster.json": b"[]"}


def content(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("user", ["admin", "team"])
def test_a_snapshot_holds_what_the_cluster_told_and_no_secret(shop, tmp_path, user):
    assert main(["collect", str(tmp_path / "saved"), "--kubeconfig", shop.kubeconfig(user)]) == 0
    assert not any(SECRET.encode() in data for data in content(tmp_path).values())

    saved = read_snapshot([str(tmp_path / "saved")])
    live = read_cluster(EVERYTHING, kubeconfig=shop.kubeconfig(user))
    assert SECRET in repr(live)
    assert {name: pod.spec for name, pod in saved.pods.items()} == {n: p.spec for n, p in live.pods.items()}
    assert [node.status for node in saved.nodes.values()] == [node.status for node in live.nodes.values()]
    assert [(w.kind, w.template.spec, w.selector, w.replicas) for w in saved.workloads] == [
        (w.kind, w.template.spec, w.selector, w.replicas) for w in live.workloads
    ]
    assert saved.documents.keys() == live.documents.keys()
    assert saved.documents["LimitRange"][0].plain["spec"] == live.documents["LimitRange"][0].plain["spec"]
    assert saved.node_files == live.node_files
    assert (saved.assumptions, saved.server_version) == (live.assumptions, live.server_version)
    assert saved.warnings == []


def test_a_snapshot_answers_as_the_cluster_does(shop, tmp_path, capfd):
    live = f"--kubeconfig={shop.kubeconfig()}"
    assert main(["collect", str(tmp_path), live]) == 0
    assert "Saved 3 nodes, 7 pods, 4 workloads" in capfd.readouterr().out
    questions = {
        "resize deploy/web -n shop --cpu 3800m": "Deferred",
        "resize web-0 -n shop --memory 100Mi --memory-limit 150Mi": "Stuck",
        "resize db-0 -n shop --cpu 1": "Accepted",
        "status": "n3",
    }
    for question, word in questions.items():
        sources = live, f"--filename={tmp_path}"
        first, second = (
            (main([*question.split(), "-ojson", each]), capfd.readouterr().out) for each in sources
        )
        assert first == second
        assert word in first[1]


def test_every_annotation_that_the_engine_reads_is_saved():
    source = "".join(path.read_text() for path in Path(kubeallot.__file__).parent.rglob("*.py"))
    annotations = dict.fromkeys([*re.findall(r'_ANNOTATION = "(.*)"', source), ASSIGNMENTS], "a")
    assert len(annotations) > 3
    assert saved_pod(Pod(Metadata(annotations=annotations)))["metadata"]["annotations"] == annotations


def test_recorded_clusters_are_saved_without_loss(tmp_path):
    for number, case in enumerate(load("snapshots-")):
        write_files(case["files"], tmp_path / str(number))
        original = read_snapshot([str(tmp_path / f"{number}/snapshot/cluster.json")])
        (tmp_path / "saved.json").write_bytes(snapshot_files(original)["cluster.json"])
        saved = read_snapshot([str(tmp_path / "saved.json")])
        for name, pod in original.pods.items():
            copy = saved.pods[name]
            assert (copy.spec, copy.is_static, copy.is_mirror) == (pod.spec, pod.is_static, pod.is_mirror)
            assert copy.status.all_container_statuses == pod.status.all_container_statuses
            for kind in ("PodResizePending", "PodResizeInProgress"):
                assert copy.status.condition(kind) == pod.status.condition(kind)
            assert saved_pod(copy) == saved_pod(pod)


@pytest.mark.parametrize("kind", [kind.name for kind in kinds.DOCUMENTS if kind is not kinds.POD_METRICS])
def test_a_field_that_nobody_listed_stays_out(kind):
    new = {"addedLater": SECRET}
    plain = new | {
        "kind": kind,
        "metadata": new | {"name": "a", "annotations": new},
        "spec": new,
        "status": new,
    }
    assert SECRET not in repr(saved_document(Document(kind, plain)))


def test_a_claim_keeps_its_allocation_without_what_the_driver_added():
    results = [{"request": "gpu", "driver": "gpu.example.com", "pool": "n1", "device": "gpu-0"}]
    status = {
        "allocation": {"devices": {"results": results, "config": OPAQUE}},
        "devices": [{"data": SECRET}],
    }
    saved = saved_document(Document("ResourceClaim", {"metadata": {"name": "a"}, "status": status}))
    assert saved["status"] == {"allocation": {"devices": {"results": results}}}


def test_an_existing_snapshot_is_left_alone(tmp_path, capsys):
    save(FILES, str(tmp_path))
    assert main(["collect", str(tmp_path)]) == 2
    assert "is not empty" in capsys.readouterr().err
    assert content(tmp_path) == FILES


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="not a directory"):
        save(FILES, str(tmp_path / "file"))
    assert content(tmp_path) == {"file": b"mine"}


@pytest.mark.parametrize(
    ("exists", "owner", "name", "failing_call"),
    [
        *((exists, os, "fsync", call) for exists in (False, True) for call in (1, 2)),
        (False, Path, "rename", 1),
        (True, Path, "rename", 1),
        (True, Path, "rename", 2),
    ],
)
def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch, exists, owner, name, failing_call):
    folder = tmp_path if exists else tmp_path / "new"
    real, calls = getattr(owner, name), []

    def full_disk(*arguments):
        calls.append(arguments)
        if len(calls) == failing_call:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(*arguments)

    monkeypatch.setattr(owner, name, full_disk)
    with pytest.raises(InputError, match="no space left"):
        save(FILES, str(folder))
    assert list(tmp_path.iterdir()) == []
    save(FILES, str(folder))
    assert content(folder) == FILES


@pytest.mark.parametrize("flags", [["--this-node", "--context=a"], ["--kubelet-config=a"]])
def test_flags_of_the_other_mode_are_refused(tmp_path, flags, capsys):
    assert main(["collect", str(tmp_path), *flags]) == 2
    assert "--this-node" in capsys.readouterr().err
