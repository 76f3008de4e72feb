"""Tries resizes and deletions on engines of its own, and reads off how they end."""

from collections.abc import Mapping

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod
from kubeallot.api.release import Release
from kubeallot.api.selectors import first_untolerated
from kubeallot.apiserver.rules import PodRules
from kubeallot.kubelet.events import KILLING
from kubeallot.kubelet.preemption import victims_in
from kubeallot.kubelet.runtime import WHOLE_POD
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.node import SimulatedNode
from kubeallot.simulation.resizes import Patch, ResizeOutcome, Sizes, Verdict


class WhatIf:
    """Requests add up: each meets the nodes and quotas as the earlier ones left them."""

    def __init__(self, cluster: Cluster, usage: Mapping[str, Mapping[str, int]] | None = None) -> None:
        self.cluster = cluster
        # Bytes by pod UID, then container name. It stands above what the snapshot knows.
        self.usage = usage or {}
        self._nodes: dict[str, SimulatedNode] = {}
        self._api_releases: dict[str, Release] = {}
        self._rules: dict[Release, PodRules] = {}
        # Accepted resizes in their order, each as the pod before and after.
        self._history: list[tuple[Pod, Pod]] = []
        self._latest: dict[str, Pod] = {}
        self._refusals: dict[str, Refusal] = {}
        self._victims: dict[str, tuple[Pod, ...]] = {}
        # Those of resizes that were skipped to their end, and so left no events.
        self._unrecorded_restarts: dict[str, tuple[str, ...]] = {}

    def node(self, name: str) -> SimulatedNode:
        if name not in self._nodes:
            node = self._nodes[name] = self.cluster.restore(name)
            for uid in self.usage.keys() & node.pods.keys() if self.usage else ():
                known = node.runtime.conduct(uid).memory_usage
                known.pop(WHOLE_POD, None)
                known.update(self.usage[uid])
        return self._nodes[name]

    def rules(self, node: str) -> PodRules:
        if node not in self._api_releases:
            self._api_releases[node] = self.cluster.api_release(node)
        release = self._api_releases[node]
        if release not in self._rules:
            rules = self._rules[release] = self.cluster.rules(release)
            for before, after in self._history:
                rules.charge(before, after)
        return self._rules[release]

    def current(self, pod: Pod) -> Pod:
        uid, node = pod.metadata.uid, pod.spec.node_name
        return self.node(node).pods[uid] if node else self._latest.get(uid, pod)

    def validate(self, pod: Pod, change: Sizes | Patch) -> Pod | Refusal:
        """What the API server would make of the change. Nothing is stored."""
        rules, current = self.rules(pod.spec.node_name), self.current(pod)
        if isinstance(change, Patch):
            return rules.patch_resize(current, change.body)
        return rules.resize(current, change.containers, change.pod_level)

    def resize(self, pod: Pod, change: Sizes | Patch) -> None:
        before, after = self.current(pod), self.validate(pod, change)
        if isinstance(after, Refusal):
            self._refusals[pod.uid] = after
            return
        self._refusals.pop(pod.uid, None)
        if after.metadata.generation != before.metadata.generation:
            self._store(before, after)
        else:
            self.catch_up(pod)

    def repeat(self, pod: Pod, replica: ResizeOutcome) -> bool:
        """Give an untouched pod the valid resize that a replica completed, if admission allows. Say if so."""
        metadata, node, done = pod.metadata, self.node(pod.spec.node_name), replica.pod
        spec = replace(pod.spec, containers=done.spec.containers, init_containers=done.spec.init_containers)
        after = Pod(replace(metadata, generation=metadata.generation + 1), spec, pod.status)
        if node.pods[metadata.uid] is not pod or not node.skip_to(Pod(after.metadata, spec, done.status)):
            return False
        self._book(pod, after)
        self._latest[metadata.uid] = after
        self._unrecorded_restarts[metadata.uid] = replica.restarts
        return True

    def catch_up(self, pod: Pod) -> None:
        """Let a resize that the snapshot caught under way run to its end."""
        if pod.spec.node_name and not pod.metadata.deletion_timestamp:
            self.node(pod.spec.node_name).catch_up(pod.uid)

    def _store(self, before: Pod, after: Pod) -> None:
        self._book(before, after)
        self._latest[after.uid] = after
        if name := after.spec.node_name:
            node = self.node(name)
            node.judge_unseen()
            seen = len(node.events)
            node.update(after)
            if victims := victims_in(node.events[seen:]):
                self._victims[after.uid] = (*self._victims.get(after.uid, ()), *victims)

    def _book(self, before: Pod, after: Pod) -> None:
        self._history.append((before, after))
        for rules in self._rules.values():
            rules.charge(before, after)

    def delete(self, pod: Pod) -> None:
        self.node(pod.spec.node_name).delete(pod.uid)

    def has_room(self, name: str, new: Pod) -> bool:
        """Whether a new pod could be put on the node, by its labels, its taints and what is free there."""
        node = self.cluster.node(name)
        if node.spec.unschedulable or not new.spec.selects_node(name, node.metadata.labels):
            return False
        if first_untolerated(node.spec.taints, new.spec.tolerations, ("NoSchedule", "NoExecute")):
            return False
        return not self.node(name).manager.shortages(new)

    def without(self, pod: Pod) -> "WhatIf":
        """A fresh start for questions about this pod: all other resizes are sent, and none of its own."""
        fork, name = WhatIf(self.cluster, self.usage), pod.spec.node_name
        held_back = self._held_back_beside(pod)
        for before, after in self._history:
            if after.uid != pod.uid:
                is_sent = after.spec.node_name == name and after.uid not in held_back
                (fork._store if is_sent else fork._book)(before, after)
        if held_back:
            fork.node(name).judge_unseen()
            fork.node(name).resume(held_back.values())
        return fork

    def _held_back_beside(self, pod: Pod) -> dict[str, Pod]:
        """By UID, the neighbours whose resize changed no allocation, and would not without this pod's.

        They can be put in the queue as they stand. Sending each again would cost a pass over all.
        """
        name = pod.spec.node_name
        sent = [before for before, after in self._history if name and after.spec.node_name == name]
        if len(sent) < 2 or len({each.uid for each in sent}) < len(sent):
            return {}
        node, held_back = self.node(name), {}
        for before in sent:
            now = node.pods.get(before.uid, before)
            is_unmoved = not before.status.is_resizing and node.manager.as_allocated(before) is before
            if is_unmoved and now.status.condition(RESIZE_PENDING) and not now.has_ended:
                held_back[before.uid] = now
            elif before.uid == pod.uid:
                return {}
        held_back.pop(pod.uid, None)
        return held_back

    def outcome(self, pod: Pod) -> ResizeOutcome:
        """How the pod stands now, which later requests may have changed."""
        uid, current = pod.metadata.uid, self.current(pod)
        if refusal := self._refusals.get(uid):
            return ResizeOutcome(Verdict.REFUSED, current, refusal.reason, refusal.message, refusal=refusal)
        verdict = Verdict.ACCEPTED if uid in self._latest else Verdict.UNCHANGED
        if not pod.spec.node_name or current.has_ended:
            return ResizeOutcome(verdict, current)
        events = self.node(pod.spec.node_name).events
        restarts = self._unrecorded_restarts.get(uid, ())
        for each in events:
            if each.reason == KILLING and each.pod.uid == uid and each.container not in restarts:
                restarts += (each.container,)
        victims = self._victims.get(uid, ())
        if pending := current.status.condition(RESIZE_PENDING):
            verdict = Verdict.DEFERRED if pending.reason == Verdict.DEFERRED else Verdict.INFEASIBLE
            return ResizeOutcome(verdict, current, pending.reason, pending.message, restarts, victims)
        if stuck := current.status.condition(RESIZE_IN_PROGRESS):
            return ResizeOutcome(Verdict.STUCK, current, stuck.reason, stuck.message, restarts, victims)
        return ResizeOutcome(verdict, current, restarts=restarts, victims=victims)
