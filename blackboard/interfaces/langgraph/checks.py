"""Refusing settings that make no sense, and names and values that a board cannot store."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, cast

from langgraph.store.base import IndexConfig, TTLConfig

from blackboard.common.errors import Invalid
from blackboard.features.graphs.model import MAX_MINUTES
from blackboard.kernel.model.values import plain_json

MAX_NAME_CHARS = 2000


def name(what: str, given: object) -> str:
    if len(text := str(given)) > MAX_NAME_CHARS:
        raise Invalid(f"A {what} may have {MAX_NAME_CHARS:,} characters.", "Use a shorter one.")
    if type(text) is str and text.isprintable():
        return text
    return str(json_object(f"The {what}", {what: text})[what])


def json_object(what: str, given: object) -> dict[str, Any]:
    try:
        plain = plain_json(given)
    except ValueError as error:
        raise Invalid(f"{what} {error}.", "Correct it and try again.") from None
    if not isinstance(plain, dict):
        raise Invalid(f"{what} must be a dict.", 'Wrap it, as in {"value": ...}.')
    return plain


def minutes(what: str, given: Any) -> float | None:
    """Check a number of minutes. A negative one has already run out, and counts as 0."""
    if given is None:
        return None
    if isinstance(given, bool) or not isinstance(given, Real) or not given <= MAX_MINUTES:
        raise Invalid(
            f"`{what}` must be a number of minutes, up to 100 years, and is {given!r}.",
            "Give a number such as 60, or None.",
        )
    return 0.0 if given < 0 else float(given)


def interval(given: Any) -> float | None:
    checked = minutes("sweep_interval_minutes", given)
    if checked is not None and given < 0:
        raise Invalid("`sweep_interval_minutes` cannot be negative.", "Give a number such as 5.")
    return checked


def paths(what: str, given: Any) -> list[str]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(path, str) for path in listed):
        raise Invalid(f"`{what}` must be a list of paths.", 'Give one such as ["title", "a[*].b"].')
    return listed


def ttl_config(given: TTLConfig | None) -> TTLConfig | None:
    if given is None:
        return None
    config = _settings("ttl", given, TTLConfig.__annotations__, '{"default_ttl": 60}')
    minutes("default_ttl", config.get("default_ttl"))
    interval(config.get("sweep_interval_minutes"))
    return cast(TTLConfig, config)


def index_config(given: IndexConfig | None) -> IndexConfig | None:
    if not given:
        return None
    example = '{"embed": model, "dims": 1536}'
    config = _settings("index", given, [*IndexConfig.__annotations__, "text_fields"], example)
    embed, dims = config.get("embed"), config.get("dims")
    if not (isinstance(embed, str) or callable(embed) or hasattr(embed, "embed_documents")):
        raise Invalid(
            "`index` needs `embed`.", "Give an Embeddings object, a function or 'provider:model'."
        )
    if dims is not None and (not isinstance(dims, int) or dims < 1):
        raise Invalid(f"`dims` cannot be {dims!r}.", "Give the length of the model's vectors.")
    # LangGraph's SQLite store calls this setting `text_fields`.
    if fields := config.get("fields") or config.get("text_fields"):
        config["fields"] = paths("fields", fields)
    return cast(IndexConfig, config)


def _settings(what: str, given: object, known: Iterable[str], example: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise Invalid(f"`{what}` must be a dict.", f"Give one such as {example}.")
    if unknown := [key for key in given if key not in known]:
        raise Invalid(f"`{what}` has no setting {unknown[0]!r}.", f"Use {', '.join(known)}.")
    return dict(given)
