"""Verbs as routes: which are served, and checking a request's arguments."""

import json
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from typing import Any
from urllib.parse import quote

from blackboard import Board
from blackboard.common.errors import Invalid
from blackboard.features.access.verbs import token_limits
from blackboard.features.access.verbs.tokens import Token
from blackboard.interfaces.cli.parameters import DEFAULT_LIMIT
from blackboard.interfaces.cli.verbs import find_verb, members
from blackboard.interfaces.files.json_text import TooManyValues, check_size
from blackboard.interfaces.results import reply
from blackboard.kernel import installed
from blackboard.kernel.model.times import parse_seconds
from blackboard.kernel.write.verbs import BoundVerb, Group, Verb

MAX_LIMIT = 1000
MAX_WAIT_SECONDS = 30
_MAX_CAUTION_CHARS = 3000
"""Some proxies refuse a response whose headers pass 4 KB."""


@cache
def served() -> dict[str, tuple[tuple[str, ...], Verb[..., Any]]]:
    """For each name after /v1/, its verb's group and the verb. `local` verbs are left out."""
    routes = {"/".join(path): (path[:-1], verb) for path, verb in _verbs(()) if not verb.local}
    for feature in installed.features():
        for route, name in feature.routes.items():
            routes[route] = tuple(name.split(".")[:-1]), find_verb(name)
    return routes


def _verbs(path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Verb[..., Any]]]:
    for name, member in members(path).items():
        if isinstance(member, Group):
            yield from _verbs((*path, name))
        else:
            yield (*path, name), member


def cancels_on_disconnect(name: str) -> bool:
    """Whether the verb waits, or takes a claim or run that must be given back."""
    _, verb = served()[name]
    return verb.defers or verb.give_back is not None


def prepared(
    board: Board, token: Token, name: str, body: bytes, key: str | None, at: str | None
) -> tuple[BoundVerb[..., Any], dict[str, Any]]:
    """The verb and its arguments, if the token allows them."""
    path, verb = served()[name]
    token_limits.check_verb(token, name, verb)
    arguments, defaults = _arguments(body), {each.name: each.default for each in verb.parameters}
    if verb.writes:  # refuse now, since the verb may wait or touch a file before it writes
        token_limits.check_writable(token)
    keyed = key is not None and "idempotency_key" in defaults
    if keyed and arguments.setdefault("idempotency_key", key) != key:
        raise Invalid("The header and the body give two idempotency keys.", "Give one.")
    arguments |= _bounds(defaults | verb.checked(arguments))
    token_limits.check_topics(token, verb, arguments)
    board = board if at is None else board.at(at)
    token_limits.check_records(token, arguments, token_limits.record_parameters(verb), board)
    return getattr(reduce(getattr, path, board), verb.name), arguments


def encoded(result: object) -> bytes:
    return json.dumps(reply(result), separators=(",", ":")).encode()


def caution_header(cautions: Sequence[str]) -> dict[str, str]:
    """Cautions, each percent-encoded, with commas between. Those that do not fit are counted."""
    said: list[str] = []
    for text in cautions:
        item = quote(text, safe=" ", errors="backslashreplace")
        if sum(map(len, said)) + 2 * len(said) + len(item) > _MAX_CAUTION_CHARS:
            said.append(f"{len(cautions) - len(said)} more did not fit.")
            break
        said.append(item.strip())
    return {"Blackboard-Caution": ", ".join(said)} if said else {}


def _arguments(body: bytes) -> dict[str, Any]:
    hint = "Send the verb's parameters as one JSON object, as /openapi.json describes."
    try:
        check_size(body.decode("latin-1"))  # Latin-1 never fails, and keeps JSON's punctuation
        arguments = json.loads(body) if body.strip() else {}
    except TooManyValues as error:
        raise Invalid(f"The body {error}.", "Send less at once.") from None
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The body is not JSON: {str(error)[:200]}.", hint) from None
    if not isinstance(arguments, dict):
        raise Invalid("The body is not a JSON object.", hint)
    return arguments


def _bounds(given: dict[str, Any]) -> dict[str, int]:
    """Give `limit`, `timeout` and `wait` a value if they have none, and refuse large ones."""
    bounds = {}
    if "limit" in given and given["limit"] is None:
        bounds["limit"] = DEFAULT_LIMIT
    elif given.get("limit", 0) > MAX_LIMIT:
        raise Invalid(f"`limit` may be {MAX_LIMIT:,} at most.", "Follow `cursor` for more.")
    for name in {"timeout", "wait"}.intersection(given):
        if given[name] is None:
            bounds[name] = MAX_WAIT_SECONDS
        elif parse_seconds(given[name]) > MAX_WAIT_SECONDS:
            raise Invalid(f"`{name}` may be {MAX_WAIT_SECONDS} seconds at most.", "Ask again.")
    return bounds
