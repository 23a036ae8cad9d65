"""A tool call's whole answer: the verb's reply or error, and then what else the model must be told.

Invariant: the answer's blocks together fit the size that was asked for. No news counts as told
until `settle` is called with the client still connected.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from blackboard import Board
from blackboard.common import delivery
from blackboard.common.errors import BlackboardError, Denied, Invalid, NotFound, Unavailable
from blackboard.interfaces.cli.verbs import find_verb
from blackboard.interfaces.hooks.notes import OWED, REST_OWED, Notes, lease_in
from blackboard.interfaces.host_notes import subagent_is_calling, telling
from blackboard.interfaces.preferences import HEADING, preferences
from blackboard.kernel.model.briefing import MIN_CHARS
from blackboard.log.locate import GLOBAL

from .advice import advised
from .arguments import action_of, is_global
from .calls import BUDGET, Call, briefed, budget_of
from .tools import ServedTool

MAX_ERROR_CHARS = 2500
_LEAST_BRIEFING_CHARS = 4000
_MORE = "More of them come with the next replies."


class Answer:
    def __init__(self, board_for: Callable[[bool], Board], lease: float, owed: list[str] | None):
        """`owed` holds the preferences still to be shown. With None, there is no global board."""
        self._board_for, self._lease, self._owed = board_for, lease, owed
        self._board: Board | None = None
        self._call: Call | None = None
        self._budget, self._is_briefing, self._leaves_receipts = BUDGET, False, True
        self._listener: Board | None = None
        """The board of the run, if this call has the turn to tell it the news."""
        self._held = ExitStack()
        self._shown, self._told = delivery.Delivery(), list[Callable[[], None]]()
        self._opening = delivery.Delivery()
        """Holds the cautions that opening the board gave."""
        self._notices: list[str] = []
        self.reply = ""
        self.error: BlackboardError | None = None

    @property
    def blocks(self) -> list[str]:
        """The reply, then cautions and news. Programs parse JSON, so nothing shares its block."""
        if self._is_briefing or not self._notices:
            return ["\n".join([self.reply, *self._notices])]
        return [self.reply, "\n".join(self._notices)]

    def make(self, tool: ServedTool, given: Mapping[str, Any], *, with_news: bool) -> None:
        action = None
        try:
            self._budget = budget_of(given)
            action = action_of(tool, given)
            with delivery.preparing() as self._opening:
                self._call = self._prepared(tool, action, given)
            self._ask(self._call, self._budget)
            self._is_briefing = tool.name == "orient"
        except BlackboardError as error:
            self.error, self.reply = error, _explained(error, tool, action, self._budget)
        self._add_notices(with_news and not isinstance(self.error, Unavailable))
        if len(self.reply) > (room := self._budget - _size(self._notices)):
            try:
                if self._call and not self.error:
                    self._ask(self._call, room)
            except BlackboardError as error:
                self.error, self._shown = error, delivery.Delivery()
            if self.error:
                self.reply = _explained(self.error, tool, action, room)

    def settle(self, heard: bool) -> None:
        """Record what was shown, if the client is there to read it. Then release what was held."""
        with self._held:
            if heard and self._leaves_receipts:
                self._shown.done()
                if self._is_briefing:  # its receipt, just written, decides what is still news
                    self._note_briefed(with_preferences=self._owed is not None)
                    self._add_news(self._budget - _size([self.reply, *self._notices]))
                for record in self._told:
                    record()

    def take_back(self) -> None:
        """Give back a claim that its caller will not learn of."""
        if self._call:
            self._call.take_back()

    def _prepared(self, tool: ServedTool, action: str, given: Mapping[str, Any]) -> Call:
        writes = find_verb(tool.actions[action]).writes
        if not is_global(tool, given):
            self._board = self._board_for(writes or action in tool.in_run)
            lease = lease_in(self._board.location, self._board.run, self._lease)
            return Call(self._board, tool, action, given, lease)
        if self._owed is None:
            raise Denied("Global memory is not served over HTTP.", "Leave out `global`.")
        self._board = self._board_for(False)
        try:
            mine = Board.open(GLOBAL, agent=self._board.agent, create=writes)
        except NotFound:
            raise NotFound(
                "Global memory is empty.", "Leave out `global`, or record something with it first."
            ) from None
        return Call(self._held.enter_context(mine), tool, action, given, self._lease)

    def _ask(self, call: Call, budget: int) -> None:
        """Make the reply. A write runs only once, so its first cautions and receipts are kept."""
        ran_before = call.writes and bool(self.reply)
        with delivery.preparing() as shown:
            self.reply = call.reply(budget)
        if not ran_before:
            self._shown = shown

    def _add_notices(self, with_news: bool) -> None:
        """Add cautions and news. They get a third of the budget, or more if the reply is short."""
        room = max(self._budget - len(self.reply) - 1, self._budget // 3, MIN_CHARS)
        doubts = [*self._shown.cautions, *self._opening.cautions]
        if cautions := "\n".join(f"Caution: {advised(each)}" for each in doubts):
            self._notices.append(_cut(cautions, room))
        if not with_news:
            return
        with suppress(BlackboardError):
            board = self._board = self._board or self._board_for(False)
            if board.run and subagent_is_calling(board.location, board.run):
                # Hooks tell a subagent its own news. The run's must wait for the run.
                self._leaves_receipts = not self._is_briefing
                return
            if board.run and self._held.enter_context(telling(board.location, board.run)):
                self._listener = board
            if self._is_briefing and self._owed is not None:
                self._owed[:] = preferences(board)
        if not self._is_briefing:
            self._add_news(room - _size(self._notices))
        if self._owed and (self._listener or self._is_briefing):
            self._add_preferences(self._owed, room - _size(self._notices))

    def _add_news(self, room: int) -> None:
        """Add the news. If hooks still owe the run a briefing, add that, as it has the news."""
        if not (board := self._listener):
            return
        late = Notes(board.location, board.run or "").has(OWED)
        if room >= (_LEAST_BRIEFING_CHARS if late else MIN_CHARS):
            with suppress(BlackboardError), delivery.preparing() as told:
                if news := briefed(board.orient if late else board.news, {"max_chars": room}, room):
                    self._notices.append(news)
                self._told.append(told.done)
                if late:
                    self._told.append(lambda: self._note_briefed(with_preferences=False))

    def _note_briefed(self, *, with_preferences: bool) -> None:
        """Note that the run has had its briefing, so that hooks do not give it again."""
        if self._board and (notes := Notes(self._board.location, self._board.run or "")).has(OWED):
            notes.write(REST_OWED, "but for preferences" * with_preferences)
            notes.drop(OWED)

    def _add_preferences(self, owed: list[str], room: int) -> None:
        lines: list[str] = []
        for line in owed:
            if _size([HEADING, *lines, line, _MORE]) <= room:
                lines.append(line)

        def shown() -> None:
            owed[:] = [line for line in owed if line not in lines]

        if lines or self._is_briefing:
            self._notices.append("\n".join([HEADING, *lines, *[_MORE] * (lines != owed)]))
            self._told.append(shown)


def _explained(error: BlackboardError, tool: ServedTool, action: str | None, room: int) -> str:
    """An error's text. To fit, the message is shortened before the hint and the example are."""
    room, rest = min(room, MAX_ERROR_CHARS), f" {advised(error.hint, tool, action)}".rstrip()
    if isinstance(error, Invalid) and (example := tool.good_call(action)) is not None:
        rest += f"\nA good call: {tool.name} {json.dumps(example)}"
    return _cut(
        _cut(f"{error.code}: {error.message}", max(room - len(rest), room // 3)) + rest, room
    )


def _size(parts: list[str]) -> int:
    return sum(len(part) + len("\n") for part in parts)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
