"""What people ask of a pod or workload, whichever kind of file it came from."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import msgspec

from kubeallot.answers.sizes import Field, Values, differing, values_of
from kubeallot.answers.words import listing, resource_name
from kubeallot.api.errors import InputError
from kubeallot.api.pod import RESIZABLE, Pod
from kubeallot.api.quantity import Quantity
from kubeallot.questions.plan.policies import Policies
from kubeallot.questions.resize.request import ResizeRequest
from kubeallot.questions.targets import Target


class AskedAmount(msgspec.Struct):
    """What a recommendation comes to for one pod."""

    values: Values = {}
    warnings: list[str] = []
    assumptions: list[str] = []
    # Why parts of it mean nothing in this pod, such as a container that it lacks.
    misses: list[str] = []


class Recommendation(Protocol):
    def ask(self, pod: Pod, policies: Policies) -> AskedAmount: ...


class Change(msgspec.Struct, frozen=True, kw_only=True):
    # The file and the place in it.
    origin: str
    # None where the file does not say.
    namespace: str | None
    # An empty kind stands for any pod or workload of that name.
    target: Target
    recommendation: Recommendation
    # The names of its pods, where the file lists them. They count even if the snapshot shows no such owner.
    pods: tuple[str, ...] | None = None
    # Why there is nothing to do, such as a recommendation that is yet to be made.
    void: str = ""

    @property
    def subject(self) -> str:
        return str(self.target) if self.target.kind else self.target.name


class Typed(msgspec.Struct, frozen=True):
    """Amounts that mean what they would as flags of `resize`."""

    request: ResizeRequest
    warnings: tuple[str, ...] = ()

    def ask(self, pod: Pod, policies: Policies) -> AskedAmount:
        try:
            values, warnings, assumptions = self.request.values_for(pod)
        except InputError as error:
            return AskedAmount(misses=[f"{error.problem} ({error.hint})" if error.hint else error.problem])
        if not (assumptions or self.warnings):
            return AskedAmount(values, warnings, assumptions)
        named = [each.replace("-c names", "a container column names") for each in assumptions]
        return AskedAmount(values, [*self.warnings, *warnings], named)


class Recommended(msgspec.Struct, frozen=True):
    """A tool's values for one container, taken to the letter. None asks for no value at all."""

    container: str
    # By requirement and resource.
    amounts: dict[tuple[str, str], Quantity | None]
    warnings: tuple[str, ...] = ()

    def ask(self, pod: Pod, policies: Policies) -> AskedAmount:
        if all(each.name != self.container for each in pod.spec.all_containers):
            return AskedAmount(misses=[no_such_container(self.container)])
        asked = {Field(self.container, *key): amount for key, amount in self.amounts.items()}
        values = {field: amount for field, amount in asked.items() if amount is not None}
        return AskedAmount(values, [*self.warnings, *_kept(asked.keys() - values.keys(), values_of(pod))])


class Edited(msgspec.Struct, frozen=True):
    """A pod, or a workload's template, as someone has edited it. Only what differs is asked for."""

    template: Pod

    def ask(self, pod: Pod, policies: Policies) -> AskedAmount:
        edited = policies.rules(pod).defaulted(self.template)
        names = {each.name for each in pod.spec.all_containers}
        had = values_of(pod)
        stated = {
            field: amount for field, amount in values_of(edited).items() if field.container in {"", *names}
        }
        changed = differing(stated, had)
        values = {field: amount for field, amount in changed.items() if field.resource in RESIZABLE}
        covered = {"", *(each.name for each in edited.spec.all_containers)}
        dropped = [field for field in had if field.container in covered and field not in stated]
        rest = [
            *(f"the {_title(field)}" for field in changed if field not in values),
            *_other_edits(edited, pod),
        ]
        warnings = [f"A resize cannot change {listing(rest)}; that takes a rollout."] if rest else []
        return AskedAmount(values, [*_kept(dropped, had), *warnings])


def no_such_container(name: str) -> str:
    return f'container "{name}" not found'


def _other_edits(edited: Pod, pod: Pod) -> Iterator[str]:
    """A container that only the pod has may have been injected, so it is no edit."""
    running = {each.name: each for each in pod.spec.all_containers}
    for container in edited.spec.all_containers:
        if (old := running.get(container.name)) is None:
            yield f"the list of containers, which lacks {container.name}"
            continue
        if container.image and old.image and container.image != old.image:
            yield f"the image of {old.name}"
        if any(container.restarts_to_resize(each) != old.restarts_to_resize(each) for each in RESIZABLE):
            yield f"the resizePolicy of {old.name}"


def _kept(dropped: Iterable[Field], had: Values) -> list[str]:
    return [
        f"The change drops the {_title(field)}, which cannot be removed in place; it stays at {had[field]}."
        for field in sorted(dropped)
        if field in had
    ]


def _title(field: Field) -> str:
    side = field.requirement.removesuffix("s")
    return f"{resource_name(field.resource)} {side} of {field.container or 'the pod'}"
