"""What new requests do to a HorizontalPodAutoscaler that scales on utilization.

Utilization is usage over requests. A resize changes the requests and leaves the usage, so the autoscaler
sees a change of load that did not happen.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

from kubeallot.answers.words import counted, resource_name
from kubeallot.api.pod import Pod
from kubeallot.api.quantity import ZERO
from kubeallot.controllers.autoscaler import HorizontalPodAutoscaler, Metric, MetricSource
from kubeallot.controllers.ownership import is_active
from kubeallot.questions.plan.matching import PodsByTarget
from kubeallot.questions.plan.results import HpaEffect
from kubeallot.questions.targets import Target
from kubeallot.simulation.cluster import Cluster


def scaled_pods(
    cluster: Cluster, index: PodsByTarget, namespaces: Iterable[str]
) -> Iterator[tuple[HorizontalPodAutoscaler, list[Pod]]]:
    """Yield each autoscaler of these namespaces with the active pods of its target."""
    store = cluster.objects.store
    for namespace in sorted(namespaces):
        for each in store.of(HorizontalPodAutoscaler, namespace):
            target = each.spec.scale_target_ref
            yield each, list(filter(is_active, index.named(namespace, target.name).get(target.kind, ())))


def effects_on(
    hpa: HorizontalPodAutoscaler, pods: Sequence[Pod], resized: Mapping[str, Pod]
) -> list[HpaEffect]:
    """`resized` holds by UID the pods that the plan changes, as it leaves them."""
    after = [resized.get(pod.metadata.uid, pod) for pod in pods]
    replicas = hpa.status.current_replicas or len(pods)
    factors: dict[tuple[str, str, str], Fraction] = {}
    for metric in hpa.metrics:
        if metric.source.target.average_utilization:
            old, new = _requests(pods, metric.source), _requests(after, metric.source)
            if old and new and old != new:
                factors[metric.key] = Fraction(old, new)
    # The metric that asks for the most replicas wins. One whose level is unknown is taken to be on target.
    loads = (Fraction(1) if (load := hpa.load(each)) is None else load for each in hpa.metrics)
    wanted = max(
        hpa.replicas_at(load * factors.get(metric.key, 1), replicas)
        for metric, load in zip(hpa.metrics, loads, strict=True)
    )
    estimate = max(hpa.spec.min_replicas, min(wanted, hpa.spec.max_replicas or wanted))
    return [
        _effect(hpa, metric, factors[metric.key], replicas, estimate, is_capped=estimate < wanted)
        for metric in hpa.metrics
        if metric.key in factors and metric.source.target.average_utilization
    ]


def metrics_that_start(
    hpa: HorizontalPodAutoscaler, pods: Sequence[Pod], resized: Mapping[str, Pod]
) -> Iterator[str]:
    """Warn of each metric that a missing request disables today, and that works once the plan adds it."""
    after = [resized.get(pod.metadata.uid, pod) for pod in pods]
    for source in (each.source for each in hpa.metrics):
        target = source.target.average_utilization
        if target and not _requests(pods, source) and _requests(after, source):
            resource = resource_name(source.name)
            yield (
                f"The HorizontalPodAutoscaler {hpa.name} cannot work out {resource} utilization today, since "
                f"a {resource} request is missing. The plan adds it, so scaling to {target}% begins."
            )


def _requests(pods: Sequence[Pod], source: MetricSource) -> int:
    """Return the sum that usage is divided by. It is 0 if a request is missing, which disables the metric."""
    total = 0
    for pod in pods:
        shared = pod.spec.resources.requests.get(source.name) if pod.spec.resources else None
        counted_containers = [
            each for each in pod.spec.lasting_containers if source.container in ("", each.name)
        ]
        amounts = [each.resources.requests.get(source.name) for each in counted_containers]
        if shared and not source.container:
            amounts = [shared]
        if None in amounts:
            return 0
        total += sum((each or ZERO).milli for each in amounts)
    return total


def _effect(
    hpa: HorizontalPodAutoscaler,
    metric: Metric,
    factor: Fraction,
    replicas: int,
    estimate: int,
    *,
    is_capped: bool,
) -> HpaEffect:
    source, reference = metric.source, hpa.spec.scale_target_ref
    target, load = source.target.average_utilization or 0, hpa.load(metric)
    workload, equivalent = str(Target(reference.kind, reference.name)), max(round(target * factor), 1)
    what = f"{resource_name(source.name)} utilization" + f" of {source.container}" * bool(source.container)
    now = target if load is None else load * target
    level = f"{round(now)}%" + " (assumed, since its status shows none)" * (load is None)
    outcome = (
        f"stays at {counted(replicas, 'replica')}"
        if estimate == replicas
        else f"goes from {replicas} to about {counted(estimate, 'replica')}"
    )
    return HpaEffect(
        namespace=hpa.metadata.namespace or "default",
        name=hpa.name,
        workload=workload,
        resource=source.name,
        container=source.container,
        target=target,
        equivalent_target=equivalent,
        replicas=replicas,
        estimated_replicas=estimate,
        explanation=(
            f"The HorizontalPodAutoscaler {hpa.name} keeps the {what} at {target}%. With the new requests, "
            f"today's {level} reads as {round(now * factor)}%, so {workload} {outcome}"
            f"{', its maximum' * is_capped}. A target of {equivalent}% keeps today's behaviour."
        ),
    )
