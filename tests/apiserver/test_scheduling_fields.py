"""What the API server writes into a new pod for the scheduler, and the quota scope for affinity."""

import pytest

from kubeallot.api.documents import Document
from kubeallot.api.errors import Refusal
from kubeallot.api.release import Release
from kubeallot.api.selectors import Requirement
from kubeallot.api.store import ObjectStore
from kubeallot.apiserver.rules import PodRules
from tests.scheduler.clusters import HOST, pod, required, spread, term


def rules_with(kind, name, **fields):
    document = Document(kind, {"metadata": {"name": name}, **fields})
    return PodRules(Release.of(), objects=ObjectStore({kind: [document]}))


def test_a_pod_takes_the_preemption_policy_of_its_class():
    rules = rules_with("PriorityClass", "polite", value=5, preemptionPolicy="Never")
    assert rules.create(pod("p", priorityClassName="polite")).spec.preemption_policy == "Never"
    refusal = rules.create(pod("p", priorityClassName="polite", preemptionPolicy="PreemptLowerPriority"))
    assert "priority admission controller computed Never from the given PriorityClass name" in refusal.message


def test_label_keys_are_merged_into_the_selectors():
    keys = {"matchLabelKeys": ["hash", "absent"]}
    manifest = pod(
        "p",
        labels={"hash": "1", "tenant": "x"},
        affinity=required("podAntiAffinity", term(HOST) | keys | {"mismatchLabelKeys": ["tenant"]}),
        topologySpreadConstraints=[spread(HOST) | keys],
    )
    spec = PodRules(Release.of()).create(manifest).spec
    same, other = Requirement("hash", "In", ("1",)), Requirement("tenant", "NotIn", ("x",))
    assert spec.affinity.pod_terms[0].label_selector.match_expressions == (same, other)
    assert spec.topology_spread_constraints[0].label_selector.match_expressions == (same,)


@pytest.mark.parametrize(
    ("reach", "is_refused"),
    [({}, False), ({"namespaces": ["other"]}, True), ({"namespaceSelector": {}}, True)],
)
def test_a_quota_can_forbid_affinity_across_namespaces(reach, is_refused):
    rules = rules_with(
        "ResourceQuota",
        "no-reach",
        spec={"hard": {"pods": "0"}, "scopes": ["CrossNamespacePodAffinity"]},
        status={"hard": {"pods": "0"}, "used": {"pods": "0"}},
    )
    answer = rules.create(pod("p", affinity=required("podAffinity", term(HOST, app="web") | reach)))
    assert isinstance(answer, Refusal) == is_refused
