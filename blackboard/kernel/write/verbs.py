"""A verb is written once. Its checks, async form, span and command all come from its signature."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial, update_wrapper
from types import SimpleNamespace
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    cast,
    get_type_hints,
    overload,
)

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import NotRequired, TypedDict  # noqa: UP035  pydantic needs these on 3.11

from blackboard.common import tracing
from blackboard.common.caching import cached_property
from blackboard.common.errors import Invalid
from blackboard.kernel.installed import is_stock
from blackboard.log.contract import Cut

from .session import Session

if TYPE_CHECKING:
    from .calls import GiveBack
    from .context import Context

P = ParamSpec("P")
T = TypeVar("T")


class Verbs:
    """A group of verbs. Its docstring is the help of its commands' group."""

    _undeclared: str | None = None
    """The name of the plug-in's verb that is running, unless it declares that it writes."""
    _here = False
    """Whether its verbs' bodies run on a thin client too, since they only make other calls."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def context(self) -> "Context":
        """What a verb reads and writes through."""
        if is_stock(self):
            from .context import Context

            return Context(self._session)
        from .rehearsal import PlugInContext

        return PlugInContext(self._session, self._undeclared)


G = TypeVar("G", bound=Verbs)
Topics = Callable[[Mapping[str, Any]], Iterable[object]]


class Deferred(Generic[T]):
    """The part of a verb that takes time, in a form that can be blocked on or awaited."""

    def result(self, give_back: "GiveBack[T] | None" = None) -> T:
        raise NotImplementedError

    async def aio(self, give_back: "GiveBack[T] | None" = None) -> T:
        raise NotImplementedError


class Verb(Generic[P, T]):
    writes = local = python_only = owner_only = defers = only_records = False
    topics: Topics | None = None
    give_back: Callable[[Any, T], object] | None = None

    def __init__(self, function: Callable[Concatenate[Any, P], T]) -> None:
        self.function = function
        self.name = function.__name__
        self.is_stock = is_stock(function)
        update_wrapper(self, function)  # type: ignore[arg-type]

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner = owner

    @overload
    def __get__(self, group: None, owner: type) -> Self: ...
    @overload
    def __get__(self, group: Verbs, owner: type) -> "BoundVerb[P, T]": ...
    def __get__(self, group: Verbs | None, owner: type) -> "Self | BoundVerb[P, T]":
        if group is None:
            return self
        # `Board` borrows verbs from the features' classes, whose other methods they need.
        own = isinstance(group, self._owner)
        return BoundVerb(self, group if own else self._owner(group._session))

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    @cached_property
    def hints(self) -> dict[str, Any]:
        """The parameters' types. The return type may name what only a type checker imports."""
        given = {p.name: p.annotation for p in self.parameters if p.annotation is not p.empty}
        shell = SimpleNamespace(__annotations__=given)
        scope = inspect.unwrap(self.function).__globals__
        return get_type_hints(shell, scope, include_extras=True)

    @cached_property
    def adapter(self) -> TypeAdapter[dict[str, Any]]:
        """Checks a mapping of the verb's arguments."""
        hints = self.hints
        fields = {
            p.name: hints[p.name] if p.default is p.empty else NotRequired[hints[p.name]]
            for p in self.parameters
        }
        shape = plain(TypedDict)(self.name, fields)
        config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)
        return TypeAdapter(with_config(config)(shape))

    @cached_property
    def _positional(self) -> list[str]:
        return [p.name for p in self.parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    def checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return self.adapter.validator.validate_python(arguments)  # type: ignore[no-any-return]
        except ValidationError as error:
            raise self._explained(error) from None

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(self._positional, args, strict=False), **kwargs)
        if len(named) != len(args) + len(kwargs):
            raise Invalid(
                f"{self.name} was given too many positional arguments, or one twice.", self._usage()
            )
        return named

    def _explained(self, error: ValidationError) -> Invalid:
        fault = error.errors(include_url=False, include_input=False)[0]
        name = str(fault["loc"][0])[:100] if fault["loc"] else "the arguments"
        match fault["type"]:
            case "missing":
                return Invalid(f"{self.name} needs `{name}`.", self._usage())
            case "extra_forbidden":
                return Invalid(f"{self.name} takes no `{name}`.", self._usage())
        return refusal(name, error)

    def _usage(self) -> str:
        return f"Its parameters are: {', '.join(p.name for p in self.parameters) or 'none'}."


def refusal(name: str, error: ValidationError) -> Invalid:
    said = error.errors(include_url=False, include_input=False)[0]["msg"]
    fault = said.removeprefix("Value error, ").replace("Input should", "must")
    return Invalid(f"`{name}` {fault}.", "Correct it and try again.")


def giving_back(
    verb: Verb[..., T], group: object, kwargs: Mapping[str, Any]
) -> "GiveBack[T] | None":
    """The function that gives back what a call takes, in case its caller leaves.

    What is taken under an idempotency key stays taken, so that a repeat of the call gets it.
    """
    give_back = verb.give_back
    if give_back is None or kwargs.get("idempotency_key") is not None:
        return None
    return lambda taken: taken is None or give_back(group, taken)


