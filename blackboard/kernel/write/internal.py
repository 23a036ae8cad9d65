"""Private functions that a thin client runs on its server, as it does verbs. See `remote`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from .session import Session
from .verbs import Topics, Verb, giving_back

F = TypeVar("F")
P = ParamSpec("P")
T = TypeVar("T")


class Internal(Generic[F, P, T]):
    """Such a function. Its first argument is a session, a board or a group of verbs."""

    def __init__(self, function: Callable[Concatenate[F, P], T]) -> None:
        self.verb: Verb[..., Any] = Verb(function)
        self.name = f"{function.__module__}:{function.__qualname__}"
        self.__doc__ = function.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self.verb.__set_name__(owner, name)

    @overload
    def __get__(self, group: None, owner: type) -> Self: ...
    @overload
    def __get__(self, group: F, owner: type) -> "BoundInternal[P, T]": ...
    def __get__(self, group: F | None, owner: type) -> "Self | BoundInternal[P, T]":
        return self if group is None else BoundInternal(self, group)

    def __call__(self, first: F, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result = self._body(first, args, kwargs)
        if self.verb.defers:
            result = result.result(giving_back(self.verb, first, kwargs))
        return result  # type: ignore[no-any-return]

    async def aio(self, first: F, /, *args: P.args, **kwargs: P.kwargs) -> T:
        from .calls import begin

        give_back: Callable[[T], object] | None = giving_back(self.verb, first, kwargs)
        if self.verb.defers:
            return await self._body(first, args, kwargs).aio(give_back)  # type: ignore[no-any-return]
        return await begin(_session(first), partial(self, first, *args, **kwargs), give_back).aio()

    def receiver(self, session: Session) -> Any:
        """The first argument that the server passes to the function."""
        first = next(iter(inspect.signature(self.verb.function).parameters))
        if first == "self":
            return self.verb._owner(session)
        return session.writer.board_of(session) if first == "board" else session

    def _body(self, first: F, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        session: Any = _session(first)
        if session.remote:
            return session.send(self.name, self.verb, self.verb.named(args, kwargs))
        return self.verb.function(first, *args, **kwargs)


class BoundInternal(Generic[P, T]):
    def __init__(self, function: Internal[Any, P, T], group: object) -> None:
        self._function, self._group = function, group

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._function(self._group, *args, **kwargs)

    async def aio(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._function.aio(self._group, *args, **kwargs)


class internal:
    """Mark a function or a method. The options are those of `verb`, `deferring` and `taking`."""

    def __init__(
        self,
        *,
        writes: bool = False,
        topics: Topics | None = None,
        waits: bool = False,
        give_back: Callable[[Any, Any], object] | None = None,
    ) -> None:
        self._options = writes, topics, waits, give_back

    def __call__(self, function: Callable[Concatenate[F, P], T], /) -> Internal[F, P, T]:
        made = Internal(function)
        verb = made.verb
        verb.writes, verb.topics, verb.defers, verb.give_back = self._options
        return made


def _session(first: Any) -> Session:
    return first if isinstance(first, Session) else first._session
