"""ResourceQuota: which quotas cover a pod, what they have left, and the API server's refusals."""

from collections.abc import Iterable

from kubeallot.api.codec import Model
from kubeallot.api.forkable import ForkableDict
from kubeallot.api.pod import RESIZABLE, Pod, PodSpec, ResourceList
from kubeallot.api.quantity import ZERO
from kubeallot.api.release import Release
from kubeallot.api.requests import BEST_EFFORT, has_pod_level_resources, qos_class
from kubeallot.api.selectors import Requirement
from kubeallot.api.store import ApiObject, ObjectStore
from kubeallot.apiserver.assumptions import Assumptions
from kubeallot.apiserver.quota_usage import counts_pods, pod_usage
from kubeallot.apiserver.refusals import Cause, Fault, fault

# A quota on one of these keys makes every container state that value. In the order of the message.
_MUST_BE_STATED = sorted(
    (prefix + name, prefix == "limits.", name)
    for prefix in ("", "limits.", "requests.")
    for name in RESIZABLE
)


class QuotaScope(Model, frozen=True):
    scope_name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class ScopeSelector(Model, frozen=True):
    match_expressions: tuple[QuotaScope, ...] = ()


class QuotaSpec(Model, frozen=True):
    hard: ResourceList = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class QuotaStatus(Model, frozen=True):
    hard: ResourceList = {}
    used: ResourceList = {}


class ResourceQuota(ApiObject, frozen=True):
    spec: QuotaSpec = QuotaSpec()
    status: QuotaStatus = QuotaStatus()

    @property
    def hard(self) -> ResourceList:
        """The API server goes by the status, which a quota from a manifest does not have yet."""
        return self.status.hard or self.spec.hard


# By a quota's namespace and name, its use where pods have been charged to it since its status was written.
QuotaUse = ForkableDict[tuple[str, str], ResourceList]


class Quotas:
    """The quotas of a cluster, with the use that has been charged since the snapshot."""

    def __init__(
        self, objects: ObjectStore, release: Release, assumptions: Assumptions, used: QuotaUse
    ) -> None:
        self._objects = objects
        self._release = release
        self._assumptions = assumptions
        self._used = used

    def faults(self, old: Pod | None, new: Pod) -> list[Fault]:
        """The first quota's objection. Only growth is judged, so an overdrawn quota lets a pod shrink."""
        covering = self._covering(new)
        if not covering:
            return []
        for quota in covering:
            if objection := _unstated(quota, new.spec) or self._use_unknown(quota, new):
                return [objection]
        if old is new:
            return []
        before = pod_usage(old, self._release) if old else {}
        growth = {
            key: amount - before[key] if key in before else amount
            for key, amount in pod_usage(new, self._release).items()
            if amount.nano > before.get(key, ZERO).nano
        }
        for quota in covering:
            if objection := _exceeded(quota, self._used_of(quota, new.namespace), growth):
                return [objection]
        return []

    def charge(self, old: Pod | None, new: Pod | None) -> None:
        for pod, adds in ((new, True), (old, False)):
            if pod and (covering := self._covering(pod)):
                self._charge(covering, pod.namespace, pod_usage(pod, self._release), adds=adds)

    def have_scopes(self, namespace: str) -> bool:
        """Say whether the namespace's quotas can differ in which of its pods they cover."""
        return len(self._unscoped(namespace)) < len(self._objects.of(ResourceQuota, namespace))

    def applies_in(self, namespace: str) -> bool:
        return bool(self._unscoped(namespace))

    def object_fault(
        self, namespace: str, usage: ResourceList, earlier: Iterable[ResourceList]
    ) -> Fault | None:
        """Judge a new object that is not a pod. `earlier` is the usage of those created just before it."""
        for quota in self._unscoped(namespace):
            used = self._used_of(quota, namespace)
            for each in earlier:
                used = _changed(quota, used, each, adds=True)
            if keys := sorted(usage.keys() & quota.status.hard.keys() - quota.status.used.keys()):
                text = f"status unknown for quota: {quota.name}, resources: {','.join(keys)}"
                return fault(text, Cause.QUOTA_USE_UNKNOWN, name=quota.name)
            if objection := _exceeded(quota, used, usage):
                return objection
        return None

    def charge_object(self, namespace: str, usage: ResourceList, *, adds: bool) -> None:
        self._charge(self._unscoped(namespace), namespace, usage, adds=adds)

    def _charge(
        self, quotas: list[ResourceQuota], namespace: str, usage: ResourceList, *, adds: bool
    ) -> None:
        for quota in quotas:
            self._used[namespace, quota.name] = _changed(
                quota, self._used_of(quota, namespace), usage, adds=adds
            )

    def _unscoped(self, namespace: str) -> list[ResourceQuota]:
        """A quota with scopes covers only pods."""
        return [quota for quota in self._objects.of(ResourceQuota, namespace) if not _scopes(quota.spec)]

    def left(self, pod: Pod) -> dict[tuple[str, str], int]:
        """In thousandths, by the name and the key of each quota that covers the pod."""
        return {
            (quota.name, key): hard.milli - self._used_of(quota, pod.namespace).get(key, ZERO).milli
            for quota in self._covering(pod)
            for key, hard in quota.hard.items()
        }

    def _used_of(self, quota: ResourceQuota, namespace: str) -> ResourceList:
        used: ResourceList = self._used.get((namespace, quota.name), quota.status.used)
        return used

    def _use_unknown(self, quota: ResourceQuota, pod: Pod) -> Fault | None:
        if not quota.status.hard:
            self._assumptions.note(
                f"The ResourceQuota {pod.namespace}/{quota.name} has no status; it is taken to start unused."
            )
        elif any(counts_pods(key) for key in quota.hard.keys() - quota.status.used.keys()):
            keys = ",".join(sorted(filter(counts_pods, quota.hard)))
            text = f"status unknown for quota: {quota.name}, resources: {keys}"
            return fault(text, Cause.QUOTA_USE_UNKNOWN, name=quota.name)
        return None

    def _covering(self, pod: Pod) -> list[ResourceQuota]:
        return [
            quota
            for quota in self._objects.of(ResourceQuota, pod.namespace)
            if not (quota.spec.scopes or quota.spec.scope_selector.match_expressions)
            or all(self._in_scope(pod, scope) for scope in _scopes(quota.spec))
        ]

    def _in_scope(self, pod: Pod, scope: QuotaScope) -> bool:
        spec = pod.spec
        match scope.scope_name:
            case "Terminating" | "NotTerminating":
                return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
            case "BestEffort" | "NotBestEffort":
                return (qos_class(pod) == BEST_EFFORT) == (scope.scope_name == "BestEffort")
            case "PriorityClass":
                labels = {"class": spec.priority_class_name} if spec.priority_class_name else {}
                return Requirement("class", scope.operator, scope.values).matches(labels)
            case "CrossNamespacePodAffinity" if spec.affinity:
                if any(term.namespaces or term.namespace_selector for term in spec.affinity.pod_terms):
                    return True
                if spec.affinity.has_unknown_terms:
                    self._assumptions.note(
                        "The pod's affinity terms are unknown. They are taken to stay within the namespace, "
                        "so quotas with the scope CrossNamespacePodAffinity do not apply."
                    )
        return False


