"""Resizes and deletions, spelled as patches and as kubectl commands that are safe to paste."""

import json
import shlex
from typing import Any

from kubeallot.answers.results import Action
from kubeallot.api.codec import to_plain
from kubeallot.api.pod import Pod
from kubeallot.simulation.resizes import Sizes


def patch_of(pod: Pod, sizes: Sizes) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    for key, containers in (
        ("initContainers", pod.spec.init_containers),
        ("containers", pod.spec.containers),
    ):
        named = [each.name for each in containers if each.name in sizes.containers]
        if named:
            spec[key] = [{"name": name, "resources": to_plain(sizes.containers[name])} for name in named]
    if sizes.pod_level:
        spec["resources"] = to_plain(sizes.pod_level)
    return {"spec": spec}


def patch_flags(patch: dict[str, Any]) -> str:
    return shlex.join(["--subresource=resize", "-p", json.dumps(patch, separators=(",", ":"))])


def resize_action(pod: Pod, sizes: Sizes) -> Action:
    patch = patch_of(pod, sizes)
    command = f"{kubectl_line('patch', pod)} {patch_flags(patch)}"
    return Action(verb="resize", namespace=pod.namespace, pod=pod.name, patch=patch, command=command)


def delete_action(pod: Pod) -> Action:
    return Action(verb="delete", namespace=pod.namespace, pod=pod.name, command=kubectl_line("delete", pod))


def kubectl_line(verb: str, pod: Pod, *flags: str) -> str:
    """The names are joined to `pod/` and `--namespace=`, so that neither can be read as a flag."""
    return shlex.join(["kubectl", verb, f"pod/{pod.name}", f"--namespace={pod.namespace}", *flags])
