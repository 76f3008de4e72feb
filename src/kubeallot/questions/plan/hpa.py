"""What new requests do to a HorizontalPodAutoscaler that scales on utilization.

Utilization is usage over requests. A resize changes the requests and leaves the usage, so the autoscaler
sees a change of load that did not happen.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

from kubeallot.answers.words import counted, resource_name
from kubeallot.api.codec import Model
from kubeallot.api.pod import CPU, Pod
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.store import ApiObject
from kubeallot.controllers.ownership import is_active
from kubeallot.questions.plan.matching import PodsByTarget
from kubeallot.questions.plan.results import HpaEffect
from kubeallot.questions.targets import Target
from kubeallot.simulation.cluster import Cluster

# The API server's default for an autoscaler without metrics, in percent of CPU.
_DEFAULT_TARGET = 80
# The controller leaves the replicas alone while a metric is this close to its target.
_TOLERANCE = Fraction(1, 10)


class _Level(Model, frozen=True):
    average_utilization: int | None = None
    average_value: Quantity | None = None
    value: Quantity | None = None


class _MetricName(Model, frozen=True):
    name: str = ""


class _Source(Model, frozen=True):
    """A metric in the spec has a `target`, and one in the status a `current` level."""

    name: str = ""
    container: str = ""
    metric: _MetricName = _MetricName()
    target: _Level = _Level()
    current: _Level = _Level()


class _Metric(Model, frozen=True):
    type: str = ""
    resource: _Source | None = None
    container_resource: _Source | None = None
    pods: _Source | None = None
    object: _Source | None = None
    external: _Source | None = None

    @property
    def source(self) -> _Source:
        return (
            self.resource or self.container_resource or self.pods or self.object or self.external or _Source()
        )

    @property
    def key(self) -> tuple[str, str, str]:
        return self.source.name, self.source.container, self.source.metric.name


class _Rules(Model, frozen=True):
    tolerance: Quantity | None = None
    select_policy: str = ""


class _Behavior(Model, frozen=True):
    scale_up: _Rules = _Rules()
    scale_down: _Rules = _Rules()


class _TargetRef(Model, frozen=True):
    kind: str = ""
    name: str = ""


class _Spec(Model, frozen=True):
    scale_target_ref: _TargetRef = _TargetRef()
    min_replicas: int = 1
    max_replicas: int | None = None
    metrics: tuple[_Metric, ...] = ()
    behavior: _Behavior = _Behavior()
    # autoscaling/v1 has this in place of `metrics`.
    targetCPUUtilizationPercentage: int | None = None


class _Status(Model, frozen=True):
    current_replicas: int = 0
    current_metrics: tuple[_Metric, ...] = ()
    currentCPUUtilizationPercentage: int | None = None


class HorizontalPodAutoscaler(ApiObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def metrics(self) -> tuple[_Metric, ...]:
        level = _Level(self.spec.targetCPUUtilizationPercentage or _DEFAULT_TARGET)
        return self.spec.metrics or (_Metric("Resource", _Source(CPU, target=level)),)

    def load(self, metric: _Metric) -> Fraction | None:
        """Return the metric's level over its target, if the status tells it."""
        target = metric.source.target
        shown = (each.source.current for each in self.status.current_metrics if each.key == metric.key)
        current = next(
            shown, _Level(None if self.spec.metrics else self.status.currentCPUUtilizationPercentage)
        )
        if target.average_utilization and current.average_utilization is not None:
            return Fraction(current.average_utilization, target.average_utilization)
        for wanted, seen in ((target.average_value, current.average_value), (target.value, current.value)):
            if wanted and seen is not None:
                return Fraction(seen.nano, wanted.nano)
        return None

    def replicas_at(self, load: Fraction, replicas: int) -> int:
        """Return the replicas that one metric asks for, before the minimum and the maximum apply."""
        rules = self.spec.behavior.scale_up if load > 1 else self.spec.behavior.scale_down
        tolerance = _TOLERANCE if rules.tolerance is None else Fraction(rules.tolerance.milli, 1000)
        if abs(load - 1) <= tolerance or rules.select_policy == "Disabled":
            return replicas
        return math.ceil(load * replicas)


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


def _requests(pods: Sequence[Pod], source: _Source) -> int:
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
    metric: _Metric,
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
