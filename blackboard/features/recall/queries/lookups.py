"""Looking up memories in the search index: by words, entity, date or place in a thread.

The filter is part of every look-up, so it applies before any limit. The work for one query is
bounded: terms that are too common to be worth scoring are dropped, the commonest first.
"""

import bisect
import json
import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from hashlib import blake2b
from typing import Any

import msgspec

from blackboard.features.memory.model.search_terms import terms as terms_of
from blackboard.features.recall.model.memories import OTHER_TURN, STORED_AS
from blackboard.features.recall.model.periods import DAYS_AFTER, DAYS_BEFORE, Period
from blackboard.features.recall.model.scores import Memory
from blackboard.kernel.index.selections import matching
from blackboard.kernel.model.patterns import literal_prefix

POSTINGS = 4000
"""About how many occurrences of a query's terms are scored."""
_PROBE = 30
"""Asking whether one memory has a term costs about as much as passing this many occurrences."""
HEADLINE, NAMES = 1.5, 1
"""The weights of a term in a first sentence and in a name, against one in the other text."""
_ANY = 2**62
COLUMNS = ", ".join(f"m.{name}" for name in Memory._fields)


def hashed(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=7).digest())


def _value_at(data: str | None, path: str) -> str:
    from blackboard.features.agenda.model.partitions import value_at
    from blackboard.features.agenda.model.waits import comparable

    return comparable([value_at(msgspec.json.decode(data or "{}"), path)])


def _equal(key: str, value: Any) -> tuple[str, list[Any]]:
    """The test for one entry of `where`. As on the agenda, a run stands in for a missing thread."""
    if key.startswith("data."):
        from blackboard.features.agenda.model.waits import comparable  # slow to import

        test = "value_at((SELECT json FROM data WHERE number = m.number), ?) = ?"
        return test, [key.removeprefix("data."), comparable([value])]
    if not isinstance(value, str | None):
        return "?", [False]
    code = None if value is None else hashed(value)
    if key == "thread":
        return "coalesce(m.thread, m.written_in) IS iif(m.thread IS NULL, ?, ?)", [value, code]
    return f"m.{key} IS ?", [code if key == "about" else value]


@dataclass(frozen=True)
class Filter:
    position: int
    now: datetime
    topic: str = ">"
    by: Sequence[str] = ()
    tags: Sequence[str] = ()
    kinds: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    hidden_too: bool = False
    run: str | None = None
    """The run whose working memory is included."""
    all_runs: bool = False
    where: Sequence[tuple[str, Any]] = ()
    caller_run: str | None = None
    named: Sequence[int] = ()
    """The origins of tasks whose old ids are in the query. They are found even if unfinished."""
    within: Sequence[str] = ()
    """The patterns that the caller is limited to, if any."""

    def standing(self) -> "Filter":
        """This filter without the caller's criteria: all that stands and that it may see."""
        return Filter(
            self.position, self.now, run=self.run, all_runs=self.all_runs, within=self.within
        )

    def sql(self) -> tuple[str, list[Any]]:
        tests: list[str] = ["m.position <= ?"]
        args: list[Any] = [self.position]

        def add(test: str, *values: Any) -> None:
            tests.append(test)
            args.extend(values)

        if not self.hidden_too:
            add("(m.hidden_at IS NULL OR m.hidden_at > ?)", self.position)
            add("(m.expires IS NULL OR m.expires > ?)", self.now.timestamp())
        if not self.all_runs:
            add("(m.run IS NULL OR m.run = ? OR m.kept_at <= ?)", self.run, self.position)
        if self.topic != ">":
            tests.append(matching("m.topic", [self.topic], args))
        if self.within:
            tests.append(matching("m.topic", self.within, args))
        if self.by:
            add(f"m.agent IN ({', '.join('?' * len(self.by))})", *self.by)
        if self.kinds:
            add(f"m.kind IN ({', '.join('?' * len(self.kinds))})", *self._stored_kinds())
        else:
            named = ", ".join("?" * len(self.named))
            add(f"(NOT m.optional OR m.origin IN ({named}))", *self.named)
        if OTHER_TURN in self.kinds and "turn" not in self.kinds and self.caller_run:
            add("(m.kind != 'turn' OR m.written_in IS NOT ?)", self.caller_run)
        for key, value in self.where:
            test, values = _equal(key, value)
            add(test, *values)
        for tag in self.tags:
            add("? IN (SELECT value FROM json_each(m.tags))", tag)
        for test, time in ((">=", self.since), ("<=", self.until)):
            if time:
                add(f"m.time {test} ?", time.timestamp())
        return " AND ".join(tests), args

    def indexed(self) -> Iterator[tuple[str, list[Any]]]:
        """Tests that an index serves. Whatever passes the filter passes each of them."""
        among = "IN (SELECT value FROM json_each(?))"
        if self.kinds and "observation" not in (kinds := self._stored_kinds()):
            yield f"kind != 'observation' AND kind {among}", [json.dumps(kinds)]
        if self.by:
            yield f"agent {among}", [json.dumps([*self.by])]
        if prefix := literal_prefix(self.topic):
            args: list[Any] = []
            yield matching("topic", [prefix if prefix == self.topic else f"{prefix}>"], args), args

    def _stored_kinds(self) -> list[str]:
        return [STORED_AS.get(name, "turn") for name in self.kinds]


