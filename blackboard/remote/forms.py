"""The thin client's forms of `at`, and of `state.update`, whose function runs on the client."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from blackboard.kernel.model.values import Json, Moment, Name
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.moments import as_of
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import plain
from blackboard.kernel.write.writer import until_ahead


@internal(topics=lambda arguments: [])
def pin(session: Session, when: Moment) -> tuple[int, datetime]:
    view = as_of(session, plain(when)).view()
    return view.position, view.now


class _Unseen(Exception):
    """The value is not the one that the caller's function was given."""


def _topic_of_value(arguments: Any) -> list[object]:
    from blackboard.features.state.model import topic_of

    return [topic_of(str(arguments.get("name")))]


@internal(writes=True, topics=_topic_of_value)
def replace_value(
    session: Session,
    name: Name,
    default: Json,
    change: tuple[Json, Json] | None,
    idempotency_key: Name | None,
) -> Any:
    """Compare and swap. `change` holds the expected value and the new one.

    If the stored value is not the expected one, or `change` is None, return it in a tuple.
    """
    from blackboard.features.state.verbs import StateVerbs

    def fn(old: Any) -> Any:
        if change and json.dumps(old) == json.dumps(change[0]):
            return change[1]
        raise _Unseen(old)

    try:
        return StateVerbs(session).update(
            name, fn, default=default, idempotency_key=idempotency_key
        )
    except _Unseen as unseen:
        return unseen.args


def update_state(
    session: Session,
    name: str,
    fn: Callable[[Any], Any],
    default: Any = None,
    idempotency_key: str | None = None,
) -> Any:
    from blackboard.features.state.verbs import checked_value

    def attempt() -> Any:
        found = replace_value(session, name, default, None, idempotency_key)
        if isinstance(found, tuple):
            seen = json.loads(json.dumps(found[0]))  # a copy, since `fn` may alter its argument
            change = seen, checked_value(fn(found[0]))
            found = replace_value(session, name, default, change, idempotency_key)
        if isinstance(found, tuple):
            raise _Unseen
        return found

    return until_ahead(attempt, _Unseen)
