"""Where a request comes from. A proxy's word on that counts only if the settings name the proxy."""

import ipaddress
from dataclasses import dataclass

from fastapi import Request

from hearank.settings.schedulers import ProxySettings


@dataclass(frozen=True)
class Sender:
    address: str
    name: str  # that a sign-on proxy gave, if any


def sender_of(request: Request, proxy: ProxySettings) -> Sender:
    peer = request.client.host if request.client else ""
    if not _is_proxy(peer, proxy):
        return Sender(peer, "")
    # Each proxy appends its caller, so all before the last stranger is that stranger's own word.
    hops = [hop.strip() for hop in ",".join(request.headers.getlist("x-forwarded-for")).split(",")]
    address = next((hop for hop in reversed(hops) if hop and not _is_proxy(hop, proxy)), peer)
    # Of two names, one is the caller's own.
    names = request.headers.getlist(proxy.user_header) if proxy.user_header else []
    return Sender(address, names[0].encode("latin-1").decode(errors="replace").strip() if len(names) == 1 else "")


def is_encrypted(request: Request) -> bool:
    """Between the browser and whatever it talks to. A false yes harms only its sender, so anyone's word will do."""
    said = request.url.scheme, request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", "")
    return any(word.startswith("https") for word in said)


def is_from_another_site(request: Request) -> bool:
    """Browsers say so, and no page can change what they say. Programs say nothing."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # That header is sent only over HTTPS and to loopback.
    if (origin := request.headers.get("origin")) is None:
        return False
    return origin.partition("://")[2] not in (request.headers.get("host"), request.headers.get("x-forwarded-host"))


def _is_proxy(address: str, proxy: ProxySettings) -> bool:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    return any(parsed in network for network in proxy.addresses)
