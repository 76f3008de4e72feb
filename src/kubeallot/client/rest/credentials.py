"""Where the API server is and how to log in, from a kubeconfig or a pod's service account.

kubernetes-asyncio reads those, and runs exec plugins. Nothing else of it is used.
"""

import os
import ssl
from urllib.parse import urlsplit

import msgspec
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from kubeallot.api.errors import InputError


class Credentials(msgspec.Struct, frozen=True):
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    authorization: str


async def load_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    """There is no default address: without a kubeconfig that names a server, this raises InputError."""
    paths = kubeconfig or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    settings = Configuration()
    settings.host = ""
    try:
        if any(map(os.path.exists, paths.split(os.pathsep))):
            await _loader(paths, context).load_and_set(settings)
        elif not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
            load_incluster_config(settings, try_refresh_token=False)
        else:
            raise InputError("no such kubeconfig", hint="give --kubeconfig, or --start-cluster")
        return _credentials(settings)
    except InputError as error:
        raise error.within(file=paths) from None
    except Exception as error:  # The library passes on whatever a malformed file or a plugin raises.
        problem = str(error) or "its context is incomplete"
        raise InputError(f"cannot be used as a kubeconfig: {problem}", file=paths) from None


def _loader(paths: str, context: str | None) -> KubeConfigLoader:
    """As in kubectl the first file that names a context wins; the library would take the last."""
    merged = KubeConfigMerger(paths)
    named = (each.get("current-context") for each in merged.config_files.values())
    if not (context := context or next(filter(None, named), None)):
        raise InputError("no context is current", hint="give --context")
    # Without a base path, a relative file name is taken from the kubeconfig that holds it.
    return KubeConfigLoader(merged.config, context, config_base_path=None)


def _credentials(settings: Configuration) -> Credentials:
    server, authorization = settings.host or "", settings.api_key.get("BearerToken", "").strip()
    url = urlsplit(server)
    if url.scheme not in ("https", "http") or not url.hostname or url.port == 0:
        raise InputError(f'"{server}" is not the address of a server', hint="write https://HOST:PORT")
    if not authorization.isprintable():
        raise InputError("the token has a line break or a control character")
    return Credentials(server, _tls(settings), settings.tls_server_name, settings.proxy, authorization)


def _tls(settings: Configuration) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Python 3.13 turns this on, and the authorities of many clusters do not meet it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not settings.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    return context
