"""The index's running counts equal those of a pass over all pods, through any changes and forks."""

import random
from collections import Counter

import pytest

from kubeallot import ClusterState
from kubeallot.api.readiness import is_available
from kubeallot.api.selectors import LabelSelector
from kubeallot.controllers.ownership import PodState, is_active, owners_of
from tests.controllers.manifests import cluster, deployment, node, placed

SELECTORS = [
    LabelSelector(),
    LabelSelector({"app": "web"}),
    LabelSelector({"app": "api", "pod-template-hash": "old"}),
]
KEYS = [("Deployment", "default", "web"), ("ReplicaSet", "default", "api-old")]


def change(state, chance, pods):
    pod = chance.choice(pods)
    metadata = pod["metadata"] | {"name": f"{chance.choice(['web', 'api'])}-{chance.randrange(4)}"}
    if chance.random() < 0.2:
        metadata["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    status = {"phase": chance.choice(["Running", "Running", "Pending", "Failed"])}
    (state.remove if chance.random() < 0.3 else state.put)(pod | {"metadata": metadata, "status": status})


@pytest.mark.parametrize("seed", range(10))
def test_counts_follow_every_change(seed):
    chance = random.Random(seed)
    web, api = placed(deployment("web", 2), "a", "a"), placed(deployment("api", 2), "a", "a")
    states = [ClusterState(cluster(node("a"), web, api))]
    for _ in range(80):
        state = chance.choice(states)
        states += [state.fork()] * (chance.random() < 0.1)
        change(state, chance, [web[-1], api[-1]])
        objects = chance.choice(states).objects
        pods, workloads, selector, key = (
            objects.pods.values(),
            objects.store.workloads,
            chance.choice(SELECTORS),
            chance.choice(KEYS),
        )
        selected = [pod for pod in pods if selector.matches(pod.metadata.labels)]
        owned = [pod for pod in pods if key in owners_of(pod, workloads)]
        assert objects.index.count_selected("default", selector) == Counter(
            PodState(owners_of(pod, workloads), is_active(pod), is_available(pod)) for pod in selected
        )
        assert objects.index.count_active(key) == sum(map(is_active, owned))
        assert sorted(pod.name for pod in objects.index.owned_by(key)) == sorted(pod.name for pod in owned)
