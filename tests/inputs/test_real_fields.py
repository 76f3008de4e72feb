"""No field in the real API server's schema is taken for a misspelling of one that we read."""

import importlib
import json
import pkgutil

import pytest

import kubeallot
from kubeallot.api import kinds
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.spelling import misspelt_fields
from kubeallot.api.store import ApiObject
from kubeallot.api.workload import Controller
from kubeallot.dra import reading


def checked_types():
    """Every kind's name, with a type against which its spelling is checked."""
    for module in pkgutil.walk_packages(kubeallot.__path__, "kubeallot."):
        if module.name.split(".")[1] in ("api", "apiserver", "scheduler", "simulation", "questions"):
            importlib.import_module(module.name)
    stored = [(each.__name__, each) for each in ApiObject.__subclasses__() if each.__name__ in kinds.KINDS]
    workloads = [(each.name, Controller) for each in kinds.WORKLOADS if each.group]
    return [("Pod", Pod), ("Node", Node), *stored, *workloads, *reading.KINDS.items()]


@pytest.fixture(scope="module")
def definitions(shop):
    return json.loads(shop.cluster.kubectl("get", "--raw", "/openapi/v2"))["definitions"]


def with_every_field(schema, definitions):
    if "$ref" in schema:
        return with_every_field(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "items" in schema:
        return [with_every_field(schema["items"], definitions)]
    return {name: with_every_field(each, definitions) for name, each in schema.get("properties", {}).items()}


def test_an_object_with_every_real_field_passes(definitions):
    served = {
        (each["group"], each["version"], each["kind"]): schema
        for schema in definitions.values()
        for each in schema.get("x-kubernetes-group-version-kind", ())
    }
    checked = []
    for name, model in checked_types():
        kind = kinds.KINDS[name]
        if schema := served.get((kind.group, kind.version, name)):
            whole = with_every_field(schema, definitions)
            assert [str(fault) for fault in misspelt_fields(whole, model)] == [], name
            checked.append(name)
    assert {"Pod", "Deployment", "HorizontalPodAutoscaler", "ResourceClaim", "LimitRange"} <= set(checked)
