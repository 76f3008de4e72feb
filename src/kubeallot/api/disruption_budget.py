"""The PodDisruptionBudget."""

from kubeallot.api.codec import Model
from kubeallot.api.meta import Condition
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.store import ApiObject


class DisruptionBudgetSpec(Model, frozen=True):
    # No selector selects no pod. An empty one selects every pod of the namespace, except in preemption.
    selector: LabelSelector | None = None
    # A number of pods, or a percentage such as "50%".
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class DisruptionBudgetStatus(Model, frozen=True):
    observed_generation: int = 0
    # The pods that have been evicted and that the controller still sees, each with the time of its eviction.
    disrupted_pods: dict[str, str] = {}
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    conditions: tuple[Condition, ...] = ()


class PodDisruptionBudget(ApiObject, frozen=True):
    spec: DisruptionBudgetSpec = DisruptionBudgetSpec()
    # A manifest has none.
    status: DisruptionBudgetStatus | None = None
