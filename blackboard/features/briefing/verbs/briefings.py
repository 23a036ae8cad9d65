"""`orient`, which gathers the sections that features' manifests name, and `news`.

Every section reads the same view, with its clock stopped, and reads only a few rows. So the same
position and time always give the same briefing.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Annotated

from pydantic import Field

from blackboard.common.errors import Invalid
from blackboard.features.briefing.model import Listener, tell
from blackboard.features.memory.queries.receipts import before_receipts
from blackboard.features.memory.verbs.receipts import leave_receipt, named_in
from blackboard.kernel import installed
from blackboard.kernel.manifest import load
from blackboard.kernel.model.briefing import MIN_CHARS, Briefing, Section, fitted, room_in
from blackboard.kernel.model.quoting import short
from blackboard.kernel.model.values import Name
from blackboard.kernel.write.readers import Gathering, through_reader
from blackboard.kernel.write.verbs import Verbs, verb

from . import bookmarks
from .notices import notices

_MIN_WIDTH, _MAX_WIDTH = 100, 4000
"""Bounds on how many characters of one text a briefing shows."""
_OWN_WORK = range(10, 21)
"""The places of the sections on an agent's own work. Rules leave room for the first of them."""


@cache
def _gatherers() -> list[tuple[int, Callable[[Gathering], Iterable[Section]]]]:
    """Each function that makes sections, with its place. A plug-in's is given a `Reader`."""
    placed = [
        (place, load(feature, target))
        for feature in installed.stock()
        for place, target in feature.briefing.items()
    ]
    placed += [
        (place, partial(through_reader, load(feature, target)))
        for feature in installed.plug_ins().features
        for place, target in feature.briefing.items()
    ]
    return sorted(placed, key=lambda pair: pair[0])


def _gathered(asked: Gathering) -> Iterator[tuple[int, Section]]:
    for place, gather in _gatherers():
        for section in gather(asked):
            asked.listed.update(short(line.removeprefix("- ")) for line in section.lines)
            yield place, section


class BriefingVerbs(Verbs):
    @verb
    def orient(self, *, max_chars: Annotated[int, Field(ge=MIN_CHARS)] = 4000) -> Briefing:
        """Get a briefing: standing rules, your tasks and checkpoints, decisions, and your inbox.

        Args:
            max_chars: The longest that the reply may be, as text or as JSON; at least 200.

        Example:
            blackboard orient --max-chars 2000
        """
        session = self._session
        present = session.view()
        view = before_receipts(present)
        width = min(max(max_chars // 10, _MIN_WIDTH), _MAX_WIDTH)
        asked = Gathering(view, *session.author[:2], width, max_chars)
        placed = list(_gathered(asked))
        sections = [each for _, each in placed]
        own = [each for place, each in placed if place in _OWN_WORK and each.lines]
        turns = [each for each in sections if each.name == "turns" and asked.run]
        briefing = fitted(view.position, sections, max_chars, [sections[0], *own[:1], *turns])
        if asked.run and session.past is None:
            reader = Listener(asked.agent, asked.run, None)
            bookmark = bookmarks.oriented(present, view, reader, sections, briefing.text)
            shown = [*named_in(view, briefing.text), bookmarks.entry(reader, bookmark)]
            leave_receipt(session, "orient", shown)
        return briefing

    @verb
    def news(
        self, *, max_chars: Annotated[int, Field(ge=MIN_CHARS)] = 4000, context: Name | None = None
    ) -> Briefing:
        """Get what your run has not been told: messages, lost claims, changed decisions and rules.

        Each thing is told once. The text is empty if there is nothing.

        Args:
            max_chars: The longest that the reply may be, as text or as JSON; at least 200.
            context: A subagent within the run. Each is told apart from the run and the others.

        Example:
            blackboard news --run friday
        """
        session = self._session
        agent, run = session.author[:2]
        if run is None:
            raise Invalid(
                "News is told to a run, and this call is in none.",
                "Name one with --run, $BLACKBOARD_RUN or the header Blackboard-Run, or use the "
                "`board` of what `runs.start` gives. `orient` needs no run.",
            )
        view, reader = session.view().frozen(), Listener(agent, run, context)
        receipt, bookmark = bookmarks.current(session, view, reader)
        told = tell(notices(view, reader, bookmark), room_in(view.position, max_chars))
        if not told.text:
            bookmarks.remember(session, reader, receipt, bookmark)
        if told.text or bookmarks.is_far_behind(view, receipt, bookmark):
            leave_receipt(session, "news", [*told.ids, bookmarks.entry(reader, bookmark)])
        return Briefing(position=view.position, complete=told.complete, text=told.text)
