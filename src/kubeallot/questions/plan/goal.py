"""The size that a pod is to get, and how to get there in one step or in two.

Replicas that are alike and at rest share one Goal, so most of this is worked out once for each workload.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from kubeallot.answers.actions import patch_flags, patch_of
from kubeallot.answers.results import ValueChange
from kubeallot.answers.sizes import REQUESTS, Field, Values, described, differing, rises, sizes_of, values_of
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import RESIZABLE, Pod, PodStatus
from kubeallot.api.quantity import ZERO
from kubeallot.api.requests import amounts, qos_class
from kubeallot.apiserver.quota_usage import pod_usage
from kubeallot.apiserver.rules import PodRules
from kubeallot.kubelet.node_info import NodeUnits, demand
from kubeallot.questions.plan.changes import AskedAmount, Change
from kubeallot.questions.plan.policies import Policies
from kubeallot.questions.resize.request import DEFAULT_CONTAINER_ANNOTATION
from kubeallot.simulation.repeated_resizes import PreparedResize, RepeatedResizes, is_at_rest

# A workload has a few shapes at most, as during a rollout. More than that are not worth searching.
_MOST_SHAPES = 8
_recommendation_of = attrgetter("recommendation")


class StepSize:
    """A size that a step asks for: the values that it sets, and the pod that the API server makes of it."""

    # A large plan has one of these for each pod, so they are kept small and fill in their parts on demand.
    __slots__ = ("_patch", "_pod", "_quota_growth", "_release", "demand", "resized", "sizes", "values")

    def __init__(self, pod: Pod, values: Values, rules: PodRules) -> None:
        self.values = values
        self.sizes = sizes_of(values)
        resized = rules.resize(pod, self.sizes.containers, self.sizes.pod_level)
        self.resized = None if isinstance(resized, Refusal) else resized
        self.demand: NodeUnits = demand(self.resized or pod)
        self._pod = pod
        self._release = rules.release
        self._patch: tuple[dict[str, Any], str] | None = None
        self._quota_growth: tuple[dict[str, int], dict[str, int]] | None = None

    def patch_and_flags(self) -> tuple[dict[str, Any], str]:
        if self._patch is None:
            patch = patch_of(self._pod, self.sizes)
            self._patch = patch, patch_flags(patch)
        return self._patch

    def quota_growth(self) -> tuple[dict[str, int], dict[str, int]]:
        """Return by a quota's keys how much more the pod uses while the resize is under way, and after it."""
        if self._quota_growth is None:
            resized = self.resized or self._pod
            done = replace(resized, status=PodStatus(qos_class=qos_class(resized)))
            before, during, after = (
                amounts(pod_usage(each, self._release)) for each in (self._pod, resized, done)
            )
            self._quota_growth = (
                {key: amount - before.get(key, 0) for key, amount in during.items()},
                {key: amount - before.get(key, 0) for key, amount in after.items()},
            )
        return self._quota_growth


class Route:
    """The way to a goal from the allocated size. That differs from the spec while a resize is pending."""

    def __init__(self, goal: "Goal", allocated: Pod) -> None:
        self._goal = goal
        self.held, self.whole = goal.start.in_spec, goal.direct
        self.changed = self.whole.values
        if allocated is not goal.pod:
            self.held = values_of(allocated)
            self.changed = differing(goal.wanted, self.held)
            if (values := self.changed | goal.direct.values) != goal.direct.values:
                self.whole = StepSize(goal.pod, values, goal.start.rules)
        # Whether a resize policy names one of the values that change.
        self.may_restart = bool(goal.start.restarting) and any(map(self._restarts, self.changed))

    @cached_property
    def halfway(self) -> StepSize | None:
        """The size with only the falling values, if that is valid and no container restarts in both steps."""
        goal = self._goal
        falling = [field for group in self._inseparable() if self._only_falls(group) for field in group]
        # Falling limits can meet their requests and change the QoS class; requests alone cannot.
        alone = [field for field in falling if field.requirement == REQUESTS and not self._restarts(field)]
        for fields in (falling, alone):
            if fields and len(fields) < len(self.changed):
                size = self.held | {field: goal.wanted[field] for field in fields}
                half = StepSize(
                    goal.pod,
                    differing(size, self.held) | differing(size, goal.start.in_spec),
                    goal.start.rules,
                )
                if half.resized:
                    return half
        return None

    @cached_property
    def standstill(self) -> StepSize:
        """The size that the pod holds, which withdraws a pending resize."""
        goal = self._goal
        return StepSize(goal.pod, differing(self.held, goal.start.in_spec), goal.start.rules)

    def _inseparable(self) -> Iterator[list[Field]]:
        """Yield the values that must change together: all those that restart the same container."""
        restarting: dict[str, list[Field]] = {}
        for field in self.changed:
            if self._restarts(field):
                restarting.setdefault(field.container, []).append(field)
            else:
                yield [field]
        yield from restarting.values()

    def _restarts(self, field: Field) -> bool:
        return (field.container, field.resource) in self._goal.start.restarting

    def _only_falls(self, fields: list[Field]) -> bool:
        """Requests decide where there are any, since a node does not count limits."""
        deciding = [field for field in fields if field.requirement == REQUESTS] or fields
        return all(field in self.held and not rises(field, self.changed, self.held) for field in deciding)


