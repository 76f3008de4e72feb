"""Label selectors, node selectors, taints and tolerations."""

import re
from collections.abc import Iterable, Mapping

from kubeallot.api.codec import Model

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")


class Requirement(Model, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        label = labels.get(self.key)
        match self.operator:
            case "In":
                return label in self.values
            case "NotIn":
                return label not in self.values
            case "Exists":
                return label is not None
            case "DoesNotExist":
                return label is None
            case "Gt" | "Lt" if label is not None and len(self.values) == 1:
                if _INTEGER.fullmatch(label) and _INTEGER.fullmatch(self.values[0]):
                    excess = int(label) - int(self.values[0])
                    return excess > 0 if self.operator == "Gt" else excess < 0
        return False


def has_labels(labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return wanted.items() <= labels.items()


class LabelSelector(Model, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return has_labels(labels, self.match_labels) and all(
            expression.matches(labels) for expression in self.match_expressions
        )


class NodeSelectorTerm(Model, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        """Unlike an empty label selector, an empty term matches nothing."""
        return (
            bool(self.match_expressions or self.match_fields)
            and all(expression.matches(labels) for expression in self.match_expressions)
            and all(field.matches({"metadata.name": name}) for field in self.match_fields)
        )


class NodeSelector(Model, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(term.matches(name, labels) for term in self.node_selector_terms)


class Taint(Model, frozen=True):
    key: str
    effect: str = ""
    value: str = ""


class Toleration(Model, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


def first_untolerated(
    taints: Iterable[Taint], tolerations: tuple[Toleration, ...], effects: tuple[str, ...]
) -> Taint | None:
    for taint in taints:
        if taint.effect in effects and not any(toleration.tolerates(taint) for toleration in tolerations):
            return taint
    return None
