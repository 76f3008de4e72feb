"""Whether the updater of a pod's VerticalPodAutoscaler would evict it."""

from collections.abc import Sequence

from kubeallot.answers.words import counted
from kubeallot.api.pod import Pod
from kubeallot.apiserver.eviction import eviction_refusal
from kubeallot.controllers.ownership import is_active
from kubeallot.questions.plan.autoscaler import IN_PLACE_OR_RECREATE, Autoscaler
from kubeallot.questions.plan.changes import Change
from kubeallot.questions.plan.disruptions import Disruptions
from kubeallot.questions.plan.matching import PodsByTarget
from kubeallot.questions.plan.policies import Policies
from kubeallot.questions.plan.results import PlannedResize

# The default of the updater's --min-replicas.
_MIN_REPLICAS = 2
_DOES_NOT_SPLIT = "VPA itself splits no resize, and evicts a pod whose resize stays Deferred or is refused."


class VpaEvictions:
    def __init__(
        self,
        changes: Sequence[Change],
        index: PodsByTarget,
        home: str | None,
        policies: Policies,
        disruptions: Disruptions,
    ) -> None:
        """A VPA among `changes` governs its pods wherever their new sizes come from."""
        self._index = index
        self._policies = policies
        self._disruptions = disruptions
        # By pod UID. A VPA that has no recommendation does nothing.
        self._autoscalers = {
            pod.metadata.uid: each.recommendation
            for each in changes
            if isinstance(each.recommendation, Autoscaler) and not each.void
            for pod in index.named(each.namespace or home, each.target.name).get(each.target.kind, ())
        }
        self._replicas: dict[tuple[str, str, str], int] = {}

    def add_to(self, result: PlannedResize, pod: Pod, *, is_split: bool) -> None:
        autoscaler = self._autoscalers.get(pod.metadata.uid)
        if autoscaler is None:
            return
        if is_split and autoscaler.mode == IN_PLACE_OR_RECREATE:
            result.warnings.append(_DOES_NOT_SPLIT)
        if eviction := autoscaler.eviction(result.verdict):
            if obstacle := self._obstacle(autoscaler, pod):
                result.warnings.append(
                    f"The VPA {autoscaler.metadata.name} does not evict the pod: {obstacle}."
                )
            else:
                result.vpa_eviction = eviction

    def _obstacle(self, autoscaler: Autoscaler, pod: Pod) -> str:
        if not autoscaler.meets_eviction_requirements(pod, self._policies):
            return "its evictionRequirements are not met"
        stated, replicas = autoscaler.spec.update_policy.min_replicas, self._replicas_beside(pod)
        if replicas < (least := _MIN_REPLICAS if stated is None else stated):
            source = "the updater's default minimum" if stated is None else "its minReplicas"
            return f"the controller has {counted(replicas, 'live pod')}, and {source} is {least}"
        if refusal := eviction_refusal(pod, self._disruptions.budgets_of(pod)):
            name = refusal.figures.get("budget")
            return (
                f"the PodDisruptionBudget {name} allows no disruption" if name else "it has several budgets"
            )
        return ""

    def _replicas_beside(self, pod: Pod) -> int:
        """VPA counts by the direct controller, so each ReplicaSet of a Deployment counts by itself."""
        owner = pod.metadata.controller
        if owner is None:
            return 0
        key = pod.namespace, owner.kind, owner.name
        if key not in self._replicas:
            self._replicas[key] = sum(
                map(is_active, self._index.named(pod.namespace, owner.name)[owner.kind])
            )
        return self._replicas[key]
