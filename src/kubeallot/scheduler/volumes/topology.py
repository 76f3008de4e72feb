"""Which nodes can reach a volume."""

from collections.abc import Iterable, Mapping

from kubeallot.api.selectors import NodeSelector, NodeSelectorTerm, Requirement
from kubeallot.api.storage import PersistentVolume


def allows_node(affinity: NodeSelector | None, labels: Mapping[str, str]) -> bool:
    """The scheduler checks a volume's affinity against labels alone, so `matchFields` never refuses."""
    if affinity is None:
        return True
    for term in affinity.node_selector_terms:
        for expression in term.match_expressions:
            if not expression.matches(labels):
                break
        else:
            if term.match_expressions or term.match_fields:
                return True
    return False


def expressions_of(volume: PersistentVolume) -> list[Requirement]:
    affinity = volume.spec.node_affinity.required
    terms = affinity.node_selector_terms if affinity else ()
    return [expression for term in terms for expression in term.match_expressions]


def affinity_to(labels: Mapping[str, str]) -> NodeSelector | None:
    """Return the affinity that selects the nodes with these labels."""
    expressions = tuple(Requirement(key, "In", (value,)) for key, value in labels.items())
    return NodeSelector((NodeSelectorTerm(expressions),)) if expressions else None


def describe_affinity(affinity: NodeSelector | None) -> str:
    terms = affinity.node_selector_terms if affinity else ()
    return " or ".join(describe_requirements(term.match_expressions) for term in terms)


def describe_requirements(requirements: Iterable[Requirement]) -> str:
    return ", ".join(map(_describe, requirements))


def _describe(requirement: Requirement) -> str:
    key, operator, values = requirement.key, requirement.operator, requirement.values
    if operator == "In" and len(values) == 1:
        return f"{key}={values[0]}"
    return f"{key} {operator} ({', '.join(values)})" if values else f"{key} {operator}"
