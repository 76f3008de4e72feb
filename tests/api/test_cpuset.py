import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeallot.api.cpuset import format_cpus, parse_cpus
from kubeallot.api.errors import InputError


@pytest.mark.parametrize(
    ("text", "canonical"), [("", ""), ("0", "0"), ("1,0", "0-1"), ("8, 0-3,2-4\n", "0-4,8"), ("3-3,5", "3,5")]
)
def test_canonical_form(text, canonical):
    assert format_cpus(parse_cpus(text)) == canonical


@pytest.mark.parametrize("text", ["a", "1-", "-1", "3-1", "1,,2", "1 2", "1-2-3", "0-999999999"])
def test_bad_lists(text):
    with pytest.raises(InputError, match="is not a CPU list"):
        parse_cpus(text)


@given(st.frozensets(st.integers(0, 40)))
def test_round_trip(cpus):
    assert parse_cpus(format_cpus(cpus)) == cpus
