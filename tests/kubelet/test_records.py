"""Laying an allocation over a pod, adding pods, and what is stored."""

import pytest

from kubeallot.api.errors import Refusal
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import ActuatedState, AllocatedState, PodRecord
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.kubelet.records import overlay, record_of
from tests.builders import container, pod, resized, sidecar
from tests.kubelet.rig import Rig

FOUR_KINDS = pod(
    "a",
    containers=[container("100m 200", "300m 400"), container("500m 600", "700m 800", name="two")],
    initContainers=[sidecar("200m 300", "400m 500"), container("500m 600", "700m 800", name="init")],
)
GATE_OFF = {"version": "1.34", "gates": {"InPlacePodVerticalScaling": False}}


def every_container(of):
    return {each.name: each.resources for each in of.spec.all_containers}


def stored(*pods):
    return MemoryStore([AllocatedState({each.uid: record_of(each, Release.of()) for each in pods})])


def one_cpu_at_most(candidate):
    asked = candidate.pod.spec.containers[0].resources.requests["cpu"]
    return Refusal("TooGreedy", f"{candidate.pod.name} asks for {asked}") if asked.value > 1 else None


@pytest.mark.parametrize("recorded", [("app", "two", "side", "init"), (), ("two",)])
def test_a_record_that_differs_in_nothing_gives_the_same_object(recorded):
    record = PodRecord({name: every_container(FOUR_KINDS)[name] for name in recorded})
    assert overlay(FOUR_KINDS, record) is FOUR_KINDS


def test_a_record_replaces_the_sizes_of_containers_and_sidecars():
    held = resized(resized(FOUR_KINDS, "200m"), "300m", name="side")
    assert overlay(FOUR_KINDS, PodRecord(every_container(held))).spec == held.spec != FOUR_KINDS.spec


def test_a_respelled_quantity_is_no_difference():
    desired = pod("a", "1000m 1024Mi")
    assert Rig(pod("a", "1 1Gi")).manager.as_allocated(desired) is desired


@pytest.mark.parametrize(
    ("version", "names"), [("1.35", {"app", "two", "side"}), ("1.36", {"app", "two", "side", "init"})]
)
def test_plain_init_containers_are_recorded_where_they_can_be_resized(version, names):
    assert Rig(FOUR_KINDS, version=version).manager.allocation("a").containers.keys() == names


def test_an_admitted_pod_is_recorded_and_stored():
    rig = Rig(pod("a", "1 1Gi"))
    assert rig.held("a") == ("1 1Gi", "- -")
    assert rig.store.load(AllocatedState).pods == {"a": rig.manager.allocation("a")}


def test_with_the_gate_off_an_admitted_pod_is_not_recorded():
    rig = Rig(pod("a", "1 1Gi"), **GATE_OFF)
    assert rig.manager.allocation("a") is None
    assert rig.store.load(AllocatedState) is None
    assert rig.manager.used()["cpu"] == 1000


@pytest.mark.parametrize("options", [{}, GATE_OFF])
def test_a_refused_pod_leaves_the_records_as_they_were(options):
    rig = Rig(pod("a", "1 1Gi"), **options)
    before = rig.manager.allocation("a"), rig.manager.used()
    rig.manager.add_handler(one_cpu_at_most)
    assert rig.manager.add_pod(pod("b", "2 2Gi")) == Refusal("TooGreedy", "b asks for 2")
    assert (rig.manager.allocation("a"), rig.manager.used()) == before
    assert rig.manager.allocation("b") is None


def test_a_pod_added_again_at_its_recorded_size_changes_no_record():
    rig = Rig(pod("a", "1 1Gi"), store=stored(pod("a", "1 1Gi"), pod("b", "1 1Gi")))
    assert rig.held("a") == rig.held("b") == ("1 1Gi", "- -")
    assert (rig.manager.pending, rig.conditions("a")) == ([], [])


def test_a_pod_without_a_record_is_recorded_as_it_comes():
    assert Rig(pod("a", "2 2Gi"), store=stored(pod("b", "1 1Gi"))).held("a") == ("2 2Gi", "- -")