class Start:
    """What is known of a pod before any size is asked for. Replicas that are alike and at rest share one."""

    __slots__ = ("in_spec", "is_at_rest", "is_judged_alone", "restarting", "rules")

    def __init__(self, pod: Pod, policies: Policies, *, is_at_rest: bool) -> None:
        self.rules = policies.rules(pod)
        self.in_spec = values_of(pod)
        self.is_at_rest = is_at_rest
        # Whether `rules` alone decide a resize of it, so that no node or quota needs to be asked.
        self.is_judged_alone = is_at_rest and policies.judges_alone(pod)
        # Each container and resource whose resize policy is RestartContainer.
        self.restarting = [
            (container.name, policy.resource_name)
            for container in pod.spec.all_containers
            for policy in container.resize_policy
            if container.restarts_to_resize(policy.resource_name)
        ]


class Goal:
    def __init__(self, pod: Pod, asks: Sequence[AskedAmount], start: Start) -> None:
        # The first of the pods that share it.
        self.pod = pod
        self.start = start
        whole = asks[0] if len(asks) == 1 else _added_up(asks)
        self.asked, self.warnings, self.assumptions = whole.values, whole.warnings, whole.assumptions
        self._direct: StepSize | None = None
        self._prepared: PreparedResize | None = None
        # What changes in a replica that is accepted. The first such replica fills this in for the others.
        self.changes: list[ValueChange] | None = None

    @property
    def wanted(self) -> Values:
        return self.start.in_spec | self.asked

    @property
    def direct(self) -> StepSize:
        """The whole resize in one step, from the spec as it stands.

        It is worked out late, so that a large plan holds it only while the pod's group is planned.
        """
        if self._direct is None:
            self._direct = StepSize(self.pod, differing(self.asked, self.start.in_spec), self.start.rules)
        return self._direct

    def most_quota_growth(self) -> dict[str, int]:
        """Return by a quota's keys an upper bound on how much more the pod uses at any moment."""
        resized = self.direct.resized
        if resized is None:
            return {}
        if not self.start.is_at_rest or self.pod.spec.overhead:
            return self.direct.quota_growth()[0]
        growth: dict[str, int] = {}
        for before, after in zip(self.pod.spec.all_containers, resized.spec.all_containers, strict=True):
            old, new = before.resources, after.resources
            for name in RESIZABLE if old is not new else ():
                rise = max(new.requests.get(name, ZERO).milli - old.requests.get(name, ZERO).milli, 0)
                growth[name] = growth[f"requests.{name}"] = growth.get(name, 0) + rise
                rise = max(new.limits.get(name, ZERO).milli - old.limits.get(name, ZERO).milli, 0)
                growth[f"limits.{name}"] = growth.get(f"limits.{name}", 0) + rise
        return growth

    def prepared(self, replicas: RepeatedResizes) -> PreparedResize | None:
        """Return the whole resize in the form that the simulation's shortcut takes, if it may take it."""
        if self._prepared is None and self.start.is_at_rest and (direct := self.direct).resized:
            self._prepared = replicas.prepare(self.pod, direct.sizes, direct.resized)
        return self._prepared

    def route(self, pod: Pod, allocated: Pod) -> Route:
        return Route(self, self.pod if allocated is pod else allocated)


def _added_up(asks: Sequence[AskedAmount]) -> AskedAmount:
    warnings = list(dict.fromkeys(text for ask in asks for text in ask.warnings))
    values: Values = {}
    for ask in asks:
        if overruled := {field: values[field] for field in differing(ask.values, values) if field in values}:
            warnings.append(f"A later change overrules {described(overruled)}.")
        values |= ask.values
    return AskedAmount(
        values, warnings, list(dict.fromkeys(text for ask in asks for text in ask.assumptions))
    )


class Goals:
    def __init__(self, policies: Policies) -> None:
        self._policies = policies
        # By the API server's rules, the namespace and the id of a pod's containers: that pod's shape and its
        # Start. The shape keeps the containers alive, so that their id is not reused.
        self._starts: dict[tuple[PodRules, str, int], tuple[object, Start]] = {}
        # By the rules, the namespace, the first image and the recommendations: the goals of recent shapes.
        self._known: dict[tuple[object, ...], list[tuple[object, list[AskedAmount], Goal]]] = {}

    def of(self, pod: Pod, changes: Sequence[Change]) -> tuple[list[AskedAmount], Goal]:
        """Return what each change asks of the pod, and the goal that these add up to."""
        policies = self._policies
        if not is_at_rest(pod):
            asks = [each.recommendation.ask(pod, policies) for each in changes]
            return asks, Goal(pod, asks, Start(pod, policies, is_at_rest=False))
        rules, namespace, containers = policies.rules(pod), pod.metadata.namespace, pod.spec.containers
        key = rules, namespace, containers[0].image, *map(id, map(_recommendation_of, changes))
        known, shape = self._known.setdefault(key, []), _shape(pod)
        for other, asks, goal in known:
            if other == shape:
                return asks, goal
        other, start = self._starts.get((rules, namespace, id(containers)), (None, None))
        if start is None or other != shape:
            start = Start(pod, policies, is_at_rest=True)
            self._starts[rules, namespace, id(containers)] = shape, start
        asks = [each.recommendation.ask(pod, policies) for each in changes]
        goal = Goal(pod, asks, start)
        known.insert(0, (shape, asks, goal))
        del known[_MOST_SHAPES:]
        return asks, goal


def _shape(pod: Pod) -> object:
    """Return all that a recommendation, the API server or a sync reads of a pod at rest."""
    spec = pod.spec
    default = pod.metadata.annotations.get(DEFAULT_CONTAINER_ANNOTATION)
    containers = spec.containers, spec.init_containers
    return containers, spec.restart_policy, spec.overhead, spec.os, pod.status.qos_class, default
