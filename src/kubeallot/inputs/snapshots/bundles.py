"""Knows where the diagnostic bundles of several tools keep the objects that bear on an answer.

A file's place tells its kind, which matters twice: a bundle's objects often state none, and most of its
files, such as logs and custom resources, need not be read at all.
"""

import re
from collections.abc import Callable, Iterator

import msgspec

from kubeallot.api import kinds
from kubeallot.api.errors import InputError
from kubeallot.api.kinds import Kind
from kubeallot.inputs.formats.folders import Folder
from kubeallot.inputs.objects.builder import name_some

NODES_FOLDER = "nodes"
# A tool wraps its layout in at most this many folders, as in must-gather.local.1/IMAGE/.
_MOST_WRAPPERS = 3
_DEEPEST_FILE = 5
_ENDING = r"\.(?:json|ya?ml)(?:\.gz)?"
_NAME = r"[^/]+"

# By plural without hyphens, and by the names that the tools use in its place.
_KINDS = {kind.plural: kind for kind in reversed(kinds.KINDS.values())}
_KINDS |= {kind.plural: kind for kind in kinds.OPENSHIFT_CONFIGURATION} | {
    "node": kinds.NODE,
    "pod": kinds.POD,
    "pods": kinds.POD,
    "pdbs": kinds.DISRUPTION_BUDGET,
    "pvcs": kinds.KINDS["PersistentVolumeClaim"],
    "pvs": kinds.KINDS["PersistentVolume"],
    "resourcequota": kinds.KINDS["ResourceQuota"],
}


class Layout(msgspec.Struct, frozen=True):
    name: str
    is_at: Callable[[Folder], bool]
    # Paths without their ending. The group `plural` names the kind, and `group` its API group.
    places: tuple[str, ...]
    # What the tool leaves out, as a sentence.
    gap: str = ""


def _has_dump_files(folder: Folder) -> bool:
    def has(inner: Folder, plural: str) -> bool:
        return any(re.fullmatch(plural + _ENDING, name) for name in inner.files)

    return has(folder, "nodes") and any(has(folder.sub(name), "pods") for name in folder.subfolders)


def _has_gathered_namespaces(folder: Folder) -> bool:
    if "namespaces" not in folder.subfolders:
        return False
    namespaces = folder.sub("namespaces")
    return any("core" in namespaces.sub(name).subfolders for name in namespaces.subfolders)


_PLURAL = r"(?P<plural>[a-z-]+)"
_GROUP = r"(?P<group>[a-z0-9.-]+)"
_LAYOUTS = (
    Layout(
        "support bundle",
        lambda folder: "cluster-resources" in folder.subfolders,
        (
            rf"cluster-resources/custom-resources/{_PLURAL}\.{_GROUP}(?:/{_NAME})?",
            rf"cluster-resources/{_PLURAL}(?:/{_NAME}(?<!-errors))?",
        ),
    ),
    Layout(
        "Insights archive",
        lambda folder: "config" in folder.subfolders and "node" in folder.sub("config").subfolders,
        (
            rf"config/(?:storage/)?{_PLURAL}/(?:{_NAME}/)?{_NAME}",
            rf"(?:conditional/)?namespaces/{_NAME}/(?P<plural>pods)/(?P<pod>{_NAME})/(?P=pod)",
        ),
        "An Insights archive holds only the pods that the operator picks, mostly unhealthy ones.",
    ),
    Layout(
        "must-gather",
        lambda folder: "cluster-scoped-resources" in folder.subfolders or _has_gathered_namespaces(folder),
        (
            rf"namespaces/{_NAME}/(?P<plural>pods)/(?P<pod>{_NAME})/(?P=pod)",
            rf"(?P<plural>namespaces)/(?P<namespace>{_NAME})/(?P=namespace)",
            rf"(?:cluster-scoped-resources|namespaces/{_NAME})/{_GROUP}/{_PLURAL}(?:/{_NAME})?",
        ),
        "A must-gather usually holds the pods of only some namespaces.",
    ),
    Layout(
        "cluster-info dump",
        _has_dump_files,
        (rf"(?:{_NAME}/)?{_PLURAL}",),
        "Without --all-namespaces, kubectl cluster-info dump saves at most two namespaces.",
    ),
)
_IN_A_LARGE_LAYOUT = re.compile(
    r"(?:^|/)(?=(?:cluster-resources|cluster-scoped-resources)/|namespaces/[^/]+/)"
)
_LOG = re.compile(r"(?:^|/)logs/|\.log(?:\.gz)?$|(?:^|/)logs\.txt$|_logs_kubelet")
_VERSION = "cluster-info/cluster_version.json"
_FAILURES = re.compile(rf"cluster-resources/{_PLURAL}-errors\.json")


