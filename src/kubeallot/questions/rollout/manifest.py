"""What a rollout applies, and which of its objects cannot be rehearsed."""

from collections.abc import Iterator, Sequence

import msgspec

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.workload import Workload

# These create pods even when their spec says nothing of replicas or sizes.
_KINDS_WITH_PODS = {
    *(
        "Prometheus",
        "PrometheusAgent",
        "Alertmanager",
        "ThanosRuler",
        "Grafana",
        "Jaeger",
        "OpenTelemetryCollector",
    ),
    *("Elasticsearch", "Kibana", "Kafka", "RabbitmqCluster", "VMAgent", "VMSingle", "VMCluster", "Gateway"),
    *("HelmRelease", "HelmChart", "Application", "Installation", "ClusterPolicy", "IstioOperator"),
}
_FIELDS_OF_PODS = {
    *(
        "replicas",
        "instances",
        "numberOfInstances",
        "image",
        "imageName",
        "containers",
        "podTemplate",
        "jobTargetRef",
    ),
    *("nodeSelector", "tolerations", "affinity", "requests", "serviceAccountName"),
}
_DEEPEST_FIELD = 4


class Manifest(msgspec.Struct, frozen=True):
    # Workloads of the built-in kinds, and bare pods.
    workloads: Sequence[Workload] = ()
    pods: Sequence[Pod] = ()
    # The quotas, budgets, claims, classes and the like that come with them.
    documents: Sequence[Document] = ()
    custom_resources: Sequence[Document] = ()
    # What reading has noticed.
    warnings: Sequence[str] = ()

    def selected(self, selector: LabelSelector) -> "Manifest":
        """Return the objects whose own labels match, as `kubectl apply -l` takes them."""

        def matching(documents: Sequence[Document]) -> list[Document]:
            labelled = ((each, each.plain["metadata"].get("labels")) for each in documents)
            return [
                each
                for each, labels in labelled
                if selector.matches(labels if isinstance(labels, dict) else {})
            ]

        picked = Manifest(
            [each for each in self.workloads if selector.matches(each.metadata.labels)],
            [each for each in self.pods if selector.matches(each.metadata.labels)],
            matching(self.documents),
            matching(self.custom_resources),
            self.warnings,
        )
        if not (picked.workloads or picked.pods or picked.documents or picked.custom_resources):
            raise InputError("no object of the manifest matches the selector")
        return picked


def probably_makes_pods(resource: Document) -> bool:
    spec = resource.plain.get("spec")
    # Kyverno's ClusterPolicy has rules that quote pods' fields. NVIDIA's has none, and creates pods.
    if isinstance(spec, dict) and "rules" in spec:
        return False
    return resource.kind in _KINDS_WITH_PODS or not _FIELDS_OF_PODS.isdisjoint(_keys(spec, _DEEPEST_FIELD))


def _keys(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _keys(each, depth)
    elif isinstance(value, dict) and depth:
        for key, each in value.items():
            yield key
            yield from _keys(each, depth - 1)
