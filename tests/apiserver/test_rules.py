"""What PodRules promises its callers, whatever the release."""

import copy
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeallot.api.codec import from_plain, to_plain
from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.pod import Pod
from kubeallot.apiserver.rules import Cause
from tests.apiserver.generate import Generator
from tests.apiserver.make import container, cpu, manifest, rules, size, stored

POD = stored(container("app", {"cpu": 1, "memory": "1Gi"}, {"cpu": 2}), container("log"))
VERSIONS = ["1.34", "1.35", "1.36", "1.37"]


def patch(**resources):
    return {"spec": {"containers": [{"name": "app", "resources": resources}]}}


def test_a_new_pod():
    ports = [{"containerPort": 80}]
    pod = stored(container(limits={"cpu": "0.0001", "memory": "1.5Gi"}, ports=ports), hostNetwork=True)
    (app,) = pod.spec.containers
    assert to_plain(app.resources.requests) == {"cpu": "1m", "memory": "1536Mi"}
    assert app.ports[0].host_port == 80
    assert [each.key.rpartition("/")[2] for each in pod.spec.tolerations] == ["not-ready", "unreachable"]
    assert (pod.metadata.generation, pod.status.phase, pod.status.qos_class) == (1, "Pending", "Guaranteed")


def test_a_typed_pod_is_created_as_its_manifest_is():
    plain = manifest(container(limits={"cpu": 1}), priorityClassName="system-node-critical")
    assert rules().create(from_plain(plain, Pod)) == rules().create(plain)


def test_defaulting_alone_adds_and_refuses_nothing_else():
    pod = rules().defaulted(from_plain(manifest(container("Bad Name", limits={"cpu": 1})), Pod))
    assert pod.spec.containers[0].resources == size({"cpu": 1}, {"cpu": 1})
    assert (pod.metadata.generation, pod.spec.tolerations, pod.spec.priority) == (0, (), None)


def test_a_resize_merges_key_by_key_and_raises_the_generation():
    pod = rules().resize(POD, cpu(2))
    assert pod.spec.containers[0].resources == size({"cpu": 2, "memory": "1Gi"}, {"cpu": 2})
    assert pod.spec.containers[1] is POD.spec.containers[1]
    assert (pod.metadata.generation, pod.status) == (2, POD.status)


@pytest.mark.parametrize(
    "body",
    [{}, [], patch(requests={"memory": 2**30}), {"spec": {"containers": [{"name": "app", "image": "new"}]}}],
)
def test_no_change_gives_the_same_object(body):
    assert rules().patch_resize(POD, body) is POD
    assert rules().resize(POD, cpu("1000m")) is POD


def test_a_new_notation_can_be_kept_under_the_same_generation():
    pod = rules().patch_resize(POD, patch(requests={"memory": 2**30}), respell=True)
    assert (str(pod.spec.containers[0].resources.requests["memory"]), pod.metadata.generation) == (
        "1073741824",
        1,
    )


def test_deleting_a_request_raises_it_to_the_limit():
    assert rules().patch_resize(POD, patch(requests={"cpu": None})) == rules().resize(POD, cpu(2))


def test_an_unknown_container_is_bad_input():
    with pytest.raises(InputError, match=r'container "ap" not found \(did you mean app\?\)'):
        rules().resize(POD, cpu(1, "ap"))


@pytest.mark.parametrize(
    ("body", "cause", "figures"),
    [
        (
            patch(requests={"cpu": 3}),
            Cause.REQUEST_ABOVE_LIMIT,
            {"resource": "cpu", "request": "3", "limit": "2"},
        ),
        (patch(limits=None), Cause.REMOVAL, {"container": "app", "side": "limits", "resource": "cpu"}),
        (patch(limits={"ephemeral-storage": 1}), Cause.NOT_RESIZABLE, {"resource": "ephemeral-storage"}),
        (
            patch(requests=None, limits=None),
            Cause.QOS_CHANGE,
            {"after": "BestEffort", "causes": "qos_change,removal"},
        ),
        ([{"op": "remove", "path": "/spec/containers/1"}], Cause.CONTAINER_LIST, {}),
        (
            [{"op": "remove", "path": "/spec/containers/2"}],
            Cause.BAD_PATCH,
            {"detail": "remove /spec/containers/2: the list has no item 2"},
        ),
        ("cpu=2", Cause.BAD_PATCH, {}),
        ({"spec": {"$setElementOrder/initContainers": [], "initContainers": ["x"]}}, Cause.BAD_PATCH, {}),
        (patch(requests={"cpu": float("nan")}), Cause.BAD_PATCH, {}),
        (patch(requests={"\ud800": 1}), Cause.BAD_PATCH, {}),
        (patch(requests={2: 1}), Cause.INVALID, {}),
        ({"spec": {"containers": [{"name": None}, {"name": None}]}}, Cause.INVALID, {}),
    ],
)
def test_a_refusal_carries_its_cause_and_figures(body, cause, figures):
    assert rules().patch_resize(POD, body).figures.items() >= {"cause": cause, **figures}.items()


