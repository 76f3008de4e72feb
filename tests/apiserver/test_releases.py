"""What differs between releases. Those after 1.34 are as their source has it; no binary was asked."""

import pytest

from kubeallot.api.codec import to_plain
from kubeallot.api.pod import Pod
from kubeallot.api.release import Gate
from kubeallot.apiserver.rules import Cause
from tests.apiserver.make import api_object, complaint, container, cpu, manifest, rules, size, stored

SMALL = container("app", {"cpu": 1})
RESTARTS = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
WITH_INIT = stored(SMALL, initContainers=[container("setup", {"cpu": 1})], nodeName="n1")
WITH_POD_LEVEL = stored(SMALL, resources={"requests": {"cpu": 2}, "limits": {"cpu": 4}}, nodeName="n1")


def node(system="linux", **status):
    plain = api_object("Node", "n1", status={"allocatable": {"cpu": 4, "memory": "1Gi"}, **status})
    plain["metadata"]["labels"] = {"kubernetes.io/os": system}
    return plain


def causes(ask):
    """One entry a release, from 1.34 to 1.37: the cause of the refusal, or None."""
    answers = [ask(rules(node(), version=f"1.{minor}")) for minor in range(34, 38)]
    return [None if isinstance(answer, Pod) else answer.figures["cause"] for answer in answers]


def test_a_resize_beyond_the_node_is_refused_from_1_36():
    pod = stored(SMALL, nodeName="n1", overhead={"cpu": "100m"})
    assert causes(lambda api: api.resize(pod, cpu("3900m"))) == [None] * 4
    assert causes(lambda api: api.resize(pod, cpu(4))) == [
        None,
        None,
        Cause.NODE_CAPACITY,
        Cause.NODE_CAPACITY,
    ]
    refusal = rules(node(), version="1.36").resize(pod, {"app": size({"cpu": 4, "memory": "2Gi"})})
    assert refusal.message == (
        'pods "p" is forbidden: node didn\'t have enough allocatable resources: cpu, requested: 4100, '
        "allocatable: 4000; memory, requested: 2147483648, allocatable: 1073741824"
    )


def test_the_node_is_not_asked_about_an_unbound_pod_or_an_unchanged_one():
    api = rules(node(), version="1.36")
    oversize = api.resize(stored(SMALL), cpu(9))
    assert isinstance(oversize, Pod)
    bound = stored(container("app", {"cpu": 9}), nodeName="n1")
    assert api.resize(bound, cpu(9)) is bound


def test_a_node_that_the_input_lacks_is_an_assumption():
    api = rules(version="1.36")
    assert isinstance(api.resize(WITH_INIT, cpu(99)), Pod)
    assert api.assumptions == ["The node n1 is not in the input; the API server would check it."]


def test_a_resize_on_windows_is_refused_from_1_36():
    assert isinstance(rules(node("windows"), version="1.35").resize(WITH_INIT, cpu(2)), Pod)
    refusal = rules(node("windows"), version="1.36").resize(WITH_INIT, cpu(9))
    assert complaint(refusal) == 'pod resize is only supported on linux nodes, node "n1" is "windows"'


def test_init_containers_can_be_resized_from_1_36():
    refused = Cause.INIT_CONTAINER
    assert causes(lambda api: api.resize(WITH_INIT, cpu(2, "setup"))) == [refused, refused, None, None]
    refusal = rules(version="1.36").resize(WITH_INIT, {"setup": size({"ephemeral-storage": 1})})
    assert complaint(refusal) == (
        "spec.initContainers[0]: Forbidden: "
        "only cpu and memory resources for init or sidecar containers are mutable"
    )


def test_an_init_container_that_restarts_to_resize():
    plain = manifest(SMALL, initContainers=[container("setup", {"cpu": 1}, resizePolicy=RESTARTS)])
    assert causes(lambda api: api.create(plain)) == [None, None, Cause.INVALID, Cause.INVALID]
    older, api = rules().create(plain), rules(version="1.36")
    assert isinstance(api.resize(older, cpu(2)), Pod)
    assert complaint(api.resize(older, cpu(2, "setup"))).endswith("RestartContainer cannot be resized")


def test_pod_level_resources_can_be_resized_from_1_36_or_behind_the_gate():
    def grow(api):
        return api.resize(WITH_POD_LEVEL, {}, size({"cpu": 3}))

    assert causes(grow) == [Cause.POD_LEVEL, Cause.POD_LEVEL, None, None]
    assert complaint(grow(rules(version="1.35"))).endswith("feature gate is disabled")
    pod = grow(rules(version="1.35", gates={Gate.RESIZE_POD_LEVEL: True}))
    assert pod.spec.resources == size({"cpu": 3}, {"cpu": 4})


