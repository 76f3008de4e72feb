import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeallot.api.quantity import ZERO, Notation, Quantity, QuantityError
from tests.real_cluster import ApiError

parse = Quantity.parse


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("2000m", "2"),
        ("0.5", "500m"),
        (".5", "500m"),
        ("1.", "1."),
        ("1.001", "1.001"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("1.1Gi", "1181116006400m"),
        ("0.5Ki", "512"),
        ("1000000k", "1G"),
        ("1073741824", "1073741824"),
        ("129e6", "129e6"),
        ("1e2", "100"),
        ("15e5", "1500e3"),
        ("0Gi", "0"),
        ("1u", "1m"),
        ("1.0005", "1001m"),
        ("-0.0001", "-1m"),
        (" 1Gi ", "1Gi"),
        ("9Ei", "9223372036854775807"),
        (2, "2"),
        (0.1, "100m"),
        (1e9, "1G"),
        (1e-7, "1e-3"),
    ],
)
def test_spelling_as_stored(written, stored):
    assert str(parse(written).rounded_to_milli()) == stored


@pytest.mark.parametrize(
    "written",
    [
        "",
        "1gb",
        "1 Gi",
        "1K",
        "1e",
        "1..2",
        "\u0661",
        "1e999999999",
        "9" * 500,
        True,
        None,
        [1],
        float("inf"),
    ],
)
def test_what_is_no_quantity(written):
    with pytest.raises(QuantityError, match="is not a quantity"):
        parse(written)


@pytest.mark.parametrize(
    ("written", "hint"),
    [
        ("1gb", "did you mean 1Gi or 1G?"),
        ("512MB", "did you mean 512Mi or 512M?"),
        ("4K", "did you mean 4Ki or 4k?"),
        ("500 m", "did you mean 500m?"),
        ("lots", "write CPU as 500m or 2, and memory as 512Mi or 1G"),
    ],
)
def test_hints(written, hint):
    with pytest.raises(QuantityError) as caught:
        parse(written)
    assert caught.value.hint == hint


def test_units_round_away_from_zero():
    assert (parse("1.1Gi").value, parse("1.1Gi").milli) == (1181116007, 1181116006400)
    assert (parse("1n").value, parse("1n").milli, parse("0.1n").nano) == (1, 1, 1)
    assert (parse("-1500m").value, parse("-1u").milli) == (-2, -1)


def test_comparison_is_by_value():
    assert {parse("1Gi"), parse("1024Mi"), parse(1073741824), Quantity.of_bytes(2**30)} == {parse("1Gi")}
    assert parse("1G") < parse("1Gi") <= parse("1024Mi")
    assert not parse("0m")
    assert parse("1") != "1"


def test_arithmetic_is_exact_and_keeps_the_first_notation():
    assert parse(0.1) + parse(0.2) == parse("300m")
    assert str(parse("1Gi") + parse(1073741824)) == "2Gi"
    assert str(parse(1073741824) + parse("1Gi")) == "2147483648"
    assert str(ZERO + parse("1Gi") - parse("512Mi")) == "512Mi"


@given(st.integers(-(10**27), 10**27), st.sampled_from(Notation))
def test_spelling_loses_nothing(nano, notation):
    assert parse(str(Quantity(nano, notation))).nano == nano


def test_seeded_spellings_against_the_api_server(cluster):
    pick = random.Random(1).choice
    parts = (
        ["", "", "", "+"],
        ["", "0", "1", "007", "8", "12", "100", "1000", "1023", "1024", "1536", "123456", "4294967296"],
        ["", "", "", ".", ".0", ".5", ".001", ".100", ".0005", ".123456789", ".0000000001"],
        [
            "",
            "n",
            "u",
            "m",
            "k",
            "M",
            "G",
            "Ki",
            "Mi",
            "Gi",
            "e3",
            "E2",
            "e-3",
            "e+6",
            "e-7",
            "K",
            "mi",
            "b",
            "e",
        ],
    )
    path = f"/api/v1/namespaces/{cluster.new_namespace()}/pods?dryRun=All"
    for _ in range(250):
        written = "".join(map(pick, parts))
        container = {"name": "c", "image": "app", "resources": {"requests": {"memory": written}}}
        try:
            pod = cluster.request(
                "POST", path, {"metadata": {"name": "p"}, "spec": {"containers": [container]}}
            )
            real = pod["spec"]["containers"][0]["resources"]["requests"]["memory"]
        except ApiError as error:
            real = error.message.partition("as a Pod: ")[2]
        try:
            ours = str(parse(written).rounded_to_milli())
        except QuantityError as error:
            ours = error.api_message
        assert ours == real, written
