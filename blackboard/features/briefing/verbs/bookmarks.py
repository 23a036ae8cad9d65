"""Reading a listener's bookmark from its receipts, and making the next one."""

from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

import msgspec

from blackboard.features.briefing import queries
from blackboard.features.briefing.model import DECISIONS, EARLIER, MADE, RULES, Bookmark, Listener
from blackboard.features.lessons.briefing import rule_line, standing
from blackboard.features.lessons.model.lessons import RETIRED, Lesson
from blackboard.features.memory.model.provenance import bookmark_entry, reader_slot
from blackboard.features.memory.queries.receipts import latest_bookmark
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.view import View
from blackboard.kernel.model.briefing import Section
from blackboard.kernel.model.quoting import short, visible
from blackboard.kernel.write.session import Session

from .notices import CHANGES, notices

SUPERSEDED = "superseded decisions"
_NEWSWORTHY = {"inbox": None, "decisions": None, SUPERSEDED: None, "verdicts": None, "a task": 1}
"""How many lines of each section begin with the id of possible news. None means all of them."""
MOST_READ_AGAIN = 200
_MOST_AHEAD = 200
_MOST_REMEMBERED = 1000
_quiet: WeakKeyDictionary[Replica, dict[Listener, tuple[int, bytes]]] = WeakKeyDictionary()
"""Bookmarks that were not written, because they moved only past changes that were not news.

Each is kept with the position of the receipt that it follows. Losing one only repeats some reading.
"""


def current(session: Session, view: View, who: Listener) -> tuple[int, Bookmark]:
    """The position of the listener's last receipt, and a bookmark that the caller may move."""
    receipt, stored = latest_bookmark(view, reader_slot(*who))
    continued, moved = _quiet.get(session.replica, {}).get(who, (None, b""))
    usable = continued == receipt and session.past is None
    return receipt, _decoded(view, who, moved if usable else stored)


def remember(session: Session, who: Listener, receipt: int, bookmark: Bookmark) -> None:
    if session.past is None:
        known = _quiet.setdefault(session.replica, {})
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        known[who] = receipt, msgspec.json.encode(bookmark)


def is_far_behind(view: View, receipt: int, bookmark: Bookmark) -> bool:
    """Whether a new process, which starts from the last receipt, would read too much again."""
    return queries.has_many_changes(view, receipt or bookmark.began, MOST_READ_AGAIN)


def entry(who: Listener, bookmark: Bookmark) -> str:
    """The bookmark for a receipt. News that is delivered late cannot undo a later `orient`."""
    body = msgspec.json.encode(bookmark).decode()
    return bookmark_entry(who.context, bookmark.oriented, body)


def oriented(
    present: View, view: View, who: Listener, sections: Sequence[Section], text: str
) -> Bookmark:
    """The listener's bookmark after a briefing of `view`.

    Only the standing rules in this briefing count as shown, so the others follow as news. Decisions
    that did not fit do not, because the briefing names the command that lists them.
    """
    bookmark, lines = last_stored(present, who), set(text.split("\n"))
    bookmark.oriented, bookmark.oriented_at = present.position, view.now.timestamp()
    rules = standing(view, who.agent, who.run)
    gone = view.records_at(Lesson, sorted(bookmark.rules.keys() - {x.position for x in rules}))
    kept = [each for each in rules if visible(rule_line(each)) in lines]
    kept += [each for each in gone if each.status == RETIRED]  # news still has to say so
    bookmark.rules = {each.position: each.version for each in kept}
    bookmark.places[MADE] = view.position, view.position
    bookmark.places.pop(RULES, None)
    shown = {
        short(line.split()[1]): view.position
        for section in sections
        for line in section.lines[: _NEWSWORTHY.get(section.name, 0)]
        if visible(line) in lines
    }
    bookmark.ahead = dict([*bookmark.ahead.items(), *shown.items()][-_MOST_AHEAD:])
    next(notices(view, who, bookmark), None)  # moves it up to the first thing that is still news
    return bookmark


def last_stored(view: View, who: Listener) -> Bookmark:
    return _decoded(view, who, latest_bookmark(view, reader_slot(*who))[1])


def _decoded(view: View, who: Listener, body: str | bytes) -> Bookmark:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(body, type=Bookmark)
    if who.context is None:
        return Bookmark(began=queries.first_write(view, who.run))
    # A new subagent is not told the changes that its run has already had. It is given the
    # decisions that are in force now, and not their history.
    main = last_stored(view, who._replace(context=None))
    places = {source: place for source, place in main.places.items() if source in CHANGES}
    places |= dict.fromkeys((DECISIONS, MADE), (view.position, view.position))
    return Bookmark(began=main.began, places={**places, EARLIER: (view.position, 0)})
