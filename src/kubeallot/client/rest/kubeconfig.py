"""Reads and merges kubeconfig files as kubectl does, and picks one context's cluster and user.

kubectl passes over a key that it does not know. Here that is an error, because a key that kubectl knows and
we drop could change whom we act as.
"""

import os
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError, not_found
from kubeallot.inputs.formats.documents import parse_documents
from kubeallot.inputs.formats.text import read_bytes

S = TypeVar("S", bound=msgspec.Struct)


class Extension(msgspec.Struct, frozen=True):
    name: str = ""
    extension: Any = None


class ClusterEntry(msgspec.Struct, frozen=True, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    proxy_url: str = ""
    # Answers are never compressed, so this is only passed on to an exec plugin.
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class Variable(msgspec.Struct, frozen=True):
    name: str
    value: str = ""


class ExecPlugin(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class AuthProvider(msgspec.Struct, frozen=True):
    name: str = ""
    config: dict[str, str] = {}


class UserEntry(msgspec.Struct, frozen=True, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    auth_provider: AuthProvider | None = None
    exec: ExecPlugin | None = None
    extensions: tuple[Extension, ...] = ()


class _Context(msgspec.Struct, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""
    extensions: tuple[Extension, ...] = ()


class _File(msgspec.Struct, frozen=True, rename="kebab"):
    current_context: str = ""
    clusters: tuple[dict[str, Any], ...] = ()
    users: tuple[dict[str, Any], ...] = ()
    contexts: tuple[dict[str, Any], ...] = ()


class Kubeconfig:
    """Of several files, the first to name the current context or to define an entry wins."""

    def __init__(self, paths: list[str]) -> None:
        self._current = ""
        # By kind and name, each entry with the file that it came from.
        self._entries: dict[tuple[str, str], tuple[Any, str]] = {}
        for path in paths:
            try:
                self._add(path)
            except InputError as error:
                raise error.within(file=path) from None

    @property
    def is_empty(self) -> bool:
        return not (self._current or self._entries)

    def select(self, context: str | None) -> tuple[ClusterEntry, UserEntry]:
        """File names come back absolute. A relative one is taken from the folder of the file that has it."""
        if not (name := context or self._current):
            raise InputError("no context is current", hint="give --context")
        chosen, _ = self._entry("context", name, _Context)
        cluster, folder = self._entry("cluster", chosen.cluster, ClusterEntry)
        cluster = replace(cluster, certificate_authority=_within(folder, cluster.certificate_authority))
        if not chosen.user:
            return cluster, UserEntry()
        user, folder = self._entry("user", chosen.user, UserEntry)
        plugin = user.exec
        # A command without a slash is looked for on PATH.
        if plugin and os.sep in plugin.command:
            plugin = replace(plugin, command=_within(folder, plugin.command))
        return cluster, replace(
            user,
            client_certificate=_within(folder, user.client_certificate),
            client_key=_within(folder, user.client_key),
            token_file=_within(folder, user.token_file),
            exec=plugin,
        )

    def _add(self, path: str) -> None:
        data = read_bytes(os.path.abspath(path))
        documents = parse_documents(data, path) if data.strip() else []
        file = from_plain(documents[0] if documents else {}, _File)
        self._current = self._current or file.current_context
        own: set[tuple[str, str]] = set()
        for kind, entry in _named_entries(file):
            key = kind, str(entry.get("name", ""))
            if key in own:
                raise InputError(f'two {kind}s are called "{key[1]}"')
            own.add(key)
            self._entries.setdefault(key, (entry.get(kind) or {}, path))

    def _entry(self, kind: str, name: str, shape: type[S]) -> tuple[S, str]:
        if (kind, name) not in self._entries:
            error = not_found(kind, name, [known for each, known in self._entries if each == kind])
            raise InputError(f"cannot be used as a kubeconfig: {error.problem}", hint=error.hint)
        plain, path = self._entries[kind, name]
        try:
            for key in plain if isinstance(plain, dict) else ():
                if key not in shape.__struct_encode_fields__:
                    raise InputError("is not an option that kubeallot supports", field=str(key))
            return from_plain(plain, shape), os.path.dirname(os.path.abspath(path))
        except InputError as error:
            raise error.within(file=path, subject=f"{kind} {name}") from None


def _named_entries(file: _File) -> Iterator[tuple[str, dict[str, Any]]]:
    for kind, entries in (("cluster", file.clusters), ("user", file.users), ("context", file.contexts)):
        yield from ((kind, entry) for entry in entries)


def _within(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, path)) if path else ""
