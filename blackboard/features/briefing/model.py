"""How much news a reader has been told, and how much more fits in one reply.

Invariant: a bookmark moves past a notice only when that notice is told. News comes from several
sources, such as messages and decisions. Each has a fixed order, so one place in each source is
enough to record what has been told.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from blackboard.kernel.model.briefing import size_of
from blackboard.kernel.model.quoting import short, visible
from blackboard.kernel.model.values import MAX_TEXT_CHARS

Place = tuple[float, int]
"""A change's position or time, then the changed record's position. One event can change many."""
RULES, MADE, DECISIONS, EARLIER = "rules", "new decisions", "decisions", "earlier decisions"
"""Sources of news, as keys of `Bookmark.places`. `notices` has the others."""
_OPENING = "News from the board. Quoted text is its author's, not the board's."
_MORE = "More news follows."


class Listener(NamedTuple):
    """A run's main conversation, or one of its subagents."""

    agent: str
    run: str
    context: str | None


class Bookmark(msgspec.Struct, omit_defaults=True):
    """What a listener has been told. It is stored in receipts, so its fields are a format."""

    oriented: int = 0
    """The position at which `orient` was last called."""
    oriented_at: float = 0
    """The time of that call."""
    began: int = 0
    """The position from which changes are news."""
    places: dict[str, Place] = {}
    """For each source, the place up to which all has been told."""
    ahead: dict[str, int] = {}
    """Records that `orient` showed before `news` reached them: short id, and position then."""
    rules: dict[int, int] = {}
    """The version of each standing rule that was shown since `oriented`, by the rule's position."""


class Notice(NamedTuple):
    """One thing to tell."""

    heading: str
    line: Callable[[int], str]
    """Gives its line, showing at most this many characters of each quoted text."""
    ids: list[str]
    """The records that it shows. If the line is cut, the reader is pointed to the first."""
    passed: Callable[[], object]
    """Moves the bookmark past it."""


class Told(NamedTuple):
    text: str
    ids: list[str]
    complete: bool


def tell(notices: Iterable[Notice], room: int) -> Told:
    """As many whole notices as fit. The first is cut if need be, or it would block the rest."""
    lines, heading = [_OPENING], ""
    ids: list[str] = []
    spare = room - size_of(f"{_OPENING}\n{_MORE}")
    for notice in notices:
        said = [notice.heading] * (notice.heading != heading) + [notice.line(MAX_TEXT_CHARS)]
        said = [*map(visible, said)]
        if (cost := size_of("\n".join(["", *said]))) <= spare:
            lines += said
            spare -= cost
        elif ids:
            return Told("\n".join([*lines, _MORE]), ids, False)
        else:
            lines, spare = _cut(notice, room - size_of(f"\n{_MORE}")), 0
        heading = notice.heading
        ids += notice.ids
        notice.passed()
    return Told("\n".join(lines) if ids else "", ids, True)


def _cut(notice: Notice, room: int) -> list[str]:
    rest = f"For all of it: `get {short(notice.ids[0])}`, or the `read` tool."
    for frame in ([_OPENING, notice.heading], [notice.heading], []):
        width = room
        while width >= 10:
            lines = [*map(visible, [*frame, notice.line(width), rest])]
            if size_of("\n".join(lines)) <= room:
                return lines
            width = width * 9 // 10
    return ["There is news that does not fit.", rest]
