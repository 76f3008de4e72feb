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
from kubeallot.remedies.dry_run import ResizeDryRun

# Suggested sizes are whole numbers of these.
GRAIN = {CPU: 1, MEMORY: MEBIBYTE}


def units(field: Field, values: Values) -> int:
    amount = values.get(field, ZERO)
    return in_node_units(field.resource, amount.milli)


def other_size(trial: ResizeDryRun, kind: str, opening: str, values: Values) -> Iterator[Remedy]:
    """The remedy of asking for these values instead, if they are something new and go through."""
    changed = differing(values, trial.held)
    if changed and values != trial.wanted and trial.goes_through(values):
        yield Remedy(kind=kind, text=f"{opening}: {described(changed)}.", actions=[trial.action(values)])


def largest_size(trial: ResizeDryRun) -> Iterator[Remedy]:
    """The limits asked for are kept where they can be; a quota or LimitRange may need them cut too."""
    # The quick test runs no pass, so it does not see a waiting resize that gets the room first.
    test = trial.goes_through if trial.has_ready_rival else trial.is_allowed
    for cuts_limits in (False, True):
        values = _largest(trial, test, cuts_limits)
        if remedies := list(other_size(trial, "size", "The largest size that goes through now", values)):
            yield from remedies
            return


def _largest(trial: ResizeDryRun, test: Callable[[Values], bool], cuts_limits: bool) -> Values:
    held = trial.held
    applicable, _ = _above_usage(trial, _in_whole_bytes(differing(trial.wanted, held)))
    wanted = trial.wanted | applicable
    rising = [
        field
        for field in wanted
        if rises(field, wanted, held)
        and (field.requirement == REQUESTS or cuts_limits or wanted[field] == wanted.get(field.request))
    ]
    values = wanted | {field: held.get(field, ZERO) for field in rising}
    for resource in RESIZABLE:
        goal = {field: wanted[field] for field in rising if field.resource == resource}
        values = _raised(values, goal, test)
    return {field: amount for field, amount in values.items() if amount or field in held}


def _raised(values: Values, goal: Values, is_allowed: Callable[[Values], bool]) -> Values:
    """Raise one resource's fields together, each by the same share of its rise, as far as is allowed."""
    if not goal or is_allowed(values | goal):
        return values | goal
    grain = GRAIN[next(iter(goal)).resource]
    spans = {field: (units(field, values), units(field, goal)) for field in goal}
    steps = sum(-(-(high - low) // grain) for low, high in spans.values())

    def at(step: int) -> Values:
        sizes = {
            field: int(low + (high - low) * Fraction(step, steps)) for field, (low, high) in spans.items()
        }
        rounded = {field: size // grain * grain for field, size in sizes.items()}
        return values | {
            field: quantity(field.resource, size) for field, size in rounded.items() if size > spans[field][0]
        }

    return at(_last_allowed(steps, lambda step: is_allowed(at(step))))


def _last_allowed(refused: int, is_allowed: Callable[[int], bool]) -> int:
    allowed = 0
    while refused - allowed > 1:
        middle = (allowed + refused) // 2
        allowed, refused = (middle, refused) if is_allowed(middle) else (allowed, middle)
    return allowed


def one_resource(trial: ResizeDryRun) -> Iterator[Remedy]:
    """Where a rule forbids moving one resource at all, the other may still move."""
    for kept in RESIZABLE:
        values = {field: amount for field, amount in trial.wanted.items() if field.resource != kept}
        values |= {field: amount for field, amount in trial.held.items() if field.resource == kept}
        yield from other_size(trial, "size", "This part alone goes through", values)


def matching_limits(trial: ResizeDryRun) -> Iterator[Remedy]:
    """For a request above its limit, or a Guaranteed pod whose request and limit would part."""
    asked = differing(trial.wanted, trial.in_spec)
    values = dict(trial.wanted)
    for field, amount in asked.items():
        request, limit = trial.wanted.get(field.request), trial.wanted.get(field.limit)
        were_equal = trial.in_spec.get(field.request) == trial.in_spec.get(field.limit)
        if request is not None and limit is not None and (request > limit or were_equal):
            leading = request if field.request in asked else amount
            values[field.request] = values[field.limit] = leading
    yield from other_size(trial, "size", "Move request and limit together", values)


def _in_whole_bytes(values: Values) -> Values:
    return {
        field: whole_mebibytes(amount) if field.resource == MEMORY and is_fractional(amount) else amount
        for field, amount in values.items()
    }


def whole_bytes(trial: ResizeDryRun) -> Iterator[Remedy]:
    yield from other_size(trial, "size", "Ask for whole bytes", _in_whole_bytes(trial.wanted))


def _above_usage(trial: ResizeDryRun, values: Values) -> tuple[Values, bool]:
    """With each memory limit that usage would block raised, and whether no lower one would do."""
    values, refused, is_lowest = dict(values), refused_limits(trial.pod), True
    restarting = {each.name for each in trial.pod.spec.all_containers if each.restarts_to_resize(MEMORY)}
    known = trial.node.runtime.conduct(trial.pod.uid).memory_usage if trial.pod.spec.node_name else {}
    for name, used in known.items():
        limit = Field(name, LIMITS, MEMORY)
        if limit not in values or values[limit].value > used or name in restarting:
            continue
        if name in refused and used == refused[name][0] < refused[name][1]:
            # The error says only that it uses between the limit that failed and the whole pod's figure.
            used, is_lowest = refused[name][1], False
        twins = all(each.get(limit.request) == each.get(limit) for each in (values, trial.held))
        least = Quantity.of_bytes((used // MEBIBYTE + 1) * MEBIBYTE)
        values |= dict.fromkeys((limit.request, limit) if twins else (limit,), least)
    return values, is_lowest


def limit_above_usage(trial: ResizeDryRun) -> Iterator[Remedy]:
    whole = _in_whole_bytes(trial.wanted)
    values, is_lowest = _above_usage(trial, whole)
    opening = "The lowest limit that is above usage" if is_lowest else "A limit above the whole pod's usage"
    if values != whole:
        yield from other_size(trial, "size", opening, values)


def shrink_first(trial: ResizeDryRun) -> Iterator[Remedy]:
    """A resize is judged whole, so one that waits also keeps the room that it would give up."""
    wanted, held = trial.wanted, trial.held
    first = wanted | {
        field: held[field] for field in held if rises(field.request, wanted, held) and field in wanted
    }
    if not differing(first, held) or first == wanted:
        return
    what_if = trial.start()
    if trial.send(what_if, first).verdict.is_yes and trial.send(what_if, wanted).verdict.is_yes:
        text = (
            f"Shrink first, to {described(differing(first, held))}. That lets a resize through that this one "
            "waits for, and the rest then goes through."
        )
        rest = resize_action(trial.pod, sizes_of(differing(wanted, first)))
        yield Remedy(kind="split", text=text, actions=[trial.action(first), rest])
