"""The answer about one pod on one node, as `resize`, `fit` and `plan` give it."""

from typing import Any

import msgspec

from kubeallot.simulation.resizes import Verdict


class Answer(msgspec.Struct, kw_only=True, rename="camel"):
    """Base of everything that commands print as JSON."""


class ValueChange(Answer, kw_only=True):
    # Empty for the pod's own `spec.resources`.
    container: str
    resource: str
    # `requests` or `limits`.
    requirement: str
    before: str | None
    after: str | None


class Action(Answer, kw_only=True):
    """One command of a remedy. `namespace` and `pod` are empty where it acts on a node."""

    # `resize`, `evict`, `cordon`, `uncordon`, `wait` or `create`.
    verb: str
    namespace: str
    pod: str
    # For `resize`: a strategic merge patch on pods/resize.
    patch: dict[str, Any] | None = None
    command: str
    # The node that is cordoned or uncordoned, or that gets the replacement of an evicted pod.
    node: str = ""


class Remedy(Answer, kw_only=True):
    """Something that would help. It was played on the cluster state, with its actions in this order."""

    kind: str
    text: str
    actions: list[Action] = []


class Result(Answer, kw_only=True):
    namespace: str
    pod: str
    node: str
    verdict: Verdict
    # Kubernetes' own, to the letter.
    reason: str = ""
    message: str = ""
    # Ours, for people.
    explanation: str = ""
    release: str = ""
    changes: list[ValueChange] = []
    restarts: list[str] = []
    # As `namespace/name`: the pods that the kubelet preempts for this one.
    preempts: list[str] = []
    # By name of container or sidecar: `cpus`, `memoryNodes` and `deviceNodes`, where pinned.
    containers: dict[str, dict[str, Any]] = {}
    remedies: list[Remedy] = []
    warnings: list[str] = []
    assumptions: list[str] = []
