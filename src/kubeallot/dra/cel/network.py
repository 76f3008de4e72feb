"""The URLs, IP addresses and CIDRs of Kubernetes' CEL library, parsed as Go parses them."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote, unquote_plus

from kubeallot.dra.cel.values import EvaluationError, Opaque

_URL = re.compile(
    r"(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*):)?(?://(?P<authority>[^/?]*))?(?P<path>[^?]*)(?:\?(?P<query>.*))?"
)
_HOST = re.compile(r"(?P<name>\[.*\]|(?!\[).*?)(?::(?P<port>[0-9]*))?")
# The ASCII characters that Go allows in each part. A host may also have any character beyond ASCII.
_HOST_TEXT = re.compile(r"(?:[\w.~!$&'()*+,;=:\[\]<>\"-]|[^\0-\x7f]|%25|%[89A-Fa-f][0-9A-Fa-f])*")
_USER_TEXT = re.compile(r"[\w.:~!$&'()*+,;=%@-]*", re.ASCII)
_ESCAPED_PATH = re.compile(r"[\w.~!$&'()*+,;=:@\[\]%/-]*", re.ASCII)
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_CONTROL = re.compile(r"[\0-\x1f\x7f]")
_PREFIX_LENGTH = re.compile(r"0|[1-9][0-9]{0,2}")


@dataclass(frozen=True)
class Url(Opaque):
    type_name = "kubernetes.URL"

    scheme: str
    user: str
    host: str
    escaped_path: str
    query: str
    fragment: str

    def _split_host(self) -> tuple[str, str]:
        parts = _HOST.fullmatch(self.host)
        return (parts["name"], parts["port"] or "") if parts else (self.host, "")

    def hostname(self) -> str:
        name = self._split_host()[0]
        return name[1:-1] if name.startswith("[") else name

    def port(self) -> str:
        return self._split_host()[1]

    def query_values(self) -> dict[str, list[str]]:
        values: dict[str, list[str]] = {}
        for pair in self.query.split("&"):
            if pair and ";" not in pair and not _BAD_ESCAPE.search(pair):
                key, _, value = pair.partition("=")
                values.setdefault(unquote_plus(key), []).append(unquote_plus(value))
        return values


def parse_url(text: str) -> Url:
    """Parse an absolute URL or an absolute path."""
    check_url(text)
    rest, _, fragment = text.partition("#")
    url = _parse(rest, fragment)
    if url is None or _BAD_ESCAPE.search(fragment):
        raise _url_error(text)
    return url


def check_url(text: str) -> None:
    """Check the text as Go checks the target of an HTTP request, in which `#` is an ordinary character."""
    # Without a scheme, a request's target is all path, even if it starts with two slashes.
    url = _parse(f"/.{text}" if text.startswith("/") else text, "")
    if url is None or not (url.scheme or text.startswith("/") or text == "*"):
        raise _url_error(text)


def _url_error(text: str) -> EvaluationError:
    return EvaluationError(f'URL parse error during conversion from string: parse "{text}": invalid URL')


def _parse(text: str, fragment: str) -> Url | None:
    parts = None if _CONTROL.search(text) else _URL.fullmatch(text)
    if parts is None:
        return None
    scheme, path, query = (parts["scheme"] or "").lower(), parts["path"], parts["query"] or ""
    if scheme and path and not path.startswith("/"):
        # A URL such as mailto:name has neither host nor path. What follows its scheme only tells it apart.
        return Url(scheme, path, "", "", query, fragment)
    user, _, host = (parts["authority"] or "").rpartition("@")
    name = _HOST.fullmatch(host)
    if name is None or (":" in name["name"] and not host.startswith("[") and not _ends_in_port(host)):
        return None
    if not (_HOST_TEXT.fullmatch(host) and _USER_TEXT.fullmatch(user)) or _BAD_ESCAPE.search(
        f"{user} {path}"
    ):
        return None
    if not _ESCAPED_PATH.fullmatch(path):
        path = quote(unquote(path, errors="surrogateescape"), safe="/$&+,:;=@", errors="surrogateescape")
    return Url(scheme, user, unquote(host), path, query, fragment)


def _ends_in_port(host: str) -> bool:
    return re.fullmatch(r"[0-9]*", host.rpartition(":")[2]) is not None


@dataclass(frozen=True)
class Ip(Opaque):
    type_name = "net.IP"

    address: ipaddress.IPv4Address | ipaddress.IPv6Address

    def __str__(self) -> str:
        return str(self.address)

    def is_link_local_multicast(self) -> bool:
        packed = self.address.packed
        if self.address.version == 4:
            return packed[:3] == bytes([224, 0, 0])
        return packed[0] == 0xFF and packed[1] & 0x0F == 2

    def is_global_unicast(self) -> bool:
        """Private addresses count as global, as they do in Go."""
        address = self.address
        is_special = address.is_unspecified or address.is_loopback or address.is_link_local
        return not (is_special or address.is_multicast or address.packed == b"\xff" * 4)


def parse_ip(text: str) -> Ip:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        raise EvaluationError(f'IP Address "{text}" parse error during conversion from string') from None
    if "%" in text:
        raise EvaluationError(f'IP address "{text}" with zone value is not allowed')
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped is not None:
        raise EvaluationError(f'IPv4-mapped IPv6 address "{text}" is not allowed')
    return Ip(address)


@dataclass(frozen=True)
class Cidr(Opaque):
    """An address with a prefix length. The bits beyond the prefix are kept until it is masked."""

    type_name = "net.CIDR"

    ip: Ip
    prefix_length: int

    def __str__(self) -> str:
        return f"{self.ip}/{self.prefix_length}"

    @property
    def _network(self) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
        return ipaddress.ip_network(str(self), strict=False)

    def masked(self) -> "Cidr":
        return Cidr(Ip(self._network.network_address), self.prefix_length)

    def contains_ip(self, ip: Ip) -> bool:
        return ip.address in self._network

    def contains_cidr(self, other: "Cidr") -> bool:
        return self.prefix_length <= other.prefix_length and self.contains_ip(other.ip)


def parse_cidr(text: str) -> Cidr:
    address, _, length = text.rpartition("/")
    problem = EvaluationError(f'network address parse error during conversion from string: "{text}"')
    try:
        ip = parse_ip(address)
    except EvaluationError:
        raise problem from None
    if not _PREFIX_LENGTH.fullmatch(length) or int(length) > ip.address.max_prefixlen:
        raise problem
    return Cidr(ip, int(length))
