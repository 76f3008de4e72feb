"""Remedies that change only the pod's own resize."""

from collections.abc import Callable, Iterator
from fractions import Fraction

from kubeallot.answers.actions import resize_action
from kubeallot.answers.results import Remedy
from kubeallot.answers.sizes import LIMITS, REQUESTS, Field, Values, described, differing, rises, sizes_of
from kubeallot.answers.warnings import is_fractional, whole_mebibytes
from kubeallot.answers.words import MEBIBYTE, quantity
from kubeallot.api.pod import CPU, MEMORY, RESIZABLE
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.requests import in_node_units
from kubeallot.kubelet.recovery import refused_limits
from kubeallot.remedies import size_search
from kubeallot.remedies.dry_run import ResizeDryRun

# Suggested sizes are whole numbers of these.
GRAIN = {CPU: 1, MEMORY: MEBIBYTE}


def units(field: Field, values: Values) -> int:
    amount = values.get(field, ZERO)
    return in_node_units(field.resource, amount.milli)


def other_size(dry_run: ResizeDryRun, kind: str, opening: str, values: Values) -> Iterator[Remedy]:
    """Offer these values instead, if they differ from the request and the resize goes through with them."""
    changed = differing(values, dry_run.held)
    if changed and values != dry_run.wanted and dry_run.goes_through(values):
        yield Remedy(kind=kind, text=f"{opening}: {described(changed)}.", actions=[dry_run.action(values)])


def largest_size(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    """The limits asked for are kept where they can be; a quota or LimitRange may need them cut too."""
    # The quick test does not retry waiting resizes, so it misses one that would take the capacity first.
    test = dry_run.goes_through if dry_run.has_ready_rival else dry_run.is_allowed
    for cuts_limits in (False, True):
        values = _largest(dry_run, test, cuts_limits)
        if remedies := list(other_size(dry_run, "size", "The largest size that goes through now", values)):
            yield from remedies
            return


def _largest(dry_run: ResizeDryRun, test: Callable[[Values], bool], cuts_limits: bool) -> Values:
    held = dry_run.held
    applicable, _ = _above_usage(dry_run, _in_whole_bytes(differing(dry_run.wanted, held)))
    wanted = dry_run.wanted | applicable
    rising = [
        field
        for field in wanted
        if rises(field, wanted, held)
        and (field.requirement == REQUESTS or cuts_limits or wanted[field] == wanted.get(field.request))
    ]
    spans = (
        {field: (held.get(field, ZERO), wanted[field]) for field in rising if field.resource == resource}
        for resource in RESIZABLE
    )
    values = size_search.largest_size(wanted, [_scale(each) for each in spans if each], test) or {}
    return {field: amount for field, amount in values.items() if amount or field in held}


def _scale(spans: dict[Field, tuple[Quantity, Quantity]]) -> size_search.Scale[Values]:
    """One resource's fields rise together, from the held size, each by the same share of its rise."""
    held, wanted = ({field: span[side] for field, span in spans.items()} for side in (0, 1))
    grain = GRAIN[next(iter(spans)).resource]
    rises_by = {field: units(field, wanted) - units(field, held) for field in spans}
    steps = max(1, sum(-(-rise // grain) for rise in rises_by.values()))

    def at(values: Values, step: int) -> Values:
        sizes = {
            field: int(units(field, held) + rise * Fraction(step, steps)) // grain * grain
            for field, rise in rises_by.items()
        }
        raised = {
            field: quantity(field.resource, size)
            for field, size in sizes.items()
            if size > units(field, held)
        }
        return values | held | raised

    return size_search.Scale(steps, at)


def one_resource(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    """Where a rule forbids moving one resource at all, the other may still move."""
    for kept in RESIZABLE:
        values = {field: amount for field, amount in dry_run.wanted.items() if field.resource != kept}
        values |= {field: amount for field, amount in dry_run.held.items() if field.resource == kept}
        yield from other_size(dry_run, "size", "This part alone goes through", values)


def with_matching_limits(dry_run: ResizeDryRun) -> Values:
    """Move a limit with its request, where the request would exceed it or the QoS class would change."""
    asked = differing(dry_run.wanted, dry_run.in_spec)
    values = dict(dry_run.wanted)
    for field, amount in asked.items():
        request, limit = dry_run.wanted.get(field.request), dry_run.wanted.get(field.limit)
        were_equal = dry_run.in_spec.get(field.request) == dry_run.in_spec.get(field.limit)
        if request is not None and limit is not None and (request > limit or were_equal):
            leading = request if field.request in asked else amount
            values[field.request] = values[field.limit] = leading
    return values


def matching_limits(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    opening = "Change the request and the limit together"
    yield from other_size(dry_run, "size", opening, with_matching_limits(dry_run))


def _in_whole_bytes(values: Values) -> Values:
    return {
        field: whole_mebibytes(amount) if field.resource == MEMORY and is_fractional(amount) else amount
        for field, amount in values.items()
    }


def whole_bytes(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    yield from other_size(dry_run, "size", "Ask for whole bytes", _in_whole_bytes(dry_run.wanted))


def _above_usage(dry_run: ResizeDryRun, values: Values) -> tuple[Values, bool]:
    """Raise each memory limit that usage would block. Also say whether these are the lowest that work."""
    values, refused, is_lowest = dict(values), refused_limits(dry_run.pod), True
    restarting = {each.name for each in dry_run.pod.spec.all_containers if each.restarts_to_resize(MEMORY)}
    known = (
        dry_run.node.runtime.injected_faults(dry_run.pod.uid).memory_usage
        if dry_run.pod.spec.node_name
        else {}
    )
    for name, used in known.items():
        limit = Field(name, LIMITS, MEMORY)
        if limit not in values or values[limit].value > used or name in restarting:
            continue
        if name in refused and used == refused[name][0] < refused[name][1]:
            # The error says only that it uses between the limit that failed and the whole pod's figure.
            used, is_lowest = refused[name][1], False
        are_equal = all(each.get(limit.request) == each.get(limit) for each in (values, dry_run.held))
        least = Quantity.of_bytes((used // MEBIBYTE + 1) * MEBIBYTE)
        values |= dict.fromkeys((limit.request, limit) if are_equal else (limit,), least)
    return values, is_lowest


def limit_above_usage(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    whole = _in_whole_bytes(dry_run.wanted)
    values, is_lowest = _above_usage(dry_run, whole)
    opening = "The lowest limit that is above usage" if is_lowest else "A limit above the whole pod's usage"
    if values != whole:
        yield from other_size(dry_run, "size", opening, values)


def shrink_first(dry_run: ResizeDryRun) -> Iterator[Remedy]:
    """Offer to send the decreases first. A Deferred resize frees nothing, even where it lowers a request."""
    wanted, held = dry_run.wanted, dry_run.held
    first = wanted | {
        field: held[field] for field in held if rises(field.request, wanted, held) and field in wanted
    }
    if not differing(first, held) or first == wanted:
        return
    state = dry_run.start()
    if dry_run.send(state, first).verdict.is_yes and dry_run.send(state, wanted).verdict.is_yes:
        text = (
            f"Shrink first, to {described(differing(first, held))}. That lets a resize through that this one "
            "waits for, and the rest then goes through."
        )
        rest = resize_action(dry_run.pod, sizes_of(differing(wanted, first)))
        yield Remedy(kind="split", text=text, actions=[dry_run.action(first), rest])
