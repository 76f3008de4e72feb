"""Saves the sizes that pods have before a plan, as manifests that `plan` reads."""

import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from kubeallot.answers.words import listing
from kubeallot.api.codec import to_plain
from kubeallot.api.errors import InputError
from kubeallot.api.pod import Container, Pod
from kubeallot.checkpoint.atomic import create_file
from kubeallot.questions.plan.results import Plan


def pods_to_change(plan: Plan, pods: Mapping[str, Pod]) -> list[Pod]:
    return [
        pods[name] for name in sorted({f"{step.namespace}/{step.pod}" for step in plan.steps if step.send})
    ]


def save_old_sizes(pods: Sequence[Pod], path: Path | None) -> Path:
    """Write a new file, which is there either whole or not at all. Without `path` a free name is chosen."""
    manifests = {"apiVersion": "v1", "items": list(map(_manifest, pods)), "kind": "List"}
    data = msgspec.json.format(msgspec.json.encode(manifests), indent=2) + b"\n"
    for candidate in [path] if path else _default_paths():
        try:
            create_file(candidate, data)
        except OSError as error:
            failure = error
        else:
            return candidate
    hint = "nothing was sent; name another file with --undo-file"
    raise InputError(f"the old sizes cannot be saved: {failure.strerror}", file=str(candidate), hint=hint)


def _default_paths() -> Iterator[Path]:
    """The working directory may be read-only, as in a container."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for folder in (Path(), Path(tempfile.gettempdir())):
        yield folder / f"kubeallot-undo-{stamp}.json"
        yield folder / f"kubeallot-undo-{stamp}-{os.urandom(3).hex()}.json"


def _manifest(pod: Pod) -> dict[str, Any]:
    def sizes(containers: Sequence[Container]) -> list[Any]:
        kept = (
            Container(each.name, "", each.resources, each.resize_policy, each.restart_policy)
            for each in containers
        )
        return list(map(to_plain, kept))

    spec = {
        "initContainers": sizes(pod.spec.init_containers),
        "containers": sizes(pod.spec.containers),
        "resources": pod.spec.resources and to_plain(pod.spec.resources),
    }
    metadata = {"name": pod.name, "namespace": pod.namespace}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {k: v for k, v in spec.items() if v},
    }


def undo_warnings(plan: Plan) -> list[str]:
    """Kubernetes lets a resize add a request or a limit, but not remove one."""
    sent = {step.number for step in plan.steps if step.send}
    names = [
        f"{result.namespace}/{result.pod}"
        for result in plan.results
        if not sent.isdisjoint(result.steps) and any(each.before is None for each in result.changes)
    ]
    text = (
        f"The plan adds a request or a limit to {listing(names, 3)}. Only a new pod can be without it again."
    )
    return [text] if names else []
