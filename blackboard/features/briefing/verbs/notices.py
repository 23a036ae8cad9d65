"""Finding what is news to a run, most urgent first.

Notices are made one at a time, as they are asked for. Calling a notice's `passed` moves the
bookmark past it. Once a source has no more notices, the bookmark moves to the end of that source.
"""

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter

from blackboard.features.approvals.model import Approval
from blackboard.features.approvals.queries import asked_of
from blackboard.features.briefing import queries
from blackboard.features.briefing.model import (
    DECISIONS,
    EARLIER,
    MADE,
    RULES,
    Bookmark,
    Listener,
    Notice,
    Place,
)
from blackboard.features.decisions.model import IN_FORCE, RETRACTED, Decision
from blackboard.features.decisions.queries import newest_in_force
from blackboard.features.inbox.briefing import described
from blackboard.features.inbox.model import Message, groups
from blackboard.features.inbox.queries.messages import untold
from blackboard.features.lessons.briefing import by_source, rule_line, standing
from blackboard.features.lessons.model.lessons import RETIRED, Lesson
from blackboard.features.memory.model.provenance import Retraction
from blackboard.features.mirror.queries import closed_in_repository_by
from blackboard.features.tasks.model.tasks import Task
from blackboard.features.verdicts import briefing as requests
from blackboard.kernel.index import tables
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import byline, short
from blackboard.kernel.model.rules import require

from . import wording

_ENDED, _LAPSED, _VERDICTS = "claims", "lapses", "verdicts"
_RETIRED = "retired rules"
CHANGES = _ENDED, _LAPSED, _VERDICTS, _RETIRED
"""The sources in which a new subagent starts from its run's place."""
MESSAGES = "## Messages (answer with inbox `reply`, or `acknowledge`)"
_LOST = "## Claims that you have lost: stop work on these tasks"
_CHANGED = "## Decisions that have changed"
_ANSWERED = "## Verdicts that you asked for"
_DROPPED = "## Rules that no longer hold"
_NEW = "## New decisions"
_IN_FORCE = "## The newest decisions in force (`decisions` lists them all)"
_MOST_EARLIER = 30


def notices(view: View, who: Listener, bookmark: Bookmark) -> Iterator[Notice]:
    sources = _Sources(view, who, bookmark)
    yield from sources.messages()
    yield from sources.lost_claims()
    yield from sources.decisions()
    yield from sources.requests()
    bookmark.ahead = {}
    yield from sources.verdicts()
    yield from sources.retired_rules()
    yield from sources.rules()
    yield from sources.earlier_decisions()
    yield from sources.new_decisions()


def untold_messages(view: View, who: Listener, bookmark: Bookmark) -> Iterator[Message]:
    for notice in _Sources(view, who, bookmark).messages():
        yield require(view, Message, notice.ids[0])


