"""What goes with a verb's result to its reader: cautions, and records of what was shown.

An interface whose reply may never arrive, such as a hook, calls verbs inside `preparing()`. Their
receipts then wait until it says that the reply has been delivered, so every receipt is true.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Delivery:
    """A reply that is being prepared."""

    def __init__(self) -> None:
        self.cautions: list[str] = []
        self._waiting: list[Callable[[], None]] = []

    def done(self) -> None:
        """Say that the reply has reached its reader."""
        waiting, self._waiting = self._waiting, []
        for record in waiting:
            record()


_current = ContextVar[Delivery | None]("delivery", default=None)


@contextmanager
def preparing() -> Iterator[Delivery]:
    token = _current.set(delivery := Delivery())
    try:
        yield delivery
    finally:
        _current.reset(token)


def is_preparing() -> bool:
    return _current.get() is not None


def once_shown(record: Callable[[], None]) -> None:
    """Call `record` when the reader has the result: at once, unless a reply is being prepared.

    If the reader is a thin client, `record` can wait for it only if it is a `partial` of an
    internal call, with a session as its argument and the rest as keywords.
    """
    if delivery := _current.get():
        delivery._waiting.append(record)
    else:
        record()


def caution(text: str) -> None:
    """Tell the caller of a doubt about a call that succeeded: in the reply, or else in the log."""
    if delivery := _current.get():
        delivery.cautions.append(text)
    else:
        logging.getLogger("blackboard.cautions").warning(text)
