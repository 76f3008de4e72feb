"""The values that the API server fills in by itself."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from kubeallot.api.affinity import PodAffinity, PodAffinityTerm
from kubeallot.api.pod import (
    HUGE_PAGES_PREFIX,
    RESIZABLE,
    Container,
    PodSpec,
    Port,
    ResourceList,
    Resources,
)
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.requests import can_be_pod_level, compute_qos, has_pod_level_resources
from kubeallot.api.selectors import Taint, Toleration
from kubeallot.apiserver.totals import containers_total, limits_of, requests_of

_NODE_TROUBLE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def with_containers(spec: PodSpec, change: Callable[[Container], Container]) -> PodSpec:
    return replace(
        spec,
        containers=tuple(map(change, spec.containers)),
        init_containers=tuple(map(change, spec.init_containers)),
    )


def on_decoding(spec: PodSpec, release: Release) -> PodSpec:
    """The defaults that come before the admission plugins, and so before a LimitRange's."""

    def default_container(container: Container) -> Container:
        ports = tuple(_default_port(port, spec.host_network) for port in container.ports)
        policy = container.resize_policy if release.enabled(Gate.IN_PLACE_RESIZE) else ()
        resources = default_resources(container.resources)
        return replace(container, resources=resources, ports=ports, resize_policy=policy)

    spec = with_containers(spec, default_container)
    shared = spec.resources if release.enabled(Gate.POD_LEVEL_RESOURCES) else None
    if shared is not None:
        if not release.has(Behaviour.API_DEFAULTS_POD_LEVEL_LAST):
            shared = _with_huge_page_limits(shared, spec)
            shared = _with_requests(shared, spec) if shared.limits else shared
        shared = Resources(rounded(shared.limits), rounded(shared.requests), shared.claims)
    return replace(
        spec,
        resources=shared,
        overhead=rounded(spec.overhead),
        restart_policy=spec.restart_policy or "Always",
    )


def before_validation(spec: PodSpec, release: Release, old: PodSpec | None = None) -> PodSpec:
    """The pod-level defaults of the releases that apply them after the admission plugins."""
    shared = spec.resources
    if release.has(Behaviour.API_DEFAULTS_POD_LEVEL_LAST):
        shared = shared or (old.resources if old else None)
        if shared and (shared.limits or shared.requests):
            shared = _with_limits(_with_requests(_with_huge_page_limits(shared, spec), spec), spec)
    return replace(spec, resources=shared)


def earned_class(spec: PodSpec, release: Release) -> str:
    """In older releases an empty `spec.resources` makes a pod BestEffort, whatever its containers ask for."""
    if spec.resources is not None and release.has(Behaviour.API_IGNORES_EMPTY_POD_LEVEL):
        return compute_qos(spec if has_pod_level_resources(spec) else replace(spec, resources=None))
    return compute_qos(spec)


def default_resources(resources: Resources) -> Resources:
    """A container that has a limit and no request asks for the limit."""
    limits = rounded(resources.limits)
    return Resources(limits, limits | rounded(resources.requests), resources.claims)


def rounded(resources: ResourceList) -> ResourceList:
    """Return the list itself if every amount is a whole number of thousandths, as nearly all are."""
    for quantity in resources.values():
        if quantity.decimals > 3:
            return {name: quantity.rounded_to_milli() for name, quantity in resources.items()}
    return resources


def _default_port(port: Port, host_network: bool) -> Port:
    host_port = port.host_port or (port.container_port if host_network else 0)
    return replace(port, host_port=host_port, protocol=port.protocol or "TCP")


def _with_huge_page_limits(shared: Resources, spec: PodSpec) -> Resources:
    if not (shared.limits or shared.requests):
        return shared
    huge_pages = {
        name: quantity
        for name, quantity in containers_total(spec, limits_of).items()
        if name.startswith(HUGE_PAGES_PREFIX) and name not in shared.requests
    }
    return replace(shared, limits=huge_pages | shared.limits)


def _with_requests(shared: Resources, spec: PodSpec) -> Resources:
    """The pod asks for what its containers ask for, else for its own limit."""
    limits = {name: quantity for name, quantity in shared.limits.items() if can_be_pod_level(name)}
    asked = {name: total for name, total in containers_total(spec, requests_of).items() if name in RESIZABLE}
    return replace(shared, requests=limits | asked | shared.requests)


def _with_limits(shared: Resources, spec: PodSpec) -> Resources:
    """Where every container has a limit, the pod gets their total, or its own request if that is more."""
    limits = {
        name: max(total, shared.requests[name])
        for name, total in containers_total(spec, limits_of).items()
        if name in shared.requests and all(name in each.resources.limits for each in spec.all_containers)
    }
    return replace(shared, limits=limits | shared.limits)


def with_default_tolerations(spec: PodSpec) -> PodSpec:
    """Any toleration that names the taint counts, whatever its operator and value."""
    missing = tuple(
        Toleration(key, "Exists", effect="NoExecute")
        for key in _NODE_TROUBLE
        if not any(
            replace(each, operator="Exists").tolerates(Taint(key, "NoExecute")) for each in spec.tolerations
        )
    )
    return replace(spec, tolerations=spec.tolerations + missing)


def with_label_keys_merged(spec: PodSpec, labels: Mapping[str, str]) -> PodSpec:
    """Write a new pod's `matchLabelKeys` and `mismatchLabelKeys` into the selectors beside them."""
    if spec.affinity:
        affinity = replace(
            spec.affinity,
            pod_affinity=_merged_affinity(spec.affinity.pod_affinity, labels),
            pod_anti_affinity=_merged_affinity(spec.affinity.pod_anti_affinity, labels),
        )
        spec = replace(spec, affinity=affinity)
    constraints = tuple(
        replace(each, label_selector=each.label_selector.with_label_keys(each.match_label_keys, "In", labels))
        if each.label_selector
        else each
        for each in spec.topology_spread_constraints
    )
    return replace(spec, topology_spread_constraints=constraints)


def _merged_affinity(affinity: PodAffinity | None, labels: Mapping[str, str]) -> PodAffinity | None:
    def merged(term: PodAffinityTerm) -> PodAffinityTerm:
        if term.label_selector is None:
            return term
        selector = term.label_selector.with_label_keys(term.match_label_keys, "In", labels)
        return replace(
            term, label_selector=selector.with_label_keys(term.mismatch_label_keys, "NotIn", labels)
        )

    if affinity is None:
        return None
    return PodAffinity(
        tuple(map(merged, affinity.required_during_scheduling_ignored_during_execution)),
        tuple(
            replace(each, pod_affinity_term=merged(each.pod_affinity_term))
            for each in affinity.preferred_during_scheduling_ignored_during_execution
        ),
    )