class BundleFile(msgspec.Struct, frozen=True):
    folder: Folder
    name: str
    # None for a file whose objects state their kind, or that is not a list of objects.
    kind: Kind | None = None


class Bundle(msgspec.Struct, frozen=True):
    layout: Layout
    # A must-gather has one root for each image that gathered.
    roots: list[Folder]

    def files(self) -> Iterator[BundleFile]:
        for root in self.roots:
            found = list(root.walk(_DEEPEST_FILE))
            paths = {path for path, _, _ in found}
            for path, folder, name in found:
                kind = _kind_at(path, self.layout)
                if kind and not _repeats_a_list(path, paths):
                    yield BundleFile(folder, name, kind)
                elif path == _VERSION or (folder is root and re.search(f"{_ENDING}$", name)):
                    yield BundleFile(folder, name)

    def assumptions(self, path: str, namespaces: list[str]) -> Iterator[str]:
        """`namespaces` are those of which the bundle has pods."""
        layout = self.layout
        if layout.gap and not (layout.is_at is _has_dump_files and len(namespaces) > 2):
            has = f"pods of {name_some(namespaces)}" if namespaces else "no pods"
            yield (
                f"{layout.gap} {path} has {has}. Other pods are taken not to exist, so the nodes may have "
                "less free than is shown."
            )
        for root in self.roots:
            for place, folder, name in root.walk(1):
                failed = _FAILURES.fullmatch(place)
                if failed and (kind := _kind_named(failed["plural"])) and folder.size(name) > len("null\n"):
                    yield (
                        f"{folder.path_of(name)} says that some {kind.plural} were not collected. They are "
                        "taken not to exist."
                    )


def find_bundle(folder: Folder, *, may_be_wrapped: bool) -> Bundle | None:
    """Look at the folder itself and then, if `may_be_wrapped`, one level further down at a time."""
    level = [("", folder)]
    for _ in range(1 + _MOST_WRAPPERS * may_be_wrapped):
        found = [(parent, each, layout) for parent, each in level if (layout := _layout_at(each))]
        if found:
            parent, _, layout = found[0]
            is_one = (
                all((each[0], each[2]) == (parent, layout) for each in found) and layout.name == "must-gather"
            )
            if len(found) > 1 and not is_one:
                hint = f"name one of them, such as {found[0][1].path}"
                raise InputError("holds several bundles", file=folder.path, hint=hint)
            return Bundle(layout, [each for _, each, _ in found])
        level = [(each.path, each.sub(name)) for _, each in level for name in each.subfolders[:100]]
    return None


def is_worth_unpacking(path: str) -> bool:
    """Say whether an archive's member may be read later, before the archive's layout is known."""
    if _LOG.search(path):
        return False
    if re.search(rf"(?:^|/){NODES_FOLDER}/{_NAME}/", path):
        return True
    if not re.search(f"{_ENDING}$", path):
        return False
    if inside := _IN_A_LARGE_LAYOUT.search(path):
        rest = path[inside.end() :]
        return bool(_FAILURES.fullmatch(rest)) or any(_kind_at(rest, layout) for layout in _LAYOUTS)
    return True


def _layout_at(folder: Folder) -> Layout | None:
    return next((layout for layout in _LAYOUTS if layout.is_at(folder)), None)


def _kind_named(plural: str) -> Kind | None:
    return _KINDS.get(plural.replace("-", ""))


def _kind_at(path: str, layout: Layout) -> Kind | None:
    for place in layout.places:
        if match := re.fullmatch(place + _ENDING, path):
            kind, group = _kind_named(match["plural"]), match.groupdict().get("group")
            return kind if kind and group in (None, kind.group or "core") else None
    return None


def _repeats_a_list(path: str, paths: set[str]) -> bool:
    """A must-gather has each pod twice: in its namespace's list, and beside its logs."""
    own = re.fullmatch(rf"(namespaces/{_NAME})/pods/.*", path)
    return bool(own and f"{own[1]}/core/pods.yaml" in paths)
