"""The actions of remedies, spelled as patches and as kubectl commands that are safe to paste."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from kubeallot.answers.results import Action
from kubeallot.api.codec import to_json
from kubeallot.api.pod import Pod, Resources
from kubeallot.simulation.resizes import Sizes

_TIMEOUT = "--timeout=10m"


def patch_of(pod: Pod, sizes: Sizes) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    for key, containers in (
        ("initContainers", pod.spec.init_containers),
        ("containers", pod.spec.containers),
    ):
        for each in containers:
            if each.name in sizes.containers:
                resources = _plain(sizes.containers[each.name])
                spec.setdefault(key, []).append({"name": each.name, "resources": resources})
    if sizes.pod_level:
        spec["resources"] = _plain(sizes.pod_level)
    return {"spec": spec}


def _plain(resources: Resources) -> dict[str, dict[str, str]]:
    plain: dict[str, dict[str, str]] = {}
    for side, amounts in (("limits", resources.limits), ("requests", resources.requests)):
        if amounts:
            written = plain[side] = {}
            for resource, amount in amounts.items():
                written[resource] = str(amount)
    return plain


def patch_flags(patch: dict[str, Any]) -> str:
    text = to_json(patch).decode()
    # The standard encoder is slower, but it escapes what a terminal could mangle.
    text = text if text.isascii() else json.dumps(patch, separators=(",", ":"))
    return f"--subresource=resize -p {shlex.quote(text)}"


def resize_action(pod: Pod, sizes: Sizes) -> Action:
    patch = patch_of(pod, sizes)
    command = f"{kubectl_line('patch', pod)} {patch_flags(patch)}"
    return Action(verb="resize", namespace=pod.namespace, pod=pod.name, patch=patch, command=command)


def evict_action(pod: Pod, destination: str) -> Action:
    """kubectl has no verb for one eviction, so the request is posted as it is. A budget can refuse it."""
    from urllib.parse import quote

    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
    }
    path = f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods/{quote(pod.name, safe='')}/eviction"
    write = shlex.join(["printf", "%s", json.dumps(body, separators=(",", ":"))])
    command = f"{write} | {shlex.join(['kubectl', 'create', f'--raw={path}', '-f', '-'])}"
    return Action(verb="evict", namespace=pod.namespace, pod=pod.name, command=command, node=destination)


def await_replacement_actions(pod: Pod) -> Iterator[Action]:
    """Wait until an evicted pod is gone, and then until its controller's pods are Ready."""
    owner = pod.metadata.controller
    on_pods = ["kubectl", "wait", "pods", f"--namespace={pod.namespace}"]
    # A StatefulSet's replacement has the same name and may exist already, so the node tells the two apart.
    old = f"--field-selector=metadata.name={pod.name},spec.nodeName={pod.spec.node_name}"
    commands = [shlex.join([*on_pods, old, "--for=delete", _TIMEOUT])]
    if owner and owner.kind == "StatefulSet":
        commands.append(kubectl_line("wait", pod, "--for=create", _TIMEOUT))
        commands.append(kubectl_line("wait", pod, "--for=condition=Ready", _TIMEOUT))
    elif labels := ",".join(f"{key}={value}" for key, value in sorted(pod.metadata.labels.items())):
        running = "--field-selector=status.phase!=Failed,status.phase!=Succeeded"
        commands.append(
            shlex.join([*on_pods, f"--selector={labels}", running, "--for=condition=Ready", _TIMEOUT])
        )
    return (Action(verb="wait", namespace=pod.namespace, pod=pod.name, command=each) for each in commands)


def cordon_action(node: str, *, unschedulable: bool = True) -> Action:
    verb = "cordon" if unschedulable else "uncordon"
    return Action(
        verb=verb, namespace="", pod="", command=shlex.join(["kubectl", verb, f"node/{node}"]), node=node
    )


def create_action(pod: Pod, file: str) -> Action:
    """`file` holds the manifest that was asked about."""
    command = shlex.join(["kubectl", "apply", f"--namespace={pod.namespace}", f"--filename={file}"])
    return Action(verb="create", namespace=pod.namespace, pod=pod.name, command=command)


def kubectl_line(verb: str, pod: Pod, *flags: str) -> str:
    """The names are joined to `pod/` and `--namespace=`, so that neither can be read as a flag."""
    line = f"kubectl {verb} {shlex.quote(f'pod/{pod.name}')} {shlex.quote(f'--namespace={pod.namespace}')}"
    return f"{line} {shlex.join(flags)}" if flags else line
