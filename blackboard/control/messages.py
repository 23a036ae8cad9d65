"""Typed handlers: giving a handler its events' data as pydantic models."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args, get_origin

import msgspec
from pydantic import BaseModel, ValidationError

from blackboard.common.errors import Invalid
from blackboard.kernel.model.records import Event

_FORM = (
    "Write it as `def name(wake): ...`, or `def name(wake, bug: Bug): ...` with a pydantic model."
)


class Misfit(Invalid):
    """An event cannot be given to the handler, and trying again would not help."""


class Message(NamedTuple):
    """What a handler's second parameter asks for."""

    model: type[BaseModel]
    is_list: bool

    def of(self, events: list[Event]) -> Any:
        """The argument for these events. A list leaves out events with no topic, such as ticks."""
        found = [self._parsed(event) for event in events if event.topic or not self.is_list]
        return found if self.is_list else found[0]

    def _parsed(self, event: Event) -> BaseModel:
        try:
            return self.model.model_validate_json(msgspec.json.encode(event.data))
        except ValidationError as error:
            raise Misfit(
                f"The data of event {event.id} does not fit {self.model.__name__}. {faults(error)}",
                f"Drop the event, or correct the class {self.model.__name__} and retry it.",
            ) from None


def faults(error: ValidationError) -> str:
    """What is wrong and where, without quoting the data."""
    found = error.errors(include_url=False, include_input=False)
    told = [f"{'.'.join(map(str, each['loc'])) or 'The value'}: {each['msg']}." for each in found]
    return " ".join(told[:10]) + f" And {len(told) - 10} more." * (len(told) > 10)


def message_of(handler: Callable[..., object], scope: Mapping[str, Any]) -> Message | None:
    """Check a handler's parameters, and give what the second asks for, if there is one.

    `scope` holds the local names that the handler's annotations may use.
    """
    try:
        signature = inspect.signature(handler)
    except ValueError:
        return None  # some built-in functions have no signature to inspect
    except TypeError:
        raise Invalid("A handler must be a function of one argument.", _FORM) from None
    if _takes(signature, 1):
        return None
    if not _takes(signature, 2):
        raise Invalid("A handler must be a function of one argument, or of two.", _FORM)
    second = list(signature.parameters.values())[1]
    hint = second.annotation
    if isinstance(hint, str):
        try:
            names = getattr(inspect.unwrap(handler), "__globals__", {})
            hint = eval(hint, dict(scope) | names, dict(scope))  # as `typing.get_type_hints` does
        except (AttributeError, NameError, SyntaxError) as error:
            raise Invalid(f"The type of `{second.name}` is unknown: {error}.", _FORM) from None
    is_list = get_origin(hint) is list
    model = next(iter(get_args(hint)), None) if is_list else hint
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise Invalid(
            f"A handler must be a function of one argument, unless `{second.name}` is annotated "
            "with a pydantic model or a list of one.",
            _FORM,
        )
    return Message(model, is_list)


def _takes(signature: inspect.Signature, count: int) -> bool:
    try:
        signature.bind(*[None] * count)
    except TypeError:
        return False
    return True
