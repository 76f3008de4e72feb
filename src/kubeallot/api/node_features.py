"""The features that a node must declare in its status before a pod may be placed or resized on it."""

from kubeallot.api.pod import CPU, Pod, PodSpec
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.requests import GUARANTEED, qos_class


def features_to_schedule(spec: PodSpec, release: Release) -> tuple[str, ...]:
    needed = []
    rules = (rule for container in spec.all_containers for rule in container.restart_policy_rules)
    if any(rule.action == "RestartAllContainers" for rule in rules):
        needed.append("RestartAllContainersOnContainerExits")
    if (
        spec.host_network
        and not spec.host_users
        and release.has(Behaviour.SCHEDULER_NEEDS_HOST_NETWORK_FEATURE)
    ):
        needed.append("UserNamespacesHostNetworkSupport")
    return tuple(needed)


def features_to_resize(old: Pod, new: PodSpec, release: Release) -> list[str]:
    """Return them in alphabetical order, as the API server's message lists them."""
    needed = []
    if release.has(Behaviour.API_NEEDS_GUARANTEED_RESIZE_FEATURE) and qos_class(old) == GUARANTEED:
        pairs = zip(old.spec.containers, new.containers, strict=True)
        if any(was.resources.requests.get(CPU) != now.resources.requests.get(CPU) for was, now in pairs):
            needed.append("GuaranteedQoSPodCPUResize")
    if old.spec.resources != new.resources:
        needed.append(Gate.RESIZE_POD_LEVEL)
    for was, now in zip(old.spec.init_containers, new.init_containers, strict=True):
        if not was.is_sidecar and was.resources != now.resources:
            return [*needed, Gate.RESIZE_INIT_CONTAINERS]
    return needed
