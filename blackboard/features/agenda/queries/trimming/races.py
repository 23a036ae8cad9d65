"""Reading the agenda while a trim, in any process, may take rows from under the view."""

from collections.abc import Callable
from typing import TypeVar

from blackboard.kernel.index.replica import Replica

T = TypeVar("T")


def despite_trims(
    replica: Replica, attempt: Callable[[], T], forget: Callable[[], None] | None = None
) -> T:
    """Run `attempt`, which takes a view of its own, again whenever a trim has landed meanwhile.

    Give `forget` if it writes. Then only an attempt that failed is repeated, after calling that.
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
