"""Turns what a user asks for, in flags or as a patch, into a change for each pod."""

import json
from collections.abc import Mapping

import msgspec

from kubeallot.answers.sizes import LIMITS, POD_LEVEL, REQUESTS, Values, field_of, flattened, sizes_of
from kubeallot.answers.words import MEBIBYTE, listing, resource_name
from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError, not_found
from kubeallot.api.pod import CPU, MEMORY, Container, Pod
from kubeallot.api.quantity import Quantity
from kubeallot.api.requests import GUARANTEED, qos_class
from kubeallot.api.spelling import check_spelling
from kubeallot.kubelet.runtime import WHOLE_POD
from kubeallot.simulation.resizes import Patch, Sizes

DEFAULT_CONTAINER_ANNOTATION = "kubectl.kubernetes.io/default-container"

Amount = str | int | float | Quantity


class ResizeRequest(msgspec.Struct, frozen=True, kw_only=True):
    """Either amounts for one container, or a patch."""

    container: str | None = None
    # By requirement and resource.
    amounts: dict[tuple[str, str], Quantity] = {}
    patch: Patch | None = None
    memory_usage: Quantity | None = None

    @staticmethod
    def of(
        container: str | None,
        requests: Mapping[str, Amount | None],
        limits: Mapping[str, Amount | None],
        patch: object,
        memory_usage: Amount | None,
    ) -> "ResizeRequest":
        amounts = {
            (requirement, resource): parse_amount(resource, written)
            for requirement, given in ((REQUESTS, requests), (LIMITS, limits))
            for resource, written in given.items()
            if written is not None
        }
        if amounts and patch is not None:
            raise InputError("a patch and sizes exclude each other", hint="give one or the other")
        if not amounts and patch is None:
            hint = "give --cpu, --memory, --cpu-limit, --memory-limit or --patch"
            raise InputError("nothing to change", hint=hint)
        return ResizeRequest(
            container=container,
            amounts=amounts,
            patch=None if patch is None else _checked_patch(patch),
            memory_usage=None if memory_usage is None else parse_amount(MEMORY, memory_usage),
        )

    def change_for(self, pod: Pod) -> tuple[Sizes | Patch, list[str], list[str]]:
        """Return the change for this pod, with its warnings and its assumptions."""
        if self.patch:
            return self.patch, _tiny_memory_warnings(patch_values(self.patch)), []
        values, warnings, assumptions = self.values_for(pod)
        return sizes_of(values), warnings, assumptions

    def values_for(self, pod: Pod) -> tuple[Values, list[str], list[str]]:
        """Return the values that the amounts set in this pod, with the warnings and the assumptions."""
        container, assumptions = self._container(pod)
        values: Values = {}
        for (requirement, resource), amount in self.amounts.items():
            values[field_of(container.name, requirement, resource)] = amount
        warnings = _tiny_memory_warnings(values)
        if qos_class(pod) == GUARANTEED and (along := _limits_that_follow(container, values)):
            moved = listing([resource_name(field.resource) for field in along])
            warnings.insert(0, f"The pod is Guaranteed, so the {moved} limit moves with the request.")
            values |= along
        return values, warnings, assumptions

    def usage_for(self, pod: Pod) -> dict[str, int]:
        """The figure is for the container meant, or for each one that a patch names, or else the pod."""
        if self.memory_usage is None:
            return {}
        if self.patch and not self.container:
            named = {field.container for field in patch_values(self.patch) if field.resource == MEMORY}
            lasting = [each.name for each in pod.spec.lasting_containers]
            names = [name for name in lasting if name in named or not named]
            if named == {POD_LEVEL}:
                names = [WHOLE_POD, *(lasting if len(lasting) == 1 else ())]
        else:
            names = [self._container(pod)[0].name]
        return dict.fromkeys(names, self.memory_usage.value)

    def _container(self, pod: Pod) -> tuple[Container, list[str]]:
        """Without a name it is the one that kubectl would pick."""
        by_name = {}
        for each in pod.spec.all_containers:
            by_name[each.name] = each
        if self.container is not None:
            if self.container not in by_name:
                raise not_found("container", self.container, by_name).within(subject=f"Pod {pod.full_name}")
            return by_name[self.container], []
        if not pod.spec.containers:
            raise InputError("has no containers", subject=f"Pod {pod.full_name}", field="spec.containers")
        annotated = by_name.get(pod.metadata.annotations.get(DEFAULT_CONTAINER_ANNOTATION, ""))
        chosen = annotated or pod.spec.containers[0]
        if annotated or len(pod.spec.containers) == 1:
            return chosen, []
        names = listing(each.name for each in pod.spec.containers)
        return chosen, [f"Of the containers {names}, {chosen.name} is resized; use -c to choose another."]


def parse_amount(resource: str, written: Amount) -> Quantity:
    amount = Quantity.parse(written)
    text = str(written).strip()
    if amount.nano < 0:
        raise InputError(f'"{text}" is negative')
    if resource == MEMORY and text.endswith("m") and 0 < amount.value < MEBIBYTE:
        hint = f"m is a thousandth; did you mean {text[:-1]}Mi or {text[:-1]}M?"
        raise InputError(f'"{text}" of memory is {amount.milli / 1000:g} bytes', hint=hint)
    if resource == CPU and text.endswith(("i", "M", "G")):
        raise InputError(f'"{text}" is {amount.value} CPUs', hint="write CPU as 500m or 2")
    return amount


def _checked_patch(given: object) -> Patch:
    """The API server drops a misspelt field, so the answer would be that nothing changes."""
    body = parse_patch(given) if isinstance(given, str) else given
    try:
        check_spelling(body, Pod)
    except InputError as error:
        raise error.within(subject="the patch") from None
    return Patch(body)


def parse_patch(text: str) -> object:
    try:
        patch = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not JSON: {error}") from None
    if not isinstance(patch, dict | list):
        raise InputError("must be an object, or for a JSON patch a list")
    return patch


def patch_values(patch: Patch) -> Values:
    """The values that a plain strategic patch sets; none where it is anything else."""
    try:
        spec = from_plain(patch.body, Pod).spec
    except InputError:
        return {}
    return flattened(Sizes({each.name: each.resources for each in spec.all_containers}, spec.resources))


def _tiny_memory_warnings(values: Values) -> list[str]:
    warnings = []
    for field, size in values.items():
        if field.resource == MEMORY and 0 < size.value < MEBIBYTE:
            number = str(size).removesuffix("m")
            warning = f"{size} of memory is {size.milli / 1000:g} bytes; did you mean {number}Mi?"
            if number.isdigit() and warning not in warnings:
                warnings.append(warning)
    return warnings


def _limits_that_follow(container: Container, values: Values) -> Values:
    had = container.resources
    return {
        field.limit: amount
        for field, amount in values.items()
        if field.limit not in values
        and field.resource in had.limits
        and had.limits[field.resource] == had.requests.get(field.resource) != amount
    }
