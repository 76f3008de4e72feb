"""Extended resources that DRA serves: the scheduler makes a claim for a request of `example.com/gpu: 1`.

A DeviceClass serves the resource in its `extendedResourceName`, and also one that is named after the class.
On a node whose device plugin offers the resource, the plugin serves it instead.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from kubeallot.api.meta import parse_time
from kubeallot.api.node import Node
from kubeallot.api.pod import DEVICE_CLASS_PREFIX, PodSpec, RequestMapping
from kubeallot.api.release import Behaviour, Release

if TYPE_CHECKING:
    from kubeallot.dra.objects import DeviceClass, Request

# The annotation on a claim that the scheduler has made for a pod's extended resources.
CLAIM_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"


def classes_by_resource(classes: Iterable[DeviceClass]) -> dict[str, str]:
    """Of several classes that name one resource, the newest wins, and then the first by name."""
    served: dict[str, str] = {}
    for each in sorted(classes, key=lambda each: (-parse_time(each.metadata.creation_timestamp), each.name)):
        served[DEVICE_CLASS_PREFIX + each.name] = each.name
        if each.spec.extended_resource_name:
            served.setdefault(each.spec.extended_resource_name, each.name)
    return served


def is_left_to_dra(resource: str, node: Node, release: Release) -> bool:
    """Say whether the node's device plugins leave a resource to the DeviceClass that serves it."""
    allocatable = node.status.allocatable.get(resource)
    if allocatable is None:
        return True
    return not allocatable and release.has(Behaviour.DRA_SERVES_RESOURCE_LISTED_AS_ZERO)


class _Need(NamedTuple):
    """What one container requests of one resource."""

    position: int
    container: str
    request_name: str
    amount: int
    # False for an init container that is not a sidecar.
    keeps_running: bool


def claim_requests(
    spec: PodSpec, classes: Mapping[str, str]
) -> tuple[tuple[Request, ...], tuple[RequestMapping, ...]]:
    """Return the requests of the pod's claim for these resources, and which container uses which."""
    # The scheduler loads this module for every pod, but few pods need DRA's types.
    from kubeallot.dra.objects import ExactRequest, Request

    requests: list[Request] = []
    mappings: list[RequestMapping] = []
    for resource, class_name in sorted(classes.items()):
        counts, uses = _requests_for(_needs(spec, resource))
        requests += (
            Request(name, ExactRequest(device_class_name=class_name, count=count)) for name, count in counts
        )
        mappings += (RequestMapping(container, resource, request) for container, request in uses)
    return tuple(sorted(requests, key=lambda each: each.name)), tuple(mappings)


def _needs(spec: PodSpec, resource: str) -> list[_Need]:
    needs = []
    for position, container in enumerate((*spec.init_containers, *spec.containers)):
        requested = container.resources.requests
        if amount := requested.get(resource):
            name = f"container-{position}-request-{sorted(requested).index(resource)}"
            keeps_running = container.is_sidecar or position >= len(spec.init_containers)
            needs.append(_Need(position, container.name, name, amount.value, keeps_running))
    return needs


def _requests_for(needs: list[_Need]) -> tuple[list[tuple[str, int]], list[tuple[str, str]]]:
    """Return each request's name with its count, and each container's name with the requests that it uses.

    An init container borrows the devices of the containers that start after it. Init containers run one at
    a time, so those that need more than that share one further request.
    """
    lasting = [each for each in needs if each.keeps_running]
    counts = [(each.request_name, each.amount) for each in lasting]
    uses = [(each.container, each.request_name) for each in lasting]
    short = []
    for need in (each for each in needs if not each.keeps_running):
        missing = need.amount
        for later in lasting:
            if later.position > need.position and missing > 0:
                uses.append((need.container, later.request_name))
                missing -= later.amount
        if missing > 0:
            short.append(need._replace(amount=missing))
    if short:
        largest = max(short, key=lambda each: each.amount)
        counts.append((largest.request_name, largest.amount))
        uses += ((each.container, largest.request_name) for each in short)
    return counts, uses
