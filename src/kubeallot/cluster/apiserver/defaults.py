"""The values that the API server fills in as it decodes a pod."""

from collections.abc import Callable

from msgspec.structs import replace

from kubeallot.api.pod import HUGE_PAGES_PREFIX, RESIZABLE, Container, PodSpec, Port, ResourceList, Resources
from kubeallot.api.release import Gate, Release
from kubeallot.api.requests import can_be_pod_level
from kubeallot.api.selectors import Taint, Toleration
from kubeallot.cluster.apiserver.totals import containers_total, limits_of, requests_of

_NODE_TROUBLE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def with_containers(spec: PodSpec, change: Callable[[Container], Container]) -> PodSpec:
    return replace(
        spec,
        containers=tuple(map(change, spec.containers)),
        init_containers=tuple(map(change, spec.init_containers)),
    )


def default_spec(spec: PodSpec, release: Release) -> PodSpec:
    def default_container(container: Container) -> Container:
        ports = tuple(_default_port(port, spec.host_network) for port in container.ports)
        return replace(container, resources=default_resources(container.resources), ports=ports)

    spec = with_containers(spec, default_container)
    return replace(
        spec,
        resources=default_pod_level(spec) if release.enabled(Gate.POD_LEVEL_RESOURCES) else spec.resources,
        overhead=rounded(spec.overhead),
        restart_policy=spec.restart_policy or "Always",
    )


def default_resources(resources: Resources) -> Resources:
    """A container that has a limit and no request asks for the limit."""
    limits = rounded(resources.limits)
    return Resources(limits, limits | rounded(resources.requests), resources.claims)


def rounded(resources: ResourceList) -> ResourceList:
    return {name: quantity.rounded_to_milli() for name, quantity in resources.items()}


def _default_port(port: Port, host_network: bool) -> Port:
    host_port = port.host_port or (port.container_port if host_network else 0)
    return replace(port, host_port=host_port, protocol=port.protocol or "TCP")


def default_pod_level(spec: PodSpec) -> Resources | None:
    """Once a pod has a limit of its own, it asks for what its containers ask, else for that limit."""
    shared = spec.resources
    if shared is None or not (shared.limits or shared.requests):
        return shared
    huge_pages = {
        name: quantity
        for name, quantity in containers_total(spec, limits_of).items()
        if name.startswith(HUGE_PAGES_PREFIX) and name not in shared.requests
    }
    limits = huge_pages | shared.limits
    requests = {name: quantity for name, quantity in limits.items() if can_be_pod_level(name)}
    if limits:
        asked = containers_total(spec, requests_of)
        requests |= {name: asked[name] for name in RESIZABLE if name in asked}
    return Resources(rounded(limits), rounded(requests | shared.requests), shared.claims)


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
