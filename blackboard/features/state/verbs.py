"""Named values that many agents can change without losing an update."""

import copy
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from blackboard import Invalid, NotFound, Page
from blackboard.extend import Proposal, State, Verbs, values, verb

from . import model
from .model import StateValue, VersionMoved


def _topics(arguments: Mapping[str, Any]) -> list[str]:
    return [model.topic_of(str(arguments.get("name")))]


class StateVerbs(Verbs):
    """Named values under optimistic concurrency."""

    @verb(topics=_topics)
    def get(self, name: values.Name) -> StateValue:
        """Read a value and its version.

        Example:
            blackboard state get release
        """
        if found := self.context.read().occupant(StateValue, name):
            return found
        raise NotFound(f"There is no state named {name!r}.", "Create it with `state put`.")

    @verb(writes=True, topics=_topics)
    def put(
        self,
        name: values.Name,
        value: values.Json,
        *,
        expect: values.Count | None = None,
        idempotency_key: values.Name | None = None,
    ) -> StateValue:
        """Create a value, or replace the version that you read.

        Args:
            value: Any JSON.
            expect: The version to replace. Without it, the name must be new.

        Example:
            blackboard state put release '{"day": "Friday"}' --expect 1
        """
        request = {"name": name, "value": value, "expect": expect or 0}
        return self.context.create(StateValue, "state.put", model.put, idempotency_key, **request)

    @verb(writes=True)
    def update(
        self,
        name: values.Name,
        fn: Callable[[Any], Any],
        *,
        default: values.Json = None,
        idempotency_key: values.Name | None = None,
    ) -> StateValue:
        """Replace a value with `fn(value)`. If another writer gets in first, `fn` runs again.

        Args:
            default: What `fn` is given if the name is new, or its value was erased.
        """
        context = self.context

        def write(rule: Callable[..., Proposal]) -> StateValue:
            request = {"name": name, "default": default}
            return context.create(StateValue, "state.update", rule, idempotency_key, **request)

        def attempt() -> StateValue:
            if idempotency_key:
                with suppress(VersionMoved):  # a repeat gets its first result, and `fn` is not run
                    return write(_only_a_repeat)
            current = context.read().occupant(StateValue, name)
            old = current.value if current and not current.erased else copy.deepcopy(default)
            value, version = checked_value(fn(old)), current.version if current else 0
            return write(
                lambda state, **_: model.put(state, name=name, value=value, expect=version)
            )

        return context.retry(attempt, on=VersionMoved)

    @verb
    def list(
        self, *, limit: values.Count | None = None, cursor: values.Name | None = None
    ) -> Page[StateValue]:
        """List every name with its present value.

        Example:
            blackboard state list
        """
        return self.context.page(StateValue, filed=True, limit=limit, cursor=cursor)


def _only_a_repeat(state: State, **request: Any) -> Proposal:
    raise VersionMoved("This key has not been used.")


def checked_value(value: object) -> Any:
    try:
        return values.plain_json(value)
    except ValueError as fault:
        raise Invalid(f"`value` {fault}.", "Correct it and try again.") from None
