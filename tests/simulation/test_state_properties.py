import random

import pytest

import kubeallot
from kubeallot import ClusterState, Refusal
from tests.simulation import clusters
from tests.simulation.clusters import answers, cpu_patch

SEEDS = range(12)


def act(rng, state, serial):
    """One random verb. The pod p0 and its node stay."""
    name = f"p{rng.randrange(1, 8)}"
    match rng.randrange(7):
        case 0:
            state.create(clusters.pod(rng, f"new-{serial}"))
            state.settle()
        case 1 if (pod := state.get(name)) and pod.spec.node_name in state.objects.nodes:
            state.resize(name, cpu_patch(f"{rng.randrange(100, 3000)}m"))
        case 2 if state.get(name):
            state.delete(name)
        case 3:
            state.cordon(rng.choice(sorted(state.objects.nodes)))
        case 4:
            state.put(clusters.pod(rng, name, "n0"))
        case 5:
            state.put(rng.choice((clusters.node(rng, f"n{rng.randrange(1, 6)}"), clusters.quota(rng))))
        case 6:
            state.remove(clusters.node(rng, f"n{rng.randrange(1, 4)}"))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fork_never_changes_its_parent_nor_the_other_way_round(seed):
    rng = random.Random(seed)
    cluster, probe = kubeallot.load(clusters.objects(rng).values()), clusters.pod(rng, "probe")
    untouched = answers(cluster, probe)
    parent = ClusterState(cluster)
    for serial in range(5):
        act(rng, parent, serial)
    before, changed, kept = answers(parent, probe), parent.fork(), parent.fork()
    for serial in range(5, 15):
        act(rng, changed, serial)
    assert answers(parent, probe) == before != answers(changed, probe)
    for serial in range(15, 25):
        act(rng, parent, serial)
    assert answers(kept, probe) == before
    assert answers(cluster, probe) == untouched


@pytest.mark.parametrize("seed", SEEDS)
def test_a_state_that_follows_changes_answers_as_one_loaded_afresh(seed):
    rng = random.Random(seed)
    objects, probe = clusters.objects(rng), clusters.pod(rng, "probe")
    state = ClusterState(kubeallot.load(objects.values()))
    for _ in range(20):
        # Asking builds the indexes and restores the nodes that the next change has to keep current.
        state.objects.scheduler.schedule(kubeallot.from_plain(probe, kubeallot.Pod))
        for name in state.objects.nodes:
            state.node(name)
        nodes = sorted(name for kind, name in objects if kind == "Node")
        item = rng.choice(
            (
                clusters.pod(rng, f"p{rng.randrange(1, 12)}", rng.choice(nodes)),
                clusters.pod(rng, f"p{rng.randrange(1, 12)}", rng.choice(nodes)),
                clusters.node(rng, f"n{rng.randrange(1, 6)}"),
                clusters.quota(rng),
            )
        )
        key = item["kind"], item["metadata"]["name"]
        if rng.random() < 0.3 and not state.objects.pods_on(key[1]):
            objects.pop(key, None)
            state.remove(item)
        else:
            objects[key] = item
            state.put(item)
    # The order of a node's pods is that of arrival, and the answers must not depend on it.
    assert answers(state, probe) == answers(kubeallot.load(objects.values()), probe)


@pytest.mark.parametrize("seed", SEEDS)
def test_resize_fit_and_plan_agree_on_what_is_free(seed):
    rng = random.Random(seed)
    objects = clusters.objects(rng)
    del objects["ResourceQuota", "team"]
    # A neighbour's resize that the kubelet has yet to see.
    shown = {"cpu": "100m", "memory": "256Mi"}
    status = {"name": "app", "allocatedResources": shown, "resources": {"requests": shown}}
    objects["Pod", "p4"]["status"] |= (
        {"containerStatuses": [status | {"state": {"running": {}}}]} if seed % 2 else {}
    )
    cluster, own = kubeallot.load(objects.values()), objects["Pod", "p0"]
    probe = {"kind": "Pod", "metadata": {"name": "probe"}, **cpu_patch("1m")}
    (fitted,) = kubeallot.fit(cluster, probe, node="n0")
    (planned,) = kubeallot.plan(cluster, own | cpu_patch("1m")).nodes
    assert fitted.free["cpu"] == planned.before.free["cpu"]
    held = own["spec"]["containers"][0]["resources"]["requests"]["cpu"]
    most = sum(kubeallot.Quantity.parse(each).milli for each in (held, fitted.free["cpu"]))
    verdicts = [kubeallot.resize(cluster, "p0", cpu=f"{cpu}m")[0].verdict for cpu in (most, most + 1)]
    assert verdicts == ["Accepted", "Deferred"]


def test_nodes_are_restored_only_when_touched(monkeypatch):
    state = ClusterState(kubeallot.load(clusters.objects(random.Random(0)).values()))
    restored, restore = [], type(state.objects).restore
    monkeypatch.setattr(
        type(state.objects), "restore", lambda self, name: restored.append(name) or restore(self, name)
    )
    state.resize("p0", cpu_patch("300m"))
    fork = state.fork()
    fork.resize("p4", cpu_patch("300m"))
    fork.cordon("n1")
    assert restored == ["n0"]


def test_a_created_pod_is_charged_scheduled_and_run():
    rng = random.Random(1)
    state = ClusterState(kubeallot.load(clusters.node(rng, "n0") | {"spec": {}}, clusters.quota(rng)))
    manifest = {"metadata": {"name": "a"}, **cpu_patch("1")}
    state.cordon("n0")
    assert state.create(manifest).status.phase == "Pending"
    state.settle()
    assert "1 node(s) were unschedulable" in state.get("a").status.condition("PodScheduled").message
    state.cordon("n0", False)
    state.settle()
    assert (state.get("a").spec.node_name, state.get("a").status.phase) == ("n0", "Running")
    refusal = state.create({"metadata": {"name": "b"}, **cpu_patch("60")})
    assert isinstance(refusal, Refusal) and "used: requests.cpu=5," in refusal.message
    state.delete("a")
    assert "used: requests.cpu=4," in state.create({"metadata": {"name": "b"}, **cpu_patch("60")}).message


@pytest.mark.parametrize("wrong", [5, b"text", object(), [5]])
def test_a_wrong_type_is_an_input_error(wrong):
    cluster = kubeallot.load(clusters.objects(random.Random(0)).values())
    state = ClusterState(cluster)
    calls = (
        lambda: ClusterState(wrong),
        lambda: state.put(wrong),
        lambda: state.create(wrong),
        lambda: state.delete(wrong),
        lambda: state.cordon(wrong),
        lambda: kubeallot.fit(wrong, "p0"),
        lambda: kubeallot.fit(cluster, wrong),
        lambda: kubeallot.plan(wrong),
        lambda: kubeallot.plan(cluster, wrong),
        lambda: kubeallot.resize(wrong, "p0", cpu=1),
        lambda: kubeallot.resize(cluster, wrong, cpu=1),
        lambda: kubeallot.status(wrong),
        lambda: kubeallot.status(cluster, wrong),
    )
    for call in calls:
        with pytest.raises(kubeallot.InputError):
            call()
