"""Dumps that catch a node between two states, are stale, or were written by hand."""

import pytest
from msgspec.structs import replace

import kubeallot
from kubeallot.api.pod import Resources
from kubeallot.api.quantity import Quantity
from kubeallot.checkpoint.states import ActuatedState, AllocatedState
from kubeallot.kubelet.records import record_of
from tests.builders import container, dumped, node, pod, resized, simulated, size


def ask(cluster, name="a", **change):
    (result,) = kubeallot.resize(cluster, name, **change)
    return result


def open_resizes(simulation):
    (state,) = kubeallot.status(dumped(simulation)).nodes
    return [(each.pod, each.state, each.verdict) for each in state.resizes]


def send_unseen(simulation, name, *sizes):
    simulation.pods[name] = resized(simulation.pods[name], *sizes)


def as_written(*pods, on=None):
    cluster = dumped(simulated(on=on))
    cluster.snapshot.pods.update({each.full_name: each for each in pods})
    return cluster


def test_a_resize_that_the_kubelet_has_yet_to_see_goes_before_a_later_one_of_higher_priority():
    simulation = simulated(pod("a", "1", priority=10), pod("b", "1"))
    send_unseen(simulation, "b", "3")
    result = ask(dumped(simulation), cpu=2)
    assert "used: 3000" in result.message
    assert result.assumptions == [
        "Resizes that the kubelet has yet to judge are taken to go first: default/b."
    ]


def test_an_unseen_resize_of_a_limit_alone_is_found_by_its_generation():
    simulation = simulated(pod("a", containers=[container("1", "2", restarts_for=["cpu"])]))
    send_unseen(simulation, "a", "", "3")
    assert open_resizes(simulation) == [("a", "Unseen", "Accepted")]
    assert kubeallot.status(dumped(simulation)).nodes[0].resizes[0].restarts == ["app"]


@pytest.mark.parametrize(("first", "state"), [("3", "Deferred"), ("9", "Infeasible")])
@pytest.mark.parametrize("then", ["2", "1"])
def test_a_condition_of_an_earlier_generation_does_not_decide(first, state, then):
    simulation = simulated(a := pod("a", "1"), pod("b", "2"))
    simulation.update(resized(a, first))
    send_unseen(simulation, "a", then)
    assert open_resizes(simulation) == [("a", state, "Accepted")]


def test_an_unseen_resize_ends_the_error_of_the_one_before():
    simulation = simulated(a := pod("a", "- 100Mi", "- 1Gi"))
    simulation.runtime.conduct("a").memory_usage = {"app": 600 << 20}
    simulation.update(resized(a, limits="- 300Mi"))
    send_unseen(simulation, "a", "", "- 700Mi")
    assert open_resizes(simulation) == [("a", "Error", "Accepted")]


def test_a_pod_written_without_a_status_is_taken_to_run():
    cluster = as_written(pod("a", containers=[container("1 100Mi", "- 1Gi", restarts_for=["cpu"])]))
    assert ask(cluster, cpu=2).restarts == ["app"]
    assert ask(cluster, memory_limit="500Mi", memory_usage="600Mi").verdict == "Stuck"


def test_a_node_written_without_storage_has_what_its_pods_were_admitted_with():
    sizes = {"requests": {"cpu": "1", "ephemeral-storage": "1Gi"}}
    result = ask(as_written(pod("a", containers=[{"name": "app", "resources": sizes}])), cpu=2)
    assert result.verdict == "Accepted"
    assert "n1 states no ephemeral-storage" in result.assumptions[0]


def test_a_pod_whose_node_is_not_in_the_dump_is_named():
    with pytest.raises(kubeallot.InputError, match=r'Pod default/a.*node "gone" not found'):
        ask(as_written(pod("a", "1", nodeName="gone")), cpu=2)


@pytest.mark.parametrize(("ready", "warnings"), [("True", 0), ("False", 1), ("Unknown", 1)])
def test_a_node_that_is_not_ready_is_warned_of(ready, warnings):
    simulation = simulated(pod("a", "1"), on=node(conditions=[{"type": "Ready", "status": ready}]))
    assert ["not Ready" in each for each in ask(dumped(simulation), cpu=2).warnings] == [True] * warnings


