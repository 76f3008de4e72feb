"""The API server's decision on a new pod or a resize, step by step in its order."""

import copy
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.forkable import ForkableDict
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod, PodSpec, PodStatus, Resources
from kubeallot.api.release import Gate, Release
from kubeallot.api.store import ObjectStore
from kubeallot.apiserver import classes, defaults, subresource
from kubeallot.apiserver.assumptions import Assumptions
from kubeallot.apiserver.decoding import apply_patch, decode_manifest
from kubeallot.apiserver.limit_range import LimitRange, range_faults, with_range_defaults
from kubeallot.apiserver.node_checks import NodeChecks
from kubeallot.apiserver.quota import Quotas, QuotaUse
from kubeallot.apiserver.refusals import Cause, Fault, fault, forbidden_pod, invalid_pod, refusal
from kubeallot.apiserver.resize_validation import resize_faults
from kubeallot.apiserver.validation import metadata_faults, spec_faults

__all__ = ["Cause", "PodRules"]

_NO_SUBRESOURCE = refusal(
    "NotFound", [fault("the server could not find the requested resource", Cause.GATE_OFF)]
)


class PodRules:
    """Answers as an API server of `release` would. It stores no pods; only `charge` changes later answers."""

    def __init__(
        self,
        release: Release,
        nodes: Mapping[str, Node] = MappingProxyType({}),
        objects: ObjectStore | None = None,
        *,
        trust_node_versions: bool = False,
        quota_use: QuotaUse | None = None,
    ) -> None:
        """With `trust_node_versions` a node runs the release that it states; without, `release`.

        Rules that are given the same `quota_use` see each other's charges.
        """
        self.release = release
        # What the answers so far had to assume.
        self.assumptions = Assumptions()
        self._node_checks = NodeChecks(nodes, release, trust_node_versions)
        self._objects = objects or ObjectStore()
        self._quota_use = ForkableDict() if quota_use is None else quota_use
        self.quotas = Quotas(self._objects, release, self.assumptions, self._quota_use)

    def copy(self) -> "PodRules":
        """Return rules whose later charges and assumptions are their own."""
        twin = copy.copy(self)
        twin.assumptions, twin._quota_use = Assumptions(self.assumptions), self._quota_use.fork()
        twin.quotas = Quotas(self._objects, self.release, twin.assumptions, twin._quota_use)
        return twin

    def charge(self, old: Pod | None, new: Pod | None) -> None:
        """Book a pod's creation, change or deletion against its quotas. A change of status counts too."""
        self.quotas.charge(old, new)

    def defaulted(self, pod: Pod) -> Pod:
        """The pod with the defaults that depend on nothing but itself."""
        spec = defaults.on_decoding(pod.spec, self.release)
        return replace(pod, spec=defaults.before_validation(spec, self.release))

    def create(self, manifest: object) -> Pod | Refusal:
        """The pod as it would be stored, from plain JSON or a Pod, without UID, node and timestamps."""
        asked = manifest if isinstance(manifest, Pod) else decode_manifest(manifest)
        if isinstance(asked, Refusal):
            return asked
        spec = self._completed(asked)
        if isinstance(spec, Fault):
            return forbidden_pod(asked, [spec])
        status = PodStatus("Pending", qos_class=defaults.earned_class(spec, self.release))
        pod = Pod(replace(asked.metadata, generation=1), spec, status)
        if faults := [*metadata_faults(pod.metadata), *spec_faults(spec, self.release)]:
            return invalid_pod(pod, faults)
        faults = (
            self._range_faults(pod)
            or classes.overhead_faults(spec, self._objects)
            or self.quotas.faults(None, pod)
        )
        # Reading a pod back defaults it again, and by now its containers may ask for more.
        return forbidden_pod(pod, faults) if faults else self.defaulted(pod)

    def patch_resize(self, pod: Pod, patch: object, *, respell: bool = False) -> Pod | Refusal:
        """A dict is a strategic merge patch on `pods/resize`, a list a JSON patch.

        When no amount changes, `pod` itself comes back. The API server still stores a new notation, which
        shows in later messages; with `respell`, so does this, under the same generation.
        """
        if not self.release.enabled(Gate.IN_PLACE_RESIZE):
            return _NO_SUBRESOURCE
        patched = apply_patch(pod, patch, self.assumptions)
        if isinstance(patched, Refusal):
            return patched
        spec = subresource.narrowed(pod.spec, defaults.on_decoding(patched.spec, self.release), self.release)
        answer = self._update(pod, spec)
        # A spec that equals the old one only thanks to later defaults is not what gets stored.
        return replace(pod, spec=spec) if respell and answer is pod and spec == pod.spec else answer

    def resize(
        self, pod: Pod, containers: Mapping[str, Resources], pod_level: Resources | None = None
    ) -> Pod | Refusal:
        """As a patch that sets these requests and limits. An unknown container is an InputError."""
        if not self.release.enabled(Gate.IN_PLACE_RESIZE):
            return _NO_SUBRESOURCE
        spec = subresource.with_sizes(pod.spec, containers)
        if pod_level is not None or spec.resources is not None:
            asked = subresource.with_pod_size(spec, pod_level) if pod_level else spec
            spec = subresource.narrowed(pod.spec, defaults.on_decoding(asked, self.release), self.release)
        return self._update(pod, spec)

    def _completed(self, pod: Pod) -> PodSpec | Fault:
        """A new pod's spec after defaulting and the admission plugins that add to it."""
        spec = self._with_range_defaults(pod, defaults.on_decoding(pod.spec, self.release))
        ranked = classes.with_priority(spec, self._objects, self.assumptions)
        if isinstance(ranked, Fault):
            return ranked
        placed = classes.with_runtime(
            defaults.with_default_tolerations(ranked), self._objects, self.assumptions
        )
        if isinstance(placed, Fault):
            return placed
        merged = defaults.with_label_keys_merged(placed, pod.metadata.labels)
        return defaults.before_validation(merged, self.release)

    def _update(self, old: Pod, spec: PodSpec) -> Pod | Refusal:
        if ranges := self._ranges_for(old):
            spec = self._with_range_defaults(old, spec)
        if old.spec.resources is not None or spec.resources is not None:
            spec = defaults.before_validation(spec, self.release, old.spec)
        if faults := resize_faults(old, spec, self.release):
            return invalid_pod(old, faults)
        if changes := spec != old.spec:
            new = Pod(replace(old.metadata, generation=old.metadata.generation + 1), spec, old.status)
        else:
            new = old
        faults = self._range_faults(new) if ranges else []
        if changes and not faults:
            faults = self._node_checks.faults(old, spec, self.assumptions)
        faults = faults or self.quotas.faults(old, new)
        return forbidden_pod(old, faults) if faults else new

    def _ranges_for(self, pod: Pod) -> Sequence[LimitRange]:
        """A pod that is being deleted is exempt."""
        return [] if pod.metadata.deletion_timestamp else self._objects.of(LimitRange, pod.namespace)

    def _with_range_defaults(self, pod: Pod, spec: PodSpec) -> PodSpec:
        ranges = self._ranges_for(pod)
        if not ranges:
            return spec
        filled = _with_defaults_of(ranges, spec)
        if len(ranges) > 1 and filled != _with_defaults_of(ranges[::-1], spec):
            self.assumptions.note(
                f"The LimitRanges of namespace {pod.namespace} give different defaults, and the API server "
                "takes them in no fixed order; here the first by name wins."
            )
        return filled

    def _range_faults(self, pod: Pod) -> list[Fault]:
        for limit_range in self._ranges_for(pod):
            if faults := range_faults(pod.spec, limit_range):
                return faults
        return []


def _with_defaults_of(ranges: Sequence[LimitRange], spec: PodSpec) -> PodSpec:
    for limit_range in ranges:
        spec = with_range_defaults(spec, limit_range.defaults)
    return spec
