"""A VerticalPodAutoscaler: the sizes that it would give a pod, and when it would evict one."""

from collections.abc import Iterator
from typing import Literal

from kubeallot.answers.sizes import LIMITS, REQUESTS, Field, differing, values_of
from kubeallot.answers.words import resource_name
from kubeallot.api.codec import Model, from_plain
from kubeallot.api.errors import InputError
from kubeallot.api.meta import Condition, Metadata
from kubeallot.api.pod import CPU, RESIZABLE, Container, Pod, ResourceList
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.spelling import check_if_hand_written
from kubeallot.apiserver.limit_range import Limit
from kubeallot.questions.plan.changes import AskedAmount, Change, no_such_container
from kubeallot.questions.plan.policies import Policies
from kubeallot.questions.targets import Target
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.snapshot import Snapshot

KIND = "VerticalPodAutoscaler"
IN_PLACE_OR_RECREATE = "InPlaceOrRecreate"
_RECREATING = ("Recreate", "Auto")
_PASSIVE = ("Off", "Initial")
_MODES = (*_PASSIVE, "InPlace", IN_PLACE_OR_RECREATE, *_RECREATING)
EVICTS_WHEN = {
    Verdict.REFUSED: "because the API server refuses the resize",
    Verdict.INFEASIBLE: "because the resize is Infeasible",
    Verdict.DEFERRED: "once the resize has been Deferred for 5 minutes",
    Verdict.STUCK: "once the resize has failed, or been in progress for an hour",
}


class _TargetRef(Model, frozen=True):
    kind: str = ""
    name: str = ""


class _EvictionRequirement(Model, frozen=True):
    resources: tuple[str, ...]
    change_requirement: Literal["TargetHigherThanRequests", "TargetLowerThanRequests"]

    def is_met(self, requests: ResourceList, target: ResourceList) -> bool:
        changes = (target.get(each, ZERO).milli - requests.get(each, ZERO).milli for each in self.resources)
        rises = self.change_requirement == "TargetHigherThanRequests"
        return any(change > 0 if rises else change < 0 for change in changes)


class _UpdatePolicy(Model, frozen=True):
    # YAML reads a bare Off as false.
    update_mode: str | bool = "Recreate"
    min_replicas: int | None = None
    eviction_requirements: tuple[_EvictionRequirement, ...] = ()


class _ContainerPolicy(Model, frozen=True):
    container_name: str = "*"
    mode: Literal["Auto", "Off"] | bool = "Auto"
    min_allowed: ResourceList = {}
    max_allowed: ResourceList = {}
    controlled_resources: tuple[str, ...] = RESIZABLE
    controlled_values: Literal["RequestsAndLimits", "RequestsOnly"] = "RequestsAndLimits"


class _ResourcePolicy(Model, frozen=True):
    container_policies: tuple[_ContainerPolicy, ...] = ()


class _Spec(Model, frozen=True):
    target_ref: _TargetRef = _TargetRef()
    update_policy: _UpdatePolicy = _UpdatePolicy()
    resource_policy: _ResourcePolicy = _ResourcePolicy()


class _ForContainer(Model, frozen=True):
    container_name: str
    target: ResourceList = {}
    lower_bound: ResourceList = {}
    upper_bound: ResourceList = {}

    def tolerates(self, requests: ResourceList) -> bool:
        return all(
            resource in requests
            and resource in self.lower_bound
            and self.lower_bound[resource] <= requests[resource]
            and requests[resource] <= self.upper_bound.get(resource, requests[resource])
            for resource in self.target
        )


class _Recommendation(Model, frozen=True):
    container_recommendations: tuple[_ForContainer, ...] = ()


class _Status(Model, frozen=True):
    recommendation: _Recommendation = _Recommendation()
    conditions: tuple[Condition, ...] = ()


