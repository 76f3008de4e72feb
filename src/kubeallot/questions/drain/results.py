"""The answers of `drain`."""

from enum import StrEnum
from typing import Any

from kubeallot.answers.results import Answer, Remedy


class DrainVerdict(StrEnum):
    DRAINED = "Drained"
    # The drain ends, but a replacement does not run.
    STRANDED = "Stranded"
    # The drain does not end.
    BLOCKED = "Blocked"
    # The last two describe only a pod or a node. kubectl ignores DaemonSet pods and static pods.
    IGNORED = "Ignored"
    # The drain stopped before it got to this one.
    NOT_TRIED = "NotTried"


class DrainResult(Answer, kw_only=True):
    """One pod of a drained node, or one that a replacement preempts."""

    namespace: str
    pod: str
    node: str
    verdict: DrainVerdict
    # Its workload, such as `Deployment/web`.
    owner: str = ""
    # Where its replacement runs. The scheduler may pick any of `tied` instead, which names at most ten.
    replacement_node: str | None = None
    tied: list[str] = []
    # By container of the replacement: `cpus`, `memoryNodes`, `numaNodes` and `devices`, where pinned.
    containers: dict[str, dict[str, Any]] = {}
    # As `namespace/name`, the pods that its replacement preempts, and the pod whose replacement preempts it.
    preempts: list[str] = []
    preempted_by: str | None = None
    # Kubernetes' own, to the letter.
    reason: str = ""
    message: str = ""
    explanation: str = ""
    remedies: list[Remedy] = []
    warnings: list[str] = []


class DrainedNode(Answer, kw_only=True):
    node: str
    verdict: DrainVerdict
    evicted: int = 0
    # What stops the drain of this node or, with `most`, what keeps the node.
    explanation: str = ""


class Drain(Answer, kw_only=True):
    verdict: DrainVerdict
    results: list[DrainResult]
    # In the order in which they are drained. With `most`, the nodes that have to stay come last.
    nodes: list[DrainedNode]
    # With `each`, the node at which the upgrade stops.
    stopped_at: str | None = None
    # With `most`, the nodes that can be removed together, in the order to drain them in.
    removable: list[str] | None = None
    warnings: list[str] = []
    assumptions: list[str] = []
