"""The `pods/eviction` subresource: whether a pod's disruption budget lets it go."""

from collections.abc import Sequence

from kubeallot.api.disruption_budget import DisruptionBudgetStatus, PodDisruptionBudget
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.api.readiness import is_ready

# kubectl drain retries after this refusal, and gives up on a pod after any other.
TOO_MANY_REQUESTS = "TooManyRequests"


def ignores_budgets(pod: Pod) -> bool:
    is_pending = pod.status.phase == "Pending" or not (pod.status.phase or pod.spec.node_name)
    return is_pending or pod.has_ended or bool(pod.metadata.deletion_timestamp)


def is_judged_alike(pod: Pod, other: Pod) -> bool:
    """Say whether the two have the same budgets, and those treat them the same."""
    return (
        pod.metadata.labels == other.metadata.labels
        and pod.namespace == other.namespace
        and (is_ready(pod), ignores_budgets(pod)) == (is_ready(other), ignores_budgets(other))
    )


def eviction_refusal(pod: Pod, budgets: Sequence[PodDisruptionBudget]) -> Refusal | None:
    """`budgets` are those that select the pod, each with its present status."""
    if not budgets or ignores_budgets(pod):
        return None
    if len(budgets) > 1:
        return Refusal(
            "InternalError",
            "This pod has more than one PodDisruptionBudget, which the eviction subresource does not "
            "support.",
            {"budgets": ", ".join(each.name for each in budgets)},
        )
    (budget,) = budgets
    status = budget.status or DisruptionBudgetStatus()
    if not is_ready(pod) and (
        budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        or status.current_healthy >= status.desired_healthy > 0
    ):
        return None
    if status.disruptions_allowed > 0:
        return None
    return Refusal(
        TOO_MANY_REQUESTS,
        "Cannot evict pod as it would violate the pod's disruption budget.",
        {
            "budget": budget.name,
            "currentHealthy": status.current_healthy,
            "desiredHealthy": status.desired_healthy,
            "expectedPods": status.expected_pods,
        },
    )
