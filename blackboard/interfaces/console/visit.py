"""One request for a screen: who asks, for which address, and the board at that moment."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import parse_qsl, quote, urlencode

from blackboard import Board
from blackboard.common.caching import cached_property
from blackboard.common.errors import Invalid, NotFound
from blackboard.features.access.verbs.token_limits import check_pattern
from blackboard.features.access.verbs.tokens import Token
from blackboard.features.history.verbs import reading
from blackboard.kernel.model.access import objection, standing
from blackboard.kernel.model.rules import Proposal, R
from blackboard.kernel.model.times import MICROSECOND, parse_last_time, parse_time
from blackboard.kernel.model.values import checked_pattern

if TYPE_CHECKING:
    from blackboard import Identity
    from blackboard.kernel.index.selections import Selection
    from blackboard.kernel.index.view import View
    from blackboard.kernel.write.pages import Page

T = TypeVar("T")
PAGE_SIZE = 50


def address(path: str, /, **asked: object) -> str:
    """A link to a screen. The page adds the moment that it is showing, unless `at` is given."""
    given = {name: value for name, value in asked.items() if value not in (None, "")}
    return f"#{path}?{urlencode(given, quote_via=quote)}" if given else f"#{path}"


class Visit:
    def __init__(self, present: Board, token: Token, wanted: str) -> None:
        """`wanted` is an address without its `#`, such as `/tasks?status=open&at=120`."""
        self.present, self.token = present, token
        self.path, _, query = wanted.partition("?")
        self._asked = {name: value for name, value in parse_qsl(query) if value.strip()}
        self.is_past = "at" in self._asked

    @cached_property
    def board(self) -> Board:
        """The board at the moment that was asked for, with cold storage if the address needs it."""
        board = self.present.at(self["at"]) if self.is_past else self.present
        view = reading.view_of(board)
        if not (floor := view.floor()):
            return board
        with suppress(Invalid, NotFound, UnicodeError):  # the screen says what is wrong
            earliest = next(filter(None, self.period()), None)
            if self["cold"] or (earliest and view.at_time(earliest - MICROSECOND).position < floor):
                return reading.with_cold(board)
            if ref := self["id"].strip():
                return reading.holding(board, ref)
        return board

    @cached_property
    def view(self) -> "View":
        """The view of `board`, which features' queries take."""
        return reading.view_of(self.board)

    @cached_property
    def identity(self) -> "Identity":
        return self.present.access.whoami()

    @cached_property
    def may_act(self) -> bool:
        token = self.token
        is_present = not self.is_past and self.board is self.present
        return is_present and not (token.read_only or token.topics) and self.identity.allowed

    def objection(self, proposal: Proposal) -> str | None:
        """Why this agent's grant does not let it write these events, if it does not."""
        who = standing(self.view, self.identity.agent, self.identity.public_key)
        events = [(each.payload.TYPE, each.topic) for each in proposal.drafts]
        # A key that may act is a member, or joins with its first write.
        return objection(who._replace(member=True), events, proposal.advances)

    def __getitem__(self, name: str) -> str:
        """A parameter of the address; empty if it is absent."""
        return self._asked.get(name, "")

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these parameters that have a value, to pass on to a verb."""
        return {name: self[name].strip() for name in names if self[name].strip()}

    def number(self, name: str, default: int = 0) -> int:
        if not (text := self[name].strip()):
            return default
        if not (text.isascii() and text.isdecimal() and len(text) <= 18):
            raise Invalid(f"`{name}` must be a whole number, and is {text[:40]!r}.", "Correct it.")
        return int(text)

    def choice(self, name: str, choices: Collection[str], default: str = "") -> str:
        if (chosen := self[name]) and chosen not in choices:
            allowed = ", ".join(filter(None, choices))
            raise Invalid(f"`{name}` cannot be {chosen[:40]!r}.", f"Choose one of {allowed}.")
        return chosen or default

    def checked(self, name: str, check: Callable[[str], T]) -> T | None:
        """A parameter as `check` reads it, or None if it is absent."""
        try:
            return check(text) if (text := self[name].strip()) else None
        except (ValueError, OverflowError) as error:
            raise Invalid(f"`{name}` {error}.", "Correct that filter, or clear it.") from None

    def topics(self) -> Sequence[str]:
        """The pattern in `topic`, which the token must cover, or else all the token's topics."""
        if topic := self.checked("topic", checked_pattern):
            check_pattern(self.token, topic)
        return (topic,) if topic else tuple(self.token.topics) or (">",)

    def period(self) -> tuple[datetime | None, datetime | None]:
        """The times in `since` and `until`."""
        since, until = self.checked("since", parse_time), self.checked("until", _last_instant)
        if since and until and since > until:
            raise Invalid("`since` is later than `until`.", "Swap the two times, or clear one.")
        return since, until

    def page(self, cursor: str = "cursor", size: int = PAGE_SIZE) -> dict[str, Any]:
        """A list verb's `limit` and `cursor`. Each list on a screen names its own parameter."""
        return {"limit": size, "cursor": self[cursor] or None}

    def listed(self, select: "Callable[[View], Selection[R]]", cursor: str, size: int) -> "Page[R]":
        """A page of a feature's query, as if it were a list verb."""
        return reading.page_of(self.board, select, **self.page(cursor, size))

    def here(self, **changes: object) -> str:
        """This address with some parameters changed. None removes one."""
        return address(self.path, **{**self._asked, **changes})

    def kept(self, without: Iterable[str]) -> dict[str, str]:
        """The parameters that outlast a change of filters: not those named, and no cursor."""
        dropped = set(without)
        return {k: v for k, v in self._asked.items() if k not in dropped and "cursor" not in k}


def _last_instant(text: str) -> datetime:
    """Times are shown to the second, so a whole second stands for all of itself."""
    time = parse_last_time(text)
    return time if time.microsecond else time + timedelta(seconds=1) - MICROSECOND
