"""Where the API server is and how to log in, from a kubeconfig or a pod's service account.

The rules are kubectl's. tests/fleet/test_kubeconfig.py compares each with what kubectl sends.
"""

import asyncio
import base64
import math
import os
import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.api.meta import parse_time
from kubeallot.client.rest.exec_plugin import run_exec_plugin
from kubeallot.client.rest.kubeconfig import AuthProvider, ClusterEntry, Kubeconfig, UserEntry
from kubeallot.client.rest.proxies import is_loopback, proxy_for
from kubeallot.inputs.formats.text import file_error

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

# A token in a file is replaced before it expires, so the file is read again this often.
_TOKEN_FILE_SECONDS = 60
_RENEWAL_SECONDS = 60
# The punctuation that a header's name may have. A percent sign is escaped too, since it starts an escape.
_IN_HEADER_NAMES = "!#$&'*+^`|"


class Credentials(msgspec.Struct, frozen=True):
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    # Authorization and impersonation. A name may come several times.
    headers: tuple[tuple[str, str], ...]
    # When they have to be read again, in seconds since the epoch.
    expires_at: float = math.inf


class _Proof(msgspec.Struct, frozen=True):
    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires_at: float = math.inf


async def load_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    """There is no default address: without a kubeconfig that names a server, this raises InputError."""
    paths = kubeconfig or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    existing = [path for path in paths.split(os.pathsep) if os.path.exists(path)]
    try:
        merged = Kubeconfig(existing)
        if merged.is_empty and not (kubeconfig or context) and os.environ.get("KUBERNETES_SERVICE_HOST"):
            paths = str(SERVICE_ACCOUNT)
            return await _credentials(*_of_service_account())
        if not existing:
            raise InputError("no such kubeconfig", hint="give --kubeconfig")
        if _needs_renewal(merged.select(context)[1]):
            await _renew_with_kubectl(existing, context)
            merged = Kubeconfig(existing)
        return await _credentials(*merged.select(context))
    except InputError as error:
        raise error.within(file=paths) from None