def add_functions(db: sqlite3.Connection) -> None:
    """Give a new connection the functions that filters call."""
    db.create_function("value_at", 2, _value_at, deterministic=True)


def _last_number(db: sqlite3.Connection, position: int) -> int:
    """No memory with a higher number had been written by this position."""
    [(salvaged, last)] = db.execute(
        "SELECT user_version, (SELECT max(number) FROM memories) FROM pragma_user_version"
    )
    if salvaged or not last:  # its numbers are no longer in the log's order
        return _ANY
    sql = "SELECT position FROM memories WHERE number >= ? LIMIT 1"
    numbers = range(1, last + 1)
    return bisect.bisect_right(numbers, position, key=lambda n: db.execute(sql, [n]).fetchone()[0])


class Finder:
    def __init__(self, db: sqlite3.Connection, filter: Filter) -> None:
        self._db, self._filter = db, filter
        self._where, self._args = filter.sql()
        [(past,)] = db.execute("SELECT max(position) > ? FROM reached", [filter.position])
        self._tables = ["words", "shelved"] if past or filter.hidden_too else ["words"]
        self._last = _last_number(db, filter.position) if past else _ANY

    def sources(self, terms: Sequence[str]) -> set[str]:
        """The sources that these terms name."""
        runs = [" ".join(terms[at : at + n]) for at in range(len(terms)) for n in (1, 2, 3, 4)]
        sql = "SELECT source FROM sources WHERE source IN (SELECT value FROM json_each(?))"
        return {source for (source,) in self._db.execute(sql, [json.dumps(runs)])}

    def by_words(
        self, terms: Sequence[str], most: int, postings: int
    ) -> tuple[dict[int, float], bool]:
        """Each matching memory's number and score, 0 to 1; and whether more might match."""
        each = " UNION ALL ".join(f"SELECT 1 FROM {t} WHERE {t} MATCH ?1" for t in self._tables)
        count = f"SELECT count(*) FROM ({each} LIMIT ?2)"
        quoted = [f'"{term}"' for term in terms]
        counted = sorted(
            (self._db.execute(count, (t, postings + 1)).fetchone()[0], t) for t in quoted
        )
        counted = [each for each in counted if each[0]]
        kept, total = [], 0
        for occurrences, term in counted:
            if (total := total + occurrences) <= postings:
                kept.append(term)
        if not counted:
            return {}, False
        found = self._scored(" OR ".join(kept), most) if kept else {}
        if not kept:  # every term is common, so take the newest memories that have the most of them
            common = [term for _, term in counted]
            for needed in range(len(common), 0, -max(1, len(common) // 3)):
                for number in self._newest_common(" AND ".join(common[:needed]), most):
                    found.setdefault(number, needed)
                if len(found) >= most:
                    break
            if len(found) < most:
                found = dict.fromkeys(self._newest_common(" OR ".join(common), most), 0.5) | found
        top = max(found.values(), default=1)
        more = len(found) >= most or 0 < len(kept) < len(counted)
        return {number: score / top for number, score in found.items()}, more

    def rarity(self, word: str, among: Sequence[int]) -> tuple[float, list[int]]:
        """How rare a word is; and, unless it is very common, which of these memories have it."""
        each = " UNION ALL ".join(f"SELECT rowid n FROM {t}(?1)" for t in self._tables)
        [(count, holders, total)] = self._db.execute(
            "SELECT count(*), json_group_array(n) FILTER (WHERE n IN (SELECT value FROM"
            f" json_each(?2))), (SELECT max(number) FROM memories) FROM ({each} LIMIT ?3)",
            (f'"{"".join(terms_of(word)[:1])}"', json.dumps(among), POSTINGS + 1),
        )
        return math.log((total + 2) / (count + 1)), json.loads(holders) if count <= POSTINGS else []

    def holding(self, terms: Sequence[str], most: int) -> set[int]:
        """The numbers of the newest memories that have any of these terms."""
        return set(self._newest(" OR ".join(f'"{t}"' for t in terms), most) if terms else ())

    def saying(self, terms: Sequence[str], most: int) -> list[Memory]:
        """The newest memories that have all of these terms close together."""
        near = " ".join(f'"{term}"' for term in terms)
        return self.numbered(self._newest(f"NEAR({near}, {2 * len(terms)})", most) if terms else ())

    def mentioning(self, entity: str, most: int) -> list[Memory]:
        source = "mentions e CROSS JOIN memories m USING (number) WHERE e.entity = ? AND"
        return self._memories(source, entity, limit=most, order="ORDER BY e.number DESC")

    def numbered(self, numbers: Iterable[int]) -> list[Memory]:
        source = "json_each(?) j CROSS JOIN memories m ON m.number = j.value WHERE"
        return self._memories(source, json.dumps(list(numbers)))

    def around(self, memories: Iterable[Memory]) -> list[Memory]:
        """The memories within two places of these in their threads."""
        return self._memories(
            "json_each(?) j CROSS JOIN memories a ON a.number = j.value"
            " CROSS JOIN memories m INDEXED BY by_thread ON m.thread = a.thread"
            " WHERE m.place BETWEEN a.place - 2 AND a.place + 2 AND m.place != a.place AND",
            json.dumps([each.number for each in memories if each.thread is not None]),
        )

    def during(self, period: Period, most: int) -> list[Memory]:
        if period.any_year or (period.last - period.first).days > 31:
            return []
        days = (
            period.first.toordinal() - DAYS_BEFORE // 2,
            period.last.toordinal() + DAYS_AFTER // 2,
        )
        return self._memories(
            "memories m INDEXED BY by_day WHERE m.day BETWEEN ? AND ? AND", *days, limit=most
        )

    def copies(self, memory: Memory, most: int) -> list[Memory]:
        """A memory and its repeats, oldest first."""
        source = "memories m INDEXED BY by_fingerprint WHERE m.fingerprint = ? AND"
        return self._memories(source, memory.fingerprint, limit=most)

    def latest_copies(self, memory: Memory, most: int) -> list[Memory]:
        source = "memories m INDEXED BY by_fingerprint WHERE m.fingerprint = ? AND"
        return self._memories(
            source, memory.fingerprint, limit=most, order="ORDER BY m.time DESC, m.number DESC"
        )

    def observing(self, terms: Sequence[str], most: int) -> list[Memory]:
        """The newest observations that have all of these terms."""
        sql = (
            f"SELECT {COLUMNS} FROM words CROSS JOIN memories m ON m.number = words.rowid"
            f" WHERE words MATCH ? AND m.kind = 'observation' AND {self._where}"
            f" ORDER BY words.rowid DESC LIMIT {most}"
        )
        match = " AND ".join(f'"{term}"' for term in terms)
        return list(map(Memory._make, self._db.execute(sql, (match, *self._args)) if terms else ()))

    def _memories(self, source: str, *args: Any, limit: int = -1, order: str = "") -> list[Memory]:
        sql = f"SELECT {COLUMNS} FROM {source} {self._where} {order} LIMIT {limit}"
        return list(map(Memory._make, self._db.execute(sql, (*args, *self._args))))

    def _scored(self, match: str, most: int) -> dict[int, float]:
        return dict(
            self._matching(match, f"-bm25({{0}}, {HEADLINE}, 1, {NAMES})", "2 DESC, 1 DESC", most)
        )

    def _newest(self, match: str, most: int) -> list[int]:
        return [number for number, _ in self._matching(match, "0", "1 DESC", most)]

    def _newest_common(self, match: str, most: int) -> list[int]:
        """The same for common terms, which are not all read if the filter lets few memories by."""
        each = " UNION ALL ".join(f"SELECT 1 FROM {t}(?1)" for t in self._tables)
        beyond = f"{each} LIMIT 1 OFFSET {_PROBE * len(self._few or ())}"
        if self._few is None or not self._db.execute(beyond, [match]).fetchall():
            return self._newest(match, most)
        has = " OR ".join(
            f"EXISTS (SELECT 1 FROM {t}(?2) WHERE rowid = number)" for t in self._tables
        )
        sql = f"""SELECT number FROM memories WHERE number IN (SELECT value FROM json_each(?1))
            AND ({has}) ORDER BY 1 DESC LIMIT {most}"""
        return [number for (number,) in self._db.execute(sql, (json.dumps(self._few), match))]

    @cached_property
    def _few(self) -> list[int] | None:
        """The numbers of all the memories that pass the filter, if an index shows they are few."""
        for test, args in self._filter.indexed():
            sql = f"SELECT number FROM memories WHERE {test} LIMIT {POSTINGS + 1}"
            if len(found := self._db.execute(sql, args).fetchall()) <= POSTINGS:
                return [memory.number for memory in self.numbered(n for (n,) in found)]
        return None

    def _matching(self, match: str, score: str, order: str, most: int) -> list[Any]:
        each = " UNION ALL ".join(
            f"SELECT {t}.rowid, {score.format(t)} FROM {t} CROSS JOIN memories m"
            f" ON m.number = {t}.rowid WHERE {t} MATCH ? AND {self._where}"
            f" AND {t}.rowid <= {self._last}"
            for t in self._tables
        )
        args = (match, *self._args) * len(self._tables)
        return self._db.execute(f"{each} ORDER BY {order} LIMIT {most}", args).fetchall()
