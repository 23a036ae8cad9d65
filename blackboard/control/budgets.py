"""What ends a `team.run`: reaching its goal, or a limit on its calls, time or cost."""

import inspect
import math
import time
from collections.abc import Callable
from datetime import timedelta
from threading import Lock
from typing import Annotated, Any, TypedDict

from pydantic import Field

from blackboard.board import Board
from blackboard.common.errors import Invalid
from blackboard.features.agenda.verbs.options import Cost
from blackboard.kernel.index import selections
from blackboard.kernel.model.numbers import LARGEST
from blackboard.kernel.model.values import Duration, Pattern, Position
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verb, given_topic


class Limits(TypedDict, total=False):
    """The options of `team.run`."""

    until_idle: bool
    goal: Callable[[Board], object] | str | None
    max_activations: int | None
    max_time: float | timedelta | str | None
    max_cost: float | None


class _LimitTypes:
    def run(
        self,
        *,
        until_idle: bool = False,
        goal: Pattern | None = None,
        max_activations: Annotated[int, Field(ge=0, strict=True)] | None = None,
        max_time: Duration | None = None,
        max_cost: Cost | None = None,
    ) -> None:
        """Never called. Its signature is what `Limits` are checked against."""


_RUN = Verb(_LimitTypes.run)


class Budget:
    """The limits of one run, and how much of them is used."""

    def __init__(self, board: Board, limits: Limits) -> None:
        goal = limits.get("goal")
        if inspect.iscoroutinefunction(goal):
            raise Invalid("`goal` must be a plain function.", "Write it as `def goal(board): ...`.")
        given = _RUN.checked({**limits, "goal": None if callable(goal) else goal})
        self.until_idle: bool = given.get("until_idle", False)
        self._board, self._goal = board, given["goal"] or goal
        self._calls_left = _or_endless(given.get("max_activations"))
        self._ends = time.monotonic() + _or_endless(given.get("max_time"))
        self._max_cost = _or_endless(given.get("max_cost"))
        self._searched_through = 0
        self._lock = Lock()

    @property
    def seconds_left(self) -> float:
        return max(0, self._ends - time.monotonic())

    @property
    def spent(self) -> bool:
        """Whether no more handlers may be called."""
        return self._calls_left <= 0

    @property
    def calls_left(self) -> float:
        return self._calls_left

    def count(self, calls: int) -> None:
        """Use up this many calls. A negative number gives calls back."""
        with self._lock:
            self._calls_left -= calls

    def met(self, cost: float) -> str | None:
        """The reason to end now: the goal, the cost or the time. `spent` covers the call limit."""
        if self._goal and self._reached():
            return "goal"
        if cost >= self._max_cost:
            return "max_cost"
        return None if self.seconds_left else "max_time"

    def _reached(self) -> bool:
        if callable(self._goal):
            return bool(self._goal(self._board))
        found, self._searched_through = has_event(
            self._board._session, str(self._goal), self._searched_through
        )
        return found


@internal(topics=given_topic)
def has_event(session: Session, topic: Pattern, after: Position) -> tuple[bool, int]:
    """Whether a topic has an event after a position, and the last position searched."""
    view = session.view()
    return bool(selections.events(view, [topic], after=after).positions(0, 1)), view.position


def _or_endless(limit: Any) -> float:
    return math.inf if limit is None else float(min(limit, LARGEST))