class _Sources:
    """A method for each source of news, which gives its notices from the bookmark on."""

    def __init__(self, view: View, who: Listener, bookmark: Bookmark) -> None:
        self._view, self._who, self._bookmark = view, who, bookmark

    def messages(self) -> Iterator[Notice]:
        view, agent = self._view, self._who.agent
        addresses = dict.fromkeys([agent, *groups(view, agent)])
        for position, source in heapq.merge(*map(self._messages_to, addresses)):
            [message] = view.records_at(Message, [position])
            if not (
                message.erased or self._was_shown(message.id, position) or self._echoes(message)
            ):
                line = partial(described, message, agent)
                yield Notice(MESSAGES, line, [message.id], self._passing(source, (position, 0)))
        for address in addresses:
            self._finish(f"to {address}")

    def _echoes(self, message: Message) -> bool:
        """Whether a message only says that a decision is flagged. `decisions` tells that better."""
        if not message.about or message.position <= self._place(DECISIONS)[0]:
            return False
        return queries.flagged_with(self._view, message.position, message.about[0])

    def _messages_to(self, address: str) -> Iterator[tuple[int, str]]:
        source, (agent, run, context) = f"to {address}", self._who
        after = int(self._bookmark.places.get(source, (0, 0))[0])
        began = tables.OPEN if context else self._bookmark.began
        while found := untold(self._view, agent, run, address, after, began, queries.PAGE):
            yield from ((position, source) for position in found)
            after = found[-1]

    def lost_claims(self) -> Iterator[Notice]:
        view, who = self._view, self._who
        told_until = self._bookmark.places.get(_LAPSED, (0, 0))
        for at, origin, due in queries.after(view, queries.CLAIMS_ENDED, who, self._place(_ENDED)):
            task = view.records_at(Task, [origin])[0]._as_of(view.now)
            if (due, origin) > told_until and (task.holder, task.holder_run) != who[:2]:
                line = partial(wording.lost, task, due <= view.commit_at(at).time / 1e6)
                yield Notice(_LOST, line, [task.id], self._passing(_ENDED, (at, origin)))
        self._finish(_ENDED)
        now = view.now.timestamp()
        for due, origin, at in queries.after(view, queries.CLAIMS_LAPSED, who, told_until, now):
            task = view.records_at(Task, [origin])[0]._as_of(view.now)
            if not (due <= self._bookmark.oriented_at and self._was_shown(task.id, at)):
                line = partial(wording.lost, task, True)
                yield Notice(_LOST, line, [task.id], self._passing(_LAPSED, (due, origin)))
        self._finish(_LAPSED, now)

    def decisions(self) -> Iterator[Notice]:
        view, place = self._view, self._place(DECISIONS)
        for at, origin in queries.after(view, queries.DECISIONS_CHANGED, self._who, place):
            [then] = view.at(at).records_at(Decision, [origin])
            if change := self._change(then, at):
                yield Notice(_CHANGED, *change, self._passing(DECISIONS, (at, origin)))
        self._finish(DECISIONS)

    def _change(self, then: Decision, at: int) -> tuple[Callable[[int], str], list[str]] | None:
        """The line and ids for a change to a decision. None if it is outdated or was shown."""
        view = self._view
        if then.status == RETRACTED and (retraction := view.occupant(Retraction, then.id)):
            by = byline(retraction.agent, closed_in_repository_by(view, then.id))
            return partial(wording.retracted, then, retraction, by), [retraction.id, then.id]
        now = view.record(Decision, then.superseded_by or then.id)
        if not now or now.status != IN_FORCE or self._was_shown(now.id, at):
            return None
        if then.superseded_by:
            return partial(wording.superseded, then, now), [now.id, then.id]
        if then.shaken_by and then.shaken_by == now.shaken_by:
            ground = now.shaken_by[-1]
            told_apart = view.record(Decision, ground)
            why = None if told_apart else view.occupant(Retraction, ground)
            return partial(wording.flagged, now, why), [now.id]
        return None

    def earlier_decisions(self) -> Iterator[Notice]:
        """The decisions that were in force when a subagent began.

        The place in this source is the position at which it began, and how many have been told.
        """
        if EARLIER not in self._bookmark.places:
            return
        view, (began, told) = self._view, self._bookmark.places[EARLIER]
        newest = newest_in_force(view.at(int(began)), _MOST_EARLIER)
        for count, each in enumerate(newest[told:], told + 1):
            if (now := view.record(Decision, each.id)) and now.status == IN_FORCE:
                passed = self._passing(EARLIER, (began, count))
                yield Notice(_IN_FORCE, partial(wording.earlier, now), [now.id], passed)
        del self._bookmark.places[EARLIER]

    def new_decisions(self) -> Iterator[Notice]:
        """Decisions on topics that had none. One that supersedes another is told as a change."""
        view = self._view
        for at, origin in queries.after(view, queries.DECISIONS_MADE, self._who, self._place(MADE)):
            [made] = view.records_at(Decision, [origin])
            if made.status == IN_FORCE and not (made.supersedes or made.erased):
                yield Notice(
                    _NEW, partial(wording.made, made), [made.id], self._passing(MADE, (at, origin))
                )
        self._finish(MADE)

    def requests(self) -> Iterator[Notice]:
        """Requests that await this agent's verdict. They are not a subagent's to answer."""
        view, (agent, _, context) = self._view, self._who
        if context:
            return
        joined = groups(view, agent)
        sources = {address: f"asked of {address}" for address in (agent, *joined)}
        told = {x: int(self._bookmark.places.get(y, (0, 0))[0]) for x, y in sources.items()}
        waiting = asked_of(view, agent, joined, -1, min(told.values()))
        heading = f"## {requests.how_to_answer(agent)}"
        for each in sorted(waiting, key=attrgetter("position")):
            if each.position > told[each.approver] and not self._was_shown(each.id, each.position):
                passed = self._passing(sources[each.approver], (each.position, 0))
                yield Notice(heading, partial(requests.described, each), [each.id], passed)
        for source in sources.values():
            self._finish(source)

    def verdicts(self) -> Iterator[Notice]:
        view, place = self._view, self._place(_VERDICTS)
        for at, origin in queries.after(view, queries.REQUESTS_SETTLED, self._who, place):
            [request] = view.records_at(Approval, [origin])
            line = partial(wording.verdict, request, view.events_at([at])[0].agent)
            yield Notice(_ANSWERED, line, [request.id], self._passing(_VERDICTS, (at, origin)))
        self._finish(_VERDICTS)

    def retired_rules(self) -> Iterator[Notice]:
        """Retired rules that the run added, or was shown in a briefing, as news or as advice."""
        view, who, shown = self._view, self._who, self._bookmark.rules
        for at, origin, own in queries.after(
            view, queries.RULES_RETIRED, who, self._place(_RETIRED)
        ):
            [rule] = view.records_at(Lesson, [origin])
            if rule.status == RETIRED and (own or origin in shown or who.run in rule.shown_in):
                by = byline(view.events_at([at])[0].agent, closed_in_repository_by(view, rule.id))
                line = partial(wording.retired, rule, by)
                yield Notice(_DROPPED, line, [rule.id], self._passing(_RETIRED, (at, origin)))
            shown.pop(origin, None)
        self._finish(_RETIRED)

    def rules(self) -> Iterator[Notice]:
        view, who, bookmark = self._view, self._who, self._bookmark
        checked = bookmark.places.pop(RULES, None)
        if checked is None or queries.rules_may_differ(view, who, checked[0]):
            rules = standing(view, who.agent, who.run)
            due = [each for each in rules if bookmark.rules.get(each.position) != each.version]
            for heading, lessons in by_source(due).items():
                for each in lessons:
                    if who.context or not queries.worded_by(
                        view, who, each.position, bookmark.oriented
                    ):
                        passed = partial(bookmark.rules.__setitem__, each.position, each.version)
                        yield Notice(heading, partial(rule_line, each), [each.id], passed)
        self._finish(RULES)

    def _was_shown(self, id: str, position: int) -> bool:
        """Whether `orient` has shown the record since this position."""
        return self._bookmark.ahead.get(short(id), -1) >= position

    def _place(self, source: str) -> Place:
        return self._bookmark.places.get(source, (self._bookmark.began, 0))

    def _passing(self, source: str, place: Place) -> Callable[[], None]:
        return partial(self._bookmark.places.__setitem__, source, place)

    def _finish(self, source: str, time: float | None = None) -> None:
        """Move the bookmark to the end of a source. `time` is for one that is in order of time."""
        end = (self._view.position if time is None else time, self._view.position)
        self._bookmark.places[source] = max(end, self._bookmark.places.get(source, end))
