"""Label selectors as text, the way `kubectl -l` takes them."""

import re

from kubeallot.api.errors import InputError
from kubeallot.api.selectors import LabelSelector, Requirement

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9][-a-z0-9.]{{0,252}}/)?{_NAME}"
_VALUE = rf"\s*(?:{_NAME}\s*)?"
# Most commands are given no selector, so these are compiled on first use.
_PRESENCE = rf"(!?)\s*({_KEY})"
_EQUALITY = rf"({_KEY})\s*(==|=|!=)({_VALUE})"
_ORDER = rf"({_KEY})\s*([<>])\s*([0-9]{{1,19}})"
_MEMBERSHIP = rf"({_KEY})\s+(in|notin)\s*\(({_VALUE}(?:,{_VALUE})*)\)"
_COMMA_OUTSIDE_BRACKETS = r",(?![^()]*\))"
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}
_SIGNS = {"Gt": ">", "Lt": "<"}


def parse_label_selector(text: str) -> LabelSelector:
    """Empty text selects everything."""
    terms = re.split(_COMMA_OUTSIDE_BRACKETS, text) if text.strip() else []
    return LabelSelector(match_expressions=tuple(_parse_term(term.strip()) for term in terms))


def _parse_term(term: str) -> Requirement:
    if present := re.fullmatch(_PRESENCE, term):
        return Requirement(present[2], "DoesNotExist" if present[1] else "Exists")
    if (
        match := re.fullmatch(_EQUALITY, term)
        or re.fullmatch(_ORDER, term)
        or re.fullmatch(_MEMBERSHIP, term)
    ):
        key, operator, values = match.groups()
        return Requirement(key, _OPERATORS[operator], tuple(value.strip() for value in values.split(",")))
    raise InputError(
        f'"{term[:80]}" is not a label selector', hint="write app=web, tier!=db, env in (a,b), gpu or !gpu"
    )


def format_label_selector(selector: LabelSelector) -> str:
    terms = [f"{key}={value}" for key, value in selector.match_labels.items()]
    return ",".join(terms + [_format_term(each) for each in selector.match_expressions])


def _format_term(requirement: Requirement) -> str:
    key, operator, values = requirement.key, requirement.operator, ",".join(requirement.values)
    if operator in _SIGNS:
        return f"{key}{_SIGNS[operator]}{values}"
    if operator in ("Exists", "DoesNotExist"):
        return key if operator == "Exists" else f"!{key}"
    return f"{key} {operator.lower()} ({values})"
