"""Following the open waits of some agents, to find those that can end.

Each new event is read once and looked up among the waits. So a pass of the scheduler costs no more
with 100,000 open waits than with a few.
"""

import heapq
from bisect import bisect_right
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from math import inf
from typing import Any, NamedTuple

import msgspec

from blackboard.features.agenda.model import waits
from blackboard.features.agenda.model.waits import (
    CallWait,
    EventReplied,
    Outcome,
    comparable,
    field_of,
)
from blackboard.features.approvals.model import NEVER
from blackboard.features.topics.model.patterns import covering, stems_of
from blackboard.kernel.catalog import TYPES
from blackboard.kernel.index import selections
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import TRIGGER

from .settlings import first_settling, lapses_at

_READ_AT_ONCE = 1000
_KEPT_SHAPES, _KEPT_EVENTS = 32, 200_000
_ROWS = """SELECT e.id, v.origin, v.slot, v.rank, e.facts, e.content, e.fate FROM versions v {}
    CROSS JOIN events e ON e.position = v.origin
    WHERE v.kind = 'wait' AND v.valid_from <= ?1 AND v.valid_to > ?1 AND {} ORDER BY v.origin"""
_CHANGED = _ROWS.format("", "v.valid_from > ?2")
_FILED = _ROWS.format("INDEXED BY versions_by_slot", "v.slot = ?2")
_SUBJECTS = """SELECT DISTINCT (SELECT id FROM events WHERE position = origin) FROM versions
    WHERE kind IN ('task', 'decision', 'approval') AND valid_from > ? AND valid_from <= ?"""
_NEW_EVENTS = """SELECT position, CASE WHEN bookkeeping THEN type ELSE topic END, bookkeeping
    FROM events NOT INDEXED WHERE position > ? AND position <= ? ORDER BY position"""
_OWN_EVENTS = """SELECT target FROM links
    WHERE origin = (SELECT min(position) FROM events WHERE id = ?) AND relation = ?"""
_Keys = tuple[str, ...]
_Answer = tuple[int, str, float]
"""An event's position, id and time."""


class _Facts(msgspec.Struct):
    kind: str
    call: str
    on: str | None = None
    subject: str | None = None
    after: int = 0


class _Open(NamedTuple):
    agent: str
    began: int
    ends: float
    after: int
    on: str | None = None
    keys: _Keys = ()
    values: str = ""
    subject: str | None = None
    """The id of the task, decision or request that it waits for."""


_facts = msgspec.json.Decoder(_Facts).decode


