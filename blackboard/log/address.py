"""A board's NATS URL, taken apart. No message or repr made here holds a credential."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

from blackboard.common.caching import regex
from blackboard.common.errors import Invalid

OPTIONS = {
    "creds": "NATS_CREDS",
    "nkey": "NATS_NKEY",
    "tlsca": "NATS_CA",
    "tlscert": "NATS_CERT",
    "tlskey": "NATS_KEY",
}
"""The query options that name a file, and the variables that stand in for them."""
LEAST_MAX_BYTES = 4096

_URL = regex(
    r"(?P<scheme>nats|tls)://(?:(?P<login>.*?)@)??(?P<hosts>[^/@?]*)"
    r"(?:/(?P<name>[^/@?]*)/?)?(?:\?(?P<query>.*))?",
    re.IGNORECASE,
)
_HOST = regex(r"(?:\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_.-]+)(?::([0-9]{1,5}))?")
_NAME = regex(r"[A-Za-z0-9_-]{1,64}")
_SIZE = regex(r"[0-9.]+([KMGT]i?B)?", re.IGNORECASE)
_FORM = "Write it as nats://HOST:4222/NAME, and percent-encode punctuation in a password."


@dataclass(frozen=True)
class Address:
    scheme: str
    hosts: tuple[str, ...]
    name: str
    login: dict[str, str] = field(repr=False)
    """`user` and `password`, or `token`, or nothing."""
    files: dict[str, str]
    domain: str = ""
    """The JetStream domain that holds the board; by default, that of the server."""
    max_bytes: int | None = None
    """The room to reserve for the log and the blobs together."""

    def __str__(self) -> str:
        """The URL without credentials. It keeps the domain, which tells two boards apart."""
        domain = f"?domain={self.domain}" if self.domain else ""
        return f"{self.scheme}://{','.join(self.hosts)}/{self.name}{domain}"


def parse(url: str) -> Address:
    parts = _URL.fullmatch(url)
    if parts is None:
        raise Invalid("The board's URL is malformed.", _FORM)
    hosts = tuple(parts["hosts"].split(","))
    for host in hosts:
        found = _HOST.fullmatch(host)
        if found is None or not 0 < int(found[1] or 4222) < 65536:
            raise Invalid("The board's URL has a malformed host or port.", _FORM)
    if not parts["name"]:
        raise Invalid("The URL names no board.", _FORM)
    options = _options(parts["query"] or "")
    return Address(
        parts["scheme"].lower(),
        hosts,
        _name("name", parts["name"]),
        _login(parts["login"] or ""),
        {option: path for option, path in options.items() if option in OPTIONS},
        _name("domain", options["domain"]) if "domain" in options else "",
        _size(options["max_bytes"]) if "max_bytes" in options else None,
    )


def _name(what: str, text: str) -> str:
    if not _NAME.fullmatch(text):
        raise Invalid(
            f"The board's {what} in the URL is not allowed.",
            "Use 1 to 64 characters from A-Z, a-z, 0-9, '_' and '-'.",
        )
    return text


def _size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter

    with suppress(ValueError, OverflowError):
        size = int(TypeAdapter(ByteSize).validate_python(text))
        if _SIZE.fullmatch(text) and LEAST_MAX_BYTES <= size < 2**63:
            return size
    raise Invalid(
        f"The URL's max_bytes is not a size of {LEAST_MAX_BYTES:,} bytes or more.",
        "Write it as 500000000, 500MB or 2GiB.",
    )


def _login(text: str) -> dict[str, str]:
    user, colon, password = text.partition(":")
    if colon:
        return {"user": unquote(user), "password": unquote(password)}
    return {"token": unquote(text)} if text else {}


def _options(query: str) -> dict[str, str]:
    options = {}
    for pair in filter(None, query.split("&")):
        option, _, value = pair.partition("=")
        if option not in (*OPTIONS, "domain", "max_bytes") or not value:
            raise Invalid(
                "The board's URL has an unknown or empty option.",
                f"The options are domain, max_bytes, and the files {', '.join(OPTIONS)}.",
            )
        options[option] = unquote(value)
    return options
