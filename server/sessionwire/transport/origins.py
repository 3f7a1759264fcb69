"""Which web pages may reach the server."""

import re
from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.settings import canonical_origin

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip")


def is_loopback(host: str | None) -> bool:
    if not host:
        return False
    return host.lower() == "localhost" or _is_loopback_address(host) is True


def _is_loopback_address(text: str) -> bool | None:
    """None if the text is not an IP address."""
    try:
        address = ip_address(text)
    except ValueError:
        return None
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return (mapped or address).is_loopback


def check_origin(request: HTTPConnection, listed: frozenset[str], is_open: bool) -> None:
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    try:
        problem = (
            _not_local(request, host, origin) if is_open else _not_listed(host, origin, listed)
        )
    except ValueError:
        problem = "The Host or the Origin header is malformed."
    if problem:
        raise SessionwireError("forbidden", problem)


def _not_local(request: HTTPConnection, host: str, origin: str | None) -> str | None:
    # The Host check stops DNS rebinding.
    names = [f"//{host}"] if origin is None else [f"//{host}", origin]
    # An app may listen on a public interface, where a remote program can forge the Host.
    is_remote = request.client and _is_loopback_address(request.client.host) is False
    if is_remote or not all(is_loopback(urlsplit(name).hostname) for name in names):
        return "An open server answers only to localhost. Use a secret to go further."
    if _is_relayed_from_elsewhere(request):
        return "An open server doesn't answer through a proxy. Use a secret to go further."
    return None


def _is_relayed_from_elsewhere(request: HTTPConnection) -> bool:
    """A proxy on this machine looks like a local client, and may send our own address as Host.

    A proxy is let through if it reports a local visitor, as a front end's development server does.
    """
    if request.scope.get("http_version") == "1.0":  # nginx by default, which adds no header.
        return True
    headers = request.headers
    if not any(name.startswith(_PROXY_HEADERS) for name in headers):
        return False

    def named(parameter: str, *own_headers: str) -> list[str]:
        forwarded = ",".join(headers.getlist("forwarded"))
        values = re.findall(rf'\b{parameter}="?([^",;]*)', forwarded, re.IGNORECASE)
        values += [value for header in own_headers for value in headers.getlist(header)]
        return [each.strip() for value in values for each in value.split(",")]

    visitors = named("for", "x-forwarded-for", "x-real-ip")
    return not visitors or not all(
        is_loopback(name) or is_loopback(urlsplit(f"//{name}").hostname)
        for name in visitors + named("host", "x-forwarded-host")
    )


def _not_listed(host: str, origin: str | None, listed: frozenset[str]) -> str | None:
    if origin is None or "*" in listed:
        return None
    # A proxy that ends TLS hides our scheme, so either one counts as our own.
    own = {canonical_origin(f"{scheme}://{host}") for scheme in ("http", "https") if host}
    if canonical_origin(origin) in own | listed:
        return None
    return f"The origin {quote(origin)} is not this server's, nor in SESSIONWIRE_ORIGINS."
