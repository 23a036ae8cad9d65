"""Looking up memories in the search index: by words, entity, date or place in a thread.

The filter is part of every look-up, so it applies before any limit. The work for one query is
bounded: terms that are too common to be worth scoring are dropped, the commonest first.
"""

import bisect
import json
import math
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from blackboard.common.caching import cached_property
from blackboard.features.memory.model.search_terms import terms as terms_of
from blackboard.features.recall.model.periods import DAYS_AFTER, DAYS_BEFORE, Period
from blackboard.features.recall.model.scores import Memory

from .filters import Filter

POSTINGS = 4000
"""About how many occurrences of a query's terms are scored."""
_PROBE = 30
"""Asking whether one memory has a term costs about as much as reading this many occurrences."""
_SCORE = "-bm25({0}, 1.5, 1, 1)"
"""A match's score in a table of words. A term in the first sentence counts 1.5 times."""
_SPARE = 1.25
"""A broad filter is expected to pass enough of this many times the matches that are wanted."""
_ANY = 2**62
_COPIES = "memories m INDEXED BY by_fingerprint WHERE m.fingerprint = ? AND"
COLUMNS = ", ".join(f"m.{name}" for name in Memory._fields)


def _last_number(db: sqlite3.Connection, position: int) -> int:
    """An upper bound on the numbers of the memories that were written by this position."""
    [(salvaged, last)] = db.execute(
        "SELECT user_version, (SELECT max(number) FROM memories) FROM pragma_user_version"
    )
    if salvaged or not last:  # its numbers are no longer in the log's order
        return _ANY
    sql = "SELECT position FROM memories WHERE number >= ? LIMIT 1"
    numbers = range(1, last + 1)
    return bisect.bisect_right(numbers, position, key=lambda n: db.execute(sql, [n]).fetchone()[0])


class Finder:
    """Looks up the memories that pass one filter."""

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
        """Return scores from 0 to 1 by memory number, and whether a wider search may find more."""
        each = " UNION ALL ".join(f"SELECT 1 FROM {t} WHERE {t} MATCH ?1" for t in self._tables)
        count = f"SELECT count(*) FROM ({each} LIMIT ?2)"
        quoted = [f'"{term}"' for term in terms]
        counted = sorted(
            (self._db.execute(count, (t, postings + 1)).fetchone()[0], t) for t in quoted
        )
        if not (counted := [each for each in counted if each[0]]):
            return {}, False
        kept, total = [], 0
        for occurrences, term in counted:
            if (total := total + occurrences) <= postings:
                kept.append(term)
        if kept:
            found = self._scored(" OR ".join(kept), most)
        else:
            found = self._with_most_of([term for _, term in counted], most)
        top = max(found.values(), default=1)
        more = len(found) >= most or 0 < len(kept) < len(counted)
        return {number: score / top for number, score in found.items()}, more

    def rarity(self, word: str, among: Sequence[int]) -> tuple[float, list[int]]:
        """Return how rare a word is and, unless it is very common, which of `among` have it."""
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
        return self._memories(_COPIES, memory.fingerprint, limit=most)

    def latest_copies(self, memory: Memory, most: int) -> list[Memory]:
        latest = "ORDER BY m.time DESC, m.number DESC"
        return self._memories(_COPIES, memory.fingerprint, limit=most, order=latest)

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
        """The best matches and their scores.

        Testing every match against the filter costs nearly as much as scoring it. So under a broad
        filter only the best are tested, unless too few of those pass.
        """
        if self._tables == ["words"] and self._filter.is_broad():
            best = f"""SELECT rowid, {_SCORE.format("words")} FROM words(?)
                ORDER BY 2 DESC, 1 DESC LIMIT {(limit := int(most * _SPARE))}"""
            scores = dict(self._db.execute(best, [match]))
            passing = f"""SELECT m.number FROM json_each(?) j CROSS JOIN memories m
                ON m.number = j.value WHERE {self._where} LIMIT {most}"""
            rows = self._db.execute(passing, (json.dumps([*scores]), *self._args)).fetchall()
            if len(rows) == most or len(scores) < limit:
                return {number: scores[number] for (number,) in rows}
        return dict(self._matching(match, _SCORE, "2 DESC, 1 DESC", most))

    def _with_most_of(self, common: list[str], most: int) -> dict[int, float]:
        """When every term is too common to score: the newest memories with the most of them."""
        found: dict[int, float] = {}
        for needed in range(len(common), 0, -max(1, len(common) // 3)):
            for number in self._newest_common(" AND ".join(common[:needed]), most):
                found.setdefault(number, needed)
            if len(found) >= most:
                return found
        return dict.fromkeys(self._newest_common(" OR ".join(common), most), 0.5) | found

    def _newest(self, match: str, most: int) -> list[int]:
        return [number for number, _ in self._matching(match, "0", "1 DESC", most)]

    def _newest_common(self, match: str, most: int) -> list[int]:
        """Like `_newest`, but if few memories pass the filter, ask each whether it matches."""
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
