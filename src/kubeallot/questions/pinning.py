"""Why a container that looks as if it wanted exclusive CPUs stays on the shared ones."""

from collections.abc import Iterator
from typing import NamedTuple

from kubeallot.answers.words import listing, resource_name
from kubeallot.api.pod import CPU, RESIZABLE, Container, Pod
from kubeallot.api.release import Release
from kubeallot.api.requests import GUARANTEED, qos_class
from kubeallot.topology.pinning import may_be_pinned, uses_pod_level_resources, whole_cpus


class SharedCpus(NamedTuple):
    # NotGuaranteed, PodLevelResources or FractionalCPU.
    cause: str
    explanation: str


def asking_for_whole_cpus(pod: Pod) -> list[str]:
    """Return the containers whose CPU request is a whole number and equals their limit."""
    return [
        each.name
        for each in pod.spec.lasting_containers
        if whole_cpus(each) and each.resources.requests[CPU] == each.resources.limits.get(CPU)
    ]


def lost_exclusive_cpus(pod: Pod, release: Release) -> SharedCpus | None:
    """Explain why even the static CPU manager policy gives nothing to containers that ask for whole CPUs."""
    hopeful = asking_for_whole_cpus(pod)
    if not hopeful or may_be_pinned(pod, release):
        return None
    loss = f"{listing(hopeful)} {'gets' if len(hopeful) == 1 else 'get'} no exclusive CPUs"
    if uses_pod_level_resources(pod, release):
        return SharedCpus(
            "PodLevelResources",
            "The pod sets pod-level resources, which the static CPU manager policy does not support, so "
            f"{loss}.",
        )
    flaws = {each.name: found for each in pod.spec.all_containers if (found := list(_flaws(each)))}
    if not flaws:
        return SharedCpus("NotGuaranteed", f"The pod was created as {qos_class(pod)}, so {loss}.")
    details = " ".join(f"In {name}, {listing(found)}." for name, found in flaws.items())
    return SharedCpus(
        "NotGuaranteed",
        f"Container{'s' * (len(flaws) > 1)} {listing(flaws)} make{'s' * (len(flaws) == 1)} the pod "
        f"{qos_class(pod)}, so {loss}. {details} Only a {GUARANTEED} pod gets them: every container, init "
        "containers included, must have CPU and memory limits that equal its requests.",
    )


def _flaws(container: Container) -> Iterator[str]:
    for resource in RESIZABLE:
        request, limit = container.resources.requests.get(resource), container.resources.limits.get(resource)
        if limit is None or not limit.milli:
            yield f"there is no {resource_name(resource)} limit"
        elif request is not None and request != limit:
            yield f"the {resource_name(resource)} request is {request} and its limit is {limit}"


def fractional_cpus(pod: Pod, release: Release) -> SharedCpus | None:
    """Explain a Guaranteed pod that asks for more than one CPU, but for no whole number in any container."""
    if not may_be_pinned(pod, release) or asking_for_whole_cpus(pod):
        return None
    requests = {each.name: each.resources.requests.get(CPU) for each in pod.spec.lasting_containers}
    large = [f"{name} asks for {cpu}" for name, cpu in requests.items() if cpu and cpu.milli > 1000]
    text = f"The pod is Guaranteed, but {listing(large)}. Only a whole number of CPUs is made exclusive."
    return SharedCpus("FractionalCPU", text) if large else None
