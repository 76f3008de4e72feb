"""The CEL functions themselves are compared with the real scheduler's in the `rule-selectors` recordings."""

import random
import re
import subprocess
import sys
from collections import Counter

import pytest

from kubeallot.api.codec import from_plain
from kubeallot.api.release import Release
from kubeallot.dra.cel.interface import SelectorError, SelectorUnavailable
from kubeallot.dra.failure import FailureCause
from kubeallot.dra.objects import Device
from kubeallot.dra.selectors import compile_selector
from kubeallot.dra.semver import parse_version
from tests.dra import builders as b

ASK = """
import sys
from kubeallot.api.errors import InputError
from kubeallot.questions.devices import pool_statuses
from kubeallot.questions.replay import devices as device_replay
from kubeallot.report import devices
from tests.dra import builders as b
"""


def run(program, root):
    return subprocess.run(
        [sys.executable, "-c", ASK + program], cwd=root, capture_output=True, text=True, check=True
    ).stdout


def test_cel_is_not_imported_until_a_selector_is_run(pytestconfig):
    program = """
objects = b.resource_slice(b.gpus(1)), b.claim("c", b.ask(where="true"))
b.cluster(*objects).fit(b.pod(), b.node()), pool_statuses(b.cluster(*objects), [b.node()])
print("cel_expr_python" in sys.modules)
b.fit(*objects)
print("cel_expr_python" in sys.modules)
"""
    assert run(program, pytestconfig.rootpath).split() == ["False", "True"]


def test_a_missing_extra_gives_the_install_command(pytestconfig):
    program = """
sys.modules["cel_expr_python"] = None
try:
    b.fit(b.resource_slice(b.gpus(1)), b.claim("c", b.ask(where="true")))
except InputError as error:
    print(error)
"""
    assert "-m pip install cel-expr-python" in run(program, pytestconfig.rootpath)


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ('format.dns1123Label().validate("a").hasValue()', "library format"),
        ("+".join("1" * 40) + " > 0", "at most 32 deep"),
    ],
)
def test_a_selector_that_cannot_be_read_here_is_not_called_invalid(expression, problem):
    with pytest.raises(SelectorUnavailable, match=problem):
        compile_selector(expression, Release.of())


def grown(start, growth, test):
    """A selector that applies `growth` to the variable `x` ten times over."""
    return f"cel.bind(x, {start}, {f'cel.bind(x, {growth}, ' * 10}{test}{')' * 11}"


def test_a_stored_selector_is_stopped_at_the_cost_limit():
    expression = grown("'xxxxxxxxxxxxxxxx'", "+".join("x" * 8), "x.size() > 0")
    assert compile_selector(expression, Release.of()).exceeds_cost_estimate()
    failure = b.fit(b.resource_slice(b.gpus(8)), b.claim("c", b.ask(where=expression))).failure
    assert failure.message.endswith("CEL runtime error: operation cancelled: actual cost limit exceeded")


@pytest.mark.parametrize(
    "expression",
    [
        grown("[1]", "+".join("x" * 8), "x.size() > 0"),
        grown("[1]", "[x, x, x, x, x, x, x, x]", "x == x"),
        grown("'xxxxxxxxxxxxxxxx'", "'%s%s%s%s%s%s%s%s'.format([x, x, x, x, x, x, x, x])", "x.size() > 0"),
    ],
    ids=["long list", "deep list", "long string"],
)
def test_huge_values_that_kubernetes_does_not_charge_for_are_refused(expression):
    with pytest.raises(SelectorUnavailable, match="too many"):
        b.fit(b.resource_slice(b.gpus(1)), b.claim("c", b.ask(where=expression)))


@pytest.mark.parametrize(
    "expression",
    [
        "[3, 1, 2].sort() == [1, 2, 3] && ['b', 'a'].sortBy(x, x) == ['a', 'b']",
        "[1, 2, 1].distinct() == [1, 2] && [1, 2].reverse() == [2, 1]",
        "lists.range(4).slice(1, 3) == [1, 2] && [[1], [2, 3]].flatten() == [1, 2, 3]",
        "{1: 2}.transformMapEntry(k, v, {v: k}) == {2: 1} && [5].transformList(i, v, i + v) == [5]",
    ],
)
def test_the_lists_extension_of_1_35(expression):
    assert compile_selector(expression, Release.of("1.35"), is_new=True)("d", Device()) is True


