import re
import subprocess

import pytest

from kubeallot.api import release as table
from kubeallot.api.errors import InputError
from kubeallot.api.release import NEWEST, OLDEST, Behaviour, Gate, Release, parse_feature_gates
from tests.real_cluster import need_programs

RELEASES = [Release.of(f"1.{minor}{patch}") for minor in range(OLDEST, NEWEST + 1) for patch in (".0", "")]


@pytest.mark.parametrize(
    ("version", "minor"),
    [(None, 35), ("1.34", 34), ("v1.35.2-eks-1a2b3c", 35), ("v1.36.1+k3s1", 36), (" 1.37+ ", 37)],
)
def test_versions(version, minor):
    release = Release.of(version)
    assert (release.minor, release.warnings) == (minor, ())


@pytest.mark.parametrize(("version", "nearest"), [("v1.29.4", f"1.{OLDEST}"), ("1.99", f"1.{NEWEST}")])
def test_a_release_out_of_range_is_answered_as_the_nearest(version, nearest):
    release = Release.of(version)
    assert str(release) == nearest
    assert release.warnings[0].endswith(f"this is the answer of {nearest}.")


@pytest.mark.parametrize("version", ["latest", "2.1", "1", "1.x", "135"])
def test_bad_versions(version):
    with pytest.raises(InputError, match="is not a Kubernetes version"):
        Release.of(version)


@pytest.mark.parametrize("behaviour", Behaviour)
def test_every_behaviour_tells_releases_apart(behaviour):
    assert {release.has(behaviour) for release in RELEASES} == {True, False}


@pytest.mark.parametrize(
    ("written", "version"),
    [
        ("v1.34.1-eks-1a2b3c", "1.34.1"),
        ("v1.36.0-rc.1", "1.36.0"),
        ("1.36.12+k3s1", "1.36.12"),
        ("1.36", "1.36.3"),
        ("1.36+", "1.36.3"),
        ("v1.33.1", "1.34.9"),
    ],
)
def test_a_version_without_a_patch_is_the_latest_known(written, version):
    release = Release.of(written)
    assert (release.version, str(release)) == (version, version[:4])


def test_a_behaviour_and_a_gate_can_change_at_a_patch(monkeypatch):
    behaviour, gate = Behaviour.KUBELET_CHECKS_CAPACITY, Gate.POD_LEVEL_RESOURCES
    monkeypatch.setitem(
        table._BEHAVIOURS, behaviour, table._Span(since="1.34.2", until="1.35.4 1.36.10 1.37")
    )
    monkeypatch.setitem(table._GATES, gate, {"1.35": "on", "1.35.4": "off", "1.37": "on"})
    versions = [(34, 1), (34, 2), (34, 20), (35, 3), (35, 4), (36, 0), (36, 9), (36, 10), (37, 0)]
    releases = {version: Release(version[0], {}, version[1]) for version in versions}
    behaving = [version for version, release in releases.items() if release.has(behaviour)]
    assert behaving == [(34, 2), (34, 20), (35, 3), (36, 0), (36, 9)]
    assert [version for version, release in releases.items() if release.enabled(gate)] == [(35, 3), (37, 0)]


def test_a_gate_can_be_set_unless_it_is_locked_or_absent():
    assert not Release.of("1.34", {Gate.IN_PLACE_RESIZE: False}).enabled(Gate.IN_PLACE_RESIZE)
    assert Release.of("1.35", {Gate.RESIZE_POD_LEVEL: True}).enabled(Gate.RESIZE_POD_LEVEL)
    locked = Release.of("1.35", {Gate.IN_PLACE_RESIZE: False})
    assert locked.enabled(Gate.IN_PLACE_RESIZE)
    assert "is locked on in 1.35" in locked.warnings[0]
    absent = Release.of("1.34", {Gate.RESIZE_POD_LEVEL: True})
    assert not absent.enabled(Gate.RESIZE_POD_LEVEL)
    assert "does not exist in 1.34" in absent.warnings[0]


def test_a_gate_that_is_not_modelled_is_an_assumption():
    assert Release.of("1.35").assumptions == []
    for name in (Gate.RESIZE_EXCLUSIVE_CPUS, "SomethingNew"):
        (assumption,) = Release.of("1.35", {name: True}).assumptions
        assert f"The gate {name} is on" in assumption


def test_unknown_gates_share_one_line_and_stock_ones_get_none():
    stock = {"RotateKubeletServerCertificate": True, "ExecProbeTimeout": False, "CSIMigrationAWS": True}
    assert Release.of("1.35", stock).assumptions == []
    (assumption,) = Release.of("1.35", stock | {f"Vendor{each}": True for each in range(100)}).assumptions
    assert assumption.startswith("100 gates")
    assert assumption.endswith("Vendor0, Vendor1, Vendor10 and 97 more.")


def test_gate_settings():
    assert parse_feature_gates(" A=true, B = False,") == {"A": True, "B": False}
    assert parse_feature_gates("") == {}


@pytest.mark.parametrize("text", ["A", "A=yes", "=true"])
def test_bad_gate_settings(text):
    with pytest.raises(InputError, match="is not a gate setting"):
        parse_feature_gates(text)


def test_gate_defaults_are_those_of_the_real_binary():
    need_programs()
    version, usage = (
        subprocess.run(["kube-apiserver", flag], capture_output=True, text=True, check=True).stdout
        for flag in ("--version", "--help")
    )
    release = Release.of(version.split()[-1])
    real = dict(re.findall(r"kube:(\w+)=true\|false \(\w+ - default=(\w+)\)", usage))
    listed = [gate for gate in Gate if gate in real]
    assert len(listed) > 10
    assert [gate for gate in listed if release.enabled(gate) != (real[gate] == "true")] == []
