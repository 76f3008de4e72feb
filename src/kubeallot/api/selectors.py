"""Label selectors, node selectors, taints and tolerations."""

import re
from collections.abc import Iterable, Mapping

from kubeallot.api.codec import Model

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
COMPARISONS = ("Gt", "Lt")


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
        if not has_labels(labels, self.match_labels):
            return False
        return not self.match_expressions or all(each.matches(labels) for each in self.match_expressions)

    @property
    def is_empty(self) -> bool:
        return not (self.match_labels or self.match_expressions)

    def and_also(self, other: "LabelSelector") -> "LabelSelector":
        """Return a selector that matches where both of them do."""
        labels = other.match_labels | self.match_labels
        differing = [
            Requirement(key, "In", (each,)) for key, each in other.match_labels.items() if labels[key] != each
        ]
        return LabelSelector(labels, (*self.match_expressions, *other.match_expressions, *differing))

    def with_label_keys(
        self, keys: Iterable[str], operator: str, labels: Mapping[str, str]
    ) -> "LabelSelector":
        """Also compare these keys with the values that `labels` has for them, as `matchLabelKeys` asks."""
        added = [Requirement(key, operator, (labels[key],)) for key in keys if key in labels]
        if not added:
            return self
        return LabelSelector(self.match_labels, tuple(dict.fromkeys((*self.match_expressions, *added))))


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

    def tolerates(self, taint: Taint, *, compares: bool = True) -> bool:
        """`compares` says whether the operators Gt and Lt work, which a feature gate decides."""
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in COMPARISONS:
            if not (compares and _is_canonical_integer(self.value) and _is_canonical_integer(taint.value)):
                return False
            excess = int(taint.value) - int(self.value)
            return excess > 0 if self.operator == "Gt" else excess < 0
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


def _is_canonical_integer(text: str) -> bool:
    """Say whether it fits in 64 bits and has neither a plus sign nor a leading zero."""
    return bool(_INTEGER.fullmatch(text)) and str(int(text)) == text and -(2**63) <= int(text) < 2**63


def first_untolerated(
    taints: Iterable[Taint],
    tolerations: tuple[Toleration, ...],
    effects: tuple[str, ...],
    *,
    compares: bool = True,
) -> Taint | None:
    for taint in taints:
        if taint.effect in effects and not any(
            each.tolerates(taint, compares=compares) for each in tolerations
        ):
            return taint
    return None