class Autoscaler(Model, frozen=True):
    metadata: Metadata = Metadata()
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def mode(self) -> str:
        mode = self.spec.update_policy.update_mode
        return mode if isinstance(mode, str) else "Off"

    @property
    def recommendations(self) -> tuple[_ForContainer, ...]:
        return self.status.recommendation.container_recommendations

    def as_change(self, file: str = "") -> Change:
        reference, void = self.spec.target_ref, ""
        if not (reference.kind and reference.name):
            void = "it has no spec.targetRef"
        elif not self.recommendations:
            void = "it has no recommendation yet"
        return Change(
            origin=f"{file} VPA {self.metadata.name}".lstrip(),
            namespace=self.metadata.namespace or None,
            target=Target(reference.kind, reference.name),
            recommendation=self,
            void=void,
        )

    def ask(self, pod: Pod, policies: Policies) -> AskedAmount:
        ask, name = AskedAmount(), self.metadata.name
        containers = {each.name: each for each in pod.spec.lasting_containers}
        limits = [limit for each in policies.ranges(pod) for limit in each.spec.limits]
        bounds = [each for each in limits if each.type == "Container"]
        is_tolerated = True
        targets = {each.container_name: each.target for each in self.recommendations}
        if for_pods := [each for each in limits if each.type == "Pod"]:
            targets = _within_pod_range(pod, targets, for_pods, ask)
        for each in self.recommendations:
            if container := containers.get(each.container_name):
                self._size(container, targets[container.name], bounds, ask)
                is_tolerated &= each.tolerates(container.resources.requests)
            else:
                ask.misses.append(no_such_container(each.container_name))
        # VPA gives a container that has no recommendation its share of the scaling too.
        for unnamed in sorted(targets.keys() - {each.container_name for each in self.recommendations}):
            self._size(containers[unnamed], targets[unnamed], bounds, ask)
        if is_tolerated and self.mode not in _PASSIVE and differing(ask.values, values_of(pod)):
            ask.warnings.append(
                f"The requests are within the bounds of the VPA {name}, so it may not act yet."
            )
        if any(each.type == "LowConfidence" and each.status == "True" for each in self.status.conditions):
            ask.warnings.append(f"The VPA {name} has low confidence in its recommendation.")
        if self.mode not in _MODES:
            ask.assumptions.append(f'The mode "{self.mode}" of the VPA {name} is taken to evict nothing.')
        return ask

    def eviction(self, verdict: Verdict) -> str:
        """Say why its mode would evict a pod whose resize ends so. See `vpa_evictions` for the rest."""
        opening = f"The VPA {self.metadata.name}, in mode {self.mode}, evicts the pod"
        if self.mode in _RECREATING and verdict is not Verdict.UNCHANGED:
            return f"{opening} whenever it acts: it resizes nothing in place."
        if self.mode == IN_PLACE_OR_RECREATE and verdict in EVICTS_WHEN:
            return f"{opening} {EVICTS_WHEN[verdict]}."
        return ""

    def meets_eviction_requirements(self, pod: Pod, policies: Policies) -> bool:
        """One container must meet every requirement, each for any one of the resources that it names."""
        requirements = self.spec.update_policy.eviction_requirements
        if not requirements:
            return True
        asked = self.ask(pod, policies).values
        targets = {each.container_name: each.target for each in self.recommendations}
        for container in pod.spec.containers:
            name, requests = container.name, container.resources.requests
            if name not in targets:
                continue
            bounded = {
                each: asked[field] for each in RESIZABLE if (field := Field(name, REQUESTS, each)) in asked
            }
            # VPA always updates a container that lacks one of its requests.
            if not requests.keys() >= set(RESIZABLE):
                return True
            if all(each.is_met(requests, targets[name] | bounded) for each in requirements):
                return True
        return False

    def _policy(self, container: str) -> _ContainerPolicy:
        """A container's own policy replaces the default one; the two are not merged."""
        named = {each.container_name: each for each in self.spec.resource_policy.container_policies}
        return named.get(container) or named.get("*") or _ContainerPolicy()

    def _size(
        self, container: Container, target: ResourceList, bounds: list[Limit], ask: AskedAmount
    ) -> None:
        policy = self._policy(container.name)
        if policy.mode in ("Off", False):
            return
        for resource in RESIZABLE:
            if resource not in target or resource not in policy.controlled_resources:
                continue
            request, cause = target[resource], ""
            for title, least, most in _bounds(container, resource, policy, bounds):
                if least and request < least:
                    request, cause = least, title
                if most and request > most:
                    request, cause = most, title
            if cause:
                ask.warnings.append(
                    f"The VPA's {resource_name(resource)} target for {container.name}, {target[resource]}, "
                    f"is held to {request} by {cause}."
                )
            ask.values[Field(container.name, REQUESTS, resource)] = request
            if policy.controlled_values != "RequestsOnly" and (
                limit := _limit_at(container, resource, request)
            ):
                ask.values[Field(container.name, LIMITS, resource)] = limit


