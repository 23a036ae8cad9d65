"""Checking a webhook's URL, and the local file that holds its full URL and secret.

Error messages here quote only a URL's host, since the rest may be a credential.
"""

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from pydantic import Field

from blackboard.common.errors import Denied, Invalid
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.write.session import Session

MAX_URL_CHARS = 4000
_PORTS = {"http": 80, "https": 443}
_NAT64, _UNICAST = ip_network("64:ff9b::/96"), ip_network("2000::/3")
_PROTOCOLS = ip_network("192.0.0.0/24")


class Target(Frozen):
    """What a webhook's file holds. None of the URL's path, and no secret, goes in the log."""

    url: str = Field(repr=False)
    secret: str = Field(repr=False)
    allow_private: bool


def file_of(session: Session, id: str) -> Path:
    folder = session.writer.keyring.folder / session.replica.progress.board
    return folder / f"webhook-{quote(id, safe='')}.json"


def endpoint(url: str) -> tuple[str, str, int]:
    """The scheme, host and port of a well-formed URL."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
        if (
            re.fullmatch(f"[!-~]{{1,{MAX_URL_CHARS}}}", url)
            and re.fullmatch(r"[\w.:-]+", host)
            and host.encode("idna")
            and port != 0
        ):
            return parts.scheme, host, port or _PORTS[parts.scheme]
    except (ValueError, KeyError):
        pass
    raise Invalid(
        f"`url` must be an http or https URL of up to {MAX_URL_CHARS:,} ASCII characters.",
        "Write it like https://example.com/hook, with spaces and the like percent-encoded.",
    )


def origin_of(url: str) -> str:
    return f"{endpoint(url)[0]}://{urlsplit(url).netloc.rpartition('@')[2]}"


def is_public(text: str) -> bool:
    """Whether an IP address is public. Mapped IPv4 is judged as IPv4, and tunnels never are."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            address = IPv4Address(address.packed[-4:])
        elif address not in _UNICAST or address.sixtofour or address.teredo:
            return False
    return address.is_global and not address.is_multicast and address not in _PROTOCOLS


def addresses(url: str, *, allow_private: bool) -> list[Any]:
    """What `getaddrinfo` gives for the URL's host. Refuses private addresses unless allowed."""
    _, host, port = endpoint(url)
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    if not (allow_private or all(is_public(str(each[4][0])) for each in found)):
        raise Denied(
            f"{host} has a private, loopback, link-local or reserved address.",
            "If you mean that, add the webhook with `allow_private` (--allow-private).",
        )
    return found
