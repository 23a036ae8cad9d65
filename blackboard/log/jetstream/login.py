"""How to log in to NATS: from the URL, or else from the variables that the NATS tools read."""

import os
import re
import ssl
from pathlib import Path
from typing import Any

from nats.aio.client import RawCredentials

from blackboard.common.checkout import expand_home
from blackboard.common.errors import Invalid
from blackboard.common.textfiles import decode, with_line_feeds
from blackboard.log.address import OPTIONS, Address

_SEED = re.compile(r"\bSU[A-Z2-7]{56}\b")


def connect_options(address: Address) -> dict[str, Any]:
    """The credentials and TLS settings, as keywords for `nats.connect`."""
    ambient = {key: path for key, name in OPTIONS.items() if (path := os.environ.get(name))}
    if address.login or address.files.keys() & {"creds", "nkey"}:
        options = _identity(address.login, address.files)
    else:
        names = {key: f"NATS_{key.upper()}" for key in ("user", "password", "token")}
        login = {key: text for key, name in names.items() if (text := os.environ.get(name))}
        options = _identity(login, ambient)
    files = ambient | address.files
    tls = {key: expand_home(path) for key, path in files.items() if key.startswith("tls")}
    if tls or address.scheme == "tls":
        options["tls"] = _tls_context(tls)
    return options


def _identity(login: dict[str, str], files: dict[str, str]) -> dict[str, Any]:
    if path := files.get("creds"):
        text = _read(path)
        if "BEGIN NATS USER JWT" not in text or "BEGIN USER NKEY SEED" not in text:
            raise Invalid(
                f"{path} is not a NATS credentials file.", "It must hold a user's JWT and seed."
            )
        # nats-py reads a path afresh at each connection, but knows only UTF-8 and line feeds.
        is_plain = (file := expand_home(path)).read_bytes() == text.encode()
        return {**login, "user_credentials": str(file) if is_plain else RawCredentials(text)}
    if path := files.get("nkey"):
        seed = _SEED.search(_read(path))
        if seed is None:
            raise Invalid(f"{path} holds no nkey seed.", "A user's seed starts with SU.")
        return {**login, "nkeys_seed_str": seed[0]}
    return dict(login)


def _read(path: str) -> str:
    try:
        return with_line_feeds(decode(expand_home(path).read_bytes(), "", lenient=True))
    except (OSError, ValueError, Invalid) as error:
        cause = getattr(error, "strerror", "its path is malformed")
        # The value stays out of the message: people put the secret itself here by mistake.
        raise Invalid(
            f"Cannot read the NATS credentials or nkey file: {cause}.",
            "Check the path in the URL's creds or nkey option, or in NATS_CREDS or NATS_NKEY.",
        ) from None


def _tls_context(files: dict[str, Path]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=files.get("tlsca"))
        if "tlscert" in files:
            context.load_cert_chain(files["tlscert"], files.get("tlskey"), password="")
    except (OSError, ValueError) as error:
        raise Invalid(
            f"Cannot load the TLS files {', '.join(map(str, files.values()))}: {error}.",
            "Give PEM files, with a key that needs no passphrase.",
        ) from error
    return context