class BoundVerb(Generic[P, T]):
    __slots__ = ("_group", "_verb")

    def __init__(self, verb: Verb[P, T], group: Verbs) -> None:
        self._verb, self._group = verb, group

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        if not (self._verb.defers or tracing.is_on()):
            return self._body(args, kwargs)  # type: ignore[no-any-return]
        with tracing.span(f"blackboard.{self._verb.name}"):
            result = self._body(args, kwargs)
            if self._verb.defers:
                result = result.result(giving_back(self._verb, self._group, kwargs))
            return result  # type: ignore[no-any-return]

    async def aio(self, *args: P.args, **kwargs: P.kwargs) -> T:
        """The same call, awaited.

        Cancelling it ends a wait, and gives back a claim, run or activation that it took. Any other
        write that is under way goes on.
        """
        from .calls import begin, recorded

        verb, session = self._verb, self._group._session
        if verb.only_records and type(session) is Session:  # a subclass records in its own way
            with tracing.span(f"blackboard.{verb.name}"):
                made: T = await recorded(
                    session, lambda asking: BoundVerb(verb, verb._owner(asking))._body(args, kwargs)
                )
                return made
        give_back = giving_back(verb, self._group, kwargs)
        if not verb.defers:
            work = partial(self, *args, **kwargs)
            return await begin(session, work, give_back, [*args, *kwargs.values()]).aio()
        with tracing.span(f"blackboard.{verb.name}"):
            deferred: Deferred[T] = self._body(args, kwargs)
            return await deferred.aio(give_back)

    def _take_back(self, result: T, kwargs: Mapping[str, Any]) -> None:
        """Start giving back what the plain form took, for an interface whose caller has gone."""
        from .calls import threads_of

        if give_back := giving_back(self._verb, self._group, kwargs):
            threads_of(self._group._session).returns.submit(partial(give_back, result))

    def _body(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        verb, group = self._verb, self._group
        if group._session.remote and not group._here:
            return plain(group._session).call(verb, verb.named(args, kwargs))
        if not (verb.is_stock or verb.writes):
            group = copy.copy(group)
            group._undeclared = verb.name
        function: Callable[..., Any] = verb.function
        arguments = verb.checked(verb.named(args, kwargs))
        try:
            return function(group, **arguments)
        except Cut:  # a trim has overtaken it
            if verb.writes or verb.local:
                raise
            return function(group, **arguments)

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        return self._verb.function.__doc__

    @property
    def __wrapped__(self) -> Callable[..., T]:
        return self._verb.function.__get__(self._group)  # type: ignore[no-any-return]

    @property
    def __name__(self) -> str:
        return self._verb.name


class _Declaring(Protocol):
    def __call__(self, function: Callable[Concatenate[G, P], T], /) -> Verb[P, T]: ...


@overload
def verb(function: Callable[Concatenate[G, P], T], /) -> Verb[P, T]: ...
@overload
def verb(
    *, writes: bool = False, local: bool = False, topics: Topics | None = None
) -> _Declaring: ...
def verb(
    function: Any = None,
    /,
    *,
    writes: bool = False,
    local: bool = False,
    topics: Topics | None = None,
) -> Any:
    """Make a method a verb. Its body gets arguments checked, in their types' plain forms.

    Args:
        writes: It writes, so a read-only token may not call it.
        local: It uses this host's files, so it is not served over HTTP.
        topics: Given a call's arguments, gives the topics or patterns that the call keeps within.
            Without it, a token that is limited by topic may not call the verb.
    """

    def declare(function: Any) -> Verb[..., Any]:
        made: Verb[..., Any] = Verb(function)
        made.writes, made.local, made.topics = writes, local, topics
        return made

    return declare if function is None else declare(function)


def python_only(made: Verb[P, T]) -> Verb[P, T]:
    """Mark a verb that gets no command or route made for it."""
    made.python_only = True
    return made


def owner_only(made: Verb[P, T]) -> Verb[P, T]:
    """Mark a verb that over HTTP needs a token of the owner's that may write."""
    made.owner_only = True
    return made


def given_topic(arguments: Mapping[str, Any]) -> list[object]:
    """For `topics`: the verb's own parameter `topic`, which by default is every topic."""
    return [arguments.get("topic") or ">"]


def deferring(made: Verb[P, T]) -> Verb[P, T]:
    """Mark a verb whose body does no I/O, and returns `later(...)`."""
    made.defers = True
    return made


def only_recording(made: Verb[P, T]) -> Verb[P, T]:
    """Mark a verb whose only I/O is `return Session.record(...)`. Its `aio` needs no thread."""
    made.only_records = True
    return made


def later(result: Deferred[T]) -> T:
    """What a deferring verb's body returns, under the type that its caller gets."""
    return cast(T, result)


def taking(give_back: Callable[[Any, Any], object]) -> Callable[[Verb[P, T]], Verb[P, T]]:
    """Mark a verb that takes something. If its caller has gone, `give_back(group, result)` runs."""

    def mark(made: Verb[P, T]) -> Verb[P, T]:
        made.give_back = give_back
        return made

    return mark


def plain(argument: object) -> Any:
    """A cast to `Any`, for a checked argument: a `Ref` is then an id, and a `Duration` seconds."""
    return argument


class Group(Generic[G]):
    """Verbs under a name of their own, as in `board.state.get`."""

    def __init__(self, verbs: type[G]) -> None:
        self.verbs = verbs

    @overload
    def __get__(self, board: None, owner: type) -> Self: ...
    @overload
    def __get__(self, board: Verbs, owner: type) -> G: ...
    def __get__(self, board: Verbs | None, owner: type) -> Self | G:
        return self if board is None else self.verbs(board._session)
