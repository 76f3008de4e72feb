"""Which restarts a plan may cause, and how many of them at once.

Kubernetes does not count a restart for a resize as a disruption, but the pod is unavailable all the same. A
plan therefore restarts a pod only where the API server would let it be evicted.
"""

from typing import NamedTuple

import msgspec

from kubeallot.answers.words import counted
from kubeallot.api.disruption_budget import DisruptionBudgetStatus, PodDisruptionBudget
from kubeallot.api.pod import Pod
from kubeallot.api.readiness import is_ready
from kubeallot.api.workload import WorkloadKey
from kubeallot.apiserver.eviction import eviction_refusal
from kubeallot.controllers.disruption import sync_failure
from kubeallot.controllers.ownership import is_active, owners_of
from kubeallot.questions.plan.matching import PodsByTarget
from kubeallot.simulation.budgets import KIND, budget_assumptions, current_status, selecting
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.state import ClusterState


class RestartGroup(NamedTuple):
    """The pods of a disruption budget, or those of a workload that has none."""

    kind: str
    namespace: str
    name: str
    most_at_once: int


class RestartRules(msgspec.Struct, frozen=True, gc=False):
    """What holds for a restart of one pod."""

    # A pod that is not Ready is in no group, since its restart makes nothing less available.
    groups: tuple[RestartGroup, ...]
    # The names of the budgets that must still allow a disruption when the step is sent.
    budgets: tuple[str, ...]
    # The workload's `minReadySeconds`. It is None for a pod that is not Ready, which may never become so.
    ready_seconds: int | None
    # Why a budget does not allow the restart. It is empty if all allow it.
    objection: str
    # Whether the restart is sent in spite of that objection.
    is_overridden: bool

    @property
    def is_held_back(self) -> bool:
        return bool(self.objection) and not self.is_overridden


class Disruptions:
    def __init__(self, cluster: Cluster, pods: PodsByTarget, *, ignore_budgets: bool = False) -> None:
        self._state = ClusterState(cluster)
        self._objects = self._state.objects
        self._pods = pods
        self._ignores_budgets = ignore_budgets
        self._budgets: dict[tuple[str, str], PodDisruptionBudget] = {}
        self._unready: dict[WorkloadKey, str] = {}
        # By namespace and labels, which are all that a budget selects by.
        self._selecting: dict[tuple[object, ...], list[PodDisruptionBudget]] = {}

    def assumptions(self, pod: Pod) -> list[str]:
        """Say what the input cannot settle about a restart of the pod."""
        budgets = self.budgets_of(pod)
        if self._objects.store.is_listed(KIND):
            found = list(budget_assumptions(self._state, [pod])) if budgets else []
        else:
            found = ["The input has no PodDisruptionBudgets, so none is taken to hold back a restart."]
        if not budgets and is_ready(pod) and (down := self._unready_beside(pod)):
            found.append(
                f"{down} is not Ready. Since its workload has no PodDisruptionBudget, it is taken to "
                "tolerate the restart of another pod as well."
            )
        return found

    def _unready_beside(self, pod: Pod) -> str:
        """Return the name of a pod of the same workload that is not Ready, if there is one."""
        owners = owners_of(pod, self._objects.store.workloads)
        if not owners or pod.is_mirror:
            return ""
        if owners[-1] not in self._unready:
            kind, namespace, name = owners[-1]
            members = filter(is_active, self._pods.named(namespace, name).get(kind, ()))
            self._unready[owners[-1]] = next((each.name for each in members if not is_ready(each)), "")
        return self._unready[owners[-1]]

    def budgets_of(self, pod: Pod) -> list[PodDisruptionBudget]:
        """Return the pod's budgets, each with its status before the plan. Do not change the result."""
        labels = pod.namespace, *pod.metadata.labels.items()
        if labels in self._selecting:
            return self._selecting[labels]
        found = self._selecting[labels] = []
        for budget in selecting(self._objects.store, pod):
            key = pod.namespace, budget.name
            if key not in self._budgets:
                status = current_status(self._objects, budget)
                self._budgets[key] = PodDisruptionBudget(budget.metadata, budget.spec, status)
            found.append(self._budgets[key])
        return found

    def rules_for(self, pod: Pod) -> RestartRules:
        budgets = self.budgets_of(pod)
        # The eviction API gives up on a pod with several budgets. A restart simply has to suit each of them.
        refusing = [each for each in budgets if eviction_refusal(pod, [each])]
        objection = _objection(pod, refusing[0]) if refusing else ""
        if not is_ready(pod):
            return RestartRules((), (), None, objection, self._ignores_budgets)
        workloads = self._objects.store.workloads
        owners = owners_of(pod, workloads)
        groups = [
            RestartGroup(KIND, pod.namespace, each.name, max(_status(each).disruptions_allowed, 1))
            for each in budgets
        ]
        if owners and not groups:
            groups.append(RestartGroup(*owners[-1], 1))
        known = [workload for key in owners if (workload := workloads.get(key))]
        return RestartRules(
            tuple(groups),
            () if self._ignores_budgets else tuple(each.name for each in budgets),
            max((each.settings.min_ready_seconds for each in known), default=0),
            objection,
            self._ignores_budgets,
        )


def _status(budget: PodDisruptionBudget) -> DisruptionBudgetStatus:
    return budget.status or DisruptionBudgetStatus()


def _objection(pod: Pod, budget: PodDisruptionBudget) -> str:
    status = _status(budget)
    why = sync_failure(status) or (
        f"it needs {counted(status.desired_healthy, 'healthy pod')} and has {status.current_healthy}"
    )
    return f"The PodDisruptionBudget {pod.namespace}/{budget.name} allows no disruption: {why}."
