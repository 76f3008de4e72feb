"""Pools of DRA devices: a row for each, which opens to its devices."""

from collections import Counter
from collections.abc import Sequence

from kubeallot.answers.words import listing
from kubeallot.questions.devices import DeviceStatus, Holder, PoolStatus
from kubeallot.report.devices import FREE, TAINTED, device_state
from kubeallot.report.html.model import Badge, Grid, Meter, Note, Part, Row, Stack, Table, Tone
from kubeallot.report.html.notes import notes_of
from kubeallot.report.html.wording import millionths, percent

POOLS = "pools"
_CONFLICT = "Conflict"
_TONES = {
    FREE: Tone.GOOD,
    "Blocked": Tone.WAIT,
    TAINTED: Tone.WARNING,
    "Missing": Tone.BAD,
    _CONFLICT: Tone.BAD,
}
_MOST_NODES_NAMED = 3


def pools_table(pools: Sequence[PoolStatus]) -> Table:
    return Table(
        id=POOLS,
        title="Device pools",
        noun="pool",
        lead="A Tainted device goes only to a claim that tolerates its taint. A device is Blocked if other "
        "partitions have used up its counters, and Missing if it is allocated but no ResourceSlice lists it.",
        columns=["Pool", "Nodes", "Devices", "States"],
        rows=list(map(_row, pools)),
        starts_open=True,
    )


def _row(pool: PoolStatus) -> Row:
    states, total = Counter(map(_state, pool.devices)), len(pool.devices)
    used = percent(total - states[FREE], total)
    row = Row(
        [
            f"{pool.driver}/{pool.pool}",
            listing(pool.nodes, _MOST_NODES_NAMED),
            Meter(f"{states[FREE]} free", f"of {total}", millionths(total - states[FREE], total), used, used),
            ", ".join(f"{count} {state}" for state, count in states.items()),
        ],
        list(notes_of(pool.warnings, ())),
        [f"Some {state}" for state in states],
    )
    if pool.devices:
        header = ("Device", "State", "Holders", "Capacity left", "Taints")
        row.details.append(Grid("Devices", header, tuple(map(_device_row, pool.devices))))
    if len(pool.nodes) > _MOST_NODES_NAMED:
        row.details.append(Note("Nodes", ", ".join(pool.nodes)))
    return row


def _state(device: DeviceStatus) -> str:
    return _CONFLICT if device.conflict else device_state(device)


def _device_row(device: DeviceStatus) -> tuple[Part, ...]:
    state = _state(device)
    return (
        device.name,
        Badge(state, _TONES.get(state, Tone.PLAIN)),
        Stack(tuple(map(_holder, device.holders))) if device.holders else "",
        ", ".join(f"{name} {amount}" for name, amount in device.capacity_left.items()),
        ", ".join(device.taints),
    )


def _holder(holder: Holder) -> str:
    terms = [
        holder.claim + f" for {', '.join(holder.pods)}" * bool(holder.pods),
        *["admin access"] * holder.admin_access,
        *(f"{name} {amount}" for name, amount in holder.consumed_capacity.items()),
    ]
    return "; ".join(terms)
