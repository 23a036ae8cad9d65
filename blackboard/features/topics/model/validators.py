"""`jsonschema`'s validators, with a bound on the work of one check.

The library searches with `re`, which may never return, and compares every pair of items for
`uniqueItems`. It does so inside helpers that no keyword can replace, so our validators run copies
of its functions in which those names mean something else. Other users of the library see no change.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from types import FunctionType, SimpleNamespace
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from .regexes import Searcher

FREE_STEPS = 100_000
MAX_STEPS_PER_VALUE = 1000


class TooManySteps(Exception):
    """The schema goes over the same data again and again."""


class _Check:
    """The steps and time that one check has left. A step applies one keyword to one value."""

    def __init__(self, schema: object, data: object) -> None:
        self._steps = FREE_STEPS
        self._unmeasured = [(schema, data)]
        self.searcher = Searcher()

    def step(self) -> None:
        self._steps -= 1
        if self._steps < 0:
            if not self._unmeasured:
                raise TooManySteps
            schema, data = self._unmeasured.pop()
            self._steps = _count(data) * min(4 * _count(schema), MAX_STEPS_PER_VALUE)


_CHECK: ContextVar[_Check] = ContextVar("blackboard_schema_check")


def schema_error(schema: dict[str, Any]) -> ValidationError | None:
    """The first way in which this is not a JSON Schema."""
    rules = _dialect(schema).META_SCHEMA
    return _checked(rules, schema, lambda errors: next(errors, None))


def data_error(schema: dict[str, Any], data: object) -> ValidationError | None:
    """The most telling way in which the data fails the schema."""
    return _checked(schema, data, best_match)


def _checked(
    schema: dict[str, Any],
    data: object,
    choose: Callable[[Iterator[ValidationError]], ValidationError | None],
) -> ValidationError | None:
    token = _CHECK.set(_Check(schema, data))
    try:
        return choose(_validator(msgspec.json.encode(schema)).iter_errors(data))
    finally:
        _CHECK.reset(token)


@lru_cache(maxsize=256)
def _validator(encoded: bytes) -> Any:
    schema = msgspec.json.decode(encoded)
    dialect = _dialect(schema)
    return _bounded(dialect)(schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)


def _dialect(schema: Any, default: Any = Draft202012Validator) -> Any:
    if isinstance(schema, dict) and isinstance(schema.get("$schema"), str):
        return validators.validator_for(schema, default=default)
    return default


def _bounded_dialect(schema: Any, default: Any) -> Any:
    """The bounded validator for a part of a schema, which may name a dialect of its own."""
    dialect = _dialect(schema, None)
    return _bounded(dialect) if dialect else default


@cache
def _bounded(dialect: Any) -> Any:
    keywords = {name: _counted(_copy(keyword)) for name, keyword in dialect.VALIDATORS.items()}
    bounded: Any = validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
    bounded.evolve = _copy(bounded.evolve)
    return bounded


def _counted(keyword: Callable[..., Any]) -> Callable[..., Any]:
    def counted(*arguments: Any) -> Any:
        _CHECK.get().step()
        return keyword(*arguments)

    return counted


def _copy(function: Any) -> Any:
    """One of the library's functions, calling our replacements and copies of its helpers."""
    if not isinstance(function, FunctionType) or not function.__module__.startswith("jsonschema."):
        return function
    names = function.__globals__ | _REPLACEMENTS
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    for name in names.keys() & function.__code__.co_names:
        if name.startswith("find_"):
            names[name] = copy if names[name] is function else _as_set(_copy(names[name]))
    return copy


def _as_set(find: Callable[..., Iterable[Any]]) -> Callable[..., set[Any]]:
    """Make a helper return a set, since the library searches its list for every key or index."""
    return lambda *arguments, **named: set(find(*arguments, **named))


def _all_differ(items: list[Any]) -> bool:
    return len(set(map(_identity, items))) == len(items)


def _identity(value: Any) -> Hashable:
    """A key that is equal when JSON values are: 1 equals 1.0, but does not equal true."""
    if isinstance(value, dict):
        return frozenset((key, _identity(each)) for key, each in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    # As text, since numbers can be chosen so that their hashes collide.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _count(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count, inner))


_REPLACEMENTS = {
    "re": SimpleNamespace(search=lambda pattern, text: _CHECK.get().searcher.search(pattern, text)),
    "uniq": _all_differ,
    "validator_for": _bounded_dialect,
}
