"""A repair keeps each assignment of a running pod, or lists it as lost."""

import random

import pytest
from msgspec.structs import replace

from kubeallot.checkpoint.formats import decode_state, encode_as
from kubeallot.checkpoint.states import (
    ActuatedState,
    AllocatedState,
    CpuState,
    DeviceState,
    MemoryState,
)
from kubeallot.checkpoint.wire import Format
from kubeallot.inputs.checkpoints.node_context import Given, read_node_context
from kubeallot.questions.checkpoint.findings import UNKNOWN_LOSS
from kubeallot.questions.checkpoint.node_context import StateFile
from kubeallot.questions.checkpoint.repair import plan_repair
from tests.checkpoint.node import CACHE, DB, sound
from tests.checkpoint.real_files import each_kind

ROUNDS = 150
# Digits and letters often leave a file that parses, which is the harder case.
REPLACEMENTS = b'0123456789012345678901234567abcdefzMG-,: "{}[]\\\0\xff'


def assignments(state):
    """What each container has, by pod UID, container name and, for devices, resource."""
    if isinstance(state, DeviceState):
        return {(each.pod_uid, each.container, each.resource): each.devices for each in state.assignments}
    if isinstance(state, CpuState | MemoryState):
        return {(uid, name): held for uid, pod in state.assignments.items() for name, held in pod.items()}
    return {
        (uid, name): size for uid, record in state.pods.items() for name, size in record.containers.items()
    }


def dropped_in_silence(original, repair):
    kept = assignments(decode_state(repair.data, type(original)))
    listed = {loss.pod_uid for loss in repair.losses}
    return [
        key for key, held in assignments(original).items() if kept.get(key) != held and key[0] not in listed
    ]


@each_kind
@pytest.mark.parametrize("knows_pods", [True, False])
def test_after_any_one_byte_changes_each_assignment_is_kept_or_listed(node, kind, knows_pods):
    _, pods, _, facts = map(str, node.inputs())
    given = Given(snapshots=[pods] * knows_pods, node_files=[facts])
    known, _ = read_node_context(str(node.folder), [], given)
    other = AllocatedState if kind is ActuatedState else ActuatedState
    beside = StateFile(other.file_name, other, node.path(other).read_bytes())
    original, chance, repaired = sound(kind), random.Random(f"{kind.file_name} {knows_pods}"), 0
    for _ in range(ROUNDS):
        data = bytearray(encode_as(original, chance.choice([Format.BASIC, Format.BASIC, Format.EXTENDED])))
        data[chance.randrange(len(data))] = chance.choice(REPLACEMENTS)
        repair = plan_repair([StateFile(kind.file_name, kind, bytes(data)), beside], known).files[0]
        if repair.data:
            repaired += 1
            assert UNKNOWN_LOSS in repair.losses or not dropped_in_silence(original, repair), data
            assert not (knows_pods and UNKNOWN_LOSS in repair.losses)
    assert repaired > ROUNDS / 3


@pytest.mark.parametrize("pods", [True, False])
@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        (DeviceState, "PodDeviceEntries", "PodDeviceEntzies"),
        (DeviceState, '["gpu0"]', '["gpu1"]'),
        (DeviceState, '"DeviceIDs":{', '"DeviceIDs":('),
        (CpuState, "entries", "entzies"),
        (CpuState, '"4,12"', '"4,13"'),
        (CpuState, CACHE, "f" + CACHE[1:]),
        (MemoryState, '"numaAffinity":[1]', '"numaAffinity":[0]'),
        (MemoryState, '"size":2147483648', '"size":214748364 '),
        (AllocatedState, "entries", "entzies"),
        (ActuatedState, "500m", "600m"),
    ],
)
def test_one_changed_byte_is_changed_back(node, kind, right, wrong, pods):
    node.edit(kind, right, wrong)
    assert node.repair(pods=pods) == [] and node.is_as_it_was()


def test_a_file_with_a_changed_byte_is_also_fitted_to_changed_hardware(node):
    node.edit(MemoryState, '"numaAffinity":[1]', '"numaAffinity":[0]')
    node.machine["numa"][0]["memory"] = "15Gi"
    assert node.repair() == []
    assert node.state(MemoryState).assignments == sound(MemoryState).assignments


@pytest.mark.parametrize("pods", [True, False])
def test_entries_under_an_unknown_key_are_listed(node, pods):
    node.edit(DeviceState, "PodDeviceEntries", "Entries")
    node.edit(CpuState, '"entries"', '"pods"')
    assert node.repair(pods=pods) == (["cache", "db"] if pods else sorted([CACHE, DB]))


def test_records_under_an_unknown_key_are_rebuilt_or_left_alone(node):
    node.edit(AllocatedState, "entries", "pods")
    assert "the node's pods" in node.obstacle(pods=False)
    assert node.repair() == [] and node.is_as_it_was()


def test_a_record_that_lost_its_container_is_rebuilt(node):
    node.edit(ActuatedState, "ContainerResources", "Containers")
    assert node.repair() == [] and node.is_as_it_was()


def test_a_record_that_lost_its_limits_is_rebuilt_during_a_resize(node):
    node.edit(AllocatedState, "limits", "caps")
    assert node.repair() == [] and node.is_as_it_was()


def test_a_container_that_loses_one_of_two_kinds_of_device_is_listed(node):
    (gpu,) = sound(DeviceState).assignments
    node.forge(
        DeviceState, assignments=(gpu, replace(gpu, resource="example.com/nic", devices={0: ("eth1",)}))
    )
    node.objects["db"]["spec"]["containers"][0]["resources"]["limits"]["example.com/nic"] = "1"
    node.cut(DeviceState, "eth1")
    assert node.repair() == ["db"]
    assert node.state(DeviceState).assignments == (gpu,)


def test_an_extended_resource_without_a_plugin_is_not_listed(node):
    node.objects["cache"]["spec"]["containers"][0]["resources"]["limits"]["example.com/licence"] = "1"
    node.edit(DeviceState, '"Checksum":', '"Checksum":1')
    assert node.repair() == [] and node.is_as_it_was()
