"""The fields with which a pod says where it wants to run: affinity, and topology spread constraints.

Every field has a default, since a snapshot saved by kubeallot 0.1 holds these blocks as empty objects.
"""

from kubeallot.api.codec import Model
from kubeallot.api.selectors import LabelSelector, NodeSelector, NodeSelectorTerm


class PreferredSchedulingTerm(Model, frozen=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Model, frozen=True):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: tuple[PreferredSchedulingTerm, ...] = ()


class PodAffinityTerm(Model, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedPodAffinityTerm(Model, frozen=True):
    weight: int = 0
    pod_affinity_term: PodAffinityTerm = PodAffinityTerm()


class PodAffinity(Model, frozen=True):
    """The shape of both `podAffinity` and `podAntiAffinity`."""

    required_during_scheduling_ignored_during_execution: tuple[PodAffinityTerm, ...] = ()
    preferred_during_scheduling_ignored_during_execution: tuple[WeightedPodAffinityTerm, ...] = ()

    @property
    def terms(self) -> tuple[PodAffinityTerm, ...]:
        """The required terms, and then the preferred ones."""
        preferred = self.preferred_during_scheduling_ignored_during_execution
        return (
            *self.required_during_scheduling_ignored_during_execution,
            *(each.pod_affinity_term for each in preferred),
        )


class Affinity(Model, frozen=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None

    @property
    def pod_terms(self) -> list[PodAffinityTerm]:
        """Every term of the pod affinity and the pod anti-affinity."""
        return [term for each in (self.pod_affinity, self.pod_anti_affinity) if each for term in each.terms]

    @property
    def has_unknown_terms(self) -> bool:
        """Whether the pod affinity or anti-affinity is there but empty, as kubeallot 0.1 saved both."""
        return any(
            each is not None and not each.terms for each in (self.pod_affinity, self.pod_anti_affinity)
        )


class TopologySpreadConstraint(Model, frozen=True):
    max_skew: int = 0
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    node_affinity_policy: str = ""
    node_taints_policy: str = ""
    match_label_keys: tuple[str, ...] = ()
