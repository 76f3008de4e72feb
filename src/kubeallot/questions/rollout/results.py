"""The answers of `rollout`."""

from enum import StrEnum

from kubeallot.answers.results import Answer, Remedy
from kubeallot.simulation.apply_workloads import WorkloadChange


class RolloutVerdict(StrEnum):
    COMPLETES = "Completes"
    STALLS = "Stalls"


class RolloutResult(Answer, kw_only=True):
    """One workload of the manifest, or another object that the API server refuses."""

    kind: str
    namespace: str
    name: str
    verdict: RolloutVerdict
    change: WorkloadChange
    # How many pods it should have at the new revision, how many of those run, and how many old ones remain.
    replicas: int = 0
    updated: int = 0
    outdated: int = 0
    # By node, how many pods of the new revision run there.
    nodes: dict[str, int] = {}
    # As `namespace/name`, the pods that it preempts.
    preempts: list[str] = []
    # Kubernetes' own, to the letter.
    reason: str = ""
    message: str = ""
    explanation: str = ""
    remedies: list[Remedy] = []
    warnings: list[str] = []
    assumptions: list[str] = []


class UncheckedObject(Answer, kw_only=True):
    """A custom resource whose controller probably creates pods. Those take no part in the rehearsal."""

    kind: str
    namespace: str
    name: str


class Rollout(Answer, kw_only=True):
    verdict: RolloutVerdict
    results: list[RolloutResult]
    unchecked: list[UncheckedObject] = []
    warnings: list[str] = []
    assumptions: list[str] = []
