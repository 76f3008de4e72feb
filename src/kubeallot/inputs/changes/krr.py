"""The report of `krr simple -f json`, or `-f yaml`."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from kubeallot.answers.sizes import LIMITS, REQUESTS
from kubeallot.answers.words import listing, resource_name
from kubeallot.api.codec import Model
from kubeallot.api.errors import InputError
from kubeallot.api.pod import CPU, RESIZABLE
from kubeallot.api.quantity import Quantity
from kubeallot.inputs.formats.lenient import from_typed
from kubeallot.questions.plan.changes import Change, Recommended
from kubeallot.questions.targets import Target

_UNKNOWN = "?"
# Without --fileoutput, KRR's banner and log come first on the same stream.
_REPORT_START = re.compile(rb'^\{\s*"scans"', re.MULTILINE)


class _ListedPod(Model, frozen=True):
    name: str
    deleted: bool = False


class _Object(Model, frozen=True):
    kind: str
    name: str
    container: str
    namespace: str = ""
    pods: tuple[_ListedPod, ...] | None = None


class _Scan(Model, frozen=True):
    object: _Object


def without_log(data: bytes) -> bytes:
    """Blanks out what stands before a report, keeping line numbers."""
    start = _REPORT_START.search(data)
    if start is None or data.lstrip().startswith(b"{"):
        return data
    return b"\n" * data.count(b"\n", 0, start.start()) + data[start.start() :]


def is_krr_report(document: object) -> bool:
    return isinstance(document, dict) and "scans" in document and "kind" not in document


def krr_changes(report: dict[str, Any], file: str) -> Iterator[Change]:
    scans = report["scans"] or []
    if not isinstance(scans, list):
        raise InputError("expected a list", field="scans")
    for index, plain in enumerate(scans):
        try:
            yield scan_change(plain, f"{file} scans[{index}]")
        except InputError as error:
            raise error.within(subject=f"scans[{index}]") from None
    check_one_cluster(str(plain["object"].get("cluster") or "") for plain in scans)


def scan_change(scan: dict[str, Any], origin: str) -> Change:
    scanned = from_typed(scan, _Scan).object
    if not scan.get("recommended"):
        raise InputError("is missing", field="recommended", hint="is the report cut short?")
    return _change(scanned, _mapping(scan, "recommended"), origin)


def check_one_cluster(names: Iterable[str]) -> None:
    if len(clusters := set(names) - {""}) > 1:
        problem = f"the report covers several clusters: {listing(sorted(clusters))}"
        raise InputError(problem, hint="run krr for one context")


def _change(scanned: _Object, recommended: dict[str, Any], origin: str) -> Change:
    amounts: dict[tuple[str, str], Quantity | None] = {}
    unknown: dict[str, None] = {}
    for side in (REQUESTS, LIMITS):
        for resource, entry in _mapping(recommended, side).items():
            written = entry.get("value") if isinstance(entry, dict) else entry
            if resource not in RESIZABLE:
                continue
            if written == _UNKNOWN or (isinstance(written, float) and math.isnan(written)):
                unknown[resource] = None
            else:
                amounts[side, resource] = _amount(resource, written, f"recommended.{side}.{resource}")
    info = _mapping(recommended, "info")
    gaps = listing(resource_name(each) + (f" ({info[each]})" if info.get(each) else "") for each in unknown)
    note = f"KRR has no figure for the {gaps} of {scanned.container}"
    is_void = bool(unknown) and all(each is None for each in amounts.values())
    return Change(
        origin=origin,
        namespace=scanned.namespace or None,
        target=Target(scanned.kind, scanned.name),
        recommendation=Recommended(
            scanned.container, amounts, (f"{note}; that stays as it is.",) if unknown else ()
        ),
        pods=None if scanned.pods is None else tuple(pod.name for pod in scanned.pods if not pod.deleted),
        void=note if is_void else "",
    )


def _mapping(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key) or {}
    if not isinstance(value, dict):
        raise InputError("expected an object", field=key)
    return value


def _amount(resource: str, written: object, field: str) -> Quantity | None:
    """Floats count cores and bytes, and are rounded up to what a node can give."""
    if written is None:
        return None
    try:
        amount = Quantity.parse(written)
    except InputError as error:
        raise error.within(field=field) from None
    if amount.nano < 0:
        raise InputError(f'"{written}" is negative', field=field)
    if resource != CPU:
        return Quantity.of_bytes(amount.value)
    # Through float error, 0.3 cores can come as 0.30000000000000004, which is no reason for 301m.
    return Quantity.of_milli(Quantity(max(amount.nano - 1, 0)).milli)
