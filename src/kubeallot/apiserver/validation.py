"""Validation of a whole pod, as far as its names, resources and host ports go."""

from collections.abc import Collection, Iterator

from kubeallot.api.meta import Metadata
from kubeallot.api.pod import RESIZABLE, Container, PodClaim, PodSpec, Resources
from kubeallot.api.release import Behaviour, Release
from kubeallot.apiserver import names
from kubeallot.apiserver.refusals import (
    Fault,
    duplicate,
    fault,
    invalid_value,
    quoted,
    required,
    unsupported,
)
from kubeallot.apiserver.resource_validation import pod_level_faults, resource_faults

_RESIZE_POLICIES = ("NotRequired", "RestartContainer")
_RESTART_POLICIES = ("Always", "OnFailure", "Never")
_SYSTEMS = ("linux", "windows")
_PROTOCOLS = ("SCTP", "TCP", "UDP")


def metadata_faults(metadata: Metadata) -> Iterator[Fault]:
    if not metadata.name and not metadata.generate_name:
        yield required("metadata.name", "name or generateName is required")
    elif metadata.name:
        for complaint in names.subdomain_complaints(metadata.name):
            yield invalid_value("metadata.name", metadata.name, complaint)


def spec_faults(spec: PodSpec, release: Release, need_image: Collection[str] = ()) -> Iterator[Fault]:
    """In the API server's order. Only the containers named in `need_image` must have one."""
    yield from _pod_claim_faults(spec)
    yield from _faults_of_containers(spec, release, need_image)
    yield from pod_level_faults(spec)
    if spec.host_network:
        yield from _host_network_faults(spec)
    if spec.restart_policy not in _RESTART_POLICIES:
        yield unsupported("spec.restartPolicy", spec.restart_policy, _RESTART_POLICIES)
    if spec.active_deadline_seconds is not None and not 0 < spec.active_deadline_seconds < 2**31:
        detail = f"must be between 1 and {2**31 - 1}, inclusive"
        yield invalid_value("spec.activeDeadlineSeconds", spec.active_deadline_seconds, detail)
    yield from resource_faults(Resources(limits=spec.overhead), "spec.overhead", "")
    if spec.os and not spec.os.name:
        yield required("spec.os.name")
    elif spec.os and spec.os.name not in _SYSTEMS:
        yield unsupported("spec.os", spec.os.name, _SYSTEMS)


def _faults_of_containers(spec: PodSpec, release: Release, need_image: Collection[str]) -> Iterator[Fault]:
    taken: set[str] = set()

    def faults_of(container: Container, path: str) -> Iterator[Fault]:
        yield from _name_faults(container.name, f"{path}.name")
        if not container.image and container.name in need_image:
            yield required(f"{path}.image")
        yield from container_faults(container, path, spec, release)
        if container.name in taken:
            yield duplicate(f"{path}.name", container.name)

    if not spec.containers:
        yield required("spec.containers")
    for index, container in enumerate(spec.containers):
        yield from faults_of(container, f"spec.containers[{index}]")
        taken.add(container.name)
    yield from _host_port_clashes(spec.containers, "containers")
    for index, container in enumerate(spec.init_containers):
        yield from faults_of(container, f"spec.initContainers[{index}]")
        if container.name:
            taken.add(container.name)
        yield from _host_port_clashes((container,), "initContainers")
        yield from init_policy_faults(container, f"spec.initContainers[{index}]", release)


def _pod_claim_faults(spec: PodSpec) -> Iterator[Fault]:
    taken = set()
    for index, claim in enumerate(spec.resource_claims):
        path = f"spec.resourceClaims[{index}]"
        faults = (
            [duplicate(f"{path}.name", claim.name)]
            if claim.name in taken
            else _name_faults(claim.name, f"{path}.name")
        )
        yield from faults
        if not faults:
            taken.add(claim.name)
        if bool(claim.resource_claim_name) == bool(claim.resource_claim_template_name):
            yield _claim_source_fault(claim, path)


def _claim_source_fault(claim: PodClaim, path: str) -> Fault:
    value = {
        "Name": claim.name,
        "ResourceClaimName": claim.resource_claim_name or None,
        "ResourceClaimTemplateName": claim.resource_claim_template_name or None,
    }
    detail = (
        "at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified"
        if claim.resource_claim_name
        else "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`"
    )
    return invalid_value(path, value, detail)