class WaitBook:
    """The open waits, indexed by deadline and by the event or record that would answer each."""

    def __init__(self) -> None:
        self.open: dict[str, _Open] = {}
        self.due: dict[str, Outcome] = {}
        """The open waits that can end, with their answers, in the order in which those came."""
        self._found: dict[str, tuple[float, float, int, Outcome]] = {}
        """The waits that this update has found to be due, each with the values to sort it by."""
        self._position: int | None = None
        self._deadlines: list[tuple[float, str]] = []
        self._expiries: list[tuple[float, str]] = []
        """A heap of when each awaited request for a verdict lapses. No event need announce that."""
        self._by_event: dict[str, dict[_Keys, dict[str, set[str]]]] = {}
        self._stems: Counter[str] = Counter()
        self._by_subject: dict[str, set[str]] = defaultdict(set)
        self._earlier: OrderedDict[tuple[str, _Keys], _Earlier] = OrderedDict()

    @property
    def next_deadline(self) -> datetime | None:
        while self._deadlines and self._deadlines[0][1] not in self.open:
            heapq.heappop(self._deadlines)
        while self._expiries and self._expiries[0][1] not in self._by_subject:
            heapq.heappop(self._expiries)
        firsts = [heap[0][0] for heap in (self._deadlines, self._expiries) if heap]
        return datetime.fromtimestamp(min(firsts), UTC) if firsts else None

    def awaits(self, type: str) -> bool:
        return type in self._by_event

    def update(self, view: View, agents: Collection[str], now: datetime) -> None:
        """Catch up with the view, and fill `due`. `now` must have been read before the view."""
        last, self._position = self._position, view.position
        if last is None and view.is_used(CallWait, ""):
            for agent in agents:
                self._note(view, view.query(_FILED, (view.position, agent)), agents)
        elif last is not None and last < view.position:
            if self._by_event:
                self._hear(view, last)
            for (id,) in view.query(_SUBJECTS, (last, view.position)) if self._by_subject else ():
                self._look_at(view, id)
            self._note(view, view.query(_CHANGED, (view.position, last)), agents)
        while self._expiries and self._expiries[0][0] <= now.timestamp():
            self._look_at(view, heapq.heappop(self._expiries)[1])
        while self._deadlines and self._deadlines[0][0] <= now.timestamp():
            if (id := heapq.heappop(self._deadlines)[1]) in self.open:
                self._find(id, self.open[id].ends, inf, Outcome())
        found, self._found = self._found, {}
        for id in sorted(found, key=lambda id: found[id][:-1]):
            self.due[id] = found[id][-1]

    def _find(self, id: str, time: float, position: float, outcome: Outcome) -> None:
        if id not in self.due:
            self._found.setdefault(id, (time, position, self.open[id].began, outcome))

    def _note(self, view: View, rows: list[Any], agents: Collection[str]) -> None:
        for id, began, agent, ends, facts, content, is_erased in rows:
            if agent is None and id in self.open:
                self._close(id)
            elif agent in agents and id not in self.open:
                where = msgspec.json.decode(content).get("where", {}) if content else {}
                told = _facts(facts)
                self._add(view, id, _Open(agent, began, ends, told.after), told, where)
                if is_erased:
                    self._found.pop(id, None)
                    self.due[id] = Outcome()

    def _add(self, view: View, id: str, wait: _Open, facts: _Facts, where: dict[str, Any]) -> None:
        if wait.ends < NEVER:
            heapq.heappush(self._deadlines, (wait.ends, id))
        if facts.kind == waits.RECORD and facts.subject:
            self.open[id] = wait._replace(subject=facts.subject)
            self._by_subject[facts.subject].add(id)
            self._look_at(view, facts.subject, [id])
            return
        on = facts.on
        if facts.kind == waits.REPLY:
            on, where = EventReplied.TYPE, {"request": facts.subject}
        keys = tuple(sorted(where))
        self.open[id] = wait = wait._replace(on=on, keys=keys, values=_text(where, keys))
        if on:
            if on not in self._by_event:
                self._stems.update(stems_of(on))
            by_values = self._by_event.setdefault(on, {}).setdefault(keys, {})
            by_values.setdefault(wait.values, set()).add(id)
            if early := self._early(view, on, wait, facts.call):
                self._answer(id, early)

    def _close(self, id: str) -> None:
        wait = self.open.pop(id)
        self.due.pop(id, None)
        self._found.pop(id, None)
        if len(self._deadlines) > 2 * len(self.open) + 1000:
            self._deadlines = sorted(each for each in self._deadlines if each[1] in self.open)
        if wait.subject:
            _discard(self._by_subject, [wait.subject], id)
        elif wait.on:
            _discard(self._by_event, [wait.on, wait.keys, wait.values], id)
            if wait.on not in self._by_event:
                self._stems -= Counter(stems_of(wait.on))

    def _answer(self, id: str, answer: _Answer) -> None:
        """Note an event as a wait's answer, unless it came too early.

        An event that came after the deadline is no answer either, however late a worker sees both.
        """
        wait = self.open[id]
        if answer[0] > wait.after and answer[2] <= wait.ends:
            self._find(id, answer[2], answer[0], Outcome(answer[1]))

    def _hear(self, view: View, after: int) -> None:
        """Look up each event after a position among the open waits."""
        patterns: dict[int, list[str]] = {}
        for position, name, is_bookkeeping in view.query(_NEW_EVENTS, (after, view.position)):
            matching = [name] if is_bookkeeping else covering(name, self._stems.__contains__)
            if awaited := [each for each in matching if each in self._by_event]:
                patterns[position] = awaited
        for event in _events(view, list(patterns)):
            for on in patterns[event.position]:
                for keys, by_values in self._by_event[on].items():
                    for id in by_values.get(_values(event, keys), ()):
                        self._answer(id, _as_answer(event))

    def _early(self, view: View, on: str, wait: _Open, call: str) -> _Answer | None:
        """The first answer that is on the board already. The call's own triggers do not count."""
        if found := self._first(view, on, wait):
            own = {id for (id,) in view.query(_OWN_EVENTS, (call, TRIGGER))}
            while found and found[1] in own:
                found = self._first(view, on, wait._replace(after=found[0]))
        return found

    def _first(self, view: View, on: str, wait: _Open) -> _Answer | None:
        if not wait.keys:
            first = _matching(view, on, wait.after).first(1)
            while first and first[0].erased:
                first = _matching(view, on, first[0].position).first(1)
            return _as_answer(first[0]) if first else None
        earlier = self._earlier.pop((on, wait.keys), None)
        if earlier is None or (earlier.size > _KEPT_EVENTS and wait.after > earlier.middle):
            earlier = _Earlier(on, wait.keys, wait.after)
        self._earlier[on, wait.keys] = earlier
        if len(self._earlier) > _KEPT_SHAPES:
            self._earlier.popitem(last=False)
        return earlier.first(view, wait.values, wait.after)

    def _look_at(self, view: View, subject: str, ids: Collection[str] = ()) -> None:
        """See whether a record has been settled for the waits in `ids`, or by default for all."""
        if subject not in self._by_subject:
            return
        record, is_awaited = view.get(subject), False
        for id in ids or self._by_subject[subject]:
            if not (settling := first_settling(view, record, self.open[id].began)):
                is_awaited = True
            elif settling.time <= self.open[id].ends:
                outcome = Outcome(subject, settling.position)
                self._find(id, settling.time, settling.position or inf, outcome)
        if is_awaited and (lapses := lapses_at(record)):
            heapq.heappush(self._expiries, (lapses.timestamp(), subject))


