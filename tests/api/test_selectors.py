import pytest

from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError
from kubeallot.api.pod import PodSpec
from kubeallot.api.selector_syntax import format_label_selector, parse_label_selector
from kubeallot.api.selectors import LabelSelector, Requirement, Taint, Toleration, first_untolerated

LABELS = {"app": "web", "example.com/cores": "8", "empty": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("app=web", True),
        ("app == web, !gpu", True),
        ("app=web,gpu", False),
        ("app!=web", False),
        ("tier!=db", True),
        ("app in (db, web),empty=", True),
        ("tier in (db)", False),
        ("tier notin (db)", True),
        ("empty", True),
        ("example.com/cores>7", True),
        ("example.com/cores>8", False),
        ("example.com/cores<10", True),
        ("app<10", False),
        ("tier<10", False),
    ],
)
def test_label_selectors(text, matches):
    selector = parse_label_selector(text)
    assert selector.matches(LABELS) == matches
    assert parse_label_selector(format_label_selector(selector)) == selector


@pytest.mark.parametrize("text", ["=web", "app=web,", "app in web", "app in (a", "a b", "app=w b", "app>x"])
def test_bad_selector_text(text):
    with pytest.raises(InputError, match="is not a label selector"):
        parse_label_selector(text)


def test_labels_and_expressions_must_both_match():
    assert LabelSelector({"app": "web"}, (Requirement("empty", "Exists"),)).matches(LABELS)
    assert not LabelSelector({"app": "db"}, (Requirement("empty", "Exists"),)).matches(LABELS)
    assert not LabelSelector({"app": "web"}, (Requirement("empty", "Unheard"),)).matches(LABELS)


def term(field, key, value):
    return {field: [{"key": key, "operator": "In", "values": [value]}]}


@pytest.mark.parametrize(
    ("terms", "matches"),
    [
        ([], False),
        ([{}], False),
        ([term("matchExpressions", "app", "db"), term("matchExpressions", "app", "web")], True),
        ([term("matchFields", "metadata.name", "n1")], True),
        ([term("matchExpressions", "app", "web") | term("matchFields", "metadata.name", "n2")], False),
    ],
)
def test_node_affinity_needs_one_whole_term(terms, matches):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    assert from_plain({"affinity": {"nodeAffinity": required}}, PodSpec).selects_node("n1", LABELS) == matches


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        (Toleration(operator="Exists"), True),
        (Toleration("gpu", "Exists"), True),
        (Toleration("gpu", value="a100"), True),
        (Toleration("gpu", "Equal", "a100", "NoExecute"), True),
        (Toleration("gpu"), False),
        (Toleration("nic", "Exists"), False),
        (Toleration("gpu", "Exists", effect="NoSchedule"), False),
    ],
)
def test_tolerations(toleration, tolerates):
    assert toleration.tolerates(Taint("gpu", "NoExecute", "a100")) == tolerates


def test_only_taints_of_the_given_effects_stand_in_the_way():
    taints = [Taint("a", "NoSchedule"), Taint("b", "NoExecute"), Taint("c", "NoExecute")]
    assert first_untolerated(taints, (Toleration("b"),), ("NoExecute",)) == taints[2]
    assert first_untolerated(taints, (Toleration("a"),), ("NoSchedule",)) is None