def test_a_pod_added_again_with_a_larger_spec_is_admitted_at_its_record_and_then_resized():
    rig = Rig(store=stored(pod("a", "1 1Gi")))
    rig.manager.add_handler(one_cpu_at_most)
    assert rig.manager.add_pod(pod("a", "2 2Gi")) is None
    assert rig.held("a") == ("1 1Gi", "- -")
    assert (rig.conditions("a"), rig.message("a"), rig.manager.pending) == (
        ["Deferred"],
        "a asks for 2",
        ["a"],
    )


def test_a_pod_added_again_gets_its_larger_spec_once_the_whole_batch_is_in():
    store = stored(pod("a", "1"), pod("b", "2"))
    assert Rig(pod("a", "3"), pod("b", "2"), store=store).conditions("a") == ["Deferred"]
    assert Rig(pod("a", "2"), pod("b", "2"), store=store).held("a") == ("2 -", "- -")


def test_with_the_gate_off_a_pod_is_judged_by_its_spec_whatever_was_stored():
    store = stored(pod("a", "1 1Gi"))
    before = store.load(AllocatedState)
    rig = Rig(store=store, **GATE_OFF)
    rig.manager.add_handler(one_cpu_at_most)
    assert rig.manager.add_pod(pod("a", "2 2Gi")).reason == "TooGreedy"
    assert store.load(AllocatedState) is before


def test_a_batch_is_admitted_oldest_first():
    young, old = (
        pod(name, "3", metadata={"creationTimestamp": f"{year}-01-01T00:00:00Z"})
        for name, year in (("young", 2026), ("old", 2025))
    )
    assert Rig().manager.add_pods([young, old]).keys() == {"young"}


@pytest.mark.parametrize(
    "fields",
    [
        {"status": {"phase": "Succeeded"}},
        {"metadata": {"annotations": {"kubernetes.io/config.mirror": "abc"}}},
        {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}},
    ],
)
def test_ended_mirror_and_terminating_pods_skip_admission(fields):
    assert Rig(pod("huge", "100", **fields)).manager.allocation("huge") is None


@pytest.mark.parametrize(("version", "counted"), [("1.36", 3000), ("1.37", 0)])
def test_a_pod_that_was_never_admitted_counts_only_in_older_releases(version, counted):
    leaving = pod("a", "3", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})
    assert Rig(leaving, version=version).manager.used().get("cpu", 0) == counted


def test_a_removal_reaches_the_store_with_the_next_write():
    rig = Rig(pod("a", "1"))
    rig.manager.set_actuated("a", "app", rig.manager.allocation("a").containers["app"])
    rig.manager.remove_pods(["a"])
    assert (rig.manager.allocation("a"), rig.manager.actuated("a").containers) == (None, {})
    assert rig.store.load(AllocatedState).pods.keys() == rig.store.load(ActuatedState).pods.keys() == {"a"}
    rig.manager.add_pod(pod("b", "1"))
    assert rig.store.load(AllocatedState).pods.keys() == {"b"}


def test_orphans_are_dropped_only_once_the_sources_are_ready():
    rig = Rig(pod("a", "1"), store=stored(pod("a", "1"), pod("gone", "1")), sources_ready=False)
    rig.manager.remove_orphans()
    assert rig.manager.allocation("gone") is not None
    rig.manager.mark_sources_ready()
    rig.manager.remove_orphans()
    assert rig.manager.allocation("gone") is None
    assert rig.manager.allocation("a") is not None


def test_a_failed_write_leaves_a_resize_queued_and_the_next_pass_catches_up():
    first = pod("a", "1")
    rig = Rig(first)
    rig.store.failing = True
    rig.manager.update_pod(resized(first, "2"))
    assert (rig.held("a")[0], rig.manager.pending, rig.conditions("a")) == ("1 -", ["a"], [])
    assert ([str(fault) for fault in rig.faults], rig.events) == (["disk full"], [])
    rig.store.failing = False
    rig.manager.retry()
    assert (rig.held("a")[0], rig.manager.pending) == ("2 -", [])
    assert rig.store.load(AllocatedState).pods["a"] == rig.manager.allocation("a")


def test_a_failed_write_does_not_undo_an_admission():
    rig = Rig()
    rig.store.failing = True
    assert rig.manager.add_pod(pod("a", "1")) is None
    assert len(rig.faults) == 1
    rig.store.failing = False
    rig.manager.add_pod(pod("b", "1"))
    assert rig.store.load(AllocatedState).pods.keys() == {"a", "b"}
