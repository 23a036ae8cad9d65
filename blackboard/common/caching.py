"""Things that are made on first use, and kept."""

import functools
import re
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar, cast

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """`functools.cached_property`, without the lock that it has on Python 3.11.

    All instances of a class share that lock. So threads wait for each other, and a process that is
    forked while a thread holds the lock waits for ever.
    """

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self.lock = nullcontext()


class _Regex:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> object:
        found = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return found


def regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, but lazy, since most commands use few of a module's patterns.

    Call the result's methods. It cannot be passed to the functions of `re`.
    """
    return cast(re.Pattern[str], _Regex(pattern, flags))
