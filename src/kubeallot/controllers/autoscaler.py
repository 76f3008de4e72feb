"""The HorizontalPodAutoscaler, and how many replicas its controller asks for."""

import math
from fractions import Fraction

from kubeallot.api.codec import Model
from kubeallot.api.pod import CPU
from kubeallot.api.quantity import Quantity
from kubeallot.api.store import ApiObject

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


class MetricSource(Model, frozen=True):
    """A metric in the spec has a `target`, and one in the status a `current` level."""

    name: str = ""
    container: str = ""
    metric: _MetricName = _MetricName()
    target: _Level = _Level()
    current: _Level = _Level()


class Metric(Model, frozen=True):
    type: str = ""
    resource: MetricSource | None = None
    container_resource: MetricSource | None = None
    pods: MetricSource | None = None
    object: MetricSource | None = None
    external: MetricSource | None = None

    @property
    def source(self) -> MetricSource:
        return (
            self.resource
            or self.container_resource
            or self.pods
            or self.object
            or self.external
            or MetricSource()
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
    metrics: tuple[Metric, ...] = ()
    behavior: _Behavior = _Behavior()
    # autoscaling/v1 has this in place of `metrics`.
    targetCPUUtilizationPercentage: int | None = None


class _Status(Model, frozen=True):
    current_replicas: int = 0
    current_metrics: tuple[Metric, ...] = ()
    currentCPUUtilizationPercentage: int | None = None


class HorizontalPodAutoscaler(ApiObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def metrics(self) -> tuple[Metric, ...]:
        level = _Level(self.spec.targetCPUUtilizationPercentage or _DEFAULT_TARGET)
        return self.spec.metrics or (Metric("Resource", MetricSource(CPU, target=level)),)

    def load(self, metric: Metric) -> Fraction | None:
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