def _name_faults(name: str, path: str) -> list[Fault]:
    if not name:
        return [required(path)]
    return [invalid_value(path, name, complaint) for complaint in names.label_complaints(name)]


def container_faults(container: Container, path: str, spec: PodSpec, release: Release) -> Iterator[Fault]:
    if container.ports:
        yield from _port_faults(container, path)
    yield from resource_faults(container.resources, f"{path}.resources", container.name)
    if container.resources.claims:
        yield from _claim_faults(container, f"{path}.resources.claims", spec)
    if container.resize_policy:
        yield from _resize_policy_faults(container, f"{path}.resizePolicy", spec.restart_policy, release)


def _port_faults(container: Container, path: str) -> Iterator[Fault]:
    for index, port in enumerate(container.ports):
        if not port.container_port:
            yield required(f"{path}.ports[{index}].containerPort")
        for field, number in (("containerPort", port.container_port), ("hostPort", port.host_port)):
            if not 0 <= number <= 65535:
                detail = "must be between 1 and 65535, inclusive"
                yield invalid_value(f"{path}.ports[{index}].{field}", number, detail)
        if port.protocol not in _PROTOCOLS:
            yield unsupported(f"{path}.ports[{index}].protocol", port.protocol, _PROTOCOLS)


def _host_port_clashes(containers: tuple[Container, ...], field: str) -> Iterator[Fault]:
    """Init containers run one at a time, so each is checked alone, and then reported as number 0."""
    taken = set()
    for position, container in enumerate(containers):
        for index, port in enumerate(container.ports):
            address = f"{port.protocol}/{port.host_ip}/{port.host_port}"
            if port.host_port and address in taken:
                yield duplicate(f"spec.{field}[{position}].ports[{index}].hostPort", address)
            taken.add(address)


def _host_network_faults(spec: PodSpec) -> Iterator[Fault]:
    for position, container in enumerate(spec.containers):
        for index, port in enumerate(container.ports):
            if port.host_port != port.container_port:
                path = f"spec.containers[{position}].ports[{index}].hostPort"
                yield invalid_value(
                    path, port.host_port, "must match `containerPort` when `hostNetwork` is true"
                )


def _claim_faults(container: Container, path: str, spec: PodSpec) -> Iterator[Fault]:
    declared = sorted({claim.name for claim in spec.resource_claims if claim.name})
    known = f": {', '.join(declared)}" if declared else " which is empty"
    used: list[tuple[str, str]] = []
    for index, use in enumerate(container.resources.claims):
        place = f"{path}[{index}]"
        if not use.name:
            yield required(place)
            continue
        if (use.name, "") in used or (not use.request and any(name == use.name for name, _ in used)):
            yield duplicate(place, use.name)
        elif (use.name, use.request) in used:
            yield duplicate(place, f"{use.name}/{use.request}")
        used.append((use.name, use.request))
        if use.name not in declared:
            detail = f"must be one of the names in pod.spec.resourceClaims{known}"
            yield fault(f"{place}: Not found: {quoted(use.name)}: {detail}")


def _resize_policy_faults(
    container: Container, path: str, restart_policy: str, release: Release
) -> Iterator[Fault]:
    seen = set()
    for index, policy in enumerate(container.resize_policy):
        if policy.resource_name in seen:
            yield duplicate(f"{path}[{index}]", policy.resource_name)
        seen.add(policy.resource_name)
        for value, choices in ((policy.resource_name, RESIZABLE), (policy.restart_policy, _RESIZE_POLICIES)):
            if value not in choices:
                yield unsupported(path, value, choices) if value else required(path)
        if restart_policy == "Never" and policy.restart_policy != "NotRequired":
            whose = "pod " if release.has(Behaviour.API_ERROR_SAYS_POD_RESTART_POLICY) else ""
            detail = f"must be 'NotRequired' when {whose}`restartPolicy` is 'Never'"
            yield invalid_value(path, policy.restart_policy, detail)


def init_policy_faults(container: Container, path: str, release: Release) -> Iterator[Fault]:
    if release.has(Behaviour.API_REFUSES_INIT_RESTART_POLICY) and not container.is_sidecar:
        for index, policy in enumerate(container.resize_policy):
            if policy.restart_policy == "RestartContainer":
                yield invalid_value(
                    f"{path}.resizePolicy[{index}].restartPolicy",
                    policy.restart_policy,
                    "must not be set to 'RestartContainer' for non-sidecar initContainers",
                )
