"""The fleet file: groups of like nodes, and which of them a shard runs."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import Model, to_plain
from kubeallot.api.errors import InputError, not_found
from kubeallot.api.pod import ResourceList
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.release import Release
from kubeallot.api.selectors import Taint
from kubeallot.fleet.durations import parse_duration
from kubeallot.fleet.resource_slices import slice_specs
from kubeallot.inputs.annotations.fleet import FLEET_LABEL
from kubeallot.inputs.formats.documents import read_document
from kubeallot.inputs.formats.lenient import from_typed
from kubeallot.inputs.formats.text import display_name
from kubeallot.topology.allocatable import node_allocatable, node_capacity
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.node_block import NodeBlock, parse_node_block

MOST_NODES = 100_000

_EPHEMERAL_STORAGE = "ephemeral-storage"
_DEFAULT_CAPACITY = {_EPHEMERAL_STORAGE: Quantity.parse("100Gi")}
_EXTENDED_RESOURCE = re.compile(
    r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII
)

# A node's name is also the value of its hostname label, hence the length.
_NAME = re.compile(r"(?=.{1,63}\Z)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_SHARD = re.compile(r"([0-9]{1,6})/([0-9]{1,6})")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


class _WrittenFile(Model, frozen=True):
    nodes: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]
    name: str = ""


class _WrittenGroup(Model, frozen=True):
    name: str
    machine: dict[str, Any]
    count: Annotated[int, msgspec.Meta(ge=0, le=MOST_NODES)] | None = None
    version: str = ""
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] | None = None
    kubelet: dict[str, Any] = {}
    devices: dict[str, Any] = {}
    resource_slices: bool | list[dict[str, Any]] = False
    topology_delay: str = "0s"
    capacity: dict[str, Quantity] = {}


class NodeGroup(msgspec.Struct, frozen=True, eq=False):
    name: str
    node_names: tuple[str, ...]
    block: NodeBlock
    # The node block as plain JSON, with the machine in the short form in which it was written.
    written_block: dict[str, Any]
    release: Release
    kubelet_version: str
    labels: dict[str, str]
    # None where the file does not say.
    taints: tuple[Taint, ...] | None
    slices: tuple[dict[str, Any], ...]
    topology_delay: float
    # As in the Node's status.
    capacity: ResourceList


class Shard(msgspec.Struct, frozen=True):
    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = _SHARD.fullmatch(text)
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f'"{text}" is not a shard', hint="of two, write 0/2 or 1/2")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


class FleetFile(msgspec.Struct, frozen=True):
    name: str
    groups: tuple[NodeGroup, ...]

    @property
    def selector(self) -> dict[str, str]:
        """Selects the objects that this fleet has made."""
        return {"labelSelector": f"{FLEET_LABEL}={self.name}"}

    def nodes_of(self, shard: Shard) -> Iterator[tuple[str, NodeGroup]]:
        """Yield a shard's nodes. Each group is split round-robin, so editing the file moves no node."""
        for group in self.groups:
            first = (shard.index - zlib.crc32(group.name.encode())) % shard.count
            for name in group.node_names[first :: shard.count]:
                yield name, group


def read_fleet_file(path: str, version: str = "", gates: Mapping[str, bool] | None = None) -> FleetFile:
    """`version` and `gates` override the file's."""
    try:
        return parse_fleet_file(read_document(path), version, gates)
    except InputError as error:
        raise error.within(file=display_name(path)) from None


def parse_fleet_file(plain: Any, version: str = "", gates: Mapping[str, bool] | None = None) -> FleetFile:
    _refuse_unknown_keys(plain, _WrittenFile)
    written = from_typed(plain, _WrittenFile)
    groups = []
    for index, each in enumerate(written.nodes):
        try:
            _refuse_unknown_keys(each, _WrittenGroup)
            groups.append(_group(from_typed(each, _WrittenGroup), version, gates or {}))
        except InputError as error:
            raise error.within(subject=f"nodes[{index}]") from None
    names = Counter(name for group in groups for name in group.node_names)
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(f'two nodes are called "{twice[0]}"', field="nodes")
    return FleetFile(_checked_name(written.name or groups[0].name), tuple(groups))


def _refuse_unknown_keys(plain: Any, kind: type[msgspec.Struct]) -> None:
    for key in plain if isinstance(plain, dict) else ():
        if key not in kind.__struct_encode_fields__:
            raise not_found("key", str(key), kind.__struct_encode_fields__)


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        hint = "use at most 63 lower-case letters, digits, dashes and dots"
        raise InputError(f'"{name[:80]}" is not a name', field="name", hint=hint)
    return name


def _group(written: _WrittenGroup, version: str, gates: Mapping[str, bool]) -> NodeGroup:
    numbered = [f"{written.name}-{number}" for number in range(written.count or 0)]
    for name in (written.name, *numbered[-1:]):
        _checked_name(name)
    for taint in written.taints or ():
        if taint.effect not in _EFFECTS:
            raise not_found("effect", taint.effect, _EFFECTS).within(field="taints")
    block = parse_node_block({key: getattr(written, key) for key in ("machine", "kubelet", "devices")})
    config = replace(block.config, feature_gates={**block.config.feature_gates, **gates})
    slices = slice_specs(written.resource_slices, block.devices)
    # A device that was offered both ways could be handed out twice.
    block = NodeBlock(block.machine, config, {} if written.resource_slices is True else block.devices)
    version = (version or written.version or str(Release.of())).strip().removeprefix("v")
    capacity = _capacity(written.capacity, block)
    release = _checked_release(version, block, capacity)
    return NodeGroup(
        written.name,
        (written.name,) if written.count is None else tuple(numbered),
        block,
        {"machine": written.machine, "kubelet": to_plain(config), "devices": to_plain(block.devices)},
        release,
        f"v{version}.0" if re.fullmatch(r"1\.[0-9]+", version) else f"v{version}",
        written.labels,
        written.taints,
        slices,
        _delay(written.topology_delay),
        capacity,
    )


def _capacity(stated: ResourceList, block: NodeBlock) -> ResourceList:
    """Add what the group states to what its machine, kubelet and device plugins give."""
    derived = node_capacity(block.machine, block.config, block.devices)
    for name, amount in stated.items():
        field = f"capacity[{name[:80]}]"
        if name in derived or not (name == _EPHEMERAL_STORAGE or _EXTENDED_RESOURCE.fullmatch(name)):
            raise InputError(
                "only ephemeral-storage and extended resources such as example.com/dongle can be stated here",
                field=field,
                hint="machine, kubelet and devices give the other resources",
            )
        if amount < ZERO:
            raise InputError("must not be negative", field=field)
        if name != _EPHEMERAL_STORAGE and amount != Quantity.of_milli(amount.value * 1000):
            raise InputError("must be a whole number", field=field)
    return dict(sorted((derived | _DEFAULT_CAPACITY | stated).items()))


def _checked_release(version: str, block: NodeBlock, capacity: ResourceList) -> Release:
    """Return the release, and refuse a configuration with which the kubelet would not start."""
    field = "version"
    try:
        release = Release.of(version, block.config.feature_gates)
        field = "kubelet"
        node_allocatable(capacity, block.config)
        ResourceManagers(block.machine, block.config, release, block.devices)
    except InputError as error:
        raise error.within(field=field) from None
    return release


def _delay(text: str) -> float:
    try:
        return parse_duration(text)
    except InputError as error:
        raise error.within(field="topologyDelay") from None
