"""A board's NATS URL, taken apart. No message or repr made here holds a credential."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from blackboard.model.errors import Invalid

OPTIONS = {
    "creds": "NATS_CREDS",
    "nkey": "NATS_NKEY",
    "tlsca": "NATS_CA",
    "tlscert": "NATS_CERT",
    "tlskey": "NATS_KEY",
}
"""The query options, each the path of a file, and the variables that stand in for them."""

_URL = re.compile(
    r"(?P<scheme>nats|tls)://(?:(?P<login>.*?)@)??(?P<hosts>[^/@?]*)"
    r"(?:/(?P<name>[^/@?]*)/?)?(?:\?(?P<query>.*))?",
    re.IGNORECASE,
)
_HOST = re.compile(r"(?:\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_.-]+)(?::([0-9]{1,5}))?")
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_FORM = "Write it as nats://HOST:4222/NAME, and percent-encode punctuation in a password."


@dataclass(frozen=True)
class Address:
    scheme: str
    hosts: tuple[str, ...]
    name: str
    login: dict[str, str] = field(repr=False)
    """`user` and `password`, or `token`, or nothing."""
    files: dict[str, str]

    def __str__(self) -> str:
        return f"{self.scheme}://{','.join(self.hosts)}/{self.name}"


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
    if not _NAME.fullmatch(parts["name"]):
        raise Invalid(
            "The board's name in the URL is not allowed.",
            "Use 1 to 64 characters from A-Z, a-z, 0-9, '_' and '-'.",
        )
    return Address(
        parts["scheme"].lower(),
        hosts,
        parts["name"],
        _login(parts["login"] or ""),
        _files(parts["query"] or ""),
    )


def _login(text: str) -> dict[str, str]:
    user, colon, password = text.partition(":")
    if colon:
        return {"user": unquote(user), "password": unquote(password)}
    return {"token": unquote(text)} if text else {}


def _files(query: str) -> dict[str, str]:
    files = {}
    for pair in filter(None, query.split("&")):
        option, _, path = pair.partition("=")
        if option not in OPTIONS or not path:
            raise Invalid(
                "The board's URL has an unknown or empty option.",
                f"The options are {', '.join(OPTIONS)}; each takes the path of a file.",
            )
        files[option] = unquote(path)
    return files