class _Earlier:
    """The events that match a pattern, by their values, so that new waits need not read them."""

    def __init__(self, on: str, keys: _Keys, after: int) -> None:
        self._on, self._keys, self._after, self._through = on, keys, after, after
        self._found: dict[str, list[_Answer]] = defaultdict(list)
        self.size = 0

    @property
    def middle(self) -> int:
        return (self._after + self._through) // 2

    def first(self, view: View, values: str, after: int) -> _Answer | None:
        if after < self._after:
            self._read(view.at(self._after), after)
        if view.position > self._through:
            self._read(view, self._through)
        self._after, self._through = min(after, self._after), view.position
        found = self._found[values] = sorted(set(self._found[values]))
        later = found[bisect_right(found, (after + 1,)) :][:1]
        if not found:
            del self._found[values]
        return later[0] if later else None

    def _read(self, view: View, after: int) -> None:
        for event in _events(view, _matching(view, self._on, after).positions()):
            self._found[_values(event, self._keys)].append(_as_answer(event))
            self.size += 1


def _matching(view: View, on: str, after: int) -> selections.Selection[Event]:
    """The events that match `on`. Bookkeeping has no topic, so `on` may be its full type."""
    if on in TYPES and TYPES[on].BOOKKEEPING:
        return selections.events(view, after=after, types=[on])
    return selections.events(view, [on], after=after)


def _events(view: View, positions: list[int]) -> Iterator[Event]:
    """The events at these positions, except erased ones, which answer no wait."""
    for start in range(0, len(positions), _READ_AT_ONCE):
        found = view.events_at(positions[start : start + _READ_AT_ONCE])
        yield from (event for event in found if not event.erased)


def _as_answer(event: Event) -> _Answer:
    return event.position, event.id, event.recorded_at.timestamp()


def _values(event: Event, keys: _Keys) -> str:
    return _text({key: field_of(event, key) for key in keys}, keys)


def _text(where: Mapping[str, Any], keys: _Keys) -> str:
    return comparable(where[key] for key in keys)


def _discard(tree: dict[Any, Any], path: list[Any], id: str) -> None:
    """Remove an id from nested dictionaries, with those that it leaves empty."""
    branch = tree[path[0]]
    if path[1:]:
        _discard(branch, path[1:], id)
    else:
        branch.discard(id)
    if not branch:
        del tree[path[0]]
