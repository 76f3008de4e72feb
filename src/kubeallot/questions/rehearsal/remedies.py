"""The remedies that help a drain and a rollout alike: more nodes, and a larger quota."""

import json
import shlex
from collections.abc import Callable, Iterator

from kubeallot.answers.results import Action, Remedy
from kubeallot.answers.words import counted, listing
from kubeallot.api.codec import to_plain
from kubeallot.api.documents import Document
from kubeallot.api.pod import Pod, ResourceList
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.apiserver.quota import ResourceQuota
from kubeallot.apiserver.quota_usage import pod_usage
from kubeallot.apiserver.refusals import Cause
from kubeallot.remedies.size_search import Scale, largest_size
from kubeallot.simulation.apply_objects import count_quota
from kubeallot.simulation.controller_queue import Setback
from kubeallot.simulation.node_changes import add_node_like
from kubeallot.simulation.state import ClusterState

Change = Callable[[ClusterState], object]
# It plays the question after a change. If that solves the problem, it returns a sentence on the outcome.
Verify = Callable[[Change], str | None]

_MOST_NEW_NODES = 1024


def fewest(most: int, verify: Callable[[int], str | None], guess: int = 1) -> tuple[int, str] | None:
    """Return the least number from 1 to `most` that is verified, with what `verify` said of it."""
    said: dict[int, str | None] = {0: None}

    def passes(number: int) -> bool:
        if number not in said:
            said[number] = verify(number)
        return said[number] is not None

    enough = min(guess, most)
    while not passes(enough):
        if enough >= most:
            return None
        enough = min(most, enough * 2)
    if enough == guess and not passes(enough - 1):
        return enough, said[enough] or ""
    enough = min(number for number, text in said.items() if text is not None)
    gap = enough - max(number for number in said if number < enough)
    least = largest_size(enough - gap, [Scale(gap, lambda _, step: enough - step)], passes) or enough
    return least, said[least] or ""


def more_nodes(
    models: list[str], missing_pods: int, verify: Verify, guess: Callable[[str], int] = lambda _: 1
) -> Iterator[Remedy]:
    """`models` are the nodes to copy, best first. No more are added than there are pods without a place."""
    for model in dict.fromkeys(filter(None, models)):

        def with_nodes(number: int, model: str = model) -> str | None:
            return verify(lambda state: [add_node_like(state, model) for _ in range(number)])

        if found := fewest(min(missing_pods, _MOST_NEW_NODES), with_nodes, guess(model)):
            yield Remedy(kind="nodes", text=f"Add {counted(found[0], 'node')} like {model}. {found[1]}")
            return


def larger_quota(
    state: ClusterState, setback: Setback, missing_pods: int, verify: Verify
) -> Iterator[Remedy]:
    """`state` is where the play ended, with the quota as full as it gets."""
    refusal, objects, namespace = setback.refusal, state.objects, setback.pod.namespace
    if (
        refusal is None
        or refusal.figures.get("cause") != Cause.QUOTA
        or not refusal.message.startswith("pods ")
    ):
        return
    name = str(refusal.figures["name"])
    quota, document = (
        objects.store.get(ResourceQuota, name, namespace),
        objects.store.document("ResourceQuota", name, namespace),
    )
    pod = _as_stored(state, setback.pod)
    if quota is None or document is None or pod is None:
        return
    used = objects.quota_use.get((namespace, name), quota.status.used)
    usage = pod_usage(pod, objects.control_plane_release)

    def raised(pods: int) -> ResourceList:
        needed = {key: _times(usage[key], pods) + used.get(key, ZERO) for key in quota.hard if key in usage}
        return {key: amount for key, amount in needed.items() if amount > quota.hard[key]}

    def with_quota(pods: int) -> str | None:
        spec = document.plain["spec"] | {"hard": to_plain(quota.hard | raised(pods))}
        changed = Document(document.kind, document.plain | {"spec": spec})
        return verify(lambda state: count_quota(state.objects, changed))

    if found := fewest(missing_pods, with_quota):
        hard = raised(found[0])
        amounts = listing(f"{key}={amount}" for key, amount in hard.items())
        action = patch_action("resourcequota", namespace, name, {"spec": {"hard": to_plain(hard)}})
        yield Remedy(kind="quota", text=f"Raise the quota {name} to {amounts}. {found[1]}", actions=[action])


def _as_stored(state: ClusterState, manifest: Pod) -> Pod | None:
    """Return the pod with the defaults that admission gives it before the quota sees it."""
    objects = state.fork().objects
    for each in list(objects.store.of(ResourceQuota, manifest.namespace)):
        objects.remove_document("ResourceQuota", each.name, manifest.namespace)
    pod = objects.rules_on("").create(manifest)
    return pod if isinstance(pod, Pod) else None


def _times(amount: Quantity, factor: int) -> Quantity:
    return sum([amount] * (factor - 1), amount)


def patch_action(resource: str, namespace: str, name: str, patch: dict[str, object]) -> Action:
    words = ["kubectl", "patch", f"{resource}/{name}", f"--namespace={namespace}", "--type=merge"]
    command = shlex.join([*words, "-p", json.dumps(patch, separators=(",", ":"))])
    return Action(verb="patch", namespace=namespace, pod="", patch=patch, command=command)
