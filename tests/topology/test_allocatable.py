import pytest

from kubeallot.api.errors import InputError
from kubeallot.topology.allocatable import node_allocatable, node_capacity, resize_ceiling
from tests.topology.nodes import GPU, block

MACHINE = {"cpus": 8, "memory": "16Gi", "hugepages": {"1Gi": 2}}


def amounts(kubelet, less=node_allocatable):
    node = block(kubelet, MACHINE, gpus=[0, 0])
    left = less(node_capacity(node.machine, node.config, node.devices), node.config)
    return {resource: str(amount) for resource, amount in left.items()}


def test_by_default_only_huge_pages_and_the_eviction_threshold_are_withheld():
    assert amounts({}) == {
        "cpu": "8",
        "memory": "14236Mi",
        "hugepages-1Gi": "2Gi",
        "hugepages-2Mi": "0",
        "pods": "110",
        GPU: "2",
    }


@pytest.mark.parametrize(
    ("kubelet", "resource", "left"),
    [
        ({"kubeReserved": {"cpu": "300m"}, "systemReserved": {"cpu": "1"}}, "cpu", "6700m"),
        ({"kubeReserved": {"cpu": "300m"}, "reservedSystemCPUs": "0,4"}, "cpu", "6"),
        ({"evictionHard": {}}, "memory", "14Gi"),
        (
            {"evictionHard": {"nodefs.available": "5%"}, "mergeDefaultEvictionSettings": True},
            "memory",
            "14236Mi",
        ),
        ({"evictionHard": {"memory.available": "100%"}}, "memory", "14Gi"),
        ({"evictionHard": {"memory.available": "10%"}}, "memory", str(14 * 2**30 - 1717986944)),
        ({"podsPerCore": 2}, "pods", "16"),
        ({"podsPerCore": 20, "maxPods": 30}, "pods", "30"),
    ],
)
def test_reservations(kubelet, resource, left):
    assert amounts(kubelet)[resource] == left


def test_the_resize_ceiling_keeps_huge_pages_and_the_eviction_threshold():
    assert amounts({"systemReserved": {"memory": "1Gi"}}, resize_ceiling)["memory"] == "15Gi"


@pytest.mark.parametrize(
    ("kubelet", "problem"),
    [
        ({"kubeReserved": {"cpu": "-1"}}, "kubeReserved: .* cannot be negative"),
        ({"reservedSystemCPUs": "0..3"}, "reservedSystemCPUs: .* not a CPU list"),
        (
            {"evictionHard": {"memory.available": "120%"}},
            r"evictionHard\[memory.available\]: .* not a percentage",
        ),
        ({"evictionHard": {"memory.available": "0"}}, "must be positive"),
    ],
)
def test_bad_reservations_are_refused(kubelet, problem):
    with pytest.raises(InputError, match=problem):
        amounts(kubelet)
