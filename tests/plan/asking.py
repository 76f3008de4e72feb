"""Short ways to write changes and policies, and to read a plan."""

from kubeallot.api.documents import Document
from kubeallot.api.quantity import Quantity
from kubeallot.questions.plan.changes import Change, Recommended
from kubeallot.questions.targets import Target
from tests.builders import container, pod, size


def to(name, requests="", limits="", *, container="app", kind="Pod"):
    amounts = {
        (side, resource): Quantity.parse(amount)
        for side, text in (("requests", requests), ("limits", limits))
        for resource, amount in size(text).items()
    }
    recommendation = Recommended(container, amounts)
    return Change(
        origin="test", namespace="default", target=Target(kind, name), recommendation=recommendation
    )


def owned_by(name, kind="StatefulSet"):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


def with_object(cluster, kind, name="policy", **fields):
    plain = {"kind": kind, "metadata": {"name": name, "namespace": "default"}, **fields}
    cluster.snapshot.documents.setdefault(kind, []).append(Document(kind, plain))
    return cluster


def with_quota(cluster, hard, used, **spec):
    return with_object(
        cluster, "ResourceQuota", spec={"hard": hard, **spec}, status={"hard": hard, "used": used}
    )


def verdicts(answer):
    return {each.pod: each.verdict for each in answer.results}


def sent(answer):
    """Such as `b shrink`, or just the pod for a whole resize."""
    return [f"{step.pod} {step.part}".removesuffix(" whole") for step in answer.steps if step.send]


def new_values(result):
    return {
        f"{each.container} {each.requirement}.{each.resource}".removeprefix("app "): each.after
        for each in result.changes
    }


def member(name, requests="1 1Gi", *, app="db", on="n1", ready=True, **more):
    """A pod of the StatefulSet `app`, which restarts to resize its memory."""
    metadata = {"labels": {"app": app}, **owned_by(app)}
    status = {} if ready else {"conditions": [{"type": "Ready", "status": "False"}]}
    containers = [container(requests, restarts_for=["memory"])]
    return pod(name, containers=containers, nodeName=on, metadata=metadata, status=status, **more)


def with_budget(cluster, name="db", *, app="db", status=None, **spec):
    selector = {"matchLabels": {"app": app} if app else {}}
    return with_object(
        cluster, "PodDisruptionBudget", name, spec={"selector": selector, **spec}, status=status
    )