def test_a_json_patch_may_name_fields_that_are_not_modelled():
    api = rules()
    env = {"op": "replace", "path": "/spec/containers/0/env/0/value", "value": "x"}
    grow = {"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": 2}
    assert api.patch_resize(POD, [env, grow]) == api.resize(POD, cpu(2))
    assert len(api.assumptions) == 1
    assert env["path"] in api.assumptions[0]


@pytest.mark.parametrize("source", ["/spec/containers", "/spec"])
def test_a_json_patch_that_keeps_doubling_is_refused(source):
    """The second names no field that a resize changes, which must not excuse it."""
    places = (f"{source}/{0 if source != '/spec' else f'x{n}'}" for n in range(40))
    patch = [{"op": "copy", "from": source, "path": place} for place in places]
    assert "copies add up to over" in rules().patch_resize(POD, patch).figures["detail"]


@pytest.mark.parametrize("version", VERSIONS)
def test_resize_answers_as_the_equivalent_patch(version):
    generator, api, accepted = Generator(random.Random(3)), rules(version=version), 0
    for _ in range(400):
        pod = api.create(generator.pod("p"))
        if isinstance(pod, Refusal):
            continue
        name, guaranteed = generator.pick(pod.spec.all_containers).name, pod.status.qos_class == "Guaranteed"
        try:
            asked, shared = size(**generator.resources(guaranteed)), size({"cpu": generator.pick([2, 8])})
        except InputError:
            continue
        field = "containers" if name in [each.name for each in pod.spec.containers] else "initContainers"
        shared = shared if generator.chance(20) else None
        spec = {field: [{"name": name, "resources": to_plain(asked)}]}
        answer = api.resize(pod, {name: asked}, shared)
        assert answer == api.patch_resize(
            pod, {"spec": spec | ({"resources": to_plain(shared)} if shared else {})}
        )
        accepted += isinstance(answer, Pod)
    assert accepted > 30


FIELDS = ["spec", "metadata", "containers", "initContainers", "name", "app", "resources", "limits", "cpu"]
DIRECTIVES = ["$patch", "replace", "delete", "$retainKeys", "$setElementOrder/containers"]
VERBS = ["add", "remove", "replace", "move", "copy", "test"]
PATHS = ["", "/spec", "/spec/containers", "/spec/containers/0", "/spec/containers/0/name/x"]
WORDS = st.sampled_from(FIELDS + DIRECTIVES)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
PLACES = st.sampled_from(PATHS) | ANY_JSON
OPERATIONS = st.lists(
    st.fixed_dictionaries({"op": st.sampled_from(VERBS), "path": PLACES, "from": PLACES, "value": ANY_JSON}),
    max_size=3,
)


@given(ANY_JSON, OPERATIONS)
def test_any_json_gets_an_answer_and_is_left_as_it_is(junk, operations):
    ordered = {"spec": {"containers": junk, "$setElementOrder/containers": [{"name": "app"}]}}
    nested = [
        {"spec": junk},
        {"spec": {"containers": junk}},
        {"spec": {"containers": [junk]}},
        patch(limits=junk),
    ]
    for body in (junk, operations, ordered, *nested):
        before = copy.deepcopy(body)
        assert isinstance(rules().patch_resize(POD, body), Pod | Refusal)
        assert isinstance(rules().create(body), Pod | Refusal)
        assert body == before
