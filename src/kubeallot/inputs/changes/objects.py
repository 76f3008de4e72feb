"""Changes that are API objects: VerticalPodAutoscalers, and edited pods and workloads."""

from collections.abc import Iterator
from typing import Any

from kubeallot.api.meta import Metadata
from kubeallot.inputs.objects.builder import SnapshotBuilder, describe
from kubeallot.inputs.objects.plain import add_plain
from kubeallot.questions.plan.autoscaler import autoscalers_in
from kubeallot.questions.plan.changes import Change, Edited
from kubeallot.questions.targets import POD, Target


def object_changes(documents: list[Any], file: str) -> Iterator[Change]:
    """Objects of other kinds, such as the Service beside a Deployment, are passed over."""
    builder = SnapshotBuilder(namespace="", is_strict=True)
    add_plain(builder, documents, file)
    snapshot = builder.finish()
    yield from (each.as_change(file) for each in autoscalers_in(snapshot))
    named = {(each.kind, each.metadata.name) for each in snapshot.workloads}
    for workload in snapshot.workloads:
        owner = workload.metadata.controller
        # `kubectl get all` brings a Deployment's ReplicaSets along, whose templates nobody edits.
        if owner is None or (owner.kind, owner.name) not in named:
            yield _change(workload.kind, workload.metadata, Edited(workload.template), file)
    for pod in snapshot.pods.values():
        yield _change(POD, pod.metadata, Edited(pod), file)


def _change(kind: str, metadata: Metadata, edited: Edited, file: str) -> Change:
    return Change(
        origin=f"{file} {describe(kind, '', metadata.name)}",
        namespace=metadata.namespace or None,
        target=Target(kind, metadata.name),
        recommendation=edited,
    )
