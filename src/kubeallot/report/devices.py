"""Devices as text: a pod's answer, the pools, and a replayed scenario."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kubeallot.dra.problem import BLOCKING_EFFECTS
from kubeallot.questions.devices import (
    DeviceAnswer,
    DeviceStatus,
    Holder,
    PoolStatus,
    RequestDiagnosis,
    RuledOut,
)
from kubeallot.report.text import paragraph, printable, table

FREE, TAINTED = "Free", "Tainted"
_MOST_NAMES = 8
_OBSTACLES = {
    "class": "not of class",
    "selector": "fail selector",
    "selectorError": "selector error:",
    "node": "out of reach:",
    "pool": "pool",
    "gate": "gate",
    "claims": "",
    "capacity": "capacity:",
    "taint": "tainted",
    "counters": "counters:",
    "constraint": "",
}


def device_answer_text(answer: DeviceAnswer) -> str:
    """The devices picked, or why there are none. Without a final newline."""
    if answer.cause:
        lines = (line for request in answer.requests for line in _request_lines(request))
        return "\n".join([paragraph(answer.explanation), *map(printable, lines)])
    rows = [
        (
            each.claim,
            each.request,
            f"{each.driver}/{each.pool}/{each.device}",
            ", ".join(
                [
                    *_terms(each.admin_access, each.consumed_capacity),
                    *["already allocated"] * (not each.is_new),
                ]
            ),
        )
        for each in answer.picked
    ]
    columns = 4 if any(row[3] for row in rows) else 3
    return table(("CLAIM", "REQUEST", "DEVICE", "NOTE")[:columns], (row[:columns] for row in rows))


def _request_lines(request: RequestDiagnosis) -> Iterator[str]:
    wanted = "all" if request.wanted is None else request.wanted
    yield f"Claim {request.claim}, request {request.request}: wants {wanted} of {request.device_class}"
    yield f"{request.offered:6}  on the node"
    for each in request.ruled_out:
        yield f"{-each.count:6}  {_obstacle(each)}"
    limited = request.most_together < request.left
    yield f"{request.left:6}  left" + (
        f", and counters for at most {request.most_together}" if limited else ""
    )


def _obstacle(ruled_out: RuledOut) -> str:
    text = " ".join(f"{_OBSTACLES[ruled_out.by]} {ruled_out.detail}".split())
    holders = f"held by {_some(ruled_out.claims)}" if ruled_out.claims else ""
    return "; ".join(filter(None, (text, holders)))


def pools_text(pools: Sequence[PoolStatus]) -> str:
    """One row a device, then the pools' warnings. Without a final newline; empty if there are no pools."""
    if not pools:
        return ""
    rows = (
        (f"{pool.driver}/{pool.pool}", each.name, _state(each), "; ".join(map(_holder, each.holders)))
        for pool in pools
        for each in pool.devices
    )
    warnings = (paragraph(warning, "Warning: ") for pool in pools for warning in pool.warnings)
    return "\n".join([table(("POOL", "DEVICE", "STATE", "HOLDERS"), rows), *warnings])


def device_state(device: DeviceStatus) -> str:
    """A device without a holder is not shown as Free if only a claim that tolerates its taint can have it."""
    is_tainted = any(taint.rpartition(":")[2] in BLOCKING_EFFECTS for taint in device.taints)
    return TAINTED if device.state == FREE and is_tainted else device.state


def _state(device: DeviceStatus) -> str:
    left = [f"{amount} {name} left" for name, amount in device.capacity_left.items()]
    return ", ".join(["CONFLICT" if device.conflict else device_state(device), *left, *device.taints])


def _holder(holder: Holder) -> str:
    pods = [f"for {_some(holder.pods)}"] if holder.pods else []
    return _with_terms(holder.claim, [*pods, *_terms(holder.admin_access, holder.consumed_capacity)])


def device_replay_text(scenario: Mapping[str, Any], result: Mapping[str, Any]) -> str:
    """Each step with its outcome and the claims that it changed. Without a final newline."""
    lines = []
    before: Mapping[str, Any] = {}
    for number, (step, outcome) in enumerate(
        zip(scenario.get("steps") or (), result["steps"], strict=True), 1
    ):
        lines.append(printable(f"{number}. {_title(step)}{_verdict(outcome)}"))
        if reason := outcome["error"] or outcome["message"]:
            lines.append(paragraph(reason.partition("\n")[0], "   "))
        after = outcome["claims"]
        lines += (printable(f"   - {name}") for name in before if name not in after)
        for name in (name for name in after if name not in before):
            lines += (printable(f"   + {name} {_allocated(each)}") for each in after[name])
        before = after
    lines += (paragraph(each, "Assumed: ") for each in result["assumptions"])
    return "\n".join(lines)


def _title(step: Mapping[str, Any]) -> str:
    verb, content = next(each for each in step.items() if each[1] is not None)
    if verb == "delete":
        return f"delete {content}"
    metadata = content.get("metadata")
    name = metadata.get("name", "") if isinstance(metadata, dict) else ""
    return f"apply {content['kind']} {name}" if verb == "apply" else f"schedule {name}"


def _verdict(outcome: Mapping[str, Any]) -> str:
    if outcome["error"]:
        return ": refused"
    if outcome["message"]:
        return ": unschedulable"
    return f": bound to {outcome['node']}" if outcome["node"] else ""


def _allocated(result: Mapping[str, Any]) -> str:
    terms = _terms(result.get("adminAccess", False), result.get("consumedCapacity", {}))
    return _with_terms("{request}: {driver}/{pool}/{device}".format_map(result), terms)


def _terms(admin_access: bool, consumed: Mapping[str, str]) -> list[str]:
    return [
        *(["admin access"] if admin_access else []),
        *(f"{name} {amount}" for name, amount in consumed.items()),
    ]


def _with_terms(text: str, terms: list[str]) -> str:
    return f"{text} ({', '.join(terms)})" if terms else text


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