@pytest.mark.parametrize("kind", [AllocatedState, ActuatedState])
def test_a_checkpoint_from_before_a_limit_changed_is_warned_of(kind):
    simulation = simulated(pod("a", "1", "3"))
    stale, fresh = (kind({"a": record_of(pod("a", "1", limit), simulation.setup.release)}) for limit in "23")
    assert f"{kind.file_name} and the status" in ask(dumped(simulation, states=[stale]), cpu=2).warnings[0]
    assert ask(dumped(simulation, states=[fresh]), cpu=2).warnings == []


def test_usage_is_assumed_for_a_deferred_resize_but_not_for_a_container_that_does_not_run():
    cluster = dumped(simulated(pod("a", "1 100Mi", "- 1Gi"), pod("b", "3")))
    assert "memory usage of app" in ask(cluster, cpu=2, memory_limit="500Mi").assumptions[0]
    pulling = {"phase": "Pending", "containerStatuses": [{"name": "app", "state": {"waiting": {}}}]}
    result = ask(as_written(pod("a", "1 100Mi", "- 1Gi", status=pulling)), memory_limit="500Mi")
    assert (result.verdict, result.assumptions) == ("Accepted", [])


def with_pod_level(*names):
    shared = {"requests": size("1 100Mi"), "limits": size("2 1Gi")}
    containers = [container(name=name) for name in names]
    on = node(version="v1.36.0", declaredFeatures=["InPlacePodLevelResourcesVerticalScaling"])
    return simulated(pod("a", containers=containers, resources=shared), on=on)


def lower_pod_limit(old):
    limits = old.spec.resources.limits | {"memory": Quantity.parse("500Mi")}
    spec = replace(old.spec, resources=Resources(limits, old.spec.resources.requests))
    return replace(old, spec=spec, metadata=replace(old.metadata, generation=2))


@pytest.mark.parametrize("names", [["app"], ["app", "two"]])
def test_a_lowered_pod_level_limit_is_checked_against_usage(names):
    cluster, patch = dumped(with_pod_level(*names)), {"spec": {"resources": {"limits": size("- 500Mi")}}}
    assert "memory usage of the pod is not known" in ask(cluster, patch=patch).assumptions[0]
    stuck = ask(cluster, patch=patch, memory_usage="600Mi")
    assert (stuck.verdict, stuck.remedies[0].actions[0].patch["spec"]) == (
        "Stuck",
        {"resources": {"limits": {"memory": "601Mi"}}},
    )


def test_a_pod_level_resize_is_found_unseen_and_stays_stuck_in_a_dump():
    simulation = with_pod_level("app", "two")
    simulation.pods["a"] = lower_pod_limit(simulation.pods["a"])
    assert open_resizes(simulation) == [("a", "Unseen", "Accepted")]
    simulation.runtime.conduct("a").memory_usage = {"app": 300 << 20, "two": 300 << 20}
    simulation.update(simulation.pods["a"])
    assert open_resizes(simulation) == [("a", "Error", "Stuck")]


def test_status_takes_one_name_and_a_selector_as_text():
    cluster = dumped(simulated(on=node(labels={"pool": "a"})), simulated(on=node(name="n2")))
    assert [each.name for each in kubeallot.status(cluster, "n2").nodes] == ["n2"]
    assert [each.name for each in kubeallot.status(cluster, selector="pool=a").nodes] == ["n1"]


def test_the_manager_adds_a_pod_that_it_first_sees_in_an_update_and_refuses_one_without_a_uid():
    manager = kubeallot.AllocationManager(node())
    manager.update_pod(pod("a", "1"))
    assert manager.used()["cpu"] == 1000
    with pytest.raises(kubeallot.InputError, match=r"metadata\.uid"):
        manager.add_pod(pod("b", metadata={"uid": ""}))
