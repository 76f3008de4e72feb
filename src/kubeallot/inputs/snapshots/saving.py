"""Writes a snapshot folder. It never replaces a file, and leaves nothing behind when it fails."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from kubeallot.api.codec import to_json, to_plain
from kubeallot.api.errors import InputError
from kubeallot.api.kinds import POD_METRICS
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.inputs.formats.text import file_error, list_folder
from kubeallot.inputs.nodes.config_files import CONFIGZ
from kubeallot.inputs.nodes.node_folder import SUMMARY
from kubeallot.inputs.nodes.usage import NANOCORES_PER_MILLICORE
from kubeallot.inputs.objects.builder import Notes
from kubeallot.inputs.snapshots.files import NODES_FOLDER
from kubeallot.inputs.snapshots.redaction import saved_document, saved_node, saved_pod, saved_workload
from kubeallot.simulation.snapshot import NodeFiles, Snapshot

OBJECTS = "cluster.json"


def snapshot_files(snapshot: Snapshot) -> dict[str, bytes]:
    """The content of each file, by its path in the folder, for a snapshot of a live cluster."""
    files = {}
    for name, known in snapshot.node_files.items():
        if known.config:
            files[f"{NODES_FOLDER}/{name}/{CONFIGZ}"] = indented({"kubeletconfig": known.config})
        if known.memory_usage and not known.usage_is_lower_bound:
            files[f"{NODES_FOLDER}/{name}/{SUMMARY}"] = indented(_summary(known))
    # One object on each line is compact, and still suits grep and diff.
    items = b",\n".join(map(to_json, _objects(snapshot)))
    return files | {OBJECTS: b'{"apiVersion":"v1","kind":"List","items":[\n' + items + b"\n]}\n"}


def indented(value: object) -> bytes:
    return msgspec.json.format(to_json(value), indent=2) + b"\n"


def check_unused(folder: str, beside: Collection[str] = ()) -> None:
    """The folder must be new, or hold only files named in `beside`."""
    if os.path.lexists(folder) and any(name not in beside for name in list_folder(folder)):
        raise InputError("is not empty, and is left as it is", file=folder, hint="name a new folder")


def save(files: Mapping[str, bytes], folder: str, beside: Collection[str] = ()) -> None:
    """A new folder appears whole. One that exists may be a mount point, so it is filled, not replaced."""
    check_unused(folder, beside)
    target = Path(folder).absolute()
    exists = target.exists()
    # The name is hidden, so readers ignore the folder if a killed run leaves it behind.
    staged = (target if exists else target.parent) / f".partial-{secrets.token_hex(4)}"
    try:
        for name, data in files.items():
            _write(staged / name, data)
        if exists:
            _move_into(target, staged, list(dict.fromkeys(Path(name).parts[0] for name in files)))
        else:
            staged.rename(target)
    except OSError as error:
        raise file_error(error, folder) from None
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _move_into(target: Path, staged: Path, names: list[str]) -> None:
    """Move the files in the order given, so that the objects of a snapshot arrive last."""
    moved = []
    try:
        for name in names:
            if os.path.lexists(target / name):
                raise InputError("appeared meanwhile, and is left as it is", file=str(target / name))
            (staged / name).rename(target / name)
            moved.append(name)
    except BaseException:
        for name in moved:
            (target / name).rename(staged / name)
        raise


def _objects(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    by_node = {name: known.assumptions for name, known in snapshot.node_files.items() if known.assumptions}
    empty_kinds = tuple(kind for kind, documents in snapshot.documents.items() if not documents)
    notes = Notes(snapshot.server_version, tuple(snapshot.assumptions), by_node, empty_kinds)
    yield {"apiVersion": "kubeallot/v1", "kind": Notes.KIND, **to_plain(notes)}
    yield from map(saved_node, snapshot.nodes.values())
    yield from map(saved_pod, snapshot.pods.values())
    yield from map(saved_workload, snapshot.workloads)
    for documents in snapshot.documents.values():
        yield from map(saved_document, documents)
    yield from _pod_metrics(snapshot)


def _summary(known: NodeFiles) -> dict[str, Any]:
    def cpu_of(uid: str, name: str) -> dict[str, Any]:
        used = known.cpu_usage.get(uid, {}).get(name)
        return {} if used is None else {"cpu": {"usageNanoCores": used * NANOCORES_PER_MILLICORE}}

    return {
        "pods": [
            {
                "podRef": {"uid": uid},
                "containers": [
                    {"name": name, "memory": {"usageBytes": used}, **cpu_of(uid, name)}
                    for name, used in usage.items()
                ],
            }
            for uid, usage in known.memory_usage.items()
        ]
    }


def _pod_metrics(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    for pod in snapshot.pods.values():
        known = snapshot.node_files.get(pod.spec.node_name)
        if known and known.usage_is_lower_bound and pod.uid in known.memory_usage:
            usage = known.memory_usage[pod.uid]
            cpu = {name: {CPU: f"{used}m"} for name, used in known.cpu_usage.get(pod.uid, {}).items()}
            yield {
                "apiVersion": POD_METRICS.api_version,
                "kind": POD_METRICS.name,
                "metadata": {"name": pod.name, "namespace": pod.namespace},
                "containers": [
                    {"name": name, "usage": {MEMORY: str(used), **cpu.get(name, {})}}
                    for name, used in usage.items()
                ],
            }
