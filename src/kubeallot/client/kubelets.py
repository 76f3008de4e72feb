"""Asks each node's kubelet, through the API server, for its configuration and its containers' usage."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError
from kubeallot.api.node import Node
from kubeallot.client.kubectl import Kubectl, ServerError, decode_reply, path_segment
from kubeallot.client.listing import in_parallel
from kubeallot.inputs.formats.text import Progress
from kubeallot.inputs.nodes.kubelet_config import parse_kubelet_config
from kubeallot.inputs.nodes.node_folder import configuration_unread
from kubeallot.inputs.nodes.usage import StatsSummary
from kubeallot.simulation.snapshot import NodeFiles, Snapshot

T = TypeVar("T")

MOST_FAILURES = 16
_SECONDS = 20.0


class _Failure(msgspec.Struct, frozen=True):
    """Which kubelets gave no answer and why, in words that fit into an assumption."""

    whose: str
    why: str


# These name no node, so that a report on thousands of nodes lists them only once.
_FORBIDDEN = _Failure("kubelets", "the role forbids nodes/proxy")
_GIVEN_UP = _Failure("further kubelets", f"the first {MOST_FAILURES} all failed")


def ask_kubelets(
    kubectl: Kubectl, snapshot: Snapshot, names: Sequence[str], *, usage: bool, progress: Progress | None
) -> None:
    """Give each named node its NodeFiles. A node that has them already is simulated, and has no kubelet."""
    nodes = [snapshot.nodes[name] for name in names if name not in snapshot.node_files]
    configz = _Endpoint(kubectl, "configz")
    stats = _Endpoint(kubectl, "stats/summary", only_cpu_and_memory="true")

    def ask(node: Node) -> NodeFiles:
        config = configz.ask(node, parse_kubelet_config)
        summary = stats.ask(node, lambda plain: from_plain(plain, StatsSummary)) if usage else StatsSummary()
        files = NodeFiles(None if isinstance(config, _Failure) else config)
        if isinstance(config, _Failure):
            files = files.assuming(configuration_unread(config.whose, config.why))
        if isinstance(summary, _Failure):
            return files.assuming(
                f"Memory usage could not be read from {summary.whose} ({summary.why}), so at most a lower "
                "bound is known."
            )
        return replace(files, memory_usage=summary.usage, cpu_usage=summary.cpu_usage)

    for done, (node, files) in enumerate(zip(nodes, in_parallel(ask, nodes), strict=True), start=1):
        snapshot.node_files[node.name] = files
        if progress:
            progress(done, len(nodes))


class _Endpoint:
    """One path of the kubelet's API. If it only ever fails it is given up, as each try can take seconds."""

    def __init__(self, kubectl: Kubectl, path: str, **query: str) -> None:
        self._kubectl = kubectl
        self._path = path
        self._query = query
        self._has_answered = False
        self._failures: list[_Failure] = []

    def ask(self, node: Node, parse: Callable[[object], T]) -> T | _Failure:
        whose = f"the kubelet of node {node.name}"
        if any(each.type == "Ready" and each.status == "Unknown" for each in node.status.conditions):
            return _Failure(whose, "the node has stopped reporting")
        if not self._has_answered and len(self._failures) >= MOST_FAILURES:
            return _FORBIDDEN if _FORBIDDEN in self._failures else _GIVEN_UP
        try:
            path = f"/api/v1/nodes/{path_segment(node.name)}/proxy/{self._path}"
            answer = parse(decode_reply(self._kubectl.get(path, seconds=_SECONDS, **self._query), dict))
        except InputError as error:
            is_forbidden = isinstance(error, ServerError) and error.reason == "Forbidden"
            failure = _FORBIDDEN if is_forbidden else _Failure(whose, error.problem[:200])
            self._failures.append(failure)
            return failure
        self._has_answered = True
        return answer
