"""The API server's decision on a new pod or a resize."""

from collections.abc import Mapping

from msgspec.structs import replace

from kubeallot.api.codec import from_plain, to_plain
from kubeallot.api.errors import InputError, Refusal, not_found
from kubeallot.api.node import Node
from kubeallot.api.pod import NO_RESOURCES, Container, Pod, PodSpec, PodStatus, Resources
from kubeallot.api.quantity import QuantityError
from kubeallot.api.release import Release
from kubeallot.api.requests import compute_qos, qos_class
from kubeallot.cluster.apiserver import defaults, resize_validation, validation
from kubeallot.cluster.apiserver.refusals import Cause as Cause
from kubeallot.cluster.apiserver.refusals import bad_request, invalid_pod
from kubeallot.cluster.apiserver.strategic_patch import strategic_merge
from kubeallot.cluster.snapshot import Document


class PodRules:
    def __init__(
        self, release: Release, nodes: Mapping[str, Node] = {}, documents: Mapping[str, list[Document]] = {}
    ) -> None:
        self.release = release
        self.assumptions: list[str] = []

    def copy(self) -> "PodRules":
        return PodRules(self.release)

    def charge(self, old: Pod | None, new: Pod | None) -> None:
        """Book a change against the namespace's quotas."""

    def defaulted(self, pod: Pod) -> Pod:
        return replace(pod, spec=defaults.default_spec(pod.spec, self.release))

    def create(self, manifest: object) -> Pod | Refusal:
        try:
            pod = manifest if isinstance(manifest, Pod) else from_plain(manifest, Pod)
        except InputError as error:
            return bad_request(
                f'Pod in version "v1" cannot be handled as a Pod: {_problem(error)}', Cause.BAD_MANIFEST
            )
        spec = defaults.with_default_tolerations(defaults.default_spec(pod.spec, self.release))
        if faults := [*validation.metadata_faults(pod.metadata), *validation.spec_faults(spec, self.release)]:
            return invalid_pod(pod, faults)
        return Pod(
            replace(pod.metadata, generation=1), spec, PodStatus("Pending", qos_class=compute_qos(spec))
        )

    def patch_resize(self, pod: Pod, patch: object) -> Pod | Refusal:
        if not isinstance(patch, dict):
            return bad_request("a patch must be an object", Cause.BAD_PATCH)
        try:
            spec = self.defaulted(from_plain(strategic_merge(to_plain(pod), patch), Pod)).spec
        except InputError as error:
            return bad_request(f' "" is invalid: patch: {_problem(error)}', Cause.BAD_PATCH)
        if not any(resize_validation.container_list_faults(pod.spec, spec)):
            asked = {each.name: each for each in spec.all_containers}
            spec = defaults.with_containers(
                pod.spec,
                lambda each: replace(
                    each, resources=asked[each.name].resources, resize_policy=asked[each.name].resize_policy
                ),
            )
        return self._update(pod, spec)

    def resize(
        self, pod: Pod, containers: Mapping[str, Resources], pod_level: Resources | None = None
    ) -> Pod | Refusal:
        def resized(container: Container) -> Container:
            asked, had = containers.get(container.name, NO_RESOURCES), container.resources
            merged = Resources(had.limits | asked.limits, had.requests | asked.requests, had.claims)
            return replace(container, resources=defaults.default_resources(merged))

        known = [each.name for each in pod.spec.all_containers]
        for name in containers.keys() - known:
            raise not_found("container", name, known)
        return self._update(pod, defaults.with_containers(pod.spec, resized))

    def _update(self, pod: Pod, spec: PodSpec) -> Pod | Refusal:
        if alone := resize_validation.unresizable_fault(pod, spec, self.release):
            return invalid_pod(pod, [alone])
        added = {each.name for each in spec.all_containers} - {each.name for each in pod.spec.all_containers}
        faults = [
            *validation.spec_faults(spec, self.release, added),
            *resize_validation.pod_faults(pod, spec, qos_class(pod)),
        ]
        faults += list(
            resize_validation.container_list_faults(pod.spec, spec)
        ) or resize_validation.change_faults(pod.spec, spec, self.release)
        if faults:
            return invalid_pod(pod, faults)
        if spec == pod.spec:
            return pod
        return Pod(replace(pod.metadata, generation=pod.metadata.generation + 1), spec, pod.status)


def _problem(error: InputError) -> str:
    return error.api_message if isinstance(error, QuantityError) else str(error)