def _changed(quota: ResourceQuota, used: ResourceList, usage: ResourceList, *, adds: bool) -> ResourceList:
    changed = dict(used)
    for key in usage.keys() & quota.hard.keys():
        had = used.get(key, ZERO)
        changed[key] = had + usage[key] if adds else max(had - usage[key], ZERO)
    return changed


def _scopes(spec: QuotaSpec) -> tuple[QuotaScope, ...]:
    return (*map(QuotaScope, spec.scopes), *spec.scope_selector.match_expressions)


def _unstated(quota: ResourceQuota, spec: PodSpec) -> Fault | None:
    if has_pod_level_resources(spec):
        return None
    lacking: dict[str, list[str]] = {}
    hard = quota.hard
    for key, is_limit, name in _MUST_BE_STATED:
        for container in spec.all_containers if key in hard else ():
            if name not in (container.resources.limits if is_limit else container.resources.requests):
                lacking.setdefault(key, []).append(container.name)
    if not lacking:
        return None
    listed = "; ".join(f"{key} for: {','.join(sorted(names))}" for key, names in lacking.items())
    key, names = next(iter(lacking.items()))
    text = f"failed quota: {quota.name}: must specify {listed}"
    return fault(text, Cause.QUOTA_NEEDS_VALUE, name=quota.name, container=min(names), **_key_figures(key))


def _exceeded(quota: ResourceQuota, used: ResourceList, growth: ResourceList) -> Fault | None:
    hard = quota.hard
    keys = sorted(
        key for key in growth if key in hard and used.get(key, ZERO).nano + growth[key].nano > hard[key].nano
    )
    if not keys:
        return None
    columns = {"requested": growth, "used": used, "limited": hard}
    listed = ", ".join(
        f"{title}: " + ",".join(f"{key}={amounts.get(key, ZERO)}" for key in keys)
        for title, amounts in columns.items()
    )
    first = {title: str(amounts.get(keys[0], ZERO)) for title, amounts in columns.items()}
    text = f"exceeded quota: {quota.name}, {listed}"
    return fault(text, Cause.QUOTA, name=quota.name, **_key_figures(keys[0]), **first)


def _key_figures(key: str) -> dict[str, str]:
    side = "limits" if key.startswith("limits.") else "requests"
    return {"key": key, "side": side, "resource": key.removeprefix(f"{side}.")}
