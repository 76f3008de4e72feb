import pytest

from kubeallot.api.codec import from_plain
from kubeallot.api.pod import Pod, PodSpec, PodStatus
from kubeallot.api.requests import (
    compute_qos,
    has_pod_level_resources,
    in_node_units,
    pod_limits,
    pod_requests,
    qos_class,
)

WHOLE = {"cpu": "1", "memory": "1Gi"}


def container(requests=None, limits=None, **fields):
    return {"name": "c", "resources": {"requests": requests, "limits": limits}, **fields}


def asks(cpu):
    return container({"cpu": cpu})


def sidecar(cpu):
    return container({"cpu": cpu}, restartPolicy="Always")


def spec(*containers, **fields):
    return from_plain({"containers": list(containers), **fields}, PodSpec)


@pytest.mark.parametrize(
    ("init", "millicores"),
    [
        ([], 3000),
        ([asks(2), asks(3)], 3000),
        ([asks(5), asks(4)], 5000),
        ([sidecar(1)], 4000),
        ([asks(5), sidecar(1)], 5000),
        ([sidecar(1), asks(5)], 6000),
        ([sidecar(1), asks(5), sidecar(4)], 8000),
    ],
)
def test_an_init_container_counts_with_the_sidecars_before_it(init, millicores):
    assert pod_requests(spec(asks(1), asks(2), initContainers=init)) == {"cpu": millicores}


def test_a_pod_level_request_replaces_only_its_own_resource():
    shared = {"requests": {"cpu": "4", "example.com/gpu": "9"}}
    pod = spec(
        container({"cpu": 1, "memory": 5, "example.com/gpu": 1}), resources=shared, overhead={"cpu": "250m"}
    )
    assert pod_requests(pod) == {"cpu": 4250, "memory": 5000, "example.com/gpu": 1000}


def test_overhead_adds_only_to_a_limit_that_exists():
    pod = spec(container(limits={"cpu": 1}), overhead={"cpu": "250m", "memory": 7})
    assert pod_limits(pod) == {"cpu": 1250}
    assert pod_requests(pod) == {"cpu": 250, "memory": 7000}


def test_a_node_counts_millicores_and_whole_bytes():
    assert [in_node_units(name, 1001) for name in ("cpu", "memory")] == [1001, 2]


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        (spec(container()), "BestEffort"),
        (spec(container({"cpu": 0}, {"memory": 0})), "BestEffort"),
        (spec(container({"example.com/gpu": 1}, {"example.com/gpu": 1})), "BestEffort"),
        (spec(container(WHOLE, {"cpu": "1000m", "memory": "1024Mi"})), "Guaranteed"),
        (spec(container(WHOLE)), "Burstable"),
        (spec(container({"cpu": 1}, {"cpu": 1})), "Burstable"),
        (spec(container(WHOLE | {"cpu": 0}, WHOLE)), "Burstable"),
        (spec(container(WHOLE, WHOLE), container()), "Burstable"),
        (spec(container(WHOLE, WHOLE), initContainers=[container()]), "Burstable"),
        (spec(container(), resources={"requests": WHOLE, "limits": WHOLE}), "Guaranteed"),
        (spec(container(WHOLE, WHOLE), resources={"requests": WHOLE}), "Burstable"),
        (spec(container(WHOLE, WHOLE), resources={}), "BestEffort"),
    ],
)
def test_quality_of_service(pod, expected):
    assert compute_qos(pod) == expected


def test_the_class_in_the_status_stands():
    assert qos_class(Pod(spec=spec(container()), status=PodStatus(qos_class="Guaranteed"))) == "Guaranteed"
    assert qos_class(Pod(spec=spec(asks(1)))) == "Burstable"


def test_an_empty_block_is_no_pod_level_resource():
    blocks = (None, {}, {"limits": {"example.com/gpu": 1}}, {"limits": {"hugepages-2Mi": "2Mi"}})
    assert [has_pod_level_resources(spec(resources=each)) for each in blocks] == [False, False, False, True]
