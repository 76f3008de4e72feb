"""Finds out which kinds the cluster serves and lets us read, and what the kubelets say of themselves."""

import asyncio
import time
from collections.abc import Iterable
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from kubeallot.api import kinds
from kubeallot.api.codec import Model
from kubeallot.api.errors import InputError
from kubeallot.api.kinds import Kind
from kubeallot.api.node import Node
from kubeallot.api.release import Release
from kubeallot.client.rest.client import Client
from kubeallot.client.rest.failures import FORBIDDEN, NOT_FOUND, ApiError, log
from kubeallot.inputs.annotations.fleet import NODE_BLOCK
from kubeallot.inputs.nodes.kubelet_config import parse_kubelet_config
from kubeallot.watch.view import ClusterView

REQUIRED = (kinds.NODE, kinds.POD)
WATCHED = (
    *REQUIRED,
    *kinds.WORKLOADS,
    *kinds.POLICIES,
    *kinds.PLACEMENT,
    *kinds.STORAGE,
    kinds.SERVICE,
    kinds.DISRUPTION_BUDGET,
    kinds.EVENT,
)
# Pods carry their own records. Only a pod that could not be created leaves nothing but an Event.
SELECTORS = {kinds.EVENT.name: {"fieldSelector": "reason=FailedCreate"}}

_KUBELETS_AT_ONCE = 4
_CONFIG_SECONDS = 600
_RETRY_CONFIG_SECONDS = 10


class _Version(Model, frozen=True):
    version: str = ""
    git_version: str = ""


class _Group(Model, frozen=True):
    name: str
    versions: tuple[_Version, ...] = ()


class _Groups(Model, frozen=True):
    groups: tuple[_Group, ...] = ()


async def server_version(client: Client) -> str:
    """Return the empty string for a version that is no release of Kubernetes."""
    version = msgspec.json.decode(await client.request("GET", "/version"), type=_Version).git_version
    try:
        Release.of(version)
    except InputError:
        return ""
    return version


async def find_kinds(client: Client, wanted: Iterable[Kind]) -> tuple[list[Kind], list[Kind]]:
    """Return those that can be listed, each with the version that serves it, and those that are forbidden."""
    groups = msgspec.json.decode(await client.request("GET", "/apis"), type=_Groups).groups
    served = {group.name: [each.version for each in group.versions] for group in groups}
    readable, forbidden = [], []
    for kind in wanted:
        others = [replace(kind, version=each) for each in served.get(kind.group, ()) if each != kind.version]
        if kind.is_optional and kind.version not in served.get(kind.group, ()):
            candidates = others
        else:
            candidates = [kind, *others] if kind.is_optional else [kind]
        for candidate in candidates:
            try:
                await client.request("GET", f"{candidate.path()}?limit=1")
            except ApiError as error:
                if error.status not in (NOT_FOUND, FORBIDDEN) or kind in REQUIRED:
                    raise
                if error.status == FORBIDDEN:
                    forbidden.append(kind)
                    break
            else:
                readable.append(candidate)
                break
    return readable, forbidden


class KubeletConfigs:
    """Reads each kubelet's configuration through the API server, where the role allows nodes/proxy."""

    def __init__(self, client: Client, view: ClusterView) -> None:
        self._client = client
        self._view = view
        # By node: its UID and version when it was last asked, when to ask again, and the failures in a row.
        self._asked: dict[str, tuple[tuple[str, str], float, int]] = {}
        self._forbidden_until = 0.0

    async def run(self) -> None:
        while True:
            nodes, now = self._view.state.objects.nodes.flattened(), time.monotonic()
            self._asked = {name: each for name, each in self._asked.items() if name in nodes}
            due = iter([node for node in nodes.values() if self._is_due(node, now)])
            await asyncio.gather(*(self._ask_each(due) for _ in range(_KUBELETS_AT_ONCE)))
            await asyncio.sleep(max(self._forbidden_until - time.monotonic(), 1))

    def _is_due(self, node: Node, now: float) -> bool:
        identity, again, _ = self._asked.get(node.name, (None, 0.0, 0))
        # A fleet's node has no kubelet to ask.
        return NODE_BLOCK not in node.metadata.annotations and (now >= again or identity != _identity(node))

    async def _ask_each(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if time.monotonic() < self._forbidden_until:
                return
            config, failures = None, self._asked.get(node.name, (None, 0.0, 0))[2]
            try:
                path = f"/api/v1/nodes/{quote(node.name, safe='')}/proxy/configz"
                config = parse_kubelet_config(msgspec.json.decode(await self._client.request("GET", path)))
            except (ApiError, InputError, msgspec.DecodeError) as error:
                if isinstance(error, ApiError) and error.status == FORBIDDEN:
                    self._note_forbidden()
            wait = _CONFIG_SECONDS if config else min(_RETRY_CONFIG_SECONDS * 2**failures, _CONFIG_SECONDS)
            self._asked[node.name] = (
                _identity(node),
                time.monotonic() + wait,
                0 if config else min(failures + 1, 8),
            )
            self._view.set_kubelet_config(node.name, config)

    def _note_forbidden(self) -> None:
        if not self._forbidden_until:
            log.info(
                "The role forbids nodes/proxy, so predictions that depend on a kubelet's configuration count "
                "as unknown. --node-files can supply it."
            )
        self._forbidden_until = time.monotonic() + _CONFIG_SECONDS


def _identity(node: Node) -> tuple[str, str]:
    return node.metadata.uid, node.status.node_info.kubelet_version