def test_containers_stay_within_the_pod_level_request():
    refusal = rules(version="1.36").resize(WITH_POD_LEVEL, cpu(3))
    assert refusal.figures.items() >= {"cause": Cause.POD_LEVEL_BOUND, "needed": "3", "bound": "2"}.items()


def test_pod_level_resources_cannot_be_removed():
    def remove(resources, version):
        return rules(version=version).patch_resize(WITH_POD_LEVEL, {"spec": {"resources": resources}})

    assert (
        complaint(remove(None, "1.36")) == "spec.resources: Forbidden: pod-level resources cannot be removed"
    )
    assert remove(None, "1.37") is WITH_POD_LEVEL
    assert complaint(remove({"limits": None}, "1.37")) == (
        "spec.resources.limits: Forbidden: pod-level resource limits cannot be removed"
    )


def test_1_37_gives_the_pod_the_limits_that_all_its_containers_have():
    containers = container("a", limits={"cpu": 1, "memory": "1Gi"}), container("b", limits={"cpu": 2})
    shared = {"requests": {"cpu": 4}}
    assert to_plain(stored(*containers, resources=shared, version="1.36").spec.resources) == {
        "requests": {"cpu": "4"}
    }
    assert stored(*containers, resources=shared, version="1.37").spec.resources == size(
        {"cpu": 4, "memory": "1Gi"}, {"cpu": 4}
    )


def test_an_empty_pod_level_block_means_best_effort_until_1_37():
    assert stored(SMALL, resources={}, version="1.36").status.qos_class == "BestEffort"
    pod = stored(SMALL, resources={}, version="1.37")
    assert rules(version="1.37").resize(pod, cpu(2)).status.qos_class == "Burstable"


def test_a_container_with_a_claim_blocks_every_resize_until_1_37():
    user = {"name": "trainer", "resources": {"claims": [{"name": "gpu"}]}}
    pod = stored(SMALL, user, resourceClaims=[{"name": "gpu", "resourceClaimName": "x"}])
    assert causes(lambda api: api.resize(pod, cpu(2))) == [Cause.CLAIMS] * 3 + [None]


def test_only_1_34_lets_another_resource_into_an_empty_list():
    pod, storage = stored(SMALL, container("log")), {"log": size({"ephemeral-storage": 1})}
    assert causes(lambda api: api.resize(pod, storage)) == [None] + [Cause.NOT_RESIZABLE] * 3


@pytest.mark.parametrize(
    ("status", "trusted", "refused", "assumed"),
    [
        ({"declaredFeatures": [Gate.RESIZE_INIT_CONTAINERS]}, True, False, False),
        ({"declaredFeatures": ["Other"]}, False, True, False),
        ({"nodeInfo": {"kubeletVersion": "v1.35.1"}}, True, True, False),
        ({"nodeInfo": {"kubeletVersion": "v1.35.1"}}, False, False, True),
        ({"nodeInfo": {"kubeletVersion": "v1.36.0"}}, True, False, True),
    ],
)
def test_the_node_must_declare_what_the_resize_needs(status, trusted, refused, assumed):
    api = rules(node(**status), version="1.36", trust_node_versions=trusted)
    answer = api.resize(WITH_INIT, cpu(2, "setup"))
    assert (not isinstance(answer, Pod), bool(api.assumptions)) == (refused, assumed)
    if refused:
        assert complaint(answer) == (
            "pod update requires features InPlacePodVerticalScalingInitContainers "
            'which are not available on node "n1"'
        )


def test_only_1_35_has_a_feature_for_guaranteed_pods():
    pod = stored(container(limits={"cpu": 1, "memory": 1}), nodeName="n1")
    answers = [
        rules(
            node(declaredFeatures=["Other"]), version=version, gates={Gate.NODE_DECLARED_FEATURES: True}
        ).resize(pod, {"app": size({"cpu": 2}, {"cpu": 2})})
        for version in ("1.35", "1.36")
    ]
    assert answers[0].figures["features"] == "GuaranteedQoSPodCPUResize"
    assert isinstance(answers[1], Pod)


def test_gates_that_are_off():
    api = rules(gates={Gate.IN_PLACE_RESIZE: False, Gate.POD_LEVEL_RESOURCES: False})
    assert api.resize(WITH_INIT, cpu(2)).message == "the server could not find the requested resource"
    assert api.patch_resize(WITH_INIT, "no patch").figures["cause"] == Cause.GATE_OFF
    spec = api.create(manifest(container(resizePolicy=RESTARTS), resources={"limits": {"cpu": 1}})).spec
    assert (spec.resources, spec.containers[0].resize_policy) == (None, ())
