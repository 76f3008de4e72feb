"""Validation of a claim's requests and constraints, and of selectors."""

from collections.abc import Iterator, Sequence

from kubeallot.api.release import Release
from kubeallot.apiserver.devices.fields import (
    MOST_ENTRIES,
    attribute_name_faults,
    effect_faults,
    label_value_faults,
    list_faults,
    name_faults,
    too_many,
)
from kubeallot.apiserver.names import qualified_name_complaints, subdomain_complaints
from kubeallot.apiserver.refusals import (
    Fault,
    duplicate,
    fault,
    forbidden_field,
    invalid_value,
    required,
    unsupported,
)
from kubeallot.dra.cel.interface import SelectorError
from kubeallot.dra.objects import ALL, EXACT_COUNT, DeviceClaim, ExactRequest, Selector
from kubeallot.dra.selectors import compile_selector

_MOST_SUBREQUESTS = 8
_MOST_EXPRESSION_BYTES = 10 * 1024


def claim_faults(claim: DeviceClaim, path: str, release: Release) -> Iterator[Fault]:
    yield from list_faults([request.name for request in claim.requests], f"{path}.requests", MOST_ENTRIES)
    for index, request in enumerate(claim.requests):
        place = f"{path}.requests[{index}]"
        if (request.exactly is None) != bool(request.first_available):
            yield required(place, "exactly one of `exactly` or `firstAvailable` is required")
        elif request.exactly is not None:
            yield from _request_faults(request.exactly, f"{place}.exactly", release)
        names = [exact.name for exact in request.first_available]
        yield from list_faults(names, f"{place}.firstAvailable", _MOST_SUBREQUESTS)
        for rank, exact in enumerate(request.first_available):
            yield from _request_faults(exact, f"{place}.firstAvailable[{rank}]", release)
    yield from _constraint_faults(claim, f"{path}.constraints")


def _constraint_faults(claim: DeviceClaim, path: str) -> Iterator[Fault]:
    known = {name for request in claim.requests for name in (request.name, *dict(request.alternatives))}
    yield from too_many(len(claim.constraints), path, MOST_ENTRIES)
    for index, constraint in enumerate(claim.constraints):
        place = f"{path}[{index}]"
        for number, name in enumerate(constraint.requests):
            if name not in known:
                yield invalid_value(
                    f"{place}.requests[{number}]", name, "must be the name of a request in the claim"
                )
            elif name in constraint.requests[:number]:
                yield duplicate(f"{place}.requests[{number}]", name)
        if not constraint.attribute:
            yield required(f"{place}.matchAttribute")
            continue
        place += ".matchAttribute" if constraint.match_attribute else ".distinctAttribute"
        yield from attribute_name_faults(constraint.attribute, place)
        if "/" not in constraint.attribute:
            yield invalid_value(place, constraint.attribute, "must include a domain")


def _request_faults(exact: ExactRequest, path: str, release: Release) -> Iterator[Fault]:
    name = exact.device_class_name
    yield from name_faults(name, f"{path}.deviceClassName", subdomain_complaints(name))
    yield from selector_faults(exact.selectors, f"{path}.selectors", release)
    if exact.allocation_mode not in (ALL, EXACT_COUNT):
        yield unsupported(f"{path}.allocationMode", exact.allocation_mode, (ALL, EXACT_COUNT))
    elif exact.allocation_mode == ALL and exact.count:
        yield invalid_value(
            f"{path}.count", exact.count, "must not be specified when allocationMode is 'All'"
        )
    elif exact.count < 0:
        yield invalid_value(f"{path}.count", exact.count, "must be greater than zero")
    for index, toleration in enumerate(exact.tolerations):
        place = f"{path}.tolerations[{index}]"
        if key := toleration.key:
            yield from name_faults(key, f"{place}.key", qualified_name_complaints(key))
        yield from label_value_faults(toleration.value, f"{place}.value")
        if toleration.operator not in ("", "Equal", "Exists"):
            yield unsupported(f"{place}.operator", toleration.operator, ("Equal", "Exists"))
        elif toleration.operator == "Exists" and toleration.value:
            yield invalid_value(f"{place}.value", toleration.value, "must be empty for operator `Exists`")
        if toleration.effect:
            yield from effect_faults(toleration.effect, f"{place}.effect", release)


def selector_faults(selectors: Sequence[Selector], path: str, release: Release) -> Iterator[Fault]:
    yield from too_many(len(selectors), path, MOST_ENTRIES)
    for index, selector in enumerate(selectors):
        expression, place = selector.cel.expression, f"{path}[{index}].cel.expression"
        if not expression:
            yield required(place)
        elif len(expression.encode()) > _MOST_EXPRESSION_BYTES:
            yield fault(f"{place}: Too long: may not be more than {_MOST_EXPRESSION_BYTES} bytes")
        else:
            program = compile_selector(expression, release, is_new=True)
            if isinstance(program, SelectorError):
                yield invalid_value(place, expression, program.problem)
            elif program.exceeds_cost_estimate():
                yield forbidden_field(place, "too complex, exceeds cost limit")
