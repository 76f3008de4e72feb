"""Plays a scenario's steps through the API server's rules and a simulated node."""

import uuid
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import Model, from_plain
from kubeallot.api.errors import InputError, Refusal, not_found
from kubeallot.api.meta import format_time
from kubeallot.api.pod import Pod
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.apiserver.rules import PodRules
from kubeallot.checkpoint.store import Store
from kubeallot.kubelet.queue import FIRST_RETRY_SECONDS
from kubeallot.questions.replay.scenario import NodeScenario, ScenarioStep
from kubeallot.simulation.node import SimulatedNode

RESTART_SECONDS = FIRST_RETRY_SECONDS + 3
LONGEST_WAIT_SECONDS = 7 * 24 * 3600

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=LONGEST_WAIT_SECONDS)]


class _Resize(Model, frozen=True, forbid_unknown_fields=True):
    pod: str
    patch: Any = None


class _Usage(Model, frozen=True, forbid_unknown_fields=True):
    pod: str
    container: str
    memory: Quantity


class _Refused(Exception):
    pass


class Timeline:
    def __init__(self, scenario: NodeScenario, store: Store | None = None) -> None:
        self.node = SimulatedNode(scenario.setup, store)
        self._rules = PodRules(scenario.api_release, {scenario.setup.node.name: scenario.setup.node})
        self._uids: dict[str, str] = {}
        self._created = 0
        # By pod name, so that it outlasts a pod that is made again.
        self._usage: dict[str, dict[str, int]] = {}
        self._verbs: dict[str, Callable[[Any], None]] = {
            "create": self._create,
            "resize": self._resize,
            "usage": self._set_usage,
            "complete": lambda name: self.node.complete(self._pod(name).uid),
            "delete": self._delete,
            "restart": self._restart,
            "wait": lambda seconds: self.node.wait(from_plain(seconds, _Seconds)),
        }
        self.node.manager.remove_orphans()
        self.node.forget_earlier_pods(map(_uid, range(len(scenario.steps))))

    def play(self, step: ScenarioStep) -> str | None:
        """Return the step's error. A step that has one changed nothing."""
        try:
            self._verbs[step.verb](step.content)
        except _Refused as refused:
            return str(refused)
        except InputError as error:
            return str(error.within(subject=step.verb))
        return None

    def _pod(self, name: object) -> Pod:
        uid = self._uids.get(from_plain(name, str))
        if uid is None:
            raise _Refused(f'pods "{name}" not found')
        return self.node.pods[uid]

    def _create(self, manifest: object) -> None:
        pod = _accepted(self._rules.create(manifest))
        name = pod.name or f"{pod.metadata.generate_name}{self._created:05}"
        if name in self._uids:
            raise _Refused(f'pods "{name}" already exists')
        uid = self._uids[name] = _uid(self._created)
        # Steps take no time, yet a restarted kubelet must still find the pods in order of age.
        created = format_time(int(self.node.now) + self._created)
        self._created += 1
        metadata = replace(pod.metadata, name=name, uid=uid, creation_timestamp=created)
        self.node.runtime.injected_faults(uid).memory_usage = self._usage.setdefault(name, {})
        self.node.create(Pod(metadata, replace(pod.spec, node_name=self.node.setup.node.name), pod.status))

    def _resize(self, content: Any) -> None:
        pod = self._pod(from_plain(content, _Resize).pod)
        # The patch is taken as written, since its nulls have a meaning.
        resized = _accepted(self._rules.patch_resize(pod, content.get("patch"), respell=True))
        if resized is not pod:
            self.node.update(resized)

    def _set_usage(self, content: object) -> None:
        usage = from_plain(content, _Usage)
        pod = self._pod(usage.pod)
        names = [container.name for container in pod.spec.all_containers]
        if usage.container not in names:
            raise not_found("container", usage.container, names)
        if usage.memory < ZERO:
            raise InputError("must not be negative", field="memory")
        self._usage[pod.name][usage.container] = usage.memory.value

    def _delete(self, name: object) -> None:
        pod = self._pod(name)
        self.node.delete(self._uids.pop(pod.name))

    def _restart(self, what: object) -> None:
        if what != "kubelet":
            raise InputError("only the kubelet can be restarted", hint="write restart: kubelet")
        self.node.restart_kubelet()
        self.node.wait(RESTART_SECONDS)


def _accepted(answer: Pod | Refusal) -> Pod:
    if isinstance(answer, Refusal):
        raise _Refused(answer.message)
    return answer


def _uid(serial: int) -> str:
    return str(uuid.UUID(int=serial + 1, version=4))