def test_a_stored_selector_that_does_not_compile_is_reported_with_its_text_and_device():
    failure = b.fit(b.resource_slice(b.gpus(1)), b.claim("c", b.ask(where="1 +"))).failure
    assert (failure.cause, failure.selector, failure.device.device) == (
        FailureCause.SELECTOR_ERROR,
        "1 +",
        "g0",
    )
    assert "CEL compile error" in failure.message


def test_an_error_cannot_be_taken_for_a_verdict():
    with pytest.raises(TypeError):
        bool(SelectorError("no such key"))


@pytest.mark.parametrize(
    "expression",
    [
        'device.attributes["d"].?x.orValue(0) == 1',
        'has(device.attributes["d"].x) && device.attributes["d"].x == 1',
        'device.attributes["d"].exists(name, device.attributes["d"][name] == 1 && name == "x")',
    ],
)
def test_devices_share_a_verdict_only_where_the_selector_cannot_tell_them_apart(expression):
    program = compile_selector(expression, Release.of())
    asked = [
        ("d", {"x": 1}),
        ("d", {"x": 2}),
        ("e", {"x": 1}),
        ("e", {"d/x": 1}),
        ("d", {"x": "1"}),
        ("d", {}),
    ]
    verdicts = [program(driver, from_plain(b.device("g", values), Device)) for driver, values in asked]
    assert verdicts == [True, False, False, True, False, False]


def test_versions_follow_the_precedence_of_semver():
    ordered = [
        "1.0.0-2",
        "1.0.0-10",
        "1.0.0-alpha",
        "1.0.0-alpha.1",
        "1.0.0-alpha.beta",
        "1.0.0-rc.1",
        "1.0.0",
        "1.2.0",
        "1.10.0",
    ]
    assert sorted(set(ordered), key=lambda text: parse_version(text).precedence) == ordered
    assert [parse_version(text) for text in ("1.0", "01.0.0", "1.0.0-01", "v1.0.0", "1.0.0+")] == [None] * 5


VALUES = [
    *(
        "1",
        "-1",
        "1u",
        "1.5",
        "0.0/0.0",
        "true",
        "null",
        "'a'",
        "''",
        "b'a'",
        "int",
        "[]",
        "[1, 2]",
        "['a']",
        "[[1]]",
    ),
    *(
        "{}",
        "{'a': 1}",
        "optional.none()",
        "optional.of([1])",
        "quantity('1')",
        "semver('1.0.0')",
        "ip('::1')",
    ),
    *("duration('1s')", "timestamp(0)", "device", "device.attributes", "9223372036854775807", "url('/a')"),
]
USES = [
    *(f"A {operator} B" for operator in ("+", "-", "*", "/", "%", "<", "==", "!=", "in", "&&")),
    *(
        f"A.{name}(B)"
        for name in ("add", "compareTo", "indexOf", "join", "find", "split", "format", "or", "flatten")
    ),
    *(
        f"A.{name}()"
        for name in ("size", "sum", "min", "isSorted", "sort", "distinct", "first", "value", "major")
    ),
    *(f"{name}(A)" for name in ("string", "int", "type", "lists.range", "optional.ofNonZeroValue", "-", "!")),
    *("A[B]", "A[?B]", "A.x", "has(A.x)", "{A: B}", "[?A]", "A ? B : B", "A.replace(B, B)", "A.slice(B, B)"),
    *("A.map(x, x + B)", "A.all(k, v, v)", "A.transformMap(k, v, B)", "A.transformMapEntry(k, v, B)"),
    *("A.sortBy(x, B)", "sets.equivalent(A, B)", "'%s'.format([A])", "[A, B].max()", "[A, B].sum()"),
]


def test_values_of_the_wrong_type_give_an_error_and_never_a_crash():
    rng, outcomes = random.Random(1), Counter()
    for _ in range(1500):
        left, right = (f"dyn({rng.choice(VALUES)})" for _ in "AB")
        use = re.sub(r"\bB\b", right, re.sub(r"\bA\b", left, rng.choice(USES)))
        program = compile_selector(f"[{use}].size() == 1", Release.of())
        if not isinstance(program, SelectorError):
            outcomes[type(program("d", from_plain(b.device("g", {"x": 1}), Device)))] += 1
    assert outcomes.keys() == {bool, SelectorError}
    assert min(outcomes.values()) > 200
