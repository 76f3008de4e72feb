"""Reading damaged files: what is wrong, and what is left."""

import json

import pytest

from kubeallot.api.release import Release
from kubeallot.checkpoint.formats import decode_state, encode_as
from kubeallot.checkpoint.inspection import Flaw, inspect
from kubeallot.checkpoint.recognition import RECORD_KINDS, base_name, recognise
from kubeallot.checkpoint.states import ActuatedState, AllocatedState, CpuState, DeviceState, MemoryState
from kubeallot.checkpoint.wire import Format
from tests.checkpoint.real_files import busy_file, each_kind, real_files

CPUS = CpuState("static", frozenset({0}), {uid: {"app": frozenset({n})} for n, uid in enumerate("abc", 1)})


def entries_of(state):
    if isinstance(state, DeviceState):
        return list(state.assignments)
    if isinstance(state, RECORD_KINDS):
        return [(uid, record.containers) for uid, record in state.pods.items()]
    return [(uid, *each) for uid, containers in state.assignments.items() for each in containers.items()]


@each_kind
def test_real_files_are_sound_and_recognised_under_any_name(kind):
    for data in real_files(kind):
        found = inspect(data, kind, Release.of("1.34"))
        assert (found.flaws, found.is_vouched_for) == ({}, True)
        assert recognise("copy.txt", data) == (RECORD_KINDS if kind in RECORD_KINDS else (kind,))


def test_a_name_settles_what_content_cannot():
    assert recognise("node1-actuated.json", busy_file(AllocatedState)) == (ActuatedState,)
    assert recognise("cpu_manager_state.bak", b"") == (CpuState,)
    assert recognise("cpu_manager_state.bak", busy_file(MemoryState)) == (MemoryState,)
    assert recognise("pod.json", b'{"kind": "Pod"}') == ()


@each_kind
@pytest.mark.parametrize(
    ("damage", "flaw"),
    [
        (lambda data: data + b'"checksum":12}', Flaw.TRAILING_BYTES),
        (lambda data: data + b"\0\0\xff", Flaw.TRAILING_BYTES),
        (lambda data: data[:-1], Flaw.CUT_OFF),
        (lambda data: data[:-15] + b"\0" * 15, Flaw.CUT_OFF),
        (lambda data: b"\xef\xbb\xbf" + data, Flaw.BYTE_ORDER_MARK),
        (lambda data: data.decode().encode("utf-16"), Flaw.BYTE_ORDER_MARK),
        (lambda data: data.replace(b'hecksum":', b'hecksum":1'), Flaw.WRONG_CHECKSUM),
    ],
)
def test_damage_that_leaves_the_content_whole(kind, damage, flaw):
    found = inspect(damage(busy_file(kind)), kind)
    assert (list(found.flaws), found.is_whole) == ([flaw], True)
    assert found.state == decode_state(busy_file(kind), kind)


@each_kind
def test_layout_is_no_damage(kind):
    data = json.dumps(json.loads(busy_file(kind)), indent=2).replace("\n", "\r\n") + "\r\n"
    assert inspect(data.encode(), kind).flaws == {}


@each_kind
@pytest.mark.parametrize("file_format", [Format.BASIC, Format.EXTENDED])
def test_every_cut_is_noticed_and_yields_ever_more_true_entries(kind, file_format):
    state = decode_state(busy_file(kind), kind)
    data, counts = encode_as(state, file_format), []
    for length in range(1, len(data), 3):
        found = inspect(data[:length], kind)
        assert list(found.flaws) == [Flaw.CUT_OFF], data[:length]
        assert all(entry in entries_of(state) for entry in entries_of(found.state))
        assert not found.is_whole or found.state == state
        counts.append(len(entries_of(found.state)))
    assert counts == sorted(counts)
    assert set(counts) == set(range(len(entries_of(state)) + 1))


@pytest.mark.parametrize("typo", [b'"2', b'"two"', b"2", b'2"', b'"2, 5"'])
def test_entries_after_a_typo_are_saved(typo):
    found = inspect(encode_as(CPUS, Format.BASIC).replace(b'"2"', typo), CpuState)
    assert (list(found.flaws), list(found.state.assignments)) == ([Flaw.MALFORMED], ["a", "c"])


@each_kind
@pytest.mark.parametrize("data", [b"", b"\n", b"\0" * 4096])
def test_empty(kind, data):
    assert list(inspect(data, kind).flaws) == [Flaw.EMPTY]


def test_the_content_of_another_file():
    assert inspect(busy_file(CpuState), MemoryState).flaws == {
        Flaw.WRONG_FILE: f"its content is that of {base_name(CpuState)}"
    }


@pytest.mark.parametrize(
    ("kind", "version", "flaws"),
    [(CpuState, "1.34", []), (MemoryState, "1.35", [Flaw.WRONG_CHECKSUM]), (MemoryState, "1.36", [])],
)
def test_a_checksum_of_zero(kind, version, flaws):
    data = json.dumps(json.loads(busy_file(kind)) | {"checksum": 0}).encode()
    assert list(inspect(data, kind, Release.of(version)).flaws) == flaws


def test_each_release_reads_its_own_part_of_an_extended_file():
    data = encode_as(CPUS, Format.EXTENDED).replace(b'dataChecksum":', b'dataChecksum":1')
    assert inspect(data, CpuState, Release.of("1.36")).flaws == {}
    assert list(inspect(data, CpuState, Release.of("1.37")).flaws) == [Flaw.WRONG_CHECKSUM]


@pytest.mark.parametrize(
    ("version", "gate", "flaws"),
    [
        ("1.35", False, [Flaw.NEWER_FORMAT]),
        ("1.36", False, [Flaw.NEWER_FORMAT]),
        ("1.36", True, []),
        ("1.37", False, []),
    ],
)
def test_the_format_for_pod_level_pins(version, gate, flaws):
    release = Release.of(version, {"PodLevelResourceManagers": gate})
    assert list(inspect(encode_as(CPUS, Format.POD_LEVEL_ASSIGNMENTS), CpuState, release).flaws) == flaws
