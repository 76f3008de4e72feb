import pytest

from kubeallot.api.codec import from_plain, to_json, to_plain
from kubeallot.api.errors import InputError, not_found
from kubeallot.api.meta import format_time, parse_time
from kubeallot.api.pod import Container, Pod, Port
from kubeallot.api.quantity import QuantityError


def pod(**container):
    return {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "a"}, {"name": "b", **container}]}}


def test_round_trip_under_kubernetes_field_names():
    plain = pod(ports=[{"containerPort": 80, "hostIP": "::"}], resources={"limits": {"memory": "1Gi"}})
    typed = from_plain(plain, Pod)
    assert typed.spec.containers[1].ports == (Port(container_port=80, host_ip="::"),)
    assert to_plain(typed) == plain


def test_nulls_and_unknown_fields_are_absent():
    plain = {"name": "a", "ports": None, "resizePolicy": [None], "env": [{"name": "A"}]}
    assert from_plain(plain, Container) == Container("a")


def test_quantities_come_as_numbers_and_go_as_text_with_limits_first():
    container = from_plain(
        {"name": "a", "resources": {"requests": {"cpu": 0.5}, "limits": {"cpu": 2}}}, Container
    )
    assert to_json(container.resources) == b'{"limits":{"cpu":"2"},"requests":{"cpu":"500m"}}'


@pytest.mark.parametrize(
    ("plain", "message"),
    [
        (pod(ports="80"), "spec.containers[1].ports: expected array, got str"),
        ({"spec": {"containers": [{}]}}, "spec.containers[0]: object missing required field name"),
        ([], "expected object, got array"),
    ],
)
def test_an_error_names_its_field(plain, message):
    with pytest.raises(InputError) as caught:
        from_plain(plain, Pod)
    assert str(caught.value) == message


def test_a_bad_quantity_keeps_its_hint_and_gains_its_place():
    with pytest.raises(QuantityError) as caught:
        from_plain(pod(resources={"limits": {"memory": "1gb"}}), Pod)
    assert str(caught.value.within(file="a.yaml", subject="Pod p", field="outer")) == (
        "a.yaml: Pod p: spec.containers[1].resources.limits: "
        '"1gb" is not a quantity (did you mean 1Gi or 1G?)'
    )


def test_an_unknown_name_suggests_others():
    assert not_found("pod", "web-O", ["web-0", "db-0"]).hint == "did you mean web-0?"
    assert not_found("pod", "zzz", ["web-0", "db-0"]).hint == "known: db-0, web-0"
    assert not_found("pod", "zzz", map(str, range(20))).hint == ""


def test_timestamps():
    assert parse_time("1970-01-01T01:00:05+01:00") == parse_time(format_time(5)) == 5
    assert parse_time(None) == 0
    with pytest.raises(InputError, match="is not a timestamp"):
        parse_time("yesterday")
