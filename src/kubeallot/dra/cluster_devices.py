"""A cluster's devices and claims, and the scheduler's verdict on a pod's claims for one node."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from types import MappingProxyType
from typing import Protocol, Self

from msgspec.structs import replace

from kubeallot.api.documents import Document
from kubeallot.api.meta import Metadata, OwnerReference
from kubeallot.api.node import Node
from kubeallot.api.pod import ExtendedResourceClaimStatus, Pod, PodClaim
from kubeallot.api.release import Gate, Release
from kubeallot.dra import caveats
from kubeallot.dra.allocator import BUDGET, allocate, allocations
from kubeallot.dra.device_fit import DeviceFit
from kubeallot.dra.extended_resources import CLAIM_ANNOTATION, claim_requests, is_left_to_dra
from kubeallot.dra.failure import Failure, FailureCause
from kubeallot.dra.objects import (
    MOST_CONSUMERS_PER_CLAIM,
    Allocation,
    ClaimSpec,
    ClaimStatus,
    Consumer,
    DeviceClaim,
    DeviceClass,
    ResourceClaim,
)
from kubeallot.dra.problem import Problem
from kubeallot.dra.store import DeviceStore


class ClaimAdmission(Protocol):
    """The API server's say in whether a claim may be created. `pod` is the one that the claim is made for."""

    def refusal(
        self, claims: Iterable[ResourceClaim], pod: Pod | None, classes: Mapping[str, DeviceClass]
    ) -> str:
        """Return the message for the first of these claims that cannot be created, or nothing."""

    def charge(
        self, claim: ResourceClaim, pod: Pod | None, classes: Mapping[str, DeviceClass], *, adds: bool
    ) -> None:
        """Count a claim's creation or deletion."""