def _of_service_account() -> tuple[ClusterEntry, UserEntry]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    server = f"https://{f'[{host}]' if ':' in host else host}:{port}"
    cluster = ClusterEntry(server=server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"))
    return cluster, UserEntry(token_file=str(SERVICE_ACCOUNT / "token"))


async def _credentials(cluster: ClusterEntry, user: UserEntry) -> Credentials:
    server = _server(cluster)
    authority = _file_or_data(
        cluster.certificate_authority, cluster.certificate_authority_data, "certificate-authority"
    )
    if authority and cluster.insecure_skip_tls_verify:
        raise InputError("cannot be combined with a certificate authority", field="insecure-skip-tls-verify")
    url = urlsplit(server)
    # kubectl never sends credentials without TLS. Release 0.1 did, and that stays safe only on loopback.
    is_safe = url.scheme == "https" or is_loopback(url.hostname or "")
    proof = await _proof(cluster, user, authority) if is_safe else _Proof()
    headers = [("Authorization", proof.authorization)] if proof.authorization else []
    headers += _impersonation(user)
    if not all(value.isprintable() for _, value in headers):
        raise InputError("the token or an impersonated name has a line break or a control character")
    return Credentials(
        server,
        _tls(cluster, authority, proof),
        cluster.tls_server_name or None,
        proxy_for(server, cluster.proxy_url, os.environ),
        tuple(headers),
        proof.expires_at,
    )


def _server(cluster: ClusterEntry) -> str:
    server = cluster.server.rstrip("/")
    if not server:
        raise InputError("its context is incomplete: the cluster names no server")
    with suppress(ValueError):
        url = urlsplit(server)
        if url.scheme in ("https", "http") and url.hostname and url.port != 0 and server.isprintable():
            return server
    raise InputError(f'"{server}" is not the address of a server', hint="write https://HOST:PORT")


async def _proof(cluster: ClusterEntry, user: UserEntry, authority: bytes) -> _Proof:
    certificate = _file_or_data(user.client_certificate, user.client_certificate_data, "client-certificate")
    key = _file_or_data(user.client_key, user.client_key_data, "client-key")
    if certificate and not key:
        raise InputError("is needed with a client certificate", field="client-key")
    if (user.token or user.token_file) and (user.username or user.password):
        raise InputError("a token cannot be combined with a username and password")
    if user.exec and user.auth_provider:
        raise InputError("cannot be combined with exec", field="auth-provider")
    if user.token_file:
        token = _read(user.token_file).decode(errors="replace").strip()
        return _Proof(f"Bearer {token}", certificate, key, time.time() + _TOKEN_FILE_SECONDS)
    if user.token:
        return _Proof(f"Bearer {user.token.strip()}", certificate, key)
    if user.username or user.password:
        pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return _Proof(f"Basic {pair}", certificate, key)
    if user.auth_provider:
        token, expires_at = _id_token(user.auth_provider)
        return _Proof(f"Bearer {token}", certificate, key, expires_at)
    # As with kubectl, the plugin is not run for a user who has any other credentials.
    if user.exec and not certificate:
        issued = await run_exec_plugin(user.exec, cluster, authority)
        return _Proof(
            f"Bearer {issued.token}" if issued.token else "",
            issued.client_certificate_data.encode(),
            issued.client_key_data.encode(),
            parse_time(issued.expiration_timestamp) or math.inf,
        )
    return _Proof("", certificate, key)


def _id_token(provider: AuthProvider) -> tuple[str, float]:
    """Return the OpenID Connect token and when it expires."""
    if provider.name != "oidc":
        raise InputError(
            f'"{provider.name:.60}" is not supported', field="auth-provider", hint="use an exec plugin"
        )
    if (expires_at := _expiry(provider)) <= time.time():
        hint = "renewing it needs a refresh-token, and kubectl on PATH; or use an exec plugin"
        raise InputError("has no valid id-token", field="auth-provider", hint=hint)
    return provider.config["id-token"], expires_at


def _expiry(provider: AuthProvider) -> float:
    """Return 0 for an id-token that is missing or cannot be read."""
    with suppress(IndexError, KeyError, TypeError, ValueError, msgspec.DecodeError):
        claims = base64.urlsafe_b64decode(provider.config["id-token"].split(".")[1] + "==")
        return float(msgspec.json.decode(claims)["exp"])
    return 0.0


def _needs_renewal(user: UserEntry) -> bool:
    provider = user.auth_provider
    if provider is None or provider.name != "oidc" or not provider.config.get("refresh-token"):
        return False
    return _expiry(provider) <= time.time()


async def _renew_with_kubectl(paths: list[str], context: str | None) -> None:
    """Any request makes kubectl renew the tokens, and save them in the kubeconfig under its own lock.

    A failure shows afterwards, as an id-token that is still not valid.
    """
    command = ["kubectl", "get", "--raw=/version", *([f"--context={context}"] if context else [])]
    environment = os.environ | {"KUBECONFIG": os.pathsep.join(paths)}
    with suppress(OSError, subprocess.TimeoutExpired):
        await asyncio.to_thread(
            subprocess.run, command, env=environment, input=b"", capture_output=True, timeout=_RENEWAL_SECONDS
        )


def _impersonation(user: UserEntry) -> Iterator[tuple[str, str]]:
    if not user.as_user:
        if user.as_uid or user.as_groups or user.as_user_extra:
            raise InputError("is needed with as-uid, as-groups or as-user-extra", field="as")
        return
    yield "Impersonate-User", user.as_user
    if user.as_uid:
        yield "Impersonate-Uid", user.as_uid
    yield from (("Impersonate-Group", group) for group in user.as_groups)
    for key, values in user.as_user_extra.items():
        yield from ((f"Impersonate-Extra-{quote(key, safe=_IN_HEADER_NAMES)}", value) for value in values)


def _file_or_data(path: str, data: bytes, option: str) -> bytes:
    if path and data:
        raise InputError(f"cannot be combined with {option}-data", field=option)
    return _read(path) if path else data


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise file_error(error, path) from None


def _tls(cluster: ClusterEntry, authority: bytes, proof: _Proof) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(
            cadata=authority.decode("ascii", "ignore") if authority else None
        )
        if proof.certificate:
            # The ssl module takes a key only from a file. This one is the user's alone, and soon gone.
            with tempfile.NamedTemporaryFile() as file:
                file.write(proof.certificate + b"\n" + proof.key)
                file.flush()
                context.load_cert_chain(file.name, password="")
    except (OSError, ValueError) as error:
        raise InputError(f"a certificate or its key cannot be used: {error}") from None
    # Python 3.13 turns the strict checks on, and the authorities of many clusters do not meet them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # kubectl trusts any certificate that the kubeconfig names, even one that is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if cluster.insecure_skip_tls_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
