"""Lists objects of a live cluster, as far as the user's role allows, and keeps track of what it could not."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from kubeallot.api import kinds
from kubeallot.api.kinds import Kind
from kubeallot.client.kubectl import Kubectl, ServerError, decode_reply, path_segment
from kubeallot.inputs.objects.builder import SnapshotBuilder, name_some
from kubeallot.inputs.objects.dump import add_text

A = TypeVar("A")
B = TypeVar("B")

# How many requests are under way at once.
AT_ONCE = 8
# Where a list over all namespaces is forbidden, each is tried, at the cost of one request.
MOST_NAMESPACES_TRIED = 100

_CONSEQUENCES = {
    kinds.POD: "the nodes are taken to run no other pods, and may have less free than is shown",
    kinds.POD_METRICS: "they tell nothing of memory usage",
    **dict.fromkeys(kinds.STORAGE, "where a pod's volumes let it run is not fully known"),
}


class ListRequest(msgspec.Struct, frozen=True):
    kind: Kind
    # None stands for all namespaces.
    namespace: str | None = None
    labels: str = ""
    # A field and the value that it must have.
    field: tuple[str, str] | None = None

    @property
    def query(self) -> dict[str, str]:
        query = {"labelSelector": self.labels} if self.labels else {}
        if self.field:
            query["fieldSelector"] = self.field[0] + "=" + re.sub(r"([\\,=])", r"\\\1", self.field[1])
        return query


class MissingList(msgspec.Struct):
    """A kind that could not be listed, or not everywhere."""

    error: ServerError
    # Where it failed; None among them stands for the cluster as a whole.
    failed_in: list[str | None] = []
    # The namespaces that were read in place of the whole cluster.
    read_in: list[str] = []

    @property
    def extent(self) -> str:
        why = "the role forbids it" if self.error.reason == "Forbidden" else self.error.problem[:200]
        if self.read_in:
            return f"outside namespace{'s' * (len(self.read_in) > 1)} {name_some(self.read_in)} ({why})"
        namespaces = [name for name in self.failed_in if name]
        return f"({why})" if None in self.failed_in else f"in namespace {name_some(namespaces)} ({why})"


class _FirstPage(msgspec.Struct):
    metadata: dict[str, str | int] = {}


class _Version(msgspec.Struct):
    version: str


class _Group(msgspec.Struct):
    name: str
    versions: list[_Version]


class _Groups(msgspec.Struct):
    groups: list[_Group]


def in_parallel(work: Callable[[A], B], items: Sequence[A]) -> Iterator[B]:
    """Yield results in the order of `items`. An error or an interruption cancels work that has not begun."""
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        yield from pool.map(work, items)
    finally:
        # Ctrl-C does not reach kubectl's proxy, so its requests end only when the caller closes it.
        pool.shutdown(wait=False, cancel_futures=True)


class Lister:
    def __init__(self, kubectl: Kubectl, own_namespaces: Iterable[str]) -> None:
        self.gaps: dict[Kind, MissingList] = {}
        self._kubectl = kubectl
        self._own_namespaces = set(own_namespaces)
        self._done: set[ListRequest] = set()

    def read(self, builder: SnapshotBuilder, requests: Iterable[ListRequest]) -> None:
        """Add what each request finds. A request that an earlier one covers is skipped."""
        wanted = [each for each in dict.fromkeys(requests) if not self._is_covered(each)]
        self._done.update(wanted)
        narrower: list[ListRequest] = []
        for request, error in self._run(builder, wanted):
            gap = self.gaps.setdefault(request.kind, MissingList(error))
            gap.failed_in.append(request.namespace if request.kind.namespaced else None)
            if error.reason == "Forbidden" and request.kind.namespaced and request.namespace is None:
                narrower += (
                    replace(request, namespace=name) for name in self._namespaces_to_try(request.kind)
                )
        failed = {request for request, _ in self._run(builder, narrower)}
        for request in narrower:
            read_in = self.gaps[request.kind].read_in
            if request not in failed and request.namespace and request.namespace not in read_in:
                read_in.append(request.namespace)
        for request in wanted:
            if request.kind not in self.gaps or self.gaps[request.kind].read_in:
                builder.mark_listed(request.kind)

    def describe_gaps(self, among: Iterable[Kind]) -> list[str]:
        """Return one sentence for each group of kinds that failed in the same way."""
        alike: dict[str, list[str]] = {}
        for kind in among:
            consequence = _CONSEQUENCES.get(kind, "there are taken to be none")
            alike.setdefault(f"{self.gaps[kind].extent}, so {consequence}", []).append(kind.name)
        return [f"{', '.join(names)} objects could not be listed {rest}." for rest, names in alike.items()]

    def count_nodes(self) -> int | None:
        """Ask for one node, and for how many more there are. Return None if the server does not say."""
        try:
            page = decode_reply(self._kubectl.get(kinds.NODE.path(), limit="1"), _FirstPage).metadata
        except ServerError:
            return None
        if page.get("continue") and "remainingItemCount" not in page:
            return None
        return 1 + int(page.get("remainingItemCount", 0))

    def names(self, kind: Kind) -> list[str]:
        """Return the names of all nodes or namespaces, or none if they may not be listed."""
        builder = SnapshotBuilder()
        self._run(builder, [ListRequest(kind)])
        snapshot = builder.finish()
        documents = snapshot.documents.get(kind.name, ())
        return [*snapshot.nodes, *(each.plain["metadata"]["name"] for each in documents)]

    def _namespaces_to_try(self, kind: Kind) -> list[str]:
        """Try pods in every namespace, and other kinds in the user's own and wherever pods were read."""
        found = self.gaps[kinds.POD].read_in if kinds.POD in self.gaps else []
        return (found or self._namespaces) if kind is kinds.POD else sorted(self._own_namespaces.union(found))

    def _is_covered(self, request: ListRequest) -> bool:
        broader = ListRequest(request.kind), ListRequest(request.kind, request.namespace)
        return request in self._done or (request.kind not in self.gaps and not self._done.isdisjoint(broader))

    def _run(
        self, builder: SnapshotBuilder, requests: list[ListRequest]
    ) -> list[tuple[ListRequest, ServerError]]:
        """Run the requests and return those that failed. A single one may be huge, so it is streamed."""
        served = [(request, self._served_as(request.kind)) for request in requests]
        replies: Iterable[Iterable[bytes | ServerError]]
        if len(served) == 1:
            replies = [self._pages(*served[0])]
        else:
            replies = in_parallel(lambda each: list(self._pages(*each)), served)
        failures = []
        for request, pages in zip(requests, replies, strict=True):
            for page in pages:
                if not isinstance(page, ServerError):
                    add_text(builder, page, f"the cluster's {request.kind.plural}")
                elif page.reason == "Forbidden" or request.kind.is_optional:
                    failures.append((request, page))
                else:
                    raise page.within(subject=f"listing {request.kind.plural}")
        return failures

    def _pages(self, request: ListRequest, versions: list[Kind]) -> Iterator[bytes | ServerError]:
        """Yield pages from the first version that serves the kind. If none does, it has no objects."""
        namespace = request.namespace and path_segment(request.namespace)
        for kind in versions:
            try:
                yield from self._kubectl.pages(kind.path(namespace), **request.query)
            except ServerError as error:
                if error.reason == "NotFound" and kind.is_optional:
                    continue
                yield error
            return

    def _served_as(self, kind: Kind) -> list[Kind]:
        """The versions to try, the server's preferred one first."""
        if not kind.is_optional or self._versions is None:
            return [kind]
        return [replace(kind, version=version) for version in self._versions.get(kind.group, ())]

    @cached_property
    def _versions(self) -> dict[str, list[str]] | None:
        try:
            groups = decode_reply(self._kubectl.get("/apis"), _Groups).groups
        except ServerError:
            return None
        return {group.name: [each.version for each in group.versions] for group in groups}

    @cached_property
    def _namespaces(self) -> list[str]:
        listed = self.names(kinds.NAMESPACE)
        return sorted(self._own_namespaces.union(listed if len(listed) <= MOST_NAMESPACES_TRIED else ()))
