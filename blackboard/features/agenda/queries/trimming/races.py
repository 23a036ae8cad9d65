"""Reading the agenda while a trim, in any process, may take rows from under the view."""

from collections.abc import Callable
from typing import TypeVar

from blackboard.kernel.index.replica import Replica

T = TypeVar("T")


def despite_trims(
    replica: Replica, attempt: Callable[[], T], forget: Callable[[], None] | None = None
) -> T:
    """Run `attempt`, and run it again whenever a trim has landed meanwhile.

    `attempt` must take its own view. If it writes, give `forget`: then it is repeated only if it
    raised, and `forget` is called first.
    """
    while True:
        before = replica.view(replica.progress)
        try:
            result = attempt()
        except Exception:
            if replica.closed or before.trimmed_at() <= before.position:
                raise
            if forget:
                forget()
        else:
            if forget or before.trimmed_at() <= before.position:
                return result
        replica.current()
