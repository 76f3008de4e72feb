"""The codecs, against files that kubelets wrote and the checksums in Kubernetes' own tests."""

import json

import pytest
from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.pod import Resources
from kubeallot.api.quantity import Quantity
from kubeallot.api.release import Release
from kubeallot.checkpoint.checksum import checksum_of_text
from kubeallot.checkpoint.formats import decode_state, encode_as, encode_state
from kubeallot.checkpoint.states import (
    AllocatedState,
    CpuState,
    DeviceAssignment,
    DeviceState,
    MemoryBlock,
    MemoryState,
    MemoryTable,
    NumaMemory,
    PodRecord,
)
from kubeallot.checkpoint.wire import Format, OlderFormatError
from tests.checkpoint.real_files import busy_file, each_kind, real_files

POD_LEVEL = Release.of("1.36", {"PodLevelResourceManagers": True})
RELEASES = [*map(Release.of, ("1.34", "1.35", "1.36", "1.37")), POD_LEVEL]

KIBI = Quantity.parse("1Ki")
RECORDS = AllocatedState({"pod1": PodRecord({"container1": Resources({}, {"memory": KIBI, "cpu": KIBI})})})
BLOCKS = (MemoryBlock((0,), "memory", 512),)
NUMA_NODE = NumaMemory(0, {"memory": MemoryTable(2048, 512, 1536, 512, 1024)}, ())
MEMORY = MemoryState("static", {0: NUMA_NODE}, {"pod": {"container1": BLOCKS}})
GPU = DeviceAssignment("327135fd-a611-4dc3-a221-38d123fa71f2", "app", "example.com/gpu", {0: ("gpu1",)})


def span(first, last):
    return frozenset(range(first, last + 1))


def pins(first, second):
    return {"container1": span(*first), "container2": span(*second)}


POD_CPUS = CpuState("static", span(1, 2), {"pod1": pins((5, 6), (3, 4))}, {"pod2": span(7, 9)})


@each_kind
def test_every_real_file_is_written_back_byte_for_byte(kind):
    for data in real_files(kind):
        assert encode_state(decode_state(data, kind), Release.of("1.34")) == data


@each_kind
@pytest.mark.parametrize("release", RELEASES, ids=repr)
def test_a_state_survives_the_format_of_every_release(kind, release):
    state = decode_state(busy_file(kind), kind)
    assert decode_state(encode_state(state, release), kind) == state


@pytest.mark.parametrize(
    ("state", "file_format", "checksum"),
    [
        (RECORDS, Format.BASIC, 1178570812),
        (CpuState("none"), Format.BASIC, 1353318690),
        (CpuState("none", span(1, 3), {"pod": pins((4, 6), (1, 3))}), Format.BASIC, 3610638499),
        (CpuState("none", span(1, 3), {"pod": pins((4, 6), (1, 3))}), Format.EXTENDED, 3610638499),
        (POD_CPUS, Format.POD_LEVEL_ASSIGNMENTS, 766259872),
        (MEMORY, Format.BASIC, 4215593881),
        (MEMORY, Format.EXTENDED, 4215593881),
        (replace(MEMORY, pod_assignments={"pod": BLOCKS}), Format.POD_LEVEL_ASSIGNMENTS, 1278640530),
        (DeviceState((GPU,), {"example.com/gpu": ("gpu0", "gpu1")}), Format.BASIC, 99619737),
    ],
)
def test_checksum_vectors(state, file_format, checksum):
    data = encode_as(state, file_format)
    assert json.loads(data.lower())["checksum"] == checksum
    assert decode_state(data, type(state)) == state


def test_only_the_data_of_an_extended_file_counts_however_its_keys_are_spelled():
    data = (
        '{"policyName":"static","defaultCPUSet":"1-3","entries":{"pod":{"container1":"4-6","container2":"7-9"}},'
        '"podEntries":{"pod":{"cpuSet":"4-10"}},'
        '"baselines":{"pod":{"container1":{"baseline":"4-5"},"container2":{"baseline":"7-8"}}}}'
    )
    file = {"policyName": "other", "defaultCPUSet": "1-9", "checksum": 1, "data": data}
    state = decode_state(json.dumps(file | {"dataChecksum": 1032795074}).encode(), CpuState)
    assert state == CpuState(
        "static",
        span(1, 3),
        {"pod": pins((4, 6), (7, 9))},
        {"pod": span(4, 10)},
        {"pod": pins((4, 5), (7, 8))},
    )
    assert json.loads(encode_as(state, Format.EXTENDED))["data"] == data.replace("CPUSet", "CpuSet")


@pytest.mark.parametrize(
    ("version", "added"),
    [
        ("1.34", {}),
        ("1.35", {"PodLevelResources": None}),
        ("1.37", {"PodLevelResources": None, "EmptyDirVolumeLimits": None}),
    ],
)
def test_later_releases_add_fields_to_a_record(version, added):
    entry = json.loads(json.loads(encode_state(RECORDS, Release.of(version)))["data"])["entries"]["pod1"]
    assert list(entry.items())[1:] == list(added.items())


def test_records_are_hashed_as_stored():
    data = '{ "entries": {} }'
    file = json.dumps({"data": data, "checksum": checksum_of_text(data)})
    assert decode_state(file.encode(), AllocatedState) == AllocatedState()


def test_numa_node_10_is_written_before_2():
    state = MemoryState("Static", dict.fromkeys((2, 10), NUMA_NODE))
    assert list(json.loads(encode_as(state, Format.BASIC))["machineState"]) == ["10", "2"]


@each_kind
def test_a_wrong_checksum_is_refused(kind):
    with pytest.raises(InputError, match="checksum: it is"):
        decode_state(busy_file(kind).replace(b'hecksum":', b'hecksum":1'), kind)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (CpuState, '{"policyName":"none","defaultCpuSet":"1-3","checksum":1694838852}'),
        (CpuState, '{"policyName":"static","defaultCpuSet":"7","entries":{"id":"4-6"},"checksum":1}'),
        (AllocatedState, '{"allocationEntries":{},"checksum":1}'),
        (AllocatedState, '{"data":"{\\"allocationEntries\\":{}}","checksum":1}'),
        (
            DeviceState,
            '{"Data":{"PodDeviceEntries":[{"PodUID":"a","ContainerName":"b","ResourceName":"c",'
            '"DeviceIDs":["d"],"AllocResp":""}]},"Checksum":1}',
        ),
    ],
)
def test_an_older_format_is_called_that(kind, text):
    with pytest.raises(OlderFormatError, match=r"older than Kubernetes 1\.33"):
        decode_state(text.encode(), kind)


def test_a_field_that_is_left_out_is_empty_but_the_policy_is_needed():
    assert decode_state(b'{"policyName":"static"}', CpuState) == CpuState("static")
    with pytest.raises(InputError, match="policyName: it is missing"):
        decode_state(b"{}", CpuState)