def autoscalers_in(snapshot: Snapshot) -> list[Autoscaler]:
    found = []
    for document in snapshot.documents.get(KIND, ()):
        try:
            check_if_hand_written(document.plain, Autoscaler)
            found.append(from_plain(document.plain, Autoscaler))
        except InputError as error:
            subject = f"{KIND} {document.plain['metadata']['name']}"
            raise error.within(file=document.file, subject=subject) from None
    return found


def _within_pod_range(
    pod: Pod, targets: dict[str, ResourceList], ranges: list[Limit], ask: AskedAmount
) -> dict[str, ResourceList]:
    """Scale the containers' targets by one factor, so that their sums suit the LimitRanges for whole pods."""
    scaled = dict(targets)
    containers = pod.spec.containers
    for resource in RESIZABLE:
        own = {
            each.name: targets.get(each.name, each.resources.requests).get(resource, ZERO)
            for each in containers
        }
        requests = sum(own.values(), ZERO)
        limits = sum((_limit_at(each, resource, own[each.name]) for each in containers), ZERO)
        least = max(each.min.get(resource, ZERO) for each in ranges)
        most = min((each.max[resource] for each in ranges if each.max.get(resource)), default=None)
        # Without limits, VPA leaves the targets as they are.
        if not limits:
            continue
        if requests < least:
            total, bound = requests, least
        elif limits < least or (most and limits > most):
            total, bound = limits, most if most and limits > most else least
        else:
            continue
        for name, amount in own.items():
            if amount:
                new = _scaled(resource, amount, total, bound, round_up=resource != CPU and requests < least)
                scaled[name] = scaled.get(name, {}) | {resource: new}
        ask.warnings.append(
            f"The VPA's {resource_name(resource)} targets are scaled, since a LimitRange holds a "
            f"whole pod to {'at least' if bound is least else 'at most'} {bound}."
        )
    return scaled


def _limit_at(container: Container, resource: str, request: Quantity) -> Quantity:
    """Return the limit that keeps its proportion to the request. Zero stands for none."""
    had = container.resources
    limit = had.limits.get(resource)
    return (
        _scaled(resource, limit, had.requests.get(resource) or limit, request) if limit and request else ZERO
    )


def _bounds(
    container: Container, resource: str, policy: _ContainerPolicy, ranges: list[Limit]
) -> Iterator[tuple[str, Quantity | None, Quantity | None]]:
    """Yield the least and the most for a request, in VPA's order: a later bound overrules an earlier one."""
    limit = container.resources.limits.get(resource)
    request = container.resources.requests.get(resource)
    for each in ranges:
        most = each.max.get(resource) if limit else None
        # The request at which the limit, scaled along, reaches the range's maximum.
        most = _scaled(resource, request, limit, most) if request and limit and most else most
        yield "the namespace's LimitRange", each.min.get(resource), most
    yield "its container policy", policy.min_allowed.get(resource), policy.max_allowed.get(resource)
    if policy.controlled_values == "RequestsOnly":
        yield "the container's limit, which RequestsOnly leaves as it is", None, limit


def _scaled(
    resource: str, amount: Quantity, base: Quantity, new_base: Quantity, *, round_up: bool = False
) -> Quantity:
    """Multiply by `new_base / base`. The result is in whole millicores or bytes, rounded down by default."""
    if amount == base:
        return new_base
    if base == new_base:
        return amount
    if resource == CPU:
        return Quantity.of_milli(amount.milli * new_base.milli // base.milli, amount.notation)
    whole, rest = divmod(amount.value * new_base.value, base.value)
    return Quantity.of_milli((whole + bool(rest and round_up)) * 1000, amount.notation)
