"""Chooses the proxy for an API server by kubectl's rules, which are not those of Python's urllib."""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from kubeallot.api.errors import InputError


def proxy_for(server: str, stated: str, environment: Mapping[str, str]) -> str | None:
    """`stated` is the kubeconfig's `proxy-url`. It is used even for loopback, and whatever NO_PROXY says."""
    if stated:
        return _checked(stated, "proxy-url")
    url = urlsplit(server)
    name = "HTTPS_PROXY" if url.scheme == "https" else "HTTP_PROXY"
    proxy = environment.get(name) or environment.get(name.lower())
    exempt = environment.get("NO_PROXY") or environment.get("no_proxy") or ""
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    if (
        not proxy
        or is_loopback(host)
        or any(_covers(each.strip(), host, port) for each in exempt.lower().split(","))
    ):
        return None
    return _checked(proxy if "://" in proxy else f"http://{proxy}", name)


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _checked(proxy: str, source: str) -> str:
    """The error does not quote the address, since that may hold a password."""
    with suppress(ValueError):
        url = urlsplit(proxy)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return proxy
    raise InputError("only http:// and https:// proxies are supported", field=source)


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY is `*`, a network, or an address or a domain with an optional port."""
    address = _address(host)
    if entry == "*":
        return True
    with suppress(ValueError):
        network = ip_network(entry, strict=False)
        return address is not None and address in network
    name, colon, own_port = entry.rpartition(":")
    if not colon:
        name = entry
    elif own_port != str(port):
        return False
    if address:
        return address == _address(name.strip("[]"))
    # With a leading dot an entry covers only subdomains. Without one it covers the domain itself too.
    name = name.removeprefix("*") if name.startswith("*.") else name
    return host.endswith(name) if name.startswith(".") else bool(name) and f".{host}".endswith(f".{name}")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
