"""One tool call: mend the arguments, call the verb, and fit its result to a size."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

from blackboard import Board
from blackboard.common import delivery
from blackboard.common.errors import Invalid
from blackboard.interfaces.hooks.notes import EDITED, Notes
from blackboard.kernel.model.briefing import MIN_CHARS, Briefing
from blackboard.kernel.write.pages import Listing, Page

from . import replies
from .advice import advised
from .arguments import mended, typed
from .tools import ServedTool

BUDGET, LEAST_BUDGET, MOST_BUDGET = 6000, 500, 40_000
PAGE = 20
MOST_PAGE = 200
_BOUNDS = {"max_rows", "max_chars"}


class Call:
    """A call whose reply can be made again at a smaller size. A verb that writes runs only once."""

    def __init__(
        self, board: Board, tool: ServedTool, action: str, given: Mapping[str, Any], lease: float
    ) -> None:
        self._board, self._tool, self._action = board, tool, action
        self._given, self._lease = given, lease
        self._verb = attrgetter(tool.actions[action])(board)
        self._taken = inspect.signature(self._verb.__wrapped__).parameters
        self._written: list[object] = []
        self.writes: bool = self._verb._verb.writes
        self.take_back: Callable[[], None] = lambda: None
        """Gives back whatever the verb took."""

    def reply(self, budget: int) -> str:
        tool, given = self._tool, self._given
        if tool.without_arguments and not any(given[name] for name in given.keys() - _BOUNDS):
            return replies.fitted(tool.without_arguments(self._board), budget)
        data = self._written[0] if self._written else self._answer(budget)
        if self.writes:
            self._written = [data]
        if isinstance(data, _Text):
            return replies.clipped(data, budget)
        return replies.fitted(data, budget)

    def _answer(self, budget: int) -> object:
        tool, action, verb = self._tool, self._action, self._verb
        arguments = self._arguments(budget)
        if action in tool.as_text and not self.writes:
            return _Text(briefed(verb, arguments, budget) or "Nothing applies.")
        made = result = verb(**arguments)
        self.take_back = partial(verb._take_back, result, arguments)
        if tool.reply:
            result = tool.reply(self._board, action, arguments, result)
            if isinstance(result, str):
                return _Text(result)
        data = replies.data_of(result, briefly := tool.briefly.get(action))
        # A shorter page, unlike a cut one, has a cursor that skips nothing.
        while "cursor" in self._taken and isinstance(result, Page | Listing) and len(result) > 1:
            if len(replies.whole(data)) <= budget:
                break
            result = verb(**arguments | {"limit": len(result) // 2})
            data = replies.data_of(result, briefly)
        if action in tool.extras:
            data |= tool.extras[action](self._board, made)
            if holder := data.get("last_holder"):
                _add_unrecorded_edits(self._board, holder)
        return data

    def _arguments(self, budget: int) -> dict[str, Any]:
        tool, taken = self._tool, self._taken
        ours = {"lease": self._lease, "limit": PAGE, "max_rows": 100}
        arguments: dict[str, Any] = {name: value for name, value in ours.items() if name in taken}
        if size := taken.get("max_chars"):
            if tool.budget_share or self._given.get("max_chars"):
                arguments["max_chars"] = int(budget * (tool.budget_share or 1))
            elif self._action in tool.as_text:
                arguments["max_chars"] = min(size.default or budget, budget)
        required = [name for name, each in taken.items() if each.default is each.empty]
        arguments |= tool.fixed.get(self._action, {})
        arguments |= mended(tool, self._action, self._given, required)
        if isinstance(limit := arguments.get("limit"), int):
            arguments["limit"] = min(limit, MOST_PAGE) or PAGE
        return arguments


class _Text(str):
    """A reply that is written for a model, rather than data to show as JSON."""

    __slots__ = ()


def _add_unrecorded_edits(board: Board, holder: dict[str, Any]) -> None:
    """A turn that a crash cut short is not on the board, but this host's hooks noted its edits."""
    if edited := Notes(board.location, holder["run"]).items(EDITED):
        holder["changed"] = [*dict.fromkeys([*edited[::-1], *holder.get("changed", ())])]


def briefed(verb: Callable[..., object], arguments: Mapping[str, Any], budget: int) -> str:
    """A verb's text, with tool calls for commands. Those are longer, so it may ask for less."""
    while True:
        with delivery.preparing() as attempt:
            result = verb(**arguments)
        text = advised(str(result)) if isinstance(result, Briefing) else str(result)
        over, size = len(text) - budget, arguments.get("max_chars", 0)
        if over <= 0 or size <= MIN_CHARS:
            break
        arguments = {**arguments, "max_chars": max(size - max(over, size // 10), MIN_CHARS)}
    delivery.once_shown(attempt.done)
    for caution in attempt.cautions:
        delivery.caution(caution)
    return replies.clipped(text, budget)


def budget_of(given: Mapping[str, Any]) -> int:
    asked = typed(given.get("max_chars") or BUDGET, "integer")
    if not isinstance(asked, int):
        raise Invalid("`max_chars` must be a whole number.", "Correct it, or leave it out.")
    return max(LEAST_BUDGET, min(asked, MOST_BUDGET))
