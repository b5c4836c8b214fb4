"""Which HTTP proxy leads to the API server, by the rules of Go's net/http, which kubectl follows."""

import os
import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from muster.errors import UserError

_HOST_AND_PORT = re.compile(r"(?:\[(.*)\]|([^:]*)):([^:]*)")


def proxy_for(server: URL, configured: str) -> URL | None:
    """`configured` is the kubeconfig's proxy-url, which NO_PROXY does not override."""
    proxy = configured or ("" if _is_exempt(server) else _variable(f"{server.scheme}_proxy"))
    if not proxy:
        return None
    with suppress(ValueError):
        url = URL(proxy if "://" in proxy else f"http://{proxy}")
        if url.scheme in ("http", "https") and url.host:
            return url
    raise UserError("the proxy must be an http:// or https:// URL; check proxy-url and HTTPS_PROXY")


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _is_exempt(server: URL) -> bool:
    entries = ["127.0.0.0/8", "::1", *_variable("no_proxy").lower().split(",")]
    return server.host == "localhost" or any(_covers(entry.strip(), server) for entry in entries)


def _covers(entry: str, server: URL) -> bool:
    """An entry is `*`, a network, or an address or a domain with or without a port."""
    if entry == "*":
        return True
    address = _address(server.host or "")
    if "/" in entry:
        try:
            return address is not None and address in ip_network(entry, strict=False)
        except ValueError:
            return False
    if parts := _HOST_AND_PORT.fullmatch(entry):
        if parts[3] not in ("", str(server.port)):
            return False
        entry = parts[1] or parts[2]
    if address is not None or not entry:
        return address is not None and address == _address(entry)
    # example.com covers itself and its subdomains; .example.com and *.example.com only the subdomains.
    domain = entry[1:] if entry.startswith("*.") else entry
    suffix = domain if domain.startswith(".") else f".{domain}"
    return any(host and (host == domain or host.endswith(suffix)) for host in (server.host, server.raw_host))


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