class ClusterDevices(DeviceStore):
    """The DRA objects, and what the scheduler and the ResourceClaim controller do with them."""

    def __init__(
        self,
        release: Release,
        documents: Mapping[str, list[Document]] = MappingProxyType({}),
        budget: int = BUDGET,
    ) -> None:
        super().__init__(release, documents)
        self._budget = budget
        # The owner sets this, also on each fork. Without it every claim can be created.
        self.admission: ClaimAdmission | None = None

    def fork(self) -> Self:
        twin = super().fork()
        twin.admission = None
        return twin

    def extended_resources_of(self, pod: Pod) -> dict[str, str]:
        """Return the pod's extended resources that a DeviceClass serves, each with the name of its class."""
        served = self.inventory.extended_resources
        return {name: served[name] for name in pod.spec.extended_resources if name in served}

    def extended_resource_counts(self, resource: str, node: Node) -> tuple[int, int]:
        """Return how many devices serve the resource on this node, and how many of those are allocated."""
        class_name = self.inventory.extended_resources.get(resource)
        if class_name is None or not is_left_to_dra(resource, node, self.release):
            return 0, 0
        devices, holdings = self.inventory.devices_of_class(class_name, node), self.tracker.snapshot()
        return len(devices), sum(bool(holdings.holders(each.id)) for each in devices)

    def fit(self, pod: Pod, node: Node, *, is_scheduled: bool = True) -> DeviceFit:
        """Return the devices that the pod would get on this node, or why it gets none.

        Only the scheduler makes a claim for extended resources, so a pod that skips it gets no such claim.
        """
        requested = self.extended_resources_of(pod) if is_scheduled else {}
        classes = {name: each for name, each in requested.items() if is_left_to_dra(name, node, self.release)}
        if not (pod.spec.resource_claims or classes):
            return DeviceFit()
        if not self.release.enabled(Gate.DRA):
            return DeviceFit(warnings=(f"The gate {Gate.DRA} is off, so the pod runs without its claims.",))
        claims = self.claims_of(pod)
        if isinstance(claims, Failure):
            return DeviceFit(failure=claims, warnings=tuple(self.gate_warnings()))
        fit = self._allocate_with(classes, pod, claims, node) if classes else self._allocate(claims, node)
        if fit.failure is None and (failure := _allocated_elsewhere(claims, node)):
            fit = DeviceFit(fit.claims, failure=failure)
        return replace(fit, warnings=(*fit.warnings, *self.gate_warnings(), *self.manifest_warnings))

    def _allocate_with(
        self, classes: Mapping[str, str], pod: Pod, claims: tuple[ResourceClaim, ...], node: Node
    ) -> DeviceFit:
        """Allocate the pod's own claims together with one for these extended resources."""
        requests, mappings = claim_requests(pod.spec, classes)
        spec = ClaimSpec(DeviceClaim(requests))
        extended = self._new_claim(pod, "extended-resources", spec, **{CLAIM_ANNOTATION: "true"})
        fit = self._allocate((*claims, extended), node)
        if fit.failure is None and (refusal := self.refusal_to_create((*claims, extended), pod)):
            # The real scheduler learns this only when it has chosen the node, and then tries again in vain.
            message = f"create claim for extended resources: {refusal}"
            detail = f"The claim for the pod's extended resources cannot be created: {refusal}"
            return DeviceFit(fit.claims, failure=Failure(FailureCause.QUOTA, message, detail))
        return replace(fit, extended=ExtendedResourceClaimStatus(extended.name, mappings))

    def _allocate(self, entries: tuple[ResourceClaim, ...], node: Node) -> DeviceFit:
        """Run the allocator. A claim that the pod names twice is allocated twice, and keeps the first."""
        pending = [claim for claim in entries if claim.status.allocation is None]
        claims = tuple({claim.name: claim for claim in entries}.values())
        if not pending:
            return DeviceFit(claims)
        problem = Problem(pending, node, self.inventory, self.tracker.snapshot())
        outcome = allocate(problem, self._budget)
        notes = tuple(caveats.warnings(problem, outcome)), tuple(caveats.assumptions(problem, outcome))
        if isinstance(outcome.result, Failure):
            return DeviceFit(claims, {}, outcome.result, problem, *notes)
        decided: dict[str, Allocation] = {}
        for claim, allocation in zip(pending, allocations(problem, outcome.result), strict=True):
            decided.setdefault(claim.full_name, allocation)
        return DeviceFit(claims, decided, None, problem, *notes)

    def hold(self, pod: Pod, fit: DeviceFit) -> bool:
        """Give the pod what `fit` decided, so that later pods see it.

        False, with nothing changed, for a refusal, or if another hold has overtaken it: then fit again.
        """
        decided = [
            (claim, fit.decided[claim.full_name]) for claim in fit.claims if claim.full_name in fit.decided
        ]
        if fit.failure or (fit.problem and not self.tracker.assume(decided, fit.problem.holdings)):
            return False
        consumer = Consumer(pod.name, pod.uid)
        for claim in fit.claims:
            if claim.full_name not in self.claims:
                self.charge(claim, pod, adds=True)
            stored = self.claims.get(claim.full_name, claim)
            consumers = tuple(dict.fromkeys((*stored.status.reserved_for, consumer)))
            allocation = fit.decided.get(claim.full_name, claim.status.allocation)
            self.put(replace(stored, status=ClaimStatus(allocation, consumers)))
        return True

    def release_pod(self, pod: Pod) -> None:
        """Release a deleted pod's claims. A claim with no other consumer is deallocated, or deleted if the
        pod owns it.

        Consumers are matched by name, since objects written by hand leave out UIDs.
        """
        for key in self._reserved_for.get(f"{pod.namespace}/{pod.name}", ()):
            claim = self.claims[key]
            consumers = claim.status.reserved_for
            if others := tuple(each for each in consumers if each.name != pod.name):
                self.put(replace(claim, status=replace(claim.status, reserved_for=others)))
            elif _is_owned_by(claim, pod):
                self.remove("ResourceClaim", claim.name, pod.namespace)
                self.charge(claim, pod, adds=False)
            else:
                self.put(replace(claim, status=ClaimStatus()))

    def claims_of(self, pod: Pod) -> tuple[ResourceClaim, ...] | Failure:
        """Return the pod's claims, or the failure that stops the scheduler before it looks at any node."""
        claims = []
        for entry in pod.spec.resource_claims:
            claim = self._claim_for(pod, entry)
            if isinstance(claim, Failure):
                return claim
            if claim is not None:
                claims.append(claim)
        for claim in claims:
            if problem := next(self._obstacles(pod, claim), None):
                return Failure(FailureCause.UNRESOLVED, problem)
        if refusal := self.refusal_to_create(claims, pod):
            # The real scheduler waits in silence, and the ResourceClaim controller reports the refusal.
            message = f"{_not_created(pod)}: {refusal}"
            return Failure(FailureCause.QUOTA, message, f"The claim cannot be created: {refusal}")
        return tuple(claims)

    def refusal_to_create(self, claims: Iterable[ResourceClaim], pod: Pod | None) -> str:
        """Return the API server's refusal of those claims that do not exist yet, or nothing."""
        new = [claim for claim in claims if claim.full_name not in self.claims] if self.admission else []
        return self.admission.refusal(new, pod, self.inventory.classes) if self.admission and new else ""

    def charge(self, claim: ResourceClaim, pod: Pod | None, *, adds: bool) -> None:
        """Count a claim's creation or deletion against its quotas."""
        if self.admission:
            self.admission.charge(claim, pod, self.inventory.classes, adds=adds)

    def _claim_for(self, pod: Pod, entry: PodClaim) -> ResourceClaim | Failure | None:
        """Return the claim of one entry of the pod, or None if the pod's status says that none was needed."""
        made = next((each for each in pod.status.resource_claim_statuses if each.name == entry.name), None)
        if made is not None and not made.resource_claim_name:
            return None
        name = entry.resource_claim_name or (made.resource_claim_name if made else "")
        claim: ResourceClaim | None = self.claims.get(f"{pod.namespace}/{name}")
        if claim:
            if claim.metadata.deletion_timestamp:
                return Failure(FailureCause.UNRESOLVED, f'resourceclaim "{name}" is being deleted')
            return claim
        if template := self.templates.get(f"{pod.namespace}/{entry.resource_claim_template_name}"):
            return self._new_claim(pod, entry.name, template.spec.spec)
        if name:
            return Failure(FailureCause.UNRESOLVED, f'could not find ResourceClaim "{pod.namespace}/{name}"')
        missing = f"There is no ResourceClaimTemplate {pod.namespace}/{entry.resource_claim_template_name}."
        return Failure(FailureCause.UNRESOLVED, _not_created(pod), missing)

    def _new_claim(self, pod: Pod, suffix: str, spec: ClaimSpec, **annotations: str) -> ResourceClaim:
        """Make a claim that the pod owns. Each call may be for another replica, so the name is a new one."""
        stem = f"{pod.name or pod.metadata.generate_name.rstrip('-')}-{suffix}"
        names = chain([stem], (f"{stem}-{number}" for number in count(len(self.claims) + 1)))
        name = next(name for name in names if f"{pod.namespace}/{name}" not in self.claims)
        owner = OwnerReference("Pod", pod.name, pod.uid, controller=True)
        metadata = Metadata(name, namespace=pod.namespace, annotations=annotations, owner_references=(owner,))
        return ResourceClaim(metadata, spec)

    def _obstacles(self, pod: Pod, claim: ResourceClaim) -> Iterator[str]:
        consumers = claim.status.reserved_for
        if len(consumers) >= MOST_CONSUMERS_PER_CLAIM and Consumer(pod.name, pod.uid) not in consumers:
            yield "resourceclaim in use"
        for request in claim.spec.devices.requests if claim.status.allocation is None else ():
            place = f"resource claim {claim.full_name}, request {request.name}"
            if not request.alternatives:
                yield f"{place}: unknown request type"
            if request.exactly is None and not self.release.enabled(Gate.DRA_PRIORITIZED_LIST):
                yield f"{place}: has subrequests, but the DRAPrioritizedList feature is disabled"
            for name, exact in request.alternatives:
                if exact.device_class_name not in self.inventory.classes:
                    yield f"request {name}: device class {exact.device_class_name} does not exist"


def _allocated_elsewhere(claims: tuple[ResourceClaim, ...], node: Node) -> Failure | None:
    for claim in claims:
        allocation = claim.status.allocation
        if allocation is not None and not allocation.reaches(node):
            devices = ", ".join(str(result.device_id) for result in allocation.devices.results)
            consumers = ", ".join(consumer.name for consumer in claim.status.reserved_for)
            detail = f"The claim {claim.full_name} already has {devices}, which {node.name} cannot use. " + (
                f"It keeps them for {consumers}."
                if consumers
                else "No pod uses it, so the scheduler may release them."
            )
            return Failure(
                FailureCause.ALLOCATED_ELSEWHERE, "resourceclaim not available on the node", detail
            )
    return None


def _not_created(pod: Pod) -> str:
    return f'pod "{pod.full_name}": ResourceClaim not created yet'


def _is_owned_by(claim: ResourceClaim, pod: Pod) -> bool:
    owner = claim.metadata.controller
    return owner is not None and (owner.kind, owner.name) == ("Pod", pod.name)
