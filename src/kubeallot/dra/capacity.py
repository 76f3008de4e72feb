"""Consumable capacity: what a request takes of a device, once its policies have rounded it up."""

from collections.abc import Iterable, Mapping

from kubeallot.api.quantity import Quantity
from kubeallot.dra.objects import Capacity, Device, ExactRequest, RequestPolicy, ValidRange

Share = Mapping[str, Quantity]


def share_of(device: Device, exact: ExactRequest) -> Share | None:
    """Return what the request takes of the device, or None if a capacity or its policy forbids it."""
    requests = exact.capacity.requests if exact.capacity else {}
    if not requests.keys() <= device.capacity.keys():
        return None
    share = {}
    for name, capacity in device.capacity.items():
        amount = _consumed(requests.get(name), capacity)
        if amount is None:
            return None
        share[name] = amount
    return share


def capacity_left(device: Device, taken: Iterable[Share]) -> dict[str, int]:
    """Return what is left of each capacity of the device, in billionths."""
    left = {name: capacity.value.nano for name, capacity in device.capacity.items()}
    for share in taken:
        for name in share.keys() & left.keys():
            left[name] -= share[name].nano
    return left


def fits_in(share: Share | None, free: Mapping[str, int]) -> bool:
    return share is not None and all(amount.nano <= free[name] for name, amount in share.items())


def _consumed(requested: Quantity | None, capacity: Capacity) -> Quantity | None:
    policy = capacity.request_policy or RequestPolicy()
    if requested is None:
        return capacity.value if policy.default is None else policy.default
    if policy.valid_range:
        return _within_range(requested, policy.valid_range)
    if policy.valid_values:
        return next((value for value in policy.valid_values if value >= requested), None)
    return requested


def _within_range(requested: Quantity, valid: ValidRange) -> Quantity | None:
    if requested < valid.min:
        requested = valid.min
    elif valid.step:
        # Upstream steps in whole units, so a fraction is rounded up first.
        least, step = valid.min.value, valid.step.value
        requested = Quantity.of_bytes(least + -(-(requested.value - least) // step) * step)
    return None if valid.max is not None and requested > valid.max else requested
